//! ATTACH and DETACH PARTITION. The relation keeps its id, so views on it go on working, and its rows
//! are copied, since a table has one row format and one set of indexes for all its partitions.

use std::collections::BTreeMap;
use std::sync::Arc;

use twill_catalog::{
    Child, ChildIndex, ForeignKey, Home, Index, IndexKind, Object, ObjectId, PartitionKey, Partitioning,
    Placement, StoredSql, Table,
};
use twill_executor::TableWriter;
use twill_syntax::ast::{Bound, Constraint, ConstraintKind, Layout, Name, ObjectKind, ObjectName};
use twill_txn::TableLock;
use twill_types::{Error, Result, SqlState, Value, bail, error};

use super::child::{ALONE, Parent, part_name};
use super::child_alter::check_served;
use super::parts::remove_part;
use crate::ddl::constraint::has_constraint;
use crate::session::State;

/// Where the columns of one table are in another.
struct Renumbering<'a> {
    from: &'a Table,
    to: &'a Table,
    /// A dropped column has 0, which nothing refers to.
    positions: Vec<usize>,
}

impl<'a> Renumbering<'a> {
    fn by_name(from: &'a Table, to: &'a Table) -> Result<Self> {
        let (child, mut positions) = (&from.name, vec![0; from.columns.len()]);
        for (position, column) in from.live_columns() {
            let name = &column.name;
            if column.identity.is_some() {
                bail!(
                    OBJECT_NOT_READY,
                    "table \"{child}\" being attached contains an identity column \"{name}\""
                );
            }
            let Some(target) = to.position(name) else {
                bail!(
                    DATATYPE_MISMATCH,
                    "table \"{child}\" contains column \"{name}\" not found in parent \"{}\"",
                    to.name
                );
            };
            match &to.columns[target] {
                own if own.ty != column.ty => bail!(
                    DATATYPE_MISMATCH,
                    "child table \"{child}\" has different type for column \"{name}\""
                ),
                own if own.not_null && !column.not_null => {
                    bail!(
                        DATATYPE_MISMATCH,
                        "column \"{name}\" in child table \"{child}\" must be marked NOT NULL"
                    )
                }
                _ => positions[position] = target,
            }
        }
        if let Some((_, missing)) =
            to.live_columns().find(|(_, column)| from.position(&column.name).is_none())
        {
            bail!(DATATYPE_MISMATCH, "child table is missing column \"{}\"", missing.name);
        }
        Ok(Self { from, to, positions })
    }

    fn unchanged(from: &'a Table, to: &'a Table) -> Self {
        Self { from, to, positions: (0..from.columns.len()).collect() }
    }

    fn all<'p>(&self, positions: impl IntoIterator<Item = &'p mut usize>) {
        positions.into_iter().for_each(|position| *position = self.positions[*position]);
    }

    fn keyed<T>(&self, by_position: BTreeMap<usize, T>) -> BTreeMap<usize, T> {
        by_position.into_iter().map(|(position, value)| (self.positions[position], value)).collect()
    }

    /// Renumbers the columns of one relation that a text names.
    fn bindings(&self, sql: &mut StoredSql, relation: ObjectId) {
        for binding in sql.bindings.iter_mut().filter(|binding| binding.object == relation) {
            let (mut columns, mut order) = (vec![None; self.to.columns.len()], Vec::new());
            for (position, name) in
                binding.listed().filter(|(position, _)| !self.from.columns[*position].dropped)
            {
                columns[self.positions[position]] = Some(name.to_owned());
                order.push(self.positions[position]);
            }
            (binding.columns, binding.order) = (columns, order);
            self.all(&mut binding.used);
        }
    }

    /// For a check or a partition key, whose first binding is its table.
    fn expression(&self, sql: &mut StoredSql) {
        self.bindings(sql, self.from.id);
        sql.bindings[0].object = self.to.id;
    }

    fn key(&self, key: &PartitionKey) -> PartitionKey {
        let mut key = key.clone();
        match &mut key {
            PartitionKey::Collated(own, _) => **own = self.key(own),
            PartitionKey::Column(position) => self.all([position]),
            PartitionKey::Expression(expression) => self.expression(&mut expression.sql),
            PartitionKey::RowKey => {}
        }
        key
    }

    fn index(&self, index: &mut Index) {
        let columns = index.columns.iter_mut().map(|column| &mut column.position);
        self.all(
            columns
                .filter(|position| **position < twill_catalog::IndexColumn::FIRST_EXPRESSION)
                .chain(&mut index.included),
        );
        index
            .expressions
            .iter_mut()
            .chain(&mut index.predicate)
            .for_each(|own| self.expression(&mut own.sql));
        index.home = Home::Local(Arc::default());
    }
}

