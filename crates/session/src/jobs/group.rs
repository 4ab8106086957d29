//! The members of a table group, locked, with their layouts being changed all in the same way.

use std::collections::BTreeMap;
use std::sync::Arc;

use twill_catalog::{
    Catalog, Division, Index, ObjectId, Part, PartBound, PartitionKey, Partitioning, Placement, Table,
};
use twill_executor::TableWriter;
use twill_syntax::ast::{LayoutTarget, Name, ObjectKind, ObjectName};
use twill_txn::TableLock;
use twill_types::{
    Error, PartitionId, Result, ShardId, Value, error, number_of, partition_on, quote_identifier, shard_of,
};

use super::Task;
use crate::ddl::layout::{check_parts, find_part, partition_misused};
use crate::schema::job_lock;
use crate::session::State;

const SAMPLED_ROWS: u64 = 4096;

pub(super) struct Group {
    /// For `sys.jobs`.
    pub name: String,
    /// As they are now.
    pub stored: Vec<(Arc<Table>, usize)>,
    /// What each member's tree is to be, in the same order. The first is the one that the statement names.
    roots: Vec<Placement>,
}

/// A part that takes the place of others. It is divided as the first of those was.
pub(super) struct NewPart {
    /// `None` keeps that first one's name, and with no shard its shards are kept.
    pub name: Option<String>,
    pub bound: PartBound,
    pub shard: Option<ShardId>,
}

/// Where a member's sampled row falls in one division.
pub(super) struct Sample {
    pub point: Vec<u8>,
    pub values: Vec<Value>,
}

fn dropped(name: &ObjectName) -> Error {
    error!(UNDEFINED_TABLE, "relation \"{name}\" has just been dropped")
}

fn partitioning((table, place): &(Arc<Table>, usize)) -> &Partitioning {
    table.partitioning_of(&table.indexes[*place])
}

/// With the named one first. A table outside any group is its own.
fn members(
    catalog: &Catalog,
    group: Option<ObjectId>,
    named: Option<(&Arc<Table>, usize)>,
) -> Vec<(Arc<Table>, usize)> {
    let mut all: Vec<_> = group
        .into_iter()
        .flat_map(|group| catalog.members(group))
        .map(|member| (member.table, member.place))
        .collect();
    all.sort_by_key(|(_, place)| *place > 0);
    all.retain(|(table, place)| {
        named.is_none_or(|(own, own_place)| (own.id, own_place) != (table.id, *place))
    });
    named.into_iter().chain(all).map(|(table, place)| (table.clone(), place)).collect()
}

/// The locks that keep a group and its members as they are, and let their traffic go on.
fn locks(group: Option<ObjectId>, members: &[(Arc<Table>, usize)]) -> Vec<(ObjectId, TableLock)> {
    let ids: std::collections::BTreeSet<_> = members.iter().map(|(table, _)| table.id).collect();
    let tables = ids.into_iter().flat_map(|id| [(job_lock(id), TableLock::Exclusive), (id, TableLock::Read)]);
    group.map(|group| (group, TableLock::Exclusive)).into_iter().chain(tables).collect()
}

impl Group {
    fn new(name: String, stored: Vec<(Arc<Table>, usize)>) -> Self {
        Self { name, roots: stored.iter().map(|member| partitioning(member).root.clone()).collect(), stored }
    }

    /// The first member's table and keys.
    pub fn model(&self) -> (&Table, &[PartitionKey]) {
        (&self.stored[0].0, &partitioning(&self.stored[0]).keys)
    }

    pub fn root(&self) -> &Placement {
        &self.roots[0]
    }

    pub fn division(&self, above: &[usize]) -> &Division {
        self.root().at(above).division().expect("a path leads through divisions")
    }

    pub fn find(&self, name: &Name) -> Result<Vec<usize>> {
        find_part(self.model().0, self.root(), name)
    }

