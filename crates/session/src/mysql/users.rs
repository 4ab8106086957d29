//! MySQL's accounts, which are roles, and its grants on whole databases.

use twill_catalog::{Object, Privileges, Role};
use twill_planner::{no_database, unknown_database};
use twill_syntax::ast::{AccessStatement, Grant, Name};
use twill_syntax::mysql_text::quoted_name;
use twill_types::{Error, Result, SqlState, Type, Value, bail, error};

use crate::session::State;
use crate::{Client, Completion, Severity};

const NAMED: [(&str, Privileges); 6] = [
    ("SELECT", Privileges::SELECT),
    ("INSERT", Privileges::INSERT),
    ("UPDATE", Privileges::UPDATE),
    ("DELETE", Privileges::DELETE),
    ("CREATE", Privileges::CREATE),
    ("REFERENCES", Privileges::REFERENCES),
];

fn listed(privileges: Privileges) -> String {
    // Only ALL gives this.
    if privileges.contains(
        Privileges::TRUNCATE
            | Privileges::SELECT
            | Privileges::INSERT
            | Privileges::UPDATE
            | Privileges::DELETE,
    ) {
        return "ALL PRIVILEGES".to_owned();
    }
    let names: Vec<_> =
        NAMED.iter().filter(|(_, own)| privileges.contains(*own)).map(|(name, _)| *name).collect();
    if names.is_empty() { "USAGE".to_owned() } else { names.join(", ") }
}

impl State {
    pub(super) fn change_users(&self, statements: &[AccessStatement], is_lenient: bool) -> Result<()> {
        for statement in statements {
            let Err(error) = self.run_access(statement) else { continue };
            match (error.state, statement) {
                (SqlState::UNDEFINED_OBJECT, AccessStatement::Grant { .. }) => return Err(error.number(1410)),
                (_, AccessStatement::Grant { .. }) => return Err(error),
                (SqlState::DUPLICATE_OBJECT, _) if is_lenient => {
                    self.notify(Severity::Notice, error.number(3163))
                }
                (SqlState::UNDEFINED_OBJECT, _) if is_lenient => {
                    self.notify(Severity::Notice, error.number(3162))
                }
                (SqlState::INSUFFICIENT_PRIVILEGE, _) => return Err(error.number(1227)),
                (
                    SqlState::DUPLICATE_OBJECT | SqlState::UNDEFINED_OBJECT | SqlState::DEPENDENT_OBJECTS,
                    _,
                ) => {
                    return Err(error.number(1396));
                }
                _ => return Err(error),
            }
        }
        Ok(())
    }

    pub(super) fn grant_widely(&self, grant: &Grant, database: Option<&str>) -> Result<()> {
        self.check_writable("GRANT")?;
        if !self.as_actor(|actor| actor.is_superuser()) {
            return Err(
                error!(INSUFFICIENT_PRIVILEGE, "only a superuser may grant on a whole database").number(1044)
            );
        }
        if grant.option {
            return Err(Error::unsupported("WITH GRANT OPTION on a whole database"));
        }
        let mut wanted = Privileges::NONE;
        for (name, columns) in &grant.privileges {
            if !columns.is_empty() {
                bail!(INVALID_GRANT_OPERATION, "a privilege on columns needs a table");
            }
            let all =
                NAMED.iter().fold(Privileges::TRUNCATE | Privileges::MAINTAIN, |sum, (_, own)| sum | *own);
            wanted = wanted | Privileges::named(&name.text).unwrap_or(all);
        }
        let find = |name: &str| {
            let (catalog, current) = (&self.schema().catalog, self.mysql.database.borrow());
            let name = if name.is_empty() { current.as_deref().ok_or_else(no_database)? } else { name };
            let schema =
                catalog.find(Object::DATABASES, name).and_then(|own| catalog.find(own.id(), "public"));
            schema.map(Object::id).ok_or_else(|| unknown_database(name))
        };
        let place = database.map(find).transpose()?;
        for name in &grant.grantees {
            let missing = if grant.revoke { 1141 } else { 1410 };
            let mut role = self.locked_role(self.role_id(name).map_err(|error| error.number(missing))?)?;
            let held = role.wide_grants.extract_if(.., |(own, _)| *own == place).next().map(|(_, held)| held);
            let now = match held {
                None if grant.revoke => {
                    return Err(error!(UNDEFINED_OBJECT, "user '{name}' has no such grant").number(1141));
                }
                Some(held) if grant.revoke => held - wanted,
                _ => held.unwrap_or(Privileges::NONE) | wanted,
            };
            role.wide_grants.extend((!now.is_empty()).then_some((place, now)));
            self.put_role(role);
        }
        Ok(())
    }

    pub(super) fn show_grants(&self, user: &Name, client: &mut dyn Client) -> Result<Completion> {
        let (id, catalog) = (self.role_id(user).map_err(|error| error.number(1141))?, &self.schema().catalog);
        let role: &Role = catalog.role(id).ok_or_else(|| Error::internal("the role is gone"))?;
        let database_around = |id| Some(quoted_name(catalog.get(catalog.database_around(id)?)?.name()));
        let line = |privileges: String, place: String, has_option: bool| {
            let option = if has_option { " WITH GRANT OPTION" } else { "" };
            vec![Value::text(format!(
                "GRANT {privileges} ON {place} TO {}@`%`{option}",
                quoted_name(&role.name)
            ))]
        };
        let is_superuser = role.has(twill_catalog::RoleAttribute::Superuser);
        let everywhere =
            role.wide_grants.iter().find(|(place, _)| place.is_none()).map_or(Privileges::NONE, |own| own.1);
        let mut rows = vec![line(
            listed(if is_superuser { twill_catalog::Securable::Table.privileges() } else { everywhere }),
            "*.*".to_owned(),
            is_superuser,
        )];
        for (place, privileges) in &role.wide_grants {
            rows.extend(
                place
                    .and_then(database_around)
                    .map(|name| line(listed(*privileges), format!("{name}.*"), false)),
            );
        }
        for access in catalog
            .dependents(id)
            .filter_map(|own| if let Object::Access(own) = own { Some(own) } else { None })
        {
            let Some((object, database)) = catalog.get(access.object).zip(database_around(access.object))
            else {
                continue;
            };
            let (place, is_other) =
                (format!("{database}.{}", quoted_name(object.name())), access.owner != id);
            let lists = access
                .acl
                .iter()
                .map(|acl| (None, acl))
                .chain(access.columns.iter().map(|(at, acl)| (Some(*at), acl)));
            for (column, acl) in lists.filter(|_| is_other && matches!(object.kind(), "table" | "view")) {
                let column = column.and_then(|at| match object {
                    Object::View(view) => Some(&view.columns.get(at)?.0),
                    _ => Some(&catalog.table(object.lock_id())?.columns.get(at)?.name),
                });
                let suffix = column.map_or(String::new(), |name| format!(" ({})", quoted_name(name)));
                for item in acl.0.iter().filter(|item| item.grantee == id) {
                    let privileges = listed(item.privileges).replace(',', &format!("{suffix},")) + &suffix;
                    rows.push(line(privileges, place.clone(), !item.grantable.is_empty()));
                }
            }
        }
        self.show_rows(&[(&format!("Grants for {}@%", role.name), Type::Text)], rows, client)
    }
}
