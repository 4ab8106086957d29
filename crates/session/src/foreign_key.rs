//! Enforces foreign keys at the end of a statement, with small queries that the plan cache keeps.
//!
//! A new reference takes a key-share lock on its parent row, which a delete or key change of that row
//! waits for. So once the parent's own change is made, the latest snapshot has all of its children.
//!
//! The checks of a single partition are enforced here too, since they depend on where a row went.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::rc::Rc;

use foldhash::HashMap;
use twill_catalog::{ForeignKey, ObjectId, ReferentialAction, Table};
use twill_executor::{Outcome, RowChange, TableWriter, check_constraints};
use twill_functions::Context;
use twill_plan::{Flow, Frame};
use twill_planner::{Planned, TableExprs};
use twill_txn::TableLock;
use twill_types::{Error, PartitionId, Result, Type, Value, bail, error, quote_identifier};

use crate::deferred::{Kind, Violation};
use crate::run::Visibility;
use crate::session::State;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Step {
    FindParent,
    FindChild,
    LockChildren,
    DeleteChildren,
    /// To the parent's new key, NULL or the default.
    SetChildren(ReferentialAction),
    /// The same, for only the columns that ON DELETE lists.
    SetListed(ReferentialAction),
}

/// One foreign key with the tables at its ends.
#[derive(Clone, Copy)]
struct Link<'a> {
    child: &'a Table,
    key: &'a ForeignKey,
    parent: &'a Table,
}

struct Enforcer<'a> {
    state: &'a State,
    pending: VecDeque<RowChange>,
    /// By table, the address of its slice, and the key's name.
    plans: HashMap<(ObjectId, Option<usize>, String, Step), Rc<Planned>>,
    /// By child, the rows that its own constraints hold for, and its checks.
    scopes: HashMap<ObjectId, Rc<(Table, TableExprs)>>,
    /// A row in `pending` may have been changed again.
    has_cascaded: bool,
    may_defer: bool,
}

fn values(table: &Table, positions: &[usize], row: &[u8]) -> Vec<Value> {
    positions.iter().map(|position| table.layout().get(row, *position)).collect()
}

impl State {
    pub fn enforce_foreign_keys(&self, changes: Vec<RowChange>) -> Result<()> {
        let (mut schema, mut locked) = (self.schema(), Vec::new());
        let (mut enforcer, is_replica) = (Enforcer::new(self, changes), self.settings.borrow().is_replica);
        // Cascades join the queue, so a long chain of them needs no deep stack.
        while let Some(RowChange { table, old, new }) = enforcer.pending.pop_front() {
            if !locked.contains(&table.id) {
                self.lock_linked_tables(&table)?;
                locked.push(table.id);
                schema = self.schema();
            }
            let (old, new) = (old.as_deref(), new.as_deref());
            // The statement may have named only a partition.
            let table = schema.catalog.table(table.id).unwrap_or(&table);
            let is_enforced =
                |key: &ForeignKey| !(key.not_enforced || table.skips_foreign_keys || is_replica);
            for (child, key) in schema.catalog.references_to(table.id).filter(|(_, key)| is_enforced(key)) {
                let Some(old) = old else { break };
                let scope = key.child.map(|own| enforcer.scope(child.id, own)).transpose()?;
                let child = scope.as_ref().map_or(&**child, |scope| &scope.0);
                let Some(referenced) = key.referenced_child else {
                    enforcer.parent_changed(Link { child, key, parent: table }, old, new)?;
                    continue;
                };
                // A row that moves to another partition is deleted from this one.
                let (parent, (from, to)) = (
                    enforcer.scope(table.id, referenced)?,
                    self.partitions_of_rows(table, Some(old), new.unwrap_or(old))?,
                );
                if from.is_some_and(|from| parent.0.reaches(from)) {
                    enforcer.parent_changed(
                        Link { child, key, parent: &parent.0 },
                        old,
                        new.filter(|_| parent.0.reaches(to)),
                    )?;
                }
            }
            let Some(new) = new else { continue };
            self.check_deferrable_keys(table, old, new)?;
            self.check_exclusions(table, old, new)?;
            let homes = table
                .has_child_constraints()
                .then(|| self.partitions_of_rows(table, old, new))
                .transpose()?;
            for child in table.checks.iter().filter_map(|check| check.child) {
                let scope = enforcer.scope(table.id, child)?;
                if homes.is_some_and(|(_, home)| scope.0.reaches(home)) {
                    self.check_row(&scope.0, &scope.1, new)?;
                }
            }
            for key in table.foreign_keys.iter().filter(|key| is_enforced(key)) {
                let parent =
                    schema.catalog.table(key.referenced_table).expect("a referenced table cannot be dropped");
                let referenced =
                    key.referenced_child.map(|own| enforcer.scope(parent.id, own)).transpose()?;
                let parent = referenced.as_ref().map_or(&**parent, |scope| &scope.0);
                let scope = key.child.map(|child| enforcer.scope(table.id, child)).transpose()?;
                let child = scope.as_ref().map_or(&**table, |scope| &scope.0);
                let (was_in, is_in) = homes.map_or((true, true), |(from, to)| {
                    (from.is_some_and(|from| child.reaches(from)), child.reaches(to))
                });
                let is_changed =
                    |old| !was_in || values(table, &key.columns, old) != values(table, &key.columns, new);
                if is_in && old.is_none_or(is_changed) {
                    enforcer.check_parent(Link { child, key, parent }, new)?;
                }
            }
        }
        Ok(())
    }

