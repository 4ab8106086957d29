//! Which rows of a window's partition are each row's peers, and which are in its frame.

use std::ops::Range;

use twill_plan::{ColumnId, FrameBound, FrameExclusion, FrameUnit, Window, WindowFrame};

use super::rows::Rows;

/// A frame, in order: the rows before what is excluded, the current row if it is kept, and the rows after.
pub type Pieces = [Range<usize>; 3];

pub struct Partition<'a> {
    window: &'a Window,
    pub rows: &'a Rows,
    /// Where each group of peers starts, and then the number of rows.
    group_starts: Vec<usize>,
    groups: Vec<usize>,
}

pub struct Frames<'a> {
    partition: &'a Partition<'a>,
    frame: &'a WindowFrame,
    bounds: [Edge; 2],
}

#[derive(Clone, Copy)]
enum Edge {
    Unbounded,
    Rows(i64),
    Groups(i64),
    /// The places of the sort key and of its limit.
    Value(usize, usize),
}

impl<'a> Partition<'a> {
    pub fn new(window: &'a Window, rows: &'a Rows) -> Self {
        let mut this =
            Self { window, rows, group_starts: Vec::new(), groups: Vec::with_capacity(rows.len()) };
        let order: Vec<usize> = window.order.iter().map(|key| this.place(key.column)).collect();
        for row in 0..rows.len() {
            if row == 0 || order.iter().any(|&place| rows.get(row)[place] != rows.get(row - 1)[place]) {
                this.group_starts.push(row);
            }
            this.groups.push(this.group_starts.len() - 1);
        }
        this.group_starts.push(rows.len());
        this
    }

    /// Where a column is in the stored rows.
    pub fn place(&self, column: ColumnId) -> usize {
        self.window
            .input
            .output
            .iter()
            .position(|&own| own == column)
            .expect("a window's input has its columns")
    }

    pub fn group(&self, row: usize) -> usize {
        self.groups[row]
    }

    pub fn peers(&self, row: usize) -> Range<usize> {
        self.group_starts[self.groups[row]]..self.group_starts[self.groups[row] + 1]
    }
}

impl<'a> Frames<'a> {
    /// `offsets` are those of the two bounds, negative for PRECEDING.
    pub fn new(partition: &'a Partition, frame: &'a WindowFrame, offsets: [i64; 2]) -> Self {
        let edge = |bound: &FrameBound, offset| match bound {
            FrameBound::Unbounded => Edge::Unbounded,
            FrameBound::Value { key, limit } => Edge::Value(partition.place(*key), partition.place(*limit)),
            _ if frame.unit == FrameUnit::Rows => Edge::Rows(offset),
            _ => Edge::Groups(offset),
        };
        Self { partition, frame, bounds: [edge(&frame.start, offsets[0]), edge(&frame.end, offsets[1])] }
    }

    /// The frame's first row, or with `is_end` the one after its last.
    fn edge(&self, row: usize, is_end: bool) -> usize {
        let Partition { rows, group_starts, .. } = self.partition;
        let moved = |from: usize, by: i64, limit: usize| {
            (from as i64 + i64::from(is_end)).saturating_add(by).clamp(0, limit as i64) as usize
        };
        let by_groups = |by| group_starts[moved(self.partition.group(row), by, group_starts.len() - 1)];
        match self.bounds[usize::from(is_end)] {
            Edge::Unbounded => rows.len() * usize::from(is_end),
            Edge::Rows(by) => moved(row, by, rows.len()),
            Edge::Groups(by) => by_groups(by),
            Edge::Value(_, limit) if rows.get(row)[limit].is_null() => by_groups(0),
            Edge::Value(key, limit) => {
                let (order, limit) = (self.partition.window.order[0].order, &rows.get(row)[limit]);
                let starts = &group_starts[..group_starts.len() - 1];
                group_starts[starts.partition_point(|&start| {
                    let ordering = order.compare(&rows.get(start)[key], limit);
                    ordering.is_lt() || (is_end && ordering.is_eq())
                })]
            }
        }
    }

    pub fn pieces(&self, row: usize) -> Pieces {
        let start = self.edge(row, false);
        let end = self.edge(row, true).max(start);
        let excluded = match self.frame.exclusion {
            FrameExclusion::NoOthers => return [start..end, 0..0, 0..0],
            FrameExclusion::CurrentRow => row..row + 1,
            FrameExclusion::Group | FrameExclusion::Ties => self.partition.peers(row),
        };
        let keeps_own = self.frame.exclusion == FrameExclusion::Ties && (start..end).contains(&row);
        let own = if keeps_own { row..row + 1 } else { 0..0 };
        [start..excluded.start.clamp(start, end), own, excluded.end.clamp(start, end)..end]
    }
}
