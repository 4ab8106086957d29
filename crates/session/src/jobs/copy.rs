//! Fills the new partitions of changed tables from the old ones, while those are being written.
//!
//! The first pass copies a snapshot. Each later round takes another, learns from the logs which keys
//! changed in between, and replaces what came from their old rows with what comes from their new ones.
//! Writers know nothing of this, and the copy's own commits are to partitions that nobody else uses.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use foldhash::HashSet;
use twill_catalog::{Placement, Table};
use twill_executor::{IndexLoader, TableWriter};
use twill_functions::Environment;
use twill_rowstore::{Drained, Feed, Snapshot, Timestamp};
use twill_txn::Isolation;
use twill_types::{PartitionId, Result, error, shard_of};

use super::journal::Job;
use crate::session::State;

/// The rows of one transaction of the copy. Small ones keep others' commits from waiting behind a long sync.
const BATCH_BYTES: usize = 256 << 10;
const MOST_RUN_BYTES: usize = 128 << 20;

pub(super) struct Target {
    pub table: Arc<Table>,
    fresh: HashSet<PartitionId>,
    /// The old partitions whose rows have something in the fresh ones.
    pub sources: Vec<PartitionId>,
    /// The place of a new index, if that is all there is to fill.
    lone_index: Option<usize>,
}

pub(super) struct Copy<'a> {
    state: &'a State,
    job: &'a Job,
    targets: &'a [Target],
    environment: Environment,
    feeds: Vec<Feed>,
    /// What the fresh partitions are a copy of.
    snapshot: Snapshot,
    /// By source, the keys that may have changed since, each with its latest change.
    changed: BTreeMap<PartitionId, BTreeMap<Box<[u8]>, Timestamp>>,
}

type Rows = Vec<(Box<[u8]>, Vec<u8>)>;

impl Target {
    pub fn new(old: &Table, table: Arc<Table>) -> Self {
        let had: HashSet<_> = old.all_partitions().into_iter().collect();
        let fresh: HashSet<_> =
            table.all_partitions().into_iter().filter(|partition| !had.contains(partition)).collect();
        let has_fresh = |place: &usize| {
            table.indexes[*place].partitions().iter().any(|partition| fresh.contains(partition))
        };
        let filled: Vec<_> = (0..table.indexes.len()).filter(has_fresh).collect();
        let is_new = |place: usize| old.indexes.iter().all(|index| index.id != table.indexes[place].id);
        let needs_all_rows = matches!(table.partitioning().root, Placement::Broadcast(_))
            || filled.iter().any(|place| table.indexes[*place].is_global() || is_new(*place));
        let kept: HashSet<_> = table.row_partitions().into_iter().collect();
        let mut sources = old.row_partitions();
        sources.retain(|source| !fresh.is_empty() && (needs_all_rows || !kept.contains(source)));
        let lone_index = if let [place @ (1..)] = filled[..] { is_new(place).then_some(place) } else { None };
        Self { table, fresh, sources, lone_index }
    }
}

impl<'a> Copy<'a> {
    pub fn start(state: &'a State, job: &'a Job, targets: &'a [Target]) -> Result<Self> {
        let store = &state.instance.store;
        let changed: BTreeMap<_, _> = targets
            .iter()
            .flat_map(|target| &target.sources)
            .map(|source| (*source, BTreeMap::new()))
            .collect();
        let shards: BTreeSet<_> = changed.keys().copied().map(shard_of).collect();
        // The feeds come first, so that they have every commit that the snapshot lacks.
        let feeds = shards.into_iter().map(|shard| store.feed(shard)).collect::<Result<_>>()?;
        let mut copy = Self {
            state,
            job,
            targets,
            environment: state.environment(),
            feeds,
            snapshot: store.snapshot(),
            changed,
        };
        for target in targets {
            match target.lone_index {
                Some(place) => copy.load_index(target, place)?,
                None => copy.load_rows(target)?,
            }
        }
        Ok(copy)
    }

    fn for_each_row(
        &mut self,
        target: &Target,
        mut visit: impl FnMut(&mut Self, &[u8], &[u8]) -> Result<()>,
    ) -> Result<()> {
        let snapshot = self.snapshot.clone();
        target.sources.iter().try_for_each(|source| {
            snapshot.scan(*source, &[], None, &mut |key, row| {
                self.job.rows_done.fetch_add(1, Relaxed);
                self.state.handle.interrupt.check().and_then(|()| visit(self, key, row)).map(|()| true)
            })
        })
    }

