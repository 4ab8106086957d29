//! The cost model. Costs are rough nanoseconds.

use twill_plan::{Engine, Plan, SortKey};

/// What one row costs in each kind of work.
pub(super) struct Rates {
    /// Paid once by each operator.
    pub setup: f64,
    pub scan: f64,
    pub expression: f64,
    pub build: f64,
    pub probe: f64,
    pub emit: f64,
    pub compare: f64,
}

const ROW: Rates =
    Rates { setup: 20.0, scan: 50.0, expression: 20.0, build: 150.0, probe: 50.0, emit: 20.0, compare: 15.0 };
/// Probes are cheap because the build side's keys filter the probe side's scan.
const COLUMN: Rates =
    Rates { setup: 30_000.0, scan: 0.5, expression: 0.5, build: 10.0, probe: 1.0, emit: 5.0, compare: 3.0 };

/// Finding one key in an index.
pub(super) const SEEK: f64 = 500.0;
/// Handing one row to the other engine.
pub(super) const CROSSING: f64 = 50.0;
/// A hash table's allocation, which decides between join methods when inputs are tiny.
pub(super) const HASH_TABLE: f64 = 500.0;

impl Rates {
    pub fn of(engine: Engine) -> &'static Self {
        match engine {
            Engine::Row => &ROW,
            Engine::Column => &COLUMN,
        }
    }

    pub fn sort(&self, rows: f64, wanted: f64) -> f64 {
        rows * self.compare * (2.0 + rows.min(wanted).max(1.0).log2())
    }

    /// The cost before the first row, and the cost of the rest.
    pub fn hash_join(&self, probe_rows: f64, build_rows: f64, pairs: f64) -> (f64, f64) {
        (HASH_TABLE + self.setup + build_rows * self.build, probe_rows * self.probe + pairs * self.emit)
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Cost {
    /// Until the first row.
    pub startup: f64,
    pub total: f64,
}

impl Cost {
    pub fn of_first(self, wanted: f64, rows: f64) -> f64 {
        self.startup + (self.total - self.startup) * (wanted / rows.max(1.0)).min(1.0)
    }
}

/// What the operators above would like of a plan.
#[derive(Clone, Copy)]
pub(super) struct Goal<'a> {
    pub order: &'a [SortKey],
    /// They stop after about this many rows.
    pub rows: f64,
}

impl Goal<'_> {
    pub const ALL: Goal<'static> = Goal { order: &[], rows: f64::INFINITY };

    /// The cost of meeting the goal, with a sort if that is needed.
    pub fn effort(&self, cost: Cost, rows: f64, ordered: bool, engine: Engine) -> f64 {
        if ordered || self.order.is_empty() {
            cost.of_first(self.rows, rows)
        } else {
            cost.total + Rates::of(engine).sort(rows, self.rows)
        }
    }
}

/// A physical plan with what the optimizer knows of it.
#[derive(Clone)]
pub(super) struct Physical {
    pub plan: Plan,
    pub cost: Cost,
    /// The engine of its top operator.
    pub engine: Engine,
    /// Its rows come in the goal's order.
    pub ordered: bool,
    /// The query sorted these rows, so operators above should not shuffle them.
    pub sorted: bool,
}
