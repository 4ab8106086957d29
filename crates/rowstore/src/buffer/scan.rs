//! Range scans. A cursor copies a batch of visible rows out of a leaf, so that no latch is held
//! while they are used, and then seeks again by key, so that it does not mind what became of the leaf.

use std::ops::Range;

use twill_types::Result;

use super::directory::Seek;
use super::leaf::Content;
use super::page::{PAGE_BYTES, Page};
use super::{Partition, View, clipped};
use crate::Timestamp;
use crate::clock::Clock;

/// Many scans want only their first row, so batches start small.
const FIRST_BATCH_ROWS: usize = 4;
/// When memory is short, a scan stops caching what it reads from the base after this many loads.
const CACHED_LOADS: usize = 8;
const LARGEST_READ_BYTES: usize = 128 << 10;

/// The keys from `low` up to but not including `high`. It can be used again, with its buffers.
#[derive(Default)]
pub struct Cursor {
    low: Vec<u8>,
    high: Vec<u8>,
    bounded: bool,
    reverse: bool,
    finished: bool,
    caches: bool,
    loads: usize,
    batch_rows: usize,
    most_batch_rows: usize,
    pending: Timestamp,
    bytes: Vec<u8>,
    /// Where each row's key and value end in `bytes`.
    ends: Vec<(usize, usize)>,
}

impl Cursor {
    pub fn open(&mut self, low: &[u8], high: Option<&[u8]>, reverse: bool) {
        let (low, high) = (clipped(low), high.map(clipped));
        low.clone_into(&mut self.low);
        high.unwrap_or_default().clone_into(&mut self.high);
        (self.bounded, self.reverse, self.caches) = (high.is_some(), reverse, true);
        (self.loads, self.batch_rows, self.most_batch_rows, self.pending) =
            (0, FIRST_BATCH_ROWS, usize::MAX, 0);
        self.finished = high.is_some_and(|high| high <= low);
    }

    /// For one of many cursors that are open at once. Its first batch is one row.
    pub fn limit_batches(&mut self, rows: usize) {
        (self.batch_rows, self.most_batch_rows) = (1, rows);
    }

    /// The newest commit that it saw before that was durable, or 0.
    #[inline]
    pub fn pending(&self) -> Timestamp {
        self.pending
    }

    /// Frees what a large batch took.
    pub fn close(&mut self) {
        self.ends.clear();
        self.ends.shrink_to(256);
        self.bytes.clear();
        self.bytes.shrink_to(2 * PAGE_BYTES);
    }

    /// Leaves the buffer as it is, for a scan that will not be repeated soon.
    pub fn bypass_cache(&mut self) {
        self.caches = false;
    }

    /// Caches what it reads next even if memory is short, as its rows are about to be changed.
    pub fn keep_caching(&mut self) {
        self.loads = self.loads.min(CACHED_LOADS - 1);
    }

    /// The keys and values of the batch.
    #[inline]
    pub fn rows(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        self.ends.iter().scan(0, |start, &(key_end, end)| {
            let key = &self.bytes[std::mem::replace(start, end)..key_end];
            Some((key, &self.bytes[key_end..end]))
        })
    }

    /// The key and value at a place in the batch.
    #[inline]
    pub fn row(&self, place: usize) -> Option<(&[u8], &[u8])> {
        let &(key_end, end) = self.ends.get(place)?;
        let start = place.checked_sub(1).map_or(0, |before| self.ends[before].1);
        Some((&self.bytes[start..key_end], &self.bytes[key_end..end]))
    }

    fn seek(&self) -> Seek<'_> {
        match (self.reverse, self.bounded) {
            (false, _) => Seek::At(&self.low),
            (true, true) => Seek::Below(&self.high),
            (true, false) => Seek::Last,
        }
    }

    fn span(&self, page: &Page) -> Range<usize> {
        page.span(&self.low, self.bounded.then_some(&self.high))
    }

    /// Takes rows from a page that has all the keys from `low` to `high`, and moves past them.
    fn take(&mut self, page: &Page, low: &[u8], high: Option<&[u8]>, view: View, clock: &Clock) {
        let mut span = self.span(page);
        while !span.is_empty() && self.ends.len() < self.batch_rows {
            let start = if self.reverse {
                span.end = page.group_start(span.end - 1);
                span.end
            } else {
                let start = span.start;
                span.start = page.group_end(start);
                start
            };
            if let Some(value) = page.read_noting(start, view, clock, &mut self.pending) {
                self.bytes.extend_from_slice(page.key(&page.slots[start]));
                let key_end = self.bytes.len();
                self.bytes.extend_from_slice(value);
                self.ends.push((key_end, self.bytes.len()));
            }
        }
        self.batch_rows = self.batch_rows.saturating_mul(8).min(self.most_batch_rows);
        if self.reverse {
            let next = if span.is_empty() { low } else { page.key(&page.slots[span.end]) };
            next.clone_into(&mut self.high);
            self.bounded = true;
        } else if let Some(next) =
            if span.is_empty() { high } else { Some(page.key(&page.slots[span.start])) }
        {
            next.clone_into(&mut self.low);
        } else {
            self.finished = true;
        }
        self.finished |= self.bounded && self.high <= self.low;
    }
}

