//! Reads a table through one of its indexes, in the partitions that may have its rows.

use smallvec::smallvec;
use twill_catalog::{Allowed, PartitionKey, Placement, Table};
use twill_plan::{Expr, Flow, Frame, Partitions, Scan, Sink};
use twill_types::{PartitionId, Result, Value};

use super::ranges::for_each_combination;
use super::{Run, emit, flow};
use crate::write::{Entry, Locator, missing_row};

/// Up to this many partitions are merged even if no order is asked for, where the user never chose to
/// have them. Rows then come as they would on one shard.
const MOST_MERGED_UNASKED: usize = 16;

impl Run<'_> {
    pub(super) fn scan(&self, scan: &Scan, frame: &mut Frame, sink: Sink) -> Result<Flow> {
        let (access, statement, index) = (&scan.access, self.fragment.statement, scan.index());
        let mut prefix = statement.scratch();
        let mut allowed = smallvec![];
        let partitions: Partitions = match (&scan.partitioning().root, self.shard()) {
            (Placement::Single(only), None) => smallvec![*only],
            (_, shard) => {
                allowed = scan.allowed(frame, self);
                scan.partitions(&allowed, shard, &mut prefix)
            }
        };
        if !access.searches.is_empty() {
            return self.search(scan, &partitions, frame, sink);
        }
        prefix.clear();
        // Each key range may need fewer partitions than all of them together.
        let narrows = partitions.len() > 1 && !access.equal.is_empty();
        let single =
            if narrows { 0 } else { access.equal.iter().take_while(|choices| choices.len() == 1).count() };
        for (choices, column) in access.equal[..single].iter().zip(&index.columns) {
            if !self.encode(&choices[0], column.order, frame, &mut prefix)? {
                return Ok(Flow::More);
            }
        }
        let is_point = index.is_unique() && access.equal.len() == index.columns.len();
        if is_point && single == access.equal.len() {
            return self.read_point(scan, &partitions, &prefix, frame, sink);
        }
        let lists = self.encode_lists(access, index, single, frame)?;
        let (mut start, mut end) = (statement.scratch(), statement.scratch());
        if !self.encode_bounds(access, index, frame, [&mut start, &mut end])? {
            return Ok(Flow::More);
        }
        let (mut low, mut high) = (statement.scratch(), statement.scratch());
        for_each_combination(&lists, &mut prefix, &mut Vec::new(), &mut |prefix, chosen| {
            let narrowed = (narrows && narrow(scan, chosen, &mut allowed))
                .then(|| scan.partitions(&allowed, self.shard(), &mut low));
            let partitions = narrowed.as_ref().unwrap_or(&partitions);
            if is_point {
                return self.poll().and_then(|()| self.read_point(scan, partitions, prefix, frame, sink));
            }
            for (bound, suffix) in [(&mut low, &start), (&mut high, &end)] {
                prefix.clone_into(bound);
                bound.extend_from_slice(suffix);
            }
            self.read_range(scan, partitions, (&low, Some(&high)), frame, sink)
        })
    }

    #[inline]
    fn read_point(
        &self,
        scan: &Scan,
        partitions: &[PartitionId],
        key: &[u8],
        frame: &mut Frame,
        sink: Sink,
    ) -> Result<Flow> {
        let statement = self.fragment.statement;
        let mut value = statement.scratch();
        for &partition in partitions {
            if statement.get(scan.index().partition_for(partition), key, &mut value)? {
                return self.yield_entry(scan, partition, (key, &value), frame, sink);
            }
        }
        Ok(Flow::More)
    }

    fn read_range(
        &self,
        scan: &Scan,
        partitions: &[PartitionId],
        range: (&[u8], Option<&[u8]>),
        frame: &mut Frame,
        sink: Sink,
    ) -> Result<Flow> {
        let (statement, index, reverse) = (self.fragment.statement, scan.index(), scan.access.reverse);
        let mut visit = |partition, key: &[u8], value: &[u8]| {
            Ok(self.yield_entry(scan, partition, (key, value), frame, sink)? == Flow::More)
        };
        let is_unasked = scan.table.partitioning().automatic && partitions.len() <= MOST_MERGED_UNASKED;
        if partitions.len() > 1 && (is_unasked || !scan.access.order.is_empty()) {
            let mut pairs: Vec<_> =
                partitions.iter().map(|&partition| (index.partition_for(partition), partition)).collect();
            let stored: Partitions = pairs.iter().map(|(stored, _)| *stored).collect();
            pairs.sort_unstable();
            let beside = |stored| pairs[pairs.partition_point(|(own, _)| *own < stored)].1;
            return statement
                .scan_merged(&stored, range, reverse, |stored, key, value| visit(beside(stored), key, value))
                .map(flow);
        }
        for &partition in partitions {
            emit!(
                statement
                    .scan(index.partition_for(partition), range, reverse, |key, value| visit(
                        partition, key, value
                    ))
                    .map(flow)
            );
        }
        Ok(Flow::More)
    }

    /// `partition` is one of the scan's partitioning, so for a local index it is the row's.
    #[inline]
    fn yield_entry(
        &self,
        scan: &Scan,
        partition: PartitionId,
        (key, value): (&[u8], &[u8]),
        frame: &mut Frame,
        sink: Sink,
    ) -> Result<Flow> {
        let (table, place) = (&*scan.table, scan.access.index);
        if place == 0 {
            return self.yield_stored(scan, Locator { partition, key }, value, frame, sink);
        }
        let entry = Entry::decode(scan.index(), value)?;
        let locator = || entry.locator(table, scan.index(), partition);
        if scan.is_covered_by(place) {
            let facts = table.facts(place);
            for &(column, position) in &scan.columns {
                frame.columns[column] = facts
                    .covered_layout
                    .get(entry.covered, facts.covered.partition_point(|own| *own < position));
            }
        } else {
            let mut row = self.fragment.statement.scratch();
            self.fetch(table, locator()?, &mut row)?;
            load(scan, &row, frame);
        }
        self.yield_row(scan, locator, frame, sink)
    }

    #[inline]
    pub(super) fn yield_stored(
        &self,
        scan: &Scan,
        at: Locator,
        row: &[u8],
        frame: &mut Frame,
        sink: Sink,
    ) -> Result<Flow> {
        load(scan, row, frame);
        self.yield_row(scan, || Ok(at), frame, sink)
    }

    /// Reads a row that the statement is known to see.
    #[inline]
    pub(super) fn fetch(&self, table: &Table, at: Locator, row: &mut Vec<u8>) -> Result<()> {
        if self.fragment.statement.get(at.partition, at.key, row)? { Ok(()) } else { Err(missing_row(table)) }
    }

    #[inline]
    fn yield_row<'k>(
        &self,
        scan: &Scan,
        locator: impl FnOnce() -> Result<Locator<'k>>,
        frame: &mut Frame,
        sink: Sink,
    ) -> Result<Flow> {
        if !Expr::all_hold(&scan.filter, frame, self)? {
            return Ok(Flow::More);
        }
        if let Some(column) = scan.locator {
            let mut bytes = self.fragment.statement.scratch();
            locator()?.encode(&mut bytes);
            frame.columns[column] = Value::Bytes(bytes[..].into());
        }
        sink(frame)
    }
}

#[inline]
fn load(scan: &Scan, row: &[u8], frame: &mut Frame) {
    let layout = scan.table.layout();
    for &(column, position) in &scan.columns {
        frame.columns[column] = layout.get(row, position);
    }
}

/// Allows the partition keys only the values chosen for the index's leading columns. Tells whether any is one.
fn narrow(scan: &Scan, chosen: &[&Value], allowed: &mut [Allowed]) -> bool {
    let mut is_narrowed = false;
    for (column, &value) in scan.index().columns.iter().zip(chosen) {
        let position = column.position;
        let key = scan
            .partitioning()
            .keys
            .iter()
            .position(|key| matches!(key, PartitionKey::Column(own) if *own == position))
            .filter(|_| !column.collation.is_linguistic());
        if let Some(allowed) = key.and_then(|key| allowed.get_mut(key)) {
            (allowed.values, is_narrowed) = (Some(smallvec![value.clone()]), true);
        }
    }
    is_narrowed
}
