//! `sys.locks`: the table and advisory locks that sessions hold, and every lock that one waits for.

use foldhash::{HashMap, HashSet};
use twill_functions::AdvisoryKey;
use twill_planner::SystemView;
use twill_txn::{ListedLock, TableLock};
use twill_types::Type::{self, Bool, Int4, Int8, Text};
use twill_types::Value;

use crate::locks::{ROW_SHARE_LOCKS, SOLE_LOCKS};
use crate::session::State;

/// A session forgets the keys that it no longer holds each time that it has noted so many more.
const KEYS_BETWEEN_SWEEPS: usize = 1024;

pub(super) const LOCKS: SystemView = SystemView::new(
    "sys",
    "locks",
    &[
        ("pid", Int4),
        ("database_id", Int8),
        ("kind", Text),
        ("relation_id", Int8),
        ("relation_name", Text),
        ("advisory_key", Int8),
        ("advisory_parts", Int4),
        ("mode", Text),
        ("granted", Bool),
        ("blocked_by", Type::INT4_ARRAY),
    ],
);

/// PostgreSQL's name for a lock on a table, which the locks beside it may make a stronger one.
fn table_mode(mode: TableLock, has: impl Fn(u64, TableLock) -> bool) -> &'static str {
    let is_sole = has(SOLE_LOCKS, TableLock::Exclusive);
    match mode {
        TableLock::Read if has(ROW_SHARE_LOCKS, TableLock::Read) => "RowShareLock",
        TableLock::Read => "AccessShareLock",
        TableLock::Write if is_sole => "ShareUpdateExclusiveLock",
        TableLock::Write => "RowExclusiveLock",
        TableLock::Share if has(ROW_SHARE_LOCKS, TableLock::Exclusive) => "ExclusiveLock",
        TableLock::Share if is_sole => "ShareRowExclusiveLock",
        TableLock::Share => "ShareLock",
        TableLock::Exclusive => "AccessExclusiveLock",
    }
}

impl State {
    /// A lock's id is only a hash of its key.
    pub fn note_advisory_key(&self, id: u64, key: AdvisoryKey) {
        let mut keys = self.handle.activity.advisory_keys.lock();
        if keys.len() >= KEYS_BETWEEN_SWEEPS && keys.len() == keys.capacity() {
            let all = self.instance.transactions.locks();
            let held: HashSet<_> = all.iter().filter_map(|lock| Some(lock.object?.0)).collect();
            keys.retain(|id, _| held.contains(id));
            let room = keys.len().max(KEYS_BETWEEN_SWEEPS);
            keys.reserve(room);
        }
        keys.insert(id, key);
    }

    pub fn lock_rows(&self) -> Vec<Vec<Value>> {
        let (all, sessions, schema) =
            (self.instance.transactions.locks(), self.instance.sessions(), self.schema());
        let sessions: HashMap<_, _> =
            sessions.iter().filter_map(|own| Some((*own.activity.lock_client.get()?, own))).collect();
        let held: HashSet<_> =
            all.iter().filter_map(|own| own.object.map(|(id, mode)| (own.client, id, mode as u8))).collect();
        let row = |ListedLock { client, object, is_granted, blockers }: &ListedLock| {
            let session = sessions.get(client)?;
            let key = object.and_then(|(id, _)| session.activity.advisory_keys.lock().get(&id).copied());
            let (mut relation, mut advisory) = (None, [Value::Null, Value::Null]);
            let (kind, mode) = match (*object, key) {
                (None, _) => ("row", "ShareLock"),
                (Some((_, mode)), Some(key)) => {
                    advisory = match key {
                        AdvisoryKey::One(key) => [key, 1],
                        AdvisoryKey::Two(high, low) => {
                            [i64::from(high) << 32 | i64::from(low.cast_unsigned()), 2]
                        }
                    }
                    .map(Value::Int);
                    ("advisory", if mode == TableLock::Read { "ShareLock" } else { "ExclusiveLock" })
                }
                (Some((id, mode)), None) => {
                    // The locks that stand beside a table's show only while they are waited for.
                    let table = if *is_granted { id } else { id & (u64::from(u32::MAX)) };
                    relation = schema
                        .catalog
                        .get(table)
                        .filter(|own| matches!(own.kind(), "table" | "view" | "sequence"));
                    let has = |flag: u64, mode: TableLock| held.contains(&(*client, id | flag, mode as u8));
                    (
                        if relation.is_some() { "relation" } else { (!is_granted).then_some("object")? },
                        table_mode(mode, has),
                    )
                }
            };
            let blockers =
                blockers.iter().filter_map(|own| sessions.get(own)).map(|own| Value::Int(own.id.into()));
            let [key, parts] = advisory;
            Some(vec![
                Value::Int(session.id.into()),
                Value::Int(session.database().cast_signed()),
                Value::text(kind),
                relation.map_or(Value::Null, |own| Value::Int(own.id().cast_signed())),
                relation
                    .filter(|_| session.database() == self.database())
                    .map_or(Value::Null, |own| Value::text(own.name())),
                key,
                parts,
                Value::text(mode),
                Value::Bool(*is_granted),
                Value::array(blockers.collect()),
            ])
        };
        all.iter().filter_map(row).collect()
    }

    pub fn blocking_sessions(&self, session: &Value) -> Value {
        let waits = self.lock_rows().into_iter().find(|row| row[0] == *session && !row[8].is_true());
        waits.and_then(|mut row| row.pop()).unwrap_or_else(|| Value::array(Vec::new()))
    }
}
