//! Indexes, keys and checks, each checked against the rows that are already there.

use twill_catalog::{
    Check, Index, IndexColumn, IndexKind, Locality, Object, ObjectId, Placement, Table, Timing,
};
use twill_planner::position_of;
use twill_syntax::ast::{self, ConstraintKind, Name, Sourced};
use twill_txn::TableLock;
use twill_types::key::Order;
use twill_types::{Error, Result, Type, Value, bail, error};

use super::choose_name;
use super::not_null::{contains_nulls, not_null_named};
use crate::jobs::Task;
use crate::session::State;

const MAX_INDEX_COLUMNS: usize = 32;

pub(super) fn has_constraint(table: &Table, name: &str) -> bool {
    table.checks.iter().any(|check| check.child.is_none() && check.name == name)
        || table.foreign_keys.iter().any(|key| key.child.is_none() && key.name == name)
        || table.indexes.iter().any(|index| index.is_constraint() && index.name == name)
        || not_null_named(table, name).is_some()
}

pub(super) fn missing_constraint(table: &Table, name: &Name) -> Error {
    error!(UNDEFINED_OBJECT, "constraint \"{name}\" of relation \"{}\" does not exist", table.name)
}

pub(super) fn timing_of(written: ast::Timing) -> Timing {
    [Timing::NotDeferrable, Timing::InitiallyImmediate, Timing::InitiallyDeferred][written as usize]
}

/// The index that a primary or unique key asks for.
pub(super) fn key_index(
    table: &Table,
    constraint: &ast::Constraint,
    names: &[Name],
    kind: IndexKind,
) -> Result<Index> {
    let columns = twill_planner::target_positions(table, names)?.into_iter().map(|position| IndexColumn {
        position,
        order: Order::default(),
        collation: table.columns[position].collation,
    });
    super::index::check_sortable(table, &columns.clone().collect::<Vec<_>>())?;
    let name = constraint.name.as_ref().map(|name| name.text.clone()).unwrap_or_default();
    let timing = timing_of(constraint.timing);
    let mut index = Index {
        is_deferrable_primary: kind == IndexKind::Primary && timing != Timing::NotDeferrable,
        included: constraint
            .key
            .include
            .iter()
            .map(|name| position_of(table, name))
            .collect::<Result<_>>()?,
        nulls_not_distinct: constraint.key.nulls_not_distinct,
        timing,
        ..Index::new(
            name,
            if timing == Timing::NotDeferrable { kind } else { IndexKind::Deferrable },
            columns.collect(),
        )
    };
    super::tune::set_index_options(&mut index, &constraint.key.options).map(|()| index)
}

pub(super) fn check_constraint_name(table: &Table, name: &Name) -> Result<()> {
    if has_constraint(table, &name.text) {
        bail!(DUPLICATE_OBJECT, "constraint \"{name}\" for relation \"{}\" already exists", table.name);
    }
    Ok(())
}

fn column_names<'a>(table: &'a Table, positions: &[usize]) -> Vec<&'a str> {
    positions.iter().map(|position| table.columns[*position].name.as_str()).collect()
}

pub(super) fn constraint_name(
    table: &Table,
    given: Option<&Name>,
    positions: &[usize],
    label: &str,
) -> Result<String> {
    match given {
        Some(name) => check_constraint_name(table, name).map(|()| name.text.clone()),
        None => choose_name(&table.name, &column_names(table, positions), label, |name| {
            Ok(!has_constraint(table, name))
        }),
    }
}

/// Whether an index makes exactly these columns unique, in any order.
pub(super) fn is_key_on(index: &Index, positions: &[usize]) -> bool {
    index.is_key()
        && index.kind != IndexKind::Guard
        && index.columns.len() == positions.len()
        && index.positions().all(|position| positions.contains(&position))
}

/// Its values are equal whatever their trailing spaces, but its keys would not be.
pub(super) fn check_indexable(ty: Type) -> Result<()> {
    if ty == Type::Char(None) {
        Err(Error::unsupported("a key of type bpchar without a length"))
    } else if !ty.has_equality() {
        bail!(UNDEFINED_OBJECT, "data type {ty} has no default operator class for access method \"btree\"")
    } else {
        Ok(())
    }
}

fn check_index_columns(table: &Table, index: &Index) -> Result<()> {
    if index.columns.len() + index.included.len() > MAX_INDEX_COLUMNS {
        bail!(TOO_MANY_COLUMNS, "cannot use more than {MAX_INDEX_COLUMNS} columns in an index");
    }
    index.positions().try_for_each(|position| {
        check_indexable(index.expression(position).map_or_else(|| table.columns[position].ty, |own| own.ty))
    })
}

