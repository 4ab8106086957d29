//! Joins batches of the left side to the stored right side.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use twill_plan::JoinKind;
use twill_types::Result;

use super::table::{JoinTable, NO_ROW, PartitionRows};
use crate::batch::{BATCH_ROWS, Batch, Block, Nulls, Rows};
use crate::expr::{Node, select_all};
use crate::pipeline::{Next, Origin, Stage, batches, pass};
use crate::simd;
use crate::workers::Workers;

pub struct Probe {
    pub kind: JoinKind,
    pub table: JoinTable,
    pub right: Block,
    pub partitions: Vec<PartitionRows>,
    pub keys: Vec<Node>,
    pub conditions: Vec<Node>,
    /// For each right row, if the kind needs to know.
    pub right_matched: Vec<AtomicBool>,
    pub left_nulls: Nulls,
    pub right_nulls: Nulls,
}

impl Stage for Probe {
    fn push(&self, batch: &Batch, workers: Workers, next: Next) -> Result<()> {
        use JoinKind::*;
        let columns = self.keys.iter().map(|key| key.eval(batch, workers)).collect::<Result<Vec<_>>>()?;
        let keys = self.table.codec.encode(&columns, batch.len);
        let rows = self.table.set.select(&keys);
        let (is_existence, is_plain) = (matches!(self.kind, Semi | Anti), self.conditions.is_empty());
        let set_decides = is_existence && is_plain && self.table.set.is_exact;
        if set_decides && self.kind == Semi {
            return pass(batch, &rows, next);
        }

        let mut matched =
            vec![false; if matches!(self.kind, Left | Full | Semi | Anti) { batch.len } else { 0 }];
        if set_decides {
            rows.iter().for_each(|&row| matched[row as usize] = true);
        } else if self.table.is_unique() {
            self.emit(
                batch,
                &rows,
                &self.table.heads(batch.partition, &keys, &rows),
                &mut matched,
                workers,
                next,
            )?;
        } else {
            let (mut left, mut right) = (Vec::with_capacity(BATCH_ROWS), Vec::with_capacity(BATCH_ROWS));
            let marks_only = matches!(self.kind, RightSemi | RightAnti);
            for (&row, mut candidate) in rows.iter().zip(self.table.heads(batch.partition, &keys, &rows)) {
                while candidate != NO_ROW {
                    if self.table.matches(candidate, keys[row as usize], &columns, row) {
                        if !(marks_only && self.right_matched[candidate as usize].load(Relaxed)) {
                            left.push(row);
                            right.push(candidate);
                        } else if is_plain {
                            // Whoever marked this row is marking all that have its key.
                            break;
                        }
                        if left.len() == BATCH_ROWS {
                            workers.interrupt.check()?;
                            self.emit(batch, &left, &right, &mut matched, workers, next)?;
                            left.clear();
                            right.clear();
                        }
                        if is_existence && (is_plain || matched[row as usize]) {
                            break;
                        }
                    }
                    candidate = self.table.after(candidate);
                }
            }
            self.emit(batch, &left, &right, &mut matched, workers, next)?;
        }

        let rows = simd::rows_with(&matched, self.kind == Semi);
        if is_existence || rows.is_empty() {
            return pass(batch, &rows, next);
        }
        next(&batch.narrow(&rows).beside(&self.right_nulls, Rows::List(&rows)))
    }
}

impl Probe {
    /// Takes pairs whose keys are equal.
    fn emit(
        &self,
        batch: &Batch,
        left: &[u32],
        right: &[u32],
        left_matched: &mut [bool],
        workers: Workers,
        next: Next,
    ) -> Result<()> {
        if left.is_empty() {
            return Ok(());
        }
        let is_each_row_once =
            left.len() == batch.len && simd::fold(left, &left[1..], true, |all, a, b| all & (a < b));
        let pairs = batch.pick((!is_each_row_once).then_some(left)).beside(&self.right, Rows::List(right));
        let kept = (!self.conditions.is_empty())
            .then(|| select_all(&self.conditions, &pairs, workers))
            .transpose()?;
        let kept_rows = kept.as_deref().map_or(Rows::Range { start: 0, len: left.len() }, Rows::List);
        let kept_pairs = || (0..kept_rows.len()).map(|place| kept_rows.get(place) as usize);
        if !left_matched.is_empty() {
            kept_pairs().for_each(|pair| left_matched[left[pair] as usize] = true);
        }
        if !self.right_matched.is_empty() {
            // Reading first keeps a cache line shared between workers.
            let flags = kept_pairs().map(|pair| &self.right_matched[right[pair] as usize]);
            flags.filter(|flag| !flag.load(Relaxed)).for_each(|flag| flag.store(true, Relaxed));
        }
        match &kept {
            _ if !(self.kind.yields_left() && self.kind.yields_right()) => Ok(()),
            Some(kept) => pass(&pairs, kept, next),
            None => next(&pairs),
        }
    }
}

/// The right rows that are yielded alone, once every left row has been probed.
impl Origin for Probe {
    fn parts(&self) -> Vec<usize> {
        self.partitions.iter().map(|(_, rows)| rows.len()).collect()
    }

    fn partition(&self, part: usize) -> usize {
        self.partitions[part].0
    }

    fn read(&self, part: usize, rows: Range<usize>, next: Next) -> Result<()> {
        let (partition, Range { start, .. }) = self.partitions[part];
        for range in batches(start + rows.start..start + rows.end) {
            let flags: Vec<_> =
                self.right_matched[range.clone()].iter().map(|flag| flag.load(Relaxed)).collect();
            let rows = simd::rows_with(&flags, self.kind == JoinKind::RightSemi);
            let all = Rows::Range { start: range.start, len: range.len() };
            let batch = Batch::new(&self.right, all).in_partition(partition);
            pass(&batch.pick(None).beside(&self.left_nulls, all), &rows, next)?;
        }
        Ok(())
    }
}
