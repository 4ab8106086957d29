//! Opens a data folder: takes its lock, opens the bases that the manifest lists, and replays the log.

use std::fs::{self, File, TryLockError};
use std::io::ErrorKind::{InvalidInput, PermissionDenied, ReadOnlyFilesystem};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;
use twill_log::{Disk, Folder, Log};
use twill_types::{Error, Result, error};

use crate::base::{Base, Shared};
use crate::buffer::Pool;
use crate::feed::{Event, Replay};
use crate::manifest::{self, Manifest};
use crate::redo::Record;
use crate::{FeedPosition, Options, Partition, Store};

impl Store {
    /// Creates the folder if need be, and starts the background threads.
    pub fn open(folder: &Path, options: Options) -> Result<Arc<Self>> {
        let store = Self::open_on(folder, Arc::new(Folder(folder.join("log"))), options)?;
        store.start_background()?;
        Ok(store)
    }

    /// Keeps the log on the given disk and starts no threads, so that a test decides what happens when.
    pub fn open_on(folder: &Path, log_disk: Arc<dyn Disk>, options: Options) -> Result<Arc<Self>> {
        for path in [folder.join("log"), folder.join("base")] {
            fs::create_dir_all(&path).map_err(|error| Error::io(&path, &error))?;
        }
        let lock = lock_folder(folder)?;
        let found = Manifest::read(&folder.join("manifest"))?;
        let is_new = found.is_none();
        // An earlier run may have ended between replacing the manifest and syncing its name.
        manifest::sync_folder(folder)?;
        let manifest = found.unwrap_or_default();
        // The log is made first and the manifest next, so anything else means that one was lost.
        if !is_new && log_disk.list().is_ok_and(|names| names.is_empty()) {
            return Err(manifest::damaged(&log_disk.path("")));
        }
        if is_new && fs::read_dir(folder.join("base")).is_ok_and(|mut bases| bases.next().is_some()) {
            return Err(manifest::damaged(&folder.join("manifest")));
        }
        let pin = manifest::read_file(&folder.join("pin"))?;
        let cache_bytes = options.memory_bytes / 16;
        let mut store = Self {
            log: Log::open(log_disk, manifest.position.start, options.segment_bytes)?,
            pool: Pool::new(options.memory_bytes - cache_bytes, folder.join("swap"))?,
            shared: Shared::new(cache_bytes),
            folder: folder.to_owned(),
            options,
            opened_at: 0,
            _lock: lock,
            partitions: Default::default(),
            streams: Mutex::default(),
            log_holds: Mutex::default(),
            pin: Mutex::new(pin.and_then(|bytes| bytes.try_into().ok()).map(FeedPosition::from_bytes)),
            hand: Mutex::default(),
            collector: Mutex::default(),
            checkpointing: Mutex::default(),
            unsaved_bytes: 0.into(),
            checkpointed: manifest.position.next.into(),
            checkpoints: 0.into(),
            threads: Mutex::default(),
            stopping: false.into(),
        };
        if is_new {
            sync_ancestors(folder)?;
            manifest.write(&folder.join("manifest"))?;
        }
        store.remove_unlisted_bases(&manifest)?;
        let position = manifest.position;
        store.restore(manifest)?;
        store.replay(position)?;
        store.opened_at = store.now();
        Record::Start.append(&store, |_| 0)?;
        Ok(Arc::new(store))
    }

    fn restore(&self, manifest: Manifest) -> Result<()> {
        self.pool.clock.recover(manifest.clock);
        for saved in manifest.partitions {
            let path = self.folder.join("base").join(&saved.folder);
            let base = (!saved.folder.is_empty()).then(|| Base::reopen(path, &self.shared)).transpose()?;
            let partition = Partition::new(saved.id, self.pool.clone(), base);
            partition.count(saved.last_commit, saved.rows as i64, saved.changes);
            partition.landmarks.restore(saved.landmark_bits, saved.landmarks);
            self.partitions.write().insert(saved.id, partition);
        }
        Ok(())
    }

    fn replay(&self, from: FeedPosition) -> Result<()> {
        let mut replay = Replay::new(&self.log, from);
        replay.run(&self.log, |event| match event {
            Event::Change(timestamp, change) => {
                let partition = self.partition(change.partition);
                partition.count(timestamp, change.growth, 1);
                partition.redo(change.key, change.value)?;
                self.relieve()
            }
            Event::Drop(partition) => {
                self.discard(partition);
                Ok(())
            }
        })?;
        self.pool.clock.recover(replay.last_commit);
        self.unsaved_bytes.store(self.log.durable().saturating_sub(from.start), Relaxed);
        Ok(())
    }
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
