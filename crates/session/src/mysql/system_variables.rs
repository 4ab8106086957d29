//! System variables: their values, what may be assigned to each, and what that does.
//!
//! A global value is the default, and cannot be changed.

use std::collections::BTreeMap;
use std::sync::LazyLock;
use std::time::Duration;

use twill_syntax::ast::{IsolationLevel, TransactionModes};
use twill_types::{Decimal, Dialect, Error, Result, SqlMode, Type, Value, datetime, error};

use super::charset::{Charset, collation_named, collation_with_id};
use super::variables::integer;
use crate::session::State;
use crate::transaction::level_name;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Access {
    Fixed,
    Settable,
    Pinned,
}

struct Definition {
    access: Access,
    /// A flag is a `Bool`.
    default: Value,
}

static DEFINITIONS: LazyLock<BTreeMap<&str, Definition>> = LazyLock::new(|| {
    let lines = include_str!("system_variables.txt").lines().filter(|line| !line.starts_with('#'));
    let (mut all, mut access) = (BTreeMap::new(), Access::Fixed);
    for word in lines.flat_map(str::split_whitespace) {
        let Some((name, text)) = word.split_once('=') else {
            access = match word {
                "[settable]" => Access::Settable,
                "[pinned]" => Access::Pinned,
                _ => Access::Fixed,
            };
            continue;
        };
        let default = match (name, text) {
            ("version", _) => Value::text(super::VERSION),
            ("version_compile_machine", _) => Value::text(std::env::consts::ARCH),
            ("version_compile_os", _) => Value::text(std::env::consts::OS),
            ("sql_mode", _) => Value::text(mode_text(SqlMode::DEFAULT)),
            (_, "NULL") => Value::Null,
            (_, "ON" | "OFF") if !is_choice(name) => Value::Bool(text == "ON"),
            _ if let Ok(number) = text.parse() => Value::Int(number),
            _ if let Ok(number) = text.parse::<u64>() => Value::Decimal(Decimal::new(number.into(), 0)),
            _ => Value::text(text),
        };
        all.insert(name, Definition { access, default });
    }
    all
});

/// OFF is one of several words for these.
fn is_choice(name: &str) -> bool {
    name.contains("gtid") || matches!(name, "event_scheduler" | "session_track_transaction_info")
}

/// A checked assignment.
pub(super) struct Change {
    name: &'static str,
    value: Value,
    /// It was written with `@@` and no scope, which for a transaction's modes means only the next one.
    is_bare: bool,
}

/// Takes a name with its `@@`, and gives it without that and its scope.
fn find(written: &str) -> Result<(&'static str, &'static Definition, Option<&str>)> {
    let scoped = written[2..].split_once('.');
    let scoped = scoped
        .filter(|(scope, _)| matches!(*scope, "session" | "local" | "global" | "persist" | "persist_only"));
    let (scope, name) = scoped.map_or((None, &written[2..]), |(scope, name)| (Some(scope), name));
    let found = DEFINITIONS.get_key_value(name).map(|(name, definition)| (*name, definition, scope));
    found.ok_or_else(|| error!(UNDEFINED_OBJECT, "Unknown system variable '{name}'").number(1193))
}

fn is_global(scope: Option<&str>) -> bool {
    !matches!(scope, None | Some("session" | "local"))
}

fn wrong_value(name: &str, value: &str) -> Error {
    error!(INVALID_PARAMETER_VALUE, "Variable '{name}' can't be set to the value of '{value}'").number(1231)
}

fn mode_text(mode: SqlMode) -> String {
    let set = SqlMode::NAMED.iter().filter(|(_, flag)| mode.has(*flag));
    set.map(|(name, _)| *name).collect::<Vec<_>>().join(",")
}

