//! Splits an aggregate into a half for each shard and a half that combines their results.
//!
//! Both halves are ordinary aggregates, so any kind of shard can run the first. Sums of floats are not
//! split, since that would change their last digits.

use twill_functions::Param;
use twill_plan::{AggregateCall, ColumnId, Expr, Op, Plan};
use twill_types::{Repr, Type};

use crate::columns::{Columns, builtin, retyped};

/// Those that give the same result for their own results as for the rows.
const IDEMPOTENT: [&str; 7] = ["min", "max", "bool_and", "bool_or", "every", "bit_and", "bit_or"];

struct Halves<'a> {
    columns: &'a mut Columns,
    in_shards: Vec<AggregateCall>,
    combining: Vec<AggregateCall>,
}

fn can_split(call: &AggregateCall) -> bool {
    let is_exact = || call.arguments[0].ty.is_integer() || call.arguments[0].ty.repr() == Repr::Decimal;
    call.order.is_empty()
        && match call.function.signature.name {
            "count" => !call.distinct,
            "sum" | "avg" => !call.distinct && is_exact(),
            name => IDEMPOTENT.contains(&name),
        }
}

/// Returns false, with the plan unchanged, if a call cannot be split.
pub(super) fn split_aggregate(
    plan: &mut Plan,
    columns: &mut Columns,
    gather: impl FnOnce(&mut Plan),
) -> bool {
    let Op::Aggregate { input, keys, calls } = &mut plan.op else { return false };
    // Where most rows are a group of their own, the first half would save nothing.
    if !calls.iter().all(can_split)
        || (!keys.is_empty() && plan.rows > 1000.0 && plan.rows * 2.0 > input.rows)
    {
        return false;
    }
    let mut halves = Halves { columns, in_shards: Vec::new(), combining: Vec::new() };
    let results: Vec<(ColumnId, Expr)> =
        calls.iter().map(|call| (call.output, halves.result(call))).collect();
    let (rows, keys) = (plan.rows, std::mem::take(keys));
    let mut in_shards = Plan { rows, ..input.take().aggregate(keys.clone(), halves.in_shards) };
    gather(&mut in_shards);
    let combined = Plan { rows, ..in_shards.aggregate(keys, halves.combining) };
    *plan = Plan { rows, ..combined.project(results) };
    true
}

impl Halves<'_> {
    fn result(&mut self, call: &AggregateCall) -> Expr {
        match call.function.signature.name {
            "avg" => {
                let sum = self.call_of("sum", call.arguments[0].clone());
                let count = self.columns.aggregate("count", call.arguments.clone());
                let totals = [sum, count]
                    .map(|part| self.total(AggregateCall { filter: call.filter.clone(), ..part }));
                builtin("/", totals.into())
            }
            "count" | "sum" => {
                let total = self.total(call.clone());
                let cast = twill_plan::ExprKind::Cast { input: Box::new(total.clone()), explicit: false };
                if call.ty.is_integer() { Expr::new(cast, call.ty) } else { retyped(total, call.ty) }
            }
            _ => {
                let arguments = vec![self.in_each_shard(call.clone())];
                let output = self.columns.add("", call.ty);
                self.combining.push(AggregateCall {
                    output,
                    arguments,
                    distinct: false,
                    filter: None,
                    ..call.clone()
                });
                self.columns.expr(output)
            }
        }
    }

    fn in_each_shard(&mut self, call: AggregateCall) -> Expr {
        let output = self.columns.add("", call.ty);
        self.in_shards.push(AggregateCall { output, ..call });
        self.columns.expr(output)
    }

    /// The `numeric` sum of the shards' results.
    fn total(&mut self, call: AggregateCall) -> Expr {
        let part = self.in_each_shard(call);
        let sum = self.call_of("sum", part);
        let result = self.columns.expr(sum.output);
        self.combining.push(sum);
        result
    }

    fn call_of(&mut self, name: &str, argument: Expr) -> AggregateCall {
        let takes = |ty: Type| {
            twill_functions::aggregates(name).iter().find(|own| own.signature.params == [Param::Exact(ty)])
        };
        let function = takes(argument.ty.base()).expect("every exact number has a sum");
        let ty = function.signature.returns.unwrap_or(argument.ty);
        let output = self.columns.add("", ty);
        AggregateCall {
            output,
            ty,
            function,
            arguments: vec![argument],
            distinct: false,
            filter: None,
            order: Vec::new(),
        }
    }
}
