//! Decides where the rows and index entries of a table go.
//!
//! A definition passes through three stages. A clause becomes a `Partitioning` of blank partitions.
//! [`State::arrange`] gives the indexes their homes and finds the table groups. [`State::allocate`]
//! then numbers the blanks.

mod arrange;
mod attach;
mod bound;
mod child;
mod child_alter;
mod clause;
mod group;
mod parts;

use twill_catalog::{Member, Object, Placement, Table};
use twill_syntax::ast::{LayoutChange, LayoutTarget, Name, ObjectKind};
use twill_txn::TableLock;
use twill_types::{Result, ShardId, error, quote_identifier};

pub(crate) use clause::check_parts;

use crate::session::State;
pub(super) use attach::is_same_text;
pub(super) use child_alter::{check_only, lone};
use parts::Company;

/// The path of a partition or subpartition.
pub(crate) fn find_part(table: &Table, root: &Placement, name: &Name) -> Result<Vec<usize>> {
    root.path_to(&name.text).ok_or_else(|| {
        let quoted = quote_identifier(&table.name);
        let hint = match root.division() {
            Some(_) => format!("SHOW TOPOLOGY FROM {quoted} lists the partitions."),
            None => format!("It has none. Use ALTER TABLE {quoted} SINGLE ON SHARD n, or PARTITION BY."),
        };
        error!(UNDEFINED_OBJECT, "partition \"{name}\" of relation \"{}\" does not exist", table.name)
            .hint(hint)
            .at(name.offset)
    })
}

pub(crate) fn partition_misused(name: &twill_syntax::ast::ObjectName) -> twill_types::Error {
    twill_types::Error::unsupported("this use of a single partition")
        .detail(format!("\"{}\" is a partition, or an index of one.", name.name))
        .hint("Name the partitioned table instead.")
}

impl State {
    pub(crate) fn shard_numbered(&self, table: &Table, number: i64) -> Result<ShardId> {
        let count = self.instance.store.shard_count();
        usize::try_from(number).ok().filter(|shard| *shard < count).ok_or_else(|| {
            error!(INVALID_PARAMETER_VALUE, "there is no shard {number} for table \"{}\"", table.name)
                .hint(format!("Name a shard from 0 to {}, or start Twill with more --shards.", count - 1))
        })
    }

    pub(super) fn alter_layout(&self, target: &LayoutTarget, change: &LayoutChange) -> Result<()> {
        use LayoutTarget::{Database, Group, Index, Table};
        let pinned = matches!(change, LayoutChange::Add(parts) | LayoutChange::AddSubpartitions { parts, .. } if parts.iter().any(|part| part.is_pinned()));
        let locked = |name| self.locked_table(name, TableLock::Exclusive);
        match (target, change) {
            (Table(name), LayoutChange::SetGroup(group)) => self.set_group(&*locked(name)?, group.as_ref()),
            (Table(name), LayoutChange::Attach { child, bound }) => self.attach(name, child, bound),
            (Table(name), LayoutChange::Detach { child, concurrently }) => {
                self.detach(name, child, *concurrently)
            }
            (Table(name), _) => {
                self.change_parts(&[(locked(name)?.id, 0)], change, Company::Alone { pinned })
            }
            (Index(name), LayoutChange::AttachIndex(child)) => self.attach_index(name, child),
            (Index(name), _) => {
                let object = self
                    .find_locked(ObjectKind::Index, name, false, TableLock::Exclusive)?
                    .expect("it must exist");
                let table = self.table(object.lock_id());
                let place =
                    table.indexes.iter().position(|index| index.name == name.name && index.is_global());
                let place = place.ok_or_else(|| {
                    error!(WRONG_OBJECT_TYPE, "index \"{}\" is not global", name.name)
                        .hint(format!("It has the partitions of table \"{}\". Alter those.", table.name))
                })?;
                self.change_parts(&[(table.id, place)], change, Company::Alone { pinned })
            }
            (Group(name), _) => self.change_parts_of_group(name, change),
            (Database, _) => unreachable!("only REBALANCE acts on a database"),
        }
    }

    fn change_parts_of_group(&self, name: &Name, change: &LayoutChange) -> Result<()> {
        let group = self.lock_group(name)?;
        let members: Vec<_> = self.locking(|binder| {
            let members = || binder.namespace.catalog.members(group);
            Ok((
                members().map(|member| (member.table.id, member.place)).collect(),
                members().map(|member| (member.table.id, TableLock::Exclusive)).collect(),
            ))
        })?;
        if members.is_empty() {
            return Err(error!(OBJECT_NOT_READY, "table group \"{name}\" has no tables")
                .hint("It takes its partitions from the first table that joins it."));
        }
        self.change_parts(&members, change, Company::WholeGroup)?;
        // Key types of one family can still round a bound differently.
        let schema = self.schema();
        let mut members = schema.catalog.members(group);
        let shape = members.next().map(Member::shape);
        members.find(|member| Some(member.shape()) != shape).map_or(Ok(()), |odd| {
            Err(error!(
                INVALID_OBJECT_DEFINITION,
                "table \"{}\" would not be aligned with table group \"{name}\"", odd.table.name
            )
            .hint("Give bounds that the key of every table can hold exactly."))
        })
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