fn parse_mode(text: &str) -> Result<SqlMode> {
    let words = text.split(',').map(str::trim).filter(|word| !word.is_empty());
    words.map(str::to_ascii_uppercase).try_fold(SqlMode::NONE, |mode, word| {
        let flags = match word.as_str() {
            "ANSI" => parse_mode("REAL_AS_FLOAT,PIPES_AS_CONCAT,ANSI_QUOTES,IGNORE_SPACE,ONLY_FULL_GROUP_BY")?,
            "TRADITIONAL" => parse_mode(
                "STRICT_TRANS_TABLES,STRICT_ALL_TABLES,NO_ZERO_IN_DATE,NO_ZERO_DATE,ERROR_FOR_DIVISION_BY_ZERO,\
                 NO_ENGINE_SUBSTITUTION",
            )?,
            "PAD_CHAR_TO_FULL_LENGTH" | "TIME_TRUNCATE_FRACTIONAL" | "ALLOW_INVALID_DATES" => {
                return Err(Error::unsupported(format_args!("the SQL mode {word}")));
            }
            _ => SqlMode::NAMED.iter().find(|(name, _)| *name == word).ok_or_else(|| wrong_value("sql_mode", &word))?.1,
        };
        Ok(mode.with(flags))
    })
}

fn parse_level(text: &str) -> Option<IsolationLevel> {
    use IsolationLevel::*;
    let levels = [ReadUncommitted, ReadCommitted, RepeatableRead, Serializable];
    let named =
        levels.into_iter().find(|level| level_name(*level).replace(' ', "-").eq_ignore_ascii_case(text));
    named.or_else(|| levels.get(text.parse::<usize>().ok()?).copied())
}

/// How MySQL spells a zone, and what the `timezone` setting takes for it.
fn parse_zone(text: &str) -> Option<(String, String)> {
    if text.eq_ignore_ascii_case("system") {
        return Some(("SYSTEM".to_owned(), "UTC".to_owned()));
    }
    let Some(offset) = text.strip_prefix(['+', '-']) else {
        let name = datetime::time_zone(text).ok()?.iana_name()?.to_owned();
        return Some((name.clone(), name));
    };
    let (hours, minutes) = offset.split_once(':')?;
    let (hours, minutes) = (hours.parse::<u8>().ok()?, minutes.parse::<u8>().ok()?);
    let is_valid = minutes < 60 && (hours < 14 || (hours, minutes, &text[..1]) == (14, 0, "+"));
    let spelled = format!("{}{hours:02}:{minutes:02}", &text[..1]);
    is_valid.then(|| (spelled.clone(), format!("INTERVAL '{spelled}'")))
}

impl State {
    /// A role's or a database's own settings stay, where MySQL has no variable for them.
    pub(super) fn start_variables(&self, collation: u16) -> Result<()> {
        self.change_settings(false, &|settings| {
            (settings.style, settings.search_path) = (twill_types::Style::DEFAULT, Vec::new());
            settings.set("search_path", "public", "")
        })?;
        for name in ["autocommit", "transaction_isolation", "innodb_lock_wait_timeout", "time_zone"] {
            self.apply_change(Change { name, value: DEFINITIONS[name].default.clone(), is_bare: false })?;
        }
        let collation = collation_with_id(collation);
        self.set_system_variable("@@names", collation.charset)?;
        self.set_system_variable("@@collation_connection", collation.name)
    }

    fn current_value(&self, name: &'static str, is_global: bool) -> Value {
        let count = |only_errors| self.mysql.diagnostics.borrow().last_count(only_errors).cast_signed();
        match name {
            "max_connections" => Value::Int(self.instance.max_sessions as i64),
            _ if is_global => DEFINITIONS[name].default.clone(),
            "last_insert_id" | "identity" => Value::Int(self.mysql.last_insert_id.get().cast_signed()),
            "pseudo_thread_id" => Value::Int(self.handle.id.into()),
            "warning_count" | "error_count" => Value::Int(count(name == "error_count")),
            "engine" => Value::text(self.settings().get(name).unwrap_or_default()),
            "transaction_read_only" => Value::Bool(self.settings().read_only),
            _ => self.mysql.system_variables.borrow().get(name).unwrap_or(&DEFINITIONS[name].default).clone(),
        }
    }

    pub(super) fn system_variable(&self, written: &str) -> Result<(Value, Type)> {
        let (name, _, scope) = find(written)?;
        Ok(match self.current_value(name, is_global(scope)) {
            Value::Bool(is_on) => integer(is_on.into()),
            Value::Int(number) => integer(number),
            number @ Value::Decimal(_) => (number, Type::NUMERIC),
            text => (text, Type::Text),
        })
    }

