//! Evaluates an expression of one column once for each word that the column can have.
//!
//! That makes any function of a dictionary's strings, a date or a small number a single lookup. An
//! entry that raised an error keeps it, and raises it only if a row has that word.

use std::sync::Arc;
use std::time::{Duration, Instant};

use twill_columnstore::Bounds;
use twill_plan::{Expr, ExprKind, Frame};
use twill_types::{Error, Result, Type, Value};

use super::{Kind, Node};
use crate::shape::{Form, Shape};
use crate::simd;
use crate::vector::Vector;
use crate::workers::Workers;

/// Words that no row has may be costly, as in `repeat(text, n)`. A table that takes longer is given up.
const TIME_LIMIT: Duration = Duration::from_millis(25);

pub struct Table {
    domain: Bounds,
    /// An entry for each word of the domain, and then one for NULL.
    results: Vector,
    /// Empty, or as long as `results`.
    errors: Vec<Option<Error>>,
}

impl Table {
    pub(super) fn can_fail(&self) -> bool {
        !self.errors.is_empty()
    }

    pub(super) fn look_up(&self, input: &Vector) -> Result<Vector> {
        let (min, null_place) = (self.domain.min, self.results.len() as u32 - 1);
        let mut places = simd::map(&input.words, move |word| word.wrapping_sub(min) as u32);
        if let Some(nulls) = &input.nulls {
            simd::update(&mut places, nulls, move |place, is_null| if is_null { null_place } else { place });
        }
        if self.can_fail()
            && let Some(error) = places.iter().find_map(|&place| self.errors[place as usize].as_ref())
        {
            return Err(error.clone());
        }
        Ok(self.results.gather(&places))
    }

    /// For a condition that NULL does not meet and that cannot fail, the words that meet it.
    pub fn passing_words(&self) -> Option<Vec<i64>> {
        let passes = |place: usize| !self.results.is_null(place) && self.results.words[place] != 0;
        let null_place = self.results.len() - 1;
        let words =
            (0..null_place).filter(|&place| passes(place)).map(|place| self.domain.min + place as i64);
        (!self.can_fail() && !passes(null_place)).then(|| words.collect())
    }
}

fn domain_values(shape: &Shape) -> impl Iterator<Item = Value> {
    (shape.bounds.min..=shape.bounds.max).map(|word| shape.form.value(word))
}

/// `expr` has no operands but constants and `input`, which is a column.
pub(super) fn tabulate(expr: &Expr, input: Node, workers: Workers) -> Option<Node> {
    let mut scalar = expr.clone();
    scalar.rewrite(&mut |expr| {
        if let ExprKind::Column(id) = &mut expr.kind {
            *id = 0;
        }
    });
    let (mut frame, start) = (Frame { columns: vec![Value::Null], params: Vec::new() }, Instant::now());
    let (mut results, mut errors) = (Vec::new(), Vec::new());
    for value in domain_values(&input.shape).chain(input.shape.nullable.then_some(Value::Null)) {
        frame.columns[0] = value;
        results.push(scalar.eval(&mut frame, &workers.context()).unwrap_or_else(|error| {
            errors.resize(results.len(), None);
            errors.push(Some(error));
            Value::Null
        }));
        if results.len() % 32 == 0 && start.elapsed() > TIME_LIMIT {
            return None;
        }
    }
    // The entry for NULL is never read if there is none, so it need not make the result nullable.
    if !input.shape.nullable {
        let unread = if expr.ty == Type::Bool { Some(Value::Bool(false)) } else { results.last().cloned() };
        results.push(unread.unwrap_or_default());
    }
    if !errors.is_empty() {
        errors.resize(results.len(), None);
    }
    let (results, shape) = Vector::of_values(results, expr.ty);
    let table = Table { domain: input.shape.bounds, results, errors };
    Some(Node::new(Kind::Lookup(Box::new(input), Arc::new(table)), shape))
}

/// Codes of one dictionary as those of another, which has all of its strings.
pub(super) fn recode(input: Node, shape: Shape) -> Node {
    let results = Vector::from_values(domain_values(&input.shape).collect(), &shape.form);
    lookup(input, results, shape)
}

impl Node {
    /// Codes as integers that are in the order of their strings.
    #[must_use]
    pub fn ranked(self) -> Self {
        let mut order: Vec<_> = domain_values(&self.shape).zip(0..).collect();
        order.sort_unstable();
        let mut ranks = vec![0; order.len()];
        order.iter().zip(0..).for_each(|((_, place), rank)| ranks[*place] = rank);
        let shape = Shape::new(Form::Int, Bounds::new(0, order.len() as i64 - 1), self.shape.nullable);
        lookup(self, Vector::new(ranks, None), shape)
    }
}

/// NULL gives NULL.
fn lookup(input: Node, mut results: Vector, shape: Shape) -> Node {
    let domain = input.shape.bounds;
    results.append(&if shape.nullable { Vector::all_null(1) } else { Vector::new(vec![0], None) });
    Node::new(Kind::Lookup(Box::new(input), Arc::new(Table { domain, results, errors: Vec::new() })), shape)
}
