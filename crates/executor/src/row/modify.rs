//! The operators that lock and change rows.
//!
//! Once the statement is stale they go on only to lock the remaining rows, so that one more attempt
//! is usually enough however many rows are contended.

use std::sync::Arc;

use twill_catalog::Table;
use twill_plan::{
    ColumnId, ConflictUpdate, Delete, Expr, Flow, Frame, Insert, LockStrength, LockWait, OnConflict, Plan,
    RowLock, Sink, Update, Upsert,
};
use twill_txn::{Locked, Strength};
use twill_types::{Result, SqlState, Value, bail, error};

use super::Run;
use super::rows::values;
use crate::write::Locator;
use crate::{RowChange, TableWriter, check_constraints};

/// A stored row with no slots.
const NO_SLOTS: &[u8] = &[0, 0];

#[inline]
fn is_shut(gate: Option<ColumnId>, frame: &Frame) -> bool {
    gate.is_some_and(|gate| !frame.columns[gate].is_true())
}

#[inline]
fn note_place(placed: Option<ColumnId>, writer: &TableWriter, row: &[u8], frame: &mut Frame) -> Result<()> {
    if let Some(placed) = placed {
        frame.columns[placed] = Value::Bytes(writer.partition_of(&[], row)?.to_le_bytes()[..].into());
    }
    Ok(())
}

