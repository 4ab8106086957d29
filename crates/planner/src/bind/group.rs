//! Binds GROUP BY, and restates the expressions above it in terms of its keys and aggregates.
//!
//! Several grouping sets run as one aggregate. Each input row is paired with every set's number, the
//! keys outside that set become NULL, and the number is a key too.

use std::sync::Arc;

use twill_plan::{
    AggregateCall, ColumnId, ColumnSet, CompareOp, Expr, ExprKind, JoinKind, Op, Plan, ValueSet,
};
use twill_syntax::ast::{self, GroupItem};
use twill_types::{Result, Type, Value, bail, error};

use super::scope::{Clause, Level};
use super::twins::Twins;
use super::{Projection, Session, Target};
use crate::columns::rename;

const MAX_SETS: usize = 4096;

/// Places in [`Grouping::keys`].
type KeySet = Vec<usize>;

pub(super) struct Grouping {
    keys: Vec<Expr>,
    sets: Vec<KeySet>,
    /// Outputs that GROUP BY names, each with its key. Two equal outputs can be in different sets.
    named: Vec<(usize, usize)>,
}

fn integer(value: usize) -> Expr {
    Expr::constant(Value::Int(value as i64), Type::Int4)
}

impl Session<'_> {
    pub(super) fn grouping_clause(&mut self, select: &ast::Select, targets: &[Target]) -> Result<Grouping> {
        let (mut keys, mut sets) =
            (Grouping { keys: Vec::new(), sets: Vec::new(), named: Vec::new() }, vec![KeySet::new()]);
        for item in &select.group_by {
            let choices = self.grouping_sets(item, targets, &mut keys)?;
            check_set_count(sets.len() * choices.len())?;
            sets = sets
                .iter()
                .flat_map(|set| choices.iter().map(move |choice| [&set[..], choice].concat()))
                .collect();
        }
        for set in &mut sets {
            set.sort_unstable();
            set.dedup();
        }
        if select.group_distinct {
            sets.sort();
            sets.dedup();
        }
        Ok(Grouping { sets, ..keys })
    }

    fn grouping_sets(
        &mut self,
        item: &GroupItem,
        targets: &[Target],
        keys: &mut Grouping,
    ) -> Result<Vec<KeySet>> {
        let mut set = |sources: &Vec<ast::Expr>| {
            sources.iter().map(|source| self.group_key(source, targets, keys)).collect::<Result<KeySet>>()
        };
        Ok(match item {
            GroupItem::Set(sources) => vec![set(sources)?],
            GroupItem::Rollup(parts) => {
                let parts = parts.iter().map(set).collect::<Result<Vec<_>>>()?;
                (0..=parts.len()).rev().map(|count| parts[..count].concat()).collect()
            }
            GroupItem::Cube(parts) if parts.len() > 12 => {
                bail!(TOO_MANY_COLUMNS, "CUBE is limited to 12 elements")
            }
            GroupItem::Cube(parts) => {
                let parts = parts.iter().map(set).collect::<Result<Vec<_>>>()?;
                let chosen =
                    |mask: usize| parts.iter().enumerate().filter(move |(bit, _)| mask >> bit & 1 == 0);
                (0..1 << parts.len())
                    .map(|mask| chosen(mask).flat_map(|(_, part)| part.clone()).collect())
                    .collect()
            }
            GroupItem::GroupingSets(items) => {
                let mut sets = Vec::new();
                for item in items {
                    sets.extend(self.grouping_sets(item, targets, keys)?);
                    check_set_count(sets.len())?;
                }
                sets
            }
        })
    }

    /// Unlike ORDER BY, this prefers an input column to an output of the same name.
    fn group_key(&mut self, source: &ast::Expr, targets: &[Target], keys: &mut Grouping) -> Result<usize> {
        let is_input =
            matches!(&source.kind, ast::ExprKind::Column(names) if self.has_own_column(&names[0].text));
        let output = if is_input {
            None
        } else {
            super::select::find_target(source, targets, "GROUP BY", self.binder.dialect)?
        };
        let key = match output {
            Some(place) => targets[place].expr.clone(),
            None => self.in_clause(Clause::GroupBy, |this| this.expr(source))?,
        };
        let (level, used) = (self.level(), key.columns());
        let results =
            level.aggregates.iter().map(|call| call.output).chain(level.groupings.iter().map(|(id, _)| *id));
        if results.into_iter().any(|id| used.contains(&id)) {
            return Err(error!(GROUPING_ERROR, "aggregate functions are not allowed in GROUP BY")
                .number(1056)
                .at(source.offset));
        }
        if level.window_calls.iter().any(|call| used.contains(&call.output)) {
            return Err(
                error!(WINDOWING_ERROR, "window functions are not allowed in GROUP BY").at(source.offset)
            );
        }

        let Grouping { keys, named, .. } = keys;
        let is_free = |place: usize| {
            output.is_none_or(|own| named.iter().all(|(other, key)| *key != place || *other == own))
        };
        let place = (0..keys.len())
            .find(|place| level.twins.are_alike(&keys[*place], &key) && is_free(*place))
            .unwrap_or_else(|| {
                keys.push(key);
                keys.len() - 1
            });
        named.extend(output.map(|output| (output, place)));
        Ok(place)
    }

    /// Groups the plan, and rewrites the expressions that are computed from its groups, outputs first.
    pub(super) fn add_grouping(
        &mut self,
        mut plan: Plan,
        mut grouping: Grouping,
        level: &mut Level,
        above: Vec<&mut Expr>,
    ) -> Result<Plan> {
        let mut in_keys = ColumnSet::new();
        grouping.keys.iter().for_each(|key| key.add_columns(&mut in_keys));
        plan = self.add_set_calls(plan, super::set_function::needed_for(&mut level.set_calls, in_keys));
        let input_columns = plan.available_columns();
        let mut calls = std::mem::take(&mut level.aggregates);
        let declared_loose = std::mem::take(&mut level.loose_columns);
        let mut exprs: Vec<_> = above.into_iter().map(|expr| &mut *expr).collect();
        exprs.extend(level.window_calls.iter_mut().flat_map(|call| call.exprs_mut()));
        exprs.extend(level.set_calls.iter_mut().flat_map(|call| &mut call.arguments));

        // A primary key determines its table's other columns, so they may be used ungrouped.
        let mut used = ColumnSet::new();
        exprs.iter().for_each(|expr| expr.add_columns(&mut used));
        for item in level.items.iter().filter(|item| !item.primary_key.is_empty()) {
            let is_always_key = |id: &ColumnId| {
                grouping
                    .sets
                    .iter()
                    .all(|set| set.iter().any(|key| grouping.keys[*key].as_column() == Some(*id)))
            };
            if item.primary_key.iter().all(is_always_key) {
                for column in item
                    .columns
                    .iter()
                    .filter(|column| column.expr.as_column().is_some_and(|id| used.contains(&id)))
                {
                    if !grouping.keys.contains(&column.expr) {
                        grouping.sets.iter_mut().for_each(|set| set.push(grouping.keys.len()));
                        grouping.keys.push(column.expr.clone());
                        let own = column.source.filter(|_| self.stored_depth == 0);
                        self.grouped_keys.extend(own.map(|(binding, _)| self.bindings[binding].object));
                    }
                }
            }
        }

        let mut stand_ins = Vec::new();
        if self.binder.dialect.is_mysql() {
            for id in self.loose_columns(&plan, &grouping.keys, &declared_loose, &used) {
                calls.push(self.columns.aggregate("any_value", vec![self.columns.expr(id)]));
                stand_ins.push((id, calls[calls.len() - 1].output));
            }
        }

        let mut projection = Projection::over(&plan);
        let mut values = Vec::new();
        for key in &grouping.keys {
            let key = self.typed(key.clone())?;
            values.push(projection.add_expr(key, &mut self.columns));
        }
        plan = plan.project(projection.exprs);
        let mut number = integer(0);
        if grouping.sets.len() > 1 {
            (plan, number) = self.pair_with_sets(plan, &grouping.sets, &mut values, &mut calls);
        }
        let is_keyless = values.is_empty() && grouping.sets.len() == 1;
        values.extend(number.as_column().map(|_| number.clone()));
        plan = if is_keyless {
            plan.aggregate(Vec::new(), calls)
        } else {
            self.group_by(plan, &mut values, calls)?
        };
        let results = level
            .groupings
            .iter()
            .map(|(id, arguments)| Ok((*id, grouping_result(&grouping, arguments, &number, &level.twins)?)));
        plan = plan.project(results.collect::<Result<_>>()?);

        let grouped = plan.available_columns();
        for (place, expr) in exprs.into_iter().enumerate() {
            match grouping.named.iter().find(|(output, _)| *output == place) {
                Some((_, key)) => *expr = values[*key].clone(),
                None => replace_keys(expr, &grouping.keys, &values, &level.twins),
            }
            if !stand_ins.is_empty() {
                rename(expr, &|id| stand_ins.iter().find(|(own, _)| *own == id).map_or(id, |(_, any)| *any));
            }
            if let Some(id) =
                expr.columns().into_iter().find(|id| input_columns.contains(id) && !grouped.contains(id))
            {
                let name = &self.columns.0[id].name;
                let error = error!(
                    GROUPING_ERROR,
                    "column \"{name}\" must appear in the GROUP BY clause or be used in an aggregate function"
                )
                .number(if is_keyless { 1140 } else { 1055 });
                return Err(level
                    .mentions
                    .iter()
                    .find(|(mentioned, _)| *mentioned == id)
                    .into_iter()
                    .fold(error, |error, (_, at)| error.at(*at)));
            }
        }
        Ok(plan)
    }

    /// Groups by columns of the plan, and leaves in `values` the columns that stand for them afterwards.
    pub(super) fn group_by(
        &mut self,
        plan: Plan,
        values: &mut [Expr],
        mut calls: Vec<AggregateCall>,
    ) -> Result<Plan> {
        let (mut keys, mut projection) = (Vec::new(), Vec::new());
        for value in values {
            let key = self.comparable(value.clone())?;
            if key != *value {
                let shown = self.columns.aggregate("any_value", vec![value.clone()]);
                *value = self.columns.expr(shown.output);
                calls.push(shown);
            }
            let key = self.columns.materialize(key, &mut projection);
            if !keys.contains(&key) {
                keys.push(key);
            }
        }
        Ok(plan.project(projection).aggregate(keys, calls))
    }

    /// Returns the paired rows and the set's number. The empty set has a group even with no input, so
    /// the pairing is an outer join, and aggregates skip the rows that it makes up.
    fn pair_with_sets(
        &mut self,
        input: Plan,
        sets: &[KeySet],
        keys: &mut [Expr],
        calls: &mut [AggregateCall],
    ) -> (Plan, Expr) {
        let (number, present) =
            (self.columns.add("grouping set", Type::Int4), self.columns.add("", Type::Bool));
        let numbers = Plan::new(Op::Values {
            columns: vec![number],
            rows: (0..sets.len()).map(|set| vec![integer(set)]).collect(),
        });
        let (number, is_present) =
            (self.columns.expr(number), self.columns.expr(present).null_test().negated());
        let is_among = |test: &dyn Fn(&KeySet) -> bool| {
            let numbers = (0..).zip(sets).filter(|(_, set)| test(set)).map(|(number, _)| Value::Int(number));
            Expr::new(
                ExprKind::InSet(Box::new(number.clone()), Arc::new(ValueSet::new(numbers.collect()))),
                Type::Bool,
            )
        };
        let plan = if sets.iter().any(Vec::is_empty) {
            for call in calls {
                call.filter =
                    Some(Expr::and(std::iter::once(is_present.clone()).chain(call.filter.take()).collect()));
            }
            let paired =
                numbers.join(JoinKind::Left, input.project(vec![(present, Expr::boolean(true))]), Vec::new());
            paired.filter(vec![Expr::or(vec![is_present, is_among(&Vec::is_empty)])])
        } else {
            numbers.join(JoinKind::Inner, input, Vec::new())
        };
        let mut projection = Vec::new();
        for (place, key) in keys.iter_mut().enumerate() {
            let (ty, parts) =
                (key.ty, vec![is_among(&|set| set.contains(&place)), key.clone(), Expr::null(key.ty)]);
            *key = Expr::column(
                self.columns.materialize(Expr::new(ExprKind::Case(parts), ty), &mut projection),
                ty,
            );
        }
        (plan.project(projection), number)
    }
}

