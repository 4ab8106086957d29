//! MySQL's changes to the schema, each made of those that both dialects share.

mod column;
mod key;

use std::sync::Arc;

use twill_catalog::{Object, ObjectId, Table};
use twill_syntax::ast::{
    self, ConstraintKind, Included, MysqlDdl, Name, ObjectKind, ObjectName, TableChange,
};
use twill_txn::TableLock;
use twill_types::{Collation, Dialect, Error, Result};

use crate::Completion;
use crate::session::State;

pub(super) fn command_of(ddl: &MysqlDdl) -> &'static str {
    match ddl {
        MysqlDdl::CreateDatabase { .. } => "CREATE DATABASE",
        MysqlDdl::AlterTable { .. } | MysqlDdl::RenameTables(_) => "ALTER TABLE",
        _ => "CREATE TABLE",
    }
}

/// A column's name as the table spells it.
fn own_name(table: &Table, name: &Name) -> Name {
    let found =
        table.live_columns().find(|(_, column)| Dialect::MYSQL.is_same_name(&column.name, &name.text));
    Name { text: found.map_or(&name.text, |(_, column)| &column.name).clone(), offset: name.offset }
}

/// A statement's changes are one, so each must find in place what it depends on.
fn turn_of(change: &TableChange) -> u8 {
    match change {
        TableChange::Collation(_) | TableChange::DropConstraint(_) => 0,
        TableChange::DropIndex(_) => 1,
        TableChange::DropColumn(_) => 2,
        TableChange::AddConstraint(constraint, _) => match constraint.kind {
            ConstraintKind::PrimaryKey(_) => 4,
            _ => 6,
        },
        TableChange::Convert(_) => 4,
        TableChange::AddIndex(..) => 5,
        TableChange::NextNumber(_) | TableChange::Rename(_) => 7,
        _ => 3,
    }
}

impl State {
    pub(super) fn run_mysql_ddl(&self, ddl: &MysqlDdl) -> Result<Completion> {
        let command = command_of(ddl);
        match ddl {
            MysqlDdl::CreateDatabase { name, if_not_exists, collation } => {
                let Some(id) = self.add_database(name, *if_not_exists, Collation::DEFAULT)? else {
                    return Ok(Completion::counted(command, 1));
                };
                self.change_object(id, |object| {
                    if let Object::Database(database) = object {
                        Arc::make_mut(database).mysql_collation = *collation;
                    }
                    Ok(())
                })?;
                return self.commit().map(|()| Completion::counted(command, 1));
            }
            MysqlDdl::CreateTable { name, if_not_exists, changes, options } => {
                if let Some(id) = self.new_table(name, *if_not_exists, options)? {
                    self.change_all(id, name, changes, true)?;
                    self.place_table(id, options)?;
                }
            }
            MysqlDdl::CreateTableLike { name, if_not_exists, source } => {
                use Included::*;
                let including = vec![Comments, Constraints, Defaults, Generated, Identity, Indexes];
                self.create_table(&ast::CreateTable {
                    name: name.clone(),
                    if_not_exists: *if_not_exists,
                    columns: Vec::new(),
                    likes: vec![ast::Like { place: 0, table: source.clone(), including }],
                    constraints: Vec::new(),
                    inherits: Vec::new(),
                    options: ast::TableOptions::default(),
                })?;
            }
            MysqlDdl::CreateTableAs { name, if_not_exists, options, query } => {
                let rows = self.create_table_as(&ast::CreateTableAs {
                    name: name.clone(),
                    if_not_exists: *if_not_exists,
                    columns: Vec::new(),
                    options: options.clone(),
                    source: ast::TableSource::Query(query.clone()),
                    with_data: true,
                })?;
                return Ok(Completion::counted(command, rows.unwrap_or(0)));
            }
            // One that only adds an index lets readers and writers go on.
            MysqlDdl::AlterTable { name, changes }
                if let [TableChange::AddIndex(index, comment)] = &changes[..] =>
            {
                self.add_mysql_index(&*self.table_for_job(name)?, index, comment.as_deref(), false)?;
            }
            MysqlDdl::AlterTable { name, changes } => {
                self.change_all(self.locked_table(name, TableLock::Exclusive)?.id, name, changes, false)?;
            }
            MysqlDdl::RenameTables(pairs) => {
                pairs.iter().try_for_each(|(from, to)| self.rename_table(from, to))?
            }
        }
        Ok(Completion::of(command))
    }

