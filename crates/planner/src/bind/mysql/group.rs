//! What MySQL allows beyond PostgreSQL in a query's clauses: aliases inside expressions, and columns that
//! are not grouped by but have one value in each group.

use twill_plan::{ColumnId, ColumnSet, CompareOp, Expr, ExprKind, Op, Plan};
use twill_syntax::ast::{self, ExprKind as Ast, GroupItem, Name};
use twill_types::{Error, Result, SqlMode, error};

use super::super::{Session, Target};
use crate::collation::collated_call;

/// Each set of columns determines the other in the rows of a plan.
type Dependencies = Vec<(ColumnSet, ColumnSet)>;

/// The column that an equality's side stands for.
fn compared_column(side: &Expr) -> Option<ColumnId> {
    match &side.kind {
        ExprKind::Cast { input, .. } => compared_column(input),
        _ => collated_call(side, "SORT KEY").map_or(side.as_column(), |(input, _)| compared_column(input)),
    }
}

fn add_equalities(condition: &Expr, all: &mut Dependencies) {
    match &condition.kind {
        ExprKind::And(parts) => parts.iter().for_each(|part| add_equalities(part, all)),
        ExprKind::Compare(CompareOp::Eq, pair) => {
            let directions = [(&pair[0], &pair[1]), (&pair[1], &pair[0])].into_iter();
            all.extend(directions.filter_map(|(from, to)| {
                Some((from.columns(), [compared_column(to)?].into_iter().collect()))
            }));
        }
        _ => {}
    }
}

/// Adds the columns that cannot be NULL where a condition holds.
fn add_present(condition: &Expr, all: &mut ColumnSet) {
    match &condition.kind {
        ExprKind::And(parts) => parts.iter().for_each(|part| add_present(part, all)),
        ExprKind::Compare(_, pair) => all.extend(pair.iter().filter_map(compared_column)),
        ExprKind::Not(test) if let ExprKind::IsNull(value) = &test.kind => all.extend(value.as_column()),
        _ => {}
    }
}

fn dependencies(plan: &Plan) -> Dependencies {
    // Conditions come before the scans beneath them.
    let (mut all, mut present) = (Dependencies::new(), ColumnSet::new());
    plan.walk(&mut |plan| match &plan.op {
        Op::Scan(scan) => {
            let id_at = |position| scan.columns.iter().find(|(_, own)| *own == position).map(|(id, _)| *id);
            let is_required = |position| {
                scan.table.columns.get(position).is_some_and(|own: &twill_catalog::Column| own.not_null)
                    || id_at(position).is_some_and(|id| present.contains(&id))
            };
            for index in
                scan.table.indexes.iter().filter(|index| index.is_key() && index.positions().all(is_required))
            {
                let key =
                    index.positions().map(id_at).collect::<Option<ColumnSet>>().filter(|key| !key.is_empty());
                all.extend(key.map(|key| (key, scan.columns.iter().map(|(id, _)| *id).collect())));
            }
        }
        Op::Project { exprs, .. } => {
            for (id, expr) in exprs.iter().filter(|(_, expr)| !expr.is_volatile()) {
                all.push((expr.columns(), [*id].into_iter().collect()));
                all.extend(
                    compared_column(expr)
                        .map(|own| ([*id].into_iter().collect(), [own].into_iter().collect())),
                );
            }
        }
        Op::Aggregate { keys, calls, .. } => {
            all.push((keys.iter().copied().collect(), calls.iter().map(|call| call.output).collect()));
            let shown = calls.iter().filter(|call| call.function.signature.name == "any_value");
            all.extend(shown.map(|call| ([call.output].into_iter().collect(), call.arguments[0].columns())));
        }
        Op::Filter { .. } | Op::Join(_) => plan.exprs().into_iter().for_each(|own| {
            add_equalities(own, &mut all);
            add_present(own, &mut present);
        }),
        _ => {}
    });
    all
}

