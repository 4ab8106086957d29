//! The stored row, which gives any column in constant time.
//!
//! ```text
//! | slots: u16 | nulls | slot 0 | ... | slot 7 | nulls | slot 8 | ... | variable-length bytes |
//! ```
//!
//! A table's slots are only ever appended, so their count is the row's schema version and a slot's
//! offset is the same in every version. A row written before ADD COLUMN reads the layout's `missing`
//! value there, and DROP COLUMN merely stops using a slot. A fixed-width slot holds its value, little
//! endian. A variable-length one holds the `u32` offset at which its bytes end; they start where the
//! previous one's end.

use num_bigint::BigInt;

use crate::{Decimal, Digits, Interval, Repr, Type, Value, list};

const HEADER_BYTES: usize = 2;

/// The mantissa that stands for NaN in a [`Storage::Scaled`] slot. It sorts last, as NaN does.
pub const SCALED_NAN: i64 = i64::MAX;

/// How a slot holds its values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Storage {
    Bool,
    Int16,
    Int32,
    Int64,
    Float32,
    Float64,
    /// A decimal of at most 18 digits, as an `i64` mantissa at this scale.
    Scaled(u16),
    Interval,
    Decimal,
    Text,
    Bytes,
    /// A list or `jsonb`, in a form that describes itself.
    Nested,
}

impl Storage {
    pub fn of(ty: Type) -> Self {
        match ty.plain() {
            Type::Bool => Self::Bool,
            Type::Int2 => Self::Int16,
            Type::Int4 | Type::Date => Self::Int32,
            Type::Int8 | Type::Time(_) | Type::Timestamp(_) | Type::TimestampTz(_) => Self::Int64,
            Type::Float4 => Self::Float32,
            Type::Float8 => Self::Float64,
            Type::Numeric(Some(Digits { precision: ..=18, scale: scale @ 0.. })) => {
                Self::Scaled(scale as u16)
            }
            Type::Numeric(_) => Self::Decimal,
            Type::Interval(_) => Self::Interval,
            _ => match ty.repr() {
                Repr::Int => Self::Int64,
                Repr::Bytes => Self::Bytes,
                Repr::Text => Self::Text,
                _ => Self::Nested,
            },
        }
    }

    fn width(self) -> usize {
        match self {
            Self::Bool => 1,
            Self::Int16 => 2,
            Self::Int32 | Self::Float32 | Self::Decimal | Self::Text | Self::Bytes | Self::Nested => 4,
            Self::Int64 | Self::Float64 | Self::Scaled(_) => 8,
            Self::Interval => 16,
        }
    }

    fn is_variable(self) -> bool {
        matches!(self, Self::Decimal | Self::Text | Self::Bytes | Self::Nested)
    }
}

#[derive(Clone, Debug)]
struct Slot {
    storage: Storage,
    offset: usize,
    end: usize,
    null_byte: usize,
    /// The offset of the variable-length slot before this one.
    previous_variable: Option<usize>,
    missing: Value,
}

#[derive(Clone, Debug, Default)]
pub struct RowLayout {
    slots: Vec<Slot>,
}

impl RowLayout {
    /// Takes each slot's type, and its value in rows that were written before the slot existed.
    pub fn new(columns: impl IntoIterator<Item = (Type, Value)>) -> Self {
        let (mut end, mut null_byte, mut previous_variable) = (HEADER_BYTES, 0, None);
        let slots = columns.into_iter().enumerate().map(|(position, (ty, missing))| {
            if position % 8 == 0 {
                null_byte = end;
                end += 1;
            }
            let (storage, offset) = (Storage::of(ty), end);
            end += storage.width();
            let slot = Slot { storage, offset, end, null_byte, previous_variable, missing };
            if storage.is_variable() {
                previous_variable = Some(offset);
            }
            slot
        });
        Self { slots: slots.collect() }
    }

    pub fn slot_count(&self) -> usize {
        self.slots.len()
    }

    pub fn storage(&self, position: usize) -> Storage {
        self.slots[position].storage
    }

    /// Whether the row has this slot. If so, the raw readers below apply; [`Self::get`] always does.
    #[inline]
    pub fn holds(row: &[u8], position: usize) -> bool {
        position < stored_slots(row)
    }

