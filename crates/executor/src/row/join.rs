//! Loop joins and hash joins.

use std::cell::OnceCell;
use std::rc::Rc;

use twill_plan::{ColumnId, Expr, Flow, Frame, Join, JoinKind, JoinMethod, Op, Plan, Sink};
use twill_types::{Result, Value};

use super::rows::{RowSet, Rows, values};
use super::{Run, emit};

const END: usize = usize::MAX;

/// The right side of a hash join. The rows of each key are chained in order of arrival.
#[derive(Default)]
struct Built {
    keys: RowSet,
    /// By key, its first and last row.
    chains: Vec<(usize, usize)>,
    rows: Rows,
    next: Vec<usize>,
}

/// A hash join that has run before, with its table if that is the same every time.
type Rerun = OnceCell<Option<Rc<Built>>>;

fn set_null(columns: &[ColumnId], frame: &mut Frame) {
    columns.iter().for_each(|&column| frame.columns[column] = Value::Null);
}

fn can_match(keys: &[ColumnId], nulls_match: &[bool], frame: &Frame) -> bool {
    values(keys, frame).zip(nulls_match).all(|(value, &nulls_match)| nulls_match || !value.is_null())
}

fn gives_same_rows_each_run(plan: &Plan) -> bool {
    let mut scans_cte = false;
    plan.walk(&mut |plan| scans_cte |= matches!(plan.op, Op::CteScan { .. }));
    !scans_cte && !plan.is_volatile() && plan.free_columns().is_empty()
}

/// What a join yields for a left row once all its matches are known.
fn finish_left_row(join: &Join, matched: bool, frame: &mut Frame, sink: Sink) -> Result<Flow> {
    match (join.kind, matched) {
        (JoinKind::Left | JoinKind::Full, false) => {
            set_null(&join.right.output, frame);
            sink(frame)
        }
        (JoinKind::Semi, true) | (JoinKind::Anti, false) => sink(frame),
        _ => Ok(Flow::More),
    }
}

impl Run<'_> {
    pub(super) fn join(&self, id: usize, join: &Join, frame: &mut Frame, sink: Sink) -> Result<Flow> {
        match &join.method {
            JoinMethod::Loop => self.loop_join(join, frame, sink),
            JoinMethod::Hash { left_keys, right_keys, nulls_match } => {
                let build = |frame: &mut Frame| self.build(&join.right, right_keys, nulls_match, frame);
                let built = match self.kept::<Rerun>(id) {
                    None => {
                        self.keep(id, Rc::<Rerun>::default());
                        build(frame)?
                    }
                    Some(rerun) => match rerun.get() {
                        Some(Some(built)) => built.clone(),
                        _ => {
                            let built = build(frame)?;
                            rerun
                                .get_or_init(|| gives_same_rows_each_run(&join.right).then(|| built.clone()));
                            built
                        }
                    },
                };
                self.probe(join, &built, left_keys, nulls_match, frame, sink)
            }
        }
    }

    fn loop_join(&self, join: &Join, frame: &mut Frame, sink: Sink) -> Result<Flow> {
        let yields_pairs = join.kind.yields_right();
        self.run(&join.left, frame, &mut |frame| {
            let mut matched = false;
            let above = self.run(&join.right, frame, &mut |frame| {
                if !Expr::all_hold(&join.conditions, frame, self)? {
                    return Ok(Flow::More);
                }
                matched = true;
                if yields_pairs { sink(frame) } else { Ok(Flow::Enough) }
            })?;
            if yields_pairs && matched { Ok(above) } else { finish_left_row(join, matched, frame, sink) }
        })
    }

    fn build(
        &self,
        right: &Plan,
        keys: &[ColumnId],
        nulls_match: &[bool],
        frame: &mut Frame,
    ) -> Result<Rc<Built>> {
        let mut built = Built::default();
        self.run(right, frame, &mut |frame| {
            let row = built.rows.len();
            built.rows.push(values(&right.output, frame).cloned());
            built.next.push(END);
            if can_match(keys, nulls_match, frame) {
                match built.keys.insert(values(keys, frame)) {
                    (_, true) => built.chains.push((row, row)),
                    (key, false) => built.next[std::mem::replace(&mut built.chains[key].1, row)] = row,
                }
            }
            Ok(Flow::More)
        })?;
        Ok(Rc::new(built))
    }

    fn probe(
        &self,
        join: &Join,
        built: &Built,
        keys: &[ColumnId],
        nulls_match: &[bool],
        frame: &mut Frame,
        sink: Sink,
    ) -> Result<Flow> {
        use JoinKind::*;
        if built.rows.is_empty() && !matches!(join.kind, Left | Full | Anti) {
            return Ok(Flow::More);
        }
        let (right, marks) = (&join.right.output, matches!(join.kind, Full | Right | RightSemi | RightAnti));
        let mut marked = vec![false; if marks { built.rows.len() } else { 0 }];
        emit!(self.run(&join.left, frame, &mut |frame| {
            let key =
                can_match(keys, nulls_match, frame).then(|| built.keys.find(values(keys, frame))).flatten();
            let (mut next, mut matched) = (key.map_or(END, |key| built.chains[key].0), false);
            while next != END {
                let row = next;
                self.poll()?;
                if !join.kind.yields_left() && marked[row] {
                    // With no conditions, the rest of the chain was marked along with it.
                    next = if join.conditions.is_empty() { END } else { built.next[row] };
                    continue;
                }
                next = built.next[row];
                built.rows.load(row, right, frame);
                if Expr::all_hold(&join.conditions, frame, self)? {
                    matched = true;
                    if marks {
                        marked[row] = true;
                    }
                    match join.kind {
                        Semi | Anti => break,
                        RightSemi | RightAnti => {}
                        Inner | Left | Right | Full => emit!(sink(frame)),
                    }
                }
            }
            finish_left_row(join, matched, frame, sink)
        }));
        for row in (0..marked.len()).filter(|&row| marked[row] == (join.kind == RightSemi)) {
            self.poll()?;
            if join.kind.yields_left() {
                set_null(&join.left.output, frame);
            }
            built.rows.load(row, right, frame);
            emit!(sink(frame));
        }
        Ok(Flow::More)
    }
}
