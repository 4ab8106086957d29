//! Appending and group commit.
//!
//! Appends go to a buffer in memory. A thread that needs its record to be durable becomes the
//! *leader* if there is none: it takes the whole buffer, writes it and syncs, while the others append
//! and wait. It then wakes those that its sync covered, and one of the others to lead next.
//!
//! After a failed write or sync nothing is known about the file, and a retry could report success
//! for pages that the kernel has dropped. So the first failure is final.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::thread::{self, Thread};

use parking_lot::{Mutex, MutexGuard};
use twill_types::{Error, Result};

use crate::record::Header;
use crate::segments::{Segment, Segments};
use crate::{Disk, Position, Reader};

/// More than this is written out without waiting for a commit.
const BUFFER_BYTES: usize = 1 << 20;
/// A segment that is synced this often is worth following with a file written in advance.
const SYNCS_BEFORE_SPARE: u64 = 256;

pub struct Log {
    segments: Arc<Segments>,
    tail: Mutex<Tail>,

    durable: AtomicU64,
    syncs: AtomicU64,
    wants_spare: AtomicBool,
}

struct Tail {
    buffer: Vec<u8>,
    end: Position,
    /// Absent while a leader has it.
    output: Option<Output>,
    failure: Option<Error>,
    /// Each with the position that it needs to be durable.
    sleepers: Vec<(Position, Thread)>,
}

struct Output {
    segment: Segment,
    segment_syncs: u64,
    written: Position,
    batch: Vec<u8>,
}

#[derive(Clone, Copy, Debug)]
pub struct Appended {
    pub position: Position,
    pub end: Position,
    pub stamp: u64,
}

impl Log {
    /// Checks the records from `from` on, and drops a torn tail. A new log starts at 0.
    pub fn open(disk: Arc<dyn Disk>, from: Position, segment_bytes: u64) -> Result<Self> {
        let segments = Arc::new(Segments::open(disk, segment_bytes)?);
        let is_new = from == 0 && segments.start().is_none();
        let end = if is_new { 0 } else { Reader::new(segments.clone()).find_end(from)? };
        if let Some((last, _)) = segments.find(end) {
            // What a killed process wrote may be in the kernel's cache only.
            segments.checked(last.start, last.file.sync())?;
        }
        // A fresh segment, so that no remnant of the torn tail can follow a new record.
        let segment = segments.create(end)?;
        let output = Some(Output { segment, segment_syncs: 0, written: end, batch: Vec::new() });
        Ok(Self {
            segments,
            tail: Mutex::new(Tail { buffer: Vec::new(), end, output, failure: None, sleepers: Vec::new() }),

            durable: end.into(),
            syncs: 0.into(),
            wants_spare: false.into(),
        })
    }

    /// Adds one record made of `parts`. `stamp` is given the record's position and runs in log
    /// order, under the log's lock. Its result is stored with the record. On an error it has not run.
    pub fn append(&self, parts: &[&[u8]], stamp: impl FnOnce(Position) -> u64) -> Result<Appended> {
        let mut checksum = crc32fast::Hasher::new();
        parts.iter().for_each(|part| checksum.update(part));
        let length = u32::try_from(parts.iter().map(|part| part.len()).sum::<usize>())
            .map_err(|_| Error::internal("a log record must be smaller than 4 GiB"))?;
        let mut tail = self.tail.lock();
        while tail.buffer.len() >= BUFFER_BYTES && tail.failure.is_none() {
            self.lead_or_sleep(tail, None);
            tail = self.tail.lock();
        }
        tail.check()?;
        let position = tail.end;
        let header = Header { length, position, durable: self.durable(), stamp: stamp(position) };
        tail.buffer.extend_from_slice(&header.encode(checksum));
        parts.iter().for_each(|part| tail.buffer.extend_from_slice(part));
        tail.end += header.record_bytes() as u64;
        Ok(Appended { position, end: tail.end, stamp: header.stamp })
    }

