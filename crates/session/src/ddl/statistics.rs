//! CREATE STATISTICS. Estimates come from sampled rows, so only the definition is kept.

use twill_catalog::{Object, ObjectId, Statistics, Table};
use twill_planner::position_of;
use twill_syntax::ast::{IndexColumn, Name, ObjectName, StatisticsChange, StatisticsDdl};
use twill_txn::TableLock;
use twill_types::{Error, Result, bail, error};

use super::choose_name;
use crate::session::State;

const MAX_KEYS: usize = 8;
const KINDS: [&str; 3] = ["ndistinct", "dependencies", "mcv"];

fn duplicate(name: &str) -> Error {
    error!(DUPLICATE_OBJECT, "statistics object \"{name}\" already exists")
}

impl State {
    pub(super) fn run_statistics_ddl(&self, ddl: &StatisticsDdl) -> Result<()> {
        match ddl {
            StatisticsDdl::Create { name, if_not_exists, kinds, keys, table } => {
                self.create_statistics(name.as_ref(), *if_not_exists, kinds, keys, table)
            }
            StatisticsDdl::Alter { name, if_exists, change } => {
                self.change_statistics(name, *if_exists, |table, place| {
                    match change {
                        StatisticsChange::Rename(to)
                            if self.table_with_statistics(table.schema, &to.text).is_some() =>
                        {
                            return Err(duplicate(&to.text));
                        }
                        StatisticsChange::Rename(to) => table.statistics[place].name.clone_from(&to.text),
                        StatisticsChange::Target(target) => {
                            table.statistics[place].target = super::tune::statistics_target(*target)?
                        }
                        StatisticsChange::OwnerTo(role)
                            if self.role_id(role)? == self.schema().catalog.owner(table.id) => {}
                        StatisticsChange::OwnerTo(_) => {
                            return Err(Error::unsupported("statistics with another owner than their table"));
                        }
                    }
                    Ok(())
                })
            }
            StatisticsDdl::Drop { names, if_exists } => names.iter().try_for_each(|name| {
                self.change_statistics(name, *if_exists, |table, place| {
                    table.statistics.remove(place);
                    Ok(())
                })
            }),
        }
    }

    fn table_with_statistics(&self, schema: ObjectId, name: &str) -> Option<Object> {
        let has_them = |object: &&Object| {
            object.as_table().is_some_and(|table| table.statistics.iter().any(|own| own.name == name))
        };
        self.schema().catalog.children(schema).find(has_them).cloned()
    }

    /// `change` is given their table, and their place in it.
    pub(super) fn change_statistics(
        &self,
        name: &ObjectName,
        if_exists: bool,
        change: impl FnOnce(&mut Table, usize) -> Result<()>,
    ) -> Result<()> {
        let found = self.locking(|binder| {
            let namespace = binder.namespace;
            let schemas = name.schema.as_ref().map_or(namespace.search_path, std::slice::from_ref);
            let found = schemas
                .iter()
                .find_map(|schema| self.table_with_statistics(namespace.usable_schema(schema)?, &name.name));
            found.iter().try_for_each(|table| namespace.actor().require_owner(table))?;
            Ok((
                found.as_ref().map(Object::id),
                found.iter().map(|table| (table.id(), TableLock::Exclusive)).collect(),
            ))
        })?;
        let Some(id) = found else {
            return self.skip_or_fail(
                if_exists,
                error!(UNDEFINED_OBJECT, "statistics object \"{name}\" does not exist"),
            );
        };
        self.change_table(id, |table| {
            let place =
                table.statistics.iter().position(|own| own.name == name.name).expect("it was just found");
            change(table, place)
        })
    }

    fn create_statistics(
        &self,
        name: Option<&ObjectName>,
        if_not_exists: bool,
        kinds: &[Name],
        keys: &[IndexColumn],
        table: &ObjectName,
    ) -> Result<()> {
        let table = self.locked_table(table, TableLock::Exclusive)?;
        if let Some(name) = name.filter(|_| !self.is_temporary(table.id))
            && self.with_binder(|binder| binder.namespace.target_schema(name))? != table.schema
        {
            return Err(Error::unsupported("statistics outside their table's schema"));
        }
        if let Some(kind) = kinds.iter().find(|kind| !KINDS.contains(&kind.text.as_str())) {
            bail!(SYNTAX_ERROR, "unrecognized statistics kind \"{kind}\"");
        }
        if keys.len() > MAX_KEYS {
            bail!(TOO_MANY_COLUMNS, "cannot have more than {MAX_KEYS} columns in statistics");
        }
        let (mut positions, mut expressions) = (Vec::new(), Vec::new());
        for key in keys {
            match key.name() {
                Some(name) => positions.push(position_of(&table, name)?),
                None => expressions.push(self.with_binder(|binder| {
                    binder.store_row_expression(&key.source, &table, "statistics expression")
                })?),
            }
        }
        positions.sort_unstable();
        if positions.windows(2).any(|pair| pair[0] == pair[1]) {
            bail!(DUPLICATE_COLUMN, "duplicate column name in statistics definition");
        }
        if positions.len() == 1 && expressions.is_empty() {
            bail!(INVALID_OBJECT_DEFINITION, "extended statistics require at least 2 columns");
        }
        let is_free = |name: &str| self.table_with_statistics(table.schema, name).is_none();
        let name = match name {
            Some(name) if is_free(&name.name) => name.name.clone(),
            Some(name) => return self.skip_or_fail(if_not_exists, duplicate(&name.name)),
            None => {
                let labels: Vec<_> =
                    keys.iter().map(|key| key.name().map_or("expr", |name| &name.text)).collect();
                choose_name(&table.name, &labels, "stat", |name| Ok(is_free(name)))?
            }
        };
        let kinds = KINDS
            .into_iter()
            .filter(|own| kinds.iter().any(|kind| kind.text == *own))
            .map(str::to_owned)
            .collect();
        let statistics = Statistics {
            id: self.new_id()?,
            name,
            kinds,
            positions,
            expressions,
            target: None,
            comment: None,
        };
        self.edit_table(table.id, |table| table.statistics.push(statistics))
    }
}
