//! PARTITION OF, and the life of the children that it makes.

use std::sync::Arc;

use foldhash::HashSet;
use twill_catalog::{
    Child, Index, IndexKind, Locality, Method, Object, ObjectId, Partitioning, Placement, Table, Tuning,
};
use twill_syntax::ast::{
    AlterTableAction, Bound, ColumnChange, Constraint, ConstraintKind, CreatePartition, Layout, Name,
    ObjectKind, ObjectName, PartDefinition, Parts,
};
use twill_txn::TableLock;
use twill_types::{Error, Result, SqlState, bail, error};

use super::clause::{Above, Builder};
use super::parts::{Company, remove_part};
use crate::ddl::choose_name;
use crate::session::State;

pub(super) const ALONE: Company = Company::Alone { pinned: false };

/// Where a child hangs: the table at the root, and a path to a division.
pub(super) struct Parent {
    pub id: ObjectId,
    pub table: Arc<Table>,
    pub path: Vec<usize>,
}

/// Its own name, unless a child in another schema gave that to a part.
pub(super) fn part_name(table: &Table, name: &str) -> Result<String> {
    let is_free = |name: &str| table.partitioning().root.path_to(name).is_none();
    if is_free(name) { Ok(name.to_owned()) } else { choose_name(name, &[], "part", |name| Ok(is_free(name))) }
}

impl State {
    /// `unfit` is the code for a table that cannot have children.
    pub(super) fn locked_parent(&self, name: &ObjectName, unfit: SqlState) -> Result<Parent> {
        let object =
            self.find_locked(ObjectKind::Table, name, false, TableLock::Exclusive)?.expect("it must exist");
        let table = self.table(object.lock_id());
        let path = object.as_child().map_or_else(Vec::new, |child| child.path_in(&table));
        if table.partitioning().automatic || table.partitioning().root.at(&path).division().is_none() {
            return Err(Error::new(unfit, format!("\"{}\" is not partitioned", name.name))
                .hint("Only a table with a PARTITION BY clause has partitions of this kind."));
        }
        if !table.parents.is_empty() || self.schema().catalog.heirs_of(table.id).next().is_some() {
            bail!(
                WRONG_OBJECT_TYPE,
                "a table that takes part in inheritance cannot have partitions of this kind"
            );
        }
        Ok(Parent { id: object.id(), table, path })
    }

    /// Adds one part, whose placement `below` makes. An empty hash division switches to moduli for it.
    pub(super) fn add_child_part(
        &self,
        Parent { table, path, .. }: &Parent,
        (name, bound): (&str, &Bound),
        company: Company,
        below: &mut dyn FnMut(&mut Builder, &Parts, Above) -> Result<Placement>,
    ) -> Result<()> {
        self.edit_parts(table.id, 0, company, |table, Partitioning { keys, root, .. }| {
            let division = root.at_mut(path).division_mut().expect("a parent is divided");
            if matches!(division.method, Method::Hash | Method::Key) {
                let statement = self.txn().latest_statement()?;
                let has_rows = || {
                    error!(
                        INVALID_TABLE_DEFINITION,
                        "table \"{}\" already has rows in hash partitions of its own", table.name
                    )
                    .hint("Give a table its MODULUS partitions while it is empty, or use SPLIT PARTITION.")
                };
                let mut rows = std::mem::take(&mut division.parts)
                    .into_iter()
                    .flat_map(|part| part.placement.partitions());
                rows.try_for_each(|partition| statement.scan_all(partition, &mut |_, _| Err(has_rows())))?;
                division.method = Method::Modulus;
            }
            let mut builder = Builder::new(self, table, keys, root.shards());
            let division = root.at_mut(path).division_mut().expect("a parent is divided");
            let name = Name { text: name.to_owned(), offset: 0 };
            let part =
                PartDefinition { name, bound: Some(bound.clone()), shard: None, parts: Parts::default() };
            builder.fill(division, &Parts { count: None, listed: vec![part] }, Above::default(), below)
        })
    }

