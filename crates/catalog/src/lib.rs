//! The schema as plain immutable data.
//!
//! A [`Catalog`] is one version of every object's definition. Cloning it is cheap, so a transaction
//! changes its own copy and publishes that at commit. Each [`Object`] is stored as one row.

mod access;
mod catalog;
mod child;
mod collation;
mod derived;
mod group;
mod index;
mod index_method;
mod inheritance;
mod object;
mod part_id;
mod partitioning;
mod storage;
mod table;
mod tuning;
mod user_type;

pub use access::{
    Access, Acl, AclItem, Actor, DefaultGrants, Membership, Policy, PolicyCommand, Privileges, Role,
    RoleAttribute, RoleSetting, Securable,
};
pub use catalog::Catalog;
pub use child::{Child, ChildIndex};
pub use collation::UserCollation;
pub use derived::Derived;
pub use group::{Member, Shape, TableGroup};
pub use index::{Exclusion, Home, Index, IndexColumn, IndexKind, Locality};
pub use index_method::IndexMethod;
pub use object::{
    Binding, CheckOption, Database, Extension, Object, ObjectId, Schema, Sequence, StoredSql, View,
};
pub use part_id::TablePart;
pub use partitioning::{
    Allowed, Division, KeyExpression, LOWER_HALF, MAX_PARTITIONS, Method, Part, PartBound, PartitionKey,
    Partitioning, Placement, Point, Step, Steps, equals_are_identical,
};
pub use storage::IndexFacts;
pub use table::{Check, Column, Columnar, ForeignKey, Generated, Identity, ReferentialAction, Table, Timing};
pub use tuning::{ColumnTuning, IndexTuning, Options, ReplicaIdentity, Statistics, Tuning};
pub use user_type::{Domain, DomainCheck, UserType};
