//! The catalog as one session sees it: the latest published version, with its transaction's own DDL on top.
//!
//! A statement finds its objects, locks them, and then looks again if the catalog has changed meanwhile.
//! DDL publishes before it gives up its locks, so a locked object's definition is always the current one.

use std::hash::BuildHasher;
use std::rc::Rc;
use std::sync::Arc;

use foldhash::HashSet;
use twill_catalog::{Catalog, Index, Object, ObjectId, Table};
use twill_planner::{Binder, Namespace};
use twill_txn::{TableLock, Transaction};
use twill_types::{PartitionId, Result};

use crate::catalog_store;
use crate::jobs::Job;
use crate::session::State;

/// Lock ids that no object has: for names, for changing a definition beside readers, and for jobs.
const NAME_LOCKS: u64 = 1 << 63;
const DEFINITION_LOCKS: u64 = 1 << 62;
const JOB_LOCKS: u64 = 1 << 60;

/// A job holds it exclusively, and other DDL on the table holds it for reading.
pub(crate) fn job_lock(table: ObjectId) -> ObjectId {
    table | JOB_LOCKS
}

pub(crate) struct SchemaView {
    pub catalog: Catalog,
    pub version: u64,
    /// The tables that have the layout which the transaction's snapshot needs, and not their current one.
    pub retired: Vec<ObjectId>,
}

impl SchemaView {
    pub fn new(catalog: Catalog, version: u64, retired: Vec<ObjectId>) -> Rc<Self> {
        Rc::new(Self { catalog, version, retired })
    }
}

#[derive(Default)]
pub(crate) struct SchemaChanges {
    /// In order. `None` drops the object.
    objects: Vec<(ObjectId, Option<Object>)>,
    /// The places there of those changed since the last savepoint, which a further change overwrites.
    unsaved: foldhash::HashMap<ObjectId, usize>,
    /// Of the definitions that tables had or were given. What is left unused at the end is dropped.
    stored: Contents,
    /// Indexes with new partitions that hold rows older than themselves.
    pub rebuilt: Vec<ObjectId>,
    /// They count as running until the transaction ends.
    pub jobs: Vec<Arc<Job>>,
    /// The old and new definitions of the tables that those have changed.
    pub replaced: Vec<[Arc<Table>; 2]>,
}

#[derive(Default)]
struct Contents {
    tables: HashSet<ObjectId>,
    indexes: HashSet<ObjectId>,
    partitions: HashSet<PartitionId>,
}

impl Contents {
    fn add(&mut self, table: &Table) {
        self.tables.insert(table.id);
        self.indexes.extend(table.indexes.iter().map(|index| index.id));
        self.partitions.extend(table.all_partitions());
    }
}

impl SchemaChanges {
    pub fn is_empty(&self) -> bool {
        self.objects.is_empty() && self.stored.tables.is_empty()
    }

    /// Gives the count to [`Self::truncate`] to.
    pub fn savepoint(&mut self) -> usize {
        self.unsaved.clear();
        self.objects.len()
    }

    /// Returns whether anything was undone.
    pub fn truncate(&mut self, count: usize) -> bool {
        self.unsaved.clear();
        self.objects.drain(count..).len() > 0
    }

    fn record(&mut self, id: ObjectId, object: Option<Object>) {
        let place = *self.unsaved.entry(id).or_insert(self.objects.len());
        match self.objects.get_mut(place) {
            Some((_, earlier)) => *earlier = object,
            None => self.objects.push((id, object)),
        }
    }

    fn apply(&self, catalog: &mut Catalog) {
        for (id, object) in &self.objects {
            match object {
                Some(object) => catalog.put(object.clone()),
                None => catalog.remove(*id),
            }
        }
    }
}

impl State {
    /// A stamp that differs from every earlier one if a plan made then may be wrong now.
    #[inline]
    pub fn current_stamp(&self) -> u64 {
        if self.schema.borrow().version != self.instance.catalog_version() {
            self.reload_schema();
        }
        self.plan_stamp.get()
    }

    pub fn schema(&self) -> Rc<SchemaView> {
        self.current_stamp();
        self.schema.borrow().clone()
    }

