//! A prepared statement with its parameters, which can be run a few rows at a time.
//!
//! Both engines push rows, so a portal with a row limit runs on a coroutine that pauses after each row.
//! Nothing is computed ahead or held in memory.

use std::cell::RefCell;
use std::rc::Rc;

use corosensei::{Coroutine, CoroutineResult, Yielder};
use twill_syntax::ast::{Motion, StatementKind};
use twill_types::{Error, Result, Value, bail};

use crate::session::State;
use crate::{Client, Completion, OutputColumn, Prepared, Row};

pub struct Portal {
    prepared: Rc<Prepared>,
    /// `None` once it is closed.
    transaction: Option<u64>,
    progress: Progress,
}

enum Progress {
    Ready(Vec<Value>),
    Suspended(Rc<Suspended>),
    Done(Option<Completion>),
    /// It has a name, by which FETCH and CLOSE reach the same portal.
    Shared(Rc<RefCell<Portal>>),
}

type Run = Coroutine<(), Vec<Value>, Result<Completion>>;

pub(crate) struct Suspended(RefCell<Option<Run>>);

impl Suspended {
    /// Unwinds the statement, which gives up its snapshot.
    pub fn close(&self) {
        drop(self.0.take());
    }
}

impl Portal {
    pub(crate) fn new(prepared: Rc<Prepared>, params: Vec<Value>, transaction: u64) -> Self {
        Self { prepared, transaction: Some(transaction), progress: Progress::Ready(params) }
    }

    pub fn prepared(&self) -> &Rc<Prepared> {
        &self.prepared
    }

    #[inline]
    pub(crate) fn is_live(&self, state: &State) -> bool {
        match &self.progress {
            Progress::Shared(inner) => inner.borrow().is_live(state),
            _ => self.transaction == Some(state.transactions_ended.get()),
        }
    }

    /// One that is running stays.
    pub(crate) fn close(portal: &RefCell<Self>) {
        if let Ok(mut portal) = portal.try_borrow_mut() {
            (portal.transaction, portal.progress) = (None, Progress::Done(None));
        }
    }

    /// Returns `None` if it stopped at `max_rows`.
    pub(crate) fn execute(
        &mut self,
        state: &Rc<State>,
        max_rows: Option<u64>,
        client: &mut dyn Client,
    ) -> Result<Option<Completion>> {
        if let Progress::Shared(inner) = &self.progress {
            return inner.borrow_mut().execute(state, max_rows, client);
        }
        let returns_rows = self.prepared.columns().is_some();
        let suspended = match std::mem::replace(&mut self.progress, Progress::Done(None)) {
            Progress::Ready(params) if max_rows.is_some() && returns_rows => self.start(state, params)?,
            Progress::Ready(params) => {
                let completion = state.run_prepared(&self.prepared, params, client, false)?;
                return Ok(Some(self.complete(completion)));
            }
            Progress::Suspended(suspended) => state.check_usable(None).map(|()| suspended)?,
            Progress::Done(Some(completion)) if returns_rows => {
                return Ok(Some(
                    self.complete(Completion { rows: completion.rows.map(|_| 0), ..completion }),
                ));
            }
            Progress::Done(_) | Progress::Shared(_) => bail!(OBJECT_NOT_READY, "portal cannot be run"),
        };
        let Some(mut run) = suspended.0.take() else { bail!(INVALID_CURSOR_NAME, "portal does not exist") };
        let columns = self.prepared.columns().into_iter().flatten().enumerate();
        let columns: Vec<_> = columns.map(|(id, column)| OutputColumn { id, ..column.clone() }).collect();
        let settings = state.settings();
        for sent in 0..max_rows.unwrap_or(u64::MAX) {
            match run.resume(()) {
                CoroutineResult::Yield(frame) => {
                    client.row(Row { columns: &columns, frame: &frame, style: &settings.style })?
                }
                CoroutineResult::Return(completion) => {
                    crate::stacks::give_back(run.into_stack());
                    let completion = completion?;
                    let is_query = self
                        .prepared
                        .statement
                        .as_ref()
                        .is_some_and(|s| matches!(s.kind, StatementKind::Rows(_)));
                    return Ok(Some(self.complete(if is_query {
                        Completion::counted(completion.command, sent)
                    } else {
                        completion
                    })));
                }
            }
        }
        suspended.0.replace(Some(run));
        self.progress = Progress::Suspended(suspended);
        Ok(None)
    }

