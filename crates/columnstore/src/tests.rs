//! Copies against a model: random commits, merges and restarts, read at old and new snapshots.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use fastrand::Rng;
use twill_catalog::{Column, Division, Method, PartitionKey, Partitioning, Placement, Table};
use twill_rowstore::{Options, Snapshot, Store};
use twill_txn::{Client, Isolation, Manager};
use twill_types::{Decimal, Digits, Interrupt, Interval, SqlState, Type, Value, key};

use crate::{ColumnStore, Data, OwnWrites};

const SHARDS: usize = 3;

type Model = BTreeMap<i64, Vec<Value>>;

struct Database {
    rows: Arc<Store>,
    columns: Arc<ColumnStore>,
    client: Client,
}

fn table() -> Table {
    table_of(1, 5)
}

fn table_of(id: u64, partitions: usize) -> Table {
    let mut table = Table::new(id, 1, "t".into(), id);
    let division = Division::new(Method::Hash, vec![0], Division::even_parts("p", partitions, 0, SHARDS));
    *table.partitioning_mut() =
        Partitioning::new(vec![PartitionKey::Column(0)], Placement::Divided(division));
    let mut numbers = id * 1000..;
    table.allocate(&mut || Ok(numbers.next().unwrap())).unwrap();
    let money = Type::Numeric(Some(Digits { precision: 9, scale: 2 }));
    let types =
        [Type::Int8, Type::Int8, money, Type::NUMERIC, Type::Float8, Type::Text, Type::INTERVAL, Type::Bytea];
    table.columns = types.into_iter().map(|ty| Column::new(ty.to_string(), ty)).collect();
    table
}

/// The store does not care how rows are routed.
fn partition_of(table: &Table, id: i64) -> u64 {
    let partitions = table.row_partitions();
    partitions[id as usize % partitions.len()]
}

fn random_row(random: &mut Rng, id: i64) -> Vec<Value> {
    let others = [
        Value::Int(random.i64(..) >> [63, 55, 48, 34, 0][id as usize / 100 % 5]),
        Value::Decimal(if random.u8(..) == 0 {
            Decimal::NAN
        } else {
            Decimal::new(random.i128(-999..99_999), 2)
        }),
        Value::Decimal(Decimal::new(random.i128(..1000) >> 70, u16::from(random.u8(..) == 0))),
        Value::Float(f64::from_bits(random.u64(..))),
        Value::text("é".repeat(random.usize(..9))),
        Value::Interval(Interval { months: random.i32(..), days: 1, micros: random.i64(..) }),
        Value::Bytes(vec![random.u8(..); random.usize(..3)].into()),
    ];
    let or_null = |value| if random.u8(..10) == 0 { Value::Null } else { value };
    [Value::Int(id)].into_iter().chain(others.map(or_null)).collect()
}

fn encode(table: &Table, id: i64, values: Option<&Vec<Value>>) -> (Vec<u8>, Option<Vec<u8>>) {
    let (mut key, mut row) = (Vec::new(), Vec::new());
    key::encode_int(id, &mut key);
    (key, values.inspect(|values| table.layout().encode(values, &mut row)).map(|_| row))
}

impl Database {
    fn open(folder: &Path) -> Self {
        Self::with_memory(folder, usize::MAX)
    }

    fn with_memory(folder: &Path, memory_bytes: usize) -> Self {
        let rows = Store::open(
            &folder.join("rows"),
            Options { segment_bytes: 1 << 20, shards: Some(SHARDS), ..Options::default() },
        )
        .unwrap();
        let columns = ColumnStore::open(rows.clone(), &folder.join("columns"), memory_bytes).unwrap();
        Self { client: Client::new(Manager::new(rows.clone()), Arc::default()), rows, columns }
    }

    fn close(self) {
        self.columns.shutdown();
        self.rows.close().unwrap();
    }

    fn change(&self, table: &Table, model: &mut Model, random: &mut Rng, count: usize) {
        let transaction = self.client.begin(Isolation::ReadCommitted);
        let ids = 0..if random.bool() { 20 } else { 600 };
        for _ in 0..count {
            let id = random.i64(ids.clone());
            let mut row = (random.u8(..4) > 0).then(|| random_row(random, id));
            row.iter_mut().for_each(|row| row.resize(table.columns.len(), Value::Int(id)));
            match encode(table, id, row.as_ref()) {
                (key, Some(row)) => transaction.put(partition_of(table, id), &key, &row).unwrap(),
                (key, None) => transaction.delete(partition_of(table, id), &key).unwrap(),
            }
            set(model, id, row);
        }
        transaction.commit(|_| {}).unwrap();
    }

