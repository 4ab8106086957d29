//! The rows of a process's shards: `(partition, key) -> value`, with versions and row locks.
//!
//! ```text
//!   writes ──> buffer ──checkpoint──> base      the newest committed value of each key
//!      │         ^ └───> swap                   leaves that cannot be evicted yet
//!      └─> log ──┴─recovery
//!           └──> feed
//! ```
//!
//! This crate knows only bytes, and never waits for a transaction: a change that meets a lock says
//! who holds it. `docs/storage.md` has the formats and the argument for correctness.

mod background;
mod base;
mod buffer;
mod checkpoint;
mod clock;
mod codec;
mod commit;
mod feed;
mod landmarks;
mod manifest;
mod owner;
mod record;
mod recovery;
mod redo;
mod save;
mod shard;
mod snapshot;
mod store;
mod tree;

pub use buffer::{Action, Cursor, Outcome, Partition, Request, View};
pub use clock::{Timestamp, Viewer};
pub use commit::Logged;
pub use feed::{Change, Drained, Feed, FeedPosition};
pub use owner::{Claim, Command, Owner, Strength};
pub use redo::{Redo, RedoMark};
pub use snapshot::Snapshot;
pub use store::{Options, Store};

pub use twill_types::PartitionId;

/// Takes each key of a scan with its value.
pub type Visit<'a, T = ()> = &'a mut dyn FnMut(&[u8], &[u8]) -> twill_types::Result<T>;

/// A little under the base's limit, which is also that of a slot's length field.
pub const MAX_KEY_BYTES: usize = 65_000;
