//! Turns a logical plan into the cheapest physical one.
//!
//! A plan is made for the row engine alone. If that looks slow, another is made in which big scans use
//! the column engine and operators follow their inputs there where they can. The cheaper one wins.

mod access;
mod cost;
mod disjunction;
mod driving_semi_join;
mod estimate;
mod inverted;
mod join_graph;
mod join_order;
mod operators;
mod partial_index;
mod pruning;
mod system_keys;

pub(crate) use access::{is_single_row, rows_read};
pub(crate) use estimate::Estimator;
pub(crate) use operators::rows_needed;

use cost::{Goal, Physical};
use foldhash::HashMap;
use twill_plan::{CteId, Engine, Expr, ExprKind, Op, Plan, SubqueryKind};

use crate::EngineChoice;
use crate::columns::Columns;
use crate::rewrite::is_sorted;

/// A statement that takes less on the row engine gains too little to justify a column copy.
const WORTH_COLUMNS: f64 = 500_000.0;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Mode {
    Rows,
    /// Each scan takes the engine that is cheaper for it.
    Mixed,
    Columns,
}

pub(crate) struct Optimizer<'a> {
    estimator: Estimator<'a>,
    columns: &'a mut Columns,
    choice: EngineChoice,
    mode: Mode,
    /// The rows of each CTE, and the engine that keeps them.
    ctes: HashMap<CteId, (f64, Engine)>,
    /// How sort keys are computed, in terms of the columns that the search has reached.
    definitions: Vec<(twill_plan::ColumnId, twill_plan::Expr)>,
}

impl<'a> Optimizer<'a> {
    pub fn new(estimator: Estimator<'a>, columns: &'a mut Columns, choice: EngineChoice) -> Self {
        Self {
            estimator,
            columns,
            choice,
            mode: Mode::Rows,
            ctes: HashMap::default(),
            definitions: Vec::new(),
        }
    }

    /// Returns the cost of the plan and its subqueries.
    pub fn optimize(&mut self, plan: &mut Plan) -> f64 {
        self.optimize_parts(plan) + self.choose(plan, self.choice, Goal::ALL)
    }

    /// Plans the subqueries and shared CTEs, which run on their own.
    fn optimize_parts(&mut self, plan: &mut Plan) -> f64 {
        let mut cost = 0.0;
        if let Op::With { cte, definition, input, .. } = &mut plan.op {
            let is_correlated = !definition.free_columns().is_empty();
            let is_sorted = is_sorted(definition);
            cost += self.optimize_parts(definition);
            cost += self.choose(
                definition,
                if is_correlated { EngineChoice::Row } else { self.choice },
                Goal::ALL,
            );
            // Rows that are kept as columns would lose their order.
            if is_sorted && matches!(definition.op, Op::Engine { .. }) {
                **definition = Plan {
                    rows: definition.rows,
                    ..Plan::new(Op::Engine { engine: Engine::Row, input: Box::new(definition.take()) })
                };
            }
            let engine = if let Op::Engine { engine, .. } = definition.op { engine } else { Engine::Row };
            self.ctes.insert(*cte, (definition.rows, engine));
            return cost + self.optimize_parts(input);
        }
        plan.inputs_mut().into_iter().for_each(|input| cost += self.optimize_parts(input));
        plan.for_each_subquery_mut(&mut |subquery| {
            let rows = if matches!(subquery.kind, SubqueryKind::Exists) { 1.0 } else { f64::INFINITY };
            let choice = if subquery.correlated { EngineChoice::Row } else { self.choice };
            cost += self.optimize_parts(&mut subquery.plan);
            cost += self.choose(&mut subquery.plan, choice, Goal { order: &[], rows });
        });
        cost
    }

    fn choose(&mut self, plan: &mut Plan, choice: EngineChoice, goal: Goal) -> f64 {
        let mut attempt = |plan: Plan, mode| {
            let physical = self.in_mode(mode, |this| this.implement(plan, goal)).on(Engine::Row);
            (physical.cost.of_first(goal.rows, physical.plan.rows), physical.plan)
        };
        let (cost, best) = match choice {
            EngineChoice::Row => attempt(plan.take(), Mode::Rows),
            EngineChoice::Column => attempt(plan.take(), Mode::Columns),
            EngineChoice::Auto => {
                let on_rows = attempt(plan.clone(), Mode::Rows);
                let mixed = (on_rows.0 > WORTH_COLUMNS).then(|| attempt(plan.take(), Mode::Mixed));
                mixed.filter(|(cost, _)| *cost < on_rows.0 * 0.7).unwrap_or(on_rows)
            }
        };
        *plan = best;
        cost
    }

    fn in_mode(&mut self, mode: Mode, work: impl FnOnce(&mut Self) -> Physical) -> Physical {
        let outer = std::mem::replace(&mut self.mode, mode);
        let physical = work(self);
        self.mode = outer;
        physical
    }

    /// Plans something that runs again and again with other free columns, as only the row engine can.
    fn implement_repeated(&mut self, plan: Plan, goal: Goal) -> Physical {
        self.in_mode(Mode::Rows, |this| this.implement(plan, goal))
    }
}

fn runs_on_columns(expr: &Expr) -> bool {
    !expr.needs_host()
        && !expr.any(&mut |expr| matches!(&expr.kind, ExprKind::Subquery(subquery) if subquery.correlated))
}