    #[track_caller]
    fn check(&self, table: &Table, snapshot: &Snapshot, own_writes: Option<OwnWrites>, model: &Model) {
        let view = self
            .columns
            .read(table, &table.row_partitions(), snapshot, own_writes, &Interrupt::default())
            .unwrap();
        let mut found = Vec::new();
        for visible in &view.chunks {
            let is_shown = |row: &usize| visible.hidden.as_ref().is_none_or(|hidden| !hidden.get(*row));
            for row in (0..visible.chunk.rows()).filter(is_shown) {
                let value = |(position, _)| {
                    let column = visible.chunk.column(position);
                    if let Some(packed) = column.packed().filter(|_| !column.is_null(row)) {
                        assert!((column.zones[0].min..=column.zones[0].max).contains(&packed.get(row)));
                    }
                    column.value(row, &view.dictionaries[position])
                };
                found.push(table.live_columns().map(value).collect::<Vec<_>>());
            }
        }
        found.sort();
        assert_eq!(found.len(), model.len());
        for (found, expected) in found.iter().zip(model.values()) {
            let expected: Vec<_> = table.live_columns().map(|(position, _)| &expected[position]).collect();
            assert!(found.iter().zip(&expected).all(|(a, b)| a.is_identical(b)), "{found:?} {expected:?}");
        }
    }

    /// Repeats `work` until a background thread has counted something.
    #[track_caller]
    fn until_counted(&self, name: &str, mut work: impl FnMut()) {
        let counted = (0..10_000).any(|_| {
            work();
            std::thread::sleep(std::time::Duration::from_millis(10));
            self.metric(name) > 0
        });
        assert!(counted, "{name} stayed at 0");
    }

    fn metric(&self, name: &str) -> u64 {
        self.columns.metrics().into_iter().find(|(own, _)| *own == name).unwrap().1
    }
}

fn set(model: &mut Model, id: i64, row: Option<Vec<Value>>) {
    match row {
        Some(row) => model.insert(id, row),
        None => model.remove(&id),
    };
}

#[test]
fn every_snapshot_sees_its_rows_through_changes_and_merges() {
    let (folder, table, random) = (tempfile::tempdir().unwrap(), table_of(1, 2), &mut Rng::with_seed(1));
    let (database, mut model) = (Database::open(folder.path()), Model::new());
    // The test does the merging, so that it happens at known points and between the halves of a merge.
    database.columns.shutdown();
    database.change(&table, &mut model, random, 300);
    let mut snapshots = vec![(database.rows.snapshot(), model.clone())];
    database.change(&table, &mut model, random, 300);
    database.columns.load(&table, &Interrupt::default()).unwrap();
    let mut copies = database.columns.shared.copies();
    copies.sort_by_key(|copy| copy.partition);
    for _ in 0..150 {
        let copy = &copies[random.usize(..copies.len())];
        let before = copy.pieces.lock().clone();
        for _ in 0..random.usize(1..3) {
            let count = random.usize(1..30);
            database.change(&table, &mut model, random, count);
            snapshots.push((database.rows.snapshot(), model.clone()));
        }
        let (snapshot, expected) = &snapshots[random.usize(..snapshots.len())];
        database.check(&table, snapshot, None, expected);
        match random.u8(..4) {
            0 => copy.merge_into_segments(&before),
            1 => drop(copy.merge(database.rows.oldest_snapshot())),
            _ => snapshots.retain(|_| random.u8(..3) > 0),
        }
    }
    snapshots.clear();
    database.check(&table, &database.rows.snapshot(), None, &model);
    let mut rows = 0;
    for copy in copies {
        copy.merge(database.rows.oldest_snapshot());
        let before = copy.pieces.lock().clone();
        copy.merge_into_segments(&before);
        let pieces = copy.pieces.lock().clone();
        rows += pieces.segments.iter().map(|piece| piece.chunk.rows()).sum::<usize>();
        assert!(pieces.segments.iter().flat_map(|piece| piece.chunk.keys.iter()).is_sorted());
    }
    database.check(&table, &database.rows.snapshot(), None, &model);
    assert_eq!(rows, model.len());
    assert_eq!(database.metric("column_builds"), 1);
}

#[test]
fn a_reader_sees_its_own_writes() {
    let (folder, table, random) = (tempfile::tempdir().unwrap(), table(), &mut Rng::with_seed(2));
    let (database, mut model) = (Database::open(folder.path()), Model::new());
    database.change(&table, &mut model, random, 900);
    let (mut own, mut writes) = (model.clone(), Vec::new());
    for id in (0..700).step_by(3) {
        let row = random.bool().then(|| random_row(random, id));
        writes.push((partition_of(&table, id), encode(&table, id, row.as_ref())));
        set(&mut own, id, row);
    }
    let own_writes: OwnWrites = &|partition, visit| {
        let mut own = writes.iter().filter(|(own, _)| *own == partition);
        own.try_for_each(|(_, (key, row))| visit(key, row.as_deref()))
    };
    database.check(&table, &database.rows.snapshot(), Some(own_writes), &own);
    database.check(&table, &database.rows.snapshot(), None, &model);
}