    /// Tests again a key that broke a deferred foreign key.
    pub fn recheck_foreign_key(&self, table: &Table, violation: &Violation) -> Result<()> {
        let (Kind::NoParent(own, values) | Kind::StillReferenced(own, values)) = &violation.kind else {
            return Ok(());
        };
        let Some(key) =
            table.foreign_keys.iter().find(|key| key.name == violation.constraint && key.child == *own)
        else {
            return Ok(());
        };
        let catalog = &self.schema().catalog;
        let (child, parent) =
            (catalog.scope(table.id, *own), catalog.scope(key.referenced_table, key.referenced_child));
        let link = Link { child: &child, key, parent: &parent };
        let mut enforcer =
            Enforcer { has_cascaded: true, may_defer: false, ..Enforcer::new(self, Vec::new()) };
        match violation.kind {
            Kind::NoParent(..) => enforcer.check_values(link, values.clone()),
            _ => enforcer.check_unreferenced(link, ReferentialAction::NoAction, values.clone()),
        }
    }

    /// Where a changed row was, and where it is.
    fn partitions_of_rows(
        &self,
        table: &Table,
        old: Option<&[u8]>,
        new: &[u8],
    ) -> Result<(Option<PartitionId>, PartitionId)> {
        let (statement, environment) = (self.txn().latest_statement()?, self.environment());
        let writer = TableWriter::new(&statement, table, &environment);
        Ok((old.map(|old| writer.partition_of(&[], old)).transpose()?, writer.partition_of(&[], new)?))
    }

    fn check_row(&self, table: &Table, exprs: &TableExprs, row: &[u8]) -> Result<()> {
        let mut frame = Frame { columns: vec![Value::Null; exprs.column_count], params: Vec::new() };
        table
            .live_columns()
            .for_each(|(position, _)| frame.columns[position] = table.layout().get(row, position));
        check_constraints(
            table,
            &exprs.checks,
            row,
            &mut frame,
            &Context { environment: &self.environment(), host: Some(self) },
        )
    }

    /// The queries name these tables, so they must not be renamed or dropped meanwhile.
    pub fn lock_linked_tables(&self, table: &Table) -> Result<()> {
        loop {
            let (stamp, schema) = (self.current_stamp(), self.schema());
            let children = schema.catalog.references_to(table.id).map(|(child, _)| child.id);
            let mut linked = children.chain(table.foreign_keys.iter().map(|key| key.referenced_table));
            linked.try_for_each(|id| self.lock(id, TableLock::Read))?;
            if self.current_stamp() == stamp {
                return Ok(());
            }
        }
    }

