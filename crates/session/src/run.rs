//! Runs a planned statement, at a snapshot and with its foreign keys.

use twill_executor::{Fragment, Outcome};
use twill_functions::Context;
use twill_plan::{Flow, Op, Profile, Query, Scan, Sink};
use twill_txn::Statement;
use twill_types::{Result, Value, error};

use crate::plan_cache::Compiled;
use crate::session::State;
use crate::{Client, Completion, Row};

/// A statement that adds fewer rows cannot change a plan.
const BULK_ROWS: u64 = 100;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Visibility {
    /// What the isolation level says.
    Snapshot,
    /// Every committed row, which is what a constraint must hold for.
    Latest,
}

impl State {
    /// The statement's relations are already locked. With `describe`, the client is told its columns.
    pub fn run_compiled(
        &self,
        compiled: &Compiled,
        params: Vec<Value>,
        client: &mut dyn Client,
        describe: bool,
    ) -> Result<Completion> {
        let planned = self.plan(compiled, &params)?;
        let columns = &planned.query.outputs;
        if describe && compiled.returns_rows() {
            client.columns(columns)?;
        }
        let settings = self.settings();
        self.mysql.uses_no_table.set(compiled.bound.relations.is_empty());
        let most = self.mysql.select_limit.get().filter(|_| compiled.is_unlimited).unwrap_or(u64::MAX);
        let mut sent = 0;
        let rows = self.run_query(&planned.query, compiled.command, params, None, &mut |frame| {
            if sent == most {
                return Ok(Flow::Enough);
            }
            sent += 1;
            client.row(Row { columns, frame: &frame.columns, style: &settings.style }).map(|()| Flow::More)
        })?;
        Ok(Completion::counted(compiled.command, rows.min(most)))
    }

    /// Returns the number of rows.
    pub fn run_query(
        &self,
        query: &Query,
        command: &str,
        params: Vec<Value>,
        profile: Option<&Profile>,
        sink: Sink,
    ) -> Result<u64> {
        if !query.locks_rows {
            return Ok(self.execute(query, params, Visibility::Snapshot, profile, sink)?.rows);
        }
        if self.transaction().read_only {
            self.check_only_temporary(
                query,
                if command == "SELECT" { "SELECT FOR UPDATE" } else { command },
            )?;
        }
        let (outcome, returned) = if !query.outputs.is_empty() && query.has_observed_write() {
            // A portal may never be resumed after its first row, so foreign keys come before that.
            let mut returned = Vec::new();
            let outcome = self.execute(query, params, Visibility::Snapshot, profile, &mut |frame| {
                returned.push(
                    query.outputs.iter().map(|output| frame.columns[output.id].clone()).collect::<Vec<_>>(),
                );
                Ok(Flow::More)
            });
            (outcome?, returned)
        } else {
            (self.execute(query, params, Visibility::Snapshot, profile, sink)?, Vec::new())
        };
        if outcome.rows >= BULK_ROWS
            && let Some(Op::Insert(insert)) = query.write()
        {
            self.note_added_rows(&insert.table, outcome.rows);
        }
        if !outcome.changes.is_empty() {
            self.enforce_foreign_keys(outcome.changes)?;
        }
        let mut frame = twill_plan::Frame::default();
        for row in returned {
            frame.columns.resize(query.columns.len(), Value::Null);
            query.outputs.iter().zip(row).for_each(|(output, value)| frame.columns[output.id] = value);
            sink(&mut frame)?;
        }
        Ok(outcome.rows)
    }

    #[cold]
    fn check_only_temporary(&self, query: &Query, command: &str) -> Result<()> {
        let mut tables = Vec::new();
        query.plan.walk(&mut |plan| match &plan.op {
            Op::Insert(insert) => tables.push(insert.table.id),
            Op::Update(update) => tables.push(update.table.id),
            Op::Delete(delete) => tables.push(delete.table.id),
            Op::Lock { locks, .. } => tables.extend(locks.iter().map(|lock| lock.table.id)),
            _ => {}
        });
        tables.into_iter().try_for_each(|table| self.check_may_write(table, command))
    }

    pub fn execute(
        &self,
        query: &Query,
        params: Vec<Value>,
        visibility: Visibility,
        profile: Option<&Profile>,
        sink: Sink,
    ) -> Result<Outcome> {
        self.execute_in(&self.start_statement(query, visibility)?, query, params, profile, sink)
    }

    /// Takes the snapshot that a query will run at.
    #[inline]
    pub fn start_statement(&self, query: &Query, visibility: Visibility) -> Result<Statement> {
        let (is_real, visibility) = if self.dialect().is_mysql() {
            self.mysql_visibility(query, visibility)
        } else {
            (true, visibility)
        };
        let (txn, has_rebuilt) = {
            let mut open = self.transaction();
            open.has_run_query |= is_real;
            (open.txn.clone(), !open.schema.rebuilt.is_empty())
        };
        let statement =
            if visibility == Visibility::Latest { txn.latest_statement() } else { txn.statement() }?;
        if has_rebuilt || self.instance.rebuilt_after(statement.timestamp(), None) {
            self.check_not_rebuilt(query, statement.timestamp())?;
        }
        Ok(statement)
    }

    #[inline]
    pub fn execute_in(
        &self,
        statement: &Statement,
        query: &Query,
        params: Vec<Value>,
        profile: Option<&Profile>,
        sink: Sink,
    ) -> Result<Outcome> {
        query.for_each_written_table(&mut |table| self.note_written(table));
        if !query.scattered_joins.is_empty() {
            self.note_scattered_joins(&query.scattered_joins);
        }
        let environment = self.environment();
        let context = Context { environment: &environment, host: Some(self) };
        let mut frame = self.spare_frames.borrow_mut().pop().unwrap_or_default();
        frame.params = params;
        self.effects.borrow_mut().clear();
        let outcome =
            self.instance.executor.execute(Fragment { query, statement, context, profile }, &mut frame, sink);
        frame.columns.clear();
        frame.params.clear();
        self.spare_frames.borrow_mut().push(frame);
        outcome
    }

    fn check_not_rebuilt(&self, query: &Query, snapshot: u64) -> Result<()> {
        let is_too_new = |scan: &Scan| {
            let indexes = [scan.index().id, scan.table.clustered().id];
            let has_changed = |partition| self.instance.store.last_commit(partition) > snapshot;
            // An index that this transaction built lists the latest rows, which may not be the snapshot's.
            indexes.iter().any(|index| self.instance.rebuilt_after(snapshot, Some(*index)))
                || (self.transaction().schema.rebuilt.contains(&indexes[0])
                    && scan.table.row_partitions().into_iter().any(has_changed))
        };
        let mut rebuilt = None;
        query.plan.walk(&mut |plan| {
            if let Op::Scan(scan) = &plan.op
                && !self.schema.borrow().retired.contains(&scan.table.id)
                && is_too_new(scan)
            {
                rebuilt = Some(&scan.table.name);
            }
        });
        rebuilt.map_or(Ok(()), |table| {
            Err(error!(
                SERIALIZATION_FAILURE,
                "could not serialize access due to a concurrent change to table \"{table}\""
            )
            .detail("The table was rewritten, moved or indexed after this transaction's snapshot was taken.")
            .hint("Retry the transaction."))
        })
    }
}
