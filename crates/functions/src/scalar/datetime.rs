//! Arithmetic on dates, times and intervals, their constructors, and the clock.
//!
//! Months and days are added in local time and the rest in elapsed time, so `1 day` and `24 hours`
//! differ across a change of clocks. A timestamp without a zone is treated as one in UTC.

use twill_types::datetime::*;
use twill_types::{Error, Interval, Result, Style, TimeZone, Type, bail, error, text};

use crate::define::{Date, Time, Timestamp, TimestampTz, define};
use crate::{Context, Function, float_mul};

pub fn functions() -> Vec<Function> {
    let mut list = operators();
    list.extend(define! {
        "now" | "current_timestamp" | "transaction_timestamp"() [Stable context] -> TimestampTz =
            TimestampTz(context.environment.transaction_start);
        "statement_timestamp"() [Stable context] -> TimestampTz =
            TimestampTz(context.environment.statement_start);
        "clock_timestamp"() [Volatile _] -> TimestampTz = TimestampTz(now());
        "timeofday"() [Volatile context] -> Option<String> =
            crate::template::moment_text(now(), Some(zone(context)), "Dy Mon DD HH24:MI:SS.US YYYY TZ")?;
        "timestamptz"(date: Date, time: Time) [Stable context] -> TimestampTz =
            TimestampTz(to_utc(zone(context), add(date_to_timestamp(date.0)?, elapsed(time.0), None)?)?);
        "localtimestamp"() [Stable context] -> Timestamp = Timestamp(local_now(context));
        "localtime"() [Stable context] -> Time = Time(split_timestamp(local_now(context)).1);
        "current_date"() [Stable context] -> Date = Date(timestamp_to_date(local_now(context)));

        "timezone"(name: &str, at: TimestampTz) -> Timestamp = in_zone(&zone_at_utc(name, at.0)?, at)?;
        "timezone"(name: &str, local: Timestamp) -> TimestampTz =
            TimestampTz(to_utc(&zone_at_local(name, local.0)?, local.0)?);
        "timezone"(offset: Interval, at: TimestampTz) -> Timestamp =
            Timestamp(add(at.0, zone_offset(offset)?, None)?);
        "timezone"(offset: Interval, local: Timestamp) -> TimestampTz =
            TimestampTz(add(local.0, zone_offset(offset)?.neg()?, None)?);
        "timezone"(at: TimestampTz) [Stable context] -> Timestamp = in_zone(zone(context), at)?;
        "timezone"(local: Timestamp) [Stable context] -> TimestampTz =
            TimestampTz(to_utc(zone(context), local.0)?);

        "age"(a: Timestamp, b: Timestamp) -> Interval = age(a.0, b.0)?;
        "age"(a: TimestampTz, b: TimestampTz) [Stable context] -> Interval =
            age(to_local(zone(context), a.0), to_local(zone(context), b.0))?;
        "age"(since: Timestamp) [Stable context] -> Interval = age(midnight(context)?, since.0)?;
        "age"(since: TimestampTz) [Stable context] -> Interval =
            age(midnight(context)?, to_local(zone(context), since.0))?;
        "justify_hours"(interval: Interval) -> Interval = justify(interval, true, false)?;
        "justify_days"(interval: Interval) -> Interval = justify(interval, false, true)?;
        "justify_interval"(interval: Interval) -> Interval = justify(interval, true, true)?;
        "isfinite"(date: Date) -> bool = is_finite_date(date.0);
        "isfinite"(at: Timestamp) -> bool = is_finite_timestamp(at.0);
        "isfinite"(at: TimestampTz) -> bool = is_finite_timestamp(at.0);
        "isfinite"(interval: Interval) -> bool = interval.infinite_sign() == 0;
        "date_bin"(stride: Interval, at: Timestamp, origin: Timestamp) -> Timestamp =
            Timestamp(bin(stride, at.0, origin.0)?);
        "date_bin"(stride: Interval, at: TimestampTz, origin: TimestampTz) -> TimestampTz =
            TimestampTz(bin(stride, at.0, origin.0)?);

        "make_date"(year: i32, month: i32, day: i32) -> Date = Date(make_date([year, month, day])?);
        "make_time"(hour: i32, minute: i32, second: f64) -> Time = Time(make_time(hour, minute, second)?);
        "make_timestamp"(y: i32, m: i32, d: i32, hour: i32, minute: i32, second: f64) -> Timestamp =
            Timestamp(make_timestamp([y, m, d], hour, minute, second)?);
        "make_timestamptz"(y: i32, m: i32, d: i32, hour: i32, minute: i32, second: f64) [Stable context]
            -> TimestampTz =
            TimestampTz(to_utc(zone(context), make_timestamp([y, m, d], hour, minute, second)?)?);
        "make_timestamptz"(y: i32, m: i32, d: i32, hour: i32, minute: i32, second: f64, name: &str)
            -> TimestampTz =
        {
            let local = make_timestamp([y, m, d], hour, minute, second)?;
            TimestampTz(to_utc(&zone_after_time(name, local)?, local)?)
        };
        "make_interval"(years: i32, months: i32, weeks: i32, days: i32, hours: i32, minutes: i32, seconds: f64)
            -> Interval = {
            let whole = |large: i32, factor: i128, small: i32| i128::from(large) * factor + i128::from(small);
            let micros = whole(hours, 60, minutes) * i128::from(MICROS_PER_MINUTE)
                + seconds_to_micros(float_mul(seconds, 1e6).map(|_| seconds)?, Type::INTERVAL)?;
            Interval::new(whole(years, 12, months), whole(weeks, 7, days), micros)?
        };
        "to_timestamp"(seconds: f64) -> TimestampTz = TimestampTz(from_epoch(seconds)?);
        "date_add"(at: TimestampTz, span: Interval, name: &str) -> TimestampTz =
            TimestampTz(add(at.0, span, Some(&zone_in_value(name)?))?);
        "date_subtract"(at: TimestampTz, span: Interval, name: &str) -> TimestampTz =
            TimestampTz(add(at.0, span.neg()?, Some(&zone_in_value(name)?))?);
    });
    list
}

