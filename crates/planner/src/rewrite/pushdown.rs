//! Moves conditions as close to the scans as they can go.

use twill_plan::{ColumnId, ColumnSet, Expr, ExprKind, Join, JoinKind, Op, Plan};

use super::infer::{EqualColumns, implied_by_disjunction, rejects_nulls};
use super::simplify::is_false;
use crate::columns::{larger_than, rename, substitute};

/// A condition that grows past this by taking in a projection stays above it.
const MAX_SUBSTITUTED_NODES: usize = 200;

/// Returns `plan` filtered by `conditions`. Subqueries and the definitions of CTEs are left as they are.
pub(crate) fn push_down(mut plan: Plan, mut conditions: Vec<Expr>) -> Plan {
    if is_false(&conditions) {
        return Plan::new(Op::Values {
            columns: plan.available_columns().into_iter().collect(),
            rows: Vec::new(),
        });
    }
    // Below another operator, `random() < 0.5` would be drawn for other rows.
    let mut above: Vec<_> = conditions.extract_if(.., |condition| condition.is_volatile()).collect();
    let is_grouped = matches!(plan.op, Op::Aggregate { .. } | Op::FirstOfEach { .. } | Op::Window(_));
    let own = if is_grouped { plan.available_columns() } else { ColumnSet::new() };
    match &mut plan.op {
        Op::Scan(scan) => scan.filter.append(&mut conditions),
        Op::Filter { input, conditions: own } => {
            if own.iter().any(Expr::is_volatile) {
                above.append(&mut conditions);
            }
            own.append(&mut conditions);
            plan = push_down(input.take(), std::mem::take(own));
        }
        Op::Project { input, exprs } => {
            let below =
                conditions.extract_if(.., |condition| see_through_projection(condition, exprs)).collect();
            **input = push_down(input.take(), below);
        }
        Op::Limit { input, count: None, offset: None, .. } => {
            let harmless = conditions.extract_if(.., |condition| super::barrier::is_leakproof(condition));
            **input = push_down(input.take(), harmless.collect());
        }
        Op::Join(join) => conditions = push_into_join(join, conditions),
        // With no keys there is a row even if nothing passes: `SELECT count(*) ... HAVING $1`.
        Op::Aggregate { input, keys, .. } | Op::FirstOfEach { input, keys } if !keys.is_empty() => {
            push_whole_groups(input, keys, &own, &mut conditions);
        }
        Op::Window(window) => push_whole_groups(&mut window.input, &window.partition, &own, &mut conditions),
        Op::Sort { input, .. } | Op::Lock { input, .. } | Op::With { input, .. } => {
            **input = push_down(input.take(), std::mem::take(&mut conditions));
        }
        Op::Append { inputs, columns } => {
            let below: Vec<_> = conditions.extract_if(.., |condition| !condition.has_subquery()).collect();
            for (input, own) in inputs {
                let mut copies = below.clone();
                let own_id =
                    |id| columns.iter().position(|column| *column == id).map_or(id, |place| own[place]);
                copies.iter_mut().for_each(|copy| rename(copy, &own_id));
                *input = push_down(input.take(), copies);
            }
        }
        _ => plan.inputs_mut().into_iter().for_each(|input| *input = push_down(input.take(), Vec::new())),
    }
    conditions.append(&mut above);
    plan.filter(conditions)
}

/// Restates a condition in terms of the projection's input, if that is possible and cheap.
pub(super) fn see_through_projection(condition: &mut Expr, projection: &[(ColumnId, Expr)]) -> bool {
    let used = condition.columns();
    let mut definitions = projection.iter().filter(|(id, _)| used.contains(id)).peekable();
    if definitions.peek().is_none() {
        return true;
    }
    if definitions.any(|(_, definition)| definition.is_volatile()) {
        return false;
    }
    let mut restated = condition.clone();
    substitute(&mut restated, projection);
    let fits = !larger_than(&restated, MAX_SUBSTITUTED_NODES);
    if fits {
        *condition = restated;
    }
    fits
}

