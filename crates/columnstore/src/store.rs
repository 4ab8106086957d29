//! The set of column copies, and how a statement reads one.
//!
//! Locks are taken in this order: `feed`, `registry`, a copy's pieces. Whoever holds `feed` is the
//! Transform. A copy is built with a feed of its own and joins the shared one once it has caught up,
//! so a build holds up nobody but those who wait for the same table.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};
use parking_lot::{Condvar, Mutex};
use twill_catalog::{Columnar, ObjectId, Table};
use twill_rowstore::{Feed, Snapshot, Store};
use twill_types::{Error, Interrupt, Result, SqlState};

use crate::build::build_segments;
use crate::chunk::{ChunkWriter, Schema};
use crate::copy::{ColumnCopy, Pieces};
use crate::manifest::Folder;
use crate::piece::Piece;
use crate::{TableView, maintenance, transform};

const INTERRUPT_POLL: Duration = Duration::from_millis(20);

/// Calls its argument with a transaction's uncommitted rows of one table, in key order. `None` is a delete.
pub type OwnWrites<'a> = &'a dyn Fn(&mut dyn FnMut(&[u8], Option<&[u8]>) -> Result<()>) -> Result<()>;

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
    /// Present only while there are copies, since it holds the log back.
    pub(crate) feed: Mutex<Option<Feed>>,
    pub(crate) registry: Mutex<Registry>,
    /// Signalled at each change to the registry.
    pub(crate) changed: Condvar,
    pub(crate) counters: Counters,
}

#[derive(Default)]
pub(crate) struct Registry {
    pub(crate) copies: HashMap<u64, Arc<ColumnCopy>>,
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

/// The right to make one partition's copy.
pub(crate) struct Claim<'a>(pub(crate) &'a Shared, pub(crate) u64);

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        self.0.registry.lock().claimed.remove(&self.1);
        self.0.changed.notify_all();
    }
}

impl ColumnStore {
    /// Saved copies are read in the background, and a scan that needs one waits for it.
    pub fn open(rows: Arc<Store>, folder: &Path, memory_bytes: usize) -> Result<Arc<Self>> {
        let (opened, manifest) = Folder::open(folder)?;
        let claimed: HashSet<_> =
            manifest.iter().flat_map(|m| &m.copies).map(|copy| copy.partition).collect();
        let shared = Arc::new(Shared {
            rows,
            folder: opened,
            memory_bytes,
            feed: Mutex::default(),
            registry: Mutex::new(Registry {
                is_restoring: !claimed.is_empty(),
                claimed,
                ..Registry::default()
            }),
            changed: Condvar::new(),
            counters: Counters::default(),
        });
        let theirs = shared.clone();
        let thread = std::thread::Builder::new().name("transform".into());
        let thread =
            thread.spawn(move || maintenance::run(&theirs, manifest)).map_err(|e| Error::io(folder, &e))?;
        Ok(Arc::new(Self { shared, maintenance: Mutex::new(Some(thread)) }))
    }

    /// Gives the table a copy, unless it has one.
    pub fn load(&self, table: &Table, interrupt: &Interrupt) -> Result<()> {
        self.shared.copy_of(table, interrupt).map(drop)
    }

    /// The table's rows at a snapshot, as changed by the reader's own writes.
    pub fn read(
        &self,
        table: &Table,
        snapshot: &Snapshot,
        own_writes: Option<OwnWrites>,
        interrupt: &Interrupt,
    ) -> Result<TableView> {
        let copy = self.shared.copy_for_snapshot(table, snapshot, interrupt)?;
        let mut chunks = copy.visible_at(snapshot.timestamp());
        if let Some(own_writes) = own_writes {
            let (mut writer, mut keys) = (ChunkWriter::new(&copy.schema), Vec::new());
            own_writes(&mut |key, row| {
                if !chunks.is_empty() {
                    keys.push(Box::<[u8]>::from(key));
                }
                row.inspect(|row| writer.push(key, row));
                interrupt.check()
            })?;
            let keys: Vec<_> = keys.iter().map(|key| (&key[..], 0)).collect();
            chunks.iter_mut().for_each(|chunk| chunk.hide(&keys));
            chunks.extend(writer.finish().into_iter().map(|chunk| Piece::new(chunk).at(0)));
        }
        Ok(TableView { chunks, dictionaries: copy.schema.dictionaries() })
    }

    /// Those that have a copy, or will have once it is built or restored.
    pub fn partitions(&self) -> Vec<u64> {
        let registry = self.shared.registry.lock();
        registry.copies.keys().chain(&registry.claimed).copied().collect()
    }

    pub fn drop_copy(&self, partition: u64) {
        let is_unfinished = |registry: &mut Registry| registry.claimed.contains(&partition);
        self.shared.changed.wait_while(&mut self.shared.registry.lock(), is_unfinished);
        self.shared.remove(&[partition]);
    }