    pub fn reload_schema(&self) {
        let (mut catalog, version) = self.instance.catalog();
        let mut retired = Vec::new();
        if let Some(open) = &*self.open.borrow() {
            open.schema.apply(&mut catalog);
            if let Some(snapshot) = open.txn.snapshot_timestamp().filter(|_| !open.forgoes_retired) {
                retired = self.instance.retired.restore(&mut catalog, snapshot);
            }
        }
        if self.handle.is_mysql {
            self.follow_database(&catalog);
        }
        self.schema.replace(SchemaView::new(catalog, version, retired));
        self.invalidate_plans();
    }

    pub fn with_binder<T>(&self, work: impl FnOnce(Binder) -> T) -> T {
        let (schema, settings, environment) = (self.schema(), self.settings(), self.environment());
        let with_temporary =
            self.temporary_schema_name().map(|own| [&[own], &settings.search_path[..]].concat());
        let namespace = Namespace {
            catalog: &schema.catalog,
            database: self.database(),
            spans_databases: self.handle.is_mysql,
            search_path: with_temporary.as_ref().unwrap_or(&settings.search_path),
            role: settings.identity.role,
            row_security: settings.row_security,
            system_views: crate::pg_catalog::system_views(),
        };
        work(Binder {
            namespace,
            environment: &environment,
            host: Some(self),
            time_zone_name: settings.get("timezone").unwrap_or_default(),
            dialect: self.dialect(),
        })
    }

    pub fn lock(&self, id: ObjectId, mode: TableLock) -> Result<()> {
        if mode != TableLock::Read && self.schema.borrow().retired.contains(&id) {
            self.forgo_retired();
        }
        // A request that queued for the table itself would hold its traffic up until a job on it had ended.
        if matches!(mode, TableLock::Share | TableLock::Exclusive)
            && self.schema().catalog.table(id).is_some()
        {
            self.txn().lock_table(job_lock(id), TableLock::Read, false)?;
        }
        self.txn().lock_table(id, mode, false).map(drop)
    }

    /// Repeats `find` and locks what it names, until the catalog stays the same throughout.
    pub fn locking<T>(&self, find: impl Fn(Binder) -> Result<(T, Vec<(ObjectId, TableLock)>)>) -> Result<T> {
        loop {
            let stamp = self.current_stamp();
            let (found, locks) = self.with_binder(&find)?;
            locks.into_iter().try_for_each(|(id, mode)| self.lock(id, mode))?;
            if self.current_stamp() == stamp {
                return Ok(found);
            }
        }
    }

    /// Waits for any other transaction that is creating this name, and tells whether it is free.
    pub fn reserve_name(&self, parent: ObjectId, name: &str) -> Result<bool> {
        self.lock(
            foldhash::quality::FixedState::default().hash_one((parent, name)) | NAME_LOCKS,
            TableLock::Exclusive,
        )?;
        Ok(self.schema().catalog.find(parent, name).is_none())
    }

    /// Keeps other DDL off an object whose own lock lets that in.
    pub fn lock_definition(&self, id: ObjectId) -> Result<()> {
        self.lock(id | DEFINITION_LOCKS, TableLock::Exclusive)
    }

    pub fn new_id(&self) -> Result<ObjectId> {
        self.instance.sequences.new_object_id(&self.client)
    }

    /// Numbers a table's blank indexes and partitions, which are dropped again unless the table has them when
    /// the transaction ends. `rebuilt` says that they will be filled from rows that are already there.
    pub fn allocate(&self, mut table: Table, rebuilt: bool) -> Result<Arc<Table>> {
        let before: HashSet<_> = table.all_partitions().into_iter().collect();
        table.allocate(&mut || self.new_id())?;
        // A clone, since the changes may have used what a definition derives before they were done.
        let table = Arc::new(table.clone());
        let changes = &mut self.transaction().schema;
        let has_new = |index: &&Index| {
            rebuilt && index.partitions().iter().any(|partition| !before.contains(partition))
        };
        changes.rebuilt.extend(table.indexes.iter().filter(has_new).map(|index| index.id));
        changes.stored.add(&table);
        Ok(table)
    }

