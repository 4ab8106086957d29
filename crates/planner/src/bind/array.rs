//! Binds array constructors, subscripts, and ANY or ALL over an array.

use twill_functions::{Aggregate, Coercion, OPEN_BOUNDS};
use twill_plan::{AggregateCall, Expr, ExprKind, Op, Plan, SubqueryKind};
use twill_syntax::ast::{self, ExprKind as Ast, Subscript};
use twill_types::key::Order;
use twill_types::{Error, Result, Type, Value, bail, error};

use super::Session;
use super::coerce::converts;
use super::compare::compare_op;
use super::expr::negated_if;
use super::from::numbered;
use crate::collation::{sort_key, sort_keys};
use crate::columns::{integer, internal};

impl Session<'_> {
    /// A cast around the constructor gives the type, as in `ARRAY[]::int[]`.
    pub(super) fn array(&mut self, sources: &[ast::Expr], target: Option<Type>) -> Result<Expr> {
        let item = |source: &ast::Expr| match &source.kind {
            Ast::Array(inner) => self.array(inner, target),
            _ => self.expr(source),
        };
        let mut items = sources.iter().map(item).collect::<Result<Vec<_>>>()?;
        let is_nested = items.iter().any(|item| matches!(item.ty, Type::Array(_)));
        let ty = match target.and_then(|array| if is_nested { Some(array) } else { array.element() }) {
            Some(ty) => {
                items = items.into_iter().map(|item| self.cast(item, ty)).collect::<Result<_>>()?;
                ty
            }
            None if items.is_empty() => {
                return Err(error!(INDETERMINATE_DATATYPE, "cannot determine type of empty array")
                    .hint("Explicitly cast to the desired type, for example ARRAY[]::integer[]."));
            }
            None => self.unify(items.iter_mut().collect(), "ARRAY")?,
        };
        Ok(internal(if is_nested { "ARRAYS" } else { "ARRAY" }, items, array_of(ty)?))
    }

    /// `ARRAY(query)` aggregates the query's rows in the order that they come.
    pub(super) fn array_query(&mut self, query: &ast::Query) -> Result<Expr> {
        let (plan, item) = self.only_column(query)?;
        let ty = array_of(item.ty)?;
        let function = &twill_functions::aggregates("array_agg")[usize::from(ty == item.ty)];
        let array = self.aggregate_in_order(plan, function, vec![item], ty)?;
        Ok(Expr::new(ExprKind::Coalesce(vec![array, Expr::constant(Value::array(Vec::new()), ty)]), ty))
    }

    pub(super) fn only_column(&mut self, query: &ast::Query) -> Result<(Plan, Expr)> {
        let relation = self.subquery(query)?;
        let [output] = relation.outputs.as_slice() else {
            bail!(SYNTAX_ERROR, "subquery must return only one column")
        };
        Ok((relation.plan, output.expr.clone()))
    }

    pub(super) fn aggregate_in_order(
        &mut self,
        mut plan: Plan,
        function: &'static Aggregate,
        arguments: Vec<Expr>,
        ty: Type,
    ) -> Result<Expr> {
        let (output, mut order, mut is_sorted) =
            (self.columns.add_from("", ty, &arguments), Vec::new(), false);
        plan.walk(&mut |plan| is_sorted |= matches!(plan.op, Op::Sort { .. }));
        if is_sorted {
            let number = self.columns.add("", Type::Int8);
            plan = numbered(plan, Vec::new(), number);
            order.push((self.columns.expr(number), Order::default()));
        }
        let call = AggregateCall { output, ty, function, arguments, distinct: false, filter: None, order };
        let plan = self.group_by(plan, &mut [], vec![call])?;
        Ok(self.subquery_expr(SubqueryKind::Scalar(output), plan, ty))
    }

    pub(super) fn subscripted(&mut self, input: Expr, subscripts: &[Subscript]) -> Result<Expr> {
        if input.ty == Type::Jsonb {
            let (path, _) = self.json_subscripts(subscripts)?;
            return self.operator("#>", vec![input, path]);
        }
        if let (Type::Point, [Subscript::Index(at)]) = (input.ty, subscripts) {
            let at = self.argument_of("a subscript", Type::Int4, at)?;
            return self.scalar("point_subscript", vec![input, at]);
        }
        if let (Type::Name, [Subscript::Index(at)]) = (input.ty, subscripts) {
            let at = self.argument_of("a subscript", Type::Int4, at)?;
            let function = &twill_functions::functions("name_subscript")[0];
            return Ok(Expr::new(twill_plan::ExprKind::Call(function, vec![input, at]), Type::SingleChar));
        }
        let element = element_for(input.ty, subscripts)?;
        let arguments = [vec![input], self.bounds(subscripts)?].concat();
        Ok(if is_slice(subscripts) {
            internal("SLICE", arguments, element.array())
        } else {
            internal("ELEMENT", arguments, element)
        })
    }

    /// One subscript for each dimension, or for a slice a lower and an upper bound.
    pub(super) fn bounds(&mut self, subscripts: &[Subscript]) -> Result<Vec<Expr>> {
        let mut bounds = Vec::new();
        for subscript in subscripts {
            let mut bound = |source: Option<&ast::Expr>, side: usize| match source {
                Some(source) => self.argument_of("a subscript", Type::Int4, source),
                None => Ok(Expr::constant(Value::Int(OPEN_BOUNDS[side]), Type::Int8)),
            };
            match subscript {
                Subscript::Index(at) => {
                    bounds.extend(is_slice(subscripts).then(|| integer(1)));
                    bounds.push(bound(Some(at), 1)?);
                }
                Subscript::Slice(low, high) => {
                    bounds.extend([bound(low.as_ref(), 0)?, bound(high.as_ref(), 1)?])
                }
            }
        }
        Ok(bounds)
    }

    /// The subscripts of a `jsonb` value as a `text[]`, and whether the first is a number.
    pub(super) fn json_subscripts(&mut self, subscripts: &[Subscript]) -> Result<(Expr, bool)> {
        let (mut steps, mut is_number) = (Vec::new(), None);
        for subscript in subscripts {
            let Subscript::Index(source) = subscript else {
                bail!(DATATYPE_MISMATCH, "jsonb subscript does not support slices");
            };
            let step = self.expr(source)?;
            if ![Type::Int4, Type::Text].iter().any(|ty| converts(step.ty, *ty, Coercion::Implicit)) {
                bail!(DATATYPE_MISMATCH, "subscript type {} is not supported", step.ty.base());
            }
            is_number.get_or_insert(step.ty.is_integer());
            steps.push(self.convert(step, Type::Text, true)?);
        }
        Ok((internal("ARRAY", steps, Type::TEXT_ARRAY), is_number == Some(true)))
    }

    pub(super) fn quantified_array(
        &mut self,
        left: &ast::Expr,
        symbol: &str,
        all: bool,
        array: &ast::Expr,
    ) -> Result<Expr> {
        let (left, array) = (self.expr(left)?, self.expr(array)?);
        let Some(element) = array.ty.element().or((array.ty == Type::Unknown).then_some(Type::Unknown))
        else {
            bail!(WRONG_OBJECT_TYPE, "op ANY/ALL (array) requires array on right side");
        };
        // The operator is bound for one element, which shows what the array must become.
        let mut operands = vec![left, Expr::null(element)];
        let (name, extra) = if let Some(op) = compare_op(symbol) {
            operands = self.align_types(symbol, operands[0].take(), operands[1].take())?.into();
            (format!("{} ANY", if all { op.negated() } else { op }.symbol()), Vec::new())
        } else {
            let Expr { kind: ExprKind::Call(function, converted), ty: Type::Bool } =
                self.plain_operator(symbol, operands)?
            else {
                bail!(WRONG_OBJECT_TYPE, "op ANY/ALL (array) requires operator to yield boolean");
            };
            operands = converted;
            ("ANY".to_owned(), vec![integer(twill_functions::function_number(function)), Expr::boolean(!all)])
        };
        if let ty @ Type::Array(_) = operands[1].ty {
            bail!(UNDEFINED_OBJECT, "could not find array type for data type {ty}");
        }
        operands[1] = self.convert(array, array_of(operands[1].ty)?, false)?;
        self.check_searchable(symbol, &operands)?;
        if extra.is_empty()
            && let Some(own) = self.key_collation(&operands, super::collate::Need::of(symbol))?
        {
            operands = vec![sort_key(operands[0].take(), own), sort_keys(operands[1].take(), own)];
        }
        Ok(negated_if(all, internal(&name, [operands, extra].concat(), Type::Bool)))
    }
}

pub(super) fn array_of(ty: Type) -> Result<Type> {
    match ty.array() {
        array if array.oid() == 0 => bail!(UNDEFINED_OBJECT, "could not find array type for data type {ty}"),
        array => Ok(array),
    }
}

pub(super) fn is_slice(subscripts: &[Subscript]) -> bool {
    subscripts.iter().any(|subscript| matches!(subscript, Subscript::Slice(..)))
}

pub(super) fn element_for(ty: Type, subscripts: &[Subscript]) -> Result<Type> {
    twill_types::Dimension::count(&vec![twill_types::Dimension { length: 1, lower: 1 }; subscripts.len()])?;
    ty.element().ok_or_else(|| match ty.base() {
        Type::Name => Error::unsupported("slicing a name"),
        ty => {
            error!(DATATYPE_MISMATCH, "cannot subscript type {ty} because it does not support subscripting")
        }
    })
}
