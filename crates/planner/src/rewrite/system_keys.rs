//! Tells a system view which object a condition asks about, so that it need not describe them all.

use twill_plan::{ColumnId, CompareOp, Expr, ExprKind, Op, Plan};

pub(crate) fn find_system_keys(plan: &mut Plan) {
    plan.rewrite(&mut |plan| {
        let Op::Filter { input, conditions } = &mut plan.op else { return };
        let Op::SystemView { columns, key_column: Some(column), key, .. } = &mut input.op else { return };
        *key = conditions.iter().find_map(|condition| equal_value(condition, *column, columns)).cloned();
    });
}

fn equal_value<'e>(condition: &'e Expr, column: ColumnId, own: &[ColumnId]) -> Option<&'e Expr> {
    let ExprKind::Compare(CompareOp::Eq, pair) = &condition.kind else { return None };
    let is_known = |value: &&Expr| {
        !value.is_volatile() && !value.has_subquery() && own.iter().all(|id| !value.columns().contains(id))
    };
    let [a, b] = &**pair;
    [(a, b), (b, a)]
        .into_iter()
        .filter(|(side, _)| side.as_column() == Some(column))
        .map(|(_, value)| value)
        .find(is_known)
}
