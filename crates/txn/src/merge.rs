//! One ordered scan over several partitions: a cursor for each, in a heap by its next key.

use twill_rowstore::{Cursor, PartitionId};
use twill_types::Result;

use crate::Statement;
use crate::client::LocalPartition;

/// About how many rows all the cursors hold together, unless that leaves each fewer than two.
const BUFFERED_ROWS: usize = 4096;

struct Source {
    partition: LocalPartition,
    cursor: Cursor,
    /// Of its next row, in the cursor's batch.
    place: usize,
}

impl Source {
    #[inline]
    fn row(&self) -> (&[u8], &[u8]) {
        self.cursor.row(self.place).expect("a source in the heap has a row")
    }

    /// Moves to the next batch that has a row. Returns false at the end.
    fn refill(&mut self, statement: &Statement) -> Result<bool> {
        self.place = 0;
        while statement.advance(&self.partition, &mut self.cursor)? {
            if self.cursor.row(0).is_some() {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

/// Restores a heap of places in `sources`, in which only the one at `parent` may be too high.
fn sift_down(heap: &mut [usize], mut parent: usize, sources: &[Source], reverse: bool) {
    let precedes = |a: usize, b: usize| ((sources[a].row().0, a) < (sources[b].row().0, b)) != reverse;
    loop {
        let mut child = 2 * parent + 1;
        if child + 1 < heap.len() && precedes(heap[child + 1], heap[child]) {
            child += 1;
        }
        if child >= heap.len() || precedes(heap[parent], heap[child]) {
            return;
        }
        heap.swap(parent, child);
        parent = child;
    }
}

impl Statement {
    /// As [`Self::scan`], over several partitions in the order of their keys. Equal keys come in the
    /// order of `partitions`, or its reverse.
    pub fn scan_merged(
        &self,
        partitions: &[PartitionId],
        (low, high): (&[u8], Option<&[u8]>),
        reverse: bool,
        mut visit: impl FnMut(PartitionId, &[u8], &[u8]) -> Result<bool>,
    ) -> Result<bool> {
        if let &[only] = partitions {
            return self.scan(only, (low, high), reverse, |key, value| visit(only, key, value));
        }
        let seat = &self.state().seat;
        let tickets: Option<Vec<_>> = self.with_reads(|reads| {
            partitions.iter().filter_map(|&id| reads.note_range(id, low, high)).collect()
        });
        let mut sources = Vec::new();
        for partition in partitions.iter().filter_map(|&id| seat.partition(id)) {
            let mut source = Source { partition, cursor: seat.cursor(), place: 0 };
            source.cursor.open(low, high, reverse);
            source.cursor.limit_batches((BUFFERED_ROWS / partitions.len()).max(2));
            if source.refill(self)? { sources.push(source) } else { seat.put_back(source.cursor) }
        }
        let mut heap: Vec<_> = (0..sources.len()).collect();
        (0..heap.len() / 2).rev().for_each(|parent| sift_down(&mut heap, parent, &sources, reverse));
        while let Some(&first) = heap.first() {
            let source = &mut sources[first];
            let (key, value) = source.row();
            if !visit(source.partition.id(), key, value)? {
                self.with_reads(|reads| {
                    tickets.iter().flatten().for_each(|&ticket| reads.stop_at(ticket, key, reverse))
                });
                break;
            }
            source.place += 1;
            if source.cursor.row(source.place).is_none() && !source.refill(self)? {
                heap.swap_remove(0);
            }
            sift_down(&mut heap, 0, &sources, reverse);
        }
        sources.into_iter().for_each(|source| seat.put_back(source.cursor));
        Ok(heap.is_empty())
    }
}
