//! What is known of a column before its pipeline runs: how its words stand for values, and their bounds.
//!
//! A pipeline's sources are complete before it is compiled, so shapes come from the data and not from
//! declared types. That is what lets kernels drop overflow checks and pack several keys into one word.

use std::sync::Arc;

use foldhash::HashMap;
use twill_columnstore::{Bounds, Strings};
use twill_plan::ColumnId;
use twill_types::{Decimal, Repr, Type, Value};

/// The low bits of a [`Form::Mixed`] word, which hold the value's own scale.
pub const SCALE_BITS: u32 = 5;
pub const SCALE_MASK: i64 = (1 << SCALE_BITS) - 1;
/// Up to this scale, the factor between any two scales fits a word.
pub const MAX_MIXED_SCALE: u16 = 18;
/// Dictionaries are merged, for a CASE or a UNION, only while that is cheap.
const MAX_MERGED_ENTRIES: usize = 1024;

pub type Shapes = HashMap<ColumnId, Shape>;

#[derive(Clone, Debug)]
pub enum Form {
    /// 0 or 1.
    Bool,
    Int,
    /// A decimal's mantissa at this scale.
    Scaled(u16),
    /// Decimals that show different numbers of digits: the mantissa at this scale, then [`SCALE_BITS`].
    Mixed(u16),
    /// A place in a list of distinct strings.
    Codes(Arc<Strings>),
    /// The bits of an `f64`.
    Float,
    /// A place in one of the vector's pools of strings.
    Text,
    /// A place in one of the vector's pools of values.
    Any,
}

#[derive(Clone, Debug)]
pub struct Shape {
    pub form: Form,
    /// Of the words that are not NULL. A NULL's word may be anything.
    pub bounds: Bounds,
    pub nullable: bool,
}

impl PartialEq for Form {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Scaled(a), Self::Scaled(b)) | (Self::Mixed(a), Self::Mixed(b)) => a == b,
            (Self::Codes(a), Self::Codes(b)) => Arc::ptr_eq(a, b),
            _ => std::mem::discriminant(self) == std::mem::discriminant(other),
        }
    }
}

impl Form {
    /// Words compare as their values do.
    pub fn is_ordered(&self) -> bool {
        matches!(self, Self::Bool | Self::Int | Self::Scaled(_))
    }

    /// Words are equal just when their values are.
    pub fn is_exact(&self) -> bool {
        self.is_ordered() || matches!(self, Self::Codes(_))
    }

    pub fn is_text(&self) -> bool {
        matches!(self, Self::Codes(_) | Self::Text)
    }

    #[inline]
    pub fn is_pooled(&self) -> bool {
        matches!(self, Self::Text | Self::Any)
    }

    /// The value of a word, unless the form is pooled.
    #[inline]
    pub fn value(&self, word: i64) -> Value {
        match self {
            Self::Bool => Value::Bool(word != 0),
            Self::Int => Value::Int(word),
            Self::Scaled(scale) => Value::Decimal(Decimal::new(word.into(), *scale)),
            Self::Mixed(scale) => {
                let shown = (word & SCALE_MASK) as u16;
                Value::Decimal(with_fewer_digits((word >> SCALE_BITS).into(), *scale, shown))
            }
            Self::Codes(dictionary) => text_value(dictionary.get(word as usize)),
            Self::Float => Value::Float(f64::from_bits(word as u64)),
            Self::Text | Self::Any => unreachable!("a pooled word needs its vector"),
        }
    }
}

#[inline]
pub fn text_value(bytes: &[u8]) -> Value {
    Value::text(str::from_utf8(bytes).expect("text is UTF-8"))
}

/// A mantissa at `scale` whose digits after the first `shown` are zeros.
pub fn with_fewer_digits(mantissa: i128, scale: u16, shown: u16) -> Decimal {
    Decimal::new(mantissa / Decimal::POWERS_OF_TEN[usize::from(scale - shown)], shown)
}

pub fn power_of_ten(exponent: u16) -> Option<i64> {
    10i64.checked_pow(exponent.into())
}

/// The bounds of `word * factor + offset`, if it cannot overflow.
pub fn affine_bounds(bounds: Bounds, factor: i64, offset: i64) -> Option<Bounds> {
    if bounds.is_empty() {
        return Some(Bounds::EMPTY);
    }
    let end = |word: i64| word.checked_mul(factor)?.checked_add(offset);
    Some(Bounds::of([end(bounds.min)?, end(bounds.max)?]))
}

