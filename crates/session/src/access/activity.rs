//! What each session is doing, as others may see it, and stopping it.

use std::net::SocketAddr;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI64, AtomicU8};

use parking_lot::Mutex;
use twill_catalog::{Actor, ObjectId, Role};
use twill_planner::SystemView;
use twill_types::Type::{self, Int4, Int8, Text};
use twill_types::{Result, Value, datetime, error};

use super::permit;
use crate::session::State;
use crate::{Severity, TransactionStatus};

const QUERY_BYTES: usize = 1024;

pub(crate) const SESSIONS: SystemView = SystemView::new(
    "sys",
    "sessions",
    &[
        ("database_id", Int8),
        ("database_name", Text),
        ("pid", Int4),
        ("role_id", Int8),
        ("role_name", Text),
        ("application_name", Text),
        ("client_address", Text),
        ("client_port", Int4),
        ("backend_start", Type::TIMESTAMPTZ),
        ("xact_start", Type::TIMESTAMPTZ),
        ("query_start", Type::TIMESTAMPTZ),
        ("state", Text),
        ("query", Text),
    ],
);

/// A statement costs it a copy into a buffer that it keeps, and a few stores.
pub(crate) struct Tracker {
    pub role: ObjectId,
    pub client: OnceLock<SocketAddr>,
    pub application: Mutex<String>,
    /// What its locks are held under.
    pub lock_client: OnceLock<u64>,
    /// The keys of its advisory locks by their ids, and some that it has given up.
    pub advisory_keys: Mutex<foldhash::HashMap<u64, twill_functions::AdvisoryKey>>,
    started: i64,
    /// The last statement and its start.
    query: Mutex<(String, i64)>,
    transaction_start: AtomicI64,
    status: AtomicU8,
}

impl Tracker {
    pub fn new(role: ObjectId) -> Self {
        Self {
            role,
            client: OnceLock::new(),
            application: Mutex::default(),
            lock_client: OnceLock::new(),
            advisory_keys: Mutex::default(),
            started: datetime::now(),
            query: Mutex::new((String::with_capacity(QUERY_BYTES), 0)),
            transaction_start: AtomicI64::new(0),
            status: AtomicU8::new(TransactionStatus::Idle as u8),
        }
    }

    #[inline]
    pub fn begin(&self, sql: &str, now: i64) {
        let (text, start) = &mut *self.query.lock();
        text.clear();
        text.push_str(Self::shown(sql));
        *start = now;
    }

    #[inline]
    pub fn shown(sql: &str) -> &str {
        &sql[..sql.floor_char_boundary(QUERY_BYTES)]
    }

    #[inline]
    pub fn settle(&self, status: TransactionStatus, transaction_start: i64) {
        self.status.store(status as u8, Relaxed);
        self.transaction_start.store(transaction_start, Relaxed);
    }
}

/// Cuts a text where it could go on to set a password. It may not parse, so this goes by words alone.
fn masked(sql: &str) -> String {
    let lower = sql.to_ascii_lowercase();
    let start = ["create", "alter", "set password"].iter().filter_map(|verb| lower.find(verb)).min();
    let end_of = |word: &str| start.and_then(|start| Some(start + lower[start..].find(word)? + word.len()));
    match ["password", "identified"].into_iter().filter_map(end_of).min() {
        Some(end) => format!("{} ********", &sql[..end]),
        None => sql.to_owned(),
    }
}

impl State {
    /// The rows of `sys.sessions`. From the address on, only a session's own role and the monitoring roles see them.
    pub fn activity_rows(&self) -> Vec<Vec<Value>> {
        let time = |time: i64| if time == 0 { Value::Null } else { Value::Int(time) };
        self.as_actor(|actor| {
            let row = |session: &std::sync::Arc<crate::instance::SessionHandle>| {
                let Tracker { role, client, application, started, query, transaction_start, status, .. } =
                    &session.activity;
                let running = session.running_since.load(Relaxed);
                let state = match status.load(Relaxed) {
                    _ if running != 0 => "active",
                    own if own == TransactionStatus::InBlock as u8 => "idle in transaction",
                    own if own == TransactionStatus::Failed as u8 => "idle in transaction (aborted)",
                    _ => "idle",
                };
                let (text, query_start) = query.lock().clone();
                let transaction_start =
                    Some(transaction_start.load(Relaxed)).filter(|start| *start != 0).unwrap_or(running);
                let mut row = vec![
                    Value::Int(session.database().cast_signed()),
                    actor.catalog.get(session.database()).map_or(Value::Null, |own| Value::text(own.name())),
                    Value::Int(session.id.into()),
                    Value::Int(role.cast_signed()),
                    Value::text(actor.catalog.role_name(*role)),
                    Value::text(application.lock().as_str()),
                    client.get().map_or(Value::Null, |client| Value::text(client.ip().to_string())),
                    client.get().map_or(Value::Null, |client| Value::Int(client.port().into())),
                    time(*started),
                    time(transaction_start),
                    time(query_start),
                    Value::text(state),
                    Value::text(masked(&text)),
                ];
                if !actor.inherits(*role) && !actor.inherits(Role::READ_ALL_STATS) {
                    row[6..12].fill(Value::Null);
                    row[12] = Value::text("<insufficient privilege>");
                }
                row
            };
            self.instance.sessions().iter().map(row).collect()
        })
    }

    pub fn signal_session(&self, id: i32, terminate: bool) -> Result<bool> {
        let Some(session) = self.instance.sessions().into_iter().find(|own| own.id == id.cast_unsigned())
        else {
            self.notify(Severity::Warning, error!(WARNING, "PID {id} is not a backend process"));
            return Ok(false);
        };
        let role = session.activity.role;
        let is_allowed = self.as_actor(|actor| {
            (actor.is_superuser() || !Actor { role, ..actor }.is_superuser())
                && (actor.inherits(role) || actor.inherits(Role::SIGNAL_BACKEND))
        });
        permit(is_allowed, if terminate { "terminate process" } else { "cancel query" })?;
        if terminate {
            session.terminate()
        } else {
            session.interrupt.cancel()
        }
        Ok(true)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn passwords_are_cut_off() {
        assert_eq!(super::masked("ALTER USER a PassWord 'x' LOGIN"), "ALTER USER a PassWord ********");
        assert_eq!(super::masked("SELECT password FROM t"), "SELECT password FROM t");
    }
}
