//! The Transform: reads commits from the log and applies them to column copies.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use foldhash::HashMap;
use twill_rowstore::{Drained, Feed, Store};
use twill_types::Result;

use crate::changes::Changes;
use crate::chunk::CHUNK_BYTES;
use crate::copy::ColumnCopy;

#[derive(Default)]
pub(crate) struct Outcome {
    pub(crate) changes: u64,
    /// The partitions whose copies cannot follow the log any further, and must be built again.
    pub(crate) lost: Vec<u64>,
}

struct Target<'a> {
    copy: &'a ColumnCopy,
    through: u64,
    buffer: Changes,
    is_lost: bool,
}

impl Target<'_> {
    /// Readers cannot see a commit in part, since each waits for `through` to pass its snapshot.
    fn flush(&mut self, rows: &Store) {
        let changes = std::mem::take(&mut self.buffer);
        if changes.len() > 0 && !self.is_lost {
            // A copy built under an ADD COLUMN that was rolled back may misread later rows. No
            // scan accepts such a copy, so all that matters is to survive it.
            let apply = AssertUnwindSafe(|| self.copy.apply(&changes, rows.oldest_snapshot()));
            self.is_lost = catch_unwind(apply).is_err();
        }
    }
}

/// Brings the copies up to date with every snapshot that was taken before the call.
pub(crate) fn catch_up(rows: &Store, feed: &mut Feed, copies: &[Arc<ColumnCopy>]) -> Outcome {
    let mut targets: HashMap<_, _> = copies
        .iter()
        .map(|copy| {
            (
                copy.partition,
                Target { copy, through: copy.through(), buffer: Changes::default(), is_lost: false },
            )
        })
        .collect();
    let wanted: foldhash::HashSet<_> = targets.keys().copied().collect();
    let mut outcome = Outcome::default();
    let drained: Result<_> = feed.drain(&|partition| wanted.contains(&partition), &mut |change| {
        if let Some(target) = targets.get_mut(&change.partition)
            && change.timestamp > target.through
        {
            target.is_lost |= change.row.is_some_and(|row| !target.copy.can_hold(row));
            target.buffer.push(change.timestamp, change.key, change.row);
            outcome.changes += 1;
            if target.buffer.bytes() >= CHUNK_BYTES {
                target.flush(rows);
            }
        }
        Ok(())
    });
    for (partition, mut target) in targets {
        target.flush(rows);
        match drained {
            Ok(Drained::Through(timestamp)) if !target.is_lost => target.copy.advance(timestamp),
            _ => outcome.lost.push(partition),
        }
    }
    outcome
}