    /// Returns once everything before `position` is durable.
    pub fn sync(&self, position: Position) -> Result<()> {
        while self.durable() < position {
            let tail = self.tail.lock();
            if self.durable() < position {
                tail.check()?;
                self.lead_or_sleep(tail, Some(position));
            }
        }
        Ok(())
    }

    /// `needed` is what the caller wants to be durable. Without it, it only wants room in the buffer.
    fn lead_or_sleep(&self, mut tail: MutexGuard<Tail>, needed: Option<Position>) {
        let this = thread::current();
        // It is still listed if it woke by itself.
        tail.sleepers.retain(|(_, thread)| thread.id() != this.id());
        let Some(mut output) = tail.output.take() else {
            tail.sleepers.push((needed.unwrap_or(0), this));
            drop(tail);
            return thread::park();
        };
        std::mem::swap(&mut output.batch, &mut tail.buffer);
        if let Err(error) = MutexGuard::unlocked(&mut tail, || self.write(&mut output, needed.is_some())) {
            let hint =
                "No more changes are accepted. Repair the disk or free some space, then restart Twill.";
            tail.failure = Some(error.hint(hint));
        }
        tail.output = Some(output);
        let durable = if tail.failure.is_some() { Position::MAX } else { self.durable() };
        let covered: Vec<_> = tail.sleepers.extract_if(.., |(needed, _)| *needed <= durable).collect();
        let next_leader = (!tail.sleepers.is_empty()).then(|| tail.sleepers.remove(0));
        drop(tail);
        next_leader.iter().chain(&covered).for_each(|(_, thread)| thread.unpark());
    }

    fn write(&self, output: &mut Output, sync: bool) -> Result<()> {
        let used = output.written - output.segment.start;
        if used > 0 && used + output.batch.len() as u64 > self.segments.segment_bytes {
            // Recovery takes a later segment as proof that the earlier ones are whole.
            self.make_durable(output)?;
            output.segment = self.segments.create(output.written)?;
            output.segment_syncs = 0;
        }
        let segment = &output.segment;
        let written = segment.file.write(&output.batch, segment.offset(output.written));
        self.segments.checked(segment.start, written)?;
        output.written += output.batch.len() as u64;
        output.batch.clear();
        output.batch.shrink_to(2 * BUFFER_BYTES);
        if sync { self.make_durable(output) } else { Ok(()) }
    }

    fn make_durable(&self, output: &mut Output) -> Result<()> {
        if self.durable() < output.written {
            self.segments.checked(output.segment.start, output.segment.file.sync())?;
            self.durable.store(output.written, Release);
            self.syncs.fetch_add(1, Relaxed);
            output.segment_syncs += 1;
            if output.segment_syncs == SYNCS_BEFORE_SPARE {
                self.wants_spare.store(true, Relaxed);
            }
        }
        Ok(())
    }

    /// Calls `look` with the log's end while nothing can be appended.
    pub fn at_end<T>(&self, look: impl FnOnce(Position) -> T) -> T {
        look(self.tail.lock().end)
    }

    pub fn durable(&self) -> Position {
        self.durable.load(Acquire)
    }

    /// The oldest position that can be read.
    pub fn start(&self) -> Position {
        self.segments.start().expect("an open log has a segment")
    }

    pub fn sync_count(&self) -> u64 {
        self.syncs.load(Relaxed)
    }

    pub fn reader(&self) -> Reader {
        Reader::new(self.segments.clone())
    }

    /// Allows everything before `position` to go.
    pub fn trim(&self, position: Position) -> Result<()> {
        self.segments.trim(position)
    }

    /// Writes the next segment's file in advance if commits would gain. For a background thread.
    pub fn prepare(&self) -> Result<()> {
        if self.wants_spare.swap(false, Relaxed) { self.segments.ensure_spare() } else { Ok(()) }
    }
}

impl Tail {
    fn check(&self) -> Result<()> {
        self.failure.clone().map_or(Ok(()), Err)
    }
}
