//! A chunk with the marks that say which of its rows a snapshot sees.
//!
//! `dead` is the newest state. `recent` remembers when rows came and went, for as long as some
//! snapshot may be older than that, and a reader undoes the events that lie after its snapshot.

use std::sync::{Arc, OnceLock};

use twill_types::PartitionId;

use crate::manifest::SavedFile;
use crate::{Bits, Chunk};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Event {
    pub(crate) timestamp: u64,
    pub(crate) row: u32,
    pub(crate) is_birth: bool,
}

#[derive(Clone)]
pub(crate) struct Piece {
    pub(crate) chunk: Arc<Chunk>,
    pub(crate) dead: Arc<Bits>,
    pub(crate) dead_rows: usize,
    pub(crate) recent: Vec<Event>,
    /// No event in `recent` is later.
    newest: u64,
    pub(crate) file: Arc<OnceLock<SavedFile>>,
}

/// A chunk as one snapshot sees it.
#[derive(Clone, Debug)]
pub struct VisibleChunk {
    pub partition: PartitionId,
    pub chunk: Arc<Chunk>,
    pub hidden: Option<Arc<Bits>>,
}

impl Piece {
    pub(crate) fn new(chunk: Chunk) -> Self {
        let dead = Arc::new(Bits::new(chunk.rows()));
        Self {
            chunk: Arc::new(chunk),
            dead,
            dead_rows: 0,
            recent: Vec::new(),
            newest: 0,
            file: Arc::default(),
        }
    }

    pub(crate) fn live_rows(&self) -> usize {
        self.chunk.rows() - self.dead_rows
    }

    pub(crate) fn note(&mut self, event: Event) {
        self.newest = self.newest.max(event.timestamp);
        self.recent.push(event);
    }

    pub(crate) fn mark_dead(&mut self, row: usize) {
        Arc::make_mut(&mut self.dead).set(row, true);
        self.dead_rows += 1;
    }

    /// Ends the live row of each key, if it is here. The keys are sorted.
    pub(crate) fn delete(&mut self, keys: &[(&[u8], u64)], horizon: u64) {
        for (row, timestamp) in rows_with_keys(&self.chunk, keys) {
            if !self.dead.get(row) {
                self.mark_dead(row);
                if timestamp > horizon {
                    self.note(Event { timestamp, row: row as u32, is_birth: false });
                }
            }
        }
    }

    /// Drops the events that every snapshot has seen.
    pub(crate) fn forget(&mut self, horizon: u64) {
        self.recent.retain(|event| event.timestamp > horizon);
        if self.recent.is_empty() {
            self.recent = Vec::new();
        }
    }

    pub(crate) fn at(&self, partition: PartitionId, timestamp: u64) -> VisibleChunk {
        let mut hidden = (self.dead_rows > 0).then(|| self.dead.clone());
        if self.newest > timestamp {
            let bits = Arc::make_mut(hidden.get_or_insert_with(|| self.dead.clone()));
            // Births come second, since a row may have both come and gone after the snapshot.
            for births in [false, true] {
                let later = self.recent.iter().filter(|e| e.is_birth == births && e.timestamp > timestamp);
                later.for_each(|event| bits.set(event.row as usize, births));
            }
        }
        VisibleChunk { partition, chunk: self.chunk.clone(), hidden }
    }
}

impl VisibleChunk {
    /// Hides the rows that have any of these sorted keys.
    pub(crate) fn hide(&mut self, keys: &[(&[u8], u64)]) {
        for (row, _) in rows_with_keys(&self.chunk, keys) {
            let hidden = self.hidden.get_or_insert_with(|| Arc::new(Bits::new(self.chunk.rows())));
            Arc::make_mut(hidden).set(row, true);
        }
    }
}

/// Every row, dead or alive, that has one of the sorted keys, with the number that came with the key.
fn rows_with_keys(chunk: &Chunk, keys: &[(&[u8], u64)]) -> Vec<(usize, u64)> {
    let first = keys.partition_point(|(key, _)| *key < chunk.keys.get(0));
    let (mut found, mut row) = (Vec::new(), 0);
    for &(key, number) in &keys[first..] {
        row = chunk.keys.seek(row, key);
        if row == chunk.rows() {
            break;
        }
        while row < chunk.rows() && chunk.keys.get(row) == key {
            found.push((row, number));
            row += 1;
        }
    }
    found
}
