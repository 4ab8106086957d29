//! Statements that change the schema. Each works on the transaction's own copy of the catalog.

mod alter;
mod amend;
mod collation;
mod comment;
mod composite;
mod constraint;
mod database;
mod domain;
mod drop;
pub(crate) mod enums;
mod exclude;
mod extension;
mod foreign_key;
mod generated;
mod index;
mod inherit;
pub(crate) mod layout;
mod like;
mod mysql;
mod not_null;
mod retype;
mod rewrite;
mod sequence;
mod statistics;
mod table;
mod temporary;
mod tune;
mod user_type;
mod view;

use std::sync::Arc;

use twill_catalog::{Object, ObjectId, Table};
use twill_syntax::ast::{self, Ddl, ObjectKind, ObjectName};
use twill_txn::TableLock;
use twill_types::{Error, Result, SqlState, bail, error};

use crate::session::State;
use crate::{Completion, Severity};

const MAX_NAME_BYTES: usize = 63;

fn command_of(ddl: &Ddl) -> &'static str {
    match ddl {
        Ddl::CreateDatabase { .. } => "CREATE DATABASE",
        Ddl::DropDatabase { .. } => "DROP DATABASE",
        Ddl::CreateSchema { .. } => "CREATE SCHEMA",
        Ddl::CreateTable(_) | Ddl::CreatePartition(_) => "CREATE TABLE",
        Ddl::CreateTableAs(_) => "CREATE TABLE AS",
        Ddl::Type(ddl) => user_type::command_of(ddl),
        Ddl::Collation(ddl) => collation::command_of(ddl),
        Ddl::Extension(ddl) => extension::command_of(ddl),
        Ddl::Mysql(ddl) => mysql::command_of(ddl),
        Ddl::CreateIndex(_) => "CREATE INDEX",
        Ddl::CreateView(_) => "CREATE VIEW",
        Ddl::CreateSequence { .. } => "CREATE SEQUENCE",
        Ddl::Statistics(ast::StatisticsDdl::Create { .. }) => "CREATE STATISTICS",
        Ddl::Statistics(ast::StatisticsDdl::Alter { .. }) => "ALTER STATISTICS",
        Ddl::Statistics(ast::StatisticsDdl::Drop { .. }) => "DROP STATISTICS",
        Ddl::Reindex { .. } => "REINDEX",
        Ddl::Cluster(_) => "CLUSTER",
        Ddl::DropAbsent(command) => command,
        Ddl::SchemaOwner { .. } => "ALTER SCHEMA",
        Ddl::CreateTableGroup { .. } => "CREATE TABLEGROUP",
        Ddl::DropTableGroup { .. } => "DROP TABLEGROUP",
        Ddl::Job { job: ast::Job::Rebalance, .. } => "REBALANCE",
        Ddl::Job { target, .. } | Ddl::AlterLayout { target, .. } => match target {
            ast::LayoutTarget::Index(_) => "ALTER INDEX",
            ast::LayoutTarget::Group(_) => "ALTER TABLEGROUP",
            _ => "ALTER TABLE",
        },
        Ddl::AlterSequence { .. } => "ALTER SEQUENCE",
        Ddl::Comment { .. } => "COMMENT",
        Ddl::SetSchema { kind, .. } | Ddl::Rename { kind, .. } | Ddl::AlterTable { kind, .. } => {
            ["ALTER SCHEMA", "ALTER TABLE", "ALTER INDEX", "ALTER VIEW", "ALTER SEQUENCE"][*kind as usize]
        }
        Ddl::Drop { kind, .. } => {
            ["DROP SCHEMA", "DROP TABLE", "DROP INDEX", "DROP VIEW", "DROP SEQUENCE"][*kind as usize]
        }
        Ddl::Truncate { .. } => "TRUNCATE TABLE",
    }
}

fn kind_name(kind: ObjectKind) -> &'static str {
    ["schema", "table", "index", "view", "sequence"][kind as usize]
}

fn unfit_action(name: &str, kind: &str) -> Error {
    error!(WRONG_OBJECT_TYPE, "this ALTER action cannot be performed on {kind} \"{name}\"")
}

