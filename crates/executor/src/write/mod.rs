//! Changes a table's rows, and keeps its indexes in step.
//!
//! | Index                            | Key                         | Value         |
//! | -------------------------------- | --------------------------- | ------------- |
//! | the first                        | its columns, or a fresh key | the row       |
//! | unique, with no NULL in the row  | its columns                 | an [`Entry`]  |
//! | inverted                         | a term, the row's key       | nothing       |
//! | any other                        | its columns, the row's key  | an [`Entry`]  |
//!
//! So a duplicate is always a collision of keys, which the store detects, waiting if it must. An entry
//! of the last two kinds belongs to one row, whose lock covers it, and is written without a read.

mod build;
mod computed;
mod entry;
mod errors;
mod inverted;
mod route;
mod unique;

use smallvec::SmallVec;
use twill_catalog::{Home, Index, IndexKind, Table};
use twill_functions::Environment;
use twill_txn::{Scratch, Statement, Strength};
use twill_types::row::RowLayout;
use twill_types::{PartitionId, Result, Value, error};

pub use build::{IndexLoader, SortedRun, build_index};
pub(crate) use entry::{Entry, Locator, missing_row};
pub use errors::{check_constraints, describe_key, show};
pub(crate) use inverted::term_prefix;

/// The longest encoding of one index's columns.
pub const MAX_KEY_BYTES: usize = 32_000;

pub struct TableWriter<'a> {
    statement: &'a Statement,
    table: &'a Table,
    environment: &'a Environment,
    only: Option<&'a dyn Fn(PartitionId) -> bool>,
}

/// One copy of a row, with all that its index entries are made from.
#[derive(Clone, Copy)]
struct Stored<'a> {
    at: Locator<'a>,
    address: &'a [u8],
    row: &'a [u8],
}

/// A row's entry in a secondary index.
struct Encoded<'a> {
    partition: PartitionId,
    key: Scratch<'a>,
    value: Scratch<'a>,
    is_unique: bool,
}

impl<'a> TableWriter<'a> {
    pub fn new(statement: &'a Statement, table: &'a Table, environment: &'a Environment) -> Self {
        Self { statement, table, environment, only: None }
    }

    /// Makes [`Self::store`] and [`Self::erase`] leave other partitions alone. That is for filling new
    /// partitions from rows that exist, and for clearing away what led to dropped ones. Keys are then
    /// checked only within a partition.
    #[must_use]
    pub fn only_in(self, partitions: &'a dyn Fn(PartitionId) -> bool) -> Self {
        Self { only: Some(partitions), ..self }
    }

    #[inline]
    fn touches(&self, partition: PartitionId) -> bool {
        self.only.is_none_or(|only| only(partition))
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
        let has_null = match index.expressions.is_empty() {
            true => index.encode_key(self.table.layout(), row, out),
            false => self.encode_computed(index, row, out)?,
        };
        let (size, name) = (out.len() - start, self.table.name_of(index));
        if size > MAX_KEY_BYTES {
            let error = error!(
                PROGRAM_LIMIT_EXCEEDED,
                "index row size {size} exceeds maximum {MAX_KEY_BYTES} for index \"{name}\""
            );
            return Err(error
                .hint("Index a shorter value, such as a hash of this one.")
                .table(&self.table.name));
        }
        Ok(index.is_unique() && (!has_null || index.nulls_not_distinct))
    }

