//! Reading committed rows from any thread, outside a transaction.

use std::sync::Arc;

use twill_types::Result;

use crate::{Cursor, PartitionId, Store, Timestamp, View, Viewer, Visit};

/// Below this many landmarks a sample is taken by a scan.
const FEWEST_LANDMARKS: usize = 128;

/// Sees the commits up to its timestamp, and keeps their versions for as long as it lives.
pub struct Snapshot {
    store: Arc<Store>,
    viewer: Arc<Viewer>,
    timestamp: Timestamp,
}

impl Snapshot {
    /// Shares a timestamp that `viewer` has pinned.
    pub fn share(store: &Arc<Store>, viewer: &Arc<Viewer>, timestamp: Timestamp) -> Self {
        viewer.pin(timestamp);
        Self { store: store.clone(), viewer: viewer.clone(), timestamp }
    }

    pub fn timestamp(&self) -> Timestamp {
        self.timestamp
    }

    pub fn get(&self, partition: PartitionId, key: &[u8]) -> Result<Option<Vec<u8>>> {
        let (Some(partition), mut value) = (self.store.existing(partition), Vec::new()) else {
            return Ok(None);
        };
        let mut pending = 0;
        let exists = partition.get(key, View::at(self.timestamp), &mut value, &mut pending)?;
        self.store.await_commit(pending)?;
        self.store.relieve()?;
        Ok(exists.then_some(value))
    }

    /// Visits in order the keys from `low` up to but not including `high`, while `visit` returns
    /// true. What it reads from disk is not cached.
    pub fn scan(
        &self,
        partition: PartitionId,
        low: &[u8],
        high: Option<&[u8]>,
        visit: Visit<bool>,
    ) -> Result<()> {
        let Some(partition) = self.store.existing(partition) else { return Ok(()) };
        let mut cursor = Cursor::default();
        cursor.open(low, high, false);
        cursor.bypass_cache();
        while partition.advance(&mut cursor, View::at(self.timestamp))? {
            self.store.await_commit(cursor.pending())?;
            for (key, value) in cursor.rows() {
                if !visit(key, value)? {
                    return Ok(());
                }
            }
        }
        Ok(())
    }
}

impl Clone for Snapshot {
    fn clone(&self) -> Self {
        Self::share(&self.store, &self.viewer, self.timestamp)
    }
}

impl Drop for Snapshot {
    fn drop(&mut self) {
        self.viewer.unpin(self.timestamp);
    }
}

impl Store {
    pub fn snapshot(self: &Arc<Self>) -> Snapshot {
        let viewer = self.viewer();
        Snapshot { store: self.clone(), timestamp: self.pin(&viewer, 0), viewer }
    }

    fn landmarks(&self, partition: PartitionId) -> Vec<Box<[u8]>> {
        self.existing(partition).map(|partition| partition.landmarks.keys()).unwrap_or_default()
    }

    /// Ascending keys that cut a partition into at most `parts` ranges of about as many rows.
    pub fn split_keys(&self, partition: PartitionId, parts: usize) -> Vec<Vec<u8>> {
        let landmarks = self.landmarks(partition);
        let parts = parts.min(landmarks.len());
        (1..parts).map(|part| landmarks[part * landmarks.len() / parts].to_vec()).collect()
    }

    /// About `count` committed rows, each as likely as any other, or all if there are no more.
    /// Beyond some thousands, they come in short runs of neighbours.
    pub fn sample(self: &Arc<Self>, partition: PartitionId, count: usize) -> Result<Vec<Vec<u8>>> {
        let (snapshot, mut landmarks) = (self.snapshot(), self.landmarks(partition));
        let (mut random, mut rows) = (fastrand::Rng::with_seed(partition), Vec::new());
        if landmarks.len() < FEWEST_LANDMARKS || self.row_count(partition) / 32 <= count as u64 {
            let mut seen = 0;
            snapshot.scan(partition, &[], None, &mut |_, row| {
                seen += 1;
                if rows.len() < count {
                    rows.push(row.to_vec());
                } else if let Some(replaced) = rows.get_mut(random.usize(..seen)) {
                    row.clone_into(replaced);
                }
                Ok(true)
            })?;
            return Ok(rows);
        }
        random.shuffle(&mut landmarks);
        landmarks.truncate(count);
        landmarks.sort_unstable();
        for (place, low) in landmarks.iter().enumerate() {
            let goal = count * (place + 1) / landmarks.len();
            let high = landmarks.get(place + 1).map(|high| &**high);
            snapshot.scan(partition, low, high, &mut |_, row| {
                rows.push(row.to_vec());
                Ok(rows.len() < goal)
            })?;
        }
        Ok(rows)
    }
}
