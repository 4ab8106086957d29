//! What a serializable transaction has read.
//!
//! If none of it has changed when the transaction draws its timestamp, it could as well have run
//! entirely at that instant. So writers are serialized in timestamp order, and a transaction that
//! only reads sees a prefix of that order and needs no check.

use foldhash::HashSet;
use twill_rowstore::{PartitionId, Timestamp};
use twill_types::Result;

use crate::client::Seat;

/// After this many, a read counts as one of its whole partition.
const MOST_RANGES: usize = 1 << 16;

#[derive(Default)]
pub struct Reads {
    ranges: Vec<KeyRange>,
    whole: HashSet<PartitionId>,
}

struct KeyRange {
    partition: PartitionId,
    low: Vec<u8>,
    high: Option<Vec<u8>>,
}

fn successor(key: &[u8]) -> Vec<u8> {
    [key, &[0]].concat()
}

impl Reads {
    pub fn note_whole(&mut self, partition: PartitionId) {
        self.whole.insert(partition);
    }

    pub fn note_key(&mut self, partition: PartitionId, key: &[u8]) {
        self.note_range(partition, key, Some(&successor(key)));
    }

    /// Returns a ticket for [`Self::stop_at`].
    pub fn note_range(&mut self, partition: PartitionId, low: &[u8], high: Option<&[u8]>) -> Option<usize> {
        if self.ranges.len() >= MOST_RANGES {
            self.note_whole(partition);
            return None;
        }
        self.ranges.push(KeyRange { partition, low: low.to_vec(), high: high.map(<[u8]>::to_vec) });
        Some(self.ranges.len() - 1)
    }

    /// The scan went no further than `last`.
    pub fn stop_at(&mut self, ticket: usize, last: &[u8], reverse: bool) {
        match self.ranges.get_mut(ticket) {
            Some(range) if reverse => range.low = last.to_vec(),
            Some(range) => range.high = Some(successor(last)),
            None => {}
        }
    }

    pub fn covers(&self, partition: PartitionId, key: &[u8]) -> bool {
        let holds = |range: &KeyRange| {
            range.partition == partition
                && *range.low <= *key
                && range.high.as_deref().is_none_or(|high| key < high)
        };
        self.whole.contains(&partition) || self.ranges.iter().any(holds)
    }

    pub(crate) fn changed_since(&self, seat: &Seat, snapshot: Timestamp) -> Result<bool> {
        if self.whole.iter().any(|&partition| seat.store().last_commit(partition) > snapshot) {
            return Ok(true);
        }
        for KeyRange { partition, low, high } in &self.ranges {
            if let Some(partition) = seat.partition(*partition)
                && partition.changed_since(snapshot, low, high.as_deref())?
            {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