    /// The rows of SHOW VARIABLES.
    pub(super) fn listed_variables(&self, is_global: bool) -> Vec<(&'static str, String)> {
        let shown = |name| match self.current_value(name, is_global) {
            Value::Bool(is_on) => if is_on { "ON" } else { "OFF" }.to_owned(),
            Value::Int(number) => number.to_string(),
            Value::Decimal(number) => number.to_string(),
            Value::Text(text) => text.to_string(),
            _ => String::new(),
        };
        DEFINITIONS.keys().map(|name| (*name, shown(name))).collect()
    }

    pub(super) fn set_system_variable(&self, written: &str, value: &str) -> Result<()> {
        let mut changes = Vec::new();
        self.plan_change(written, Some((Value::text(value), Type::Text)), &mut changes)?;
        changes.into_iter().try_for_each(|change| self.apply_change(change))
    }

    /// Checks an assignment, and adds the changes that it stands for. `None` is DEFAULT.
    pub(super) fn plan_change(
        &self,
        written: &str,
        given: Option<(Value, Type)>,
        changes: &mut Vec<Change>,
    ) -> Result<()> {
        if let "@@names" | "@@character set" = written {
            let connection = given.clone().filter(|_| written == "@@names");
            self.plan_change("@@character_set_client", given.clone(), changes)?;
            self.plan_change("@@character_set_results", given, changes)?;
            return self.plan_change("@@character_set_connection", connection, changes);
        }
        let (name, definition, scope) = find(written)?;
        if is_global(scope) {
            return Err(Error::unsupported("SET GLOBAL"));
        }
        if definition.access == Access::Fixed {
            return Err(
                error!(CANNOT_CHANGE_SETTING, "Variable '{name}' is a read only variable").number(1238)
            );
        }
        let value =
            given.map_or_else(|| Ok(definition.default.clone()), |given| self.checked_value(name, given))?;
        if definition.access == Access::Pinned && value != definition.default {
            return Err(Error::unsupported(format_args!("another value for {name}")));
        }
        let partner = match name {
            "character_set_connection" => {
                Some(("collation_connection", Charset::named(value.as_str())?.collation.name))
            }
            "collation_connection" => {
                Some(("character_set_connection", collation_named(value.as_str())?.charset))
            }
            _ => None,
        };
        let partner = partner.map(|(name, text)| (name, Value::text(text)));
        let all = [(name, value)].into_iter().chain(partner);
        changes.extend(all.map(|(name, value)| Change { name, value, is_bare: scope.is_none() }));
        Ok(())
    }

    fn checked_value(&self, name: &'static str, (value, ty): (Value, Type)) -> Result<Value> {
        let wrong_type =
            || error!(DATATYPE_MISMATCH, "Incorrect argument type to variable '{name}'").number(1232);
        match value {
            Value::Null if name == "character_set_results" => return Ok(value),
            Value::Null => return Err(wrong_value(name, "NULL")),
            Value::Float(_) if name != "long_query_time" => return Err(wrong_type()),
            _ => {}
        }
        let text = self.as_text(&value, ty);
        // An unsigned number is held as a decimal.
        let value = text.parse().ok().filter(|_| ty == Type::UNSIGNED).map_or(value, Value::Int);
        let wrong = || wrong_value(name, &text);
        Ok(match (&DEFINITIONS[name].default, name) {
            (Value::Bool(_), _) => match text.to_ascii_lowercase().as_str() {
                "1" | "on" | "true" => Value::Bool(true),
                "0" | "off" | "false" => Value::Bool(false),
                _ => return Err(wrong()),
            },
            (Value::Int(_) | Value::Decimal(_), _) => match value {
                Value::Int(number) => Value::Int(number.max((name.ends_with("timeout")).into())),
                Value::Decimal(_) if name.ends_with("size") || name.ends_with("limit") => value,
                _ if name.ends_with("_len") && text.parse::<u64>().is_ok() => Value::Int(i64::MAX),
                _ if name == "long_query_time" && ty.is_number() => Value::text(&text),
                _ => return Err(wrong_type()),
            },
            (_, "sql_mode") if text == "0" => Value::text(""),
            (_, "sql_mode") => Value::text(mode_text(parse_mode(&text)?)),
            (_, "transaction_isolation") => Value::text(
                level_name(parse_level(&text).ok_or_else(wrong)?).replace(' ', "-").to_uppercase(),
            ),
            (_, "time_zone") => {
                let unknown = || {
                    error!(INVALID_PARAMETER_VALUE, "Unknown or incorrect time zone: '{text}'").number(1298)
                };
                Value::text(parse_zone(&text).ok_or_else(unknown)?.0)
            }
            (_, "engine") => Value::text(
                ["auto", "row", "column"]
                    .iter()
                    .find(|own| own.eq_ignore_ascii_case(&text))
                    .ok_or_else(wrong)?,
            ),
            _ if name.starts_with("character_set") => Value::text(Charset::named(&text)?.collation.charset),
            _ if name.contains("collation") => Value::text(collation_named(&text)?.name),
            (Value::Text(default), _) if default.eq_ignore_ascii_case(&text) => Value::Text(default.clone()),
            _ => Value::text(&text),
        })
    }

