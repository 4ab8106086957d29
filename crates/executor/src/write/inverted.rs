//! The entries of an inverted index: one for each distinct term of each column of a row.
//!
//! ```text
//! | the column's place: u8 | the term, as a key's bytes | the row's key |   with an empty value
//! ```
//!
//! So the rows under one term are a run of keys, in the order of the table.

use twill_catalog::Index;
use twill_types::{Result, key};

use super::{Locator, TableWriter};

/// What the keys of a term's entries start with.
pub(crate) fn term_prefix(column: usize, term: &[u8]) -> Vec<u8> {
    let mut prefix = vec![column as u8];
    key::encode_bytes(term, &mut prefix);
    prefix
}

impl TableWriter<'_> {
    /// Sorted. There are none for a method that keeps no entries.
    pub(super) fn term_keys(&self, index: &Index, row_key: &[u8], row: &[u8]) -> Result<Vec<Vec<u8>>> {
        let mut keys = Vec::new();
        for (column, position) in index.positions().enumerate() {
            if let Some(class) = index.term_class(self.table, column)
                && self.has_entry(index, row)?
            {
                let terms = class.terms(&self.indexed_value(index, position, row)?);
                keys.extend(terms.iter().map(|term| [&term_prefix(column, term), row_key].concat()));
            }
        }
        keys.sort_unstable();
        keys.dedup();
        Ok(keys)
    }

    /// Writes only the entries in which two versions of a row differ.
    pub(super) fn refile(&self, place: usize, at: Locator, versions: [Option<&[u8]>; 2]) -> Result<()> {
        let index = &self.table.indexes[place];
        let partition = index.partition_for(at.partition);
        if !self.touches(partition) {
            return Ok(());
        }
        let [old, new] =
            versions.map(|row| row.map_or(Ok(Vec::new()), |row| self.term_keys(index, at.key, row)));
        let (old, new) = (old?, new?);
        for key in old.iter().filter(|key| new.binary_search(key).is_err()) {
            self.statement.replace(partition, key, Some(&[]), None)?;
        }
        for key in new.iter().filter(|key| old.binary_search(key).is_err()) {
            self.statement.replace(partition, key, None, Some(&[]))?;
        }
        Ok(())
    }
}
