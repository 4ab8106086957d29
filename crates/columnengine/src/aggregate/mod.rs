//! Grouping and aggregates. Each worker keeps its own groups, which are merged at the end. Where the keys
//! settle the partition, a worker starts afresh with each, and groups of different ones are never merged.
//!
//! Calls that take the same rows share a feed. A DISTINCT feed first groups by the keys and its
//! arguments, and then gives those groups to its calls as if they were the rows.

mod calls;
mod dependencies;
mod groups;
mod merge;
mod state;

use std::sync::Arc;

use twill_plan::{AggregateCall, ColumnId, Expr, Plan};
use twill_types::Result;

use crate::batch::{Batch, Block, Part, unify};
use crate::expr::Node;
use crate::key::KeyCodec;
use crate::lower::Lowering;
use crate::pipeline::Stream;
use crate::shape::Shapes;
use crate::simd;
use crate::workers::Workers;
use calls::{Finisher, Tally};
use dependencies::Dependencies;
use groups::{Grouping, Groups, Index};
use merge::merge;

/// An array of this many slots is always cheap, and one of more than the limit is too slow to reach into.
const SMALL_ARRAY: u64 = 1 << 12;
const MAX_ARRAY: u64 = 1 << 23;

const MIN_LIST_GROUPS: usize = 1 << 16;
const CACHED_GROUPS: usize = 1 << 19;

struct Feed<'a> {
    condition: Option<&'a Expr>,
    filter: Option<Node>,
    /// Computed in order, into columns of their own, so that a later one can use an earlier one.
    arguments: Vec<(ColumnId, &'a Expr, Node)>,
    distinct: Option<(&'a [Expr], Grouping)>,
}

/// One worker's groups.
struct Table<'a> {
    grouping: &'a Grouping,
    tallies: &'a [Tally],
    workers: Workers<'a>,
    current: Groups,
    index: Index,
    spare_slots: Vec<u32>,
    /// Those that `current` has taken.
    rows: usize,
    morsel: usize,
    finished: Vec<Groups>,
}

impl<'a> Table<'a> {
    fn new(grouping: &'a Grouping, tallies: &'a [Tally], workers: Workers<'a>) -> Self {
        let current = Groups::new(grouping, tallies.iter().map(Tally::start).collect(), false, 0);
        let (spare_slots, finished) = Default::default();
        let mut table = Self {
            grouping,
            tallies,
            workers,
            current,
            index: Index::Runs,
            spare_slots,
            rows: 0,
            morsel: 0,
            finished,
        };
        table.start_partition(0);
        table
    }

    fn start_partition(&mut self, partition: usize) {
        self.start_list(self.grouping.codec.size.is_some_and(|size| size > SMALL_ARRAY));
        self.current.partition = partition;
    }

    fn groups_of(&mut self, morsel: usize, batch: &Batch) -> Result<Vec<u32>> {
        let identity = self.grouping.identify(batch);
        if self.grouping.is_settled && batch.partition != self.current.partition {
            self.start_partition(batch.partition);
        }
        if self.current.is_sorted {
            // Another worker may have the morsels between, and lists must not reach across its lists.
            if std::mem::replace(&mut self.morsel, morsel) != morsel {
                self.start_list(true);
            }
            if !self.current.is_continued_by(&identity.0) {
                self.start_list(false);
            }
        }
        if matches!(self.index, Index::Hashed(_)) && self.is_outgrowing_cache() {
            self.start_list(false);
        }
        self.rows += batch.len;
        let known = self.current.len();
        let groups = self.current.add_rows(&mut self.index, self.grouping, identity, batch)?;
        self.workers.charge(self.current.len() - known, self.grouping.columns.len() + self.tallies.len())?;
        Ok(groups)
    }

    /// Among `n` keys, about `g * g / 2n` rows repeat one by the time that `g` have been seen. With too many
    /// keys to hold in cache, it is faster to leave repeats to the merge, whose buckets do fit.
    fn is_outgrowing_cache(&self) -> bool {
        let groups = self.current.len();
        groups >= MIN_LIST_GROUPS && groups * groups > 2 * CACHED_GROUPS * (self.rows - groups)
    }

    fn start_list(&mut self, is_sorted: bool) {
        self.rows = 0;
        if let Index::Direct(mut slots) = std::mem::replace(&mut self.index, Index::Runs) {
            self.current.keys.iter().for_each(|&key| slots[key as usize] = 0);
            self.spare_slots = slots;
        }
        if !is_sorted {
            self.index = self.grouping.unsorted_index(&mut self.spare_slots);
        }
        let states = self.tallies.iter().map(Tally::start).collect();
        let empty = Groups::new(self.grouping, states, is_sorted, self.current.partition);
        self.finished.push(std::mem::replace(&mut self.current, empty));
    }

