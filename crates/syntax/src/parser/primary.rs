//! Expressions without an operator at the top: literals, names, CASE and parentheses.

use std::hash::{DefaultHasher, Hash, Hasher};

use twill_types::{Reservation, Result, error};

use super::{Parser, to_object_name, too_many_names};
use crate::ast::{Expr, ExprKind, Query, Subscript, TypeName};
use crate::lexer::Kind;
use crate::literal;

const MAX_PARAMS: usize = 65_535;
/// Nested subqueries hash their tokens again at each level.
const MAX_SPELLED_TOKENS: usize = 5000;

/// What a pair of parentheses holds.
pub(super) enum Group {
    Query(Box<Query>),
    List(Vec<Expr>),
}

impl Parser<'_> {
    pub(super) fn primary(&mut self) -> Result<Expr> {
        if self.dialect.is_mysql() {
            return self.mysql_primary();
        }
        let offset = self.offset();
        let kind = match self.kind() {
            // MERGE offers it to RETURNING as a column that `*` leaves out.
            Kind::Word if self.eat("merge_action ( )") => {
                ExprKind::Column(vec![crate::ast::Name { text: "merge_action".to_owned(), offset }])
            }
            Kind::Integer | Kind::Decimal => ExprKind::Number(
                literal::number(self.advance()).map_err(|error| error.at(offset))?.into_owned(),
            ),
            Kind::String if self.peek().starts_with('n') => {
                let type_name = TypeName { name: "bpchar".into(), offset, ..TypeName::default() };
                ExprKind::Cast(Box::new(self.string_expr()?), type_name)
            }
            Kind::String if self.peek().starts_with(['b', 'x']) => {
                let digits = ExprKind::String(literal::string(self.advance(), self.dialect)?.into_owned());
                let type_name = TypeName { name: "bit".into(), offset, ..TypeName::default() };
                ExprKind::Cast(Box::new(Expr { kind: digits, offset }), type_name)
            }
            Kind::String => ExprKind::String(self.string()?),
            Kind::Param => match self.advance() {
                text if let Ok(number @ 1..=MAX_PARAMS) = text[1..].parse() => ExprKind::Param(number),
                text => return Err(error!(UNDEFINED_PARAMETER, "there is no parameter {text}").at(offset)),
            },
            Kind::Word | Kind::QuotedName => self.word()?,
            _ => return self.grouped().and_then(|inner| self.indirection(inner)),
        };
        let has_parts = matches!(kind, ExprKind::Column(_) | ExprKind::Param(_));
        if has_parts { self.indirection(Expr { kind, offset }) } else { Ok(Expr { kind, offset }) }
    }

    /// The subscripts and field names that follow a value.
    fn indirection(&mut self, mut value: Expr) -> Result<Expr> {
        while self.at("[") || self.at(".") {
            let offset = value.offset;
            let kind = if self.eat(".") {
                ExprKind::Field(Box::new(value), if self.eat("*") { None } else { Some(self.label()?) })
            } else {
                ExprKind::Subscripted(Box::new(value), self.subscripts()?)
            };
            value = Expr { kind, offset };
            self.deepen()?;
        }
        Ok(value)
    }

    pub(super) fn subscripts(&mut self) -> Result<Vec<Subscript>> {
        let mut all = Vec::new();
        while self.eat("[") {
            let first = (!self.at(":")).then(|| self.expr()).transpose()?;
            all.push(match (first, self.eat(":")) {
                (Some(index), false) => Subscript::Index(index),
                (low, _) => Subscript::Slice(low, (!self.at("]")).then(|| self.expr()).transpose()?),
            });
            self.expect("]")?;
        }
        Ok(all)
    }

    /// From the bracket. Inner lists need no keyword.
    fn array(&mut self) -> Result<ExprKind> {
        self.expect("[")?;
        let inner =
            |parser: &mut Self| Ok(Expr { offset: parser.offset(), kind: parser.nested(Self::array)? });
        let items = match self.peek() {
            "]" => Vec::new(),
            "[" => self.list(inner)?,
            _ => self.list(Self::expr)?,
        };
        self.expect("]")?;
        Ok(ExprKind::Array(items))
    }

    pub(super) fn string_expr(&mut self) -> Result<Expr> {
        let offset = self.offset();
        Ok(Expr { kind: ExprKind::String(self.string()?), offset })
    }

    pub(super) fn grouped(&mut self) -> Result<Expr> {
        let offset = self.offset();
        let group = self.group()?;
        let kind = match group {
            Group::Query(query) => ExprKind::Subquery(query),
            Group::List(mut list) if list.len() == 1 => return Ok(list.remove(0)),
            Group::List(list) => self.row_or_overlaps(list)?,
        };
        Ok(Expr { kind, offset })
    }

    fn row_or_overlaps(&mut self, mut fields: Vec<Expr>) -> Result<ExprKind> {
        let offset = self.offset();
        if !self.eat("overlaps") {
            return Ok(ExprKind::Row(fields));
        }
        self.eat("row");
        let others = self.parenthesized_list(Self::expr)?;
        if fields.len() != 2 || others.len() != 2 {
            return Err(error!(SYNTAX_ERROR, "wrong number of parameters in OVERLAPS expression").at(offset));
        }
        fields.extend(others);
        Ok(super::call::call("overlaps", fields, offset))
    }

    /// `((SELECT 1) + 1)` and `((SELECT 1) LIMIT 1)` differ only after the inner query, so it is read
    /// as an expression, and the outer query then continues from it.
    pub(super) fn group(&mut self) -> Result<Group> {
        self.parenthesized(|parser| {
            if parser.at_query() {
                return Ok(Group::Query(Box::new(parser.spelled_query()?)));
            }
            let mut list = parser.list(Self::expr)?;
            let alone = list.len() == 1;
            Ok(match list.pop_if(|last| alone && matches!(last.kind, ExprKind::Subquery(_))) {
                Some(Expr { kind: ExprKind::Subquery(query), .. }) => {
                    let spelling = query.spelling.filter(|_| parser.at(")"));
                    Group::Query(Box::new(Query { spelling, ..parser.query_from(*query)? }))
                }
                _ => Group::List(list),
            })
        })
    }

    pub(super) fn spelled_query(&mut self) -> Result<Query> {
        let start = self.index;
        let query = self.query()?;
        let tokens = &self.tokens[start..self.index];
        let hash = |seed: u8| {
            let mut hasher = DefaultHasher::new();
            for token in tokens {
                let text = if token.kind == Kind::Word { self.lower } else { self.sql };
                (seed, &text[token.start..token.end]).hash(&mut hasher);
            }
            hasher.finish()
        };
        Ok(Query { spelling: (tokens.len() <= MAX_SPELLED_TOKENS).then(|| [0, 1].map(hash)), ..query })
    }

    fn word(&mut self) -> Result<ExprKind> {
        let constants = [
            ("null", ExprKind::Null),
            ("true", ExprKind::Bool(true)),
            ("false", ExprKind::Bool(false)),
            ("default", ExprKind::Default),
        ];
        if let Some((_, constant)) = constants.into_iter().find(|(word, _)| self.eat(word)) {
            return Ok(constant);
        }
        if self.eat("array") {
            return match self.peek() {
                "(" => Ok(ExprKind::ArrayQuery(Box::new(self.parenthesized(Self::query)?))),
                _ => self.array(),
            };
        }
        if self.eat("case") {
            return self.case();
        }
        if self.at("exists (") {
            self.advance();
            return Ok(ExprKind::Exists(Box::new(self.parenthesized(Self::spelled_query)?)));
        }
        if self.eat("row (") {
            let fields = if self.at(")") { Vec::new() } else { self.list(Self::expr)? };
            self.expect(")")?;
            return self.row_or_overlaps(fields);
        }
        if let Some(special) = self.special_call()? {
            return Ok(special);
        }
        match self.typed_literal()? {
            Some(literal) => Ok(literal),
            None => self.column_or_call(),
        }
    }

    fn column_or_call(&mut self) -> Result<ExprKind> {
        let is_call = self.peek_at(1) == "(";
        let first = match Reservation::of(self.peek()) {
            Reservation::FunctionName if is_call => self.label()?,
            _ => self.name()?,
        };
        let parts = self.dotted_from(first)?;
        if self.at("(") {
            return Ok(ExprKind::Call(self.call(to_object_name(parts)?)?));
        }
        let star = self.eat(". *");
        if parts.len() + usize::from(star) > 4 {
            return Err(too_many_names(&parts));
        }
        Ok(if star { ExprKind::Star(parts) } else { ExprKind::Column(parts) })
    }

    pub(super) fn case(&mut self) -> Result<ExprKind> {
        let operand = if self.at("when") { None } else { Some(Box::new(self.expr()?)) };
        let mut branches = Vec::new();
        while branches.is_empty() || self.at("when") {
            self.expect("when")?;
            let condition = self.expr()?;
            self.expect("then")?;
            branches.push((condition, self.expr()?));
        }
        let otherwise = self.after("else", Self::expr)?.map(Box::new);
        self.expect("end")?;
        Ok(ExprKind::Case { operand, branches, otherwise })
    }
}