/// What keeps the relations and columns that stored SQL uses from being dropped.
fn locks_for(sql: &twill_catalog::StoredSql, catalog: &twill_catalog::Catalog) -> Vec<(ObjectId, TableLock)> {
    let lock_id = |id| catalog.get(id).map_or(id, Object::lock_id);
    sql.bindings.iter().map(|binding| (lock_id(binding.object), TableLock::Read)).collect()
}

/// `table_columns_label`, with the first two cut until it fits, and a number if that name is taken.
fn choose_name(
    table: &str,
    columns: &[&str],
    label: &str,
    is_free: impl Fn(&str) -> Result<bool>,
) -> Result<String> {
    for attempt in 0.. {
        let suffix = if attempt == 0 { label.to_owned() } else { format!("{label}{attempt}") };
        let mut parts = [table.to_owned(), columns.join("_")];
        while parts.iter().filter(|part| !part.is_empty()).map(|part| part.len() + 1).sum::<usize>()
            + suffix.len()
            > MAX_NAME_BYTES
        {
            parts[usize::from(parts[1].len() >= parts[0].len())].pop();
        }
        let name =
            parts.into_iter().filter(|part| !part.is_empty()).chain([suffix]).collect::<Vec<_>>().join("_");
        if is_free(&name)? {
            return Ok(name);
        }
    }
    unreachable!("some number is free")
}

impl State {
    pub fn run_ddl(&self, ddl: &Ddl) -> Result<Completion> {
        let command = command_of(ddl);
        self.check_writable(command)?;
        if let Ddl::CreateIndex(ast::CreateIndex { concurrently: true, .. })
        | Ddl::Drop { concurrently: true, .. }
        | Ddl::Reindex { concurrently: true, .. } = ddl
        {
            self.check_outside_block(&format!("{command} CONCURRENTLY"))?;
        }
        self.forgo_retired();
        // Holds off DROP DATABASE until this transaction's objects can be seen.
        self.lock(self.database(), TableLock::Read)?;
        if matches!(ddl, Ddl::CreateSchema { .. } | Ddl::CreateTableGroup { .. } | Ddl::Extension(_)) {
            self.check_in_database()?;
        }
        self.authorize(ddl)?;
        match ddl {
            Ddl::CreateDatabase { name, options } => self.create_database(name, options),
            Ddl::DropDatabase { name, if_exists, force } => self.drop_database(name, *if_exists, *force),
            Ddl::CreateSchema { name, owner, if_not_exists, elements } => {
                self.create_schema(name, owner.as_ref(), *if_not_exists, elements)
            }
            Ddl::CreateTable(create) => self.create_table(create),
            Ddl::CreateTableAs(create) => {
                return Ok(self
                    .create_table_as(create)?
                    .map_or(Completion::of(command), |rows| Completion::counted("SELECT", rows)));
            }
            Ddl::CreatePartition(create) => self.create_child(create),
            Ddl::CreateTableGroup { name, if_not_exists } => self.create_group(name, *if_not_exists),
            Ddl::DropTableGroup { name, if_exists } => self.drop_group(name, *if_exists),
            Ddl::Job { target, if_exists, .. } | Ddl::AlterLayout { target, if_exists, .. }
                if self.is_skipped(target, *if_exists)? =>
            {
                Ok(())
            }
            Ddl::Job { target, job, .. } => self.run_job(target, job),
            Ddl::AlterLayout { target, change, .. } => self.alter_layout(target, change),
            Ddl::Type(ddl) => self.run_type_ddl(ddl),
            Ddl::Collation(ddl) => self.run_collation_ddl(ddl),
            Ddl::Extension(ddl) => self.run_extension_ddl(ddl),
            Ddl::Mysql(ddl) => return self.run_mysql_ddl(ddl),
            Ddl::CreateIndex(create) => self.create_index(create),
            Ddl::Comment { target, text } => self.comment(target, text.clone()),
            Ddl::SetSchema { kind, name, if_exists, schema } => {
                self.set_schema(*kind, name, *if_exists, schema)
            }
            Ddl::CreateView(create) => self.create_view(create),
            Ddl::CreateSequence { name, if_not_exists, is_unlogged, options } => {
                self.create_sequence(name, *if_not_exists, *is_unlogged, options)
            }
            Ddl::Statistics(ddl) => self.run_statistics_ddl(ddl),
            Ddl::Reindex { target, .. } => self.reindex(target.as_ref()),
            Ddl::DropAbsent(_) => {
                self.skip_or_fail(true, error!(UNDEFINED_OBJECT, "the object does not exist"))
            }
            Ddl::Cluster(target) => self.cluster(target.as_ref()),
            Ddl::AlterTable { kind, name, if_exists, actions } => {
                self.alter_relation(*kind, name, *if_exists, actions)
            }
            Ddl::AlterSequence { name, if_exists, options } => self.alter_sequence(name, *if_exists, options),
            Ddl::SchemaOwner { name, role } => self
                .find_locked(ObjectKind::Schema, name, false, TableLock::Read)?
                .map_or(Ok(()), |object| self.give(object.id(), role)),
            Ddl::Rename { kind, name, if_exists, to } => self.rename(*kind, name, *if_exists, to),
            Ddl::Drop { kind, names, if_exists, cascade, .. } => {
                self.drop_named(*kind, names, *if_exists, *cascade)
            }
            Ddl::Truncate { tables, restart_identity, cascade } => {
                self.truncate(tables, *restart_identity, *cascade)
            }
        }?;
        Ok(Completion::of(command))
    }

