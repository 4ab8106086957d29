//! Memory, checkpoints, samples and the data folder.

use std::fs;

use twill_rowstore::{Drained, Options, Store};
use twill_types::SqlState;

use super::{Bench, tiny};
use crate::Isolation::{ReadCommitted, RepeatableRead};

fn load(bench: &Bench, partition: u64, keys: std::ops::Range<u32>) {
    bench.commit(|transaction| {
        let statement = transaction.statement().unwrap();
        for key in keys.map(u32::to_be_bytes) {
            assert!(statement.insert(partition, &key, &key.repeat(25)).unwrap());
        }
    });
}

fn count(bench: &Bench, partition: u64) -> usize {
    let mut count = 0;
    let visit = &mut |key: &[u8], value: &[u8]| {
        count += usize::from(value == key.repeat(25));
        Ok(())
    };
    bench.begin(ReadCommitted).scan(partition, visit).unwrap();
    count
}

#[test]
fn one_transaction_can_be_many_times_the_memory() {
    let mut bench = Bench::new(Options { memory_bytes: 512 << 10, ..tiny() });
    load(&bench, 0, 0..30_000);
    for _ in 0..2 {
        assert!(bench.metric("buffer_swapped_bytes") > 2 << 20 && bench.metric("buffer_bytes") < 512 << 10);
        assert_eq!(count(&bench, 0), 30_000);
        bench = bench.after_power_cut(&mut fastrand::Rng::with_seed(0));
    }
    bench.store().checkpoint().unwrap();
    assert_eq!(count(&bench, 0), 30_000);
    assert!(bench.metric("buffer_bytes") < 512 << 10 && bench.metric("log_bytes") < 64 << 10);
}

#[test]
fn old_versions_go_even_beside_a_long_snapshot() {
    let bench = Bench::new(Options::default());
    load(&bench, 0, 0..1);
    let reader = bench.begin(RepeatableRead);
    let statement = reader.statement().unwrap();
    let key = 0u32.to_be_bytes();
    (0..1000).for_each(|_| bench.commit(|writer| writer.put(0, &key, &[1; 100]).unwrap()));
    bench.store().collect_garbage();
    let mut value = Vec::new();
    assert!(statement.get(0, &key, &mut value).unwrap() && value == [0; 100]);
    assert!(bench.metric("buffer_bytes") < 4 << 10);

    let writer = bench.begin(ReadCommitted);
    (0..5000).for_each(|_| writer.put(0, &key, &[2; 100]).unwrap());
    assert!(bench.metric("buffer_bytes") < 8 << 10);
}

#[test]
fn a_drained_queue_gives_its_leaves_back() {
    let bench = Bench::new(Options::default());
    load(&bench, 0, 0..5000);
    bench.store().checkpoint().unwrap();
    let full = bench.metric("buffer_bytes");
    bench.commit(|transaction| {
        (0..4990u32).for_each(|key| transaction.delete(0, &key.to_be_bytes()).unwrap())
    });
    bench.store().collect_garbage();
    assert!(bench.metric("buffer_bytes") < full / 2);
    bench.store().checkpoint().unwrap();
    assert_eq!(count(&bench.after_power_cut(&mut fastrand::Rng::with_seed(0)), 0), 10);
}

#[test]
fn samples_and_split_keys_are_even_after_a_restart() {
    let bench = Bench::new(Options::default());
    load(&bench, 0, 0..20_000);
    bench.store().checkpoint().unwrap();
    let bench = bench.after_power_cut(&mut fastrand::Rng::with_seed(0));
    let number = |bytes: &[u8]| u32::from_be_bytes(*bytes.first_chunk().unwrap());
    for size in [400, 4000] {
        let mut quarters = [0; 4];
        bench
            .store()
            .sample(0, size)
            .unwrap()
            .iter()
            .for_each(|row| quarters[number(row) as usize / 5000] += 1);
        assert!(quarters.iter().all(|&count| (size / 6..size / 3).contains(&count)), "{quarters:?}");
    }
    let splits = bench.store().split_keys(0, 4);
    assert!(splits.iter().map(|key| (number(key) + 2500) / 5000).eq(1..4));
}

#[test]
fn a_dropped_partition_stays_dropped_when_its_id_is_used_again() {
    let bench = Bench::new(tiny());
    load(&bench, 0, 0..100);
    bench.store().checkpoint().unwrap();
    load(&bench, 0, 100..200);
    bench.store().drop_partition(0).unwrap();
    assert_eq!((bench.metric("buffer_bytes"), bench.store().partitions().len()), (0, 0));
    load(&bench, 0, 50..60);
    let bench = bench.after_power_cut(&mut fastrand::Rng::with_seed(0));
    bench.store().checkpoint().unwrap();
    assert_eq!(
        (count(&bench, 0), fs::read_dir(bench.folder.path().join("shard-0/base")).unwrap().count()),
        (10, 1)
    );
}

