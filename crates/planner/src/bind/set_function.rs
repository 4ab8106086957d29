//! Binds set-returning functions, in FROM and in the select list.
//!
//! Each gives one column, which holds a row if the function has several results. Functions that stand
//! side by side run in step, and one that takes another's result runs for each of its rows.

use twill_functions::TableFunction;
use twill_plan::{ColumnId, ColumnSet, Expr, ExprKind, JoinKind, Op, Plan};
use twill_syntax::ast;
use twill_types::{Definition, DefinitionHandle, Result, Text, Type, bail};

use super::from::numbered;
use super::overload::resolve;
use super::row::{all_fields, field_at};
use super::scope::{Clause, FromItem};
use super::{Session, Target};
use crate::columns::{integer, internal};

pub(super) struct SetCall {
    function: &'static TableFunction,
    pub arguments: Vec<Expr>,
    pub column: ColumnId,
    /// What stands for a result, if that is more than the column.
    result: Option<Expr>,
}

impl SetCall {
    fn uses(&self, other: &Self) -> bool {
        self.arguments.iter().any(|argument| argument.columns().contains(&other.column))
    }
}

/// Takes out the calls that give these columns, and those that they build on.
pub(super) fn needed_for(calls: &mut Vec<SetCall>, mut used: ColumnSet) -> Vec<SetCall> {
    for call in calls.iter().rev() {
        if used.contains(&call.column) {
            call.arguments.iter().for_each(|argument| argument.add_columns(&mut used));
        }
    }
    calls.extract_if(.., |call| used.contains(&call.column)).collect()
}

