//! MySQL's indexes and constraints. An index's name there is the table's own, beside the one in its schema.

use twill_catalog::{Index, Table};
use twill_syntax::ast::{self, ConstraintKind, ExprKind, Name, ObjectName};
use twill_types::{Dialect, Error, Result, error};

use super::own_name;
use crate::ddl::choose_name;
use crate::ddl::constraint::has_constraint;
use crate::session::State;

pub(super) fn cannot_drop(name: &Name) -> Error {
    error!(UNDEFINED_OBJECT, "Can't DROP '{name}'; check that column/key exists").number(1091)
}

fn index_named<'t>(table: &'t Table, name: &str) -> Option<&'t Index> {
    table.named_indexes().find(|index| Dialect::MYSQL.is_same_name(index.mysql_name(), name))
}

fn check_free(table: &Table, name: &Name) -> Result<()> {
    if name.text.eq_ignore_ascii_case("primary") {
        return Err(error!(INVALID_NAME, "Incorrect index name '{name}'").number(1280));
    }
    index_named(table, &name.text)
        .map_or(Ok(()), |_| Err(error!(DUPLICATE_OBJECT, "Duplicate key name '{name}'").number(1061)))
}

fn key_column(table: &Table, name: &Name) -> Result<Name> {
    let own = own_name(table, name);
    let missing = || error!(UNDEFINED_COLUMN, "Key column '{name}' doesn't exist in table").number(1072);
    table.position(&own.text).map(|_| own).ok_or_else(missing)
}

fn key_columns(table: &Table, names: &[Name]) -> Result<Vec<Name>> {
    names.iter().map(|name| key_column(table, name)).collect()
}

impl State {
    pub(super) fn add_mysql_index(
        &self,
        table: &Table,
        written: &ast::CreateIndex,
        comment: Option<&str>,
        is_new: bool,
    ) -> Result<()> {
        let mut written = written.clone();
        for column in &mut written.columns {
            if let Some(name) = column.name() {
                column.source.node.kind = ExprKind::Column(vec![key_column(table, name)?]);
            }
        }
        let mut index = self.index_as_written(table, &written)?;
        index.included = written
            .include
            .iter()
            .map(|name| twill_planner::position_of(table, &key_column(table, name)?))
            .collect::<Result<_>>()?;
        let local = match &written.name {
            Some(name) => check_free(table, name).map(|()| name.text.clone())?,
            None => {
                let first = written.columns[0].name().map_or("functional_index", |name| &name.text);
                let mut names =
                    std::iter::once(first.to_owned()).chain((2..).map(|number| format!("{first}_{number}")));
                names.find(|name| index_named(table, name).is_none()).expect("some number is free")
            }
        };
        index.name =
            choose_name(&table.name, &[&local], "idx", |name| self.reserve_name(table.schema, name))?;
        (index.local_name, index.comment) = (Some(local), comment.map(str::to_owned));
        self.add_index(table, index, written.partition_by.as_deref(), is_new)
    }

    /// `index` names the one that a foreign key gets if none starts with its columns.
    pub(super) fn add_mysql_constraint(
        &self,
        table: &Table,
        name: &ObjectName,
        written: &ast::Constraint,
        index: Option<&Name>,
        is_new: bool,
    ) -> Result<()> {
        let mut constraint = written.clone();
        let label = match &mut constraint.kind {
            ConstraintKind::PrimaryKey(columns) => {
                (*columns, constraint.name) = (key_columns(table, columns)?, None);
                None
            }
            ConstraintKind::ForeignKey(key) => {
                key.columns = key_columns(table, &key.columns)?;
                // A table that is named alone is in the database of the one that refers to it.
                if key.table.database.is_none() && name.database.is_some() {
                    key.table = ObjectName { name: key.table.name.clone(), ..name.clone() };
                }
                let parent =
                    self.with_binder(|binder| binder.namespace.find(&key.table).map(|found| found.cloned()))?;
                let Some(parent) = parent.as_ref().and_then(twill_catalog::Object::as_table) else {
                    return Err(error!(
                        UNDEFINED_TABLE,
                        "Failed to open the referenced table '{}'", key.table.name
                    )
                    .number(1824));
                };
                key.referenced_columns =
                    key.referenced_columns.iter().map(|column| own_name(parent, column)).collect();
                let positions: Vec<_> =
                    key.columns.iter().filter_map(|column| table.position(&column.text)).collect();
                if !table
                    .indexes
                    .iter()
                    .any(|own| own.positions().take(positions.len()).eq(positions.iter().copied()))
                {
                    let own = ast::CreateIndex::on_columns(
                        name,
                        written.name.as_ref().or(index).cloned(),
                        false,
                        &key.columns,
                    );
                    self.add_mysql_index(table, &own, None, is_new)?;
                }
                constraint.not_valid = self.settings().is_replica;
                Some("ibfk")
            }
            _ => Some("chk"),
        };
        if let Some(label) = label.filter(|_| constraint.name.is_none()) {
            let text = (1..)
                .map(|number| format!("{}_{label}_{number}", table.name))
                .find(|own| !has_constraint(table, own));
            constraint.name = text.map(|text| Name { text, offset: written.offset });
        }
        self.add_constraint(table.id, &constraint, is_new)
    }

    pub(super) fn drop_mysql_index(&self, table: &Table, name: &Name) -> Result<()> {
        let dropped = &index_named(table, &name.text).ok_or_else(|| cannot_drop(name))?.name;
        self.drop_indexes(table.id, &|index| index.name == *dropped, false)
    }

    pub(super) fn drop_mysql_constraint(&self, table: &Table, name: &Name) -> Result<()> {
        let mut names = table
            .foreign_keys
            .iter()
            .map(|key| &key.name)
            .chain(table.checks.iter().map(|check| &check.name));
        match names.find(|own| Dialect::MYSQL.is_same_name(own, &name.text)) {
            Some(own) => self.edit_table(table.id, |table| table.remove_constraint(None, own)),
            None if index_named(table, &name.text).is_some_and(Index::is_unique) => {
                self.drop_mysql_index(table, name)
            }
            None => Err(cannot_drop(name)),
        }
    }

    pub(super) fn rename_mysql_index(&self, table: &Table, from: &Name, to: &Name) -> Result<()> {
        let missing =
            || error!(UNDEFINED_OBJECT, "Key '{from}' doesn't exist in table '{}'", table.name).number(1176);
        let renamed =
            index_named(table, &from.text).filter(|index| !index.is_primary()).ok_or_else(missing)?;
        if !Dialect::MYSQL.is_same_name(&from.text, &to.text) {
            check_free(table, to)?;
        }
        self.change_index(table.id, &renamed.name, |index| {
            index.local_name = Some(to.text.clone());
            Ok(())
        })
    }
}
