//! The background thread: restores saved copies, then runs the Transform, merges and starts saves.
//!
//! While no table has a copy it sleeps and holds nothing. Saves run on a thread of their own.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use twill_rowstore::FeedPosition;
use twill_types::{Result, ShardId, shard_of};

use crate::chunk::Schema;
use crate::manifest::{Frozen, Manifest, SavedCopy};
use crate::store::{Claim, Shared};

const TICK: Duration = Duration::from_millis(50);
const TRANSFORM_INTERVAL: Duration = Duration::from_millis(250);
const TRANSFORM_BACKLOG_BYTES: u64 = 2 << 20;
/// Between saves when a copy has come or gone, and when only rows have changed.
const SHORT_SAVE_INTERVAL: Duration = Duration::from_secs(1);
const LONG_SAVE_INTERVAL: Duration = Duration::from_secs(30);

/// By shard.
type Positions = Vec<Option<FeedPosition>>;

/// `schemas` are those of the manifest's tables.
pub(crate) fn run(shared: &Arc<Shared>, manifest: Manifest, schemas: Vec<Arc<Schema>>) {
    let shards = 0..shared.shards.len();
    let saved = |shard| manifest.log_positions.get(shard).copied().flatten().map(FeedPosition::from_bytes);
    let pinned: Positions = shards.clone().map(saved).collect();
    // A lost manifest may have left a pin behind.
    for shard in shards.clone().filter(|&shard| pinned[shard].is_none()) {
        drop(shared.rows.pin_log(shard, None));
    }
    restore(shared, manifest, schemas, &pinned);
    let mut saver = Saver { shared, running: None, finished_at: Instant::now(), pinned };
    let mut transformed_at = Instant::now();
    while wait_for_tick(shared, saver.running.is_some()) {
        let is_time = transformed_at.elapsed() >= TRANSFORM_INTERVAL;
        let counters = &shared.counters;
        let trigger =
            if is_time { &counters.transform_runs_on_interval } else { &counters.transform_runs_on_size };
        for shard in shards.clone() {
            shared
                .transform(shard, trigger, |feed| is_time || feed.backlog_bytes() >= TRANSFORM_BACKLOG_BYTES);
        }
        let has_changed = merge(shared);
        if is_time {
            transformed_at = Instant::now();
            if has_changed {
                shared.evict();
            }
        }
        saver.poll();
    }
    saver.finish();
    if shared.registry.lock().needs_saving {
        saver.start();
        saver.finish();
    }
    shared.copies().iter().for_each(|copy| shared.remove(copy.partition));
}

/// Tells whether any copy has come or changed lately.
fn merge(shared: &Shared) -> bool {
    let mut copies = std::mem::take(&mut shared.registry.lock().unsettled);
    let (has_changed, horizon) = (!copies.is_empty(), shared.rows.oldest_snapshot());
    copies.retain(|_, copy| {
        !copy.is_retired.load(Relaxed) && {
            shared.counters.column_merges.fetch_add(copy.merge(horizon).into(), Relaxed);
            !copy.is_settled()
        }
    });
    let mut registry = shared.registry.lock();
    // An entry that came meanwhile may be a newer copy of the same partition.
    copies.extend(registry.unsettled.drain());
    registry.unsettled = copies;
    has_changed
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

fn restore(shared: &Shared, manifest: Manifest, schemas: Vec<Arc<Schema>>, positions: &Positions) {
    /// Lets waiters go on even if restoring panics.
    struct Restoring<'a>(&'a Shared);
    impl Drop for Restoring<'_> {
        fn drop(&mut self) {
            self.0.registry.lock().is_restoring = false;
            self.0.changed.notify_all();
        }
    }
    let _restoring = Restoring(shared);
    let claims =
        manifest.tables.iter().map(|table| table.copies.iter().map(|saved| saved.partition).collect());
    let claims: Vec<_> = claims.map(|partitions| Claim(shared, partitions)).collect();
    for ((table, schema), _claim) in manifest.tables.iter().zip(schemas).zip(claims) {
        let mut restored = 0;
        for (shard, position) in positions.iter().enumerate() {
            let is_usable = |saved: &&SavedCopy| {
                shard_of(saved.partition) == shard
                    && (saved.is_empty() || shared.rows.existing(saved.partition).is_some())
                    && saved.through <= shared.rows.now()
            };
            let saved: Vec<_> = table.copies.iter().filter(is_usable).collect();
            if let Some(position) = position.filter(|_| !saved.is_empty())
                && let Ok(Some(feed)) = shared.rows.feed_at(shard, position)
            {
                restored += shared.admit(shard, shared.folder.restore(&schema, &saved), feed);
            }
        }
        shared.counters.column_restores.fetch_add((restored > 0).into(), Relaxed);
        shared.registry.lock().needs_saving |= restored < table.copies.len();
    }
    let mut registry = shared.registry.lock();
    // With no copy to save, nothing else would let go of the pins.
    registry.needs_saving |= registry.copies.is_empty() && positions.iter().any(Option::is_some);
}

struct Saver<'a> {
    shared: &'a Arc<Shared>,
    /// The thread, and the positions that its manifest needs kept.
    running: Option<(JoinHandle<Result<u64>>, Positions)>,
    finished_at: Instant,
    pinned: Positions,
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
                && self.shared.shards.iter().zip(&self.pinned).any(|(shard, pinned)| {
                    shard.follower.lock().as_ref().map(|follower| follower.feed.position()) != *pinned
                }))
    }

    /// Shards are frozen one after another. Each resumes from its own position, so they need not agree.
    fn start(&mut self) {
        let shared = self.shared.clone();
        shared.registry.lock().needs_saving = false;
        let (mut frozen, mut positions) = (Vec::new(), Positions::new());
        for (number, shard) in shared.shards.iter().enumerate() {
            let follower = shard.follower.lock();
            let copies = follower.iter().flat_map(|follower| follower.copies.values());
            frozen.extend(copies.map(|copy| Frozen::new(copy.clone(), shared.through(copy))));
            positions.push(follower.as_ref().map(|follower| follower.feed.position()));
            if self.pinned[number].is_none() {
                self.pin(number, positions[number]);
            }
        }
        let registry = shared.registry.lock();
        frozen.retain(|frozen| {
            let current = registry.schemas.get(&frozen.schema().definition.rows);
            current.is_some_and(|current| current.as_ptr() == Arc::as_ptr(frozen.schema()))
        });
        drop(registry);
        let bytes = positions.iter().map(|position| position.map(FeedPosition::to_bytes)).collect();
        let save = move || shared.folder.save(bytes, frozen);
        match std::thread::Builder::new().name("column saver".into()).spawn(save) {
            Ok(thread) => self.running = Some((thread, positions)),
            Err(_) => self.fail(),
        }
    }

    fn finish(&mut self) {
        let Some((thread, positions)) = self.running.take() else { return };
        self.finished_at = Instant::now();
        match thread.join() {
            Ok(Ok(files)) => {
                self.shared.counters.column_files_written.fetch_add(files, Relaxed);
                positions.into_iter().enumerate().for_each(|(shard, position)| self.pin(shard, position));
            }
            _ => self.fail(),
        }
    }

    fn pin(&mut self, shard: ShardId, position: Option<FeedPosition>) {
        if position != self.pinned[shard] && self.shared.rows.pin_log(shard, position).is_ok() {
            self.pinned[shard] = position;
        }
    }

    fn fail(&self) {
        self.shared.counters.column_save_failures.fetch_add(1, Relaxed);
        self.shared.registry.lock().needs_saving = true;
    }
}
