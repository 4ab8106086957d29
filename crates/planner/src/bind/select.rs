//! Binds a query: its select list, and the clauses that order, cut and lock its rows.

use twill_plan::{Expr, LockStrength, LockWait, Op, Plan, RowLock, SortKey};
use twill_syntax::ast::{self, ExprKind as Ast, QueryBody};
use twill_types::key::Order;
use twill_types::{Dialect, Result, Text, Type, bail, error};

use super::call::order_of;
use super::expr::column_name;
use super::scope::{Clause, FromItem, Lockable};
use super::{Projection, Relation, Session, Target};

const MAX_TARGETS: usize = 1664;

/// The select list, followed by whatever else ORDER BY and DISTINCT ON use.
struct Targets {
    all: Vec<Target>,
    visible: usize,
}

/// The output that a bare name or a number in ORDER BY or GROUP BY means.
pub(super) fn find_target(
    source: &ast::Expr,
    targets: &[Target],
    clause: &str,
    dialect: Dialect,
) -> Result<Option<usize>> {
    let fail = |error: twill_types::Error| Err(error.at(source.offset));
    let (sign, unsigned) = match &source.kind {
        Ast::Unary(symbol, input)
            if symbol == "-" && !dialect.is_mysql() && matches!(input.kind, Ast::Number(_)) =>
        {
            (-1, &input.kind)
        }
        other => (1, other),
    };
    match unsigned {
        Ast::Column(names) if names.len() == 1 => {
            let mut named = (0..targets.len())
                .filter(|place| dialect.is_same_name(&targets[*place].name, &names[0].text));
            let first = named.next();
            if named.any(|other| Some(&targets[other].expr) != first.map(|first| &targets[first].expr)) {
                return fail(error!(AMBIGUOUS_COLUMN, "{clause} \"{}\" is ambiguous", names[0]));
            }
            Ok(first)
        }
        Ast::Number(digits) if let Ok(number) = digits.parse::<i32>() => match usize::try_from(sign * number)
        {
            Ok(number) if (1..=targets.len()).contains(&number) => Ok(Some(number - 1)),
            _ => fail(
                error!(INVALID_COLUMN_REFERENCE, "{clause} position {} is not in select list", sign * number)
                    .number(1054),
            ),
        },
        Ast::Number(_) | Ast::String(_) | Ast::Bool(_) | Ast::Null if !dialect.is_mysql() => {
            fail(error!(SYNTAX_ERROR, "non-integer constant in {clause}"))
        }
        _ => Ok(None),
    }
}

