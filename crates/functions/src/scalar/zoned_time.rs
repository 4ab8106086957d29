//! `time with time zone`. A zone's name gives the offset that it has today.

use twill_types::datetime::*;
use twill_types::{Interval, Result, TimeZone};

use super::datetime::{add_to_time, zone, zone_offset};
use crate::Function;
use crate::define::{Date, Time, TimestampTz, define};

pub fn functions() -> Vec<Function> {
    define! {
        "current_time"() [Stable context] -> ZonedTime = time_of(context.environment.transaction_start, zone(context));
        "+"(own: ZonedTime, span: Interval) -> ZonedTime = add(own, span)?;
        "+"(span: Interval, own: ZonedTime) -> ZonedTime = add(own, span)?;
        "-"(own: ZonedTime, span: Interval) -> ZonedTime = add(own, span.neg()?)?;
        "+" | "timestamptz"(date: Date, own: ZonedTime) -> TimestampTz = on_day(date, own)?;
        "+"(own: ZonedTime, date: Date) -> TimestampTz = on_day(date, own)?;
        "timezone"(name: &str, own: ZonedTime) [Stable context] -> ZonedTime = {
            let now = context.environment.transaction_start;
            moved(own, offset_at(&zone_at_utc(name, now)?, now))?
        };
        "timezone"(offset: Interval, own: ZonedTime) -> ZonedTime = moved(own, zone_offset(offset)?.micros / MICROS_PER_SECOND)?;
        "timezone"(own: ZonedTime) [Stable context] -> ZonedTime =
            moved(own, offset_at(zone(context), context.environment.transaction_start))?;
    }
}

/// Takes a finite timestamp.
pub fn time_of(utc: i64, zone: &TimeZone) -> ZonedTime {
    ZonedTime { time: split_timestamp(to_local(zone, utc)).1, offset: offset_at(zone, utc) }
}

fn add(own: ZonedTime, span: Interval) -> Result<ZonedTime> {
    Ok(ZonedTime { time: add_to_time(Time(own.time), span)?.0, ..own })
}

fn on_day(date: Date, own: ZonedTime) -> Result<TimestampTz> {
    let at = if is_finite_date(date.0) {
        check_timestamp(join_timestamp(date.0, own.utc()))
    } else {
        date_to_timestamp(date.0)
    };
    at.map(TimestampTz)
}

fn moved(own: ZonedTime, offset: i64) -> Result<ZonedTime> {
    ZonedTime::new(
        (own.utc() + offset * MICROS_PER_SECOND % MICROS_PER_DAY).rem_euclid(MICROS_PER_DAY),
        offset,
    )
}
