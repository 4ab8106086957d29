//! Date and time functions. A date that is not one gives NULL, as does a result beyond the year 9999.

use twill_types::datetime::{self, MICROS_PER_DAY, MICROS_PER_SECOND};
use twill_types::{Decimal, Result, Style, TimeZone, Type, Value, error, text};

use super::Duration;
use super::calendar::{Unit, fields_of, fields_of_time, week, weekday};
use super::date_format::{day_name, format, read};
use super::moment::{self, DATETIMES, EPOCH, parse_datetime, parse_time};
use crate::define::{Date, Timestamp, TimestampTz, define};
use crate::{Context, Function};

/// What TO_DAYS gives for 2000-01-01.
const DAYS_BEFORE: i64 = 730_485;
/// Unix times end early in the year 3001.
const END_OF_UNIX_TIME: i64 = 32_536_771_200 * MICROS_PER_SECOND;

pub fn functions() -> Vec<Function> {
    define! {
        "now" | "current_timestamp" | "localtime" | "localtimestamp"(digits: i64) [Stable context] -> Timestamp =
            Timestamp(cut(now(context), digits));
        "sysdate"(digits: i64) [Volatile context] -> Timestamp = Timestamp(cut(datetime::to_local(zone(context), datetime::now()), digits));
        "utc_timestamp"(digits: i64) [Stable context] -> Timestamp = Timestamp(cut(context.environment.statement_start, digits));
        "curtime" | "current_time"(digits: i64) [Stable context] -> Duration = Duration(moment::time_of(cut(now(context), digits)));
        "utc_time"(digits: i64) [Stable context] -> Duration = Duration(moment::time_of(cut(context.environment.statement_start, digits)));
        "curdate" | "current_date"() [Stable context] -> Date = Date(datetime::timestamp_to_date(now(context)));
        "utc_date"() [Stable context] -> Date = Date(datetime::timestamp_to_date(context.environment.statement_start));
        "unix_timestamp"() [Stable context] -> i64 = (context.environment.statement_start - EPOCH) / MICROS_PER_SECOND;
        "unix_timestamp"(at: TimestampTz) -> Decimal =
            Decimal::new(Some(at.0.saturating_sub(EPOCH)).filter(|own| (0..END_OF_UNIX_TIME).contains(own)).unwrap_or(0).into(), 6);
        "from_unixtime"(seconds: &Decimal) [Stable context] -> Option<Timestamp> = from_unix(seconds, context).map(Timestamp);
        "from_unixtime"(seconds: &Decimal, template: &str) [Stable context] -> Option<String> =
            from_unix(seconds, context).and_then(|own| format(template, fields_of(own)));
        "convert_tz"(at: Timestamp, from: &str, to: &str) -> Option<Timestamp> = convert_zone(at.0, from, to).map(Timestamp);

        "year"(day: Date) -> i64 = date_fields(day)[0];
        "month"(day: Date) -> i64 = date_fields(day)[1];
        "day" | "dayofmonth"(day: Date) -> i64 = date_fields(day)[2];
        "quarter"(day: Date) -> i64 = (date_fields(day)[1] + 2) / 3;
        "hour"(time: Duration) -> i64 = fields_of_time(time.0)[3];
        "minute"(time: Duration) -> i64 = fields_of_time(time.0)[4];
        "second"(time: Duration) -> i64 = fields_of_time(time.0)[5];
        "microsecond"(time: Duration) -> i64 = fields_of_time(time.0)[6];
        "weekday"(day: Date) -> Option<i64> = real(day).map(weekday);
        "dayofweek"(day: Date) -> Option<i64> = real(day).map(|own| (weekday(own) + 1) % 7 + 1);
        "dayofyear"(day: Date) -> Option<i64> = real(day).map(|own| own - datetime::days_from_civil(date_fields(day)[0], 1, 1) + 1);
        "dayname"(day: Date) -> Option<&str> = real(day).map(|own| day_name(weekday(own)));
        "monthname"(day: Date) -> Option<&str> = real(day).map(|_| twill_types::datetime::MONTH_NAMES[date_fields(day)[1] as usize - 1]);
        "week"(day: Date) -> Option<i64> = real(day).map(|own| week(own, 0).1);
        "week"(day: Option<Date>, mode: Option<i64>) -> Option<i64> = day.and_then(real).map(|own| week(own, mode.unwrap_or(0)).1);
        "weekofyear"(day: Date) -> Option<i64> = real(day).map(|own| week(own, 3).1);
        "yearweek"(day: Date) -> Option<i64> = year_week(day, 0);
        "yearweek"(day: Date, mode: i64) -> Option<i64> = year_week(day, mode);
        "extract"(unit: &str, at: Timestamp) -> i64 = Unit::named(unit)?.extract(fields_of(at.0));
        "extract"(unit: &str, time: Duration) -> i64 = Unit::named(unit)?.extract(fields_of_time(time.0)) * time.0.signum();
        "extract"(unit: &str, text: &str) [Immutable context] -> Option<i64> = {
            let unit = Unit::named(unit)?;
            match unit.has_date() {
                true => parse_datetime(text, zone(context)).map(|(own, _)| unit.extract(fields_of(own))),
                false => parse_time(text, zone(context)).map(|(own, _)| unit.extract(fields_of_time(own)) * own.signum()),
            }
        };

        "last_day"(day: Date) -> Option<Date> = real(day).map(|own| {
            let [year, month, day] = date_fields(day);
            Date(own - day + datetime::days_in_month(year, month))
        });
        "to_days"(day: Date) -> Option<i64> = real(day).map(|own| own + DAYS_BEFORE);
        "to_seconds"(at: Timestamp) -> Option<i64> = valid(at.0).map(|own| (own - DATETIMES.start) / MICROS_PER_SECOND);
        "from_days"(days: i64) -> Option<Date> =
            if days < 366 { Some(Date(twill_types::mysql::ZERO_DATE)) } else { real(Date(days - DAYS_BEFORE)).map(Date) };
        "makedate"(year: i64, day: i64) -> Option<Date> = ((0..=9999).contains(&year) && day > 0).then(|| {
            datetime::days_from_civil(if year < 100 { moment::full_year(year) } else { year }, 1, 1).saturating_add(day - 1)
        }).and_then(|own| real(Date(own))).map(Date);
        "maketime"(hour: i64, minute: i64, second: &Decimal) -> Option<Duration> =
            micros_of(second).filter(|own| (0..60).contains(&minute) && (0..60 * MICROS_PER_SECOND).contains(own)).map(|micros| {
                Duration((moment::seconds_of(hour.clamp(-999, 999).abs(), minute, 0) + micros) * if hour < 0 { -1 } else { 1 })
            });
        "sec_to_time"(seconds: &Decimal) -> Duration =
            Duration(micros_of(seconds).unwrap_or(if seconds.is_negative() { i64::MIN } else { i64::MAX }));
        "time_to_sec"(time: Duration) -> i64 = time.0 / MICROS_PER_SECOND;
        "period_add"(period: i64, months: i64) -> i64 = {
            let all = months_of(period)?.saturating_add(months);
            (all / 12).saturating_mul(100).saturating_add(all % 12 + 1)
        };
        "period_diff"(a: i64, b: i64) -> i64 = months_of(a)? - months_of(b)?;

        "date_add"(at: &str, amount: &str, unit: &str) [Immutable context] -> Option<String> = shift_text(at, amount, unit, 1, context)?;
        "date_sub"(at: &str, amount: &str, unit: &str) [Immutable context] -> Option<String> = shift_text(at, amount, unit, -1, context)?;
        "date_add"(at: Timestamp, amount: &str, unit: &str) -> Option<Timestamp> = shift(at.0, amount, unit, 1)?.map(Timestamp);
        "date_sub"(at: Timestamp, amount: &str, unit: &str) -> Option<Timestamp> = shift(at.0, amount, unit, -1)?.map(Timestamp);
        "date_add"(day: Date, amount: &str, unit: &str) -> Option<Date> = shift_date(day, amount, unit, 1)?;
        "date_sub"(day: Date, amount: &str, unit: &str) -> Option<Date> = shift_date(day, amount, unit, -1)?;
        "date_add"(time: Duration, amount: &str, unit: &str) -> Option<Duration> = shift_time(time, amount, unit, 1)?;
        "date_sub"(time: Duration, amount: &str, unit: &str) -> Option<Duration> = shift_time(time, amount, unit, -1)?;
        "addtime"(at: &str, time: Duration) [Immutable context] -> Option<String> = add_to_text(at, time.0, context);
        "subtime"(at: &str, time: Duration) [Immutable context] -> Option<String> = add_to_text(at, -time.0, context);
        "addtime" | "timestamp"(at: Timestamp, time: Duration) -> Option<Timestamp> = valid(at.0.saturating_add(time.0)).map(Timestamp);
        "subtime"(at: Timestamp, time: Duration) -> Option<Timestamp> = valid(at.0.saturating_sub(time.0)).map(Timestamp);
        "addtime"(a: Duration, b: Duration) -> Duration = Duration(a.0 + b.0);
        "subtime"(a: Duration, b: Duration) -> Duration = Duration(a.0 - b.0);
        "datediff"(a: Date, b: Date) -> Option<i64> = real(a).zip(real(b)).map(|(a, b)| a - b);
        "timediff"(a: &str, b: &str) [Immutable context] -> Option<Duration> =
            match time_or_moment(a, context).zip(time_or_moment(b, context)) {
                Some(((a, a_has_date), (b, b_has_date))) if a_has_date == b_has_date => Some(Duration(a - b)),
                _ => None,
            };
        "timestampdiff"(unit: &str, from: Timestamp, to: Timestamp) -> Option<i64> = {
            let unit = Unit::named(unit)?;
            valid(from.0).zip(valid(to.0)).map(|(from, to)| unit.between(from, to))
        };

        "date_format"(at: Timestamp, template: &str) -> Option<String> = format(template, fields_of(at.0));
        "time_format"(time: Duration, template: &str) -> Option<String> =
            format(template, fields_of_time(time.0)).map(|own| if time.0 < 0 { format!("-{own}") } else { own });
        "str_to_date"(text: &str, template: &str) -> Option<Timestamp> =
            read(text, template)?.and_then(|[fields @ .., micros]| moment::compose(fields).map(|own| Timestamp(own + micros)));
        "STR_TO_TIME"(text: &str, template: &str) -> Option<Duration> =
            read(text, template)?.map(|[.., hour, minute, second, micros]| Duration(moment::seconds_of(hour, minute, second) + micros));
    }
}

