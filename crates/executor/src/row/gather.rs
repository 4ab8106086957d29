//! Sends a fragment to the shards that have its rows, and brings their results together.
//!
//! A small fragment visits the shards in turn on the statement's thread. A large one has a thread for
//! each, which sends batches through a short queue. So shards run only a little ahead of the consumer,
//! and stop when it does.

use std::sync::Mutex;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};

use smallvec::SmallVec;
use twill_functions::Context;
use twill_plan::{Flow, Frame, Gather, Sink};
use twill_txn::Statement;
use twill_types::{Error, Result, ShardId, shard_of};

use super::rows::{Rows, values};
use super::{Run, emit, flow};
use crate::{Fragment, RowChange, Shard};

/// Batches start at one row and double, so the first rows come at once.
const MOST_BATCH_ROWS: usize = 1024;
const QUEUED_BATCHES: usize = 4;

/// An empty batch is a shard's last.
type Batch = Result<Rows>;

/// One shard's rows, as the merge takes them.
struct Stream {
    rows: Rows,
    next: usize,
    more: Option<Receiver<Batch>>,
}

/// Runs the fragment on the shard at a place, given that shard's statement.
type RunShard<'a> = &'a (dyn Fn(usize, &Statement, Sink) -> Result<Vec<RowChange>> + Sync);

impl Run<'_> {
    pub(super) fn gather(&self, gather: &Gather, frame: &mut Frame, sink: Sink) -> Result<Flow> {
        let (ids, input) = (self.shards_for(gather, frame), &gather.input);
        if ids.len() > 1 && gather.needs_one_shard {
            return self.run(input, frame, sink);
        }
        let all = &self.executor()?.shards;
        let shards: SmallVec<[&dyn Shard; 4]> = ids.iter().map(|id| &*all[*id]).collect();
        if ids.len() > 1 && gather.parallel {
            let Fragment { query, profile, context: Context { environment, .. }, .. } = self.fragment;
            let start = frame.clone();
            let run_shard: RunShard = &|place, statement, sink| {
                let fragment =
                    Fragment { query, statement, context: Context::without_host(environment), profile };
                shards[place].execute(fragment, input, &mut start.clone(), sink).map(|(_, changes)| changes)
            };
            if !gather.writes {
                return self.read_on_threads(gather, &ids, run_shard, frame, sink);
            }
            if let Some(results) = self.write_on_threads(gather, &ids, run_shard)? {
                for rows in results {
                    emit!(rows.send(&input.output, frame, sink));
                }
                return Ok(Flow::More);
            }
        }
        if ids.len() > 1 && !gather.order.is_empty() {
            let stream = |shard: &&dyn Shard| {
                let mut rows = Rows::default();
                shard
                    .execute(self.fragment, input, frame, &mut |frame| Ok(keep(&mut rows, gather, frame)))?;
                Ok(Stream { rows, next: 0, more: None })
            };
            return merge(gather, shards.iter().map(stream).collect::<Result<_>>()?, frame, sink);
        }
        for shard in shards {
            let (flow, changes) = shard.execute(self.fragment, input, frame, sink)?;
            self.changes.borrow_mut().extend(changes);
            emit!(Result::Ok(flow));
        }
        Ok(Flow::More)
    }

    /// Never empty, since an aggregate gives a row even where there are none to read.
    fn shards_for(&self, gather: &Gather, frame: &mut Frame) -> SmallVec<[ShardId; 4]> {
        let (mut shards, mut scratch) = (SmallVec::new(), self.fragment.statement.scratch());
        for scan in &gather.anchors {
            shards.extend(
                scan.partitions(&scan.allowed(frame, self), None, &mut scratch).into_iter().map(shard_of),
            );
        }
        shards.sort_unstable();
        shards.dedup();
        shards.extend(shards.is_empty().then_some(0));
        shards
    }

    fn read_on_threads(
        &self,
        gather: &Gather,
        shards: &[ShardId],
        run_shard: RunShard,
        frame: &mut Frame,
        sink: Sink,
    ) -> Result<Flow> {
        let queues = if gather.order.is_empty() { 1 } else { shards.len() };
        let (senders, receivers): (Vec<_>, Vec<_>) =
            (0..queues).map(|_| sync_channel(QUEUED_BATCHES * shards.len() / queues)).unzip();
        // Each thread takes its sender, so that one which dies closes its queue.
        let own_senders: Vec<_> = senders
            .iter()
            .cycle()
            .take(shards.len())
            .map(|sender| Mutex::new(Some(sender.clone())))
            .collect();
        drop(senders);
        let produce = |place: usize, statement: &Statement| {
            let sender: SyncSender<Batch> =
                own_senders[place].lock().ok().and_then(|mut own| own.take()).ok_or_else(lost)?;
            let (mut rows, mut wanted) = (Rows::default(), 1);
            let result = run_shard(place, statement, &mut |frame| {
                keep(&mut rows, gather, frame);
                if rows.len() < wanted {
                    return Ok(Flow::More);
                }
                wanted = MOST_BATCH_ROWS.min(2 * wanted);
                Ok(flow(sender.send(Ok(std::mem::take(&mut rows))).is_ok()))
            });
            let last = [result.as_ref().map(|_| Rows::default()).map_err(Clone::clone)];
            let _ = (!rows.is_empty())
                .then_some(Ok(rows))
                .into_iter()
                .chain(last)
                .try_for_each(|batch| sender.send(batch));
            result.map(drop)
        };
        let consume = move || {
            if !gather.order.is_empty() {
                let stream = |more| Stream { rows: Rows::default(), next: 0, more: Some(more) };
                return merge(gather, receivers.into_iter().map(stream).collect(), frame, sink);
            }
            let mut running = shards.len();
            while running > 0 {
                let rows = receivers[0].recv().map_err(|_| lost())??;
                running -= usize::from(rows.is_empty());
                emit!(rows.send(&gather.input.output, frame, sink));
            }
            Ok(Flow::More)
        };
        self.fragment.statement.in_shards(shards, false, &produce, consume)?.ok_or_else(lost)
    }

    /// `None` if a shard met a lock, and all was undone. Threads that waited could deadlock two
    /// statements which one shard would have run in turn.
    fn write_on_threads(
        &self,
        gather: &Gather,
        shards: &[ShardId],
        run_shard: RunShard,
    ) -> Result<Option<Vec<Rows>>> {
        let results: Vec<_> = shards.iter().map(|_| std::sync::OnceLock::new()).collect();
        let write = |place: usize, statement: &Statement| {
            let mut rows = Rows::default();
            let changes = run_shard(place, statement, &mut |frame| Ok(keep(&mut rows, gather, frame)))?;
            results[place].get_or_init(|| (rows, changes));
            Ok(())
        };
        let is_done = self.fragment.statement.in_shards(shards, true, &write, || Ok(()))?.is_some();
        let take = |(rows, changes)| {
            self.changes.borrow_mut().extend::<Vec<_>>(changes);
            rows
        };
        Ok(is_done.then(|| results.into_iter().filter_map(|result| result.into_inner()).map(take).collect()))
    }
}

