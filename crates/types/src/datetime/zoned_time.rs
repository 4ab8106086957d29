//! A time of day with an offset.

use super::write::{write_offset, write_time};
use super::{MICROS_PER_DAY, MICROS_PER_SECOND};
use crate::{Error, Result, Type, bail};

#[derive(Clone, Copy, Debug)]
pub struct ZonedTime {
    /// Microseconds since local midnight.
    pub time: i64,
    /// Seconds east of Greenwich.
    pub offset: i64,
}

impl ZonedTime {
    /// What a microsecond adds to the packed form. It leaves room for an offset of 36 hours either way.
    pub const TICK: i64 = 1 << 18;

    pub fn new(time: i64, offset: i64) -> Result<Self> {
        if !(0..=MICROS_PER_DAY).contains(&time) {
            return Err(Error::out_of_range(Type::TIME));
        }
        if offset.unsigned_abs() >= Self::TICK as u64 / 2 {
            bail!(INVALID_TIME_ZONE_DISPLACEMENT, "time zone displacement out of range");
        }
        Ok(Self { time, offset })
    }

    /// Microseconds since midnight in Greenwich, which may fall outside that day.
    pub fn utc(self) -> i64 {
        self.time - self.offset * MICROS_PER_SECOND
    }

    /// One integer that sorts by the instant, then from east to west.
    pub fn pack(self) -> i64 {
        self.utc() * Self::TICK + Self::TICK / 2 - self.offset
    }

    pub fn unpack(packed: i64) -> Self {
        let offset = Self::TICK / 2 - packed.rem_euclid(Self::TICK);
        Self { time: packed.div_euclid(Self::TICK) + offset * MICROS_PER_SECOND, offset }
    }

    pub(crate) fn write(self, out: &mut Vec<u8>) {
        write_time(self.time, out);
        write_offset(self.offset, out);
    }
}