    /// Fails with the error, unless the statement said IF [NOT] EXISTS, which makes it a notice.
    pub(crate) fn skip_or_fail(&self, skip: bool, error: Error) -> Result<()> {
        if !skip {
            return Err(error);
        }
        let state =
            if error.to_string().ends_with("already exists") { error.state } else { SqlState::SUCCESS };
        self.notify(Severity::Notice, Error::new(state, format!("{error}, skipping")));
        Ok(())
    }

    /// The schema for a new relation, with the name reserved in it. `None` if the statement is to be skipped.
    fn place_for(&self, name: &ObjectName, if_not_exists: bool) -> Result<Option<ObjectId>> {
        self.provide_schema_for(name)?;
        let schema = self.locking(|binder| {
            binder.namespace.target_schema(name).map(|id| (id, vec![(id, TableLock::Read)]))
        })?;
        Ok(self.claim_name(schema, &name.name, if_not_exists)?.then_some(schema))
    }

    fn claim_name(&self, schema: ObjectId, name: &str, if_not_exists: bool) -> Result<bool> {
        let is_free = self.reserve_name(schema, name)?;
        if !is_free {
            self.skip_or_fail(if_not_exists, error!(DUPLICATE_TABLE, "relation \"{name}\" already exists"))?;
        }
        Ok(is_free)
    }

    /// Finds and locks an object that the current role must own. For an index that is its table. `None` if the statement is to be skipped.
    pub(crate) fn find_locked(
        &self,
        kind: ObjectKind,
        name: &ObjectName,
        if_exists: bool,
        mode: TableLock,
    ) -> Result<Option<Object>> {
        self.find_permitted(kind, name, if_exists, mode, &|actor, object| actor.require_owner(object))
    }

    /// The test comes before the lock, so that a role cannot hold up what it may not change.
    pub(crate) fn find_permitted(
        &self,
        kind: ObjectKind,
        name: &ObjectName,
        if_exists: bool,
        mode: TableLock,
        permit: &dyn Fn(twill_catalog::Actor, &Object) -> Result<()>,
    ) -> Result<Option<Object>> {
        let (found, has_schema) = self.locking(|binder| {
            let namespace = binder.namespace;
            let found = if kind == ObjectKind::Schema {
                namespace.catalog.find(namespace.database, &name.name)
            } else {
                namespace.find(name)?
            };
            found.map_or(Ok(()), |object| permit(namespace.actor(), object))?;
            let has_schema = name.schema.as_ref().is_none_or(|schema| namespace.schema(schema).is_some());
            Ok((
                (found.cloned(), has_schema),
                found.iter().flat_map(|object| [(object.lock_id(), mode), (object.id(), mode)]).collect(),
            ))
        })?;
        let (expected, own) = (kind_name(kind), &name.name);
        let Some(object) = found else {
            let missing = match kind {
                _ if !has_schema => error!(
                    UNDEFINED_SCHEMA,
                    "schema \"{}\" does not exist",
                    name.schema.as_deref().unwrap_or_default()
                ),
                ObjectKind::Schema => error!(UNDEFINED_SCHEMA, "schema \"{own}\" does not exist"),
                _ => error!(UNDEFINED_TABLE, "{expected} \"{own}\" does not exist"),
            };
            return self.skip_or_fail(if_exists, missing).map(|()| None);
        };
        if mode == TableLock::Exclusive {
            self.check_nothing_deferred(&object)?;
        }
        if expected != if object.name() == own { object.kind() } else { "index" } {
            bail!(
                WRONG_OBJECT_TYPE,
                "\"{own}\" is not {} {expected}",
                if kind == ObjectKind::Index { "an" } else { "a" }
            );
        }
        Ok(Some(object))
    }

