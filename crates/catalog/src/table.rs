//! A table with its columns, indexes and constraints.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use twill_types::row::RowLayout;
use twill_types::{PartitionId, Type, Value};

use crate::{Derived, Home, Index, IndexFacts, IndexKind, ObjectId, Partitioning, Placement, StoredSql};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Table {
    pub id: ObjectId,
    pub schema: ObjectId,
    pub name: String,
    /// By position, which is also the slot in a stored row. Dropped columns keep their place.
    pub columns: Vec<Column>,
    /// The positions that users see first, if a table that was attached or detached has its own order.
    pub order: Vec<usize>,
    /// The first holds the rows. The others map their keys to its keys.
    pub indexes: Vec<Index>,
    pub checks: Vec<Check>,
    pub foreign_keys: Vec<ForeignKey>,
    /// From INHERITS. It has all their columns, by name, and their checks.
    #[serde(default)]
    pub parents: Vec<ObjectId>,
    pub columnar: Columnar,
    /// DISABLE TRIGGER ALL: changes to its rows neither test foreign keys nor set off their actions.
    #[serde(default)]
    pub skips_foreign_keys: bool,
    #[serde(default)]
    pub tuning: crate::Tuning,
    #[serde(default)]
    pub statistics: Vec<crate::Statistics>,
    /// For the text columns that MySQL sessions add.
    #[serde(default)]
    pub mysql_collation: Option<twill_types::Collation>,
    pub comment: Option<String>,
    /// Its own id, and then one for each further block of ids for its parts. See [`Table::part_id`].
    pub(crate) more_blocks: Vec<ObjectId>,
    /// In the definition that a partition's own name stands for, the partitions of the rows under it.
    #[serde(skip)]
    pub slice: Option<Arc<BTreeSet<PartitionId>>>,
    #[serde(skip)]
    layout: Derived<RowLayout>,
    #[serde(skip)]
    pub(crate) facts: Derived<Vec<IndexFacts>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Column {
    pub name: String,
    pub ty: Type,
    /// Where none was named, its database's default if it is text.
    pub collation: twill_types::Collation,
    pub not_null: bool,
    pub default: Option<StoredSql>,
    /// What it is set to when other columns of its row change.
    #[serde(default)]
    pub on_update: Option<StoredSql>,
    pub identity: Option<Identity>,
    pub generated: Option<Generated>,
    pub dropped: bool,
    /// Only its table's parents declare it, so it goes when theirs do.
    #[serde(default)]
    pub is_only_inherited: bool,
    /// Where it was declared with a domain, `ty` has the base type in its place.
    pub domain: Option<twill_types::DomainUse>,
    /// Of its NOT NULL constraint. See [`Table::not_null_name`].
    pub not_null_name: Option<String>,
    pub not_null_comment: Option<String>,
    #[serde(default)]
    pub not_null_no_inherit: bool,
    pub comment: Option<String>,
    /// The value in rows older than the column, as a row of one slot.
    missing: Option<Vec<u8>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Identity {
    Always,
    ByDefault,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Generated {
    /// Its first binding is the table.
    pub sql: StoredSql,
    /// It was declared VIRTUAL, and is stored all the same.
    pub is_virtual: bool,
}

impl Generated {
    /// The positions that it is computed from, none of which is generated.
    pub fn sources(&self) -> &[usize] {
        &self.sql.bindings[0].used
    }
}

/// Whether the table may have a column copy.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Columnar {
    Auto,
    On,
    Off,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Check {
    pub name: String,
    pub condition: StoredSql,
    /// It is a NOT NULL that not all rows are known to meet, being NOT VALID or one child's.
    #[serde(default)]
    pub is_not_null: bool,
    /// Rows older than it may break it.
    pub not_valid: bool,
    /// Any row may.
    #[serde(default)]
    pub not_enforced: bool,
    #[serde(default)]
    pub no_inherit: bool,
    /// As for a column.
    #[serde(default)]
    pub is_only_inherited: bool,
    pub comment: Option<String>,
    /// The child whose rows alone it holds for.
    pub child: Option<ObjectId>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ForeignKey {
    pub name: String,
    pub columns: Vec<usize>,
    pub referenced_table: ObjectId,
    /// The child of that table whose rows alone it refers to.
    pub referenced_child: Option<ObjectId>,
    pub referenced_columns: Vec<usize>,
    pub match_full: bool,
    pub on_delete: ReferentialAction,
    pub on_update: ReferentialAction,
    /// Those that ON DELETE sets to NULL or their default. Empty for all.
    pub set_columns: Vec<usize>,
    pub timing: Timing,
    /// Rows older than it may break it.
    pub not_valid: bool,
    /// Any row may.
    #[serde(default)]
    pub not_enforced: bool,
    pub comment: Option<String>,
    /// The child whose rows alone it holds for.
    pub child: Option<ObjectId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum ReferentialAction {
    NoAction,
    Restrict,
    Cascade,
    SetNull,
    SetDefault,
}

/// When a constraint is checked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Timing {
    NotDeferrable,
    InitiallyImmediate,
    InitiallyDeferred,
}

impl ForeignKey {
    /// Whatever its name, and whichever child it is on.
    pub fn means_the_same(&self, other: &Self) -> bool {
        let meaning = |key: &Self| {
            (
                key.referenced_table,
                key.referenced_child,
                key.match_full,
                key.on_delete,
                key.on_update,
                key.timing,
                key.not_enforced,
            )
        };
        meaning(self) == meaning(other)
            && (&self.columns, &self.referenced_columns, &self.set_columns)
                == (&other.columns, &other.referenced_columns, &other.set_columns)
    }
}

impl Check {
    /// The column, if it stands for NOT NULL.
    pub fn not_null_position(&self) -> Option<usize> {
        self.is_not_null.then(|| self.condition.bindings[0].used[0])
    }
}

impl Table {
    /// A table with no columns and no primary key, in one partition, whose id also names its content.
    pub fn new(id: ObjectId, schema: ObjectId, name: String, partition: PartitionId) -> Self {
        let partitioning =
            Partitioning { automatic: true, ..Partitioning::new(Vec::new(), Placement::Single(partition)) };
        let rows = Index {
            id: twill_types::number_of(partition),
            home: Home::Own(Arc::new(partitioning)),
            ..Index::new(String::new(), IndexKind::Hidden, Vec::new())
        };
        Self {
            id,
            schema,
            name,
            columns: Vec::new(),
            order: Vec::new(),
            indexes: vec![rows],
            checks: Vec::new(),
            foreign_keys: Vec::new(),
            parents: Vec::new(),
            columnar: Columnar::Auto,
            skips_foreign_keys: false,
            tuning: crate::Tuning::default(),
            statistics: Vec::new(),
            mysql_collation: None,
            comment: None,
            more_blocks: Vec::new(),
            slice: None,
            layout: Derived::default(),
            facts: Derived::default(),
        }
    }

    /// Call this only on a finished definition, since the result is kept.
    #[inline]
    pub fn layout(&self) -> &RowLayout {
        self.layout.get_or_init(|| RowLayout::new(self.columns.iter().map(|c| (c.ty, c.missing()))))
    }

    /// The index that holds the rows.
    #[inline]
    pub fn clustered(&self) -> &Index {
        &self.indexes[0]
    }

    pub fn primary_key(&self) -> Option<&Index> {
        Some(self.clustered()).filter(|index| index.kind == IndexKind::Primary)
    }

    /// A deferrable one too, which neither holds the rows nor is always unique.
    pub fn declared_primary_key(&self) -> Option<&Index> {
        self.indexes.iter().find(|index| index.is_primary())
    }

    pub fn named_indexes(&self) -> impl Iterator<Item = &Index> {
        self.indexes.iter().filter(|index| {
            !matches!(index.kind, IndexKind::Hidden | IndexKind::Guard | IndexKind::ForChildren)
        })
    }

    /// A guard goes by the primary key's name.
    pub fn name_of<'a>(&'a self, index: &'a Index) -> &'a str {
        if index.kind == IndexKind::Guard { &self.clustered().name } else { &index.name }
    }

    /// The columns that users see, with their positions.
    pub fn live_columns(&self) -> impl Iterator<Item = (usize, &Column)> {
        self.columns.iter().enumerate().filter(|(_, column)| !column.dropped)
    }

    pub fn generated_columns(&self) -> impl Iterator<Item = (usize, &Generated)> {
        self.live_columns().filter_map(|(position, column)| Some((position, column.generated.as_ref()?)))
    }

    /// The positions of the live columns, as `*` lists them.
    pub fn listed_positions(&self) -> impl Iterator<Item = usize> {
        listed(&self.order, self.columns.len()).filter(|position| !self.columns[*position].dropped)
    }

    pub fn position(&self, name: &str) -> Option<usize> {
        self.live_columns().find(|(_, column)| column.name == name).map(|(position, _)| position)
    }

    /// The name of a column's NOT NULL constraint, if it has one.
    pub fn not_null_name(&self, position: usize) -> Option<String> {
        let column = &self.columns[position];
        let unnamed = || format!("{}_{}_not_null", self.name, column.name);
        column.not_null.then(|| column.not_null_name.clone().unwrap_or_else(unnamed))
    }

    pub fn deferrable_keys(&self) -> impl Iterator<Item = &Index> {
        self.indexes.iter().filter(|index| index.kind == IndexKind::Deferrable)
    }

    /// The constraints that are indexes, yet are tested only when a statement ends.
    pub fn late_keys(&self) -> impl Iterator<Item = &Index> {
        self.indexes.iter().filter(|index| matches!(index.kind, IndexKind::Deferrable | IndexKind::Exclusion))
    }

    /// Whether a new row has to pass more than the checks that are made as it is written.
    pub fn checks_new_rows_later(&self) -> bool {
        !self.foreign_keys.is_empty() || self.has_child_constraints() || self.late_keys().next().is_some()
    }

    /// Removes a check or foreign key of the whole table, or of one child.
    pub fn remove_constraint(&mut self, child: Option<ObjectId>, name: &str) {
        self.checks.retain(|check| check.child != child || check.name != name);
        self.foreign_keys.retain(|key| key.child != child || key.name != name);
    }

    pub fn stored_sql(&self) -> impl Iterator<Item = &StoredSql> {
        let defaults = self.columns.iter().filter_map(|column| column.default.as_ref());
        defaults.chain(self.checks.iter().map(|check| &check.condition))
    }
}

/// Those in `order`, and then the rest.
pub(crate) fn listed(order: &[usize], count: usize) -> impl Iterator<Item = usize> {
    order.iter().copied().chain((0..count).filter(|position| !order.contains(position)))
}

impl Column {
    pub fn new(name: String, ty: Type) -> Self {
        Self {
            name,
            ty,
            not_null: false,
            default: None,
            on_update: None,
            identity: None,
            generated: None,
            collation: twill_types::Collation::DEFAULT,
            dropped: false,
            is_only_inherited: false,
            domain: None,
            not_null_name: None,
            not_null_comment: None,
            not_null_no_inherit: false,
            comment: None,
            missing: None,
        }
    }

    /// Its value in rows that were written before it was added.
    pub fn missing(&self) -> Value {
        self.missing.as_ref().map_or(Value::Null, |row| self.own_layout().get(row, 0))
    }

    pub fn set_missing(&mut self, value: Value) {
        self.missing = (!value.is_null()).then(|| {
            let mut row = Vec::new();
            self.own_layout().encode(&[value], &mut row);
            row
        });
    }

    fn own_layout(&self) -> RowLayout {
        RowLayout::new([(self.ty, Value::Null)])
    }
}
