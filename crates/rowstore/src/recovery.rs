//! Opens a data folder: takes its lock, and recovers its shards side by side.
//!
//! Each shard opens the bases that its manifest lists and replays its log. A stream that is then still
//! open commits if another shard has a decision for it, and has aborted if not. The outcome is made
//! durable before the shard's `Start` record, so a crash during recovery changes nothing.
//!
//! The folder's own manifest counts the shards. It is raised only once the new ones are complete.

use std::fs::{self, File, TryLockError};
use std::io::ErrorKind::{InvalidInput, PermissionDenied, ReadOnlyFilesystem};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::thread;

use parking_lot::Mutex;
use twill_log::{Disk, Folder, Log};
use twill_types::{Error, MAX_SHARDS, Result, ShardId, bail, error};

use crate::base::Base;
use crate::buffer::Pool;
use crate::codec::{Input, put_number};
use crate::feed::{Event, Replay};
use crate::manifest::{self, Manifest};
use crate::record::{Prepared, Record};
use crate::shard::Shard;
use crate::tree::{Shared, Tree};
use crate::{FeedPosition, Options, Partition, Store, Timestamp};

type LogDisks<'a> = &'a (dyn Fn(ShardId) -> Arc<dyn Disk> + Sync);
type Decisions = Vec<(Timestamp, Prepared)>;

impl Store {
    /// Creates the folder if need be, and starts the background threads.
    pub fn open(folder: &Path, options: Options) -> Result<Arc<Self>> {
        let cores = thread::available_parallelism().map_or(1, usize::from);
        let store = Self::open_with(
            folder,
            &|shard| Arc::new(Folder(shard_folder(folder, shard).join("log"))),
            options,
            cores,
        )?;
        store.start_background()?;
        Ok(store)
    }

    /// Keeps the logs on the given disks and starts no threads, so that a test decides what happens when.
    pub fn open_on(folder: &Path, log_disks: LogDisks, options: Options) -> Result<Arc<Self>> {
        Self::open_with(folder, log_disks, options, 1)
    }

    fn open_with(folder: &Path, log_disks: LogDisks, options: Options, threads: usize) -> Result<Arc<Self>> {
        fs::create_dir_all(folder).map_err(|error| Error::io(folder, &error))?;
        let lock = lock_folder(folder)?;
        let (existing, count) = count_shards(folder, options.shards)?;
        let cache_bytes = options.memory_bytes / 16;
        let pool = Pool::new(options.memory_bytes - cache_bytes, folder.join("swap"))?;
        let shared = Shared::new(cache_bytes);
        let opened = in_parallel(count, threads, |id| {
            let (shard, manifest) =
                Shard::open(id, shard_folder(folder, id), log_disks(id), id < existing, &options)?;
            let position = manifest.position;
            shard.restore(manifest, &pool, &shared)?;
            Ok((shard, position))
        })?;
        if count > existing {
            manifest::sync_folder(folder)?;
            write_shard_count(folder, count)?;
        }
        let (shards, positions): (Vec<_>, Vec<_>) = opened.into_iter().unzip();
        let mut store = Self {
            shards: shards.into(),
            pool,
            shared,
            folder: folder.to_owned(),
            options,
            opened_at: 0,
            _lock: lock,
            hand: Mutex::default(),
            collector: Mutex::default(),
            checkpointing: Mutex::default(),
            failure: Default::default(),
            checkpoints: 0.into(),
            threads: Mutex::default(),
            stopping: false.into(),
        };
        store.recover(&positions, threads)?;
        store.opened_at = store.now();
        Ok(Arc::new(store))
    }

