//! Stops statements that pass their `statement_timeout`, or would run the machine out of memory.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use twill_types::datetime;

use crate::Instance;
use crate::instance::SessionHandle;

const TICK: Duration = Duration::from_millis(20);

pub(crate) fn start(instance: &Arc<Instance>, ceiling_bytes: usize) {
    let weak = Arc::downgrade(instance);
    std::thread::spawn(move || {
        let mut peak_bytes = ceiling_bytes;
        while let Some(sessions) = weak.upgrade().map(|instance| instance.sessions()) {
            let now = datetime::now();
            let is_late = |session: &&Arc<SessionHandle>| (1..=now).contains(&session.deadline.load(Relaxed));
            sessions.iter().filter(is_late).for_each(|session| session.interrupt.time_out());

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