    /// For each member, the partitions that it has now under a path.
    pub fn partitions(&self, path: &[usize]) -> impl Iterator<Item = Vec<PartitionId>> {
        self.stored.iter().map(move |member| partitioning(member).root.at(path).partitions())
    }

    /// Those that any member gives a part.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.roots.iter().flat_map(Placement::parts).map(|(_, part)| part.name.as_str())
    }

    pub fn move_part(&mut self, path: &[usize], shard: ShardId) {
        for root in &mut self.roots {
            root.at_mut(path).for_each_mut(&mut |partition| {
                if shard_of(*partition) != shard {
                    *partition = partition_on(shard, 0);
                }
            });
        }
    }

    /// Replaces some parts of one division with blank ones that hold the same keys.
    pub fn replace(&mut self, above: &[usize], removed: &[usize], added: &[NewPart]) -> Result<()> {
        for root in &mut self.roots {
            let division = root.at_mut(above).division_mut().expect("a path leads through divisions");
            let first = division.parts[removed[0]].clone();
            let mut places = 0..;
            division.parts.retain(|_| places.next().is_some_and(|place| !removed.contains(&place)));
            for NewPart { name, bound, shard } in added {
                let name = name.clone().unwrap_or_else(|| first.name.clone());
                let mut placement = first.blank_copy(&name);
                placement.for_each_mut(&mut |partition| {
                    *partition = partition_on(shard.unwrap_or(shard_of(*partition)), 0)
                });
                division.parts.push(Part { name, bound: bound.clone(), placement });
            }
            division.settle()?;
        }
        Ok(())
    }
}

impl State {
    pub(super) fn locked_group(&self, target: &LayoutTarget) -> Result<Group> {
        let (kind, name) = match target {
            LayoutTarget::Table(name) => (ObjectKind::Table, name),
            LayoutTarget::Index(name) => (ObjectKind::Index, name),
            LayoutTarget::Group(name) => {
                let group = self.group_with_id(self.lock_group(name)?)?;
                return group.ok_or_else(|| {
                    error!(OBJECT_NOT_READY, "table group \"{name}\" has no tables")
                        .hint("Add one with ALTER TABLE ... SET TABLEGROUP.")
                });
            }
            LayoutTarget::Database => unreachable!("only REBALANCE names a database"),
        };
        let id = self.job_table(kind, name)?;
        self.locking(|binder| {
            let catalog = binder.namespace.catalog;
            let table = catalog.table(id).ok_or_else(|| dropped(name))?;
            let is_named = |index: &Index| kind == ObjectKind::Table || table.name_of(index) == name.name;
            let Some(place) =
                table.partitionings().map(|(place, _)| place).find(|place| is_named(&table.indexes[*place]))
            else {
                return Err(error!(
                    WRONG_OBJECT_TYPE,
                    "index \"{}\" is local, and follows the partitions of table \"{}\"",
                    name.name,
                    table.name
                )
                .hint(format!("Use ALTER TABLE {}.", quote_identifier(&table.name))));
            };
            let group = table.partitioning_of(&table.indexes[place]).group;
            let members = members(catalog, group, Some((table, place)));
            let locks = locks(group, &members);
            Ok((Group::new(name.name.clone(), members), locks))
        })
    }

    /// `None` if it has no members.
    pub(super) fn group_with_id(&self, id: ObjectId) -> Result<Option<Group>> {
        self.locking(|binder| {
            let members = members(binder.namespace.catalog, Some(id), None);
            let locks = locks(Some(id), &members);
            Ok((
                (!members.is_empty()).then(|| Group::new(binder.namespace.catalog.group_name(id), members)),
                locks,
            ))
        })
    }

    /// The group of a table's rows, unless locking it would mean a wait.
    pub(super) fn group_if_free(&self, table: ObjectId) -> Result<Option<Group>> {
        let (stamp, schema) = (self.current_stamp(), self.schema());
        let Some(table) = schema.catalog.table(table) else { return Ok(None) };
        let group = table.partitioning().group;
        let members = members(&schema.catalog, group, Some((table, 0)));
        for (id, mode) in locks(group, &members) {
            if !self.txn().lock_table(id, mode, true)? {
                return Ok(None);
            }
        }
        Ok((self.current_stamp() == stamp).then(|| Group::new(table.name.clone(), members)))
    }

