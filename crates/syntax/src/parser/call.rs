//! Function calls, those with a syntax of their own, and windows.

use twill_types::{Result, error};

use super::Parser;
use crate::ast::*;
use crate::lexer::Kind;

pub(super) const NORMAL_FORMS: [(&str, &str); 4] =
    [("nfc", "NFC"), ("nfd", "NFD"), ("nfkc", "NFKC"), ("nfkd", "NFKD")];

pub(super) fn plain_call(name: ObjectName, arguments: Vec<Expr>) -> Box<Call> {
    Box::new(Call {
        name,
        arguments,
        names: Vec::new(),
        follows_jsonb: false,
        star: false,
        variadic: false,
        distinct: false,
        order_by: Vec::new(),
        within_group: false,
        filter: None,
        over: None,
    })
}

pub(super) fn call(name: &str, arguments: Vec<Expr>, offset: usize) -> ExprKind {
    ExprKind::Call(plain_call(
        ObjectName { database: None, schema: None, name: name.into(), only: false, offset },
        arguments,
    ))
}

/// A string that the syntax implies. Its offset must not be that of a literal, which a cached plan
/// would replace.
pub(super) fn constant(text: &str, offset: usize) -> Expr {
    Expr { kind: ExprKind::String(text.into()), offset }
}

pub(super) fn number(digits: &str, offset: usize) -> Expr {
    Expr { kind: ExprKind::Number(digits.into()), offset }
}

