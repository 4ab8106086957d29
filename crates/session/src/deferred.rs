//! Deferrable constraints.
//!
//! Every constraint is tested when its statement ends. Where a deferred one fails, the key is remembered
//! and tested again at commit. One that passes holds locks that keep it true, so it costs nothing more.
//!
//! A deferrable unique key is a plain index. Its writers take turns on each key, through a row lock in a
//! partition that never holds anything, so the later of two sees the earlier one's row.

use std::rc::Rc;

use twill_catalog::{Index, Object, ObjectId, Table, Timing};
use twill_executor::TableWriter;
use twill_syntax::ast::ObjectName;
use twill_types::{Result, Value, bail, error, quote_identifier};

use crate::Severity;
use crate::agenda::{Item, Mode};
use crate::catalog_store::TURNS_PARTITION;
use crate::session::State;
use crate::transaction::Block;

pub(crate) struct Violation {
    /// The table that has the constraint.
    pub table: ObjectId,
    pub constraint: String,
    pub kind: Kind,
}

pub(crate) enum Kind {
    /// With the child that the foreign key is on, and the referencing values.
    NoParent(Option<ObjectId>, Vec<Value>),
    /// The same, with the referenced values.
    StillReferenced(Option<ObjectId>, Vec<Value>),
    Duplicate(Vec<u8>),
    /// With a row's values in the index.
    Excluded(Vec<Value>),
}

impl State {
    pub fn is_deferred(&self, table: ObjectId, name: &str, timing: Timing) -> bool {
        if timing == Timing::NotDeferrable {
            return false;
        }
        let applies =
            |mode: &&Mode| mode.constraint.as_ref().is_none_or(|(id, own)| *id == table && own == name);
        let open = self.transaction();
        open.agenda
            .modes
            .iter()
            .rfind(applies)
            .map_or(timing == Timing::InitiallyDeferred, |mode| mode.deferred)
    }

    pub fn defer(&self, table: ObjectId, constraint: &str, kind: Kind) {
        let violation = Rc::new(Violation { table, constraint: constraint.to_owned(), kind });
        self.schedule(Item::Recheck { violation, cleared_at: None });
    }

    /// Those not yet found mended, with their places in the agenda.
    fn violations(&self) -> Vec<(usize, Rc<Violation>)> {
        let open = self.transaction();
        let pending = |(place, item): (usize, &Item)| match item {
            Item::Recheck { violation, cleared_at: None } => Some((place, violation.clone())),
            _ => None,
        };
        open.agenda.items.iter().enumerate().filter_map(pending).collect()
    }

    pub fn recheck_deferred(&self) -> Result<()> {
        self.violations().iter().try_for_each(|(_, violation)| self.recheck(violation))
    }

    fn recheck(&self, violation: &Violation) -> Result<()> {
        let Some(table) = self.schema().catalog.table(violation.table).cloned() else { return Ok(()) };
        let index = table.late_keys().find(|index| index.name == violation.constraint);
        match (&violation.kind, index) {
            (Kind::Duplicate(row), Some(index)) if self.is_duplicated(&table, index, row)? => {
                Err(self.duplicate(&table, index, row)?)
            }
            (Kind::Excluded(values), Some(index)) => self.recheck_exclusion(&table, index, values),
            _ => self.recheck_foreign_key(&table, violation),
        }
    }

    /// DDL could change what a remembered key means.
    pub fn check_nothing_deferred(&self, object: &Object) -> Result<()> {
        let (id, schema) = (object.lock_id(), self.schema());
        let refers = |violation: &Violation| {
            schema
                .catalog
                .references_to(id)
                .any(|(child, key)| child.id == violation.table && key.name == violation.constraint)
        };
        if self.violations().iter().any(|(_, violation)| violation.table == id || refers(violation)) {
            return Err(error!(
                OBJECT_IN_USE,
                "cannot change \"{}\" because it has pending trigger events",
                object.name()
            )
            .hint("Check the deferred constraints first, with SET CONSTRAINTS ALL IMMEDIATE."));
        }
        Ok(())
    }

    pub fn set_constraints(&self, names: &[ObjectName], deferred: bool) -> Result<()> {
        if self.block.get() == Block::None {
            self.notify(
                Severity::Warning,
                error!(NO_ACTIVE_TRANSACTION, "SET CONSTRAINTS can only be used in transaction blocks"),
            );
        }
        let mut constraints = if names.is_empty() { vec![None] } else { Vec::new() };
        for name in names {
            constraints.extend(
                self.tables_with_constraint(name, deferred)?
                    .into_iter()
                    .map(|id| Some((id, name.name.clone()))),
            );
        }
        let place = self.transaction().agenda.modes.len();
        for (number, violation) in self.violations().into_iter().filter(|_| !deferred) {
            if names.is_empty()
                || constraints.contains(&Some((violation.table, violation.constraint.clone())))
            {
                self.recheck(&violation)?;
                self.transaction().agenda.items[number] =
                    Item::Recheck { violation, cleared_at: Some(place) };
            }
        }
        self.transaction()
            .agenda
            .modes
            .extend(constraints.into_iter().map(|constraint| Mode { constraint, deferred }));
        Ok(())
    }

