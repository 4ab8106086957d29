//! Binds comparisons of values and of rows, and the predicates that are made of them.

use twill_functions::Coercion;
use twill_plan::{CompareOp, Expr, ExprKind, SubqueryKind};
use twill_syntax::ast::{self, ExprKind as Ast};
use twill_types::{Error, Repr, Result, Type, bail};

use super::coerce::{common_type, converts};
use super::collate::Need;
use super::expr::negated_if;
use super::overload::Mismatch;
use super::{Projection, Session};

/// A longer list is searched as a set, which needs its values when planning.
const MAX_LIFTED_LIST: usize = 32;

pub(super) fn compare_op(symbol: &str) -> Option<CompareOp> {
    use CompareOp::*;
    [Eq, Ne, Lt, Le, Gt, Ge].into_iter().find(|op| op.symbol() == symbol)
}

/// The type in which two types are compared.
fn comparison_type(left: Type, right: Type) -> Option<Type> {
    let either = |test: fn(Type) -> bool| test(left) || test(right);
    Some(match (left.base(), right.base()) {
        (Type::Unknown | Type::Varchar(_), Type::Unknown) | (Type::Unknown, Type::Varchar(_)) => Type::Text,
        (Type::Unknown, ty) | (ty, Type::Unknown) => ty,
        (left, right) if left == right => left,
        _ if left.is_number() && right.is_number() && either(|ty| ty.repr() == Repr::Float) => Type::Float8,
        _ if left.is_string() && right.is_string() => {
            if either(|ty| matches!(ty, Type::Text | Type::Name)) {
                Type::Text
            } else {
                Type::Char(None)
            }
        }
        _ if left.is_oid() && right.is_oid() => Type::Oid,
        (Type::Xid, Type::Int4) => Type::Int8,
        (Type::SingleChar, other) | (other, Type::SingleChar) if other.is_string() => Type::Text,
        (Type::Record(_), Type::Record(_)) if left.fields().len() == right.fields().len() => {
            let pairs = left.fields().iter().zip(right.fields());
            Type::record(
                pairs
                    .map(|(left, right)| Some(("", comparison_type(left.1, right.1)?)))
                    .collect::<Option<Vec<_>>>()?,
            )
        }
        (Type::Array(_), Type::Array(_)) if left.internal_name() != right.internal_name() => return None,
        (left, right) if converts(left, right, Coercion::Implicit) => right,
        (left, right) if converts(right, left, Coercion::Implicit) => left,
        _ => return None,
    })
}

