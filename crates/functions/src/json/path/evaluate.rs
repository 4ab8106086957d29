//! Follows a path depth first, and pushes each item that it reaches to a sink, which may stop it.

use std::cell::Cell;

use twill_types::json::{Kind, Node};
use twill_types::json_path::{LAST_LEVEL, Step, Term};
use twill_types::{Decimal, Error, Result, bail, check_size, error};

use super::Query;
use super::moment::Moment;

#[derive(Clone, Copy)]
pub enum Item<'a> {
    Json(Node<'a>),
    Moment(Moment),
}

/// An item that outlives its turn in a sink.
pub enum Kept {
    Json(String),
    Moment(Moment),
}

impl<'a> Item<'a> {
    pub fn of_kind(self, kind: Kind) -> Option<Node<'a>> {
        if let Self::Json(node) = self { (node.kind() == kind).then_some(node) } else { None }
    }

    pub fn number(self) -> Option<Decimal> {
        Decimal::parse(self.of_kind(Kind::Number)?.0).ok()
    }
}

impl Kept {
    pub fn item(&self) -> Item<'_> {
        match self {
            Self::Json(text) => Item::Json(Node(text)),
            Self::Moment(moment) => Item::Moment(*moment),
        }
    }

    pub fn into_json(self) -> String {
        match self {
            Self::Json(text) => text,
            Self::Moment(moment) => moment.to_json(),
        }
    }
}

/// Returns whether it wants more, as does everything that feeds it.
pub type Sink<'s> = &'s mut dyn FnMut(Item) -> Result<bool>;

#[derive(Clone, Copy)]
pub struct Scope<'a> {
    /// What `@` and `last` stand for.
    current: Item<'a>,
    last: i64,
    /// A missing key or element gives nothing. That is so in lax mode, and after `.**`.
    is_lenient: bool,
}

pub struct Evaluator<'a> {
    pub query: &'a Query<'a>,
    pub is_strict: bool,
    steps_taken: Cell<usize>,
}

fn each<'a>(nodes: impl IntoIterator<Item = Node<'a>>, sink: Sink) -> Result<bool> {
    for node in nodes {
        if !sink(Item::Json(node))? {
            return Ok(false);
        }
    }
    Ok(true)
}

fn give(json: impl ToString, sink: Sink) -> Result<bool> {
    sink(Item::Json(Node(&json.to_string())))
}