    fn recover(&self, positions: &[FeedPosition], threads: usize) -> Result<()> {
        let replayed = in_parallel(self.shards.len(), threads, |id| {
            let mut replay = Replay::new(&self.shards[id].log, positions[id]);
            self.replay(&self.shards[id], &mut replay).map(|decisions| (replay, decisions))
        })?;
        let (mut replays, decisions): (Vec<_>, Vec<_>) = replayed.into_iter().unzip();
        let mut in_doubt: Decisions = decisions.into_iter().flatten().collect();
        if in_doubt.iter().any(|(_, prepared)| prepared.shard >= replays.len()) {
            return Err(manifest::damaged(&self.folder.join("manifest")));
        }
        in_doubt.retain(|(_, prepared)| replays[prepared.shard].is_open(prepared.stream));
        in_doubt.sort_unstable_by_key(|&(timestamp, _)| timestamp);
        for (timestamp, prepared) in in_doubt {
            let shard = &self.shards[prepared.shard];
            shard.announced.store(prepared.last_part().append(&shard.log, |_| timestamp)?.end, SeqCst);
        }
        for ((shard, replay), from) in self.shards.iter().zip(&mut replays).zip(positions) {
            self.sync_announcements(shard)?;
            self.replay(shard, replay)?;
            self.pool.clock.recover(replay.last_commit);
            shard.unsaved_bytes.store(shard.log.durable().saturating_sub(from.start), Relaxed);
            Record::Start.append(&shard.log, |_| 0)?;
        }
        Ok(())
    }

    fn replay(&self, shard: &Shard, replay: &mut Replay) -> Result<Decisions> {
        let mut decisions = Vec::new();
        replay.run(&shard.log, |event| {
            match event {
                Event::Change(timestamp, change) => {
                    let partition = self.partition(change.partition)?;
                    partition.count(change.growth, 1);
                    partition.counts.last_commit.fetch_max(timestamp, SeqCst);
                    partition.redo(change.key, change.value)?;
                    self.relieve()?;
                }
                Event::Drop(partition) => drop(shard.discard(partition)),
                Event::Decision(timestamp, prepared) => decisions.push((timestamp, prepared)),
            }
            Ok(())
        })?;
        Ok(decisions)
    }
}

impl Shard {
    fn open(
        id: ShardId,
        folder: PathBuf,
        log_disk: Arc<dyn Disk>,
        must_exist: bool,
        options: &Options,
    ) -> Result<(Self, Manifest)> {
        let found = Manifest::read(&folder.join("manifest"))?;
        let is_new = found.is_none();
        if is_new && must_exist {
            return Err(manifest::damaged(&folder.join("manifest")));
        }
        for path in [folder.join("log"), folder.join("base")] {
            fs::create_dir_all(&path).map_err(|error| Error::io(&path, &error))?;
        }
        // As for the manifest that counts the shards.
        manifest::sync_folder(&folder)?;
        // The log is made first and the manifest next, so this means that it was lost.
        if !is_new && log_disk.list().is_ok_and(|names| names.is_empty()) {
            return Err(manifest::damaged(&log_disk.path("")));
        }
        let manifest = found.unwrap_or_default();
        let pin = manifest::read_file(&folder.join("pin"))?;
        let shard = Self {
            id,
            log: Log::open(log_disk, manifest.position.start, options.segment_bytes)?,
            folder,
            partitions: Default::default(),
            common_tree: Mutex::default(),
            has_former_tenants: true.into(),
            streams: Mutex::default(),
            log_holds: Mutex::default(),
            pin: Mutex::new(pin.and_then(|bytes| bytes.try_into().ok()).map(FeedPosition::from_bytes)),
            announcing: Mutex::default(),
            announced: 0.into(),
            unsaved_bytes: 0.into(),
            checkpointed: manifest.position.next.into(),
            commits: 0.into(),
            decided: Default::default(),
        };
        if is_new {
            manifest.write(&shard.folder.join("manifest"))?;
        }
        shard.remove_unlisted_bases(&manifest)?;
        Ok((shard, manifest))
    }

