//! SEARCH and CYCLE, which add columns to a recursive query.
//!
//! | Clause        | Column | In the first rows | In a row that follows from `p` |
//! | ------------- | ------ | ----------------- | ------------------------------ |
//! | DEPTH FIRST   | order  | `ARRAY[(keys)]`   | `p.order` and `(keys)`         |
//! | BREADTH FIRST | order  | `(0, keys)`       | `(p's depth + 1, keys)`        |
//! | CYCLE         | mark   | not found         | whether `p.path` has `(keys)`  |
//! | CYCLE         | path   | `ARRAY[(keys)]`   | `p.path` and `(keys)`          |

use twill_plan::{CompareOp, Expr, ExprKind, Plan};
use twill_syntax::ast::{CommonTable, Name};
use twill_types::{Error, Result, Text, Type, Value, bail};

use super::row::{field_at, row_of};
use super::scope::FromItem;
use super::{Relation, Session, Target};
use crate::columns::{builtin, internal};

pub(super) struct Trail {
    /// The names of the query's own columns.
    names: Vec<Text>,
    /// What the mark is where a cycle is found, and where not.
    marks: Option<[Expr; 2]>,
    /// The added columns of the row that a new one follows from.
    previous: Vec<Expr>,
}

fn count(number: i64) -> Expr {
    Expr::constant(Value::Int(number), Type::Int8)
}

fn path_of(row: Expr) -> Expr {
    let ty = row.ty.array();
    internal("ARRAY", vec![row], ty)
}

impl Trail {
    /// A row of some of the outputs, after a depth if there is one.
    fn keys(&self, depth: Option<Expr>, names: &[Name], outputs: &[Target]) -> Result<Expr> {
        let mut fields: Vec<_> =
            depth.map(|expr| Target { name: Text::new("*DEPTH*"), expr }).into_iter().collect();
        for name in names {
            let Some(place) = self.names.iter().position(|own| *own == name.text) else {
                bail!(SYNTAX_ERROR, "search or cycle column \"{name}\" not in WITH query column list")
            };
            if fields.iter().any(|field| field.name == name.text) {
                bail!(DUPLICATE_COLUMN, "search or cycle column \"{name}\" specified more than once");
            }
            fields.push(Target { name: Text::new(&name.text), expr: outputs[place].expr.clone() });
        }
        row_of(fields)
    }
}

impl Session<'_> {
    /// Computes the added columns for the first rows, and gives them. `None` if there is neither clause.
    pub(super) fn start_trail(
        &mut self,
        table: &CommonTable,
        first: &mut Relation,
    ) -> Result<Option<(Trail, Vec<Target>)>> {
        let names = first.outputs.iter().map(|target| target.name.clone()).collect();
        let (mut trail, mut added) = (Trail { names, marks: None, previous: Vec::new() }, Vec::new());
        if let Some(search) = &table.search {
            let keys =
                trail.keys(search.is_breadth_first.then(|| count(0)), &search.columns, &first.outputs)?;
            added.push((&search.order, if search.is_breadth_first { keys } else { path_of(keys) }));
        }
        if let Some(cycle) = &table.cycle {
            let [mut found, mut otherwise] = match cycle.values.as_deref() {
                Some([found, otherwise]) => {
                    self.in_level(Vec::new(), |this| Ok([this.expr(found)?, this.expr(otherwise)?]))?
                }
                None => [true, false].map(Expr::boolean),
            };
            self.unify(vec![&mut found, &mut otherwise], "CYCLE")?;
            added.push((&cycle.mark, otherwise.clone()));
            added.push((&cycle.path, path_of(trail.keys(None, &cycle.columns, &first.outputs)?)));
            trail.marks = Some([found, otherwise]);
        }
        let (mut targets, mut projection) = (Vec::<Target>::new(), Vec::new());
        for (name, expr) in added {
            if first.outputs.iter().chain(&targets).any(|other| other.name == name.text) {
                bail!(
                    SYNTAX_ERROR,
                    "search or cycle column name \"{name}\" is already used in the WITH query"
                );
            }
            let id = self.columns.materialize(expr, &mut projection);
            targets.push(Target { name: Text::new(&name.text), expr: self.columns.expr(id) });
        }
        first.plan = first.plan.take().project(projection);
        Ok((!targets.is_empty()).then_some((trail, targets)))
    }

    /// For the recursive reference: `*` leaves the added columns out, and a row that closed a cycle leads nowhere.
    pub(super) fn follow_trail(
        &mut self,
        trail: &mut Trail,
        scan: Plan,
        item: &mut FromItem,
    ) -> Result<Plan> {
        item.hidden = item.columns.split_off(trail.names.len());
        trail.previous = item.hidden.iter().map(|column| column.expr.clone()).collect();
        let (Some([found, _]), [.., mark, _]) = (&trail.marks, &trail.previous[..]) else { return Ok(scan) };
        Ok(scan.filter(vec![self.compare(CompareOp::Ne, mark.clone(), found.clone())?]))
    }

    /// Adds the columns to the outputs of the recursive part.
    pub(super) fn extend_trail(
        &mut self,
        table: &CommonTable,
        trail: Trail,
        step: &mut Relation,
    ) -> Result<()> {
        let available = step.plan.available_columns();
        if !trail.previous.iter().all(|expr| expr.columns().is_subset(&available)) {
            return Err(Error::unsupported(
                "SEARCH or CYCLE with a recursive part that groups or combines rows",
            ));
        }
        let mut added = Vec::new();
        if let Some(search) = &table.search {
            let order = trail.previous[0].clone();
            let depth =
                search.is_breadth_first.then(|| builtin("+", vec![field_at(order.clone(), 0), count(1)]));
            let keys = trail.keys(depth, &search.columns, &step.outputs)?;
            added.push(if search.is_breadth_first {
                keys
            } else {
                self.scalar("array_append", vec![order, keys])?
            });
        }
        if let (Some(cycle), Some([found, otherwise]), Some(path)) =
            (&table.cycle, trail.marks.clone(), trail.previous.last())
        {
            let (keys, ty) = (trail.keys(None, &cycle.columns, &step.outputs)?, found.ty);
            let is_repeated = internal("= ANY", vec![keys.clone(), path.clone()], Type::Bool);
            added.push(Expr::new(ExprKind::Case(vec![is_repeated, found, otherwise]), ty));
            added.push(self.scalar("array_append", vec![path.clone(), keys])?);
        }
        let mut projection = Vec::new();
        for expr in added {
            let id = self.columns.materialize(expr, &mut projection);
            step.outputs.push(Target { name: Text::default(), expr: self.columns.expr(id) });
        }
        step.plan = step.plan.take().project(projection);
        Ok(())
    }
}
