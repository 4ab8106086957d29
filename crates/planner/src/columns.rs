//! The columns of a statement, to which the binder and the optimizer both add.

use twill_functions::{Aggregate, Function, Param};
use twill_plan::{AggregateCall, ColumnId, ColumnInfo, Expr, ExprKind, Plan};
use twill_types::{DomainUse, Text, Type};

#[derive(Clone, Debug, Default)]
pub(crate) struct Columns(
    pub Vec<ColumnInfo>,
    pub crate::collation::Collations,
    pub foldhash::HashMap<ColumnId, DomainUse>,
);

impl Columns {
    pub fn add(&mut self, name: impl Into<Text>, ty: Type) -> ColumnId {
        self.0.push(ColumnInfo { name: name.into(), ty, nullable: true });
        self.0.len() - 1
    }

    pub fn expr(&self, id: ColumnId) -> Expr {
        Expr::column(id, self.0[id].ty)
    }

    pub fn name_if_unnamed(&mut self, column: &Expr, name: &Text) {
        if let Some(info) = column
            .as_column()
            .map(|id| &mut self.0[id])
            .filter(|info| info.name.is_empty() && name != "?column?")
        {
            info.name = name.clone();
        }
    }

    /// A column that holds the expression: itself if it is one, or else one added to `projection`.
    pub fn materialize(&mut self, expr: Expr, projection: &mut Vec<(ColumnId, Expr)>) -> ColumnId {
        if let Some(id) = expr.as_column() {
            return id;
        }
        let id = self.add_for(&expr);
        projection.push((id, expr));
        id
    }

    /// A new column that is to hold the expression.
    pub fn add_for(&mut self, expr: &Expr) -> ColumnId {
        let id = self.add_from("", expr.ty, [expr]);
        self.2.extend(self.domain_of(expr).map(|domain| (id, domain)));
        id
    }

    /// Gives a copy of a plan columns of its own, and changes `results` to match.
    pub fn renumber(&mut self, plan: &mut Plan, results: &mut [ColumnId]) {
        let mut fresh = foldhash::HashMap::default();
        plan.rewrite(&mut |plan| {
            for id in plan.defined_columns_mut() {
                self.0.push(self.0[*id].clone());
                self.set_derivation(self.0.len() - 1, self.stated(*id));
                *id = *fresh.entry(*id).or_insert(self.0.len() - 1);
            }
        });
        let new_id = |id| fresh.get(&id).copied().unwrap_or(id);
        plan.rewrite(&mut |plan| rename_in_operator(plan, &new_id));
        results.iter_mut().for_each(|id| *id = new_id(*id));
    }

    /// A call of an aggregate that has only one overload for this many arguments.
    pub fn aggregate(&mut self, name: &'static str, arguments: Vec<Expr>) -> AggregateCall {
        let takes = |aggregate: &&Aggregate| aggregate.signature.params.len() == arguments.len();
        let function = twill_functions::aggregates(name).iter().find(takes).expect("a built-in aggregate");
        let ty = function.signature.returns.unwrap_or_else(|| arguments[0].ty);
        let output = self.add_from(name, ty, &arguments);
        AggregateCall { output, ty, function, arguments, distinct: false, filter: None, order: Vec::new() }
    }
}

/// A call of the built-in function whose parameters have exactly these arguments' types.
pub(crate) fn builtin(name: &str, arguments: Vec<Expr>) -> Expr {
    let takes = |function: &&Function| {
        function
            .signature
            .params
            .iter()
            .copied()
            .eq(arguments.iter().map(|argument| Param::Exact(argument.ty.base())))
    };
    let function = twill_functions::functions(name).iter().find(takes).expect("a built-in function");
    let ty = function.signature.returns.unwrap_or_else(|| arguments[0].ty);
    Expr::new(ExprKind::Call(function, arguments), ty)
}

/// A call of one of the functions that special syntax runs on.
pub(crate) fn internal(name: &str, arguments: Vec<Expr>, ty: Type) -> Expr {
    Expr::new(ExprKind::Call(twill_functions::internal(name), arguments), ty)
}

pub(crate) fn integer(value: i32) -> Expr {
    Expr::constant(twill_types::Value::Int(value.into()), Type::Int4)
}

/// The operands of `value = ANY (array)`.
pub(crate) fn equals_any(expr: &Expr) -> Option<(&Expr, &Expr)> {
    match &expr.kind {
        ExprKind::Call(function, operands) if function.signature.name == "= ANY" => {
            Some((&operands[0], &operands[1]))
        }
        _ => None,
    }
}

type NewId<'a> = &'a dyn Fn(ColumnId) -> ColumnId;

fn rename_node(expr: &mut Expr, new_id: NewId) {
    match &mut expr.kind {
        ExprKind::Column(id) => *id = new_id(*id),
        ExprKind::Subquery(subquery) => {
            subquery.result_columns_mut().iter_mut().for_each(|id| *id = new_id(*id))
        }
        _ => {}
    }
}

/// Replaces the columns that one operator uses.
pub(crate) fn rename_in_operator(plan: &mut Plan, new_id: NewId) {
    plan.named_columns_mut().into_iter().for_each(|id| *id = new_id(*id));
    plan.exprs_mut().into_iter().for_each(|expr| expr.rewrite(&mut |expr| rename_node(expr, new_id)));
}

/// Replaces references to columns, also inside subqueries.
pub(crate) fn rename(expr: &mut Expr, new_id: NewId) {
    expr.rewrite(&mut |expr| {
        rename_node(expr, new_id);
        if let ExprKind::Subquery(subquery) = &mut expr.kind {
            subquery.plan.rewrite(&mut |plan| rename_in_operator(plan, new_id));
        }
    });
}

/// Writes the projection's expressions in place of its columns. Subqueries are left alone.
pub(crate) fn substitute(expr: &mut Expr, projection: &[(ColumnId, Expr)]) {
    expr.rewrite(&mut |expr| {
        if let Some((_, definition)) = projection.iter().find(|(id, _)| Some(*id) == expr.as_column()) {
            *expr = retyped(definition.clone(), expr.ty);
        }
    });
}

/// The expression under a type that differs from its own in name only.
pub(crate) fn retyped(expr: Expr, ty: Type) -> Expr {
    match expr.kind {
        _ if expr.ty == ty => expr,
        ExprKind::Const(_) | ExprKind::Column(_) | ExprKind::Param(_) => Expr::new(expr.kind, ty),
        _ => Expr::new(ExprKind::Cast { input: Box::new(expr), explicit: false }, ty),
    }
}

/// Whether an expression has more nodes than this. A subquery counts as too many.
pub(crate) fn larger_than(expr: &Expr, nodes: usize) -> bool {
    let mut seen = 0;
    expr.any(&mut |expr| {
        seen += 1;
        seen > nodes || matches!(expr.kind, ExprKind::Subquery(_))
    })
}

/// Whether the value is the same throughout one execution of the statement, and cheap to get.
pub(crate) fn is_fixed(expr: &Expr) -> bool {
    !expr.any(&mut |expr| matches!(expr.kind, ExprKind::Column(_) | ExprKind::Subquery(_)))
        && !expr.needs_host()
}
