//! Random interleavings of transactions, upkeep and power cuts, against a model made of maps.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use fastrand::Rng;
use twill_rowstore::{Drained, Feed, FeedPosition, Options};
use twill_types::{Result, SqlState, partition_on, shard_of};

use super::{Bench, tiny};
use crate::{Isolation, Savepoint, Statement, Strength, Transaction};

type Key = (u64, Vec<u8>);
type Map = BTreeMap<Key, Rc<[u8]>>;
type Write = (Key, Option<Rc<[u8]>>);

struct Open {
    transaction: Transaction,
    /// What a REPEATABLE READ transaction sees of the others.
    snapshot: Option<Map>,
    writes: Vec<Write>,
    savepoints: Vec<(Savepoint, usize)>,
    /// A statement left open, with what it sees.
    portal: Option<(Statement, Map)>,
}

struct World {
    random: Rng,
    keys: u32,
    committed: Map,
    open: Vec<Open>,
    partitions: Vec<u64>,
    feeds: Vec<Feed>,
    /// What the feeds have delivered.
    copy: Map,
}

fn applied(mut map: Map, writes: &[Write]) -> Map {
    for (key, value) in writes.iter().cloned() {
        match value {
            Some(value) => map.insert(key, value),
            None => map.remove(&key),
        };
    }
    map
}

/// Ascending, with two on the first shard.
fn partitions(bench: &Bench) -> Vec<u64> {
    [0].into_iter().chain((0..bench.disks.len()).map(|shard| partition_on(shard, 1))).collect()
}

fn contents(bench: &Bench) -> Map {
    let (snapshot, mut map) = (bench.store().snapshot(), Map::new());
    for partition in partitions(bench) {
        let visit =
            &mut |key: &[u8], value: &[u8]| Ok(map.insert((partition, key.to_vec()), value.into()).is_none());
        snapshot.scan(partition, &[], None, visit).unwrap();
    }
    map
}

/// The later partitions' keys share their first bytes, and 0 is the empty key.
fn key(partition: u64, number: u32) -> Key {
    let prefix = if partition == 0 { &[][..] } else { b"a long prefix" };
    (partition, if number == 0 { Vec::new() } else { [prefix, &number.to_be_bytes()].concat() })
}

fn check_reads(random: &mut Rng, (partitions, keys): (&[u64], u32), statement: &Statement, expected: &Map) {
    let (partition, first) = (*random.choice(partitions).unwrap(), random.u32(..keys));
    let (low, high) = (key(partition, first), key(partition, first + random.u32(..keys / 2)));
    let (mut value, from) = (Vec::new(), low.1.clone());
    let exists = statement.get(partition, &low.1, &mut value).unwrap();
    assert_eq!(exists.then_some(&*value), expected.get(&low).map(|value| &**value));

    let (is_bounded, reverse, mut found) = (random.u8(..4) > 0, random.bool(), Vec::new());
    let end = if is_bounded { high.clone() } else { (partition + 1, Vec::new()) };
    let visit = |key: &[u8], value: &[u8]| {
        found.push((key.to_vec(), Rc::from(value)));
        Ok(true)
    };
    statement.scan(partition, (&low.1, is_bounded.then_some(&high.1)), reverse, visit).unwrap();
    if reverse {
        found.reverse();
    }
    assert!(
        found.into_iter().eq(expected.range(low..end).map(|(key, value)| (key.1.clone(), value.clone())))
    );

    let (limit, mut merged) = (random.usize(1..40), Vec::new());
    let visit = |partition, key: &[u8], value: &[u8]| {
        merged.push((key.to_vec(), partition, Rc::from(value)));
        Ok(merged.len() < limit)
    };
    let came_to_end = statement.scan_merged(partitions, (&from, Some(&high.1)), reverse, visit).unwrap();
    let in_range = expected.iter().filter(|((_, key), _)| (&from..&high.1).contains(&key));
    let mut sorted: Vec<_> =
        in_range.map(|((partition, key), value)| (key.clone(), *partition, value.clone())).collect();
    sorted.sort_by(|a, b| if reverse { b.cmp(a) } else { a.cmp(b) });
    assert_eq!(came_to_end, sorted.len() < limit);
    assert!(merged.iter().eq(sorted.iter().take(limit)));
}

impl World {
    fn view(&self, open: &Open) -> Map {
        applied(open.snapshot.clone().unwrap_or_else(|| self.committed.clone()), &open.writes)
    }