    /// For a text column that names none.
    pub(crate) fn collation_in(&self, table: &Table) -> Collation {
        let catalog = &self.schema().catalog;
        let of_database = match catalog.get(table.schema).and_then(|schema| catalog.get(schema.parent())) {
            Some(Object::Database(database)) => database.mysql_collation,
            _ => None,
        };
        table.mysql_collation.or(of_database).unwrap_or_else(Collation::mysql_default)
    }

    fn rename_table(&self, from: &ObjectName, to: &ObjectName) -> Result<()> {
        let (source, target) = self.with_binder(|binder| {
            let source = binder.namespace.relation(from)?.parent();
            Ok::<_, Error>((source, binder.namespace.target_schema(to)?))
        })?;
        if source != target && to.database.is_some() | from.database.is_some() {
            return Err(Error::unsupported("moving a table to another database"));
        }
        self.rename(ObjectKind::Table, from, false, &Name { text: to.name.clone(), offset: to.offset })
    }

    fn change_all(
        &self,
        id: ObjectId,
        name: &ObjectName,
        changes: &[TableChange],
        is_new: bool,
    ) -> Result<()> {
        let (schema, table) = (self.schema(), self.table(id));
        if schema.catalog.heirs_of(id).chain(schema.catalog.parents_of(&table)).next().is_some() {
            return Err(Error::unsupported("MySQL's ALTER TABLE on a table that takes part in inheritance"));
        }
        let mut changes: Vec<_> = changes.iter().collect();
        changes.sort_by_key(|change| turn_of(change));
        for change in changes {
            self.make_change(&self.table(id), name, change, is_new)?;
        }
        self.settle_not_nulls(id)?;
        self.follow_row_type(id)?;
        column::check_columns(&self.table(id))
    }

    fn make_change(
        &self,
        table: &Table,
        name: &ObjectName,
        change: &TableChange,
        is_new: bool,
    ) -> Result<()> {
        match change {
            TableChange::AddColumn(column) => self.add_mysql_column(table, column, is_new),
            TableChange::Redefine(old, column) => self.redefine_column(table, old, column),
            TableChange::DropColumn(name) => self.drop_mysql_column(table, name),
            TableChange::RenameColumn(from, to) => self.rename_mysql_column(table, from, to),
            TableChange::SetDefault(name, value) => self.change_column(
                table.id,
                &own_name(table, name),
                ast::ColumnChange::Default(value.clone()),
            ),
            TableChange::AddConstraint(constraint, index) => {
                self.add_mysql_constraint(table, name, constraint, index.as_ref(), is_new)
            }
            TableChange::AddIndex(index, comment) => {
                self.add_mysql_index(table, index, comment.as_deref(), is_new)
            }
            TableChange::DropIndex(name) => self.drop_mysql_index(table, name),
            TableChange::DropConstraint(name) => self.drop_mysql_constraint(table, name),
            TableChange::RenameIndex(from, to) => self.rename_mysql_index(table, from, to),
            TableChange::Rename(to) => self.rename_table(name, to),
            TableChange::NextNumber(least) => self.restart_numbers(table, *least, is_new),
            TableChange::Collation(collation) | TableChange::Convert(collation) => {
                self.edit_table(table.id, |table| table.mysql_collation = Some(*collation))?;
                if matches!(change, TableChange::Convert(_)) {
                    self.convert_columns(&self.table(table.id), *collation)
                } else {
                    Ok(())
                }
            }
            TableChange::Comment(text) => {
                self.edit_table(table.id, |table| table.comment = Some(text.clone()))
            }
        }
    }
}
