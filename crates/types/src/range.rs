//! Ranges, held as the two points at which they cut their element type's line.
//!
//! A cut is three items: -1 or 1 for an open end and otherwise 0, a value, and whether the cut falls just
//! after that value rather than just before. So cuts, and ranges, sort as plain lists. The empty range has none.
//! A multirange is the cuts of its ranges in order, so a range is also a multirange.

use std::iter::Peekable;
use std::str::Chars;

use serde::{Deserialize, Serialize};

use crate::text::{self, field, quote_from, trim_space};
use crate::{Error, Result, Style, Type, Value, bail, datetime, error};

pub type Cut = [Value; 3];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum RangeKind {
    Int4,
    Int8,
    Numeric,
    Date,
    Timestamp,
    TimestampTz,
}

impl RangeKind {
    pub const ALL: [Self; 6] =
        [Self::Int4, Self::Int8, Self::Numeric, Self::Date, Self::Timestamp, Self::TimestampTz];

    pub fn element(self) -> Type {
        [Type::Int4, Type::Int8, Type::NUMERIC, Type::Date, Type::TIMESTAMP, Type::TIMESTAMPTZ][self as usize]
    }

    /// Takes each bound, NULL for an open end, and whether it is included.
    pub fn make(self, (lower, has_lower): (Value, bool), (upper, has_upper): (Value, bool)) -> Result<Value> {
        if !lower.is_null() && lower > upper {
            bail!(DATA_EXCEPTION, "range lower bound must be less than or equal to range upper bound");
        }
        if !lower.is_null() && lower == upper && !(has_lower && has_upper) {
            return Ok(Value::record(Vec::new()));
        }
        Ok(between(&self.cut(lower, -1, !has_lower)?, &self.cut(upper, 1, has_upper)?))
    }

    /// In a type with steps, the cut after a value is the one before the next.
    fn cut(self, value: Value, open_end: i64, is_after: bool) -> Result<Cut> {
        let overflow = || Error::out_of_range(self.element());
        let next = match (self, &value) {
            (_, Value::Null) => return Ok([Value::Int(open_end), value, Value::Bool(false)]),
            _ if !is_after => None,
            (Self::Int4, &Value::Int(number)) => {
                Some((number as i32).checked_add(1).ok_or_else(overflow)?.into())
            }
            (Self::Int8, &Value::Int(number)) => Some(number.checked_add(1).ok_or_else(overflow)?),
            (Self::Date, &Value::Int(days)) if datetime::is_finite_date(days) => {
                Some(datetime::check_date(days + 1)?)
            }
            _ => None,
        };
        Ok([Value::Int(0), next.map_or(value, Value::Int), Value::Bool(is_after && next.is_none())])
    }
}

pub fn between(lower: &Cut, upper: &Cut) -> Value {
    Value::record(if lower < upper { [lower.clone(), upper.clone()].concat() } else { Vec::new() })
}

/// The outermost cuts, unless it is empty.
pub fn cuts(range: &Value) -> Option<(&Cut, &Cut)> {
    let all = parts(range);
    Some((&all.first()?[0], &all.last()?[1]))
}

/// The lower and upper cut of each range in a multirange.
pub fn parts(value: &Value) -> &[[Cut; 2]] {
    value.as_list().items.as_chunks().0.as_chunks().0
}

pub fn ranges(value: &Value) -> impl Iterator<Item = Value> {
    parts(value).iter().map(|[lower, upper]| between(lower, upper))
}

/// The multirange that covers these ranges or multiranges.
pub fn union(values: &[Value]) -> Value {
    let mut all: Vec<_> = values.iter().flat_map(parts).map(<[Cut; 2]>::each_ref).collect();
    all.sort();
    all.dedup_by(|next, kept| {
        let touches = next[0] <= kept[1];
        kept[1] = if touches { kept[1].max(next[1]) } else { kept[1] };
        touches
    });
    Value::record(all.into_iter().flatten().flatten().cloned().collect())
}

