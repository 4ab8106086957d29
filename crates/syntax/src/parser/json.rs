//! The SQL standard's JSON constructors, query functions and JSON_TABLE.

use twill_types::{Result, error};

use super::Parser;
use super::call::{call, plain_call};
use crate::ast::*;

pub(super) const KEYWORDS: [&str; 10] = [
    "json",
    "json_array",
    "json_arrayagg",
    "json_exists",
    "json_object",
    "json_objectagg",
    "json_query",
    "json_scalar",
    "json_serialize",
    "json_value",
];

fn json(name: &str, kind: JsonKind, returning: Option<TypeName>) -> ExprKind {
    ExprKind::Json(Box::new(JsonExpr { name: name.to_owned(), kind, returning }))
}

impl Parser<'_> {
    /// From after `IS [NOT] JSON`.
    pub(super) fn is_json(&mut self, input: Expr) -> ExprKind {
        let kind =
            ["value", "scalar", "array", "object"].into_iter().find(|word| self.eat(word)).unwrap_or("value");
        json("?column?", JsonKind::Is { input, kind, is_unique: self.unique_keys() }, None)
    }

    /// From one of the [`KEYWORDS`].
    pub(super) fn json_call(&mut self) -> Result<ExprKind> {
        let (offset, name) = (self.offset(), self.peek());
        self.advance();
        self.expect("(")?;
        let is_empty = self.at(")") || self.at("returning");
        let kind = match name {
            "json" => JsonKind::Parse { input: self.json_value()?, is_unique: self.unique_keys() },
            "json_scalar" => JsonKind::Scalar(self.expr()?),
            "json_serialize" => JsonKind::Serialize(self.json_value()?),
            "json_array" if self.at_query() => JsonKind::ArrayQuery(self.query()?),
            "json_array" => {
                let items = if is_empty { Vec::new() } else { self.list(Self::json_value)? };
                JsonKind::Array { items, is_strict: self.absent_on_null(true) }
            }
            "json_object" => {
                let mut members = Vec::new();
                while !is_empty && (members.is_empty() || self.eat(",")) {
                    members.push(self.expr()?);
                    // PostgreSQL also has a plain function of this name.
                    if members.len() == 1 && (self.at(",") || self.at(")")) {
                        members.extend(self.list_after(",", Self::expr)?);
                        return self.expect(")").map(|()| call(name, members, offset));
                    }
                    members.push(self.member_value()?);
                }
                JsonKind::Object {
                    members,
                    is_strict: self.absent_on_null(false),
                    is_unique: self.unique_keys(),
                }
            }
            "json_arrayagg" | "json_objectagg" => return self.json_aggregate(name, offset),
            _ => return self.json_query(name),
        };
        let returning = if matches!(name, "json" | "json_scalar") { None } else { self.json_returning()? };
        self.expect(")").map(|()| json(name, kind, returning))
    }

    fn json_aggregate(&mut self, keyword: &str, offset: usize) -> Result<ExprKind> {
        let is_array = keyword == "json_arrayagg";
        let arguments =
            if is_array { vec![self.json_value()?] } else { vec![self.expr()?, self.member_value()?] };
        let order_by = if is_array { self.order_by()? } else { Vec::new() };
        let strict = if self.absent_on_null(is_array) { "_strict" } else { "" };
        let unique = if !is_array && self.unique_keys() { "_unique" } else { "" };
        let name = format!("json{}_agg{unique}{strict}", if is_array { "" } else { "_object" });
        let returning = self.json_returning()?;
        self.expect(")")?;
        let mut call =
            plain_call(ObjectName { database: None, schema: None, name, only: false, offset }, arguments);
        (call.order_by, call.follows_jsonb) = (order_by, returning.is_none());
        Ok(json(keyword, JsonKind::Aggregate(self.filter_and_window(call)?), returning))
    }

    fn json_query(&mut self, name: &str) -> Result<ExprKind> {
        let (target, path) = self.target_and_path()?;
        let source = JsonSource { target, path, passing: self.passing()? };
        let function = match name {
            "json_exists" => JsonFunction::Exists,
            "json_value" => JsonFunction::Value,
            _ => JsonFunction::Query,
        };
        let returning = if function == JsonFunction::Exists { None } else { self.json_returning()? };
        let reading = self.reading(Some(function))?;
        self.expect(")").map(|()| json(name, JsonKind::Query(source, reading), returning))
    }

    fn target_and_path(&mut self) -> Result<(Expr, Expr)> {
        let target = self.json_value()?;
        self.expect(",")?;
        Ok((target, self.expr()?))
    }

    fn passing(&mut self) -> Result<Vec<(Name, Expr)>> {
        self.list_after("passing", |parser| {
            let value = parser.json_value()?;
            parser.expect("as")?;
            Ok((parser.label()?, value))
        })
    }

    fn format_json(&mut self) -> Result<bool> {
        let is_json = self.eat("format json");
        if is_json && self.eat("encoding") && !self.eat("utf8") {
            return Err(self.unsupported("a JSON encoding other than UTF8"));
        }
        Ok(is_json)
    }

    fn json_value(&mut self) -> Result<Expr> {
        let (value, offset) = (self.expr()?, self.offset());
        if !self.format_json()? {
            return Ok(value);
        }
        Ok(Expr { kind: json("json", JsonKind::Formatted(value), None), offset })
    }

    fn member_value(&mut self) -> Result<Expr> {
        self.expect_one(&[(":", ()), ("value", ())]).and_then(|()| self.json_value())
    }

    fn absent_on_null(&mut self, default: bool) -> bool {
        self.choose(&[("absent on null", true), ("null on null", false)]).unwrap_or(default)
    }

    fn unique_keys(&mut self) -> bool {
        let is_unique = self.choose(&[("with unique", true), ("without unique", false)]);
        is_unique.inspect(|_| _ = self.eat("keys")).unwrap_or(false)
    }

    fn json_returning(&mut self) -> Result<Option<TypeName>> {
        self.after("returning", |parser| parser.type_name().and_then(|ty| parser.format_json().map(|_| ty)))
    }

    fn reading(&mut self, mut function: Option<JsonFunction>) -> Result<JsonReading> {
        let (mut wrapper, mut omits_quotes, start) = (JsonWrapper::Without, false, self.index);
        if matches!(function, None | Some(JsonFunction::Query)) {
            let wrappers = [
                ("without", JsonWrapper::Without),
                ("with conditional", JsonWrapper::Conditional),
                ("with unconditional", JsonWrapper::Unconditional),
                ("with", JsonWrapper::Unconditional),
            ];
            if let Some(written) = self.choose(&wrappers) {
                self.eat("array");
                wrapper = self.expect("wrapper").map(|()| written)?;
            }
            if let Some(omits) = self.choose(&[("keep quotes", false), ("omit quotes", true)]) {
                self.eat("on scalar string");
                omits_quotes = omits;
            }
            function = function.or((self.index > start).then_some(JsonFunction::Query));
        }
        if omits_quotes && wrapper != JsonWrapper::Without {
            return Err(error!(
                SYNTAX_ERROR,
                "SQL/JSON QUOTES behavior must not be specified when WITH WRAPPER is used"
            ));
        }
        let (mut on_empty, mut on_error) = (None, self.fallback()?);
        if on_error.is_some() && function != Some(JsonFunction::Exists) && self.eat("on empty") {
            (on_empty, on_error) = (on_error, self.fallback()?);
        }
        if on_error.is_some() {
            self.expect("on error")?;
        }
        Ok(JsonReading { function, wrapper, omits_quotes, on_empty, on_error })
    }

    fn fallback(&mut self) -> Result<Option<JsonFallback>> {
        let plain = [
            ("error", JsonFallback::Error),
            ("null", JsonFallback::Null),
            ("unknown", JsonFallback::Unknown),
            ("true", JsonFallback::Truth(true)),
            ("false", JsonFallback::Truth(false)),
            ("empty object", JsonFallback::EmptyObject),
            ("empty array", JsonFallback::EmptyArray),
            ("empty", JsonFallback::EmptyArray),
        ];
        match plain.into_iter().find(|(words, _)| self.eat(words)) {
            Some((_, fallback)) => Ok(Some(fallback)),
            None => self.after("default", |parser| parser.expr().map(JsonFallback::Default)),
        }
    }

    /// Inside the parentheses.
    pub(super) fn json_table(&mut self) -> Result<JsonTable> {
        let (target, path) = self.target_and_path()?;
        let path_name = self.after("as", Self::name)?;
        let (source, columns) = (JsonSource { target, path, passing: self.passing()? }, self.json_columns()?);
        let on_error = [("error on error", true), ("empty on error", false), ("empty array on error", false)];
        Ok(JsonTable { source, path_name, columns, fails_on_error: self.choose(&on_error).unwrap_or(false) })
    }

    fn json_columns(&mut self) -> Result<Vec<JsonColumn>> {
        self.expect("columns")?;
        self.nested(|parser| parser.parenthesized_list(Self::json_column))
    }

    fn json_column(&mut self) -> Result<JsonColumn> {
        if self.eat("nested path")
            || (self.token_at(1).kind == crate::lexer::Kind::String && self.eat("nested"))
        {
            let (path, name) = (self.string_expr()?, self.after("as", Self::name)?);
            return Ok(JsonColumn::Nested { path, name, columns: self.json_columns()? });
        }
        let name = self.name()?;
        if self.eat("for ordinality") {
            return Ok(JsonColumn::Ordinality(name));
        }
        let ty = self.type_name()?;
        let function = if self.eat("exists") {
            Some(JsonFunction::Exists)
        } else {
            self.format_json()?.then_some(JsonFunction::Query)
        };
        let path = self.after("path", Self::string_expr)?;
        Ok(JsonColumn::Read { name, ty, path, reading: Box::new(self.reading(function)?) })
    }
}