/// Whether two texts differ in nothing but spaces and the case of words.
pub(in crate::ddl) fn is_same_text(a: &str, b: &str) -> bool {
    let plain = |text: &str| -> String {
        let pieces = text.split('\'').enumerate();
        pieces
            .map(|(place, piece)| {
                if place % 2 == 1 {
                    format!("'{piece}'")
                } else {
                    piece.split_whitespace().collect::<String>().to_lowercase()
                }
            })
            .collect()
    };
    plain(a) == plain(b)
}

impl State {
    pub(super) fn attach(&self, parent: &ObjectName, name: &ObjectName, bound: &Bound) -> Result<()> {
        let parent = self.locked_parent(parent, SqlState::WRONG_OBJECT_TYPE)?;
        let Some(Object::Table(source)) =
            self.find_locked(ObjectKind::Table, name, false, TableLock::Exclusive)?
        else {
            bail!(WRONG_OBJECT_TYPE, "\"{}\" is already a partition", name.name);
        };
        let (table, schema) = (&parent.table, self.schema());
        if source.id == table.id {
            bail!(DUPLICATE_TABLE, "circular inheritance not allowed");
        }
        if self.is_temporary(source.id) != self.is_temporary(table.id) {
            bail!(WRONG_OBJECT_TYPE, "cannot attach a temporary relation and a permanent one to each other");
        }
        if !source.parents.is_empty() || schema.catalog.heirs_of(source.id).next().is_some() {
            bail!(WRONG_OBJECT_TYPE, "cannot attach an inheritance parent or child as partition");
        }
        let numbers = Renumbering::by_name(&source, table)?;
        let is_generated_alike = |(position, column): (usize, &twill_catalog::Column)| match (
            &column.generated,
            &table.columns[numbers.positions[position]].generated,
        ) {
            (Some(own), Some(other)) => is_same_text(&own.sql.text, &other.sql.text),
            (own, other) => own.is_none() && other.is_none(),
        };
        if !source.live_columns().all(is_generated_alike) {
            return Err(Error::unsupported("a partition whose generated columns differ from its table's"));
        }
        let below: Vec<_> = schema.catalog.children_of(source.id).collect();
        let part = part_name(table, &source.name)?;
        self.add_child_part(&parent, (&part, bound), ALONE, &mut |builder, _, _| {
            let own = source.partitioning();
            if own.automatic || own.root.division().is_none() {
                return builder.blank(None);
            }
            let mut root = own.root.clone();
            root.clear();
            root.for_each_division_mut(&mut |division| {
                division
                    .keys
                    .iter_mut()
                    .for_each(|key| *key = numbers.key(&own.keys[*key]).place_in(builder.keys));
                division.parts.iter_mut().for_each(|own| own.name = format!("{part}_{}", own.name));
            });
            Ok(root)
        })?;

        let indexes =
            source.named_indexes().map(|index| ChildIndex { index: index.clone(), is_attached: true });
        let defaults = source.live_columns().map(|(position, column)| (position, column.default.clone()));
        let (id, name) = (source.id, source.name.clone());
        let own = Child {
            comment: source.comment.clone(),
            column_comments: source
                .live_columns()
                .filter_map(|(position, column)| Some((position, column.comment.clone()?)))
                .collect(),
            tuning: source.tuning.clone(),
            id,
            schema: source.schema,
            name,
            table: table.id,
            part: part.clone(),
            order: source.order.clone(),
            indexes: indexes.collect(),
            defaults: defaults.collect(),
        };
        self.adopt(own, &numbers)?;
        for child in below {
            let mut child =
                Child { table: table.id, part: format!("{part}_{}", child.part), ..Child::clone(child) };
            let name = child.name.clone();
            self.rename_part_of(&mut child, &name)?;
            self.adopt(child, &numbers)?;
        }
        self.adopt_constraints(&numbers)?;
        let referrers = schema
            .catalog
            .references_to(id)
            .map(|(referrer, _)| if referrer.id == id { table.id } else { referrer.id });
        self.edit_references(referrers.collect(), |key| {
            if key.referenced_table == id {
                (key.referenced_table, key.referenced_child) = (table.id, key.referenced_child.or(Some(id)));
                numbers.all(&mut key.referenced_columns);
            }
        })?;
        self.tidy_children(table.id, false)?;

        let rows = self.schema().catalog.scope(table.id, Some(id));
        self.copy_rows(&source, &rows, &numbers).map_err(|error| match error.state {
            SqlState::CHECK_VIOLATION => error!(
                CHECK_VIOLATION,
                "partition constraint of relation \"{}\" is violated by some row", source.name
            )
            .table(&source.name),
            _ => error,
        })?;
        self.outdate_snapshots(&rows);
        self.lock_linked_tables(&rows)?;
        let inherited = table.foreign_keys.iter().filter(|key| self.reaches_child(&parent, key.child));
        inherited.into_iter().try_for_each(|key| {
            self.validate_foreign_key(&rows, &ForeignKey { child: Some(id), ..key.clone() })
        })?;
        rows.late_keys().try_for_each(|index| self.validate_late_key(&self.table(table.id), index))?;
        for (position, column) in source.live_columns().filter(|(_, column)| column.not_null) {
            let name = |text: &String| Name { text: text.clone(), offset: 0 };
            let own = source.not_null_name(position).filter(|own| !has_constraint(table, own));
            let kind = ConstraintKind::NotNull(name(&column.name));
            self.add_child_constraint(id, &Constraint::new(own.as_ref().map(name), kind, 0))?;
        }
        let mut checked = Table::clone(&rows);
        checked.checks.retain_mut(|check| self.reaches_child(&parent, check.child.take()));
        if checked.checks.is_empty() { Ok(()) } else { self.validate_checks(&checked) }
    }

