//! Finds what a name means in a session's database.

use twill_catalog::{Actor, Catalog, Object, ObjectId, Privileges};
use twill_syntax::ast::ObjectName;
use twill_syntax::ast::TypeName;
use twill_types::{Collation, DomainUse, Error, Result, Type, bail, error};

/// A relation whose rows the session computes.
#[derive(Clone, Copy, Debug)]
pub struct SystemView {
    pub schema: &'static str,
    pub name: &'static str,
    pub columns: &'static [(&'static str, Type)],
    /// PostgreSQL's id for it, or 0.
    pub oid: u32,
    /// The places of the columns by which the session can find its rows, best first.
    pub keys: &'static [usize],
    /// A query over other system views, in place of columns and rows of its own.
    pub definition: Option<&'static str>,
}

impl SystemView {
    /// For the views of MySQL's `information_schema`, whose names start with `mysql `. No statement can name it.
    pub const MYSQL_SCHEMA: &'static str = "\0";

    pub const fn new(
        schema: &'static str,
        name: &'static str,
        columns: &'static [(&'static str, Type)],
    ) -> Self {
        Self { schema, name, columns, oid: 0, keys: &[], definition: None }
    }
}

#[derive(Clone, Copy)]
pub struct Namespace<'a> {
    pub catalog: &'a Catalog,
    pub database: ObjectId,
    /// Names may reach into other databases, as they do in MySQL.
    pub spans_databases: bool,
    pub role: ObjectId,
    /// Without it, a statement that policies would affect fails.
    pub row_security: bool,
    /// Schema names, of which some may not exist.
    pub search_path: &'a [String],
    pub system_views: &'static [SystemView],
}

impl<'a> Namespace<'a> {
    /// What a MySQL session can be in, besides a database. No object has these ids.
    pub const NO_DATABASE: ObjectId = 1 << 55;
    pub const INFORMATION_SCHEMA: ObjectId = Self::NO_DATABASE + 1;

