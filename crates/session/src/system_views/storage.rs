//! The views of where rows are: partitions, table groups, shards and column copies.

use foldhash::HashMap;
use twill_catalog::{Catalog, Index, Object, ObjectId, PartitionKey, Placement, Table};
use twill_plan::OutputColumn;
use twill_planner::SystemView;
use twill_syntax::ast::ObjectName;
use twill_txn::TableLock;
use twill_types::Type::{Bool, Int8, Text};
use twill_types::{PartitionId, Result, Value, bail, quote_identifier, shard_of};

use super::{number, relations};
use crate::session::State;

pub(super) const PARTITIONS: SystemView = SystemView::new(
    "sys",
    "partitions",
    &[
        ("schema_name", Text),
        ("table_name", Text),
        ("index_name", Text),
        ("partition_name", Text),
        ("parent_name", Text),
        ("method", Text),
        ("partition_key", Text),
        ("bound", Text),
        ("parent_bound", Text),
        ("table_group", Text),
        ("is_global", Bool),
        ("partition_id", Int8),
        ("shard", Int8),
        ("rows", Int8),
    ],
);

pub(super) const TABLE_GROUPS: SystemView = SystemView::new(
    "sys",
    "table_groups",
    &[
        ("name", Text),
        ("is_automatic", Bool),
        ("method", Text),
        ("partitions", Int8),
        ("members", Text),
        ("rows", Int8),
    ],
);

/// After the first, these are the names of the store's metrics.
pub(super) const SHARDS: SystemView = SystemView::new(
    "sys",
    "shards",
    &[
        ("shard", Int8),
        ("partitions", Int8),
        ("rows", Int8),
        ("commits", Int8),
        ("log_bytes", Int8),
        ("log_bytes_written", Int8),
        ("log_syncs", Int8),
    ],
);

/// The columns of `sys.partitions` that SHOW TOPOLOGY has.
pub(crate) fn topology_columns() -> Vec<OutputColumn> {
    let shown =
        ["index_name", "partition_name", "parent_name", "method", "bound", "table_group", "shard", "rows"];
    let columns = PARTITIONS.columns.iter().enumerate().filter(|(_, (name, _))| shown.contains(name));
    columns
        .map(|(id, (name, ty))| OutputColumn {
            id,
            origin: None,
            name: twill_types::Text::new(name),
            ty: *ty,
        })
        .collect()
}

fn method_of(placement: &Placement) -> &'static str {
    match placement {
        Placement::Single(_) => "single",
        Placement::Broadcast(_) => "broadcast",
        Placement::Divided(division) => division.method.name(),
    }
}

fn text_or_null(text: Option<impl AsRef<str>>) -> Value {
    text.map_or(Value::Null, Value::text)
}

fn tables(catalog: &Catalog, database: ObjectId) -> impl Iterator<Item = (&str, &Table)> {
    relations(catalog, database)
        .filter_map(|(schema, relation)| Some((schema.name(), &**relation.as_table()?)))
}

impl State {
    pub(super) fn partition_rows(&self, catalog: &Catalog) -> Vec<Vec<Value>> {
        let tables = tables(catalog, self.database()).filter(|(_, table)| self.may_inspect(table.id));
        tables
            .flat_map(|(_, table)| {
                table.indexes.iter().flat_map(|index| self.partitions_of(catalog, table, index))
            })
            .collect()
    }

    fn partitions_of(&self, catalog: &Catalog, table: &Table, index: &Index) -> Vec<Vec<Value>> {
        let own = table.partitioning_of(index);
        let key_text = |key: &usize| match own.keys[*key].uncollated() {
            PartitionKey::Column(position) => quote_identifier(&table.columns[*position].name).into_owned(),
            PartitionKey::Expression(expression) => expression.sql.text.clone(),
            _ => "row key".to_owned(),
        };
        let row = |path: &[usize], partition: PartitionId| {
            let above = &path[..path.len().saturating_sub(1)];
            let [part, parent] = [path, above].map(|path| (!path.is_empty()).then(|| own.root.part(path)));
            let keys = own
                .root
                .at(above)
                .division()
                .map(|division| division.keys.iter().map(key_text).collect::<Vec<_>>().join(", "));
            let partition = index.partition_for(partition);
            vec![
                text_or_null(catalog.get(table.schema).map(Object::name)),
                Value::text(&table.name),
                text_or_null(Some(table.name_of(index)).filter(|name| !name.is_empty())),
                text_or_null(part.map(|part| &part.name)),
                text_or_null(parent.map(|part| &part.name)),
                Value::text(method_of(own.root.at(above))),
                text_or_null(keys),
                text_or_null(part.map(|part| part.bound.to_string())),
                text_or_null(parent.map(|part| part.bound.to_string())),
                text_or_null(own.group.map(|group| catalog.group_name(group))),
                Value::Bool(index.is_global()),
                number(partition),
                number(shard_of(partition)),
                number(self.instance.store.row_count(partition)),
            ]
        };
        if own.root.division().is_none() {
            return own.root.partitions().into_iter().map(|partition| row(&[], partition)).collect();
        }
        let leaves = own.root.parts().into_iter().filter_map(|(path, part)| match part.placement {
            Placement::Single(partition) if table.reaches(partition) => Some(row(&path, partition)),
            _ => None,
        });
        leaves.collect()
    }

