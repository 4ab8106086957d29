//! Tells a system view which object a condition asks about, so that it need not describe them all.

use twill_plan::{ColumnId, CompareOp, Expr, ExprKind, Op, Plan};
use twill_types::{Type, Value};

/// The rows that describe one object.
const KEYED_ROWS: f64 = 4.0;

/// Returns whether `input` is a system view that one of the conditions gives a key.
pub(super) fn find_system_key(input: &mut Plan, conditions: &[Expr]) -> bool {
    let Op::SystemView { columns, key_places, key_place, key, .. } = &mut input.op else { return false };
    let value_for = |place: usize| {
        let column = columns[place];
        conditions
            .iter()
            .find_map(|own| equal_value(own, column, columns).or_else(|| whole_match(own, column)))
    };
    let Some(found) = key_places.iter().find_map(|place| Some((*place, Some(value_for(*place)?)))) else {
        return false;
    };
    ((*key_place, *key), input.rows) = (found, KEYED_ROWS);
    true
}

fn equal_value(condition: &Expr, column: ColumnId, own: &[ColumnId]) -> Option<Expr> {
    let ExprKind::Compare(CompareOp::Eq, pair) = &condition.kind else { return None };
    let is_known = |value: &&Expr| {
        !value.is_volatile() && !value.has_subquery() && own.iter().all(|id| !value.columns().contains(id))
    };
    let [a, b] = &**pair;
    let sides = [(a, b), (b, a)].into_iter().filter(|(side, _)| column_in(side) == Some(column));
    sides.map(|(_, value)| value).find(is_known).cloned()
}

/// A name is the same name as text.
fn column_in(expr: &Expr) -> Option<ColumnId> {
    match &expr.kind {
        ExprKind::Cast { input, .. } if input.ty == Type::Name && expr.ty == Type::Text => input.as_column(),
        _ => expr.as_column(),
    }
}

/// A pattern that only one name matches: `~ '^(name)$'`, or LIKE with no wildcard.
fn whole_match(condition: &Expr, column: ColumnId) -> Option<Expr> {
    let ExprKind::Call(function, arguments) = &condition.kind else { return None };
    let [subject, Expr { kind: ExprKind::Const(Value::Text(pattern)), .. }] = &arguments[..] else {
        return None;
    };
    let name = match function.signature.name {
        "~" => {
            let inner = pattern.strip_prefix('^')?.strip_suffix('$')?;
            let inner = inner.strip_prefix('(').and_then(|rest| rest.strip_suffix(')')).unwrap_or(inner);
            Some(inner).filter(|name| name.chars().all(|c| c.is_alphanumeric() || c == '_'))?
        }
        "~~" => Some(pattern.as_str()).filter(|name| !name.contains(['%', '_', '\\']))?,
        _ => return None,
    };
    (column_in(subject) == Some(column)).then(|| Expr::constant(Value::text(name), Type::Text))
}
