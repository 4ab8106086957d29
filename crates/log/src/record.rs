//! The framing of a record. All numbers are little endian.
//!
//! ```text
//! | checksum: u32 | length: u32 | position: u64 | durable: u64 | stamp: u64 | payload |
//! ```
//!
//! The checksum is the CRC-32 of the payload followed by the rest of the header. `position` is the
//! record's own, which rules out leftovers in a recycled file. `durable` is how far the log had been
//! synced when the record was made, which tells damage from a torn tail.

use crc32fast::Hasher;

use crate::Position;

pub const HEADER_BYTES: usize = 32;
/// The stamp of an empty record just past a segment's end, which says that a next segment exists.
pub const SEAL: u64 = u64::MAX;

#[derive(Clone, Copy, Debug)]
pub struct Header {
    pub length: u32,
    pub position: Position,
    pub durable: Position,
    pub stamp: u64,
}

impl Header {
    /// `checksum` has taken in the payload.
    pub fn encode(self, mut checksum: Hasher) -> [u8; HEADER_BYTES] {
        let mut bytes = [0; HEADER_BYTES];
        bytes[4..8].copy_from_slice(&self.length.to_le_bytes());
        bytes[8..16].copy_from_slice(&self.position.to_le_bytes());
        bytes[16..24].copy_from_slice(&self.durable.to_le_bytes());
        bytes[24..].copy_from_slice(&self.stamp.to_le_bytes());
        checksum.update(&bytes[4..]);
        bytes[..4].copy_from_slice(&checksum.finalize().to_le_bytes());
        bytes
    }

    /// The header that `bytes` starts with, if it claims to be at `position`.
    #[inline]
    pub fn decode(bytes: &[u8], position: Position) -> Option<Self> {
        let bytes = bytes.first_chunk::<HEADER_BYTES>()?;
        let word = |index: usize| u64::from_le_bytes(bytes.as_chunks().0[index]);
        (word(1) == position).then(|| Self {
            length: (word(0) >> 32) as u32,
            position,
            durable: word(2),
            stamp: word(3),
        })
    }

    pub fn record_bytes(self) -> usize {
        HEADER_BYTES + self.length as usize
    }
}

/// Whether a whole record matches its checksum.
pub fn is_intact(record: &[u8]) -> bool {
    let mut checksum = Hasher::new();
    checksum.update(&record[HEADER_BYTES..]);
    checksum.update(&record[4..HEADER_BYTES]);
    checksum.finalize().to_le_bytes() == record[..4]
}
