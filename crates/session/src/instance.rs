//! The running database, which all sessions share.

use std::path::PathBuf;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicI64, AtomicU64};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use foldhash::{HashMap, HashSet};
use parking_lot::{Condvar, Mutex, RwLock};
use twill_catalog::{Access, Catalog, Database, Object, ObjectId, Role, RoleAttribute, Schema};
use twill_columnstore::ColumnStore;
use twill_executor::Executor;
use twill_rowstore::Store;
use twill_txn::{Isolation, Manager};
use twill_types::{Interrupt, PartitionId, Result, bail, error};

use crate::advice::Advice;
use crate::catalog_store::{self, FIRST_USER_ID};
use crate::jobs::{Intervals, Jobs, Load, RetiredLayouts};
use crate::sequences::Sequences;
use crate::statistics::Statistics;

/// The first role, and the name of the first database.
pub const SUPERUSER: &str = "twill";

/// How long sessions get to end before a database that they use is called busy, or the server stops.
const SESSION_EXIT_WAIT: Duration = Duration::from_secs(5);

pub struct Config {
    pub data: PathBuf,
    /// A folder for column segments, which others may use too. Without one they go in `data`.
    pub storage: Option<PathBuf>,
    /// Without it a folder keeps its count, and a new one has 1.
    pub shards: Option<usize>,
    /// For rows and column copies.
    pub memory_bytes: usize,
    /// The size of the whole process at which a statement is failed, before the system kills the server.
    pub memory_ceiling_bytes: usize,
    /// What the listeners allow, for SHOW.
    pub max_sessions: usize,
}

pub struct Instance {
    pub(crate) started: i64,
    pub(crate) max_sessions: usize,
    pub(crate) store: Arc<Store>,
    pub(crate) transactions: Arc<Manager>,
    pub(crate) columns: Arc<ColumnStore>,
    pub(crate) executor: Executor,
    pub(crate) sequences: Sequences,
    pub(crate) statistics: Statistics,
    pub(crate) advice: Advice,
    pub(crate) jobs: Jobs,
    pub(crate) intervals: Intervals,
    pub(crate) load: Load,
    pub(crate) retired: RetiredLayouts,
    catalog: RwLock<Catalog>,
    /// Lets a session see in one load that its copy of the catalog is current.
    version: AtomicU64,
    /// When each index that DDL filled was committed. An older snapshot would find it empty.
    rebuilt: RwLock<HashMap<ObjectId, u64>>,
    last_rebuilt: AtomicU64,
    sessions: Mutex<Sessions>,
    session_ended: Condvar,
}

#[derive(Default)]
struct Sessions {
    by_id: HashMap<u32, Arc<SessionHandle>>,
    last_id: u32,
    /// Databases that are being dropped.
    closed: HashSet<ObjectId>,
    stopping: bool,
}

impl Sessions {
    fn next_id(&mut self) -> u32 {
        let mut ids = (self.last_id + 1..i32::MAX as u32).chain(1..);
        self.last_id =
            ids.find(|id| !self.by_id.contains_key(id)).expect("there are fewer sessions than ids");
        self.last_id
    }
}

/// The part of a session that other threads can reach.
pub(crate) struct SessionHandle {
    pub id: u32,
    database: AtomicU64,
    /// It can change its database, and does not keep that from being dropped.
    pub is_mysql: bool,
    pub interrupt: Arc<Interrupt>,
    pub activity: crate::access::Tracker,
    /// When its statement began and when it times out, or 0.
    pub running_since: AtomicI64,
    pub deadline: AtomicI64,
    pub deadlines: crate::watchdog::Deadlines,
    pub mailbox: crate::notify::Mailbox,
    /// Wakes it if it is waiting for its client.
    pub wake: OnceLock<Box<dyn Fn() + Send + Sync>>,
}

impl SessionHandle {
    #[inline]
    pub fn database(&self) -> ObjectId {
        self.database.load(Relaxed)
    }

    pub fn set_database(&self, database: ObjectId) {
        self.database.store(database, Relaxed);
    }

    pub fn terminate(&self) {
        self.interrupt.terminate();
        self.wake.get().into_iter().for_each(|wake| wake());
    }
}

