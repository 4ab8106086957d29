//! Cursors. Each runs its query on a coroutine, at the snapshot of its DECLARE, a row at a time.
//!
//! Rows are numbered from 1. A cursor stands on one, before the first (0) or after the last. It keeps the
//! rows that it may have to go back to, and one WITH HOLD takes in all the rest before the commit.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;

use corosensei::{Coroutine, CoroutineResult};
use twill_catalog::ObjectId;
use twill_plan::{Flow, Frame};
use twill_syntax::ast::{Declare, Motion};
use twill_types::{Result, Value, bail, error};

use crate::agenda::Item;
use crate::plan_cache::Compiled;
use crate::run::Visibility;
use crate::session::State;
use crate::transaction::Block;
use crate::{Client, Completion, OutputColumn, Row};

/// A cursor that says neither SCROLL nor NO SCROLL can go back this far.
const ROWS_KEPT_UNASKED: u64 = 10_000;

pub(crate) struct Cursor {
    name: String,
    pub columns: Vec<OutputColumn>,
    pub hold: bool,
    pub is_binary: bool,
    /// As [`twill_planner::Bound::cursor_keys`]. Those values follow its columns in each row.
    keys: Vec<(ObjectId, usize)>,
    pub scroll: Option<bool>,
    rows: RefCell<Rows>,
}

#[derive(Default)]
struct Rows {
    /// `None` once the query has ended.
    run: Option<Coroutine<(), Vec<Value>, Result<()>>>,
    kept: VecDeque<Vec<Value>>,
    /// How many came before those.
    dropped: u64,
    position: u64,
    has_failed: bool,
}

impl Rows {
    fn count(&self) -> u64 {
        self.dropped + self.kept.len() as u64
    }

    /// Returns false at the end.
    fn take_next(&mut self) -> Result<bool> {
        let Some(mut run) = self.run.take() else { return Ok(false) };
        self.has_failed = true;
        if let CoroutineResult::Yield(row) = match run.resume(()) {
            CoroutineResult::Return(Err(error)) => return Err(error),
            other => other,
        } {
            self.kept.push_back(row);
            self.run = Some(run);
        }
        self.has_failed = false;
        Ok(self.run.is_some())
    }
}

impl Cursor {
    pub fn forward_only() -> twill_types::Error {
        error!(OBJECT_NOT_READY, "cursor can only scan forward")
            .hint("Declare it with SCROLL option to enable backward scan.")
    }

    /// Goes to a row, or as far towards it as there are rows, and tells whether it is there.
    fn seek(&self, target: u64) -> Result<bool> {
        let rows = &mut *self.rows.borrow_mut();
        if rows.has_failed {
            bail!(OBJECT_NOT_READY, "portal \"{}\" cannot be run", self.name);
        }
        if rows.dropped > 0 && target <= rows.dropped {
            return Err(Self::forward_only());
        }
        let reach = self.scroll.map_or(ROWS_KEPT_UNASKED, |scroll| if scroll { u64::MAX } else { 1 });
        loop {
            let behind = target.min(rows.count()) - rows.dropped;
            let spare = behind.saturating_sub(reach);
            rows.kept.drain(..spare as usize);
            rows.dropped += spare;
            if rows.count() >= target || !rows.take_next()? {
                break;
            }
        }
        rows.position = target.min(rows.count() + 1);
        Ok((1..=rows.count()).contains(&target))
    }

    fn position(&self) -> u64 {
        self.rows.borrow().position
    }

    fn current(&self) -> Vec<Value> {
        let rows = self.rows.borrow();
        rows.kept[(rows.position - rows.dropped - 1) as usize].clone()
    }

    /// One value of the key of the current row of a table.
    pub fn key(&self, table: &twill_catalog::Table, place: usize) -> Result<Value> {
        let (name, mut found) =
            (&self.name, self.keys.iter().enumerate().filter(|(_, (own, _))| *own == table.id));
        let (Some((before, _)), None) = (found.next(), found.next()) else {
            return Err(error!(
                INVALID_CURSOR_STATE,
                "cursor \"{name}\" is not a simply updatable scan of table \"{}\"", table.name
            )
            .hint("Declare it FOR UPDATE."));
        };
        let rows = self.rows.borrow();
        if !(1..=rows.count()).contains(&rows.position) {
            bail!(INVALID_CURSOR_STATE, "cursor \"{name}\" is not positioned on a row");
        }
        let start = self.columns.len() + self.keys[..before].iter().map(|(_, count)| count).sum::<usize>();
        Ok(self.current().swap_remove(start + place))
    }

    /// Calls `visit` on each row that the motion yields.
    fn travel(&self, motion: Motion, visit: &mut dyn FnMut() -> Result<()>) -> Result<()> {
        let from = self.position();
        let goes_back = match motion {
            Motion::Through(count) | Motion::Relative(count) => count < 0 || (count == 0 && from > 0),
            Motion::Absolute(row) => row < 0 || (from > 0 && row.unsigned_abs() <= from),
        };
        if goes_back && self.scroll == Some(false) {
            return Err(Self::forward_only());
        }
        let target = match motion {
            Motion::Through(0) => from,
            Motion::Through(count) => {
                for _ in 0..count.unsigned_abs() {
                    if !self.seek(self.position().saturating_add_signed(count.signum()))? {
                        break;
                    }
                    visit()?;
                }
                return Ok(());
            }
            Motion::Relative(count) => from.saturating_add_signed(count),
            Motion::Absolute(row @ 0..) => row.unsigned_abs(),
            Motion::Absolute(row) => {
                self.seek(u64::MAX).map(|_| self.position().saturating_add_signed(row))?
            }
        };
        if self.seek(target)? { visit() } else { Ok(()) }
    }
}

