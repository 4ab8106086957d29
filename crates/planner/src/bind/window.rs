//! Binds window functions, and stacks their sorts and operators on a plan.

use twill_plan::{
    ColumnId, CompareOp, Expr, ExprKind, FrameBound, FrameExclusion, FrameUnit, Op, Plan, SortKey, Window,
    WindowCall, WindowFrame, WindowFunction,
};
use twill_syntax::ast;
use twill_types::key::Order;
use twill_types::{Error, Repr, Result, Style, Type, Value, bail, error};

use super::call::order_of;
use super::coerce::{converts, type_constant};
use super::overload::Mismatch;
use super::scope::Clause;
use super::{Projection, Session};
use crate::columns::internal;
use crate::rewrite::Simplifier;

const MAX_CALLS: usize = 1664;

/// A call whose inputs are still expressions, since grouping has yet to rewrite them.
pub(super) struct PendingWindowCall {
    pub output: ColumnId,
    function: WindowFunction,
    arguments: Vec<Expr>,
    filter: Option<Expr>,
    partition: Vec<Expr>,
    order: Vec<(Expr, Order)>,
    unit: FrameUnit,
    bounds: [PendingBound; 2],
    exclusion: FrameExclusion,
}

#[derive(PartialEq)]
enum PendingBound {
    Ready(FrameBound),
    /// The sort key and the frame's limit, in one type.
    Value([Expr; 2]),
}

impl PendingWindowCall {
    /// ORDER BY and DISTINCT must know a call that is written twice.
    fn is_same(&self, other: &Self) -> bool {
        (self.function.name(), &self.arguments, &self.filter)
            == (other.function.name(), &other.arguments, &other.filter)
            && (&self.partition, &self.order) == (&other.partition, &other.order)
            && (self.unit, &self.bounds, self.exclusion) == (other.unit, &other.bounds, other.exclusion)
    }

    pub fn exprs_mut(&mut self) -> impl Iterator<Item = &mut Expr> {
        let bounds = self
            .bounds
            .iter_mut()
            .filter_map(|bound| if let PendingBound::Value(pair) = bound { Some(pair) } else { None });
        let keys = self.partition.iter_mut().chain(self.order.iter_mut().map(|(expr, _)| expr));
        self.arguments.iter_mut().chain(&mut self.filter).chain(keys).chain(bounds.flatten())
    }
}

