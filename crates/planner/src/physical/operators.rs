//! Implements each operator over its inputs: its engine, its row count and its cost.

use twill_plan::{
    AggregateCall, CompareOp, Engine, Expr, ExprKind, Join, JoinKind, JoinMethod, Op, Plan, SortKey,
};
use twill_types::key::Order;
use twill_types::{Type, Value};

use super::cost::{CROSSING, Cost, Goal, Physical, Rates};
use super::system_keys::find_system_key;
use super::{Mode, Optimizer, runs_on_columns};
use crate::columns::{builtin, is_fixed};
use crate::rewrite::push_down;

const UNKNOWN_ROWS: f64 = 100.0;
/// The cost of asking the session for a system view's rows, and of each one.
const SYSTEM_LOOKUP: f64 = 3000.0;
const SYSTEM_ROW: f64 = 1000.0;
const LEAST_SYSTEM_SHARE: f64 = 0.3;
const RECURSION_ROUNDS: f64 = 10.0;

impl Physical {
    /// The same rows, delivered to an operator on this engine.
    pub(super) fn on(mut self, engine: Engine) -> Self {
        if self.engine != engine {
            let rows = self.plan.rows;
            self.plan =
                Plan { rows, ..Plan::new(Op::Engine { engine: self.engine, input: Box::new(self.plan) }) };
            self.cost.total += rows * CROSSING;
            self.engine = engine;
        }
        self
    }
}

