//! Rows on their way from where they are stored to the operator that stores them next.
//!
//! A stream is a list of pipelines, which run one after another. Each has an origin that is cut into
//! morsels, and stages through which a worker pushes the batches of one morsel at a time.
//!
//! In a stream that has a *spread*, each origin gives partition after partition and each batch says which
//! it is from, so a join or a grouping can keep the partitions apart.

use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use twill_plan::{ColumnId, Measured, Spread};
use twill_types::Result;

use crate::batch::{BATCH_ROWS, Batch, Block, Rows};
use crate::expr::{Node, select_all};
use crate::shape::Shapes;
use crate::workers::Workers;

/// An origin with no more rows than this is read on the statement's own thread.
const INLINE_ROWS: usize = 2 * BATCH_ROWS;
const MORSELS_PER_THREAD: usize = 8;

/// Takes batches, none of which is empty.
pub type Next<'a> = &'a mut dyn FnMut(&Batch) -> Result<()>;

pub trait Origin: Send + Sync {
    /// The rows in each of the parts that it is stored in.
    fn parts(&self) -> Vec<usize>;
    /// That of a part's batches. It never falls.
    fn partition(&self, _part: usize) -> usize {
        0
    }
    /// The range starts at a multiple of [`BATCH_ROWS`].
    fn read(&self, part: usize, rows: Range<usize>, next: Next) -> Result<()>;
}

pub trait Stage: Send + Sync {
    fn push(&self, batch: &Batch, workers: Workers, next: Next) -> Result<()>;
}

pub struct Pipeline {
    origin: Arc<dyn Origin>,
    stages: Vec<Arc<dyn Stage>>,
    /// The plan nodes that it does work for, when profiling.
    nodes: Vec<usize>,
}

pub struct Stream {
    pub pipelines: Vec<Pipeline>,
    pub shapes: Shapes,
    /// An estimate.
    pub rows: f64,
    pub spread: Option<Spread>,
}

#[derive(Clone)]
pub struct Morsel {
    part: usize,
    rows: Range<usize>,
}

impl Pipeline {
    pub fn new(origin: Arc<dyn Origin>) -> Self {
        Self { origin, stages: Vec::new(), nodes: Vec::new() }
    }

    pub fn morsels(&self, workers: Workers) -> Vec<Morsel> {
        let parts = self.origin.parts();
        let share = parts.iter().sum::<usize>() / (MORSELS_PER_THREAD * workers.pool.threads());
        let step = share.clamp(BATCH_ROWS, 32 * BATCH_ROWS).next_power_of_two();
        let cut = |(part, len): (usize, usize)| {
            (0..len).step_by(step).map(move |start| Morsel { part, rows: start..len.min(start + step) })
        };
        parts.into_iter().enumerate().flat_map(cut).collect()
    }

    pub fn push(&self, morsel: &Morsel, workers: Workers, next: Next) -> Result<()> {
        self.origin
            .read(morsel.part, morsel.rows.clone(), &mut |batch| push(&self.stages, batch, workers, next))
    }

    /// Like `push`, but no stage sees a row before the one before it has left the pipeline.
    pub fn push_singly(&self, morsel: &Morsel, workers: Workers, next: Next) -> Result<()> {
        self.origin.read(morsel.part, morsel.rows.clone(), &mut |batch| {
            (0..batch.len as u32).try_for_each(|row| push(&self.stages, &batch.narrow(&[row]), workers, next))
        })
    }

