//! CREATE, ALTER and DROP TYPE.

use std::sync::Arc;

use twill_catalog::{Column, Domain, DomainCheck, Object, ObjectId, UserType};
use twill_syntax::ast::{ColumnDefinition, CreateDomain, ObjectName, TypeChange, TypeDdl, TypeName};
use twill_txn::TableLock;
use twill_types::{Definition, DefinitionHandle, Error, Result, Type, bail, error};

use super::MAX_NAME_BYTES;
use super::table::check_storable;
use crate::session::State;

/// The distance between the numbers of an enum's labels. A label that goes between two halves it.
const LABEL_GAP: i64 = 1 << 40;
const MAX_TYPE_DEPTH: usize = 100;

pub(super) fn command_of(ddl: &TypeDdl) -> &'static str {
    match ddl {
        TypeDdl::CreateEnum { .. } | TypeDdl::CreateComposite { .. } => "CREATE TYPE",
        TypeDdl::CreateDomain(_) => "CREATE DOMAIN",
        TypeDdl::Alter { is_domain: true, .. } => "ALTER DOMAIN",
        TypeDdl::Drop { is_domain: true, .. } => "DROP DOMAIN",
        TypeDdl::Alter { .. } => "ALTER TYPE",
        TypeDdl::Drop { .. } => "DROP TYPE",
    }
}

fn place_of(labels: &[(i64, String)], label: &str) -> Result<usize> {
    let place = labels.iter().position(|(_, own)| own == label);
    place.ok_or_else(|| error!(INVALID_PARAMETER_VALUE, "\"{label}\" is not an existing enum label"))
}

fn check_new_label(labels: &[(i64, String)], label: &str) -> Result<()> {
    if label.len() > MAX_NAME_BYTES {
        bail!(INVALID_NAME, "invalid enum label \"{label}\"");
    }
    if labels.iter().any(|(_, own)| own == label) {
        bail!(DUPLICATE_OBJECT, "enum label \"{label}\" already exists");
    }
    Ok(())
}

fn insert_label(labels: &mut Vec<(i64, String)>, place: usize, label: &str) -> Result<()> {
    check_new_label(labels, label)?;
    let number = match (labels[..place].last(), labels.get(place)) {
        (None, None) => 0,
        (Some((before, _)), None) => before + LABEL_GAP,
        (None, Some((after, _))) => after - LABEL_GAP,
        (Some((before, _)), Some((after, _))) if after - before > 1 => before.midpoint(*after),
        _ => bail!(PROGRAM_LIMIT_EXCEEDED, "too many enum labels were added at this position"),
    };
    labels.insert(place, (number, label.to_owned()));
    Ok(())
}

fn depth_of(ty: Type) -> usize {
    1 + ty.element().unwrap_or(ty).fields().iter().map(|(_, field)| depth_of(*field)).max().unwrap_or(0)
}