    /// Changes the foreign keys of some tables.
    fn edit_references(
        &self,
        tables: std::collections::BTreeSet<ObjectId>,
        edit: impl Fn(&mut ForeignKey),
    ) -> Result<()> {
        tables.into_iter().try_for_each(|id| {
            self.lock(id, TableLock::Exclusive)?;
            self.edit_table(id, |table| table.foreign_keys.iter_mut().for_each(&edit))
        })
    }

    /// Whether a constraint with this scope holds for the children of a parent.
    fn reaches_child(&self, parent: &Parent, scope: Option<ObjectId>) -> bool {
        let schema = self.schema();
        let path = |id| parent.table.partitioning().root.path_to(&schema.catalog.child(id)?.part);
        scope.is_none_or(|id| path(id).is_some_and(|path| parent.path.starts_with(&path)))
    }

    /// Stores a child whose columns are still numbered as in the attached table, and renumbers what uses them.
    fn adopt(&self, mut child: Child, numbers: &Renumbering) -> Result<()> {
        let (table, id) = (numbers.to, child.id);
        for own in &mut child.indexes {
            numbers.index(&mut own.index);
            own.index.id = self.new_id()?;
            check_served(table, &child.name, &own.index)?;
            own.is_attached &= table.named_indexes().any(|index| index.serves(&own.index));
        }
        let mut before = numbers.from.clone();
        before.order = child.order;
        let own = before.listed_positions().map(|position| numbers.positions[position]).collect::<Vec<_>>();
        child.order = if own.is_sorted() { Vec::new() } else { own };
        numbers.all(child.defaults.iter_mut().map(|(position, _)| position));
        child.column_comments = numbers.keyed(child.column_comments);
        child.tuning.columns = numbers.keyed(child.tuning.columns);
        child.defaults.retain(|(position, _)| table.columns[*position].identity.is_none());
        self.lock(id, TableLock::Exclusive)?;
        let users: Vec<_> = self.schema().catalog.dependents(id).map(Object::id).collect();
        for user in users {
            self.lock(user, TableLock::Exclusive)?;
            let Some(mut object) = self.schema().catalog.get(user).cloned() else { continue };
            match &mut object {
                Object::View(view) => numbers.bindings(&mut Arc::make_mut(view).query, id),
                Object::Sequence(sequence) => {
                    numbers.all(Arc::make_mut(sequence).owner.as_mut().map(|(_, position)| position))
                }
                _ => continue,
            }
            self.put(object);
        }
        self.put(Object::Child(Arc::new(child)));
        Ok(())
    }

