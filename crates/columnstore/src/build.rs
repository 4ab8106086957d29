//! Reads a snapshot of partitions into copies, a range of keys to each thread at a time.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use twill_rowstore::{Snapshot, Store};
use twill_types::{Error, Interrupt, PartitionId, Result};

use crate::CHUNK_ROWS;
use crate::chunk::{ChunkWriter, Schema};
use crate::copy::{ColumnCopy, Pieces};
use crate::piece::Piece;

pub(crate) fn build_copies(
    rows: &Store,
    snapshot: &Snapshot,
    partitions: &[PartitionId],
    schema: &Arc<Schema>,
    interrupt: &Interrupt,
) -> Result<Vec<ColumnCopy>> {
    let total: u64 = partitions.iter().map(|&partition| rows.row_count(partition)).sum();
    let range_rows = (total / (4 * cores() as u64)).max(2 * CHUNK_ROWS as u64);
    let mut ranges = Vec::new();
    for (place, &partition) in partitions.iter().enumerate() {
        let parts = (rows.row_count(partition) / range_rows) as usize;
        let mut low = Vec::new();
        for boundary in if parts > 1 { rows.split_keys(partition, parts) } else { Vec::new() } {
            ranges.push((place, std::mem::replace(&mut low, boundary.clone()), Some(boundary)));
        }
        ranges.push((place, low, None));
    }
    let chunks = in_parallel(ranges.len(), |range| {
        let ((place, low, high), mut writer) = (&ranges[range], ChunkWriter::new(schema));
        snapshot.scan(partitions[*place], low, high.as_deref(), &mut |key, row| {
            writer.push(key, row);
            interrupt.check().map(|()| true)
        })?;
        Ok(writer.finish())
    })?;
    let mut segments = vec![Vec::new(); partitions.len()];
    for ((place, ..), chunks) in ranges.iter().zip(chunks) {
        segments[*place].extend(chunks.into_iter().map(Piece::new));
    }
    let copy = |(&partition, segments)| {
        let pieces = Pieces::new(segments, Vec::new());
        let mut copy = ColumnCopy::new(partition, schema.clone(), pieces, snapshot.timestamp());
        copy.valid_from = snapshot.timestamp().min(rows.last_commit(partition));
        copy
    };
    Ok(partitions.iter().zip(segments).map(copy).collect())
}

fn cores() -> usize {
    static CORES: std::sync::OnceLock<usize> = std::sync::OnceLock::new();
    *CORES.get_or_init(|| std::thread::available_parallelism().map_or(1, usize::from))
}

/// The results of `work` for each number below `count`, in order.
pub(crate) fn in_parallel<T: Send>(count: usize, work: impl Fn(usize) -> Result<T> + Sync) -> Result<Vec<T>> {
    let next = AtomicUsize::new(0);
    let take_turns = || -> Result<Vec<(usize, T)>> {
        let numbers = std::iter::repeat_with(|| next.fetch_add(1, Relaxed)).take_while(|&n| n < count);
        numbers.map(|number| Ok((number, work(number)?))).collect()
    };
    let mut results = std::thread::scope(|scope| {
        let helpers: Vec<_> = (1..cores().min(count)).map(|_| scope.spawn(take_turns)).collect();
        let mut all = take_turns();
        for helper in helpers {
            let theirs = helper.join().unwrap_or_else(|_| Err(Error::internal("a column loader panicked")));
            all = all.and_then(|all| Ok(all.into_iter().chain(theirs?).collect()));
        }
        all
    })?;
    results.sort_by_key(|(number, _)| *number);
    Ok(results.into_iter().map(|(_, result)| result).collect())
}