fn operators() -> Vec<Function> {
    define! {
        "+"(date: Date, days: i32) -> Date = add_days(date, days.into())?;
        "+"(days: i32, date: Date) -> Date = add_days(date, days.into())?;
        "-"(date: Date, days: i32) -> Date = add_days(date, -i64::from(days))?;
        "-"(a: Date, b: Date) -> i32 = match is_finite_date(a.0) && is_finite_date(b.0) {
            true => (a.0 - b.0) as i32,
            false => bail!(DATETIME_OVERFLOW, "cannot subtract infinite dates"),
        };
        "+"(date: Date, span: Interval) -> Timestamp =
            Timestamp(add(date_to_timestamp(date.0)?, span, None)?);
        "+"(span: Interval, date: Date) -> Timestamp =
            Timestamp(add(date_to_timestamp(date.0)?, span, None)?);
        "-"(date: Date, span: Interval) -> Timestamp =
            Timestamp(add(date_to_timestamp(date.0)?, span.neg()?, None)?);
        "+" | "timestamp"(date: Date, time: Time) -> Timestamp =
            Timestamp(add(date_to_timestamp(date.0)?, elapsed(time.0), None)?);
        "+"(time: Time, date: Date) -> Timestamp =
            Timestamp(add(date_to_timestamp(date.0)?, elapsed(time.0), None)?);

        "+"(at: Timestamp, span: Interval) -> Timestamp = Timestamp(add(at.0, span, None)?);
        "+"(span: Interval, at: Timestamp) -> Timestamp = Timestamp(add(at.0, span, None)?);
        "-"(at: Timestamp, span: Interval) -> Timestamp = Timestamp(add(at.0, span.neg()?, None)?);
        "-"(a: Timestamp, b: Timestamp) -> Interval = difference(a.0, b.0)?;
        "+" | "date_add"(at: TimestampTz, span: Interval) [Stable context] -> TimestampTz =
            TimestampTz(add(at.0, span, Some(zone(context)))?);
        "+"(span: Interval, at: TimestampTz) [Stable context] -> TimestampTz =
            TimestampTz(add(at.0, span, Some(zone(context)))?);
        "-" | "date_subtract"(at: TimestampTz, span: Interval) [Stable context] -> TimestampTz =
            TimestampTz(add(at.0, span.neg()?, Some(zone(context)))?);
        "-"(a: TimestampTz, b: TimestampTz) -> Interval = difference(a.0, b.0)?;

        "+"(time: Time, span: Interval) -> Time = add_to_time(time, span)?;
        "+"(span: Interval, time: Time) -> Time = add_to_time(time, span)?;
        "-"(time: Time, span: Interval) -> Time = add_to_time(time, span.neg()?)?;
        "-"(a: Time, b: Time) -> Interval = elapsed(a.0 - b.0);

        "+"(a: Interval, b: Interval) -> Interval = a.add(b)?;
        "-"(a: Interval, b: Interval) -> Interval = a.sub(b)?;
        "-"(a: Interval) -> Interval = a.neg()?;
        "*"(span: Interval, factor: f64) -> Interval = span.mul(factor)?;
        "*"(factor: f64, span: Interval) -> Interval = span.mul(factor)?;
        "/"(span: Interval, divisor: f64) -> Interval = span.div(divisor)?;
    }
}

