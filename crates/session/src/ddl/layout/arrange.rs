//! The rules that place a table with no clause, and choose between local and global indexes.

use std::sync::Arc;

use twill_catalog::{
    Division, Home, Index, IndexKind, Locality, Method, Object, PartitionKey, Partitioning, Placement, Table,
};
use twill_types::key::Order;
use twill_types::{Result, error};

use crate::session::State;

const FEWEST_DEFAULT_PARTITIONS: usize = 4;

impl State {
    pub(crate) fn default_partition_count(&self) -> usize {
        FEWEST_DEFAULT_PARTITIONS.next_multiple_of(self.instance.store.shard_count())
    }

    /// Finds a home for each index that has no content yet, the one that holds the rows included, and
    /// a group for each divided one. After [`Index::clear`] on all, everything is chosen again.
    pub(crate) fn arrange(&self, table: &mut Table) -> Result<()> {
        let has_rows = table.clustered().id != 0;
        if !has_rows {
            let own = table.partitioning();
            let spreads = self.instance.store.shard_count() > 1 && own.group.is_none();
            if own.automatic && (spreads || own.root.division().is_some()) {
                table.indexes[0].home = self.keyed_by_own_columns(table.clustered());
            }
            self.arrange_guard(table);
        }
        for place in 1..table.indexes.len() {
            let index = &table.indexes[place];
            if index.id == 0 {
                table.indexes[place].home = match &index.home {
                    _ if !self.must_be_global(table, index, has_rows)? => Home::Local(Arc::default()),
                    Home::Own(given) if !given.automatic => continue,
                    _ => self.keyed_by_own_columns(index),
                };
            }
        }
        let blank =
            table.partitionings().map(|(place, _)| place).filter(|place| table.indexes[*place].id == 0);
        blank.collect::<Vec<_>>().into_iter().try_for_each(|place| self.regroup(table, place, false))
    }

    /// Keeps the bounds and shards of an index that is divided already.
    pub(super) fn keyed_by_own_columns(&self, index: &Index) -> Home {
        let mut keys = Vec::new();
        for own in &index.columns {
            match index.expression(own.position) {
                Some(expression) => {
                    keys.push(PartitionKey::Expression(expression.clone()).under(own.collation))
                }
                None => _ = PartitionKey::Column(own.position).under(own.collation).place_in(&mut keys),
            }
        }
        if keys.is_empty() {
            keys.push(PartitionKey::RowKey);
        }
        let before = if let Home::Own(own) = &index.home { Some(own) } else { None };
        let parts = match before.and_then(|own| own.root.division()) {
            Some(division) => division.parts.clone(),
            None => Division::even_parts(
                "p",
                self.default_partition_count(),
                0,
                self.instance.store.shard_count(),
            ),
        };
        let root = Placement::Divided(Division::new(Method::Key, (0..keys.len()).collect(), parts));
        Home::Own(Arc::new(Partitioning {
            keys,
            root,
            group: before.and_then(|own| own.group),
            automatic: true,
            is_count_open: true,
        }))
    }

    fn arrange_guard(&self, table: &mut Table) {
        let unsettled =
            table.primary_key().filter(|key| !table.is_settled_by(key) && !self.is_generated(table, key));
        let mut wanted = unsettled.map(|key| key.columns.clone());
        table.indexes.retain(|index| {
            index.kind != IndexKind::Guard || wanted.take_if(|columns| *columns == index.columns).is_some()
        });
        // It is written first, since the other indexes' entries take the row's key to be unique.
        let guard = wanted.map(|columns| Index::new(String::new(), IndexKind::Guard, columns));
        table.indexes.splice(1..1, guard);
    }

    fn must_be_global(&self, table: &Table, index: &Index, has_rows: bool) -> Result<bool> {
        let own = table.partitioning();
        let is_loose = index.is_unique() && !table.is_settled_by(index);
        Ok(match index.locality {
            _ if matches!(own.root, Placement::Broadcast(_)) => false,
            Locality::Global => true,
            Locality::Local if is_loose => {
                return Err(error!(FEATURE_NOT_SUPPORTED, "unique index \"{}\" cannot be local", index.name)
                    .detail(format!(
                        "Its columns do not settle the partition of a row of table \"{}\".",
                        table.name
                    ))
                    .hint("Add the partition key's columns to the index, or make it GLOBAL.")
                    .table(&table.name));
            }
            Locality::Local => false,
            Locality::Unsaid if own.automatic => own.root.division().is_some(),
            Locality::Unsaid => is_loose && (has_rows || !self.is_generated(table, index)),
        })
    }

    /// Whether a key starts with a rising generated number, which the writer can check without a global index.
    fn is_generated(&self, table: &Table, key: &Index) -> bool {
        let (first, schema) = (key.columns[0], self.schema());
        if key.is_computed() || key.nulls_not_distinct {
            return false;
        }
        let column = &table.columns[first.position];
        let mut sources = column.default.iter().flat_map(|default| &default.bindings);
        column.ty.is_integer()
            && first.order == Order::default()
            && sources.any(|source| {
                matches!(schema.catalog.get(source.object), Some(Object::Sequence(sequence)) if sequence.increment > 0)
            })
    }
}
