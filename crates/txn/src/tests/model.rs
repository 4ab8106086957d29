//! Random interleavings of transactions, upkeep and power cuts, against a model made of maps.

use std::collections::BTreeMap;
use std::rc::Rc;

use fastrand::Rng;
use twill_rowstore::{Drained, Feed, Options};
use twill_types::{Result, SqlState};

use super::{Bench, tiny};
use crate::{Isolation, Savepoint, Statement, Strength, Transaction};

const PARTITIONS: u64 = 2;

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
    feed: Feed,
    /// What the feed has delivered.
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

fn contents(bench: &Bench) -> Map {
    let (snapshot, mut map) = (bench.store().snapshot(), Map::new());
    for partition in 0..PARTITIONS {
        let visit =
            &mut |key: &[u8], value: &[u8]| Ok(map.insert((partition, key.to_vec()), value.into()).is_none());
        snapshot.scan(partition, &[], None, visit).unwrap();
    }
    map
}

/// The second partition's keys share their first bytes, and 0 is the empty key.
fn key(partition: u64, number: u32) -> Key {
    let prefix = if partition == 0 { &[][..] } else { b"a long prefix" };
    (partition, if number == 0 { Vec::new() } else { [prefix, &number.to_be_bytes()].concat() })
}

fn check_reads(random: &mut Rng, keys: u32, statement: &Statement, expected: &Map) {
    let (partition, first) = (random.u64(..PARTITIONS), random.u32(..keys));
    let (low, high) = (key(partition, first), key(partition, first + random.u32(..keys / 2)));
    let mut value = Vec::new();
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
}

impl World {
    fn view(&self, open: &Open) -> Map {
        applied(open.snapshot.clone().unwrap_or_else(|| self.committed.clone()), &open.writes)
    }

    /// One statement that changes a run of keys.
    fn write(&mut self, open: &mut Open) -> Result<()> {
        let (view, statement) = (self.view(open), open.transaction.statement()?);
        let random = &mut self.random;
        let (partition, first) = (random.u64(..PARTITIONS), random.u32(..self.keys));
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
        check_reads(random, self.keys, &statement, &view);
        Ok(())
    }

    fn check_own_writes(&self, open: &Open) {
        let (statement, mut found) = (open.transaction.statement().unwrap(), Vec::new());
        for partition in 0..PARTITIONS {
            let visit = |key: &[u8], value: Option<&[u8]>| {
                found.push(((partition, key.to_vec()), value.map(Rc::from)));
                Ok(())
            };
            statement.own_writes(partition, visit).unwrap();
        }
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
                check_reads(&mut self.random, self.keys, &open.transaction.statement().unwrap(), &view);
                if let Some((statement, view)) = &open.portal {
                    check_reads(&mut self.random, self.keys, statement, view);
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
            96..98 => self.check_feed(bench),
            _ => bench.store().checkpoint().map_err(|_| Vec::new())?,
        }
        self.open.insert(place, open);
        Ok(())
    }

    fn check_feed(&mut self, bench: &Bench) {
        let (mut writes, mut last) = (Vec::new(), 0);
        let drained = self.feed.drain(&|_| true, &mut |change| {
            assert!(change.timestamp >= std::mem::replace(&mut last, change.timestamp));
            writes.push(((change.partition, change.key.to_vec()), change.row.map(Rc::from)));
            Ok(())
        });
        assert_eq!(drained.unwrap(), Drained::Through(bench.store().now()));
        self.copy = applied(std::mem::take(&mut self.copy), &writes);
        assert!(self.copy == self.committed);
        bench.store().pin_log(Some(self.feed.position())).unwrap();
    }
}

fn run(seed: u64, options: Options) {
    let (mut random, mut bench) = (Rng::with_seed(seed), Bench::new(options));
    let keys = [12, 200, 600][seed as usize % 3];
    let (mut committed, mut copy, mut position) =
        (Map::new(), Map::new(), bench.store().feed().unwrap().position());
    bench.store().pin_log(Some(position)).unwrap();
    for _ in 0..3 {
        let feed = bench.store().feed_at(position).unwrap().expect("the pin kept the log");
        let mut world = World { random: random.fork(), keys, committed, open: Vec::new(), feed, copy };
        bench.disk.fail_after_syncs(random.u64(20..120));
        let in_doubt = (0..400).find_map(|_| world.step(&bench).err()).unwrap_or_default();
        (committed, copy, position) = (world.committed, world.copy, world.feed.position());
        drop((world.open, world.feed));

        bench = bench.after_power_cut(&mut random);
        let recovered = contents(&bench);
        assert!(recovered == committed || recovered == applied(committed, &in_doubt));
        assert_eq!(
            (0..PARTITIONS).map(|id| bench.store().row_count(id)).sum::<u64>(),
            recovered.len() as u64
        );
        committed = recovered;
    }
}

/// `TWILL_SEEDS` asks for a longer search.
fn seeds() -> std::ops::Range<u64> {
    0..std::env::var("TWILL_SEEDS").map_or(6, |count| count.parse().unwrap())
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
