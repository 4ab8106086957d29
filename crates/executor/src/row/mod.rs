//! The row engine. It interprets a plan as it stands, so a statement builds nothing before it runs.
//!
//! An operator runs its input with a closure as the sink, and each row is a call of that closure
//! with the values in the one [`Frame`]. An operator returns [`Flow::Enough`] only if its own sink did.

mod aggregate;
mod column;
mod gather;
mod inverted;
mod join;
mod modify;
mod ranges;
mod rows;
mod scan;
mod sort;
mod subquery;
mod system_view;
mod window;
mod window_frames;

use std::any::Any;
use std::cell::{OnceCell, RefCell};
use std::rc::Rc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use smallvec::SmallVec;
use twill_columnengine::ColumnState;
use twill_functions::TableFunction;
use twill_plan::{ColumnId, CteId, Engine, Expr, Flow, Frame, Measured, Op, Plan, Profile, Sink};
use twill_types::{Error, Result, ShardId, Value, bail};

pub use rows::Rows;
use rows::{RowSet, values};
pub use sort::SortKeys;

use crate::{Executor, Fragment, RowChange};

/// Passes on the sink's wish to stop.
macro_rules! emit {
    ($flow:expr) => {
        if $flow? == twill_plan::Flow::Enough {
            return Ok(twill_plan::Flow::Enough);
        }
    };
}
use emit;

#[derive(Clone, Copy)]
pub enum Site<'a> {
    /// Scans reach every shard.
    Session(&'a Executor),
    /// Scans see only this shard's partitions.
    Shard(ShardId),
}

/// One attempt at one statement, or at one shard's fragment of it.
pub struct Run<'a> {
    site: Site<'a>,
    fragment: Fragment<'a>,
    /// What operators keep from one of their runs to the next, by plan id.
    kept: RefCell<Option<HashMap<usize, Rc<dyn Any>>>>,
    /// The CTEs in scope, innermost last.
    ctes: RefCell<Vec<(CteId, Rc<Rows>)>>,
    column_state: OnceCell<Box<ColumnState>>,
    pub changes: RefCell<Vec<RowChange>>,
}

fn flow(wants_more: bool) -> Flow {
    if wants_more { Flow::More } else { Flow::Enough }
}

fn copy_columns(from: &[ColumnId], to: &[ColumnId], frame: &mut Frame) {
    for (&from, &to) in from.iter().zip(to) {
        frame.columns[to] = frame.columns[from].clone();
    }
}

impl<'a> Run<'a> {
    pub fn new(site: Site<'a>, fragment: Fragment<'a>) -> Self {
        Self {
            site,
            fragment,
            kept: RefCell::default(),
            ctes: RefCell::default(),
            column_state: OnceCell::new(),
            changes: RefCell::default(),
        }
    }

    #[inline]
    fn shard(&self) -> Option<ShardId> {
        if let Site::Shard(shard) = self.site { Some(shard) } else { None }
    }

