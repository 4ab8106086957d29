//! Rewrites pieces into fewer, without their dead rows, so that scans and key searches stay fast.
//!
//! Small delta pieces merge with each other like the digits of a counter, so a row is rewritten a
//! logarithmic number of times. The delta merges into the segments once it is a fixed share of the
//! table, so that each changed row pays for a bounded number of unchanged ones.
//!
//! The rows are copied with no lock held. Marks are carried over afterwards, under the lock, and so
//! include those made meanwhile. One thread does all merging, so pieces keep their places until then.

use std::convert::Infallible;
use std::time::Duration;

use crate::chunk::{CHUNK_BYTES, Schema};
use crate::copy::{ColumnCopy, Pieces};
use crate::piece::{Event, Piece};
use crate::{Bits, CHUNK_ROWS, Chunk, Data, Strings};

/// A busy table is merged when its delta and dead rows are one part in this many.
const BUSY_SHARE: usize = 5;
const QUIET_SHARE: usize = 100;
const QUIET_AFTER: Duration = Duration::from_secs(2);

/// A piece this small costs less to rewrite than to keep apart.
const TINY_PIECE_ROWS: usize = CHUNK_ROWS.div_ceil(256);

/// An input piece and a row of it.
type Origin = (u32, u32);

impl ColumnCopy {
    /// Does the merge that is due, if any, and tells whether it rewrote segments.
    pub(crate) fn merge(&self, horizon: u64) -> bool {
        let (before, is_full) = {
            let mut pieces = self.pieces.lock();
            pieces.iter_mut().for_each(|piece| piece.forget(horizon));
            let is_full = needs_full_merge(&pieces);
            if !is_full && small_tail(&pieces.delta) < 2 {
                return false;
            }
            (pieces.clone(), is_full)
        };
        if is_full {
            self.merge_into_segments(&before);
        } else {
            let places = before.delta.len() - small_tail(&before.delta)..before.delta.len();
            let rewritten = Rewrite::new(&self.schema, before.delta[places.clone()].iter().collect(), &[]);
            let mut pieces = self.pieces.lock();
            let merged = rewritten.with_marks(&pieces.delta[places.clone()].iter().collect::<Vec<_>>());
            pieces.delta.splice(places, merged);
        }
        is_full
    }

    /// Whether [`Self::merge`] will have nothing to do until the copy changes again.
    pub(crate) fn is_settled(&self) -> bool {
        let pieces = self.pieces.lock();
        pieces.last_change.elapsed() > QUIET_AFTER
            && pieces.iter().all(|piece| piece.recent.is_empty())
            && !needs_full_merge(&pieces)
            && small_tail(&pieces.delta) < 2
    }

    pub(crate) fn merge_into_segments(&self, before: &Pieces) {
        let is_touched: Vec<_> = (0..before.segments.len()).map(|place| is_touched(before, place)).collect();
        let untouched = before.segments.iter().zip(&is_touched).filter(|(_, touched)| !**touched);
        let fences: Vec<_> = untouched.map(|(piece, _)| piece.chunk.keys.get(0)).collect();
        let inputs = |pieces| merge_inputs(pieces, &is_touched, before.delta.len());
        let rewritten = Rewrite::new(&self.schema, inputs(before), &fences);

        let mut pieces = self.pieces.lock();
        let merged = rewritten.with_marks(&merge_inputs(&pieces, &is_touched, before.delta.len()));
        let mut is_touched = is_touched.iter();
        pieces.segments.retain(|_| is_touched.next() == Some(&false));
        pieces.segments.extend(merged);
        pieces.segments.sort_by(|a, b| a.chunk.keys.get(0).cmp(b.chunk.keys.get(0)));
        pieces.delta.drain(..before.delta.len());
    }
}

fn merge_inputs<'a>(pieces: &'a Pieces, is_touched: &[bool], delta_count: usize) -> Vec<&'a Piece> {
    let segments = pieces.segments.iter().zip(is_touched).filter(|(_, touched)| **touched);
    segments.map(|(piece, _)| piece).chain(&pieces.delta[..delta_count]).collect()
}

/// The dead rows that no snapshot sees any more.
fn removable_rows(piece: &Piece) -> usize {
    piece.dead_rows - piece.recent.iter().filter(|event| !event.is_birth).count()
}

fn needs_full_merge(pieces: &Pieces) -> bool {
    let rows: usize = pieces.segments.iter().map(|piece| piece.chunk.rows()).sum();
    let delta_rows: usize = pieces.delta.iter().map(|piece| piece.chunk.rows()).sum();
    let waste = delta_rows + pieces.segments.iter().map(removable_rows).sum::<usize>();
    let is_quiet = pieces.last_change.elapsed() > QUIET_AFTER;
    waste > if is_quiet { rows / QUIET_SHARE } else { (rows / BUSY_SHARE).max(CHUNK_ROWS / 16) }
}

