//! Binds UNION, INTERSECT and EXCEPT, as appends and as semi and anti joins.

use twill_plan::{ColumnId, CompareOp, Expr, JoinKind, Op, Plan, SortKey};
use twill_syntax::ast::SetOperator;
use twill_types::key::Order;
use twill_types::{Collation, Result, Type, error};

use super::collate::Need;
use super::scope::Lockable;
use super::{Projection, Relation, Session, Target};
use crate::collation::Derivation;

impl Session<'_> {
    /// Gives the two sides' columns the same types.
    pub(super) fn match_columns(
        &mut self,
        construct: &str,
        mut sides: [Relation; 2],
    ) -> Result<[Relation; 2]> {
        let [left, right] = &mut sides;
        if left.outputs.len() != right.outputs.len() {
            return Err(error!(SYNTAX_ERROR, "each {construct} query must have the same number of columns")
                .number(1222));
        }
        for (left, right) in left.outputs.iter_mut().zip(&mut right.outputs) {
            self.unify(vec![&mut left.expr, &mut right.expr], construct)?;
        }
        Ok(sides.map(|side| self.project_outputs(side)))
    }

    /// Gives them the same collations too. Only where rows are not compared may two conflict.
    fn match_collations(&mut self, sides: &mut [Relation; 2], may_conflict: bool) -> Result<()> {
        let mut projections = [Vec::new(), Vec::new()];
        for place in (0..sides[0].outputs.len()).filter(|_| self.has_collations()).collect::<Vec<_>>() {
            let [left, right] = sides.each_ref().map(|side| self.columns.stated(side.outputs[place].id()));
            let joint = match left.and(right) {
                Derivation::Conflict(a, b) if self.binder.dialect.is_mysql() => {
                    Derivation::Implicit(super::mysql::prevailing(a, b).map_err(|error| error.number(1271))?)
                }
                Derivation::Conflict(a, b) if !may_conflict && b != Collation::DEFAULT => {
                    Derivation::Mismatch(a, b)
                }
                joint => joint,
            };
            if matches!(joint, Derivation::Mismatch(..)) {
                self.settled_collation(joint, Need::Order)?;
            }
            for (side, projection) in sides.iter_mut().zip(&mut projections).filter(|_| left != right) {
                let output = &mut side.outputs[place];
                let id = self.columns.add(output.name.clone(), output.expr.ty);
                self.columns.set_derivation(id, joint);
                projection.push((id, std::mem::replace(&mut output.expr, self.columns.expr(id))));
            }
        }
        sides
            .iter_mut()
            .zip(projections)
            .for_each(|(side, exprs)| side.plan = side.plan.take().project(exprs));
        Ok(())
    }

    /// Makes columns of outputs that have become expressions.
    pub(super) fn project_outputs(&mut self, mut relation: Relation) -> Relation {
        let mut projection = Projection::over(&relation.plan);
        for target in &mut relation.outputs {
            target.expr = projection.add_expr(target.expr.take(), &mut self.columns);
        }
        Relation { plan: relation.plan.project(projection.exprs), ..relation }
    }

    /// New columns with the names and types of these.
    pub(super) fn fresh_targets(&mut self, like: &[Target]) -> Vec<Target> {
        let fresh = |Target { name, expr }: &Target| Target {
            name: name.clone(),
            expr: Expr::column(self.columns.add_from(name.clone(), expr.ty, [expr]), expr.ty),
        };
        like.iter().map(fresh).collect()
    }

    pub(super) fn set_operation(
        &mut self,
        op: SetOperator,
        all: bool,
        left: Relation,
        right: Relation,
    ) -> Result<Relation> {
        let construct = ["UNION", "INTERSECT", "EXCEPT"][op as usize];
        let mut sides = self.match_columns(construct, [left, right])?;
        self.match_collations(&mut sides, op == SetOperator::Union && all)?;
        let [left, right] = sides;
        let (mut plan, mut outputs) = if op == SetOperator::Union {
            let outputs = self.fresh_targets(&left.outputs);
            let inputs = [left, right].into_iter().flat_map(append_inputs).collect();
            (Plan::new(Op::Append { inputs, columns: outputs.iter().map(Target::id).collect() }), outputs)
        } else {
            let outputs = left.outputs.clone();
            let ((left, left_keys), (right, right_keys)) =
                (self.numbered(left, all)?, self.numbered(right, all)?);
            let is_same = |(left, right): (ColumnId, ColumnId)| {
                let never_null = [left, right].iter().any(|id| !self.columns.0[*id].nullable);
                let (left, right) = (self.columns.expr(left), self.columns.expr(right));
                if never_null { Expr::compare(CompareOp::Eq, left, right) } else { Expr::same(left, right) }
            };
            let kind = if op == SetOperator::Intersect { JoinKind::Semi } else { JoinKind::Anti };
            (left.join(kind, right, left_keys.into_iter().zip(right_keys).map(is_same).collect()), outputs)
        };
        if !all {
            plan = self.distinct(plan, &mut outputs)?;
        }
        Ok(Relation { plan, outputs, lockable: Lockable::Refused("UNION/INTERSECT/EXCEPT") })
    }

    /// The columns by which a side's rows match. With ALL, each copy of a row also has its number, so
    /// the third copy on one side matches only a third on the other.
    fn numbered(&mut self, side: Relation, all: bool) -> Result<(Plan, Vec<ColumnId>)> {
        let (mut keys, mut projection) = (Vec::new(), Vec::new());
        for target in side.outputs {
            let key = self.comparable(target.expr)?;
            keys.push(self.columns.materialize(key, &mut projection));
        }
        let plan = side.plan.project(projection);
        if !all {
            return Ok((plan, keys));
        }
        let output = self.columns.add("copy", Type::Int8);
        let input = plan
            .sort(keys.iter().map(|column| SortKey { column: *column, order: Order::default() }).collect());
        let plan = super::from::numbered(input, keys.clone(), output);
        keys.push(output);
        Ok((plan, keys))
    }
}

/// A chain of UNION ALL becomes one operator.
fn append_inputs(side: Relation) -> Vec<(Plan, Vec<ColumnId>)> {
    let ids = side.ids();
    match side.plan.op {
        Op::Append { inputs, columns } if columns == ids => inputs,
        _ => vec![(side.plan, ids)],
    }
}