    /// Those in the first schema that has any.
    fn tables_with_constraint(&self, name: &ObjectName, must_defer: bool) -> Result<Vec<ObjectId>> {
        let timing_in = |table: &Table| {
            let keys = table.foreign_keys.iter().map(|key| (&key.name, key.timing));
            let checks = table.checks.iter().map(|check| (&check.name, Timing::NotDeferrable));
            let mut all =
                keys.chain(checks).chain(table.indexes.iter().map(|index| (&index.name, index.timing)));
            all.find(|(own, _)| **own == name.name).map(|(_, timing)| (table.id, timing))
        };
        self.with_binder(|binder| {
            let namespace = binder.namespace;
            let schemas = name.schema.as_ref().map_or(namespace.search_path, std::slice::from_ref);
            for schema in schemas.iter().filter_map(|schema| namespace.schema(schema)) {
                let found: Vec<_> = namespace
                    .catalog
                    .children(schema)
                    .filter_map(|object| timing_in(namespace.catalog.table(object.lock_id())?))
                    .collect();
                if must_defer && found.iter().any(|(_, timing)| *timing == Timing::NotDeferrable) {
                    bail!(WRONG_OBJECT_TYPE, "constraint \"{}\" is not deferrable", name.name);
                }
                if !found.is_empty() {
                    return Ok(found.into_iter().map(|(id, _)| id).collect());
                }
            }
            bail!(UNDEFINED_OBJECT, "constraint \"{}\" does not exist", name.name)
        })
    }

    /// Tests a new or changed row against its table's deferrable unique keys.
    pub fn check_deferrable_keys(&self, table: &Table, old: Option<&[u8]>, new: &[u8]) -> Result<()> {
        for index in table.deferrable_keys() {
            let key_of = |row| {
                let mut key = index.id.to_be_bytes().to_vec();
                (!index.encode_key(table.layout(), row, &mut key) || index.nulls_not_distinct).then_some(key)
            };
            let Some(key) = key_of(new).filter(|key| old.and_then(key_of).as_ref() != Some(key)) else {
                continue;
            };
            self.take_turn(&key)?;
            if self.is_duplicated(table, index, new)? {
                if !self.is_deferred(table.id, &index.name, index.timing) {
                    return Err(self.duplicate(table, index, new)?);
                }
                self.defer(table.id, &index.name, Kind::Duplicate(new.to_vec()));
            }
        }
        Ok(())
    }

    /// Waits for any other transaction that has taken this key, and holds it until the end of this one.
    pub fn take_turn(&self, key: &[u8]) -> Result<()> {
        self.txn().put(TURNS_PARTITION, key, &[0])?;
        self.txn().delete(TURNS_PARTITION, key)
    }

    fn duplicate(&self, table: &Table, index: &Index, row: &[u8]) -> Result<twill_types::Error> {
        Ok(TableWriter::new(&self.txn().latest_statement()?, table, &self.environment())
            .duplicate(index, row))
    }

    fn is_duplicated(&self, table: &Table, index: &Index, row: &[u8]) -> Result<bool> {
        let (mut tests, mut types, mut params) = (Vec::new(), Vec::new(), Vec::new());
        for position in index.positions() {
            let (column, value) = (&table.columns[position], table.layout().get(row, position));
            let name = quote_identifier(&column.name);
            if value.is_null() {
                tests.push(format!("{name} IS NULL"));
            } else {
                types.push(column.ty);
                params.push(value);
                tests.push(format!("{name} = ${}", params.len()));
            }
        }
        // Locking waits for those who are removing one of the rows.
        let sql = format!(
            "SELECT 1 FROM {} WHERE {} LIMIT 2 FOR SHARE",
            self.own_rows_text(table),
            tests.join(" AND ")
        );
        Ok(self.latest_rows(&sql, &types, &params)?.len() > 1)
    }

    /// Checks one of [`Table::late_keys`] against the rows that are already there.
    pub fn validate_late_key(&self, table: &Table, index: &Index) -> Result<()> {
        if index.exclusion.is_some() {
            return self.validate_exclusion(table, index);
        }
        let names: Vec<_> =
            index.positions().map(|position| quote_identifier(&table.columns[position].name)).collect();
        let present =
            names.iter().filter(|_| !index.nulls_not_distinct).map(|name| format!(" AND {name} IS NOT NULL"));
        let sql = format!(
            "SELECT 1 FROM {} GROUP BY {} HAVING count(*) > 1{} LIMIT 1",
            self.own_rows_text(table),
            names.join(", "),
            present.collect::<String>()
        );
        if self.latest_rows(&sql, &[], &[])?.is_empty() {
            return Ok(());
        }
        Err(TableWriter::new(&self.txn().latest_statement()?, table, &self.environment())
            .duplicated(index, None))
    }
}