    fn complete(&mut self, completion: Completion) -> Completion {
        self.progress = Progress::Done(Some(completion));
        completion
    }

    fn start(&self, state: &Rc<State>, params: Vec<Value>) -> Result<Rc<Suspended>> {
        let stack = crate::stacks::borrow()?;
        let (own, prepared) = (state.clone(), self.prepared.clone());
        let run = Coroutine::with_stack(stack, move |yielder, ()| {
            own.run_prepared(&prepared, params, &mut Pausing(Some(yielder)), false)
        });
        let suspended = Rc::new(Suspended(RefCell::new(Some(run))));
        state.transaction().portals.push(Rc::downgrade(&suspended));
        Ok(suspended)
    }
}

impl State {
    pub fn name_portal(&self, name: &str, portal: Portal) -> Portal {
        let (prepared, inner) = (portal.prepared.clone(), Rc::new(RefCell::new(portal)));
        let mut named = self.named_portals.borrow_mut();
        if named.len() == named.capacity() {
            named.retain(|_, known| known.strong_count() > 0);
        }
        named.insert(name.to_owned(), Rc::downgrade(&inner));
        Portal { prepared, transaction: None, progress: Progress::Shared(inner) }
    }

    pub fn named_portal(&self, name: &str) -> Option<Rc<RefCell<Portal>>> {
        let portal = self.named_portals.borrow().get(name)?.upgrade()?;
        let is_live = portal.try_borrow().map_or(true, |portal| portal.is_live(self));
        is_live.then_some(portal)
    }

    /// A portal only goes forward. Without a client it only moves. Returns the number of rows.
    pub fn fetch_from_portal(
        &self,
        portal: &RefCell<Portal>,
        motion: Motion,
        client: Option<&mut dyn Client>,
    ) -> Result<u64> {
        let (skipped, count) = match motion {
            Motion::Through(count @ 1..) => (0, count.unsigned_abs()),
            Motion::Relative(count @ 1..) => (count.unsigned_abs() - 1, 1),
            Motion::Absolute(1..) => {
                return Err(Error::unsupported("an absolute position in a protocol's portal"));
            }
            _ => return Err(crate::cursor::Cursor::forward_only()),
        };
        let portal = portal.try_borrow_mut().ok().filter(|portal| portal.prepared.columns().is_some());
        let Some(mut portal) = portal else { bail!(OBJECT_NOT_READY, "portal cannot be run") };
        let (state, mut unread) = (self.this.upgrade().expect("the session is running"), Pausing(None));
        if skipped > 0 {
            portal.execute(&state, Some(skipped), &mut unread)?;
        }
        let ended = match client {
            Some(client) => portal.execute(&state, Some(count), client),
            None => portal.execute(&state, Some(count), &mut unread),
        }?;
        Ok(ended.map_or(count, |completion| completion.rows.unwrap_or(0)))
    }
}

/// With no coroutine to pause, it lets the rows go by.
pub(crate) struct Pausing<'a>(pub Option<&'a Yielder<(), Vec<Value>>>);

fn only_rows<T>() -> Result<T> {
    Err(Error::internal("a suspended portal yields only rows"))
}

impl Client for Pausing<'_> {
    fn row(&mut self, row: Row) -> Result<()> {
        if let Some(yielder) = self.0 {
            yielder.suspend(row.values().map(|(value, _)| value.clone()).collect());
        }
        Ok(())
    }

    fn columns(&mut self, _: &[OutputColumn]) -> Result<()> {
        only_rows()
    }

    fn complete(&mut self, _: Completion) -> Result<()> {
        only_rows()
    }

    fn start_copy_in(&mut self, _: usize, _: bool) -> Result<()> {
        only_rows()
    }

    fn read_copy(&mut self, _: &mut Vec<u8>) -> Result<bool> {
        only_rows()
    }

    fn start_copy_out(&mut self, _: usize, _: bool) -> Result<()> {
        only_rows()
    }

    fn write_copy(&mut self, _: &[u8]) -> Result<()> {
        only_rows()
    }

    fn end_copy_out(&mut self) -> Result<()> {
        only_rows()
    }
}
