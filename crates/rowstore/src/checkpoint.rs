//! Moves a shard's committed changes from the buffer to the base, and then trims its log.
//!
//! ```text
//!   log:  ... 40 41 | 42 43 44
//!         in base   ^ cut: replayed after a crash
//! ```
//!
//! A checkpoint holds no snapshot. It writes the newest durable version that it finds of each key,
//! so the base may run ahead of the cut, even by half a transaction. Replay sets whole values in
//! commit order, which puts that right. The cut counts only once the manifest names it.
//!
//! Two-phase commit adds two rules. A prepared transaction is an open stream, which holds the log back.
//! And a decision before the cut is never read again, so the other shards must have it durably first.

use std::collections::HashSet;
use std::fs;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use twill_types::{Error, Result, ShardId};

use crate::base::Base;
use crate::manifest::{self, Manifest, SavedPartition};
use crate::shard::Shard;
use crate::{FeedPosition, Partition, Store, Timestamp};

/// A run is written in one piece, and its pages can be evicted only once it is complete.
const LARGEST_RUN_BYTES: usize = 256 << 20;

impl Store {
    /// A place in a log, and a firm time that covers every commit before it. `look` runs while the
    /// log ends there.
    pub(crate) fn cut<T>(
        &self,
        shard: &Shard,
        look: impl FnOnce() -> T,
    ) -> Result<(FeedPosition, Timestamp, T)> {
        let (position, seen) = shard.log.at_end(|next| {
            let start = shard.streams.lock().first().copied().unwrap_or(next);
            (FeedPosition { next, start }, look())
        });
        let timestamp = self.pool.clock.last_drawn();
        self.sync(shard, position.next)?;
        self.await_commit(timestamp)?;
        Ok((position, timestamp, seen))
    }

    pub fn checkpoint(&self) -> Result<()> {
        let _alone = self.checkpointing.lock();
        self.pool.wants_checkpoint.store(false, Relaxed);
        // A shard that fails must not keep the others from freeing memory.
        let results: Vec<_> = self
            .shards
            .iter()
            .filter(|shard| shard.has_news())
            .map(|shard| self.checkpoint_shard(shard))
            .collect();
        results.into_iter().collect::<Result<()>>()?;
        self.checkpoints.fetch_add(1, Relaxed);
        Ok(())
    }

    fn checkpoint_shard(&self, shard: &Shard) -> Result<()> {
        let (position, clock, (unsaved_bytes, partitions)) = self.cut(shard, || {
            let counted = shard.all_partitions().into_iter().map(|partition| {
                let (id, last_commit) = (partition.id, partition.last_commit());
                let (rows, changes) =
                    (partition.counts.rows.load(Relaxed), partition.counts.changes.load(Relaxed));
                (partition, SavedPartition { id, rows, changes, last_commit, ..SavedPartition::default() })
            });
            (shard.unsaved_bytes.load(Relaxed), counted.collect::<Vec<_>>())
        })?;
        self.shards.iter().try_for_each(|other| self.sync_announcements(other))?;
        let mut manifest = Manifest { position, clock, partitions: Vec::new() };
        for (partition, counts) in partitions {
            let saved = self.save(shard, &partition, position);
            let folder = partition.base().map(|base| base.folder_name()).unwrap_or_default();
            if !partition.is_dropped() {
                saved?;
                let (landmark_bits, landmarks) =
                    (partition.landmarks.extra_bits(), partition.landmarks.keys());
                manifest.partitions.push(SavedPartition { folder, landmark_bits, landmarks, ..counts });
            }
        }
        manifest::sync_folder(&shard.folder.join("base"))?;
        manifest.write(&shard.folder.join("manifest"))?;
        shard.unsaved_bytes.fetch_sub(unsaved_bytes, Relaxed);
        shard.checkpointed.store(position.next, Relaxed);
        shard.remove_unlisted_bases(&manifest)?;
        shard.trim_log(position, self.options.retained_log_bytes)
    }

    fn save(&self, shard: &Shard, partition: &Partition, cut: FeedPosition) -> Result<()> {
        let base = || {
            partition.base().map(Ok).unwrap_or_else(|| {
                // The position keeps it apart from the folder of a dropped partition with this id.
                let path = shard.folder.join("base").join(format!("{}-{:x}", partition.id, cut.next));
                let base = Arc::new(Base::open(path, &self.shared)?);
                Ok(partition.base.write().insert(base).clone())
            })
        };
        let run_bytes = (self.pool.budget_bytes / 4).min(LARGEST_RUN_BYTES);
        let mut next = Some(Box::default());
        while let Some(low) = next {
            next = partition.save_some(low, run_bytes, base, || self.relieve())?;
            partition.base().map_or(Ok(()), |base| base.compact())?;
        }
        Ok(())
    }

    /// Keeps a shard's log from a position on, also across restarts, within
    /// [`crate::Options::retained_log_bytes`]. Each shard has one such pin.
    pub fn pin_log(&self, shard: ShardId, position: Option<FeedPosition>) -> Result<()> {
        let shard = self.shard(shard)?;
        let mut pin = shard.pin.lock();
        if *pin != position {
            let bytes = position.map(FeedPosition::to_bytes);
            manifest::write_file(&shard.folder.join("pin"), bytes.as_ref().map_or(&[], |bytes| bytes))?;
            *pin = position;
        }
        Ok(())
    }
}

impl Shard {
    /// Those are of dropped partitions, or of a checkpoint that did not finish.
    pub(crate) fn remove_unlisted_bases(&self, manifest: &Manifest) -> Result<()> {
        let listed: HashSet<&std::ffi::OsStr> =
            manifest.partitions.iter().map(|saved| saved.folder.as_ref()).collect();
        let folder = self.folder.join("base");
        let removed = fs::read_dir(&folder).and_then(|mut entries| {
            entries.try_for_each(|entry| {
                let entry = entry?;
                if listed.contains(&*entry.file_name()) { Ok(()) } else { fs::remove_dir_all(entry.path()) }
            })
        });
        removed.map_err(|error| Error::io(&folder, &error))
    }

    fn trim_log(&self, checkpoint: FeedPosition, retained_bytes: u64) -> Result<()> {
        let holds = self.log_holds.lock();
        let feeds = holds.iter().filter_map(|hold| Some(hold.upgrade()?.load(Relaxed)));
        let pin = self.pin.lock().map(|pin| pin.start);
        let within_bound = |&start: &u64| checkpoint.start.saturating_sub(start) <= retained_bytes;
        self.log.trim(feeds.chain(pin).filter(within_bound).fold(checkpoint.start, u64::min))
    }
}