    fn update(&mut self, feed: usize, groups: &[u32], batch: &Batch) -> Result<()> {
        let mut own =
            self.tallies.iter().zip(&mut self.current.states).filter(|(tally, _)| tally.feed == feed);
        own.try_for_each(|(tally, state)| tally.update(state, groups, batch))
    }

    fn merge(
        tables: impl Iterator<Item = Self>,
        grouping: &Grouping,
        workers: Workers,
    ) -> Result<Vec<Groups>> {
        merge(
            tables.flat_map(|table| table.finished.into_iter().chain([table.current])).collect(),
            grouping,
            workers,
        )
    }
}

struct Worker<'a> {
    main: Table<'a>,
    /// By feed.
    distinct: Vec<Option<Table<'a>>>,
}

impl Worker<'_> {
    fn consume(&mut self, feeds: &[Feed], morsel: usize, batch: &Batch, workers: Workers) -> Result<()> {
        // A DISTINCT feed with no filter brings every group later.
        let is_deferred = feeds.iter().all(|feed| feed.distinct.is_some())
            && feeds.iter().any(|feed| feed.filter.is_none());
        let groups = if is_deferred { Vec::new() } else { self.main.groups_of(morsel, batch)? };
        for (number, feed) in feeds.iter().enumerate() {
            let rows = feed.filter.as_ref().map(|filter| filter.select(batch, workers)).transpose()?;
            let fed = batch.pick(rows.as_deref());
            if fed.len == 0 {
                continue;
            }
            for (id, _, node) in &feed.arguments {
                fed.set(*id, node.eval(&fed, workers)?);
            }
            match (&mut self.distinct[number], &rows) {
                (Some(table), _) => drop(table.groups_of(morsel, &fed)?),
                (None, Some(rows)) => self.main.update(number, &simd::gather(&groups, rows), &fed)?,
                (None, None) => self.main.update(number, &groups, &fed)?,
            }
        }
        Ok(())
    }
}

fn grouping(identifying: &[ColumnId], all: &[ColumnId], stream: &Stream) -> Grouping {
    let Stream { shapes, rows, spread, .. } = stream;
    let mut columns = Vec::new();
    let mut add = |ids: &[ColumnId]| {
        for id in ids {
            if !columns.contains(id) {
                columns.push(*id);
            }
        }
        columns.len()
    };
    let identifying = add(identifying);
    add(all);
    let codec = KeyCodec::new(columns[..identifying].iter().map(|id| shapes[id].clone()));
    let is_direct =
        codec.size.is_some_and(|size| size <= (16 * rows.min(1e9) as u64).clamp(16 * SMALL_ARRAY, MAX_ARRAY));
    let is_settled = !all.is_empty() && spread.as_ref().is_some_and(|spread| spread.is_settled_by(all));
    Grouping { columns, identifying, codec, is_direct, is_settled }
}

