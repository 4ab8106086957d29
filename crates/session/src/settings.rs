//! SET and SHOW. A value that would change what statements mean in a way Twill lacks is refused.

use std::collections::BTreeMap;
use std::time::Duration;

use twill_planner::EngineChoice;
use twill_txn::Isolation;
use twill_types::{Encoding, Error, Result, Style, bail, error};

use crate::Severity;

pub(crate) const SERVER_VERSION: &str = concat!("18.0 (Twill ", env!("CARGO_PKG_VERSION"), ")");

pub(crate) const ISOLATION_LEVELS: [(&str, Isolation); 4] = [
    ("read committed", Isolation::ReadCommitted),
    ("read uncommitted", Isolation::ReadCommitted),
    ("repeatable read", Isolation::RepeatableRead),
    ("serializable", Isolation::Serializable),
];

#[derive(Clone, Copy)]
pub(crate) enum Kind {
    Fixed,
    Text,
    Bool,
    Milliseconds,
    Encoding,
    Choice(&'static [&'static str]),
    /// PostgreSQL has other values. These spellings, without punctuation, mean the one that Twill has.
    Only(&'static [&'static str]),
}

pub(crate) struct Definition {
    pub name: &'static str,
    pub default: &'static str,
    pub kind: Kind,
    /// Clients are told when it changes.
    pub reported: bool,
}

const fn setting(name: &'static str, default: &'static str, kind: Kind) -> Definition {
    Definition { name, default, kind, reported: false }
}

const fn reported(name: &'static str, default: &'static str, kind: Kind) -> Definition {
    Definition { name, default, kind, reported: true }
}

const C_LOCALE: Kind = Kind::Only(&["c", "cutf8", "posix"]);

pub(crate) const DEFINITIONS: &[Definition] = &[
    reported("application_name", "", Kind::Text),
    setting("array_nulls", "on", Kind::Only(&["on", "true"])),
    setting("block_size", "8192", Kind::Fixed),
    setting("bytea_output", "hex", Kind::Choice(&["escape", "hex"])),
    setting("check_function_bodies", "on", Kind::Bool),
    reported("client_encoding", "UTF8", Kind::Encoding),
    setting(
        "client_min_messages",
        "notice",
        Kind::Choice(&[
            "debug5", "debug4", "debug3", "debug2", "debug1", "debug", "log", "info", "notice", "warning",
            "error",
        ]),
    ),
    reported("DateStyle", "ISO, MDY", Kind::Text),
    setting("default_table_access_method", "heap", Kind::Only(&["heap"])),
    setting("default_tablespace", "", Kind::Only(&["", "pgdefault"])),
    setting("default_toast_compression", "pglz", Kind::Choice(&["pglz", "lz4"])),
    setting("default_transaction_deferrable", "off", Kind::Bool),
    setting(
        "default_transaction_isolation",
        "read committed",
        Kind::Choice(&["read uncommitted", "read committed", "repeatable read", "serializable"]),
    ),
    reported("default_transaction_read_only", "off", Kind::Bool),
    setting("default_with_oids", "off", Kind::Only(&["off", "false"])),
    setting("engine", "auto", Kind::Choice(&["auto", "row", "column"])),
    setting("escape_string_warning", "on", Kind::Bool),
    setting("extra_float_digits", "1", Kind::Text),
    setting("idle_in_transaction_session_timeout", "0", Kind::Milliseconds),
    setting("idle_session_timeout", "0", Kind::Milliseconds),
    reported("in_hot_standby", "off", Kind::Fixed),
    reported("integer_datetimes", "on", Kind::Fixed),
    reported(
        "IntervalStyle",
        "postgres",
        Kind::Choice(&["postgres", "postgres_verbose", "sql_standard", "iso_8601"]),
    ),
    reported("is_superuser", "on", Kind::Fixed),
    setting("jit", "on", Kind::Bool),
    setting("lc_messages", "C", C_LOCALE),
    setting("lc_monetary", "C", C_LOCALE),
    setting("lc_numeric", "C", C_LOCALE),
    setting("lc_time", "C", C_LOCALE),
    setting("lock_timeout", "0", Kind::Milliseconds),
    setting("max_connections", "", Kind::Fixed),
    setting("max_identifier_length", "63", Kind::Fixed),
    setting("max_index_keys", "32", Kind::Fixed),
    setting("max_prepared_transactions", "0", Kind::Fixed),
    setting("plan_cache_mode", "auto", Kind::Choice(&["auto", "force_generic_plan", "force_custom_plan"])),
    setting("quote_all_identifiers", "off", Kind::Only(&["off", "false"])),
    setting("password_encryption", "scram-sha-256", Kind::Only(&["scramsha256"])),
    setting("role", "none", Kind::Fixed),
    setting("row_security", "on", Kind::Bool),
    reported("search_path", "\"$user\", public", Kind::Text),
    reported("server_encoding", "UTF8", Kind::Fixed),
    reported("server_version", SERVER_VERSION, Kind::Fixed),
    setting("server_version_num", "180000", Kind::Fixed),
    setting("session_replication_role", "origin", Kind::Choice(&["origin", "replica", "local"])),
    reported("session_authorization", "", Kind::Fixed),
    reported("standard_conforming_strings", "on", Kind::Only(&["on", "true"])),
    setting("statement_timeout", "0", Kind::Milliseconds),
    setting("synchronize_seqscans", "on", Kind::Bool),
    setting(
        "synchronous_commit",
        "on",
        Kind::Choice(&["on", "off", "local", "remote_write", "remote_apply"]),
    ),
    reported("TimeZone", "UTC", Kind::Text),
    setting("transaction_timeout", "0", Kind::Milliseconds),
    setting("xmloption", "content", Kind::Choice(&["content", "document"])),
];

