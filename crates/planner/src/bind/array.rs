//! Binds array constructors, subscripts, and ANY or ALL over an array.

use twill_functions::Coercion;
use twill_plan::{Expr, ExprKind, Op, SubqueryKind};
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
        let relation = self.subquery(query)?;
        let [output] = relation.outputs.as_slice() else {
            bail!(SYNTAX_ERROR, "subquery must return only one column")
        };
        let (item, mut plan) = (output.expr.clone(), relation.plan);
        let ty = array_of(item.ty)?;
        let mut call = self.columns.aggregate("array_agg", vec![item.clone()]);
        call.function = &twill_functions::aggregates("array_agg")[usize::from(ty == item.ty)];
        (call.ty, self.columns.0[call.output].ty) = (ty, ty);
        let mut is_sorted = false;
        plan.walk(&mut |plan| is_sorted |= matches!(plan.op, Op::Sort { .. }));
        if is_sorted {
            let number = self.columns.add("", Type::Int8);
            plan = numbered(plan, Vec::new(), number);
            call.order.push((self.columns.expr(number), Order::default()));
        }
        let output = call.output;
        let plan = self.group_by(plan, &mut [], vec![call])?;
        let array = self.subquery_expr(SubqueryKind::Scalar(output), plan, ty);
        Ok(Expr::new(ExprKind::Coalesce(vec![array, Expr::constant(Value::array(Vec::new()), ty)]), ty))
    }

    pub(super) fn subscripted(&mut self, input: Expr, subscripts: &[Subscript]) -> Result<Expr> {
        let is_slice = subscripts.iter().any(|subscript| matches!(subscript, Subscript::Slice(..)));
        if input.ty == Type::Jsonb {
            let path = self.json_path(subscripts)?;
            return self.operator("#>", vec![input, path]);
        }
        if let (Type::Name, [Subscript::Index(at)]) = (input.ty, subscripts) {
            let at = self.argument_of("a subscript", Type::Int4, at)?;
            let function = &twill_functions::functions("name_subscript")[0];
            return Ok(Expr::new(twill_plan::ExprKind::Call(function, vec![input, at]), Type::SingleChar));
        }
        let element = element_for(input.ty, subscripts)?;
        let mut arguments = vec![input];
        for subscript in subscripts {
            let mut bound = |source: Option<&ast::Expr>, open: i32| match source {
                Some(source) => self.argument_of("a subscript", Type::Int4, source),
                None => Ok(integer(open)),
            };
            match subscript {
                Subscript::Index(at) => {
                    arguments.extend(is_slice.then(|| integer(1)));
                    arguments.push(bound(Some(at), 0)?);
                }
                Subscript::Slice(low, high) => {
                    arguments.extend([bound(low.as_ref(), i32::MIN)?, bound(high.as_ref(), i32::MAX)?])
                }
            }
        }
        Ok(if is_slice {
            internal("SLICE", arguments, element.array())
        } else {
            internal("ELEMENT", arguments, element)
        })
    }

    pub(super) fn replaced(
        &mut self,
        array: &ast::Expr,
        subscripts: &[Subscript],
        item: &ast::Expr,
    ) -> Result<Expr> {
        let array = self.expr(array)?;
        let ty = array.ty;
        if ty == Type::Jsonb {
            return Err(Error::unsupported("assigning to part of a jsonb value").hint("Use jsonb_set."));
        }
        let (element, mut arguments) = (element_for(ty, subscripts)?, vec![array]);
        for subscript in subscripts {
            let Subscript::Index(at) = subscript else {
                return Err(Error::unsupported("assigning to a slice"));
            };
            arguments.push(self.argument_of("a subscript", Type::Int4, at)?);
        }
        arguments.insert(1, self.argument_of("an array assignment", element, item)?);
        Ok(internal("SET ELEMENT", arguments, ty))
    }

    /// The subscripts of a `jsonb` value, as a `text[]`.
    fn json_path(&mut self, subscripts: &[Subscript]) -> Result<Expr> {
        let step = |subscript: &Subscript| {
            let Subscript::Index(source) = subscript else {
                bail!(DATATYPE_MISMATCH, "jsonb subscript does not support slices");
            };
            let step = self.expr(source)?;
            if ![Type::Int4, Type::Text].iter().any(|ty| converts(step.ty, *ty, Coercion::Implicit)) {
                bail!(DATATYPE_MISMATCH, "subscript type {} is not supported", step.ty.base());
            }
            self.convert(step, Type::Text, true)
        };
        Ok(internal("ARRAY", subscripts.iter().map(step).collect::<Result<_>>()?, Type::TEXT_ARRAY))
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

fn element_for(ty: Type, subscripts: &[Subscript]) -> Result<Type> {
    twill_types::Dimension::count(&vec![twill_types::Dimension { length: 1, lower: 1 }; subscripts.len()])?;
    ty.element().ok_or_else(|| match ty.base() {
        Type::Name => Error::unsupported("slicing a name"),
        ty => {
            error!(DATATYPE_MISMATCH, "cannot subscript type {ty} because it does not support subscripting")
        }
    })
}
