//! Operators, by precedence climbing.

use twill_types::Result;

use super::Parser;
use super::call::{NORMAL_FORMS, call, constant};
use super::primary::Group;
use crate::ast::{Expr, ExprKind, IsTest, ObjectName};
use crate::lexer::Kind;

/// From the loosest to the tightest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Precedence {
    Lowest,
    Or,
    And,
    Not,
    Is,
    Comparison,
    /// BETWEEN, IN, LIKE and their kin.
    Pattern,
    Other,
    Sum,
    Product,
    Power,
    At,
    Collate,
    Sign,
    Cast,
}

pub(super) fn negate_if(negated: bool, kind: ExprKind, offset: usize) -> ExprKind {
    if negated { ExprKind::Not(Box::new(Expr { kind, offset })) } else { kind }
}

impl Parser<'_> {
    pub fn expr(&mut self) -> Result<Expr> {
        if self.dialect.is_mysql() { self.mysql_expr() } else { self.expr_above(Precedence::Lowest, false) }
    }

    /// An expression without word operators, for where one of those words may follow it.
    pub(super) fn restricted_expr(&mut self) -> Result<Expr> {
        self.expr_above(Precedence::Lowest, true)
    }

    /// An operand of a pattern operator, which ends before SIMILAR.
    pub(super) fn pattern_operand(&mut self) -> Result<Expr> {
        self.expr_above(Precedence::Pattern, false)
    }

    fn operand(&mut self, floor: Precedence) -> Result<Box<Expr>> {
        self.expr_above(floor, false).map(Box::new)
    }

    fn expr_above(&mut self, floor: Precedence, restricted: bool) -> Result<Expr> {
        self.nested(|parser| {
            let mut left = parser.prefixed()?;
            while let Some(precedence) = parser.infix_precedence(restricted).filter(|&next| next > floor) {
                let offset = parser.offset();
                left = Expr { kind: parser.infix(left, precedence)?, offset };
                parser.deepen()?;
                let chains =
                    precedence != Precedence::Comparison || !matches!(left.kind, ExprKind::Binary(..));
                if !chains && parser.infix_precedence(restricted) == Some(precedence) {
                    return Err(parser.unexpected());
                }
            }
            Ok(left)
        })
    }

    fn prefixed(&mut self) -> Result<Expr> {
        let offset = self.offset();
        let kind = match (self.kind(), self.peek()) {
            (Kind::Word, "not") => {
                self.advance();
                ExprKind::Not(self.operand(Precedence::Not)?)
            }
            (Kind::Operator, "+" | "-") => ExprKind::Unary(self.operator()?, self.operand(Precedence::Sign)?),
            (Kind::Operator, _) if self.infix_precedence(true) == Some(Precedence::Other) => {
                ExprKind::Unary(self.operator()?, self.operand(Precedence::Other)?)
            }
            _ => return self.primary(),
        };
        Ok(Expr { kind, offset })
    }

    fn infix_precedence(&self, restricted: bool) -> Option<Precedence> {
        let is_pattern = |word: &str| matches!(word, "between" | "in" | "like" | "ilike" | "similar");
        Some(match (self.kind(), self.peek()) {
            (Kind::Operator, "=" | "<" | ">" | "<=" | ">=" | "<>" | "!=") => Precedence::Comparison,
            (Kind::Operator, "+" | "-") => Precedence::Sum,
            (Kind::Operator, "*" | "/" | "%") => Precedence::Product,
            (Kind::Operator, "^") => Precedence::Power,
            (Kind::Operator, "=>") => return None,
            (Kind::Operator, _) => Precedence::Other,
            (Kind::Punctuation, "::") => Precedence::Cast,
            (Kind::Word, "operator") if self.peek_at(1) == "(" => Precedence::Other,
            (Kind::Word, word) if !restricted => match word {
                "or" => Precedence::Or,
                "and" => Precedence::And,
                "is" | "isnull" | "notnull" => Precedence::Is,
                "not" if is_pattern(self.peek_at(1)) => Precedence::Pattern,
                "similar" if self.peek_at(1) != "to" => return None,
                _ if is_pattern(word) => Precedence::Pattern,
                "at" if matches!(self.peek_at(1), "time" | "local") => Precedence::At,
                "collate" => Precedence::Collate,
                _ => return None,
            },
            _ => return None,
        })
    }

    /// A symbol, or `OPERATOR(pg_catalog.symbol)`.
    fn operator(&mut self) -> Result<String> {
        let spelled_out = self.eat("operator (");
        if spelled_out {
            self.eat("pg_catalog .");
        }
        if self.kind() != Kind::Operator {
            return Err(self.unexpected());
        }
        let symbol = self.advance();
        if spelled_out {
            self.expect(")")?;
        }
        Ok(if symbol == "!=" { "<>" } else { symbol }.to_owned())
    }

    fn infix(&mut self, left: Expr, precedence: Precedence) -> Result<ExprKind> {
        let offset = self.offset();
        Ok(match precedence {
            Precedence::Or => ExprKind::Or(self.chain(left, "or", precedence)?),
            Precedence::And => ExprKind::And(self.chain(left, "and", precedence)?),
            Precedence::Is => self.is_test(Box::new(left))?,
            Precedence::Pattern => self.pattern(Box::new(left))?,
            Precedence::At if self.eat("at local") => call("timezone", vec![left], offset),
            Precedence::At => {
                self.expect("at time zone")?;
                call("timezone", vec![*self.operand(precedence)?, left], offset)
            }
            Precedence::Collate => ExprKind::Collate(Box::new(left), Box::new(self.collation()?)),
            Precedence::Cast if self.eat("::") => self.cast_to_type(left)?,
            Precedence::Cast => return Err(self.unexpected()),
            _ => {
                let op = self.operator()?;
                match self.quantifier() {
                    Some(all) => self.quantified(Box::new(left), op, all)?,
                    None => ExprKind::Binary(op, Box::new(left), self.operand(precedence)?),
                }
            }
        })
    }

    fn chain(&mut self, first: Expr, word: &str, precedence: Precedence) -> Result<Vec<Expr>> {
        let mut operands = vec![first];
        while self.eat(word) {
            operands.push(self.expr_above(precedence, false)?);
        }
        Ok(operands)
    }

    pub(super) fn collation(&mut self) -> Result<ObjectName> {
        self.expect("collate")?;
        self.object_name()
    }

    fn is_test(&mut self, input: Box<Expr>) -> Result<ExprKind> {
        if let Some(negated) = self.choose(&[("isnull", false), ("notnull", true)]) {
            return Ok(ExprKind::Is { input, test: IsTest::Null, negated });
        }
        self.expect("is")?;
        let negated = self.eat("not");
        if self.eat("distinct") {
            self.expect("from")?;
            return Ok(ExprKind::Distinct { left: input, right: self.operand(Precedence::Is)?, negated });
        }
        if self.eat("json") {
            let offset = input.offset;
            return Ok(negate_if(negated, self.is_json(*input), offset));
        }
        if let Some(form) = self.choose(&NORMAL_FORMS).or(self.at("normalized").then_some("NFC")) {
            let offset = self.offset();
            self.expect("normalized")?;
            return Ok(negate_if(
                negated,
                call("is_normalized", vec![*input, constant(form, offset)], offset),
                offset,
            ));
        }
        self.refuse(&["document"])?;
        let tests = [
            ("null", IsTest::Null),
            ("true", IsTest::True),
            ("false", IsTest::False),
            ("unknown", IsTest::Unknown),
        ];
        Ok(ExprKind::Is { input, test: self.expect_one(&tests)?, negated })
    }

    fn pattern(&mut self, input: Box<Expr>) -> Result<ExprKind> {
        let (offset, negated) = (self.offset(), self.eat("not"));
        if self.eat("between") {
            let symmetric = self.choose(&[("symmetric", true), ("asymmetric", false)]).unwrap_or(false);
            let low = Box::new(self.restricted_expr()?);
            self.expect("and")?;
            return Ok(ExprKind::Between {
                input,
                low,
                high: self.operand(Precedence::Pattern)?,
                negated,
                symmetric,
            });
        }
        if self.eat("in") {
            return Ok(match self.group()? {
                Group::List(list) => ExprKind::InList { input, list, negated },
                Group::Query(query) => negate_if(
                    negated,
                    ExprKind::Quantified { left: input, op: "=".into(), all: false, query },
                    offset,
                ),
            });
        }
        let symbol = self.expect_one(&[("like", "~~"), ("ilike", "~~*"), ("similar to", "~")])?;
        let op = format!("{}{symbol}", if negated { "!" } else { "" });
        if let Some(all) = self.quantifier() {
            return self.quantified(input, op, all);
        }
        let mut arguments = vec![self.pattern_operand()?];
        arguments.extend(self.after("escape", Self::pattern_operand)?);
        let pattern = match (symbol, arguments.len()) {
            ("~", _) => Expr { kind: call("similar_to_escape", arguments, offset), offset },
            (_, 2) => Expr { kind: call("like_escape", arguments, offset), offset },
            _ => arguments.remove(0),
        };
        Ok(ExprKind::Binary(op, input, Box::new(pattern)))
    }

    /// True for ALL.
    pub(super) fn quantifier(&mut self) -> Option<bool> {
        self.choose(&[("any", false), ("some", false), ("all", true)])
    }

    fn quantified(&mut self, left: Box<Expr>, op: String, all: bool) -> Result<ExprKind> {
        match self.group()? {
            Group::Query(query) => Ok(ExprKind::Quantified { left, op, all, query }),
            Group::List(mut list) if list.len() == 1 => {
                Ok(ExprKind::QuantifiedArray { left, op, all, array: Box::new(list.remove(0)) })
            }
            Group::List(_) => Err(self.unexpected()),
        }
    }
}
