//! Privileges and row policies, decided once for a plan, which is then good for one role alone.
//!
//! Binding notes what each role needs: the session's for the statement's own text, and a view's owner's
//! for the view's. [`Session::secure`] then tests those needs and goes over the finished plan, so that
//! every scan and write gets its policies however it came to be there.

use twill_catalog::{Actor, Object, ObjectId, PolicyCommand, Privileges, StoredSql, Table, View};
use twill_plan::{CheckConstraint, ColumnId, Expr, ExprKind, Insert, Op, Plan, SubqueryKind};
use twill_syntax::ast::{self, Sourced};
use twill_types::{Error, Result, Type, Value, bail};

use super::scope::{Clause, Lockable};
use super::stored::binding_of;
use super::{Binder, Parameters, Relation, Session};
use crate::rewrite::barrier;

/// A role's use of a relation.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Use {
    role: ObjectId,
    object: ObjectId,
}

#[derive(Default)]
pub(super) struct Guard {
    /// For the text at hand: its view's owner, if any, and the bindings that it named. The others are
    /// the table of a check or policy, whose columns need no privilege.
    owner: Option<ObjectId>,
    pub named: Vec<usize>,
    /// With no column, any will do.
    pub needs: Vec<(Use, Privileges, Option<usize>)>,
    /// By locator, each scan's relation and columns, and the views that its rows can be locked through.
    scans: Vec<(ColumnId, Use, Vec<ColumnId>)>,
    views: Vec<(ColumnId, Use)>,
    /// The relations that are written, and the first column of each row that is inserted.
    targets: Vec<Use>,
    inserts: Vec<(Option<ColumnId>, Use)>,
    /// The gates of the writes of a MERGE that has no RETURNING.
    pub unreturned: Vec<ColumnId>,
    /// The tables whose policies are being bound.
    expanding: Vec<ObjectId>,
    pub hides_rows: bool,
    pub holds_settings: bool,
    /// The statement calls `set_config`, so a setting is no constant for it.
    pub changes_settings: bool,
}

impl Binder<'_> {
    /// The table is the first binding.
    pub fn store_policy(self, condition: &Sourced<ast::Expr>, table: &Object) -> Result<StoredSql> {
        let (mut session, catalog) = (Session::new(self, Parameters::None), self.namespace.catalog);
        session.bindings.push(binding_of(vec![table.name().to_owned()], table, catalog));
        let rows = catalog.rows_of(table).ok_or_else(|| Error::internal("a policy needs a table"))?;
        let row = session.row_columns(&rows, table.name());
        session.policy_from(&condition.node, &row)?;
        Ok(self.stored(condition.text.clone(), session.bindings))
    }
}

impl<'a> Session<'a> {
    fn use_of(&self, binding: usize) -> Use {
        Use {
            role: self.guard.owner.unwrap_or(self.binder.namespace.role),
            object: self.bindings[binding].object,
        }
    }