impl State {
    pub(super) fn create_index(&self, create: &ast::CreateIndex) -> Result<()> {
        let is_child = self.with_binder(|binder| {
            binder.namespace.find(&create.table).map(|found| found.and_then(Object::as_child).is_some())
        })?;
        // Readers go on, and writers wait.
        let locked = match is_child || !self.can_build_online() {
            true => self.find_locked(ast::ObjectKind::Table, &create.table, false, TableLock::Share)?,
            false => None,
        };
        let (child, table) = match &locked {
            Some(object) => {
                let (table, child) = (object.lock_id(), object.as_child().map(|child| child.id));
                self.lock_definition(table)?;
                (child, self.schema().catalog.scope(table, child))
            }
            None => (None, self.table_for_job(&create.table)?),
        };
        let included = create.include.iter().map(|name| position_of(&table, name)).collect::<Result<_>>()?;
        if (create.global == Some(true) || create.partition_by.is_some())
            && matches!(table.partitioning().root, Placement::Broadcast(_))
        {
            return Err(error!(
                INVALID_OBJECT_DEFINITION,
                "broadcast table \"{}\" cannot have a global index", table.name
            )
            .hint("Create a local index, which every shard then has in full."));
        }
        let mut index = self.index_as_written(&table, create)?;
        if let Some(name) = &create.name
            && !self.claim_name(table.schema, &name.text, create.if_not_exists)?
        {
            return Ok(());
        }
        index.included = included;
        let Some(child) = child else {
            self.add_index(&table, index, create.partition_by.as_deref(), false)?;
            return self.tidy_children(table.id, false);
        };
        if index.locality == Locality::Global || create.partition_by.is_some() {
            return Err(Error::unsupported("a global index on one partition"));
        }
        check_index_columns(&table, &index)?;
        self.add_child_index(child, index)
    }

    /// Not in a block, where the build's last lock would stay and its copy would miss the block's own rows.
    fn can_build_online(&self) -> bool {
        self.check_outside_block("CREATE INDEX").is_ok() && self.transaction().schema.is_empty()
    }

    /// Chooses a name for an index that has none.
    pub(super) fn name_index(&self, table: &Table, index: &mut Index) -> Result<()> {
        let positions = index.written_positions();
        let names: Vec<_> =
            positions.map(|position| super::index::label_of(table, index, position)).collect();
        let named: Vec<_> = names.iter().map(String::as_str).collect();
        let (label, named) = match index.kind {
            _ if index.is_primary() => ("pkey", Vec::new()),
            IndexKind::Exclusion => ("excl", named),
            IndexKind::UniqueConstraint | IndexKind::Deferrable => ("key", named),
            _ => ("idx", named),
        };
        if index.name.is_empty() {
            index.name = choose_name(&table.name, &named, label, |name| {
                Ok(self.reserve_name(table.schema, name)? && !has_constraint(table, name))
            })?;
        }
        Ok(())
    }

    pub(super) fn add_index(
        &self,
        table: &Table,
        mut index: Index,
        partition_by: Option<&ast::PartitionBy>,
        is_new: bool,
    ) -> Result<()> {
        check_index_columns(table, &index)?;
        self.name_index(table, &mut index)?;
        let (mut changed, place, holds_rows) = (table.clone(), table.indexes.len(), index.holds_rows());
        for position in index.positions().filter(|_| index.is_primary()) {
            if !std::mem::replace(&mut changed.columns[position].not_null, true) && !is_new && !holds_rows {
                self.validate_not_null(table, position)?;
            }
        }
        if holds_rows {
            changed.indexes[0] = Index { home: table.clustered().home.clone(), ..index };
        } else {
            changed.indexes.push(index);
        }
        if is_new {
            return self.edit_table(table.id, |table| *table = changed);
        }
        if holds_rows {
            return self.rewrite(changed, &[]);
        }
        partition_by.map_or(Ok(()), |by| self.lay_out_index(&mut changed, place, by))?;
        self.arrange(&mut changed)?;
        let is_late = matches!(changed.indexes[place].kind, IndexKind::Deferrable | IndexKind::Exclusion);
        if !is_late && self.can_build_online() && self.row_count(table) > 0 {
            let task = Task {
                action: "CREATE INDEX",
                target: &changed.indexes[place].name.clone(),
                lock: TableLock::Share,
                is_optional: false,
            };
            return self.change_online(task, vec![changed]).map(drop);
        }
        self.lock(table.id, TableLock::Share)?;
        let table = self.allocate(changed, true)?;
        self.put(Object::Table(table.clone()));
        twill_executor::build_index(&self.txn().latest_statement()?, &table, place, &self.environment())?;
        if is_late { self.validate_late_key(&table, &table.indexes[place]) } else { Ok(()) }
    }

