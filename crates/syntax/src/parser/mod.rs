//! Recursive descent, with one method for each rule. This file has the cursor and names.
//!
//! Rules match tokens by their lower-case text: `eat("order by")` takes both words or neither.
//! No rule reads a nested part twice.

mod access;
mod alter;
mod call;
mod collation;
mod command;
mod constraint;
mod copy;
mod create;
mod data_type;
mod expr;
mod extension;
mod from;
mod json;
mod maintenance;
mod mysql;
mod partition;
mod primary;
mod query;
mod statement;
mod table;
#[cfg(test)]
mod tests;
mod user_type;
mod with;
mod write;

use std::fmt::Display;

use twill_types::{Error, Reservation, Result, error};

use crate::ast::{Name, NamedOption, ObjectName, OptionValue, Sourced};
use crate::lexer::{Kind, Lexer, Token};
use crate::{Dialect, MAX_DEPTH, literal};

const MAX_NAME_BYTES: usize = 63;

pub struct Parser<'a> {
    sql: &'a str,
    lower: &'a str,
    dialect: Dialect,
    /// Where each of MySQL's `?` is.
    params: Vec<usize>,
    /// The last is the end.
    tokens: Vec<Token>,
    index: usize,
    /// How many nodes enclose the one being read, and the depth of the deepest node inside it.
    depth: usize,
    deepest: usize,
    /// Whether the next SELECT is the one that may have INTO, and the table that it named, temporary or unlogged.
    accepts_into: bool,
    into: Option<(ObjectName, bool, bool)>,
    /// Those of MySQL's variables that `:=` assigns somewhere in the text.
    assigned_variables: std::collections::HashSet<&'a str>,
    /// In MySQL, INTO names variables.
    filled_variables: Vec<String>,
    /// From the first WITH RECURSIVE on, the names without a schema that rows are read from.
    read: Option<Vec<String>>,
    /// In ON DUPLICATE KEY UPDATE, the name of the row that `VALUES(column)` reads.
    proposed: Option<Name>,
}

impl<'a> Parser<'a> {
    /// Applies a rule, which must take all of the text.
    pub fn run<T>(sql: &str, dialect: Dialect, rule: impl FnOnce(&mut Parser) -> Result<T>) -> Result<T> {
        let (mut lexer, mut tokens) = (Lexer::new(sql, dialect), Vec::<Token>::new());
        while tokens.last().is_none_or(|token| token.kind != Kind::End) {
            tokens.push(lexer.next_token()?);
        }
        let lower = &sql.to_ascii_lowercase();
        let mut parser = Parser {
            sql,
            lower,
            dialect,
            params: tokens
                .iter()
                .filter(|token| token.kind == Kind::Param)
                .map(|token| token.start)
                .collect(),
            assigned_variables: tokens
                .windows(2)
                .filter(|pair| pair[0].kind == Kind::Variable && &sql[pair[1].start..pair[1].end] == ":=")
                .map(|pair| lower[pair[0].start + 1..pair[0].end].trim_matches(['\'', '"', '`']))
                .collect(),
            tokens,
            index: 0,
            depth: 0,
            deepest: 0,
            accepts_into: false,
            into: None,
            filled_variables: Vec::new(),
            read: None,
            proposed: None,
        };
        let result = rule(&mut parser)?;
        if parser.kind() == Kind::End { Ok(result) } else { Err(parser.unexpected()) }
    }

    fn token_at(&self, ahead: usize) -> Token {
        self.tokens[(self.index + ahead).min(self.tokens.len() - 1)]
    }

    fn kind(&self) -> Kind {
        self.tokens[self.index].kind
    }

    fn offset(&self) -> usize {
        self.tokens[self.index].start
    }

    fn previous_end(&self) -> usize {
        self.tokens[self.index - 1].end
    }

