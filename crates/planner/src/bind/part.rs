//! Binds assignments to parts of a column. Each becomes an expression for the column's whole new value.

use twill_catalog::Table;
use twill_plan::{Expr, ExprKind};
use twill_syntax::ast::{Accessor, InsertedPart};
use twill_types::{Error, Result, Type, Value, bail};

use super::Session;
use super::array::{element_for, is_slice};
use super::coerce::converts;
use super::row::field_at;
use crate::columns::{integer, internal};

/// Each assignment to a column builds on the one before, so they nest.
const MAX_PARTS: usize = 1000;

pub(super) fn check_part_count(count: usize) -> Result<()> {
    if count > MAX_PARTS {
        bail!(STATEMENT_TOO_COMPLEX, "a statement can assign to at most {MAX_PARTS} parts of columns");
    }
    Ok(())
}

impl Session<'_> {
    /// A value of `None` is DEFAULT.
    pub(super) fn with_part(&mut self, whole: Expr, path: &[Accessor], value: Option<Expr>) -> Result<Expr> {
        let value = value.ok_or_else(|| Error::unsupported("setting part of a column to DEFAULT"))?;
        let is_read_twice = path.len() > 1;
        let build =
            |this: &mut Self, whole: &[Expr]| this.replace_part(whole[0].clone(), path, value.clone());
        if is_read_twice { self.sharing(vec![whole], build) } else { build(self, &[whole]) }
    }

    fn replace_part(&mut self, whole: Expr, path: &[Accessor], value: Expr) -> Result<Expr> {
        let ty = whole.ty;
        match path {
            [] if !converts(value.ty, ty, twill_functions::Coercion::Assignment) => {
                bail!(
                    DATATYPE_MISMATCH,
                    "the part that is assigned is of type {} but expression is of type {}",
                    ty.base(),
                    value.ty.base()
                )
            }
            [] => self.convert(value, ty, false),
            [Accessor::Field(name), rest @ ..] => {
                if !matches!(ty, Type::Record(_)) {
                    bail!(
                        DATATYPE_MISMATCH,
                        "cannot assign to field \"{name}\" because type {} is not a composite type",
                        ty.base()
                    );
                }
                let Some(place) = ty.fields().iter().position(|(own, _)| *own == name.text) else {
                    bail!(
                        UNDEFINED_COLUMN,
                        "cannot assign to field \"{name}\" because there is no such column in data type {ty}"
                    )
                };
                let field = self.replace_part(field_at(whole.clone(), place), rest, value)?;
                Ok(internal(
                    "SET FIELD",
                    vec![whole, field, integer(place as i32), integer(ty.fields().len() as i32)],
                    ty,
                ))
            }
            [Accessor::Subscripts(subscripts), rest @ ..] if ty == Type::Jsonb => {
                let (steps, is_array) = self.json_subscripts(subscripts)?;
                let empty = Expr::constant(Value::Jsonb(if is_array { "[]" } else { "{}" }.into()), ty);
                let new = self.replace_part(Expr::null(ty), rest, value)?;
                Ok(internal(
                    "SET JSON",
                    vec![Expr::new(ExprKind::Coalesce(vec![whole, empty]), ty), new, steps],
                    ty,
                ))
            }
            [Accessor::Subscripts(subscripts), rest @ ..] => {
                let (element, bounds) = (element_for(ty, subscripts)?, self.bounds(subscripts)?);
                let (setter, old) = match is_slice(subscripts) {
                    true => ("SET SLICE", Expr::null(ty)),
                    false => (
                        "SET ELEMENT",
                        internal("ELEMENT", [std::slice::from_ref(&whole), &bounds[..]].concat(), element),
                    ),
                };
                let new = self.replace_part(old, rest, value)?;
                Ok(internal(setter, [vec![whole, new], bounds].concat(), ty))
            }
        }
    }

    /// Turns a value for each part into one for each column.
    pub(super) fn gather_parts(
        &mut self,
        parts: &[InsertedPart],
        values: Vec<Option<Expr>>,
        table: &Table,
        positions: &[usize],
    ) -> Result<Vec<Option<Expr>>> {
        if parts.is_empty() {
            return Ok(values);
        }
        check_part_count(parts.iter().filter(|part| !part.path.is_empty()).count())?;
        let mut wholes = vec![None; positions.len()];
        for (InsertedPart { column, path }, value) in parts.iter().zip(values) {
            let whole = wholes[*column].take().unwrap_or(Expr::null(table.columns[positions[*column]].ty));
            wholes[*column] = if path.is_empty() { value } else { Some(self.with_part(whole, path, value)?) };
        }
        Ok(wholes)
    }
}
