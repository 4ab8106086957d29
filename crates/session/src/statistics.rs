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

#[derive(Default)]
pub(crate) struct Statistics(RwLock<HashMap<ObjectId, Sampled>>);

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
    pub fn forget(&self, partition: ObjectId) {
        self.0.write().remove(&partition);
    }

    fn current(&self, store: &Arc<Store>, table: &Table) -> Option<Arc<TableStatistics>> {
        let partition = table.clustered().partition;
        let tables = self.0.read();
        let known = tables.get(&partition)?;
        let is_stale = !known.types.iter().eq(table.columns.iter().map(|column| &column.ty))
            || differ_much(known.rows, store.row_count(partition))
            || (store.change_count(partition).abs_diff(known.changes) > known.rows / 5
                && known.at.elapsed() > MIN_AGE);
        (!is_stale).then(|| known.statistics.clone())
    }

    pub fn sample(&self, store: &Arc<Store>, table: &Table) -> Result<Arc<TableStatistics>> {
        let partition = table.clustered().partition;
        let (rows, changes) = (store.row_count(partition), store.change_count(partition));
        let sample = store.sample(partition, TableStatistics::SAMPLE_ROWS)?;
        let statistics = Arc::new(TableStatistics::from_sample(table, rows as f64, &sample));
        let sampled = Sampled {
            statistics: statistics.clone(),
            rows,
            changes,
            types: table.columns.iter().map(|column| column.ty).collect(),
            at: Instant::now(),
        };
        self.0.write().insert(partition, sampled);
        Ok(statistics)
    }
}

impl StatisticsSource for State {
    fn rows(&self, table: &Table) -> f64 {
        self.row_count(table.clustered().partition) as f64
    }

    fn statistics(&self, table: &Arc<Table>) -> Arc<TableStatistics> {
        let (known, store) = (&self.instance.statistics, &self.instance.store);
        // If the table cannot be read, the scan will say so.
        known.current(store, table).or_else(|| known.sample(store, table).ok()).unwrap_or_default()
    }
}