    /// Runs of morsels for one worker each: a whole partition, if that is too small to unbalance them.
    fn tasks<'m>(&self, morsels: &'m [Morsel], workers: Workers) -> Vec<&'m [Morsel]> {
        let share = rows_of(morsels) / (MORSELS_PER_THREAD * workers.pool.threads());
        let partitions =
            morsels.chunk_by(|a, b| self.origin.partition(a.part) == self.origin.partition(b.part));
        partitions.flat_map(|own| own.chunks(if rows_of(own) <= share { own.len() } else { 1 })).collect()
    }

    /// Calls `task(worker, number)` for each of `count` tasks, which together read the morsels.
    pub fn run(
        &self,
        morsels: &[Morsel],
        count: usize,
        workers: Workers,
        task: &(dyn Fn(usize, usize) -> Result<()> + Sync),
    ) -> Result<()> {
        let start = Instant::now();
        if rows_of(morsels) <= INLINE_ROWS {
            (0..count).try_for_each(|number| task(0, number))?;
        } else {
            workers.pool.for_each(count, workers.interrupt, task)?;
        }
        if let Some(profile) = workers.profile {
            let measured = Measured { time: start.elapsed(), ..Measured::default() };
            self.nodes.iter().for_each(|&node| profile.add(node, measured));
        }
        Ok(())
    }
}

fn rows_of(morsels: &[Morsel]) -> usize {
    morsels.iter().map(|morsel| morsel.rows.len()).sum()
}

fn push(stages: &[Arc<dyn Stage>], batch: &Batch, workers: Workers, next: Next) -> Result<()> {
    match stages.split_first() {
        Some((stage, later)) => stage.push(batch, workers, &mut |batch| push(later, batch, workers, next)),
        None => next(batch),
    }
}

impl Stream {
    pub fn new(origin: Arc<dyn Origin>, shapes: Shapes) -> Self {
        let rows = origin.parts().iter().sum::<usize>() as f64;
        Self { pipelines: vec![Pipeline::new(origin)], shapes, rows, spread: None }
    }

    pub fn add(&mut self, stage: Arc<dyn Stage>) {
        self.pipelines.iter_mut().for_each(|pipeline| pipeline.stages.push(stage.clone()));
    }

    pub fn filter(&mut self, conditions: Vec<Node>) {
        if !conditions.is_empty() {
            self.add(Arc::new(Filter(conditions)));
        }
    }

    pub fn project(&mut self, columns: Vec<(ColumnId, Node)>) {
        self.shapes.extend(columns.iter().map(|(id, node)| (*id, node.shape.clone())));
        self.add(Arc::new(Project(columns)));
    }

    /// Counts the rows here, and the time of the pipelines, as a plan node's.
    pub fn measure(&mut self, node: usize) {
        self.add(Arc::new(Counter(node)));
        self.pipelines.iter_mut().for_each(|pipeline| pipeline.nodes.push(node));
    }

    /// Gives each batch to the state of the worker that has it, with a number that rises with its task.
    pub fn drive<S: Send>(
        &self,
        states: &mut [S],
        workers: Workers,
        consume: impl Fn(&mut S, usize, &Batch) -> Result<()> + Sync,
    ) -> Result<()> {
        let states: Vec<_> = states.iter_mut().map(Mutex::new).collect();
        let mut first_number = 0;
        for pipeline in &self.pipelines {
            let morsels = pipeline.morsels(workers);
            let tasks = pipeline.tasks(&morsels, workers);
            pipeline.run(&morsels, tasks.len(), workers, &|worker, number| {
                let state = &mut **states[worker].lock();
                tasks[number].iter().try_for_each(|morsel| {
                    pipeline.push(morsel, workers, &mut |batch| consume(state, first_number + number, batch))
                })
            })?;
            first_number += tasks.len();
        }
        Ok(())
    }

    /// Stores the rows, in the order of their morsels.
    pub fn collect(&self, columns: &[ColumnId], workers: Workers) -> Result<Vec<Block>> {
        Ok(self.collect_by_partition(columns, workers)?.into_iter().map(|(_, block)| block).collect())
    }

