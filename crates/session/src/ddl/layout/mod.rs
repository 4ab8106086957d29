//! Decides where the rows and index entries of a table go.
//!
//! A definition passes through three stages. A clause becomes a `Partitioning` of blank partitions.
//! [`State::arrange`] gives the indexes their homes and finds the table groups. [`State::allocate`]
//! then numbers the blanks.

mod arrange;
mod bound;
mod clause;
mod group;

use twill_catalog::{Object, Placement, Table};
use twill_syntax::ast::{LayoutTarget, Name, ObjectKind};
use twill_txn::TableLock;
use twill_types::{Result, ShardId, error, quote_identifier};

pub(crate) use clause::check_parts;

use crate::session::State;

/// The path of a partition or subpartition.
pub(crate) fn find_part(table: &Table, root: &Placement, name: &Name) -> Result<Vec<usize>> {
    root.path_to(&name.text).ok_or_else(|| {
        error!(UNDEFINED_OBJECT, "partition \"{name}\" of relation \"{}\" does not exist", table.name)
            .hint(format!("SHOW TOPOLOGY FROM {} lists the partitions.", quote_identifier(&table.name)))
            .at(name.offset)
    })
}

impl State {
    pub(crate) fn shard_numbered(&self, table: &Table, number: i64) -> Result<ShardId> {
        let count = self.instance.store.shard_count();
        usize::try_from(number).ok().filter(|shard| *shard < count).ok_or_else(|| {
            error!(INVALID_PARAMETER_VALUE, "there is no shard {number} for table \"{}\"", table.name)
                .hint(format!("Name a shard from 0 to {}, or start Twill with more --shards.", count - 1))
        })
    }

    pub(super) fn alter_layout(
        &self,
        target: &LayoutTarget,
        change: &twill_syntax::ast::LayoutChange,
    ) -> Result<()> {
        match (target, change) {
            (LayoutTarget::Table(name), twill_syntax::ast::LayoutChange::SetGroup(group)) => {
                self.set_group(&*self.locked_table(name, TableLock::Exclusive)?, group.as_ref())
            }
            _ => Err(twill_types::Error::unsupported("this change of partitions")),
        }
    }

    /// Tells whether a statement with IF EXISTS has nothing to act on, and if so says that in a notice.
    pub(super) fn is_skipped(&self, target: &LayoutTarget, if_exists: bool) -> Result<bool> {
        let find = |kind, name| -> Result<Option<Object>> {
            match self.with_binder(|binder| binder.namespace.find(name).map(|found| found.cloned()))? {
                None => self.find_locked(kind, name, true, TableLock::Read),
                found => Ok(found),
            }
        };
        Ok(match target {
            LayoutTarget::Table(name) if if_exists => find(ObjectKind::Table, name)?.is_none(),
            LayoutTarget::Index(name) if if_exists => find(ObjectKind::Index, name)?.is_none(),
            _ => false,
        })
    }
}
