//! Threads against a store with its background work running.

use std::collections::BTreeMap;
use std::sync::Arc;

use twill_rowstore::{Drained, Feed, Options, Store};
use twill_types::{Result, SqlState, partition_on};

use super::{Bench, tiny};
use crate::{Client, Isolation, Manager, Statement, Strength, Transaction};

const THREADS: u64 = 4;

fn partition(store: &Store, account: u8) -> u64 {
    partition_on(usize::from(account) % store.shard_count(), 0)
}

/// Padded, so that a few accounts fill many leaves.
fn encode(balance: i64) -> Vec<u8> {
    balance.to_le_bytes().repeat(100)
}

fn decode(value: &[u8]) -> i64 {
    i64::from_le_bytes(*value.first_chunk().unwrap())
}

fn total(statement: &Statement) -> Result<i64> {
    let mut total = 0;
    let partitions: Vec<_> =
        (0..statement.store().shard_count()).map(|shard| partition_on(shard, 0)).collect();
    statement.scan_merged(&partitions, (&[], None), false, |_, _, value| {
        total += decode(value);
        Ok(true)
    })?;
    Ok(total)
}

/// Reads and writes in one statement, as an UPDATE does.
fn add(transaction: &Transaction, account: u8, amount: i64) -> Result<()> {
    let (statement, mut value) = (transaction.statement()?, Vec::new());
    let partition = partition(statement.store(), account);
    statement.until_current(|| {
        assert!(statement.get(partition, &[account], &mut value)?);
        statement
            .change(partition, &[account], Some(&encode(decode(&value) + amount)), Strength::NoKeyUpdate)
            .map(drop)
    })
}

type Work = fn(&Transaction, &mut fastrand::Rng) -> Result<()>;

/// The total, which must be the same on one shard and on three.
fn run(accounts: u8, isolation: Isolation, work: Work) -> i64 {
    let [one, three] = [1, 3].map(|shards| run_on(shards, accounts, isolation, work));
    assert_eq!(one, three);
    one
}

/// Commits `work` 150 times on each thread, and returns the total after a restart.
fn run_on(shards: usize, accounts: u8, isolation: Isolation, work: Work) -> i64 {
    let folder = tempfile::tempdir().unwrap();
    let open = || {
        Manager::new(
            Store::open(folder.path(), Options { shards: Some(shards), checkpoint_bytes: 1, ..tiny() })
                .unwrap(),
        )
    };
    let begin = |manager: &Arc<Manager>| Client::new(manager.clone(), Arc::default()).begin(isolation);
    let manager = open();
    let setup = begin(&manager);
    (0..accounts)
        .for_each(|account| setup.put(partition(manager.store(), account), &[account], &encode(0)).unwrap());
    setup.commit(|_| ()).unwrap();
    std::thread::scope(|scope| {
        for seed in 0..THREADS {
            let manager = &manager;
            scope.spawn(move || {
                let (mut random, mut committed) = (fastrand::Rng::with_seed(seed), 0);
                while committed < 150 {
                    let transaction = begin(manager);
                    match work(&transaction, &mut random).and_then(|()| transaction.commit(|_| ())) {
                        Ok(timestamp) => {
                            assert!(manager.store().now() >= timestamp);
                            committed += 1;
                        }
                        Err(error) if error.state == SqlState::DEADLOCK_DETECTED => {}
                        Err(error) => {
                            assert_eq!(error.state, SqlState::SERIALIZATION_FAILURE, "{error}");
                            assert_ne!(isolation, Isolation::ReadCommitted);
                        }
                    }
                }
            });
        }
    });
    manager.store().close().unwrap();
    drop((setup, manager));
    total(&begin(&open()).statement().unwrap()).unwrap()
}

#[test]
fn transfers_keep_the_total() {
    for isolation in [Isolation::ReadCommitted, Isolation::RepeatableRead] {
        let total = run(200, isolation, |transaction, random| {
            let amount = random.i64(1..100);
            add(transaction, random.u8(..4), -amount)?;
            add(transaction, random.u8(..200).min(random.u8(..200)), amount)?;
            if random.u8(..10) == 0 {
                assert_eq!(total(&transaction.statement()?)?, 0);
            }
            Ok(())
        });
        assert_eq!(total, 0);
    }
}

#[test]
fn no_increment_of_a_hot_row_is_lost() {
    assert_eq!(
        run(1, Isolation::ReadCommitted, |transaction, _| add(transaction, 0, 1)),
        THREADS as i64 * 150
    );
}

