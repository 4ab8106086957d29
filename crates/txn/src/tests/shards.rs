//! Several shards: their folders, two-phase commit, and commits that are not durable yet.

use std::fs;
use std::sync::Arc;

use fastrand::Rng;
use twill_rowstore::{Action, Logged, Options, Store};
use twill_types::{Result, SqlState, partition_on};

use super::{Bench, tiny};
use crate::Isolation::{ReadCommitted, Serializable};
use crate::{Client, Manager, Transaction};

fn three_shards() -> Bench {
    Bench::new(Options { shards: Some(3), ..tiny() })
}

fn put(transaction: &Transaction, shards: &[usize], value: &[u8]) -> Result<()> {
    shards.iter().try_for_each(|&shard| transaction.put(partition_on(shard, 0), b"key", value))
}

fn get(bench: &Bench, shard: usize) -> Result<Option<Vec<u8>>> {
    bench.begin(ReadCommitted).get(partition_on(shard, 0), b"key")
}

fn syncs(bench: &Bench) -> [u64; 3] {
    [0, 1, 2].map(|shard| {
        bench.store().shard_metrics(shard).iter().find(|(name, _)| *name == "log_syncs").unwrap().1
    })
}

/// Commits as far as the sync, as if its thread stood still there.
fn leave_pending(bench: &Bench, shards: &[usize], value: &[u8]) -> Logged {
    let transaction = bench.begin(ReadCommitted);
    put(&transaction, shards, value).unwrap();
    let (state, store) = (&transaction.0, bench.store());
    let coordinator = state.books().redo.prepare(store, state.depends_on.get()).unwrap();
    state.books().redo.commit(store, coordinator, &state.owner).unwrap()
}

#[test]
fn one_shard_takes_one_sync_and_three_take_three() {
    let bench = three_shards();
    bench.commit(|transaction| {
        put(transaction, &[1], b"a").unwrap();
        let savepoint = transaction.savepoint();
        put(transaction, &[2], &[0; 9000]).unwrap();
        transaction.rollback_to(&savepoint);
    });
    assert_eq!(syncs(&bench), [0, 1, 0]);
    bench.commit(|transaction| put(transaction, &[0, 1, 2], b"b").unwrap());
    assert_eq!(syncs(&bench), [1, 2, 1]);
    assert_eq!(
        ["commits_one_phase", "commits_two_phase", "commits"].map(|name| bench.metric(name)),
        [1, 1, 2]
    );
}

#[test]
fn a_commit_is_whole_or_absent_wherever_it_is_cut_short() {
    let mut outcomes = [0; 2];
    for seed in 0..150 {
        let (bench, mut random) = (three_shards(), Rng::with_seed(seed));
        let mut allowed = vec![None];
        bench.disks[random.usize(..3)].fail_after_syncs(random.u64(..5));
        for round in 0..4 {
            let (transaction, value) =
                (bench.begin(ReadCommitted), vec![round; [1, 5000][random.usize(..2)]]);
            allowed.push(Some(value.clone()));
            // The largest part coordinates.
            let ballast = |shard| transaction.put(partition_on(shard, 1), b"ballast", b"");
            let written = put(&transaction, &[0, 1, 2], &value).and_then(|()| ballast(random.usize(..3)));
            if written.and_then(|()| transaction.commit(|_| ())).is_err() {
                break;
            }
            allowed = vec![Some(value)];
            if random.u8(..4) == 0 && bench.store().checkpoint().is_err() {
                break;
            }
        }
        bench.write_back_some(&mut random);
        let bench = bench.after_power_cuts(random.usize(..3), &mut random);
        let found = get(&bench, 0).unwrap();
        let place = allowed.iter().position(|value| *value == found).unwrap_or_else(|| panic!("seed {seed}"));
        outcomes[place] += allowed.len() - 1;
        assert!((1..3).all(|shard| get(&bench, shard).unwrap() == found), "seed {seed}");
        assert!(
            (0..3).all(|shard| bench.store().row_count(partition_on(shard, 0)) == u64::from(found.is_some()))
        );
    }
    assert!(outcomes.iter().all(|&count| count > 0), "{outcomes:?}");
}

#[test]
fn only_a_reader_of_a_pending_row_waits_for_another_shard() {
    let bench = three_shards();
    let pending = leave_pending(&bench, &[0], b"early");
    bench.commit(|transaction| put(transaction, &[1], b"late").unwrap());
    assert!(bench.store().now() > pending.timestamp);
    assert_eq!(get(&bench, 1).unwrap().unwrap(), b"late");
    assert_eq!(bench.begin(ReadCommitted).get(0, b"other").unwrap(), None);
    assert_eq!(syncs(&bench), [0, 1, 0]);
    assert_eq!(get(&bench, 0).unwrap().unwrap(), b"early");
    assert_eq!(syncs(&bench), [1, 1, 0]);
}