    /// One statement that changes a run of keys.
    fn write(&mut self, open: &mut Open) -> Result<()> {
        let (view, statement) = (self.view(open), open.transaction.statement()?);
        let random = &mut self.random;
        let (partition, first) = (*random.choice(&self.partitions).unwrap(), random.u32(..self.keys));
        let (count, deletes) =
            (if random.u8(..6) == 0 { random.u32(1..120) } else { 1 }, random.u8(..3) == 0);
        for key in (first..first + count).map(|number| key(partition, number)) {
            let value: Option<Rc<[u8]>> = (!deletes).then(|| vec![random.u8(..); random.usize(..500)].into());
            let old = view.get(&key);
            let is_current = open.snapshot.is_none() || open.writes.iter().any(|(own, _)| *own == key);
            let result = match (old, &value) {
                (None, None) => continue,
                _ if is_current && random.bool() => statement
                    .replace(partition, &key.1, old.map(|old| &**old), value.as_deref())
                    .map(|()| true),
                (None, Some(value)) => statement.insert(partition, &key.1, value),
                (Some(_), _) => statement.change(partition, &key.1, value.as_deref(), Strength::Update),
            };
            let is_locked = self.open.iter().any(|other| other.writes.iter().any(|(own, _)| *own == key));
            assert_eq!(
                result.as_ref().is_err_and(|error| error.state == SqlState::LOCK_NOT_AVAILABLE),
                is_locked
            );
            let is_lost_update = !is_current && old != self.committed.get(&key);
            if result? {
                assert!(!is_lost_update);
                open.writes.push((key, value));
            } else {
                assert!(is_lost_update && old.is_none());
            }
        }
        check_reads(random, (&self.partitions, self.keys), &statement, &view);
        Ok(())
    }

    fn check_own_writes(&self, open: &Open) {
        let (statement, mut found) = (open.transaction.statement().unwrap(), Vec::new());
        for &partition in &self.partitions {
            let visit = |key: &[u8], value: Option<&[u8]>| {
                found.push(((partition, key.to_vec()), value.map(Rc::from)));
                Ok(())
            };
            statement.own_writes(partition, visit).unwrap();
        }
        let mut written = open.transaction.written_partitions();
        written.sort_unstable();
        assert!(
            written.iter().eq(open
                .writes
                .iter()
                .map(|((partition, _), _)| partition)
                .collect::<BTreeSet<_>>())
        );
        assert!(found.into_iter().eq(open.writes.iter().cloned().collect::<BTreeMap<_, _>>()));
    }

    /// Returns the writes of a commit that failed, which may or may not survive.
    fn step(&mut self, bench: &Bench) -> Result<(), Vec<Write>> {
        if self.open.len() < 3 {
            let isolation =
                if self.random.bool() { Isolation::RepeatableRead } else { Isolation::ReadCommitted };
            let transaction = bench.begin(isolation);
            drop(transaction.statement());
            let snapshot = (isolation == Isolation::RepeatableRead).then(|| self.committed.clone());
            self.open.push(Open {
                transaction,
                snapshot,
                writes: Vec::new(),
                savepoints: Vec::new(),
                portal: None,
            });
        }
        // The first is seldom chosen, and so lives long.
        let place = self.random.usize(..self.open.len()).max(self.random.usize(..self.open.len()));
        let mut open = self.open.remove(place);
        match self.random.u8(..100) {
            0..40 => match self.write(&mut open).map_err(|error| error.state) {
                Ok(()) | Err(SqlState::LOCK_NOT_AVAILABLE) => {}
                Err(SqlState::SERIALIZATION_FAILURE) if open.snapshot.is_some() => return Ok(()),
                Err(SqlState::IO_ERROR) => return Err(Vec::new()),
                Err(other) => panic!("a write failed with {other:?}"),
            },
            40..52 => {
                let view = self.view(&open);
                check_reads(
                    &mut self.random,
                    (&self.partitions, self.keys),
                    &open.transaction.statement().unwrap(),
                    &view,
                );
                if let Some((statement, view)) = &open.portal {
                    check_reads(&mut self.random, (&self.partitions, self.keys), statement, view);
                }
            }
            52..55 => open.portal = Some((open.transaction.statement().unwrap(), self.view(&open))),
            55..60 => open.savepoints.push((open.transaction.savepoint(), open.writes.len())),
            60..62 => drop(open.savepoints.pop()),
            62..66 => {
                open.savepoints.truncate(self.random.usize(1..4));
                if let Some((savepoint, writes)) = open.savepoints.last() {
                    open.portal = None;
                    open.transaction.rollback_to(savepoint);
                    open.writes.truncate(*writes);
                }
            }
            66..68 => self.check_own_writes(&open),
            68..70 => return Ok(()),
            70..88 => {
                open.transaction.commit(|_| ()).map_err(|_| open.writes.clone())?;
                self.committed = applied(std::mem::take(&mut self.committed), &open.writes);
                return Ok(());
            }
            88..96 => bench.store().collect_garbage(),
            96..98 => self.check_feeds(bench).map_err(|_| Vec::new())?,
            _ => bench.store().checkpoint().map_err(|_| Vec::new())?,
        }
        self.open.insert(place, open);
        Ok(())
    }

