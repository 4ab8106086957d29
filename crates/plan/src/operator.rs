//! Relational operators. One tree serves as the logical plan and, once the optimizer has filled in
//! access paths, join methods and engines, as the physical one.

use std::sync::Arc;

use twill_catalog::Table;
use twill_functions::{Aggregate, Function, Search, TableFunction, TermClass};
use twill_types::key::Order;
use twill_types::{Result, Text, Type, Value};

use crate::{ColumnId, Delete, Expr, Insert, KeyLimit, Update, Window};

pub type CteId = usize;

#[derive(Clone, Debug)]
pub struct Plan {
    pub op: Op,
    /// The columns that operators above it use. An operator that stores rows need keep no others.
    pub output: Vec<ColumnId>,
    /// The estimated rows of one run.
    pub rows: f64,
    /// Unique in a [`crate::Query`], for EXPLAIN ANALYZE's counters and for state kept by node.
    pub id: usize,
}

/// Unless it says otherwise, an operator passes its input's columns through.
#[derive(Clone, Debug)]
pub enum Op {
    Scan(Box<Scan>),
    Values {
        columns: Vec<ColumnId>,
        rows: Vec<Vec<Expr>>,
    },
    TableFunction {
        function: &'static TableFunction,
        arguments: Vec<Expr>,
        column: ColumnId,
    },
    /// The rows of [`twill_functions::Host::system_view`].
    SystemView {
        name: Text,
        columns: Vec<ColumnId>,
        /// The places of the columns by which rows can be found, best first.
        key_places: &'static [usize],
        /// Only the rows with the value of `key` at this place are wanted. A filter above still tests that.
        key_place: usize,
        key: Option<Expr>,
    },
    /// Keeps the rows for which every condition is true, testing them in order.
    Filter {
        input: Box<Plan>,
        conditions: Vec<Expr>,
    },
    /// Adds columns. The expressions use only the input's columns, not each other's.
    Project {
        input: Box<Plan>,
        exprs: Vec<(ColumnId, Expr)>,
    },
    Join(Box<Join>),
    /// Yields the keys, under their own ids, and the results. With no keys it yields exactly one row.
    Aggregate {
        input: Box<Plan>,
        keys: Vec<ColumnId>,
        calls: Vec<AggregateCall>,
    },
    Window(Box<Window>),
    /// With `limit`, only that many leading rows are wanted. It is a constant `int8`, and NULL or
    /// negative for all.
    Sort {
        input: Box<Plan>,
        keys: Vec<SortKey>,
        limit: Option<Expr>,
    },
    /// `count` and `offset` are `int8`s, and NULL means absent. Rows that equal the last one on
    /// `ties` are kept too.
    Limit {
        input: Box<Plan>,
        count: Option<Expr>,
        offset: Option<Expr>,
        ties: Vec<ColumnId>,
    },
    /// Keeps the first row of each run of equal keys.
    FirstOfEach {
        input: Box<Plan>,
        keys: Vec<ColumnId>,
    },
    /// UNION ALL. Each input comes with its columns, in the order of `columns`.
    Append {
        inputs: Vec<(Plan, Vec<ColumnId>)>,
        columns: Vec<ColumnId>,
    },
    /// Yields `input`, in which scans of `cte` read the `columns` of `definition`. That is run once
    /// for each run of this operator.
    With {
        cte: CteId,
        definition: Box<Plan>,
        columns: Vec<ColumnId>,
        input: Box<Plan>,
    },
    CteScan {
        cte: CteId,
        columns: Vec<ColumnId>,
    },
    /// Yields the first input, then runs the second, in which scans of `cte` read the rows that the
    /// previous round yielded, until a round yields none. `distinct` drops rows that were seen before.
    Recursive {
        cte: CteId,
        inputs: Box<[(Plan, Vec<ColumnId>); 2]>,
        columns: Vec<ColumnId>,
        distinct: bool,
        /// It is an error to run the second input more often.
        max_rounds: Option<u64>,
    },
    /// SELECT ... FOR UPDATE.
    Lock {
        input: Box<Plan>,
        locks: Vec<RowLock>,
    },
    Insert(Box<Insert>),
    Update(Box<Update>),
    Delete(Box<Delete>),
    Gather(Box<Gather>),
    /// Runs its input on the other engine. A plan starts on the row engine.
    ///
    /// The column engine is given `Scan` (whole tables, with no locator), `Filter`, `Project`, hash
    /// `Join`, `Aggregate` (with no ORDER BY in a call), `Sort`, `Append` and `CteScan`, with no
    /// free columns, volatile functions or correlated subqueries. It keeps an order only when `Sort`
    /// is its top operator. A CTE's rows are kept and scanned by the engine that its definition names.
    Engine {
        engine: Engine,
        input: Box<Plan>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Engine {
    Row,
    Column,
}

#[derive(Clone, Debug)]
pub struct Scan {
    pub table: Arc<Table>,
    pub alias: Text,
    /// The columns that `filter` or operators above use, each with its position in the table.
    pub columns: Vec<(ColumnId, usize)>,
    /// Receives the row's partition and key as bytes, for an operator above that locks or changes the row.
    pub locator: Option<ColumnId>,
    pub access: Access,
    /// Conditions that `access` does not already ensure.
    pub filter: Vec<Expr>,
}

/// The part of an index to read, in its order. The default is the whole table.
///
/// The expressions are evaluated at the start of each run and may use free columns, which is how an
/// index join is made. Each has its index column's representation, and NULL matches nothing.
#[derive(Clone, Debug, Default)]
pub struct Access {
    /// A place in [`Table::indexes`].
    pub index: usize,
    /// For each leading column, the values that it may have, in any order and perhaps repeated.
    pub equal: Vec<Vec<Expr>>,
    /// Bounds on the value of the next column, whatever its direction. Either excludes NULL.
    pub low: Option<Bound>,
    pub high: Option<Bound>,
    /// In place of bounds, the next column is NULL.
    pub is_null: bool,
    pub reverse: bool,
    /// The order that operators above rely on, which its partitions are merged to keep.
    pub order: Vec<SortKey>,
    /// For each deciding key of the index's partitioning.
    pub limits: Vec<KeyLimit>,
    /// For an inverted index, in place of keys. They may find rows that fail their tests.
    pub searches: Vec<TermSearch>,
}

/// A test that an inverted index helps with: a call with one of its columns and a value.
#[derive(Clone, Debug)]
pub struct TermSearch {
    /// A place among the index's columns.
    pub column: usize,
    pub class: TermClass,
    pub function: &'static Function,
    pub is_on_left: bool,
    pub value: Expr,
}

impl TermSearch {
    pub fn terms(&self, value: &Value) -> Result<Search> {
        self.class.search(self.function.signature.name, self.is_on_left, value)
    }
}

/// Runs its input in each shard that may have rows for it, where scans see only that shard's
/// partitions. The input has no free columns, volatile functions, subqueries, CTEs or other engine.
#[derive(Clone, Debug)]
pub struct Gather {
    pub input: Plan,
    /// Each row comes from a partition that one of these reads, so they say which shards to ask.
    pub anchors: Vec<Scan>,
    /// Each shard's rows come in this order, and are merged to keep it.
    pub order: Vec<SortKey>,
    /// The input is right only over all of its rows, which are expected to be on one shard.
    pub needs_one_shard: bool,
    /// There is enough work for a thread for each shard.
    pub parallel: bool,
    /// It changes rows, each in the shard where it finds it.
    pub writes: bool,
}

#[derive(Clone, Debug)]
pub struct Bound {
    pub value: Expr,
    pub inclusive: bool,
}

#[derive(Clone, Debug)]
pub struct Join {
    pub kind: JoinKind,
    pub method: JoinMethod,
    pub left: Plan,
    pub right: Plan,
    /// What a pair must also meet to match.
    pub conditions: Vec<Expr>,
}

/// Semi and anti joins yield each row of one side at most once, and none of the other's columns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JoinKind {
    Inner,
    Left,
    Semi,
    Anti,
    /// This and the kinds below come only with [`JoinMethod::Hash`].
    Full,
    Right,
    RightSemi,
    RightAnti,
}

#[derive(Clone, Debug)]
pub enum JoinMethod {
    /// Runs `right` again for each row of `left`, whose columns it may use. Keeps `left`'s order.
    Loop,
    /// Builds a table from `right` and probes it with `left`. With no keys, every pair is tried.
    /// NULL matches nothing, except in the keys marked `nulls_match`.
    Hash { left_keys: Vec<ColumnId>, right_keys: Vec<ColumnId>, nulls_match: Vec<bool> },
}

#[derive(Clone, Debug)]
pub struct AggregateCall {
    pub output: ColumnId,
    pub ty: Type,
    pub function: &'static Aggregate,
    /// None for `count(*)`.
    pub arguments: Vec<Expr>,
    pub distinct: bool,
    pub filter: Option<Expr>,
    pub order: Vec<(Expr, Order)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SortKey {
    pub column: ColumnId,
    pub order: Order,
}

#[derive(Clone, Debug)]
pub struct RowLock {
    pub table: Arc<Table>,
    /// NULL where an outer join found no row.
    pub locator: ColumnId,
    pub strength: LockStrength,
    pub wait: LockWait,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum LockStrength {
    KeyShare,
    Share,
    NoKeyUpdate,
    Update,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum LockWait {
    Wait,
    SkipLocked,
    NoWait,
}

impl JoinKind {
    pub fn yields_left(self) -> bool {
        !matches!(self, Self::RightSemi | Self::RightAnti)
    }

    pub fn yields_right(self) -> bool {
        !matches!(self, Self::Semi | Self::Anti)
    }

    /// The same join with its inputs swapped.
    #[must_use]
    pub fn flipped(self) -> Self {
        match self {
            Self::Left => Self::Right,
            Self::Right => Self::Left,
            Self::Semi => Self::RightSemi,
            Self::RightSemi => Self::Semi,
            Self::Anti => Self::RightAnti,
            Self::RightAnti => Self::Anti,
            same => same,
        }
    }
}

impl Op {
    /// Whether it is one of the writes of a MERGE.
    pub fn is_gated(&self) -> bool {
        match self {
            Self::Insert(insert) => insert.gate.is_some(),
            Self::Update(update) => update.gate.is_some(),
            Self::Delete(delete) => delete.gate.is_some(),
            _ => false,
        }
    }
}

impl Plan {
    pub fn new(op: Op) -> Self {
        Self { op, output: Vec::new(), rows: 1.0, id: 0 }
    }

    /// One row with no columns, which is what a SELECT without FROM reads.
    pub fn unit() -> Self {
        Self::new(Op::Values { columns: Vec::new(), rows: vec![Vec::new()] })
    }

    /// Moves the plan out, for a rewrite that then puts another in its place.
    #[must_use]
    pub fn take(&mut self) -> Self {
        std::mem::replace(self, Self::new(Op::Values { columns: Vec::new(), rows: Vec::new() }))
    }

    #[must_use]
    pub fn filter(self, conditions: Vec<Expr>) -> Self {
        if conditions.is_empty() { self } else { Self::new(Op::Filter { input: Box::new(self), conditions }) }
    }

    #[must_use]
    pub fn project(self, exprs: Vec<(ColumnId, Expr)>) -> Self {
        if exprs.is_empty() { self } else { Self::new(Op::Project { input: Box::new(self), exprs }) }
    }

    #[must_use]
    pub fn join(self, kind: JoinKind, right: Self, conditions: Vec<Expr>) -> Self {
        Self::new(Op::Join(Box::new(Join { kind, method: JoinMethod::Loop, left: self, right, conditions })))
    }

    #[must_use]
    pub fn aggregate(self, keys: Vec<ColumnId>, calls: Vec<AggregateCall>) -> Self {
        Self::new(Op::Aggregate { input: Box::new(self), keys, calls })
    }

    #[must_use]
    pub fn sort(self, keys: Vec<SortKey>) -> Self {
        if keys.is_empty() { self } else { Self::new(Op::Sort { input: Box::new(self), keys, limit: None }) }
    }
}