impl Optimizer<'_> {
    pub(super) fn implement(&mut self, mut plan: Plan, goal: Goal) -> Physical {
        let inputs = match &mut plan.op {
            Op::Scan(_) => {
                let Op::Scan(scan) = plan.op else { unreachable!() };
                return self.scan(scan, goal);
            }
            Op::Join(join) if join.kind == JoinKind::Full => {
                let [left, right] =
                    [join.left.take(), join.right.take()].map(|side| self.implement(side, Goal::ALL));
                let rows = left.plan.rows + right.plan.rows;
                return self.hash_join(
                    JoinKind::Full,
                    left,
                    right,
                    std::mem::take(&mut join.conditions),
                    rows,
                );
            }
            Op::Join(_) => return self.order_joins(plan, goal),
            Op::SystemView { key, .. } => {
                let total =
                    if key.is_some() { SYSTEM_LOOKUP } else { SYSTEM_LOOKUP + plan.rows * SYSTEM_ROW };
                let cost = Cost { startup: total, total };
                return Physical { plan, cost, engine: Engine::Row, ordered: false, sorted: false };
            }
            Op::Filter { input, conditions } => {
                if find_system_key(input, conditions) {
                    let input = self.implement(input.take(), goal);
                    return self.assemble(plan, vec![input], 1.0);
                }
                let rows = goal.rows / self.estimator.selectivity(conditions.iter());
                vec![self.implement(input.take(), Goal { rows, ..goal })]
            }
            Op::Project { input, exprs } if !goal.order.is_empty() => {
                let outer = self.definitions.clone();
                self.definitions.iter_mut().for_each(|(_, known)| crate::columns::substitute(known, exprs));
                let is_key = |id| goal.order.iter().any(|key| key.column == id);
                self.definitions.extend(exprs.iter().filter(|(id, _)| is_key(*id)).cloned());
                let input = self.implement(input.take(), goal);
                self.definitions = outer;
                vec![input]
            }
            Op::Project { input, .. } | Op::Lock { input, .. } => vec![self.implement(input.take(), goal)],
            Op::Sort { input, keys, .. } => {
                let input = self.implement(input.take(), Goal { order: keys, rows: goal.rows });
                if input.ordered {
                    return Physical { ordered: keys.starts_with(goal.order), sorted: true, ..input };
                }
                vec![input]
            }
            Op::Limit { input, count, offset, ties } => {
                let rows =
                    self.peek_count(count).unwrap_or(f64::INFINITY) + self.peek_count(offset).unwrap_or(0.0);
                if let Op::Sort { limit, .. } = &mut input.op
                    && ties.is_empty()
                {
                    *limit = rows_needed(count.as_ref(), offset.as_ref());
                }
                vec![self.implement(input.take(), Goal { order: &[], rows })]
            }
            Op::Aggregate { input, keys, calls } => {
                let from_index = if keys.is_empty() { self.extreme_from_index(input, calls) } else { None };
                let whole = self.implement(input.take(), Goal::ALL);
                vec![from_index.filter(|first| first.cost.total < whole.cost.total).unwrap_or(whole)]
            }
            Op::With { definition, input, .. } => {
                let planned = Physical {
                    plan: definition.take(),
                    cost: Cost::default(),
                    engine: Engine::Row,
                    ordered: false,
                    sorted: false,
                };
                vec![planned, self.implement(input.take(), goal)]
            }
            Op::Recursive { cte, inputs, .. } => {
                let first = self.implement(inputs[0].0.take(), Goal::ALL);
                self.ctes.insert(*cte, (first.plan.rows * RECURSION_ROUNDS, Engine::Row));
                vec![first, self.implement_repeated(inputs[1].0.take(), Goal::ALL)]
            }
            _ => plan.inputs_mut().into_iter().map(|input| self.implement(input.take(), Goal::ALL)).collect(),
        };
        let rows = self.rows_of(&plan.op, &inputs);
        let mut physical = self.assemble(plan, inputs, rows);
        if let Op::Sort { keys, .. } = &physical.plan.op {
            physical.ordered = !goal.order.is_empty() && keys.starts_with(goal.order);
        }
        physical.ordered &= !goal.order.is_empty();
        physical
    }

    fn peek_count(&self, count: &Option<Expr>) -> Option<f64> {
        match self.estimator.peek(count.as_ref()?)? {
            Value::Int(count) => Some(count.max(0) as f64),
            _ => None,
        }
    }

    fn rows_of(&self, op: &Op, inputs: &[Physical]) -> f64 {
        let input = inputs.last().map_or(UNKNOWN_ROWS, |input| input.plan.rows);
        match op {
            Op::Values { rows, .. } => rows.len() as f64,
            Op::TableFunction { arguments, .. } => {
                match arguments.iter().map(|argument| self.estimator.peek(argument)).collect::<Vec<_>>()[..] {
                    [Some(Value::Int(first)), Some(Value::Int(last))] if arguments[0].ty.is_integer() => {
                        last as f64 - first as f64 + 1.0
                    }
                    _ => UNKNOWN_ROWS,
                }
            }
            Op::CteScan { cte, .. } => self.ctes.get(cte).map_or(UNKNOWN_ROWS, |(rows, _)| *rows),
            // Most conditions on a system view only leave out what no user asks about.
            Op::Filter { conditions, .. } if matches!(inputs[0].plan.op, Op::SystemView { .. }) => {
                input * self.estimator.selectivity(conditions).max(LEAST_SYSTEM_SHARE)
            }
            Op::Filter { conditions, .. } => input * self.estimator.selectivity(conditions),
            Op::Aggregate { keys, .. } | Op::FirstOfEach { keys, .. } => self.estimator.groups(keys, input),
            Op::Limit { count, .. } => self.peek_count(count).map_or(input, |count| count.min(input)),
            Op::Append { .. } => inputs.iter().map(|input| input.plan.rows).sum(),
            Op::Recursive { .. } => inputs[0].plan.rows + input * RECURSION_ROUNDS,
            _ => input,
        }
        .max(1.0)
    }

    /// Puts implemented inputs under an operator.
    pub(super) fn assemble(&mut self, mut plan: Plan, inputs: Vec<Physical>, rows: f64) -> Physical {
        let engine = match &plan.op {
            Op::CteScan { cte, .. } => self.ctes.get(cte).map_or(Engine::Row, |(_, engine)| *engine),
            _ if suits_column_engine(&plan, &inputs) && self.mode != Mode::Rows => Engine::Column,
            _ => Engine::Row,
        };
        let inputs: Vec<_> = inputs.into_iter().map(|input| input.on(engine)).collect();
        let cost = self.cost_of(&plan, &inputs, rows, Rates::of(engine));
        let (ordered, sorted) = match (&plan.op, inputs.as_slice()) {
            (Op::Sort { .. }, _) => (false, true),
            (Op::Filter { .. } | Op::Project { .. } | Op::Lock { .. } | Op::With { .. }, [.., input]) => {
                (input.ordered, input.sorted)
            }
            (Op::Limit { .. } | Op::FirstOfEach { .. }, [input]) => (false, input.sorted),
            (Op::Join(join), [left, _]) if matches!(join.method, JoinMethod::Loop) => (left.ordered, false),
            _ => (false, false),
        };
        for (place, input) in plan.inputs_mut().into_iter().zip(inputs) {
            *place = input.plan;
        }
        plan.rows = rows;
        Physical { plan, cost, engine, ordered, sorted }
    }

    fn cost_of(&self, plan: &Plan, inputs: &[Physical], rows: f64, rates: &Rates) -> Cost {
        let below: f64 = inputs.iter().map(|input| input.cost.total).sum();
        let first = inputs.first().map_or(Cost::default(), |input| input.cost);
        let input_rows = inputs.first().map_or(rows, |input| input.plan.rows);
        let blocking = |work: f64| Cost { startup: below + work, total: below + work + rows * rates.emit };
        let per_row =
            if matches!(plan.op, Op::Values { .. }) { 1.0 } else { plan.exprs().len().max(1) as f64 };
        let expressions = input_rows * rates.expression * per_row;
        match &plan.op {
            Op::Sort { limit, .. } => {
                blocking(rates.sort(input_rows, self.peek_count(limit).unwrap_or(input_rows)))
            }
            Op::Aggregate { keys, .. } if keys.is_empty() => blocking(rates.setup + expressions),
            Op::Aggregate { .. } => {
                blocking(rates.setup + expressions + input_rows * rates.probe + rows * rates.build)
            }
            Op::Limit { offset, .. } => {
                let total = first.of_first(rows + self.peek_count(offset).unwrap_or(0.0), input_rows);
                Cost { startup: first.startup, total }
            }
            Op::Join(join) if matches!(join.method, JoinMethod::Loop) => Cost {
                startup: first.startup,
                total: first.total + input_rows * inputs[1].cost.total + rows * rates.emit,
            },
            Op::Join(_) => {
                let (build, probe) = rates.hash_join(input_rows, inputs[1].plan.rows, rows);
                Cost { startup: first.startup + inputs[1].cost.total + build, total: below + build + probe }
            }
            _ => Cost { startup: first.startup, total: below + expressions },
        }
    }

    pub(super) fn filtered(&mut self, input: Physical, conditions: Vec<Expr>, rows: f64) -> Physical {
        if conditions.is_empty() {
            input
        } else {
            self.assemble(Plan::unit().filter(conditions), vec![input], rows)
        }
    }

    /// Hashes on the equalities that have one side from each input.
    pub(super) fn hash_join(
        &mut self,
        kind: JoinKind,
        left: Physical,
        right: Physical,
        conditions: Vec<Expr>,
        rows: f64,
    ) -> Physical {
        let sides = [left.plan.available_columns(), right.plan.available_columns()];
        let side_of = |expr: &Expr| {
            let used = expr.columns();
            let [left, right] = sides.each_ref().map(|side| !used.is_disjoint(side));
            (left != right && !expr.is_volatile()).then_some(right)
        };
        let (mut keys, mut projections) = ([Vec::new(), Vec::new()], [Vec::new(), Vec::new()]);
        let (mut nulls_match, mut rest) = (Vec::new(), Vec::new());
        for mut condition in conditions {
            let is_same = matches!(condition.kind, ExprKind::Same(_));
            if let ExprKind::Compare(CompareOp::Eq, pair) | ExprKind::Same(pair) = &mut condition.kind
                && let [Some(first), Some(second)] = pair.each_ref().map(side_of)
                && first != second
            {
                for (expr, side) in pair.iter_mut().zip([first, second].map(usize::from)) {
                    keys[side].push(self.columns.materialize(expr.take(), &mut projections[side]));
                }
                nulls_match.push(is_same);
            } else {
                rest.push(condition);
            }
        }
        let inputs = [left, right].into_iter().zip(projections).map(|(input, projection)| {
            let rows = input.plan.rows;
            if projection.is_empty() {
                input
            } else {
                self.assemble(Plan::unit().project(projection), vec![input], rows)
            }
        });
        let inputs = inputs.collect();
        let [left_keys, right_keys] = keys;
        let method = JoinMethod::Hash { left_keys, right_keys, nulls_match };
        let join = Join { kind, method, left: Plan::unit(), right: Plan::unit(), conditions: rest };
        self.assemble(Plan::new(Op::Join(Box::new(join))), inputs, rows)
    }

    /// A lone `min` or `max` needs only the first row of an index on its column.
    fn extreme_from_index(&mut self, input: &Plan, calls: &[AggregateCall]) -> Option<Physical> {
        let [call] = calls else { return None };
        let descending = ["min", "max"].iter().position(|name| *name == call.function.signature.name)? == 1;
        let column = call.arguments[0]
            .as_column()
            .filter(|_| call.filter.is_none() && matches!(input.op, Op::Scan(_)))?;
        let present = push_down(input.clone(), vec![call.arguments[0].clone().null_test().negated()]);
        // No NULL is left, so the index may keep them at either end.
        let first = [descending, !descending].into_iter().find_map(|nulls_first| {
            let order = [SortKey { column, order: Order { descending, nulls_first } }];
            Some(self.implement_repeated(present.clone(), Goal { order: &order, rows: 1.0 }))
                .filter(|own| own.ordered)
        })?;
        let count = Some(Expr::constant(Value::Int(1), Type::Int8));
        let limit =
            Plan::new(Op::Limit { input: Box::new(Plan::unit()), count, offset: None, ties: Vec::new() });
        Some(self.assemble(limit, vec![first], 1.0))
    }
}

