//! Filters made from a join's keys, and where in the plan below it they are valid.
//!
//! A filter says that the join will drop any row whose column is NULL or not among the keys. An operator
//! may hand it to an input if leaving such rows out there changes only rows that the join drops anyway.
//! Applying it is optional.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use twill_plan::{ColumnId, Join, JoinKind, JoinMethod};
use twill_types::Result;

use crate::batch::{BATCH_ROWS, Batch};
use crate::key::KeyCodec;
use crate::key_set::KeySet;
use crate::pipeline::{Next, Stage, pass};
use crate::scan::Wanted;
use crate::workers::Workers;

#[derive(Clone)]
pub struct JoinFilter {
    /// All of them integers.
    pub columns: Vec<ColumnId>,
    /// What makes one word of several columns.
    pub codec: Option<Arc<KeyCodec>>,
    pub wanted: Wanted,
}

/// The filters whose columns all have a counterpart, on those counterparts.
pub fn translate(
    filters: &[JoinFilter],
    counterpart: impl Fn(ColumnId) -> Option<ColumnId>,
) -> Vec<JoinFilter> {
    let translate = |filter: &JoinFilter| {
        let columns = filter.columns.iter().map(|&id| counterpart(id)).collect::<Option<_>>()?;
        Some(JoinFilter { columns, ..filter.clone() })
    };
    filters.iter().filter_map(translate).collect()
}

/// The filters from above that hold for a join's left input and for its right one.
///
/// None goes to a side that an outer join pads: `a LEFT JOIN b` would then make up rows with NULLs.
pub fn distribute(filters: &[JoinFilter], join: &Join) -> [Vec<JoinFilter>; 2] {
    let JoinMethod::Hash { left_keys, right_keys, .. } = &join.method else { return Default::default() };
    let sides = [
        (&join.left, left_keys, right_keys, join.kind),
        (&join.right, right_keys, left_keys, join.kind.flipped()),
    ];
    sides.map(|(side, own_keys, other_keys, kind)| {
        if filters.is_empty() || matches!(kind, JoinKind::Right | JoinKind::Full) {
            return Vec::new();
        }
        let available = side.available_columns();
        let equal_key = |id| {
            let place = other_keys.iter().position(|&key| key == id)?;
            (kind != JoinKind::Left).then_some(own_keys[place])
        };
        translate(filters, |id| if available.contains(&id) { Some(id) } else { equal_key(id) })
    })
}

/// Applies a filter on several columns, for as long as that drops enough rows.
pub struct Sieve {
    columns: Vec<ColumnId>,
    codec: Arc<KeyCodec>,
    set: KeySet,
    seen: AtomicUsize,
    passed: AtomicUsize,
}

impl Sieve {
    pub fn new(filter: JoinFilter) -> Option<Self> {
        let Wanted::Member(set) = filter.wanted else { return None };
        Some(Self { columns: filter.columns, codec: filter.codec?, set, seen: 0.into(), passed: 0.into() })
    }
}

impl Stage for Sieve {
    fn push(&self, batch: &Batch, _: Workers, next: Next) -> Result<()> {
        let seen = self.seen.load(Relaxed);
        if seen > 8 * BATCH_ROWS && self.passed.load(Relaxed) > seen / 4 * 3 {
            return next(batch);
        }
        let columns: Vec<_> = self.columns.iter().map(|&id| batch.column(id)).collect();
        let rows = self.set.select(&self.codec.encode(&columns, batch.len));
        self.seen.fetch_add(batch.len, Relaxed);
        self.passed.fetch_add(rows.len(), Relaxed);
        pass(batch, &rows, next)
    }
}
