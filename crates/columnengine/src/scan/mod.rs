//! Reads a table's chunks.
//!
//! Each block goes through zone maps and then simple tests on its packed columns, which narrow a mask.
//! The rows that are left from several blocks make one batch, so a selective scan still fills them.

mod load;
mod test;

use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;
use twill_columnstore::{BLOCK_ROWS, Chunk, TableView, VisibleChunk};
use twill_plan::{ColumnId, Scan, Spread};
use twill_types::{PartitionId, Result};

use crate::batch::{BATCH_ROWS, Batch, Rows};
use crate::expr::{Kind, Node};
use crate::join::{JoinFilter, Sieve};
use crate::pipeline::{Next, Origin, Stream};
use crate::shape::Shapes;
use crate::simd;
use crate::workers::Workers;
use load::{ChunkSource, ScannedColumn};
use test::BlockTest;
pub use test::Wanted;

pub struct TableScan {
    view: TableView,
    /// For each chunk, its partition's place.
    partitions: Vec<usize>,
    spread: Option<Spread>,
    columns: Vec<ScannedColumn>,
    tests: Vec<BlockTest>,
}

impl TableScan {
    pub fn new(scan: &Scan, mut view: TableView) -> Self {
        let is_divided = view.chunks.windows(2).any(|pair| pair[0].partition != pair[1].partition);
        let mut partitions = vec![0; view.chunks.len()];
        if is_divided {
            let places = places_of_partitions(scan, &view);
            view.chunks.sort_by_cached_key(|chunk| places[&chunk.partition]);
            partitions = view.chunks.iter().map(|chunk| places[&chunk.partition]).collect();
        }
        let spread = is_divided.then(|| Spread::of_scan(scan)).flatten();
        let column = |&(id, position): &(ColumnId, usize)| {
            ScannedColumn::new(id, position, scan.table.columns[position].ty, &view)
        };
        Self {
            columns: scan.columns.iter().map(column).collect(),
            view,
            partitions,
            spread,
            tests: Vec::new(),
        }
    }

    pub fn shapes(&self) -> Shapes {
        self.columns.iter().map(|column| (column.id, column.shape.clone())).collect()
    }

    pub fn rows(&self) -> usize {
        self.parts().iter().sum()
    }

    /// Tests move ahead of the other conditions, which is safe because they cannot fail.
    pub fn into_stream(
        mut self,
        conditions: Vec<Node>,
        filters: Vec<JoinFilter>,
        workers: Workers,
    ) -> Result<Stream> {
        let (mut pending, mut others) = (conditions.into_iter().rev().collect::<Vec<_>>(), Vec::new());
        while let Some(condition) = pending.pop() {
            if let Kind::Connect { decisive: false, operands } = condition.kind {
                pending.extend(operands.into_iter().rev());
            } else if let Some((id, wanted)) = Wanted::of(&condition, workers)? {
                self.add_test(id, wanted, false);
            } else {
                others.push(condition);
            }
        }
        let mut sieves = Vec::new();
        for filter in filters {
            match filter.codec {
                None => self.add_test(filter.columns[0], filter.wanted, true),
                Some(_) => sieves.extend(Sieve::new(filter)),
            }
        }
        let (shapes, spread) = (self.shapes(), self.spread.take());
        let mut stream = Stream { spread, ..Stream::new(Arc::new(self), shapes) };
        sieves.into_iter().for_each(|sieve| stream.add(Arc::new(sieve)));
        stream.filter(others);
        Ok(stream)
    }

    fn add_test(&mut self, id: ColumnId, wanted: Wanted, is_optional: bool) {
        let column = self.columns.iter_mut().find(|column| column.id == id).expect("the scan has the column");
        if let Wanted::Within(bounds) = wanted {
            if bounds.covers(column.shape.bounds) && !column.shape.nullable {
                return;
            }
            for test in self.tests.iter_mut().filter(|test| test.position == column.position) {
                if let Wanted::Within(earlier) = &mut test.wanted {
                    *earlier = earlier.intersection(bounds);
                    return test.is_optional &= is_optional;
                }
            }
        }
        self.tests.push(BlockTest { position: column.position, wanted, is_optional });
    }

    /// Tries every test on one block, to put the most useful first and leave out those not worth their cost.
    fn choose_tests(&self, chunk: &Chunk, block: usize, len: usize) -> Vec<&BlockTest> {
        if chunk.rows() <= BLOCK_ROWS {
            return self.tests.iter().collect();
        }
        let ranked = self.tests.iter().filter_map(|test| {
            let mut mask = simd::full_mask(len);
            test.apply(chunk, block, &mut mask);
            let dropped = len - simd::count(&mask);
            let is_useless = test.is_optional && test.cost() > 1 && dropped < len / 8;
            (!is_useless).then_some((test.cost() * BLOCK_ROWS * 16 / (dropped + 1), test))
        });
        let mut ranked: Vec<_> = ranked.collect();
        ranked.sort_by_key(|(rank, _)| *rank);
        ranked.into_iter().map(|(_, test)| test).collect()
    }
}

/// Partitions of one table group that belong together have the same place.
fn places_of_partitions(scan: &Scan, view: &TableView) -> HashMap<PartitionId, usize> {
    let mut places: HashMap<_, _> = view.chunks.iter().map(|chunk| (chunk.partition, 0)).collect();
    let mut place = 0;
    scan.partitioning().root.for_each(&mut |partition| {
        places.get_mut(&partition).into_iter().for_each(|own| *own = place);
        place += 1;
    });
    places
}

impl Origin for TableScan {
    fn parts(&self) -> Vec<usize> {
        self.view.chunks.iter().map(|visible| visible.chunk.rows()).collect()
    }

    fn partition(&self, part: usize) -> usize {
        self.partitions[part]
    }

    fn read(&self, part: usize, rows: Range<usize>, next: Next) -> Result<()> {
        let VisibleChunk { chunk, hidden, .. } = &self.view.chunks[part];
        let source = ChunkSource { chunk, columns: &self.columns };
        let flush = |pending: &mut Vec<u32>, next: Next| {
            if !pending.is_empty() {
                next(&Batch::new(&source, Rows::List(pending)).in_partition(self.partitions[part]))?;
            }
            pending.clear();
            Result::Ok(())
        };
        let (mut pending, mut tests) = (Vec::new(), None);
        for start in rows.clone().step_by(BLOCK_ROWS) {
            let (block, len) = (start / BLOCK_ROWS, BLOCK_ROWS.min(rows.end - start));
            if !self.tests.iter().all(|test| test.may_pass(chunk, block)) {
                continue;
            }
            let mut mask = simd::full_mask(len);
            if let Some(hidden) = hidden {
                test::clear(&mut mask, &hidden.words()[start / 64..]);
            }
            for test in tests.get_or_insert_with(|| self.choose_tests(chunk, block, len)) {
                test.apply(chunk, block, &mut mask);
            }
            if simd::count(&mask) == len {
                flush(&mut pending, next)?;
                next(&Batch::new(&source, Rows::Range { start, len }).in_partition(self.partitions[part]))?;
            } else {
                simd::push_rows(&mask, start as u32, &mut pending);
                if pending.len() >= BATCH_ROWS / 2 {
                    flush(&mut pending, next)?;
                }
            }
        }
        flush(&mut pending, next)
    }
}
