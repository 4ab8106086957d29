//! The set of column copies.
//!
//! Locks are taken in this order: one shard's follower, `registry`, a copy's pieces. Whoever holds a
//! follower is that shard's Transform. Copies are built with feeds of their own and join the shared
//! ones once they have caught up, so a build holds up nobody but those who wait for the same partitions.

use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::thread::JoinHandle;

use foldhash::{HashMap, HashSet};
use parking_lot::{Condvar, Mutex};
use twill_catalog::ObjectId;
use twill_rowstore::Store;
use twill_types::{Error, PartitionId, Result};

use crate::chunk::Schema;
use crate::copy::ColumnCopy;
use crate::maintenance;
use crate::manifest::Folder;
use crate::transform::Shard;

pub struct ColumnStore {
    pub(crate) shared: Arc<Shared>,
    maintenance: Mutex<Option<JoinHandle<()>>>,
}

#[derive(Clone, Debug)]
pub struct CopyStatus {
    pub partition: u64,
    pub table: ObjectId,
    pub rows: u64,
    pub segments: u64,
    pub delta_rows: u64,
    pub bytes: u64,
    /// It was read from saved segments, and not built from the rows.
    pub restored: bool,
}

pub(crate) struct Shared {
    pub(crate) rows: Arc<Store>,
    pub(crate) folder: Folder,
    memory_bytes: usize,
    pub(crate) shards: Vec<Shard>,
    /// Counts scans, to tell which copies were read last.
    pub(crate) reads: AtomicU64,
    pub(crate) registry: Mutex<Registry>,
    /// Signalled at each change to the registry.
    pub(crate) changed: Condvar,
    pub(crate) counters: Counters,
}

#[derive(Default)]
pub(crate) struct Registry {
    pub(crate) copies: HashMap<u64, Arc<ColumnCopy>>,
    /// Those that may have a merge ahead of them. The others cost the background thread nothing.
    pub(crate) unsettled: HashMap<PartitionId, Arc<ColumnCopy>>,
    /// What a table's copies share, by the id of its clustered index. Copies with another are out of date.
    pub(crate) schemas: HashMap<ObjectId, Weak<Schema>>,
    /// The partitions that are being built or restored.
    pub(crate) claimed: HashSet<u64>,
    pub(crate) is_restoring: bool,
    /// The manifest lists other copies than these.
    pub(crate) needs_saving: bool,
    pub(crate) is_closing: bool,
}

macro_rules! counters {
    ($($name:ident),*) => {
        #[derive(Default)]
        pub(crate) struct Counters {
            $(pub(crate) $name: AtomicU64,)*
        }

        impl Counters {
            fn list(&self) -> Vec<(&'static str, u64)> {
                vec![$((stringify!($name), self.$name.load(Relaxed))),*]
            }
        }
    };
}

counters!(
    column_builds,
    column_private_builds,
    column_restores,
    column_evictions,
    column_merges,
    column_files_written,
    column_save_failures,
    transform_changes,
    transform_runs_on_demand,
    transform_runs_on_interval,
    transform_runs_on_size
);

/// The right to make some partitions' copies.
pub(crate) struct Claim<'a>(pub(crate) &'a Shared, pub(crate) Vec<PartitionId>);

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        let mut registry = self.0.registry.lock();
        for partition in &self.1 {
            registry.claimed.remove(partition);
        }
        self.0.changed.notify_all();
    }
}

impl ColumnStore {
    /// Saved copies are read in the background, and a scan that needs one waits for it.
    pub fn open(rows: Arc<Store>, folder: &Path, memory_bytes: usize) -> Result<Arc<Self>> {
        let (opened, manifest) = Folder::open(folder)?;
        let manifest = manifest.unwrap_or_default();
        let saved = manifest.tables.iter().flat_map(|table| &table.copies);
        let claimed: HashSet<_> = saved.map(|copy| copy.partition).collect();
        let schemas: Vec<_> =
            manifest.tables.iter().map(|table| Arc::new(Schema::new(table.definition.clone()))).collect();
        let shared = Arc::new(Shared {
            shards: (0..rows.shard_count()).map(|_| Shard::default()).collect(),
            rows,
            folder: opened,
            memory_bytes,
            reads: 0.into(),
            registry: Mutex::new(Registry {
                is_restoring: !claimed.is_empty(),
                claimed,
                schemas: schemas
                    .iter()
                    .map(|schema| (schema.definition.rows, Arc::downgrade(schema)))
                    .collect(),
                ..Registry::default()
            }),
            changed: Condvar::new(),
            counters: Counters::default(),
        });
        let theirs = shared.clone();
        let thread = std::thread::Builder::new().name("transform".into());
        let thread = thread
            .spawn(move || maintenance::run(&theirs, manifest, schemas))
            .map_err(|e| Error::io(folder, &e))?;
        Ok(Arc::new(Self { shared, maintenance: Mutex::new(Some(thread)) }))
    }