/// Those that nothing in Twill reads. They tune PostgreSQL's planner, heap or log, or state a fact.
static INERT: std::sync::LazyLock<Vec<Definition>> = std::sync::LazyLock::new(|| {
    let words = include_str!("inert_settings.txt").lines().filter(|line| !line.starts_with('#'));
    let entry = |word: &'static str| match word.split_once('=').expect("a setting has a value") {
        (name, value) if let Some(name) = name.strip_suffix('!') => setting(name, value, Kind::Fixed),
        (name, value @ ("on" | "off")) => setting(name, value, Kind::Bool),
        (name, value) => setting(name, value, Kind::Text),
    };
    words.flat_map(str::split_whitespace).map(entry).collect()
});

const TIME_UNITS: [(&str, f64); 6] =
    [("d", 86_400_000.0), ("h", 3_600_000.0), ("min", 60_000.0), ("s", 1000.0), ("ms", 1.0), ("us", 0.001)];

/// One version of a session's settings, with those that statements use already parsed.
#[derive(Clone)]
pub(crate) struct Settings {
    /// By name in lower case.
    changed: BTreeMap<String, String>,
    pub identity: crate::access::Identity,
    pub row_security: bool,
    pub encoding: Encoding,
    pub style: Style,
    pub search_path: Vec<String>,
    pub engine: EngineChoice,
    pub isolation: &'static str,
    pub read_only: bool,
    pub deferrable: bool,
    /// Foreign keys are not enforced.
    pub is_replica: bool,
    pub statement_timeout: Option<Duration>,
    pub lock_timeout: Option<Duration>,
    pub idle_timeout: Option<Duration>,
    pub idle_in_transaction_timeout: Option<Duration>,
    pub transaction_timeout: Option<Duration>,
    pub least_notice: Option<Severity>,
}

pub(crate) fn definitions() -> impl Iterator<Item = &'static Definition> {
    DEFINITIONS.iter().chain(INERT.iter())
}

pub(crate) fn definition(name: &str) -> Option<&'static Definition> {
    definitions().find(|definition| definition.name.eq_ignore_ascii_case(name))
}

