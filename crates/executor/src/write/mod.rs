//! Changes a table's rows, and keeps its indexes in step.
//!
//! | Index                            | Key                         | Value         |
//! | -------------------------------- | --------------------------- | ------------- |
//! | the first                        | its columns, or a fresh key | the row       |
//! | unique, with no NULL in the row  | its columns                 | the row's key |
//! | any other                        | its columns, the row's key  | the row's key |
//!
//! So a duplicate is always a collision of keys, which the store detects, waiting if it must. An entry
//! of the last kind belongs to one row, whose lock covers it, and is written without a read.

mod build;
mod errors;

use twill_catalog::{Index, IndexKind, Table};
use twill_functions::Environment;
use twill_txn::{Statement, Strength};
use twill_types::row::RowLayout;
use twill_types::{Error, Result, error};

pub use build::build_index;
pub use errors::{check_constraints, describe_key};

/// The longest encoding of one index's columns.
pub const MAX_KEY_BYTES: usize = 32_000;

pub struct TableWriter<'a> {
    statement: &'a Statement,
    table: &'a Table,
    environment: &'a Environment,
}

impl<'a> TableWriter<'a> {
    pub fn new(statement: &'a Statement, table: &'a Table, environment: &'a Environment) -> Self {
        Self { statement, table, environment }
    }

    /// Enforces NOT NULL and unique keys. After an error the row may be half written.
    pub fn insert(&self, row: &[u8]) -> Result<()> {
        self.check_not_null(row)?;
        self.insert_checked(row)
    }

    pub(crate) fn check_not_null(&self, row: &[u8]) -> Result<()> {
        let layout = self.table.layout();
        for (position, column) in self.table.columns.iter().enumerate() {
            let is_null = || match RowLayout::holds(row, position) {
                true => layout.is_null(row, position),
                false => layout.get(row, position).is_null(),
            };
            if column.not_null && !column.dropped && is_null() {
                return Err(errors::not_null(self.table, &column.name, row, self.environment));
            }
        }
        Ok(())
    }

    /// Appends an index's columns to `out`, and tells whether they must be unique.
    #[inline]
    fn encode_columns(&self, index: &Index, row: &[u8], out: &mut Vec<u8>) -> Result<bool> {
        let start = out.len();
        let has_null = index.encode_key(self.table.layout(), row, out);
        let (size, name) = (out.len() - start, &index.name);
        if size > MAX_KEY_BYTES {
            let error = error!(
                PROGRAM_LIMIT_EXCEEDED,
                "index row size {size} exceeds maximum {MAX_KEY_BYTES} for index \"{name}\""
            );
            return Err(error
                .hint("Index a shorter value, such as a hash of this one.")
                .table(&self.table.name));
        }
        Ok(index.is_unique() && !has_null)
    }

    /// Appends the key of a row's entry in a secondary index, and tells whether it must be unique.
    #[inline]
    fn encode_entry(&self, index: &Index, key: &[u8], row: &[u8], out: &mut Vec<u8>) -> Result<bool> {
        let is_unique = self.encode_columns(index, row, out)?;
        if !is_unique {
            out.extend_from_slice(key);
        }
        Ok(is_unique)
    }

    /// Returns false for a duplicate.
    #[inline]
    fn add(&self, index: &Index, key: &[u8], value: &[u8], is_unique: bool) -> Result<bool> {
        match is_unique {
            true => self.statement.insert(index.partition, key, value),
            false => self.statement.replace(index.partition, key, None, Some(value)).map(|()| true),
        }
    }

    fn duplicate(&self, index: &Index, row: &[u8]) -> Error {
        let key = describe_key(self.table, index.positions(), row, self.environment);
        error!(UNIQUE_VIOLATION, "duplicate key value violates unique constraint \"{}\"", index.name)
            .detail(format!("Key {key} already exists."))
            .table(&self.table.name)
            .constraint(&index.name)
    }

    pub(crate) fn insert_checked(&self, row: &[u8]) -> Result<()> {
        let (clustered, mut key) = (self.table.clustered(), self.statement.scratch());
        if clustered.kind == IndexKind::Hidden {
            self.statement.fresh_key(self.table.id, &mut key);
        } else {
            self.encode_columns(clustered, row, &mut key)?;
        }
        if !self.add(clustered, &key, row, clustered.is_unique())? {
            return Err(self.duplicate(clustered, row));
        }
        self.table.indexes[1..].iter().try_for_each(|index| self.add_entry(index, &key, row))
    }

    fn add_entry(&self, index: &Index, key: &[u8], row: &[u8]) -> Result<()> {
        let mut entry = self.statement.scratch();
        let is_unique = self.encode_entry(index, key, row, &mut entry)?;
        if self.add(index, &entry, key, is_unique)? { Ok(()) } else { Err(self.duplicate(index, row)) }
    }

    fn remove_entry(&self, index: &Index, key: &[u8], row: &[u8]) -> Result<()> {
        let mut entry = self.statement.scratch();
        self.encode_entry(index, key, row, &mut entry)?;
        self.statement.replace(index.partition, &entry, Some(key), None)
    }

    /// Tells whether `row` would be a duplicate in a unique index, and if so sets `key` to the other row's.
    pub(crate) fn find_conflict(&self, place: usize, row: &[u8], key: &mut Vec<u8>) -> Result<bool> {
        let (index, mut entry) = (&self.table.indexes[place], self.statement.scratch());
        let conflicts = self.encode_columns(index, row, &mut entry)?
            && self.statement.probe(index.partition, &entry, key)?;
        if place == 0 {
            key.clone_from(&entry);
        }
        Ok(conflicts)
    }

    /// Returns false if the statement has changed the row before, or is stale. `old` is needed only
    /// if the table has secondary indexes.
    pub(crate) fn delete(&self, key: &[u8], old: &[u8]) -> Result<bool> {
        if !self.statement.change(self.table.clustered().partition, key, None, Strength::Update)? {
            return Ok(false);
        }
        self.table.indexes[1..].iter().try_for_each(|index| self.remove_entry(index, key, old)).map(|()| true)
    }

    /// Returns false as [`Self::delete`] does. `assigned` tells the positions that may differ.
    pub(crate) fn update(
        &self,
        key: &[u8],
        old: &[u8],
        new: &[u8],
        assigned: impl Fn(usize) -> bool,
    ) -> Result<bool> {
        let layout = self.table.layout();
        let differs = |position| assigned(position) && layout.get(old, position) != layout.get(new, position);
        let changes = |index: &&Index| index.positions().any(differs);
        if changes(&self.table.clustered()) {
            return Ok(self.delete(key, old)? && self.insert_checked(new).map(|()| true)?);
        }
        let changed = self.table.indexes[1..].iter().filter(changes);
        let strength =
            if changed.clone().any(Index::is_unique) { Strength::Update } else { Strength::NoKeyUpdate };
        if !self.statement.change(self.table.clustered().partition, key, Some(new), strength)? {
            return Ok(false);
        }
        for index in changed {
            self.remove_entry(index, key, old)?;
            self.add_entry(index, key, new)?;
        }
        Ok(true)
    }
}
