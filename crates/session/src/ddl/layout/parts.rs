//! ADD, DROP and TRUNCATE PARTITION, on a table, a global index or a whole group.
//!
//! Each edits a tree of parts. What follows from that, for rows, indexes and groups, is worked out in
//! one place by comparing the trees.

use foldhash::HashSet;
use twill_catalog::{Division, Index, Method, ObjectId, Part, PartBound, Partitioning, Placement, Table};
use twill_executor::TableWriter;
use twill_syntax::ast::{LayoutChange, Name, PartDefinition, Parts};
use twill_txn::TableLock;
use twill_types::{Error, PartitionId, Result, SqlState, bail, error, quote_identifier};

use super::clause::{Above, Builder, about, check_parts};
use super::find_part;
use crate::session::State;

/// What becomes of the group of a member whose bounds change.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::ddl) enum Company {
    /// Every member gets the same change, under the group's lock.
    WholeGroup,
    /// With `pinned`, new partitions stay on their shards whatever group it joins.
    Alone { pinned: bool },
}

fn not_partitioned(table: &Table) -> Error {
    let name = quote_identifier(&table.name);
    error!(INVALID_OBJECT_DEFINITION, "table \"{}\" is not partitioned", table.name)
        .hint(format!("Give it a clause with ALTER TABLE {name} PARTITION BY."))
}

/// The division at a path, if its parts can come and go one by one.
fn listed_division<'a>(table: &Table, root: &'a mut Placement, path: &[usize]) -> Result<&'a mut Division> {
    match root.at_mut(path).division_mut() {
        None if path.is_empty() => Err(not_partitioned(table)),
        None => bail!(
            INVALID_OBJECT_DEFINITION,
            "that partition of table \"{}\" has no subpartitions",
            table.name
        ),
        Some(division) if matches!(division.method, Method::Hash | Method::Key) => Err(error!(
            INVALID_TABLE_DEFINITION,
            "cannot add or drop a hash partition of table \"{}\"", table.name
        )
        .hint("Use SPLIT PARTITION or MERGE PARTITIONS.")),
        Some(division) => Ok(division),
    }
}

/// Takes a part out. After LESS THAN ranges, the next one reaches down to close the gap.
pub(super) fn remove_part(table: &Table, root: &mut Placement, path: &[usize]) -> Result<()> {
    let (&place, above) = path.split_last().expect("the root is no part");
    let division = listed_division(table, root, above)?;
    let Part { name, bound, .. } = division.parts.remove(place);
    match (bound, division.parts.get_mut(place).map(|next| &mut next.bound)) {
        (PartBound::Default, _) if division.steps.is_some() => {
            return Err(error!(
                INVALID_TABLE_DEFINITION,
                "cannot drop partition \"{name}\" of table \"{}\"", table.name
            )
            .detail("INTERVAL keeps new rows there until they have a partition.")
            .hint("Use TRUNCATE PARTITION."));
        }
        (PartBound::Range { low, high }, Some(PartBound::Range { low: next, .. }))
            if high == *next
                && division.method == (Method::Range { nulls_first: true })
                && division.steps.is_none() =>
        {
            *next = low;
        }
        _ => {}
    }
    Ok(())
}

impl State {
    /// `members` are tables, each locked, with a place in its indexes.
    pub(super) fn change_parts(
        &self,
        members: &[(ObjectId, usize)],
        change: &LayoutChange,
        company: Company,
    ) -> Result<()> {
        // The first member that has a name decides what it means.
        let path_of = |name: &Name| {
            let paths = members.iter().map(|(id, place)| {
                let table = self.table(*id);
                find_part(&table, &table.partitioning_of(&table.indexes[*place]).root, name)
            });
            paths.reduce(Result::or).expect("there is a member")
        };
        let mut paths = match change {
            LayoutChange::Drop(names) | LayoutChange::Truncate(names) => {
                names.iter().map(path_of).collect::<Result<_>>()?
            }
            LayoutChange::AddSubpartitions { to: Some(name), .. } => vec![path_of(name)?],
            _ => Vec::new(),
        };
        // From the last, so that taking one out leaves the others' places alone.
        paths.sort_unstable_by(|a, b| b.cmp(a));
        paths.dedup();
        let removes = matches!(change, LayoutChange::Drop(_) | LayoutChange::Truncate(_));
        for &(id, place) in members {
            match change {
                LayoutChange::Drop(_) if place > 0 && company == Company::WholeGroup => {
                    let group = self.new_id()?;
                    self.edit_table(id, |table| table.indexes[place].partitioning_mut().group = Some(group))?;
                }
                LayoutChange::Truncate(_) if place > 0 && company == Company::WholeGroup => {}
                _ if removes && place > 0 => {
                    return Err(Error::unsupported("dropping or truncating a partition of an index"));
                }
                _ => self.edit_parts(id, place, company, |table, own| match change {
                    LayoutChange::Add(parts) => self.add_parts(table, own, &[], parts),
                    LayoutChange::AddSubpartitions { to: Some(_), parts } => {
                        self.add_parts(table, own, &paths[0], parts)
                    }
                    LayoutChange::AddSubpartitions { parts, .. } => self.add_to_each(table, own, parts),
                    LayoutChange::Drop(_) => {
                        paths.iter().try_for_each(|path| remove_part(table, &mut own.root, path))
                    }
                    _ => {
                        paths.iter().for_each(|path| own.root.at_mut(path).clear());
                        Ok(())
                    }
                })?,
            }
        }
        let mut tables = members.iter().filter(|(_, place)| removes && *place == 0);
        tables.try_for_each(|(id, _)| self.after_removal(*id, false))
    }