impl State {
    /// The type for a column, which is kept from changing until the transaction ends.
    pub(crate) fn locked_type(&self, name: &TypeName) -> Result<Type> {
        self.locking(|binder| {
            let ty = binder.namespace.resolve_type(name)?;
            UserType::ids_in(ty)
                .into_iter()
                .try_for_each(|id| self.require(twill_catalog::Privileges::USAGE, id))?;
            Ok((ty, UserType::ids_in(ty).into_iter().map(|id| (id, TableLock::Read)).collect()))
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
                    let ty = self.locked_type(ty)?;
                    check_storable(&field.text, ty)?;
                    if depth_of(ty) > MAX_TYPE_DEPTH {
                        bail!(
                            PROGRAM_LIMIT_EXCEEDED,
                            "types can be nested at most {MAX_TYPE_DEPTH} levels deep"
                        );
                    }
                    if definition.fields.iter().any(|(own, _)| *own == field.text) {
                        bail!(DUPLICATE_COLUMN, "column \"{field}\" specified more than once");
                    }
                    definition.fields.push((field.text.clone(), ty));
                }
                self.create_type(name, definition, Type::Record)
            }
            TypeDdl::CreateDomain(create) => self.create_domain(create),
            TypeDdl::Alter { name, change, is_domain } => {
                match (self.find_type(name, false, *is_domain)?, change) {
                    (Some(Object::Domain(own)), TypeChange::Owner(role)) => self.give(own.id, role),
                    (Some(Object::Type(own)), _) => self.alter_type(&own, change),
                    _ => Err(Error::unsupported("changing a domain")),
                }
            }
            TypeDdl::Drop { names, if_exists, cascade, is_domain } => {
                let found = names.iter().map(|name| self.find_type(name, *if_exists, *is_domain));
                let found = found.collect::<Result<Vec<_>>>()?;
                self.drop_objects(found.iter().flatten().map(Object::id).collect(), *cascade)
            }
        }
    }

    pub(super) fn locked_domain(&self, name: &TypeName) -> Result<Option<Domain>> {
        self.locking(|binder| {
            let found = binder.namespace.domain(name).filter(|_| !name.is_array && name.modifiers.is_empty());
            found.map_or(Ok(()), |own| self.require(twill_catalog::Privileges::USAGE, own.id))?;
            Ok((found.cloned(), found.iter().map(|own| (own.id, TableLock::Read)).collect()))
        })
    }

    /// A domain never changes, so its column takes over its NOT NULL and default.
    pub(super) fn domain_column(&self, definition: &ColumnDefinition, domain: &Domain) -> Result<Column> {
        if definition.identity.is_some() {
            bail!(INVALID_PARAMETER_VALUE, "identity column type must be smallint, integer, or bigint");
        }
        let mut column = Column::new(definition.name.text.clone(), domain.ty);
        column.collation = self.locked_collation(definition.collation.as_ref(), column.ty)?;
        column.default = match &definition.default {
            Some(default) => Some(self.store_sql(|binder| binder.store_default(default, &column))?),
            None => domain.default.clone().filter(|_| definition.generated.is_none()),
        };
        (column.not_null, column.domain) = (definition.not_null || domain.not_null, Some(domain.id));
        Ok(column)
    }

    fn create_domain(&self, create: &CreateDomain) -> Result<()> {
        let (schema, name) = (self.place_for_type(&create.name)?, create.name.name.clone());
        let ty = self.locked_type(&create.base)?;
        check_storable(&name, ty)
            .map_err(|_| error!(DATATYPE_MISMATCH, "\"{ty}\" is not a valid base type for a domain"))?;
        let column = Column::new(name.clone(), ty);
        let default = create
            .default
            .as_ref()
            .map(|default| self.store_sql(|binder| binder.store_default(default, &column)));
        let mut checks: Vec<DomainCheck> = Vec::new();
        for (given, check) in &create.checks {
            let is_free = |name: &str| Ok(checks.iter().all(|own| own.name != name));
            let own = match given {
                Some(given) if !is_free(&given.text)? => {
                    bail!(DUPLICATE_OBJECT, "constraint \"{given}\" already exists")
                }
                Some(given) => given.text.clone(),
                None => super::choose_name(&name, &[], "check", is_free)?,
            };
            let condition = self.store_sql(|binder| binder.store_domain_check(check, ty))?;
            checks.push(DomainCheck { id: self.new_id()?, name: own, condition });
        }
        checks.sort_by(|a, b| a.name.cmp(&b.name));
        let (id, not_null, default) = (self.new_id()?, create.not_null, default.transpose()?);
        self.put(Object::Domain(Arc::new(Domain { id, schema, name, ty, not_null, default, checks })));
        Ok(())
    }

    fn place_for_type(&self, name: &ObjectName) -> Result<ObjectId> {
        let schema = self.locking(|binder| {
            binder.namespace.target_schema(name).map(|id| (id, vec![(id, TableLock::Read)]))
        })?;
        self.claim_type_name(schema, &name.name).map(|()| schema)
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
        let ty =
            kind(DefinitionHandle::new(Definition { oid, array_oid, name: name.name.clone(), ..definition }));
        self.put(Object::Type(Arc::new(UserType { id: oid.into(), schema, ty })));
        Ok(())
    }

    fn find_type(&self, name: &ObjectName, if_exists: bool, is_domain: bool) -> Result<Option<Object>> {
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

    fn alter_type(&self, own: &UserType, change: &TypeChange) -> Result<()> {
        let mut definition = own.ty.definition().expect("a user type has a definition").clone();
        let (labels, is_enum) = (&mut definition.labels, matches!(own.ty, Type::Enum(_)));
        match change {
            TypeChange::Owner(role) => return self.give(own.id, role),
            TypeChange::Rename(to) => {
                self.claim_type_name(own.schema, &to.text)?;
                definition.name = to.text.clone();
            }
            _ if !is_enum => bail!(WRONG_OBJECT_TYPE, "{} is not an enum", own.ty),
            TypeChange::AddLabel { label, if_not_exists: true, .. } if place_of(labels, label).is_ok() => {
                return check_new_label(labels, label).or_else(|error| self.skip_or_fail(true, error));
            }
            TypeChange::AddLabel { label, neighbor, .. } => {
                let place = match neighbor {
                    Some((after, other)) => place_of(labels, other)? + usize::from(*after),
                    None => labels.len(),
                };
                insert_label(labels, place, label)?;
            }
            TypeChange::RenameLabel { from, to } => {
                let place = place_of(labels, from)?;
                check_new_label(labels, to)?;
                labels[place].1 = to.clone();
            }
        }
        let new = if is_enum { Type::Enum } else { Type::Record }(DefinitionHandle::new(definition));
        let users: Vec<_> = self.schema().catalog.dependents(own.id).map(Object::id).collect();
        for id in users.into_iter().chain([own.id]) {
            self.lock(id, TableLock::Exclusive)?;
            let Some(object) = self.schema().catalog.get(id).cloned() else { continue };
            // Stored SQL holds labels as text, and would no longer bind.
            if let TypeChange::RenameLabel { from, .. } = change
                && String::from_utf8_lossy(&object.encode()).contains(&format!("'{from}'"))
            {
                return Err(Error::unsupported(format_args!("renaming a label that {} uses", object.name())));
            }
            self.put(object.with_type_replaced(own.ty, new)?);
        }
        Ok(())
    }
}