    /// Checks a new foreign key against the rows that are already there.
    pub fn validate_foreign_key(&self, table: &Table, key: &ForeignKey) -> Result<()> {
        if key.not_enforced {
            return Ok(());
        }
        let catalog = &self.schema().catalog;
        let (child, parent) = (
            &*catalog.scope(table.id, key.child),
            &*catalog.scope(key.referenced_table, key.referenced_child),
        );
        let link = Link { child, key, parent };
        let own: Vec<_> = names(child, &key.columns).map(|name| format!("c.{name}")).collect();
        let present: Vec<_> = own.iter().map(|column| format!("{column} IS NOT NULL")).collect();
        let equal: Vec<_> = names(parent, &key.referenced_columns)
            .zip(&own)
            .map(|(name, own)| format!("p.{name} = {own}"))
            .collect();
        let sql = format!(
            "SELECT {} FROM {} c WHERE ({}) AND NOT EXISTS (SELECT FROM {} p WHERE {}) LIMIT 1",
            own.join(", "),
            self.own_rows_text(child),
            present.join(if key.match_full { " OR " } else { " AND " }),
            self.own_rows_text(parent),
            equal.join(" AND "),
        );
        self.latest_rows(&sql, &[], &[])?.first().map_or(Ok(()), |values| Err(self.no_parent(link, values)))
    }

    /// All that a small query finds among the latest rows, whatever the current role may see. It must have an output.
    pub fn latest_rows(&self, sql: &str, types: &[Type], params: &[Value]) -> Result<Vec<Vec<Value>>> {
        let (planned, mut rows) = (self.plan_internal(sql, types, params)?, Vec::new());
        self.execute(&planned.query, params.to_vec(), Visibility::Latest, None, &mut |frame| {
            rows.push(planned.query.outputs.iter().map(|output| frame.columns[output.id].clone()).collect());
            Ok(Flow::More)
        })?;
        Ok(rows)
    }

    /// Names the rows that a table's constraints hold for, which are not its heirs'.
    pub fn own_rows_text(&self, table: &Table) -> String {
        let has_heirs = self.schema().catalog.heirs_of(table.id).next().is_some();
        format!("{}{}", if has_heirs { "ONLY " } else { "" }, self.qualified(table))
    }

    pub fn qualified(&self, table: &Table) -> String {
        self.qualified_name(table.schema, &table.name)
    }

    pub fn qualified_name(&self, schema: ObjectId, name: &str) -> String {
        let view = self.schema();
        let schema = view.catalog.get(schema).expect("a table has a schema");
        let database = view.catalog.get(schema.parent()).filter(|_| self.handle.is_mysql);
        let parts = database.into_iter().chain([schema]).map(|own| own.name()).chain([name]);
        parts.map(quote_identifier).collect::<Vec<_>>().join(".")
    }

    /// A plan that is right for any parameters.
    pub fn plan_internal(&self, sql: &str, types: &[Type], params: &[Value]) -> Result<Rc<Planned>> {
        let compiled = self.compile_unrestricted(sql, types).map_err(Error::without_position)?;
        self.generic_plan(&compiled, params)
    }

    fn describe(&self, table: &Table, positions: &[usize], values: &[Value]) -> String {
        let mut row = vec![Value::Null; table.columns.len()];
        positions.iter().zip(values).for_each(|(position, value)| row[*position] = value.clone());
        let mut encoded = Vec::new();
        table.layout().encode(&row, &mut encoded);
        twill_executor::describe_key(table, positions.iter().copied(), &encoded, &self.environment())
    }

    fn no_parent(&self, Link { child, key, parent }: Link, values: &[Value]) -> Error {
        let detail = if values.iter().any(Value::is_null) {
            "MATCH FULL does not allow mixing of null and nonnull key values.".to_owned()
        } else {
            format!(
                "Key {} is not present in table \"{}\".",
                self.describe(child, &key.columns, values),
                parent.name
            )
        };
        error!(
            FOREIGN_KEY_VIOLATION,
            "insert or update on table \"{}\" violates foreign key constraint \"{}\"", child.name, key.name
        )
        .number(1452)
        .detail(detail)
        .table(&child.name)
        .constraint(&key.name)
    }
}

fn names<'a>(table: &'a Table, positions: &'a [usize]) -> impl Iterator<Item = Cow<'a, str>> {
    positions.iter().map(|position| quote_identifier(&table.columns[*position].name))
}