impl Run<'_> {
    /// Leaves out a row that could not be changed, as the statement has changed it before or is stale.
    fn skip(&self, gate: Option<ColumnId>) -> Result<Flow> {
        if gate.is_some() && !self.fragment.statement.is_stale() {
            return Err(error!(CARDINALITY_VIOLATION, "MERGE command cannot affect row a second time")
                .hint("Ensure that not more than one source row matches any one target row."));
        }
        Ok(Flow::More)
    }

    fn writer<'a>(&'a self, table: &'a Table) -> TableWriter<'a> {
        TableWriter::new(self.fragment.statement, table, self.fragment.context.environment)
    }

    fn observe(&self, observed: bool, table: &Arc<Table>, old: Option<&[u8]>, new: Option<&[u8]>) {
        if observed {
            let (old, new) = (old.map(<[u8]>::to_vec), new.map(<[u8]>::to_vec));
            self.changes.borrow_mut().push(RowChange { table: table.clone(), old, new });
        }
    }

    pub(super) fn lock(
        &self,
        input: &Plan,
        locks: &[RowLock],
        frame: &mut Frame,
        sink: Sink,
    ) -> Result<Flow> {
        self.run(input, frame, &mut |frame| {
            for RowLock { table, locator, strength, wait } in locks {
                let Value::Bytes(locator) = &frame.columns[*locator] else { continue };
                let Locator { partition, key } = Locator::decode(locator);
                let strength = match strength {
                    LockStrength::KeyShare => Strength::KeyShare,
                    LockStrength::Share => Strength::Share,
                    LockStrength::NoKeyUpdate => Strength::NoKeyUpdate,
                    LockStrength::Update => Strength::Update,
                };

                match self.fragment.statement.lock(partition, key, strength, *wait == LockWait::Wait)? {
                    Locked::Yes => {}
                    Locked::Busy if *wait == LockWait::NoWait => {
                        bail!(
                            LOCK_NOT_AVAILABLE,
                            "could not obtain lock on row in relation \"{}\"",
                            table.name
                        )
                    }
                    Locked::Busy | Locked::Repeated | Locked::Missing => return Ok(Flow::More),
                }
            }
            sink(frame)
        })
    }

    pub(super) fn insert(&self, insert: &Insert, frame: &mut Frame, sink: Sink) -> Result<Flow> {
        let (table, writer) = (&insert.table, self.writer(&insert.table));
        let mut row = self.fragment.statement.scratch();
        self.run(&insert.input, frame, &mut |frame| {
            if is_shut(insert.gate, frame) {
                return sink(frame);
            }
            table.layout().patch(NO_SLOTS, |position| Some(&frame.columns[insert.row[position]]), &mut row);
            writer.check_not_null(&row)?;
            check_constraints(table, &insert.checks, &row, frame, self)?;
            match &insert.on_conflict {
                None => writer.insert_checked(&row)?,
                Some(on_conflict) => return self.upsert(insert, on_conflict, &row, frame, sink),
            }
            self.observe(insert.observed, table, None, Some(&row));
            note_place(insert.placed, &writer, &row, frame)?;
            sink(frame)
        })
    }

    fn upsert(
        &self,
        insert: &Insert,
        on_conflict: &OnConflict,
        row: &[u8],
        frame: &mut Frame,
        sink: Sink,
    ) -> Result<Flow> {
        let (statement, writer) = (self.fragment.statement, self.writer(&insert.table));
        let mut locator = statement.scratch();
        for &arbiter in &on_conflict.arbiters {
            if insert.table.indexes[arbiter].exclusion.is_some() {
                if self.fragment.context.host()?.is_excluded(insert.table.id, arbiter, row)? {
                    return Ok(Flow::More);
                }
            } else if writer.find_conflict(arbiter, row, &mut locator)? {
                let Some(update) = &on_conflict.update else { return Ok(Flow::More) };
                return self.update_conflicting(insert, update, Locator::decode(&locator), frame, sink);
            }
        }
        if let Err(error) = writer.insert_checked(row) {
            let is_arbiter = |&arbiter: &usize| {
                error.constraint.as_deref() == Some(insert.table.name_of(&insert.table.indexes[arbiter]))
            };
            let lost_race =
                error.state == SqlState::UNIQUE_VIOLATION && on_conflict.arbiters.iter().any(is_arbiter);
            if lost_race {
                statement.lose_race()?;
            }
            // The row is half written. A stale statement ignores the error and undoes that.
            return Err(error);
        }
        self.observe(insert.observed, &insert.table, None, Some(row));
        note_place(insert.placed, &writer, row, frame)?;
        // RETURNING reads these as the old row.
        for &column in on_conflict.update.iter().flat_map(|update| &update.existing) {
            frame.columns[column] = Value::Null;
        }
        sink(frame)
    }

    fn update_conflicting(
        &self,
        insert: &Insert,
        update: &ConflictUpdate,
        at: Locator,
        frame: &mut Frame,
        sink: Sink,
    ) -> Result<Flow> {
        let (statement, table) = (self.fragment.statement, &insert.table);
        let assigns = |position| update.assignments.iter().any(|(assigned, _)| *assigned == position);
        let changes_key =
            table.indexes.iter().any(|index| index.is_unique() && index.positions().any(assigns));
        let strength = if changes_key { Strength::Update } else { Strength::NoKeyUpdate };
        let (mut old, mut new) = (statement.scratch(), statement.scratch());
        match statement.lock(at.partition, at.key, strength, true)? {
            _ if statement.is_stale() => return Ok(Flow::More),
            Locked::Repeated if update.kind != Upsert::Together => {
                return Err(twill_types::Error::unsupported("proposing one key twice in a statement"));
            }
            Locked::Repeated => {
                return Err(error!(CARDINALITY_VIOLATION, "ON CONFLICT DO UPDATE command cannot affect row a second time")
                    .hint("Ensure that no rows proposed for insertion within the same command have duplicate constrained values."));
            }
            Locked::Missing | Locked::Busy => return statement.lose_race().map(|()| Flow::More),
            Locked::Yes => self.fetch(table, at, &mut old)?,
        }
        let layout = table.layout();
        for (position, &column) in update.existing.iter().enumerate() {
            frame.columns[column] = layout.get(&old, position);
        }
        if !Expr::all_hold(update.condition.as_slice(), frame, self)? {
            return Ok(Flow::More);
        }
        let mut updated = self.assigned(update, frame)?;
        layout.encode(&updated, &mut new);
        // The input expects its columns to stay as it set them, so they are swapped back below.
        let mut swap = |frame: &mut Frame| {
            insert
                .row
                .iter()
                .zip(&mut updated)
                .for_each(|(&column, value)| std::mem::swap(&mut frame.columns[column], value));
        };
        swap(frame);
        let writer = self.writer(table);
        writer.check_not_null(&new)?;
        check_constraints(table, &insert.checks, &new, frame, self)?;
        let mut above = Flow::More;
        if writer.update(at, &old, &new, assigns)? {
            self.observe(insert.observed, table, Some(&old), Some(&new));
            note_place(insert.placed, &writer, &new, frame)?;
            above = sink(frame)?;
        }
        swap(frame);
        Ok(above)
    }

    /// The conflicting row with its new values.
    fn assigned(&self, update: &ConflictUpdate, frame: &mut Frame) -> Result<Vec<Value>> {
        let mut after: Vec<Value> = values(&update.existing, frame).cloned().collect();
        let is_compared = update.kind != Upsert::Together || update.unconditional < update.assignments.len();
        let before = if is_compared { after.clone() } else { Vec::new() };
        for (place, (position, expr)) in update.assignments.iter().enumerate() {
            if place == update.unconditional && after == before {
                break;
            }
            after[*position] = expr.eval(frame, self)?;
            if update.kind == Upsert::InTurn {
                frame.columns[update.existing[*position]] = after[*position].clone();
            }
        }
        if update.kind == Upsert::InTurn || (update.kind == Upsert::Replace && after != before) {
            self.fragment.context.host()?.note_overwrite(after != before);
        }
        Ok(after)
    }

    pub(super) fn update(&self, update: &Update, frame: &mut Frame, sink: Sink) -> Result<Flow> {
        let (statement, table, writer) = (self.fragment.statement, &update.table, self.writer(&update.table));
        let (mut old, mut new) = (statement.scratch(), statement.scratch());
        let source = |position| update.assignments.iter().find(|(assigned, _)| *assigned == position);
        self.run(&update.input, frame, &mut |frame| {
            if is_shut(update.gate, frame) {
                return sink(frame);
            }
            self.fetch(table, Locator::decode(frame.columns[update.locator].as_bytes()), &mut old)?;
            let value = |position| source(position).map(|&(_, column)| &frame.columns[column]);
            table.layout().patch(&old, value, &mut new);
            let checked = writer
                .check_not_null(&new)
                .and_then(|()| check_constraints(table, &update.checks, &new, frame, self));
            let at = Locator::decode(frame.columns[update.locator].as_bytes());
            // The values may be wrong only because the row is about to change, or has changed.
            if let Err(error) = checked {
                let locked = statement.lock(at.partition, at.key, Strength::NoKeyUpdate, true)?;
                return if locked == Locked::Yes && !statement.is_stale() {
                    Err(error)
                } else {
                    self.skip(update.gate)
                };
            }
            if !writer.update(at, &old, &new, |position| source(position).is_some())? {
                return self.skip(update.gate);
            }
            self.observe(update.observed, table, Some(&old), Some(&new));
            note_place(update.placed, &writer, &new, frame)?;
            sink(frame)
        })
    }

    pub(super) fn delete(&self, delete: &Delete, frame: &mut Frame, sink: Sink) -> Result<Flow> {
        let (table, writer) = (&delete.table, self.writer(&delete.table));
        let mut old = self.fragment.statement.scratch();
        self.run(&delete.input, frame, &mut |frame| {
            if is_shut(delete.gate, frame) {
                return sink(frame);
            }
            let at = Locator::decode(frame.columns[delete.locator].as_bytes());
            if delete.observed || table.indexes.len() > 1 {
                self.fetch(table, at, &mut old)?;
            }
            if !writer.delete(at, &old)? {
                return self.skip(delete.gate);
            }
            self.observe(delete.observed, table, Some(&old), None);
            sink(frame)
        })
    }
}
