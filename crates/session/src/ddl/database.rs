//! Databases and schemas.

use std::sync::Arc;

use twill_catalog::{Object, ObjectId, Schema};
use twill_syntax::ast::{Ddl, Name, NamedOption, OptionValue, StatementKind};
use twill_txn::TableLock;
use twill_types::{Collation, Error, Result, bail, error};

use crate::instance::new_database;
use crate::session::State;

impl State {
    pub(super) fn create_database(&self, name: &Name, options: &[NamedOption]) -> Result<()> {
        self.check_outside_block("CREATE DATABASE")?;
        let (mut owner, mut limit) = (None, None);
        for option in options {
            let value = if let OptionValue::Text(value) = &option.value {
                value.to_ascii_lowercase().replace('-', "")
            } else {
                String::new()
            };
            let is_what_twill_has = match option.name.text.as_str() {
                "encoding" => value == "utf8",
                "template" => matches!(value.as_str(), "template0" | "template1"),
                "locale" | "lc_collate" | "lc_ctype" | "builtin_locale" | "icu_locale"
                | "locale_provider" => true,
                "collation_version" | "strategy" => true,
                "tablespace" => matches!(value.as_str(), "pg_default" | "default"),
                "owner" if let OptionValue::Text(text) = &option.value => {
                    owner = Some(self.new_owner(&Name { text: text.clone(), offset: option.name.offset })?);
                    true
                }
                "connection_limit" if let OptionValue::Text(text) = &option.value => {
                    limit = text.parse().ok();
                    limit.is_some() || text == "-1"
                }
                _ => false,
            };
            if !is_what_twill_has {
                return Err(Error::unsupported(format!(
                    "this value of the database option \"{}\"",
                    option.name
                ))
                .at(option.name.offset));
            }
        }
        let collation = super::collation::locale_in(options)?.map(Collation::new).unwrap_or_default();
        let id = self.add_database(name, false, collation)?.expect("it is not to be skipped");
        self.edit_access(id, |access| {
            (access.owner, access.connection_limit) = (owner.unwrap_or(access.owner), limit)
        })?;
        self.commit()
    }

    /// `None` if the statement is to be skipped.
    pub(super) fn add_database(
        &self,
        name: &Name,
        if_not_exists: bool,
        collation: Collation,
    ) -> Result<Option<ObjectId>> {
        if !self.reserve_name(Object::DATABASES, &name.text)? {
            let error = error!(DUPLICATE_DATABASE, "database \"{name}\" already exists");
            return self.skip_or_fail(if_not_exists, error).map(|()| None);
        }
        let id = self.new_id()?;
        new_database(&name.text, collation, [id, self.new_id()?])
            .into_iter()
            .for_each(|object| self.put(object));
        self.edit_access(id, |_| {}).map(|()| Some(id))
    }

    pub(super) fn drop_database(&self, name: &Name, if_exists: bool, force: bool) -> Result<()> {
        self.check_outside_block("DROP DATABASE")?;
        self.reserve_name(Object::DATABASES, &name.text)?;
        let Some(database) = self.schema().catalog.find(Object::DATABASES, &name.text).cloned() else {
            return self.skip_or_fail(
                if_exists,
                error!(UNDEFINED_DATABASE, "database \"{name}\" does not exist").number(1008),
            );
        };
        if database.id() == self.database() && !self.dialect().is_mysql() {
            bail!(OBJECT_IN_USE, "cannot drop the currently open database");
        }
        self.instance.with_database_closed(&database, force, || {
            self.lock(database.id(), TableLock::Exclusive)?;
            self.check_unreferenced(&database)?;
            self.drop_objects(vec![database.id()], true)?;
            self.commit()
        })?;
        self.leave_database(&name.text);
        Ok(())
    }

    /// A MySQL session can make a foreign key from one database to another.
    fn check_unreferenced(&self, database: &Object) -> Result<()> {
        let catalog = &self.schema().catalog;
        let relations = catalog.children(database.id()).flat_map(|schema| catalog.children(schema.id()));
        let mut keys = relations.flat_map(|relation| catalog.references_to(relation.id()));
        match keys.find(|(table, _)| catalog.database_of(table) != database.id()) {
            Some((table, key)) => bail!(
                DEPENDENT_OBJECTS,
                "cannot drop database \"{}\" because foreign key \"{}\" of table \"{}\" in another refers to it",
                database.name(),
                key.name,
                table.name
            ),
            None => Ok(()),
        }
    }

    pub(super) fn claim_schema_name(&self, name: &Name, if_not_exists: bool) -> Result<bool> {
        if name.text.starts_with("pg_") {
            return Err(error!(RESERVED_NAME, "unacceptable schema name \"{name}\"")
                .detail("The prefix \"pg_\" is reserved for system schemas."));
        }
        let is_free = self.reserve_name(self.database(), &name.text)?
            && !self.with_binder(|binder| binder.namespace.is_reserved(&name.text));
        if !is_free {
            self.skip_or_fail(if_not_exists, error!(DUPLICATE_SCHEMA, "schema \"{name}\" already exists"))?;
        }
        Ok(is_free)
    }

    pub(super) fn create_schema(
        &self,
        name: &Name,
        owner: Option<&Name>,
        if_not_exists: bool,
        elements: &[StatementKind],
    ) -> Result<()> {
        let role = owner.map(|owner| self.new_owner(owner)).transpose()?;
        // With no name of its own, it takes its owner's.
        let text = match role.filter(|_| owner == Some(name)) {
            Some(role) => self.schema().catalog.role_name(role).to_owned(),
            None => name.text.clone(),
        };
        let name = Name { text, offset: name.offset };
        if self.claim_schema_name(&name, if_not_exists)? {
            let id = self.new_id()?;
            self.put(Object::Schema(Arc::new(Schema {
                id,
                database: self.database(),
                name: name.text.clone(),
                comment: None,
            })));
            self.edit_access(id, |access| access.set_owner(role.unwrap_or(access.owner)))?;
        }
        if elements.is_empty() {
            return Ok(());
        }
        // They are made by the schema's owner, with the schema first in the search path.
        let outer = self.settings();
        let mut inner = crate::settings::Settings::clone(&outer);
        inner.search_path.insert(0, name.text.clone());
        inner.identity.role = role.unwrap_or(inner.identity.role);
        self.use_settings(inner.into());
        let result = elements.iter().try_for_each(|element| self.create_element(&name.text, element));
        self.use_settings(outer);
        result
    }

    fn create_element(&self, schema: &str, element: &StatementKind) -> Result<()> {
        let ddl = match element {
            StatementKind::Ddl(ddl) => &**ddl,
            StatementKind::Access(access) => return self.run_access(access).map(drop),
            _ => unreachable!("an element starts with CREATE or GRANT"),
        };
        let name = match ddl {
            Ddl::CreateSequence { name, .. } => name,
            Ddl::CreateTable(create) => &create.name,
            Ddl::CreatePartition(create) => &create.name,
            Ddl::CreateView(create) => &create.name,
            Ddl::CreateIndex(create) => &create.table,
            _ => unreachable!("the parser has refused the others"),
        };
        match &name.schema {
            Some(_) if name.is_temporary() => {
                bail!(INVALID_TABLE_DEFINITION, "cannot create temporary relation in non-temporary schema")
            }
            Some(other) if other != schema => bail!(
                INVALID_SCHEMA_DEFINITION,
                "CREATE specifies a schema ({other}) different from the one being created ({schema})"
            ),
            _ => self.run_ddl(ddl).map(drop),
        }
    }
}
