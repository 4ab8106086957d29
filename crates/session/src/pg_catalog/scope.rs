//! The objects that a read of a system relation is about, as PostgreSQL would see them.

use twill_catalog::{Catalog, Child, Index, Object, ObjectId, StoredSql, Table, UserType};
use twill_planner::{Binder, Purpose, SystemView};
use twill_types::Result;

use super::output::array;
use crate::session::State;

pub(super) const CATALOG_SCHEMA: ObjectId = 11;
/// Not `sys`, which backup tools would take for a user's schema.
pub(super) const SYSTEM_SCHEMAS: [(ObjectId, &str); 2] =
    [(CATALOG_SCHEMA, "pg_catalog"), (13_000, "information_schema")];
/// For the system views that have no id of PostgreSQL's, by their place.
const FIRST_VIEW_ID: ObjectId = 13_100;

#[derive(Clone, Copy)]
pub(crate) struct Scope<'a> {
    pub state: &'a State,
    pub binder: Binder<'a>,
    pub catalog: &'a Catalog,
    /// Only the rows about this id are wanted.
    pub key: Option<ObjectId>,
}

/// A table or one of its children.
#[derive(Clone, Copy)]
pub(crate) struct Rows<'a> {
    pub object: &'a Object,
    pub table: &'a Table,
    pub child: Option<&'a Child>,
}

impl State {
    pub fn with_scope<T>(&self, key: Option<i64>, work: impl FnOnce(&Scope) -> T) -> T {
        self.with_binder(|binder| {
            work(&Scope {
                state: self,
                binder,
                catalog: binder.namespace.catalog,
                key: key.map(i64::cast_unsigned),
            })
        })
    }
}

pub(super) fn system_relations() -> impl Iterator<Item = (ObjectId, ObjectId, &'static SystemView)> {
    super::system_views().iter().zip(FIRST_VIEW_ID..).filter_map(|(view, own)| {
        let (schema, _) = SYSTEM_SCHEMAS.iter().find(|(_, name)| *name == view.schema)?;
        Some((if view.oid == 0 { own } else { view.oid.into() }, *schema, view))
    })
}

/// The id of one of PostgreSQL's catalogs, which says what kind of object another id names.
pub(super) fn class_id(name: &str) -> ObjectId {
    system_relations().find(|(_, _, view)| view.name == name).map_or(0, |(id, ..)| id)
}

impl<'a> Scope<'a> {
    pub fn database(&self) -> ObjectId {
        self.binder.namespace.database
    }

    pub fn wants(&self, id: ObjectId) -> bool {
        self.key.is_none_or(|key| key == id)
    }

    /// The object in one of this database's schemas that has an id, or whose index or part has it.
    pub fn holder(&self, id: ObjectId) -> Option<&'a Object> {
        let object = self.catalog.holder(id)?;
        self.catalog.get(object.schema()).filter(|schema| schema.parent() == self.database()).map(|_| object)
    }

    /// What this database's schemas hold, or only the key's holder.
    pub fn objects(&self) -> Box<dyn Iterator<Item = &'a Object> + 'a> {
        match self.key {
            Some(key) => Box::new(self.holder(key).into_iter()),
            None => {
                let catalog = self.catalog;
                let within = move |schema: &'a Object| {
                    [
                        schema.id(),
                        UserType::namespace(schema.id()),
                        twill_catalog::UserCollation::namespace(schema.id()),
                    ]
                    .into_iter()
                    .flat_map(|id| catalog.children(id))
                };
                let extensions = catalog.children(twill_catalog::Extension::namespace(self.database()));
                Box::new(catalog.children(self.database()).flat_map(within).chain(extensions))
            }
        }
    }

    pub fn rows_of(&self, object: &'a Object) -> Option<Rows<'a>> {
        Some(Rows {
            object,
            table: self.catalog.table(object.lock_id())?,
            child: object.as_child().map(|child| &**child),
        })
    }

    pub fn tables(&self) -> impl Iterator<Item = Rows<'a>> {
        self.objects().filter_map(|object| self.rows_of(object))
    }

    pub fn index(&self, id: ObjectId) -> Option<(Rows<'a>, &'a Index)> {
        let rows = self.rows_of(self.holder(id)?)?;
        Some((rows, rows.object.indexes().find(|index| index.id == id)?))
    }

    pub fn spelled(&self, object: &Object) -> String {
        match object {
            Object::Domain(own) if !self.binder.is_in_path(object) => {
                self.binder.qualified(own.schema, &own.name)
            }
            Object::Domain(own) => twill_types::quote_identifier(&own.name).into_owned(),
            _ => self.binder.spelled(object.parent(), object.name()),
        }
    }

    pub fn acl(&self, object: ObjectId) -> Option<String> {
        self.catalog.access(object)?.acl.as_ref().map(|acl| self.acl_text(acl))
    }

    pub fn acl_text(&self, acl: &twill_catalog::Acl) -> String {
        array(acl.0.iter().map(|item| item.text(self.catalog)))
    }

    pub fn over_row(&self, sql: &StoredSql, table: &Table, pretty: bool) -> Result<String> {
        self.binder.expr_text(sql, table, Purpose::OverRow, pretty)
    }
}

impl<'a> Rows<'a> {
    /// In the order that users see, with the dropped ones.
    pub fn positions(self) -> impl Iterator<Item = usize> + 'a {
        let order = self.child.map_or(&self.table.order, |child| &child.order);
        order
            .iter()
            .copied()
            .chain((0..self.table.columns.len()).filter(|position| !order.contains(position)))
    }

    /// A column's `attnum`, and 0 for an index's expression.
    pub fn number(self, position: usize) -> usize {
        self.positions().position(|own| own == position).map_or(0, |place| place + 1)
    }

    pub fn numbers(self, positions: impl IntoIterator<Item = usize>) -> String {
        array(positions.into_iter().map(|position| self.number(position)))
    }

    /// An identity column has none, and a generated one has its expression.
    pub fn default(self, position: usize) -> Option<&'a StoredSql> {
        let (column, mut own) =
            (&self.table.columns[position], self.child.into_iter().flat_map(|child| &child.defaults));
        let default = own.find(|(own, _)| *own == position).map_or(&column.default, |(_, default)| default);
        column
            .generated
            .as_ref()
            .map(|own| &own.sql)
            .or(default.as_ref().filter(|_| column.identity.is_none()))
    }

    pub fn statistics(self) -> &'a [twill_catalog::Statistics] {
        if self.child.is_none() { &self.table.statistics } else { &[] }
    }

    pub fn column_tuning(self, position: usize) -> Option<&'a twill_catalog::ColumnTuning> {
        self.object.tuning()?.columns.get(&position)
    }

    pub fn is_not_null(self, position: usize) -> bool {
        let mut checks =
            self.table.checks.iter().filter(|check| check.child.is_none() || self.lists(check.child));
        self.table.columns[position].not_null
            || checks.any(|check| check.not_null_position() == Some(position))
    }

    /// Whether a constraint that may be one child's is listed under this relation.
    pub fn lists(self, child: Option<ObjectId>) -> bool {
        child == self.child.map(|child| child.id)
    }
}
