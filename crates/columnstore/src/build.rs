//! Reads a snapshot of a partition into segments, a range of keys to each thread at a time.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use twill_rowstore::{Snapshot, Store};
use twill_types::{Error, Interrupt, Result};

use crate::CHUNK_ROWS;
use crate::chunk::{ChunkWriter, Schema};
use crate::piece::Piece;

pub(crate) fn build_segments(
    rows: &Store,
    snapshot: &Snapshot,
    partition: u64,
    schema: &Schema,
    interrupt: &Interrupt,
) -> Result<Vec<Piece>> {
    let parts = (rows.row_count(partition) as usize / (2 * CHUNK_ROWS)).min(4 * cores());
    let boundaries = if parts > 1 { rows.split_keys(partition, parts) } else { Vec::new() };
    let ranges = in_parallel(boundaries.len() + 1, |part| {
        let low = part.checked_sub(1).map_or(&[][..], |previous| &boundaries[previous]);
        let mut writer = ChunkWriter::new(schema);
        snapshot.scan(partition, low, boundaries.get(part).map(Vec::as_slice), &mut |key, row| {
            writer.push(key, row);
            interrupt.check().map(|()| true)
        })?;
        Ok(writer.finish())
    })?;
    Ok(ranges.into_iter().flatten().map(Piece::new).collect())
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