pub fn zone(context: Context<'_>) -> &TimeZone {
    &context.environment.style.zone
}

fn local_now(context: Context) -> i64 {
    to_local(zone(context), context.environment.transaction_start)
}

fn midnight(context: Context) -> Result<i64> {
    date_to_timestamp(timestamp_to_date(local_now(context)))
}

fn in_zone(zone: &TimeZone, at: TimestampTz) -> Result<Timestamp> {
    let local = to_local(zone, at.0);
    Ok(Timestamp(if is_finite_timestamp(local) { check_timestamp(local.into())? } else { local }))
}

pub fn zone_offset(offset: Interval) -> Result<Interval> {
    if offset.months != 0 || offset.days != 0 {
        bail!(
            INVALID_PARAMETER_VALUE,
            "interval time zone must be finite and must not include months or days"
        );
    }
    Ok(offset)
}

/// As in a timestamp's text, `+02` is east of Greenwich. The same as a zone's name would be west.
fn zone_after_time(name: &str, local: i64) -> Result<TimeZone> {
    if !name.starts_with(|c: char| c.is_ascii_digit() || c == '+' || c == '-') {
        return zone_at_local(name, local);
    }
    let midnight = text::parse(&format!("2000-01-01 00:00 {name}"), Type::TIMESTAMPTZ, &Style::DEFAULT);
    let midnight =
        midnight.map_err(|_| error!(INVALID_PARAMETER_VALUE, "invalid numeric time zone \"{name}\""))?;
    time_zone(&(midnight.as_int() as f64 / -MICROS_PER_HOUR as f64).to_string())
}

fn elapsed(micros: i64) -> Interval {
    Interval { micros, ..Interval::default() }
}

fn add_days(date: Date, days: i64) -> Result<Date> {
    Ok(if is_finite_date(date.0) { Date(check_date(date.0 + days)?) } else { date })
}

pub fn add_to_time(time: Time, span: Interval) -> Result<Time> {
    if span.infinite_sign() != 0 {
        bail!(DATETIME_OVERFLOW, "cannot add infinite interval to time");
    }
    Ok(Time((time.0 + span.micros % MICROS_PER_DAY).rem_euclid(MICROS_PER_DAY)))
}

fn infinite_sign(micros: i64) -> i64 {
    if is_finite_timestamp(micros) { 0 } else { micros.signum() }
}

pub fn add(mut at: i64, span: Interval, zone: Option<&TimeZone>) -> Result<i64> {
    match (infinite_sign(at), span.infinite_sign()) {
        (0, 0) => {}
        (1, -1) | (-1, 1) => return Err(Error::out_of_range(Type::TIMESTAMP)),
        (a, b) => return Ok(if a + b > 0 { i64::MAX } else { i64::MIN }),
    }
    let move_date = |at: i64, change: &dyn Fn(i64) -> i64| {
        let (days, time) = split_timestamp(zone.map_or(at, |zone| to_local(zone, at)));
        let local = check_timestamp(join_timestamp(change(days), time))?;
        zone.map_or(Ok(local), |zone| to_utc(zone, local))
    };
    if span.months != 0 {
        at = move_date(at, &|days| {
            let (year, month, day) = civil_from_days(days);
            let months = year * 12 + month - 1 + i64::from(span.months);
            let (year, month) = (months.div_euclid(12), months.rem_euclid(12) + 1);
            days_from_civil(year, month, day.min(days_in_month(year, month)))
        })?;
    }
    if span.days != 0 {
        at = move_date(at, &|days| days + i64::from(span.days))?;
    }
    check_timestamp(i128::from(at) + i128::from(span.micros))
}

fn infinite_difference(a: i64, b: i64) -> Option<Result<Interval>> {
    (!is_finite_timestamp(a) || !is_finite_timestamp(b))
        .then(|| Interval::infinity(infinite_sign(a) - infinite_sign(b)))
}

fn difference(a: i64, b: i64) -> Result<Interval> {
    infinite_difference(a, b)
        .unwrap_or_else(|| justify(Interval::new(0, 0, i128::from(a) - i128::from(b))?, true, false))
}

