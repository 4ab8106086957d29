//! Time zones: finding one by name, and moving between local time and UTC.

use std::sync::LazyLock;

use jiff::Timestamp;
use jiff::tz::{AmbiguousOffset, Offset, TimeZone, TimeZoneDatabase};

use super::write::write_offset;
use super::{
    DAYS_PER_400_YEARS, MICROS_PER_DAY, MICROS_PER_HOUR, MICROS_PER_SECOND, UNIX_EPOCH_TIMESTAMP,
    check_timestamp, is_finite_timestamp,
};
use crate::text::{self, split_sign};
use crate::{Interval, Result, Style, Type, Value, error};

/// The bundled rules rather than the machine's, so that all nodes agree.
static DATABASE: LazyLock<TimeZoneDatabase> = LazyLock::new(TimeZoneDatabase::bundled);

/// The bundled rules give these names a history of their own. PostgreSQL 18's give them a city's.
const LINKS: [(&str, &str); 4] = [
    ("EST5EDT", "America/New_York"),
    ("CST6CDT", "America/Chicago"),
    ("MST7MDT", "America/Denver"),
    ("PST8PDT", "America/Los_Angeles"),
];

pub fn fixed(seconds_east: i32) -> Option<TimeZone> {
    Offset::from_seconds(seconds_east).ok().map(TimeZone::fixed)
}

/// A name from the zone database, or a POSIX rule, in which positive offsets lie west of Greenwich.
pub(super) fn named(name: &str) -> Option<TimeZone> {
    let name = LINKS.iter().find(|(link, _)| link.eq_ignore_ascii_case(name)).map_or(name, |(_, city)| city);
    let known = DATABASE.get(name).ok().filter(|zone| !zone.is_unknown());
    let posix = |rule: &str| TimeZone::posix(&format!("{}{rule}", name.to_ascii_uppercase())).ok();
    // One that names a summer time and gives no rule follows the United States.
    known.or_else(|| posix("")).or_else(|| posix(",M3.2.0,M11.1.0")).or_else(|| {
        let name =
            name.strip_prefix('<').and_then(|rest| rest.split_once('>')).map_or(name, |(_, offset)| offset);
        let (east, offset) = split_sign(name.trim_start_matches(|c: char| c.is_ascii_alphabetic()));
        let mut parts = offset.split(':').zip([3600, 60, 1]);
        let seconds =
            parts.try_fold(0, |sum, (part, unit)| Some(sum + i32::from(part.parse::<u8>().ok()?) * unit))?;
        fixed(if east { seconds } else { -seconds })
    })
}

/// The zone for the `timezone` setting, where a plain number is hours east of Greenwich.
pub fn time_zone(name: &str) -> Result<TimeZone> {
    match name.parse::<f64>() {
        Ok(hours) if hours.is_finite() => fixed((hours * 3600.0).round() as i32),
        _ if name.eq_ignore_ascii_case("utc") => Some(TimeZone::UTC),
        _ => named(name),
    }
    .ok_or_else(|| error!(INVALID_PARAMETER_VALUE, "invalid value for parameter \"TimeZone\": \"{name}\""))
}

/// The setting's value as SHOW spells it. An offset may also be given as `INTERVAL '...'`.
pub fn time_zone_name(setting: &str) -> Result<String> {
    let lower = setting.to_ascii_lowercase();
    let quoted =
        lower.strip_prefix("interval").and_then(|rest| rest.trim().strip_prefix('\'')?.strip_suffix('\''));
    let zone = match quoted.map(|quoted| text::parse(quoted, Type::INTERVAL, &Style::DEFAULT)).transpose()? {
        Some(Value::Interval(Interval { months: 0, days: 0, micros })) => {
            time_zone(&(micros as f64 / MICROS_PER_HOUR as f64).to_string())?
        }
        _ => time_zone(setting)?,
    };
    if quoted.is_none() && setting.parse::<f64>().is_err() {
        let known = zone.iana_name().filter(|known| known.eq_ignore_ascii_case(setting));
        return Ok(known.map_or_else(|| setting.to_ascii_uppercase(), str::to_owned));
    }
    let mut offset = Vec::new();
    write_offset(offset_at(&zone, 0), &mut offset);
    let offset = String::from_utf8_lossy(&offset);
    Ok(format!("<{offset}>{}{}", if offset.starts_with('-') { '+' } else { '-' }, &offset[1..]))
}

pub fn zone_names() -> impl Iterator<Item = (String, TimeZone)> {
    DATABASE.available().filter_map(|name| Some((name.as_str().to_owned(), named(name.as_str())?)))
}

/// An instant within the library's range that has the same rules: they repeat every 400 years.
pub(super) fn instant(micros: i64) -> Timestamp {
    const CYCLE: i64 = DAYS_PER_400_YEARS * MICROS_PER_DAY;
    let near = if micros > 2 * CYCLE { CYCLE + micros % CYCLE } else { micros.max(-2 * CYCLE) };
    let seconds = (near - UNIX_EPOCH_TIMESTAMP).div_euclid(MICROS_PER_SECOND);
    Timestamp::from_second(seconds).expect("the years 1200 to 2800 are in range")
}

/// Seconds east of Greenwich at a UTC time.
pub fn offset_at(zone: &TimeZone, utc: i64) -> i64 {
    zone.to_offset(instant(utc)).seconds().into()
}

pub fn abbreviation_at(zone: &TimeZone, utc: i64) -> String {
    zone.to_offset_info(instant(utc)).abbreviation().to_owned()
}

pub fn is_summer_at(zone: &TimeZone, utc: i64) -> bool {
    zone.to_offset_info(instant(utc)).dst().is_dst()
}

/// Infinities pass through. The result may lie just outside the range of timestamps.
pub fn to_local(zone: &TimeZone, utc: i64) -> i64 {
    if is_finite_timestamp(utc) { utc + offset_at(zone, utc) * MICROS_PER_SECOND } else { utc }
}

/// A time that clocks skipped takes the earlier offset, and one they repeated the later.
pub fn to_utc(zone: &TimeZone, local: i64) -> Result<i64> {
    if !is_finite_timestamp(local) {
        return Ok(local);
    }
    let offset = match zone.to_ambiguous_timestamp(Offset::UTC.to_datetime(instant(local))).offset() {
        AmbiguousOffset::Unambiguous { offset } => offset,
        AmbiguousOffset::Gap { before, .. } => before,
        AmbiguousOffset::Fold { after, .. } => after,
    };
    check_timestamp(i128::from(local) - i128::from(i64::from(offset.seconds()) * MICROS_PER_SECOND))
}
