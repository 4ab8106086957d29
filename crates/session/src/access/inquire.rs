//! The `has_*_privilege` functions and their kin.

use twill_catalog::{Actor, Object, ObjectId, Privileges, Role, Securable};
use twill_functions::Host;
use twill_types::{Reg, Result, Value, bail, error};

use super::no_role;
use crate::session::State;

/// Each privilege in a list, and whether it asks for the option to pass it on.
fn listed(list: &str) -> impl Iterator<Item = (String, bool)> {
    list.split(',').map(|item| {
        let item = item.trim().to_ascii_lowercase();
        match item.strip_suffix(" with grant option").or(item.strip_suffix(" with admin option")) {
            Some(name) => (name.to_owned(), true),
            None => (item, false),
        }
    })
}

fn unrecognized<T>(name: &str) -> Result<T> {
    bail!(INVALID_PARAMETER_VALUE, "unrecognized privilege type: \"{name}\"")
}

impl State {
    fn role_given(&self, value: &Value) -> Result<ObjectId> {
        match value {
            Value::Text(name) if name == "public" => Ok(Role::PUBLIC),
            Value::Text(name) => {
                self.schema().catalog.role_named(name).map(|role| role.id).ok_or_else(|| no_role(name))
            }
            other => Ok(other.as_int() as ObjectId),
        }
    }

    /// The role comes first if it is given. NULL is the answer for a number that names nothing.
    pub fn inquire(&self, subject: &str, arguments: &[Value]) -> Result<Option<bool>> {
        if arguments.iter().any(Value::is_null) {
            return Ok(None);
        }
        let misused =
            || error!(UNDEFINED_FUNCTION, "no privilege function for a {subject} takes these arguments");
        // They arrive as text, in which digits are a number unless they are a role's name.
        let number =
            |text: &str| text.parse().ok().filter(|_| self.schema().catalog.role_named(text).is_none());
        let arguments: Vec<_> = arguments
            .iter()
            .map(|value| number(value.as_str()).map_or_else(|| value.clone(), Value::Int))
            .collect();
        let arguments = arguments.as_slice();
        let (list, rest) = match arguments {
            [_] if subject == "row security" => ("", arguments),
            [rest @ .., Value::Text(list)] if subject != "row security" => (list.as_str(), rest),
            _ => return Err(misused()),
        };
        let (role, target, column) = match (rest, subject == "column") {
            ([target], false) => (None, target, None),
            ([role, target], false) => (Some(role), target, None),
            ([target, column], true) => (None, target, Some(column)),
            ([role, target, column], true) => (Some(role), target, Some(column)),
            _ => return Err(misused()),
        };
        let role = role.map_or(Ok(self.settings().identity.role), |role| self.role_given(role))?;
        let schema = self.schema();
        let actor = Actor { catalog: &schema.catalog, database: self.database(), role };
        if subject == "role" {
            let other = self.role_given(target)?;
            let has = |(name, option): (String, bool)| match name.as_str() {
                "member" | "usage" | "set" if option => Ok(actor.administers(other)),
                "member" => Ok(actor.is_member(other)),
                "usage" => Ok(actor.inherits(other)),
                "set" => Ok(actor.may_become(other)),
                _ => unrecognized(&name),
            };
            return listed(list).try_fold(false, |any, item| Ok(any | has(item)?)).map(Some);
        }
        let kind = match subject {
            "database" => Securable::Database,
            "schema" => Securable::Schema,
            "sequence" => Securable::Sequence,
            "type" => Securable::Type,
            "column" | "any column" => Securable::Column,
            _ => Securable::Table,
        };
        let mut wanted = [Privileges::NONE; 2];
        for (name, option) in listed(list).filter(|_| subject != "row security") {
            let Some(privilege) = Privileges::named(&name).filter(|own| kind.privileges().contains(*own))
            else {
                return unrecognized(&name);
            };
            wanted[usize::from(option)] = wanted[usize::from(option)] | privilege;
        }
        // What the system computes is for everyone to read, and for no one else to change.
        let of_system =
            Some(actor.is_superuser() || wanted[0].intersects(Privileges::SELECT | Privileges::USAGE));
        let target = match target {
            Value::Text(name) if kind == Securable::Type => {
                &Value::Int(self.object_id(Reg::Type, name.trim_end_matches("[]"))?)
            }
            other => other,
        };
        let object = match (target, kind) {
            (Value::Text(name), Securable::Database) => self.database_named(name)?,
            (Value::Text(name), Securable::Schema)
                if self.with_binder(|binder| binder.namespace.is_reserved(name)) =>
            {
                return Ok(of_system);
            }
            (Value::Text(name), Securable::Schema) => self.schema_named(name)?,
            (Value::Text(name), _) => {
                let name = twill_syntax::parse_object_name(name, self.dialect())
                    .map_err(twill_types::Error::without_position)?;
                let found = self.with_binder(|binder| match binder.namespace.system_view(&name) {
                    Some(_) => Ok(None),
                    None => binder.namespace.relation(&name).cloned().map(Some),
                });
                let Some(found) = found.map_err(twill_types::Error::without_position)? else {
                    return Ok(of_system);
                };
                found
            }
            (id, _) => match schema.catalog.get(id.as_int() as ObjectId) {
                Some(object) => object.clone(),
                None if (1..crate::catalog_store::FIRST_USER_ID as i64).contains(&id.as_int()) => {
                    return Ok(of_system);
                }
                None => return Ok(None),
            },
        };
        if subject == "row security" {
            return Ok(Some(actor.is_under_policies(object.id())));
        }
        if kind == Securable::Sequence && Securable::of(&object) != kind {
            bail!(WRONG_OBJECT_TYPE, "\"{}\" is not a sequence", object.name());
        }
        let has = |column| {
            actor.privileges(&object, column).intersects(wanted[0])
                || actor.grantable(&object, column).intersects(wanted[1])
        };
        Ok(match column {
            Some(Value::Text(name)) => Some(has(Some(self.column_of(&object, name)?))),
            Some(number) => self.column_numbered(&object, number.as_int()).map(|column| has(Some(column))),
            None => {
                let access = schema.catalog.access(object.id()).filter(|_| subject == "any column");
                Some(
                    has(None)
                        || access
                            .is_some_and(|access| access.columns.keys().any(|column| has(Some(*column)))),
                )
            }
        })
    }

    fn column_numbered(&self, object: &Object, number: i64) -> Option<usize> {
        let position = usize::try_from(number).ok()?.checked_sub(1)?;
        let exists = match object {
            Object::View(view) => position < view.columns.len(),
            _ => !self.schema().catalog.rows_of(object)?.columns.get(position)?.dropped,
        };
        exists.then_some(position)
    }

    /// An identity column's sequence needs no privilege from those who may write the table.
    pub fn require_next_value(&self, sequence: &twill_catalog::Sequence) -> Result<()> {
        let is_implied = |actor: Actor| {
            actor.is_superuser()
                || sequence.owner.is_some_and(|(table, position)| {
                    actor.catalog.get(table).is_some_and(|object| {
                        object.as_table().is_some_and(|table| table.columns[position].identity.is_some())
                            && actor.may_on_columns(Privileges::INSERT | Privileges::UPDATE, object, &[])
                    })
                })
        };
        if self.as_actor(is_implied) {
            Ok(())
        } else {
            self.require(Privileges::USAGE | Privileges::UPDATE, sequence.id)
        }
    }
}