impl Shape {
    pub fn new(form: Form, bounds: Bounds, nullable: bool) -> Self {
        Self { form, bounds, nullable }
    }

    pub fn boolean(nullable: bool) -> Self {
        Self::new(Form::Bool, Bounds::new(0, 1), nullable)
    }

    /// Fits every value of the type.
    pub fn of_type(ty: Type) -> Self {
        let (form, bounds) = match (ty.repr(), ty.plain()) {
            (Repr::Bool, _) => (Form::Bool, Bounds::new(0, 1)),
            (_, Type::Int2) => (Form::Int, Bounds::new(i16::MIN.into(), i16::MAX.into())),
            (_, Type::Int4 | Type::Date) => (Form::Int, Bounds::new(i32::MIN.into(), i32::MAX.into())),
            (Repr::Int, _) => (Form::Int, Bounds::ALL),
            (Repr::Float, _) => (Form::Float, Bounds::ALL),
            (Repr::Text, _) => (Form::Text, Bounds::ALL),
            (Repr::Decimal | Repr::Bytes | Repr::Interval | Repr::Nested, _) => (Form::Any, Bounds::ALL),
        };
        Self::new(form, bounds, true)
    }

    /// Fits only NULL.
    pub fn null(ty: Type) -> Self {
        Self { bounds: Bounds::EMPTY, ..Self::of_type(ty) }
    }

    /// The factor and offset that turn this shape's words into [`Form::Mixed`] ones at `scale`. A mixed
    /// word keeps its low bits, so it cannot be raised this way.
    pub fn mixing(&self, scale: u16) -> Option<(i64, i64)> {
        match self.form {
            Form::Scaled(own) => Some((power_of_ten(scale - own)?.checked_mul(1 << SCALE_BITS)?, own.into())),
            _ => None,
        }
    }

    pub fn mixed_bounds(&self, scale: u16) -> Option<Bounds> {
        let (factor, offset) = match self.form {
            Form::Mixed(own) if own == scale => return Some(self.bounds),
            Form::Mixed(own) => {
                let magnitude = i64::try_from(self.bounds.magnitude()).ok()?.checked_add(1 << SCALE_BITS)?;
                return affine_bounds(Bounds::new(-magnitude, magnitude), power_of_ten(scale - own)?, 0)
                    .filter(|_| scale <= MAX_MIXED_SCALE);
            }
            _ => self.mixing(scale)?,
        };
        affine_bounds(self.bounds, factor, offset).filter(|_| scale <= MAX_MIXED_SCALE)
    }

    /// The narrowest shape that fits the values of both.
    #[must_use]
    pub fn union(&self, other: &Self) -> Self {
        let (form, bounds) = match (&self.form, &other.form) {
            _ if other.bounds.is_empty() => (self.form.clone(), self.bounds),
            _ if self.bounds.is_empty() => (other.form.clone(), other.bounds),
            (a, b) if a == b => (a.clone(), self.bounds.union(other.bounds)),
            (Form::Scaled(a) | Form::Mixed(a), Form::Scaled(b) | Form::Mixed(b)) => {
                let scale = *a.max(b);
                match (self.mixed_bounds(scale), other.mixed_bounds(scale)) {
                    (Some(a), Some(b)) => (Form::Mixed(scale), a.union(b)),
                    _ => (Form::Any, Bounds::ALL),
                }
            }
            (Form::Codes(a), Form::Codes(b)) if a.len() + b.len() <= MAX_MERGED_ENTRIES => {
                let (mut merged, known) = (Strings::clone(a), a.iter().collect::<foldhash::HashSet<_>>());
                b.iter().filter(|entry| !known.contains(entry)).for_each(|entry| merged.push(entry));
                let bounds = Bounds::new(0, merged.len() as i64 - 1);
                (Form::Codes(Arc::new(merged)), bounds)
            }
            (a, b) if a.is_text() && b.is_text() => (Form::Text, Bounds::ALL),
            _ => (Form::Any, Bounds::ALL),
        };
        Self::new(form, bounds, self.nullable || other.nullable)
    }
}
