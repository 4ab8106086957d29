//! Sorting, on order-preserving key bytes.

use twill_plan::{Expr, Flow, Frame, Plan, Sink, SortKey};
use twill_types::{Result, key};

use super::rows::{Rows, values};
use super::{Run, emit};

/// Keys numbered in order of arrival, for a stable sort.
#[derive(Default)]
pub struct SortKeys {
    /// Append a key here, then call [`Self::finish_key`].
    pub bytes: Vec<u8>,
    ends: Vec<usize>,
}

impl SortKeys {
    #[inline]
    pub fn finish_key(&mut self) {
        self.ends.push(self.bytes.len());
    }

    /// The key that is being appended.
    fn unfinished(&self) -> &[u8] {
        &self.bytes[self.ends.last().copied().unwrap_or(0)..]
    }

    #[inline]
    pub fn get(&self, number: usize) -> &[u8] {
        &self.bytes[number.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[number]]
    }

    pub fn footprint(&self) -> usize {
        self.bytes.len() + 32 * self.ends.len()
    }

    /// The keys' numbers, in ascending order of key.
    pub fn order(&self) -> impl Iterator<Item = usize> + use<> {
        let head = |number| {
            let (key, mut head) = (self.get(number), [0; 16]);
            head[..key.len().min(16)].copy_from_slice(&key[..key.len().min(16)]);
            let head = u128::from_be_bytes(head);
            ((head >> 64) as u64, head as u64, number)
        };
        let mut entries: Vec<_> = (0..self.ends.len()).map(head).collect();
        entries.sort_unstable();
        // Only keys that agree in their first bytes need to be looked at again.
        for tied in entries.chunk_by_mut(|a, b| (a.0, a.1) == (b.0, b.1)) {
            tied.sort_by_key(|entry| self.get(entry.2));
        }
        entries.into_iter().map(|entry| entry.2)
    }
}

impl Run<'_> {
    /// With a limit, it cuts its rows back to that many whenever they have doubled, and from then on
    /// turns away those that sort after the last one kept.
    pub(super) fn sort(
        &self,
        input: &Plan,
        keys: &[SortKey],
        limit: Option<&Expr>,
        frame: &mut Frame,
        sink: Sink,
    ) -> Result<Flow> {
        let limit =
            self.number(limit, frame)?.and_then(|limit| usize::try_from(limit).ok()).unwrap_or(usize::MAX);
        let (mut sorted, mut rows, mut is_full) = (SortKeys::default(), Rows::default(), false);
        if limit == 0 {
            return Ok(Flow::More);
        }
        self.run(input, frame, &mut |frame| {
            let start = sorted.bytes.len();
            keys.iter().for_each(|key| key::encode(&frame.columns[key.column], key.order, &mut sorted.bytes));
            if is_full && sorted.unfinished() >= sorted.get(limit - 1) {
                sorted.bytes.truncate(start);
                return Ok(Flow::More);
            }
            sorted.finish_key();
            rows.push(values(&input.output, frame).cloned());
            if rows.len() >= limit.saturating_mul(2).max(64) {
                let (all_keys, mut all_rows) = (std::mem::take(&mut sorted), std::mem::take(&mut rows));
                for row in all_keys.order().take(limit) {
                    sorted.bytes.extend_from_slice(all_keys.get(row));
                    sorted.finish_key();
                    rows.push(all_rows.take(row));
                }
                is_full = true;
            }
            Ok(Flow::More)
        })?;
        for row in sorted.order().take(limit) {
            self.poll()?;
            input
                .output
                .iter()
                .zip(rows.take(row))
                .for_each(|(&column, value)| frame.columns[column] = value);
            emit!(sink(frame));
        }
        Ok(Flow::More)
    }
}
