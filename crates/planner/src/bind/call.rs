//! Binds calls of scalar, aggregate and set-returning functions.

use twill_catalog::Object;
use twill_functions::Aggregate;
use twill_plan::{AggregateCall, Expr, ExprKind};
use twill_syntax::ast::{self, ExprKind as Ast};
use twill_types::key::Order;
use twill_types::{Error, Result, Type, Value, bail, error};

use super::Session;
use super::coerce::{named, type_constant};
use super::overload::{Mismatch, resolve};
use super::scope::Clause;
use crate::columns::{integer, internal};

const MAX_ARGUMENTS: usize = 100;

pub(super) fn order_of(item: &ast::OrderItem) -> Order {
    Order { descending: item.descending, nulls_first: item.nulls_first }
}

impl Session<'_> {
    pub(super) fn call(&mut self, call: &ast::Call) -> Result<Expr> {
        let call = &*super::named::positional(call)?;
        let name = call.name.name.as_str();
        let is_plain =
            call.over.is_none() && call.filter.is_none() && call.order_by.is_empty() && !call.distinct;
        if is_plain && let Some(own) = self.extension_call(call)? {
            return Ok(own);
        }
        if let Some(schema) = call
            .name
            .schema
            .as_deref()
            .filter(|schema| !matches!(*schema, "pg_catalog" | "information_schema"))
        {
            if self.binder.namespace.schema(schema).is_none() {
                bail!(UNDEFINED_SCHEMA, "schema \"{schema}\" does not exist");
            }
            return Err(Mismatch::None.of_function(&call.name.to_string(), &self.exprs(&call.arguments)?));
        }
        if call.within_group || matches!(name, "mode" | "percentile_cont" | "percentile_disc") {
            return self.ordered_set_call(call);
        }
        if let Some(over) = &call.over {
            return self.window_call(call, over);
        }
        if !twill_functions::aggregates(name).is_empty() {
            return self.aggregate(|this| this.aggregate_call(call));
        }
        if twill_plan::WindowFunction::NAMED.iter().any(|(known, _)| *known == name) {
            bail!(WRONG_OBJECT_TYPE, "window function {name} requires an OVER clause");
        }
        if call.variadic {
            return self.variadic_call(call);
        }
        let result = match name {
            "grouping" => return self.grouping(call),
            "coalesce" => {
                let arguments = self.without_sets("COALESCE", |this| this.exprs(&call.arguments))?;
                self.scalar(name, arguments)
            }
            "nextval" | "currval" | "setval" => self.sequence_call(call),
            _ if !twill_functions::table_functions(name).is_empty() => self.set_function(call),
            _ => self.exprs(&call.arguments).and_then(|arguments| self.scalar(name, arguments)),
        }?;
        if call.star || call.distinct || call.filter.is_some() || !call.order_by.is_empty() {
            bail!(WRONG_OBJECT_TYPE, "{name} is not an aggregate function");
        }
        Ok(result)
    }

    /// `f(a, VARIADIC array)` passes the array's elements.
    fn variadic_call(&mut self, call: &ast::Call) -> Result<Expr> {
        let (name, mut arguments) = (&call.name.name, self.exprs(&call.arguments)?);
        let array = arguments.pop().expect("VARIADIC comes before an argument");
        let is_fixed_text = name.contains("_extract_path") && array.ty == Type::Unknown;
        let array = if is_fixed_text { self.convert(array, Type::TEXT_ARRAY, false)? } else { array };
        let Some(element) = array.ty.element() else {
            bail!(DATATYPE_MISMATCH, "VARIADIC argument must be an array")
        };
        let is_variadic = |function: &&twill_functions::Function| {
            function.signature.variadic && function.signature.params.len() == arguments.len() + 1
        };
        let Some(function) = twill_functions::functions(name).iter().find(is_variadic) else {
            return Err(Mismatch::None.of_function(name, &[arguments, vec![array]].concat()));
        };
        // The call is bound for one element, which shows what the array must become.
        arguments.push(Expr::null(element));
        let Expr { kind: ExprKind::Call(_, mut arguments), ty } = self.scalar(name, arguments)? else {
            return Err(Error::unsupported(format_args!("VARIADIC for {name}")));
        };
        let element = match function.signature.params.last() {
            Some(twill_functions::Param::Exact(wanted)) => *wanted,
            _ => element,
        };
        arguments.pop();
        let array = named(self.convert(array, element.array(), false)?);
        arguments.extend([
            array,
            type_constant(element),
            integer(twill_functions::function_number(function)),
        ]);
        Ok(internal("SPREAD", arguments, ty))
    }

    pub(super) fn scalar(&mut self, name: &str, mut arguments: Vec<Expr>) -> Result<Expr> {
        self.guard.changes_settings |= name == "set_config";
        match (name, arguments.as_mut_slice()) {
            ("coalesce", [_, ..]) => {
                let ty = self.unify(arguments.iter_mut().collect(), "COALESCE")?;
                return Ok(Expr::new(ExprKind::Coalesce(arguments), ty));
            }
            ("nullif", [value, other]) => return self.null_if(value.take(), other.take()),
            ("pg_typeof", [value]) => {
                return Ok(Expr::constant(
                    Value::Int(
                        self.columns
                            .domain_of(value)
                            .map_or(value.ty.oid().into(), |own| own.oid().cast_signed()),
                    ),
                    Type::Reg(twill_types::Reg::Type),
                ));
            }
            ("greatest" | "least", _) => {
                let ty = self.unify(arguments.iter_mut().collect(), &name.to_uppercase())?;
                self.comparable(Expr::null(ty))?;
            }
            (_, all) if all.len() > MAX_ARGUMENTS => {
                bail!(TOO_MANY_ARGUMENTS, "cannot pass more than {MAX_ARGUMENTS} arguments to a function")
            }
            _ => {}
        }
        match resolve(twill_functions::functions(name), |function| &function.signature, &arguments, false) {
            Ok(function) if name.contains("_populate_record") => {
                let (domain, row) = (self.columns.domain_of(&arguments[0]), Expr::null(arguments[0].ty));
                if name.ends_with("_valid")
                    && matches!(self.checked(row, domain)?.kind, ExprKind::Checked(..))
                {
                    return Err(Error::unsupported(format_args!("{name} for a type with domains")));
                }
                let ty = self.pass_arguments(&function.signature, &mut arguments)?;
                self.checked(Expr::new(ExprKind::Call(function, arguments), ty), domain)
            }
            Ok(function) => {
                let ty = self.pass_arguments(&function.signature, &mut arguments)?;
                self.under_collation(Expr::new(ExprKind::Call(function, arguments), ty))
            }
            // A type's name casts to it, as in `date(created_at)`.
            Err(mismatch) => match (Type::from_name(name, &[]), arguments.as_mut_slice()) {
                (Ok(ty), [value])
                    if super::coerce::converts(value.ty, ty, twill_functions::Coercion::Explicit) =>
                {
                    self.convert(value.take(), ty, true)
                }
                _ if let Some((extension, _)) = twill_functions::extension_functions(name) => Err(mismatch
                    .of_function(name, &arguments)
                    .hint(format!("Extension \"{}\" has a function of that name.", extension.name))),
                _ => Err(mismatch.of_function(name, &arguments)),
            },
        }
    }

    /// A sequence that is named by a literal is fixed now, by its id, so a default survives a rename.
    fn sequence_call(&mut self, call: &ast::Call) -> Result<Expr> {
        let Some((first, rest)) = call.arguments.split_first() else {
            return self.scalar(&call.name.name, Vec::new());
        };
        let first = match &first.kind {
            Ast::Cast(input, ty) if ty.name == "regclass" => input,
            _ => first,
        };
        let sequence = match &first.kind {
            Ast::String(text) => {
                let name = twill_syntax::parse_object_name(text, self.binder.dialect)
                    .map_err(Error::without_position)?;
                let (object, _) = self.relation(&ast::ObjectName { offset: first.offset, ..name }, false)?;
                if !matches!(object, Object::Sequence(_)) {
                    bail!(WRONG_OBJECT_TYPE, "\"{}\" is not a sequence", object.name());
                }
                Expr::constant(Value::text(object.id().to_string()), Type::Text)
            }
            _ => match self.expr(first)? {
                id if id.ty.is_oid() => {
                    let id = self.convert(id, Type::Oid, true)?;
                    self.convert(id, Type::Text, true)?
                }
                name => name,
            },
        };
        let arguments = [vec![sequence], self.exprs(rest)?].concat();
        self.scalar(&call.name.name, arguments)
    }

    /// Chooses an aggregate's overload and converts its arguments.
    pub(super) fn resolve_aggregate(
        &mut self,
        call: &ast::Call,
        arguments: &mut Vec<Expr>,
    ) -> Result<(&'static Aggregate, Type)> {
        if self.binder.dialect.is_mysql() {
            return self.mysql_aggregate(call, arguments);
        }
        let is_binary = call.follows_jsonb && arguments.iter().any(|argument| argument.ty == Type::Jsonb);
        let name =
            &if is_binary { call.name.name.replacen("json", "jsonb", 1) } else { call.name.name.clone() };
        if let ("json_agg" | "json_agg_strict", [item]) = (name.as_str(), &arguments[..]) {
            arguments.push(Expr::boolean(matches!(item.ty, Type::Array(_) | Type::Record(_))));
        }
        let function =
            resolve(twill_functions::aggregates(name), |aggregate| &aggregate.signature, arguments, false)
                .map_err(|mismatch| mismatch.of_function(name, arguments))?;
        if arguments.is_empty() && !call.star {
            bail!(WRONG_OBJECT_TYPE, "{name}(*) must be used to call a parameterless aggregate function");
        }
        if let ("min" | "max", [argument]) = (name.as_str(), &arguments[..])
            && (matches!(
                argument.ty,
                Type::Bool | Type::Jsonb | Type::Uuid | Type::Void | Type::MacAddr | Type::MacAddr8
            ) || matches!(argument.ty.category(), 'V' | 'R')
                || !argument.ty.has_equality())
        {
            return Err(Mismatch::None.of_function(name, arguments));
        }
        let ty = self.pass_arguments(&function.signature, arguments)?;
        Ok((
            self.aggregate_under_collation(function, arguments, call.distinct)?,
            if matches!((name.as_str(), ty), ("min" | "max", Type::Varchar(_))) { Type::Text } else { ty },
        ))
    }

    /// Binds an aggregate's inputs, and finds the query that it belongs to: the innermost one whose
    /// columns they use.
    fn owned_by<T>(&mut self, what: &str, bind: impl FnOnce(&mut Self) -> Result<T>) -> Result<(usize, T)> {
        let counts = |this: &Self| {
            this.levels.iter().map(|level| (level.column_uses, level.aggregate_uses)).collect::<Vec<_>>()
        };
        let nested = |this: &mut Self| (this.level().window_calls.len(), this.level().set_uses);
        let (before, nested_before) = (counts(self), nested(self));
        let mentions: Vec<_> = self.levels.iter().map(|level| level.mentions.len()).collect();
        let inputs = bind(self)?;
        let after = counts(self);
        let depth =
            (0..after.len()).rfind(|depth| after[*depth] != before[*depth]).unwrap_or(after.len() - 1);
        if after[depth].1 != before[depth].1 {
            return Err(error!(GROUPING_ERROR, "aggregate function calls cannot be nested").number(1111));
        }
        match nested(self) {
            (windows, _) if windows != nested_before.0 => {
                bail!(GROUPING_ERROR, "aggregate function calls cannot contain window function calls")
            }
            (_, has_set) if has_set != nested_before.1 => {
                bail!(
                    FEATURE_NOT_SUPPORTED,
                    "aggregate function calls cannot contain set-returning function calls"
                )
            }
            _ => {}
        }
        let level = &mut self.levels[depth];
        if !matches!(level.clause, Clause::Select | Clause::Having | Clause::Window) {
            return Err(
                error!(GROUPING_ERROR, "{what} are not allowed in {}", level.clause.name()).number(1111)
            );
        }
        level.aggregate_uses += 1;
        level.mentions.truncate(mentions[depth]);
        Ok((depth, inputs))
    }

    /// Gives the column that will hold an aggregate's result.
    pub(super) fn aggregate(
        &mut self,
        bind: impl FnOnce(&mut Self) -> Result<AggregateCall>,
    ) -> Result<Expr> {
        let (depth, mut bound) = self.owned_by("aggregate functions", bind)?;
        let aggregates = &mut self.levels[depth].aggregates;
        let is_same = |known: &&AggregateCall| {
            std::ptr::eq(known.function, bound.function)
                && (&known.arguments, known.distinct, &known.filter, &known.order)
                    == (&bound.arguments, bound.distinct, &bound.filter, &bound.order)
                && !bound.arguments.iter().any(Expr::is_volatile)
        };
        if let Some(known) = aggregates.iter().find(is_same) {
            return Ok(Expr::column(known.output, known.ty));
        }
        bound.output = self.columns.add_from("", bound.ty, &bound.arguments);
        aggregates.push(bound);
        Ok(self.columns.expr(self.columns.0.len() - 1))
    }

    pub(super) fn aggregate_call(&mut self, call: &ast::Call) -> Result<AggregateCall> {
        let written = self.exprs(&call.arguments)?;
        let mut arguments = written.clone();
        let (function, ty) = self.resolve_aggregate(call, &mut arguments)?;
        let mut order = Vec::new();
        for item in &call.order_by {
            let key = self.expr(&item.expr)?;
            if call.distinct && !written.contains(&key) {
                let message =
                    "in an aggregate with DISTINCT, ORDER BY expressions must appear in argument list";
                return Err(error!(INVALID_COLUMN_REFERENCE, "{message}").at(item.expr.offset));
            }
            order.push((self.sortable(key)?, order_of(item)));
        }
        if call.distinct && function.signature.name == "count" {
            arguments[0] = self.comparable(arguments[0].take())?;
        } else if call.distinct && order.is_empty() && function.signature.name.ends_with("_agg") {
            // PostgreSQL finds the distinct values by sorting, and a list shows that.
            order.push((self.sortable(written[0].clone())?, Order::default()));
        }
        let filter = call.filter.as_ref().map(|filter| self.condition(Clause::Filter, filter)).transpose()?;
        Ok(AggregateCall { output: 0, ty, function, arguments, distinct: call.distinct, filter, order })
    }

    pub(super) fn grouping(&mut self, call: &ast::Call) -> Result<Expr> {
        if call.arguments.len() > 31 {
            bail!(TOO_MANY_ARGUMENTS, "GROUPING must have fewer than 32 arguments");
        }
        let (depth, arguments) = self.owned_by("grouping operations", |this| this.exprs(&call.arguments))?;
        let groupings = &mut self.levels[depth].groupings;
        let known = groupings.iter().find(|(_, known)| *known == arguments).map(|(id, _)| *id);
        let id = known.unwrap_or_else(|| self.columns.add("grouping", Type::Int4));
        groupings.extend(known.is_none().then_some((id, arguments)));
        Ok(self.columns.expr(id))
    }
}
