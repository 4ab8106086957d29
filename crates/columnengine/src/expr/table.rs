//! Evaluates an expression once for each word that its input can have.
//!
//! That makes any function of a dictionary's strings, a date or a small number a single lookup. An
//! entry that raised an error keeps it, and raises it only if a row has that word.

use std::sync::Arc;
use std::time::{Duration, Instant};

use twill_columnstore::Bounds;
use twill_plan::{Expr, ExprKind, Frame};
use twill_types::datetime::{MICROS_PER_DAY, Unit};
use twill_types::{Error, Result, Type, Value};

use super::kernel::Rounding;
use super::{Kernel, Kind, Node};
use crate::key::KeyCodec;
use crate::shape::{Form, Shape};
use crate::simd;
use crate::vector::Vector;
use crate::workers::Workers;

/// Words that no row has may be costly, as in `repeat(text, n)`. A table that takes longer is given up.
const TIME_LIMIT: Duration = Duration::from_millis(100);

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

/// `expr` has no operands but constants and `columns`. Several columns are packed into one word.
pub(super) fn tabulate(expr: &Expr, mut columns: Vec<Node>, workers: Workers) -> Option<Node> {
    let mut scalar = expr.clone();
    scalar.rewrite(&mut |expr| {
        if let ExprKind::Column(id) = &mut expr.kind {
            *id = columns.iter().position(|column| column.as_column() == Some(*id)).expect("it is an input");
        }
    });
    if let [column] = &columns[..] {
        let values = domain_values(&column.shape).collect();
        return tabulate_values(&scalar, columns.remove(0), &[values], workers);
    }
    let with_null =
        |shape: &Shape| domain_values(shape).chain(shape.nullable.then_some(Value::Null)).collect();
    let digits: Vec<Vec<_>> = columns.iter().map(|column| with_null(&column.shape)).collect();
    let codec = KeyCodec::new(columns.iter().map(|column| column.shape.clone()));
    let words = Bounds::new(0, digits.iter().map(Vec::len).product::<usize>() as i64 - 1);
    let mut packed = Node::kernel(Kernel::Pack(Arc::new(codec)), columns, Form::Int, words);
    packed.shape.nullable = false;
    tabulate_values(&scalar, packed, &digits, workers)
}

/// A call such as `date_trunc('month', t)` or `t::date` depends only on the day, hour or minute that its
/// timestamp falls in, and there are far fewer of those than rows.
pub(super) fn tabulate_by_period(
    expr: &Expr,
    inputs: &[Node],
    most_entries: u128,
    workers: Workers,
) -> Option<Node> {
    let period = match (&expr.kind, expr.children()) {
        (ExprKind::Cast { .. }, _) if expr.ty == Type::Date => MICROS_PER_DAY,
        (ExprKind::Call(function, _), [unit, _])
            if matches!(function.signature.name, "extract" | "date_part" | "date_trunc") =>
        {
            let Value::Text(name) = unit.as_constant()? else { return None };
            match Unit::from_name(name) {
                Some(unit @ (Unit::Minute | Unit::Hour)) => unit.length().2,
                Some(unit) if unit >= Unit::Day => MICROS_PER_DAY,
                _ if matches!(name.as_str(), "dow" | "isodow" | "doy" | "isoyear") => MICROS_PER_DAY,
                _ => return None,
            }
        }
        _ => return None,
    };
    let (input, ty) = (inputs.last()?, expr.children().last()?.ty);
    let is_utc = workers.environment.style.zone.to_fixed_offset().is_ok_and(|offset| offset.seconds() == 0)
        || workers.environment.style.zone.iana_name() == Some("UTC");
    let Bounds { min, max } = input.shape.bounds;
    let periods = Bounds::new(min.div_euclid(period), max.div_euclid(period));
    let is_finite = min > i64::MIN && max < i64::MAX;
    if !(ty.base() == Type::TIMESTAMP || ty.base() == Type::TIMESTAMPTZ && is_utc)
        || !is_finite
        || periods.size() > most_entries
    {
        return None;
    }
    let mut scalar = expr.clone();
    *scalar.children_mut().last_mut()? = Expr::column(0, ty);
    let starts = (periods.min..=periods.max).map(|number| Value::Int(number * period)).collect();
    let number = input.divided(period, Rounding::Down, Form::Int);
    tabulate_values(&scalar, number, &[starts], workers)
}

/// A word's place in the input's bounds is a number with a digit for each column, which picks its value.
fn tabulate_values(scalar: &Expr, input: Node, digits: &[Vec<Value>], workers: Workers) -> Option<Node> {
    let (mut frame, start) =
        (Frame { columns: vec![Value::Null; digits.len()], params: Vec::new() }, Instant::now());
    let size = input.shape.bounds.size() as usize;
    let (mut results, mut errors) = (Vec::new(), Vec::new());
    for place in 0..size + usize::from(input.shape.nullable) {
        let mut rest = place;
        for (column, values) in frame.columns.iter_mut().zip(digits).rev() {
            *column = if place == size { Value::Null } else { values[rest % values.len()].clone() };
            rest /= values.len().max(1);
        }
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
        let unread = if scalar.ty == Type::Bool { Some(Value::Bool(false)) } else { results.last().cloned() };
        results.push(unread.unwrap_or_default());
    }
    if !errors.is_empty() {
        errors.resize(results.len(), None);
    }
    let (results, shape) = Vector::of_values(results, scalar.ty);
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
