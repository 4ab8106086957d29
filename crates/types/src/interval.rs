//! A span of months, days and microseconds, which do not convert into each other exactly.

const MICROS_PER_DAY: i128 = 86_400_000_000;

#[derive(Clone, Copy, Debug, Default)]
pub struct Interval {
    pub months: i32,
    pub days: i32,
    pub micros: i64,
}

impl Interval {
    /// What intervals compare and hash by: a month counts as 30 days, and a day as 24 hours.
    pub fn span(self) -> i128 {
        (i128::from(self.months) * 30 + i128::from(self.days)) * MICROS_PER_DAY + i128::from(self.micros)
    }
}
