//! The one interface through which a statement reaches data.

use std::sync::Arc;

use smallvec::SmallVec;
use twill_catalog::Table;
use twill_columnengine::ColumnEngine;
use twill_columnstore::ColumnStore;
use twill_functions::Context;
use twill_plan::{ColumnId, Flow, Frame, Profile, Query, Sink};
use twill_txn::Statement;
use twill_types::{Result, Value};

use crate::row::{Rows, Run};

pub trait Shard {
    /// Calls `sink` for each row, with the query's outputs in the frame. A write without outputs
    /// only counts its rows. The caller has set the parameters and holds the table locks. After an
    /// error it must roll back, at least to a savepoint.
    fn execute(&self, fragment: Fragment, frame: &mut Frame, sink: Sink) -> Result<Outcome>;
}

#[derive(Clone, Copy)]
pub struct Fragment<'a> {
    pub query: &'a Query,
    pub statement: &'a Statement,
    pub context: Context<'a>,
    pub profile: Option<&'a Profile>,
}

#[derive(Debug, Default)]
pub struct Outcome {
    pub rows: u64,
    /// Those of the writes that are `observed`, in the order made.
    pub changes: Vec<RowChange>,
}

#[derive(Debug)]
pub struct RowChange {
    pub table: Arc<Table>,
    pub old: Option<Vec<u8>>,
    pub new: Option<Vec<u8>>,
}

/// The shard in this process.
pub struct LocalShard {
    pub(crate) column_store: Arc<ColumnStore>,
    pub(crate) column_engine: ColumnEngine,
}

impl LocalShard {
    pub fn new(column_store: Arc<ColumnStore>) -> Self {
        Self { column_store, column_engine: ColumnEngine::new() }
    }
}

impl Shard for LocalShard {
    fn execute(&self, fragment: Fragment, frame: &mut Frame, sink: Sink) -> Result<Outcome> {
        let Fragment { query, statement, .. } = fragment;
        if frame.columns.len() < query.columns.len() {
            frame.columns.resize(query.columns.len(), Value::Null);
        }
        if !query.locks_rows {
            let mut rows = 0;
            Run::new(self, fragment).run(&query.plan, frame, &mut |frame| {
                rows += 1;
                sink(frame)
            })?;
            return Ok(Outcome { rows, changes: Vec::new() });
        }
        // The statement may have to start again, so no row can go out until it has ended.
        let outputs: SmallVec<[ColumnId; 16]> = query.outputs.iter().map(|output| output.id).collect();
        let (rows, changes) = statement.until_current(|| {
            let run = Run::new(self, fragment);
            Ok((run.collect(&query.plan, &outputs, frame)?, run.changes.take()))
        })?;
        if !outputs.is_empty() {
            statement.await_dependencies()?;
            send(&rows, &outputs, frame, sink)?;
        }
        Ok(Outcome { rows: rows.len() as u64, changes })
    }
}

fn send(rows: &Rows, outputs: &[ColumnId], frame: &mut Frame, sink: Sink) -> Result<()> {
    for row in 0..rows.len() {
        rows.load(row, outputs, frame);
        if sink(frame)? == Flow::Enough {
            break;
        }
    }
    Ok(())
}