#[test]
fn a_feed_that_lags_too_far_is_told_so() {
    let bench = Bench::new(Options { retained_log_bytes: 100 << 10, ..tiny() });
    let mut feed = bench.store().feed(0).unwrap();
    (0..10).for_each(|batch| load(&bench, 0, batch * 300..(batch + 1) * 300));
    bench.store().checkpoint().unwrap();
    assert_eq!(feed.drain(&|_| true, &mut |_| Ok(())).unwrap(), Drained::Overrun);
    assert!(bench.store().feed_at(0, feed.position()).unwrap().is_none());
}

#[test]
fn a_failed_checkpoint_loses_nothing() {
    let bench = Bench::new(tiny());
    load(&bench, 0, 0..500);
    let (base, aside) = (bench.folder.path().join("shard-0/base"), bench.folder.path().join("aside"));
    fs::rename(&base, &aside).and_then(|()| fs::write(&base, "not a folder")).unwrap();
    assert!(bench.store().checkpoint().is_err());
    load(&bench, 0, 500..2000);
    fs::remove_file(&base).and_then(|()| fs::rename(&aside, &base)).unwrap();
    bench.store().checkpoint().unwrap();
    assert_eq!(count(&bench.after_power_cut(&mut fastrand::Rng::with_seed(0)), 0), 2000);
}

#[test]
fn a_folder_in_use_or_damaged_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let refusal = || Store::open(folder.path(), tiny()).err().expect("it is refused");
    let store = Store::open(folder.path(), tiny()).unwrap();
    assert_eq!(refusal().state, SqlState::OBJECT_IN_USE);
    store.close().unwrap();
    drop(store);
    fs::remove_dir_all(folder.path().join("shard-0/log")).unwrap();
    assert!(refusal().message.contains("log"));
    fs::write(folder.path().join("manifest"), "damaged").unwrap();
    assert!(refusal().message.contains("manifest"));
}

#[test]
fn damage_to_a_base_stops_the_start_and_deletes_nothing() {
    let bench = Bench::new(tiny());
    load(&bench, 0, 0..100);
    bench.store().checkpoint().unwrap();
    let Bench { manager, disks, folder, .. } = bench;
    drop(manager);
    let open = || super::open_store(&folder, &disks, &tiny());
    drop(open().unwrap());
    let list = |path: &std::path::Path| fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path());
    let base = list(&folder.path().join("shard-0/base")).next().unwrap();
    let is_checked = |path: &std::path::PathBuf| path.is_file() && !path.ends_with("current");
    for path in list(&base).chain(list(&base.join("tables"))).filter(is_checked) {
        let bytes = fs::read(&path).unwrap();
        for place in [10, 17, bytes.len() / 2] {
            let mut changed = bytes.clone();
            changed[place] ^= 1;
            fs::write(&path, changed).unwrap();
            let error = open().err().expect("the damage is noticed");
            assert!(error.message.contains(path.to_str().unwrap()), "{error}");
        }
        fs::write(&path, bytes).unwrap();
    }
    assert_eq!(count(&Bench::open(folder, disks, tiny()), 0), 100);
}

#[test]
fn small_partitions_share_a_tree_that_forgets_the_dropped_ones() {
    let (mut bench, mut random) =
        (Bench::new(Options { own_trees: 2, ..tiny() }), fastrand::Rng::with_seed(0));
    let trees = |bench: &Bench| fs::read_dir(bench.folder.path().join("shard-0/base")).unwrap().count();
    (0..100).for_each(|partition| load(&bench, partition, 0..partition as u32 + 1));
    bench.store().checkpoint().unwrap();
    assert_eq!(trees(&bench), 3);
    (50..100).for_each(|partition| bench.store().drop_partition(partition).unwrap());
    load(&bench, 60, 500..503);
    for _ in 0..2 {
        bench.store().checkpoint().unwrap();
        bench = bench.after_power_cut(&mut random);
        assert!((0..50).all(|partition| count(&bench, partition) == partition as usize + 1));
        assert_eq!((count(&bench, 60), count(&bench, 61), bench.metric("partitions")), (3, 0, 51));
    }
    (2..61).for_each(|partition| bench.store().drop_partition(partition).unwrap());
    bench.store().checkpoint().unwrap();
    assert_eq!(trees(&bench), 2);
}