impl Session<'_> {
    /// Converts two values so that their own order is the right one.
    fn align(&mut self, symbol: &str, left: Expr, right: Expr) -> Result<[Expr; 2]> {
        self.align_types(symbol, left, right).and_then(|pair| self.keyed(pair, Need::of(symbol)))
    }

    pub(super) fn align_types(&mut self, symbol: &str, left: Expr, right: Expr) -> Result<[Expr; 2]> {
        if self.binder.dialect.is_mysql() {
            return self.mysql_align(symbol, left, right);
        }
        let types = [left.ty, right.ty];
        let ty = comparison_type(left.ty, right.ty)
            .filter(|ty| !matches!(ty, Type::Json | Type::Point))
            .ok_or_else(|| Mismatch::None.of_operator(symbol, &types))?;
        let mut side = |expr: Expr| {
            // This is already held without padding.
            if matches!((expr.ty, ty), (Type::Char(Some(_)), Type::Char(None))) {
                return Ok(expr);
            }
            let expr = self.convert(expr, ty, false)?;
            self.bytewise(expr)
        };
        Ok([side(left)?, side(right)?])
    }

    pub(super) fn compare(&mut self, op: CompareOp, left: Expr, right: Expr) -> Result<Expr> {
        self.align(op.symbol(), left, right).map(|[left, right]| Expr::compare(op, left, right))
    }

    /// The fields of a row constructor, or a lone value.
    pub(super) fn fields(&mut self, source: &ast::Expr) -> Result<Vec<Expr>> {
        match &source.kind {
            Ast::Row(fields) => self.row_fields(fields),
            _ => Ok(vec![self.expr(source)?]),
        }
    }

    pub(super) fn comparison(&mut self, op: CompareOp, left: &ast::Expr, right: &ast::Expr) -> Result<Expr> {
        let fields = self.fields(left)?;
        if let (Ast::Row(_), Ast::Subquery(query)) = (&left.kind, &right.kind) {
            let relation = self.subquery(query)?;
            let holds = self.compare_rows(
                op,
                fields,
                relation.outputs.into_iter().map(|target| target.expr).collect(),
            )?;
            let result = self.columns.add("", Type::Bool);
            return Ok(self.subquery_expr(
                SubqueryKind::Scalar(result),
                relation.plan.project(vec![(result, holds)]),
                Type::Bool,
            ));
        }
        let others = self.fields(right)?;
        self.compare_rows(op, fields, others)
    }

    fn align_rows(&mut self, symbol: &str, left: Vec<Expr>, right: Vec<Expr>) -> Result<Vec<[Expr; 2]>> {
        if self.binder.dialect.is_mysql() && left.len() != right.len() {
            return Err(super::mysql::wrong_width(left.len()));
        }
        // The order of rows tests each field in several ways, so none may be rounded for one of them.
        let is_row_order = left.len() > 1 && Need::of(symbol) == Need::Order;
        let symbol = if is_row_order && self.binder.dialect.is_mysql() { "" } else { symbol };
        // A constructor that meets a row value is a value too.
        let is_value = |side: &[Expr]| matches!(side, [Expr { ty: Type::Record(_) | Type::Unknown, .. }]);
        let as_value = |fields: Vec<Expr>| {
            let fields = fields.into_iter().map(|expr| super::Target { name: "".into(), expr });
            super::row::row_of(fields.collect()).map(|row| vec![row])
        };
        let (left, right) = match (is_value(&left), is_value(&right)) {
            (true, false) if right.len() > 1 || left[0].ty.fields().len() == 1 => (left, as_value(right)?),
            (false, true) if left.len() > 1 || right[0].ty.fields().len() == 1 => (as_value(left)?, right),
            _ => (left, right),
        };
        if left.len() != right.len() {
            bail!(SYNTAX_ERROR, "unequal number of entries in row expressions");
        }
        if left.is_empty() {
            bail!(FEATURE_NOT_SUPPORTED, "cannot compare rows of zero length");
        }
        left.into_iter().zip(right).map(|(left, right)| self.align(symbol, left, right)).collect()
    }

    fn compare_rows(&mut self, op: CompareOp, left: Vec<Expr>, right: Vec<Expr>) -> Result<Expr> {
        let mut pairs = self.align_rows(op.symbol(), left, right)?;
        let test = |op, [left, right]: [Expr; 2]| Expr::compare(op, left, right);
        if pairs.len() == 1 || matches!(op, CompareOp::Eq | CompareOp::Ne) {
            let tests = pairs.into_iter().map(|pair| test(op, pair)).collect();
            return Ok(if op == CompareOp::Ne { Expr::or(tests) } else { Expr::and(tests) });
        }
        // `(a, b) > (x, y)` is `a >= x AND (a > x OR b > y)`, whose first half can use an index.
        let (strict, loose) = if matches!(op, CompareOp::Lt | CompareOp::Le) {
            (CompareOp::Lt, CompareOp::Le)
        } else {
            (CompareOp::Gt, CompareOp::Ge)
        };
        let last = test(op, pairs.pop().expect("there are several fields"));
        self.sharing(pairs.into_iter().flatten().collect(), |_, values| {
            Ok(values.as_chunks().0.iter().rev().fold(last, |rest, pair: &[Expr; 2]| {
                let tied = Expr::and(vec![test(CompareOp::Eq, pair.clone()), rest]);
                Expr::and(vec![test(loose, pair.clone()), Expr::or(vec![test(strict, pair.clone()), tied])])
            }))
        })
    }

    pub(super) fn not_distinct(&mut self, left: &ast::Expr, right: &ast::Expr) -> Result<Expr> {
        let (left, right) = (self.fields(left)?, self.fields(right)?);
        Ok(Expr::and(
            self.align_rows("=", left, right)?
                .into_iter()
                .map(|[left, right]| Expr::same(left, right))
                .collect(),
        ))
    }

    pub(super) fn between(
        &mut self,
        input: &ast::Expr,
        [low, high]: [&ast::Expr; 2],
        symmetric: bool,
    ) -> Result<Expr> {
        let parts = [self.fields(input)?, self.fields(low)?, self.fields(high)?];
        let widths = parts.each_ref().map(Vec::len);
        self.sharing(parts.into_iter().flatten().collect(), |this, values| {
            let (input, bounds) = values.split_at(widths[0]);
            let (low, high) = bounds.split_at(widths[1]);
            let mut within = |low: &[Expr], high: &[Expr]| {
                let above = this.compare_rows(CompareOp::Ge, input.to_vec(), low.to_vec())?;
                Ok::<_, Error>(Expr::and(vec![
                    above,
                    this.compare_rows(CompareOp::Le, input.to_vec(), high.to_vec())?,
                ]))
            };
            if symmetric {
                Ok(Expr::or(vec![within(low, high)?, within(high, low)?]))
            } else {
                within(low, high)
            }
        })
    }

    pub(super) fn in_list(&mut self, input: &ast::Expr, list: &[ast::Expr]) -> Result<Expr> {
        let input = self.fields(input)?;
        let bind_items =
            |this: &mut Self| list.iter().map(|item| this.fields(item)).collect::<Result<Vec<_>>>();
        let mut items =
            if list.len() > MAX_LIFTED_LIST { self.without_lifting(bind_items) } else { bind_items(self) }?;
        // Several items without columns take one type together with the input, so a `real` is
        // compared as one here, though `=` would widen it.
        if let ([input], false) = (input.as_slice(), self.binder.dialect.is_mysql()) {
            let mut fixed: Vec<_> =
                items.iter_mut().flatten().filter(|item| item.columns().is_empty()).collect();
            let all: Vec<_> = std::iter::once(input).chain(fixed.iter().map(|item| &**item)).collect();
            let common = common_type(&all, "IN")
                .ok()
                .filter(|ty| all.iter().all(|expr| converts(expr.ty, *ty, Coercion::Implicit)));
            if let Some(ty) = common.filter(|_| fixed.len() > 1) {
                for item in &mut fixed {
                    **item = self.convert(item.take(), ty.base(), false)?;
                }
            }
        }
        self.sharing(input, |this, input| {
            items
                .into_iter()
                .map(|item| this.compare_rows(CompareOp::Eq, input.to_vec(), item))
                .collect::<Result<_>>()
                .map(Expr::or)
        })
    }

    pub(super) fn quantified(
        &mut self,
        left: &ast::Expr,
        symbol: &str,
        all: bool,
        query: &ast::Query,
    ) -> Result<Expr> {
        let (fields, relation) = (self.fields(left)?, self.subquery(query)?);
        let outputs: Vec<_> = relation.outputs.into_iter().map(|target| target.expr).collect();
        if outputs.len() != fields.len() {
            if self.binder.dialect.is_mysql() {
                return Err(super::mysql::wrong_width(fields.len()));
            }
            bail!(
                SYNTAX_ERROR,
                "subquery has too {} columns",
                if outputs.len() > fields.len() { "many" } else { "few" }
            );
        }
        let mut projection = Projection::over(&relation.plan);
        // `x op ALL (...)` fails exactly where the opposite test holds for some row.
        let direct = compare_op(symbol).map(|op| if all { op.negated() } else { op });
        let (left, op, right) =
            if let Some(op) = direct.filter(|op| *op == CompareOp::Eq || fields.len() == 1) {
                let symbol = if self.binder.dialect.is_mysql() { op.symbol() } else { symbol };
                let pairs = self.align_rows(symbol, fields, outputs)?.into_iter();
                let (left, right) =
                    pairs.map(|[left, right]| (left, projection.add(right, &mut self.columns))).unzip();
                (left, op, right)
            } else {
                let test = match direct {
                    Some(op) => self.compare_rows(op, fields, outputs)?,
                    None => negated_if(
                        all,
                        self.operator(symbol, [fields, outputs].concat()).and_then(require_boolean)?,
                    ),
                };
                (vec![Expr::boolean(true)], CompareOp::Eq, vec![projection.add(test, &mut self.columns)])
            };
        let plan = relation.plan.project(projection.exprs);
        Ok(negated_if(all, self.subquery_expr(SubqueryKind::Any { left, op, right }, plan, Type::Bool)))
    }

    pub(super) fn null_if(&mut self, value: Expr, other: Expr) -> Result<Expr> {
        self.sharing(vec![value], |this, value| {
            let value = &value[0];
            // The result has the type that the comparison takes its first operand in.
            let compared = comparison_type(value.ty, other.ty).unwrap_or(value.ty);
            let keeps_type = value.ty != Type::Unknown
                && (value.ty.repr() == compared.repr() && !matches!(value.ty, Type::Varchar(_)));
            let equal = this.compare(CompareOp::Eq, value.clone(), other)?;
            let ty = if keeps_type {
                value.ty
            } else if compared.is_string() {
                Type::Text
            } else {
                compared
            };
            let result = this.convert(value.clone(), ty, false)?;
            Ok(Expr::new(ExprKind::Case(vec![equal, Expr::null(ty), result]), ty))
        })
    }
}

fn require_boolean(expr: Expr) -> Result<Expr> {
    if expr.ty != Type::Bool {
        bail!(DATATYPE_MISMATCH, "row comparison operator must yield type boolean, not type {}", expr.ty);
    }
    Ok(expr)
}
