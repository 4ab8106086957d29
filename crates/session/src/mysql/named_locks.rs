//! GET_LOCK and its kin. A name is the same lock in every database, and an empty transaction holds it.

use std::hash::BuildHasher;
use std::time::Duration;

use twill_txn::{Isolation, TableLock, Transaction};
use twill_types::{Result, SqlState, Value, error};

use crate::locks::ADVISORY_LOCKS;
use crate::session::State;

const MAX_NAME_CHARACTERS: usize = 64;

pub(super) struct NamedLock {
    _holder: Transaction,
    count: i64,
}

fn id_of(name: &str) -> u64 {
    (foldhash::quality::FixedState::default().hash_one(name) % ADVISORY_LOCKS) | ADVISORY_LOCKS
}

impl State {
    pub fn use_named_lock(&self, function: &str, arguments: &[Value]) -> Result<Option<i64>> {
        let name = match arguments.first() {
            None => return Ok(Some(self.mysql.named_locks.take().values().map(|lock| lock.count).sum())),
            Some(Value::Text(name)) if (1..=MAX_NAME_CHARACTERS).contains(&name.chars().count()) => {
                name.to_lowercase()
            }
            Some(other) => {
                let number = if other.is_null() || other.as_str().is_empty() { 3057 } else { 4163 };
                return Err(error!(
                    INVALID_NAME,
                    "a lock's name must have 1 to {MAX_NAME_CHARACTERS} characters"
                )
                .number(number));
            }
        };
        Ok(match (function, arguments) {
            (_, [_, seconds]) => Some(
                self.get_named_lock(name, if seconds.is_null() { 0.0 } else { seconds.as_float().round() })?
                    .into(),
            ),
            ("is_used_lock", _) => self.holder_of(&name),
            ("is_free_lock", _) => Some(self.holder_of(&name).is_none().into()),
            _ => {
                let mut locks = self.mysql.named_locks.borrow_mut();
                let Some(lock) = locks.get_mut(&name) else { return Ok(self.holder_of(&name).map(|_| 0)) };
                lock.count -= 1;
                if lock.count == 0 {
                    locks.remove(&name);
                }
                Some(1)
            }
        })
    }

    /// A negative time waits for ever.
    fn get_named_lock(&self, name: String, seconds: f64) -> Result<bool> {
        if let Some(lock) = self.mysql.named_locks.borrow_mut().get_mut(&name) {
            lock.count += 1;
            return Ok(true);
        }
        let holder = self.client.begin(Isolation::ReadCommitted);
        self.client.set_lock_timeout(Duration::try_from_secs_f64(seconds.min(u32::MAX.into())).ok());
        let outcome = holder.lock_table(id_of(&name), TableLock::Exclusive, seconds == 0.0);
        self.client.set_lock_timeout(self.settings.borrow().lock_timeout);
        let is_taken = outcome.or_else(|error| match error.state {
            SqlState::LOCK_NOT_AVAILABLE => Ok(false),
            // Unlike other deadlocks, it leaves the transaction open.
            SqlState::DEADLOCK_DETECTED => {
                Err(error!(OBJECT_IN_USE, "waiting for lock '{name}' would deadlock").number(3058))
            }
            _ => Err(error),
        })?;
        self.mysql
            .named_locks
            .borrow_mut()
            .extend(is_taken.then_some((name, NamedLock { _holder: holder, count: 1 })));
        Ok(is_taken)
    }

    /// The id of the session that has a lock.
    fn holder_of(&self, name: &str) -> Option<i64> {
        let (wanted, locks) = (Some((id_of(name), TableLock::Exclusive)), self.instance.transactions.locks());
        let client = locks.iter().find(|lock| lock.object == wanted && lock.is_granted)?.client;
        let sessions = self.instance.sessions();
        sessions.iter().find(|own| own.activity.lock_client.get() == Some(&client)).map(|own| own.id.into())
    }
}
