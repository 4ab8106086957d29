//! Sorting, and keeping only the first rows of an order.
//!
//! As many leading keys as fit are packed into a word that orders the rows, and columns are compared
//! only between rows with the same word. With a limit, each worker keeps its best rows so far and drops
//! any row whose word is beyond theirs before reading its other columns.

use std::cmp::Ordering;
use std::ops::Range;
use std::sync::Arc;

use twill_plan::{ColumnId, SortKey};
use twill_types::Result;

use crate::batch::{BATCH_ROWS, Batch, Block, Rows};
use crate::expr::Node;
use crate::lower::Lowering;
use crate::pipeline::{Next, Origin, Stream, batches, concatenate};
use crate::shape::{Form, SCALE_BITS, Shape};
use crate::simd;
use crate::vector::{Vector, float_rank, leading_bytes};
use crate::workers::Workers;

/// A run of rows is split no further for other threads to sort.
const MIN_SHARED_ROWS: usize = 1 << 13;
const MAX_SORTED_AT_ONCE: usize = 1 << 20;

struct Order {
    keys: Vec<(SortKey, Shape)>,
    /// The leading keys that the word holds in full.
    packed: usize,
}

/// A row's word and its number.
type Entry = (u64, u32);

/// The bits that order a column's values, without the one for NULL.
fn value_bits(shape: &Shape) -> u32 {
    if shape.form.is_ordered() { 128 - shape.bounds.size().saturating_sub(1).leading_zeros() } else { 64 }
}

/// Rises with the value. For strings it is only their start, and for pooled values nothing.
fn ranks(vector: &Vector, shape: &Shape) -> Vec<u64> {
    let (min, unsigned) = (shape.bounds.min, |word: i64| (word ^ i64::MIN) as u64);
    match &shape.form {
        Form::Bool | Form::Int | Form::Scaled(_) => {
            simd::map(&vector.words, move |word| word.wrapping_sub(min) as u64)
        }
        Form::Mixed(_) => simd::map(&vector.words, move |word| unsigned(word >> SCALE_BITS)),
        Form::Float => simd::map(&vector.words, move |word| unsigned(float_rank(word))),
        Form::Any => vec![0; vector.len()],
        Form::Codes(_) | Form::Text => vector.map_texts(&shape.form, leading_bytes),
    }
}

impl Order {
    fn new(keys: Vec<(SortKey, Shape)>) -> Self {
        let mut bits = 0;
        let fits = |(_, shape): &&(SortKey, Shape)| {
            bits += value_bits(shape) + u32::from(shape.nullable);
            bits <= 64 && !shape.form.is_text() && shape.form != Form::Any
        };
        Self { packed: keys.iter().take_while(fits).count(), keys }
    }

    fn words(&self, batch: &Batch) -> Vec<u64> {
        let (mut words, mut free) = (vec![0; batch.len], u64::BITS);
        for (key, shape) in self.keys.iter().take(self.packed + 1) {
            let vector = batch.column(key.column);
            if shape.nullable && free > 0 {
                free -= 1;
                let (nulls_first, none) = (key.order.nulls_first, vec![false; batch.len]);
                let nulls = vector.nulls.as_ref().unwrap_or(&none);
                simd::update(&mut words, nulls, move |word, is_null| {
                    word | u64::from(is_null != nulls_first) << free
                });
            }
            let (bits, flip) = (value_bits(shape), if key.order.descending { u64::MAX } else { 0 });
            if bits > 0 && free > 0 {
                let mut ranks = ranks(&vector, shape);
                if let Some(nulls) = &vector.nulls {
                    simd::update(&mut ranks, nulls, |rank, is_null| if is_null { 0 } else { rank });
                }
                simd::update(&mut words, &ranks, move |word, rank| {
                    word | (rank ^ flip) << (64 - bits) >> (64 - free)
                });
                free = free.saturating_sub(bits);
            }
        }
        words
    }

    /// Rows that tie keep their order.
    fn comparator<'a>(&'a self, block: &'a Block) -> impl Fn(&Entry, &Entry) -> Ordering + Sync + 'a {
        let unpacked: Vec<_> = self.keys[self.packed..]
            .iter()
            .map(|(key, shape)| (key.order, block.column(key.column), &shape.form))
            .collect();
        move |a, b| {
            a.0.cmp(&b.0).then_with(|| {
                let (a, b) = (a.1 as usize, b.1 as usize);
                let mut orderings = unpacked.iter().map(|(order, column, form)| {
                    let (ordering, is_flipped) = match (column.is_null(a), column.is_null(b)) {
                        (false, false) => (column.compare(a, column, b, form), order.descending),
                        (a_is_null, b_is_null) => (a_is_null.cmp(&b_is_null), order.nulls_first),
                    };
                    if is_flipped { ordering.reverse() } else { ordering }
                });
                orderings.find(|ordering| ordering.is_ne()).unwrap_or(a.cmp(&b))
            })
        }
    }

