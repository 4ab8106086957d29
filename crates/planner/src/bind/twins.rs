//! Knows a subquery that one query writes twice, as in its outputs and again in GROUP BY or ORDER BY.
//!
//! Each is bound to a plan of its own, with columns of its own, so only a comparison may take one for the other.

use std::collections::HashMap;

use twill_plan::{Expr, ExprKind, SubqueryKind};
use twill_syntax::ast;
use twill_types::{Result, Type, error};

use super::Session;
use super::scope::Clause;

#[derive(Default)]
pub(super) struct Twins {
    /// By spelling, and whether it is under EXISTS: the number and kind of the first so written.
    first: HashMap<([u64; 2], bool), (usize, SubqueryKind)>,
    /// The same, by the number of each later one.
    later: HashMap<usize, (usize, SubqueryKind)>,
}

impl Twins {
    pub fn are_alike(&self, a: &Expr, b: &Expr) -> bool {
        let as_first = |expr: &Expr| {
            let mut expr = expr.clone();
            expr.rewrite(&mut |part| {
                if let ExprKind::Subquery(own) = &mut part.kind
                    && let Some(first) = self.later.get(&own.plan.id)
                {
                    (own.plan.id, own.kind) = first.clone();
                }
            });
            expr
        };
        a == b || (!self.later.is_empty() && a.ty == b.ty && as_first(a) == as_first(b))
    }
}

impl Session<'_> {
    /// Binds a subquery that gives one value, or that is under EXISTS.
    pub(super) fn value_subquery(&mut self, query: &ast::Query, is_exists: bool) -> Result<Expr> {
        let lifted_before = self.lifted.len();
        let relation = self.subquery(query)?;
        let (kind, ty) = match relation.outputs.as_slice() {
            _ if is_exists => (SubqueryKind::Exists, Type::Bool),
            [output] => (SubqueryKind::Scalar(output.id()), output.expr.ty),
            _ => return Err(error!(SYNTAX_ERROR, "subquery must return only one column").number(1241)),
        };
        let expr = self.subquery_expr(kind.clone(), relation.plan, ty);
        // With its literals as parameters, it may differ from its twin the next time.
        if let Some(spelling) = query.spelling.filter(|_| self.lifted.len() == lifted_before) {
            let number = self.subquery_count;
            let level = self.level();
            if matches!(level.clause, Clause::Select | Clause::GroupBy | Clause::Having | Clause::Window) {
                let first = level.twins.first.entry((spelling, is_exists)).or_insert((number, kind)).clone();
                level.twins.later.extend((first.0 != number).then_some((number, first)));
            }
        }
        Ok(expr)
    }
}
