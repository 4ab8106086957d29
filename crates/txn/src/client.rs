//! What all transactions share, and what those of one connection share. Whatever a statement needs
//! often is kept by connection, so that connections do not write to the same memory.

use std::cell::{Cell, RefCell};
use std::ops::{Deref, DerefMut};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use foldhash::HashMap;
use parking_lot::Mutex;
use twill_rowstore::{Cursor, Partition, PartitionId, Store, Viewer};
use twill_types::{Interrupt, Result};

use crate::claims::Claims;
use crate::table_locks::{Holdings, TableLocks};
use crate::transaction::Books;
use crate::waits::WaitGraph;
use crate::{Isolation, Transaction};

const MOST_CACHED_PARTITIONS: usize = 1 << 16;
const SERIALS: usize = 64;
const MOST_SPARE_BUFFERS: usize = 16;
const LARGEST_SPARE_BYTES: usize = 16 << 10;

/// Behind an `Rc`, so that using it does not touch the count that all connections share.
pub(crate) type LocalPartition = Rc<Arc<Partition>>;

#[derive(Default)]
#[repr(align(64))]
struct Serial(AtomicU64);

pub struct Manager {
    pub(crate) store: Arc<Store>,
    pub(crate) table_locks: TableLocks,
    pub(crate) waits: WaitGraph,
    pub(crate) claims: Claims,
    /// Held by a serializable transaction from the check of its reads until it has its timestamp.
    pub(crate) validating: Mutex<()>,
    pub(crate) restarts: AtomicU64,
    pub(crate) serialization_failures: AtomicU64,
    clients: AtomicU64,
    serials: [Serial; SERIALS],
}

impl Manager {
    pub fn new(store: Arc<Store>) -> Arc<Self> {
        Arc::new(Self {
            store,
            table_locks: TableLocks::default(),
            waits: WaitGraph::default(),
            claims: Claims::default(),
            validating: Mutex::default(),
            restarts: 0.into(),
            serialization_failures: 0.into(),
            clients: 0.into(),
            serials: std::array::from_fn(|_| Serial::default()),
        })
    }

    pub fn store(&self) -> &Arc<Store> {
        &self.store
    }

    /// Ascends for each table, from 0 at each start. Tables share counters, so there are gaps.
    pub(crate) fn next_serial(&self, table: u64) -> u64 {
        self.serials[table as usize % SERIALS].0.fetch_add(1, Relaxed)
    }

    /// The counters since the start. The store has its own.
    pub fn metrics(&self) -> Vec<(&'static str, u64)> {
        vec![
            ("deadlocks", self.waits.deadlocks.load(Relaxed)),
            ("lock_waits", self.waits.waits.load(Relaxed)),
            ("serialization_failures", self.serialization_failures.load(Relaxed)),
            ("statement_restarts", self.restarts.load(Relaxed)),
        ]
    }
}

/// One connection. It can have several transactions open, but waits for one thing at a time.
#[derive(Clone)]
pub struct Client(pub(crate) Rc<Seat>);

pub(crate) struct Seat {
    pub id: u64,
    pub manager: Arc<Manager>,
    pub interrupt: Arc<Interrupt>,
    pub lock_timeout: Cell<Option<Duration>>,
    pub viewer: Arc<Viewer>,
    pub holdings: Arc<Holdings>,
    partitions: RefCell<HashMap<PartitionId, LocalPartition>>,
    pub spare_books: Cell<Option<Box<Books>>>,
    spare_cursors: RefCell<Vec<Cursor>>,
    spare_buffers: RefCell<Vec<Vec<u8>>>,
}

impl Client {
    pub fn new(manager: Arc<Manager>, interrupt: Arc<Interrupt>) -> Self {
        let id = manager.clients.fetch_add(1, Relaxed);
        let (viewer, holdings) = (manager.store.viewer(), manager.table_locks.enroll());
        Self(Seat::new(id, manager, interrupt, viewer, holdings))
    }

    pub fn id(&self) -> u64 {
        self.0.id
    }

    pub fn set_lock_timeout(&self, timeout: Option<Duration>) {
        self.0.lock_timeout.set(timeout);
    }

    pub fn begin(&self, isolation: Isolation) -> Transaction {
        Transaction::begin(self.0.clone(), isolation)
    }
}

impl Seat {
    pub fn new(
        id: u64,
        manager: Arc<Manager>,
        interrupt: Arc<Interrupt>,
        viewer: Arc<Viewer>,
        holdings: Arc<Holdings>,
    ) -> Rc<Self> {
        Rc::new(Self {
            id,
            manager,
            interrupt,
            viewer,
            holdings,
            lock_timeout: Cell::default(),
            partitions: RefCell::default(),
            spare_books: Cell::default(),
            spare_cursors: RefCell::default(),
            spare_buffers: RefCell::default(),
        })
    }

    #[inline]
    pub fn cursor(&self) -> Cursor {
        self.spare_cursors.borrow_mut().pop().unwrap_or_default()
    }

    #[inline]
    pub fn put_back(&self, mut cursor: Cursor) {
        let mut spares = self.spare_cursors.borrow_mut();
        if spares.len() < MOST_SPARE_BUFFERS {
            cursor.close();
            spares.push(cursor);
        }
    }

    #[inline]
    pub fn store(&self) -> &Arc<Store> {
        &self.manager.store
    }

    /// Absent if nothing was ever written to it, or it was dropped.
    #[inline]
    pub fn partition(&self, id: PartitionId) -> Option<LocalPartition> {
        if let Some(partition) = self.partitions.borrow().get(&id).filter(|partition| !partition.is_dropped())
        {
            return Some(partition.clone());
        }
        self.store().existing(id).map(|partition| self.remember(partition))
    }

    pub fn create_partition(&self, id: PartitionId) -> Result<LocalPartition> {
        self.store().partition(id).map(|partition| self.remember(partition))
    }

    fn remember(&self, partition: Arc<Partition>) -> LocalPartition {
        let (mut cache, partition) = (self.partitions.borrow_mut(), Rc::new(partition));
        if cache.len() == cache.capacity() {
            let is_full = cache.len() >= MOST_CACHED_PARTITIONS;
            cache.retain(|_, cached| !is_full && !cached.is_dropped());
            let kept = cache.len();
            cache.reserve(kept);
        }
        cache.insert(partition.id(), partition.clone());
        partition
    }

    #[inline]
    pub fn scratch(&self) -> Scratch<'_> {
        Scratch { bytes: self.spare_buffers.borrow_mut().pop().unwrap_or_default(), seat: self }
    }
}

/// An empty buffer that goes back to its connection after use.
pub struct Scratch<'a> {
    bytes: Vec<u8>,
    seat: &'a Seat,
}

impl Deref for Scratch<'_> {
    type Target = Vec<u8>;

    #[inline]
    fn deref(&self) -> &Vec<u8> {
        &self.bytes
    }
}

impl DerefMut for Scratch<'_> {
    #[inline]
    fn deref_mut(&mut self) -> &mut Vec<u8> {
        &mut self.bytes
    }
}

impl Drop for Scratch<'_> {
    #[inline]
    fn drop(&mut self) {
        let mut spares = self.seat.spare_buffers.borrow_mut();
        if spares.len() < MOST_SPARE_BUFFERS && self.bytes.capacity() <= LARGEST_SPARE_BYTES {
            self.bytes.clear();
            spares.push(std::mem::take(&mut self.bytes));
        }
    }
}
