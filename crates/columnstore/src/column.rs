//! One column of a chunk, and the builder that picks its encoding from the values it is given.

use std::sync::Arc;

use twill_types::row::{RowLayout, SCALED_NAN, Storage};
use twill_types::{Decimal, Value};

use crate::dictionary::Dictionary;
use crate::{Bits, Bounds, Packed, Strings};

/// The rows that one entry of [`Column::zones`] covers.
pub const BLOCK_ROWS: usize = 2048;

#[derive(Debug)]
pub struct Column {
    pub data: Data,
    /// A NULL's place in `data` holds some other value.
    pub nulls: Option<Bits>,
    /// For packed data, the bounds of the values that are not NULL: in all, and block by block.
    pub bounds: Bounds,
    pub zones: Vec<Bounds>,
}

#[derive(Debug)]
pub enum Data {
    /// Also booleans, dates and times.
    Ints(Packed),
    /// Finite decimals that share a scale, as their mantissas.
    Scaled(Packed, u16),
    /// Places in the column's dictionary.
    Codes(Packed),
    Floats(Vec<f64>),
    Text(Arc<Strings>),
    /// Whatever has no compact form.
    Values(Arc<[Value]>),
}

impl Column {
    #[inline]
    pub fn packed(&self) -> Option<&Packed> {
        match &self.data {
            Data::Ints(packed) | Data::Scaled(packed, _) | Data::Codes(packed) => Some(packed),
            _ => None,
        }
    }

    #[inline]
    pub fn is_null(&self, row: usize) -> bool {
        self.nulls.as_ref().is_some_and(|nulls| nulls.get(row))
    }

    /// The bytes of a text value that is not NULL.
    #[inline]
    fn text<'a>(&'a self, row: usize, dictionary: &'a Strings) -> &'a [u8] {
        match &self.data {
            Data::Codes(codes) => dictionary.get(codes.get(row) as usize),
            Data::Text(strings) => strings.get(row),
            _ => unreachable!("the column holds text"),
        }
    }

    /// A boolean comes as an integer.
    pub fn value(&self, row: usize, dictionary: &Strings) -> Value {
        match &self.data {
            _ if self.is_null(row) => Value::Null,
            Data::Ints(packed) => Value::Int(packed.get(row)),
            Data::Scaled(packed, scale) => Value::Decimal(Decimal::new(packed.get(row).into(), *scale)),
            Data::Floats(floats) => Value::Float(floats[row]),
            Data::Codes(_) | Data::Text(_) => {
                Value::text(String::from_utf8_lossy(self.text(row, dictionary)))
            }
            Data::Values(values) => values[row].clone(),
        }
    }

    pub(crate) fn bytes(&self) -> usize {
        let data = match &self.data {
            Data::Ints(packed) | Data::Scaled(packed, _) | Data::Codes(packed) => packed.bytes(),
            Data::Floats(floats) => size_of_val(&floats[..]),
            Data::Text(strings) => strings.bytes(),
            Data::Values(values) => {
                let outside = Value::outside_bytes;
                size_of_val(&values[..]) + values.iter().map(outside).sum::<usize>()
            }
        };
        data + size_of_val(&self.zones[..])
            + self.nulls.as_ref().map_or(0, |nulls| size_of_val(nulls.words()))
    }
}

/// Values on their way into a column or a file, in a form that depends only on the column's type.
pub(crate) enum Plain {
    /// A scaled NaN is [`SCALED_NAN`], as in a row.
    Ints(Vec<i64>),
    Floats(Vec<f64>),
    Text(Strings),
    Values(Vec<Value>),
}

pub(crate) struct ColumnBuilder {
    storage: Storage,
    pub(crate) plain: Plain,
    /// The rows that are NULL, in order.
    pub(crate) nulls: Vec<u32>,
}

impl ColumnBuilder {
    pub(crate) fn new(storage: Storage) -> Self {
        let plain = match storage {
            Storage::Bool | Storage::Int16 | Storage::Int32 | Storage::Int64 | Storage::Scaled(_) => {
                Plain::Ints(Vec::new())
            }
            Storage::Float32 | Storage::Float64 => Plain::Floats(Vec::new()),
            Storage::Text => Plain::Text(Strings::default()),
            Storage::Interval | Storage::Decimal | Storage::Bytes | Storage::Nested => {
                Plain::Values(Vec::new())
            }
        };
        Self { storage, plain, nulls: Vec::new() }
    }

    pub(crate) fn len(&self) -> usize {
        match &self.plain {
            Plain::Ints(ints) => ints.len(),
            Plain::Floats(floats) => floats.len(),
            Plain::Text(strings) => strings.len(),
            Plain::Values(values) => values.len(),
        }
    }

