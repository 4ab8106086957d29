//! A prepared statement with its parameters, which can be run a few rows at a time.
//!
//! Both engines push rows, so a portal with a row limit runs on a coroutine that pauses after each row.
//! Nothing is computed ahead or held in memory.

use std::cell::RefCell;
use std::rc::Rc;

use corosensei::{Coroutine, CoroutineResult, Yielder};
use twill_syntax::ast::StatementKind;
use twill_types::{Error, Result, Value, bail};

use crate::session::State;
use crate::{Client, Completion, OutputColumn, Prepared, Row};

pub struct Portal {
    prepared: Rc<Prepared>,
    pub(crate) transaction: u64,
    progress: Progress,
}

enum Progress {
    Ready(Vec<Value>),
    Suspended(Rc<Suspended>),
    Done(Option<Completion>),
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
        Self { prepared, transaction, progress: Progress::Ready(params) }
    }

    pub fn prepared(&self) -> &Rc<Prepared> {
        &self.prepared
    }

    /// Returns `None` if it stopped at `max_rows`.
    pub(crate) fn execute(
        &mut self,
        state: &Rc<State>,
        max_rows: Option<u64>,
        client: &mut dyn Client,
    ) -> Result<Option<Completion>> {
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
            Progress::Done(_) => bail!(OBJECT_NOT_READY, "portal cannot be run"),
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
            own.run_prepared(&prepared, params, &mut Pausing(yielder), false)
        });
        let suspended = Rc::new(Suspended(RefCell::new(Some(run))));
        state.transaction().portals.push(Rc::downgrade(&suspended));
        Ok(suspended)
    }
}

struct Pausing<'a>(&'a Yielder<(), Vec<Value>>);

fn only_rows<T>() -> Result<T> {
    Err(Error::internal("a suspended portal yields only rows"))
}

impl Client for Pausing<'_> {
    fn row(&mut self, row: Row) -> Result<()> {
        self.0.suspend(row.values().map(|(value, _)| value.clone()).collect());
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
