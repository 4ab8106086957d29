//! The buffer: for each partition, a B+tree of the rows that are hot, recent or locked.
//!
//! A [`directory`] leads to a [`leaf`], which covers a range of keys and keeps them in a [`page`].
//! A key that is in a page has all its versions and locks there. For any other key, a *complete*
//! leaf means that there is no such row, and an incomplete one that the base knows.
//!
//! Latches are taken in the order leaf, then directory. A second leaf is only ever tried, not waited
//! for. No latch is held while a caller's code runs or a transaction is waited for.

mod directory;
mod leaf;
mod page;
mod partition;
mod pool;
mod scan;
mod swap;
mod tidy;
mod upkeep;
mod versions;

pub use partition::Partition;
pub use pool::Pool;
pub use scan::Cursor;
pub use upkeep::{Collector, Hand, Save};
pub use versions::{Action, Outcome, Request, View};

/// The first bytes of a key as a number. Keys whose heads differ compare as their heads do.
#[inline]
fn head(key: &[u8]) -> u64 {
    match key.first_chunk() {
        Some(bytes) => u64::from_be_bytes(*bytes),
        None => {
            key.iter().zip((0..8).rev()).fold(0, |head, (&byte, place)| head | u64::from(byte) << (8 * place))
        }
    }
}

/// A key to search for, short enough for the base. It compares with every stored key as before.
#[inline]
fn clipped(key: &[u8]) -> &[u8] {
    &key[..key.len().min(crate::MAX_KEY_BYTES + 1)]
}
