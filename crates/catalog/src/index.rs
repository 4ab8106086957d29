//! An index, and where its entries are.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use twill_functions::TermClass;
use twill_types::key::{self, Order};
use twill_types::row::RowLayout;
use twill_types::{Collation, PartitionId, Type, Value};

use crate::{IndexMethod, KeyExpression, ObjectId, Partitioning, Table, Timing};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Index {
    /// Names its content, so TRUNCATE and rewrites give it another. [`crate::Table::allocate`] replaces 0.
    pub id: ObjectId,
    pub name: String,
    /// The name that a MySQL session gave it, which other tables may use too.
    #[serde(default)]
    pub local_name: Option<String>,
    pub kind: IndexKind,
    pub columns: Vec<IndexColumn>,
    /// More positions that its entries hold.
    pub included: Vec<usize>,
    pub home: Home,
    pub locality: Locality,
    /// What the columns from [`IndexColumn::FIRST_EXPRESSION`] on are computed by.
    pub expressions: Vec<KeyExpression>,
    /// Only the rows for which it is true have entries.
    pub predicate: Option<KeyExpression>,
    pub nulls_not_distinct: bool,
    pub timing: Timing,
    /// With [`IndexKind::Deferrable`], it was declared as the primary key.
    #[serde(default)]
    pub is_deferrable_primary: bool,
    pub exclusion: Option<Exclusion>,
    #[serde(default)]
    pub tuning: crate::IndexTuning,
    /// By place among the columns, unless it is the default. Each class of a B-tree orders alike.
    pub operator_classes: BTreeMap<usize, String>,
    pub method: IndexMethod,
    pub comment: Option<String>,
    pub constraint_comment: Option<String>,
}

/// No two rows may meet all of its operators.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Exclusion {
    /// The index method that was named. The index is a B-tree all the same.
    pub method: String,
    /// In the order written, each a place among the index's columns, which start with those under `=`.
    pub operators: Vec<(usize, String)>,
}