/// Pushes the conditions that keep or drop whole groups. Any other would change what a group computes.
fn push_whole_groups(input: &mut Plan, keys: &[ColumnId], own: &ColumnSet, conditions: &mut Vec<Expr>) {
    let on_keys = |condition: &mut Expr| condition.columns().intersection(own).all(|id| keys.contains(id));
    *input = push_down(input.take(), conditions.extract_if(.., on_keys).collect());
}

/// Returns the conditions that must stay above the join.
fn push_into_join(join: &mut Join, mut conditions: Vec<Expr>) -> Vec<Expr> {
    let (mut left_columns, mut right_columns) =
        (join.left.available_columns(), join.right.available_columns());
    reduce_outer_join(join, &conditions, &mut left_columns, &mut right_columns);
    let avoids = |other: &ColumnSet, condition: &Expr| {
        condition.columns().is_disjoint(other) && !condition.is_volatile()
    };
    let (mut left, mut right) = (Vec::new(), Vec::new());
    match join.kind {
        JoinKind::Inner => {
            conditions.append(&mut join.conditions);
            take_inner_conditions(&mut join.left, &mut conditions);
            take_inner_conditions(&mut join.right, &mut conditions);
            conditions.extend(EqualColumns::of(&conditions).implied(&conditions));
            left.extend(conditions.extract_if(.., |condition| avoids(&right_columns, condition)));
            right.extend(conditions.extract_if(.., |condition| avoids(&left_columns, condition)));
            join.conditions = std::mem::take(&mut conditions);
            add_implied(&join.conditions, &left_columns, &mut left);
            add_implied(&join.conditions, &right_columns, &mut right);
        }
        JoinKind::Left | JoinKind::Semi | JoinKind::Anti => {
            left.extend(conditions.extract_if(.., |condition| avoids(&right_columns, condition)));
            // What holds for the left rows also limits the right rows that can match them.
            let known: Vec<_> = left.iter().chain(&join.conditions).cloned().collect();
            let implied = EqualColumns::of(&known).implied(&known);
            right.extend(implied.into_iter().filter(|condition| avoids(&left_columns, condition)));
            right.extend(join.conditions.extract_if(.., |condition| avoids(&left_columns, condition)));
            add_implied(&join.conditions, &right_columns, &mut right);
            // The other two kinds keep a left row that fails their conditions.
            if join.kind == JoinKind::Semi {
                left.extend(join.conditions.extract_if(.., |condition| avoids(&right_columns, condition)));
            }
        }
        _ => {}
    }
    join.left = push_down(join.left.take(), left);
    join.right = push_down(join.right.take(), right);
    conditions
}

fn add_implied(conditions: &[Expr], side: &ColumnSet, pushed: &mut Vec<Expr>) {
    for implied in conditions.iter().filter_map(|condition| implied_by_disjunction(condition, side)) {
        if !pushed.contains(&implied) {
            pushed.push(implied);
        }
    }
}

/// Gathers the equalities of nested inner joins, so that inference sees all of them at once.
fn take_inner_conditions(plan: &mut Plan, conditions: &mut Vec<Expr>) {
    let Op::Join(join) = &mut plan.op else { return };
    if join.kind == JoinKind::Inner {
        conditions.extend(
            join.conditions.extract_if(.., |condition| matches!(condition.kind, ExprKind::Compare(..))),
        );
        take_inner_conditions(&mut join.right, conditions);
    }
    if join.kind != JoinKind::Full {
        take_inner_conditions(&mut join.left, conditions);
    }
}

/// An outer join need not make rows that a condition above would drop.
///
/// `WHERE right.id IS NULL` keeps exactly those rows, so it leaves the join alone.
fn reduce_outer_join(join: &mut Join, conditions: &[Expr], left: &mut ColumnSet, right: &mut ColumnSet) {
    let needs = |side: &ColumnSet| conditions.iter().any(|condition| rejects_nulls(condition, side));
    if join.kind == JoinKind::Full && needs(left) {
        join.kind = JoinKind::Left;
    } else if join.kind == JoinKind::Full && needs(right) {
        std::mem::swap(&mut join.left, &mut join.right);
        std::mem::swap(left, right);
        join.kind = JoinKind::Left;
        return;
    }
    if join.kind == JoinKind::Left && needs(right) {
        join.kind = JoinKind::Inner;
    }
}