    /// `is_new` says that the table is still being created, and so has no rows.
    pub(super) fn add_constraint(
        &self,
        id: ObjectId,
        constraint: &ast::Constraint,
        is_new: bool,
    ) -> Result<()> {
        let (table, name) = (self.table(id), constraint.name.as_ref());
        let (names, kind) = match &constraint.kind {
            ConstraintKind::Check(condition) => {
                return self.add_check(&table, None, constraint, condition, is_new);
            }
            ConstraintKind::NotNull(column) => {
                return self.add_not_null(&table, None, constraint, column, is_new);
            }
            ConstraintKind::Exclude(exclude) => {
                let index = self.exclusion_index(&table, constraint, exclude)?;
                self.claim_key_name(&table, name)?;
                return self.add_index(&table, index, None, is_new);
            }
            ConstraintKind::ForeignKey(key) => {
                return self.add_foreign_key(&table, None, constraint, key, is_new);
            }
            ConstraintKind::PrimaryKey(_) if table.declared_primary_key().is_some() => {
                let message = error!(
                    INVALID_TABLE_DEFINITION,
                    "multiple primary keys for table \"{}\" are not allowed", table.name
                );
                return Err(message.at(constraint.offset));
            }
            ConstraintKind::PrimaryKey(names) => (names, IndexKind::Primary),
            ConstraintKind::Unique(names) => (names, IndexKind::UniqueConstraint),
        };
        if let Some(index) = &constraint.key.index {
            return self.adopt_index(&table, constraint, index, kind);
        }
        let index = key_index(&table, constraint, names, kind)?;
        let is_repeated = |other: &Index| other.serves(&index) && other.timing == index.timing;
        if name.is_none() && is_new && kind != IndexKind::Primary && table.indexes.iter().any(is_repeated) {
            return Ok(());
        }
        self.claim_key_name(&table, name)?;
        self.add_index(&table, index, None, is_new)
    }

    /// A constraint's index has its name.
    pub(super) fn claim_key_name(&self, table: &Table, name: Option<&Name>) -> Result<()> {
        let Some(name) = name else { return Ok(()) };
        self.claim_name(table.schema, &name.text, false)?;
        check_constraint_name(table, name)
    }

    /// With `child`, the constraint holds for only that child, whose rows `table` is.
    pub(super) fn add_check(
        &self,
        table: &Table,
        child: Option<ObjectId>,
        constraint: &ast::Constraint,
        condition: &Sourced<ast::Expr>,
        is_new: bool,
    ) -> Result<()> {
        let condition = self.store_sql(|binder| binder.store_check(condition, table))?;
        let (used, is_not_null) =
            (&condition.bindings[0].used, matches!(constraint.kind, ConstraintKind::NotNull(_)));
        let inherited = table.checks.iter().position(|own| {
            own.is_only_inherited
                && constraint.name.as_ref().is_some_and(|name| name.text == own.name)
                && super::layout::is_same_text(&own.condition.text, &condition.text)
        });
        if let Some(place) = inherited {
            return self.edit_table(table.id, |table| table.checks[place].is_only_inherited = false);
        }
        let label = if is_not_null { "not_null" } else { "check" };
        let name = constraint_name(
            table,
            constraint.name.as_ref(),
            if used.len() == 1 { used } else { &[] },
            label,
        )?;
        let ast::Constraint { not_enforced, no_inherit, .. } = *constraint;
        let not_valid = not_enforced || (constraint.not_valid && !is_new);
        self.edit_table(table.id, |table| {
            // A table's check takes the place of its children's own.
            table.checks.retain(|own| {
                child.is_some()
                    || own.name != name
                    || !super::layout::is_same_text(&own.condition.text, &condition.text)
            });
            table.checks.push(Check {
                name,
                condition,
                is_not_null,
                not_valid,
                not_enforced,
                no_inherit,
                is_only_inherited: false,
                comment: None,
                child,
            })
        })?;
        if is_new || not_valid { Ok(()) } else { self.validate_checks_of(table.id, child) }
    }