    fn restore(&self, manifest: Manifest, pool: &Arc<Pool>, shared: &Shared) -> Result<()> {
        pool.clock.recover(manifest.clock);
        for saved in manifest.partitions {
            let reopen = || Tree::reopen(self.folder.join("base").join(&saved.folder), shared).map(Arc::new);
            let tree = match saved.moved_in {
                _ if saved.folder.is_empty() => None,
                0 => Some(reopen()?),
                _ => Some(self.common_tree_or(reopen)?),
            };
            let base = tree.map(|tree| Base::new(tree, saved.id, saved.moved_in));
            let partition = Partition::new(saved.id, pool.clone(), base);
            partition.count(saved.rows as i64, saved.changes);
            partition.counts.last_commit.store(saved.last_commit, SeqCst);
            partition.landmarks.restore(saved.landmark_bits, saved.landmarks);
            self.partitions.write().insert(saved.id, partition);
        }
        Ok(())
    }
}

fn shard_folder(folder: &Path, shard: ShardId) -> PathBuf {
    folder.join(format!("shard-{shard}"))
}

/// How many shards the folder has, and how many it is to have.
fn count_shards(folder: &Path, wanted: Option<usize>) -> Result<(usize, usize)> {
    if wanted.is_some_and(|wanted| !(1..=MAX_SHARDS).contains(&wanted)) {
        bail!(INVALID_PARAMETER_VALUE, "the number of shards must be from 1 to {MAX_SHARDS}");
    }
    let path = folder.join("manifest");
    // An earlier run may have ended between replacing the manifest and syncing its name.
    manifest::sync_folder(folder)?;
    let existing = match manifest::read_file(&path)? {
        Some(content) => Input(&content).number()? as usize,
        None if shard_folder(folder, 0).exists() => return Err(manifest::damaged(&path)),
        None => {
            sync_ancestors(folder)?;
            write_shard_count(folder, 0)?;
            0
        }
    };
    let count = wanted.unwrap_or(existing.max(1));
    if count < existing {
        let message = format!("the data folder \"{}\" has {existing} shards", folder.display());
        return Err(error!(INVALID_PARAMETER_VALUE, "{message}, and cannot be opened with {count}")
            .hint("Shards can be added but not removed. Leave out --shards to keep them as they are."));
    }
    Ok((existing, count))
}

fn write_shard_count(folder: &Path, count: usize) -> Result<()> {
    let mut content = Vec::new();
    put_number(&mut content, count as u64);
    manifest::write_file(&folder.join("manifest"), &content)
}

/// Calls `work` for each shard, on this thread and up to `threads` in all.
fn in_parallel<T: Send>(
    shards: usize,
    threads: usize,
    work: impl Fn(ShardId) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let (next, results) = (AtomicUsize::new(0), Mutex::new(Vec::new()));
    let take_turns = || {
        while let Some(shard) = Some(next.fetch_add(1, Relaxed)).filter(|&shard| shard < shards) {
            let result = work(shard);
            results.lock().push((shard, result));
        }
    };
    thread::scope(|scope| {
        for _ in 1..threads.min(shards) {
            // If it cannot start, the others do its share.
            let _ = thread::Builder::new().spawn_scoped(scope, take_turns);
        }
        take_turns();
    });
    let mut results = results.into_inner();
    results.sort_unstable_by_key(|&(shard, _)| shard);
    results.into_iter().map(|(_, result)| result).collect()
}

/// Any of them may be new, except those that this user cannot write to or read.
fn sync_ancestors(folder: &Path) -> Result<()> {
    let folder = folder.canonicalize().map_err(|error| Error::io(folder, &error))?;
    for path in folder.ancestors().skip(1) {
        match File::open(path).and_then(|ancestor| ancestor.sync_all()) {
            Err(error) if matches!(error.kind(), PermissionDenied | ReadOnlyFilesystem | InvalidInput) => {}
            synced => synced.map_err(|error| Error::io(path, &error))?,
        }
    }
    Ok(())
}

fn lock_folder(folder: &Path) -> Result<File> {
    let path = folder.join("lock");
    let file = File::create(&path).map_err(|error| Error::io(&path, &error))?;
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(TryLockError::Error(error)) => Err(Error::io(&path, &error)),
        Err(TryLockError::WouldBlock) => Err(error!(
            OBJECT_IN_USE,
            "another Twill server is using the data folder \"{}\"",
            folder.display()
        )
        .hint("Stop that server, or give this one another folder with --data.")),
    }
}
