//! Reads a path by precedence climbing. A predicate is parsed as a term, and told apart afterwards.

use super::lexer::{Token, syntax_error, tokens};
use super::{JsonPath, LAST_LEVEL, Predicate, Step, Term};
use crate::{Decimal, Error, Result, bail, json};

/// Operators and steps count, as well as parentheses.
const MAX_DEPTH: usize = 1000;

/// Each with the most arguments that it takes.
const METHODS: [(&str, usize); 19] = [
    ("abs", 0),
    ("bigint", 0),
    ("boolean", 0),
    ("ceiling", 0),
    ("date", 0),
    ("datetime", 0),
    ("decimal", 2),
    ("double", 0),
    ("floor", 0),
    ("integer", 0),
    ("keyvalue", 0),
    ("number", 0),
    ("size", 0),
    ("string", 0),
    ("time", 1),
    ("time_tz", 1),
    ("timestamp", 1),
    ("timestamp_tz", 1),
    ("type", 0),
];

pub(super) const SIGN_PRIORITY: u8 = 5;

pub(super) fn priority(operator: &str) -> Option<u8> {
    Some(match operator {
        "||" => 0,
        "&&" => 1,
        "==" | "!=" | "<>" | "<" | "<=" | ">" | ">=" | "starts" | "like_regex" => 2,
        "+" | "-" => 3,
        "*" | "/" | "%" => 4,
        _ => return None,
    })
}

struct Parser {
    /// The next one is last.
    tokens: Vec<Token>,
    depth: usize,
    deepest: usize,
    in_filter: bool,
    in_subscript: bool,
}

pub fn parse(text: &str) -> Result<JsonPath> {
    let mut tokens = tokens(text)?;
    if tokens.is_empty() {
        bail!(INVALID_TEXT, "invalid input syntax for type jsonpath: \"{text}\"");
    }
    tokens.reverse();
    let mut parser = Parser { tokens, depth: 0, deepest: 0, in_filter: false, in_subscript: false };
    let is_strict = !parser.eat("lax") && parser.eat("strict");
    let term = parser.term(0)?;
    if parser.tokens.is_empty() { Ok(JsonPath { is_strict, term }) } else { Err(parser.unexpected()) }
}

fn wrap(predicate: Predicate) -> Term {
    Term::Predicate(Box::new(predicate))
}

impl Parser {
    fn at(&self, text: &str) -> bool {
        match self.tokens.last() {
            Some(Token::Symbol(symbol)) => *symbol == text,
            Some(Token::Word(word)) => word.eq_ignore_ascii_case(text),
            _ => false,
        }
    }

    fn eat(&mut self, text: &str) -> bool {
        self.at(text) && self.tokens.pop().is_some()
    }

    fn expect(&mut self, text: &str) -> Result<()> {
        if self.eat(text) { Ok(()) } else { Err(self.unexpected()) }
    }

    fn unexpected(&self) -> Error {
        syntax_error(&match self.tokens.last() {
            None => "at end".to_owned(),
            Some(Token::Symbol(text)) => format!("at or near \"{text}\""),
            Some(Token::Word(text) | Token::String(text) | Token::Variable(text)) => {
                format!("at or near \"{text}\"")
            }
            Some(Token::Number { value, .. }) => format!("at or near \"{value}\""),
        })
    }

    /// Takes the next token if `read` can use it.
    fn take<T>(&mut self, read: impl FnOnce(&Token) -> Option<T>) -> Result<T> {
        let value = self.tokens.last().and_then(read).ok_or_else(|| self.unexpected())?;
        self.tokens.pop();
        Ok(value)
    }

    fn string(&mut self) -> Result<String> {
        self.take(|token| if let Token::String(text) = token { Some(text.clone()) } else { None })
    }

    fn whole_number(&mut self) -> Result<i64> {
        self.take(
            |token| if let Token::Number { value, is_whole: true } = token { value.to_i64() } else { None },
        )
    }

    /// Accounts for a new node above all that the current term has read.
    fn deepen(&mut self) -> Result<()> {
        self.deepest += 1;
        if self.deepest > MAX_DEPTH {
            bail!(STATEMENT_TOO_COMPLEX, "jsonpath is nested more than {MAX_DEPTH} levels deep");
        }
        Ok(())
    }