impl Instance {
    pub fn open(config: &Config) -> Result<Arc<Self>> {
        let column_bytes = config.memory_bytes / 4;
        let options = twill_rowstore::Options {
            shards: config.shards,
            memory_bytes: config.memory_bytes / 2,
            ..Default::default()
        };
        let store = Store::open(&config.data, options)?;
        let transactions = Manager::new(store.clone());
        let client = twill_txn::Client::new(transactions.clone(), Arc::default());
        let txn = client.begin(Isolation::ReadCommitted);
        let catalog = match catalog_store::load(&txn)? {
            Some(catalog) => catalog,
            None => {
                catalog_store::stamp(&txn)?;
                let mut catalog = Catalog::default();
                let roles = Role::built_in(SUPERUSER).into_iter().map(|role| Object::Role(Arc::new(role)));
                // Tools connect to the second when they create or drop another.
                let databases = [(SUPERUSER, FIRST_USER_ID - 2), ("postgres", FIRST_USER_ID - 4)];
                let databases =
                    databases.map(|(name, id)| new_database(name, Default::default(), [id, id + 1]));
                for object in roles.chain(databases.into_iter().flatten()) {
                    catalog_store::write(&txn, object.id(), Some(&object))?;
                    catalog.put(object);
                }
                catalog
            }
        };
        Sequences::remove_unused(&txn, &catalog)?;
        let storage = match &config.storage {
            Some(shared) => shared.join(catalog_store::folder_name(&txn)?),
            None => config.data.join("columns"),
        };
        txn.commit(|_| {})?;

        let columns = ColumnStore::open(store.clone(), &storage, column_bytes)?;
        let instance = Self {
            started: twill_types::datetime::now(),
            max_sessions: config.max_sessions,
            executor: Executor::new(store.shard_count(), columns.clone()),
            store,
            transactions,
            columns,
            sequences: Sequences::default(),
            statistics: Statistics::default(),
            advice: Advice::default(),
            jobs: Jobs::default(),
            intervals: Intervals::default(),
            load: Load::default(),
            retired: RetiredLayouts::default(),
            catalog: RwLock::new(catalog.clone()),
            version: AtomicU64::new(0),
            rebuilt: RwLock::default(),
            last_rebuilt: AtomicU64::new(0),
            sessions: Mutex::default(),
            session_ended: Condvar::new(),
        };
        // A crash can come between a commit and the removal of what it dropped.
        let tables = catalog.objects().filter_map(Object::as_table);
        let used: HashSet<_> = tables.flat_map(|table| table.all_partitions()).collect();
        let stored = instance.store.partitions().into_iter().chain(instance.columns.partitions());
        for partition in stored.filter(|partition| *partition >= FIRST_USER_ID && !used.contains(partition)) {
            instance.drop_partition(partition)?;
        }
        instance.load.restart(&instance.store, used.into_iter().collect());
        let instance = Arc::new(instance);
        crate::Session::remove_leftovers(&instance)?;
        crate::watchdog::start(&instance, config.memory_ceiling_bytes);
        Ok(instance)
    }

    /// Ends all sessions, and leaves the folder so that the next start has nothing to replay.
    pub fn shutdown(&self) -> Result<()> {
        let mut sessions = self.sessions.lock();
        sessions.stopping = true;
        sessions.by_id.values().for_each(|session| session.terminate());
        drop(sessions);
        self.sequences.save(&self.own_client())?;
        self.columns.shutdown();
        self.store.close()
    }

    fn own_client(&self) -> twill_txn::Client {
        twill_txn::Client::new(self.transactions.clone(), Arc::default())
    }

    /// The stored SCRAM verifier of a role. A role has none until its password is set, nor after that expires.
    pub fn verifier(&self, role: &str) -> Option<String> {
        let role = self.catalog.read().role_named(role)?.clone();
        role.verifier
            .clone()
            .filter(|_| role.valid_until.is_none_or(|end| end > twill_types::datetime::now()))
    }

    /// Changes the first superuser's password, and lets it log in. This is for start-up, before there are sessions.
    pub fn set_verifier(&self, verifier: String) -> Result<()> {
        let client = self.own_client();
        let known = self.catalog.read().role(Role::BOOTSTRAP).cloned();
        let known = known.ok_or_else(|| error!(DATA_CORRUPTED, "the catalog has no first superuser"))?;
        let mut role = Role { verifier: Some(verifier), valid_until: None, ..Role::clone(&known) };
        role.attributes.extend((!known.has(RoleAttribute::Login)).then_some(RoleAttribute::Login));
        let role = Object::Role(Arc::new(role));
        let txn = client.begin(Isolation::ReadCommitted);
        catalog_store::write(&txn, role.id(), Some(&role))?;
        txn.commit(|_| self.publish(|catalog| catalog.put(role))).map(drop)
    }

    #[inline]
    pub(crate) fn catalog_version(&self) -> u64 {
        self.version.load(Acquire)
    }

    pub(crate) fn catalog(&self) -> (Catalog, u64) {
        let catalog = self.catalog.read();
        (catalog.clone(), self.catalog_version())
    }

    pub(crate) fn publish(&self, change: impl FnOnce(&mut Catalog)) {
        let mut catalog = self.catalog.write();
        change(&mut catalog);
        self.version.fetch_add(1, Release);
    }

