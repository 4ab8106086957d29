//! GRANT and REVOKE on objects, and on those yet to be made.

use std::sync::Arc;

use twill_catalog::{Access, Acl, Actor, DefaultGrants, Object, ObjectId, Privileges, Role, Securable};
use twill_syntax::ast::{Grant, GrantKind, Name, ObjectName};
use twill_types::{Error, Result, SqlState, bail, error};

use super::permit;
use crate::Severity;
use crate::session::State;

fn securable(kind: GrantKind) -> Securable {
    use Securable::*;
    [Database, Schema, Table, Sequence, Function, Type][kind as usize]
}

fn privilege_for(name: &Name, kind: Securable) -> Result<Privileges> {
    match Privileges::named(&name.text) {
        _ if name.text == "all" => Ok(kind.privileges()),
        Some(privilege) if kind.privileges().contains(privilege) => Ok(privilege),
        Some(_) => {
            let kind = format!("{kind:?}").to_lowercase();
            bail!(INVALID_GRANT_OPERATION, "invalid privilege type {} for {kind}", name.text.to_uppercase())
        }
        None => bail!(SYNTAX_ERROR, "unrecognized privilege type \"{name}\""),
    }
}

fn apply(grant: &Grant, acl: &mut Acl, grantees: &[ObjectId], grantor: ObjectId, privileges: Privileges) {
    for grantee in grantees {
        match grant.revoke {
            true => acl.revoke(*grantee, grantor, privileges, grant.option),
            false => acl.grant(*grantee, grantor, privileges, grant.option),
        }
    }
}

/// Drops what was granted with an option that has since been revoked, and tells whether there was any.
pub(super) fn drop_abandoned(access: &mut Access) -> bool {
    let none = Acl::default();
    let mut dropped = access.acl.as_mut().is_some_and(|acl| acl.drop_abandoned(access.owner, &none));
    for acl in access.columns.values_mut() {
        dropped |= acl.drop_abandoned(access.owner, access.acl.as_ref().unwrap_or(&none));
    }
    access.columns.retain(|_, acl| !acl.0.is_empty());
    dropped
}

/// The role in whose name a grant is made, and the part of it that this role may make.
fn best_grantor(
    actor: Actor,
    access: &Access,
    column: Option<usize>,
    wanted: Privileges,
) -> (ObjectId, Privileges) {
    if actor.inherits(access.owner) {
        return (access.owner, wanted);
    }
    let options = |role| {
        let lists = access.acl.iter().chain(column.and_then(|column| access.columns.get(&column)));
        let own = lists.flat_map(|acl| &acl.0).filter(|item| item.grantee == role);
        (role, own.fold(Privileges::NONE, |sum, item| sum | item.grantable) & wanted)
    };
    let best = actor.inherited().into_iter().rev().map(options).max_by_key(|(_, own)| own.each().count());
    best.unwrap_or((actor.role, Privileges::NONE))
}

impl State {
    fn grantees(&self, grant: &Grant) -> Result<Vec<ObjectId>> {
        let grantees = self.grantee_ids(&grant.grantees)?;
        if grant.option && !grant.revoke && grantees.contains(&Role::PUBLIC) {
            bail!(INVALID_GRANT_OPERATION, "grant options can only be granted to roles");
        }
        if let Some(grantor) = &grant.grantor
            && self.role_id(grantor)? != self.settings().identity.role
        {
            bail!(FEATURE_NOT_SUPPORTED, "grantor must be current user");
        }
        Ok(grantees)
    }

    pub(super) fn grant(&self, grant: &Grant, names: &[ObjectName], whole_schemas: bool) -> Result<()> {
        let (kind, mut objects) = (securable(grant.kind), Vec::new());
        for name in names {
            if whole_schemas {
                let schema = self.schema_named(&name.name)?.id();
                self.require(Privileges::USAGE, schema)?;
                objects.extend(
                    self.schema().catalog.children(schema).filter(|own| Securable::of(own) == kind).cloned(),
                );
                continue;
            }
            let object = match kind {
                Securable::Database => self.database_named(&name.name)?,
                Securable::Schema => self.schema_named(&name.name)?,
                Securable::Type => {
                    let found = self.with_binder(|binder| {
                        binder.namespace.type_object(name.schema.as_deref(), &name.name).cloned()
                    });
                    found.ok_or_else(|| error!(UNDEFINED_OBJECT, "type \"{name}\" does not exist"))?
                }
                _ => self.with_binder(|binder| binder.namespace.relation(name).cloned())?,
            };
            if kind == Securable::Sequence && Securable::of(&object) != kind {
                bail!(WRONG_OBJECT_TYPE, "\"{}\" is not a sequence", object.name());
            }
            objects.push(object);
        }
        let grantees = self.grantees(grant)?;
        objects.iter().try_for_each(|object| self.grant_on(object, grant, &grantees))
    }

    pub(super) fn column_of(&self, object: &Object, name: &str) -> Result<usize> {
        let position = match object {
            Object::View(view) => view.columns.iter().position(|(own, _)| own == name),
            _ => self.schema().catalog.rows_of(object).and_then(|table| table.position(name)),
        };
        position.ok_or_else(|| {
            error!(UNDEFINED_COLUMN, "column \"{name}\" of relation \"{}\" does not exist", object.name())
        })
    }