    fn add_parts(
        &self,
        table: &Table,
        own: &mut Partitioning,
        path: &[usize],
        parts: &[PartDefinition],
    ) -> Result<()> {
        let mut builder = Builder::new(self, table, &mut own.keys, own.root.shards());
        let division = listed_division(table, &mut own.root, path)?;
        let is_subdivided = division.parts.iter().all(|part| part.placement.division().is_some());
        let model = division.parts.last().filter(|_| is_subdivided).cloned();
        let mut below = |builder: &mut Builder, own: &Parts, above: Above| match &model {
            None if own.is_unsaid() => builder.blank(above.shard),
            None => bail!(INVALID_TABLE_DEFINITION, "subpartitions need a SUBPARTITION BY clause"),
            Some(model) if own.is_unsaid() => {
                let mut placement = model.blank_copy(above.name.unwrap_or_default());
                placement.for_each_mut(&mut |id| {
                    *id = above.shard.map_or(*id, |shard| twill_types::partition_on(shard, 0))
                });
                Ok(placement)
            }
            Some(model) => {
                let model = model.placement.division().expect("it is subdivided");
                builder.subdivide(
                    Division::new(model.method, model.keys.clone(), Vec::new()),
                    own,
                    own,
                    above,
                )
            }
        };
        builder.fill(division, &Parts { count: None, listed: parts.to_vec() }, Above::default(), &mut below)
    }

    /// Names them as a template's are named.
    fn add_to_each(&self, table: &Table, own: &mut Partitioning, parts: &[PartDefinition]) -> Result<()> {
        let division = own.root.division().ok_or_else(|| not_partitioned(table))?;
        let names: Vec<_> = division.parts.iter().map(|part| part.name.clone()).collect();
        names.iter().enumerate().try_for_each(|(place, above)| {
            let mut parts = parts.to_vec();
            parts.iter_mut().for_each(|part| part.name.text = format!("{above}_{}", part.name));
            self.add_parts(table, own, &[place], &parts)
        })
    }

    /// Edits the parts of a locked table's rows or global index. The rows of a partition that goes are
    /// deleted, and then the caller owes [`Self::after_removal`].
    pub(in crate::ddl) fn edit_parts(
        &self,
        id: ObjectId,
        place: usize,
        company: Company,
        edit: impl FnOnce(&Table, &mut Partitioning) -> Result<()>,
    ) -> Result<()> {
        let old = self.table(id);
        let (before, mut table) = (old.partitioning_of(&old.indexes[place]), Table::clone(&old));
        let after = table.indexes[place].partitioning_mut();
        edit(&old, after).map_err(about(&old))?;
        after.tidy_keys();
        check_parts(&old, &after.root)?;

        let kept: HashSet<_> = after.root.partitions().into_iter().collect();
        let removed: Vec<_> =
            before.root.partitions().into_iter().filter(|own| !kept.contains(own)).collect();
        let is_reshaped = old.shape_of(before) != old.shape_of(after);
        let known: HashSet<_> = before.root.parts().into_iter().map(|(_, part)| &part.name).collect();
        let is_extended = after.root.parts().iter().any(|(_, part)| !known.contains(&part.name));
        let had_default = is_extended && self.check_defaults(&old, place, after)?;
        if let (true, Company::Alone { pinned }) = (is_reshaped, company) {
            self.leave_group(&mut table, place, pinned)?;
        }
        if !removed.is_empty() {
            self.prepare_removal(&old, &removed)?;
        }
        if had_default || !removed.is_empty() {
            self.outdate_snapshots(&old);
        }
        let table = self.allocate(table, false)?;
        self.put(twill_catalog::Object::Table(table.clone()));
        // A subpartition can bring a new key, and a local unique index is no longer enough.
        let is_loosened = |key: &Index| {
            key.is_unique() && !key.is_global() && old.is_settled_by(key) && !table.is_settled_by(key)
        };
        if table.indexes.iter().any(is_loosened) { self.rewrite(Table::clone(&table), &[]) } else { Ok(()) }
    }