fn zone<'a>(context: Context<'a>) -> &'a TimeZone {
    &context.environment.style.zone
}

fn now(context: Context) -> i64 {
    datetime::to_local(zone(context), context.environment.statement_start)
}

fn cut(moment: i64, digits: i64) -> i64 {
    moment - moment.rem_euclid(10_i64.pow(6 - digits.clamp(0, 6) as u32))
}

fn valid(moment: i64) -> Option<i64> {
    DATETIMES.contains(&moment).then_some(moment)
}

fn real(day: Date) -> Option<i64> {
    valid(day.0.saturating_mul(MICROS_PER_DAY)).map(|_| day.0)
}

fn date_fields(day: Date) -> [i64; 3] {
    if datetime::is_finite_date(day.0) { datetime::civil_from_days(day.0).into() } else { [0; 3] }
}

fn year_week(day: Date, mode: i64) -> Option<i64> {
    real(day).map(|own| week(own, mode | 2)).map(|(year, week)| year * 100 + week)
}

fn micros_of(seconds: &Decimal) -> Option<i64> {
    seconds.mul(&MICROS_PER_SECOND.into()).ok()?.to_i64()
}

fn months_of(period: i64) -> Result<i64> {
    let (year, month) = (period / 100, period % 100);
    match month {
        1..=12 => Ok(if year < 100 { moment::full_year(year) } else { year } * 12 + month - 1),
        _ => Err(error!(INVALID_PARAMETER_VALUE, "Incorrect period {period}").number(1210)),
    }
}