    pub(crate) fn drop_partition(&self, partition: PartitionId) -> Result<()> {
        self.columns.drop_copy(partition);
        self.load.forget(partition);
        self.store.drop_partition(partition)
    }

    pub(crate) fn forget_index(&self, index: ObjectId) {
        self.statistics.forget(index);
        self.transactions.forget_claims(index);
        self.rebuilt.write().remove(&index);
    }

    pub(crate) fn note_rebuilt(&self, index: ObjectId, timestamp: u64) {
        self.rebuilt.write().insert(index, timestamp);
        self.last_rebuilt.fetch_max(timestamp, Release);
    }

    /// Whether DDL filled this index, or any if none is given, after a snapshot was taken.
    pub(crate) fn rebuilt_after(&self, snapshot: u64, index: Option<ObjectId>) -> bool {
        self.last_rebuilt.load(Acquire) > snapshot && index.is_none_or(|id| self.rebuilt_at(id) > snapshot)
    }

    pub(crate) fn rebuilt_at(&self, index: ObjectId) -> u64 {
        self.rebuilt.read().get(&index).copied().unwrap_or(0)
    }

    /// MySQL tells a client its id before it logs in.
    pub fn reserve_session_id(&self) -> u32 {
        self.sessions.lock().next_id()
    }

    /// Only a MySQL session brings its id, and may have no database.
    pub(crate) fn register(
        &self,
        user: &str,
        database: Option<&str>,
        mysql_id: Option<u32>,
    ) -> Result<Arc<SessionHandle>> {
        let role = self.catalog.read().role_named(user).map(|role| role.id);
        let role = role.ok_or_else(|| error!(INVALID_AUTHORIZATION, "role \"{user}\" does not exist"))?;
        let mut sessions = self.sessions.lock();
        if sessions.stopping {
            bail!(ADMIN_SHUTDOWN, "the database system is shutting down");
        }
        let database = database.map_or(Ok(twill_planner::Namespace::NO_DATABASE), |name| {
            let found = self.catalog.read().find(Object::DATABASES, name).map(Object::id);
            let found = found.filter(|id| !sessions.closed.contains(id));
            found.ok_or_else(|| error!(UNDEFINED_DATABASE, "database \"{name}\" does not exist"))
        })?;
        let id = mysql_id.filter(|id| !sessions.by_id.contains_key(id)).unwrap_or_else(|| sessions.next_id());
        let handle = Arc::new(SessionHandle {
            id,
            database: database.into(),
            is_mysql: mysql_id.is_some(),
            interrupt: Arc::default(),
            activity: crate::access::Tracker::new(role),
            running_since: AtomicI64::new(0),
            deadline: AtomicI64::new(0),
            deadlines: Default::default(),
            mailbox: Default::default(),
            wake: OnceLock::new(),
        });
        sessions.by_id.insert(id, handle.clone());
        Ok(handle)
    }

    pub(crate) fn unregister(&self, id: u32) {
        self.sessions.lock().by_id.remove(&id);
        self.session_ended.notify_all();
    }

    /// Runs `work` while a database has no sessions and takes no new ones. With `force`, its sessions
    /// are ended.
    pub(crate) fn with_database_closed(
        &self,
        database: &Object,
        force: bool,
        work: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let id = database.id();
        let mut sessions = self.sessions.lock();
        let uses = |session: &Arc<SessionHandle>| session.database() == id && !session.is_mysql;
        let in_use = |sessions: &mut Sessions| sessions.by_id.values().any(uses);
        if force {
            sessions.by_id.values().filter(|session| uses(session)).for_each(|session| session.terminate());
        } else if self.session_ended.wait_while_for(&mut sessions, in_use, SESSION_EXIT_WAIT).timed_out() {
            return Err(error!(
                OBJECT_IN_USE,
                "database \"{}\" is being accessed by other users",
                database.name()
            )
            .hint("Close those sessions, or use DROP DATABASE ... WITH (FORCE)."));
        }
        sessions.closed.insert(id);
        drop(sessions);
        let result = work();
        self.sessions.lock().closed.remove(&id);
        result
    }

    pub(crate) fn sessions(&self) -> Vec<Arc<SessionHandle>> {
        self.sessions.lock().by_id.values().cloned().collect()
    }
}

/// A database and its `public` schema.
pub(crate) fn new_database(
    name: &str,
    collation: twill_types::Collation,
    [database, schema]: [ObjectId; 2],
) -> [Object; 3] {
    [
        Object::Database(Arc::new(Database {
            mysql_collation: None,
            id: database,
            name: name.to_owned(),
            collation,
            comment: None,
        })),
        Object::Schema(Arc::new(Schema {
            id: schema,
            database,
            name: "public".to_owned(),
            comment: Some("standard public schema".to_owned()),
        })),
        Object::Access(Arc::new(Access::of_public_schema(schema))),
    ]
}
