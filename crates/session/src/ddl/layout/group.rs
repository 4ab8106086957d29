//! Joins and leaves table groups.
//!
//! Queries rely on the members of a group having the same layout at every commit. A group's id is
//! also its lock. Whoever joins holds it for reading, and only then looks at the layout. Whoever changes
//! the layout of all members, or gives an empty group its first, holds it exclusively. Leaving takes no
//! lock, and a table that changes alone leaves its automatic group.

use std::sync::Arc;

use twill_catalog::{Catalog, Member, Object, ObjectId, Placement, Table, TableGroup};
use twill_syntax::ast::{Layout, Name};
use twill_txn::TableLock;
use twill_types::{Error, Result, ShardId, error, number_of, partition_on, quote_identifier, shard_of};

use crate::session::State;

/// Moves the blank partitions to these shards, unless they are pinned or a filled one is elsewhere.
fn align(root: &mut Placement, shards: &[ShardId], pinned: bool) -> bool {
    let can_be_on = |(id, shard): (_, &ShardId)| shard_of(id) == *shard || (number_of(id) == 0 && !pinned);
    let fits = root.partitions().into_iter().zip(shards).all(can_be_on);
    if fits {
        let mut shards = shards.iter();
        root.for_each_mut(&mut |id| {
            *id = partition_on(*shards.next().expect("shapes are equal"), number_of(*id))
        });
    }
    fits
}

fn no_group(name: &Name) -> Error {
    error!(UNDEFINED_OBJECT, "table group \"{name}\" does not exist").at(name.offset)
}

impl State {
    /// Finds a group and locks it, in the mode that its members call for.
    fn lock_group_as(&self, name: &Name, mode: impl Fn(&Catalog, ObjectId) -> TableLock) -> Result<ObjectId> {
        self.locking(|binder| {
            let catalog = binder.namespace.catalog;
            let group = catalog.find_group(self.database(), &name.text).ok_or_else(|| {
                no_group(name).hint("Make it with CREATE TABLEGROUP, or see sys.table_groups.")
            })?;
            Ok((group, vec![(group, mode(catalog, group))]))
        })
    }

    /// Keeps others from joining or changing a group.
    pub(crate) fn lock_group(&self, name: &Name) -> Result<ObjectId> {
        self.lock_group_as(name, |_, _| TableLock::Exclusive)
    }

    pub(crate) fn lock_group_to_join(&self, name: &Name) -> Result<ObjectId> {
        self.lock_group_as(name, |catalog, group| match catalog.members(group).next() {
            Some(_) => TableLock::Read,
            None => TableLock::Exclusive,
        })
    }

    /// Keeps an index, or the rows, in its group if it still has that shape. Else it joins an automatic
    /// group that fits, or starts one. Blank partitions take the group's shards unless `pinned`.
    pub(crate) fn regroup(&self, table: &mut Table, place: usize, pinned: bool) -> Result<()> {
        if !pinned {
            self.take_open_count(table, place);
        }
        let (own, schema) = (table.partitioning_of(&table.indexes[place]), self.schema());
        let shape = table.shape_of(own);
        let stays = |group| schema.catalog.members(group).next().is_none_or(|member| member.shape() == shape);
        if own.group.map_or(own.root.division().is_none(), stays) {
            return Ok(());
        }
        let (mut root, mut found) = (own.root.clone(), None);
        for group in schema.catalog.groups_shaped(schema.catalog.database_of(table), shape) {
            // A group that is being changed is passed over, since a second one does no harm.
            if self.txn().lock_table(group, TableLock::Read, true)? {
                let locked = self.schema();
                let member = locked.catalog.members(group).next().filter(|member| member.shape() == shape);
                if member.is_some_and(|member| align(&mut root, &member.partitioning().root.shards(), pinned))
                {
                    found = Some(group);
                    break;
                }
            }
        }
        // A group that this very definition has started is not in the catalog yet.
        let is_fresh = |group: ObjectId| {
            schema.catalog.members(group).next().is_none() && !schema.catalog.is_named_group(group)
        };
        let mut siblings =
            table.partitionings().filter(|(other, own)| *other < place && own.group.is_some_and(is_fresh));
        let found = found.or_else(|| {
            siblings
                .find(|(_, own)| {
                    table.shape_of(own) == shape && align(&mut root, &own.root.shards(), pinned)
                })?
                .1
                .group
        });
        drop(siblings);
        let own = table.indexes[place].partitioning_mut();
        (own.root, own.group) = (root, Some(found.map_or_else(|| self.new_id(), Ok)?));
        Ok(())
    }

    /// Gives blank partitions whose number was left open those of the oldest group that began so too.
    fn take_open_count(&self, table: &mut Table, place: usize) {
        let (own, schema) = (table.partitioning_of(&table.indexes[place]), self.schema());
        let is_new = own.group.is_none() && own.root.partitions().into_iter().all(|id| number_of(id) == 0);
        let model = table.open_shape_of(own).filter(|_| is_new).and_then(|shape| {
            let group = schema.catalog.groups_shaped(schema.catalog.database_of(table), shape).next()?;
            let root = &schema.catalog.members(group).next()?.partitioning().root;
            // One from before shards were added would keep the new table off them.
            let used: foldhash::HashSet<_> = root.shards().into_iter().collect();
            root.flat_hashes().filter(|_| used.len() == self.instance.store.shard_count())
        });
        if let Some(model) = model {
            let root = &mut table.indexes[place].partitioning_mut().root;
            let parts = model
                .parts
                .iter()
                .map(|part| twill_catalog::Part { placement: part.blank_copy(&part.name), ..part.clone() });
            root.division_mut().expect("it is hashed").parts = parts.collect();
        }
    }

