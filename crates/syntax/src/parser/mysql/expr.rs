//! MySQL's operators and literals.
//!
//! What PostgreSQL has no node for arrives as a call:
//!
//! | Written | Call |
//! | --- | --- |
//! | `@a`, `@@session.a`, `@a := x` | `@('a')`, `@@('session.a')`, `:=('a', x)`, with the name in lower case |
//! | `@a` in a text that also has `@a :=` | `@ changing('a')` |
//! | `x + INTERVAL n DAY` | `date_add(x, n, 'day')`, and likewise `date_sub` |
//! | `x REGEXP y`, `x MEMBER OF (y)` | `regexp_like(x, y)`, `member of(x, y)` |
//! | `BINARY x`, `_binary 'x'` | `binary(x)` |
//! | `_latin1 'x'` | `convert('x', 'latin1')` |
//! | `x -> p`, `x ->> p` | `json_extract(x, p)`, inside `json_unquote` for the second |

use twill_types::{Result, SqlMode, error};

use crate::ast::{Expr, ExprKind, IsTest, Name, ObjectName};
use crate::lexer::Kind;
use crate::literal;
use crate::parser::call::{call, constant};
use crate::parser::expr::negate_if;
use crate::parser::primary::Group;
use crate::parser::{Parser, too_many_names};

const MAX_PARAMS: usize = 65_535;
const CHARSETS: [&str; 9] =
    ["binary", "utf8mb4", "utf8mb3", "utf8", "latin1", "ascii", "gbk", "ucs2", "utf16"];

/// From the loosest to the tightest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Precedence {
    Lowest,
    Or,
    Xor,
    And,
    Not,
    /// Also IS.
    Comparison,
    /// BETWEEN, IN, LIKE and their kin.
    Pattern,
    BitOr,
    BitAnd,
    Shift,
    Sum,
    Product,
    BitXor,
    Concat,
    Sign,
    Collate,
}

