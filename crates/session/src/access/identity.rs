//! Who a session is: logging in, SET ROLE and SET SESSION AUTHORIZATION.
//!
//! The identity is part of the settings, so it follows transactions and savepoints as they do.

use twill_catalog::{Actor, Catalog, ObjectId, Privileges, RoleAttribute};
use twill_types::{Result, bail, error};

use super::permit;
use crate::Instance;
use crate::instance::SessionHandle;
use crate::session::State;
use crate::settings::Settings;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Identity {
    /// The role that gave its password, the `session_user`, and the `current_user`.
    pub login: ObjectId,
    pub session: ObjectId,
    pub role: ObjectId,
    has_set_role: bool,
}

impl Identity {
    pub fn is_setting(name: &str) -> bool {
        matches!(name, "role" | "session_authorization")
    }

    pub fn includes(self, role: ObjectId) -> bool {
        [self.login, self.session, self.role].contains(&role)
    }

    /// After a change of one of its two settings. `None` resets it.
    fn changed(self, actor: Actor, setting: &str, value: Option<&str>) -> Result<Self> {
        let find = |name: &str| {
            let role = actor.catalog.role_named(name).map(|role| role.id);
            role.ok_or_else(|| error!(INVALID_PARAMETER_VALUE, "role \"{name}\" does not exist"))
        };
        if setting == "role" {
            let Some(name) = value.filter(|name| *name != "none") else {
                return Ok(Self { role: self.session, has_set_role: false, ..self });
            };
            let role = find(name)?;
            permit(
                Actor { role: self.session, ..actor }.may_become(role),
                format_args!("set role \"{name}\""),
            )?;
            return Ok(Self { role, has_set_role: true, ..self });
        }
        let session = value.map_or(Ok(self.login), find)?;
        permit(
            session == self.login || Actor { role: self.login, ..actor }.is_superuser(),
            "set session authorization",
        )?;
        Ok(Self { session, role: session, has_set_role: false, ..self })
    }
}

impl Settings {
    /// Also brings up to date what follows from the identity.
    pub fn assume(&mut self, identity: Identity, catalog: &Catalog) -> Result<()> {
        self.identity = identity;
        let is_superuser = catalog.role(identity.role).is_some_and(|role| role.has(RoleAttribute::Superuser));
        self.record("is_superuser", crate::settings::on_or_off(is_superuser));
        self.record("session_authorization", catalog.role_name(identity.session));
        self.record("role", if identity.has_set_role { catalog.role_name(identity.role) } else { "none" });
        let path = self.get("search_path").unwrap_or_default().to_owned();
        self.set("search_path", &path, catalog.role_name(identity.role))
    }
}

/// Decides whether a session that has given its password may start, and with which settings.
pub(crate) fn login_settings(
    instance: &Instance,
    handle: &SessionHandle,
    user: &str,
    options: &[(String, String)],
) -> Result<Settings> {
    let catalog = &instance.catalog().0;
    let role = catalog.role(handle.activity.role).filter(|role| role.has(RoleAttribute::Login));
    let role =
        role.ok_or_else(|| error!(INVALID_AUTHORIZATION, "role \"{user}\" is not permitted to log in"))?;
    let (actor, access) =
        (Actor { catalog, database: handle.database(), role: role.id }, catalog.access(handle.database()));
    if !actor.is_superuser() {
        let sessions = instance.sessions();
        let exceeds = |limit: Option<u32>, counts: &dyn Fn(&SessionHandle) -> bool| {
            limit.is_some_and(|limit| sessions.iter().filter(|other| counts(other)).count() > limit as usize)
        };
        if exceeds(role.connection_limit, &|other| other.activity.role == role.id) {
            bail!(TOO_MANY_CONNECTIONS, "too many connections for role \"{user}\"");
        }
        if let Some(database) = catalog.get(handle.database()) {
            actor.require(Privileges::CONNECT, database)?;
            if exceeds(access.and_then(|own| own.connection_limit), &|other| {
                other.database() == handle.database()
            }) {
                bail!(TOO_MANY_CONNECTIONS, "too many connections for database \"{}\"", database.name());
            }
        }
    }
    let own = |database| {
        role.settings.iter().filter(move |own| own.database == database).map(|own| (&own.name, &own.value))
    };
    let of_database =
        access.into_iter().flat_map(|access| &access.settings).map(|(name, value)| (name, value));
    options.iter().try_for_each(|(name, _)| crate::settings::check_may_set(actor, name))?;
    let given = options.iter().map(|(name, value)| (name, value));
    let mut settings = Settings::new(user);
    let mut identity = Identity { login: role.id, session: role.id, role: role.id, has_set_role: false };
    for (name, value) in of_database.chain(own(None)).chain(own(Some(handle.database()))).chain(given) {
        match name.to_ascii_lowercase() {
            name if Identity::is_setting(&name) => identity = identity.changed(actor, &name, Some(value))?,
            _ => settings.set(name, value, user)?,
        }
    }
    settings.assume(identity, catalog).map(|()| settings)
}

impl State {
    pub fn change_role(&self, setting: &str, value: Option<&str>, local: bool) -> Result<()> {
        let now = self.settings().identity;
        let (identity, schema) = (self.as_actor(|actor| now.changed(actor, setting, value))?, self.schema());
        self.change_settings(local, &|settings| settings.assume(identity, &schema.catalog))
    }

    pub fn current_user(&self) -> String {
        self.as_actor(|actor| actor.catalog.role_name(actor.role).to_owned())
    }
}