#[test]
fn a_commit_in_doubt_is_never_read_and_stops_all_changes() {
    let bench = three_shards();
    let pending = leave_pending(&bench, &[0], b"early");
    bench.commit(|transaction| put(transaction, &[1], b"late").unwrap());
    bench.disks[0].fail_after_syncs(0);
    assert!(bench.store().make_durable(&pending).is_err() && get(&bench, 0).is_err());
    assert!(bench.begin(ReadCommitted).scan(0, &mut |_, _| panic!("it saw the row")).is_err());
    assert!(bench.store().snapshot().get(0, b"key").is_err());
    assert_eq!(get(&bench, 1).unwrap().unwrap(), b"late");
    let writer = bench.begin(ReadCommitted);
    assert!(put(&writer, &[2], b"more").and_then(|()| writer.commit(|_| ())).is_err());
    assert!(bench.store().drop_partition(partition_on(1, 0)).is_err());
    assert_eq!(get(&bench, 1).unwrap().unwrap(), b"late");
}

#[test]
fn a_commit_that_follows_one_in_another_log_keeps_its_place() {
    for seed in 0..20 {
        let (bench, mut random) = (three_shards(), Rng::with_seed(seed));
        let mut feed = bench.store().feed(0).unwrap();
        leave_pending(&bench, &[0, 1], b"first");
        leave_pending(&bench, &[0, 1], b"second");
        bench.commit(|transaction| {
            transaction.statement().unwrap().overwrite(0, b"key", Action::Put(b"third")).unwrap();
        });
        if random.bool() {
            let mut rows = Vec::new();
            feed.drain(&|_| true, &mut |change| {
                rows.extend(change.row.unwrap());
                Ok(())
            })
            .unwrap();
            assert_eq!(String::from_utf8(rows).unwrap(), "firstsecondthird");
        }
        drop(feed);
        let bench = bench.after_power_cut(&mut random);
        assert_eq!([0, 1].map(|shard| get(&bench, shard).unwrap().unwrap()), [&b"third"[..], b"second"]);
    }
}

#[test]
fn a_prepared_transaction_that_fails_its_check_leaves_nothing() {
    let bench = three_shards();
    let loser = bench.begin(Serializable);
    assert!(!loser.statement().unwrap().get(partition_on(2, 0), b"key", &mut Vec::new()).unwrap());
    put(&loser, &[0, 1], b"lost").unwrap();
    bench.commit(|transaction| put(transaction, &[2], b"won").unwrap());
    assert_eq!(loser.commit(|_| ()).unwrap_err().state, SqlState::SERIALIZATION_FAILURE);
    drop(loser);
    let bench = bench.after_power_cut(&mut Rng::with_seed(0));
    assert_eq!([0, 1, 2].map(|shard| get(&bench, shard).unwrap().is_some()), [false, false, true]);
}

#[test]
fn shards_can_be_added_but_not_taken_away() {
    let folder = tempfile::tempdir().unwrap();
    let open = |shards| Store::open(folder.path(), Options { shards, ..tiny() });
    for (wanted, count) in [(None, 1), (Some(3), 3), (None, 3), (Some(3), 3)] {
        let store = open(wanted).unwrap();
        let transaction = Client::new(Manager::new(store.clone()), Arc::default()).begin(ReadCommitted);
        assert_eq!(store.shard_count(), count);
        assert_eq!(transaction.get(0, b"key").unwrap().is_some(), count > 1);
        put(&transaction, &[0, count - 1], b"value").unwrap();
        assert!(put(&transaction, &[count], b"value").is_err());
        transaction.commit(|_| ()).unwrap();
        store.close().unwrap();
    }
    let refusal = |shards| open(shards).err().expect("it is refused");
    assert!(refusal(Some(2)).message.contains("has 3 shards"));
    assert!([0, 257].iter().all(|&count| refusal(Some(count)).state == SqlState::INVALID_PARAMETER_VALUE));
    fs::remove_dir_all(folder.path().join("shard-1")).unwrap();
    assert_eq!(refusal(None).state, SqlState::DATA_CORRUPTED);
    assert!(refusal(Some(4)).message.contains("shard-1"));
}

#[test]
fn is_taken_sees_the_latest_state_and_creates_nothing() {
    let bench = three_shards();
    let (asker, writer) = (bench.begin(ReadCommitted), bench.begin(ReadCommitted));
    let statement = asker.statement().unwrap();
    assert!(!statement.is_taken(0, b"key").unwrap());
    statement.scan_all(0, &mut |_, _| panic!("there is no row")).unwrap();
    assert_eq!(bench.metric("partitions"), 0);
    put(&writer, &[0], b"value").unwrap();
    assert_eq!(statement.is_taken(0, b"key").unwrap_err().state, SqlState::LOCK_NOT_AVAILABLE);
    writer.commit(|_| ()).unwrap();
    assert!(statement.is_taken(0, b"key").unwrap() && !asker.has_writes());
    assert!(statement.insert(0, b"own", b"").unwrap() && statement.is_taken(0, b"own").unwrap());
}
