//! Runs a whole statement, on the node of its session.

use std::sync::Arc;

use smallvec::SmallVec;
use twill_columnengine::ColumnEngine;
use twill_columnstore::ColumnStore;
use twill_plan::{ColumnId, Frame, Sink};
use twill_types::{Result, Value};

use crate::row::{Run, Site};
use crate::shard::LocalShard;
use crate::{Fragment, RowChange, Shard};

pub struct Executor {
    pub(crate) shards: Vec<Box<dyn Shard>>,
    pub(crate) column_store: Arc<ColumnStore>,
    pub(crate) column_engine: ColumnEngine,
}

#[derive(Debug, Default)]
pub struct Outcome {
    pub rows: u64,
    /// Those of the writes that are `observed`, in the order made.
    pub changes: Vec<RowChange>,
}

impl Executor {
    pub fn new(shards: usize, column_store: Arc<ColumnStore>) -> Self {
        let shards = (0..shards).map(|shard| Box::new(LocalShard(shard)) as _).collect();
        Self { shards, column_store, column_engine: ColumnEngine::new() }
    }

    /// Calls `sink` for each row, with the query's outputs in the frame. A write without outputs
    /// only counts its rows. The caller has set the parameters and holds the table locks. After an
    /// error it must roll back, at least to a savepoint.
    pub fn execute(&self, fragment: Fragment, frame: &mut Frame, sink: Sink) -> Result<Outcome> {
        let Fragment { query, statement, .. } = fragment;
        if frame.columns.len() < query.columns.len() {
            frame.columns.resize(query.columns.len(), Value::Null);
        }
        if !query.locks_rows {
            let mut rows = 0;
            Run::new(Site::Session(self), fragment).run(&query.plan, frame, &mut |frame| {
                rows += 1;
                sink(frame)
            })?;
            return Ok(Outcome { rows, changes: Vec::new() });
        }
        // The statement may have to start again, so no row can go out until it has ended.
        let outputs: SmallVec<[ColumnId; 16]> = query.outputs.iter().map(|output| output.id).collect();
        let mut is_retry = false;
        let (rows, changes) = statement.until_current(|| {
            if std::mem::replace(&mut is_retry, true)
                && let Some(host) = fragment.context.host
            {
                host.undo_effects();
            }
            let run = Run::new(Site::Session(self), fragment);
            Ok((run.collect(&query.plan, &outputs, frame)?, run.changes.take()))
        })?;
        if !outputs.is_empty() {
            statement.await_dependencies()?;
            rows.send(&outputs, frame, sink)?;
        }
        Ok(Outcome { rows: rows.len() as u64, changes })
    }
}
