//! The relations that describe the database itself.

mod storage;

use twill_catalog::{Catalog, Object, ObjectId};
use twill_planner::SystemView;
use twill_types::Type::{Bool, Int8, Text};
use twill_types::Value;

use crate::session::State;
pub(crate) use storage::topology_columns;

pub(crate) const SYSTEM_VIEWS: &[SystemView] = &[
    SystemView::new("sys", "metrics", &[("name", Text), ("value", Int8)]),
    storage::PARTITIONS,
    storage::TABLE_GROUPS,
    storage::SHARDS,
    crate::access::SESSIONS,
    SystemView::new(
        "sys",
        "column_tables",
        &[
            ("schema_name", Text),
            ("table_name", Text),
            ("rows", Int8),
            ("segments", Int8),
            ("delta_rows", Int8),
            ("bytes", Int8),
            ("restored", Bool),
        ],
    ),
    SystemView::new("sys", "jobs", crate::jobs::JOB_COLUMNS),
    SystemView::new("sys", "advice", crate::advice::ADVICE_COLUMNS),
    SystemView::new("pg_catalog", "pg_database", &[("oid", Int8), ("datname", Text)]),
    SystemView::new("pg_catalog", "pg_namespace", &[("oid", Int8), ("nspname", Text)]),
    SystemView::new(
        "pg_catalog",
        "pg_class",
        &[("oid", Int8), ("relname", Text), ("relnamespace", Int8), ("relkind", Text)],
    ),
    SystemView::new("pg_catalog", "pg_tables", &[("schemaname", Text), ("tablename", Text)]),
];

fn number(value: impl TryInto<i64>) -> Value {
    Value::Int(value.try_into().unwrap_or(i64::MAX))
}

/// The tables, views and sequences of a database, each with its schema.
pub(crate) fn relations(catalog: &Catalog, database: ObjectId) -> impl Iterator<Item = (&Object, &Object)> {
    catalog
        .children(database)
        .flat_map(|schema| catalog.children(schema.id()).map(move |relation| (schema, relation)))
}

impl State {
    pub fn system_rows(&self, view: &str) -> Vec<Vec<Value>> {
        let (schema, instance) = (self.schema(), &self.instance);
        let (catalog, database) = (&schema.catalog, self.handle.database);
        let named = |parent| {
            catalog
                .children(parent)
                .map(|object| vec![number(object.id()), Value::text(object.name())])
                .collect()
        };
        match view {
            "metrics" => {
                let own = vec![("sessions", instance.sessions().len() as u64)];
                let all = [
                    own,
                    instance.transactions.metrics(),
                    instance.store.metrics(),
                    instance.columns.metrics(),
                ];
                all.into_iter()
                    .flatten()
                    .map(|(name, value)| vec![Value::text(name), number(value)])
                    .collect()
            }
            "partitions" => self.partition_rows(catalog),
            "table_groups" => self.group_rows(catalog),
            "shards" => self.shard_rows(),
            "column_tables" => self.column_table_rows(catalog),
            "pg_database" => named(Object::DATABASES),
            "pg_namespace" => named(database),
            "pg_class" => relations(catalog, database)
                .flat_map(|(schema, relation)| classes(catalog, schema, relation))
                .collect(),
            _ => relations(catalog, database)
                .filter(|(_, relation)| relation.kind() == "table")
                .map(|(schema, table)| vec![Value::text(schema.name()), Value::text(table.name())])
                .collect(),
        }
    }
}

fn classes(catalog: &Catalog, schema: &Object, relation: &Object) -> Vec<Vec<Value>> {
    let row = |id: ObjectId, name: &str, kind| {
        vec![number(id), Value::text(name), number(schema.id()), Value::text(kind)]
    };
    let kind = match relation {
        Object::View(_) => "v",
        Object::Sequence(_) => "S",
        _ if catalog.has_children(relation) => "p",
        _ => "r",
    };
    std::iter::once(row(relation.id(), relation.name(), kind))
        .chain(relation.indexes().map(|index| row(index.id, &index.name, "i")))
        .collect()
}
