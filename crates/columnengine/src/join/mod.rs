//! Hash joins. The right side is stored first, and its keys then filter the scans of the left side.
//!
//! Where the sides meet in a table group, the table is built a partition at a time (see `table`). The left
//! side comes partition after partition, so each part of the table is in cache while it is probed.

mod filter;
mod probe;
mod table;

use std::sync::Arc;

use twill_plan::{ColumnId, Expr, Join, JoinKind, JoinMethod, Spread};
use twill_types::{Error, Repr, Result};

use crate::batch::{Block, Nulls};
use crate::expr::{Node, comparable};
use crate::key_set::KeySet;
use crate::lower::Lowering;
use crate::pipeline::{Pipeline, Stream, concatenate};
use crate::scan::Wanted;
use crate::shape::{Shape, Shapes};
pub use filter::{JoinFilter, Sieve, translate};
use probe::Probe;
use table::{JoinTable, PartitionRows};

/// A join's right side.
struct Stored {
    block: Block,
    /// Those of the rows that were stored, which may be far narrower than the stream's.
    shapes: Shapes,
    spread: Option<Spread>,
    partitions: Vec<PartitionRows>,
}

impl Lowering<'_> {
    pub fn join(&mut self, node: usize, join: &Join, filters: &[JoinFilter]) -> Result<Stream> {
        use JoinKind::*;
        let JoinMethod::Hash { left_keys, right_keys, nulls_match } = &join.method else {
            return Err(Error::internal("the column engine was given a loop join"));
        };
        let [mut left_filters, right_filters] = filter::distribute(filters, join);
        let Stored { block: right, shapes: mut right_shapes, spread, partitions } =
            self.store_right(join, right_keys, &right_filters)?;
        if right.len == 0 && !matches!(join.kind, Left | Full | Anti) {
            let columns = join.left.available_columns().into_iter();
            right_shapes.extend(columns.map(|id| (id, Shape::null(self.type_of(id)))));
            return Ok(Stream { pipelines: Vec::new(), shapes: right_shapes, rows: 0.0, spread: None });
        }

        let workers = self.workers;
        let is_integer: Vec<_> = right_keys.iter().map(|&id| self.type_of(id).repr() == Repr::Int).collect();
        let filters_left = !matches!(join.kind, Left | Full | Anti);
        let mut known = None;
        for place in
            (0..right_keys.len()).filter(|&place| filters_left && is_integer[place] && !nulls_match[place])
        {
            let (column, bounds) = (right.column(right_keys[place]), right_shapes[&right_keys[place]].bounds);
            let set = match &column.nulls {
                Some(nulls) => {
                    KeySet::new(&column.gather(&crate::simd::rows_with(nulls, false)).words, bounds, workers)
                }
                None => KeySet::new(&column.words, bounds, workers),
            }?;
            known = (right_keys.len() == 1).then(|| set.clone());
            left_filters.push(JoinFilter {
                columns: vec![left_keys[place]],
                codec: None,
                wanted: Wanted::member(set),
            });
        }
        let build = |keys: &[Node]| {
            let all = right.all();
            let columns = keys.iter().map(|key| key.eval(&all, workers)).collect::<Result<_>>()?;
            let shape = |(key, &nullable): (&Node, &bool)| Shape { nullable, ..key.shape.clone() };
            let shapes = keys.iter().zip(nulls_match).map(shape).collect();
            JoinTable::new(columns, shapes, right.len, known.as_ref(), workers)
        };
        let mut build_keys: Vec<_> =
            right_keys.iter().map(|id| Node::column(*id, &right_shapes[id])).collect();

        // Integers have one form, so their table need not wait to see the left side's.
        let early_table = is_integer.iter().all(|is| *is).then(|| build(&build_keys)).transpose()?;
        let is_next_to_scan = matches!(join.left.op, twill_plan::Op::Scan(_));
        if let Some(table) = &early_table
            && (filters_left && left_keys.len() > 1 && !is_next_to_scan && !nulls_match.contains(&true))
        {
            let (codec, wanted) = (Some(table.codec.clone()), Wanted::Member(table.set.clone()));
            left_filters.push(JoinFilter { columns: left_keys.clone(), codec, wanted });
        }
        let mut stream = self.stream(&join.left, &left_filters)?;
        let mut keys = Vec::new();
        for (id, build_key) in left_keys.iter().zip(&mut build_keys) {
            let [left, right] = comparable(Node::column(*id, &stream.shapes[id]), build_key.clone());
            keys.push(left);
            *build_key = right;
        }
        let mut table = early_table.map_or_else(|| build(&build_keys), Ok)?;
        let pairs: Vec<_> = left_keys.iter().zip(right_keys).map(|(left, right)| [*left, *right]).collect();
        let met = spread
            .clone()
            .filter(|right| stream.spread.as_ref().is_some_and(|left| left.meets(right, &pairs)));
        let needs_rows = !(matches!(join.kind, Semi | Anti) && join.conditions.is_empty());
        if needs_rows || !table.set.is_exact {
            table.link_rows(met.as_ref().map(|_| &partitions[..]), workers)?;
            met.as_ref().inspect(|_| self.note_partitions(node, partitions.len()));
        }

        let (left_nulls, right_nulls) =
            (Nulls(join.left.output.clone()), Nulls(right_shapes.keys().copied().collect()));
        stream.shapes.extend(right_shapes);
        let conditions = self.compiler(&stream).compile_all(&join.conditions)?;
        for (nulls, is_padded) in [(&left_nulls, [Right, Full]), (&right_nulls, [Left, Full])] {
            for id in nulls.0.iter().filter(|_| is_padded.contains(&join.kind)) {
                stream.shapes.entry(*id).and_modify(|shape| shape.nullable = true);
            }
        }
        let yields_lone_right = matches!(join.kind, Right | Full | RightSemi | RightAnti);
        let right_matched =
            (0..if yields_lone_right { right.len } else { 0 }).map(|_| false.into()).collect();
        let probe = Arc::new(Probe {
            kind: join.kind,
            table,
            right,
            keys,
            conditions,
            right_matched,
            partitions,
            left_nulls,
            right_nulls,
        });
        stream.add(probe.clone());
        stream.spread = match (stream.spread.take(), met) {
            (Some(left), Some(right)) => Some(left.joined(join, right)),
            _ if !join.kind.yields_left() => spread,
            (left, _) => left.filter(|_| !yields_lone_right),
        };
        if yields_lone_right {
            stream.pipelines.push(Pipeline::new(probe));
        }
        Ok(stream)
    }

    fn store_right(&mut self, join: &Join, keys: &[ColumnId], filters: &[JoinFilter]) -> Result<Stored> {
        let stream = self.stream(&join.right, filters)?;
        let mut columns: twill_plan::ColumnSet = join.right.output.iter().chain(keys).copied().collect();
        columns.extend(
            join.conditions.iter().flat_map(Expr::columns).filter(|id| stream.shapes.contains_key(id)),
        );
        let columns = Vec::from_iter(columns);
        let (mut blocks, mut end) = (stream.collect_by_partition(&columns, self.workers)?, 0);
        if stream.spread.is_some() {
            blocks.sort_by_key(|(partition, _)| *partition);
        } else {
            blocks.iter_mut().for_each(|(partition, _)| *partition = 0);
        }
        let rows_of = |own: &[(usize, Block)]| {
            let start = end;
            end += own.iter().map(|(_, block)| block.len).sum::<usize>();
            (own[0].0, start..end)
        };
        let partitions = blocks.chunk_by(|a, b| a.0 == b.0).map(rows_of).collect();
        let blocks = blocks.into_iter().map(|(_, block)| block).collect();
        let block = concatenate(blocks, &columns, self.workers)?;
        let shapes =
            block.columns.iter().map(|(id, vector)| (*id, vector.shape(stream.shapes[id].form.clone())));
        let shapes = shapes.collect();
        Ok(Stored { block, shapes, spread: stream.spread, partitions })
    }
}
