//! Keeps each table's statistics current, by sampling it again when a plan needs them and it has changed.

use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use parking_lot::RwLock;
use twill_catalog::{ObjectId, Table};
use twill_planner::{StatisticsSource, TableStatistics};
use twill_rowstore::Store;
use twill_types::{Result, Type};

use crate::session::State;

/// A table that is updated all the time, but keeps its size, is sampled at most this often.
const MIN_AGE: Duration = Duration::from_secs(30);

/// The sum over more partitions than this is reused for a while.
const MOST_COUNTED_EACH_TIME: u32 = 16;
const COUNT_LIFE: Duration = Duration::from_millis(200);
/// For each partition, when most are empty. Such a table could grow many times over in the usual while.
const SPARSE_COUNT_LIFE: Duration = Duration::from_micros(4);

/// By the index that holds a table's rows.
#[derive(Default)]
pub(crate) struct Statistics {
    sampled: RwLock<HashMap<ObjectId, Sampled>>,
    /// With the time until which they are reused.
    counted: RwLock<HashMap<ObjectId, (Instant, Counts)>>,
}

#[derive(Clone, Copy, Default)]
struct Counts {
    rows: u64,
    changes: u64,
}

struct Sampled {
    statistics: Arc<TableStatistics>,
    rows: u64,
    changes: u64,
    /// A column that was added and rolled back can return with another type.
    types: Vec<Type>,
    at: Instant,
}

pub(crate) fn differ_much(before: u64, now: u64) -> bool {
    before.abs_diff(now) > before.min(now) / 2 + 10
}

impl Statistics {
    pub fn forget(&self, index: ObjectId) {
        self.sampled.write().remove(&index);
        self.counted.write().remove(&index);
    }

    pub fn row_count(&self, store: &Store, table: &Table) -> u64 {
        match &table.slice {
            Some(slice) => slice.iter().map(|partition| store.row_count(*partition)).sum(),
            None => self.counts(store, table).rows,
        }
    }

    /// Those of the whole table, also for the name of one partition.
    fn counts(&self, store: &Store, table: &Table) -> Counts {
        let id = table.clustered().id;
        if let Some((_, counts)) = self.counted.read().get(&id).filter(|(until, _)| Instant::now() < *until) {
            return *counts;
        }
        let (mut counts, mut partitions) = (Counts::default(), 0);
        table.partitioning().prune(&[], &mut Vec::new(), &mut |partition| {
            counts.rows += store.row_count(partition);
            counts.changes += store.change_count(partition);
            partitions += 1;
        });
        if partitions > MOST_COUNTED_EACH_TIME {
            let life =
                if counts.rows > partitions.into() { COUNT_LIFE } else { SPARSE_COUNT_LIFE * partitions };
            self.counted.write().insert(id, (Instant::now() + life, counts));
        }
        counts
    }

    fn current(&self, store: &Arc<Store>, table: &Table) -> Option<Arc<TableStatistics>> {
        let (counts, tables) = (self.counts(store, table), self.sampled.read());
        let known = tables.get(&table.clustered().id)?;
        let is_stale = !known.types.iter().eq(table.columns.iter().map(|column| &column.ty))
            || differ_much(known.rows, counts.rows)
            || (counts.changes.abs_diff(known.changes) > known.rows / 5 && known.at.elapsed() > MIN_AGE);
        (!is_stale).then(|| known.statistics.clone())
    }

    pub fn sample(&self, store: &Arc<Store>, table: &Table) -> Result<Arc<TableStatistics>> {
        self.counted.write().remove(&table.clustered().id);
        let Counts { rows, changes } = self.counts(store, table);
        let (mut partitions, mut sample) = (Vec::new(), Vec::new());
        table.partitioning().prune(&[], &mut Vec::new(), &mut |partition| partitions.push(partition));
        for partition in partitions {
            let share = (store.row_count(partition) + 1) as f64 / (rows + 1) as f64;
            sample.extend(
                store.sample(
                    partition,
                    (TableStatistics::SAMPLE_ROWS as f64 * share.min(1.0)).ceil() as usize,
                )?,
            );
        }
        let statistics = Arc::new(TableStatistics::from_sample(table, rows as f64, &sample));
        let sampled = Sampled {
            statistics: statistics.clone(),
            rows,
            changes,
            types: table.columns.iter().map(|column| column.ty).collect(),
            at: Instant::now(),
        };
        self.sampled.write().insert(table.clustered().id, sampled);
        Ok(statistics)
    }
}

impl StatisticsSource for State {
    fn rows(&self, table: &Table) -> f64 {
        self.row_count(table) as f64
    }

    fn statistics(&self, table: &Arc<Table>) -> Arc<TableStatistics> {
        let (known, store) = (&self.instance.statistics, &self.instance.store);
        // If the table cannot be read, the scan will say so.
        known.current(store, table).or_else(|| known.sample(store, table).ok()).unwrap_or_default()
    }
}