impl Parser<'_> {
    pub(in crate::parser) fn mysql_expr(&mut self) -> Result<Expr> {
        self.mysql_above(Precedence::Lowest)
    }

    /// An expression that ends before IN, LIKE and comparisons.
    pub(super) fn bit_expr(&mut self) -> Result<Expr> {
        self.mysql_above(Precedence::Pattern)
    }

    fn mysql_operand(&mut self, floor: Precedence) -> Result<Box<Expr>> {
        self.mysql_above(floor).map(Box::new)
    }

    fn mysql_above(&mut self, floor: Precedence) -> Result<Expr> {
        self.nested(|parser| {
            let mut left = parser.mysql_prefixed()?;
            while let Some(precedence) = parser.mysql_precedence().filter(|next| *next > floor) {
                let offset = parser.offset();
                left = Expr { kind: parser.mysql_infix(left, precedence)?, offset };
                parser.deepen()?;
            }
            Ok(left)
        })
    }

    fn mysql_prefixed(&mut self) -> Result<Expr> {
        let offset = self.offset();
        let kind = if self.eat("not") {
            let is_tight = self.dialect.has(SqlMode::HIGH_NOT_PRECEDENCE);
            ExprKind::Not(self.mysql_operand(if is_tight { Precedence::Sign } else { Precedence::Not })?)
        } else if self.eat("!") {
            ExprKind::Not(self.mysql_operand(Precedence::Sign)?)
        } else if self.eat("+") {
            return self.mysql_above(Precedence::Sign);
        } else if matches!(self.peek(), "-" | "~") {
            ExprKind::Unary(self.advance().to_owned(), self.mysql_operand(Precedence::Sign)?)
        } else if self.eat("binary") {
            call("binary", vec![self.mysql_above(Precedence::Sign)?], offset)
        } else if self.at_interval() {
            let [amount, unit] = self.interval()?;
            self.expect("+")?;
            call("date_add", vec![self.mysql_above(Precedence::Sum)?, amount, unit], offset)
        } else {
            return self.mysql_primary();
        };
        Ok(Expr { kind, offset })
    }

    /// `INTERVAL(a, b)` is a function.
    pub(super) fn at_interval(&self) -> bool {
        let mut depth = 0;
        let mut inside = (1..).map(|ahead| self.peek_at(ahead)).map_while(|token| {
            depth += i32::from(token == "(") - i32::from(token == ")");
            (depth > 0 && !token.is_empty()).then_some(depth == 1 && token == ",")
        });
        self.at("interval") && !inside.any(|is_comma| is_comma)
    }

    /// The amount and the unit.
    pub(super) fn interval(&mut self) -> Result<[Expr; 2]> {
        self.expect("interval")?;
        Ok([self.mysql_expr()?, self.keyword()?])
    }

    /// A unit or another word that stands as an argument.
    pub(super) fn keyword(&mut self) -> Result<Expr> {
        let Name { text, offset } = self.label()?;
        Ok(constant(&text.to_lowercase(), offset))
    }

    fn mysql_precedence(&self) -> Option<Precedence> {
        let is_pattern = |word| matches!(word, "between" | "in" | "like" | "regexp" | "rlike");
        Some(match self.peek() {
            "||" if self.dialect.has(SqlMode::PIPES_AS_CONCAT) => Precedence::Concat,
            "or" | "||" => Precedence::Or,
            "xor" => Precedence::Xor,
            "and" | "&&" => Precedence::And,
            "=" | "<" | ">" | "<=" | ">=" | "<>" | "!=" | "<=>" | "is" => Precedence::Comparison,
            "not" if is_pattern(self.peek_at(1)) => Precedence::Pattern,
            word if is_pattern(word) || self.at("sounds like") || self.at("member of") => Precedence::Pattern,
            "|" => Precedence::BitOr,
            "&" => Precedence::BitAnd,
            "<<" | ">>" => Precedence::Shift,
            "+" | "-" => Precedence::Sum,
            "*" | "/" | "%" | "div" | "mod" => Precedence::Product,
            "^" => Precedence::BitXor,
            "collate" => Precedence::Collate,
            _ => return None,
        })
    }

    fn mysql_infix(&mut self, left: Expr, precedence: Precedence) -> Result<ExprKind> {
        let (offset, symbol) = (self.offset(), self.peek());
        if precedence == Precedence::Pattern {
            return self.mysql_pattern(left);
        }
        if let Precedence::Or | Precedence::And = precedence {
            let mut operands = vec![left];
            while self.mysql_precedence() == Some(precedence) {
                self.advance();
                operands.push(self.mysql_above(precedence)?);
            }
            return Ok(if precedence == Precedence::Or {
                ExprKind::Or(operands)
            } else {
                ExprKind::And(operands)
            });
        }
        self.advance();
        let symbol = match symbol {
            "!=" => "<>",
            "mod" => "%",
            other => other,
        };
        Ok(match symbol {
            "is" => {
                let tests = [
                    ("null", IsTest::Null),
                    ("true", IsTest::True),
                    ("false", IsTest::False),
                    ("unknown", IsTest::Null),
                ];
                ExprKind::Is {
                    input: Box::new(left),
                    negated: self.eat("not"),
                    test: self.expect_one(&tests)?,
                }
            }
            "collate" => {
                let name = self.value()?.to_lowercase();
                let name = ObjectName { database: None, schema: None, name, only: false, offset };
                ExprKind::Collate(Box::new(left), Box::new(name))
            }
            "<=>" => ExprKind::Distinct {
                left: Box::new(left),
                right: self.mysql_operand(precedence)?,
                negated: true,
            },
            "||" => call("concat", vec![left, self.mysql_above(precedence)?], offset),
            "+" | "-" if self.at_interval() => {
                let name = if symbol == "+" { "date_add" } else { "date_sub" };
                call(name, std::iter::once(left).chain(self.interval()?).collect(), offset)
            }
            _ if precedence == Precedence::Comparison
                && self.peek_at(1) == "("
                && let Some(all) = self.quantifier() =>
            {
                let query = Box::new(self.parenthesized(Self::spelled_query)?);
                ExprKind::Quantified { left: Box::new(left), op: symbol.to_owned(), all, query }
            }
            _ => ExprKind::Binary(symbol.to_owned(), Box::new(left), self.mysql_operand(precedence)?),
        })
    }

    fn mysql_pattern(&mut self, input: Expr) -> Result<ExprKind> {
        let (offset, negated) = (self.offset(), self.eat("not"));
        let of = |name, arguments| Expr { kind: call(name, arguments, offset), offset };
        let kind = if self.eat("between") {
            let low = self.mysql_operand(Precedence::Pattern)?;
            self.expect("and")?;
            let high = self.mysql_operand(Precedence::Comparison)?;
            return Ok(ExprKind::Between { input: Box::new(input), low, high, negated, symmetric: false });
        } else if self.eat("in") {
            match self.group()? {
                Group::List(list) => return Ok(ExprKind::InList { input: Box::new(input), list, negated }),
                Group::Query(query) => {
                    ExprKind::Quantified { left: Box::new(input), op: "=".into(), all: false, query }
                }
            }
        } else if self.eat("like") {
            let mut pattern = self.bit_expr()?;
            if let Some(escape) = self.after("escape", Self::mysql_primary)? {
                pattern = of("like_escape", vec![pattern, escape]);
            }
            ExprKind::Binary("~~".into(), Box::new(input), Box::new(pattern))
        } else if self.eat("sounds like") {
            let [left, right] = [input, self.bit_expr()?].map(|side| Box::new(of("soundex", vec![side])));
            ExprKind::Binary("=".into(), left, right)
        } else if self.eat("member of") {
            call("member of", vec![input, self.parenthesized(Self::mysql_expr)?], offset)
        } else {
            self.advance();
            call("regexp_like", vec![input, self.bit_expr()?], offset)
        };
        Ok(negate_if(negated, kind, offset))
    }

    pub(in crate::parser) fn mysql_primary(&mut self) -> Result<Expr> {
        let offset = self.offset();
        let kind = match self.kind() {
            Kind::Integer | Kind::Decimal => ExprKind::Number(self.advance().to_owned()),
            Kind::String => {
                let (mut text, is_alone) = (self.string()?, self.kind() != Kind::String);
                while self.kind() == Kind::String {
                    text += &self.string()?;
                }
                // A cached plan replaces the literal at a string's offset, which would be only the first part.
                return Ok(constant(&text, offset + usize::from(!is_alone)));
            }
            Kind::Bytes => {
                let bytes = literal::bytes(self.peek()).ok_or_else(|| self.unexpected())?;
                self.advance();
                ExprKind::Bytes(bytes)
            }
            Kind::Param if self.params.len() > MAX_PARAMS => {
                return Err(error!(
                    PROGRAM_LIMIT_EXCEEDED,
                    "a statement can have at most {MAX_PARAMS} parameters"
                ));
            }
            Kind::Param => {
                self.advance();
                ExprKind::Param(self.params.partition_point(|start| *start <= offset))
            }
            Kind::Variable => {
                let (sigil, name) = self.variable()?;
                match sigil == "@" && self.eat(":=") {
                    true => call(":=", vec![constant(&name, offset), self.mysql_expr()?], offset),
                    false if sigil == "@" && self.assigned_variables.contains(name.as_str()) => {
                        call("@ changing", vec![constant(&name, offset)], offset)
                    }
                    false => call(sigil, vec![constant(&name, offset)], offset),
                }
            }
            Kind::Word | Kind::QuotedName => self.mysql_word()?,
            _ => return self.grouped(),
        };
        Ok(Expr { kind, offset })
    }

    /// `@` or `@@`, and the name in lower case.
    pub(super) fn variable(&mut self) -> Result<(&'static str, String)> {
        if self.kind() != Kind::Variable {
            return Err(self.unexpected());
        }
        if self.peek().get(1..3).is_some_and(|start| matches!(start, "'@" | "\"@" | "`@")) {
            return Err(self.unsupported("a user variable whose name starts with @"));
        }
        let token = &self.advance()[1..];
        let (sigil, name) = token.strip_prefix('@').map_or(("@", token), |name| ("@@", name));
        let is_quoted = name.starts_with(['\'', '"', '`']);
        Ok((sigil, if is_quoted { &name[1..name.len() - 1] } else { name }.to_lowercase()))
    }

    fn mysql_word(&mut self) -> Result<ExprKind> {
        let (offset, word, is_call) = (self.offset(), self.peek(), self.peek_at(1) == "(");
        let has_literal = matches!(self.token_at(1).kind, Kind::String | Kind::Bytes);
        let rule: fn(&mut Self) -> Result<ExprKind> = match word {
            "null" => |_| Ok(ExprKind::Null),
            "true" => |_| Ok(ExprKind::Bool(true)),
            "false" => |_| Ok(ExprKind::Bool(false)),
            "default" if !is_call => |_| Ok(ExprKind::Default),
            "case" => Self::case,
            "exists" => |parser| Ok(ExprKind::Exists(Box::new(parser.parenthesized(Self::spelled_query)?))),
            "row" => |parser| parser.parenthesized_list(Self::expr).map(ExprKind::Row),
            "date" | "time" | "timestamp" if has_literal => {
                self.advance();
                return Ok(call(&format!("{word} literal"), vec![self.string_expr()?], offset));
            }
            _ if has_literal
                && let Some(charset) = word.strip_prefix('_').filter(|own| CHARSETS.contains(own)) =>
            {
                self.advance();
                let literal = self.mysql_primary()?;
                return Ok(match charset {
                    "binary" => call("binary", vec![literal], offset),
                    _ => call("convert", vec![literal, constant(charset, offset)], offset),
                });
            }
            _ => return self.mysql_call()?.map_or_else(|| self.mysql_column(), Ok),
        };
        self.advance();
        rule(self)
    }

    fn mysql_column(&mut self) -> Result<ExprKind> {
        let first = if self.peek_at(1) == "." { self.label() } else { self.name() }?;
        let (offset, parts) = (first.offset, self.dotted_from(first)?);
        let is_star = self.eat(". *");
        if parts.len() + usize::from(is_star) > 3 {
            return Err(too_many_names(&parts));
        }
        if self.at("(") {
            return Err(self.unsupported("a stored function"));
        }
        if is_star {
            return Ok(ExprKind::Star(parts));
        }
        let Some(unquotes) = self.choose(&[("->", false), ("->>", true)]) else {
            return Ok(ExprKind::Column(parts));
        };
        let found = call(
            "json_extract",
            vec![Expr { kind: ExprKind::Column(parts), offset }, self.string_expr()?],
            offset,
        );
        Ok(if unquotes { call("json_unquote", vec![Expr { kind: found, offset }], offset) } else { found })
    }
}
