//! The schema as plain immutable data.
//!
//! A [`Catalog`] is one version of every object's definition. Cloning it is cheap, so a transaction
//! changes its own copy and publishes that at commit. Each [`Object`] is stored as one row.

mod catalog;
mod object;
mod table;

pub use catalog::Catalog;
pub use object::{Binding, Database, Object, ObjectId, Role, Schema, Sequence, StoredSql, View};
pub use table::{
    Check, Column, Columnar, ForeignKey, Identity, Index, IndexColumn, IndexKind, ReferentialAction, Table,
};