/// Only a superuser may switch foreign keys off.
pub(crate) fn check_may_set(actor: twill_catalog::Actor, name: &str) -> Result<()> {
    if name.eq_ignore_ascii_case("session_replication_role") && !actor.is_superuser() {
        bail!(INSUFFICIENT_PRIVILEGE, "permission denied to set parameter \"{name}\"");
    }
    Ok(())
}

pub(crate) fn unknown(name: &str) -> Error {
    error!(UNDEFINED_OBJECT, "unrecognized configuration parameter \"{name}\"")
}

pub(crate) fn invalid(name: &str, value: &str) -> Error {
    error!(INVALID_PARAMETER_VALUE, "invalid value for parameter \"{name}\": \"{value}\"")
}

pub(crate) fn parse_bool(name: &str, value: &str) -> Result<bool> {
    let parsed = twill_types::text::parse(value, twill_types::Type::Bool, &Style::DEFAULT);
    parsed
        .map(|value| value.is_true())
        .map_err(|_| error!(INVALID_PARAMETER_VALUE, "parameter \"{name}\" requires a Boolean value"))
}

pub(crate) fn on_or_off(value: bool) -> &'static str {
    if value { "on" } else { "off" }
}

pub(crate) fn parse_milliseconds(value: &str) -> Option<u64> {
    let (number, unit) =
        value.trim().split_at(value.trim().find(char::is_alphabetic).unwrap_or(value.trim().len()));
    let scale = if unit.is_empty() { 1.0 } else { TIME_UNITS.iter().find(|(known, _)| *known == unit)?.1 };
    let milliseconds = (number.trim().parse::<f64>().ok()? * scale).round();
    (0.0..=f64::from(i32::MAX)).contains(&milliseconds).then_some(milliseconds as u64)
}

/// Checks a value, and spells it as SHOW does.
fn canonical(definition: &Definition, value: &str) -> Result<String> {
    let name = definition.name;
    let unsupported = || Error::unsupported(format!("{name} = \"{value}\""));
    Ok(match definition.kind {
        Kind::Fixed => bail!(CANNOT_CHANGE_SETTING, "parameter \"{name}\" cannot be changed"),
        Kind::Text => value.to_owned(),
        Kind::Encoding if Encoding::named(value)? == Encoding::UTF8 => "UTF8".to_owned(),
        Kind::Encoding => value.to_uppercase().replace("WINDOWS", "WIN").replace('-', ""),
        Kind::Bool => on_or_off(parse_bool(name, value)?).to_owned(),
        Kind::Milliseconds => match parse_milliseconds(value).ok_or_else(|| invalid(name, value))? {
            0 => "0".to_owned(),
            count => {
                let (unit, scale) = TIME_UNITS
                    .iter()
                    .find(|(_, scale)| count.is_multiple_of(*scale as u64))
                    .expect("milliseconds divide it");
                format!("{}{unit}", count / *scale as u64)
            }
        },
        Kind::Choice(choices) => match choices.iter().find(|choice| choice.eq_ignore_ascii_case(value)) {
            Some(choice) => (*choice).to_owned(),
            None => {
                return Err(invalid(name, value).hint(format!("Available values: {}.", choices.join(", "))));
            }
        },
        Kind::Only(spellings) => {
            let plain: String = value.chars().filter(char::is_ascii_alphanumeric).collect();
            spellings
                .iter()
                .any(|known| known.eq_ignore_ascii_case(&plain))
                .then(|| definition.default.to_owned())
                .ok_or_else(unsupported)?
        }
    })
}

/// Splits `a, "B c"` into names.
fn parse_names(list: &str) -> Vec<String> {
    let mut quoted = false;
    let items = list.split(|character| {
        quoted ^= character == '"';
        character == ',' && !quoted
    });
    let name = |item: &str| match item.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        Some(inner) => inner.replace("\"\"", "\""),
        None => item.to_ascii_lowercase(),
    };
    items.map(str::trim).map(name).collect()
}