    pub fn actor(&self) -> Actor<'a> {
        Actor { catalog: self.catalog, database: self.database, role: self.role }
    }

    /// The search path passes over a schema that the role may not use.
    pub fn usable_schema(&self, name: &str) -> Option<ObjectId> {
        let schema = self.catalog.get(self.schema(name)?)?;
        self.actor().may(Privileges::USAGE, schema).then(|| schema.id())
    }

    pub fn schema(&self, name: &str) -> Option<ObjectId> {
        let temporary = self.search_path.first().filter(|first| first.starts_with(TEMPORARY_PREFIX));
        let name = if name == ObjectName::TEMPORARY_SCHEMA { temporary? } else { name };
        if name.starts_with(TEMPORARY_PREFIX) && temporary.is_none_or(|own| own != name) {
            return None;
        }
        self.catalog.find(self.database, name).map(Object::id)
    }

    /// The same, in the database that a name is in. That is [`Self::NO_DATABASE`] if it does not exist.
    pub fn around(&self, name: &ObjectName) -> Result<Self> {
        let own = self.catalog.get(self.database).map(Object::name);
        match name.database.as_deref() {
            None if self.database == Self::NO_DATABASE && !name.is_temporary() => Err(no_database()),
            Some(other) if Some(other) != own && self.spans_databases => {
                let found = self.catalog.find(Object::DATABASES, other);
                found.map_or(Ok(()), |database| self.actor().require(Privileges::CONNECT, database))?;
                Ok(Self { database: found.map_or(Self::NO_DATABASE, Object::id), ..*self })
            }
            Some(other) if Some(other) != own => Err(error!(
                FEATURE_NOT_SUPPORTED,
                "cross-database references are not implemented: \"{name}\""
            )
            .at(name.offset)),
            _ => Ok(*self),
        }
    }

    /// The object that holds a name, which for an index is its table.
    pub fn find(&self, name: &ObjectName) -> Result<Option<&'a Object>> {
        self.around(name)?.find_here(name)
    }

    fn find_here(&self, name: &ObjectName) -> Result<Option<&'a Object>> {
        if let Some(schema) = name.schema.as_ref().and_then(|schema| self.catalog.get(self.schema(schema)?)) {
            self.actor().require(Privileges::USAGE, schema).map_err(|error| error.at(name.offset))?;
        }
        let schemas = name.schema.as_ref().map_or(self.search_path, std::slice::from_ref);
        Ok(schemas.iter().find_map(|schema| self.catalog.find(self.usable_schema(schema)?, &name.name)))
    }

    /// A table, view or sequence.
    pub fn relation(&self, name: &ObjectName) -> Result<&'a Object> {
        match self.find(name)? {
            Some(object) if object.name() == name.name => Ok(object),
            Some(_) => Err(error!(WRONG_OBJECT_TYPE, "\"{}\" is an index", name.name).at(name.offset)),
            None if self.spans_databases => {
                let own = self.catalog.get(self.database).map_or("information_schema", Object::name);
                let database = name.database.as_deref().unwrap_or(own);
                Err(match self.around(name)?.database {
                    Self::NO_DATABASE => unknown_database(database),
                    _ => error!(UNDEFINED_TABLE, "Table '{database}.{}' doesn't exist", name.name),
                })
            }
            None if is_catalog_name(name) => {
                Err(Error::unsupported(format!("the system catalog {name}")).at(name.offset))
            }
            None => Err(error!(UNDEFINED_TABLE, "relation \"{name}\" does not exist").at(name.offset)),
        }
    }

    pub fn system_view(&self, name: &ObjectName) -> Option<&'static SystemView> {
        let current = (self.database == Self::INFORMATION_SCHEMA).then_some("information_schema");
        if let Some(database) = name.database.as_deref().or(current).filter(|_| self.spans_databases) {
            let is_meant = |view: &&SystemView| match view.name.strip_prefix("mysql ") {
                Some(own) => {
                    database.eq_ignore_ascii_case("information_schema")
                        && own.eq_ignore_ascii_case(&name.name)
                }
                None => database == "sys" && view.schema == "sys" && view.name == name.name,
            };
            return self.system_views.iter().find(is_meant);
        }
        let schema = name.schema.as_deref().or(name.name.starts_with("pg_").then_some("pg_catalog"))?;
        self.system_views.iter().find(|view| view.schema == schema && view.name == name.name)
    }

    /// For where a domain's constraints would go unchecked.
    pub fn resolve_type(&self, name: &TypeName) -> Result<Type> {
        self.declared_type(name).and_then(without_domain)
    }

    pub fn declared_type(&self, name: &TypeName) -> Result<Declared> {
        let missing = match crate::resolve_type(name) {
            Err(error) if error.state == twill_types::SqlState::UNDEFINED_OBJECT => error,
            built_in => return built_in.map(|ty| (ty, None)),
        };
        let (schema, own) =
            name.name.split_once('.').map_or((None, &*name.name), |(schema, own)| (Some(schema), own));
        let relation = || {
            let (schema, name) = (schema.map(str::to_owned), own.to_owned());
            self.relation(&ObjectName { database: None, schema, name, only: false, offset: 0 }).ok()
        };
        match self.type_object(schema, own).or_else(relation) {
            Some(object) => self.type_of_object(object, name),
            None => Err(missing),
        }
    }

    /// The type that a name stands for, given the object that it names.
    pub fn type_of_object(&self, object: &Object, name: &TypeName) -> Result<Declared> {
        let (ty, domain) = match (object, self.catalog.table(object.lock_id())) {
            (Object::Type(own), _) => (own.ty, None),
            (Object::Domain(own), _) => (own.ty, Some(DomainUse { id: own.id, is_array: name.is_array })),
            (Object::View(view), _) => (Type::written_record(view.columns.iter().cloned())?, None),
            (_, Some(table)) => (table.row_type()?, None),
            _ => bail!(UNDEFINED_OBJECT, "type \"{}\" does not exist", name.name),
        };
        if !name.modifiers.is_empty() {
            bail!(SYNTAX_ERROR, "type modifier is not allowed for type \"{}\"", object.name());
        }
        if name.is_array && ty.element().is_some() {
            return Err(Error::unsupported("an array of a domain over an array"));
        }
        Ok((if name.is_array { ty.array() } else { ty }, domain))
    }

    pub fn type_object(&self, schema: Option<&str>, name: &str) -> Option<&'a Object> {
        let find = |schema: &str| {
            self.catalog.find(twill_catalog::UserType::namespace(self.usable_schema(schema)?), name)
        };
        schema.map_or_else(|| self.search_path.iter().find_map(|schema| find(schema)), find)
    }

    pub fn user_collation(&self, name: &ObjectName) -> Option<&'a Object> {
        let schemas = name.schema.as_ref().map_or(self.search_path, std::slice::from_ref);
        let namespaces = schemas.iter().filter_map(|schema| self.usable_schema(schema));
        namespaces
            .map(twill_catalog::UserCollation::namespace)
            .find_map(|own| self.catalog.find(own, &name.name))
    }

    pub fn collation(&self, name: &ObjectName) -> Result<Collation> {
        let may_be_built_in = name.schema.as_ref().is_none_or(|schema| schema == "pg_catalog");
        let built_in = may_be_built_in.then(|| Collation::built_in(&name.name)).flatten();
        // A name that only stands for a built-in one gives way to the user's.
        let is_listed = built_in
            .and_then(|own| self.catalog.collation_name(own.id()))
            .is_some_and(|(_, own)| own == name.name);
        let own = self.user_collation(name).and_then(Object::as_collation).filter(|_| !is_listed);
        match own.map(|own| own.collation).or(built_in) {
            Some(own) if own.is_default() => Ok(self.catalog.default_collation(self.database)),
            Some(own) => Ok(own),
            None => {
                Err(error!(UNDEFINED_OBJECT, "collation \"{name}\" for encoding \"UTF8\" does not exist")
                    .at(name.offset))
            }
        }
    }

    /// The schema in which an object of this name is created.
    pub fn target_schema(&self, name: &ObjectName) -> Result<ObjectId> {
        match self.around(name)? {
            Self { database: Self::NO_DATABASE, .. } => {
                Err(name.database.as_deref().map_or_else(no_database, unknown_database))
            }
            there => there.target_schema_here(name),
        }
    }

    fn target_schema_here(&self, name: &ObjectName) -> Result<ObjectId> {
        let found = match &name.schema {
            Some(schema) if self.is_reserved(schema) => {
                bail!(INSUFFICIENT_PRIVILEGE, "permission denied for schema {schema}")
            }
            Some(schema) => self
                .schema(schema)
                .ok_or_else(|| error!(UNDEFINED_SCHEMA, "schema \"{schema}\" does not exist")),
            None => {
                let first = self
                    .search_path
                    .iter()
                    .filter(|schema| !schema.starts_with(TEMPORARY_PREFIX))
                    .find_map(|schema| self.usable_schema(schema));
                first.ok_or_else(|| error!(UNDEFINED_SCHEMA, "no schema has been selected to create in"))
            }
        };
        let permitted = |id| {
            self.catalog
                .get(id)
                .map_or(Ok(()), |schema| self.actor().require(Privileges::CREATE, schema))
                .map(|()| id)
        };
        found.and_then(permitted).map_err(|error| error.at(name.offset))
    }

    pub fn is_reserved(&self, schema: &str) -> bool {
        schema == "information_schema" || self.system_views.iter().any(|view| view.schema == schema)
    }
}

/// A type with no domain in it, and the domain that it was written with.
pub type Declared = (Type, Option<DomainUse>);

pub(crate) fn without_domain((ty, domain): Declared) -> Result<Type> {
    match domain {
        Some(_) => Err(Error::unsupported("a domain here").hint("Use its base type, and cast the value.")),
        None => Ok(ty),
    }
}

fn is_catalog_name(name: &ObjectName) -> bool {
    name.schema
        .as_deref()
        .map_or(name.name.starts_with("pg_"), |schema| matches!(schema, "pg_catalog" | "information_schema"))
}

/// How the schemas of temporary objects are named. A session that has one searches it first.
pub const TEMPORARY_PREFIX: &str = "pg_temp_";

pub fn no_database() -> Error {
    error!(UNDEFINED_DATABASE, "No database selected").number(1046)
}

pub fn unknown_database(name: &str) -> Error {
    error!(UNDEFINED_DATABASE, "Unknown database '{name}'")
}