#[test]
fn columns_can_be_added_and_dropped() {
    let (folder, mut table, random) = (tempfile::tempdir().unwrap(), table(), &mut Rng::with_seed(3));
    let (database, mut model) = (Database::open(folder.path()), Model::new());
    database.change(&table, &mut model, random, 200);
    database.check(&table, &database.rows.snapshot(), None, &model);
    // The first is rolled back, and the second takes its place.
    for (missing, is_kept) in [(Value::Int(5), false), (Value::Null, true)] {
        let (mut altered, mut widened) = (table.clone(), model.clone());
        altered.columns.push(Column::new("added".into(), Type::Int4));
        altered.columns.last_mut().unwrap().set_missing(missing.clone());
        altered.columns[2].dropped = !is_kept;
        widened.values_mut().for_each(|row| row.push(missing.clone()));
        if is_kept {
            database.change(&altered, &mut widened, random, 50);
        }
        database.check(&altered, &database.rows.snapshot(), None, &widened);
        if is_kept {
            (table, model) = (altered, widened);
        }
    }
    table = table.clone();
    table.columns[3].dropped = true;
    database.change(&table, &mut model, random, 50);
    database.check(&table, &database.rows.snapshot(), None, &model);
    assert_eq!(database.metric("column_builds"), 3);
}

fn segment_files(folder: &Path) -> Vec<std::path::PathBuf> {
    let paths = std::fs::read_dir(folder.join("columns")).unwrap().map(|entry| entry.unwrap().path());
    paths.filter(|path| path.extension().is_some_and(|extension| extension == "parquet")).collect()
}

#[test]
fn a_restart_picks_up_segments_unless_one_is_damaged() {
    let (folder, table, random) = (tempfile::tempdir().unwrap(), table(), &mut Rng::with_seed(4));
    let mut model = Model::new();
    for (round, is_restored) in [false, true, true, false, true].into_iter().enumerate() {
        if round == 3 {
            for path in segment_files(folder.path()) {
                let mut bytes = std::fs::read(&path).unwrap();
                bytes[20] ^= 1;
                std::fs::write(path, bytes).unwrap();
            }
        }
        let database = Database::open(folder.path());
        for _ in 0..4 {
            database.change(&table, &mut model, random, 100);
            database.check(&table, &database.rows.snapshot(), None, &model);
        }
        let status = database.columns.status();
        assert!(status.iter().all(|copy| copy.restored == is_restored));
        assert_eq!(status.iter().map(|copy| copy.rows).sum::<u64>(), model.len() as u64);
        database.change(&table, &mut model, random, 100);
        database.close();
    }
    let [foreign, noted, staged] =
        ["mine.parquet", "notes#1", "7-99.parquet#1"].map(|name| folder.path().join("columns").join(name));
    [&foreign, &noted, &staged].iter().for_each(|path| std::fs::write(path, "").unwrap());
    let database = Database::open(folder.path());
    table.row_partitions().into_iter().for_each(|partition| database.columns.drop_copy(partition));
    database.close();
    assert_eq!((segment_files(folder.path()), noted.exists(), staged.exists()), (vec![foreign], true, false));
}

#[test]
fn a_newer_manifest_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let database = Database::open(folder.path());
    std::fs::write(folder.path().join("manifest.json"), r#"{"version": 3}"#).unwrap();
    let error = ColumnStore::open(database.rows.clone(), folder.path(), 0).err().unwrap();
    assert_eq!(error.state, SqlState::FEATURE_NOT_SUPPORTED);
}

#[test]
fn a_column_of_many_distinct_strings_gets_no_codes() {
    use crate::column::ColumnBuilder;
    let dictionary = crate::dictionary::Dictionary::default();
    for (distinct, has_codes) in [(300, true), (30_000, false)] {
        let (mut builder, text) = (ColumnBuilder::new(twill_types::row::Storage::Text), |row: usize| {
            Value::text((row % distinct).to_string())
        });
        (0..30_000).for_each(|row| builder.push(text(row)));
        let (column, entries) = (builder.finish(&dictionary), dictionary.entries());
        assert_eq!(matches!(column.data, Data::Codes(_)), has_codes);
        assert!((0..30_000).all(|row| column.value(row, &entries) == text(row)));
    }
}