    fn actor(&self, role: ObjectId) -> Actor<'a> {
        Actor { role, ..self.binder.namespace.actor() }
    }

    pub(super) fn need(&mut self, binding: usize, privilege: Privileges, column: Option<usize>) {
        let need = (self.use_of(binding), privilege, column);
        if self.guard.needs.last() != Some(&need) {
            self.guard.needs.push(need);
        }
    }

    pub(super) fn note_named(&mut self, binding: usize, writes: bool) {
        if !self.guard.named.contains(&binding) {
            self.guard.named.push(binding);
        }
        if writes {
            self.guard.targets.push(self.use_of(binding));
        }
    }

    pub(super) fn note_read(&mut self, binding: usize, position: usize) {
        if self.guard.named.contains(&binding) {
            self.need(binding, Privileges::SELECT, Some(position));
        }
    }

    /// A need on the relation that was last named as a write's target.
    pub(super) fn need_on_target(&mut self, privilege: Privileges, columns: &[usize]) {
        let Some(&target) = self.guard.targets.last() else { return };
        let columns = columns.iter().copied().map(Some).chain([None]);
        self.guard.needs.extend(columns.map(|column| (target, privilege, column)));
    }

    pub(super) fn note_scan(&mut self, binding: usize, locator: ColumnId, row: &[ColumnId]) {
        self.guard.scans.push((locator, self.use_of(binding), row.to_vec()));
    }

    pub(super) fn note_insert(&mut self, binding: usize, row: &[ColumnId]) {
        self.guard.inserts.push((row.first().copied(), self.use_of(binding)));
    }

    /// Binds a view's text with its owner's privileges, unless it asks for its user's.
    pub(super) fn in_view<T>(&mut self, view: &View, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let catalog = self.binder.namespace.catalog;
        let is_invoker = catalog.access(view.id).is_some_and(|access| access.security_invoker);
        let outer = std::mem::replace(&mut self.guard.owner, (!is_invoker).then(|| catalog.owner(view.id)));
        let result = self.in_stored(&view.query, work);
        self.guard.owner = outer;
        result
    }

    pub(super) fn guard_view(&mut self, binding: usize, mut relation: Relation) -> Relation {
        let view = self.use_of(binding);
        if let Lockable::Rows(rows) = &relation.lockable {
            self.guard.views.extend(rows.iter().map(|(_, locator)| (*locator, view)));
        }
        relation.plan = self.guard_rows_of(view.object, relation.plan);
        relation
    }

    pub(super) fn guard_rows_of(&mut self, view: ObjectId, plan: Plan) -> Plan {
        let namespace = self.binder.namespace;
        // The optimizer's estimates come from the rows that a view hides too.
        self.guard.hides_rows |= !namespace.actor().owns(view);
        if namespace.catalog.access(view).is_some_and(|access| access.security_barrier) {
            barrier(plan)
        } else {
            plan
        }
    }

    pub(super) fn secure(&mut self, plan: &mut Plan) -> Result<()> {
        crate::depth::check_depth(plan)?;
        self.apply_policies(plan)?;
        let catalog = self.binder.namespace.catalog;
        for (Use { role, object }, privilege, column) in std::mem::take(&mut self.guard.needs) {
            let object = catalog.get(object).ok_or_else(|| Error::internal("a relation is gone"))?;
            self.actor(role).require_on_columns(privilege, object, column.as_slice())?;
        }
        Ok(())
    }

    pub(super) fn scan_at(&self, locator: ColumnId) -> Result<(Use, Vec<ColumnId>)> {
        let found = self.guard.scans.iter().find(|(known, ..)| *known == locator);
        found.map(|(_, used, row)| (*used, row.clone())).ok_or_else(|| Error::internal("a scan has no role"))
    }

    fn is_read(&self, used: Use) -> bool {
        self.guard.needs.iter().any(|(own, privilege, column)| {
            *own == used && *privilege == Privileges::SELECT && column.is_some()
        })
    }

    fn apply_policies(&mut self, plan: &mut Plan) -> Result<()> {
        // The scans whose rows are changed, or else only locked.
        let (mut changed, mut locked) = (Vec::new(), Vec::new());
        // MERGE sees the rows that it may read, and fails on one that it may not change.
        let mut merged = Vec::new();
        plan.walk(&mut |plan| match &plan.op {
            Op::Update(update) if update.gate.is_some() => {
                merged.push((update.locator, PolicyCommand::Update))
            }
            Op::Delete(delete) if delete.gate.is_some() => {
                merged.push((delete.locator, PolicyCommand::Delete))
            }
            Op::Update(update) => changed.push((update.locator, PolicyCommand::Update)),
            Op::Delete(delete) => changed.push((delete.locator, PolicyCommand::Delete)),
            Op::Lock { locks, .. } => locked.extend(locks.iter().map(|lock| lock.locator)),
            _ => {}
        });
        let deleted = changed.iter().chain(&merged).filter(|(_, command)| *command == PolicyCommand::Delete);
        let updated = changed.iter().chain(&merged).filter(|(_, command)| *command == PolicyCommand::Update);
        let needs = deleted.map(|(locator, _)| (locator, Privileges::DELETE));
        for (locator, privilege) in needs.chain(
            updated.map(|(locator, _)| locator).chain(&locked).map(|locator| (locator, Privileges::UPDATE)),
        ) {
            let views = self.guard.views.iter().filter(|(own, _)| own == locator).map(|(_, view)| *view);
            let uses: Vec<_> = views.chain([self.scan_at(*locator)?.0]).collect();
            self.guard.needs.extend(uses.into_iter().map(|used| (used, privilege, None)));
        }
        let mut outcome = Ok(());
        plan.rewrite(&mut |plan| {
            if outcome.is_ok() {
                outcome = self.guard_operator(plan, &changed, &locked);
            }
        });
        outcome
    }

    fn guard_operator(
        &mut self,
        plan: &mut Plan,
        changed: &[(ColumnId, PolicyCommand)],
        locked: &[ColumnId],
    ) -> Result<()> {
        use PolicyCommand::{Select, Update};
        match &mut plan.op {
            Op::Scan(scan) => {
                let Some(locator) = scan.locator else { return Ok(()) };
                let (used, row) = self.scan_at(locator)?;
                if self.has_policies(used)? {
                    let change = changed.iter().find(|(own, _)| *own == locator).map(|(_, command)| *command);
                    let read = (change.is_none() || self.is_read(used)).then_some(Select);
                    let commands =
                        [change, read, locked.contains(&locator).then_some(Update)].into_iter().flatten();
                    let mut conditions: Vec<_> = commands
                        .map(|command| self.permitted(used, command, false, &row))
                        .collect::<Result<_>>()?;
                    conditions.dedup();
                    *plan = barrier(plan.take().filter(conditions));
                }
            }
            Op::Update(update) => {
                let (used, mut row) = self.scan_at(update.locator)?;
                if self.has_policies(used)? {
                    self.guard_merged(used, Update, &row, &update.table, update.gate, &mut update.input)?;
                    update.assignments.iter().for_each(|(position, id)| row[*position] = *id);
                    let condition = self.new_row_permitted(used, Update, &row)?;
                    update.checks.insert(0, self.policy_check(condition, &update.table)?);
                }
            }
            Op::Delete(delete) => {
                let (used, row) = self.scan_at(delete.locator)?;
                if self.has_policies(used)? {
                    self.guard_merged(
                        used,
                        PolicyCommand::Delete,
                        &row,
                        &delete.table,
                        delete.gate,
                        &mut delete.input,
                    )?;
                }
            }
            Op::Insert(insert) => {
                let own =
                    self.guard.inserts.iter().filter(|(first, _)| *first == insert.row.first().copied());
                let uses: Vec<_> = own.map(|(_, used)| *used).collect();
                if uses.is_empty() {
                    return Err(Error::internal("an insert has no role"));
                }
                for used in uses {
                    self.guard.needs.push((used, Privileges::INSERT, None));
                    if self.has_policies(used)? {
                        self.guard_insert(used, insert)?;
                    }
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// Makes the input of one of a MERGE's writes fail at a row that the write may not change.
    fn guard_merged(
        &mut self,
        used: Use,
        command: PolicyCommand,
        row: &[ColumnId],
        table: &Table,
        gate: Option<ColumnId>,
        input: &mut Plan,
    ) -> Result<()> {
        let Some(gate) = gate else { return Ok(()) };
        let condition = self.permitted(used, command, false, row)?;
        let test = when(
            self.columns.expr(gate),
            self.policy_check(condition, table)?.condition,
            Expr::boolean(true),
        );
        *input = input.take().filter(vec![test]);
        Ok(())
    }

    fn guard_insert(&mut self, used: Use, insert: &mut Insert) -> Result<()> {
        use PolicyCommand::{Select, Update};
        let condition = match insert.gate.is_some_and(|gate| self.guard.unreturned.contains(&gate)) {
            true => self.permitted(used, PolicyCommand::Insert, true, &insert.row),
            false => self.new_row_permitted(used, PolicyCommand::Insert, &insert.row),
        }?;
        insert.checks.insert(0, self.policy_check(condition, &insert.table)?);
        let Some(update) = insert.on_conflict.as_mut().and_then(|clause| clause.update.as_mut()) else {
            return Ok(());
        };
        let old = [Update, Select].map(|command| self.permitted(used, command, false, &update.existing));
        let old = self.policy_check(Expr::and(old.into_iter().collect::<Result<_>>()?), &insert.table)?;
        let (mut row, mut values) = (update.existing.clone(), Vec::new());
        for (position, value) in &update.assignments {
            row[*position] = self.column_like("", &insert.table.columns[*position]);
            values.push((row[*position], value.clone()));
        }
        let condition = self.new_row_permitted(used, Update, &row)?;
        // The values are computed a second time for the test.
        let tested = condition.columns();
        values.retain(|(id, _)| tested.contains(id));
        if values.iter().any(|(_, value)| value.is_volatile()) {
            return Err(Error::unsupported(
                "ON CONFLICT DO UPDATE with a volatile value for a column that a policy tests",
            ));
        }
        let result = self.columns.add("", Type::Bool);
        let plan = Plan::unit().project(values).project(vec![(result, condition)]);
        let passes = self.subquery_expr(SubqueryKind::Scalar(result), plan, Type::Bool);
        let new = self.policy_check(passes, &insert.table)?;
        let own = update.condition.take().unwrap_or_else(|| Expr::boolean(true));
        update.condition =
            Some(when(old.condition, when(own, new.condition, Expr::boolean(false)), Expr::boolean(false)));
        Ok(())
    }

    fn has_policies(&mut self, used: Use) -> Result<bool> {
        let namespace = self.binder.namespace;
        let applies = self.actor(used.role).is_under_policies(used.object);
        if applies && !namespace.row_security {
            let name = namespace.catalog.get(used.object).map_or("", Object::name);
            bail!(
                INSUFFICIENT_PRIVILEGE,
                "query would be affected by row-level security policy for table \"{name}\""
            );
        }
        self.guard.hides_rows |= applies;
        Ok(applies)
    }

    /// A statement that reads the table may write only rows that it could read.
    fn new_row_permitted(&mut self, used: Use, command: PolicyCommand, row: &[ColumnId]) -> Result<Expr> {
        let mut conditions = vec![self.permitted(used, command, true, row)?];
        if self.is_read(used) {
            conditions.push(self.permitted(used, PolicyCommand::Select, false, row)?);
        }
        Ok(Expr::and(conditions))
    }

    /// It raises its own error, which shows nothing of the row.
    fn policy_check(&mut self, condition: Expr, table: &Table) -> Result<CheckConstraint> {
        let refuse = twill_functions::functions("row security violation").first();
        let refuse = refuse.ok_or_else(|| Error::internal("a function is missing"))?;
        let name = Expr::constant(Value::text(&table.name), Type::Text);
        let refusal = Expr::new(ExprKind::Call(refuse, vec![name]), Type::Bool);
        Ok(CheckConstraint { name: String::new(), condition: when(condition, Expr::boolean(true), refusal) })
    }

    /// What the policies ask of a row. With no permissive one, nothing passes.
    fn permitted(
        &mut self,
        used: Use,
        command: PolicyCommand,
        is_new: bool,
        row: &[ColumnId],
    ) -> Result<Expr> {
        let (catalog, actor) = (self.binder.namespace.catalog, self.actor(used.role));
        let (mut any, mut all) = (Vec::new(), Vec::new());
        for policy in catalog.policies(used.object) {
            let applies = [PolicyCommand::All, command].contains(&policy.command)
                && policy.roles.iter().any(|role| actor.inherits(*role));
            let sql = policy.check.as_ref().filter(|_| is_new).or(policy.using.as_ref());
            if let Some(sql) = sql.filter(|_| applies) {
                let condition = self.policy_condition(used, sql, row)?;
                if policy.is_permissive { &mut any } else { &mut all }.push(condition);
            }
        }
        all.insert(0, Expr::or(any));
        Ok(Expr::and(all))
    }

    fn policy_condition(&mut self, used: Use, sql: &StoredSql, row: &[ColumnId]) -> Result<Expr> {
        let outer = self.guard.owner.replace(used.role);
        let condition = self.stored_expr(sql, |this, source| this.policy_from(source, row));
        self.guard.owner = outer;
        let mut condition = condition?;
        if !self.guard.changes_settings {
            self.fix_session_values(&mut condition);
        }
        if !condition.has_subquery() {
            return Ok(condition);
        }
        if self.guard.expanding.contains(&used.object) {
            let name = self.binder.namespace.catalog.get(used.object).map_or("", Object::name);
            bail!(INVALID_OBJECT_DEFINITION, "infinite recursion detected in policy for relation \"{name}\"");
        }
        self.guard.expanding.push(used.object);
        let mut holder = Plan::new(Op::Values { columns: Vec::new(), rows: vec![vec![condition]] });
        self.apply_policies(&mut holder)?;
        self.guard.expanding.pop();
        Ok(holder.exprs()[0].clone())
    }

    /// Policies often test the role or an application's own setting. As a constant, that can use an index.
    fn fix_session_values(&mut self, expr: &mut Expr) {
        expr.rewrite(&mut |expr| match &mut expr.kind {
            ExprKind::Subquery(subquery) => subquery.plan.rewrite(&mut |plan| {
                plan.exprs_mut().into_iter().for_each(|expr| self.fix_session_value_in(expr))
            }),
            _ => self.fix_session_value(expr),
        });
    }

    fn fix_session_value_in(&mut self, expr: &mut Expr) {
        expr.rewrite(&mut |expr| self.fix_session_value(expr));
    }

    fn fix_session_value(&mut self, expr: &mut Expr) {
        let ExprKind::Call(function, arguments) = &expr.kind else { return };
        let is = |name| twill_functions::functions(name).iter().any(|own| std::ptr::eq(own, *function));
        let constants: Option<Vec<_>> = arguments.iter().map(Expr::as_constant).collect();
        let value = match (constants.as_deref(), self.binder.host) {
            (Some([]), Some(host)) if is("current_user") => host.setting("current_user").map(Value::text),
            (Some([Value::Text(name), missing_ok @ ..]), Some(host))
                if is("current_setting") && name.contains('.') =>
            {
                self.guard.holds_settings = true;
                match missing_ok {
                    [] | [Value::Bool(false)] => host.setting(name).map(Value::text),
                    [Value::Bool(true)] => Some(host.setting(name).map_or(Value::Null, Value::text)),
                    _ => None,
                }
            }
            _ => None,
        };
        if let Some(value) = value {
            *expr = Expr::constant(value, expr.ty);
        }
    }

    fn policy_from(&mut self, source: &ast::Expr, row: &[ColumnId]) -> Result<Expr> {
        let item = self.row_item(0, &self.bindings[0].written[0], row);
        self.in_level(vec![item], |this| this.condition(Clause::Where, source))
    }
}

fn when(condition: Expr, then: Expr, otherwise: Expr) -> Expr {
    Expr::new(ExprKind::Case(vec![condition, then, otherwise]), Type::Bool)
}
