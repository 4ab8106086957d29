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

use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use twill_types::{Error, Result, ShardId};

use crate::base::remove_former_tenants;
use crate::manifest::{self, Manifest, SavedPartition};
use crate::shard::Shard;
use crate::{FeedPosition, Store, Timestamp};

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
        let is_short_of_memory = self.pool.wants_checkpoint.swap(false, Relaxed);
        let due = self.shards.iter().filter(|shard| is_short_of_memory || shard.has_news());
        // A shard that fails must not keep the others from freeing memory.
        let results: Vec<_> = due.map(|shard| self.checkpoint_shard(shard)).collect();
        results.into_iter().collect::<Result<()>>()?;
        self.checkpoints.fetch_add(1, Relaxed);
        Ok(())
    }

    fn checkpoint_shard(&self, shard: &Shard) -> Result<()> {
        let had_former_tenants = shard.has_former_tenants.swap(false, SeqCst);
        self.write_checkpoint(shard, had_former_tenants)
            .inspect_err(|_| shard.has_former_tenants.store(true, SeqCst))
    }

    fn write_checkpoint(&self, shard: &Shard, had_former_tenants: bool) -> Result<()> {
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
        self.save(
            shard,
            &partitions.iter().map(|(partition, _)| &**partition).collect::<Vec<_>>(),
            position.next,
        )?;
        let mut manifest = Manifest { position, clock, partitions: Vec::new() };
        for (partition, counts) in partitions {
            let (folder, moved_in) =
                partition.base().map(|base| (base.tree.folder_name(), base.moved_in)).unwrap_or_default();
            if !partition.is_dropped() {
                let (landmark_bits, landmarks) =
                    (partition.landmarks.extra_bits(), partition.landmarks.keys());
                manifest.partitions.push(SavedPartition {
                    folder,
                    moved_in,
                    landmark_bits,
                    landmarks,
                    ..counts
                });
            }
        }
        manifest::sync_folder(&shard.folder.join("base"))?;
        manifest.write(&shard.folder.join("manifest"))?;
        shard.unsaved_bytes.fetch_sub(unsaved_bytes, Relaxed);
        shard.checkpointed.store(position.next, Relaxed);
        shard.tidy_common_tree(&manifest, had_former_tenants)?;
        shard.remove_unlisted_bases(&manifest)?;
        shard.trim_log(position, self.options.retained_log_bytes)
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
    fn tidy_common_tree(&self, manifest: &Manifest, had_former_tenants: bool) -> Result<()> {
        let tenants = || {
            manifest
                .partitions
                .iter()
                .filter(|saved| saved.moved_in != 0)
                .map(|saved| (saved.id, saved.moved_in))
        };
        // With no tenant its folder is unlisted, and goes whole.
        self.common_tree.lock().take_if(|_| tenants().next().is_none());
        let tree = self.common_tree.lock().clone().filter(|_| had_former_tenants);
        tree.map_or(Ok(()), |tree| remove_former_tenants(&tree, tenants()))
    }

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