    /// For a new table. One that leaves the number of its hash partitions open takes the group's.
    pub(in crate::ddl) fn start_in_group(
        &self,
        table: &mut Table,
        layout: &Layout,
        name: &Name,
    ) -> Result<()> {
        let (group, schema) = (self.lock_group_to_join(name)?, self.schema());
        let model =
            schema.catalog.members(group).next().and_then(|member| member.partitioning().root.flat_hashes());
        let is_open = match layout {
            Layout::Divided(by) => by.parts.is_unsaid() && table.partitioning().root.flat_hashes().is_some(),
            other => *other == Layout::Automatic,
        };
        if *layout == Layout::Automatic && (model.is_some() || self.instance.store.shard_count() > 1) {
            table.indexes[0].home = self.keyed_by_own_columns(table.clustered());
        }
        let root = &mut table.partitioning_mut().root;
        if let (true, Some(model), Some(own)) = (is_open, model, root.division_mut()) {
            own.parts.clone_from(&model.parts);
            root.clear();
        }
        let remedy = "Give it the clause of the group's tables, or leave TABLEGROUP out.".to_owned();
        self.join(table, group, layout.is_pinned()).map_err(|error| error.hint(remedy))
    }

    /// Changes only the definition.
    pub(crate) fn set_group(&self, table: &Table, name: Option<&Name>) -> Result<()> {
        let group = name.map(|name| self.lock_group_to_join(name)).transpose()?;
        self.change_table(table.id, |table| {
            let (Some(group), Some(name)) = (group, name) else {
                table.partitioning_mut().group = None;
                return self.regroup(table, 0, true);
            };
            let (own, name) = (quote_identifier(&table.name).into_owned(), quote_identifier(&name.text));
            self.join(table, group, true).map_err(|error| match error.hint {
                Some(_) => error,
                None => error
                    .hint(format!("ALTER TABLE {own} SET TABLEGROUP = {name} FORCE moves its rows to fit.")),
            })
        })
    }

    /// The caller has locked the group.
    fn join(&self, table: &mut Table, group: ObjectId, pinned: bool) -> Result<()> {
        let (schema, shape) = (self.schema(), table.shape_of(table.partitioning()));
        let (subject, name) = (table.name.clone(), schema.catalog.group_name(group));
        let misaligned = |detail: String| {
            error!(
                INVALID_OBJECT_DEFINITION,
                "table \"{subject}\" is not aligned with table group \"{name}\""
            )
            .detail(detail)
            .table(&subject)
        };
        let own = table.partitioning_mut();
        let differs = |member: Member, how| {
            misaligned(format!("It has other {how} than table \"{}\".", member.table.name))
        };
        match schema.catalog.members(group).next() {
            _ if matches!(own.root, Placement::Broadcast(_)) => {
                Err(misaligned("A broadcast table is on every shard, and needs no group.".to_owned())
                    .hint("Leave it out of the group, or give it another layout first."))
            }
            Some(member) if member.shape() != shape => Err(differs(member, "methods, key types or bounds")),
            Some(member) if !align(&mut own.root, &member.partitioning().root.shards(), pinned) => {
                Err(differs(member, "shards"))
            }
            _ => {
                own.group = Some(group);
                Ok(())
            }
        }
    }

    pub(in crate::ddl) fn create_group(&self, name: &Name, if_not_exists: bool) -> Result<()> {
        let database = self.database();
        if TableGroup::automatic_id(&name.text).is_some() {
            return Err(error!(RESERVED_NAME, "unacceptable table group name \"{name}\"")
                .detail("Names of this form are kept for automatic groups."));
        }
        if !self.reserve_name(TableGroup::namespace(database), &name.text)? {
            return self.skip_or_fail(
                if_not_exists,
                error!(DUPLICATE_OBJECT, "table group \"{name}\" already exists"),
            );
        }
        self.put(Object::Group(Arc::new(TableGroup {
            id: self.new_id()?,
            database,
            name: name.text.clone(),
        })));
        Ok(())
    }

    pub(in crate::ddl) fn drop_group(&self, name: &Name, if_exists: bool) -> Result<()> {
        if self.schema().catalog.find_group(self.database(), &name.text).is_none() {
            return self.skip_or_fail(if_exists, no_group(name));
        }
        let group = self.lock_group(name)?;
        if let Some(member) = self.schema().catalog.members(group).next() {
            let table = quote_identifier(&member.table.name);
            return Err(error!(
                DEPENDENT_OBJECTS,
                "cannot drop table group {name} because table {table} is in it"
            )
            .hint(format!("Take the table out with ALTER TABLE {table} SET TABLEGROUP = DEFAULT.")));
        }
        self.remove(group);
        Ok(())
    }
}
