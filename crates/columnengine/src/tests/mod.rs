//! Random expressions and plans over stored tables, against the scalar interpreter and plain loops.

mod expressions;
mod operators;

use std::sync::Arc;

use fastrand::Rng;
use twill_catalog::{Column, Division, Method, PartitionKey, Partitioning, Placement, Table};
use twill_columnstore::{ColumnStore, TableView};
use twill_functions::{Context, Environment};
use twill_plan::{
    Access, ColumnId, ColumnInfo, Expr, Flow, Frame, KeyLimit, Op, Plan, Runtime, Scan, Sink, Subquery,
};
use twill_rowstore::{Options, Store};
use twill_txn::{Client, Isolation, Manager};
use twill_types::{Decimal, Digits, Error, Interrupt, Result, Type, Value, key};

use crate::{ColumnEngine, ColumnState, RowEngine, Statement};

const MONEY: Type = Type::Numeric(Some(Digits { precision: 12, scale: 2 }));
/// The columns of every table.
const TYPES: [Type; 12] = [
    Type::Int8,
    Type::Int2,
    Type::Int4,
    Type::Int8,
    MONEY,
    Type::NUMERIC,
    Type::Float8,
    Type::Float4,
    Type::Text,
    Type::Text,
    Type::Date,
    Type::Bool,
];

type Row = Vec<Value>;

/// `spread` goes from 0, for a few small values, to 3, for the ends of the type's range too.
fn random_value(random: &mut Rng, ty: Type, spread: u8) -> Value {
    let integer = |random: &mut Rng, bits: u32| match random.u8(..=spread) {
        0 => random.i64(0..6),
        1 => random.i64(-200..200),
        2 => random.i64(..) >> (64 - bits / 2),
        _ => [i64::MIN, i64::MAX, random.i64(..)][random.usize(..3)] >> (64 - bits),
    };
    let is_odd = spread == 3 && random.u8(..8) == 0;
    match ty {
        Type::Bool => Value::Bool(random.bool()),
        Type::Int2 => Value::Int(integer(random, 16)),
        Type::Int4 | Type::Date => Value::Int(integer(random, if ty == Type::Date { 20 } else { 32 })),
        Type::Int8 => Value::Int(integer(random, 64)),
        Type::Numeric(_) if is_odd => Value::Decimal(Decimal::NAN),
        MONEY => Value::Decimal(Decimal::new(integer(random, 39).into(), 2)),
        Type::Numeric(_) => {
            Value::Decimal(Decimal::new(integer(random, 64).into(), random.u16(..=u16::from(spread))))
        }
        Type::Float4 | Type::Float8 if is_odd => {
            let largest = if ty == Type::Float4 { f32::MAX.into() } else { f64::MAX };
            Value::Float([f64::NAN, f64::INFINITY, -0.0, largest][random.usize(..4)])
        }
        Type::Float4 | Type::Float8 => Value::Float(integer(random, 20) as f64 / 4.0),
        _ => Value::text(String::from_iter(
            (0..random.u8(..=1 + 4 * spread)).map(|_| ['a', 'b', 'é'][random.usize(..3)]),
        )),
    }
}

struct Fixture {
    rows: Arc<Store>,
    columns: Arc<ColumnStore>,
    client: Client,
    engine: ColumnEngine,
    environment: Environment,
    infos: Vec<ColumnInfo>,
    table_count: u64,
    /// Of each new table. All are in one group, by their first column.
    partitions: usize,
    _folder: tempfile::TempDir,
}

impl Runtime for Fixture {
    fn context(&self) -> Context<'_> {
        Context::without_host(&self.environment)
    }

    fn subquery(&self, _: &Subquery, _: &mut Frame) -> Result<Value> {
        Err(Error::internal("the tests have no subqueries"))
    }
}

impl RowEngine for Fixture {
    fn run(&self, _: &Plan, _: &mut Frame, _: Sink) -> Result<Flow> {
        Err(Error::internal("the tests have no row engine"))
    }

    fn read(&self, table: &Table, partitions: &[u64]) -> Result<TableView> {
        self.columns.read(table, partitions, &self.rows.snapshot(), None, &Interrupt::default())
    }
}