impl Parser<'_> {
    /// From the opening parenthesis.
    pub(super) fn call(&mut self, name: ObjectName) -> Result<Box<Call>> {
        let mut call = plain_call(name, Vec::new());
        self.expect("(")?;
        call.star = self.eat("*");
        if !call.star && !self.at(")") {
            call.distinct = self.choose(&[("distinct", true), ("all", false)]).unwrap_or(false);
            call.arguments = self.list(|parser| {
                if call.variadic {
                    return Err(parser.unexpected());
                }
                call.variadic = parser.eat("variadic");
                if matches!(parser.peek_at(1), "=>" | ":=") {
                    call.names.push(parser.label()?);
                    parser.advance();
                } else if !call.names.is_empty() {
                    return Err(error!(SYNTAX_ERROR, "positional argument cannot follow named argument")
                        .at(parser.offset()));
                }
                parser.expr()
            })?;
            call.order_by = self.order_by()?;
        }
        self.expect(")")?;
        self.within_group(&mut call)?;
        self.filter_and_window(call)
    }

    pub(super) fn filter_and_window(&mut self, mut call: Box<Call>) -> Result<Box<Call>> {
        if self.eat("filter (") {
            self.expect("where")?;
            call.filter = Some(self.expr()?);
            self.expect(")")?;
        }
        call.over = self.after("over", |parser| match parser.peek() {
            "(" => parser.window().map(Over::Spec),
            _ => parser.name().map(Over::Named),
        })?;
        Ok(call)
    }

    fn within_group(&mut self, call: &mut Call) -> Result<()> {
        call.within_group = self.eat("within group");
        if call.within_group {
            if call.distinct || call.variadic || !call.order_by.is_empty() || self.peek_at(1) != "order" {
                return Err(self.unexpected());
            }
            call.order_by = self.parenthesized(Self::order_by)?;
        }
        Ok(())
    }

    pub(super) fn special_call(&mut self) -> Result<Option<ExprKind>> {
        let (offset, mut name, has_parentheses) = (self.offset(), self.peek(), self.peek_at(1) == "(");
        let arguments: fn(&mut Self, usize) -> Result<Vec<Expr>> = match (name, has_parentheses) {
            ("current_timestamp" | "current_time" | "localtimestamp" | "localtime", true) => {
                return self.rounded_clock().map(Some);
            }
            (
                "current_timestamp" | "current_time" | "localtimestamp" | "localtime" | "current_schema",
                false,
            )
            | (
                "current_date" | "current_user" | "current_role" | "session_user" | "user"
                | "current_catalog" | "system_user",
                _,
            ) => {
                self.advance();
                return Ok(Some(call(name, Vec::new(), offset)));
            }
            (_, false) => return Ok(None),
            ("cast", _) => return self.cast().map(Some),
            ("coalesce" | "greatest" | "least" | "grouping", _) => |parser, _| parser.list(Self::expr),
            ("nullif", _) => |parser, _| parser.separated(&[","]),
            ("extract", _) => Self::extract_arguments,
            ("position", _) => Self::position_arguments,
            ("substring", _) => Self::substring_arguments,
            ("normalize", _) => Self::normalize_arguments,
            ("overlay", _) => Self::overlay_arguments,
            _ if super::json::KEYWORDS.contains(&name) => return self.nested(Self::json_call).map(Some),
            ("trim", _) => {
                name = match self.peek_at(2) {
                    "leading" => "ltrim",
                    "trailing" => "rtrim",
                    _ => "btrim",
                };
                Self::trim_arguments
            }
            ("collation" | "treat", _)
            | (
                "xmlelement" | "xmlforest" | "xmlparse" | "xmlpi" | "xmlroot" | "xmlserialize" | "xmltable",
                _,
            ) => {
                return Err(self.unsupported(name.to_uppercase()));
            }
            _ => return Ok(None),
        };
        self.advance();
        Ok(Some(call(name, self.parenthesized(|parser| arguments(parser, offset))?, offset)))
    }

    fn cast(&mut self) -> Result<ExprKind> {
        self.advance();
        self.parenthesized(|parser| {
            let input = parser.expr()?;
            parser.expect("as")?;
            parser.cast_to_type(input)
        })
    }

    fn rounded_clock(&mut self) -> Result<ExprKind> {
        let (offset, name) = (self.offset(), self.peek());
        self.advance();
        let modifiers = vec![self.parenthesized(Self::modifier)?];
        let type_name = TypeName {
            mysql: Default::default(),
            name: name
                .strip_prefix("current_")
                .map_or_else(|| name.replace("local", ""), |name| format!("{name}tz")),
            modifiers,
            is_array: false,
            offset,
        };
        Ok(ExprKind::Cast(Box::new(Expr { kind: call(name, Vec::new(), offset), offset }), type_name))
    }

    /// Expressions with these words between them.
    fn separated(&mut self, words: &[&str]) -> Result<Vec<Expr>> {
        let mut arguments = vec![self.expr()?];
        for word in words {
            self.expect(word)?;
            arguments.push(self.expr()?);
        }
        Ok(arguments)
    }

    fn extract_arguments(&mut self, offset: usize) -> Result<Vec<Expr>> {
        let field = if self.kind() == Kind::String {
            self.string_expr()?
        } else {
            constant(&self.name()?.text, offset)
        };
        self.expect("from")?;
        Ok(vec![field, self.expr()?])
    }

    fn position_arguments(&mut self, _: usize) -> Result<Vec<Expr>> {
        let part = self.restricted_expr()?;
        self.expect("in")?;
        Ok(vec![self.restricted_expr()?, part])
    }

    fn substring_arguments(&mut self, offset: usize) -> Result<Vec<Expr>> {
        let mut arguments = self.list(Self::expr)?;
        if arguments.len() > 1 {
            return Ok(arguments);
        }
        if self.eat("similar") {
            arguments.extend(self.separated(&["escape"])?);
            return Ok(arguments);
        }
        let early_count = self.after("for", Self::expr)?;
        let start = self.after("from", Self::expr)?;
        let count = if early_count.is_some() { early_count } else { self.after("for", Self::expr)? };
        arguments.extend(start.or_else(|| count.is_some().then(|| number("1", offset))));
        arguments.extend(count);
        Ok(arguments)
    }

    fn normalize_arguments(&mut self, offset: usize) -> Result<Vec<Expr>> {
        let text = self.expr()?;
        let form = self.after(",", |parser| parser.expect_one(&NORMAL_FORMS))?;
        Ok(vec![text, constant(form.unwrap_or("NFC"), offset)])
    }

    fn overlay_arguments(&mut self, _: usize) -> Result<Vec<Expr>> {
        let mut arguments = self.list(Self::expr)?;
        if arguments.len() == 1 && self.eat("placing") {
            arguments.extend(self.separated(&["from"])?);
            arguments.extend(self.after("for", Self::expr)?);
        }
        Ok(arguments)
    }

    fn trim_arguments(&mut self, _: usize) -> Result<Vec<Expr>> {
        let _ = self.eat("both") || self.eat("leading") || self.eat("trailing");
        self.eat("from");
        let first = self.list(Self::expr)?;
        let mut arguments = if first.len() == 1 { self.list_after("from", Self::expr)? } else { Vec::new() };
        arguments.extend(first);
        Ok(arguments)
    }

    pub(super) fn window(&mut self) -> Result<WindowSpec> {
        let offset = self.offset();
        self.parenthesized(|parser| {
            let has_base =
                parser.is_name() && !matches!(parser.peek(), "partition" | "rows" | "range" | "groups");
            let base = has_base.then(|| parser.name()).transpose()?;
            let partition_by = parser.list_after("partition by", Self::expr)?;
            Ok(WindowSpec {
                base,
                partition_by,
                order_by: parser.order_by()?,
                frame: parser.frame()?,
                offset,
            })
        })
    }

    fn frame(&mut self) -> Result<Option<Frame>> {
        let units = [("rows", FrameUnit::Rows), ("range", FrameUnit::Range), ("groups", FrameUnit::Groups)];
        let Some(unit) = self.choose(&units) else { return Ok(None) };
        let (between, offset) = (self.eat("between"), self.offset());
        let start = self.frame_bound()?;
        let end = if between {
            self.expect("and").and_then(|()| self.frame_bound())?
        } else {
            FrameBound::CurrentRow
        };
        if let Some(fault) = misordered(&start, &end) {
            return Err(error!(WINDOWING_ERROR, "{fault}").at(offset));
        }
        let exclusions = [
            ("current row", FrameExclusion::CurrentRow),
            ("group", FrameExclusion::Group),
            ("ties", FrameExclusion::Ties),
            ("no others", FrameExclusion::NoOthers),
        ];
        let exclusion = self.after("exclude", |parser| parser.expect_one(&exclusions))?;
        Ok(Some(Frame { unit, start, end, exclusion: exclusion.unwrap_or(FrameExclusion::NoOthers) }))
    }

    fn frame_bound(&mut self) -> Result<FrameBound> {
        if self.eat("current row") {
            return Ok(FrameBound::CurrentRow);
        }
        let distance = if matches!(self.peek_at(1), "preceding" | "following") && self.eat("unbounded") {
            None
        } else {
            Some(self.expr()?)
        };
        Ok(match self.expect_one(&[("preceding", true), ("following", false)])? {
            true => distance.map_or(FrameBound::UnboundedPreceding, FrameBound::Preceding),
            false => distance.map_or(FrameBound::UnboundedFollowing, FrameBound::Following),
        })
    }
}

fn misordered(start: &FrameBound, end: &FrameBound) -> Option<&'static str> {
    Some(match (start, end) {
        (FrameBound::UnboundedFollowing, _) => "frame start cannot be UNBOUNDED FOLLOWING",
        (_, FrameBound::UnboundedPreceding) => "frame end cannot be UNBOUNDED PRECEDING",
        (FrameBound::CurrentRow, FrameBound::Preceding(_)) => {
            "frame starting from current row cannot have preceding rows"
        }
        (FrameBound::Following(_), FrameBound::Preceding(_) | FrameBound::CurrentRow) => {
            "frame starting from following row cannot have preceding rows"
        }
        _ => return None,
    })
}