impl Session<'_> {
    pub(super) fn query(&mut self, query: &ast::Query) -> Result<Relation> {
        self.with(query.with.as_ref(), |this| {
            this.in_level(Vec::new(), |this| match &query.body {
                QueryBody::Select(select) => this.select(query, select),
                QueryBody::Values(rows) => {
                    this.values(rows).and_then(|relation| this.order_outputs(query, relation, true))
                }
                QueryBody::SetOperation { op, all, left, right } => {
                    let (left, right) = (this.query(left)?, this.query(right)?);
                    let relation = this.set_operation(*op, *all, left, right)?;
                    this.order_outputs(query, relation, false)
                }
            })
        })
    }

    fn values(&mut self, rows: &[Vec<ast::Expr>]) -> Result<Relation> {
        let mut rows = self.in_clause(Clause::Values, |this| {
            rows.iter().map(|row| this.row_fields(row)).collect::<Result<Vec<_>>>()
        })?;
        check_row_lengths(&rows)?;
        let mut outputs = Vec::new();
        for place in 0..rows[0].len() {
            let ty = self.unify(rows.iter_mut().map(|row| &mut row[place]).collect(), "VALUES")?;
            let name = Text::new(format!("column{}", place + 1));
            let id = self.columns.add_from(name.clone(), ty, rows.iter().map(|row| &row[place]));
            outputs.push(Target { expr: Expr::column(id, ty), name });
        }
        let plan = Plan::new(Op::Values { columns: outputs.iter().map(Target::id).collect(), rows });
        Ok(Relation { plan, outputs, lockable: Lockable::Refused("VALUES") })
    }

    /// Applies ORDER BY and the rest to a body that has no FROM clause for them to see.
    fn order_outputs(
        &mut self,
        query: &ast::Query,
        relation: Relation,
        allows_expressions: bool,
    ) -> Result<Relation> {
        self.level().items = vec![FromItem::of_targets(None, relation.outputs.clone())];
        let mut targets = Targets { visible: relation.outputs.len(), all: relation.outputs };
        let order = self.in_clause(Clause::Values, |this| this.order_by(&query.order_by, &mut targets))?;
        if !allows_expressions && !self.binder.dialect.is_mysql() && targets.all.len() > targets.visible {
            return Err(error!(FEATURE_NOT_SUPPORTED, "invalid UNION/INTERSECT/EXCEPT ORDER BY clause")
                .detail("Only result column names can be used, not expressions or functions."));
        }
        self.finish(query, Relation { outputs: Vec::new(), ..relation }, targets, &order, None)
    }

    pub(super) fn select_list(&mut self, items: &[ast::SelectItem]) -> Result<Vec<Target>> {
        let mut targets = Vec::new();
        for ast::SelectItem { expr, alias } in items {
            if let Some(columns) = self.expansion(expr)? {
                targets.extend(columns);
            } else {
                let name = alias.as_ref().map_or_else(|| column_name(expr), |alias| Text::new(&alias.text));
                targets.push(Target { name, expr: self.expr(expr)? });
            }
            if targets.len() > MAX_TARGETS {
                bail!(TOO_MANY_COLUMNS, "target lists can have at most {MAX_TARGETS} entries");
            }
        }
        Ok(targets)
    }

    fn select(&mut self, query: &ast::Query, select: &ast::Select) -> Result<Relation> {
        let mut plan = self.joined_tables(None, &select.from)?;
        self.define_windows(&select.windows)?;
        self.level().clause = Clause::Select;
        let mut all = self.select_list(&select.items)?;
        if self.binder.dialect.is_mysql() {
            self.keep_own_scales(select, &mut all);
        }
        let mut targets = Targets { visible: all.len(), all };
        plan = self.where_clause(plan, select.filter.as_ref())?;
        self.show_aliases(&targets.all, Some(select));
        let mut having =
            select.having.as_ref().map(|having| self.condition(Clause::Having, having)).transpose()?;
        self.show_aliases(&targets.all, None);
        let is_one_row = self.level().aggregate_uses > 0 && select.group_by.is_empty();
        let mut order = self.order_by(&query.order_by, &mut targets)?;
        // MySQL lets one row be sorted by any column.
        if is_one_row && self.binder.dialect.is_mysql() {
            order.clear();
            targets.all.truncate(targets.visible);
        }
        let grouping = self.grouping_clause(select, &targets.all[..targets.visible])?;
        let distinct_on = select
            .distinct
            .iter()
            .flatten()
            .map(|source| self.target_for(source, &mut targets, "DISTINCT ON"));
        let distinct_on = distinct_on.collect::<Result<Vec<_>>>()?;

        // MySQL locks the rows that a summary is made from.
        let is_summary =
            self.level().aggregate_uses > 0 || !select.group_by.is_empty() || select.distinct.is_some();
        let locks_inputs =
            self.binder.dialect.is_mysql() && is_summary && query.locks.iter().all(|lock| lock.of.is_empty());
        if locks_inputs {
            let inputs = Lockable::of(&self.level().items);
            plan = self.add_locks(plan, &query.locks, &inputs)?;
        }

        let mut level = std::mem::take(self.level());
        let mut lockable = Lockable::of(&level.items);
        if self.binder.dialect.is_mysql() && level.aggregate_uses == 0 && select.group_by.is_empty() {
            plan = plan.filter(having.take().into_iter().collect());
        }
        if self.binder.dialect.is_mysql() && select.distinct.is_some() {
            self.check_distinct_order(&targets.all, targets.visible)?;
        }
        if level.aggregate_uses > 0 || having.is_some() || !select.group_by.is_empty() {
            let above = targets.all.iter_mut().map(|target| &mut target.expr).chain(&mut having);
            plan = self
                .add_grouping(plan, grouping, &mut level, above.collect())?
                .filter(having.into_iter().collect());
            lockable = Lockable::Refused("GROUP BY or aggregate functions");
        }
        if !level.window_calls.is_empty() {
            plan = self.add_windows(plan, level.window_calls);
            lockable = Lockable::Refused("window functions");
        }
        if level.set_uses > 0 {
            plan = self.add_set_calls(plan, level.set_calls);
            lockable = Lockable::Refused("set-returning functions in the target list");
        }
        if select.distinct.is_some() {
            lockable = Lockable::Refused("DISTINCT");
        }
        if locks_inputs && !query.locks.is_empty() {
            lockable = Lockable::default();
        }
        self.level().items = level.items;
        let distinct = select.distinct.as_ref().map(|_| distinct_on.as_slice());
        self.finish(query, Relation { plan, outputs: Vec::new(), lockable }, targets, &order, distinct)
    }

    pub(super) fn where_clause(&mut self, plan: Plan, filter: Option<&ast::Expr>) -> Result<Plan> {
        let Some(filter) = filter else { return Ok(plan) };
        Ok(plan.filter(vec![self.condition(Clause::Where, filter)?]))
    }

    fn order_by(&mut self, items: &[ast::OrderItem], targets: &mut Targets) -> Result<Vec<(usize, Order)>> {
        items
            .iter()
            .map(|item| Ok((self.target_for(&item.expr, targets, "ORDER BY")?, order_of(item))))
            .collect()
    }

    fn target_for(&mut self, source: &ast::Expr, targets: &mut Targets, clause: &str) -> Result<usize> {
        if let Some(place) =
            find_target(source, &targets.all[..targets.visible], clause, self.binder.dialect)?
        {
            return Ok(place);
        }
        let expr = self.expr(source)?;
        let twins = &self.level().twins;
        Ok(targets.all.iter().position(|target| twins.are_alike(&target.expr, &expr)).unwrap_or_else(|| {
            targets.all.push(Target { name: Text::default(), expr });
            targets.all.len() - 1
        }))
    }

    /// Computes the targets, then removes duplicates, sorts, locks and cuts.
    fn finish(
        &mut self,
        query: &ast::Query,
        Relation { mut plan, lockable, .. }: Relation,
        Targets { mut all, visible }: Targets,
        order: &[(usize, Order)],
        distinct: Option<&[usize]>,
    ) -> Result<Relation> {
        let is_key = |place| distinct.is_some() || order.iter().any(|(key, _)| *key == place);
        let (mut early, mut late) = (Projection::over(&plan), Vec::new());
        for (place, Target { name, expr }) in all.iter_mut().enumerate() {
            if expr.ty == Type::Unknown && !is_key(place) {
                continue;
            }
            let value = self.typed(expr.take())?;
            // What can fail, is costly or has effects is computed only for the rows that are returned.
            let is_volatile = value.is_volatile() || (self.guard.changes_settings && value.needs_host());
            *expr = if !is_key(place)
                && (is_volatile || (query.limit.is_some() && crate::rewrite::may_fail(&value)))
            {
                let ty = value.ty;
                Expr::column(self.columns.materialize(value, &mut late), ty)
            } else {
                early.add_expr(value, &mut self.columns)
            };
            self.columns.name_if_unnamed(expr, name);
        }
        plan = plan.project(early.exprs);

        let mut order = order.to_vec();
        match distinct {
            Some([]) if self.binder.dialect.is_mysql() => {
                let (shown, hidden) = all.split_at_mut(visible);
                plan = self.distinct_with(plan, shown, hidden)?
            }
            Some([]) if all.len() > visible => bail!(
                INVALID_COLUMN_REFERENCE,
                "for SELECT DISTINCT, ORDER BY expressions must appear in select list"
            ),
            Some([]) => plan = self.distinct(plan, &mut all)?,
            Some(on) => order = distinct_on_order(order, on)?,
            None => {}
        }
        let (mut keys, mut projection) = (Vec::new(), Vec::new());
        for (place, order) in &order {
            let key = self.sortable(all[*place].expr.clone())?;
            keys.push(SortKey { column: self.columns.materialize(key, &mut projection), order: *order });
        }
        plan = plan.project(projection).sort(keys.clone());
        if let Some(on @ [_, ..]) = distinct {
            let keys = order
                .iter()
                .zip(&keys)
                .filter(|((place, _), _)| on.contains(place))
                .map(|(_, key)| key.column);
            plan = Plan::new(Op::FirstOfEach { input: Box::new(plan), keys: keys.collect() });
        }
        plan = self.add_locks(plan, &query.locks, &lockable)?;
        if query.with_ties && query.limit.as_ref().is_some_and(|limit| limit.kind == Ast::Null) {
            bail!(INVALID_LIMIT, "row count cannot be null in FETCH FIRST ... WITH TIES clause");
        }
        if query.with_ties && query.locks.iter().any(|lock| lock.wait == ast::LockWait::SkipLocked) {
            bail!(SYNTAX_ERROR, "SKIP LOCKED and WITH TIES options cannot be used together");
        }
        if query.limit.is_some() || query.skip.is_some() {
            let count = query.limit.as_ref().map(|count| self.count(Clause::Limit, count)).transpose()?;
            let offset = query.skip.as_ref().map(|offset| self.count(Clause::Offset, offset)).transpose()?;
            let ties = keys
                .iter()
                .take(query.order_by.len())
                .filter(|_| query.with_ties)
                .map(|key| key.column)
                .collect();
            plan = Plan::new(Op::Limit { input: Box::new(plan), count, offset, ties });
        }
        all.truncate(visible);
        Ok(Relation { plan: plan.project(late), outputs: all, lockable })
    }

    pub(super) fn distinct(&mut self, plan: Plan, targets: &mut [Target]) -> Result<Plan> {
        let mut values: Vec<_> = targets.iter().map(|target| target.expr.clone()).collect();
        // With no columns all rows are alike, but no rows must still give none.
        if values.is_empty() {
            values.push(Expr::boolean(true));
        }
        let plan = self.group_by(plan, &mut values, Vec::new())?;
        targets.iter_mut().zip(values).for_each(|(target, value)| target.expr = value);
        Ok(plan)
    }

    /// A number of rows, which may not depend on them.
    pub(super) fn count(&mut self, clause: Clause, source: &ast::Expr) -> Result<Expr> {
        let uses = self.level().column_uses;
        let count = self.in_clause(clause, |this| this.argument_of(clause.name(), Type::Int8, source))?;
        if self.level().column_uses != uses {
            return Err(error!(
                INVALID_COLUMN_REFERENCE,
                "argument of {} must not contain variables",
                clause.name()
            )
            .at(source.offset));
        }
        Ok(count)
    }

    fn add_locks(&mut self, plan: Plan, clauses: &[ast::Locking], lockable: &Lockable) -> Result<Plan> {
        let mut locks: Vec<RowLock> = Vec::new();
        for clause in clauses {
            let items = &self.level().items;
            let named = clause.of.iter().map(|name| {
                let item = items.iter().find(|item| item.name.as_deref() == Some(&name.text));
                item.ok_or_else(|| {
                    error!(
                        UNDEFINED_TABLE,
                        "relation \"{name}\" in FOR UPDATE clause not found in FROM clause"
                    )
                    .at(name.offset)
                })
            });
            let named = named.collect::<Result<Vec<_>>>()?;
            if named.iter().any(|item| item.is_join) {
                bail!(FEATURE_NOT_SUPPORTED, "FOR UPDATE cannot be applied to a join");
            }
            let named = Lockable::of(named);
            let is_whole = clause.of.is_empty()
                || matches!(lockable, Lockable::Refused(cause) if *cause != super::from::NULLABLE_SIDE);
            let rows = match if is_whole { lockable } else { &named } {
                Lockable::Rows(rows) => rows,
                Lockable::Refused(cause) => {
                    bail!(FEATURE_NOT_SUPPORTED, "FOR UPDATE is not allowed with {cause}")
                }
            };
            let strength = [
                LockStrength::KeyShare,
                LockStrength::Share,
                LockStrength::NoKeyUpdate,
                LockStrength::Update,
            ][clause.strength as usize];
            let wait = [LockWait::Wait, LockWait::SkipLocked, LockWait::NoWait][clause.wait as usize];
            for (table, locator) in rows {
                self.note_relation(table.id, true);
                for heir in self.binder.namespace.catalog.descendants_of(table.id) {
                    self.relations
                        .iter_mut()
                        .filter(|(id, _)| *id == heir.id)
                        .for_each(|(_, writes)| *writes = true);
                }
                match locks.iter_mut().find(|lock| lock.locator == *locator) {
                    Some(lock) => {
                        (lock.strength, lock.wait) = (lock.strength.max(strength), lock.wait.max(wait))
                    }
                    None => locks.push(RowLock { table: table.clone(), locator: *locator, strength, wait }),
                }
            }
        }
        Ok(if locks.is_empty() { plan } else { Plan::new(Op::Lock { input: Box::new(plan), locks }) })
    }
}

pub(super) fn check_row_lengths<T>(rows: &[Vec<T>]) -> Result<()> {
    if rows.iter().any(|row| row.len() != rows[0].len()) {
        bail!(SYNTAX_ERROR, "VALUES lists must all be the same length");
    }
    Ok(())
}

/// The sort that brings equal DISTINCT ON keys together.
fn distinct_on_order(mut order: Vec<(usize, Order)>, on: &[usize]) -> Result<Vec<(usize, Order)>> {
    let leading = order.iter().take_while(|(place, _)| on.contains(place)).count();
    let missing: Vec<_> =
        on.iter().filter(|key| !order[..leading].iter().any(|(place, _)| place == *key)).collect();
    if !missing.is_empty() && leading < order.len() {
        bail!(
            INVALID_COLUMN_REFERENCE,
            "SELECT DISTINCT ON expressions must match initial ORDER BY expressions"
        );
    }
    order.extend(missing.into_iter().map(|place| (*place, Order::default())));
    Ok(order)
}
