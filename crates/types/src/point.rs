//! A point on a plane.

use crate::text::{self, invalid_syntax, parse_float, trim_space};
use crate::{Result, SqlState, Style, Type, Value};

#[derive(Clone, Copy, Debug)]
pub struct Point(pub f64, pub f64);

impl Point {
    pub fn of(value: &Value) -> Self {
        let parts = value.as_bytes().as_chunks().0;
        Self(f64::from_be_bytes(parts[0]), f64::from_be_bytes(parts[1]))
    }

    pub fn to_value(self) -> Value {
        Value::Bytes([self.0, self.1].map(f64::to_be_bytes).as_flattened().into())
    }

    pub(crate) fn parse(text: &str) -> Result<Self> {
        let body = trim_space(text);
        let inner = body.strip_prefix('(').and_then(|rest| rest.strip_suffix(')')).unwrap_or(body);
        let (x, y) = inner.split_once(',').ok_or_else(|| invalid_syntax(Type::Point, text))?;
        let number = |part| {
            parse_float(part, Type::Float8).map_err(|error| {
                if error.state == SqlState::INVALID_TEXT { invalid_syntax(Type::Point, text) } else { error }
            })
        };
        Ok(Self(number(x)?, number(y)?))
    }

    pub(crate) fn write(self, style: &Style, out: &mut Vec<u8>) {
        for (mark, number) in [(b'(', self.0), (b',', self.1)] {
            out.push(mark);
            text::format(&Value::Float(number), Type::Float8, style, out);
        }
        out.push(b')');
    }
}