    #[inline]
    pub fn is_null(&self, row: &[u8], position: usize) -> bool {
        row[self.slots[position].null_byte] & (1 << (position % 8)) != 0
    }

    /// The content of a boolean, integer or scaled slot. NULL reads as 0.
    #[inline]
    pub fn raw_int(&self, row: &[u8], position: usize) -> i64 {
        let slot = &self.slots[position];
        match slot.storage {
            Storage::Bool => row[slot.offset].into(),
            Storage::Int16 => i16::from_le_bytes(read(row, slot.offset)).into(),
            Storage::Int32 => i32::from_le_bytes(read(row, slot.offset)).into(),
            _ => i64::from_le_bytes(read(row, slot.offset)),
        }
    }

    /// The content of a variable-length slot. NULL reads as empty.
    #[inline]
    pub fn raw_bytes<'a>(&self, row: &'a [u8], position: usize) -> &'a [u8] {
        let slot = &self.slots[position];
        let offset_at = |at| u32::from_le_bytes(read(row, at)) as usize;
        let start = slot.previous_variable.map_or_else(|| self.slots[stored_slots(row) - 1].end, offset_at);
        &row[start..offset_at(slot.offset)]
    }

    #[inline]
    pub fn get(&self, row: &[u8], position: usize) -> Value {
        let slot = &self.slots[position];
        if !Self::holds(row, position) {
            return slot.missing.clone();
        }
        if self.is_null(row, position) {
            return Value::Null;
        }
        match slot.storage {
            Storage::Bool => Value::Bool(row[slot.offset] != 0),
            Storage::Int16 | Storage::Int32 | Storage::Int64 => Value::Int(self.raw_int(row, position)),
            Storage::Float32 => Value::Float(f32::from_le_bytes(read(row, slot.offset)).into()),
            Storage::Float64 => Value::Float(f64::from_le_bytes(read(row, slot.offset))),
            Storage::Scaled(scale) => Value::Decimal(match self.raw_int(row, position) {
                SCALED_NAN => Decimal::NAN,
                mantissa => Decimal::new(mantissa.into(), scale),
            }),
            Storage::Interval => Value::Interval(Interval {
                months: i32::from_le_bytes(read(row, slot.offset)),
                days: i32::from_le_bytes(read(row, slot.offset + 4)),
                micros: i64::from_le_bytes(read(row, slot.offset + 8)),
            }),
            Storage::Decimal => Value::Decimal(decode_decimal(self.raw_bytes(row, position))),
            Storage::Text => {
                Value::text(str::from_utf8(self.raw_bytes(row, position)).expect("stored text is UTF-8"))
            }
            Storage::Nested => list::decode(&mut self.raw_bytes(row, position)),
            Storage::Bytes => Value::Bytes(self.raw_bytes(row, position).into()),
        }
    }

    /// Replaces `out` with a row. There is a value for every slot, already cast to the slot's type.
    pub fn encode(&self, values: &[Value], out: &mut Vec<u8>) {
        self.start_row(out);
        for (position, value) in values.iter().enumerate() {
            self.write(position, value, out);
        }
    }

    /// Replaces `out` with `old` in the current version, with new values where `change` gives one.
    /// The other slots are copied without being decoded.
    pub fn patch<'a>(&self, old: &[u8], change: impl Fn(usize) -> Option<&'a Value>, out: &mut Vec<u8>) {
        self.start_row(out);
        for (position, slot) in self.slots.iter().enumerate() {
            if let Some(value) = change(position) {
                self.write(position, value, out);
            } else if !Self::holds(old, position) {
                self.write(position, &slot.missing, out);
            } else {
                out[slot.null_byte] |= old[slot.null_byte] & (1 << (position % 8));
                if slot.storage.is_variable() {
                    out.extend_from_slice(self.raw_bytes(old, position));
                    close_variable(slot, out);
                } else {
                    out[slot.offset..slot.end].copy_from_slice(&old[slot.offset..slot.end]);
                }
            }
        }
    }

    fn start_row(&self, out: &mut Vec<u8>) {
        out.clear();
        out.extend((self.slots.len() as u16).to_le_bytes());
        out.resize(self.slots.last().map_or(HEADER_BYTES, |slot| slot.end), 0);
    }

    #[inline]
    fn write(&self, position: usize, value: &Value, out: &mut Vec<u8>) {
        let slot = &self.slots[position];
        match (slot.storage, value) {
            (_, Value::Null) => out[slot.null_byte] |= 1 << (position % 8),
            (Storage::Bool, _) => out[slot.offset] = value.as_bool().into(),
            (Storage::Int16, _) => put(out, slot.offset, (value.as_int() as i16).to_le_bytes()),
            (Storage::Int32, _) => put(out, slot.offset, (value.as_int() as i32).to_le_bytes()),
            (Storage::Int64, _) => put(out, slot.offset, value.as_int().to_le_bytes()),
            (Storage::Float32, _) => put(out, slot.offset, (value.as_float() as f32).to_le_bytes()),
            (Storage::Float64, _) => put(out, slot.offset, value.as_float().to_le_bytes()),
            (Storage::Scaled(scale), _) => {
                let mantissa = value.as_decimal().small().map_or(SCALED_NAN, |(mantissa, found)| {
                    assert_eq!(found, scale, "a stored decimal has its column's scale");
                    mantissa as i64
                });
                put(out, slot.offset, mantissa.to_le_bytes());
            }
            (Storage::Interval, _) => {
                let interval = value.as_interval();
                put(out, slot.offset, interval.months.to_le_bytes());
                put(out, slot.offset + 4, interval.days.to_le_bytes());
                put(out, slot.offset + 8, interval.micros.to_le_bytes());
            }
            (Storage::Decimal, _) => encode_decimal(value.as_decimal(), out),
            (Storage::Text, _) => out.extend_from_slice(value.as_str().as_bytes()),
            (Storage::Nested, _) => list::encode(value, out),
            (Storage::Bytes, _) => out.extend_from_slice(value.as_bytes()),
        }
        if slot.storage.is_variable() {
            close_variable(slot, out);
        }
    }
}