    pub(crate) fn locked_table(&self, name: &ObjectName, mode: TableLock) -> Result<Arc<Table>> {
        let object = self.find_locked(ObjectKind::Table, name, false, mode)?;
        object.as_ref().and_then(Object::as_table).cloned().ok_or_else(|| layout::partition_misused(name))
    }

    /// The current definition of a table that is locked.
    pub(crate) fn table(&self, id: ObjectId) -> Arc<Table> {
        self.schema().catalog.table(id).expect("a locked table stays").clone()
    }

    fn change_table<T>(&self, id: ObjectId, change: impl FnOnce(&mut Table) -> Result<T>) -> Result<T> {
        let mut table = Table::clone(&self.table(id));
        let result = change(&mut table)?;
        // A clone, since the change may have used the row layout before it was done.
        self.put(Object::Table(Arc::new(table.clone())));
        Ok(result)
    }

    fn edit_table(&self, id: ObjectId, edit: impl FnOnce(&mut Table)) -> Result<()> {
        self.change_table(id, |table| {
            edit(table);
            Ok(())
        })
    }

    /// For an object that is locked.
    fn change_object<T>(&self, id: ObjectId, change: impl FnOnce(&mut Object) -> Result<T>) -> Result<T> {
        let mut object = self.schema().catalog.get(id).expect("a locked object stays").clone();
        let result = change(&mut object)?;
        self.put(object);
        Ok(result)
    }

    /// Binds stored SQL, and keeps what it uses from being dropped.
    pub(crate) fn store_sql(
        &self,
        bind: impl Fn(twill_planner::Binder) -> Result<twill_catalog::StoredSql>,
    ) -> Result<twill_catalog::StoredSql> {
        self.locking(|binder| {
            let sql = bind(binder)?;
            let locks = locks_for(&sql, binder.namespace.catalog);
            Ok((sql, locks))
        })
    }

    fn rename(&self, kind: ObjectKind, name: &ObjectName, if_exists: bool, to: &ast::Name) -> Result<()> {
        let kind = self.actual_kind(kind, name)?;
        let Some(mut object) = self.find_locked(kind, name, if_exists, TableLock::Exclusive)? else {
            return Ok(());
        };
        self.require(twill_catalog::Privileges::CREATE, object.parent())?;
        match kind {
            ObjectKind::Schema => self.claim_schema_name(to, false),
            _ => self.claim_name(object.parent(), &to.text, false),
        }?;
        *match &mut object {
            Object::Table(table) if kind == ObjectKind::Index => {
                let mut indexes = Arc::make_mut(table).indexes.iter_mut();
                &mut indexes.find(|index| index.name == name.name).expect("the table holds the name").name
            }
            Object::Table(table) => &mut Arc::make_mut(table).name,
            Object::Child(child) if kind == ObjectKind::Index => {
                let mut indexes = Arc::make_mut(child).indexes.iter_mut().map(|own| &mut own.index);
                &mut indexes.find(|index| index.name == name.name).expect("the child holds the name").name
            }
            Object::Child(child) => {
                self.rename_part_of(Arc::make_mut(child), &to.text)?;
                &mut Arc::make_mut(child).name
            }
            Object::View(view) => &mut Arc::make_mut(view).name,
            Object::Sequence(sequence) => &mut Arc::make_mut(sequence).name,
            Object::Schema(schema) => &mut Arc::make_mut(schema).name,
            Object::Role(_)
            | Object::Access(_)
            | Object::Policy(_)
            | Object::Database(_)
            | Object::Type(_)
            | Object::Collation(_)
            | Object::Extension(_)
            | Object::Domain(_)
            | Object::Group(_) => {
                unreachable!("no statement renames these")
            }
        } = to.text.clone();
        let id = object.id();
        self.put(object);
        self.follow_row_type(id)
    }
}