    pub(super) fn apply_change(&self, Change { name, value, is_bare }: Change) -> Result<()> {
        let mysql = &self.mysql;
        let set = |setting: &str, text: &str| {
            self.change_settings(false, &|settings| settings.set(setting, text, ""))
        };
        let (is_on, number) = (value.is_true(), if let Value::Int(number) = value { number } else { 0 });
        let text = if let Value::Text(text) = &value { text.as_str() } else { "" };
        let milliseconds = || number.saturating_mul(1000).min(i32::MAX.into()).to_string();
        match name {
            "autocommit" => {
                if is_on && !mysql.autocommit.get() {
                    self.commit()?;
                }
                mysql.autocommit.set(is_on);
            }
            "transaction_isolation" if is_bare => {
                return self
                    .set_next_modes(TransactionModes { isolation: parse_level(text), ..Default::default() });
            }
            "transaction_read_only" if is_bare => {
                return self
                    .set_next_modes(TransactionModes { read_only: Some(is_on), ..Default::default() });
            }
            "transaction_isolation" => set("default_transaction_isolation", &text.replace('-', " "))?,
            "transaction_read_only" => {
                set("default_transaction_read_only", crate::settings::on_or_off(is_on))?
            }
            "foreign_key_checks" => {
                set("session_replication_role", if is_on { "origin" } else { "replica" })?
            }
            "innodb_lock_wait_timeout" => set("lock_timeout", &milliseconds())?,
            "wait_timeout" => {
                set("idle_session_timeout", &milliseconds())?;
                set("idle_in_transaction_session_timeout", &milliseconds())?;
            }
            "max_execution_time" => {
                mysql
                    .query_timeout
                    .set((number > 0).then(|| Duration::from_millis(number.min(u32::MAX.into()) as u64)));
            }
            "time_zone" => set("timezone", &parse_zone(text).expect("it was checked").1)?,
            "engine" => set(name, text)?,
            "jit" => set(name, crate::settings::on_or_off(is_on))?,
            "sql_mode" => self.dialect.set(Dialect::Mysql(parse_mode(text)?)),
            "sql_select_limit" => {
                mysql.select_limit.set(matches!(value, Value::Int(_)).then_some(number.cast_unsigned()))
            }
            "sql_notes" => mysql.diagnostics.borrow_mut().drops_notes = !is_on,
            "last_insert_id" | "identity" => mysql.last_insert_id.set(number.cast_unsigned()),
            "character_set_client" => mysql.client_charset.set(Charset::named(text)?),
            "character_set_results" if value.is_null() => mysql.results_charset.set(Charset::default()),
            "character_set_results" => mysql.results_charset.set(Charset::named(text)?),
            _ => {}
        }
        // Pools set these between transactions, and no plan depends on them.
        let is_routine = name == "autocommit" || name.starts_with("transaction_");
        if !is_routine && self.current_value(name, false) != value {
            self.invalidate_plans();
        }
        mysql.system_variables.borrow_mut().insert(name, value);
        Ok(())
    }
}
