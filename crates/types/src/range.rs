//! Ranges, held as the two points at which they cut their element type's line.
//!
//! A cut is three items: -1 or 1 for an open end and otherwise 0, a value, and whether the cut falls just
//! after that value rather than just before. So cuts, and ranges, sort as plain lists. The empty range has none.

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

/// `None` for the empty range.
pub fn cuts(range: &Value) -> Option<(&Cut, &Cut)> {
    if let [lower, upper] = range.as_list().items.as_chunks().0 { Some((lower, upper)) } else { None }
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
    let mut read = || {
        let open = rest.next().filter(|c| "[(".contains(*c))?;
        let lower = field(&mut rest, &[',', ')', ']'])?;
        rest.next_if_eq(&',')?;
        let upper = field(&mut rest, &[',', ')', ']'])?;
        let close = rest.next().filter(|c| *c != ',')?;
        rest.next().is_none().then_some([(lower, open == '['), (upper, close == ']')])
    };
    let bounds = read().ok_or_else(|| error!(INVALID_TEXT, "malformed range literal: \"{text}\""))?;
    let [lower, upper] = bounds.map(|(text, included)| {
        text.map_or(Ok(Value::Null), |text| element(&text)).map(|value| (value, included))
    });
    kind.make(lower?, upper?)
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
