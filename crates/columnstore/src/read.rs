//! Finds or builds the copies that a scan needs, and makes one view of them.
//!
//! A scan claims all of its missing partitions at once and builds them together. It holds no claim
//! while it waits for those of another scan, so scans cannot wait for each other in a circle.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use twill_catalog::{Columnar, Table};
use twill_rowstore::Snapshot;
use twill_types::{Interrupt, PartitionId, Result, SqlState, shard_of};

use crate::build::build_copies;
use crate::chunk::{ChunkWriter, Schema};
use crate::copy::ColumnCopy;
use crate::piece::Piece;
use crate::store::{Claim, Shared};
use crate::{ColumnStore, TableView, VisibleChunk};

const INTERRUPT_POLL: Duration = Duration::from_millis(20);

/// Calls its second argument with a transaction's uncommitted rows of a partition, in key order.
/// `None` is a delete.
pub type OwnWrites<'a> =
    &'a dyn Fn(PartitionId, &mut dyn FnMut(&[u8], Option<&[u8]>) -> Result<()>) -> Result<()>;

impl ColumnStore {
    /// Gives each of the table's partitions a copy, unless it has one.
    pub fn load(&self, table: &Table, interrupt: &Interrupt) -> Result<()> {
        self.shared.copies_of(&self.shared.schema_of(table), &table.row_partitions(), interrupt).map(drop)
    }

    /// The rows of some of a table's partitions at a snapshot, as changed by the reader's own writes.
    pub fn read(
        &self,
        table: &Table,
        partitions: &[PartitionId],
        snapshot: &Snapshot,
        own_writes: Option<OwnWrites>,
        interrupt: &Interrupt,
    ) -> Result<TableView> {
        let (schema, mut chunks) = (self.shared.schema_of(table), Vec::new());
        let may_share = table.columnar != Columnar::Off;
        for copy in self.shared.copies_for_snapshot(&schema, partitions, snapshot, may_share, interrupt)? {
            let first = chunks.len();
            chunks.extend(
                copy.pieces.lock().iter().map(|piece| piece.at(copy.partition, snapshot.timestamp())),
            );
            if let Some(own_writes) = own_writes {
                let added = apply_own_writes(&copy, &mut chunks[first..], own_writes, interrupt)?;
                chunks.extend(added);
            }
        }
        Ok(TableView { chunks, dictionaries: schema.dictionaries() })
    }
}

/// Hides the rows that the reader has replaced, and returns those that it has written.
fn apply_own_writes(
    copy: &ColumnCopy,
    chunks: &mut [VisibleChunk],
    own_writes: OwnWrites,
    interrupt: &Interrupt,
) -> Result<Vec<VisibleChunk>> {
    let (mut writer, mut keys) = (None, Vec::new());
    own_writes(copy.partition, &mut |key, row| {
        if !chunks.is_empty() {
            keys.push(Box::<[u8]>::from(key));
        }
        row.inspect(|row| writer.get_or_insert_with(|| ChunkWriter::new(&copy.schema)).push(key, row));
        interrupt.check()
    })?;
    let keys: Vec<_> = keys.iter().map(|key| (&key[..], 0)).collect();
    chunks.iter_mut().for_each(|chunk| chunk.hide(&keys));
    let written = writer.into_iter().flat_map(ChunkWriter::finish);
    Ok(written.map(|chunk| Piece::new(chunk).at(copy.partition, 0)).collect())
}

impl Shared {
    fn schema_of(&self, table: &Table) -> Arc<Schema> {
        let (mut registry, id) = (self.registry.lock(), table.clustered().id);
        let known = registry.schemas.get(&id).and_then(|schema| schema.upgrade());
        known.filter(|schema| schema.serves(table)).unwrap_or_else(|| {
            let schema = Arc::new(Schema::of(table));
            if registry.schemas.len() == registry.schemas.capacity() {
                registry.schemas.retain(|_, schema| schema.strong_count() > 0);
            }
            registry.schemas.insert(id, Arc::downgrade(&schema));
            schema
        })
    }

