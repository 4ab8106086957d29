//! `pg_settings`.

use twill_types::Result;

use super::output::{Output, array, rows};
use super::scope::Scope;
use crate::settings::{self, Definition, Kind};

/// As the view gives it: a time in its unit, without the unit's name.
fn plain(definition: &Definition, value: &str) -> String {
    match definition.kind {
        Kind::Milliseconds => settings::parse_milliseconds(value).unwrap_or(0).to_string(),
        _ => value.to_owned(),
    }
}

fn type_of(definition: &Definition) -> &'static str {
    match definition.kind {
        Kind::Choice(_) => "enum",
        _ if matches!(definition.default, "on" | "off") => "bool",
        _ if definition.default.parse::<i64>().is_ok() => "integer",
        _ if definition.default.parse::<f64>().is_ok() => "real",
        _ => "string",
    }
}

impl Scope<'_> {
    pub fn settings(&self, out: &mut Output) -> Result<()> {
        let initial = self.state.initial_settings.borrow();
        let all = settings::definitions().map(|own| {
            (own, self.state.show(own.name).unwrap_or_default(), initial.get(own.name).unwrap_or(own.default))
        });
        rows!(out, (own, value, at_login) in all => {
            name: own.name,
            setting: plain(own, &value),
            unit: matches!(own.kind, Kind::Milliseconds).then_some("ms"),
            category: "Client Connection Defaults",
            short_desc: "",
            context: if matches!(own.kind, Kind::Fixed) { "internal" } else { "user" },
            vartype: type_of(own),
            source: if value == own.default { "default" } else if value == at_login { "client" } else { "session" },
            enumvals: if let Kind::Choice(choices) = own.kind { Some(array(choices)) } else { None },
            boot_val: plain(own, own.default),
            reset_val: plain(own, at_login),
            pending_restart: false,
        });
        Ok(())
    }
}
