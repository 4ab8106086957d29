//! The life of a statement, between a wire protocol above and the planner and executor below.
//!
//! An [`Instance`] is the running database. Each connection has a [`Session`] on its own thread, and
//! hands it a [`Client`] to receive results. A call that fails has already undone the statement and
//! marked the transaction, so a protocol only reports the error.

mod access;
mod advice;
mod agenda;
mod catalog_store;
mod client;
mod command;
mod copy;
mod cursor;
mod ddl;
mod deferred;
mod exclusion;
mod foreign_key;
mod host;
mod instance;
mod jobs;
mod locks;
pub mod mysql;
mod notify;
mod operator_class;
mod pg_catalog;
mod plan_cache;
mod portal;
mod prepared;
mod run;
mod schema;
pub mod scram;
mod sequences;
mod session;
mod settings;
mod stacks;
mod statistics;
mod style;
mod system_views;
#[cfg(test)]
mod tests;
mod transaction;
mod watchdog;

pub use client::{Client, Completion, Notice, Row, Severity};
pub use instance::{Config, Instance, SUPERUSER};
pub use notify::Notification;
pub use portal::Portal;
pub use prepared::Prepared;
pub use session::Session;
pub use stacks::on_deep_stack;
pub use transaction::TransactionStatus;
pub use twill_plan::OutputColumn;
pub use twill_syntax::Dialect;
