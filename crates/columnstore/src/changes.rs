//! Changes to one partition's rows, buffered in the order in which they were made.

use crate::Strings;

#[derive(Default)]
pub(crate) struct Changes {
    keys: Strings,
    /// Empty for a delete, which a row never is.
    rows: Strings,
    timestamps: Vec<u64>,
}

impl Changes {
    pub(crate) fn push(&mut self, timestamp: u64, key: &[u8], row: Option<&[u8]>) {
        self.keys.push(key);
        self.rows.push(row.unwrap_or_default());
        self.timestamps.push(timestamp);
    }

    pub(crate) fn len(&self) -> usize {
        self.timestamps.len()
    }

    #[inline]
    pub(crate) fn key(&self, index: usize) -> &[u8] {
        self.keys.get(index)
    }

    pub(crate) fn row(&self, index: usize) -> Option<&[u8]> {
        Some(self.rows.get(index)).filter(|row| !row.is_empty())
    }

    pub(crate) fn timestamp(&self, index: usize) -> u64 {
        self.timestamps[index]
    }

    /// The changes by key, and those to one key from first to last.
    pub(crate) fn key_order(&self) -> Vec<usize> {
        let mut order: Vec<_> = (0..self.len()).collect();
        order.sort_by_key(|&index| self.key(index));
        order
    }
}
