//! Stops statements that pass their `statement_timeout`, or would run the machine out of memory.
//! Ends sessions that pass an idle or transaction timeout.

use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use twill_types::{Error, datetime, error};

use crate::Instance;
use crate::instance::SessionHandle;

const TICK: Duration = Duration::from_millis(20);

/// When a session must end, as `timestamptz` values, or 0.
#[derive(Default)]
pub(crate) struct Deadlines {
    idle: AtomicI64,
    idle_in_transaction: AtomicI64,
    transaction: AtomicI64,
    /// Why it was ended, if that was for one of these.
    pub passed: OnceLock<Error>,
}

fn after(timeout: Option<Duration>) -> i64 {
    timeout.map_or(0, |timeout| datetime::now() + timeout.as_micros() as i64)
}

impl Deadlines {
    pub fn start_idling(&self, in_transaction: bool, timeout: Option<Duration>) {
        if in_transaction { &self.idle_in_transaction } else { &self.idle }.store(after(timeout), Relaxed);
    }

    pub fn end_idling(&self) {
        self.idle.store(0, Relaxed);
        self.idle_in_transaction.store(0, Relaxed);
    }

    pub fn limit_transaction(&self, timeout: Option<Duration>) {
        self.transaction.store(after(timeout), Relaxed);
    }

    pub fn end_transaction(&self) {
        self.transaction.store(0, Relaxed);
    }

    fn overdue(&self, now: i64) -> Option<Error> {
        let is_late = |deadline: &AtomicI64| (1..=now).contains(&deadline.load(Relaxed));
        Some(match () {
            () if is_late(&self.transaction) => {
                error!(TRANSACTION_TIMEOUT, "terminating connection due to transaction timeout")
            }
            () if is_late(&self.idle_in_transaction) => error!(
                IDLE_IN_TRANSACTION_TIMEOUT,
                "terminating connection due to idle-in-transaction timeout"
            ),
            () if is_late(&self.idle) => {
                error!(IDLE_SESSION_TIMEOUT, "terminating connection due to idle-session timeout")
            }
            () => return None,
        })
    }
}

pub(crate) fn start(instance: &Arc<Instance>, ceiling_bytes: usize) {
    let weak = Arc::downgrade(instance);
    std::thread::spawn(move || {
        let mut peak_bytes = ceiling_bytes;
        while let Some(sessions) = weak.upgrade().map(|instance| instance.sessions()) {
            let now = datetime::now();
            let is_late = |session: &&Arc<SessionHandle>| (1..=now).contains(&session.deadline.load(Relaxed));
            sessions.iter().filter(is_late).for_each(|session| session.interrupt.time_out());

            for session in &sessions {
                if session
                    .deadlines
                    .overdue(now)
                    .is_some_and(|error| session.deadlines.passed.set(error).is_ok())
                {
                    session.terminate();
                }
            }
            // Memory is not counted by statement, and the one that has run longest is the likeliest holder.
            let since = |session: &&Arc<SessionHandle>| session.running_since.load(Relaxed);
            let is_long =
                |session: &&Arc<SessionHandle>| (1..now - TICK.as_micros() as i64).contains(&since(session));
            if let Some(oldest) = sessions.iter().filter(is_long).min_by_key(since)
                && let Some(bytes) = resident_bytes()
            {
                // Freed memory is slow to leave the process, so only growth counts.
                if bytes > peak_bytes {
                    oldest.interrupt.run_out_of_memory();
                }
                peak_bytes = bytes.max(ceiling_bytes);
            }
            drop(sessions);
            std::thread::sleep(TICK);
        }
    });
}

/// `None` where the system does not say.
fn resident_bytes() -> Option<usize> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let kilobytes =
        status.lines().find_map(|line| line.strip_prefix("RssAnon:"))?.split_whitespace().next()?;
    kilobytes.parse::<usize>().ok().map(|kilobytes| kilobytes << 10)
}
