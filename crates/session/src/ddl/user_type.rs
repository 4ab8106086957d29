//! CREATE, ALTER and DROP TYPE, and what they share with domains.

use std::sync::Arc;

use twill_catalog::{Object, ObjectId, Privileges, UserType};
use twill_planner::Declared;
use twill_syntax::ast::{FieldChange, Name, ObjectName, TypeChange, TypeDdl, TypeName};
use twill_txn::TableLock;
use twill_types::{Definition, DefinitionHandle, Error, Result, Type, bail, error};

use super::enums::insert_label;
use crate::session::State;

pub(super) fn command_of(ddl: &TypeDdl) -> &'static str {
    match ddl {
        TypeDdl::CreateEnum { .. } | TypeDdl::CreateComposite { .. } => "CREATE TYPE",
        TypeDdl::CreateDomain(_) => "CREATE DOMAIN",
        TypeDdl::Alter { change: TypeChange::Comment { .. }, .. } => "COMMENT",
        TypeDdl::Alter { is_domain: true, .. } => "ALTER DOMAIN",
        TypeDdl::Drop { is_domain: true, .. } => "DROP DOMAIN",
        TypeDdl::Alter { .. } => "ALTER TYPE",
        TypeDdl::Drop { .. } => "DROP TYPE",
    }
}

impl State {
    /// The type for a column or field, which is kept from changing until the transaction ends.
    pub(crate) fn locked_declared(&self, name: &TypeName) -> Result<Declared> {
        self.locking(|binder| {
            let (ty, domain) = binder.namespace.declared_type(name)?;
            let ids: Vec<_> = UserType::ids_in(ty).into_iter().chain(domain.map(|own| own.id)).collect();
            if let Some(&id) = ids.last().filter(|id| binder.namespace.catalog.table(**id).is_none()) {
                self.require(Privileges::USAGE, id)?;
            }
            Ok(((ty, domain), ids.into_iter().map(|id| (id, TableLock::Read)).collect()))
        })
    }

    pub(super) fn run_type_ddl(&self, ddl: &TypeDdl) -> Result<()> {
        let mut definition = Definition::default();
        match ddl {
            TypeDdl::CreateEnum { name, labels } => {
                for (place, label) in labels.iter().enumerate() {
                    insert_label(&mut definition.labels, place, label)?;
                }
                self.create_type(name, definition, Type::Enum)
            }
            TypeDdl::CreateComposite { name, fields } => {
                for (field, ty) in fields {
                    self.change_field(&mut definition, &FieldChange::Add(field.clone(), ty.clone()))?;
                }
                self.create_type(name, definition, Type::Record)
            }
            TypeDdl::CreateDomain(create) => self.create_domain(create),
            TypeDdl::Alter { name, change, is_domain } => {
                let object = self.find_type(name, false, *is_domain)?.expect("it must exist");
                self.alter_type(object, change)
            }
            TypeDdl::Drop { names, if_exists, cascade, is_domain } => {
                let found = names.iter().map(|name| self.find_type(name, *if_exists, *is_domain));
                let found = found.collect::<Result<Vec<_>>>()?;
                self.drop_objects(found.iter().flatten().map(Object::id).collect(), *cascade)
            }
        }
    }

    pub(super) fn place_for_type(&self, name: &ObjectName) -> Result<ObjectId> {
        let schema = self.schema_for_type(name)?;
        self.claim_type_name(schema, &name.name).map(|()| schema)
    }

    fn schema_for_type(&self, name: &ObjectName) -> Result<ObjectId> {
        self.locking(|binder| {
            binder.namespace.target_schema(name).map(|id| (id, vec![(id, TableLock::Read)]))
        })
    }

    fn claim_type_name(&self, schema: ObjectId, name: &str) -> Result<()> {
        let has_row_type = self.schema().catalog.find(schema, name).is_some_and(|own| own.name() == name);
        if has_row_type || !self.reserve_name(UserType::namespace(schema), name)? {
            bail!(DUPLICATE_OBJECT, "type \"{name}\" already exists");
        }
        Ok(())
    }