/// Whether the lower and the upper bound are included.
pub fn inclusion((lower, upper): (&Cut, &Cut)) -> [bool; 2] {
    [!lower[1].is_null() && !lower[2].is_true(), upper[2].is_true()]
}

pub(crate) fn parse(text: &str, kind: RangeKind, element: &dyn Fn(&str) -> Result<Value>) -> Result<Value> {
    if trim_space(text).eq_ignore_ascii_case("empty") {
        return Ok(Value::record(Vec::new()));
    }
    let mut rest = trim_space(text).chars().peekable();
    let bounds = read_bounds(&mut rest).filter(|_| rest.next().is_none());
    of_bounds(
        bounds.ok_or_else(|| error!(INVALID_TEXT, "malformed range literal: \"{text}\""))?,
        kind,
        element,
    )
}

pub(crate) fn parse_many(
    text: &str,
    kind: RangeKind,
    element: &dyn Fn(&str) -> Result<Value>,
) -> Result<Value> {
    let malformed = || error!(INVALID_TEXT, "malformed multirange literal: \"{text}\"");
    let inner =
        trim_space(text).strip_prefix('{').and_then(|rest| rest.strip_suffix('}')).ok_or_else(malformed)?;
    let (mut rest, mut all) = (trim_space(inner).chars().peekable(), Vec::new());
    let skip_space = |rest: &mut Peekable<Chars>| while rest.next_if(char::is_ascii_whitespace).is_some() {};
    let mut wants_more = rest.peek().is_some();
    while wants_more {
        skip_space(&mut rest);
        let word: String = std::iter::from_fn(|| rest.next_if(char::is_ascii_alphabetic)).collect();
        if !word.eq_ignore_ascii_case("empty") {
            let bounds = read_bounds(&mut rest).filter(|_| word.is_empty());
            all.push(of_bounds(bounds.ok_or_else(malformed)?, kind, element)?);
        }
        skip_space(&mut rest);
        wants_more = rest.next_if_eq(&',').is_some();
    }
    if rest.next().is_some() { Err(malformed()) } else { Ok(union(&all)) }
}

/// Each one's text unless it is open, and whether it is included.
type Bounds = [(Option<String>, bool); 2];

fn read_bounds(rest: &mut Peekable<Chars>) -> Option<Bounds> {
    let open = rest.next().filter(|c| "[(".contains(*c))?;
    let lower = field(rest, &[',', ')', ']'])?;
    rest.next_if_eq(&',')?;
    let upper = field(rest, &[',', ')', ']'])?;
    let close = rest.next().filter(|c| *c != ',')?;
    Some([(lower, open == '['), (upper, close == ']')])
}

fn of_bounds(bounds: Bounds, kind: RangeKind, element: &dyn Fn(&str) -> Result<Value>) -> Result<Value> {
    let [lower, upper] = bounds.map(|(text, included)| {
        text.map_or(Ok(Value::Null), |text| element(&text)).map(|value| (value, included))
    });
    kind.make(lower?, upper?)
}

pub(crate) fn write_many(value: &Value, kind: RangeKind, style: &Style, out: &mut Vec<u8>) {
    out.push(b'{');
    for (place, range) in ranges(value).enumerate() {
        out.extend((place > 0).then_some(b','));
        write(&range, kind, style, out);
    }
    out.push(b'}');
}

pub(crate) fn write(range: &Value, kind: RangeKind, style: &Style, out: &mut Vec<u8>) {
    let Some((lower, upper)) = cuts(range) else { return out.extend_from_slice(b"empty") };
    let [has_lower, has_upper] = inclusion((lower, upper));
    for (mark, bound) in [(if has_lower { b'[' } else { b'(' }, &lower[1]), (b',', &upper[1])] {
        out.push(mark);
        if !bound.is_null() {
            let start = out.len();
            text::format(bound, kind.element(), style, out);
            quote_from(start, b"()[],", |byte| byte, out);
        }
    }
    out.push(if has_upper { b']' } else { b')' });
}
