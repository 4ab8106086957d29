//! Copies against a model: random commits, merges and restarts, read at old and new snapshots.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use fastrand::Rng;
use twill_catalog::{Column, Table};
use twill_rowstore::{Options, Snapshot, Store};
use twill_txn::{Client, Isolation, Manager};
use twill_types::{Decimal, Digits, Interrupt, Interval, SqlState, Type, Value, key};

use crate::{ColumnStore, Data, OwnWrites};

const PARTITION: u64 = 7;

type Model = BTreeMap<i64, Vec<Value>>;

struct Database {
    rows: Arc<Store>,
    columns: Arc<ColumnStore>,
    client: Client,
}

fn table() -> Table {
    let mut table = Table::new(1, 1, "t".into(), PARTITION);
    let money = Type::Numeric(Some(Digits { precision: 9, scale: 2 }));
    let types =
        [Type::Int8, Type::Int8, money, Type::NUMERIC, Type::Float8, Type::Text, Type::Interval, Type::Bytea];
    table.columns = types.into_iter().map(|ty| Column::new(ty.to_string(), ty)).collect();
    table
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
        let rows =
            Store::open(&folder.join("rows"), Options { segment_bytes: 1 << 20, ..Options::default() })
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
                (key, Some(row)) => transaction.put(PARTITION, &key, &row).unwrap(),
                (key, None) => transaction.delete(PARTITION, &key).unwrap(),
            }
            set(model, id, row);
        }
        transaction.commit(|_| {}).unwrap();
    }

    #[track_caller]
    fn check(&self, table: &Table, snapshot: &Snapshot, own_writes: Option<OwnWrites>, model: &Model) {
        let view = self.columns.read(table, snapshot, own_writes, &Interrupt::default()).unwrap();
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
    let (folder, table, random) = (tempfile::tempdir().unwrap(), table(), &mut Rng::with_seed(1));
    let (database, mut model) = (Database::open(folder.path()), Model::new());
    // The test does the merging, so that it happens at known points and between the halves of a merge.
    database.columns.shutdown();
    database.change(&table, &mut model, random, 300);
    let mut snapshots = vec![(database.rows.snapshot(), model.clone())];
    database.change(&table, &mut model, random, 300);
    database.columns.load(&table, &Interrupt::default()).unwrap();
    let copy = database.columns.shared.copies().remove(0);
    for _ in 0..150 {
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
    copy.merge(database.rows.oldest_snapshot());
    let before = copy.pieces.lock().clone();
    copy.merge_into_segments(&before);
    database.check(&table, &database.rows.snapshot(), None, &model);
    let pieces = copy.pieces.lock().clone();
    assert_eq!(pieces.segments.iter().map(|piece| piece.chunk.rows()).sum::<usize>(), model.len());
    assert!(pieces.segments.iter().flat_map(|piece| piece.chunk.keys.iter()).is_sorted());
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
        writes.push(encode(&table, id, row.as_ref()));
        set(&mut own, id, row);
    }
    let own_writes: OwnWrites = &|visit| writes.iter().try_for_each(|(key, row)| visit(key, row.as_deref()));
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
        let status = database.columns.status().remove(0);
        assert_eq!((status.restored, status.rows), (is_restored, model.len() as u64));
        database.change(&table, &mut model, random, 100);
        database.close();
    }
    let [foreign, noted, staged] =
        ["mine.parquet", "notes#1", "7-99.parquet#1"].map(|name| folder.path().join("columns").join(name));
    [&foreign, &noted, &staged].iter().for_each(|path| std::fs::write(path, "").unwrap());
    let database = Database::open(folder.path());
    database.columns.drop_copy(PARTITION);
    database.close();
    assert_eq!((segment_files(folder.path()), noted.exists(), staged.exists()), (vec![foreign], true, false));
}

#[test]
fn a_newer_manifest_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let database = Database::open(folder.path());
    std::fs::write(folder.path().join("manifest.json"), r#"{"version": 2}"#).unwrap();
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
        (0..40).for_each(|key| transaction.put(PARTITION + 1, &[key], &[key; 1 << 16]).unwrap());
        transaction.commit(|_| {}).unwrap();
    });
    database.check(&table, &database.rows.snapshot(), None, &model);
    database.close();
}

#[test]
fn the_copy_read_longest_ago_is_evicted_and_comes_back_whole() {
    let (folder, first, mut second) = (tempfile::tempdir().unwrap(), table(), table());
    second.partitioning_mut().root = twill_catalog::Placement::Single(PARTITION + 1);
    let (database, mut model, mut random) =
        (Database::with_memory(folder.path(), 1), Model::new(), Rng::with_seed(2));
    database.change(&first, &mut model, &mut random, 200);
    database.check(&first, &database.rows.snapshot(), None, &model);
    database.check(&second, &database.rows.snapshot(), None, &Model::new());
    database.until_counted("column_evictions", || {});
    assert_eq!(database.columns.partitions(), [PARTITION + 1]);
    database.change(&first, &mut model, &mut random, 200);
    database.check(&first, &database.rows.snapshot(), None, &model);
    database.close();
}
