//! How another thread stops a running statement.

use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

use crate::{Error, Result, bail, error};

const CLEAR: u8 = 0;
const DISMISS: u8 = 1;
const CANCEL: u8 = 2;
const TIMEOUT: u8 = 3;
const OUT_OF_MEMORY: u8 = 4;
const TERMINATE: u8 = 5;

/// One for each session. Every loop and wait that can run long polls it.
#[derive(Debug, Default)]
pub struct Interrupt {
    state: AtomicU8,
    parent: Option<Arc<Interrupt>>,
}

impl Interrupt {
    /// For a part of a statement. It fires when `parent` does, and can also be fired alone.
    pub fn under(parent: Arc<Self>) -> Arc<Self> {
        Arc::new(Self { state: CLEAR.into(), parent: Some(parent) })
    }

    /// Stops a part of a statement whose work is no longer wanted.
    pub fn dismiss(&self) {
        self.state.fetch_max(DISMISS, Relaxed);
    }

    /// What a dismissed part fails with. It never reaches a client.
    pub fn dismissal() -> Error {
        error!(QUERY_CANCELED, "this part of the statement is no longer needed")
    }

    pub fn is_dismissal(error: &Error) -> bool {
        let dismissal = Self::dismissal();
        error.state == dismissal.state && error.message == dismissal.message
    }

    pub fn cancel(&self) {
        self.state.fetch_max(CANCEL, Relaxed);
    }

    pub fn time_out(&self) {
        self.state.fetch_max(TIMEOUT, Relaxed);
    }

    pub fn run_out_of_memory(&self) {
        self.state.fetch_max(OUT_OF_MEMORY, Relaxed);
    }

    /// Ends the session: unlike the others, this is never cleared.
    pub fn terminate(&self) {
        self.state.store(TERMINATE, Relaxed);
    }

    /// Forgets a cancel that arrived between statements.
    #[inline]
    pub fn clear(&self) {
        let _ = self.state.fetch_update(Relaxed, Relaxed, |state| {
            matches!(state, CANCEL | TIMEOUT | OUT_OF_MEMORY).then_some(CLEAR)
        });
    }

    #[inline]
    pub fn check(&self) -> Result<()> {
        match self.state.load(Relaxed) {
            CLEAR => self.parent.as_deref().map_or(Ok(()), Self::check),
            DISMISS => Err(Self::dismissal()),
            CANCEL => bail!(QUERY_CANCELED, "canceling statement due to user request"),
            TIMEOUT => bail!(QUERY_CANCELED, "canceling statement due to statement timeout"),
            OUT_OF_MEMORY => {
                bail!(OUT_OF_MEMORY, "canceling statement because the server is running out of memory")
            }
            _ => bail!(ADMIN_SHUTDOWN, "terminating connection due to administrator command"),
        }
    }
}