    pub(crate) fn push(&mut self, value: Value) {
        if value.is_null() {
            self.nulls.push(self.len() as u32);
        }
        match (&mut self.plain, value) {
            (Plain::Ints(ints), Value::Null) => ints.push(0),
            (Plain::Ints(ints), Value::Bool(value)) => ints.push(value.into()),
            (Plain::Ints(ints), Value::Decimal(value)) => {
                ints.push(value.small().map_or(SCALED_NAN, |(mantissa, _)| mantissa as i64));
            }
            (Plain::Ints(ints), value) => ints.push(value.as_int()),
            (Plain::Floats(floats), Value::Null) => floats.push(0.0),
            (Plain::Floats(floats), value) => floats.push(value.as_float()),
            (Plain::Text(strings), Value::Null) => strings.push(&[]),
            (Plain::Text(strings), value) => strings.push(value.as_str().as_bytes()),
            (Plain::Values(values), value) => values.push(value),
        }
    }

    #[inline]
    pub(crate) fn push_slot(&mut self, layout: &RowLayout, row: &[u8], position: usize) {
        let is_present = RowLayout::holds(row, position) && !layout.is_null(row, position);
        match &mut self.plain {
            Plain::Ints(ints) if is_present => ints.push(layout.raw_int(row, position)),
            Plain::Text(strings) if is_present => strings.push(layout.raw_bytes(row, position)),
            _ => self.push(layout.get(row, position)),
        }
    }

    /// Appends a run of rows of another chunk of the same column.
    pub(crate) fn extend(&mut self, column: &Column, rows: std::ops::Range<usize>, dictionary: &Strings) {
        for row in rows {
            match (&mut self.plain, column.packed()) {
                _ if column.is_null(row) => self.push(Value::Null),
                (Plain::Ints(ints), Some(packed)) => ints.push(packed.get(row)),
                (Plain::Text(strings), _) => strings.push(column.text(row, dictionary)),
                _ => self.push(column.value(row, dictionary)),
            }
        }
    }

    pub(crate) fn finish(self, dictionary: &Dictionary) -> Column {
        let bounds = if self.nulls.len() == self.len() { Bounds::EMPTY } else { Bounds::ALL };
        let nulls = (!self.nulls.is_empty()).then(|| {
            let mut bits = Bits::new(self.len());
            self.nulls.iter().for_each(|&row| bits.set(row as usize, true));
            bits
        });
        let data = match (self.plain, self.storage) {
            (Plain::Ints(ints), Storage::Scaled(scale)) if ints.contains(&SCALED_NAN) => {
                let decimal = |(row, &mantissa): (usize, &i64)| match mantissa {
                    _ if nulls.as_ref().is_some_and(|nulls| nulls.get(row)) => Value::Null,
                    SCALED_NAN => Value::Decimal(Decimal::NAN),
                    _ => Value::Decimal(Decimal::new(mantissa.into(), scale)),
                };
                Data::Values(ints.iter().enumerate().map(decimal).collect())
            }
            (Plain::Ints(ints), Storage::Scaled(scale)) => {
                return pack(ints, nulls, |packed| Data::Scaled(packed, scale));
            }
            (Plain::Ints(ints), _) => return pack(ints, nulls, Data::Ints),
            (Plain::Floats(mut floats), _) => {
                floats.shrink_to_fit();
                Data::Floats(floats)
            }
            (Plain::Text(mut strings), _) => match dictionary.encode(&strings) {
                Some(codes) => return pack(codes, nulls, Data::Codes),
                None => {
                    strings.shrink();
                    Data::Text(Arc::new(strings))
                }
            },
            (Plain::Values(values), _) => match mantissas(&values) {
                Some((ints, scale)) => return pack(ints, nulls, |packed| Data::Scaled(packed, scale)),
                None => Data::Values(values.into()),
            },
        };
        Column { data, nulls, bounds, zones: Vec::new() }
    }
}

/// The mantissas of decimals, if all fit 64 bits and share a scale. NULL gives 0.
fn mantissas(values: &[Value]) -> Option<(Vec<i64>, u16)> {
    let Value::Decimal(first) = values.iter().find(|value| !value.is_null())? else { return None };
    let mantissa = |value: &Value| match value {
        Value::Decimal(decimal) if decimal.scale() == first.scale() => decimal.small()?.0.try_into().ok(),
        _ => value.is_null().then_some(0),
    };
    Some((values.iter().map(mantissa).collect::<Option<_>>()?, first.scale()))
}

fn pack(mut ints: Vec<i64>, nulls: Option<Bits>, wrap: impl FnOnce(Packed) -> Data) -> Column {
    let zone = |(block, values): (usize, &[i64])| match &nulls {
        None => Bounds::of(values.iter().copied()),
        Some(nulls) => {
            let rows = values.iter().zip(block * BLOCK_ROWS..);
            Bounds::of(rows.filter(|(_, row)| !nulls.get(*row)).map(|(value, _)| *value))
        }
    };
    let zones: Vec<_> = ints.chunks(BLOCK_ROWS).enumerate().map(zone).collect();
    let bounds = zones.iter().copied().fold(Bounds::EMPTY, Bounds::union);
    let filler = if bounds.is_empty() { 0 } else { bounds.min };
    nulls.iter().flat_map(Bits::ones).for_each(|row| ints[row] = filler);
    Column { data: wrap(Packed::new(&ints, bounds)), nulls, bounds, zones }
}