    fn check_feeds(&mut self, bench: &Bench) -> Result<()> {
        for (shard, feed) in self.feeds.iter_mut().enumerate() {
            let (mut writes, mut last) = (Vec::new(), BTreeMap::new());
            let drained = feed.drain(&|_| true, &mut |change| {
                let key = (change.partition, change.key.to_vec());
                assert_eq!(shard_of(change.partition), shard);
                assert!(last.insert(key.clone(), change.timestamp) <= Some(change.timestamp));
                writes.push((key, change.row.map(Rc::from)));
                Ok(())
            });
            assert_eq!(drained?, Drained::Through(bench.store().now()));
            self.copy = applied(std::mem::take(&mut self.copy), &writes);
            bench.store().pin_log(shard, Some(feed.position())).unwrap();
        }
        assert!(self.copy == self.committed);
        Ok(())
    }
}

fn run(seed: u64, options: Options) {
    let shards = [1, 3][seed as usize / 2 % 2];
    let (mut random, mut bench) = (
        Rng::with_seed(seed),
        Bench::new(Options {
            shards: Some(shards),
            own_trees: [0, 1, 32, 0, 1][seed as usize % 5],
            ..options
        }),
    );
    let (keys, mut committed, mut copy) = ([12, 200, 600][seed as usize % 3], Map::new(), Map::new());
    let mut positions: Vec<FeedPosition> =
        (0..shards).map(|shard| bench.store().feed(shard).unwrap().position()).collect();
    (0..shards).for_each(|shard| bench.store().pin_log(shard, Some(positions[shard])).unwrap());
    for _ in 0..3 {
        let resume =
            |shard| bench.store().feed_at(shard, positions[shard]).unwrap().expect("the pin kept the log");
        let (feeds, partitions) = ((0..shards).map(resume).collect(), partitions(&bench));
        let mut world =
            World { random: random.fork(), keys, committed, open: Vec::new(), partitions, feeds, copy };
        bench.disks[random.usize(..shards)].fail_after_syncs(random.u64(20..120) / shards as u64);
        let in_doubt = (0..400).find_map(|_| world.step(&bench).err()).unwrap_or_default();
        (committed, copy, positions) =
            (world.committed, world.copy, world.feeds.iter().map(Feed::position).collect());
        drop((world.open, world.feeds));

        bench.write_back_some(&mut random);
        bench = bench.after_power_cuts(random.usize(..3), &mut random);
        let recovered = contents(&bench);
        assert!(recovered == committed || recovered == applied(committed, &in_doubt));
        assert_eq!(
            world.partitions.iter().map(|&id| bench.store().row_count(id)).sum::<u64>(),
            recovered.len() as u64
        );
        committed = recovered;
    }
}

/// `TWILL_SEEDS` asks for a longer search.
fn seeds() -> std::ops::Range<u64> {
    0..std::env::var("TWILL_SEEDS").map_or(8, |count| count.parse().unwrap())
}

#[test]
fn agrees_with_the_model_in_plenty_of_memory() {
    for seed in seeds() {
        println!("seed {seed}");
        run(seed, Options { memory_bytes: 64 << 20, ..tiny() });
    }
}

#[test]
fn agrees_with_the_model_under_eviction() {
    for seed in seeds() {
        println!("seed {seed}");
        run(seed, Options { memory_bytes: [4 << 10, 96 << 10][seed as usize % 2], ..tiny() });
    }
}
