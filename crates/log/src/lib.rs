//! A shard's log: an ordered stream of checksummed records, made durable in groups.
//!
//! A *position* counts the bytes of all records since the log began. The stream is cut into segment
//! files, each named by the position at which it starts, and no record spans two of them.
//!
//! ```text
//!   trimmed | 0000a000.log | 0000b3c0.log     | in memory
//!           ^ start                  durable ^   end ^
//! ```
//!
//! The log gives no meaning to a record's bytes.

#[cfg(target_os = "linux")]
mod direct;
mod disk;
mod reader;
mod record;
mod segments;
mod simulated;
#[cfg(test)]
mod tests;
mod writer;

pub use disk::{Disk, DiskFile, Folder};
pub use reader::{Reader, Record};
pub use simulated::SimulatedDisk;
pub use writer::{Appended, Log};

pub type Position = u64;
