//! Window functions. It holds one partition at a time, and computes each call over the whole of it.

use std::ops::Range;

use smallvec::SmallVec;
use twill_functions::{Accumulator, Aggregate};
use twill_plan::{ColumnId, Flow, Frame, FrameBound, Sink, Window, WindowCall, WindowFunction};
use twill_types::{Result, Value, bail};

use super::aggregate::ignores;
use super::rows::{Rows, values};
use super::window_frames::{Frames, Partition, Pieces};
use super::{Run, emit};

/// The rows under a leaf of the tree of partial aggregates.
const LEAF_ROWS: usize = 32;

impl Run<'_> {
    pub(super) fn window(&self, window: &Window, frame: &mut Frame, sink: Sink) -> Result<Flow> {
        let mut offsets = Vec::new();
        for call in &window.calls {
            let start = self.frame_offset(&call.frame.start, "starting", frame)?;
            offsets.push([start, self.frame_offset(&call.frame.end, "ending", frame)?]);
        }
        let (columns, mut rows) = (&window.input.output, Rows::default());
        let mut partition_key: Vec<Value> = Vec::new();
        emit!(self.run(&window.input, frame, &mut |frame| {
            if values(&window.partition, frame).ne(&partition_key) {
                // The input is still running, and expects its columns to stay as it set them.
                let current: Vec<Value> = values(columns, frame).cloned().collect();
                emit!(self.finish_partition(window, &offsets, &rows, frame, sink));
                columns.iter().zip(current).for_each(|(&column, value)| frame.columns[column] = value);
                partition_key = values(&window.partition, frame).cloned().collect();
                rows.clear();
            }
            rows.push(values(columns, frame).cloned());
            Ok(Flow::More)
        }));
        self.finish_partition(window, &offsets, &rows, frame, sink)
    }

    fn frame_offset(&self, bound: &FrameBound, end: &str, frame: &mut Frame) -> Result<i64> {
        let (FrameBound::Preceding(offset) | FrameBound::Following(offset)) = bound else { return Ok(0) };
        match self.number(Some(offset), frame)? {
            None => bail!(NULL_NOT_ALLOWED, "frame {end} offset must not be null"),
            Some(..0) => bail!(INVALID_FRAME_OFFSET, "frame {end} offset must not be negative"),
            Some(offset) => Ok(if matches!(bound, FrameBound::Preceding(_)) { -offset } else { offset }),
        }
    }

    fn finish_partition(
        &self,
        window: &Window,
        offsets: &[[i64; 2]],
        rows: &Rows,
        frame: &mut Frame,
        sink: Sink,
    ) -> Result<Flow> {
        if rows.is_empty() {
            return Ok(Flow::More);
        }
        let partition = Partition::new(window, rows);
        let mut results = Vec::with_capacity(window.calls.len());
        for (call, &offsets) in window.calls.iter().zip(offsets) {
            results.push(
                self.compute(call, &partition, &Frames::new(&partition, &call.frame, offsets))?.into_iter(),
            );
        }
        for row in 0..rows.len() {
            self.poll()?;
            rows.load(row, &window.input.output, frame);
            for (call, results) in window.calls.iter().zip(&mut results) {
                frame.columns[call.output] = results.next().expect("a call has a result for each row");
            }
            emit!(sink(frame));
        }
        Ok(Flow::More)
    }

    fn compute(&self, call: &WindowCall, partition: &Partition, frames: &Frames) -> Result<Vec<Value>> {
        let places: SmallVec<[usize; 4]> =
            call.arguments.iter().map(|&column| partition.place(column)).collect();
        let argument = |row: usize, number: usize| &partition.rows.get(row)[places[number]];
        let value_at = |row: Option<usize>| row.map_or(Value::Null, |row| argument(row, 0).clone());
        let count = partition.rows.len();
        let mut aggregator = None;
        let each = |row: usize| {
            self.poll()?;
            let peers = partition.peers(row);
            Ok(match call.function {
                WindowFunction::RowNumber => Value::Int(row as i64 + 1),
                WindowFunction::Rank => Value::Int(peers.start as i64 + 1),
                WindowFunction::DenseRank => Value::Int(partition.group(row) as i64 + 1),
                WindowFunction::PercentRank => Value::Float(peers.start as f64 / (count - 1).max(1) as f64),
                WindowFunction::CumeDist => Value::Float(peers.end as f64 / count as f64),
                WindowFunction::Ntile => ntile(argument(0, 0), row, count)?,
                WindowFunction::Lag | WindowFunction::Lead | WindowFunction::NthValue
                    if argument(row, 1).is_null() =>
                {
                    Value::Null
                }
                WindowFunction::Lag | WindowFunction::Lead => {
                    let direction = if matches!(call.function, WindowFunction::Lag) { -1 } else { 1 };
                    let other =
                        usize::try_from(row as i128 + direction * i128::from(argument(row, 1).as_int()));
                    other
                        .ok()
                        .filter(|&other| other < count)
                        .map_or(argument(row, 2), |other| argument(other, 0))
                        .clone()
                }
                WindowFunction::FirstValue => value_at(frames.pieces(row).into_iter().flatten().next()),
                WindowFunction::LastValue => value_at(frames.pieces(row).into_iter().flatten().next_back()),
                WindowFunction::NthValue => match argument(row, 1).as_int() {
                    ..=0 => {
                        bail!(INVALID_NTH_VALUE_ARGUMENT, "argument of nth_value must be greater than zero")
                    }
                    nth => value_at(frames.pieces(row).into_iter().flatten().nth(nth as usize - 1)),
                },
                WindowFunction::Aggregate(function) => aggregator
                    .get_or_insert_with(|| Aggregator::new(function, partition, &places, call.filter))
                    .over(frames.pieces(row))?,
            })
        };
        (0..count).map(each).collect()
    }
}