    /// The attached table must have its parent's checks, and keeps its other constraints to itself.
    fn adopt_constraints(&self, numbers: &Renumbering) -> Result<()> {
        let (source, mut checks) = (numbers.from, numbers.from.checks.clone());
        for check in numbers.to.checks.iter().filter(|check| check.child.is_none()) {
            let Some(place) = checks.iter().position(|own| own.name == check.name && own.child.is_none())
            else {
                bail!(DATATYPE_MISMATCH, "child table is missing constraint \"{}\"", check.name);
            };
            // A text that was written otherwise may mean the same, so both are enforced.
            if is_same_text(&checks[place].condition.text, &check.condition.text) {
                checks.remove(place);
            }
        }
        self.edit_table(numbers.to.id, |table| {
            for mut check in checks {
                numbers.expression(&mut check.condition);
                check.child.get_or_insert(source.id);
                table.checks.push(check);
            }
            for mut key in source.foreign_keys.iter().cloned() {
                numbers.all(key.columns.iter_mut().chain(&mut key.set_columns));
                if !table.foreign_keys.iter().any(|own| own.child == key.child && own.means_the_same(&key)) {
                    key.child.get_or_insert(source.id);
                    table.foreign_keys.push(key);
                }
            }
        })
    }

    fn copy_rows(&self, from: &Table, to: &Table, numbers: &Renumbering) -> Result<()> {
        let (statement, environment) = (self.txn().latest_statement()?, self.environment());
        let writer = TableWriter::new(&statement, to, &environment);
        let (mut values, mut row, mut count) = (vec![Value::Null; to.columns.len()], Vec::new(), 0);
        self.for_each_row(from, 0, &mut |frame, _| {
            for (position, _) in from.live_columns() {
                values[numbers.positions[position]] = frame.columns[position].clone();
            }
            to.layout().encode(&values, &mut row);
            count += 1;
            writer.insert(&row)
        })?;
        self.note_added_rows(to, count);
        Ok(())
    }