impl Session<'_> {
    /// The schema that holds a database's tables.
    pub(in crate::bind) fn mysql_schema(&self, database: &str) -> Option<twill_catalog::ObjectId> {
        let (database, schema) = (Some(database.to_owned()), Some("public".to_owned()));
        let name = ast::ObjectName { database, schema, name: String::new(), only: false, offset: 0 };
        self.binder.namespace.around(&name).ok()?.schema("public")
    }

    /// Lets the expressions of the clauses to come use the select list's names. In HAVING those come before
    /// the tables' columns, unless GROUP BY has the name too.
    pub(in crate::bind) fn show_aliases(&mut self, targets: &[Target], having_of: Option<&ast::Select>) {
        let dialect = self.binder.dialect;
        if !dialect.is_mysql() {
            return;
        }
        let keys = having_of.iter().flat_map(|select| &select.group_by).flat_map(|item| match item {
            GroupItem::Set(keys) => std::slice::from_ref(keys),
            GroupItem::Rollup(sets) => sets,
            _ => &[],
        });
        let names: Vec<_> = keys
            .flatten()
            .filter_map(|key| if let Ast::Column(names) = &key.kind { names.last() } else { None })
            .collect();
        let mut aliases = targets.to_vec();
        aliases.retain(|own| {
            !(names.iter().any(|key| dialect.is_same_name(&own.name, &key.text))
                && self.has_own_column(&own.name))
        });
        let level = self.level();
        (level.aliases, level.prefers_aliases) = (aliases, having_of.is_some());
    }

    /// The output of that name in the innermost query that has one, if it comes before a column found at `depth`.
    pub(in crate::bind) fn alias(&mut self, name: &Name, depth: Option<usize>) -> Result<Option<Expr>> {
        let dialect = self.binder.dialect;
        for (own_depth, level) in self.levels.iter_mut().enumerate().skip(depth.unwrap_or(0)).rev() {
            let mut named = level.aliases.iter().filter(|own| dialect.is_same_name(&own.name, &name.text));
            let Some(first) = named.next().filter(|_| level.prefers_aliases || Some(own_depth) != depth)
            else {
                continue;
            };
            if named.any(|other| other.expr != first.expr) {
                return Err(error!(AMBIGUOUS_COLUMN, "Column '{name}' is ambiguous"));
            }
            let used = first.expr.columns();
            if level.prefers_aliases && level.window_calls.iter().any(|call| used.contains(&call.output)) {
                return Err(error!(
                    WINDOWING_ERROR,
                    "You cannot use the alias '{name}' of a window function here"
                )
                .number(3594));
            }
            if first.expr.is_volatile() {
                return Err(Error::unsupported(
                    "the alias of a volatile expression inside another expression",
                ));
            }
            level.column_uses += 1;
            level.aggregate_uses +=
                usize::from(level.aggregates.iter().any(|call| used.contains(&call.output)));
            return Ok(Some(first.expr.clone()));
        }
        Ok(None)
    }

    /// With DISTINCT, ORDER BY may compute from the outputs.
    pub(in crate::bind) fn check_distinct_order(&self, targets: &[Target], visible: usize) -> Result<()> {
        fn is_from(expr: &Expr, shown: &[Target]) -> bool {
            shown.iter().any(|own| own.expr == *expr)
                || (expr.as_column().is_none() && expr.children().iter().all(|child| is_from(child, shown)))
        }
        let (shown, hidden) = targets.split_at(visible);
        if self.binder.dialect.has(SqlMode::ONLY_FULL_GROUP_BY)
            && !hidden.iter().all(|own| is_from(&own.expr, shown))
        {
            let message = "ORDER BY references a column which is not in SELECT list; this is incompatible with DISTINCT";
            return Err(error!(INVALID_COLUMN_REFERENCE, "{message}").number(3065));
        }
        Ok(())
    }

    /// Removes duplicates of the `shown` columns, and keeps any one value of the others.
    pub(in crate::bind) fn distinct_with(
        &mut self,
        plan: Plan,
        shown: &mut [Target],
        hidden: &mut [Target],
    ) -> Result<Plan> {
        let mut values: Vec<_> = shown.iter().map(|own| own.expr.clone()).collect();
        let mut calls = Vec::new();
        for target in hidden {
            calls.push(self.columns.aggregate("any_value", vec![target.expr.take()]));
            target.expr = self.columns.expr(calls[calls.len() - 1].output);
        }
        let plan = self.group_by(plan, &mut values, calls)?;
        shown.iter_mut().zip(values).for_each(|(target, value)| target.expr = value);
        Ok(plan)
    }

    /// Those of the `used` columns for which any one value may stand in a group.
    pub(in crate::bind) fn loose_columns(
        &self,
        plan: &Plan,
        keys: &[Expr],
        declared: &[ColumnId],
        used: &ColumnSet,
    ) -> Vec<ColumnId> {
        let mut known: ColumnSet = keys.iter().filter_map(Expr::as_column).collect();
        let mut wanted: Vec<_> = plan
            .available_columns()
            .into_iter()
            .filter(|id| used.contains(id) && !known.contains(id))
            .collect();
        if wanted.is_empty() || !self.binder.dialect.has(SqlMode::ONLY_FULL_GROUP_BY) {
            return wanted;
        }
        let mut pending = dependencies(plan);
        loop {
            let found: Vec<_> =
                pending.extract_if(.., |(from, _)| from.iter().all(|id| known.contains(id))).collect();
            if found.is_empty() {
                wanted.retain(|id| known.contains(id) || declared.contains(id));
                return wanted;
            }
            known.extend(found.into_iter().flat_map(|(_, to)| to));
        }
    }
}
