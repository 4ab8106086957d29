//! Drops the columns that nothing uses, and records in each operator the ones that are used.

use twill_plan::{ColumnId, ColumnSet, JoinMethod, Op, Plan};

/// `wanted` may also hold columns that come from elsewhere.
pub(crate) fn prune(plan: &mut Plan, wanted: &ColumnSet) {
    drop_unused_results(plan, wanted);
    if let Some(input) = needless_operator(plan) {
        *plan = input;
        return prune(plan, wanted);
    }
    plan.for_each_subquery_mut(&mut |subquery| {
        let results = subquery.result_columns().iter().copied().collect();
        prune(&mut subquery.plan, &results);
    });

    let passes_through = !matches!(plan.op, Op::Aggregate { .. } | Op::Append { .. } | Op::Recursive { .. });
    let mut needed = if passes_through { wanted.clone() } else { ColumnSet::new() };
    needed.extend(plan.named_columns().into_iter().copied());
    plan.exprs().into_iter().for_each(|expr| expr.add_columns(&mut needed));
    let mut output = Vec::new();
    match &mut plan.op {
        Op::Scan(scan) => {
            scan.columns.retain(|(id, _)| needed.contains(id));
            scan.locator.take_if(|id| !needed.contains(id));
        }
        Op::Join(join) => {
            prune(&mut join.right, &needed);
            if matches!(join.method, JoinMethod::Loop) {
                needed.extend(join.right.free_columns());
            }
            prune(&mut join.left, &needed);
            output.extend(join.left.output.iter().filter(|_| join.kind.yields_left()));
            output.extend(join.right.output.iter().filter(|_| join.kind.yields_right()));
        }
        Op::Aggregate { input, keys, .. } => {
            prune(input, &needed);
            output.extend(keys.iter());
        }
        Op::With { definition, input, .. } => {
            prune(definition, &needed);
            prune(input, &needed);
            output.extend(&input.output);
        }
        _ => {
            for input in plan.inputs_mut() {
                prune(input, &needed);
                output.extend(input.output.iter().filter(|_| passes_through));
            }
        }
    }
    output.extend(plan.defined_columns().into_iter().copied());
    output.retain(|id: &ColumnId| wanted.contains(id));
    output.sort_unstable();
    output.dedup();
    plan.output = output;
}

fn drop_unused_results(plan: &mut Plan, wanted: &ColumnSet) {
    match &mut plan.op {
        // `SELECT count(*) FROM (SELECT nextval('s') FROM t) x` still advances the sequence.
        Op::Project { exprs, .. } => exprs.retain(|(id, expr)| wanted.contains(id) || expr.is_volatile()),
        Op::Aggregate { calls, .. } => calls.retain(|call| wanted.contains(&call.output)),
        Op::Window(window) => window.calls.retain(|call| wanted.contains(&call.output)),
        Op::Insert(insert) => _ = insert.placed.take_if(|id| !wanted.contains(id)),
        Op::Update(update) => _ = update.placed.take_if(|id| !wanted.contains(id)),
        Op::Append { inputs, columns } => {
            for (_, own) in inputs {
                let mut results = columns.iter();
                own.retain(|_| results.next().is_some_and(|id| wanted.contains(id)));
            }
            columns.retain(|id| wanted.contains(id));
        }
        _ => {}
    }
}

fn needless_operator(plan: &mut Plan) -> Option<Plan> {
    match &mut plan.op {
        Op::Project { input, exprs } if exprs.is_empty() => Some(input.take()),
        Op::Window(window) if window.calls.is_empty() => Some(window.input.take()),
        Op::Aggregate { keys, calls, .. } if keys.is_empty() && calls.is_empty() => Some(Plan::unit()),
        _ => None,
    }
}
