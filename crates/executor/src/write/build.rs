//! Fills a new index from a table's rows. Entries go in as sorted runs, so that pages fill in order
//! and the memory taken does not depend on the size of the table.

use twill_catalog::{Index, Table};
use twill_functions::Environment;
use twill_txn::Statement;
use twill_types::{Error, PartitionId, Result, error};

use super::{Encoded, Entry, Locator, Stored, TableWriter, describe_key};
use crate::row::SortKeys;

#[derive(Default)]
struct SortedRun {
    keys: SortKeys,
    values: SortKeys,
    targets: Vec<Target>,
}

struct Target {
    row_partition: PartitionId,
    partition: PartitionId,
    is_unique: bool,
}

/// `place` is that of a secondary index in [`Table::indexes`]. The caller keeps writers out, and
/// gives a statement at the latest snapshot.
pub fn build_index(
    statement: &Statement,
    table: &Table,
    place: usize,
    environment: &Environment,
) -> Result<()> {
    let (writer, index) = (TableWriter::new(statement, table, environment), &table.indexes[place]);
    let (mut run, run_bytes) = (SortedRun::default(), statement.store().memory_bytes() / 4);
    for row_partition in table.partitioning().root.partitions() {
        statement.scan_all(row_partition, &mut |key, row| {
            let (at, address) =
                (Locator { partition: row_partition, key }, writer.address(key, row, index.is_global())?);
            let Encoded { partition, key, value, is_unique } =
                writer.encode_entry(place, Stored { at, address: &address, row })?;
            for (list, bytes) in [(&mut run.keys, key), (&mut run.values, value)] {
                list.bytes.extend_from_slice(&bytes);
                list.finish_key();
            }
            run.targets.push(Target { row_partition, partition, is_unique });
            if run.keys.footprint() + run.values.footprint() >= run_bytes {
                writer.add_run(place, &std::mem::take(&mut run))?;
            }
            Ok(())
        })?;
    }
    writer.add_run(place, &run)
}

impl TableWriter<'_> {
    fn add_run(&self, place: usize, run: &SortedRun) -> Result<()> {
        let (index, mut row) = (&self.table.indexes[place], Vec::new());
        for number in run.keys.order() {
            self.statement.interrupt().check()?;
            let (key, value, target) = (run.keys.get(number), run.values.get(number), &run.targets[number]);
            let fetch = |row: &mut Vec<u8>| {
                self.statement.get(target.row_partition, Entry::decode(index, value)?.key, row)
            };
            if !target.is_unique {
                self.statement.replace(target.partition, key, None, Some(value))?;
                continue;
            }
            if self.table.facts(place).is_checked_everywhere {
                fetch(&mut row)?;
            }
            if !self.add_unique(place, target.partition, (key, value), &row)? {
                return fetch(&mut row).and_then(|_| Err(self.duplicated(index, &row)));
            }
        }
        Ok(())
    }

    fn duplicated(&self, index: &Index, row: &[u8]) -> Error {
        let key = describe_key(self.table, index.positions(), row, self.environment);
        error!(UNIQUE_VIOLATION, "could not create unique index \"{}\"", index.name)
            .detail(format!("Key {key} is duplicated."))
            .table(&self.table.name)
            .constraint(&index.name)
    }
}
