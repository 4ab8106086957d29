//! The relations that describe the database itself.

mod locks;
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
    locks::LOCKS,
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
        let catalog = &schema.catalog;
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
            _ => self.column_table_rows(catalog),
        }
    }
}
