//! PostgreSQL's rules for converting between types.

use twill_catalog::{Binding, Column, Object, ObjectId};
use twill_functions::{Coercion, coercion};
use twill_plan::{Expr, ExprKind};
use twill_syntax::ast;
use twill_types::{Reg, Result, Type, Value, bail, error};

use super::collate::Need;
use super::respell::MentionKind;
use super::scope::{Clause, Level};
use super::{Parameters, Session};
use crate::columns::internal;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Category {
    Boolean,
    Number,
    String,
    DateTime,
    Array,
    Row,
    Other(Type),
}

pub(super) fn category(ty: Type) -> Category {
    match ty {
        Type::Bool => Category::Boolean,
        Type::Date | Type::Time(_) | Type::TimeTz(_) | Type::Timestamp(_) | Type::TimestampTz(_) => {
            Category::DateTime
        }
        Type::Array(_) | Type::AnyArray => Category::Array,
        Type::Record(_) => Category::Row,
        Type::Bit(_) => Category::Other(Type::VARBIT),
        Type::MacAddr => Category::Other(Type::MacAddr8),
        Type::Cidr => Category::Other(Type::Inet),
        _ if ty.is_number() || ty.is_oid() => Category::Number,
        _ if ty.is_string() => Category::String,
        _ => Category::Other(ty.base()),
    }
}

/// The type that wins within its category when nothing else decides.
pub(super) fn is_preferred(ty: Type) -> bool {
    matches!(
        ty,
        Type::Bool
            | Type::Float8
            | Type::Oid
            | Type::Inet
            | Type::Varbit(_)
            | Type::Text
            | Type::TimestampTz(_)
            | Type::Interval(_)
    )
}

pub(super) fn converts(from: Type, to: Type, within: Coercion) -> bool {
    from == Type::Unknown
        || from.base() == to.base()
        || coercion(from, to).is_some_and(|needed| needed <= within)
}

/// The type that CASE, UNION and their like give to all of their inputs.
pub(super) fn common_type(exprs: &[&Expr], construct: &str) -> Result<Type> {
    let mut typed = exprs.iter().map(|expr| expr.ty).filter(|ty| *ty != Type::Unknown);
    let Some(mut common) = typed.next() else { return Ok(Type::Text) };
    for ty in typed {
        if category(ty) != category(common) {
            bail!(
                DATATYPE_MISMATCH,
                "{construct} types {} and {} cannot be matched",
                common.base(),
                ty.base()
            );
        }
        let widens = converts(common, ty, Coercion::Implicit) && !converts(ty, common, Coercion::Implicit);
        if widens && !is_preferred(common) {
            common = ty;
        }
    }
    let keeps_modifier =
        exprs.iter().all(|expr| expr.ty == common || expr.as_constant().is_some_and(Value::is_null));
    Ok(if keeps_modifier { common } else { common.base() })
}

pub fn resolve_type(name: &ast::TypeName) -> Result<Type> {
    let ty = name.mysql.ty.map_or_else(|| Type::from_name(&name.name, &name.modifiers), Ok);
    ty.and_then(|ty| if name.is_array { super::array::array_of(ty) } else { Ok(ty) })
        .map_err(|error| error.at(name.offset))
}

pub(super) fn has_reg(ty: Type) -> bool {
    ty.contains(&|ty| matches!(ty, Type::Reg(_)))
}

pub(super) fn type_constant(ty: Type) -> Expr {
    Expr::constant(ty.to_value(), Type::Int4)
}

/// Readies a value to be turned into text, which for a `reg*` type takes a look at the catalog.
pub(super) fn named(expr: Expr) -> Expr {
    let ty = expr.ty;
    if has_reg(ty) { internal("NAMED", vec![expr, type_constant(ty)], ty) } else { expr }
}

