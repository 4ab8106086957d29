//! Binds MERGE, as a join under a stack of gated writes.
//!
//! A projection above the join numbers the first clause that holds for each row. Each clause that changes
//! rows then adds a write, whose gate and values are computed only for the rows with its number.

use twill_catalog::Privileges;
use twill_plan::{ColumnId, CompareOp, Expr, ExprKind, Insert, JoinKind, Op, Plan, Update};
use twill_syntax::ast::{self, MatchKind, MergeAction};
use twill_types::{Result, Text, Type, Value};

use super::scope::{Clause, ScopeColumn};
use super::target::{Named, Rows, Shown};
use super::write::fitted;
use super::{Relation, Session};

struct Target<'n> {
    named: Named<'n>,
    locator: ColumnId,
    /// Its row as the join gives it.
    old: Shown,
}

/// The rows that one clause acts on, and what they become.
struct Outcome {
    gate: ColumnId,
    command: &'static str,
    new: Option<Vec<ColumnId>>,
}

fn case(mut parts: Vec<Expr>, ty: Type) -> Expr {
    parts.push(Expr::null(ty));
    if parts.len() == 1 { parts.remove(0) } else { Expr::new(ExprKind::Case(parts), ty) }
}

fn gated(gate: ColumnId, (id, value): (ColumnId, Expr)) -> (ColumnId, Expr) {
    let ty = value.ty;
    (id, case(vec![Expr::column(gate, Type::Bool), value], ty))
}

fn number(place: usize) -> Expr {
    Expr::constant(Value::Int(place as i64), Type::Int4)
}