impl<'a> Enforcer<'a> {
    fn new(state: &'a State, changes: Vec<RowChange>) -> Self {
        Self {
            state,
            pending: changes.into(),
            plans: HashMap::default(),
            scopes: HashMap::default(),
            has_cascaded: false,
            may_defer: true,
        }
    }

    fn defers(&self, Link { child, key, .. }: Link) -> bool {
        self.may_defer && self.state.is_deferred(child.id, &key.name, key.timing)
    }

    fn scope(&mut self, table: ObjectId, child: ObjectId) -> Result<Rc<(Table, TableExprs)>> {
        if !self.scopes.contains_key(&child) {
            let rows = self.state.schema().catalog.checked_scope(table, child);
            let exprs = self.state.with_binder(|binder| binder.table_exprs(&rows))?;
            self.scopes.insert(child, Rc::new((rows, exprs)));
        }
        Ok(self.scopes[&child].clone())
    }

    fn check_parent(&mut self, link: Link, row: &[u8]) -> Result<()> {
        self.check_values(link, values(link.child, &link.key.columns, row))
    }

    fn check_values(&mut self, link: Link, values: Vec<Value>) -> Result<()> {
        let nulls = values.iter().filter(|value| value.is_null()).count();
        let holds = match nulls {
            0 => {
                self.run(link, Step::FindParent, values.clone())?.rows > 0
                    || (self.has_cascaded
                        && !self.has_row(link.child, link.key, &link.key.columns, &values)?)
            }
            _ => !link.key.match_full || nulls == values.len(),
        };
        match holds {
            true => {}
            false if nulls == 0 && self.defers(link) => {
                self.state.defer(link.child.id, &link.key.name, Kind::NoParent(link.key.child, values))
            }
            false => return Err(self.state.no_parent(link, &values)),
        }
        Ok(())
    }

    fn parent_changed(&mut self, link: Link, old: &[u8], new: Option<&[u8]>) -> Result<()> {
        use ReferentialAction::*;
        let Link { key, parent, .. } = link;
        let (before, after) = (
            values(parent, &key.referenced_columns, old),
            new.map(|new| values(parent, &key.referenced_columns, new)),
        );
        let is_same = |after: &Vec<Value>| after.iter().zip(&before).all(|(new, old)| new.is_identical(old));
        if before.iter().any(Value::is_null) || after.as_ref().is_some_and(is_same) {
            return Ok(());
        }
        let action = if after.is_some() { key.on_update } else { key.on_delete };
        match (action, after) {
            (NoAction | Restrict, _) => {}
            (Cascade, None) => self.cascade(link, Step::DeleteChildren, &before, &[])?,
            (Cascade, Some(after)) => self.cascade(link, Step::SetChildren(action), &before, &after)?,
            (SetNull | SetDefault, None) if !key.set_columns.is_empty() => {
                self.cascade(link, Step::SetListed(action), &before, &[])?
            }
            (SetNull | SetDefault, _) => self.cascade(link, Step::SetChildren(action), &before, &[])?,
        }
        self.check_unreferenced(link, action, before)
    }

    fn check_unreferenced(
        &mut self,
        link: Link,
        action: ReferentialAction,
        before: Vec<Value>,
    ) -> Result<()> {
        use ReferentialAction::*;
        let Link { child, key, parent } = link;
        // A default may be the very key that has gone.
        if matches!(action, Cascade | SetNull) || self.run(link, Step::FindChild, before.clone())?.rows == 0 {
            return Ok(());
        }
        let (subject, constraint) = (
            format!("update or delete on table \"{}\" violates", parent.name),
            format!("foreign key constraint \"{}\" on table \"{}\"", key.name, child.name),
        );
        let (error, still) = match action {
            Restrict => (error!(RESTRICT_VIOLATION, "{subject} RESTRICT setting of {constraint}"), ""),
            // Another row may have taken over the key.
            _ if self.has_row(parent, key, &key.referenced_columns, &before)? => return Ok(()),
            NoAction if self.defers(link) => {
                self.state.defer(child.id, &key.name, Kind::StillReferenced(key.child, before));
                return Ok(());
            }
            _ => (error!(FOREIGN_KEY_VIOLATION, "{subject} {constraint}"), "still "),
        };
        let described = self.state.describe(parent, &key.referenced_columns, &before);
        Err(error
            .detail(format!("Key {described} is {still}referenced from table \"{}\".", child.name))
            .table(&child.name)
            .constraint(&key.name))
    }