    /// Finds a table, or an index's, and leaves it unlocked. A job that held it while it waited for its turn
    /// would keep the one before it from ending.
    pub(crate) fn job_table(&self, kind: ObjectKind, name: &ObjectName) -> Result<ObjectId> {
        let (txn, unlocked) = (self.txn(), self.txn().savepoint());
        let found = self.find_locked(kind, name, false, TableLock::Read)?;
        txn.rollback_to(&unlocked);
        let found = found.expect("it is there, or that was an error");
        if found.as_child().is_some() {
            return Err(partition_misused(name));
        }
        Ok(found.id())
    }

    /// Finds a table, keeps other DDL off it, and lets its traffic go on.
    pub(crate) fn table_for_job(&self, name: &ObjectName) -> Result<Arc<Table>> {
        let id = self.job_table(ObjectKind::Table, name)?;
        self.lock_for_job(id)?;
        self.schema().catalog.table(id).cloned().ok_or_else(|| dropped(name))
    }

    /// Makes the changes, and tells whether there were any. With `is_optional` it does not wait for long transactions.
    pub(super) fn apply(&self, action: &str, group: Group, is_optional: bool) -> Result<bool> {
        let mut tables = BTreeMap::new();
        for ((table, place), root) in group.stored.iter().zip(group.roots) {
            check_parts(table, &root)?;
            if *place == 0 {
                self.check_children_stay(table.id, Some(&root))?;
            }
            if root.partitions().into_iter().any(|partition| number_of(partition) == 0) {
                tables.entry(table.id).or_insert_with(|| Table::clone(table)).indexes[*place]
                    .partitioning_mut()
                    .root = root;
            }
        }
        let task = Task { action, target: &group.name, lock: TableLock::Exclusive, is_optional };
        Ok(!tables.is_empty() && self.change_online(task, tables.into_values().collect())?)
    }

    /// Random rows of all members from under a path, with their points in the division `above`.
    pub(super) fn sample(&self, group: &Group, above: &[usize], path: &[usize]) -> Result<Vec<Sample>> {
        let (store, environment, statement) =
            (&self.instance.store, self.environment(), self.txn().latest_statement()?);
        let total: u64 = group.partitions(path).flatten().map(|partition| store.row_count(partition)).sum();
        let mut samples = Vec::new();
        for (member @ (table, place), wanted) in group.stored.iter().zip(group.partitions(path)) {
            let (own, writer) = (partitioning(member), TableWriter::new(&statement, table, &environment));
            let Some(division) = own.root.at(above).division() else { continue };
            let sources = if *place == 0 { wanted.clone() } else { table.row_partitions() };
            let wanted: foldhash::HashSet<_> = wanted.into_iter().collect();
            for source in sources {
                let count =
                    (store.row_count(source) * SAMPLED_ROWS).div_ceil(total.max(1)).min(4 * SAMPLED_ROWS);
                for (number, row) in store.sample(source, count as usize)?.into_iter().enumerate() {
                    // Generated keys hash evenly, so any will stand for the row's own.
                    let all = writer.key_values(
                        own,
                        &[source, number as u64].map(u64::to_le_bytes).concat(),
                        &row,
                    )?;
                    if own.route(&all, &mut Vec::new()).is_some_and(|partition| wanted.contains(&partition)) {
                        let (values, mut point) =
                            (division.keys.iter().map(|key| all[*key].clone()).collect(), Vec::new());
                        division.point(&values, &mut point);
                        samples.push(Sample { point, values });
                    }
                }
            }
        }
        samples.sort_by(|a, b| a.point.cmp(&b.point));
        Ok(samples)
    }
}