impl Session<'_> {
    pub(super) fn merge(&mut self, merge: &ast::Merge) -> Result<Relation> {
        let named = self.named_target(&merge.table, merge.alias.as_ref())?;
        self.need(named.binding, Privileges::SELECT, None);
        self.in_level(Vec::new(), |this| {
            let in_source = this.columns.add("", Type::Bool);
            let source = this
                .joined_tables(None, std::slice::from_ref(&merge.source))?
                .project(vec![(in_source, Expr::boolean(true))]);
            let mut old = this.show(named, Rows::Scanned, Privileges::SELECT)?;
            if !this.heirs.found.is_empty() {
                return Err(twill_types::Error::unsupported(
                    "MERGE into a table that others inherit from, without ONLY",
                ));
            }
            let (plan, locator) = old.scan.take().expect("it was scanned");
            this.add_item(old.item.clone())?;
            let target = Target { named, locator, old };
            let on = vec![this.condition(Clause::On, &merge.on)?];
            let has = |kind| merge.clauses.iter().any(|clause| clause.kind == kind);
            let join = match (has(MatchKind::OnlyInSource), has(MatchKind::OnlyInTarget)) {
                (false, false) => source.join(JoinKind::Inner, plan, on),
                (true, false) => source.join(JoinKind::Left, plan, on),
                (false, true) => plan.join(JoinKind::Left, source, on),
                (true, true) => source.join(JoinKind::Full, plan, on),
            };
            join.available_columns().into_iter().for_each(|id| this.columns.0[id].nullable = true);

            let (mut choices, chosen) = (Vec::new(), this.columns.add("clause", Type::Int4));
            let [no_source, no_target] = [in_source, locator].map(|id| this.columns.expr(id).null_test());
            for (place, clause) in merge.clauses.iter().enumerate() {
                let applies = match clause.kind {
                    MatchKind::Matched => Expr::or(vec![no_source.clone(), no_target.clone()]).negated(),
                    MatchKind::OnlyInSource => no_target.clone(),
                    MatchKind::OnlyInTarget => no_source.clone(),
                };
                let holds = match &clause.condition {
                    Some(own) => case(
                        vec![applies, this.in_sight(clause.kind, |this| this.condition(Clause::Where, own))?],
                        Type::Bool,
                    ),
                    None => applies,
                };
                choices.extend([
                    holds,
                    if clause.action == MergeAction::Nothing {
                        Expr::null(Type::Int4)
                    } else {
                        number(place)
                    },
                ]);
            }
            let is_chosen = this.columns.expr(chosen).null_test().negated();
            let mut plan = join.project(vec![(chosen, case(choices, Type::Int4))]).filter(vec![is_chosen]);
            let mut outcomes = Vec::new();
            for (place, clause) in
                merge.clauses.iter().enumerate().filter(|(_, clause)| clause.action != MergeAction::Nothing)
            {
                let gate = this.columns.add("", Type::Bool);
                let input = plan.project(vec![(
                    gate,
                    Expr::compare(CompareOp::Eq, this.columns.expr(chosen), number(place)),
                )]);
                let (write, outcome) = this
                    .in_sight(clause.kind, |this| this.merge_write(&clause.action, &target, gate, input))?;
                plan = Plan::new(write);
                this.guard.unreturned.extend(merge.returning.items.is_empty().then_some(gate));
                outcomes.push(outcome);
            }
            this.merge_returning(plan, merge, &target, &outcomes)
        })
    }

    /// Hides the side that a kind of clause has no row of. The target is the last item.
    fn in_sight<T>(&mut self, kind: MatchKind, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let items = &mut self.level().items;
        let last = items.len() - 1;
        let range = match kind {
            MatchKind::Matched => 0..0,
            MatchKind::OnlyInSource => last..last + 1,
            MatchKind::OnlyInTarget => 0..last,
        };
        let hidden: Vec<_> = items.drain(range.clone()).collect();
        let result = work(self)?;
        self.level().items.splice(range.start..range.start, hidden);
        Ok(result)
    }

    fn merge_write(
        &mut self,
        action: &MergeAction,
        target: &Target,
        gate: ColumnId,
        input: Plan,
    ) -> Result<(Op, Outcome)> {
        let (table, locator, named) = (target.old.table.clone(), target.locator, target.named);
        let gate_all =
            |values: Vec<_>| values.into_iter().map(|value| gated(gate, value)).collect::<Vec<_>>();
        match action {
            MergeAction::Update(assignments) => {
                let (mut row, mut assigned, mut values) = (target.old.row.clone(), Vec::new(), Vec::new());
                let assignments = self.for_table(named, &target.old, assignments)?;
                for (position, value) in self.assignments(&assignments, &table, &target.old.row)? {
                    row[position] = self.column_like("", &table.columns[position]);
                    assigned.push((position, row[position]));
                    values.push((row[position], value));
                }
                let generated = self.regenerate(&table, &mut row, &mut assigned)?;
                let observed = self
                    .touches_foreign_key(&table, &|position| assigned.iter().any(|(own, _)| own == position));
                let (input, checks) = (
                    input.project(gate_all(values)).project(gate_all(generated)),
                    [
                        self.checks(&table, &row)?,
                        self.show(named, Rows::Given(&row), Privileges::UPDATE)?.checks,
                    ]
                    .concat(),
                );
                let update = Update {
                    input,
                    table,
                    locator,
                    assignments: assigned,
                    checks,
                    observed,
                    gate: Some(gate),
                    placed: None,
                };
                Ok((Op::Update(Box::new(update)), Outcome { gate, command: "UPDATE", new: Some(row) }))
            }
            MergeAction::Insert { columns, parts, overriding, values } => {
                let shown = self.show(named, Rows::Inserted, Privileges::INSERT)?;
                let given =
                    fitted(&self.inserted_positions(named, &shown, columns)?, columns, parts, values.len())?;
                let row = shown.row;
                self.need_on_target(Privileges::INSERT, &given);
                self.level().clause = Clause::Values;
                let values = self.given_values(values)?;
                let mut values = self.gather_parts(parts, values, &table, &given)?;
                let (mut plain, mut generated) = (Vec::new(), Vec::new());
                for (position, column) in table.columns.iter().enumerate() {
                    let value =
                        given.iter().position(|own| *own == position).and_then(|place| values[place].take());
                    let value = self.inserted_value(value, &table, position, *overriding)?;
                    match &column.generated {
                        Some(own) => generated.push((row[position], self.generated(column, own, &row)?)),
                        None => plain.push((row[position], value)),
                    }
                }
                let (input, checks) = (
                    input.project(gate_all(plain)).project(gate_all(generated)),
                    [self.checks(&table, &row)?, shown.checks].concat(),
                );
                let observed = table.checks_new_rows_later();
                let insert = Insert {
                    input,
                    table,
                    row: row.clone(),
                    checks,
                    on_conflict: None,
                    observed,
                    gate: Some(gate),
                    placed: None,
                };
                Ok((Op::Insert(Box::new(insert)), Outcome { gate, command: "INSERT", new: Some(row) }))
            }
            MergeAction::Delete => {
                self.show(named, Rows::Given(&target.old.row), Privileges::DELETE)?;
                Ok((
                    self.delete_op(input, &table, locator, Some(gate)),
                    Outcome { gate, command: "DELETE", new: None },
                ))
            }
            MergeAction::Nothing => unreachable!("its rows have been left out"),
        }
    }

    /// The target's names mean the new row, or the old one where that was deleted.
    fn merge_returning(
        &mut self,
        plan: Plan,
        merge: &ast::Merge,
        target: &Target,
        outcomes: &[Outcome],
    ) -> Result<Relation> {
        let by_outcome = |value: &dyn Fn(&Outcome) -> Option<Expr>, ty| {
            let pairs = outcomes
                .iter()
                .filter_map(|outcome| Some([Expr::column(outcome.gate, Type::Bool), value(outcome)?]));
            case(pairs.flatten().collect(), ty)
        };
        let (Target { named, old, .. }, mut projection) = (target, Vec::new());
        let [new, current] = ["new", named.alias].map(|alias| self.row_columns(&old.table, alias));
        for (position, column) in old.table.live_columns() {
            let value = |row: &Vec<ColumnId>| Expr::column(row[position], column.ty);
            projection.extend([
                (new[position], by_outcome(&|outcome| outcome.new.as_ref().map(value), column.ty)),
                (
                    current[position],
                    by_outcome(&|outcome| Some(value(outcome.new.as_ref().unwrap_or(&old.row))), column.ty),
                ),
            ]);
        }
        let new = self.show(*named, Rows::Given(&new), Privileges::SELECT)?.item;
        let mut current = self.show(*named, Rows::Given(&current), Privileges::SELECT)?.item;
        let command =
            by_outcome(&|outcome| Some(Expr::constant(Value::text(outcome.command), Type::Text)), Type::Text);
        current.hidden = vec![ScopeColumn { name: Text::new("merge_action"), expr: command, source: None }];
        *self.level().items.last_mut().expect("the target is an item") = current;
        let versions = if new.shows_absence() { [Some(&old.item), Some(&new)] } else { [None, None] };
        self.returning(plan.project(projection), &merge.returning, versions)
    }
}
