//! The interface through which a shard runs its part of a plan.

use std::sync::Arc;

use twill_catalog::Table;
use twill_functions::Context;
use twill_plan::{Flow, Frame, Plan, Profile, Query, Sink};
use twill_txn::Statement;
use twill_types::{Result, ShardId};

use crate::row::{Run, Site};

pub trait Shard: Send + Sync {
    /// Runs `plan`, a part of the fragment's query, over this shard's partitions. Calls `sink` for each
    /// row, with the plan's output in the frame. Gives the changes of the writes that are `observed`.
    fn execute(
        &self,
        fragment: Fragment,
        plan: &Plan,
        frame: &mut Frame,
        sink: Sink,
    ) -> Result<(Flow, Vec<RowChange>)>;
}

#[derive(Clone, Copy)]
pub struct Fragment<'a> {
    pub query: &'a Query,
    pub statement: &'a Statement,
    pub context: Context<'a>,
    pub profile: Option<&'a Profile>,
}

#[derive(Debug)]
pub struct RowChange {
    pub table: Arc<Table>,
    pub old: Option<Vec<u8>>,
    pub new: Option<Vec<u8>>,
}

/// A shard in this process.
pub(crate) struct LocalShard(pub ShardId);

impl Shard for LocalShard {
    fn execute(
        &self,
        fragment: Fragment,
        plan: &Plan,
        frame: &mut Frame,
        sink: Sink,
    ) -> Result<(Flow, Vec<RowChange>)> {
        let run = Run::new(Site::Shard(self.0), fragment);
        Ok((run.run(plan, frame, sink)?, run.changes.take()))
    }
}