#[test]
fn serializable_prevents_write_skew() {
    let total = run(8, Isolation::Serializable, |transaction, random| {
        let total = total(&transaction.statement()?)?;
        assert!(total == 0 || total == 1);
        add(transaction, random.u8(..8), if total == 0 { 1 } else { -1 })
    });
    assert_eq!(total, 0);
}

/// Moves money among few accounts, and counts that in the account `tally`, until a log fails.
/// Returns how many commits were acknowledged.
fn transfer_until_failure(manager: &Arc<Manager>, tally: u8, mut random: fastrand::Rng) -> i64 {
    let (client, mut acknowledged) = (Client::new(manager.clone(), Arc::default()), 0);
    loop {
        let transaction = client.begin(Isolation::ReadCommitted);
        let moves = [(tally, 1), (random.u8(..5), 6), (random.u8(..5), -7)];
        let moved = moves.iter().try_for_each(|&(account, amount)| add(&transaction, account, amount));
        match moved.and_then(|()| transaction.commit(|_| ())).map_err(|error| error.state) {
            Ok(_) => acknowledged += 1,
            Err(SqlState::DEADLOCK_DETECTED) => {}
            Err(SqlState::IO_ERROR) => return acknowledged,
            Err(other) => panic!("a transfer failed with {other:?}"),
        }
    }
}

struct Audit {
    feeds: Vec<Feed>,
    /// What they delivered: for each account, its balances with their timestamps.
    history: BTreeMap<u8, Vec<(u64, i64)>>,
    random: fastrand::Rng,
}

impl Audit {
    /// Checks that the feeds have what a new snapshot sees, and does some upkeep.
    fn round(&mut self, store: &Arc<Store>) -> Result<()> {
        let (snapshot, mut total) = (store.snapshot(), 0);
        for feed in &mut self.feeds {
            let drained = feed.drain(&|_| true, &mut |change| {
                self.history
                    .entry(change.key[0])
                    .or_default()
                    .push((change.timestamp, decode(change.row.unwrap())));
                Ok(())
            })?;
            assert!(matches!(drained, Drained::Through(through) if through >= snapshot.timestamp()));
        }
        for (&account, history) in &self.history {
            let balance = decode(&snapshot.get(partition(store, account), &[account])?.unwrap());
            assert!(history.is_sorted_by_key(|&(timestamp, _)| timestamp));
            assert_eq!(history.iter().rfind(|(at, _)| *at <= snapshot.timestamp()).unwrap().1, balance);
            total += balance;
        }
        assert_eq!(total, 0);
        store.collect_garbage();
        if self.random.u8(..8) == 0 { store.checkpoint() } else { Ok(()) }
    }
}

#[test]
fn a_failure_amid_concurrent_commits_loses_and_tears_none() {
    let (tallies, accounts) = (5..5 + THREADS as u8, 5 + THREADS as u8);
    for seed in 0..std::env::var("TWILL_SEEDS").map_or(8, |count| count.parse().unwrap()) {
        let (bench, mut random) =
            (Bench::new(Options { shards: Some(3), ..tiny() }), fastrand::Rng::with_seed(seed));
        let (manager, store) = (&bench.manager, bench.store());
        let feeds = (0..3).map(|shard| store.feed(shard).unwrap()).collect();
        let mut audit = Audit { feeds, history: BTreeMap::new(), random: random.fork() };
        bench.commit(|setup| {
            (0..accounts)
                .for_each(|account| setup.put(partition(store, account), &[account], &encode(0)).unwrap())
        });
        bench.disks[random.usize(..3)].fail_after_syncs(random.u64(..300));
        let acknowledged: Vec<_> = std::thread::scope(|scope| {
            let spawn = |tally| {
                let random = random.fork();
                scope.spawn(move || transfer_until_failure(manager, tally, random))
            };
            let threads: Vec<_> = tallies.clone().map(spawn).collect();
            while !threads.iter().all(|thread| thread.is_finished()) && audit.round(store).is_ok() {}
            threads.into_iter().map(|thread| thread.join().unwrap()).collect()
        });
        drop(audit);
        bench.write_back_some(&mut random);
        let bench = bench.after_power_cuts(random.usize(..2), &mut random);
        let reader = bench.begin(Isolation::ReadCommitted);
        assert_eq!(total(&reader.statement().unwrap()).unwrap(), 0, "seed {seed}");
        for (tally, acknowledged) in tallies.clone().zip(acknowledged) {
            let found = decode(&reader.get(partition(bench.store(), tally), &[tally]).unwrap().unwrap());
            assert!((acknowledged..=acknowledged + 1).contains(&found), "seed {seed}");
        }
    }
}