    /// Quotes are part of the text, so a quoted name never equals a keyword.
    fn peek_at(&self, ahead: usize) -> &'a str {
        let token = self.token_at(ahead);
        &self.lower[token.start..token.end]
    }

    fn peek(&self) -> &'a str {
        self.peek_at(0)
    }

    /// Takes a token, and gives its text as written.
    fn advance(&mut self) -> &'a str {
        let token = self.tokens[self.index];
        self.index += usize::from(token.kind != Kind::End);
        &self.sql[token.start..token.end]
    }

    /// How many tokens the phrase has, if they come next.
    fn measure(&self, phrase: &str) -> Option<usize> {
        let (mut rest, mut count) = (phrase, 0);
        loop {
            rest = rest.strip_prefix(self.peek_at(count))?;
            count += 1;
            if rest.is_empty() {
                return Some(count);
            }
            rest = rest.strip_prefix(' ')?;
        }
    }

    fn at(&self, phrase: &str) -> bool {
        self.measure(phrase).is_some()
    }

    fn eat(&mut self, phrase: &str) -> bool {
        self.measure(phrase).map(|count| self.index += count).is_some()
    }

    fn expect(&mut self, phrase: &str) -> Result<()> {
        if self.eat(phrase) || phrase.split(' ').all(|word| self.eat(word)) {
            Ok(())
        } else {
            Err(self.unexpected())
        }
    }

    /// The value of the first phrase that comes next.
    fn choose<T: Copy>(&mut self, choices: &[(&str, T)]) -> Option<T> {
        choices.iter().find(|(phrase, _)| self.eat(phrase)).map(|&(_, value)| value)
    }

    fn expect_one<T: Copy>(&mut self, choices: &[(&str, T)]) -> Result<T> {
        self.choose(choices).ok_or_else(|| self.unexpected())
    }

    /// Applies a rule if its opening phrase comes next.
    fn after<T>(&mut self, phrase: &str, rule: impl FnOnce(&mut Self) -> Result<T>) -> Result<Option<T>> {
        self.eat(phrase).then(|| rule(self)).transpose()
    }

    fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.eat(",") {
            items.push(item(self)?);
        }
        Ok(items)
    }

    fn list_after<T>(&mut self, phrase: &str, item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        if self.eat(phrase) { self.list(item) } else { Ok(Vec::new()) }
    }

    fn parenthesized<T>(&mut self, rule: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.expect("(")?;
        let inner = rule(self)?;
        self.expect(")")?;
        Ok(inner)
    }

    fn parenthesized_list<T>(&mut self, item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        self.parenthesized(|parser| parser.list(item))
    }

    fn sourced<T>(&mut self, rule: impl FnOnce(&mut Self) -> Result<T>) -> Result<Sourced<T>> {
        let (start, first) = (self.offset(), self.index);
        let node = rule(self)?;
        let text = &self.sql[start..self.previous_end()];
        // It may start or end inside one of MySQL's comments that hold code.
        if self.dialect.is_mysql() && (text.contains("/*!") || text.contains("*/")) {
            let (mut text, mut end) = (String::new(), start);
            for token in &self.tokens[first..self.index] {
                text.extend([if token.start == end { "" } else { " " }, &self.sql[token.start..token.end]]);
                end = token.end;
            }
            return Ok(Sourced { node, text });
        }
        Ok(Sourced { node, text: text.to_owned() })
    }

    /// Every recursive rule runs inside this.
    fn nested<T>(&mut self, rule: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let outer = std::mem::replace(&mut self.deepest, self.depth);
        self.depth += 1;
        self.deepen()?;
        let result = rule(self);
        self.depth -= 1;
        self.deepest = self.deepest.max(outer);
        result
    }

    /// Accounts for a new node above all that the current rule has read, as in a chain of operators.
    fn deepen(&mut self) -> Result<()> {
        self.deepest += 1;
        if self.deepest > MAX_DEPTH {
            let message =
                error!(STATEMENT_TOO_COMPLEX, "statement is nested more than {MAX_DEPTH} levels deep");
            return Err(message
                .hint("Long chains of operators, joins and set operations count too.")
                .at(self.offset()));
        }
        Ok(())
    }

    fn unexpected(&self) -> Error {
        let Token { kind, start, end } = self.token_at(0);
        match kind {
            Kind::End => error!(SYNTAX_ERROR, "syntax error at end of input"),
            _ => error!(SYNTAX_ERROR, "syntax error at or near \"{}\"", &self.sql[start..end]),
        }
        .at(start)
    }

    fn unsupported(&self, feature: impl Display) -> Error {
        Error::unsupported(feature).at(self.offset())
    }

    /// Refuses these clauses, each under its own words.
    fn refuse(&self, phrases: &[&str]) -> Result<()> {
        match phrases.iter().find(|phrase| self.at(phrase)) {
            Some(phrase) => Err(self.unsupported(phrase.trim_end_matches(" (").to_uppercase())),
            None => Ok(()),
        }
    }

    fn is_label(&self) -> bool {
        matches!(self.kind(), Kind::Word | Kind::QuotedName)
    }

    /// Whether a table or column could have the next token as its name.
    fn is_name(&self) -> bool {
        self.is_label() && matches!(self.reservation(), Reservation::Free | Reservation::ColumnName)
    }

    fn reservation(&self) -> Reservation {
        match self.dialect {
            Dialect::Postgres => Reservation::of(self.peek()),
            Dialect::Mysql(_) if mysql::is_reserved(self.peek()) => Reservation::Reserved,
            Dialect::Mysql(_) => Reservation::Free,
        }
    }

    /// A name in a place where no word is reserved.
    pub fn label(&mut self) -> Result<Name> {
        let (offset, lower) = (self.offset(), self.peek());
        let mut text = match self.kind() {
            Kind::Word if self.dialect.is_mysql() => self.sql[offset..][..lower.len()].to_owned(),
            Kind::Word => lower.to_owned(),
            Kind::QuotedName => {
                literal::quoted_name(&self.sql[offset..][..lower.len()]).map_err(|e| e.at(offset))?
            }
            _ => return Err(self.unexpected()),
        };
        self.advance();
        if !self.dialect.is_mysql() {
            text.truncate(text.floor_char_boundary(MAX_NAME_BYTES));
        }
        Ok(Name { text, offset })
    }

    fn name(&mut self) -> Result<Name> {
        if self.is_name() { self.label() } else { Err(self.unexpected()) }
    }

    fn names(&mut self) -> Result<Vec<Name>> {
        self.parenthesized_list(Self::name)
    }

    fn optional_names(&mut self) -> Result<Vec<Name>> {
        if self.at("(") { self.names() } else { Ok(Vec::new()) }
    }

    fn dotted_from(&mut self, first: Name) -> Result<Vec<Name>> {
        let mut parts = vec![first];
        while self.peek() == "." && self.peek_at(1) != "*" {
            self.advance();
            parts.push(self.label()?);
        }
        Ok(parts)
    }

    pub fn object_name_from(&mut self, first: Name) -> Result<ObjectName> {
        let name = to_object_name(self.dotted_from(first)?)?;
        match name {
            ObjectName { database: Some(_), .. } if self.dialect.is_mysql() => Err(self.unexpected()),
            // A MySQL database is the `public` schema of the database of that name.
            ObjectName { schema: Some(_), .. } if self.dialect.is_mysql() => {
                Ok(ObjectName { database: name.schema, schema: Some("public".to_owned()), ..name })
            }
            _ => Ok(name),
        }
    }

    fn object_name(&mut self) -> Result<ObjectName> {
        let first = self.name()?;
        self.object_name_from(first)
    }

    /// A table's name, with ONLY or `*`.
    fn relation(&mut self) -> Result<ObjectName> {
        if self.dialect.is_mysql() {
            return self.object_name();
        }
        let only = self.eat("only");
        let name =
            if only && self.at("(") { self.parenthesized(Self::object_name) } else { self.object_name() }?;
        self.eat("*");
        Ok(ObjectName { only, ..name })
    }

    fn string(&mut self) -> Result<String> {
        let offset = self.offset();
        if self.kind() != Kind::String || self.peek().starts_with(['b', 'x']) {
            return Err(self.unexpected());
        }
        let text = literal::string(self.advance(), self.dialect).map_err(|error| error.at(offset))?;
        Ok(text.into_owned())
    }

    fn signed_number(&mut self) -> Result<String> {
        let sign = self.choose(&[("-", "-"), ("+", "")]).unwrap_or("");
        match self.kind() {
            Kind::Integer | Kind::Decimal => Ok(format!("{sign}{}", literal::number(self.advance())?)),
            _ => Err(self.unexpected()),
        }
    }

    fn is_value(&self) -> bool {
        matches!(self.kind(), Kind::Word | Kind::QuotedName | Kind::String | Kind::Integer | Kind::Decimal)
            || matches!(self.peek(), "-" | "+")
    }

    /// The value of a setting or option: a word, string or number.
    fn value(&mut self) -> Result<String> {
        match self.kind() {
            Kind::Word | Kind::QuotedName => Ok(self.label()?.text),
            Kind::String => self.string(),
            _ => self.signed_number(),
        }
    }

    /// A name whose parts stay together, as in `app.user_id`.
    fn setting_name(&mut self) -> Result<Name> {
        let first = self.label()?;
        let (offset, text) = (first.offset, join_names(&self.dotted_from(first)?));
        Ok(Name { text: if self.dialect.is_mysql() { text.to_lowercase() } else { text }, offset })
    }

    /// `name [[=] value]`
    fn option(&mut self) -> Result<NamedOption> {
        let name = self.setting_name()?;
        let value = if self.eat("=") || self.is_value() {
            OptionValue::Text(self.value()?)
        } else if self.eat("*") {
            OptionValue::Star
        } else if self.at("(") {
            OptionValue::List(self.names()?)
        } else {
            OptionValue::Absent
        };
        Ok(NamedOption { name, value })
    }

    fn options(&mut self) -> Result<Vec<NamedOption>> {
        self.parenthesized_list(Self::option)
    }

    /// Whether dependents go too.
    fn cascade(&mut self) -> bool {
        self.choose(&[("cascade", true), ("restrict", false)]).unwrap_or(false)
    }
}

fn join_names(parts: &[Name]) -> String {
    parts.iter().map(|part| part.text.as_str()).collect::<Vec<_>>().join(".")
}

fn too_many_names(parts: &[Name]) -> Error {
    error!(SYNTAX_ERROR, "improper qualified name (too many dotted names): {}", join_names(parts))
        .at(parts[0].offset)
}

/// Takes at least one part.
fn to_object_name(parts: Vec<Name>) -> Result<ObjectName> {
    if parts.len() > 3 {
        return Err(too_many_names(&parts));
    }
    let offset = parts[0].offset;
    let mut texts = parts.into_iter().rev().map(|part| part.text);
    Ok(ObjectName {
        name: texts.next().unwrap_or_default(),
        schema: texts.next(),
        database: texts.next(),
        only: false,
        offset,
    })
}
