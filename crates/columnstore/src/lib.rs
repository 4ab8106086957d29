//! Column copies of tables, kept fresh from the log.
//!
//! A partition gets a copy when a scan first asks for one. The copy is a list of immutable [`Chunk`]s, with
//! marks that say which rows a snapshot sees. The Transform tails the logs into new chunks and marks, a
//! background thread merges and saves them, and commits never wait for either. [`ColumnStore::read`]
//! gives a [`TableView`], which stays the same however the copy changes afterwards.

mod bits;
mod build;
mod changes;
mod chunk;
mod column;
mod copy;
mod dictionary;
mod maintenance;
mod manifest;
mod merge;
mod packed;
mod piece;
mod read;
mod segment_file;
mod store;
mod strings;
#[cfg(test)]
mod tests;
mod transform;

pub use bits::Bits;
pub use chunk::{CHUNK_ROWS, Chunk};
pub use column::{BLOCK_ROWS, Column, Data};
pub use copy::TableView;
pub use packed::{Bounds, Lane, Lanes, Packed};
pub use piece::VisibleChunk;
pub use read::OwnWrites;
pub use store::{ColumnStore, CopyStatus};
pub use strings::Strings;
