//! The kinds of named object.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use twill_types::{Result, Type, error};

use crate::{Access, Child, Index, Policy, Role, Table, TableGroup, UserType};

/// Unique among the objects, indexes and partitions of a cluster.
pub type ObjectId = u64;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Object {
    Role(Arc<Role>),
    Access(Arc<Access>),
    Policy(Arc<Policy>),
    Database(Arc<Database>),
    Schema(Arc<Schema>),
    Table(Arc<Table>),
    Child(Arc<Child>),
    View(Arc<View>),
    Sequence(Arc<Sequence>),
    Group(Arc<TableGroup>),
    Type(Arc<UserType>),
    Domain(Arc<crate::Domain>),
    Collation(Arc<crate::UserCollation>),
    Extension(Arc<Extension>),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Database {
    pub id: ObjectId,
    pub name: String,
    pub collation: twill_types::Collation,
    /// For the tables that MySQL sessions create.
    #[serde(default)]
    pub mysql_collation: Option<twill_types::Collation>,
    pub comment: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Schema {
    pub id: ObjectId,
    pub database: ObjectId,
    pub name: String,
    pub comment: Option<String>,
}

/// One of the built-in extensions, which a database has created.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Extension {
    pub id: ObjectId,
    pub database: ObjectId,
    /// Where its functions are.
    pub schema: ObjectId,
    pub name: String,
    pub comment: Option<String>,
}

impl Extension {
    pub fn namespace(database: ObjectId) -> ObjectId {
        database | 1 << 56
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct View {
    pub id: ObjectId,
    pub schema: ObjectId,
    pub name: String,
    pub columns: Vec<(String, Type)>,
    /// Of the columns that have one, by position.
    #[serde(default)]
    pub domains: std::collections::BTreeMap<usize, twill_types::DomainUse>,
    pub query: StoredSql,
    pub check_option: Option<CheckOption>,
    pub comment: Option<String>,
    /// By position.
    pub column_comments: std::collections::BTreeMap<usize, String>,
    /// By position, each with an id. They come before those of the table under it.
    #[serde(default)]
    pub defaults: std::collections::BTreeMap<usize, (ObjectId, StoredSql)>,
    #[serde(default)]
    pub tuning: crate::Tuning,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sequence {
    pub id: ObjectId,
    pub schema: ObjectId,
    pub name: String,
    pub ty: Type,
    pub start: i64,
    pub increment: i64,
    pub min: i64,
    pub max: i64,
    pub cycle: bool,
    /// As declared. Sessions share one counter whatever it is.
    pub cache: Option<i64>,
    #[serde(default)]
    pub tuning: crate::Tuning,
    /// Names the stored counter. A restart takes a new one, so that it can be rolled back.
    pub counter: ObjectId,
    /// The first value of that counter.
    pub first: i64,
    /// The table and column position that take the sequence with them when dropped.
    pub owner: Option<(ObjectId, usize)>,
    pub comment: Option<String>,
}

impl Sequence {
    /// Counts up from 1, on a counter that has the sequence's own id.
    pub fn new(id: ObjectId, schema: ObjectId, name: String, ty: Type) -> Self {
        let max = *Self::range_of(ty).end();
        Self {
            id,
            schema,
            name,
            ty,
            start: 1,
            increment: 1,
            min: 1,
            max,
            cycle: false,
            cache: None,
            tuning: crate::Tuning::default(),
            counter: id,
            first: 1,
            comment: None,
            owner: None,
        }
    }

    pub fn range_of(ty: Type) -> std::ops::RangeInclusive<i64> {
        match ty {
            Type::Int2 => i16::MIN.into()..=i16::MAX.into(),
            Type::Int4 => i32::MIN.into()..=i32::MAX.into(),
            _ => i64::MIN..=i64::MAX,
        }
    }
}

/// A view's query, a default or a check, with what its names meant when it was written. That keeps
/// its meaning through renames, added columns and other search paths.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct StoredSql {
    pub text: String,
    pub bindings: Vec<Binding>,
    /// The tables whose primary key lets it use their columns ungrouped.
    #[serde(default)]
    pub grouped_keys: Vec<ObjectId>,
    /// The settings and the `timestamptz` at which it was written, which its time literals are read by.
    pub time_zone: String,
    #[serde(default)]
    pub formats: twill_types::Formats,
    pub written_at: i64,
    pub dialect: twill_types::Dialect,
    /// Its database's default.
    pub collation: twill_types::Collation,
}

impl StoredSql {
    pub fn style(&self) -> twill_types::Result<twill_types::Style> {
        Ok(twill_types::Style {
            zone: twill_types::datetime::time_zone(&self.time_zone)?,
            formats: self.formats,
        })
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Binding {
    /// The relation's name as the text has it, part by part.
    pub written: Vec<String>,
    pub object: ObjectId,
    /// Its column names by position, with `None` for a dropped one.
    pub columns: Vec<Option<String>>,
    /// As in [`Table::order`].
    pub order: Vec<usize>,
    /// The positions that the text uses.
    pub used: Vec<usize>,
}

impl Binding {
    /// Its columns with their positions, as `*` lists them.
    pub fn listed(&self) -> impl Iterator<Item = (usize, &str)> {
        crate::table::listed(&self.order, self.columns.len())
            .filter_map(|position| Some((position, self.columns[position].as_deref()?)))
    }
}

impl StoredSql {
    /// Whether the text uses an object or, if given, that column of it.
    pub fn uses(&self, object: ObjectId, column: Option<usize>) -> bool {
        let uses_column = |binding: &Binding| column.is_none_or(|column| binding.used.contains(&column));
        self.bindings.iter().any(|binding| binding.object == object && uses_column(binding))
    }
}

impl Object {
    /// The namespaces of roles and databases. No object has these ids.
    pub const ROLES: ObjectId = 0;
    pub const DATABASES: ObjectId = 1;

    fn identity(&self) -> (ObjectId, ObjectId, &str, &'static str) {
        match self {
            Self::Role(role) => (role.id, Self::ROLES, &role.name, "role"),
            Self::Access(access) => {
                (Access::id_for(access.object), Access::id_for(access.object), "", "privileges")
            }
            Self::Policy(policy) => (policy.id, Policy::namespace(policy.table), &policy.name, "policy"),
            Self::Database(database) => (database.id, Self::DATABASES, &database.name, "database"),
            Self::Schema(schema) => (schema.id, schema.database, &schema.name, "schema"),
            Self::Table(table) => (table.id, table.schema, &table.name, "table"),
            Self::Child(child) => (child.id, child.schema, &child.name, "table"),
            Self::View(view) => (view.id, view.schema, &view.name, "view"),
            Self::Sequence(sequence) => (sequence.id, sequence.schema, &sequence.name, "sequence"),
            Self::Domain(own) => (own.id, UserType::namespace(own.schema), &own.name, "type"),
            Self::Type(own) => (own.id, UserType::namespace(own.schema), own.ty.internal_name(), "type"),
            Self::Extension(own) => (own.id, Extension::namespace(own.database), &own.name, "extension"),
            Self::Collation(own) => {
                (own.collation.id(), crate::UserCollation::namespace(own.schema), &own.name, "collation")
            }
            Self::Group(group) => {
                (group.id, TableGroup::namespace(group.database), &group.name, "table group")
            }
        }
    }

    pub fn id(&self) -> ObjectId {
        self.identity().0
    }

    /// The namespace in which its name is unique.
    pub fn parent(&self) -> ObjectId {
        self.identity().1
    }

    pub fn name(&self) -> &str {
        self.identity().2
    }

    pub fn kind(&self) -> &'static str {
        self.identity().3
    }

    pub fn as_table(&self) -> Option<&Arc<Table>> {
        if let Self::Table(table) = self { Some(table) } else { None }
    }

    pub fn as_child(&self) -> Option<&Arc<Child>> {
        if let Self::Child(child) = self { Some(child) } else { None }
    }

    /// What a statement that uses it locks. For a child that is its table.
    pub fn lock_id(&self) -> ObjectId {
        self.as_child().map_or(self.id(), |child| child.table)
    }

    /// Those that have a name.
    pub fn indexes(&self) -> impl Iterator<Item = &Index> {
        let of_child = self.as_child().into_iter().flat_map(|child| &child.indexes).map(|own| &own.index);
        self.as_table().into_iter().flat_map(|table| table.named_indexes()).chain(of_child)
    }

    /// The same, and a table's unnamed ones too.
    pub fn indexes_mut(&mut self) -> Vec<&mut Index> {
        match self {
            Self::Table(table) => Arc::make_mut(table).indexes.iter_mut().collect(),
            Self::Child(child) => Arc::make_mut(child).indexes.iter_mut().map(|own| &mut own.index).collect(),
            _ => Vec::new(),
        }
    }

    /// The names that it takes in its namespace: its own and its indexes'.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        std::iter::once(self.name()).chain(self.indexes().map(|index| index.name.as_str()))
    }

    /// The other objects that must exist for this one to work.
    pub fn dependencies(&self) -> Vec<ObjectId> {
        let bound = |sql: &StoredSql| sql.bindings.iter().map(|binding| binding.object).collect::<Vec<_>>();
        let mut ids = match self {
            Self::Role(role) => role.named_roles(),
            Self::Access(access) => access.named_roles(),
            Self::Policy(policy) => policy
                .conditions()
                .flat_map(bound)
                .chain(policy.roles.clone())
                .chain([policy.table])
                .collect(),
            Self::Table(table) => {
                let referenced = table
                    .foreign_keys
                    .iter()
                    .flat_map(|key| [key.referenced_table].into_iter().chain(key.referenced_child));
                let groups = table.partitionings().filter_map(|(_, own)| own.group);
                table
                    .stored_sql()
                    .flat_map(bound)
                    .chain(referenced)
                    .chain(groups)
                    .chain(table.parents.iter().copied())
                    .collect()
            }
            Self::Child(child) => {
                child.defaults.iter().flat_map(|(_, own)| own).flat_map(bound).chain([child.table]).collect()
            }
            Self::View(view) => {
                let stored = view.defaults.values().map(|(_, sql)| sql).chain([&view.query]);
                stored.flat_map(bound).chain(view.domains.values().map(|own| own.id)).collect()
            }
            Self::Sequence(sequence) => sequence.owner.iter().map(|(table, _)| *table).collect(),
            Self::Group(group) => vec![group.database],
            Self::Collation(own) => vec![own.schema],
            Self::Extension(own) => vec![own.schema],
            _ => Vec::new(),
        };
        ids.extend(
            self.held_types()
                .into_iter()
                .flat_map(UserType::ids_in)
                .chain(self.as_type().map(|own| own.schema)),
        );
        if let Self::Domain(own) = self {
            let stored = own.default.iter().chain(own.checks.iter().map(|check| &check.condition));
            ids.extend(
                stored
                    .flat_map(bound)
                    .chain(own.base.map(|base| base.id))
                    .chain([own.schema, own.collation.id()]),
            );
        }
        let columns = self.as_table().into_iter().flat_map(|table| table.live_columns());
        ids.extend(columns.filter_map(|(_, column)| Some(column.domain?.id)));
        ids.extend(self.as_table().into_iter().flat_map(|table| table.collations()).map(|own| own.id()));
        ids.retain(|id| *id != self.id());
        ids
    }

    pub fn encode(&self) -> Vec<u8> {
        serde_json::to_vec(self).expect("definitions hold only plain data")
    }

    pub fn decode(bytes: &[u8]) -> Result<Self> {
        serde_json::from_slice(bytes)
            .map_err(|cause| error!(DATA_CORRUPTED, "the catalog is damaged: {cause}"))
    }
}

/// Whose conditions a row that is written through a view must meet.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum CheckOption {
    Local,
    /// Those of the views under it too.
    Cascaded,
}