    pub(in crate::ddl) fn create_child(&self, create: &CreatePartition) -> Result<()> {
        let Some(schema) = self.place_for(&create.name, create.if_not_exists)? else { return Ok(()) };
        let (parent, options) =
            (self.locked_parent(&create.parent, SqlState::INVALID_OBJECT_DEFINITION)?, &create.options);
        if self.is_temporary(parent.table.id) != create.name.is_temporary() {
            bail!(
                WRONG_OBJECT_TYPE,
                "a partition and its table \"{}\" must both be temporary, or neither",
                parent.table.name
            );
        }
        if options.group.is_some() || options.layout == Layout::Broadcast {
            return Err(Error::unsupported("TABLEGROUP or BROADCAST for one partition"));
        }
        if options.on_commit.is_some() {
            return Err(match create.name.is_temporary() {
                true => Error::unsupported("ON COMMIT for one partition"),
                false => error!(INVALID_TABLE_DEFINITION, "ON COMMIT can only be used on temporary tables"),
            });
        }
        let part = part_name(&parent.table, &create.name.name)?;
        let company = Company::Alone { pinned: options.layout.is_pinned() };
        self.add_child_part(
            &parent,
            (&part, &create.bound),
            company,
            &mut |builder, _, above| match &options.layout {
                Layout::Divided(by) => builder.divide(by, above),
                Layout::Single { shard: Some(shard) } => {
                    builder.blank(Some(self.shard_numbered(&parent.table, *shard)?))
                }
                _ => builder.blank(None),
            },
        )?;

        let (order, defaults) = match self.schema().catalog.child(parent.id) {
            Some(above) => (above.order.clone(), above.defaults.clone()),
            None => (parent.table.order.clone(), Vec::new()),
        };
        let (id, name, table) = (self.new_id()?, create.name.name.clone(), parent.table.id);
        self.put(Object::Child(Arc::new(Child {
            comment: None,
            column_comments: Default::default(),
            tuning: Tuning { is_unlogged: options.is_unlogged, ..Tuning::default() },
            id,
            schema,
            name,
            table,
            part,
            order,
            indexes: Vec::new(),
            defaults,
        })));
        self.set_storage_options(&Object::Child(self.child(id)), &options.with)?;
        for (place, column) in create.columns.iter().enumerate() {
            twill_planner::position_of(&parent.table, &column.name)?;
            if create.columns[..place].iter().any(|earlier| earlier.name.text == column.name.text) {
                bail!(DUPLICATE_COLUMN, "column \"{}\" specified more than once", column.name);
            }
            if column.identity.is_some() || column.generated.is_some() {
                return Err(Error::unsupported("an identity or generated column on one partition"));
            }
            if column.default.is_some() {
                let change = ColumnChange::Default(column.default.clone());
                self.alter_child(
                    &self.child(id),
                    &AlterTableAction::AlterColumn { name: column.name.clone(), change },
                    false,
                )?;
            }
        }
        let is_inherited = |own: &&Constraint| {
            let (ConstraintKind::Check(condition), Some(name)) = (&own.kind, &own.name) else { return false };
            parent.table.checks.iter().any(|check| {
                check.name == name.text && super::attach::is_same_text(&check.condition.text, &condition.text)
            })
        };
        create
            .constraints
            .iter()
            .filter(|own| !is_inherited(own))
            .try_for_each(|constraint| self.add_child_constraint(id, constraint))
    }

    pub(in crate::ddl) fn child(&self, id: ObjectId) -> Arc<Child> {
        self.schema().catalog.child(id).expect("a locked child stays").clone()
    }

    pub(in crate::ddl) fn edit_child(&self, id: ObjectId, edit: impl FnOnce(&mut Child)) {
        let mut child = Child::clone(&self.child(id));
        edit(&mut child);
        self.put(Object::Child(Arc::new(child)));
    }

    /// Refuses a new tree of parts, or with `None` a whole new layout, that would change a child's bounds.
    pub(crate) fn check_children_stay(&self, id: ObjectId, root: Option<&Placement>) -> Result<()> {
        let (table, schema) = (self.table(id), self.schema());
        fn bounds(root: &Placement) -> foldhash::HashMap<&str, &twill_catalog::PartBound> {
            root.parts().into_iter().map(|(_, part)| (part.name.as_str(), &part.bound)).collect()
        }
        let (before, after) = (bounds(&table.partitioning().root), root.map(bounds).unwrap_or_default());
        schema
            .catalog
            .children_of(id)
            .find(|child| before.get(&*child.part) != after.get(&*child.part))
            .map_or(Ok(()), |child| {
                Err(error!(
                    FEATURE_NOT_SUPPORTED,
                    "partition \"{}\" of table \"{}\" is a table of its own", child.name, table.name
                )
                .hint("Use DETACH PARTITION and ATTACH PARTITION to change its bounds."))
            })
    }

