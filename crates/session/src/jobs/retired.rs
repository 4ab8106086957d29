//! Keeps the layouts that jobs have replaced, for the snapshots that were taken before.
//!
//! New partitions hold only what was current when they were filled. A transaction with an older snapshot
//! therefore reads the table by its old definition, whose partitions stay until no snapshot needs them.
//! Once it writes such a table, or runs DDL, it goes by the new definitions, and a scan of one is 40001.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashSet;
use parking_lot::RwLock;
use twill_catalog::{Catalog, Object, ObjectId, Table};
use twill_rowstore::Timestamp;
use twill_types::PartitionId;

use crate::Instance;
use crate::session::State;

const POLL: Duration = Duration::from_millis(100);

/// Oldest first.
#[derive(Default)]
pub(crate) struct RetiredLayouts(RwLock<Vec<Retired>>);

struct Retired {
    old: Arc<Table>,
    new: Arc<Table>,
    /// The snapshots that `old` is right for.
    serves: std::ops::Range<Timestamp>,
}

impl Retired {
    fn own_partitions(&self) -> impl Iterator<Item = PartitionId> {
        let kept: HashSet<_> = self.new.all_partitions().into_iter().collect();
        self.old.all_partitions().into_iter().filter(move |partition| !kept.contains(partition))
    }
}

impl RetiredLayouts {
    /// Puts the definitions that a snapshot needs in place of the current ones, and gives their ids.
    pub fn restore(&self, catalog: &mut Catalog, snapshot: Timestamp) -> Vec<ObjectId> {
        let (mut newest, mut restored) = (foldhash::HashMap::default(), Vec::new());
        for Retired { old, new, serves } in
            self.0.read().iter().rev().filter(|retired| snapshot < retired.serves.end)
        {
            // After any other DDL the old definition would be wrong.
            if newest.get(&old.id).or(catalog.table(old.id)).is_some_and(|newer| Arc::ptr_eq(newer, new)) {
                newest.insert(old.id, old.clone());
                if serves.contains(&snapshot) {
                    let mut table = Table::clone(old);
                    // The group has another layout now.
                    old.partitionings()
                        .for_each(|(place, _)| table.indexes[place].partitioning_mut().group = None);
                    catalog.put(Object::Table(Arc::new(table)));
                    restored.push(old.id);
                }
            }
        }
        restored
    }

    pub fn partitions(&self) -> HashSet<PartitionId> {
        self.0.read().iter().flat_map(Retired::own_partitions).collect()
    }
}

impl Instance {
    /// Call it at the commit that replaces `old`, before that is noted as a rebuild or published.
    pub(crate) fn retire(&self, old: &Arc<Table>, new: &Arc<Table>, at: Timestamp) {
        let since = old.indexes.iter().map(|index| self.rebuilt_at(index.id)).max().unwrap_or(0);
        self.retired.0.write().push(Retired { old: old.clone(), new: new.clone(), serves: since..at });
    }

    /// Drops what no snapshot needs, and tells whether anything is left.
    fn release_retired(&self) -> bool {
        let oldest = self.store.oldest_snapshot();
        let unneeded: Vec<_> =
            self.retired.0.write().extract_if(.., |retired| retired.serves.end <= oldest).collect();
        for retired in &unneeded {
            let gone = retired
                .old
                .indexes
                .iter()
                .filter(|old| retired.new.indexes.iter().all(|new| new.id != old.id));
            gone.for_each(|index| self.forget_index(index.id));
            // The next start removes whatever is left.
            retired.own_partitions().for_each(|partition| drop(self.drop_partition(partition)));
        }
        !self.retired.0.read().is_empty()
    }

    pub(crate) fn release_retired_when_free(self: &Arc<Self>) {
        if self.release_retired() {
            let instance = Arc::downgrade(self);
            let _ = std::thread::Builder::new().name("retirer".into()).spawn(move || {
                while instance.upgrade().is_some_and(|instance| instance.release_retired()) {
                    std::thread::sleep(POLL);
                }
            });
        }
    }
}

impl State {
    /// Takes the relations that a statement is about to use, and whether it writes each.
    pub fn note_retired(&self, relations: &[(ObjectId, bool)]) {
        let view = self.schema.borrow().clone();
        match relations.iter().filter(|(id, _)| view.retired.contains(id)).map(|(_, writes)| *writes).max() {
            Some(true) => self.forgo_retired(),
            Some(false) => self.transaction().has_read_retired = true,
            None => {}
        }
    }

    /// From now on the transaction goes by the current definitions.
    pub fn forgo_retired(&self) {
        self.transaction().forgoes_retired = true;
        if !self.schema.borrow().retired.is_empty() {
            self.reload_schema();
        }
    }
}