    fn grant_on(&self, object: &Object, grant: &Grant, grantees: &[ObjectId]) -> Result<()> {
        let (kind, mut access) = (Securable::of(object), self.locked_access(object.id())?);
        let mut is_partial = false;
        for (name, columns) in &grant.privileges {
            if !columns.is_empty() && kind != Securable::Table {
                bail!(INVALID_GRANT_OPERATION, "column privileges are only valid for relations");
            }
            let wanted = privilege_for(name, if columns.is_empty() { kind } else { Securable::Column })?;
            let positions = columns.iter().map(|name| self.column_of(object, &name.text).map(Some));
            for column in positions.chain(columns.is_empty().then_some(Ok(None))) {
                let column = column?;
                let (grantor, allowed) = self.as_actor(|actor| best_grantor(actor, &access, column, wanted));
                if allowed.is_empty() && self.as_actor(|actor| actor.privileges(object, column).is_empty()) {
                    return Err(object.denied());
                }
                is_partial |= allowed.is_empty() || (allowed != wanted && name.text != "all");
                let acl = match column {
                    Some(column) => access.columns.entry(column).or_default(),
                    None => access.acl.get_or_insert_with(|| kind.initial_acl(access.owner)),
                };
                apply(grant, acl, grantees, grantor, allowed);
                if grant.revoke && column.is_none() {
                    access.columns.values_mut().for_each(|acl| apply(grant, acl, grantees, grantor, allowed));
                }
            }
        }
        if is_partial {
            let (state, verb) = if grant.revoke { ("01006", "revoked") } else { ("01007", "granted") };
            self.notify(
                Severity::Warning,
                Error::new(
                    SqlState(state),
                    format!("not all privileges were {verb} for \"{}\"", object.name()),
                ),
            );
        }
        if drop_abandoned(&mut access) && !grant.cascade {
            return Err(error!(DEPENDENT_OBJECTS, "dependent privileges exist")
                .hint("Use CASCADE to revoke them too."));
        }
        self.put(Object::Access(Arc::new(access)));
        Ok(())
    }

    pub(super) fn grant_by_default(&self, grant: &Grant, roles: &[Name], schemas: &[Name]) -> Result<()> {
        let (kind, database, grantees) = (securable(grant.kind), self.database(), self.grantees(grant)?);
        if grant.privileges.iter().any(|(_, columns)| !columns.is_empty()) {
            bail!(INVALID_GRANT_OPERATION, "default privileges cannot be set for columns");
        }
        if kind == Securable::Schema && !schemas.is_empty() {
            bail!(INVALID_GRANT_OPERATION, "cannot use IN SCHEMA clause when using GRANT/REVOKE ON SCHEMAS");
        }
        let mut privileges = Privileges::NONE;
        for (name, _) in &grant.privileges {
            privileges = privileges | privilege_for(name, kind)?;
        }
        let mut owners = roles.iter().map(|name| self.role_id(name)).collect::<Result<Vec<_>>>()?;
        owners.extend(roles.is_empty().then(|| self.settings().identity.role));
        let mut places = schemas
            .iter()
            .map(|name| Ok(Some(self.schema_named(&name.text)?.id())))
            .collect::<Result<Vec<_>>>()?;
        places.extend(schemas.is_empty().then_some(None));
        for owner in owners {
            permit(self.as_actor(|actor| actor.inherits(owner)), "change default privileges")?;
            let mut role = self.locked_role(owner)?;
            for &schema in &places {
                let initial = if schema.is_some() { Acl::default() } else { kind.initial_acl(owner) };
                let is_this = |own: &mut DefaultGrants| {
                    (own.database, own.schema, own.kind) == (database, schema, kind)
                };
                let mut acl = role
                    .default_grants
                    .extract_if(.., is_this)
                    .next()
                    .map_or_else(|| initial.clone(), |own| own.acl);
                apply(grant, &mut acl, &grantees, owner, privileges);
                let is_initial =
                    acl.0.len() == initial.0.len() && acl.0.iter().all(|item| initial.0.contains(item));
                role.default_grants.extend((!is_initial).then_some(DefaultGrants {
                    database,
                    schema,
                    kind,
                    acl,
                }));
            }
            self.put_role(role);
        }
        Ok(())
    }

    /// The owner and grants of an object that is being created.
    pub fn first_access(&self, object: &Object) -> Access {
        let (catalog, kind) = (&self.schema().catalog, Securable::of(object));
        let owner = match object {
            Object::Sequence(sequence) if let Some((table, _)) = sequence.owner => catalog.owner(table),
            _ => self.settings().identity.role,
        };
        let defaults = |schema| {
            let mut all = catalog.role(owner).into_iter().flat_map(|role| &role.default_grants);
            all.find(|own| (own.database, own.schema, own.kind) == (self.database(), schema, kind))
        };
        let mut acl = defaults(None).map(|own| own.acl.clone());
        for item in defaults(Some(super::container(object))).into_iter().flat_map(|own| &own.acl.0) {
            acl.get_or_insert_with(|| kind.initial_acl(owner)).add(*item);
        }
        Access { acl, ..Access::new(object.id(), owner) }
    }
}