    fn create_type(
        &self,
        name: &ObjectName,
        definition: Definition,
        kind: fn(DefinitionHandle) -> Type,
    ) -> Result<()> {
        let schema = self.place_for_type(name)?;
        let new_oid = || u32::try_from(self.new_id()?).map_err(|_| Error::out_of_range(Type::Oid));
        let (oid, array_oid) = (new_oid()?, new_oid()?);
        let ty = kind(DefinitionHandle::within_limit(Definition {
            oid,
            array_oid,
            name: name.name.clone(),
            ..definition
        })?);
        self.put(Object::Type(Arc::new(UserType::new(oid.into(), schema, ty))));
        Ok(())
    }

    pub(super) fn find_type(
        &self,
        name: &ObjectName,
        if_exists: bool,
        is_domain: bool,
    ) -> Result<Option<Object>> {
        let found = self.locking(|binder| {
            let found = binder.namespace.type_object(name.schema.as_deref(), &name.name);
            found.map_or(Ok(()), |object| binder.namespace.actor().require_owner(object))?;
            Ok((found.cloned(), found.iter().map(|own| (own.id(), TableLock::Exclusive)).collect()))
        })?;
        if is_domain && found.as_ref().is_some_and(|own| own.as_domain().is_none()) {
            bail!(WRONG_OBJECT_TYPE, "\"{name}\" is not a domain");
        }
        if found.is_none() {
            self.skip_or_fail(if_exists, error!(UNDEFINED_OBJECT, "type \"{name}\" does not exist"))?;
        }
        Ok(found)
    }

    fn alter_type(&self, object: Object, change: &TypeChange) -> Result<()> {
        match change {
            TypeChange::Owner(role) => return self.give(object.id(), role),
            TypeChange::SetSchema(schema) => return self.move_type(object, schema),
            TypeChange::Rename(to) => {
                self.require(Privileges::CREATE, object.schema())?;
                self.claim_type_name(object.schema(), &to.text)?;
            }
            _ => {}
        }
        let own = match object {
            Object::Domain(domain) => return self.alter_domain(Arc::unwrap_or_clone(domain), change),
            Object::Type(own) => Arc::unwrap_or_clone(own),
            _ => unreachable!("only these share the names of types"),
        };
        let (mut definition, is_enum) = (
            own.ty.definition().expect("a user type has a definition").clone(),
            matches!(own.ty, Type::Enum(_)),
        );
        match change {
            TypeChange::Comment { text, .. } => {
                self.put(Object::Type(Arc::new(UserType { comment: text.clone(), ..own })));
                return Ok(());
            }
            TypeChange::Rename(to) => definition.name.clone_from(&to.text),
            TypeChange::Fields(_) if is_enum => {
                bail!(WRONG_OBJECT_TYPE, "{} is not a composite type", own.ty)
            }
            TypeChange::Fields(changes) => {
                return changes.iter().try_for_each(|change| self.alter_field(own.id, change));
            }
            _ if is_enum => self.change_labels(own.ty, &mut definition, change)?,
            _ => bail!(WRONG_OBJECT_TYPE, "{} is not an enum", own.ty),
        }
        self.replace_type(
            own.ty,
            if is_enum { Type::Enum } else { Type::Record }(DefinitionHandle::within_limit(definition)?),
        )
    }

    fn move_type(&self, mut object: Object, schema: &Name) -> Result<()> {
        let name = ObjectName {
            database: None,
            schema: Some(schema.text.clone()),
            name: object.name().to_owned(),
            only: false,
            offset: schema.offset,
        };
        if self.schema_for_type(&name)? == object.schema() {
            return Ok(());
        }
        if name.is_temporary() || self.is_temporary(object.id()) {
            bail!(FEATURE_NOT_SUPPORTED, "cannot move objects into or out of temporary schemas");
        }
        *match &mut object {
            Object::Domain(own) => &mut Arc::make_mut(own).schema,
            Object::Type(own) => &mut Arc::make_mut(own).schema,
            _ => unreachable!("only these share the names of types"),
        } = self.place_for_type(&name)?;
        self.put(object);
        Ok(())
    }
}