impl Settings {
    pub fn new(user: &str) -> Self {
        Self {
            changed: BTreeMap::new(),
            identity: crate::access::Identity::default(),
            row_security: true,
            encoding: Encoding::UTF8,
            style: Style::DEFAULT,
            search_path: vec![user.to_owned(), "public".to_owned()],
            engine: EngineChoice::Auto,
            isolation: ISOLATION_LEVELS[0].0,
            read_only: false,
            deferrable: false,
            is_replica: false,
            statement_timeout: None,
            lock_timeout: None,
            idle_timeout: None,
            idle_in_transaction_timeout: None,
            transaction_timeout: None,
            least_notice: Some(Severity::Notice),
        }
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.changed
            .get(&name.to_ascii_lowercase())
            .map(String::as_str)
            .or_else(|| Some(definition(name)?.default))
    }

    pub fn set(&mut self, name: &str, value: &str, user: &str) -> Result<()> {
        let key = name.to_ascii_lowercase();
        let value = match definition(name) {
            Some(definition) => canonical(definition, value)?,
            // PostgreSQL's planner switches are hints, and never change an answer.
            None if key.starts_with("enable_") => on_or_off(parse_bool(name, value)?).to_owned(),
            None if name.contains('.') => value.to_owned(),
            None => return Err(unknown(name)),
        };
        let value = crate::style::apply(&mut self.style, &key, value)?;
        let timeout = || parse_milliseconds(&value).filter(|count| *count > 0).map(Duration::from_millis);
        match (key.as_str(), value.as_str()) {
            ("search_path", list) => {
                self.search_path = parse_names(list)
                    .into_iter()
                    .filter(|name| !name.starts_with(twill_planner::TEMPORARY_PREFIX))
                    .map(|name| if name == "$user" { user.to_owned() } else { name })
                    .collect();
            }
            ("client_encoding", name) => self.encoding = Encoding::named(name)?,
            ("row_security", value) => self.row_security = value == "on",
            ("engine", "row") => self.engine = EngineChoice::Row,
            ("engine", "column") => self.engine = EngineChoice::Column,
            ("engine", _) => self.engine = EngineChoice::Auto,
            ("default_transaction_isolation", level) => self.isolation = isolation_named(level)?.0,
            ("default_transaction_read_only", value) => self.read_only = value == "on",
            ("default_transaction_deferrable", value) => self.deferrable = value == "on",
            ("session_replication_role", role) => self.is_replica = role == "replica",
            ("statement_timeout", _) => self.statement_timeout = timeout(),
            ("lock_timeout", _) => self.lock_timeout = timeout(),
            ("idle_session_timeout", _) => self.idle_timeout = timeout(),
            ("idle_in_transaction_session_timeout", _) => self.idle_in_transaction_timeout = timeout(),
            ("transaction_timeout", _) => self.transaction_timeout = timeout(),
            ("client_min_messages", "error") => self.least_notice = None,
            ("client_min_messages", "warning") => self.least_notice = Some(Severity::Warning),
            ("client_min_messages", _) => self.least_notice = Some(Severity::Notice),
            _ => {}
        }
        self.changed.insert(key, value);
        Ok(())
    }

    /// For the settings that SET cannot change by itself.
    pub fn record(&mut self, name: &str, value: &str) {
        self.changed.insert(name.to_owned(), value.to_owned());
    }

    pub fn has_values_of(&self, other: &Self) -> bool {
        self.changed == other.changed
    }

    /// Whether a plan made under the other settings is right under these.
    pub fn plans_alike(&self, other: &Self) -> bool {
        (self.identity, self.row_security) == (other.identity, other.row_security)
            && (&self.style, &self.search_path, self.engine)
                == (&other.style, &other.search_path, other.engine)
    }
}

pub(crate) fn isolation_named(name: &str) -> Result<(&'static str, Isolation)> {
    let found = ISOLATION_LEVELS.into_iter().find(|(known, _)| known.eq_ignore_ascii_case(name));
    found.ok_or_else(|| invalid("transaction_isolation", name))
}