fn lost() -> Error {
    Error::internal("a shard ended without a result")
}

fn keep(rows: &mut Rows, gather: &Gather, frame: &Frame) -> Flow {
    rows.push(values(&gather.input.output, frame).cloned());
    Flow::More
}

impl Stream {
    /// Tells whether it has a next row.
    fn fill(&mut self) -> Result<bool> {
        if let Some(more) = self.more.as_ref().filter(|_| self.next == self.rows.len()) {
            (self.rows, self.next) = (more.recv().map_err(|_| lost())??, 0);
        }
        Ok(self.next < self.rows.len())
    }
}

fn merge(gather: &Gather, mut streams: Vec<Stream>, frame: &mut Frame, sink: Sink) -> Result<Flow> {
    let output = &gather.input.output;
    let slot = |column| output.iter().position(|own| *own == column).expect("the input gives the merge keys");
    let keys: Vec<_> = gather.order.iter().map(|key| (slot(key.column), key.order)).collect();
    let is_before = |a: &Stream, b: &Stream| {
        let (a, b) = (a.rows.get(a.next), b.rows.get(b.next));
        keys.iter()
            .map(|(slot, order)| order.compare(&a[*slot], &b[*slot]))
            .find(|ordering| ordering.is_ne())
            .is_some_and(|ordering| ordering.is_lt())
    };
    // The streams that have a row, with the first of those rows last.
    let mut waiting: Vec<Stream> = Vec::new();
    loop {
        for mut stream in streams.drain(..) {
            if stream.fill()? {
                waiting.insert(waiting.partition_point(|other| is_before(&stream, other)), stream);
            }
        }
        let Some(mut first) = waiting.pop() else { return Ok(Flow::More) };
        output
            .iter()
            .zip(first.rows.take(first.next))
            .for_each(|(column, value)| frame.columns[*column] = value);
        emit!(sink(frame));
        first.next += 1;
        streams.push(first);
    }
}