    /// Those that have a copy, or will have once it is built or restored.
    pub fn partitions(&self) -> Vec<u64> {
        let registry = self.shared.registry.lock();
        registry.copies.keys().chain(&registry.claimed).copied().collect()
    }

    pub fn drop_copy(&self, partition: u64) {
        let is_unfinished = |registry: &mut Registry| registry.claimed.contains(&partition);
        self.shared.changed.wait_while(&mut self.shared.registry.lock(), is_unfinished);
        self.shared.remove(partition);
    }

    /// The state of each copy, with every commit so far applied.
    pub fn status(&self) -> Vec<CopyStatus> {
        self.shared.wait_for_restore();
        for shard in 0..self.shared.shards.len() {
            self.shared.transform(shard, &self.shared.counters.transform_runs_on_demand, |_| true);
        }
        let status = |copy: &Arc<ColumnCopy>| {
            let (bytes, pieces) = (copy.bytes() as u64, copy.pieces.lock());
            CopyStatus {
                partition: copy.partition,
                table: copy.schema.definition.table,
                rows: pieces.iter().map(|piece| piece.live_rows() as u64).sum(),
                segments: pieces.segments.len() as u64,
                delta_rows: pieces.delta.iter().map(|piece| piece.live_rows() as u64).sum(),
                bytes,
                restored: copy.restored,
            }
        };
        let mut all: Vec<_> = self.shared.copies().iter().map(status).collect();
        all.sort_by_key(|status| status.partition);
        all
    }

    pub fn metrics(&self) -> Vec<(&'static str, u64)> {
        let (mut metrics, copies) = (self.shared.counters.list(), self.shared.copies());
        metrics.push(("column_copies", copies.len() as u64));
        metrics.push(("column_bytes", copies.iter().map(|copy| copy.bytes() as u64).sum()));
        metrics
    }

    /// Saves any copy that is not saved yet, and stops the background work. Call it before closing the row store.
    pub fn shutdown(&self) {
        self.shared.registry.lock().is_closing = true;
        self.shared.changed.notify_all();
        if let Some(thread) = self.maintenance.lock().take() {
            let _ = thread.join();
        }
    }
}

impl Drop for ColumnStore {
    fn drop(&mut self) {
        self.shutdown();
    }
}

impl Shared {
    pub(crate) fn copies(&self) -> Vec<Arc<ColumnCopy>> {
        self.registry.lock().copies.values().cloned().collect()
    }

    fn wait_for_restore(&self) {
        self.changed.wait_while(&mut self.registry.lock(), |registry| registry.is_restoring);
    }

    /// Drops the copies that have gone longest unread until the rest fit in memory. Those of the table
    /// that was read last all stay, or its partitions would drive each other out.
    pub(crate) fn evict(&self) {
        let mut copies = self.copies();
        let mut bytes: usize = copies.iter().map(|copy| copy.bytes()).sum();
        if bytes <= self.memory_bytes {
            return;
        }
        copies.sort_by_cached_key(|copy| copy.last_read.load(Relaxed));
        let Some(kept) = copies.last().map(|copy| &copy.schema) else { return };
        for copy in copies.iter().filter(|copy| !Arc::ptr_eq(&copy.schema, kept)) {
            if bytes > self.memory_bytes {
                bytes = bytes.saturating_sub(copy.bytes());
                self.remove(copy.partition);
                self.counters.column_evictions.fetch_add(1, Relaxed);
            }
        }
    }
}