    /// The first `limit` rows, in no order.
    fn best(&self, block: &Block, limit: usize) -> Vec<Entry> {
        let mut entries: Vec<Entry> = self.words(&block.all()).into_iter().zip(0..).collect();
        if limit < entries.len() {
            entries.select_nth_unstable_by(limit, self.comparator(block));
            entries.truncate(limit);
        }
        entries
    }
}

/// One worker's candidates.
#[derive(Clone)]
struct Leaders {
    block: Block,
    /// No row with a greater word can be among the first.
    threshold: u64,
}

impl Leaders {
    fn consume(&mut self, order: &Order, limit: usize, columns: &[ColumnId], batch: &Batch) {
        let threshold = self.threshold;
        let rows = simd::rows_where(&order.words(batch), move |word| word <= threshold);
        if !rows.is_empty() {
            self.block.append(&batch.narrow(&rows));
        }
        if self.block.len >= limit.saturating_mul(2).max(BATCH_ROWS) {
            let (words, mut rows): (Vec<_>, Vec<_>) = order.best(&self.block, limit).into_iter().unzip();
            rows.sort_unstable();
            let mut kept = Block::new(columns);
            kept.append(&Batch::new(&self.block, Rows::List(&rows)));
            *self = Self { block: kept, threshold: words.into_iter().max().unwrap_or(0) };
        }
    }
}

struct Sorted {
    block: Block,
    rows: Vec<u32>,
}

impl Origin for Sorted {
    fn parts(&self) -> Vec<usize> {
        vec![self.rows.len()]
    }

    fn read(&self, _: usize, rows: Range<usize>, next: Next) -> Result<()> {
        batches(rows).try_for_each(|rows| next(&Batch::new(&self.block, Rows::List(&self.rows[rows]))))
    }
}

/// Where a text key has a small dictionary, puts each string's place in sorted order in its stead.
fn rank_dictionaries(stream: &mut Stream, keys: &mut [SortKey], mut new_column: impl FnMut() -> ColumnId) {
    let mut ranks = Vec::new();
    for key in keys {
        let shape = &stream.shapes[&key.column];
        if matches!(&shape.form, Form::Codes(dictionary) if dictionary.len() as f64 <= stream.rows / 4.0) {
            let node = Node::column(key.column, shape).ranked();
            key.column = new_column();
            ranks.push((key.column, node));
        }
    }
    stream.project(ranks);
}

pub fn sort(
    mut stream: Stream,
    keys: &[SortKey],
    output: &[ColumnId],
    limit: Option<usize>,
    lowering: &mut Lowering,
) -> Result<Stream> {
    let (mut keys, workers) = (keys.to_vec(), lowering.workers);
    rank_dictionaries(&mut stream, &mut keys, || lowering.new_column());
    let columns: twill_plan::ColumnSet =
        keys.iter().map(|key| key.column).chain(output.iter().copied()).collect();
    let columns = Vec::from_iter(columns);
    let order = Order::new(keys.iter().map(|key| (*key, stream.shapes[&key.column].clone())).collect());
    let blocks = match limit {
        None => stream.collect(&columns, workers)?,
        Some(limit) => {
            let mut states =
                vec![Leaders { block: Block::new(&columns), threshold: u64::MAX }; workers.pool.threads()];
            stream.drive(&mut states, workers, |leaders, _, batch| {
                let before = leaders.block.len;
                leaders.consume(&order, limit, &columns, batch);
                workers.charge(leaders.block.len.min(limit).saturating_sub(before), columns.len())
            })?;
            states.into_iter().map(|leaders| leaders.block).collect()
        }
    };
    let block = concatenate(blocks, &columns, workers)?;
    let mut entries = order.best(&block, limit.unwrap_or(usize::MAX));
    sort_in_parallel(&mut entries, &order.comparator(&block), workers)?;
    let rows = entries.into_iter().map(|(_, row)| row).collect();
    Ok(Stream::new(Arc::new(Sorted { block, rows }), stream.shapes))
}

/// Splits at medians until every thread has runs to sort, which then need no merging.
fn sort_in_parallel(
    entries: &mut [Entry],
    compare: &(impl Fn(&Entry, &Entry) -> Ordering + Sync),
    workers: Workers,
) -> Result<()> {
    let len = entries.len();
    let longest = (len / workers.pool.threads() + 1).clamp(MIN_SHARED_ROWS, MAX_SORTED_AT_ONCE);
    let mut runs = vec![entries];
    while runs[0].len() > longest {
        let halves = workers.map(runs, len, |run| {
            let middle = run.len() / 2;
            run.select_nth_unstable_by(middle, compare);
            Ok(<[_; 2]>::from(run.split_at_mut(middle)))
        })?;
        runs = halves.into_iter().flatten().collect();
    }
    let sort = |run: &mut [Entry]| {
        run.sort_unstable_by(compare);
        Ok(())
    };
    workers.map(runs, len, sort).map(drop)
}
