//! Finds the few objects that a system relation's rows with some value can be about.

use twill_catalog::{Object, ObjectId};
use twill_planner::SystemView;
use twill_types::Value;

use super::scope::{Scope, system_relations};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Key {
    /// The id of an object, or of its index or part.
    Id,
    /// The same, where an id that names no such thing may have rows too.
    AnyId,
    /// The id of something that other objects refer to.
    Referred,
    Name,
}

const KEYS: [(&str, &[(&str, Key)]); 16] = [
    ("pg_class", &[("oid", Key::Id), ("relname", Key::Name)]),
    ("pg_type", &[("oid", Key::Id)]),
    ("pg_collation", &[("oid", Key::Id)]),
    ("pg_attribute", &[("attrelid", Key::Id)]),
    ("pg_attrdef", &[("adrelid", Key::Id), ("oid", Key::Id)]),
    ("pg_index", &[("indrelid", Key::Id), ("indexrelid", Key::Id)]),
    (
        "pg_constraint",
        &[
            ("conrelid", Key::AnyId),
            ("oid", Key::AnyId),
            ("contypid", Key::AnyId),
            ("confrelid", Key::Referred),
            ("conindid", Key::Referred),
        ],
    ),
    ("pg_rewrite", &[("ev_class", Key::Id), ("oid", Key::Id)]),
    ("pg_sequence", &[("seqrelid", Key::Id)]),
    ("pg_partitioned_table", &[("partrelid", Key::Id)]),
    ("pg_inherits", &[("inhrelid", Key::Id), ("inhparent", Key::Referred)]),
    ("pg_description", &[("objoid", Key::Id)]),
    ("pg_policy", &[("polrelid", Key::Id)]),
    ("pg_statistic_ext", &[("stxrelid", Key::Id)]),
    ("pg_enum", &[("enumtypid", Key::Id)]),
    ("pg_depend", &[("objid", Key::AnyId), ("refobjid", Key::Referred)]),
];

fn keys_of(relation: &str) -> &'static [(&'static str, Key)] {
    KEYS.iter().find(|(own, _)| *own == relation).map_or(&[], |(_, keys)| keys)
}

/// The columns by which a relation's rows can be found, best first.
pub(super) fn columns_of(relation: &str) -> impl Iterator<Item = &'static str> {
    keys_of(relation).iter().map(|(column, _)| *column)
}

impl Scope<'_> {
    /// `None` if any object may have such rows.
    pub fn ids_for(&self, view: &SystemView, place: usize, value: &Value) -> Option<Vec<ObjectId>> {
        let (_, key) = keys_of(view.name).iter().find(|(own, _)| *own == view.columns[place].0)?;
        let mut ids: Vec<_> = match (key, value) {
            (Key::Name, Value::Text(name)) => {
                let schemas = self.catalog.children(self.database()).map(Object::id);
                let namespaces = schemas.flat_map(|id| [id, twill_catalog::UserType::namespace(id)]);
                let own = namespaces.filter_map(|id| self.catalog.find(id, name)).map(Object::id);
                own.chain(system_relations().filter(|(.., own)| own.name == *name).map(|(id, ..)| id))
                    .collect()
            }
            (_, Value::Int(id))
                if *key != Key::Id && system_relations().any(|(own, ..)| own == id.cast_unsigned()) =>
            {
                Vec::new()
            }
            (Key::Referred, Value::Int(id)) => {
                let holder = self.holder(id.cast_unsigned())?;
                let others =
                    [holder.id(), holder.lock_id()].into_iter().flat_map(|id| self.catalog.dependents(id));
                others.map(Object::id).chain([holder.id()]).collect()
            }
            (Key::AnyId, Value::Int(id)) => vec![self.holder(id.cast_unsigned())?.id()],
            (Key::Id, Value::Int(id)) => vec![id.cast_unsigned()],
            _ => return None,
        };
        ids.sort_unstable();
        ids.dedup();
        Some(ids)
    }
}