    /// The state of each copy, with every commit so far applied.
    pub fn status(&self) -> Vec<CopyStatus> {
        self.shared.wait_for_restore();
        self.shared.transform(&self.shared.counters.transform_runs_on_demand, |_| true);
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

    fn remove(&self, partitions: &[u64]) {
        let mut registry = self.registry.lock();
        for partition in partitions {
            if registry.copies.remove(partition).is_some() {
                registry.needs_saving = true;
                self.changed.notify_all();
            }
        }
    }

    /// Runs the Transform, if `is_due` once it is this thread's turn.
    pub(crate) fn transform(&self, trigger: &AtomicU64, is_due: impl FnOnce(&Feed) -> bool) {
        let mut slot = self.feed.lock();
        let Some(feed) = slot.as_mut().filter(|feed| is_due(feed)) else { return };
        let copies = self.copies();
        let outcome = transform::catch_up(&self.rows, feed, &copies);
        trigger.fetch_add(1, Relaxed);
        self.counters.transform_changes.fetch_add(outcome.changes, Relaxed);
        self.remove(&outcome.lost);
        if outcome.lost.len() == copies.len() {
            *slot = None;
        }
    }

    /// A copy that is right for the snapshot: the shared one if it can be, or else one for this scan alone.
    fn copy_for_snapshot(
        &self,
        table: &Table,
        snapshot: &Snapshot,
        interrupt: &Interrupt,
    ) -> Result<Arc<ColumnCopy>> {
        let partition = table.row_partitions()[0];
        // A second try builds anew a copy that the Transform has just given up.
        for _ in 0..if table.columnar == Columnar::Off { 0 } else { 2 } {
            let copy = match self.copy_of(table, interrupt) {
                // A shared copy needs the log, and reads go on after that has failed.
                Err(error) if [SqlState::IO_ERROR, SqlState::DISK_FULL].contains(&error.state) => break,
                other => other?,
            };
            if snapshot.timestamp() < copy.valid_from {
                break;
            }
            let needed = snapshot.timestamp().min(self.rows.last_commit(partition));
            if copy.through() < needed {
                self.transform(&self.counters.transform_runs_on_demand, |_| copy.through() < needed);
            }
            if copy.through() >= needed {
                *copy.last_read.lock() = Instant::now();
                return Ok(copy);
            }
        }
        self.counters.column_private_builds.fetch_add(1, Relaxed);
        self.build(table, snapshot, interrupt).map(Arc::new)
    }

    fn copy_of(&self, table: &Table, interrupt: &Interrupt) -> Result<Arc<ColumnCopy>> {
        let partition = table.row_partitions()[0];
        let mut registry = self.registry.lock();
        let _claim = loop {
            if let Some(copy) = registry.copies.get(&partition).filter(|copy| copy.schema.serves(table)) {
                return Ok(copy.clone());
            }
            if registry.claimed.insert(partition) {
                break Claim(self, partition);
            }
            interrupt.check()?;
            self.changed.wait_for(&mut registry, INTERRUPT_POLL);
        };
        drop(registry);
        self.remove(&[partition]);
        // The feed comes first, so that it has every commit that the snapshot lacks.
        let feed = self.rows.feed(0)?;
        let copy = Arc::new(self.build(table, &self.rows.snapshot(), interrupt)?);
        self.counters.column_builds.fetch_add(1, Relaxed);
        self.admit(&copy, feed);
        Ok(copy)
    }

    fn build(&self, table: &Table, snapshot: &Snapshot, interrupt: &Interrupt) -> Result<ColumnCopy> {
        let (partition, schema) = (table.row_partitions()[0], Schema::of(table));
        let valid_from = snapshot.timestamp().min(self.rows.last_commit(partition));
        let segments = build_segments(&self.rows, snapshot, partition, &schema, interrupt)?;
        let mut copy =
            ColumnCopy::new(partition, schema, Pieces::new(segments, Vec::new()), snapshot.timestamp());
        copy.valid_from = valid_from;
        Ok(copy)
    }

    /// Brings a copy up to date through its own feed, and hands it to the Transform.
    pub(crate) fn admit(&self, copy: &Arc<ColumnCopy>, mut feed: Feed) -> bool {
        let mut follow =
            || transform::catch_up(&self.rows, &mut feed, std::slice::from_ref(copy)).lost.is_empty();
        if !follow() {
            return false;
        }
        // The second round is short, and leaves the copy no further back than the shared feed.
        let mut shared_feed = self.feed.lock();
        if !follow() {
            return false;
        }
        shared_feed.get_or_insert(feed);
        let mut registry = self.registry.lock();
        registry.copies.insert(copy.partition, copy.clone());
        registry.needs_saving |= !copy.restored;
        self.changed.notify_all();
        true
    }

    /// Drops the copies that have gone longest unread, but never the last, until the rest fit in memory.
    pub(crate) fn evict(&self) {
        let mut copies = self.copies();
        let mut bytes: usize = copies.iter().map(|copy| copy.bytes()).sum();
        if bytes <= self.memory_bytes {
            return;
        }
        copies.sort_by_cached_key(|copy| *copy.last_read.lock());
        for copy in &copies[..copies.len() - 1] {
            if bytes > self.memory_bytes {
                bytes = bytes.saturating_sub(copy.bytes());
                self.remove(&[copy.partition]);
                self.counters.column_evictions.fetch_add(1, Relaxed);
            }
        }
    }
}
