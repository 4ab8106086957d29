//! The seam between the two engines.

use twill_catalog::Table;
use twill_columnengine::{RowEngine, Statement};
use twill_columnstore::{OwnWrites, TableView};
use twill_plan::{ColumnId, CteId, Flow, Frame, Plan, Sink};
use twill_types::{PartitionId, Result};

use super::Run;

impl Run<'_> {
    pub(super) fn run_on_columns(&self, plan: &Plan, frame: &mut Frame, sink: Sink) -> Result<Flow> {
        self.executor()?.column_engine.run(&self.for_columns(), plan, frame, sink)
    }

    pub fn store_as_columns(
        &self,
        cte: CteId,
        definition: &Plan,
        columns: &[ColumnId],
        frame: &mut Frame,
    ) -> Result<()> {
        self.executor()?.column_engine.store(&self.for_columns(), cte, definition, columns, frame)
    }

    fn for_columns(&self) -> Statement<'_> {
        Statement {
            host: self,
            state: self.column_state.get_or_init(Box::default),
            columns: &self.fragment.query.columns,
            interrupt: self.fragment.statement.interrupt(),
            profile: self.fragment.profile,
        }
    }
}

impl RowEngine for Run<'_> {
    fn run(&self, plan: &Plan, frame: &mut Frame, sink: Sink) -> Result<Flow> {
        Run::run(self, plan, frame, sink)
    }

    fn read(&self, table: &Table, partitions: &[PartitionId]) -> Result<TableView> {
        let statement = self.fragment.statement;
        partitions.iter().for_each(|&partition| statement.note_full_read(partition));
        let own_writes: OwnWrites = &|partition, visit| match statement.has_written(partition) {
            true => statement.own_writes(partition, visit),
            false => Ok(()),
        };
        let store = &self.executor()?.column_store;
        store.read(table, partitions, &statement.snapshot()?, Some(own_writes), statement.interrupt())
    }
}
