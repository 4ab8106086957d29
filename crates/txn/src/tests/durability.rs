//! Recovery of the whole data folder, from power cuts and failed syncs at any point of any work.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::sync::Arc;

use twill_log::Folder;
use twill_rowstore::{FeedPosition, Options, Store};
use twill_types::{Result, partition_on, shard_of};

use super::power::Watch;
use super::tiny;
use crate::{Client, Isolation, Manager, Transaction};

const PARTITIONS: [u64; 3] = [0, 1, partition_on(1, 2)];
const DATA: &str = "outer/data";

type Rows = BTreeMap<(u64, Vec<u8>), Vec<u8>>;

fn open(root: &Path) -> Result<Arc<Manager>> {
    let folder = root.join(DATA);
    let options = Options { shards: Some(2), own_trees: 1, ..tiny() };
    Store::open_on(&folder, &|shard| Arc::new(Folder(folder.join(format!("shard-{shard}/log")))), options)
        .map(Manager::new)
}

fn begin(manager: &Arc<Manager>) -> Transaction {
    Client::new(manager.clone(), Arc::default()).begin(Isolation::ReadCommitted)
}

fn read(manager: &Arc<Manager>) -> Rows {
    let mut rows = Rows::new();
    for partition in PARTITIONS {
        let visit = &mut |key: &[u8], value: &[u8]| {
            rows.insert((partition, key.to_vec()), value.to_vec());
            Ok(())
        };
        begin(manager).scan(partition, visit).unwrap();
    }
    rows
}

/// What a restart may find. All but the last of each list go once the last is acknowledged.
struct Allowed {
    rows: Vec<Rows>,
    pins: Vec<Option<FeedPosition>>,
}

impl Allowed {
    fn check(&self, root: &Path, seed: u64) {
        let manager = open(root).unwrap_or_else(|error| panic!("seed {seed}: {error}"));
        assert!(self.rows.contains(&read(&manager)), "seed {seed}: the rows differ");
        let file = fs::read(root.join(DATA).join("shard-0/pin")).ok();
        let pin = file.map(|bytes| FeedPosition::from_bytes(bytes[16..32].try_into().unwrap()));
        assert!(self.pins.contains(&pin), "seed {seed}: the pin differs");
        // Until a pin has been acknowledged, nothing holds the log back.
        let pin = self.pins[0].and(pin);
        assert!(pin.is_none_or(|pin| manager.store().feed_at(0, pin).unwrap().is_some()), "seed {seed}");
    }

    fn work(&mut self, manager: &Arc<Manager>, random: &mut fastrand::Rng) -> Result<()> {
        let (store, mut rows) = (manager.store(), self.rows[0].clone());
        match random.u8(..10) {
            0..4 => return store.checkpoint(),
            4 => {
                let pin = Some(store.feed(0)?.position());
                self.pins.push(pin);
                return store.pin_log(0, pin);
            }
            5 => {
                let dropped = random.choice(PARTITIONS).unwrap();
                rows.retain(|(partition, _), _| *partition != dropped);
                self.rows.push(rows);
                store.drop_partition(dropped)?;
                // Makes the drop durable.
                return store.feed(shard_of(dropped)).map(drop);
            }
            _ => {}
        }
        let transaction = begin(manager);
        for _ in 0..random.usize(1..40) {
            let (partition, key) = (random.choice(PARTITIONS).unwrap(), vec![random.u8(..60)]);
            if random.u8(..4) == 0 {
                transaction.delete(partition, &key)?;
                rows.remove(&(partition, key));
            } else {
                let value = vec![random.u8(..); random.usize(1..900)];
                transaction.put(partition, &key, &value)?;
                rows.insert((partition, key), value);
            }
        }
        self.rows.push(rows);
        transaction.commit(|_| ()).map(drop)
    }
}

#[test]
fn power_cuts_and_failed_syncs_lose_nothing_that_was_acknowledged() {
    for seed in 0..std::env::var("TWILL_SEEDS").map_or(6, |count| count.parse().unwrap()) {
        let (root, mut random) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(seed));
        let watch = Watch::start(root.path(), random.u64(..), 0.3, [0.0, 0.02, 0.06][seed as usize % 3]);
        let (mut allowed, mut running) = (Allowed { rows: vec![Rows::new()], pins: vec![None] }, None);
        let mut has_started = false;
        for _ in 0..40 {
            let pins = allowed.pins.len();
            let outcome = match &running {
                Some(manager) => allowed.work(manager, &mut random),
                None => open(root.path()).map(|manager| running = Some(manager)),
            };
            watch.visit_cuts(|cut| allowed.check(cut, seed));
            match outcome {
                Ok(()) => {
                    let rows = read(running.as_ref().unwrap());
                    assert!(allowed.rows.contains(&rows), "seed {seed}");
                    (allowed.rows, has_started) = (vec![rows], true);
                    if allowed.pins.len() > pins && allowed.pins[pins] != allowed.pins[pins - 1] {
                        allowed.pins.drain(..pins);
                    }
                }
                Err(error) => {
                    assert!(seed % 3 != 0, "seed {seed}: {error}");
                    // The process either goes on, or ends and leaves its unsynced writes to the next.
                    if allowed.rows.len() > 1 || random.u8(..3) == 0 {
                        running = None;
                    }
                }
            }
        }
        assert!(has_started, "seed {seed}");
    }
}
