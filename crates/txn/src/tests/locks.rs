//! Row locks, table locks and deadlocks.

use std::sync::{Arc, Barrier};

use twill_types::{Interrupt, Result, SqlState};

use super::{Bench, tiny};
use crate::Isolation::{ReadCommitted, RepeatableRead, Serializable};
use crate::{Client, Locked, Strength, TableLock, Transaction};

fn with_rows() -> Bench {
    let bench = Bench::new(tiny());
    bench.commit(|transaction| (0..9).for_each(|key| transaction.put(0, &[key], b"old").unwrap()));
    bench
}

fn try_lock(transaction: &Transaction, key: u8, strength: Strength) -> Result<Locked> {
    transaction.statement()?.lock(0, &[key], strength, false)
}

#[test]
fn row_locks_conflict_as_in_postgresql() {
    let bench = with_rows();
    let strengths = [Strength::KeyShare, Strength::Share, Strength::NoKeyUpdate, Strength::Update];
    for (held, conflicts) in strengths.into_iter().zip(["...x", "..xx", ".xxx", "xxxx"]) {
        for (wanted, mark) in strengths.into_iter().zip(conflicts.chars()) {
            let (holder, other) = (bench.begin(ReadCommitted), bench.begin(ReadCommitted));
            let savepoint = holder.savepoint();
            assert_eq!(try_lock(&holder, 0, held).unwrap(), Locked::Yes);
            assert_eq!(
                try_lock(&other, 0, wanted).unwrap() == Locked::Busy,
                mark == 'x',
                "{held:?} {wanted:?}"
            );
            holder.rollback_to(&savepoint);
            assert_eq!(try_lock(&other, 0, wanted).unwrap(), Locked::Yes);
        }
    }
}

#[test]
fn key_share_minds_only_changes_of_key() {
    let bench = with_rows();
    let reader = bench.begin(RepeatableRead);
    drop(reader.statement());
    let update = |key, strength| {
        bench.commit(|writer| {
            assert!(writer.statement().unwrap().change(0, &[key], Some(b"new"), strength).unwrap())
        });
    };
    update(0, Strength::NoKeyUpdate);
    update(1, Strength::Update);
    update(1, Strength::NoKeyUpdate);
    bench.store().collect_garbage();
    assert_eq!(try_lock(&reader, 0, Strength::KeyShare).unwrap(), Locked::Yes);
    assert_eq!(try_lock(&reader, 1, Strength::KeyShare).unwrap_err().state, SqlState::SERIALIZATION_FAILURE);
    update(0, Strength::NoKeyUpdate);
    assert_eq!(try_lock(&bench.begin(ReadCommitted), 0, Strength::Update).unwrap(), Locked::Busy);
}

#[test]
fn a_restart_undoes_changes_and_keeps_locks() {
    let bench = with_rows();
    let (transaction, mut attempts) = (bench.begin(ReadCommitted), 0);
    let statement = transaction.statement().unwrap();
    bench.commit(|other| other.put(0, &[1], b"newer").unwrap());
    let attempt = || {
        attempts += 1;
        let keys = if attempts == 1 { 0..3 } else { 1..2 };
        keys.into_iter()
            .try_for_each(|key| statement.change(0, &[key], Some(b"mine"), Strength::Update).map(drop))
    };
    statement.until_current(attempt).unwrap();
    let other = bench.begin(ReadCommitted);
    assert!((0..3).all(|key| try_lock(&other, key, Strength::Share).unwrap() == Locked::Busy));
    transaction.commit(|_| ()).unwrap();
    let values = (0..3).map(|key| other.get(0, &[key]).unwrap().unwrap());
    assert!(attempts == 2 && values.eq([&b"old"[..], b"mine", b"old"]));
}

#[test]
fn serializable_checks_only_as_far_as_a_scan_went() {
    for (changed, commits) in [(2, false), (3, true)] {
        let bench = with_rows();
        let transaction = bench.begin(Serializable);
        transaction.statement().unwrap().scan(0, (&[], None), false, |key, _| Ok(key != [2])).unwrap();
        transaction.put(1, b"", b"").unwrap();
        bench.commit(|other| other.delete(0, &[changed]).unwrap());
        assert_eq!(transaction.commit(|_| ()).is_ok(), commits);
    }
}

#[test]
fn table_locks_conflict_by_mode_and_outlast_the_commit_hook() {
    let bench = with_rows();
    let modes = [TableLock::Read, TableLock::Write, TableLock::Share, TableLock::Exclusive];
    for (held, conflicts) in modes.into_iter().zip(["...x", "..xx", ".x.x", "xxxx"]) {
        for (wanted, mark) in modes.into_iter().zip(conflicts.chars()) {
            let (holder, other) = (bench.begin(ReadCommitted), bench.begin(ReadCommitted));
            assert!(holder.lock_table(7, held, true).unwrap());
            holder.put(0, &[0], b"").unwrap();
            holder.commit(|_| assert_eq!(other.lock_table(7, wanted, true).unwrap(), mark == '.')).unwrap();
            assert!(other.lock_table(7, wanted, true).unwrap());
        }
    }
}

#[test]
fn a_ring_of_row_and_table_locks_has_one_victim() {
    let bench = with_rows();
    for size in 2..6 {
        let barrier = Barrier::new(size.into());
        let member = |number: u8| {
            let transaction = Client::new(bench.manager.clone(), Arc::default()).begin(ReadCommitted);
            let take = |number: u8| match number % 2 {
                0 => transaction.put(0, &[number], b""),
                _ => transaction.lock_table(number.into(), TableLock::Exclusive, false).map(drop),
            };
            take(number).unwrap();
            barrier.wait();
            take((number + 1) % size).err().map(|error| error.state)
        };
        let errors: Vec<_> = std::thread::scope(|scope| {
            let threads: Vec<_> = (0..size).map(|number| scope.spawn(move || member(number))).collect();
            threads.into_iter().filter_map(|thread| thread.join().unwrap()).collect()
        });
        assert_eq!(errors, [SqlState::DEADLOCK_DETECTED]);
    }
}

#[test]
fn a_cancel_ends_a_wait_and_a_panic_leaves_no_trace() {
    let bench = with_rows();
    let holder = bench.begin(ReadCommitted);
    holder.put(0, &[0], b"new").unwrap();
    let interrupt = Arc::new(Interrupt::default());
    interrupt.cancel();
    let waiter = Client::new(bench.manager.clone(), interrupt).begin(ReadCommitted);
    assert_eq!(waiter.delete(0, &[0]).unwrap_err().state, SqlState::QUERY_CANCELED);

    let scan = std::panic::AssertUnwindSafe(|| holder.scan(0, &mut |_, _| panic!("in a callback")));
    assert!(std::panic::catch_unwind(scan).is_err());
    holder.rollback();
    bench.commit(|other| assert_eq!(other.get_for_update(0, &[0]).unwrap().unwrap(), b"old"));
}
