//! Reads records back, and finds where the log ends after a crash.

use std::sync::Arc;

use twill_types::{Error, Result};

use crate::Position;
use crate::record::{HEADER_BYTES, Header, SEAL, is_intact};
use crate::segments::{Segment, Segments};

const READ_AHEAD_BYTES: u64 = 1 << 20;

pub struct Record<'a> {
    pub position: Position,
    /// Where the next record starts.
    pub end: Position,
    pub stamp: u64,
    pub payload: &'a [u8],
}

pub struct Reader {
    segments: Arc<Segments>,
    /// The log's bytes from `window_start` on.
    window: Vec<u8>,
    window_start: Position,
}

impl Reader {
    pub(crate) fn new(segments: Arc<Segments>) -> Self {
        Self { segments, window: Vec::new(), window_start: 0 }
    }

    /// The record at `position`. It must lie before `durable`, up to which the log is synced.
    pub fn read(&mut self, position: Position, durable: Position) -> Result<Record<'_>> {
        let Some(header) = self.intact_header(position, durable)? else {
            return Err(self.damage(position));
        };
        let record = &self.held(position)[..header.record_bytes()];
        let end = position + record.len() as u64;
        Ok(Record { position, end, stamp: header.stamp, payload: &record[HEADER_BYTES..] })
    }

    fn segment(&self, position: Position) -> Result<(Segment, Option<Position>)> {
        let missing = || self.segments.damaged(position, format!("No file holds position {position}."));
        self.segments.find(position).ok_or_else(missing)
    }

    fn damage(&self, position: Position) -> Error {
        self.segment(position).map_or_else(
            |missing| missing,
            |(segment, _)| {
                let detail = format!("There is no valid record at byte {}.", segment.offset(position));
                self.segments.damaged(segment.start, detail)
            },
        )
    }

    fn held(&self, position: Position) -> &[u8] {
        let skipped = position.checked_sub(self.window_start);
        skipped.and_then(|skipped| self.window.get(skipped as usize..)).unwrap_or_default()
    }

    /// Brings `length` bytes into the window, unless the segment ends or `limit` comes first.
    fn fetch(&mut self, position: Position, length: usize, limit: Position) -> Result<bool> {
        if self.held(position).len() >= length {
            return Ok(true);
        }
        let (segment, next) = self.segment(position)?;
        let offset = segment.offset(position);
        let in_file = self.segments.checked(segment.start, segment.file.size())?.saturating_sub(offset);
        let available = in_file.min(next.unwrap_or(limit).min(limit) - position);
        if available < length as u64 {
            return Ok(false);
        }
        let wanted = available.min(READ_AHEAD_BYTES.max(length as u64)) as usize;
        self.window.resize(wanted, 0);
        self.window.shrink_to(READ_AHEAD_BYTES as usize);
        self.window_start = position;
        let read = segment.file.read(&mut self.window, offset);
        self.segments.checked(segment.start, read).inspect_err(|_| self.window.clear())?;
        Ok(true)
    }

    fn intact_header(&mut self, position: Position, limit: Position) -> Result<Option<Header>> {
        if !self.fetch(position, HEADER_BYTES, limit)? {
            return Ok(None);
        }
        let Some(header) = Header::decode(self.held(position), position) else { return Ok(None) };
        let whole = self.fetch(position, header.record_bytes(), limit)?;
        Ok((whole && is_intact(&self.held(position)[..header.record_bytes()])).then_some(header))
    }

    /// Where the records from `position` on end. What follows must be a tail that was never synced:
    /// a later segment, or a later record made after a sync of that place, proves damage instead.
    pub(crate) fn find_end(&mut self, mut position: Position) -> Result<Position> {
        while let Some(header) = self.intact_header(position, Position::MAX)? {
            if header.stamp == SEAL {
                return Err(self.segments.damaged(position, "The file before it says that it was made."));
            }
            position += header.record_bytes() as u64;
        }
        let (segment, next) = self.segment(position)?;
        let size = self.segments.checked(segment.start, segment.file.size())?;
        if next.is_some() || size < segment.offset(position) {
            return Err(self.damage(position));
        }
        let mut later = position + 1;
        while self.fetch(later, HEADER_BYTES, Position::MAX)? {
            let mut places = self.held(later).windows(HEADER_BYTES).zip(later..);
            let count = self.held(later).len() - HEADER_BYTES + 1;
            let Some(header) = places.find_map(|(bytes, at)| Header::decode(bytes, at)) else {
                later += count as u64;
                continue;
            };
            if header.durable > position && self.intact_header(header.position, Position::MAX)?.is_some() {
                return Err(self.damage(position));
            }
            later = header.position + 1;
        }
        Ok(position)
    }
}
