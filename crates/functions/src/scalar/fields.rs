//! `extract`, `date_part` and `date_trunc`: the fields of dates, times and intervals.

use std::borrow::Cow;

use twill_types::datetime::*;
use twill_types::{Decimal, Error, Interval, Result, TimeZone, Type, error};

use super::datetime::zone;
use crate::Function;
use crate::define::{Date, Time, Timestamp, TimestampTz, define};

pub fn functions() -> Vec<Function> {
    define! {
        "extract"(name: &str, date: Date) -> Option<Decimal> = of_date(name, date.0)?;
        "extract"(name: &str, time: Time) -> Option<Decimal> = of_time(name, time.0)?;
        "extract"(name: &str, at: Timestamp) -> Option<Decimal> = of_timestamp(name, at.0, None)?;
        "extract"(name: &str, at: TimestampTz) [Stable context] -> Option<Decimal> =
            of_timestamp(name, at.0, Some(zone(context)))?;
        "extract"(name: &str, interval: Interval) -> Option<Decimal> = of_interval(name, interval)?;
        "extract"(name: &str, time: ZonedTime) -> Option<Decimal> = of_zoned_time(name, time)?;
        "date_part"(name: &str, time: ZonedTime) -> Option<f64> = float(of_zoned_time(name, time)?);
        "date_part"(name: &str, date: Date) -> Option<f64> =
            float(of_timestamp(name, date_to_timestamp(date.0)?, None)?);
        "date_part"(name: &str, time: Time) -> Option<f64> = float(of_time(name, time.0)?);
        "date_part"(name: &str, at: Timestamp) -> Option<f64> = float(of_timestamp(name, at.0, None)?);
        "date_part"(name: &str, at: TimestampTz) [Stable context] -> Option<f64> =
            float(of_timestamp(name, at.0, Some(zone(context)))?);
        "date_part"(name: &str, interval: Interval) -> Option<f64> = float(of_interval(name, interval)?);
        "date_trunc"(name: &str, at: Timestamp) -> Timestamp =
            Timestamp(truncate(at.0, unit(name, Type::TIMESTAMP)?)?);
        "date_trunc"(name: &str, at: TimestampTz) [Stable context] -> TimestampTz =
            truncate_in_zone(name, at, zone(context))?;
        "date_trunc"(name: &str, at: TimestampTz, zone: &str) -> TimestampTz =
            truncate_in_zone(name, at, &zone_in_value(zone)?)?;
        "date_trunc"(name: &str, interval: Interval) -> Interval = match unit(name, Type::INTERVAL)? {
            Unit::Week => return Err(unsupported(name, Type::INTERVAL)),
            unit => interval.truncate(unit),
        };
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Field {
    Unit(Unit),
    DayOfWeek,
    IsoDayOfWeek,
    DayOfYear,
    IsoYear,
    Julian,
    Epoch,
    Zone,
    ZoneHour,
    ZoneMinute,
}

fn field(name: &str, ty: Type) -> Result<Field> {
    let has_capitals = name.bytes().any(|byte| byte.is_ascii_uppercase());
    let name = if has_capitals { Cow::Owned(name.to_ascii_lowercase()) } else { Cow::Borrowed(name) };
    Ok(match &*name {
        "dow" => Field::DayOfWeek,
        "isodow" => Field::IsoDayOfWeek,
        "doy" => Field::DayOfYear,
        "isoyear" => Field::IsoYear,
        "julian" | "j" | "jd" => Field::Julian,
        "epoch" => Field::Epoch,
        "timezone" => Field::Zone,
        "timezone_h" | "timezone_hour" => Field::ZoneHour,
        "timezone_m" | "timezone_minute" => Field::ZoneMinute,
        _ => Field::Unit(Unit::from_name(&name).ok_or_else(|| unrecognized(&name, ty))?),
    })
}

fn unit(name: &str, ty: Type) -> Result<Unit> {
    match field(name, ty)? {
        Field::Unit(unit) => Ok(unit),
        Field::Zone | Field::ZoneHour | Field::ZoneMinute => Err(unsupported(name, ty)),
        _ => Err(unrecognized(name, ty)),
    }
}

fn unrecognized(name: &str, ty: Type) -> Error {
    error!(INVALID_PARAMETER_VALUE, "unit \"{name}\" not recognized for type {ty}")
}

fn unsupported(name: &str, ty: Type) -> Error {
    error!(FEATURE_NOT_SUPPORTED, "unit \"{name}\" not supported for type {ty}")
}

fn float(number: Option<Decimal>) -> Option<f64> {
    number.as_ref().map(Decimal::to_f64)
}

/// Fields that only grow are infinite for an infinite value. Those that cycle are NULL.
fn of_infinity(field: Field, sign: i64) -> Option<Decimal> {
    let grows = matches!(field, Field::Julian | Field::IsoYear | Field::Epoch)
        || matches!(field, Field::Unit(unit) if unit >= Unit::Year);
    grows.then_some(if sign < 0 { Decimal::NEG_INFINITY } else { Decimal::INFINITY })
}

/// There is no year 0, nor a century or millennium 0.
fn ordinal(year: i64, length: i64) -> i64 {
    let count = (year + length - 1).div_euclid(length);
    if count > 0 { count } else { count - 1 }
}

fn calendar_field(field: Field, days: i64) -> Option<i64> {
    let (year, month, day) = civil_from_days(days);
    Some(match field {
        Field::Unit(Unit::Day) => day,
        Field::Unit(Unit::Week) => iso_week(days).1,
        Field::Unit(Unit::Month) => month,
        Field::Unit(Unit::Quarter) => (month + 2) / 3,
        Field::Unit(Unit::Year) => ordinal(year, 1),
        Field::Unit(Unit::Decade) => year.div_euclid(10),
        Field::Unit(Unit::Century) => ordinal(year, 100),
        Field::Unit(Unit::Millennium) => ordinal(year, 1000),
        Field::DayOfWeek => day_of_week(days),
        Field::IsoDayOfWeek => days - start_of_week(days) + 1,
        Field::DayOfYear => days - days_from_civil(year, 1, 0),
        Field::IsoYear => ordinal(iso_week(days).0, 1),
        Field::Julian => days - MIN_DATE,
        Field::Epoch => (days - UNIX_EPOCH_DATE) * 86_400,
        _ => return None,
    })
}

fn clock_field(field: Field, micros: i64) -> Option<Decimal> {
    let (hours, minutes, rest) = split_time(micros);
    Some(match field {
        Field::Unit(Unit::Hour) => hours.into(),
        Field::Unit(Unit::Minute) => minutes.into(),
        Field::Unit(Unit::Second) => Decimal::new(rest.into(), 6),
        Field::Unit(Unit::Millisecond) => Decimal::new(rest.into(), 3),
        Field::Unit(Unit::Microsecond) => rest.into(),
        Field::Epoch => Decimal::new(micros.into(), 6),
        _ => return None,
    })
}

fn of_date(name: &str, days: i64) -> Result<Option<Decimal>> {
    let field = field(name, Type::Date)?;
    let value = calendar_field(field, days).ok_or_else(|| unsupported(name, Type::Date))?;
    Ok(if is_finite_date(days) { Some(value.into()) } else { of_infinity(field, days) })
}

fn of_time(name: &str, micros: i64) -> Result<Option<Decimal>> {
    clock_field(field(name, Type::TIME)?, micros).map(Some).ok_or_else(|| unsupported(name, Type::TIME))
}

fn zone_field(field: Field, seconds: i64) -> Option<Decimal> {
    match field {
        Field::Zone => Some(seconds.into()),
        Field::ZoneHour => Some((seconds / 3600).into()),
        Field::ZoneMinute => Some((seconds / 60 % 60).into()),
        _ => None,
    }
}

fn of_zoned_time(name: &str, own: ZonedTime) -> Result<Option<Decimal>> {
    let field = field(name, Type::TIMETZ)?;
    let micros = if field == Field::Epoch { own.utc() } else { own.time };
    let value = zone_field(field, own.offset).or_else(|| clock_field(field, micros));
    value.map(Some).ok_or_else(|| unsupported(name, Type::TIMETZ))
}

fn of_timestamp(name: &str, at: i64, zone: Option<&TimeZone>) -> Result<Option<Decimal>> {
    let ty = if zone.is_some() { Type::TIMESTAMPTZ } else { Type::TIMESTAMP };
    let field = field(name, ty)?;
    if !is_finite_timestamp(at) {
        return Ok(of_infinity(field, at));
    }
    let offset = zone.map(|zone| offset_at(zone, at));
    let (days, time) = split_timestamp(at + offset.unwrap_or(0) * MICROS_PER_SECOND);
    let value = match field {
        Field::Epoch => Some(Decimal::new(i128::from(at) - i128::from(UNIX_EPOCH_TIMESTAMP), 6)),
        Field::Julian => {
            Some(Decimal::from(time).div(&MICROS_PER_DAY.into())?.add(&(days - MIN_DATE).into())?)
        }
        Field::Zone | Field::ZoneHour | Field::ZoneMinute => {
            offset.and_then(|seconds| zone_field(field, seconds))
        }
        _ => clock_field(field, time).or_else(|| calendar_field(field, days).map(Decimal::from)),
    };
    value.map(Some).ok_or_else(|| unsupported(name, ty))
}

fn of_interval(name: &str, interval: Interval) -> Result<Option<Decimal>> {
    let field = field(name, Type::INTERVAL)?;
    let (months, days) = (i64::from(interval.months), i64::from(interval.days));
    let value = match field {
        Field::Epoch => {
            // A year is 365.25 days here, and a month 30.
            let quarter_days = months / 12 * 1461 + (months % 12 * 30 + days) * 4;
            Decimal::new(
                i128::from(quarter_days) * i128::from(MICROS_PER_DAY / 4) + i128::from(interval.micros),
                6,
            )
        }
        Field::Unit(Unit::Day) => days.into(),
        Field::Unit(Unit::Week) => (days / 7).into(),
        Field::Unit(Unit::Month) => (months % 12).into(),
        Field::Unit(Unit::Quarter) => (months % 12 / 3 + if months < 0 { -1 } else { 1 }).into(),
        Field::Unit(unit) if unit >= Unit::Year => (months / unit.length().0).into(),
        _ => clock_field(field, interval.micros).ok_or_else(|| unsupported(name, Type::INTERVAL))?,
    };
    Ok(match (interval.infinite_sign(), field) {
        (0, _) => Some(value),
        (sign, Field::Unit(Unit::Hour | Unit::Day)) => of_infinity(Field::Epoch, sign),
        (sign, _) => of_infinity(field, sign),
    })
}

fn truncate(at: i64, unit: Unit) -> Result<i64> {
    if !is_finite_timestamp(at) {
        return Ok(at);
    }
    let (days, _) = split_timestamp(at);
    let first_day = match unit.length() {
        (0, 0, micros) => return Ok(at - at.rem_euclid(micros)),
        (0, 1, _) => days,
        (0, ..) => start_of_week(days),
        (length, ..) => {
            let (year, month, _) = civil_from_days(days);
            let origin = if unit > Unit::Decade { 12 } else { 0 };
            let months = year * 12 + month - 1;
            let first = months - (months - origin).rem_euclid(length);
            days_from_civil(first.div_euclid(12), first.rem_euclid(12) + 1, 1)
        }
    };
    date_to_timestamp(first_day)
}

/// Below a day the offset is kept, so the hour that clocks repeat stays two hours.
fn truncate_in_zone(name: &str, at: TimestampTz, zone: &TimeZone) -> Result<TimestampTz> {
    let (unit, local) = (unit(name, Type::TIMESTAMPTZ)?, to_local(zone, at.0));
    let truncated = truncate(local, unit)?;
    Ok(TimestampTz(if unit >= Unit::Day { to_utc(zone, truncated)? } else { at.0 - (local - truncated) }))
}