    fn load_rows(&mut self, target: &Target) -> Result<()> {
        let (mut rows, mut bytes) = (Rows::new(), 0);
        self.for_each_row(target, |this, key, row| {
            rows.push((key.into(), row.to_vec()));
            bytes += key.len() + row.len();
            if bytes < BATCH_BYTES {
                return Ok(());
            }
            bytes = 0;
            this.store(target, &std::mem::take(&mut rows)).and_then(|()| this.read_logs())
        })?;
        self.store(target, &rows)
    }

    fn load_index(&mut self, target: &Target, place: usize) -> Result<()> {
        let (reader, environment) =
            (self.state.client.begin(Isolation::ReadCommitted), self.environment.clone());
        let statement = reader.statement()?;
        let encoder = TableWriter::new(&statement, &target.table, &environment);
        let (mut loader, run_bytes) =
            (IndexLoader::new(place), MOST_RUN_BYTES.min(self.state.instance.store.memory_bytes() / 4));
        let write = |this: &mut Self, loader: &mut IndexLoader| {
            let run = loader.take_run();
            run.batches(BATCH_BYTES).try_for_each(|batch| {
                this.write(target, &|writer| run.write(writer, batch)).and_then(|()| this.read_logs())
            })
        };
        self.for_each_row(target, |this, key, row| {
            loader.push(&encoder, key, row)?;
            if loader.bytes() < run_bytes { Ok(()) } else { write(this, &mut loader) }
        })?;
        write(self, &mut loader)
    }

    fn store(&self, target: &Target, rows: &[(Box<[u8]>, Vec<u8>)]) -> Result<()> {
        self.write(target, &|writer| rows.iter().try_for_each(|(key, row)| writer.store(key, row)))
    }

    fn write(&self, target: &Target, work: &dyn Fn(&TableWriter) -> Result<()>) -> Result<()> {
        let (txn, is_fresh) = (self.state.client.begin(Isolation::ReadCommitted), |partition| {
            target.fresh.contains(&partition)
        });
        work(&TableWriter::new(&txn.statement()?, &target.table, &self.environment).only_in(&is_fresh))?;
        txn.commit(|_| {}).map(drop)
    }

    fn read_logs(&mut self) -> Result<()> {
        let changed = std::cell::RefCell::new(&mut self.changed);
        for feed in &mut self.feeds {
            let drained =
                feed.drain(&|partition| changed.borrow().contains_key(&partition), &mut |change| {
                    changed
                        .borrow_mut()
                        .entry(change.partition)
                        .or_default()
                        .insert(change.key.into(), change.timestamp);
                    Ok(())
                })?;
            if drained == Drained::Overrun {
                return Err(error!(OBJECT_IN_USE, "the job could not keep up with other writes")
                    .hint("Run it again at a quieter time."));
            }
        }
        Ok(())
    }

    /// Brings the copy up to now, unless more than `most` keys have changed. Gives how many had.
    pub fn catch_up(&mut self, most: usize) -> Result<usize> {
        let now = self.state.instance.store.snapshot();
        self.read_logs()?;
        let count = self.changed.values().map(BTreeMap::len).sum();
        if count > most {
            return Ok(count);
        }
        for target in self.targets {
            // All that goes, goes first, since a unique value may have passed from one row to another.
            self.replay(target, [&self.snapshot, &now], |writer, key, row| writer.erase(key, row))?;
            self.replay(target, [&now, &self.snapshot], |writer, key, row| writer.store(key, row))?;
        }
        self.changed.values_mut().for_each(|keys| keys.retain(|_, changed_at| *changed_at > now.timestamp()));
        self.snapshot = now;
        Ok(count)
    }

    /// Applies `action` to each changed row that one snapshot has and the other has not.
    fn replay<A>(&self, target: &Target, [own, other]: [&Snapshot; 2], action: A) -> Result<()>
    where
        A: Fn(&TableWriter, &[u8], &[u8]) -> Result<()>,
    {
        let apply = |rows: &Rows| {
            self.write(target, &|writer| rows.iter().try_for_each(|(key, row)| action(writer, key, row)))
        };
        let (mut rows, mut bytes) = (Rows::new(), 0);
        for (source, key) in
            target.sources.iter().flat_map(|source| self.changed[source].keys().map(|key| (*source, key)))
        {
            self.state.handle.interrupt.check()?;
            let Some(row) = own.get(source, key)? else { continue };
            if other.get(source, key)?.as_ref() != Some(&row) {
                bytes += key.len() + row.len();
                rows.push((key.clone(), row));
            }
            if bytes >= BATCH_BYTES {
                bytes = 0;
                apply(&std::mem::take(&mut rows))?;
            }
        }
        apply(&rows)
    }
}