#[test]
fn the_transform_runs_on_an_interval_and_on_size_with_no_reader() {
    let (folder, table) = (tempfile::tempdir().unwrap(), table());
    let (database, mut model, mut random) = (Database::open(folder.path()), Model::new(), Rng::with_seed(1));
    database.change(&table, &mut model, &mut random, 50);
    database.check(&table, &database.rows.snapshot(), None, &model);
    database.change(&table, &mut model, &mut random, 50);
    database.until_counted("transform_changes", || {});
    database
        .until_counted("transform_runs_on_interval", || database.change(&table, &mut model, &mut random, 1));
    database.until_counted("transform_runs_on_size", || {
        let transaction = database.client.begin(Isolation::ReadCommitted);
        (0..40).for_each(|key| transaction.put(7, &[key], &[key; 1 << 16]).unwrap());
        transaction.commit(|_| {}).unwrap();
    });
    database.check(&table, &database.rows.snapshot(), None, &model);
    database.close();
}

#[test]
fn the_copy_read_longest_ago_is_evicted_and_comes_back_whole() {
    let (folder, first, second) = (tempfile::tempdir().unwrap(), table(), table_of(2, 4));
    let (database, mut model, mut random) =
        (Database::with_memory(folder.path(), 1), Model::new(), Rng::with_seed(2));
    database.change(&first, &mut model, &mut random, 200);
    database.check(&first, &database.rows.snapshot(), None, &model);
    database.check(&second, &database.rows.snapshot(), None, &Model::new());
    database.until_counted("column_evictions", || {});
    database.columns.shared.evict();
    let kept = std::collections::BTreeSet::from_iter(database.columns.partitions());
    assert_eq!(kept, second.row_partitions().into_iter().collect());
    database.change(&first, &mut model, &mut random, 200);
    database.check(&first, &database.rows.snapshot(), None, &model);
    database.close();
}

#[test]
fn copies_that_join_amid_two_phase_commits_miss_and_repeat_nothing() {
    let (folder, table) = (tempfile::tempdir().unwrap(), table());
    let (database, partitions) = (Database::open(folder.path()), table.row_partitions());
    let (manager, is_done) = (Manager::new(database.rows.clone()), AtomicBool::new(false));
    let write = |writer: i64| {
        let (client, random) =
            (Client::new(manager.clone(), Arc::default()), &mut Rng::with_seed(writer as u64));
        for _ in (0..20_000).take_while(|_| !is_done.load(Relaxed)) {
            let transaction = client.begin(Isolation::ReadCommitted);
            for _ in 0..random.u8(1..4) {
                let id = writer * 10 + random.i64(0..10);
                let (key, row) = encode(&table, id, Some(&random_row(random, id)));
                transaction.put(partition_of(&table, id), &key, &row.unwrap()).unwrap();
            }
            transaction.commit(|_| {}).unwrap();
        }
    };
    std::thread::scope(|scope| {
        (0..3).for_each(|writer| drop(scope.spawn(move || write(writer))));
        let random = &mut Rng::with_seed(5);
        for _ in 0..200 {
            database.columns.drop_copy(partitions[random.usize(..partitions.len())]);
            database.columns.load(&table, &Interrupt::default()).unwrap();
            let (snapshot, mut model) = (database.rows.snapshot(), Model::new());
            for &partition in &partitions {
                let mut note = |_: &[u8], row: &[u8]| {
                    let values: Vec<_> =
                        (0..table.columns.len()).map(|at| table.layout().get(row, at)).collect();
                    model.insert(values[0].as_int(), values);
                    Ok(true)
                };
                snapshot.scan(partition, &[], None, &mut note).unwrap();
            }
            database.check(&table, &snapshot, None, &model);
        }
        is_done.store(true, Relaxed);
    });
    assert_eq!(database.metric("column_private_builds"), 0);
}

#[test]
fn small_partitions_of_a_large_table_are_rebuilt_with_the_dictionaries_of_the_saved_ones() {
    let (folder, table, random) = (tempfile::tempdir().unwrap(), table_of(1, 100), &mut Rng::with_seed(6));
    let mut model = Model::new();
    for round in 0..2 {
        let database = Database::open(folder.path());
        (0..6).for_each(|_| database.change(&table, &mut model, random, 150));
        let some = &table.row_partitions()[..10];
        database.columns.read(&table, some, &database.rows.snapshot(), None, &Interrupt::default()).unwrap();
        assert!(round > 0 || database.columns.partitions().len() == some.len());
        database.check(&table, &database.rows.snapshot(), None, &model);
        let restored = database.columns.status().iter().filter(|copy| copy.restored).count();
        assert!(if round == 0 { restored == 0 } else { (1..100).contains(&restored) }, "{restored}");
        database.close();
    }
}