impl Session<'_> {
    pub(super) fn window_call(&mut self, call: &ast::Call, over: &ast::Over) -> Result<Expr> {
        let clause = self.level().clause;
        if clause != Clause::Select {
            bail!(WINDOWING_ERROR, "window functions are not allowed in {}", clause.name());
        }
        if call.distinct || !call.order_by.is_empty() {
            bail!(FEATURE_NOT_SUPPORTED, "DISTINCT and ORDER BY are not implemented for window functions");
        }
        let spec = match over {
            ast::Over::Named(name) => self.named_window(name)?,
            ast::Over::Spec(spec) => self.extended_window(spec)?,
        };
        let pending = self.in_clause(Clause::Window, |this| this.pending_call(call, &spec))?;
        let calls = &mut self.level().window_calls;
        let known = calls.iter().find(|known| known.is_same(&pending)).map(|known| known.output);
        if calls.len() >= MAX_CALLS {
            bail!(STATEMENT_TOO_COMPLEX, "a query can have at most {MAX_CALLS} window functions");
        }
        let output = known.unwrap_or(pending.output);
        calls.extend(known.is_none().then_some(pending));
        Ok(self.columns.expr(output))
    }

    fn named_window(&mut self, name: &ast::Name) -> Result<ast::WindowSpec> {
        let found = self.level().named_windows.iter().find(|(known, _)| known.text == name.text);
        found
            .map(|(_, spec)| spec.clone())
            .ok_or_else(|| error!(UNDEFINED_OBJECT, "window \"{name}\" does not exist").at(name.offset))
    }

    pub(super) fn define_windows(&mut self, windows: &[(ast::Name, ast::WindowSpec)]) -> Result<()> {
        for (name, spec) in windows {
            if self.named_window(name).is_ok() {
                return Err(error!(WINDOWING_ERROR, "window \"{name}\" is already defined").at(name.offset));
            }
            let spec = self.extended_window(spec)?;
            self.level().named_windows.push((name.clone(), spec));
        }
        Ok(())
    }

    /// A window with the parts that it takes from another filled in.
    fn extended_window(&mut self, spec: &ast::WindowSpec) -> Result<ast::WindowSpec> {
        let Some(name) = &spec.base else { return Ok(spec.clone()) };
        let base = self.named_window(name)?;
        let clash = match () {
            () if !spec.partition_by.is_empty() => {
                format!("cannot override PARTITION BY clause of window \"{name}\"")
            }
            () if !spec.order_by.is_empty() && !base.order_by.is_empty() => {
                format!("cannot override ORDER BY clause of window \"{name}\"")
            }
            () if base.frame.is_some() => {
                format!("cannot copy window \"{name}\" because it has a frame clause")
            }
            () => {
                return Ok(ast::WindowSpec {
                    order_by: [base.order_by, spec.order_by.clone()].concat(),
                    frame: spec.frame.clone(),
                    ..base
                });
            }
        };
        Err(error!(WINDOWING_ERROR, "{clash}").at(spec.offset))
    }

    fn pending_call(&mut self, call: &ast::Call, spec: &ast::WindowSpec) -> Result<PendingWindowCall> {
        let mut arguments = self.exprs(&call.arguments)?;
        let (function, ty) = self.window_function(call, &mut arguments)?;
        let filter =
            call.filter.as_ref().map(|filter| self.argument_of("FILTER", Type::Bool, filter)).transpose()?;
        let mut key = |source| self.expr(source).and_then(|expr| self.comparable(expr));
        let partition = spec.partition_by.iter().map(&mut key).collect::<Result<_>>()?;
        let mut key = |source| self.expr(source).and_then(|expr| self.sortable(expr));
        let order = spec
            .order_by
            .iter()
            .map(|item| Ok((key(&item.expr)?, order_of(item))))
            .collect::<Result<Vec<_>>>()?;
        let (mut unit, mut exclusion) = (FrameUnit::Range, FrameExclusion::NoOthers);
        let mut bounds = [FrameBound::Unbounded, FrameBound::CurrentRow].map(PendingBound::Ready);
        if let Some(frame) = &spec.frame {
            unit = [FrameUnit::Rows, FrameUnit::Range, FrameUnit::Groups][frame.unit as usize];
            let exclusions = [
                FrameExclusion::NoOthers,
                FrameExclusion::CurrentRow,
                FrameExclusion::Group,
                FrameExclusion::Ties,
            ];
            exclusion = exclusions[frame.exclusion as usize];
            if unit == FrameUnit::Groups && order.is_empty() {
                bail!(WINDOWING_ERROR, "GROUPS mode requires an ORDER BY clause");
            }
            bounds = [
                self.frame_bound(&frame.start, false, unit, &order)?,
                self.frame_bound(&frame.end, true, unit, &order)?,
            ];
        }
        let output = self.columns.add_from(&call.name.name, ty, &arguments);
        Ok(PendingWindowCall {
            output,
            function,
            arguments,
            filter,
            partition,
            order,
            unit,
            bounds,
            exclusion,
        })
    }

    fn window_function(
        &mut self,
        call: &ast::Call,
        arguments: &mut Vec<Expr>,
    ) -> Result<(WindowFunction, Type)> {
        use WindowFunction::*;
        let name = &call.name.name;
        let Some((_, function)) = WindowFunction::NAMED.iter().find(|(known, _)| known == name) else {
            if twill_functions::aggregates(name).is_empty()
                && !(twill_functions::functions(name).is_empty()
                    && twill_functions::table_functions(name).is_empty())
            {
                bail!(
                    WRONG_OBJECT_TYPE,
                    "OVER specified, but {name} is not a window function nor an aggregate function"
                );
            }
            return self.resolve_aggregate(call, arguments).map(|(aggregate, ty)| (Aggregate(aggregate), ty));
        };
        if call.filter.is_some() {
            bail!(FEATURE_NOT_SUPPORTED, "FILTER is not implemented for non-aggregate window functions");
        }
        let (counts, integer) = match function {
            Ntile => (1..=1, 0),
            Lag | Lead => (1..=3, 1),
            FirstValue | LastValue => (1..=1, 1),
            NthValue => (2..=2, 1),
            _ => (0..=0, 0),
        };
        let is_integer =
            |argument: &Expr| converts(argument.ty, Type::Int4, twill_functions::Coercion::Implicit);
        if !counts.contains(&arguments.len()) || !arguments.get(integer).is_none_or(is_integer) {
            return Err(Mismatch::None.of_function(name, arguments));
        }
        if let Some(argument) = arguments.get_mut(integer) {
            *argument = self.convert(argument.take(), Type::Int4, false)?;
        }
        let ty = match function {
            PercentRank | CumeDist => Type::Float8,
            Ntile => Type::Int4,
            Lag | Lead => {
                let defaults = [Expr::constant(Value::Int(1), Type::Int4), Expr::null(Type::Unknown)];
                arguments.extend(defaults.into_iter().skip(arguments.len() - 1));
                self.unify(arguments.iter_mut().step_by(2).collect(), name)?
            }
            FirstValue | LastValue | NthValue => self.unify(vec![&mut arguments[0]], name)?,
            _ => Type::Int8,
        };
        Ok((*function, ty))
    }

    fn frame_bound(
        &mut self,
        bound: &ast::FrameBound,
        is_end: bool,
        unit: FrameUnit,
        order: &[(Expr, Order)],
    ) -> Result<PendingBound> {
        let (source, preceding) = match bound {
            ast::FrameBound::CurrentRow => return Ok(PendingBound::Ready(FrameBound::CurrentRow)),
            ast::FrameBound::Preceding(offset) => (offset, true),
            ast::FrameBound::Following(offset) => (offset, false),
            _ => return Ok(PendingBound::Ready(FrameBound::Unbounded)),
        };
        if unit != FrameUnit::Range {
            let offset = self.count(Clause::Window, source)?;
            return Ok(PendingBound::Ready(if preceding {
                FrameBound::Preceding(offset)
            } else {
                FrameBound::Following(offset)
            }));
        }
        let [(key, order)] = order else {
            bail!(
                WINDOWING_ERROR,
                "RANGE with offset PRECEDING/FOLLOWING requires exactly one ORDER BY column"
            );
        };
        // The limit is computed in a type in which it cannot overflow or wrap around midnight.
        let (key_type, offset_type) = match key.ty.base() {
            Type::Date | Type::Timestamp(_) => (Type::TIMESTAMP, Type::INTERVAL),
            Type::TimestampTz(_) => (Type::TIMESTAMPTZ, Type::INTERVAL),
            Type::Time(_) | Type::INTERVAL => (Type::INTERVAL, Type::INTERVAL),
            Type::TimeTz(_) => (Type::NUMERIC, Type::INTERVAL),
            ty if ty.is_integer() => (Type::NUMERIC, Type::Int8),
            ty if ty.repr() == Repr::Float => (Type::Float8, Type::Float8),
            Type::Numeric(_) => (Type::NUMERIC, Type::NUMERIC),
            ty => {
                return Err(Error::unsupported(format!(
                    "RANGE with offset PRECEDING/FOLLOWING on type {ty}"
                )));
            }
        };
        let offset = self.range_offset(source, offset_type, key.ty)?;
        let key = match key.ty {
            Type::TimeTz(_) => internal("AS HELD", vec![key.clone()], Type::Int8),
            _ => key.clone(),
        };
        let (key, adds) = (self.convert(key, key_type, false)?, preceding == order.descending);
        let mut limit = self.operator(if adds { "+" } else { "-" }, vec![key.clone(), offset.clone()])?;
        let infinity = |is_positive, ty| {
            let text = if is_positive { "infinity" } else { "-infinity" };
            twill_types::text::parse(text, ty, &Style::DEFAULT).map(|value| Expr::constant(value, ty))
        };
        // Where two infinities would cancel, the bound excludes nothing.
        if offset_type != Type::Int8 {
            let cancels = Expr::and(vec![
                Expr::compare(CompareOp::Eq, offset.clone(), infinity(true, offset.ty)?),
                Expr::compare(CompareOp::Eq, key.clone(), infinity(!adds, key_type)?),
            ]);
            limit = Expr::new(
                ExprKind::Case(vec![cancels, infinity(is_end != order.descending, key_type)?, limit]),
                key_type,
            );
        }
        Ok(PendingBound::Value([key, limit]))
    }

    fn range_offset(&mut self, source: &ast::Expr, ty: Type, key: Type) -> Result<Expr> {
        let offset = self.expr(source)?;
        if !converts(offset.ty, ty, twill_functions::Coercion::Implicit) {
            return Err(Error::unsupported(format!("an offset of type {} in this RANGE", offset.ty)));
        }
        if !offset.columns().is_empty() {
            bail!(INVALID_COLUMN_REFERENCE, "argument of RANGE must not contain variables");
        }
        if offset.is_volatile() {
            return Err(Error::unsupported("a volatile RANGE offset"));
        }
        let arguments = vec![self.convert(offset, ty, false)?, type_constant(key)];
        let mut offset =
            internal("FRAME OFFSET", arguments, if key.base() == Type::TIMETZ { Type::NUMERIC } else { ty });
        Simplifier { environment: self.binder.environment, params: None }.expr(&mut offset)?;
        Ok(offset)
    }

    /// Calls that sort alike share an operator.
    pub(super) fn add_windows(&mut self, plan: Plan, calls: Vec<PendingWindowCall>) -> Plan {
        let mut projection = Projection::over(&plan);
        let mut windows: Vec<Window> = Vec::new();
        for call in calls {
            let mut column = |expr| projection.add(expr, &mut self.columns);
            let partition: Vec<_> = call.partition.into_iter().map(&mut column).collect();
            let order: Vec<_> =
                call.order.into_iter().map(|(expr, order)| SortKey { column: column(expr), order }).collect();
            let [start, end] = call.bounds.map(|bound| match bound {
                PendingBound::Ready(bound) => bound,
                PendingBound::Value([key, limit]) => {
                    FrameBound::Value { key: column(key), limit: column(limit) }
                }
            });
            let call = WindowCall {
                output: call.output,
                function: call.function,
                arguments: call.arguments.into_iter().map(&mut column).collect(),
                filter: call.filter.map(column),
                frame: WindowFrame { unit: call.unit, start, end, exclusion: call.exclusion },
            };
            match windows.iter_mut().find(|window| window.partition == partition && window.order == order) {
                Some(window) => window.calls.push(call),
                None => windows.push(Window { input: Plan::unit(), partition, order, calls: vec![call] }),
            }
        }
        windows.into_iter().fold(plan.project(projection.exprs), |plan, window| {
            let partition =
                window.partition.iter().map(|column| SortKey { column: *column, order: Order::default() });
            let input = plan.sort(partition.chain(window.order.iter().copied()).collect());
            Plan::new(Op::Window(Box::new(Window { input, ..window })))
        })
    }
}
