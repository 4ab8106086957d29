//! Reads a table through one of its indexes.
//!
//! The equal values make a key prefix, and the bounds on the next column make a suffix for each end:
//!
//! ```text
//!   a = 1 AND b > 5     from  1 5 AFTER_ALL    up to  1 NULL
//!   a = 1               from  1                up to  1 AFTER_ALL
//! ```

use twill_catalog::Index;
use twill_plan::{Access, Expr, Flow, Frame, Scan, Sink};
use twill_types::key::{self, AFTER_ALL};
use twill_types::{Result, Value, error};

use super::{Run, emit, flow};

impl Run<'_> {
    pub(super) fn scan(&self, scan: &Scan, frame: &mut Frame, sink: Sink) -> Result<Flow> {
        let (access, statement) = (&scan.access, self.fragment.statement);
        let index = &scan.table.indexes[access.index];
        let mut prefix = statement.scratch();
        let single = access.equal.iter().take_while(|choices| choices.len() == 1).count();
        for (choices, column) in access.equal[..single].iter().zip(&index.columns) {
            if !self.encode(&choices[0], column.order, frame, &mut prefix)? {
                return Ok(Flow::More);
            }
        }
        let is_point = index.is_unique() && access.equal.len() == index.columns.len();
        if is_point && single == access.equal.len() {
            return self.read_point(scan, &prefix, frame, sink);
        }
        let lists = self.encode_lists(access, index, single, frame)?;
        let (mut start, mut end) = (statement.scratch(), statement.scratch());
        if !self.encode_bounds(access, index, frame, [&mut start, &mut end])? {
            return Ok(Flow::More);
        }
        let (mut low, mut high) = (statement.scratch(), statement.scratch());
        for_each_combination(&lists, &mut prefix, &mut |prefix| {
            if is_point {
                return self.poll().and_then(|()| self.read_point(scan, prefix, frame, sink));
            }
            for (bound, suffix) in [(&mut low, &start), (&mut high, &end)] {
                prefix.clone_into(bound);
                bound.extend_from_slice(suffix);
            }
            let visit =
                |key: &[u8], value: &[u8]| Ok(self.yield_entry(scan, key, value, frame, sink)? == Flow::More);
            statement.scan(index.partition, (&low, Some(&high)), access.reverse, visit).map(flow)
        })
    }

    /// Appends a value to a key, unless it is NULL.
    #[inline]
    fn encode(&self, expr: &Expr, order: key::Order, frame: &mut Frame, out: &mut Vec<u8>) -> Result<bool> {
        let mut append = |value: &Value| (!value.is_null()).then(|| key::encode(value, order, out)).is_some();
        Ok(match expr.leaf(frame) {
            Some(value) => append(value),
            None => append(&expr.eval(frame, self)?),
        })
    }

    /// For each equal column from `first` on, its distinct encodings in the order of the scan.
    fn encode_lists(
        &self,
        access: &Access,
        index: &Index,
        first: usize,
        frame: &mut Frame,
    ) -> Result<Vec<Vec<Vec<u8>>>> {
        let mut lists = Vec::new();
        for (choices, column) in access.equal.iter().zip(&index.columns).skip(first) {
            let mut list = Vec::with_capacity(choices.len());
            for choice in choices {
                let mut encoded = Vec::new();
                if self.encode(choice, column.order, frame, &mut encoded)? {
                    list.push(encoded);
                }
            }
            list.sort_unstable();
            list.dedup();
            if access.reverse {
                list.reverse();
            }
            lists.push(list);
        }
        Ok(lists)
    }

    /// Returns false if a bound is NULL.
    fn encode_bounds(
        &self,
        access: &Access,
        index: &Index,
        frame: &mut Frame,
        [start, end]: [&mut Vec<u8>; 2],
    ) -> Result<bool> {
        if access.low.is_none() && access.high.is_none() {
            end.push(AFTER_ALL);
            return Ok(true);
        }
        let order = index.columns[access.equal.len()].order;
        let (first, last) =
            if order.descending { (&access.high, &access.low) } else { (&access.low, &access.high) };
        if let Some(bound) = first {
            if !self.encode(&bound.value, order, frame, start)? {
                return Ok(false);
            }
            start.extend((!bound.inclusive).then_some(AFTER_ALL));
        } else if order.nulls_first {
            key::encode(&Value::Null, order, start);
            start.push(AFTER_ALL);
        }
        if let Some(bound) = last {
            if !self.encode(&bound.value, order, frame, end)? {
                return Ok(false);
            }
            end.extend(bound.inclusive.then_some(AFTER_ALL));
        } else if order.nulls_first {
            end.push(AFTER_ALL);
        } else {
            key::encode(&Value::Null, order, end);
        }
        Ok(true)
    }

    #[inline]
    fn read_point(&self, scan: &Scan, key: &[u8], frame: &mut Frame, sink: Sink) -> Result<Flow> {
        let statement = self.fragment.statement;
        let mut value = statement.scratch();
        if statement.get(scan.table.indexes[scan.access.index].partition, key, &mut value)? {
            return self.yield_entry(scan, key, &value, frame, sink);
        }
        Ok(Flow::More)
    }

    #[inline]
    fn yield_entry(
        &self,
        scan: &Scan,
        key: &[u8],
        value: &[u8],
        frame: &mut Frame,
        sink: Sink,
    ) -> Result<Flow> {
        if scan.access.index == 0 {
            return self.yield_row(scan, key, value, frame, sink);
        }
        let mut row = self.fragment.statement.scratch();
        if !scan.columns.is_empty() {
            self.fetch(&scan.table, value, &mut row)?;
        }
        self.yield_row(scan, value, &row, frame, sink)
    }

    /// Reads a row that the statement is known to see.
    #[inline]
    pub(super) fn fetch(&self, table: &twill_catalog::Table, key: &[u8], row: &mut Vec<u8>) -> Result<()> {
        match self.fragment.statement.get(table.clustered().partition, key, row)? {
            true => Ok(()),
            false => Err(error!(DATA_CORRUPTED, "an index of table \"{}\" names a missing row", table.name)),
        }
    }

    #[inline]
    fn yield_row(&self, scan: &Scan, key: &[u8], row: &[u8], frame: &mut Frame, sink: Sink) -> Result<Flow> {
        let layout = scan.table.layout();
        for &(column, position) in &scan.columns {
            frame.columns[column] = layout.get(row, position);
        }
        if !Expr::all_hold(&scan.filter, frame, self)? {
            return Ok(Flow::More);
        }
        if let Some(locator) = scan.locator {
            frame.columns[locator] = Value::Bytes(key.into());
        }
        sink(frame)
    }
}

/// Calls `visit` with `prefix` extended by one choice from each list, in order.
fn for_each_combination(
    lists: &[Vec<Vec<u8>>],
    prefix: &mut Vec<u8>,
    visit: &mut impl FnMut(&[u8]) -> Result<Flow>,
) -> Result<Flow> {
    let Some((choices, rest)) = lists.split_first() else { return visit(prefix) };
    let length = prefix.len();
    for choice in choices {
        prefix.truncate(length);
        prefix.extend_from_slice(choice);
        emit!(for_each_combination(rest, prefix, visit));
    }
    Ok(Flow::More)
}