/// Subtracts field by field, borrowing days from the earlier date's month.
fn age(a: i64, b: i64) -> Result<Interval> {
    if let Some(result) = infinite_difference(a, b) {
        return result;
    }
    if a < b {
        return age(b, a)?.neg();
    }
    let ((a_days, a_time), (b_days, b_time)) = (split_timestamp(a), split_timestamp(b));
    let (later, earlier) = (civil_from_days(a_days), civil_from_days(b_days));
    let mut months = (later.0 - earlier.0) * 12 + later.1 - earlier.1;
    let mut days = later.2 - earlier.2 - i64::from(a_time < b_time);
    if days < 0 {
        days += days_in_month(earlier.0, earlier.1);
        months -= 1;
    }
    Interval::new(months.into(), days.into(), (a_time - b_time).rem_euclid(MICROS_PER_DAY).into())
}

/// Carries whole days out of the time, whole months out of the days, or both, leaving one sign.
fn justify(interval: Interval, hours: bool, days: bool) -> Result<Interval> {
    const DAY: i128 = MICROS_PER_DAY as i128;
    let (old_months, old_days, old_micros) = interval.wide();
    match (hours, days) {
        _ if interval.infinite_sign() != 0 => Ok(interval),
        (true, true) => {
            Interval::new(interval.span() / DAY / 30, interval.span() / DAY % 30, interval.span() % DAY)
        }
        (true, false) => Interval::new(
            old_months,
            (old_days * DAY + old_micros) / DAY,
            (old_days * DAY + old_micros) % DAY,
        ),
        (false, _) => {
            Interval::new((old_months * 30 + old_days) / 30, (old_months * 30 + old_days) % 30, old_micros)
        }
    }
}

fn bin(stride: Interval, at: i64, origin: i64) -> Result<i64> {
    match () {
        () if !is_finite_timestamp(at) => Ok(at),
        () if !is_finite_timestamp(origin) => bail!(DATETIME_OVERFLOW, "origin out of range"),
        () if stride.infinite_sign() != 0 => {
            bail!(DATETIME_OVERFLOW, "timestamps cannot be binned into infinite intervals")
        }
        () if stride.months != 0 => bail!(
            FEATURE_NOT_SUPPORTED,
            "timestamps cannot be binned into intervals containing months or years"
        ),
        () if stride.span() <= 0 => bail!(DATETIME_OVERFLOW, "stride must be greater than zero"),
        () if i64::try_from(stride.span()).is_err() || at.checked_sub(origin).is_none() => {
            Err(Error::out_of_range(Type::INTERVAL))
        }
        () => {
            check_timestamp(i128::from(at) - (i128::from(at) - i128::from(origin)).rem_euclid(stride.span()))
        }
    }
}

/// A negative year is BC.
fn make_date([year, month, day]: [i32; 3]) -> Result<i64> {
    let date =
        valid_date(i64::from(year) + i64::from(year < 0), month.into(), day.into()).filter(|_| year != 0);
    check_date(date.ok_or_else(|| {
        error!(DATETIME_OVERFLOW, "date field value out of range: {year}-{month:02}-{day:02}")
    })?)
}

fn make_time(hour: i32, minute: i32, second: f64) -> Result<i64> {
    let valid = (0..=24).contains(&hour) && (0..60).contains(&minute) && (0.0..=60.0).contains(&second);
    let time = || i64::from(hour * 60 + minute) * MICROS_PER_MINUTE + (second * 1e6).round_ties_even() as i64;
    let time = valid.then(time).filter(|&time| time <= MICROS_PER_DAY);
    time.ok_or_else(|| {
        error!(DATETIME_OVERFLOW, "time field value out of range: {hour}:{minute:02}:{second:02}")
    })
}

fn make_timestamp(date: [i32; 3], hour: i32, minute: i32, second: f64) -> Result<i64> {
    check_timestamp(join_timestamp(make_date(date)?, make_time(hour, minute, second)?))
}

fn seconds_to_micros(seconds: f64, result: Type) -> Result<i128> {
    if seconds.abs() < 1e15 {
        Ok((seconds * 1e6).round_ties_even() as i128)
    } else {
        Err(Error::out_of_range(result))
    }
}

fn from_epoch(seconds: f64) -> Result<i64> {
    if seconds.is_infinite() {
        return Ok(seconds as i64);
    }
    check_timestamp(seconds_to_micros(
        seconds + (UNIX_EPOCH_TIMESTAMP / MICROS_PER_SECOND) as f64,
        Type::TIMESTAMP,
    )?)
}