#[inline]
fn stored_slots(row: &[u8]) -> usize {
    u16::from_le_bytes(read(row, 0)).into()
}

#[inline]
fn read<const N: usize>(row: &[u8], offset: usize) -> [u8; N] {
    *row[offset..].first_chunk().expect("a slot lies inside its row")
}

#[inline]
fn put<const N: usize>(row: &mut [u8], offset: usize, bytes: [u8; N]) {
    row[offset..offset + N].copy_from_slice(&bytes);
}

#[inline]
fn close_variable(slot: &Slot, row: &mut [u8]) {
    let end = u32::try_from(row.len()).expect("a row is smaller than 4 GiB");
    put(row, slot.offset, end.to_le_bytes());
}

/// A special value is its class alone. A number is its scale, then its mantissa in two's complement.
pub(crate) fn encode_decimal(decimal: &Decimal, out: &mut Vec<u8>) {
    if let Some((mantissa, scale)) = decimal.small() {
        let significant_bits = 129 - (mantissa ^ (mantissa >> 127)).leading_zeros() as usize;
        out.extend(scale.to_le_bytes());
        out.extend_from_slice(&mantissa.to_le_bytes()[..significant_bits.div_ceil(8)]);
    } else if let Some((mantissa, scale)) = decimal.big() {
        out.extend(scale.to_le_bytes());
        out.extend(mantissa.to_signed_bytes_le());
    } else {
        out.push(decimal.class() as u8);
    }
}

pub(crate) fn decode_decimal(bytes: &[u8]) -> Decimal {
    let Some((scale, mantissa)) = bytes.split_first_chunk() else {
        let specials = [Decimal::NEG_INFINITY, Decimal::INFINITY];
        return specials
            .into_iter()
            .find(|special| special.class() as u8 == bytes[0])
            .unwrap_or(Decimal::NAN);
    };
    let scale = u16::from_le_bytes(*scale);
    if mantissa.len() > 16 {
        return Decimal::from_big(BigInt::from_signed_bytes_le(mantissa), scale);
    }
    let mut extended = [(mantissa[mantissa.len() - 1] as i8 >> 7) as u8; 16];
    extended[..mantissa.len()].copy_from_slice(mantissa);
    Decimal::new(i128::from_le_bytes(extended), scale)
}