fn from_unix(seconds: &Decimal, context: Context) -> Option<i64> {
    let micros = micros_of(seconds).filter(|own| (0..END_OF_UNIX_TIME).contains(own))?;
    Some(datetime::to_local(zone(context), EPOCH + micros))
}

/// A moment outside Unix time stays as it is.
fn convert_zone(local: i64, from: &str, to: &str) -> Option<i64> {
    let named = |name: &str| match moment::parse_offset(name) {
        Some(micros) => datetime::fixed_zone((micros / MICROS_PER_SECOND) as i32),
        None if name.eq_ignore_ascii_case("system") => Some(TimeZone::UTC),
        None => TimeZone::get(name).ok(),
    };
    let (utc, to) = (datetime::to_utc(&named(from)?, valid(local)?).ok()?, named(to)?);
    Some(if (1..END_OF_UNIX_TIME).contains(&(utc - EPOCH)) { datetime::to_local(&to, utc) } else { local })
}

fn shift(moment: i64, amount: &str, unit: &str, sign: i64) -> Result<Option<i64>> {
    let unit = Unit::named(unit)?;
    Ok(unit.amount(amount).and_then(|amount| unit.add(moment, amount.saturating_mul(sign))))
}

fn shift_date(day: Date, amount: &str, unit: &str, sign: i64) -> Result<Option<Date>> {
    Ok(shift(day.0.saturating_mul(MICROS_PER_DAY), amount, unit, sign)?
        .map(|own| Date(own.div_euclid(MICROS_PER_DAY))))
}