    fn executor(&self) -> Result<&'a Executor> {
        let Site::Session(executor) = self.site else {
            return Err(Error::internal("a shard was given more than a fragment"));
        };
        Ok(executor)
    }

    #[inline]
    fn poll(&self) -> Result<()> {
        self.fragment.statement.interrupt().check()
    }

    fn kept<T: Any>(&self, id: usize) -> Option<Rc<T>> {
        self.kept.borrow().as_ref()?.get(&id)?.clone().downcast().ok()
    }

    fn keep<T: Any>(&self, id: usize, state: Rc<T>) -> Rc<T> {
        self.kept.borrow_mut().get_or_insert_default().insert(id, state.clone());
        state
    }

    #[inline]
    pub fn run(&self, plan: &Plan, frame: &mut Frame, sink: Sink) -> Result<Flow> {
        match self.fragment.profile {
            None => self.operate(plan, frame, sink),
            Some(profile) => self.measure(profile, plan, frame, sink),
        }
    }

    fn measure(&self, profile: &Profile, plan: &Plan, frame: &mut Frame, sink: Sink) -> Result<Flow> {
        let (start, mut above, mut rows) = (Instant::now(), Duration::ZERO, 0);
        let result = self.operate(plan, frame, &mut |frame| {
            let left = Instant::now();
            let result = sink(frame);
            above += left.elapsed();
            rows += 1;
            result
        });
        profile.add(plan.id, Measured { runs: 1, rows, time: start.elapsed().saturating_sub(above) });
        result
    }

    fn operate(&self, plan: &Plan, frame: &mut Frame, sink: Sink) -> Result<Flow> {
        match &plan.op {
            Op::Scan(scan) => self.scan(scan, frame, sink),
            Op::Values { columns, rows } => self.values(columns, rows, frame, sink),
            Op::TableFunction { function, arguments, column } => {
                self.table_function(function, arguments, *column, frame, sink)
            }
            Op::SystemView { .. } => self.system_view(plan, frame, sink),
            Op::Filter { input, conditions } => self.run(input, frame, &mut |frame| {
                if Expr::all_hold(conditions, frame, self)? { sink(frame) } else { Ok(Flow::More) }
            }),
            Op::Project { input, exprs } => self.run(input, frame, &mut |frame| {
                for (column, expr) in exprs {
                    frame.columns[*column] = expr.eval(frame, self)?;
                }
                sink(frame)
            }),
            Op::Join(join) => self.join(plan.id, join, frame, sink),
            Op::Aggregate { input, keys, calls } => self.aggregate(input, keys, calls, frame, sink),
            Op::Window(window) => self.window(window, frame, sink),
            Op::Sort { input, keys, limit } => self.sort(input, keys, limit.as_ref(), frame, sink),
            Op::Limit { input, count, offset, ties } => self.limit(input, [count, offset], ties, frame, sink),
            Op::FirstOfEach { input, keys } => self.first_of_each(input, keys, frame, sink),
            Op::Append { inputs, columns } => self.append(inputs, columns, frame, sink),
            Op::With { cte, definition, columns, input }
                if matches!(definition.op, Op::Engine { engine: Engine::Column, .. }) =>
            {
                self.store_as_columns(*cte, definition, columns, frame)?;
                self.run(input, frame, sink)
            }
            Op::With { cte, definition, columns, input } => {
                let rows = self.collect(definition, columns, frame)?;
                self.with_cte(*cte, rows, || self.run(input, frame, sink))
            }
            Op::CteScan { cte, columns } => self.cte_scan(*cte, columns, frame, sink),
            Op::Recursive { cte, inputs, columns, distinct, max_rounds } => {
                self.recursive(*cte, inputs, columns, (*distinct, *max_rounds), frame, sink)
            }
            Op::Lock { input, locks } => self.lock(input, locks, frame, sink),
            Op::Insert(insert) => self.insert(insert, frame, sink),
            Op::Update(update) => self.update(update, frame, sink),
            Op::Delete(delete) => self.delete(delete, frame, sink),
            Op::Gather(gather) => self.gather(gather, frame, sink),
            Op::Engine { engine: Engine::Row, input } => self.run(input, frame, sink),
            Op::Engine { engine: Engine::Column, input } => self.run_on_columns(input, frame, sink),
        }
    }

    /// Runs a plan to its end and stores some of its columns.
    pub fn collect(&self, plan: &Plan, columns: &[ColumnId], frame: &mut Frame) -> Result<Rows> {
        let mut rows = Rows::default();
        self.run(plan, frame, &mut |frame| {
            rows.push(values(columns, frame).cloned());
            Ok(Flow::More)
        })?;
        Ok(rows)
    }

    fn values(
        &self,
        columns: &[ColumnId],
        rows: &[Vec<Expr>],
        frame: &mut Frame,
        sink: Sink,
    ) -> Result<Flow> {
        for row in rows {
            self.poll()?;
            for (&column, expr) in columns.iter().zip(row) {
                frame.columns[column] = expr.eval(frame, self)?;
            }
            emit!(sink(frame));
        }
        Ok(Flow::More)
    }

    fn evaluate(&self, exprs: &[Expr], frame: &mut Frame) -> Result<SmallVec<[Value; 2]>> {
        let mut values = SmallVec::new();
        for expr in exprs {
            values.push(expr.eval(frame, self)?);
        }
        Ok(values)
    }

    fn table_function(
        &self,
        function: &TableFunction,
        arguments: &[Expr],
        column: ColumnId,
        frame: &mut Frame,
        sink: Sink,
    ) -> Result<Flow> {
        let arguments = self.evaluate(arguments, frame)?;
        for value in (function.body)(&arguments, self.fragment.context)? {
            self.poll()?;
            frame.columns[column] = value?;
            emit!(sink(frame));
        }
        Ok(Flow::More)
    }

    /// An `int8` that may be absent or NULL.
    fn number(&self, expr: Option<&Expr>, frame: &mut Frame) -> Result<Option<i64>> {
        let value = expr.map_or(Ok(Value::Null), |expr| expr.eval(frame, self))?;
        Ok((!value.is_null()).then(|| value.as_int()))
    }

    fn limit(
        &self,
        input: &Plan,
        [count, offset]: [&Option<Expr>; 2],
        ties: &[ColumnId],
        frame: &mut Frame,
        sink: Sink,
    ) -> Result<Flow> {
        let mut skipped = self.number(offset.as_ref(), frame)?.unwrap_or(0);
        if skipped < 0 {
            bail!(INVALID_OFFSET, "OFFSET must not be negative");
        }
        let mut wanted = match self.number(count.as_ref(), frame)?.unwrap_or(i64::MAX) {
            ..0 => bail!(INVALID_LIMIT, "LIMIT must not be negative"),
            0 => return Ok(Flow::More),
            count => count,
        };
        let (mut last, mut above) = (Vec::new(), Flow::More);
        self.run(input, frame, &mut |frame| {
            if skipped > 0 {
                skipped -= 1;
                return Ok(Flow::More);
            }
            match wanted {
                0 if values(ties, frame).ne(&last) => return Ok(Flow::Enough),
                0 => {}
                1 => (wanted, last) = (0, values(ties, frame).cloned().collect()),
                _ => wanted -= 1,
            }
            above = sink(frame)?;
            Ok(if wanted == 0 && ties.is_empty() { Flow::Enough } else { above })
        })?;
        Ok(above)
    }

    fn first_of_each(&self, input: &Plan, keys: &[ColumnId], frame: &mut Frame, sink: Sink) -> Result<Flow> {
        let mut last: Option<SmallVec<[Value; 2]>> = None;
        self.run(input, frame, &mut |frame| {
            if last.as_ref().is_some_and(|last| values(keys, frame).eq(last)) {
                return Ok(Flow::More);
            }
            last = Some(values(keys, frame).cloned().collect());
            sink(frame)
        })
    }

    fn append(
        &self,
        inputs: &[(Plan, Vec<ColumnId>)],
        columns: &[ColumnId],
        frame: &mut Frame,
        sink: Sink,
    ) -> Result<Flow> {
        for (input, own) in inputs {
            emit!(self.run(input, frame, &mut |frame| {
                copy_columns(own, columns, frame);
                sink(frame)
            }));
        }
        Ok(Flow::More)
    }

    fn with_cte(&self, cte: CteId, rows: Rows, run: impl FnOnce() -> Result<Flow>) -> Result<Flow> {
        self.ctes.borrow_mut().push((cte, Rc::new(rows)));
        let result = run();
        self.ctes.borrow_mut().pop();
        result
    }

    fn cte_scan(&self, cte: CteId, columns: &[ColumnId], frame: &mut Frame, sink: Sink) -> Result<Flow> {
        let found = self.ctes.borrow().iter().rfind(|(id, _)| *id == cte).map(|(_, rows)| rows.clone());
        let rows = found.ok_or_else(|| Error::internal("a CTE is scanned outside its scope"))?;
        rows.send(columns, frame, &mut |frame| self.poll().and_then(|()| sink(frame)))
    }

    /// Each row goes up as it is found, so a LIMIT above ends an endless recursion.
    fn recursive(
        &self,
        cte: CteId,
        [first, step]: &[(Plan, Vec<ColumnId>); 2],
        columns: &[ColumnId],
        (distinct, max_rounds): (bool, Option<u64>),
        frame: &mut Frame,
        sink: Sink,
    ) -> Result<Flow> {
        let mut seen = RowSet::default();
        let mut round = |(input, own): &(Plan, Vec<ColumnId>), found: &mut Rows, frame: &mut Frame| {
            self.run(input, frame, &mut |frame| {
                if distinct && !seen.insert(values(own, frame)).1 {
                    return Ok(Flow::More);
                }
                found.push(values(own, frame).cloned());
                copy_columns(own, columns, frame);
                sink(frame)
            })
        };
        let mut found = Rows::default();
        emit!(round(first, &mut found, frame));
        let mut rounds = 0;
        while !found.is_empty() {
            self.poll()?;
            rounds += 1;
            if max_rounds.is_some_and(|most| rounds > most) {
                let error = twill_types::error!(
                    PROGRAM_LIMIT_EXCEEDED,
                    "Recursive query aborted after {rounds} iterations"
                );
                return Err(error.hint("Raise @@cte_max_recursion_depth.").number(3636));
            }
            emit!(self.with_cte(cte, std::mem::take(&mut found), || round(step, &mut found, frame)));
        }
        Ok(Flow::More)
    }
}
