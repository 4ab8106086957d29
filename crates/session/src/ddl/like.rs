//! `CREATE TABLE ... (LIKE other)`.

use twill_catalog::{
    Check, Column, Generated, Identity, Index, IndexColumn, Locality, Object, ObjectId, StoredSql, Table,
};
use twill_syntax::ast::{Included, Like, SequenceOption};
use twill_txn::TableLock;
use twill_types::{Result, bail};

use super::table::push_column;
use crate::session::State;

/// Where each of the source's positions is in the new table.
pub(super) struct Positions {
    table: ObjectId,
    moved: Vec<Option<usize>>,
}

impl Positions {
    /// A column that the table lacks is taken to be added to it.
    pub fn by_name(source: &Table, table: &Table) -> Self {
        let (mut moved, mut added) = (vec![None; source.columns.len()], table.columns.len()..);
        for position in source.listed_positions() {
            moved[position] = table.position(&source.columns[position].name).or_else(|| added.next());
        }
        Self { table: table.id, moved }
    }

    fn of(&self, position: usize) -> usize {
        if position < IndexColumn::FIRST_EXPRESSION {
            self.moved[position].expect("nothing uses a dropped column")
        } else {
            position
        }
    }

    /// For an expression whose first binding is its table.
    pub fn sql(&self, sql: &StoredSql) -> StoredSql {
        let mut sql = sql.clone();
        let binding = &mut sql.bindings[0];
        let mut columns = vec![None; self.moved.iter().flatten().max().map_or(0, |last| last + 1)];
        for (name, moved) in std::mem::take(&mut binding.columns).into_iter().zip(&self.moved) {
            if let Some(moved) = moved {
                columns[*moved] = name;
            }
        }
        (binding.object, binding.columns, binding.order) = (self.table, columns, Vec::new());
        binding.used.iter_mut().for_each(|position| *position = self.of(*position));
        sql
    }

    fn index(&self, source: &Index) -> Index {
        let mut index = Index { name: String::new(), locality: Locality::Unsaid, ..source.unplaced() };
        (index.tuning.is_clustered, index.tuning.is_replica_identity) = (false, false);
        let columns = index.columns.iter_mut().map(|column| &mut column.position);
        columns.chain(&mut index.included).for_each(|position| *position = self.of(*position));
        index.expressions.iter_mut().chain(&mut index.predicate).for_each(|own| own.sql = self.sql(&own.sql));
        index
    }
}

impl State {
    /// Adds the other relation's columns and checks, and returns the indexes that are to follow.
    pub(super) fn copy_definition(&self, table: &mut Table, like: &Like) -> Result<Vec<Index>> {
        let object = self.locking(|binder| {
            let object = binder.namespace.relation(&like.table)?;
            binder.namespace.actor().require(twill_catalog::Privileges::SELECT, object)?;
            Ok((object.clone(), vec![(object.lock_id(), TableLock::Read)]))
        })?;
        if let Object::View(view) = &object {
            for column in self.with_binder(|binder| binder.view_columns(view))? {
                push_column(table, column)?;
            }
            return Ok(Vec::new());
        }
        let Some(source) = self.schema().catalog.rows_of(&object) else {
            bail!(WRONG_OBJECT_TYPE, "relation \"{}\" is invalid in LIKE clause", object.name())
        };
        let includes = |what| like.including.contains(&what);
        let comment = |text: &Option<String>| text.clone().filter(|_| includes(Included::Comments));
        let positions = Positions::by_name(&source, table);
        for position in source.listed_positions() {
            let own = &source.columns[position];
            let mut column = Column::new(own.name.clone(), own.ty);
            (column.domain, column.collation) = (own.domain, own.collation);
            column.on_update = own.on_update.clone().filter(|_| includes(Included::Defaults));
            (column.not_null, column.not_null_name, column.comment) =
                (own.not_null, source.not_null_name(position), comment(&own.comment));
            (column.not_null_comment, column.not_null_no_inherit) =
                (comment(&own.not_null_comment), own.not_null_no_inherit);
            column.default =
                own.default.clone().filter(|_| own.identity.is_none() && includes(Included::Defaults));
            let generated = own.generated.as_ref().filter(|_| includes(Included::Generated));
            column.generated =
                generated.map(|own| Generated { sql: positions.sql(&own.sql), is_virtual: own.is_virtual });
            push_column(table, column)?;
            if let Some(identity) = own.identity.filter(|_| includes(Included::Identity)) {
                let options =
                    self.owned_sequences(source.id, Some(position)).into_iter().take(1).flat_map(|own| {
                        use SequenceOption::*;
                        [
                            Increment(own.increment),
                            MinValue(Some(own.min)),
                            MaxValue(Some(own.max)),
                            Start(own.start),
                            Cycle(own.cycle),
                        ]
                    });
                let written = twill_syntax::ast::Identity {
                    always: identity == Identity::Always,
                    options: options.collect(),
                };
                self.add_identity(table, positions.of(position), &written)?;
            }
        }
        let checks = source
            .checks
            .iter()
            .filter(|check| check.child.is_none() && (check.is_not_null || includes(Included::Constraints)));
        table.checks.extend(checks.map(|check| Check {
            condition: positions.sql(&check.condition),
            not_valid: check.not_enforced,
            is_only_inherited: false,
            comment: comment(&check.comment),
            ..check.clone()
        }));
        let indexes = source.named_indexes().filter(|_| includes(Included::Indexes));
        let copy = |index: &Index| Index {
            comment: comment(&index.comment),
            constraint_comment: None,
            ..positions.index(index)
        };
        Ok(indexes.map(copy).collect())
    }

    pub(super) fn add_copied_indexes(&self, id: ObjectId, indexes: Vec<Index>) -> Result<()> {
        for index in indexes {
            let table = self.table(id);
            if index.is_primary() && table.declared_primary_key().is_some() {
                bail!(
                    INVALID_TABLE_DEFINITION,
                    "multiple primary keys for table \"{}\" are not allowed",
                    table.name
                );
            }
            self.add_index(&table, index, None, true)?;
        }
        Ok(())
    }
}
