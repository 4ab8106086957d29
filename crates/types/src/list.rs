//! Arrays and rows as values, and how they and `jsonb` are stored.

use std::sync::Arc;

use crate::row::{decode_decimal, encode_decimal};
use crate::{Interval, Result, Value, bail};

pub const MAX_DIMENSIONS: usize = 6;
const MAX_ELEMENTS: usize = (1 << 27) - 1;

/// An array's elements with the last subscript changing fastest, or a row's fields.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct List {
    pub items: Vec<Value>,
    /// A row and an empty array have none.
    pub dimensions: Vec<Dimension>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Dimension {
    pub length: usize,
    pub lower: i32,
}

impl Dimension {
    pub fn upper(self) -> i64 {
        i64::from(self.lower) + self.length as i64 - 1
    }

    /// How many elements an array of this shape has. Call this before allocating one.
    pub fn count(dimensions: &[Self]) -> Result<usize> {
        if dimensions.len() > MAX_DIMENSIONS {
            bail!(
                PROGRAM_LIMIT_EXCEEDED,
                "number of array dimensions exceeds the maximum allowed ({MAX_DIMENSIONS})"
            );
        }
        let count = dimensions.iter().fold(1, |count: usize, own| count.saturating_mul(own.length));
        if count > MAX_ELEMENTS {
            bail!(PROGRAM_LIMIT_EXCEEDED, "array size exceeds the maximum allowed ({MAX_ELEMENTS})");
        }
        if let Some(own) = dimensions.iter().find(|own| own.upper() >= i32::MAX.into()) {
            bail!(PROGRAM_LIMIT_EXCEEDED, "array lower bound is too large: {}", own.lower);
        }
        Ok(if dimensions.is_empty() { 0 } else { count })
    }
}

impl List {
    /// The same shape with other items.
    pub fn map(&self, change: impl FnMut(&Value) -> Result<Value>) -> Result<Value> {
        let items = self.items.iter().map(change).collect::<Result<_>>()?;
        Ok(Value::shaped(items, self.dimensions.clone()))
    }
}

impl Value {
    pub fn shaped(items: Vec<Self>, mut dimensions: Vec<Dimension>) -> Self {
        if items.is_empty() {
            dimensions.clear();
        }
        Self::List(Arc::new(List { items, dimensions }))
    }

    /// An array of one dimension that starts at `lower`.
    pub fn array_from(lower: i32, items: Vec<Self>) -> Self {
        let dimensions = vec![Dimension { length: items.len(), lower }];
        Self::shaped(items, dimensions)
    }

    pub fn array(items: Vec<Self>) -> Self {
        Self::array_from(1, items)
    }

    /// An `int2vector` or `oidvector`.
    pub fn vector(items: Vec<Self>) -> Self {
        Self::array_from(0, items)
    }

    pub fn record(fields: Vec<Self>) -> Self {
        Self::shaped(fields, Vec::new())
    }

    /// Takes out the names that `reg*` values carry on their way to a client.
    #[must_use]
    pub fn without_names(&self, ty: crate::Type) -> Self {
        match (self, ty) {
            (Self::List(named), crate::Type::Reg(_)) => named.items[0].clone(),
            (Self::List(list), _) => {
                let mut types = ty.fields().iter().map(|(_, ty)| *ty);
                let plain = |item: &Self| item.without_names(types.next().or(ty.element()).unwrap_or(ty));
                Self::shaped(list.items.iter().map(plain).collect(), list.dimensions.clone())
            }
            _ => self.clone(),
        }
    }

    /// About how much memory it holds beyond its own size.
    pub fn outside_bytes(&self) -> usize {
        match self {
            Self::Text(text) if text.is_heap_allocated() => text.len(),
            Self::Bytes(bytes) => bytes.len(),
            Self::Jsonb(text) => text.len(),
            Self::List(list) => list.items.iter().map(|item| size_of::<Self>() + item.outside_bytes()).sum(),
            _ => 0,
        }
    }
}

/// Seven bits to a byte, with the sign in the lowest bit.
fn put_number(number: i64, out: &mut Vec<u8>) {
    let mut rest = (number << 1 ^ number >> 63) as u64;
    while rest >= 0x80 {
        out.push(rest as u8 | 0x80);
        rest >>= 7;
    }
    out.push(rest as u8);
}

fn take_number(input: &mut &[u8]) -> i64 {
    let length = 1 + input.iter().take_while(|byte| **byte >= 0x80).count();
    let bits = take(input, length).iter().rev().fold(0, |bits, byte| bits << 7 | u64::from(byte & 0x7F));
    (bits >> 1) as i64 ^ -((bits & 1) as i64)
}

fn take<'a>(input: &mut &'a [u8], length: usize) -> &'a [u8] {
    input.split_off(..length).expect("a stored value is whole")
}

fn take_sized<'a>(input: &mut &'a [u8]) -> &'a [u8] {
    let length = take_number(input) as usize;
    take(input, length)
}

/// A tag for the variant, then its content. Whatever varies in length has that first.
pub(crate) fn encode(value: &Value, out: &mut Vec<u8>) {
    let mut put = |tag: u8, numbers: &[i64], bytes: &[u8]| {
        out.push(tag);
        numbers.iter().for_each(|number| put_number(*number, out));
        out.extend_from_slice(bytes);
    };
    match value {
        Value::Null => put(0, &[], &[]),
        Value::Bool(truth) => put(1, &[(*truth).into()], &[]),
        Value::Int(number) => put(2, &[*number], &[]),
        Value::Float(number) => put(3, &[], &number.to_le_bytes()),
        Value::Decimal(number) => {
            let mut bytes = Vec::new();
            encode_decimal(number, &mut bytes);
            put(4, &[bytes.len() as i64], &bytes);
        }
        Value::Text(text) => put(5, &[text.len() as i64], text.as_bytes()),
        Value::Bytes(bytes) => put(6, &[bytes.len() as i64], bytes),
        Value::Interval(own) => put(7, &[own.months.into(), own.days.into(), own.micros], &[]),
        Value::Jsonb(text) => put(8, &[text.len() as i64], text.as_bytes()),
        Value::List(list) => {
            put(9, &[list.items.len() as i64, list.dimensions.len() as i64], &[]);
            for dimension in &list.dimensions {
                put_number(dimension.length as i64, out);
                put_number(dimension.lower.into(), out);
            }
            list.items.iter().for_each(|item| encode(item, out));
        }
    }
}

pub(crate) fn decode(input: &mut &[u8]) -> Value {
    let text = |bytes| str::from_utf8(bytes).expect("stored text is UTF-8");
    match take(input, 1)[0] {
        0 => Value::Null,
        1 => Value::Bool(take_number(input) != 0),
        2 => Value::Int(take_number(input)),
        3 => Value::Float(f64::from_le_bytes(take(input, 8).try_into().expect("eight bytes were taken"))),
        4 => Value::Decimal(decode_decimal(take_sized(input))),
        5 => Value::text(text(take_sized(input))),
        6 => Value::Bytes(take_sized(input).into()),
        7 => Value::Interval(Interval {
            months: take_number(input) as i32,
            days: take_number(input) as i32,
            micros: take_number(input),
        }),
        8 => Value::Jsonb(text(take_sized(input)).into()),
        _ => {
            let (count, depth) = (take_number(input), take_number(input));
            let dimension =
                |_| Dimension { length: take_number(input) as usize, lower: take_number(input) as i32 };
            let dimensions = (0..depth).map(dimension).collect();
            Value::shaped((0..count).map(|_| decode(input)).collect(), dimensions)
        }
    }
}