    /// The rows of `sys.partitions` for a table's rows and global indexes.
    pub fn topology(&self, name: &ObjectName) -> Result<Vec<Vec<Value>>> {
        let table = self.locking(|binder| {
            let object = binder.namespace.relation(name)?;
            let Some(table) = binder.namespace.catalog.rows_of(object) else {
                bail!(WRONG_OBJECT_TYPE, "\"{}\" is not a table", name.name);
            };
            if !self.may_inspect(object.id()) {
                return Err(object.denied());
            }
            Ok((table, vec![(object.lock_id(), TableLock::Read)]))
        })?;
        let schema = self.schema();
        Ok(table
            .partitionings()
            .flat_map(|(place, _)| self.partitions_of(&schema.catalog, &table, &table.indexes[place]))
            .collect())
    }

    pub(super) fn group_rows(&self, catalog: &Catalog) -> Vec<Vec<Value>> {
        let row = |group| {
            let members: Vec<_> = catalog.members(group).collect();
            let root = members.first().map(|member| &member.partitioning().root);
            let names = members.iter().map(|member| match member.place {
                0 => &member.table.name,
                place => member.table.name_of(&member.table.indexes[place]),
            });
            let partitions = members.iter().flat_map(|member| member.partitioning().root.partitions());
            vec![
                Value::text(catalog.group_name(group)),
                Value::Bool(!catalog.is_named_group(group)),
                text_or_null(root.map(method_of)),
                number(root.map_or(0, |root| root.partitions().len())),
                Value::text(names.collect::<Vec<_>>().join(", ")),
                number(partitions.map(|partition| self.instance.store.row_count(partition)).sum::<u64>()),
            ]
        };
        catalog.groups(self.database()).into_iter().map(row).collect()
    }

    pub(super) fn shard_rows(&self) -> Vec<Vec<Value>> {
        let row = |shard: usize| {
            let mut metrics: HashMap<_, _> = self.instance.store.shard_metrics(shard).into_iter().collect();
            metrics.insert("shard", shard as u64);
            SHARDS
                .columns
                .iter()
                .map(|(name, _)| metrics.get(name).map_or(Value::Null, |value| number(*value)))
                .collect()
        };
        (0..self.instance.store.shard_count()).map(row).collect()
    }

    pub(super) fn column_table_rows(&self, catalog: &Catalog) -> Vec<Vec<Value>> {
        let copies: HashMap<_, _> =
            self.instance.columns.status().into_iter().map(|copy| (copy.partition, copy)).collect();
        let row = |(schema, table): (&str, &Table)| {
            let partitions = table.clustered().partitions();
            let own: Vec<_> = partitions.iter().filter_map(|partition| copies.get(partition)).collect();
            let sizes = own.iter().map(|copy| {
                [number(copy.rows), number(copy.segments), number(copy.delta_rows), number(copy.bytes)]
            });
            let sums = sizes.reduce(|a, b| {
                std::array::from_fn(|place| Value::Int(a[place].as_int() + b[place].as_int()))
            })?;
            let restored = Value::Bool(own.iter().all(|copy| copy.restored));
            Some(
                [Value::text(schema), Value::text(&table.name)]
                    .into_iter()
                    .chain(sums)
                    .chain([restored])
                    .collect(),
            )
        };
        tables(catalog, self.database())
            .filter(|(_, table)| self.may_inspect(table.id))
            .filter_map(row)
            .collect()
    }
}