    /// The checks of a table, or of one of its children.
    pub(super) fn validate_checks_of(&self, table: ObjectId, child: Option<ObjectId>) -> Result<()> {
        match child {
            Some(child) => self.validate_checks(&self.schema().catalog.checked_scope(table, child)),
            None => self.validate_checks(&self.table(table)),
        }
    }

    pub(super) fn validate_checks(&self, table: &Table) -> Result<()> {
        let mut exprs = self.with_binder(|binder| binder.table_exprs(table))?;
        exprs
            .checks
            .retain(|bound| table.checks.iter().any(|check| check.name == bound.name && !check.not_valid));
        self.for_each_row(table, exprs.column_count, &mut |frame, context| {
            for check in &exprs.checks {
                if check.condition.eval(frame, context)? == Value::Bool(false) {
                    if let Some(position) = table
                        .checks
                        .iter()
                        .find(|own| own.name == check.name)
                        .and_then(Check::not_null_position)
                    {
                        return Err(contains_nulls(table, position));
                    }
                    let error = error!(
                        CHECK_VIOLATION,
                        "check constraint \"{}\" of relation \"{}\" is violated by some row",
                        check.name,
                        table.name
                    );
                    return Err(error.table(&table.name).constraint(&check.name));
                }
            }
            Ok(())
        })
    }

    pub(super) fn drop_constraint(
        &self,
        id: ObjectId,
        name: &Name,
        if_exists: bool,
        cascade: bool,
    ) -> Result<()> {
        let table = self.table(id);
        if !has_constraint(&table, &name.text) {
            return self.skip_or_fail(if_exists, missing_constraint(&table, name));
        }
        if let Some(position) = not_null_named(&table, &name.text) {
            return self.alter_column(&table, position, &ast::ColumnChange::NotNull(false));
        }
        self.drop_indexes(id, &|index| index.is_constraint() && index.name == name.text, cascade)?;
        self.edit_table(id, |table| table.remove_constraint(None, &name.text))
    }

    pub(super) fn drop_index(&self, table: &Table, name: &str, cascade: bool) -> Result<()> {
        if table.indexes.iter().any(|index| index.name == name && index.is_constraint()) {
            return Err(error!(
                DEPENDENT_OBJECTS,
                "cannot drop index {name} because constraint {name} on table {} requires it", table.name
            )
            .hint("Drop the constraint instead."));
        }
        self.drop_indexes(table.id, &|index| index.name == name, cascade)
    }

    /// Also drops, or refuses for, the foreign keys that no other index would serve.
    pub(super) fn drop_indexes(
        &self,
        id: ObjectId,
        is_dropped: &dyn Fn(&Index) -> bool,
        cascade: bool,
    ) -> Result<()> {
        let (table, schema) = (self.table(id), self.schema());
        for (child, key) in schema.catalog.references_to(id) {
            if !table
                .indexes
                .iter()
                .any(|index| !is_dropped(index) && is_key_on(index, &key.referenced_columns))
            {
                self.allow_cascade(
                    cascade,
                    &format!("a key of table {}", table.name),
                    &format!("constraint {} on table {}", key.name, child.name),
                )?;
                self.lock(child.id, TableLock::Exclusive)?;
                self.edit_table(child.id, |child| child.remove_constraint(key.child, &key.name))?;
            }
        }
        if table.primary_key().is_some_and(is_dropped) {
            let relations = schema.catalog.children_of(id).map(|child| child.id).chain([id]);
            let views = relations.flat_map(|own| {
                schema.catalog.dependents(own).filter(
                    move |user| matches!(user, Object::View(view) if view.query.grouped_keys.contains(&own)),
                )
            });
            let mut ids = Vec::new();
            for view in views {
                self.allow_cascade(
                    cascade,
                    &format!("the primary key of table {}", table.name),
                    &format!("view {}", view.name()),
                )?;
                ids.push(view.id());
            }
            self.drop_objects(ids, cascade)?;
        }
        let mut changed = Table::clone(&self.table(id));
        changed.indexes.retain(|index| index.kind == IndexKind::Primary || !is_dropped(index));
        if changed.primary_key().is_some_and(is_dropped) {
            changed.indexes[0] = Index {
                home: table.clustered().home.clone(),
                ..Index::new(String::new(), IndexKind::Hidden, Vec::new())
            };
            self.rewrite(changed, &[])?;
        } else {
            self.edit_table(id, |table| *table = changed)?;
        }
        self.tidy_children(id, cascade)
    }
}
