//! Type names, casts and typed literals.

use twill_types::{Qualifier, Reservation, Result, bail};

use super::Parser;
use crate::ast::{Expr, ExprKind, TypeName};
use crate::lexer::Kind;

/// The standard's spellings with their internal names, longer phrases first.
const SPELLINGS: [(&str, &str); 23] = [
    ("int", "int4"),
    ("integer", "int4"),
    ("smallint", "int2"),
    ("bigint", "int8"),
    ("real", "float4"),
    ("double precision", "float8"),
    ("float", "float"),
    ("decimal", "numeric"),
    ("dec", "numeric"),
    ("numeric", "numeric"),
    ("boolean", "bool"),
    ("varchar", "varchar"),
    ("character varying", "varchar"),
    ("char varying", "varchar"),
    ("nchar varying", "varchar"),
    ("character", "bpchar"),
    ("char", "bpchar"),
    ("nchar", "bpchar"),
    ("bit varying", "varbit"),
    ("bit", "bit"),
    ("time", "time"),
    ("timestamp", "timestamp"),
    ("interval", "interval"),
];

impl Parser<'_> {
    /// Here `char` and `bit` alone have a length of 1, which they do not in a literal.
    pub fn type_name(&mut self) -> Result<TypeName> {
        if self.dialect.is_mysql() {
            return self.mysql_column_type();
        }
        let is_internal =
            matches!(self.peek(), "bpchar" | "\"bpchar\"" | "\"bit\"" | "pg_catalog" | "\"pg_catalog\"");
        self.refuse(&["setof"])?;
        let mut type_name = self.plain_type()?;
        if matches!(&*type_name.name, "bpchar" | "bit") && type_name.modifiers.is_empty() && !is_internal {
            type_name.modifiers.push(1);
        }
        self.interval_fields(&mut type_name)?;
        // Declared sizes and dimensions mean nothing.
        type_name.is_array = self.eat("array") || self.at("[");
        while self.eat("[") {
            if self.kind() == Kind::Integer {
                self.advance();
            }
            self.expect("]")?;
        }
        Ok(type_name)
    }

    fn plain_type(&mut self) -> Result<TypeName> {
        let offset = self.offset();
        self.eat("national");
        let standard = self.choose(&SPELLINGS);
        let mut name = match standard {
            Some(name) => name.to_owned(),
            None if Reservation::of(self.peek()) == Reservation::Reserved => return Err(self.unexpected()),
            None => {
                let name = self.setting_name()?.text;
                name.strip_prefix("pg_catalog.").map_or_else(|| name.clone(), str::to_owned)
            }
        };
        let takes_modifiers =
            !matches!(standard, Some("int2" | "int4" | "int8" | "float4" | "float8" | "bool"));
        let mut modifiers = if takes_modifiers && self.at("(") {
            self.parenthesized_list(Self::modifier)?
        } else {
            Vec::new()
        };
        match standard {
            Some("float") => {
                name = float_type(&std::mem::take(&mut modifiers)).map_err(|error| error.at(offset))?.into()
            }
            Some("interval") if !modifiers.is_empty() => modifiers.insert(0, Qualifier::ALL_FIELDS.into()),
            Some("time" | "timestamp") if !self.eat("without time zone") && self.eat("with time zone") => {
                name += "tz"
            }
            _ => {}
        }
        Ok(TypeName { name, modifiers, offset, ..TypeName::default() })
    }

    pub(super) fn modifier(&mut self) -> Result<i32> {
        let start = self.index;
        self.signed_number()?.parse().map_err(|_| {
            self.index = start;
            self.unexpected()
        })
    }

    /// The fields become the first modifier.
    fn interval_fields(&mut self, type_name: &mut TypeName) -> Result<()> {
        if type_name.name == "interval"
            && type_name.modifiers.is_empty()
            && let Some((words, mask)) = Qualifier::FIELDS.into_iter().find(|(words, _)| self.eat(words))
        {
            type_name.modifiers.push(mask.into());
            if words.ends_with("second") && self.at("(") {
                type_name.modifiers.push(self.parenthesized(Self::modifier)?);
            }
        }
        Ok(())
    }

    pub(super) fn cast_to_type(&mut self, input: Expr) -> Result<ExprKind> {
        Ok(ExprKind::Cast(Box::new(input), self.type_name()?))
    }

    /// A type's name and a string. Takes nothing if the text turns out to be something else.
    pub(super) fn typed_literal(&mut self) -> Result<Option<ExprKind>> {
        let start = self.index;
        let may_be_type = self.token_at(1).kind == Kind::String
            || matches!(self.peek(), "double" | "timestamptz" | "timetz" | "varbit")
            || Reservation::of(self.peek()) == Reservation::ColumnName;
        if may_be_type
            && let Ok(mut type_name) = self.plain_type()
            && self.kind() == Kind::String
        {
            let text = self.string_expr()?;
            self.interval_fields(&mut type_name)?;
            return Ok(Some(ExprKind::Cast(Box::new(text), type_name)));
        }
        self.index = start;
        Ok(None)
    }
}

fn float_type(bits: &[i32]) -> Result<&'static str> {
    match bits {
        [1..=24] => Ok("float4"),
        [] | [25..=53] => Ok("float8"),
        _ => bail!(INVALID_PARAMETER_VALUE, "precision for type float must be between 1 and 53 bits"),
    }
}
