//! Binds scalar expressions.

use twill_plan::{CompareOp, Expr, ExprKind, Op, Plan, Subquery, SubqueryKind};
use twill_syntax::ast::{self, ExprKind as Ast, IsTest};
use twill_types::{Error, Result, Text, Type, Value, bail, text};

use super::compare::compare_op;
use super::overload::resolve;
use super::scope::Clause;
use super::{Parameters, Relation, Session};
use crate::columns::larger_than;

const MAX_PARAMETERS: usize = 65_535;
/// A larger operand is computed once rather than copied, or nested copies would multiply.
const MAX_COPIED_NODES: usize = 200;

/// The name of the column that an expression without an alias gives.
pub(super) fn column_name(expr: &ast::Expr) -> Text {
    fn name(expr: &ast::Expr) -> Option<(&str, bool)> {
        match &expr.kind {
            Ast::Column(names) => Some((&names.last()?.text, true)),
            Ast::Call(call) => Some((&call.name.name, true)),
            Ast::Cast(input, ty) if ty.name == "bit" && ty.offset == input.offset => None,
            Ast::Cast(input, ty) => name(input).filter(|(_, strong)| *strong).or(Some((&ty.name, false))),
            Ast::Case { otherwise, .. } => {
                otherwise.as_deref().and_then(name).filter(|(_, strong)| *strong).or(Some(("case", false)))
            }
            Ast::Collate(input, _) | Ast::Subscripted(input, _) => name(input),
            Ast::Field(_, field) => Some((&field.as_ref()?.text, true)),
            Ast::Array(_) | Ast::ArrayQuery(_) => Some(("array", true)),
            Ast::Json(json) => Some((&json.name, true)),
            Ast::Row(_) => Some(("row", true)),
            Ast::Exists(_) => Some(("exists", true)),
            Ast::Subquery(query) => {
                let ast::QueryBody::Select(select) = &query.body else { return None };
                let item = select.items.first()?;
                item.alias.as_ref().map(|alias| (alias.text.as_str(), true)).or_else(|| name(&item.expr))
            }
            _ => None,
        }
    }
    Text::new(name(expr).map_or("?column?", |(name, _)| name))
}

pub(super) fn negated_if(negated: bool, expr: Expr) -> Expr {
    if negated { expr.negated() } else { expr }
}