fn children(node: Node<'_>) -> impl Iterator<Item = Node<'_>> {
    node.elements().chain(node.members().map(|(_, value)| value))
}

impl<'a> Evaluator<'a> {
    pub fn new(query: &'a Query<'a>, is_strict: bool) -> Self {
        Self { query, is_strict, steps_taken: Cell::new(0) }
    }

    pub fn scope(&self) -> Scope<'a> {
        Scope { current: Item::Json(self.query.target), last: 0, is_lenient: !self.is_strict }
    }

    pub fn poll(&self) -> Result<()> {
        self.steps_taken.set(self.steps_taken.get() + 1);
        self.query.context.check_interrupt()
    }

    /// Strict mode goes on to the end, since any later error counts.
    pub fn exists(&self, term: &Term, scope: Scope) -> Result<bool> {
        if let (Term::Signed(_, operand), false) = (term, self.is_strict) {
            return Ok(self.operands(operand, scope)?.iter().any(|own| own.item().number().is_some()));
        }
        let mut found = false;
        self.term(term, scope, &mut |_| {
            found = true;
            Ok(self.is_strict)
        })?;
        Ok(found)
    }

    pub fn collect(&self, term: &Term, scope: Scope, unwraps: bool, out: &mut Vec<Kept>) -> Result<()> {
        let mut bytes = 0;
        let mut keep = |item: Item| {
            out.push(match item {
                Item::Json(node) => {
                    bytes += node.0.len() + size_of::<Kept>();
                    Kept::Json(node.0.to_owned())
                }
                Item::Moment(moment) => Kept::Moment(moment),
            });
            check_size(bytes).map(|_| true)
        };
        self.term(term, scope, &mut |item| if unwraps { self.unwrapped(item, &mut keep) } else { keep(item) })
            .map(drop)
    }

    pub fn operands(&self, term: &Term, scope: Scope) -> Result<Vec<Kept>> {
        let mut all = Vec::new();
        self.collect(term, scope, true, &mut all).map(|()| all)
    }

    /// In lax mode an array stands for its elements, one level deep.
    fn unwrapped(&self, item: Item, sink: Sink) -> Result<bool> {
        match item.of_kind(Kind::Array) {
            Some(array) if !self.is_strict => each(array.elements(), sink),
            _ => sink(item),
        }
    }

    fn term(&self, term: &Term, scope: Scope, sink: Sink) -> Result<bool> {
        match term {
            Term::Literal(text) => sink(Item::Json(Node(text))),
            Term::Root => sink(Item::Json(self.query.target)),
            Term::Current => sink(scope.current),
            Term::Last => give(scope.last, sink),
            Term::Variable(name)
                if let Some((_, own)) = self.query.passed.iter().find(|(own, _)| own == name) =>
            {
                sink(own.item())
            }
            Term::Variable(name) => match self.query.variables.member(name) {
                Some(value) => sink(Item::Json(value)),
                None => bail!(UNDEFINED_OBJECT, "could not find jsonpath variable \"{name}\""),
            },
            Term::Path(start, steps) => {
                self.term(start, scope, &mut |item| self.follow(item, steps, scope, sink))
            }
            Term::Signed(sign, operand) => {
                for own in self.operands(operand, scope)? {
                    let Some(number) = own.item().number() else {
                        bail!(
                            JSON_NUMBER_NOT_FOUND,
                            "operand of unary jsonpath operator {sign} is not a numeric value"
                        )
                    };
                    if !give(if *sign == "-" { number.neg() } else { number }, sink)? {
                        return Ok(false);
                    }
                }
                Ok(true)
            }
            Term::Arithmetic(operator, pair) => give(self.arithmetic(operator, pair, scope)?, sink),
            Term::Predicate(predicate) => match self.test(predicate, scope)? {
                Some(truth) => give(truth, sink),
                None => give("null", sink),
            },
        }
    }

    fn arithmetic(&self, operator: &str, [left, right]: &[Term; 2], scope: Scope) -> Result<Decimal> {
        let single = |side: &str, items: Vec<Kept>| {
            only_number(&items).ok_or_else(|| {
                error!(
                    SINGLETON_JSON_ITEM_REQUIRED,
                    "{side} operand of jsonpath operator {operator} is not a single numeric value"
                )
            })
        };
        let (left, right) = (self.operands(left, scope)?, self.operands(right, scope)?);
        let (a, b) = (single("left", left)?, single("right", right)?);
        match operator {
            "+" => a.add(&b),
            "-" => a.sub(&b),
            "*" => a.mul(&b),
            "/" => a.div(&b),
            _ => a.rem(&b),
        }
    }

    fn follow(&self, item: Item, steps: &[Step], scope: Scope, sink: Sink) -> Result<bool> {
        self.poll()?;
        let Some((step, rest)) = steps.split_first() else { return sink(item) };
        let later = Scope { is_lenient: scope.is_lenient || matches!(step, Step::Descendants(..)), ..scope };
        let next: Sink = &mut |item| self.follow(item, rest, later, sink);
        match step {
            Step::AnyElement
            | Step::Elements(_)
            | Step::Descendants(..)
            | Step::Method("size" | "type", _) => self.step(item, step, scope, next),
            _ => self.unwrapped(item, &mut |item| self.step(item, step, scope, next)),
        }
    }

    fn step(&self, item: Item, step: &Step, scope: Scope, next: Sink) -> Result<bool> {
        let missing = |error: &dyn Fn() -> Error| if scope.is_lenient { Ok(true) } else { Err(error()) };
        let (array, object) = (item.of_kind(Kind::Array), item.of_kind(Kind::Object));
        match step {
            Step::Key(key) => match object.and_then(|object| object.only_member(key)) {
                Some(value) => next(Item::Json(value)),
                None if object.is_some() => {
                    missing(&|| error!(JSON_MEMBER_NOT_FOUND, "JSON object does not contain key \"{key}\""))
                }
                None => missing(&|| {
                    error!(JSON_MEMBER_NOT_FOUND, "jsonpath member accessor can only be applied to an object")
                }),
            },
            Step::AnyKey => match object {
                Some(object) => each(children(object), next),
                None => missing(&|| {
                    error!(
                        JSON_OBJECT_NOT_FOUND,
                        "jsonpath wildcard member accessor can only be applied to an object"
                    )
                }),
            },
            Step::AnyElement | Step::Elements(_) | Step::Method("size", _)
                if array.is_none() && self.is_strict =>
            {
                missing(&|| {
                    error!(JSON_ARRAY_NOT_FOUND, "jsonpath accessor {step} can only be applied to an array")
                })
            }
            Step::AnyElement => match array {
                Some(array) => each(array.elements(), next),
                None => next(item),
            },
            Step::Elements(subscripts) => {
                let elements =
                    array.map_or_else(|| vec![item], |array| array.elements().map(Item::Json).collect());
                self.elements(&elements, subscripts, scope, next)
            }
            Step::Descendants(first, last) => self.descend(item, *first, *last, next),
            Step::Filter(condition) => match self.test(condition, Scope { current: item, ..scope })? {
                Some(true) => next(item),
                _ => Ok(true),
            },
            Step::Method("size", _) => give(array.map_or(1, |array| array.elements().count()), next),
            Step::Method("keyvalue", _) => match object {
                Some(object) => each(self.key_values(object).iter().map(|pair| Node(pair)), next),
                None => bail!(
                    JSON_OBJECT_NOT_FOUND,
                    "jsonpath item method .keyvalue() can only be applied to an object"
                ),
            },
            Step::Method(name, arguments) => next(self.method(name, arguments, item)?.item()),
            Step::Datetime(template) => next(Item::Moment(Moment::read(item, "datetime", Some(template))?)),
        }
    }

    fn elements(
        &self,
        all: &[Item],
        subscripts: &[(Term, Option<Term>)],
        scope: Scope,
        next: Sink,
    ) -> Result<bool> {
        let last = all.len() as i64 - 1;
        let place = |term: &Term| {
            let mut items = Vec::new();
            self.collect(term, Scope { last, ..scope }, false, &mut items)?;
            let whole =
                only_number(&items).and_then(|number| i32::try_from(number.trunc(0).ok()?.to_i64()?).ok());
            whole.map(i64::from).ok_or_else(|| {
                error!(INVALID_JSON_SUBSCRIPT, "jsonpath array subscript is not a single integer")
            })
        };
        for (from, to) in subscripts {
            let from = place(from)?;
            let to = to.as_ref().map_or(Ok(from), place)?;
            if !scope.is_lenient && (from < 0 || from > to || to > last) {
                bail!(INVALID_JSON_SUBSCRIPT, "jsonpath array subscript is out of bounds");
            }
            for place in from.max(0)..=to.min(last) {
                if !next(all[place as usize])? {
                    return Ok(false);
                }
            }
        }
        Ok(true)
    }

    /// `{last}` alone asks for the scalars at every level.
    fn descend(&self, item: Item, first: u32, last: u32, next: Sink) -> Result<bool> {
        if first == 0 && !next(item)? {
            return Ok(false);
        }
        let Item::Json(top) = item else { return Ok(true) };
        let mut open: Vec<_> = (last > 0).then(|| children(top)).into_iter().collect();
        while let Some(siblings) = open.last_mut() {
            let Some(node) = siblings.next() else {
                open.pop();
                continue;
            };
            let level = open.len() as u32;
            let is_wanted = level >= first || (first == LAST_LEVEL && last == LAST_LEVEL && node.is_scalar());
            if is_wanted && !next(Item::Json(node))? {
                return Ok(false);
            }
            open.extend((level < last).then(|| children(node)));
        }
        Ok(true)
    }

    /// An object's id is where its text starts in the document. One from elsewhere gets a new id beyond those.
    fn key_values(&self, object: Node) -> Vec<String> {
        let whole = self.query.target.0;
        let offset = object.0.as_ptr().addr().wrapping_sub(whole.as_ptr().addr());
        let id = if offset < whole.len() { offset } else { whole.len() + self.steps_taken.get() };
        object
            .members()
            .map(|(key, value)| format!("{{\"id\": {id}, \"key\": {}, \"value\": {}}}", key.0, value.0))
            .collect()
    }
}

fn only_number(items: &[Kept]) -> Option<Decimal> {
    if let [only] = items { only.item().number() } else { None }
}