/// How many of the newest delta pieces are together at least half of the one before them.
fn small_tail(delta: &[Piece]) -> usize {
    let mut rows = 0;
    let joins = |piece: &&Piece| {
        let own = piece.chunk.rows();
        let is_similar = rows == 0 || own <= (2 * rows).max(TINY_PIECE_ROWS);
        rows += own;
        is_similar && rows <= CHUNK_ROWS && piece.chunk.bytes < CHUNK_BYTES / 4
    };
    delta.iter().rev().take_while(joins).count()
}

/// Whether a segment has rows to drop, or the delta has keys from its first to the next segment's.
fn is_touched(pieces: &Pieces, place: usize) -> bool {
    let first_key = |place: usize| pieces.segments.get(place).map(|piece| piece.chunk.keys.get(0));
    let low = first_key(place).filter(|_| place > 0).unwrap_or_default();
    removable_rows(&pieces.segments[place]) > 0
        || pieces.delta.iter().any(|piece| {
            let keys = &piece.chunk.keys;
            let row = keys.seek(0, low);
            row < keys.len() && first_key(place + 1).is_none_or(|high| keys.get(row) < high)
        })
}

/// New chunks, each with where its rows came from.
struct Rewrite(Vec<(Chunk, Vec<Origin>)>);

impl Rewrite {
    /// No new chunk reaches across a fence.
    fn new(schema: &Schema, inputs: Vec<&Piece>, fences: &[&[u8]]) -> Self {
        let mut origins: Vec<Origin> = Vec::new();
        for (input, piece) in inputs.iter().enumerate() {
            let mut dropped = Bits::clone(&piece.dead);
            piece.recent.iter().filter(|e| !e.is_birth).for_each(|e| dropped.set(e.row as usize, false));
            let kept = (0..piece.chunk.rows()).filter(|&row| !dropped.get(row));
            origins.extend(kept.map(|row| (input as u32, row as u32)));
        }
        let key = |&(input, row): &Origin| inputs[input as usize].chunk.keys.get(row as usize);
        origins.sort_by_key(key);

        let dictionaries = schema.dictionaries();
        let (mut chunks, mut rest) = (Vec::new(), &origins[..]);
        while let Some(first) = rest.first() {
            let fence = fences.get(fences.partition_point(|fence| *fence <= key(first)));
            let available = fence.map_or(rest.len(), |fence| rest.partition_point(|row| key(row) < *fence));
            let even_share = available.div_ceil(available.div_ceil(CHUNK_ROWS));
            let mut bytes = 0;
            let fits = |&&(input, row): &&Origin| {
                let had_room = bytes < CHUNK_BYTES;
                bytes += text_bytes(&inputs[input as usize].chunk, row as usize, &dictionaries);
                had_room
            };
            let rows;
            (rows, rest) = rest.split_at(rest[..even_share].iter().take_while(fits).count());

            let mut keys = Strings::default();
            rows.iter().for_each(|row| keys.push(key(row)));
            let runs: Vec<_> = rows.chunk_by(|a, b| (a.0, a.1 + 1) == *b).collect();
            let Ok(chunk) = schema.chunk(keys, |position, builder| {
                for run in &runs {
                    let (column, start) =
                        (inputs[run[0].0 as usize].chunk.column(position), run[0].1 as usize);
                    builder.extend(column, start..start + run.len(), &dictionaries[position]);
                }
                Ok::<_, Infallible>(())
            });
            chunks.push((chunk, rows.to_vec()));
        }
        Self(chunks)
    }

    /// Takes the marks from the inputs as they are now.
    fn with_marks(self, inputs: &[&Piece]) -> Vec<Piece> {
        let by_row = |piece: &&Piece| {
            let mut events = piece.recent.clone();
            events.sort_by_key(|event| event.row);
            events.into_iter().peekable()
        };
        // An input's rows keep their order, so one pass over its events meets them all.
        let mut events: Vec<_> = inputs.iter().map(by_row).collect();
        let with_marks = |(chunk, origins): (Chunk, Vec<Origin>)| {
            let mut piece = Piece::new(chunk);
            for (new_row, (input, row)) in origins.into_iter().enumerate() {
                if inputs[input as usize].dead.get(row as usize) {
                    piece.mark_dead(new_row);
                }
                while let Some(event) = events[input as usize].next_if(|event| event.row <= row) {
                    if event.row == row {
                        piece.note(Event { row: new_row as u32, ..event });
                    }
                }
            }
            piece
        };
        self.0.into_iter().map(with_marks).collect()
    }
}

fn text_bytes(chunk: &Chunk, row: usize, dictionaries: &[std::sync::Arc<Strings>]) -> usize {
    let columns = chunk.columns.iter().zip(dictionaries);
    let lengths = columns.filter_map(|(column, dictionary)| match &column.as_ref()?.data {
        Data::Text(strings) => Some(strings.get(row).len()),
        Data::Codes(codes) => Some(dictionary.get(codes.get(row) as usize).len()),
        _ => None,
    });
    chunk.keys.get(row).len() + lengths.sum::<usize>()
}