impl State {
    pub fn declare(&self, declare: &Declare, compiled: &Compiled, params: Vec<Value>) -> Result<Completion> {
        let name = declare.name.text.clone();
        if !declare.hold && self.block.get() == Block::None {
            bail!(NO_ACTIVE_TRANSACTION, "DECLARE CURSOR can only be used in transaction blocks");
        }
        if self.cursors.borrow().contains_key(&name) || self.named_portal(&name).is_some() {
            bail!(DUPLICATE_CURSOR, "cursor \"{name}\" already exists");
        }
        let planned = self.plan(compiled, &params)?;
        let outputs = planned.query.outputs.clone();
        let keys = compiled.bound.cursor_keys.clone();
        let visible = outputs.len() - keys.iter().map(|(_, count)| count).sum::<usize>();
        let columns = outputs[..visible]
            .iter()
            .enumerate()
            .map(|(id, column)| OutputColumn { id, ..column.clone() })
            .collect();
        let values =
            move |frame: &Frame| outputs.iter().map(|output| frame.columns[output.id].clone()).collect();
        let mut rows = Rows::default();
        if planned.query.locks_rows {
            // It may have to start again, which it cannot once other statements have run.
            self.run_query(&planned.query, compiled.command, params, None, &mut |frame| {
                rows.kept.push_back(values(frame));
                Ok(Flow::More)
            })?;
        } else {
            let statement = self.start_statement(&planned.query, Visibility::Snapshot)?;
            let state = self.this.upgrade().expect("the session is running");
            rows.run = Some(Coroutine::with_stack(crate::stacks::borrow()?, move |yielder, ()| {
                let sink = &mut |frame: &mut Frame| {
                    yielder.suspend(values(frame));
                    Ok(Flow::More)
                };
                state.execute_in(&statement, &planned.query, params, None, sink).map(drop)
            }));
        }
        let cursor = Rc::new(Cursor {
            name: name.clone(),
            columns,
            hold: declare.hold,
            is_binary: declare.binary,
            keys,
            scroll: declare.scroll,
            rows: rows.into(),
        });
        self.cursors.borrow_mut().insert(name, cursor.clone());
        self.schedule(Item::Declared(cursor));
        Ok(Completion::of("DECLARE CURSOR"))
    }

    pub fn cursor(&self, name: &str) -> Result<Rc<Cursor>> {
        let found = self.cursors.borrow().get(name).cloned();
        found.ok_or_else(|| error!(INVALID_CURSOR_NAME, "cursor \"{name}\" does not exist"))
    }

    /// The columns that FETCH would give.
    pub fn fetched_columns(&self, name: &str) -> Option<Vec<OutputColumn>> {
        match self.named_portal(name) {
            Some(portal) => portal.try_borrow().ok()?.prepared().columns().map(<[_]>::to_vec),
            None => self.cursor(name).ok().map(|cursor| cursor.columns.clone()),
        }
    }

    /// FETCH, or else MOVE, on a cursor or a protocol's portal. With `describe`, the client is told the columns.
    pub fn fetch_named(
        &self,
        name: &str,
        motion: Motion,
        mut client: Option<&mut dyn Client>,
        describe: bool,
    ) -> Result<u64> {
        if let Some((client, columns)) = client.as_mut().filter(|_| describe).zip(self.fetched_columns(name))
        {
            if self.cursor(name).is_ok_and(|cursor| cursor.is_binary) {
                client.prefer_binary();
            }
            client.columns(&columns)?;
        }
        match self.named_portal(name) {
            Some(portal) => self.fetch_from_portal(&portal, motion, client),
            None => self.fetch(&*self.cursor(name)?, motion, client),
        }
    }

    /// Without a client it only moves. Returns the number of rows.
    pub fn fetch(&self, cursor: &Cursor, motion: Motion, mut client: Option<&mut dyn Client>) -> Result<u64> {
        let (settings, mut count) = (self.settings(), 0);
        cursor.travel(motion, &mut || {
            count += 1;
            self.handle.interrupt.check()?;
            let Some(client) = &mut client else { return Ok(()) };
            client.row(Row { columns: &cursor.columns, frame: &cursor.current(), style: &settings.style })
        })?;
        Ok(count)
    }

    /// Unwinds its query, which gives up its snapshot.
    pub fn forget_cursor(&self, cursor: &Rc<Cursor>) {
        let mut cursors = self.cursors.borrow_mut();
        if cursors.get(&cursor.name).is_some_and(|known| Rc::ptr_eq(known, cursor)) {
            cursors.remove(&cursor.name);
        }
        drop(cursors);
        drop(cursor.rows.take());
    }

    pub fn close_cursors(&self) {
        self.named_portals
            .take()
            .values()
            .filter_map(std::rc::Weak::upgrade)
            .for_each(|portal| crate::Portal::close(&portal));
        self.cursors.take().values().for_each(|cursor| self.forget_cursor(cursor));
    }

    pub fn fill_held_cursors(&self) -> Result<()> {
        let held: Vec<_> = self.cursors.borrow().values().filter(|cursor| cursor.hold).cloned().collect();
        for cursor in held {
            while cursor.rows.borrow_mut().take_next()? {}
        }
        Ok(())
    }
}
