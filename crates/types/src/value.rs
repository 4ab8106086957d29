//! One SQL value. Its type is known from the plan, so it carries only its representation.

use std::cmp::Ordering;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use crate::{Decimal, Interval, List, json::Node};

/// Inline up to 23 bytes and shared beyond that, so a clone never copies much.
pub type Text = smol_str::SmolStr;

/// `Eq`, `Ord` and `Hash` are those of GROUP BY and ORDER BY: NULL equals NULL and sorts last,
/// NaN equals NaN and sorts above every number, and 1.0 equals 1.00.
#[derive(Clone, Debug, Default)]
pub enum Value {
    #[default]
    Null,
    Bool(bool),
    Int(i64),
    Float(f64),
    Decimal(Decimal),
    Text(Text),
    Bytes(Arc<[u8]>),
    Interval(Interval),
    /// An array or a row.
    List(Arc<List>),
    /// Canonical JSON text, which compares by its structure.
    Jsonb(Arc<str>),
}

macro_rules! accessors {
    ($($name:ident: $variant:ident($inner:ident) -> $output:ty = $result:expr;)*) => {
        $(/// Panics on another variant, which a typed plan rules out.
        #[inline]
        #[track_caller]
        pub fn $name(&self) -> $output {
            match self {
                Self::$variant($inner) => $result,
                other => other.mistyped(stringify!($variant)),
            }
        })*
    };
}

impl Value {
    #[inline]
    pub fn text(text: impl AsRef<str>) -> Self {
        Self::Text(Text::new(text))
    }

    #[inline]
    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    #[inline]
    pub fn is_true(&self) -> bool {
        matches!(self, Self::Bool(true))
    }

    accessors! {
        as_bool: Bool(value) -> bool = *value;
        as_int: Int(value) -> i64 = *value;
        as_float: Float(value) -> f64 = *value;
        as_decimal: Decimal(value) -> &Decimal = value;
        as_str: Text(value) -> &str = value;
        as_bytes: Bytes(value) -> &[u8] = value;
        as_list: List(value) -> &List = value;
        as_interval: Interval(value) -> Interval = *value;
    }

    /// A `json` or `jsonb` value.
    pub fn as_json(&self) -> Node<'_> {
        Node::new(if let Self::Jsonb(text) = self { text } else { self.as_str() })
    }

    /// Stricter than `==`: the two also print alike, so one may stand in for the other.
    pub fn is_identical(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Float(a), Self::Float(b)) => a.to_bits() == b.to_bits(),
            (Self::Decimal(a), Self::Decimal(b)) => a == b && a.scale() == b.scale(),
            (Self::Interval(a), Self::Interval(b)) => {
                (a.months, a.days, a.micros) == (b.months, b.days, b.micros)
            }
            (Self::Jsonb(a), Self::Jsonb(b)) => a == b,
            (Self::List(a), Self::List(b)) => {
                a == b && a.items.iter().zip(&b.items).all(|(a, b)| a.is_identical(b))
            }
            _ => self == other,
        }
    }

    #[cold]
    #[track_caller]
    fn mistyped(&self, expected: &str) -> ! {
        panic!("expected {expected}, found {self:?}")
    }

    /// Kept out of line, so that comparing plain values stays small.
    #[inline(never)]
    fn compare_others(&self, other: &Self) -> Ordering {
        match (self, other) {
            (Self::List(a), Self::List(b)) => a.cmp(b),
            (Self::Jsonb(a), Self::Jsonb(b)) if a != b => Node(a).sort_key().cmp(&Node(b).sort_key()),
            _ => self.rank().cmp(&other.rank()),
        }
    }

    fn rank(&self) -> u8 {
        match self {
            Self::Bool(_) => 0,
            Self::Int(_) => 1,
            Self::Float(_) => 2,
            Self::Decimal(_) => 3,
            Self::Text(_) => 4,
            Self::Bytes(_) => 5,
            Self::Interval(_) => 6,
            Self::List(_) => 7,
            Self::Jsonb(_) => 8,
            Self::Null => 9,
        }
    }
}

/// SQL's order for floats: NaN is the greatest, and the two zeros are equal.
#[inline]
pub fn compare_floats(a: f64, b: f64) -> Ordering {
    a.partial_cmp(&b).unwrap_or_else(|| a.is_nan().cmp(&b.is_nan()))
}

/// The bits of a float, with one pattern for all that compare equal.
#[inline]
pub(crate) fn canonical_bits(value: f64) -> u64 {
    if value.is_nan() { 0x7FF8 << 48 } else { (value + 0.0).to_bits() }
}

impl Ord for Value {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        match (self, other) {
            (Self::Int(a), Self::Int(b)) => a.cmp(b),
            (Self::Text(a), Self::Text(b)) => a.as_str().cmp(b.as_str()),
            (Self::Decimal(a), Self::Decimal(b)) => a.cmp(b),
            (Self::Float(a), Self::Float(b)) => compare_floats(*a, *b),
            (Self::Bool(a), Self::Bool(b)) => a.cmp(b),
            (Self::Bytes(a), Self::Bytes(b)) => a.cmp(b),
            (Self::Interval(a), Self::Interval(b)) => a.span().cmp(&b.span()),
            _ => self.compare_others(other),
        }
    }
}

impl PartialOrd for Value {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Value {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Value {}

impl Hash for Value {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        match self {
            Self::Null => state.write_u8(2),
            Self::Bool(value) => value.hash(state),
            Self::Int(value) => value.hash(state),
            Self::Float(value) => canonical_bits(*value).hash(state),
            Self::Decimal(value) => value.hash(state),
            Self::Text(value) => value.as_str().hash(state),
            Self::Bytes(value) => value.hash(state),
            Self::Interval(value) => value.span().hash(state),
            Self::List(list) => list.hash(state),
            Self::Jsonb(text) => Node(text).sort_key().hash(state),
        }
    }
}
