//! A statement on several threads, and locks on several tables.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use twill_rowstore::Options;
use twill_types::{Result, SqlState, bail, partition_on};

use super::{Bench, tiny};
use crate::Isolation::{ReadCommitted, Serializable};
use crate::{Client, Statement, Strength, TableLock, Transaction};

const SHARDS: [usize; 3] = [0, 1, 2];
const ROWS: u8 = 100;

fn loaded() -> Bench {
    let bench = Bench::new(Options { shards: Some(3), ..tiny() });
    bench.commit(|transaction| {
        for shard in SHARDS {
            (0..ROWS).for_each(|key| transaction.put(partition_on(shard, 0), &[key], &[0; 100]).unwrap());
        }
    });
    bench
}

fn increment_all(shard: usize, fork: &Statement) -> Result<()> {
    let partition = partition_on(shard, 0);
    fork.scan_all(partition, &mut |key, value| {
        fork.change(partition, key, Some(&[value[0] + 1; 100]), Strength::Update).map(drop)
    })
}

fn total(transaction: &Transaction) -> usize {
    let (sender, receiver) = mpsc::channel();
    let work = |shard, fork: &Statement| {
        fork.scan_all(partition_on(shard, 0), &mut |_, value| {
            sender.send(usize::from(value[0])).unwrap();
            Ok(())
        })
    };
    let sum = || Ok(receiver.iter().take(3 * usize::from(ROWS)).sum());
    transaction.statement().unwrap().in_shards(&SHARDS, false, &work, sum).unwrap().unwrap()
}

fn until_interrupted(fork: &Statement) -> Result<()> {
    loop {
        fork.interrupt().check()?;
        thread::yield_now();
    }
}

#[test]
fn the_writes_of_forks_belong_to_the_transaction() {
    let bench = loaded();
    bench.commit(|transaction| {
        let increment =
            || transaction.statement().unwrap().in_shards(&SHARDS, true, &increment_all, || Ok(())).unwrap();
        transaction.put(0, &[0], &[7]).unwrap();
        assert_eq!(increment(), Some(()));
        let savepoint = transaction.savepoint();
        increment();
        assert_eq!(total(transaction), 607);
        transaction.rollback_to(&savepoint);
    });
    let bench = bench.after_power_cut(&mut fastrand::Rng::with_seed(0));
    assert_eq!(total(&bench.begin(ReadCommitted)), 307);
}

#[test]
fn a_fork_that_meets_a_lock_undoes_the_statement() {
    let bench = loaded();
    let (holder, transaction) = (bench.begin(ReadCommitted), bench.begin(ReadCommitted));
    holder.put(partition_on(1, 0), &[ROWS - 1], &[5]).unwrap();
    let statement = transaction.statement().unwrap();
    transaction.lock_table(9, TableLock::Write, false).unwrap();
    statement.insert(1, b"earlier", b"").unwrap();
    assert_eq!(statement.in_shards(&SHARDS, true, &increment_all, || Ok(())).unwrap(), None);
    assert!(!transaction.has_writes() && !holder.lock_table(9, TableLock::Exclusive, true).unwrap());
    holder.put(partition_on(1, 0), &[0], &[5]).unwrap();
    holder.commit(|_| ()).unwrap();
    statement
        .until_current(|| SHARDS.iter().try_for_each(|&shard| increment_all(shard, &statement)))
        .unwrap();
    transaction.commit(|_| ()).unwrap();
    drop((statement, transaction, holder));
    let bench = bench.after_power_cut(&mut fastrand::Rng::with_seed(0));
    assert_eq!((total(&bench.begin(ReadCommitted)), bench.store().row_count(1)), (310, 0));
}

#[test]
fn forks_stop_with_their_consumer_their_parent_or_each_other() {
    let bench = loaded();
    let statement = bench.begin(ReadCommitted).statement().unwrap();
    let spin = |_, fork: &Statement| until_interrupted(fork);
    assert_eq!(statement.in_shards(&SHARDS, false, &spin, || Ok(1)).unwrap(), Some(1));
    let unwound =
        || statement.in_shards::<()>(&SHARDS, true, &spin, || std::panic::resume_unwind(Box::new(())));
    assert!(catch_unwind(AssertUnwindSafe(unwound)).is_err());
    let failure = |work: &(dyn Fn(usize, &Statement) -> Result<()> + Sync)| {
        statement.in_shards(&SHARDS, true, work, || Ok(())).unwrap_err().state
    };
    let divide = |place, fork: &Statement| {
        if place == 1 { bail!(DIVISION_BY_ZERO, "division by zero") } else { until_interrupted(fork) }
    };
    assert_eq!(failure(&divide), SqlState::DIVISION_BY_ZERO);
    assert_eq!(failure(&|_, _| panic!("on purpose")), SqlState::INTERNAL_ERROR);
    assert_eq!(failure(&|_, fork| increment_all(0, fork)), SqlState::INTERNAL_ERROR);
    statement.interrupt().cancel();
    assert_eq!(failure(&spin), SqlState::QUERY_CANCELED);
}

#[test]
fn serializable_checks_what_forks_and_merged_scans_read() {
    for (key, with_forks, conflicts) in [(50, true, true), (50, false, false), (0, false, true)] {
        let bench = loaded();
        let reader = bench.begin(Serializable);
        if with_forks {
            total(&reader);
        } else {
            let partitions = SHARDS.map(|shard| partition_on(shard, 0));
            reader
                .statement()
                .unwrap()
                .scan_merged(&partitions, (&[], None), false, |_, _, _| Ok(false))
                .unwrap();
        }
        reader.put(1, b"key", b"").unwrap();
        bench.commit(|writer| writer.put(partition_on(2, 0), &[key], &[1]).unwrap());
        assert_eq!(reader.commit(|_| ()).is_err(), conflicts);
    }
}

#[test]
fn a_brief_lock_takes_all_or_none_and_lets_holders_finish() {
    let bench = Bench::new(tiny());
    let can_read = |object| bench.begin(ReadCommitted).lock_table(object, TableLock::Read, true).unwrap();
    let (holder, job) = (bench.begin(ReadCommitted), bench.begin(ReadCommitted));
    holder.lock_table(1, TableLock::Write, false).unwrap();
    assert!(!job.lock_tables_briefly(&[1, 2], TableLock::Exclusive, Duration::from_millis(1)).unwrap());
    assert!(can_read(1) && can_read(2));
    assert_eq!(
        job.await_table_holders(&[1, 2], TableLock::Exclusive).unwrap_err().state,
        SqlState::LOCK_NOT_AVAILABLE
    );
    job.await_table_holders(&[2], TableLock::Exclusive).unwrap();
    thread::scope(|scope| {
        let manager = &bench.manager;
        let waiter = scope.spawn(move || {
            let job = Client::new(manager.clone(), Arc::default()).begin(ReadCommitted);
            job.lock_tables_briefly(&[1, 2], TableLock::Exclusive, Duration::from_secs(60)).unwrap()
        });
        while can_read(2) {
            thread::yield_now();
        }
        assert!(can_read(3) && holder.lock_table(2, TableLock::Write, true).unwrap());
        holder.rollback();
        assert!(waiter.join().unwrap());
    });
    assert!(
        job.lock_tables_briefly(&[1, 2], TableLock::Exclusive, Duration::ZERO).unwrap()
            && !can_read(1)
            && !can_read(2)
    );
    job.rollback();
    assert!(can_read(1) && can_read(2));
}
