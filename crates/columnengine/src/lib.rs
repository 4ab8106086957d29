//! The vectorized, parallel half of the executor.
//!
//! ```text
//! plan --lower--> stream of pipelines --morsels, on the pool--> batches --> stored rows, or the sink
//! ```
//!
//! Every value is a 64-bit word (`vector`), whose meaning and bounds are known before a pipeline is
//! compiled (`shape`). A batch reads a column only when something asks for it (`batch`), and joins
//! pass their keys down to scans (`join::filter`), so most data is never touched.

mod aggregate;
mod batch;
mod expr;
mod join;
mod key;
mod key_set;
mod lower;
mod output;
mod pipeline;
mod pool;
mod scan;
mod shape;
mod simd;
mod sort;
#[cfg(test)]
mod tests;
mod vector;
mod workers;

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::atomic::{AtomicIsize, Ordering::Relaxed};

use twill_catalog::Table;
use twill_columnstore::TableView;
use twill_plan::{ColumnId, ColumnInfo, CteId, Flow, Frame, Plan, Profile, Runtime, Sink};
use twill_types::{Interrupt, PartitionId, Result};

use lower::{Lowering, Stored};
use pool::Pool;
use workers::Workers;

/// What the column engine asks of the executor. It does so only on the statement's own thread.
pub trait RowEngine: Runtime {
    /// Runs a plan that starts on the row engine. That may call [`ColumnEngine::run`] again.
    fn run(&self, plan: &Plan, frame: &mut Frame, sink: Sink) -> Result<Flow>;
    /// The rows of some of a table's partitions, as the statement sees them.
    fn read(&self, table: &Table, partitions: &[PartitionId]) -> Result<TableView>;
}

/// What one execution of a statement keeps between its uses of the column engine.
#[derive(Default)]
pub struct ColumnState {
    stored: RefCell<foldhash::HashMap<CteId, Rc<Stored>>>,
    allowance: AtomicIsize,
}

pub struct Statement<'a> {
    pub host: &'a dyn RowEngine,
    pub state: &'a ColumnState,
    pub columns: &'a [ColumnInfo],
    pub interrupt: &'a Interrupt,
    pub profile: Option<&'a Profile>,
}

/// One for the process. It owns the worker threads.
pub struct ColumnEngine {
    pool: Pool,
    /// The most that one run may store.
    allowed_bytes: isize,
}

impl Default for ColumnEngine {
    fn default() -> Self {
        Self::new()
    }
}

impl ColumnEngine {
    /// Uses every core.
    pub fn new() -> Self {
        Self::with_threads(std::thread::available_parallelism().map_or(1, usize::from))
    }

    pub fn with_threads(threads: usize) -> Self {
        Self { pool: Pool::new(threads.max(1)), allowed_bytes: machine_bytes() / 3 }
    }

    /// Runs the input of an `Op::Engine`, and calls the sink with `plan.output` set in the frame for each row.
    pub fn run(&self, statement: &Statement, plan: &Plan, frame: &mut Frame, sink: Sink) -> Result<Flow> {
        let mut lowering = self.lowering(statement, frame);
        let (stream, workers) = (lowering.stream(plan, &[])?, lowering.workers);
        output::deliver(&stream, &plan.output, lowering.frame, sink, workers)
    }

    /// Runs a CTE's definition, and keeps its rows for the statement's scans of it.
    pub fn store(
        &self,
        statement: &Statement,
        cte: CteId,
        definition: &Plan,
        columns: &[ColumnId],
        frame: &mut Frame,
    ) -> Result<()> {
        self.lowering(statement, frame).store(cte, definition, columns)
    }

    fn lowering<'a>(&'a self, statement: &'a Statement<'a>, frame: &'a mut Frame) -> Lowering<'a> {
        let Statement { interrupt, profile, .. } = *statement;
        let allowance = &statement.state.allowance;
        allowance.store(self.allowed_bytes, Relaxed);
        let workers = Workers {
            pool: &self.pool,
            interrupt,
            environment: statement.host.context().environment,
            profile,
            allowance,
        };
        Lowering { statement, frame, workers, next_column: statement.columns.len() }
    }
}

fn machine_bytes() -> isize {
    // SAFETY: the calls take no pointers.
    let (pages, page_bytes) =
        unsafe { (libc::sysconf(libc::_SC_PHYS_PAGES), libc::sysconf(libc::_SC_PAGESIZE)) };
    if pages > 0 { (pages as isize).saturating_mul(page_bytes as isize) } else { isize::MAX }
}