    fn as_predicate(&self, term: Term) -> Result<Predicate> {
        if let Term::Predicate(predicate) = term { Ok(*predicate) } else { Err(self.unexpected()) }
    }

    fn as_value(&self, term: Term) -> Result<Term> {
        if matches!(term, Term::Predicate(_)) { Err(self.unexpected()) } else { Ok(term) }
    }

    fn value(&mut self, least: u8) -> Result<Term> {
        self.term(least).and_then(|term| self.as_value(term))
    }

    fn parenthesized(&mut self) -> Result<Term> {
        self.expect("(")?;
        let inner = self.term(0)?;
        self.expect(")").map(|()| inner)
    }

    /// Stops at an operator whose priority is below `least`.
    fn term(&mut self, least: u8) -> Result<Term> {
        let outer = std::mem::replace(&mut self.deepest, self.depth);
        self.depth += 1;
        self.deepen()?;
        let mut left = self.prefixed()?;
        loop {
            let operator = match self.tokens.last() {
                Some(Token::Symbol(symbol)) => symbol,
                _ => ["starts", "like_regex"].into_iter().find(|word| self.at(word)).unwrap_or(""),
            };
            let Some(own) = priority(operator).filter(|own| *own >= least) else { break };
            self.tokens.pop();
            left = self.infix(left, operator, own + 1)?;
            self.deepen()?;
        }
        self.depth -= 1;
        self.deepest = self.deepest.max(outer);
        Ok(left)
    }

    fn infix(&mut self, left: Term, operator: &'static str, least: u8) -> Result<Term> {
        if matches!(operator, "&&" | "||") {
            let right = self.term(least)?;
            let pair = Box::new([self.as_predicate(left)?, self.as_predicate(right)?]);
            return Ok(wrap(if operator == "&&" { Predicate::And(pair) } else { Predicate::Or(pair) }));
        }
        let left = self.as_value(left)?;
        Ok(match operator {
            "+" | "-" | "*" | "/" | "%" => Term::Arithmetic(operator, Box::new([left, self.value(least)?])),
            "starts" => {
                self.expect("with")?;
                let is_plain = matches!(self.tokens.last(), Some(Token::String(_) | Token::Variable(_)));
                let start = if is_plain { self.primary() } else { Err(self.unexpected()) }?;
                wrap(Predicate::StartsWith([left, start]))
            }
            "like_regex" => wrap(Predicate::LikeRegex {
                input: left,
                pattern: self.string()?,
                flags: self.regex_flags()?,
            }),
            _ => wrap(Predicate::Compare(
                if operator == "<>" { "!=" } else { operator },
                [left, self.value(least)?],
            )),
        })
    }

    fn regex_flags(&mut self) -> Result<String> {
        const FLAGS: &str = "ismxq";
        let written = if self.eat("flag") { self.string()? } else { String::new() };
        if let Some(flag) = written.chars().find(|flag| !FLAGS.contains(*flag)) {
            bail!(SYNTAX_ERROR, "unrecognized flag character \"{flag}\" in LIKE_REGEX predicate");
        }
        if written.contains('x') && !written.contains('q') {
            return Err(Error::unsupported("the XQuery flag \"x\""));
        }
        Ok(FLAGS.chars().filter(|flag| written.contains(*flag)).collect())
    }

    fn prefixed(&mut self) -> Result<Term> {
        if let Some(sign) = ["+", "-"].into_iter().find(|sign| self.eat(sign)) {
            return Ok(match self.value(SIGN_PRIORITY)? {
                Term::Literal(text) if let Ok(number) = Decimal::parse(&text) => {
                    Term::Literal(if sign == "-" { number.neg() } else { number }.to_string())
                }
                operand => Term::Signed(sign, Box::new(operand)),
            });
        }
        let is_negated = self.eat("!");
        let is_delimited = self.eat("exists");
        if is_negated || is_delimited {
            let inner = self.parenthesized()?;
            let inner = if is_delimited {
                Predicate::Exists(self.as_value(inner)?)
            } else {
                self.as_predicate(inner)?
            };
            return Ok(wrap(if is_negated { Predicate::Not(Box::new(inner)) } else { inner }));
        }
        let (start, mut steps) = match if self.at("(") { self.parenthesized() } else { self.primary() }? {
            Term::Predicate(inner) if self.eat("is") => {
                return self.expect("unknown").map(|()| wrap(Predicate::IsUnknown(inner)));
            }
            Term::Path(start, steps) => (*start, steps),
            start => (start, Vec::new()),
        };
        while let Some(step) = self.step()? {
            steps.push(step);
            self.deepen()?;
        }
        Ok(if steps.is_empty() { start } else { Term::Path(Box::new(start), steps) })
    }

