//! CREATE, ALTER and DROP EXTENSION.

use twill_catalog::{Extension, Object, ObjectId, Privileges};
use twill_functions::EXTENSIONS;
use twill_syntax::ast::{ExtensionDdl, Name, ObjectName};
use twill_txn::TableLock;
use twill_types::{Error, Result, error};

use crate::session::State;

pub(super) fn command_of(ddl: &ExtensionDdl) -> &'static str {
    match ddl {
        ExtensionDdl::Create { .. } => "CREATE EXTENSION",
        ExtensionDdl::Comment { .. } => "COMMENT",
        ExtensionDdl::Alter { .. } => "ALTER EXTENSION",
        ExtensionDdl::Drop { .. } => "DROP EXTENSION",
    }
}

impl State {
    pub(super) fn run_extension_ddl(&self, ddl: &ExtensionDdl) -> Result<()> {
        let database = self.database();
        let changed = match ddl {
            // Rails and older dumps ask for it whether or not they have routines, which are refused by themselves.
            ExtensionDdl::Create { name, if_not_exists: true, .. } | ExtensionDdl::Comment { name, .. }
                if name.text == "plpgsql" =>
            {
                None
            }
            ExtensionDdl::Create { name, if_not_exists, schema } => {
                let Some(known) = EXTENSIONS.iter().find(|own| own.name == name.text) else {
                    return Err(Error::unsupported(format_args!("extension \"{name}\""))
                        .hint("pg_available_extensions lists those that Twill has."));
                };
                if !self.reserve_name(Extension::namespace(database), known.name)? {
                    return self.skip_or_fail(
                        *if_not_exists,
                        error!(DUPLICATE_OBJECT, "extension \"{name}\" already exists"),
                    );
                }
                self.require(Privileges::CREATE, database)?;
                let (id, schema) = (self.new_id()?, self.schema_for_extension(schema.as_ref())?);
                Some(Extension {
                    id,
                    database,
                    schema,
                    name: name.text.clone(),
                    comment: Some(known.comment.to_owned()),
                })
            }
            ExtensionDdl::Comment { name, text } => {
                self.owned_extension(name, false)?.map(|own| Extension { comment: text.clone(), ..own })
            }
            ExtensionDdl::Alter { name, schema } => match self.owned_extension(name, false)? {
                Some(own) if schema.is_some() => {
                    Some(Extension { schema: self.schema_for_extension(schema.as_ref())?, ..own })
                }
                _ => None,
            },
            ExtensionDdl::Drop { names, if_exists, cascade } => {
                let found = names.iter().map(|name| self.owned_extension(name, *if_exists));
                let found = found.collect::<Result<Vec<_>>>()?;
                return self.drop_objects(found.iter().flatten().map(|own| own.id).collect(), *cascade);
            }
        };
        changed.into_iter().for_each(|own| self.put(Object::Extension(own.into())));
        Ok(())
    }

    fn schema_for_extension(&self, schema: Option<&Name>) -> Result<ObjectId> {
        let (offset, schema) = (schema.map_or(0, |own| own.offset), schema.map(|own| own.text.clone()));
        self.locked_target_schema(&ObjectName {
            database: None,
            schema,
            name: String::new(),
            only: false,
            offset,
        })
    }

    fn owned_extension(&self, name: &Name, if_exists: bool) -> Result<Option<Extension>> {
        let found = self.locking(|binder| {
            let found = binder.namespace.catalog.find(Extension::namespace(self.database()), &name.text);
            found.map_or(Ok(()), |object| binder.namespace.actor().require_owner(object))?;
            Ok((found.cloned(), found.iter().map(|own| (own.id(), TableLock::Exclusive)).collect()))
        })?;
        match found {
            Some(Object::Extension(own)) => Ok(Some(Extension::clone(&own))),
            _ => self
                .skip_or_fail(if_exists, error!(UNDEFINED_OBJECT, "extension \"{name}\" does not exist"))
                .map(|()| None),
        }
    }
}