    /// Makes older snapshots fail on the table, which they would misread.
    pub(super) fn outdate_snapshots(&self, table: &Table) {
        self.transaction().schema.rebuilt.extend(table.indexes.iter().map(|index| index.id));
    }

    fn leave_group(&self, table: &mut Table, place: usize, pinned: bool) -> Result<()> {
        let group = table.partitioning_of(&table.indexes[place]).group;
        let Some(group) = group.filter(|group| self.schema().catalog.is_named_group(*group)) else {
            table.indexes[place].partitioning_mut().group = None;
            return self.regroup(table, place, pinned);
        };
        let check_alone = || {
            let schema = self.schema();
            let Some(other) = schema.catalog.members(group).find(|member| member.table.id != table.id) else {
                return Ok(());
            };
            let name = schema.catalog.group_name(group);
            Err(error!(
                INVALID_OBJECT_DEFINITION,
                "cannot change the partitions of table \"{}\" alone", table.name
            )
            .detail(format!(
                "It must stay aligned with table \"{}\" in table group \"{name}\".",
                other.table.name
            ))
            .hint(format!(
                "Use ALTER TABLEGROUP {}, or take it out with SET TABLEGROUP = DEFAULT.",
                quote_identifier(&name)
            )))
        };
        check_alone()?;
        self.lock(group, TableLock::Exclusive)?;
        check_alone()
    }

    /// Refuses new parts that rows in a default part would belong in. Tells whether there is such a part.
    fn check_defaults(&self, table: &Table, place: usize, after: &Partitioning) -> Result<bool> {
        let (before, environment) = (table.partitioning_of(&table.indexes[place]), self.environment());
        let statement = self.txn().latest_statement()?;
        let (writer, mut address) = (TableWriter::new(&statement, table, &environment), Vec::new());
        let defaults: Vec<_> =
            before.root.parts().into_iter().filter(|(_, part)| part.bound == PartBound::Default).collect();
        for (_, default) in &defaults {
            for partition in if place == 0 { default.placement.partitions() } else { table.row_partitions() }
            {
                statement.scan_all(partition, &mut |key, row| {
                    self.handle.interrupt.check()?;
                    address.clear();
                    let mut home = |own: &Partitioning| Ok::<_, Error>(own.route(&writer.key_values(own, key, row)?, &mut address));
                    if home(before)? == home(after)? {
                        return Ok(());
                    }
                    let name = &default.name;
                    Err(error!(CHECK_VIOLATION, "updated partition constraint for default partition \"{name}\" would be violated by some row")
                        .hint(format!("Move those rows out of table \"{}\" first.", table.name))
                        .table(name))
                })?;
            }
        }
        Ok(!defaults.is_empty())
    }

    /// Sees to what spans all partitions: the global indexes, and the marks of generated keys.
    fn prepare_removal(&self, table: &Table, removed: &[PartitionId]) -> Result<()> {
        let global: HashSet<_> =
            table.indexes.iter().filter(|index| index.is_global()).flat_map(Index::partitions).collect();
        let (statement, environment) = (self.txn().latest_statement()?, self.environment());
        let is_global = |partition| global.contains(&partition);
        let writer = TableWriter::new(&statement, table, &environment).only_in(&is_global);
        writer.read_highest_numbers()?;
        removed.iter().filter(|_| !global.is_empty()).try_for_each(|partition| {
            statement.scan_all(*partition, &mut |key, row| {
                self.handle.interrupt.check().and_then(|()| writer.erase(key, row))
            })
        })
    }

    /// Drops the children of parts that have gone, and refuses if a foreign key pointed at their rows.
    pub(in crate::ddl) fn after_removal(&self, id: ObjectId, cascade: bool) -> Result<()> {
        self.tidy_children(id, cascade)?;
        self.lock_linked_tables(&self.table(id))?;
        let (table, schema) = (self.table(id), self.schema());
        schema.catalog.references_to(id).try_for_each(|(referrer, key)| {
            self.validate_foreign_key(referrer, key).map_err(|error| match error.state {
                SqlState::FOREIGN_KEY_VIOLATION => error!(
                    FOREIGN_KEY_VIOLATION,
                    "removing rows of table \"{}\" violates foreign key constraint \"{}\"",
                    table.name,
                    key.name
                )
                .detail(format!("They are still referenced from table \"{}\".", referrer.name))
                .hint("Remove the referencing rows first.")
                .table(&referrer.name)
                .constraint(&key.name),
                _ => error,
            })
        })
    }
}