    pub(super) fn detach(&self, parent: &ObjectName, name: &ObjectName, concurrently: bool) -> Result<()> {
        if concurrently {
            self.check_outside_block("ALTER TABLE ... DETACH CONCURRENTLY")?;
        }
        let (parent_name, parent) = (&parent.name, self.locked_parent(parent, SqlState::WRONG_OBJECT_TYPE)?);
        let (table, found) =
            (&parent.table, self.find_locked(ObjectKind::Table, name, false, TableLock::Exclusive)?);
        let is_under = |child: &&Arc<Child>| {
            child.table == table.id
                && child.path_in(table).split_last().is_some_and(|(_, above)| above == parent.path)
        };
        let Some(child) = found.as_ref().and_then(Object::as_child).filter(is_under) else {
            bail!(
                UNDEFINED_TABLE,
                "relation \"{}\" is not a partition of relation \"{parent_name}\"",
                name.name
            );
        };
        let (schema, path, own) = (self.schema(), child.path_in(table), table.partitioning());
        if concurrently
            && own.root.at(&parent.path).division().is_some_and(|division| division.default_part().is_some())
        {
            bail!(OBJECT_NOT_READY, "cannot detach partitions concurrently when a default partition exists");
        }
        self.lock_linked_tables(table)?;
        let (rows, below) =
            (schema.catalog.scope(table.id, Some(child.id)), schema.catalog.children_under(table, &path));
        let mut detached = Table::new(child.id, child.schema, child.name.clone(), 0);
        (detached.columns, detached.order, detached.columnar) =
            (rows.columns.clone(), rows.order.clone(), rows.columnar);
        detached
            .columns
            .iter_mut()
            .for_each(|column| drop(column.identity.take().and_then(|_| column.default.take())));
        (detached.comment, detached.tuning) = (child.comment.clone(), child.tuning.clone());
        for (position, column) in detached.columns.iter_mut().enumerate() {
            column.comment = child.column_comments.get(&position).cloned();
        }
        // `None` for a constraint that stays behind, and else its scope in the new table.
        let scope = |own: Option<ObjectId>| match own {
            _ if own == Some(child.id) || self.reaches_child(&parent, own) => Some(None),
            _ => below.iter().any(|child| Some(child.id) == own).then_some(own),
        };
        let blank = detached.clone();
        let numbers = Renumbering::unchanged(table, &blank);
        for mut check in table.checks.iter().cloned() {
            numbers.expression(&mut check.condition);
            detached.checks.extend(scope(check.child).map(|child| twill_catalog::Check { child, ..check }));
        }
        let keys = table
            .foreign_keys
            .iter()
            .filter_map(|key| Some(ForeignKey { child: scope(key.child)?, ..key.clone() }));
        detached.foreign_keys = keys.collect();
        self.lay_out(&mut detached, &Layout::Automatic)?;
        if let divided @ Placement::Divided(_) = own.root.at(&path) {
            *detached.partitioning_mut() =
                Partitioning::new(own.keys.iter().map(|key| numbers.key(key)).collect(), divided.clone());
            detached.partitioning_mut().tidy_keys();
            detached.indexes[0].clear();
        }
        self.put(Object::Table(Arc::new(detached)));
        self.inherit_indexes(table, child)?;
        let mut detached = Table::clone(&self.table(child.id));
        self.arrange(&mut detached)?;
        let detached = self.allocate(detached, true)?;
        self.put(Object::Table(detached.clone()));
        self.copy_rows(&rows, &detached, &numbers)?;
        below.iter().for_each(|own| self.edit_child(own.id, |own| own.table = child.id));
        self.tidy_children(child.id, false)?;
        self.settle_not_nulls(child.id)?;
        let has_left = |key: &ForeignKey| {
            key.referenced_child
                .is_some_and(|own| own == child.id || below.iter().any(|child| child.id == own))
        };
        let referrers = self
            .schema()
            .catalog
            .references_to(table.id)
            .filter(|(_, key)| has_left(key))
            .map(|(own, _)| own.id)
            .collect();
        self.edit_references(referrers, |key| {
            if has_left(key) {
                (key.referenced_table, key.referenced_child) =
                    (child.id, key.referenced_child.filter(|own| *own != child.id));
            }
        })?;

        self.edit_parts(table.id, 0, ALONE, |table, own| remove_part(table, &mut own.root, &path))?;
        self.after_removal(table.id, false)
    }

    /// Gives a detached table the indexes that it had named, and the rest of its parent's.
    fn inherit_indexes(&self, parent: &Table, child: &Child) -> Result<()> {
        let named = || child.indexes.iter().map(|own| &own.index);
        let is_named =
            |index: &Index| named().any(|own| own.serves(index) && own.holds_rows() == index.holds_rows());
        let inherited = parent.named_indexes().filter(|index| !is_named(index));
        let inherited = inherited.map(|index| Index { name: String::new(), ..index.clone() });
        let mut has_primary_key = false;
        named().cloned().chain(inherited).try_for_each(|index| {
            let is_second = index.holds_rows() && std::mem::replace(&mut has_primary_key, true);
            let kind = if is_second { IndexKind::UniqueConstraint } else { index.kind };
            let index = Index {
                id: 0,
                kind,
                home: Home::Local(Arc::default()),
                locality: twill_catalog::Locality::Unsaid,
                ..index
            };
            self.add_index(&self.table(child.id), index, None, true)
        })
    }
}