    #[inline]
    fn encode_entry(&self, place: usize, Stored { at, address, row }: Stored) -> Result<Encoded<'a>> {
        let (index, mut key, mut value) =
            (&self.table.indexes[place], self.statement.scratch(), self.statement.scratch());
        let (partition, address) = match &index.home {
            Home::Own(partitioning) => (self.route(partitioning, at.key, row, &mut key)?, address),
            Home::Local(_) => (index.partition_for(at.partition), &[][..]),
        };
        key.clear();
        let is_unique = self.encode_columns(index, row, &mut key)?;
        if !is_unique {
            key.extend_from_slice(at.key);
        }
        if index.is_covering() {
            let (facts, layout, mut covered) =
                (self.table.facts(place), self.table.layout(), self.statement.scratch());
            let values: SmallVec<[Value; 8]> =
                facts.covered.iter().map(|position| layout.get(row, *position)).collect();
            facts.covered_layout.encode(&values, &mut covered);
            Entry { key: at.key, address, covered: &covered }.encode(&mut value);
        } else {
            value.extend_from_slice(at.key);
        }
        Ok(Encoded { partition, key, value, is_unique })
    }

    fn add_entry(&self, place: usize, stored: Stored) -> Result<()> {
        if !self.table.indexes[place].method.is_ordered() {
            return self.refile(place, stored.at, [None, Some(stored.row)]);
        }
        if !self.has_entry(&self.table.indexes[place], stored.row)? {
            return Ok(());
        }
        let Encoded { partition, key, value, is_unique } = self.encode_entry(place, stored)?;
        match is_unique {
            _ if !self.touches(partition) => Ok(()),
            false => self.statement.replace(partition, &key, None, Some(&value)),
            true if self.add_unique(place, partition, (&key, &value), stored.row)? => Ok(()),
            true => Err(self.duplicate(&self.table.indexes[place], stored.row)),
        }
    }

    fn remove_entry(&self, place: usize, stored: Stored) -> Result<()> {
        if !self.table.indexes[place].method.is_ordered() {
            return self.refile(place, stored.at, [Some(stored.row), None]);
        }
        if !self.has_entry(&self.table.indexes[place], stored.row)? {
            return Ok(());
        }
        let Encoded { partition, key, value, .. } = self.encode_entry(place, stored)?;
        if self.touches(partition) {
            self.statement.replace(partition, &key, Some(&value), None)
        } else {
            Ok(())
        }
    }

    fn secondary_places(&self) -> std::ops::Range<usize> {
        1..self.table.indexes.len()
    }

    pub(crate) fn insert_checked(&self, row: &[u8]) -> Result<()> {
        let (clustered, mut key) = (self.table.clustered(), self.statement.scratch());
        if clustered.kind == IndexKind::Hidden {
            self.statement.fresh_key(self.table.id, &mut key);
        } else {
            self.encode_columns(clustered, row, &mut key)?;
        }
        self.store(&key, row)
    }

    /// Adds a row, and its index entries, under the key that it has.
    pub fn store(&self, key: &[u8], row: &[u8]) -> Result<()> {
        let (clustered, mut address) = (self.table.clustered(), self.statement.scratch());
        let home = self.route(self.table.partitioning(), key, row, &mut address)?;
        if !self.table.reaches(home) {
            return Err(self.outside_partition(row));
        }
        for &partition in self.copies(&home) {
            match clustered.is_unique() {
                _ if !self.touches(partition) => {}
                false => self.statement.replace(partition, key, None, Some(row))?,
                true if self.add_unique(0, partition, (key, row), row)? => {}
                true => return Err(self.duplicate(clustered, row)),
            }
            let stored = Stored { at: Locator { partition, key }, address: &address, row };
            self.secondary_places().try_for_each(|place| self.add_entry(place, stored))?;
        }
        Ok(())
    }

    /// Removes what [`Self::store`] added, whatever the snapshot. Nobody else may be writing it.
    pub fn erase(&self, key: &[u8], row: &[u8]) -> Result<()> {
        let mut address = self.statement.scratch();
        let home = self.route(self.table.partitioning(), key, row, &mut address)?;
        for &partition in self.copies(&home) {
            if self.touches(partition) {
                self.statement.replace(partition, key, Some(row), None)?;
            }
            let stored = Stored { at: Locator { partition, key }, address: &address, row };
            self.secondary_places().try_for_each(|place| self.remove_entry(place, stored))?;
        }
        Ok(())
    }

    /// Empty unless a global index needs it.
    #[inline]
    fn address(&self, key: &[u8], row: &[u8], is_needed: bool) -> Result<Scratch<'a>> {
        let mut address = self.statement.scratch();
        if is_needed {
            self.route(self.table.partitioning(), key, row, &mut address)?;
        }
        Ok(address)
    }

    /// Returns false if the statement has changed the row before, or is stale. `old` is needed only
    /// if the table has secondary indexes.
    pub(crate) fn delete(&self, at: Locator, old: &[u8]) -> Result<bool> {
        let address = self.address(at.key, old, self.table.indexes.iter().any(Index::is_global))?;
        for &partition in self.copies(&at.partition) {
            if !self.statement.change(partition, at.key, None, Strength::Update)? {
                return Ok(false);
            }
            let stored = Stored { at: Locator { partition, ..at }, address: &address, row: old };
            self.secondary_places().try_for_each(|place| self.remove_entry(place, stored))?;
        }
        Ok(true)
    }

    /// Returns false as [`Self::delete`] does. `assigned` tells the positions that may differ.
    pub(crate) fn update(
        &self,
        at: Locator,
        old: &[u8],
        new: &[u8],
        assigned: impl Fn(usize) -> bool,
    ) -> Result<bool> {
        let (table, layout) = (self.table, self.table.layout());
        let differs = |position| assigned(position) && layout.get(old, position) != layout.get(new, position);
        let is_altered = |position| {
            assigned(position) && !layout.get(old, position).is_identical(&layout.get(new, position))
        };
        let is_readdressed = table.partitioning().positions().any(is_altered);
        // If the new row has no partition, the insert says so, once the delete has shown the row to be current.
        let moves = || !self.partition_of(at.key, new).is_ok_and(|home| home == at.partition);
        if table.clustered().positions().any(differs) || (is_readdressed && moves()) {
            return Ok(self.delete(at, old)? && self.insert_checked(new).map(|()| true)?);
        }
        let (mut changed, mut strength, mut has_global) =
            (SmallVec::<[usize; 8]>::new(), Strength::NoKeyUpdate, false);
        for (place, index) in table.indexes.iter().enumerate().skip(1) {
            let is_rekeyed = index.positions().any(differs);
            if is_rekeyed && index.is_key() {
                strength = Strength::Update;
            }
            if is_rekeyed
                || (index.is_computed() && index.computed_from().any(is_altered))
                || (is_readdressed && index.is_global())
                || table.facts(place).covered.iter().copied().any(is_altered)
            {
                changed.push(place);
                has_global |= index.is_global();
            }
        }
        for &partition in self.copies(&at.partition) {
            if !self.statement.change(partition, at.key, Some(new), strength)? {
                return Ok(false);
            }
            for &place in &changed {
                let at = Locator { partition, ..at };
                if !table.indexes[place].method.is_ordered() {
                    self.refile(place, at, [Some(old), Some(new)])?;
                    continue;
                }
                self.remove_entry(
                    place,
                    Stored { at, address: &self.address(at.key, old, has_global)?, row: old },
                )?;
                self.add_entry(
                    place,
                    Stored { at, address: &self.address(at.key, new, has_global)?, row: new },
                )?;
            }
        }
        Ok(true)
    }
}
