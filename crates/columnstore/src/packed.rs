//! Integers held as their distance from the least one, in the narrowest of four widths.

/// The least and greatest of some integers. It is empty when `min > max`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bounds {
    pub min: i64,
    pub max: i64,
}

impl Bounds {
    pub const EMPTY: Self = Self::new(i64::MAX, i64::MIN);
    pub const ALL: Self = Self::new(i64::MIN, i64::MAX);

    #[inline]
    pub const fn new(min: i64, max: i64) -> Self {
        Self { min, max }
    }

    #[inline(always)]
    pub fn of(values: impl IntoIterator<Item = i64>) -> Self {
        values.into_iter().fold(Self::EMPTY, |bounds, value| bounds.union(Self::new(value, value)))
    }

    #[inline]
    pub fn is_empty(self) -> bool {
        self.min > self.max
    }

    #[inline(always)]
    #[must_use]
    pub fn union(self, other: Self) -> Self {
        Self::new(self.min.min(other.min), self.max.max(other.max))
    }

    #[inline]
    #[must_use]
    pub fn intersection(self, other: Self) -> Self {
        Self::new(self.min.max(other.min), self.max.min(other.max))
    }

    #[inline]
    pub fn covers(self, other: Self) -> bool {
        other.is_empty() || (self.min <= other.min && other.max <= self.max)
    }

    /// How many integers lie inside.
    #[inline]
    pub fn size(self) -> u128 {
        if self.is_empty() { 0 } else { u128::from(self.max.abs_diff(self.min)) + 1 }
    }

    /// The greatest absolute value inside.
    pub fn magnitude(self) -> u64 {
        if self.is_empty() { 0 } else { self.min.unsigned_abs().max(self.max.unsigned_abs()) }
    }
}

#[derive(Clone, Debug)]
pub struct Packed {
    pub base: i64,
    pub lanes: Lanes,
}

#[derive(Clone, Debug)]
pub enum Lanes {
    U8(Vec<u8>),
    U16(Vec<u16>),
    U32(Vec<u32>),
    U64(Vec<u64>),
}

/// Expands `$body` once for each width, with `$name` bound to the lanes.
#[macro_export]
macro_rules! with_lanes {
    ($lanes:expr, $name:ident => $body:expr) => {
        match $lanes {
            $crate::Lanes::U8($name) => $body,
            $crate::Lanes::U16($name) => $body,
            $crate::Lanes::U32($name) => $body,
            $crate::Lanes::U64($name) => $body,
        }
    };
}

/// One of the four widths, or an integer that is not packed.
pub trait Lane: Copy {
    fn widen(self) -> u64;
    fn narrow(value: u64) -> Self;
}

macro_rules! lanes {
    ($($ty:ty),*) => {
        $(impl Lane for $ty {
            #[inline(always)]
            fn widen(self) -> u64 {
                self as u64
            }

            #[inline(always)]
            fn narrow(value: u64) -> Self {
                value as Self
            }
        })*
    };
}

lanes!(u8, u16, u32, u64, i64);

impl Packed {
    /// Every value lies inside `bounds`, unless they are empty.
    pub fn new(values: &[i64], bounds: Bounds) -> Self {
        fn narrow<T: Lane>(values: &[i64], base: i64) -> Vec<T> {
            values.iter().map(|value| T::narrow(value.wrapping_sub(base) as u64)).collect()
        }
        let base = if bounds.is_empty() { 0 } else { bounds.min };
        let lanes = match bounds.size() {
            ..=0x100 => Lanes::U8(narrow(values, base)),
            0x101..=0x1_0000 => Lanes::U16(narrow(values, base)),
            0x1_0001..=0x1_0000_0000 => Lanes::U32(narrow(values, base)),
            _ => Lanes::U64(narrow(values, base)),
        };
        Self { base, lanes }
    }

    #[inline]
    pub fn get(&self, row: usize) -> i64 {
        self.base.wrapping_add(with_lanes!(&self.lanes, lanes => lanes[row].widen()) as i64)
    }

    pub fn bytes(&self) -> usize {
        with_lanes!(&self.lanes, lanes => size_of_val(&lanes[..]))
    }
}