fn check_set_count(count: usize) -> Result<()> {
    if count > MAX_SETS {
        bail!(STATEMENT_TOO_COMPLEX, "too many grouping sets present (maximum {MAX_SETS})");
    }
    Ok(())
}

/// GROUPING has a bit for each argument, which is set where the row's set leaves it out.
fn grouping_result(grouping: &Grouping, arguments: &[Expr], number: &Expr, twins: &Twins) -> Result<Expr> {
    let places: Option<Vec<_>> = arguments
        .iter()
        .map(|argument| grouping.keys.iter().position(|key| twins.are_alike(key, argument)))
        .collect();
    let Some(places) = places else {
        bail!(
            GROUPING_ERROR,
            "arguments to GROUPING must be grouping expressions of the associated query level"
        );
    };
    let branches = grouping.sets.iter().enumerate().flat_map(|(own, set)| {
        let bits = places.iter().fold(0, |bits, place| bits << 1 | usize::from(!set.contains(place)));
        [Expr::compare(CompareOp::Eq, number.clone(), integer(own)), integer(bits)]
    });
    Ok(Expr::new(ExprKind::Case(branches.chain([integer(0)]).collect()), Type::Int4))
}

fn replace_keys(expr: &mut Expr, keys: &[Expr], values: &[Expr], twins: &Twins) {
    if let Some(place) = keys.iter().position(|key| twins.are_alike(key, expr)) {
        *expr = values[place].clone();
    } else if matches!(expr.kind, ExprKind::Subquery(_)) {
        let value_of = |id| {
            keys.iter()
                .position(|key| key.as_column() == Some(id))
                .and_then(|place| values[place].as_column())
        };
        expr.children_mut().iter_mut().for_each(|child| replace_keys(child, keys, values, twins));
        rename(expr, &|id| value_of(id).unwrap_or(id));
    } else {
        expr.children_mut().iter_mut().for_each(|child| replace_keys(child, keys, values, twins));
    }
}