    /// A new object gets the current role as its owner.
    pub fn put(&self, object: Object) {
        let is_ownable = !matches!(object, Object::Role(_) | Object::Access(_) | Object::Policy(_));
        if is_ownable && self.schema().catalog.get(object.id()).is_none() {
            self.put(Object::Access(Arc::new(self.first_access(&object))));
        }
        self.change(object.id(), Some(object));
    }

    pub fn remove(&self, id: ObjectId) {
        if self.schema().catalog.access(id).is_some() {
            self.change(twill_catalog::Access::id_for(id), None);
        }
        self.change(id, None);
    }

    fn change(&self, id: ObjectId, mut object: Option<Object>) {
        if let Some(Object::Table(table)) = &mut object
            && table.lacks_part_ids()
        {
            // Only a failure of the log denies an id, and then this change cannot commit either.
            let _ = std::sync::Arc::make_mut(table)
                .add_part_ids(&mut || self.instance.sequences.new_object_id(&self.client));
        }
        let before = self.schema();
        let mut catalog = before.catalog.clone();
        let change = SchemaChanges { objects: vec![(id, object)], ..SchemaChanges::default() };
        change.apply(&mut catalog);
        let changes = &mut self.transaction().schema;
        before.catalog.table(id).into_iter().for_each(|table| changes.stored.add(table));
        change.objects.into_iter().for_each(|(id, object)| changes.record(id, object));
        self.schema.replace(SchemaView::new(catalog, before.version, Vec::new()));
        self.invalidate_plans();
    }

    pub fn commit_schema(&self, txn: &Transaction, changes: &SchemaChanges) -> Result<()> {
        let latest: foldhash::HashMap<_, _> =
            changes.objects.iter().map(|(id, object)| (*id, object.as_ref())).collect();
        latest
            .into_iter()
            .try_for_each(|(id, object)| catalog_store::write(txn, id, object))
            .inspect_err(|_| txn.rollback())?;
        let publish = |timestamp| {
            changes.replaced.iter().for_each(|[old, new]| self.instance.retire(old, new, timestamp));
            changes.rebuilt.iter().for_each(|index| self.instance.note_rebuilt(*index, timestamp));
            self.instance.publish(|catalog| changes.apply(catalog));
        };
        txn.commit(publish).map(drop)
    }

    /// Runs after the transaction has ended, either way.
    pub fn clean_up_schema(&self, changes: &SchemaChanges) {
        self.reload_schema();
        let schema = self.schema();
        // A partition can pass from one of these tables to another, as it does when it is detached.
        let (had, mut has) = (&changes.stored, Contents::default());
        let ids: HashSet<_> = had.tables.iter().chain(changes.objects.iter().map(|(id, _)| id)).collect();
        ids.into_iter().filter_map(|id| schema.catalog.table(*id)).for_each(|table| has.add(table));
        had.indexes.difference(&has.indexes).for_each(|index| self.instance.forget_index(*index));
        // Its locks have gone, so another session's job may have replaced one of the tables too.
        let retired = self.instance.retired.partitions();
        // A table that is still being defined has blanks.
        let is_unused =
            |partition: &&u64| twill_types::number_of(**partition) != 0 && !retired.contains(partition);
        for partition in had.partitions.difference(&has.partitions).filter(is_unused) {
            // The next start removes whatever is left.
            let _ = self.instance.drop_partition(*partition);
        }
        if !changes.replaced.is_empty() {
            self.instance.release_retired_when_free();
        }
    }

    /// An estimate, which takes the same time however many partitions there are.
    pub fn row_count(&self, table: &Table) -> u64 {
        let open = self.open.borrow();
        let added =
            open.iter().flat_map(|open| &open.added_rows).filter(|(own, _)| *own == table.clustered().id);
        self.instance.statistics.row_count(&self.instance.store, table)
            + added.map(|(_, rows)| rows).sum::<u64>()
    }

    pub fn note_added_rows(&self, table: &Table, rows: u64) {
        let (added, id) = (&mut self.transaction().added_rows, table.clustered().id);
        match added.iter_mut().find(|(own, _)| *own == id) {
            Some((_, count)) => *count += rows,
            None => added.push((id, rows)),
        }
    }
}
