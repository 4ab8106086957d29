//! Rows that an operator stores: a list, and a set that numbers them.

use std::hash::{BuildHasher, Hash, Hasher};

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use twill_plan::{ColumnId, Flow, Frame, Sink};
use twill_types::{Result, Value};

/// The current values of some columns.
#[inline]
pub fn values<'a>(columns: &'a [ColumnId], frame: &'a Frame) -> impl Iterator<Item = &'a Value> + Clone {
    columns.iter().map(|&column| &frame.columns[column])
}

/// Rows of one width, end to end.
#[derive(Default)]
pub struct Rows {
    values: Vec<Value>,
    width: usize,
    count: usize,
}

impl Rows {
    pub fn len(&self) -> usize {
        self.count
    }

    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    #[inline]
    pub fn push(&mut self, row: impl IntoIterator<Item = Value>) {
        let before = self.values.len();
        self.values.extend(row);
        (self.width, self.count) = (self.values.len() - before, self.count + 1);
    }

    #[inline]
    pub fn get(&self, row: usize) -> &[Value] {
        &self.values[row * self.width..][..self.width]
    }

    /// Moves a row's values out.
    #[inline]
    pub fn take(&mut self, row: usize) -> impl Iterator<Item = Value> {
        self.values[row * self.width..][..self.width].iter_mut().map(std::mem::take)
    }

    #[inline]
    pub fn load(&self, row: usize, columns: &[ColumnId], frame: &mut Frame) {
        for (&column, value) in columns.iter().zip(self.get(row)) {
            frame.columns[column] = value.clone();
        }
    }

    /// Gives each row in turn to a sink.
    pub fn send(&self, columns: &[ColumnId], frame: &mut Frame, sink: Sink) -> Result<Flow> {
        for row in 0..self.count {
            self.load(row, columns, frame);
            super::emit!(sink(frame));
        }
        Ok(Flow::More)
    }

    pub fn clear(&mut self) {
        self.values.clear();
        self.count = 0;
    }
}

/// Distinct rows, numbered in order of arrival. NULL equals NULL.
#[derive(Default)]
pub struct RowSet {
    pub rows: Rows,
    /// Each row's hash and number.
    table: HashTable<(u64, usize)>,
    hasher: RandomState,
}

impl RowSet {
    #[inline]
    fn search<'a>(&self, row: impl Iterator<Item = &'a Value> + Clone) -> Result<usize, u64> {
        let mut hasher = self.hasher.build_hasher();
        row.clone().for_each(|value| value.hash(&mut hasher));
        let hash = hasher.finish();
        let is_same = |&(other, number): &(u64, usize)| {
            other == hash && row.clone().zip(self.rows.get(number)).all(|(a, b)| a == b)
        };
        self.table.find(hash, is_same).map(|&(_, number)| number).ok_or(hash)
    }

    #[inline]
    pub fn find<'a>(&self, row: impl Iterator<Item = &'a Value> + Clone) -> Option<usize> {
        self.search(row).ok()
    }

    /// The row's number, and whether it is new.
    #[inline]
    pub fn insert<'a>(&mut self, row: impl Iterator<Item = &'a Value> + Clone) -> (usize, bool) {
        match self.search(row.clone()) {
            Ok(number) => (number, false),
            Err(hash) => {
                self.table.insert_unique(hash, (hash, self.rows.len()), |&(hash, _)| hash);
                self.rows.push(row.cloned());
                (self.rows.len() - 1, true)
            }
        }
    }
}