impl<'a> Session<'a> {
    /// Stored text keeps its types by id, as it does its relations. No schema has the empty name.
    pub(super) fn bound_type(&self, name: &ast::TypeName) -> Option<&'a Object> {
        let known = self.bindings.iter().find(|binding| binding.written == ["", &name.name]);
        self.binder.namespace.catalog.get(known?.object)
    }

    pub(super) fn mention_type(&mut self, name: &ast::TypeName) {
        if let Some(place) = self.bindings.iter().position(|binding| binding.written == ["", &name.name]) {
            self.mention(name.offset, place, MentionKind::Type);
        }
    }

    pub(super) fn bind_type(&mut self, name: &ast::TypeName, object: ObjectId) {
        if self.bound_type(name).is_none() {
            let written = vec![String::new(), name.name.clone()];
            self.bindings.push(Binding {
                written,
                object,
                columns: Vec::new(),
                order: Vec::new(),
                used: Vec::new(),
            });
        }
    }

    pub(super) fn resolve_type(&mut self, name: &ast::TypeName) -> Result<Type> {
        self.declared_type(name).and_then(crate::namespace::without_domain)
    }

    pub(super) fn declared_type(&mut self, name: &ast::TypeName) -> Result<crate::Declared> {
        if let Some(object) = self.bound_type(name) {
            self.mention_type(name);
            return self.binder.namespace.type_of_object(object, name);
        }
        let (ty, domain) = self.binder.namespace.declared_type(name)?;
        let part = ty.element().unwrap_or(ty);
        let own = (part.definition().is_some() && !part.is_anonymous_record()).then(|| part.oid().into());
        if let Some(id) = domain.map(|domain| domain.id).or(own) {
            self.bind_type(name, id);
        }
        Ok((ty, domain))
    }

    pub(super) fn cast(&mut self, expr: Expr, ty: Type) -> Result<Expr> {
        if ty == Type::AnyRecord && matches!(expr.ty, Type::Record(_)) {
            return Ok(expr);
        }
        if !converts(expr.ty, ty, Coercion::Explicit) {
            bail!(CANNOT_COERCE, "cannot cast type {} to {}", expr.ty.base(), ty.base());
        }
        self.convert(expr, ty, true)
    }

    /// Reads text as a `reg*` type. A constant is looked up now, so that it can serve as a key.
    fn look_up(&mut self, expr: Expr, to: Type) -> Result<Expr> {
        let (Some(Value::Text(name)), Type::Reg(Reg::Class)) = (expr.as_constant(), to) else {
            return self.look_up_text(expr, to);
        };
        // Stored text keeps a relation by id. No other name starts with two empty parts.
        let (written, offset) =
            (vec![String::new(), String::new(), name.to_string()], self.take_literal(name));
        if let Some(place) = self.bindings.iter().position(|binding| binding.written == written) {
            offset.inspect(|offset| self.mention(*offset, place, MentionKind::Relation(None)));
            return Ok(Expr::constant(Value::Int(self.bindings[place].object.cast_signed()), to));
        }
        let (found, catalog) = (self.look_up_text(expr, to)?, self.binder.namespace.catalog);
        let object = found.as_constant().and_then(|id| catalog.get(id.as_int().cast_unsigned()));
        let relation = object.filter(|object| matches!(object.kind(), "table" | "view" | "sequence"));
        self.bindings.extend(relation.map(|object| super::stored::binding_of(written, object, catalog)));
        Ok(found)
    }

    fn look_up_text(&mut self, expr: Expr, to: Type) -> Result<Expr> {
        let text = self.convert(
            expr.clone(),
            if expr.ty.element().is_some() { Type::TEXT_ARRAY } else { Type::Text },
            false,
        )?;
        let is_constant = text.as_constant().is_some();
        let call = internal("LOOK UP", vec![text, type_constant(to)], to);
        let context =
            twill_functions::Context { environment: self.binder.environment, host: self.binder.host };
        Ok(if is_constant { Expr::constant(call.eval(&mut Default::default(), &context)?, to) } else { call })
    }

    /// Writes floats and bytes as the session asks, except where the text is stored or indexed.
    fn styled(&mut self, expr: Expr, to: Type) -> Expr {
        let (formats, ty) = (self.binder.environment.style.formats, expr.ty);
        let is_stored = |level: &Level| matches!(level.clause, Clause::PartitionKey | Clause::RowExpression);
        if formats == formats.of_times_only()
            || !ty.contains(&|ty| matches!(ty, Type::Float4 | Type::Float8 | Type::Point | Type::Bytea))
            || self.levels.last().is_some_and(is_stored)
        {
            return expr;
        }
        let (by_element, text) = if to.is_string() { (false, Type::Text) } else { (true, Type::TEXT_ARRAY) };
        internal("STYLED", vec![expr, type_constant(ty), Expr::boolean(by_element)], text)
    }

    /// Converts an expression that [`converts`] allows.
    pub(super) fn convert(&mut self, mut expr: Expr, to: Type, explicit: bool) -> Result<Expr> {
        let (from_part, to_part) = (expr.ty.element().unwrap_or(expr.ty), to.element().unwrap_or(to));
        if matches!(to_part, Type::Reg(_)) && (from_part.is_string() || from_part == Type::Unknown) {
            return self.look_up(expr, to);
        }
        if to_part.is_string() {
            expr = self.styled(named(expr), to);
        }
        if let (ExprKind::Call(function, fields), Type::Record(_)) = (&mut expr.kind, to)
            && function.signature.name == "ROW"
            && fields.len() == to.fields().len()
        {
            let fields =
                fields.drain(..).zip(to.fields()).map(|(field, (_, ty))| self.convert(field, *ty, explicit));
            return Ok(internal("ROW", fields.collect::<Result<_>>()?, to));
        }
        match &expr.kind {
            _ if expr.ty != Type::Unknown => {}
            ExprKind::Const(Value::Text(text))
                if category(to) == Category::DateTime
                    && self.written.is_none()
                    && twill_types::text::depends_on_clock(text) => {}
            ExprKind::Const(value) => {
                if let Value::Text(text) = value {
                    self.read_literal(text, to.for_literal());
                }
                let value = twill_functions::cast(
                    value.clone(),
                    Type::Unknown,
                    to.for_literal(),
                    explicit,
                    self.written.as_ref().unwrap_or(self.binder.environment),
                )?;
                expr = Expr::constant(value, to.for_literal());
            }
            ExprKind::Param(number) => {
                let known = &mut self.parameters[*number];
                let read_as =
                    if matches!(self.mode, Parameters::Lifted(_)) { to.for_literal() } else { to.base() };
                if *known == Type::Unknown {
                    *known = read_as;
                } else if *known != read_as
                    && (matches!(self.mode, Parameters::Lifted(_))
                        || !converts(*known, to, Coercion::Implicit))
                {
                    let detail = format!("{known} versus {}", to.base());
                    return Err(error!(
                        AMBIGUOUS_PARAMETER,
                        "inconsistent types deduced for parameter ${}",
                        number + 1
                    )
                    .detail(detail));
                }
                expr.ty = *known;
            }
            _ => {}
        }
        Ok(if expr.ty == to {
            expr
        } else {
            Expr::new(ExprKind::Cast { input: Box::new(expr), explicit }, to)
        })
    }

    /// Gives an untyped literal the type it has when nothing asks for another.
    pub(super) fn typed(&mut self, expr: Expr) -> Result<Expr> {
        match expr.kind {
            ExprKind::Param(number) if self.parameters[number] != Type::Unknown => {
                Ok(Expr::new(expr.kind, self.parameters[number]))
            }
            _ if expr.ty == Type::Unknown => self.convert(expr, Type::Text, false),
            _ => Ok(expr),
        }
    }

    /// Converts expressions to their common type.
    pub(super) fn unify(&mut self, mut exprs: Vec<&mut Expr>, construct: &str) -> Result<Type> {
        if self.binder.dialect.is_mysql() {
            return self.mysql_unify(exprs);
        }
        let ty = common_type(&exprs.iter().map(|expr| &**expr).collect::<Vec<_>>(), construct)?;
        for expr in &mut exprs {
            if !converts(expr.ty, ty, Coercion::Implicit) {
                bail!(CANNOT_COERCE, "{construct} could not convert type {} to {ty}", expr.ty);
            }
            **expr = self.convert(expr.take(), ty, false)?;
        }
        Ok(ty)
    }

    /// Binds the argument of a construct that takes one type.
    pub(super) fn argument_of(&mut self, construct: &str, ty: Type, source: &ast::Expr) -> Result<Expr> {
        let expr = self.expr(source)?;
        if self.binder.dialect.is_mysql() {
            return if ty == Type::Bool { self.truth(expr) } else { self.coerce(expr, ty) };
        }
        if !converts(expr.ty, ty, Coercion::Assignment) {
            let found = expr.ty.base();
            return Err(error!(
                DATATYPE_MISMATCH,
                "argument of {construct} must be type {ty}, not type {found}"
            )
            .at(source.offset));
        }
        self.convert(expr, ty, false).map_err(|error| error.at(source.offset))
    }

    pub(super) fn assign(&mut self, expr: Expr, column: &Column) -> Result<Expr> {
        if self.binder.dialect.is_mysql() {
            return self.mysql_assign(expr, column);
        }
        let is_flag =
            matches!(column.ty, Type::Mysql(twill_types::MysqlType::Integer { is_boolean: true, .. }));
        let expr =
            if is_flag && expr.ty == Type::Bool { self.convert(expr, Type::Int4, true)? } else { expr };
        if !converts(expr.ty, column.ty, Coercion::Assignment) {
            let (name, ty, found) = (&column.name, column.ty.base(), expr.ty.base());
            return Err(error!(
                DATATYPE_MISMATCH,
                "column \"{name}\" is of type {ty} but expression is of type {found}"
            )
            .hint("You will need to rewrite or cast the expression."));
        }
        self.convert(expr, column.ty, false)
    }

    /// The form of a value that groups as the value should.
    pub(super) fn comparable(&mut self, expr: Expr) -> Result<Expr> {
        self.bytewise(expr).and_then(|value| self.keyed([value], Need::Equality)).map(|[key]| key)
    }

    /// The form that sorts as it should, too.
    pub(super) fn sortable(&mut self, expr: Expr) -> Result<Expr> {
        let expr = if self.binder.dialect.is_mysql() { self.mysql_sortable(expr)? } else { expr };
        self.bytewise(expr).and_then(|value| self.keyed([value], Need::Order)).map(|[key]| key)
    }

    /// The form that does both, leaving collations aside.
    pub(super) fn bytewise(&mut self, expr: Expr) -> Result<Expr> {
        match expr.ty {
            ty if !ty.has_equality() => {
                bail!(UNDEFINED_FUNCTION, "could not identify an equality operator for type {ty}")
            }
            Type::Array(element) if *element.get() == Type::Char(None) => {
                self.convert(expr, Type::TEXT_ARRAY, false)
            }
            Type::Void => bail!(UNDEFINED_FUNCTION, "could not identify an ordering operator for type void"),
            Type::Char(None) => self.convert(expr, Type::Text, false),
            _ => self.typed(expr),
        }
    }
}