impl Partition {
    /// Moves the cursor to its next batch, which may be empty. Returns false at the end.
    pub fn advance(&self, cursor: &mut Cursor, view: View) -> Result<bool> {
        if cursor.finished {
            return Ok(false);
        }
        cursor.bytes.clear();
        cursor.ends.clear();
        // The seek borrows a copy, as the cursor moves under the latch.
        let bound = smallvec::SmallVec::<[u8; 64]>::from_slice(if cursor.reverse {
            &cursor.high
        } else {
            &cursor.low
        });
        let seek = match cursor.seek() {
            Seek::At(_) => Seek::At(&bound),
            Seek::Below(_) => Seek::Below(&bound),
            Seek::Last => Seek::Last,
        };
        loop {
            let bytes = ((PAGE_BYTES / 2) << cursor.loads.min(8)).min(LARGEST_READ_BYTES);
            let caches = cursor.caches && (cursor.loads < CACHED_LOADS || self.pool.is_roomy());
            let taken = self.with_leaf(seek, |leaf, content| {
                if content.complete && content.swapped.is_none() {
                    if caches {
                        leaf.touch();
                    }
                    cursor.take(&content.page, &content.low, content.high.as_deref(), view, &self.pool.clock);
                    return Ok(true);
                }
                cursor.loads += 1;
                if !caches {
                    self.take_uncached(content, cursor, seek, bytes, view)?;
                }
                Ok(!caches)
            })?;
            if taken {
                return Ok(true);
            }
            self.load(seek, bytes.min(self.pool.budget_bytes / 64))?;
        }
    }

    /// Calls `look` with a leaf's page, or with a copy if it is swapped out.
    fn peek<T>(&self, content: &Content, look: impl FnOnce(&Page) -> T) -> Result<T> {
        let Some(extent) = content.swapped else { return Ok(look(&content.page)) };
        let mut page = Page::default();
        page.authors.clone_from(&content.page.authors);
        page.restore(&self.pool.swap.read(extent)?);
        Ok(look(&page))
    }

    fn take_uncached(
        &self,
        content: &Content,
        cursor: &mut Cursor,
        seek: Seek,
        bytes: usize,
        view: View,
    ) -> Result<()> {
        if content.complete {
            return self.peek(content, |page| {
                cursor.take(page, &content.low, content.high.as_deref(), view, &self.pool.clock)
            });
        }
        let base = self.read_base(content, seek, bytes)?;
        let high = base.high.as_deref();
        let merged = self.peek(content, |page| page.merged_with(page.span(&base.low, high), &base.rows))?;
        cursor.take(&merged, &base.low, high, view, &self.pool.clock);
        Ok(())
    }

    /// Calls `look` on the part in range of each page that has unsettled slots. After each, and
    /// with no latch held, `proceed` gets the result and says whether to go on.
    fn walk_unsettled<T>(
        &self,
        (low, high): (&[u8], Option<&[u8]>),
        mut look: impl FnMut(&Page, Range<usize>) -> T,
        mut proceed: impl FnMut(T) -> Result<bool>,
    ) -> Result<()> {
        let mut from = smallvec::SmallVec::<[u8; 64]>::from_slice(low);
        loop {
            let (seen, next) = self.with_leaf(Seek::At(&from), |_, content| {
                let unsettled = !content.page.authors.is_empty();
                let seen = unsettled.then(|| self.peek(content, |page| look(page, page.span(&from, high))));
                let next = content.high.as_deref().filter(|&next| high.is_none_or(|high| next < high));
                Ok((seen.transpose()?, next.map(smallvec::SmallVec::from_slice)))
            })?;
            match (seen.map_or(Ok(true), &mut proceed)?, next) {
                (true, Some(next)) => from = next,
                _ => return Ok(()),
            }
        }
    }

    /// Whether a commit after `snapshot`, which must be pinned, changed a key in the range.
    pub fn changed_since(&self, snapshot: Timestamp, low: &[u8], high: Option<&[u8]>) -> Result<bool> {
        let mut changed = false;
        if self.last_commit() > snapshot && high.is_none_or(|high| low < high) {
            let look = |page: &Page, span: Range<usize>| {
                page.slots[span].iter().any(|slot| page.committed_at(slot).is_some_and(|at| at > snapshot))
            };
            self.walk_unsettled((low, high), look, |found| {
                changed = found;
                Ok(!found)
            })?;
        }
        Ok(changed)
    }

    /// Visits in order the keys for which the view sees its owner's version, with the new value.
    pub fn own_writes(
        &self,
        view: View,
        mut visit: impl FnMut(&[u8], Option<&[u8]>) -> Result<()>,
    ) -> Result<()> {
        let look = |page: &Page, span: Range<usize>| -> Vec<_> {
            let seen = page.groups(span.start).filter_map(|(start, _)| page.visible(start, view));
            let own = seen.filter(|slot| page.own_claim(slot, view).is_some());
            own.map(|slot| (page.key(slot).to_vec(), page.value(slot).map(<[u8]>::to_vec))).collect()
        };
        self.walk_unsettled((&[], None), look, |writes| {
            writes.iter().try_for_each(|(key, value)| visit(key, value.as_deref())).map(|()| true)
        })
    }
}