impl Session<'_> {
    pub(super) fn expr(&mut self, source: &ast::Expr) -> Result<Expr> {
        let own = if self.binder.dialect.is_mysql() { self.mysql_expr(source) } else { None };
        own.unwrap_or_else(|| self.expr_here(source)).map_err(|error| error.at(source.offset))
    }

    pub(super) fn exprs(&mut self, sources: &[ast::Expr]) -> Result<Vec<Expr>> {
        sources.iter().map(|source| self.expr(source)).collect()
    }

    pub(super) fn condition(&mut self, clause: Clause, source: &ast::Expr) -> Result<Expr> {
        let construct = if clause == Clause::On { "JOIN/ON" } else { clause.name() };
        self.in_clause(clause, |this| this.argument_of(construct, Type::Bool, source))
    }

    fn expr_here(&mut self, source: &ast::Expr) -> Result<Expr> {
        match &source.kind {
            Ast::Null => Ok(Expr::null(Type::Unknown)),
            Ast::Bool(value) => Ok(Expr::boolean(*value)),
            Ast::Number(digits) => self.number(digits).map(|literal| self.lift(literal, source.offset)),
            Ast::String(text) => {
                self.mention_literal(source.offset, text);
                Ok(self.lift(Expr::constant(Value::text(text), Type::Unknown), source.offset))
            }
            Ast::Bytes(bytes) => Ok(Expr::constant(Value::Bytes(bytes[..].into()), Type::Bytea)),
            Ast::Param(number) => self.parameter(*number),
            Ast::Default => bail!(SYNTAX_ERROR, "DEFAULT is not allowed in this context"),
            Ast::Column(_) if self.level().clause == Clause::Default => {
                bail!(FEATURE_NOT_SUPPORTED, "cannot use column reference in DEFAULT expression")
            }
            Ast::Column(names) => self.column(names),
            Ast::Star(qualifier) if qualifier.is_empty() => {
                bail!(SYNTAX_ERROR, "syntax error at or near \"*\"")
            }
            Ast::Star(qualifier) => self.whole_row(qualifier, source.offset),
            Ast::Row(fields) => self.row(fields),
            Ast::Field(input, Some(name)) => self.field(input, name),
            Ast::Field(_, None) => Err(Error::unsupported("row expansion via \"*\" here")),
            Ast::Json(json) => self.json(json),
            Ast::Array(items) => self.array(items, None),
            Ast::ArrayQuery(query) => self.array_query(query),
            Ast::Subscripted(input, subscripts) => {
                self.expr(input).and_then(|input| self.subscripted(input, subscripts))
            }
            Ast::QuantifiedArray { left, op, all, array } => self.quantified_array(left, op, *all, array),
            Ast::Unary(symbol, input) => self.unary(symbol, input),
            Ast::Binary(symbol, left, right) => match compare_op(symbol) {
                Some(op) => self.comparison(op, left, right),
                None => {
                    let operands = vec![self.expr(left)?, self.expr(right)?];
                    self.operator(symbol, operands)
                }
            },
            Ast::And(operands) => self.booleans("AND", operands).map(Expr::and),
            Ast::Or(operands) => self.booleans("OR", operands).map(Expr::or),
            Ast::Not(input) => self.argument_of("NOT", Type::Bool, input).map(Expr::negated),
            Ast::Is { input, test, negated } => self.is_test(input, *test, *negated),
            Ast::Distinct { left, right, negated } => {
                self.not_distinct(left, right).map(|same| negated_if(!negated, same))
            }
            Ast::Between { input, low, high, negated, symmetric } => {
                self.between(input, [low, high], *symmetric).map(|within| negated_if(*negated, within))
            }
            Ast::InList { input, list, negated } => {
                self.in_list(input, list).map(|found| negated_if(*negated, found))
            }
            Ast::Quantified { left, op, all, query } => self.quantified(left, op, *all, query),
            Ast::Exists(query) => self.value_subquery(query, true),
            Ast::Subquery(query) => self.value_subquery(query, false),
            Ast::Case { operand, branches, otherwise } => self
                .without_sets("CASE", |this| this.case(operand.as_deref(), branches, otherwise.as_deref())),
            Ast::Cast(input, name) => {
                let (ty, domain) = self.declared_type(name)?;
                let expr = match &input.kind {
                    Ast::Array(items) if matches!(ty, Type::Array(_)) => self.array(items, Some(ty))?,
                    _ if super::coerce::has_reg(ty) => self.without_lifting(|this| this.expr(input))?,
                    _ => self.expr(input)?,
                };
                let offset = if expr.ty == Type::Unknown { input.offset } else { source.offset };
                let value = self.cast(expr, ty).map_err(|error| error.at(offset))?;
                self.cast_to_domain(value, domain)
            }
            Ast::Call(call) => self.call(call),
            Ast::Collate(input, name) => self.collate(input, name),
        }
    }

    pub(super) fn subquery_expr(&mut self, kind: SubqueryKind, plan: Plan, ty: Type) -> Expr {
        self.subquery_count += 1;
        let plan = Plan { id: self.subquery_count, ..plan };
        Expr::new(ExprKind::Subquery(Box::new(Subquery { kind, plan, correlated: false })), ty)
    }

    pub(super) fn subquery(&mut self, query: &ast::Query) -> Result<Relation> {
        if let clause @ (Clause::Check | Clause::Default | Clause::PartitionKey | Clause::RowExpression) =
            self.level().clause
        {
            bail!(FEATURE_NOT_SUPPORTED, "cannot use subquery in {}", clause.name());
        }
        self.settled_query(query)
    }

    fn booleans(&mut self, construct: &str, operands: &[ast::Expr]) -> Result<Vec<Expr>> {
        operands.iter().map(|operand| self.argument_of(construct, Type::Bool, operand)).collect()
    }

    fn number(&self, digits: &str) -> Result<Expr> {
        Ok(match digits.parse::<i64>() {
            Ok(value) => Expr::constant(
                Value::Int(value),
                if i32::try_from(value).is_ok() { Type::Int4 } else { Type::Int8 },
            ),
            Err(_) => Expr::constant(
                text::parse(digits, Type::NUMERIC, &self.binder.environment.style)?,
                Type::NUMERIC,
            ),
        })
    }

    pub(super) fn lift(&mut self, literal: Expr, offset: usize) -> Expr {
        let Parameters::Lifted(offsets) = self.mode else { return literal };
        if self.stored_depth > 0
            || !self.level().clause.lifts_literals()
            || offsets.binary_search(&offset).is_err()
        {
            return literal;
        }
        self.parameters.push(literal.ty);
        self.lifted.push(offset);
        Expr::new(ExprKind::Param(self.lifted.len() - 1), literal.ty)
    }

    pub(super) fn without_lifting<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        let mode = self.mode;
        if matches!(mode, Parameters::Lifted(_)) {
            self.mode = Parameters::Lifted(&[]);
        }
        let result = work(self);
        self.mode = mode;
        result
    }

    fn parameter(&mut self, number: usize) -> Result<Expr> {
        if !matches!(self.mode, Parameters::Declared(_)) || !(1..=MAX_PARAMETERS).contains(&number) {
            bail!(UNDEFINED_PARAMETER, "there is no parameter ${number}");
        }
        if self.parameters.len() < number {
            self.parameters.resize(number, Type::Unknown);
        }
        Ok(Expr::new(ExprKind::Param(number - 1), self.parameters[number - 1]))
    }

    fn unary(&mut self, symbol: &str, input: &ast::Expr) -> Result<Expr> {
        // The sign decides the type of the least integers.
        if let ("-", Ast::Number(digits)) = (symbol, &input.kind)
            && digits.parse::<i32>().is_err()
            && digits.bytes().all(|digit| digit.is_ascii_digit())
        {
            return self.number(&format!("-{digits}"));
        }
        let operand = self.expr(input)?;
        self.operator(symbol, vec![operand])
    }

    pub(super) fn operator(&mut self, symbol: &str, operands: Vec<Expr>) -> Result<Expr> {
        self.plain_operator(symbol, operands).and_then(|call| self.under_collation(call))
    }

    pub(super) fn plain_operator(&mut self, symbol: &str, mut operands: Vec<Expr>) -> Result<Expr> {
        let types: Vec<_> = operands.iter().map(|operand| operand.ty).collect();
        let overloads = twill_functions::functions(symbol);
        if (symbol == "<->" && !types.contains(&Type::Point))
            || matches!(symbol, "*=" | "*<>" | "*<" | "*<=" | "*>" | "*>=")
            || (symbol == "@@" && types.iter().any(|ty| ty.is_string()) && !types.contains(&Type::Jsonb))
        {
            return Err(Error::unsupported(format_args!("operator {symbol}")));
        }
        let function = resolve(overloads, |function| &function.signature, &operands, true)
            .map_err(|mismatch| mismatch.of_operator(symbol, &types))?;
        let ty = self.pass_arguments(&function.signature, &mut operands)?;
        Ok(Expr::new(ExprKind::Call(function, operands), ty))
    }

    fn is_test(&mut self, input: &ast::Expr, test: IsTest, negated: bool) -> Result<Expr> {
        if test == IsTest::Null {
            // A row is null when all its fields are, and not null when none is.
            let mut fields = self.fields(input)?;
            if let ([row @ Expr { ty: Type::Record(_), .. }], false) =
                (&fields[..], matches!(input.kind, Ast::Row(_)))
            {
                fields = super::row::all_fields(row).into_iter().map(|field| field.expr).collect();
            }
            let fields =
                fields.into_iter().map(|field| Ok(negated_if(negated, self.typed(field)?.null_test())));
            return fields.collect::<Result<_>>().map(Expr::and);
        }
        let input = self.argument_of("IS", Type::Bool, input)?;
        let holds = if test == IsTest::Unknown {
            input.null_test()
        } else {
            Expr::same(input, Expr::boolean(test == IsTest::True))
        };
        Ok(negated_if(negated, holds))
    }

    pub(super) fn case(
        &mut self,
        operand: Option<&ast::Expr>,
        branches: &[(ast::Expr, ast::Expr)],
        otherwise: Option<&ast::Expr>,
    ) -> Result<Expr> {
        let build = |this: &mut Self, operand: Option<&Expr>| {
            let mut parts = Vec::new();
            for (condition, result) in branches {
                parts.push(match operand {
                    None => this.argument_of("CASE/WHEN", Type::Bool, condition)?,
                    Some(operand) => {
                        let value = this.expr(condition)?;
                        this.compare(CompareOp::Eq, operand.clone(), value)
                            .map_err(|error| error.at(condition.offset))?
                    }
                });
                parts.push(this.expr(result)?);
            }
            let mut otherwise =
                otherwise.map_or(Ok(Expr::null(Type::Unknown)), |source| this.expr(source))?;
            let results = std::iter::once(&mut otherwise).chain(parts.iter_mut().skip(1).step_by(2));
            let ty = this.unify(results.collect(), "CASE")?;
            parts.push(otherwise);
            Ok(Expr::new(ExprKind::Case(parts), ty))
        };
        let Some(operand) = operand else { return build(self, None) };
        let operand = self.expr(operand)?;
        let operand = if self.binder.dialect.is_mysql() { operand } else { self.typed(operand)? };
        self.sharing(vec![operand], |this, operand| build(this, operand.first()))
    }

    /// Lets `build` use values many times, while a volatile or large one is computed only once.
    pub(super) fn sharing(
        &mut self,
        values: Vec<Expr>,
        build: impl FnOnce(&mut Self, &[Expr]) -> Result<Expr>,
    ) -> Result<Expr> {
        let (mut columns, mut row, mut stand_ins) = (Vec::new(), Vec::new(), Vec::new());
        for value in values {
            if value.is_volatile() || larger_than(&value, MAX_COPIED_NODES) {
                let id = self.columns.add_from("", value.ty, [&value]);
                stand_ins.push(self.columns.expr(id));
                columns.push(id);
                row.push(value);
            } else {
                stand_ins.push(value);
            }
        }
        let result = build(self, &stand_ins)?;
        if row.is_empty() {
            return Ok(result);
        }
        let (output, ty) = (self.columns.add_from("", result.ty, [&result]), result.ty);
        let plan = Plan::new(Op::Values { columns, rows: vec![row] }).project(vec![(output, result)]);
        let correlated = plan.is_volatile();
        Ok(Expr::new(
            ExprKind::Subquery(Box::new(Subquery { kind: SubqueryKind::Scalar(output), plan, correlated })),
            ty,
        ))
    }
}