fn shift_time(time: Duration, amount: &str, unit: &str, sign: i64) -> Result<Option<Duration>> {
    Ok(shift(time.0, amount, unit, sign)?
        .filter(|own| own.abs() <= twill_types::mysql::MAX_TIME_MICROS)
        .map(Duration))
}

fn printed(value: i64, ty: Type) -> String {
    let mut bytes = Vec::new();
    text::format_mysql(&Value::Int(value), ty, &Style::DEFAULT, &mut bytes);
    bytes.into_iter().map(char::from).collect()
}

/// A date with no time keeps having none.
fn shift_text(text: &str, amount: &str, unit: &str, sign: i64, context: Context) -> Result<Option<String>> {
    let Some((moment, _)) = parse_datetime(text, zone(context)) else { return Ok(None) };
    let is_date =
        text.trim_ascii().len() <= 10 && moment % MICROS_PER_DAY == 0 && !Unit::named(unit)?.has_time();
    Ok(shift(moment, amount, unit, sign)?.map(|own| match is_date {
        true => printed(own / MICROS_PER_DAY, Type::Date),
        false => printed(own, Type::TIMESTAMP),
    }))
}

/// Also tells whether it has a date.
fn time_or_moment(text: &str, context: Context) -> Option<(i64, bool)> {
    match moment::may_have_date(text).then(|| parse_datetime(text, zone(context))).flatten() {
        Some((moment, _)) => Some((valid(moment)?, true)),
        None => parse_time(text, zone(context)).map(|(micros, _)| (micros, false)),
    }
}

fn add_to_text(text: &str, micros: i64, context: Context) -> Option<String> {
    let most = twill_types::mysql::MAX_TIME_MICROS;
    Some(match time_or_moment(text, context)? {
        (moment, true) => printed(valid(moment + micros)?, Type::TIMESTAMP),
        (time, false) => printed((time + micros).clamp(-most, most), Type::TIME),
    })
}
