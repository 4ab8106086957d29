//! Threads against a store with its background work running.

use std::sync::Arc;

use twill_rowstore::{Options, Store};
use twill_types::{Result, SqlState, partition_on};

use super::tiny;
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