impl Fixture {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let rows = Store::open(&folder.path().join("rows"), Options::default()).unwrap();
        let columns = ColumnStore::open(rows.clone(), &folder.path().join("columns"), usize::MAX).unwrap();
        columns.shutdown();
        Self {
            client: Client::new(Manager::new(rows.clone()), Arc::default()),
            rows,
            columns,
            engine: ColumnEngine::with_threads(3),
            environment: Environment::default(),
            infos: Vec::new(),
            table_count: 0,
            partitions: 1,
            _folder: folder,
        }
    }

    fn new_column(&mut self, ty: Type) -> ColumnId {
        self.infos.push(ColumnInfo { name: "c".into(), ty, nullable: true });
        self.infos.len() - 1
    }

    /// A scan of a new table that has a delta, and its rows. The first column rises, three rows at a time.
    fn table(&mut self, random: &mut Rng, len: usize, most_spread: u8) -> (Plan, Vec<Row>) {
        self.table_count += 1;
        let mut table = Table::new(self.table_count, 1, "t".into(), self.table_count);
        table.columns = TYPES.map(|ty| Column::new("c".into(), ty)).into();
        if self.partitions > 1 {
            let division =
                Division::new(Method::Hash, vec![0], Division::even_parts("p", self.partitions, 0, 1));
            let partitioning = Partitioning::new(vec![PartitionKey::Column(0)], Placement::Divided(division));
            *table.partitioning_mut() = Partitioning { group: Some(1), ..partitioning };
            let mut numbers = self.table_count * 1000..;
            table.allocate(&mut || Ok(numbers.next().unwrap())).unwrap();
        }
        let partitions = table.row_partitions();
        let kinds = TYPES.map(|ty| (ty, random.u8(..=most_spread), [0, 0, 20, 200][random.usize(..4)]));
        let mut rows = vec![Row::new(); len];
        for step in [1, 17] {
            let transaction = self.client.begin(Isolation::ReadCommitted);
            for (number, row) in rows.iter_mut().enumerate().step_by(step) {
                let value = |(ty, spread, nulls)| {
                    if random.u8(..) < nulls { Value::Null } else { random_value(random, ty, spread) }
                };
                *row = kinds.map(value).into();
                row[0] = Value::Int(number as i64 / 3 * 5);
                let (mut key, mut bytes) = (Vec::new(), Vec::new());
                key::encode_int(number as i64, &mut key);
                table.layout().encode(row, &mut bytes);
                transaction.put(partitions[number / 3 % partitions.len()], &key, &bytes).unwrap();
            }
            transaction.commit(|_| {}).unwrap();
            self.columns.load(&table, &Interrupt::default()).unwrap();
        }
        let output: Vec<_> = TYPES.map(|ty| self.new_column(ty)).into();
        let columns = output.iter().copied().zip(0..).collect();
        let limit = KeyLimit { key: Some(Expr::column(output[0], TYPES[0])), ..KeyLimit::default() };
        let limits = std::iter::repeat_n(limit, table.partitioning().deciding_keys()).collect();
        let scan = Scan {
            table: table.into(),
            alias: "t".into(),
            columns,
            locator: None,
            access: Access { limits, ..Access::default() },
            filter: Vec::new(),
        };
        (Plan { op: Op::Scan(scan.into()), output, rows: len as f64, id: 0 }, rows)
    }

    fn frame(&self) -> Frame {
        Frame { columns: vec![Value::Null; self.infos.len()], params: Vec::new() }
    }

    fn query(&self, mut plan: Plan, output: &[ColumnId]) -> Result<Vec<Row>> {
        plan.output = output.to_vec();
        let (state, interrupt, mut rows) = (ColumnState::default(), Interrupt::default(), Vec::new());
        let statement = Statement {
            host: self,
            state: &state,
            columns: &self.infos,
            interrupt: &interrupt,
            profile: None,
        };
        self.engine.run(&statement, &plan, &mut self.frame(), &mut |frame| {
            rows.push(output.iter().map(|&id| frame.columns[id].clone()).collect());
            Ok(Flow::More)
        })?;
        Ok(rows)
    }

    fn interpret(&self, expr: &Expr, columns: &[ColumnId], rows: &[Row]) -> Result<Vec<Value>> {
        let mut frame = self.frame();
        let interpret = |row: &Row| {
            columns.iter().zip(row).for_each(|(&id, value)| frame.columns[id] = value.clone());
            expr.eval(&mut frame, self)
        };
        rows.iter().map(interpret).collect()
    }
}

/// The same rows in any order, each decimal with the same scale.
#[track_caller]
fn assert_same_rows(mut found: Vec<Row>, mut expected: Vec<Row>, case: &dyn std::fmt::Debug) {
    let scales = |row: &Row| -> Vec<u16> {
        row.iter().map(|v| if let Value::Decimal(d) = v { d.scale() } else { 0 }).collect()
    };
    for rows in [&mut found, &mut expected] {
        rows.sort_by(|a, b| a.cmp(b).then_with(|| scales(a).cmp(&scales(b))));
    }
    for (found, expected) in found.iter().zip(&expected) {
        assert!(
            found == expected && scales(found) == scales(expected),
            "{found:?} is not {expected:?} in {case:?}"
        );
    }
    assert_eq!(found.len(), expected.len(), "{case:?}");
}