/// What the statement that made an index said, which holds whenever its home is chosen again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Locality {
    Unsaid,
    Global,
    Local,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum IndexKind {
    /// Holds the rows of a table with no primary key, under generated keys. It has no name or columns.
    Hidden,
    Primary,
    /// Keeps unique a primary key that does not settle its row's partition. It is global, and has no name.
    Guard,
    UniqueConstraint,
    /// A unique constraint that may be broken for a while. It is stored as a plain index, and the session checks it.
    Deferrable,
    /// The same, for [`Index::exclusion`].
    Exclusion,
    Unique,
    Plain,
    /// Serves the plain indexes of children that no named index does. No statement can name it.
    ForChildren,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct IndexColumn {
    pub position: usize,
    pub order: Order,
    pub collation: Collation,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Home {
    /// For the index that holds the rows, and for global ones. The keys of a global index are among
    /// the columns that it covers, and those of a unique one follow from its own columns.
    Own(Arc<Partitioning>),
    /// For each partition of the rows, the index's partition on the same shard.
    Local(Arc<BTreeMap<PartitionId, PartitionId>>),
}

impl IndexColumn {
    /// No table has this position. From it on, a column's position counts [`Index::expressions`].
    pub const FIRST_EXPRESSION: usize = 1 << 16;

    /// Appends a row's value to a key. A plan that looks one up computes the collation's key itself.
    #[inline]
    pub fn encode(&self, value: &Value, out: &mut Vec<u8>) {
        match self.collation.is_linguistic() {
            true => key::encode(&self.collation.key(value), self.order, out),
            false => key::encode(value, self.order, out),
        }
    }
}

impl Index {
    /// A local index that has yet to be allocated.
    pub fn mysql_name(&self) -> &str {
        if self.is_primary() { "PRIMARY" } else { self.local_name.as_deref().unwrap_or(&self.name) }
    }

    /// The same definition, with no content or home yet.
    pub fn unplaced(&self) -> Self {
        Self { id: 0, home: Self::new(String::new(), self.kind, Vec::new()).home, ..self.clone() }
    }

    pub fn new(name: String, kind: IndexKind, columns: Vec<IndexColumn>) -> Self {
        Self {
            id: 0,
            name,
            kind,
            columns,
            included: Vec::new(),
            home: Home::Local(Arc::default()),
            locality: Locality::Unsaid,
            expressions: Vec::new(),
            predicate: None,
            nulls_not_distinct: false,
            timing: Timing::NotDeferrable,
            is_deferrable_primary: false,
            exclusion: None,
            tuning: crate::IndexTuning::default(),
            operator_classes: BTreeMap::new(),
            method: IndexMethod::BTree,
            local_name: None,
            comment: None,
            constraint_comment: None,
        }
    }

    /// Only for a global index, or the one that holds the rows.
    pub fn partitioning_mut(&mut self) -> &mut Partitioning {
        let Home::Own(partitioning) = &mut self.home else {
            unreachable!("a local index has no partitioning")
        };
        Arc::make_mut(partitioning)
    }

    pub fn is_unique(&self) -> bool {
        matches!(
            self.kind,
            IndexKind::Primary | IndexKind::Guard | IndexKind::UniqueConstraint | IndexKind::Unique
        )
    }

    pub fn is_primary(&self) -> bool {
        self.kind == IndexKind::Primary || self.is_deferrable_primary
    }

    pub fn is_constraint(&self) -> bool {
        use IndexKind::*;
        matches!(self.kind, Primary | UniqueConstraint | Deferrable | Exclusion)
    }

    #[inline]
    pub fn holds_rows(&self) -> bool {
        matches!(self.kind, IndexKind::Hidden | IndexKind::Primary)
    }

    #[inline]
    pub fn is_global(&self) -> bool {
        matches!(self.home, Home::Own(_)) && !self.holds_rows()
    }

    /// Whether its entries hold values, so that a read of only those needs no row.
    #[inline]
    pub fn is_covering(&self) -> bool {
        self.is_global() || !self.included.is_empty()
    }

    pub fn positions(&self) -> impl Iterator<Item = usize> + Clone {
        self.columns.iter().map(|column| column.position)
    }

    /// The places of its columns, in the order that its definition lists them.
    pub fn written_places(&self) -> Vec<usize> {
        match &self.exclusion {
            Some(exclusion) => exclusion.operators.iter().map(|(place, _)| *place).collect(),
            None => (0..self.columns.len()).collect(),
        }
    }

    /// The same as positions, followed by those that it includes.
    pub fn written_positions(&self) -> impl Iterator<Item = usize> {
        self.written_places()
            .into_iter()
            .map(|place| self.columns[place].position)
            .chain(self.included.iter().copied())
    }

    /// The expression that one of [`Self::positions`] stands for, unless it is the table's.
    #[inline]
    pub fn expression(&self, position: usize) -> Option<&KeyExpression> {
        self.expressions.get(position.checked_sub(IndexColumn::FIRST_EXPRESSION)?)
    }

    pub fn declared_method(&self) -> IndexMethod {
        self.exclusion.as_ref().and_then(|own| IndexMethod::named(&own.method)).unwrap_or(self.method)
    }

    pub fn key_type(&self, table: &Table, place: usize) -> Type {
        let position = self.columns[place].position;
        self.expression(position).map_or_else(|| table.columns[position].ty, |own| own.ty)
    }

    /// How an inverted index files the column at a place.
    pub fn term_class(&self, table: &Table, place: usize) -> Option<TermClass> {
        let name = self.operator_classes.get(&place).map(String::as_str);
        TermClass::of(self.key_type(table, place), name).filter(|_| self.method == IndexMethod::Gin)
    }

    /// Whether it has expressions or a predicate.
    #[inline]
    pub fn is_computed(&self) -> bool {
        !self.expressions.is_empty() || self.predicate.is_some()
    }

    /// The positions that its expressions and predicate read.
    pub fn computed_from(&self) -> impl Iterator<Item = usize> {
        self.expressions
            .iter()
            .chain(&self.predicate)
            .flat_map(|own| own.sql.bindings[0].used.iter().copied())
    }

    /// Whether no two rows of the whole table are equal in its columns.
    pub fn is_key(&self) -> bool {
        self.is_unique() && !self.is_computed()
    }

    pub fn uses(&self, position: usize) -> bool {
        self.positions().chain(self.computed_from()).any(|own| own == position)
            || self.included.contains(&position)
    }

    /// Where its entries are, for a partition of [`crate::Table::partitioning_of`] this index.
    #[inline]
    pub fn partition_for(&self, partition: PartitionId) -> PartitionId {
        match &self.home {
            Home::Own(_) => partition,
            Home::Local(beside) => beside[&partition],
        }
    }

    pub fn partitions(&self) -> Vec<PartitionId> {
        match &self.home {
            Home::Own(partitioning) => partitioning.root.partitions(),
            Home::Local(beside) => beside.values().copied().collect(),
        }
    }

    /// Leaves it with no content and no id, on the same shards.
    pub fn clear(&mut self) {
        self.id = 0;
        match &mut self.home {
            Home::Own(partitioning) => Arc::make_mut(partitioning).root.clear(),
            Home::Local(beside) => *beside = Arc::default(),
        }
    }

    /// Appends the index's columns of a stored row to a key, and tells whether any is NULL.
    #[inline]
    pub fn encode_key(&self, layout: &RowLayout, row: &[u8], out: &mut Vec<u8>) -> bool {
        let mut has_null = false;
        for column in &self.columns {
            let value = layout.get(row, column.position);
            has_null |= value.is_null();
            column.encode(&value, out);
        }
        has_null
    }
}