    /// Like `collect`, with each block's partition.
    pub fn collect_by_partition(
        &self,
        columns: &[ColumnId],
        workers: Workers,
    ) -> Result<Vec<(usize, Block)>> {
        let mut lists: Vec<Vec<(usize, (usize, Block))>> = vec![Vec::new(); workers.pool.threads()];
        self.drive(&mut lists, workers, |blocks, morsel, batch| {
            if blocks.last().is_none_or(|(last, _)| *last != morsel) {
                blocks.push((morsel, (batch.partition, Block::new(columns))));
            }
            let (_, (_, block)) = blocks.last_mut().expect("there is a block");
            block.append(batch);
            workers.charge(batch.len, columns.len())
        })?;
        let mut blocks: Vec<_> = lists.into_iter().flatten().collect();
        blocks.sort_by_key(|(morsel, _)| *morsel);
        Ok(blocks.into_iter().map(|(_, block)| block).collect())
    }
}

/// Rows are numbered in 32 bits.
pub fn check_stored_rows(rows: usize) -> Result<()> {
    const LIMIT: usize = 1 << 31;
    if rows > LIMIT {
        twill_types::bail!(
            PROGRAM_LIMIT_EXCEEDED,
            "a join, sort or grouping cannot hold more than {LIMIT} rows"
        );
    }
    Ok(())
}

pub fn concatenate(mut blocks: Vec<Block>, columns: &[ColumnId], workers: Workers) -> Result<Block> {
    if blocks.len() == 1 {
        return Ok(blocks.remove(0));
    }
    let len = blocks.iter().map(|block| block.len).sum();
    check_stored_rows(len)?;
    let columns = workers.map(columns.to_vec(), len / 8, |id| {
        let mut vector = crate::vector::Vector::new(Vec::with_capacity(len), None);
        blocks.iter().for_each(|block| vector.append(block.column(id)));
        Ok((id, vector))
    })?;
    Ok(Block { len, columns })
}

pub fn batches(rows: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    rows.clone().step_by(BATCH_ROWS).map(move |start| start..rows.end.min(start + BATCH_ROWS))
}

impl Origin for Vec<Block> {
    fn parts(&self) -> Vec<usize> {
        self.iter().map(|block| block.len).collect()
    }

    fn read(&self, part: usize, rows: Range<usize>, next: Next) -> Result<()> {
        batches(rows).try_for_each(|rows| {
            next(&Batch::new(&self[part], Rows::Range { start: rows.start, len: rows.len() }))
        })
    }
}

/// Blocks with their partitions.
impl Origin for Vec<(usize, Block)> {
    fn parts(&self) -> Vec<usize> {
        self.iter().map(|(_, block)| block.len).collect()
    }

    fn partition(&self, part: usize) -> usize {
        self[part].0
    }

    fn read(&self, part: usize, rows: Range<usize>, next: Next) -> Result<()> {
        let (partition, block) = &self[part];
        batches(rows).try_for_each(|rows| {
            next(
                &Batch::new(block, Rows::Range { start: rows.start, len: rows.len() })
                    .in_partition(*partition),
            )
        })
    }
}

/// Passes on some rows of a batch, in order, if there are any.
pub fn pass(batch: &Batch, rows: &[u32], next: Next) -> Result<()> {
    if rows.is_empty() { Ok(()) } else { next(&batch.narrow(rows)) }
}

struct Filter(Vec<Node>);

impl Stage for Filter {
    fn push(&self, batch: &Batch, workers: Workers, next: Next) -> Result<()> {
        pass(batch, &select_all(&self.0, batch, workers)?, next)
    }
}

struct Project(Vec<(ColumnId, Node)>);

impl Stage for Project {
    fn push(&self, batch: &Batch, workers: Workers, next: Next) -> Result<()> {
        let wider = batch.pick(None);
        for (id, node) in &self.0 {
            wider.set(*id, node.eval(batch, workers)?);
        }
        next(&wider)
    }
}

struct Counter(usize);

impl Stage for Counter {
    fn push(&self, batch: &Batch, workers: Workers, next: Next) -> Result<()> {
        if let Some(profile) = workers.profile {
            profile.add(self.0, Measured { rows: batch.len as u64, ..Measured::default() });
        }
        next(batch)
    }
}