fn suits_column_engine(plan: &Plan, inputs: &[Physical]) -> bool {
    let keeps_no_order = || !inputs.iter().any(|input| input.sorted);
    let supported = match &plan.op {
        Op::Filter { .. } | Op::Project { .. } | Op::Append { .. } => keeps_no_order(),
        Op::Aggregate { calls, .. } => keeps_no_order() && calls.iter().all(|call| call.order.is_empty()),
        Op::Join(join) => !matches!(join.method, JoinMethod::Loop),
        Op::Sort { .. } => true,
        _ => false,
    };
    supported
        && inputs.iter().any(|input| input.engine == Engine::Column)
        && plan.exprs().into_iter().all(runs_on_columns)
}

/// `count + offset` for a top-N sort, or NULL where the sum would overflow.
pub(crate) fn rows_needed(count: Option<&Expr>, offset: Option<&Expr>) -> Option<Expr> {
    let count = count.filter(|count| is_fixed(count))?.clone();
    let Some(offset) = offset else { return Some(count) };
    if let (Some(Value::Int(count)), Some(Value::Int(offset))) = (count.as_constant(), offset.as_constant()) {
        let sum = count.checked_add(*offset).filter(|_| *count >= 0 && *offset >= 0)?;
        return Some(Expr::constant(Value::Int(sum), Type::Int8));
    }
    let within = |op, bound, expr: &Expr| {
        Expr::compare(op, expr.clone(), Expr::constant(Value::Int(bound), Type::Int8))
    };
    let moderate = [&count, offset]
        .into_iter()
        .flat_map(|expr| [within(CompareOp::Ge, 0, expr), within(CompareOp::Lt, 1 << 61, expr)]);
    let parts = vec![
        Expr::and(moderate.collect()),
        builtin("+", vec![count, offset.clone()]),
        Expr::null(Type::Int8),
    ];
    is_fixed(offset).then(|| Expr::new(ExprKind::Case(parts), Type::Int8))
}
