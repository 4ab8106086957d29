//! How another thread stops a running statement.

use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

use crate::{Result, bail};

const CLEAR: u8 = 0;
const CANCEL: u8 = 1;
const TIMEOUT: u8 = 2;
const OUT_OF_MEMORY: u8 = 3;
const TERMINATE: u8 = 4;

/// One for each session. Every loop and wait that can run long polls it.
#[derive(Debug, Default)]
pub struct Interrupt(AtomicU8);

impl Interrupt {
    pub fn cancel(&self) {
        self.0.fetch_max(CANCEL, Relaxed);
    }

    pub fn time_out(&self) {
        self.0.fetch_max(TIMEOUT, Relaxed);
    }

    pub fn run_out_of_memory(&self) {
        self.0.fetch_max(OUT_OF_MEMORY, Relaxed);
    }

    /// Ends the session: unlike the others, this is never cleared.
    pub fn terminate(&self) {
        self.0.store(TERMINATE, Relaxed);
    }

    /// Forgets a cancel that arrived between statements.
    #[inline]
    pub fn clear(&self) {
        let _ = self.0.fetch_update(Relaxed, Relaxed, |state| {
            matches!(state, CANCEL | TIMEOUT | OUT_OF_MEMORY).then_some(CLEAR)
        });
    }

    #[inline]
    pub fn check(&self) -> Result<()> {
        match self.0.load(Relaxed) {
            CLEAR => Ok(()),
            CANCEL => bail!(QUERY_CANCELED, "canceling statement due to user request"),
            TIMEOUT => bail!(QUERY_CANCELED, "canceling statement due to statement timeout"),
            OUT_OF_MEMORY => {
                bail!(OUT_OF_MEMORY, "canceling statement because the server is running out of memory")
            }
            _ => bail!(ADMIN_SHUTDOWN, "terminating connection due to administrator command"),
        }
    }
}
