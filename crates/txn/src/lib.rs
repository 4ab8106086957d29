//! Transactions: snapshots, locks and commit.
//!
//! A [`Manager`] serves a process and a [`Client`] a connection. A [`Transaction`] stays on its
//! client's thread, and reads and writes through [`Statement`]s, each a snapshot with a command number.
//!
//! | Level           | Snapshot       | A row to be changed has a newer version | At commit         |
//! | --------------- | -------------- | --------------------------------------- | ----------------- |
//! | READ COMMITTED  | each statement | the statement starts again              |                   |
//! | REPEATABLE READ | the first      | 40001                                   |                   |
//! | SERIALIZABLE    | the first      | 40001                                   | reads are checked |

mod claims;
mod client;
mod forks;
mod merge;
mod reads;
mod statement;
mod table_locks;
#[cfg(test)]
mod tests;
mod transaction;
mod waits;
mod writes;

pub use client::{Client, Manager, Scratch};
pub use statement::Statement;
pub use table_locks::{ListedLock, TableLock};
pub use transaction::{Isolation, Savepoint, Transaction};
pub use twill_rowstore::Strength;
pub use writes::Locked;
