//! The store's two threads, which serve all shards. One collects old versions every few milliseconds.
//! The other makes checkpoints and log files at a low priority.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

use twill_types::{Error, Result};

use crate::Store;
use crate::shard::Shard;

const BUSY_COLLECTOR_PAUSE: Duration = Duration::from_millis(10);
const IDLE_PAUSE: Duration = Duration::from_millis(100);
const CHECKPOINT_INTERVAL: Duration = Duration::from_secs(300);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(5);

impl Store {
    pub(crate) fn start_background(self: &Arc<Self>) -> Result<()> {
        self.spawn("collector", 0, |store| {
            if store.collector.lock().run(&store.pool, false) { BUSY_COLLECTOR_PAUSE } else { IDLE_PAUSE }
        })?;
        let mut last = Instant::now();
        self.spawn("checkpointer", 5, move |store| {
            let unsaved_bytes: u64 = store.shards.iter().map(|shard| shard.unsaved_bytes.load(Relaxed)).sum();
            let is_due = unsaved_bytes >= store.options.checkpoint_bytes
                || store.pool.wants_checkpoint.load(Relaxed)
                || (last.elapsed() >= CHECKPOINT_INTERVAL && store.shards.iter().any(Shard::has_news));
            let result = if is_due { store.checkpoint().inspect(|()| last = Instant::now()) } else { Ok(()) };
            match result.and_then(|()| store.shards.iter().try_for_each(|shard| shard.log.prepare())) {
                Ok(()) => IDLE_PAUSE,
                Err(error) => {
                    eprintln!("twill: a checkpoint failed and will be tried again: {error}");
                    PAUSE_AFTER_FAILURE
                }
            }
        })
    }

    /// Calls `turn` until the store stops, pausing for as long as it says.
    fn spawn(
        self: &Arc<Self>,
        name: &str,
        niceness: i32,
        mut turn: impl FnMut(&Self) -> Duration + Send + 'static,
    ) -> Result<()> {
        let store = Arc::downgrade(self);
        let spawned = thread::Builder::new().name(name.into()).spawn(move || {
            lower_priority(niceness);
            let mut pause = BUSY_COLLECTOR_PAUSE;
            loop {
                thread::park_timeout(pause);
                let Some(store) = store.upgrade().filter(|store| !store.stopping.load(Relaxed)) else {
                    return;
                };
                pause = turn(&store);
            }
        });
        self.threads.lock().push(spawned.map_err(|error| Error::io(&self.folder, &error))?);
        Ok(())
    }

    /// Stops the threads, and makes a last checkpoint so that the next start replays nothing. The
    /// folder stays locked until the store is dropped.
    pub fn close(&self) -> Result<()> {
        self.stopping.store(true, Relaxed);
        for thread in std::mem::take(&mut *self.threads.lock()) {
            thread.thread().unpark();
            let _ = thread.join();
        }
        self.checkpoint()
    }
}

/// Elsewhere than on Linux, niceness belongs to the whole process.
fn lower_priority(niceness: i32) {
    if cfg!(target_os = "linux") {
        // SAFETY: the call takes and touches no memory.
        unsafe { libc::nice(niceness) };
    }
}