    /// Changes all the children of a key. Where the snapshot is the transaction's, it must show each as it is.
    fn cascade(&mut self, link: Link, step: Step, before: &[Value], after: &[Value]) -> Result<()> {
        let seen = match self.state.txn().snapshot_timestamp() {
            Some(_) => Some(self.run(link, Step::LockChildren, before.to_vec())?.rows),
            None => None,
        };
        let outcome = self.run(link, step, [before, after].concat())?;
        if seen.is_some_and(|seen| seen != outcome.rows) {
            bail!(SERIALIZATION_FAILURE, "could not serialize access due to concurrent update");
        }
        self.has_cascaded |= outcome.rows > 0;
        self.pending.extend(outcome.changes);
        Ok(())
    }

    /// Looks in one end of a key for values from that same end, as if the table referred to itself.
    fn has_row(
        &mut self,
        table: &Table,
        key: &ForeignKey,
        columns: &[usize],
        values: &[Value],
    ) -> Result<bool> {
        let key = &ForeignKey {
            name: format!("{columns:?}"),
            columns: columns.to_vec(),
            referenced_columns: columns.to_vec(),
            ..key.clone()
        };
        Ok(self.run(Link { child: table, key, parent: table }, Step::FindParent, values.to_vec())?.rows > 0)
    }

    fn run(&mut self, link: Link, step: Step, params: Vec<Value>) -> Result<Outcome> {
        let id = (
            link.child.id,
            link.child.slice.as_ref().map(|slice| std::sync::Arc::as_ptr(slice).addr()),
            link.key.name.clone(),
            step,
        );
        if !self.plans.contains_key(&id) {
            let (sql, types) = self.statement(link, step);
            self.plans.insert(id.clone(), self.state.plan_internal(&sql, &types, &params)?);
        }
        let visibility = match step {
            Step::FindParent | Step::LockChildren => Visibility::Snapshot,
            _ => Visibility::Latest,
        };
        self.state.execute(&self.plans[&id].query, params, visibility, None, &mut |_| Ok(Flow::More))
    }

    /// The statement, and the types of its parameters, which hold the key at the link's other end.
    fn statement(&self, Link { child, key, parent }: Link, step: Step) -> (String, Vec<Type>) {
        let mut ends = [(child, &key.columns), (parent, &key.referenced_columns)];
        if step == Step::FindParent {
            ends.reverse();
        }
        let [(table, columns), (other, other_columns)] = ends;
        let mut types: Vec<_> = other_columns.iter().map(|position| other.columns[*position].ty).collect();
        let equations = |value: &dyn Fn(usize) -> String| {
            names(table, columns)
                .zip(1..)
                .map(|(name, n)| format!("{name} = {}", value(n)))
                .collect::<Vec<_>>()
        };
        let (table, matching) =
            (self.state.own_rows_text(table), equations(&|number| format!("${number}")).join(" AND "));
        let sql = match step {
            Step::FindParent | Step::FindChild => {
                format!("SELECT FROM {table} WHERE {matching} LIMIT 1 FOR KEY SHARE")
            }
            Step::LockChildren => format!("SELECT FROM {table} WHERE {matching} FOR NO KEY UPDATE"),
            Step::DeleteChildren => format!("DELETE FROM {table} WHERE {matching}"),
            Step::SetListed(action) => {
                let value = if action == ReferentialAction::SetNull { "NULL" } else { "DEFAULT" };
                let assignments: Vec<_> =
                    names(child, &key.set_columns).map(|name| format!("{name} = {value}")).collect();
                format!("UPDATE {table} SET {} WHERE {matching}", assignments.join(", "))
            }
            Step::SetChildren(action) => {
                let assignments = equations(&|number| match action {
                    ReferentialAction::Cascade => format!("${}", number + columns.len()),
                    ReferentialAction::SetNull => "NULL".to_owned(),
                    _ => "DEFAULT".to_owned(),
                });
                if action == ReferentialAction::Cascade {
                    types.extend_from_within(..);
                }
                format!("UPDATE {table} SET {} WHERE {matching}", assignments.join(", "))
            }
        };
        (sql, types)
    }
}
