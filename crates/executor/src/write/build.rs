//! Fills a new index from a table's rows. Entries go in as sorted runs, so that pages fill in order
//! and the memory taken does not depend on the size of the table.

use twill_catalog::{Index, Table};
use twill_functions::Environment;
use twill_txn::Statement;
use twill_types::{Error, Result, error};

use super::{TableWriter, describe_key};
use crate::row::SortKeys;

#[derive(Default)]
struct SortedRun {
    entries: SortKeys,
    row_keys: SortKeys,
    unique: Vec<bool>,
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
    statement.scan_all(table.clustered().partition, &mut |key, row| {
        run.unique.push(writer.encode_entry(index, key, row, &mut run.entries.bytes)?);
        run.entries.finish_key();
        run.row_keys.bytes.extend_from_slice(key);
        run.row_keys.finish_key();
        if run.entries.footprint() + run.row_keys.footprint() >= run_bytes {
            writer.add_run(index, &std::mem::take(&mut run))?;
        }
        Ok(())
    })?;
    writer.add_run(index, &run)
}

impl TableWriter<'_> {
    fn add_run(&self, index: &Index, run: &SortedRun) -> Result<()> {
        for number in run.entries.order() {
            self.statement.interrupt().check()?;
            let key = run.row_keys.get(number);
            if !self.add(index, run.entries.get(number), key, run.unique[number])? {
                let mut row = Vec::new();
                self.statement.get(self.table.clustered().partition, key, &mut row)?;
                return Err(self.duplicated(index, &row));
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