    fn primary(&mut self) -> Result<Term> {
        let term = self.take(|token| {
            Some(match token {
                Token::Symbol("$") => Term::Root,
                Token::Symbol("@") => Term::Current,
                Token::Word(word) if word.eq_ignore_ascii_case("last") => Term::Last,
                Token::Word(word) if matches!(&**word, "true" | "false" | "null") => {
                    Term::Literal(word.clone())
                }
                Token::String(text) => Term::Literal(json::quote(text)),
                Token::Variable(name) => Term::Variable(name.clone()),
                Token::Number { value, .. } => Term::Literal(value.to_string()),
                _ => return None,
            })
        })?;
        match term {
            Term::Current if !self.in_filter => bail!(SYNTAX_ERROR, "@ is not allowed in root expressions"),
            Term::Last if !self.in_subscript => {
                bail!(SYNTAX_ERROR, "LAST is allowed only in array subscripts")
            }
            term => Ok(term),
        }
    }

    fn step(&mut self) -> Result<Option<Step>> {
        Ok(Some(if self.eat("?") {
            let outer = std::mem::replace(&mut self.in_filter, true);
            let condition = self.parenthesized()?;
            self.in_filter = outer;
            Step::Filter(self.as_predicate(condition)?)
        } else if self.eat("[") {
            let step = if self.eat("*") { Step::AnyElement } else { self.subscripts()? };
            self.expect("]").map(|()| step)?
        } else if self.eat(".") {
            self.dotted()?
        } else {
            return Ok(None);
        }))
    }

    fn subscripts(&mut self) -> Result<Step> {
        let (outer, mut all) = (std::mem::replace(&mut self.in_subscript, true), Vec::new());
        while all.is_empty() || self.eat(",") {
            all.push((self.value(0)?, self.eat("to").then(|| self.value(0)).transpose()?));
        }
        self.in_subscript = outer;
        Ok(Step::Elements(all))
    }

    fn dotted(&mut self) -> Result<Step> {
        if self.eat("*") {
            return Ok(Step::AnyKey);
        }
        if self.eat("**") {
            if !self.eat("{") {
                return Ok(Step::Descendants(0, LAST_LEVEL));
            }
            let first = self.level()?;
            let last = if self.eat("to") { self.level()? } else { first };
            return self.expect("}").map(|()| Step::Descendants(first, last));
        }
        let method = METHODS.into_iter().find(|(name, _)| self.at(name));
        let key = self.take(|token| {
            if let Token::Word(key) | Token::String(key) = token { Some(key.clone()) } else { None }
        })?;
        let Some((name, most)) = method.filter(|_| self.eat("(")) else { return Ok(Step::Key(key)) };
        if name == "datetime" && !self.at(")") {
            let template = self.string()?;
            return self.expect(")").map(|()| Step::Datetime(template));
        }
        let mut arguments = Vec::new();
        while arguments.len() < most && if arguments.is_empty() { !self.at(")") } else { self.eat(",") } {
            let is_negative = name == "decimal" && !self.eat("+") && self.eat("-");
            arguments.push(self.whole_number()? * if is_negative { -1 } else { 1 });
        }
        self.expect(")").map(|()| Step::Method(name, arguments))
    }

    fn level(&mut self) -> Result<u32> {
        if self.eat("last") {
            return Ok(LAST_LEVEL);
        }
        let level =
            i32::try_from(self.whole_number()?).map_err(|_| Error::out_of_range(crate::Type::Int4))?;
        Ok(level as u32)
    }
}