/// The first buckets take the rows that are left over.
fn ntile(buckets: &Value, row: usize, count: usize) -> Result<Value> {
    let buckets = match buckets {
        Value::Null => return Ok(Value::Null),
        Value::Int(..=0) => bail!(INVALID_NTILE_ARGUMENT, "argument of ntile must be greater than zero"),
        buckets => buckets.as_int() as usize,
    };
    let (size, larger) = (count / buckets, count % buckets);
    let bucket = if row < larger * (size + 1) { row / (size + 1) } else { (row - larger) / size };
    Ok(Value::Int(bucket as i64 + 1))
}

/// Aggregates the frames of one partition in turn. A frame that extends the one before adds only its
/// new rows. Any other is put together from a tree of partial results, in logarithmic time.
struct Aggregator<'a> {
    function: &'static Aggregate,
    rows: &'a Rows,
    arguments: &'a [usize],
    filter: Option<usize>,
    /// The last frame, with its accumulator and result.
    last: Option<(Pieces, Box<dyn Accumulator>, Value)>,
    /// A node of level `n` covers `LEAF_ROWS << n` rows. Each is made when it is first needed.
    tree: Vec<Vec<Option<Box<dyn Accumulator>>>>,
}

impl<'a> Aggregator<'a> {
    fn new(
        function: &'static Aggregate,
        partition: &Partition<'a>,
        arguments: &'a [usize],
        filter: Option<ColumnId>,
    ) -> Self {
        let (rows, filter) = (partition.rows, filter.map(|column| partition.place(column)));
        Self { function, rows, arguments, filter, last: None, tree: Vec::new() }
    }

    fn over(&mut self, pieces: Pieces) -> Result<Value> {
        let grows = |last: &Pieces| {
            last[0].start == pieces[0].start
                && last[0].end <= pieces[0].end
                && last[1..].iter().all(Range::is_empty)
        };
        let (mut accumulator, mut rest) = match self.last.take() {
            Some(last) if last.0 == pieces => return Ok(self.last.insert(last).2.clone()),
            Some((last, mut accumulator, _)) if grows(&last) => {
                self.add_rows(&mut *accumulator, last[0].end..pieces[0].end)?;
                (accumulator, pieces[1..].iter())
            }
            // The first frame is often the whole partition, and is best added up in order.
            None => {
                let mut accumulator = (self.function.start)();
                self.add_rows(&mut *accumulator, pieces[0].clone())?;
                (accumulator, pieces[1..].iter())
            }
            Some(_) => ((self.function.start)(), pieces.iter()),
        };
        rest.try_for_each(|piece| self.add_range(&mut *accumulator, piece.clone()))?;
        let result = accumulator.finish()?;
        self.last = Some((pieces, accumulator, result.clone()));
        Ok(result)
    }

    fn add_rows(&self, accumulator: &mut dyn Accumulator, rows: Range<usize>) -> Result<()> {
        for row in rows.map(|row| self.rows.get(row)) {
            let arguments: SmallVec<[Value; 2]> =
                self.arguments.iter().map(|&place| row[place].clone()).collect();
            if self.filter.is_none_or(|place| row[place].is_true()) && !ignores(self.function, &arguments) {
                accumulator.update(&arguments)?;
            }
        }
        Ok(())
    }

    fn add_range(&mut self, accumulator: &mut dyn Accumulator, rows: Range<usize>) -> Result<()> {
        if rows.len() < 3 * LEAF_ROWS {
            return self.add_rows(accumulator, rows);
        }
        let (mut leaf, end) = (rows.start.div_ceil(LEAF_ROWS), rows.end / LEAF_ROWS);
        self.add_rows(accumulator, rows.start..leaf * LEAF_ROWS)?;
        while leaf < end {
            let level = leaf.trailing_zeros().min((end - leaf).ilog2()) as usize;
            accumulator.merge(self.node(level, leaf >> level)?)?;
            leaf += 1 << level;
        }
        self.add_rows(accumulator, end * LEAF_ROWS..rows.end)
    }

    /// A copy of a node's accumulator.
    fn node(&mut self, level: usize, place: usize) -> Result<Box<dyn Accumulator>> {
        while self.tree.len() <= level {
            self.tree.push((0..(self.rows.len() / LEAF_ROWS) >> self.tree.len()).map(|_| None).collect());
        }
        if let Some(node) = &self.tree[level][place] {
            return Ok(node.duplicate());
        }
        let mut node = (self.function.start)();
        if level == 0 {
            self.add_rows(&mut *node, place * LEAF_ROWS..(place + 1) * LEAF_ROWS)?;
        } else {
            node.merge(self.node(level - 1, 2 * place)?)?;
            node.merge(self.node(level - 1, 2 * place + 1)?)?;
        }
        Ok(self.tree[level][place].insert(node).duplicate())
    }
}