impl Lowering<'_> {
    pub fn aggregate(
        &mut self,
        node: usize,
        mut stream: Stream,
        input: &Plan,
        keys: &[ColumnId],
        calls: &[AggregateCall],
    ) -> Result<Stream> {
        let mut costliest_first = keys.to_vec();
        costliest_first.sort_by_key(|id| stream.shapes[id].form.is_ordered());
        let identifying = if keys.len() > 1 {
            Dependencies::of(input).identifying(&costliest_first)
        } else {
            costliest_first
        };
        let main = grouping(&identifying, keys, &stream);

        let (mut feeds, mut tallies, mut finishers) = (Vec::<Feed>::new(), Vec::new(), Vec::new());
        for call in calls {
            let distinct = call.distinct.then_some(&call.arguments[..]);
            let is_shared = |feed: &Feed| {
                feed.condition == call.filter.as_ref()
                    && feed.distinct.as_ref().map(|(arguments, _)| *arguments) == distinct
            };
            let number = feeds.iter().position(is_shared).unwrap_or(feeds.len());
            if number == feeds.len() {
                let filter =
                    call.filter.as_ref().map(|filter| self.compiler(&stream).compile(filter)).transpose()?;
                feeds.push(Feed {
                    condition: call.filter.as_ref(),
                    filter,
                    arguments: Vec::new(),
                    distinct: None,
                });
            }
            let feed = &mut feeds[number];
            let ids = call.arguments.iter().map(|argument| self.argument(argument, feed, &mut stream));
            let ids = ids.collect::<Result<Vec<_>>>()?;
            let with_arguments = || grouping(&[&identifying[..], &ids].concat(), keys, &stream);
            feed.distinct = distinct.map(|arguments| (arguments, with_arguments()));
            let inputs: Vec<_> = ids.iter().map(|id| (*id, stream.shapes[id].clone())).collect();
            let sees_every_group = !keys.is_empty() && call.filter.is_none();
            finishers.push(Finisher::new(call, &inputs, number, sees_every_group, &mut tallies));
        }

        let workers = self.workers;
        let mut lists = run(&stream, &main, &feeds, &tallies, workers)?;
        if keys.is_empty() && lists.is_empty() {
            let mut table = Table::new(&main, &tallies, workers);
            table.groups_of(0, &Block { len: 1, columns: Vec::new() }.all())?;
            lists.push(table.current);
        }
        let groups = lists.iter().map(Groups::len).sum();
        let partitions: Vec<_> = lists.iter().map(|list| list.partition).collect();
        let parts = workers.map(lists, groups, |list| {
            let (len, mut columns) = (list.len(), Vec::new());
            for (vector, id) in list.columns.into_iter().zip(&main.columns) {
                let shape = vector.shape(stream.shapes[id].form.clone());
                columns.push((vector, shape));
            }
            for finisher in &finishers {
                columns.push(finisher.finish(&list.states)?);
            }
            Ok(Part { len, columns })
        })?;
        let key_columns = main.columns.iter().map(|&id| (id, self.type_of(id)));
        let columns: Vec<_> = key_columns.chain(calls.iter().map(|call| (call.output, call.ty))).collect();
        let (blocks, shapes) = unify(parts, &columns);
        let spread = stream.spread.filter(|_| main.is_settled);
        spread.as_ref().inspect(|_| self.note_partitions(node, partitions.chunk_by(usize::eq).count()));
        let blocks: Vec<_> = partitions.into_iter().zip(blocks).collect();
        Ok(Stream { spread, ..Stream::new(Arc::new(blocks), shapes) })
    }

    /// The column in which a feed's batches have an argument.
    fn argument<'a>(
        &mut self,
        argument: &'a Expr,
        feed: &mut Feed<'a>,
        stream: &mut Stream,
    ) -> Result<ColumnId> {
        fn reuse(expr: &mut Expr, feed: &Feed) {
            match feed.arguments.iter().find(|(_, earlier, _)| **earlier == *expr) {
                Some((id, ..)) => *expr = Expr::column(*id, expr.ty),
                None => expr.children_mut().iter_mut().for_each(|child| reuse(child, feed)),
            }
        }
        let mut expr = argument.clone();
        reuse(&mut expr, feed);
        if let Some(id) = expr.as_column() {
            return Ok(id);
        }
        let (id, node) = (self.new_column(), self.compiler(stream).compile(&expr)?);
        stream.shapes.insert(id, node.shape.clone());
        feed.arguments.push((id, argument, node));
        Ok(id)
    }
}

fn run(
    stream: &Stream,
    main: &Grouping,
    feeds: &[Feed],
    tallies: &[Tally],
    workers: Workers,
) -> Result<Vec<Groups>> {
    let worker = |_| Worker {
        main: Table::new(main, tallies, workers),
        distinct: feeds
            .iter()
            .map(|feed| feed.distinct.as_ref().map(|(_, grouping)| Table::new(grouping, &[], workers)))
            .collect(),
    };
    let mut states: Vec<_> = (0..workers.pool.threads()).map(worker).collect();
    stream
        .drive(&mut states, workers, |state, morsel, batch| state.consume(feeds, morsel, batch, workers))?;
    for (number, feed) in feeds.iter().enumerate() {
        let Some((_, grouping)) = &feed.distinct else { continue };
        let lists = Table::merge(
            states.iter_mut().filter_map(|state| state.distinct[number].take()),
            grouping,
            workers,
        )?;
        let block = |list: Groups| {
            let (len, columns) = (list.len(), grouping.columns.iter().copied().zip(list.columns).collect());
            (list.partition, Block { len, columns })
        };
        let values =
            Stream::new(Arc::new(lists.into_iter().map(block).collect::<Vec<_>>()), Shapes::default());
        values.drive(&mut states, workers, |state, morsel, batch| {
            let groups = state.main.groups_of(morsel, batch)?;
            state.main.update(number, &groups, batch)
        })?;
    }
    Table::merge(states.into_iter().map(|state| state.main), main, workers)
}
