//! What follows from a set of conditions.

use twill_plan::{ColumnId, ColumnSet, CompareOp, Expr, ExprKind};
use twill_types::Repr;

use crate::columns::{is_fixed, rename};

/// Each inferred condition is looked for among the others, so their number is bounded.
const MAX_PREMISES: usize = 300;

/// Sets of columns that conditions make equal.
#[derive(Default)]
pub(crate) struct EqualColumns(pub Vec<Vec<ColumnId>>);

impl EqualColumns {
    pub fn of<'a>(conditions: impl IntoIterator<Item = &'a Expr>) -> Self {
        let mut classes = Self::default();
        conditions.into_iter().filter_map(Self::pair).for_each(|pair| classes.add(pair));
        classes
    }

    pub fn pair(condition: &Expr) -> Option<[ColumnId; 2]> {
        let ExprKind::Compare(CompareOp::Eq, pair) = &condition.kind else { return None };
        Some([pair[0].as_column()?, pair[1].as_column()?]).filter(|[left, right]| left != right)
    }

    pub fn add(&mut self, pair: [ColumnId; 2]) {
        let mut merged: Vec<_> =
            self.0.extract_if(.., |class| pair.iter().any(|id| class.contains(id))).flatten().collect();
        merged.extend(pair);
        merged.sort_unstable();
        merged.dedup();
        self.0.push(merged);
    }

    /// From `a = b AND a < 5`, gives `b < 5`.
    ///
    /// Only comparisons carry over: 1.0 equals 1.00, yet `length(a::text) = 3` tells them apart.
    pub fn implied(&self, conditions: &[Expr]) -> Vec<Expr> {
        let mut implied = Vec::new();
        for condition in conditions.iter().take(MAX_PREMISES) {
            let column = match &condition.kind {
                ExprKind::Compare(_, pair) if is_fixed(&pair[1]) => pair[0].as_column(),
                ExprKind::Compare(_, pair) if is_fixed(&pair[0]) => pair[1].as_column(),
                ExprKind::InSet(input, _) => input.as_column(),
                _ => None,
            };
            let Some(class) = column.and_then(|id| self.0.iter().find(|class| class.contains(&id))) else {
                continue;
            };
            for other in class {
                let mut copy = condition.clone();
                rename(&mut copy, &|_| *other);
                if !conditions.contains(&copy) && !implied.contains(&copy) {
                    implied.push(copy);
                }
            }
        }
        implied
    }
}

/// From `(a = 1 AND b = 2) OR (a = 3 AND b = 4)`, gives `a = 1 OR a = 3` for the side that has `a`.
///
/// Every arm must say something of that side: `(a = 1 AND b = 2) OR b = 4` allows any `a`.
pub(super) fn implied_by_disjunction(condition: &Expr, side: &ColumnSet) -> Option<Expr> {
    let ExprKind::Or(arms) = &condition.kind else { return None };
    let restriction = |arm: &Expr| {
        let parts = if let ExprKind::And(parts) = &arm.kind { parts } else { std::slice::from_ref(arm) };
        let own: Vec<_> =
            parts.iter().filter(|part| !may_fail(part) && part.columns().is_subset(side)).cloned().collect();
        (!own.is_empty()).then(|| Expr::and(own))
    };
    arms.iter().map(restriction).collect::<Option<_>>().map(Expr::or)
}

/// Whether the condition cannot be true when all these columns are NULL.
pub(super) fn rejects_nulls(condition: &Expr, columns: &ColumnSet) -> bool {
    match &condition.kind {
        ExprKind::And(operands) => operands.iter().any(|operand| rejects_nulls(operand, columns)),
        ExprKind::Or(operands) => operands.iter().all(|operand| rejects_nulls(operand, columns)),
        ExprKind::Not(input) if matches!(input.kind, ExprKind::IsNull(_)) => {
            is_null_with(&input.children()[0], columns)
        }
        _ => is_null_with(condition, columns),
    }
}

pub(super) fn is_null_with(expr: &Expr, columns: &ColumnSet) -> bool {
    let any_operand = || expr.children().iter().any(|child| is_null_with(child, columns));
    match &expr.kind {
        ExprKind::Column(id) => columns.contains(id),
        ExprKind::Compare(..) | ExprKind::Not(_) | ExprKind::Cast { .. } => any_operand(),
        ExprKind::InSet(_, set) => !set.values.is_empty() && any_operand(),
        ExprKind::Call(function, _) => function.strict && any_operand(),
        _ => false,
    }
}

/// Whether running it on rows that the query would not have given it could raise an error or be noticed.
pub(crate) fn may_fail(expr: &Expr) -> bool {
    expr.any(&mut |expr| match &expr.kind {
        ExprKind::Call(function, arguments) => {
            let is_fixed_like =
                function.signature.name.contains("~~") && arguments[1].as_constant().is_some();
            !is_fixed_like && !is_fixed(expr)
        }
        ExprKind::Cast { input, .. } => {
            let widens = input.ty.is_integer() && expr.ty == expr.ty.base() && expr.ty.repr() != Repr::Int;
            let to_text = expr.ty.is_string() && expr.ty == expr.ty.base();
            !widens && !to_text && !twill_functions::cast_is_noop(input.ty, expr.ty) && !is_fixed(expr)
        }
        ExprKind::Subquery(_) | ExprKind::Checked(..) => true,
        _ => false,
    })
}