    /// Takes out the part of a child that was dropped, if its table still has that.
    pub(in crate::ddl) fn drop_part_of(&self, child: &Child, cascade: bool) -> Result<()> {
        let table = self.schema().catalog.table(child.table).cloned();
        let Some(path) = table.and_then(|table| table.partitioning().root.path_to(&child.part)) else {
            return Ok(());
        };
        for (referrer, key) in
            self.schema().catalog.references_to(child.table).filter(|(_, key)| key.referenced_child.is_none())
        {
            self.allow_cascade(
                cascade,
                &format!("table {}", child.name),
                &format!("constraint {} on table {}", key.name, referrer.name),
            )?;
            self.lock(referrer.id, TableLock::Exclusive)?;
            self.edit_table(referrer.id, |referrer| {
                referrer
                    .foreign_keys
                    .retain(|other| other.referenced_table != child.table || other.referenced_child.is_some())
            })?;
        }
        self.edit_parts(child.table, 0, ALONE, |table, own| remove_part(table, &mut own.root, &path))?;
        self.after_removal(child.table, cascade)
    }

    pub(in crate::ddl) fn truncate_child(&self, child: &Child) -> Result<()> {
        self.edit_parts(child.table, 0, ALONE, |table, own| {
            own.root.at_mut(&child.path_in(table)).clear();
            Ok(())
        })
    }

    /// Gives the part its child's new name too.
    pub(in crate::ddl) fn rename_part_of(&self, child: &mut Child, to: &str) -> Result<()> {
        self.change_table(child.table, |table| {
            let path = child.path_in(table);
            child.part = part_name(table, to)?;
            table.partitioning_mut().root.part_mut(&path).name.clone_from(&child.part);
            Ok(())
        })
    }

    /// Drops the children, and the indexes and constraints of children, that a change has left with
    /// nothing to stand for. Then makes the table have just the indexes that the rest rely on.
    pub(in crate::ddl) fn tidy_children(&self, id: ObjectId, cascade: bool) -> Result<()> {
        let (table, schema) = (self.table(id), self.schema());
        let has_traces = table.has_child_constraints()
            || table.indexes.iter().any(|index| index.kind == IndexKind::ForChildren);
        if !has_traces && schema.catalog.children_of(id).next().is_none() {
            return Ok(());
        }
        let parts = table.partitioning().root.parts();
        let parts: HashSet<_> = parts.iter().map(|(_, part)| &part.name).collect();
        let (children, orphans): (Vec<_>, Vec<_>) =
            schema.catalog.children_of(id).partition(|child| parts.contains(&child.part));
        self.drop_objects(orphans.iter().map(|child| child.id).collect(), cascade)?;

        let mut wanted: Vec<&Index> = Vec::new();
        for child in &children {
            let mut kept = Vec::new();
            for own in &child.indexes {
                let (index, is_served) =
                    (&own.index, table.named_indexes().any(|named| named.serves(&own.index)));
                if own.is_attached && !is_served {
                    continue;
                } else if !is_served && (index.is_unique() || index.is_constraint()) {
                    self.allow_cascade(
                        cascade,
                        &format!("a key of table {}", table.name),
                        &format!("index {} on table {}", index.name, child.name),
                    )?;
                    continue;
                } else if !is_served && !wanted.iter().any(|known| known.serves(index)) {
                    wanted.push(index);
                }
                kept.push(own.clone());
            }
            if kept.len() < child.indexes.len() {
                self.edit_child(child.id, |child| child.indexes = kept);
            }
        }
        let ids: HashSet<_> = children.iter().map(|child| child.id).collect();
        let stays = |child: Option<ObjectId>| child.is_none_or(|child| ids.contains(&child));
        self.edit_table(id, |table| {
            table.checks.retain(|check| stays(check.child));
            table.foreign_keys.retain(|key| stays(key.child));
            table.indexes.retain(|index| {
                let count = wanted.len();
                wanted.retain(|own| index.kind != IndexKind::ForChildren || !index.serves(own));
                index.kind != IndexKind::ForChildren || wanted.len() < count
            });
        })?;
        wanted.into_iter().try_for_each(|index| {
            let names: Vec<_> = index
                .positions()
                .map(|position| crate::ddl::index::label_of(&table, index, position))
                .collect();
            let name = format!("({})", names.join(", "));
            let shared = Index {
                id: 0,
                name,
                kind: IndexKind::ForChildren,
                locality: Locality::Local,
                ..index.clone()
            };
            self.add_index(&self.table(id), shared, None, false)
        })
    }
}
