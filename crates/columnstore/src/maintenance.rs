//! The background thread: restores saved copies, then runs the Transform, merges and starts saves.
//!
//! While no table has a copy it sleeps and holds nothing. Saves run on a thread of their own.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use twill_rowstore::FeedPosition;
use twill_types::Result;

use crate::manifest::{Frozen, Manifest};
use crate::store::{Claim, Shared};

const TICK: Duration = Duration::from_millis(50);
const TRANSFORM_INTERVAL: Duration = Duration::from_millis(250);
const TRANSFORM_BACKLOG_BYTES: u64 = 2 << 20;
/// Between saves when a copy has come or gone, and when only rows have changed.
const SHORT_SAVE_INTERVAL: Duration = Duration::from_secs(1);
const LONG_SAVE_INTERVAL: Duration = Duration::from_secs(30);

pub(crate) fn run(shared: &Arc<Shared>, manifest: Option<Manifest>) {
    let mut saver = Saver { shared, running: None, finished_at: Instant::now(), pinned: None };
    match manifest.filter(|manifest| !manifest.copies.is_empty()) {
        Some(manifest) => {
            saver.pinned = Some(FeedPosition::from_bytes(manifest.log_position));
            restore(shared, &manifest);
        }
        // A lost manifest may have left a pin behind.
        None => drop(shared.rows.pin_log(0, None)),
    }
    let mut transformed_at = Instant::now();
    while wait_for_tick(shared, saver.running.is_some()) {
        if transformed_at.elapsed() >= TRANSFORM_INTERVAL {
            shared.transform(&shared.counters.transform_runs_on_interval, |_| true);
            transformed_at = Instant::now();
        } else {
            let trigger = &shared.counters.transform_runs_on_size;
            shared.transform(trigger, |feed| feed.backlog_bytes() >= TRANSFORM_BACKLOG_BYTES);
        }
        for copy in shared.copies() {
            let rewrote_segments = copy.merge(shared.rows.oldest_snapshot());
            shared.counters.column_merges.fetch_add(rewrote_segments.into(), Relaxed);
        }
        shared.evict();
        saver.poll();
    }
    saver.finish();
    if shared.registry.lock().needs_saving {
        saver.start();
        saver.finish();
    }
    *shared.feed.lock() = None;
}

/// Returns false at shutdown.
fn wait_for_tick(shared: &Shared, is_saving: bool) -> bool {
    let mut registry = shared.registry.lock();
    shared.changed.wait_while(&mut registry, |registry| {
        registry.copies.is_empty() && !registry.needs_saving && !is_saving && !registry.is_closing
    });
    shared.changed.wait_while_for(&mut registry, |registry| !registry.is_closing, TICK);
    !registry.is_closing
}

fn restore(shared: &Shared, manifest: &Manifest) {
    /// Lets waiters go on even if restoring panics.
    struct Restoring<'a>(&'a Shared);
    impl Drop for Restoring<'_> {
        fn drop(&mut self) {
            self.0.registry.lock().is_restoring = false;
            self.0.changed.notify_all();
        }
    }
    let _restoring = Restoring(shared);
    let claims: Vec<_> = manifest.copies.iter().map(|saved| Claim(shared, saved.partition)).collect();
    let partitions = shared.rows.partitions();
    for (saved, _claim) in manifest.copies.iter().zip(claims) {
        let is_restored = partitions.contains(&saved.partition)
            && saved.through <= shared.rows.now()
            && match shared.rows.feed_at(0, FeedPosition::from_bytes(manifest.log_position)) {
                Ok(Some(feed)) => {
                    shared.folder.restore(saved).is_ok_and(|copy| shared.admit(&Arc::new(copy), feed))
                }
                _ => false,
            };
        shared.counters.column_restores.fetch_add(is_restored.into(), Relaxed);
        shared.registry.lock().needs_saving |= !is_restored;
    }
}

struct Saver<'a> {
    shared: &'a Arc<Shared>,
    /// The thread, and the position that its manifest needs kept.
    running: Option<(JoinHandle<Result<u64>>, Option<FeedPosition>)>,
    finished_at: Instant,
    pinned: Option<FeedPosition>,
}

impl Saver<'_> {
    fn poll(&mut self) {
        match &self.running {
            Some((thread, _)) if thread.is_finished() => self.finish(),
            None if self.is_due() => self.start(),
            _ => {}
        }
    }

    fn is_due(&self) -> bool {
        let waited = self.finished_at.elapsed();
        (waited >= SHORT_SAVE_INTERVAL && self.shared.registry.lock().needs_saving)
            || (waited >= LONG_SAVE_INTERVAL
                && self.shared.feed.lock().as_ref().map(|feed| feed.position()) != self.pinned)
    }

    fn start(&mut self) {
        let mut feed = self.shared.feed.lock();
        self.shared.registry.lock().needs_saving = false;
        let frozen: Vec<_> = self.shared.copies().into_iter().map(Frozen::new).collect();
        if frozen.is_empty() {
            *feed = None;
        }
        let position = feed.as_ref().map(|feed| feed.position());
        if self.pinned.is_none() {
            self.pin(position);
        }
        drop(feed);
        let shared = self.shared.clone();
        let save =
            move || shared.folder.save(position.map(FeedPosition::to_bytes).unwrap_or_default(), &frozen);
        match std::thread::Builder::new().name("column saver".into()).spawn(save) {
            Ok(thread) => self.running = Some((thread, position)),
            Err(_) => self.fail(),
        }
    }

    fn finish(&mut self) {
        let Some((thread, position)) = self.running.take() else { return };
        self.finished_at = Instant::now();
        match thread.join() {
            Ok(Ok(files)) => {
                self.shared.counters.column_files_written.fetch_add(files, Relaxed);
                self.pin(position);
            }
            _ => self.fail(),
        }
    }

    fn pin(&mut self, position: Option<FeedPosition>) {
        if position != self.pinned && self.shared.rows.pin_log(0, position).is_ok() {
            self.pinned = position;
        }
    }

    fn fail(&self) {
        self.shared.counters.column_save_failures.fetch_add(1, Relaxed);
        self.shared.registry.lock().needs_saving = true;
    }
}
