//! The column copy of one partition.
//!
//! ```text
//! segments:  [a .. f] [g .. m] [n .. z]     in key order, and rewritten only by merges
//! delta:     [c .. x] [b .. p] [k]          each sorted, newest last
//! ```
//!
//! An update ends the key's live row, wherever it is, and adds a row to the delta.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Instant;

use parking_lot::Mutex;
use twill_types::row::RowLayout;

use crate::changes::Changes;
use crate::chunk::{ChunkWriter, Schema};
use crate::piece::{Event, Piece};
use crate::{Strings, VisibleChunk};

pub(crate) struct ColumnCopy {
    pub(crate) partition: u64,
    pub(crate) schema: Arc<Schema>,
    /// It is right for snapshots from this one on.
    pub(crate) valid_from: u64,
    pub(crate) restored: bool,
    /// It had every commit up to this one when it joined its present feed.
    joined_at: AtomicU64,
    /// The Transform no longer applies commits to it.
    pub(crate) is_retired: AtomicBool,
    pub(crate) pieces: Mutex<Pieces>,
    pub(crate) last_read: AtomicU64,
}

#[derive(Clone)]
pub(crate) struct Pieces {
    pub(crate) segments: Vec<Piece>,
    pub(crate) delta: Vec<Piece>,
    pub(crate) last_change: Instant,
}

/// A table's rows as one statement sees them.
#[derive(Clone, Debug)]
pub struct TableView {
    /// Partition by partition: the segments in key order, then the rest.
    pub chunks: Vec<VisibleChunk>,
    /// By column position.
    pub dictionaries: Vec<Arc<Strings>>,
}

impl Pieces {
    pub(crate) fn new(segments: Vec<Piece>, delta: Vec<Piece>) -> Self {
        Self { segments, delta, last_change: Instant::now() }
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Piece> {
        self.segments.iter().chain(&self.delta)
    }

    pub(crate) fn iter_mut(&mut self) -> impl Iterator<Item = &mut Piece> {
        self.segments.iter_mut().chain(&mut self.delta)
    }
}

impl ColumnCopy {
    pub(crate) fn new(partition: u64, schema: Arc<Schema>, pieces: Pieces, through: u64) -> Self {
        Self {
            partition,
            schema,
            valid_from: through,
            restored: false,
            joined_at: through.into(),
            is_retired: false.into(),
            pieces: Mutex::new(pieces),
            last_read: 0.into(),
        }
    }

    pub(crate) fn joined_at(&self) -> u64 {
        self.joined_at.load(Ordering::Acquire)
    }

    pub(crate) fn join_at(&self, timestamp: u64) {
        self.joined_at.fetch_max(timestamp, Ordering::AcqRel);
    }

    pub(crate) fn bytes(&self) -> usize {
        self.pieces.lock().iter().map(|piece| piece.chunk.bytes).sum()
    }

    /// Whether the schema knows all of the row's columns.
    pub(crate) fn can_hold(&self, row: &[u8]) -> bool {
        !RowLayout::holds(row, self.schema.layout.slot_count())
    }

    /// Applies committed changes. No snapshot, now or later, is older than `horizon`.
    pub(crate) fn apply(&self, changes: &Changes, horizon: u64) {
        let order = changes.key_order();
        let mut writer = ChunkWriter::new(&self.schema);
        let (mut ended, mut lifetimes) = (Vec::new(), Vec::new());
        for versions in order.chunk_by(|&a, &b| changes.key(a) == changes.key(b)) {
            ended.push((changes.key(versions[0]), changes.timestamp(versions[0])));
            for (place, &index) in versions.iter().enumerate() {
                let born = changes.timestamp(index);
                let died = versions.get(place + 1).map(|&next| changes.timestamp(next));
                if let Some(row) = changes.row(index)
                    && died.is_none_or(|died| died > born.max(horizon))
                {
                    writer.push(changes.key(index), row);
                    lifetimes.push((born, died));
                }
            }
        }
        let mut added: Vec<_> = writer.finish().into_iter().map(Piece::new).collect();
        let mut lifetimes = lifetimes.into_iter();
        for piece in &mut added {
            for (row, (born, died)) in (0..piece.chunk.rows() as u32).zip(&mut lifetimes) {
                if born > horizon {
                    piece.note(Event { timestamp: born, row, is_birth: true });
                }
                if let Some(timestamp) = died {
                    piece.mark_dead(row as usize);
                    piece.note(Event { timestamp, row, is_birth: false });
                }
            }
        }
        let mut pieces = self.pieces.lock();
        pieces.iter_mut().for_each(|piece| piece.delete(&ended, horizon));
        pieces.delta.extend(added);
        pieces.last_change = Instant::now();
    }
}