impl Session<'_> {
    fn set_call(&mut self, name: &str, mut arguments: Vec<Expr>) -> Result<SetCall> {
        let function = resolve(
            twill_functions::table_functions(name),
            |function| &function.signature,
            &arguments,
            false,
        )
        .map_err(|mismatch| mismatch.of_function(name, &arguments))?;
        let base = arguments.first().and_then(|base| self.columns.domain_of(base));
        let ty = self.pass_arguments(&function.signature, &mut arguments)?;
        self.check_searchable(name, &arguments)?;
        let column = self.columns.add_from(name, ty, &arguments);
        let checked =
            name.ends_with("_populate_recordset").then(|| self.checked(self.columns.expr(column), base));
        Ok(SetCall { function, arguments, column, result: checked.transpose()? })
    }

    pub(super) fn set_function(&mut self, call: &ast::Call) -> Result<Expr> {
        let clause = self.level().clause;
        if !matches!(clause, Clause::Select | Clause::GroupBy) {
            bail!(FEATURE_NOT_SUPPORTED, "set-returning functions are not allowed in {}", clause.name());
        }
        let arguments = self.exprs(&call.arguments)?;
        let mut call = self.set_call(&call.name.name, arguments)?;
        let level = self.level();
        level.set_uses += 1;
        let is_same = |known: &&SetCall| {
            std::ptr::eq(known.function, call.function) && known.arguments == call.arguments
        };
        let known =
            level.set_calls.iter().find(is_same).filter(|_| !call.arguments.iter().any(Expr::is_volatile));
        let known = known.filter(|_| call.result.is_none()).map(|known| known.column);
        call.column = known.unwrap_or(call.column);
        let (column, checked) = (call.column, call.result.take());
        level.set_calls.extend(known.is_none().then_some(call));
        Ok(checked.unwrap_or_else(|| self.columns.expr(column)))
    }

    /// Refuses a set-returning function in the parts of a construct that evaluates only some of them.
    pub(super) fn without_sets<T>(
        &mut self,
        construct: &str,
        bind: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let before = self.level().set_uses;
        let bound = bind(self)?;
        if self.level().set_uses != before {
            bail!(FEATURE_NOT_SUPPORTED, "set-returning functions are not allowed in {construct}");
        }
        Ok(bound)
    }

    pub(super) fn add_set_calls(&mut self, mut plan: Plan, mut calls: Vec<SetCall>) -> Plan {
        while !calls.is_empty() {
            let waits: Vec<_> = calls.iter().map(|call| calls.iter().any(|other| call.uses(other))).collect();
            let mut waits = waits.into_iter();
            let ready = calls.extract_if(.., |_| waits.next() == Some(false)).collect();
            plan = plan.join(JoinKind::Inner, self.in_step(ready), Vec::new());
        }
        plan
    }

    fn in_step(&mut self, mut calls: Vec<SetCall>) -> Plan {
        if calls.len() == 1 {
            let SetCall { function, arguments, column, .. } = calls.remove(0);
            return Plan::new(Op::TableFunction { function, arguments, column });
        }
        let ty = Type::record(calls.iter().map(|call| ("", self.columns.0[call.column].ty)));
        let (column, mut arguments, mut fields) = (self.columns.add("", ty), Vec::new(), Vec::new());
        for (place, call) in calls.into_iter().enumerate() {
            arguments.extend(
                [twill_functions::table_function_number(call.function), call.arguments.len() as i32]
                    .map(integer),
            );
            arguments.extend(call.arguments);
            fields.push((call.column, field_at(self.columns.expr(column), place)));
        }
        Plan::new(Op::TableFunction { function: &twill_functions::IN_STEP, arguments, column })
            .project(fields)
    }

    /// One function in FROM. `unnest` with several arrays stands for a call for each.
    fn calls_of(&mut self, source: &ast::FromCall) -> Result<Vec<SetCall>> {
        let call = &*super::named::positional(&source.call)?;
        let name = call.name.name.as_str();
        let is_reading = name.starts_with("json") && name.contains("_to_record");
        if source.columns.is_empty() {
            if is_reading {
                bail!(
                    SYNTAX_ERROR,
                    "a column definition list is required for functions returning \"record\""
                );
            }
            return self.calls_with(call, name, Vec::new(), &call.arguments);
        }
        let ty = self.defined_type(&source.columns)?;
        match call.arguments.split_first() {
            _ if is_reading => self.calls_with(
                call,
                &name.replace("_to_", "_populate_"),
                vec![Expr::null(ty)],
                &call.arguments,
            ),
            Some((base, rest)) if name.contains("_populate_record") => {
                let base = self.expr(base).and_then(|base| self.defined_row(base, ty))?;
                self.calls_with(call, name, vec![base], rest)
            }
            _ => {
                let mut calls = self.calls_with(call, name, Vec::new(), &call.arguments)?;
                for own in &mut calls {
                    let row = self.defined_row(self.columns.expr(own.column), ty)?;
                    own.result = Some(self.checked(row, None)?);
                }
                Ok(calls)
            }
        }
    }

    fn defined_type(&mut self, columns: &[(ast::Name, ast::TypeName)]) -> Result<Type> {
        let declared = columns.iter().map(|(_, ty)| self.declared_type(ty)).collect::<Result<Vec<_>>>()?;
        let definition = Definition {
            domains: declared
                .iter()
                .enumerate()
                .filter_map(|(place, (_, domain))| Some((place, (*domain)?)))
                .collect(),
            ..Definition::record(columns.iter().zip(&declared).map(|((name, _), (ty, _))| (name, *ty)))
        };
        DefinitionHandle::within_limit(definition).map(Type::Record)
    }

    /// The arguments are those that are bound already, and then the rest.
    fn calls_with(
        &mut self,
        call: &ast::Call,
        name: &str,
        mut arguments: Vec<Expr>,
        rest: &[ast::Expr],
    ) -> Result<Vec<SetCall>> {
        if twill_functions::table_functions(name).is_empty() {
            let value = if arguments.is_empty() {
                self.call(call).and_then(|value| self.typed(value))?
            } else {
                arguments.extend(self.exprs(rest)?);
                self.scalar(name, arguments)?
            };
            let (column, ty) = (self.columns.add_from(name, value.ty, [&value]), value.ty);
            let function = &twill_functions::table_functions("unnest")[0];
            return Ok(vec![SetCall {
                function,
                arguments: vec![internal("ARRAY", vec![value], ty.array())],
                column,
                result: None,
            }]);
        }
        if call.variadic {
            return Err(super::overload::Mismatch::None.of_function(name, &self.exprs(rest)?));
        }
        arguments.extend(self.exprs(rest)?);
        if name == "unnest" && arguments.len() > 1 {
            return arguments.into_iter().map(|array| self.set_call(name, vec![array])).collect();
        }
        Ok(vec![self.set_call(name, arguments)?])
    }

    /// An anonymous row under the names that a column definition list gives its fields.
    fn defined_row(&mut self, row: Expr, ty: Type) -> Result<Expr> {
        let types = |row: Type| {
            row.fields().iter().map(|(_, ty)| if *ty == Type::Unknown { Type::Text } else { ty.base() })
        };
        match row.ty {
            Type::AnyRecord => Ok(Expr::null(ty)),
            own if !own.is_anonymous_record() => {
                bail!(
                    SYNTAX_ERROR,
                    "a column definition list is only allowed for functions returning \"record\""
                )
            }
            own if types(own).eq(types(ty)) => self.convert(row, ty, false),
            _ => bail!(DATATYPE_MISMATCH, "function return row and query-specified return row do not match"),
        }
    }

    pub(super) fn function_item(
        &mut self,
        sources: &[ast::FromCall],
        ordinality: bool,
        alias: Option<&ast::Alias>,
    ) -> Result<(Plan, FromItem)> {
        let (mut calls, mut targets) = (Vec::new(), Vec::new());
        for source in sources {
            let name = &source.call.name;
            let own = self.calls_of(source).map_err(|error| error.at(name.offset))?;
            let alias = alias.filter(|_| sources.len() == 1 && own.len() == 1);
            for call in &own {
                let expr = call.result.clone().unwrap_or_else(|| self.columns.expr(call.column));
                let name = match alias {
                    _ if name.name.contains("_array_elements") => "value",
                    _ if name.name == "pg_partition_ancestors" => "relid",
                    Some(alias) => &alias.name.text,
                    None => &name.name,
                };
                match expr.ty {
                    Type::Record(_) => targets.extend(all_fields(&expr)),
                    _ => targets.push(Target { name: Text::new(name), expr }),
                }
            }
            calls.extend(own);
        }
        let is_scalar = !ordinality
            && calls.len() == 1
            && matches!(&targets[..], [Target { expr: Expr { kind: ExprKind::Column(_), .. }, .. }]);
        let mut fields = Vec::new();
        for target in &mut targets {
            let column = self.columns.materialize(target.expr.take(), &mut fields);
            target.expr = self.columns.expr(column);
        }
        let mut plan = self.in_step(calls).project(fields);
        if ordinality {
            let number = self.columns.add("ordinality", Type::Int8);
            plan = numbered(plan, Vec::new(), number);
            targets.push(Target { name: Text::new("ordinality"), expr: self.columns.expr(number) });
        }
        Ok((plan, FromItem { is_scalar, ..FromItem::of_targets(Some(&sources[0].call.name.name), targets) }))
    }
}