    /// For each partition, a copy that is right for the snapshot: the shared one if it can be, or else
    /// one for this scan alone.
    fn copies_for_snapshot(
        &self,
        schema: &Arc<Schema>,
        partitions: &[PartitionId],
        snapshot: &Snapshot,
        may_share: bool,
        interrupt: &Interrupt,
    ) -> Result<Vec<Arc<ColumnCopy>>> {
        let (mut found, stamp) = (vec![None; partitions.len()], self.reads.fetch_add(1, Relaxed) + 1);
        let missing = |found: &[Option<_>]| -> (Vec<usize>, Vec<PartitionId>) {
            partitions.iter().copied().enumerate().filter(|(place, _)| found[*place].is_none()).unzip()
        };
        // A second try builds anew a copy that the Transform has just given up.
        for _ in 0..if may_share { 2 } else { 0 } {
            let (places, wanted) = missing(&found);
            let copies = match self.copies_of(schema, &wanted, interrupt) {
                // A shared copy needs the log, and reads go on after that has failed.
                Err(error) if [SqlState::IO_ERROR, SqlState::DISK_FULL].contains(&error.state) => break,
                other => other?,
            };
            for (place, copy) in places.into_iter().zip(copies) {
                found[place] = copy.filter(|copy| self.freshen(copy, snapshot.timestamp()));
                found[place].iter().for_each(|copy| copy.last_read.store(stamp, Relaxed));
            }
        }
        let (places, wanted) = missing(&found);
        if !wanted.is_empty() {
            self.counters.column_private_builds.fetch_add(1, Relaxed);
            let built = build_copies(&self.rows, snapshot, &wanted, schema, interrupt)?;
            places.into_iter().zip(built).for_each(|(place, copy)| found[place] = Some(Arc::new(copy)));
        }
        Ok(found.into_iter().flatten().collect())
    }

    /// Runs the Transform if the snapshot needs that, and tells whether the copy is then right for it.
    fn freshen(&self, copy: &ColumnCopy, snapshot: u64) -> bool {
        if snapshot < copy.valid_from {
            return false;
        }
        if self.through(copy) >= snapshot {
            return true;
        }
        let needed = snapshot.min(self.rows.last_commit(copy.partition));
        let is_behind = || self.through(copy) < needed;
        if is_behind() {
            self.transform(shard_of(copy.partition), &self.counters.transform_runs_on_demand, |_| {
                is_behind()
            });
        }
        !is_behind()
    }

    /// The shared copies, after building those that are missing. One may be given up again at once.
    fn copies_of(
        &self,
        schema: &Arc<Schema>,
        partitions: &[PartitionId],
        interrupt: &Interrupt,
    ) -> Result<Vec<Option<Arc<ColumnCopy>>>> {
        let (mut found, mut is_built) = (vec![None; partitions.len()], vec![false; partitions.len()]);
        let mut registry = self.registry.lock();
        loop {
            let (mut claimed, mut must_wait) = (Vec::new(), false);
            for ((found, is_built), partition) in found.iter_mut().zip(&mut is_built).zip(partitions) {
                let shared =
                    || registry.copies.get(partition).filter(|copy| Arc::ptr_eq(&copy.schema, schema));
                *found = found.take().or_else(|| shared().cloned());
                if found.is_none() && !*is_built {
                    *is_built = registry.claimed.insert(*partition);
                    claimed.extend(is_built.then_some(*partition));
                    must_wait |= !*is_built;
                }
            }
            if !claimed.is_empty() {
                drop(registry);
                self.build(schema, &Claim(self, claimed), interrupt)?;
                registry = self.registry.lock();
            } else if must_wait {
                interrupt.check()?;
                self.changed.wait_for(&mut registry, INTERRUPT_POLL);
            } else {
                return Ok(found);
            }
        }
    }

    fn build(&self, schema: &Arc<Schema>, Claim(_, partitions): &Claim, interrupt: &Interrupt) -> Result<()> {
        partitions.iter().for_each(|&partition| self.remove(partition));
        // The feeds come first, so that they have every commit that the snapshot lacks.
        let mut shards = BTreeMap::new();
        for shard in partitions.iter().map(|&partition| shard_of(partition)) {
            if let std::collections::btree_map::Entry::Vacant(entry) = shards.entry(shard) {
                entry.insert((Vec::new(), self.rows.feed(shard)?));
            }
        }
        for copy in build_copies(&self.rows, &self.rows.snapshot(), partitions, schema, interrupt)? {
            copy.last_read.store(self.reads.load(Relaxed), Relaxed);
            shards.get_mut(&shard_of(copy.partition)).expect("its shard has a feed").0.push(copy);
        }
        self.counters.column_builds.fetch_add(1, Relaxed);
        for (shard, (copies, feed)) in shards {
            self.admit(shard, copies, feed);
        }
        Ok(())
    }
}
