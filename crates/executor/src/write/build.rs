//! Fills a new index from a table's rows. Entries go in as sorted runs, so that pages fill in order
//! and the memory taken does not depend on the size of the table.

use twill_catalog::{Index, Table};
use twill_functions::Environment;
use twill_txn::Statement;
use twill_types::{Error, PartitionId, Result, error};

use super::{Encoded, Entry, Locator, Stored, TableWriter};
use crate::row::SortKeys;

/// Gathers entries for the secondary index at a place in [`Table::indexes`].
pub struct IndexLoader {
    place: usize,
    keys: SortKeys,
    values: SortKeys,
    targets: Vec<Target>,
}

struct Target {
    row_partition: PartitionId,
    partition: PartitionId,
    is_unique: bool,
}

pub struct SortedRun {
    entries: IndexLoader,
    order: Vec<usize>,
}

/// The caller keeps writers out, and gives a statement at the latest snapshot.
pub fn build_index(
    statement: &Statement,
    table: &Table,
    place: usize,
    environment: &Environment,
) -> Result<()> {
    let (writer, mut loader) = (TableWriter::new(statement, table, environment), IndexLoader::new(place));
    let write = |run: SortedRun| run.write(&writer, &run.order);
    for partition in table.row_partitions() {
        statement.scan_all(partition, &mut |key, row| {
            loader.push(&writer, key, row)?;
            if loader.bytes() < statement.store().memory_bytes() / 4 {
                Ok(())
            } else {
                write(loader.take_run())
            }
        })?;
    }
    write(loader.take_run())
}

impl IndexLoader {
    pub fn new(place: usize) -> Self {
        Self { place, keys: SortKeys::default(), values: SortKeys::default(), targets: Vec::new() }
    }

    pub fn push(&mut self, writer: &TableWriter, key: &[u8], row: &[u8]) -> Result<()> {
        let index = &writer.table.indexes[self.place];
        if !writer.has_entry(index, row)? {
            return Ok(());
        }
        let mut address = writer.statement.scratch();
        let home = writer.route(writer.table.partitioning(), key, row, &mut address)?;
        for &row_partition in writer.copies(&home) {
            if index.method.is_ordered() {
                let stored = Stored { at: Locator { partition: row_partition, key }, address: &address, row };
                let Encoded { partition, key, value, is_unique } = writer.encode_entry(self.place, stored)?;
                self.add(&key, &value, Target { row_partition, partition, is_unique });
            } else {
                let partition = index.partition_for(row_partition);
                for key in writer.term_keys(index, key, row)? {
                    self.add(&key, &[], Target { row_partition, partition, is_unique: false });
                }
            }
        }
        Ok(())
    }

    fn add(&mut self, key: &[u8], value: &[u8], target: Target) {
        for (list, bytes) in [(&mut self.keys, key), (&mut self.values, value)] {
            list.bytes.extend_from_slice(bytes);
            list.finish_key();
        }
        self.targets.push(target);
    }

    pub fn bytes(&self) -> usize {
        self.keys.footprint() + self.values.footprint()
    }

    pub fn take_run(&mut self) -> SortedRun {
        let entries = std::mem::replace(self, Self::new(self.place));
        let mut order: Vec<_> = entries.keys.order().collect();
        order.sort_by_key(|number| entries.targets[*number].partition);
        SortedRun { entries, order }
    }
}

impl SortedRun {
    /// Cuts it into parts of about this size, each for [`Self::write`].
    pub fn batches(&self, bytes: usize) -> impl Iterator<Item = &[usize]> {
        self.order.chunks((bytes * self.order.len() / self.entries.bytes().max(1)).max(1))
    }

    pub fn write(&self, writer: &TableWriter, batch: &[usize]) -> Result<()> {
        let IndexLoader { place, keys, values, targets } = &self.entries;
        let (statement, index, mut row) = (writer.statement, &writer.table.indexes[*place], Vec::new());
        for &number in batch {
            statement.interrupt().check()?;
            let (key, value, target) = (keys.get(number), values.get(number), &targets[number]);
            let fetch = |row: &mut Vec<u8>| {
                statement.get(target.row_partition, Entry::decode(index, value)?.key, row)
            };
            if !target.is_unique {
                statement.replace(target.partition, key, None, Some(value))?;
                continue;
            }
            if writer.table.facts(*place).is_checked_everywhere {
                fetch(&mut row)?;
            }
            if !writer.add_unique(*place, target.partition, (key, value), &row)? {
                // While writers go on, the row may have gone since.
                let is_there = fetch(&mut row)?;
                return Err(writer.duplicated(index, is_there.then_some(&row)));
            }
        }
        Ok(())
    }
}

impl TableWriter<'_> {
    pub fn duplicated(&self, index: &Index, row: Option<&[u8]>) -> Error {
        let key = row.map(|row| format!("Key {}", self.describe_entry(index, row)));
        error!(UNIQUE_VIOLATION, "could not create unique index \"{}\"", index.name)
            .detail(format!("{} is duplicated.", key.as_deref().unwrap_or("A key")))
            .table(&self.table.name)
            .constraint(&index.name)
    }
}
