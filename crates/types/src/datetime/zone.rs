//! Time zones: finding one by name, and moving between local time and UTC.

use std::sync::LazyLock;

use jiff::Timestamp;
use jiff::tz::{AmbiguousOffset, Offset, TimeZone, TimeZoneDatabase};

use super::{
    DAYS_PER_400_YEARS, MICROS_PER_DAY, MICROS_PER_SECOND, UNIX_EPOCH_TIMESTAMP, check_timestamp,
    is_finite_timestamp,
};
use crate::text::split_sign;
use crate::{Result, error};

/// The bundled rules rather than the machine's, so that all nodes agree.
static DATABASE: LazyLock<TimeZoneDatabase> = LazyLock::new(TimeZoneDatabase::bundled);

/// Minutes east of Greenwich, with the abbreviations that mean that offset.
const ABBREVIATIONS: [(i32, &str); 31] = [
    (0, "z zulu ut utc uct gmt wet"),
    (-600, "hst"),
    (-540, "akst"),
    (-480, "pst akdt"),
    (-420, "mst pdt"),
    (-360, "cst mdt"),
    (-300, "est cdt cot pet"),
    (-240, "ast edt bot"),
    (-210, "nst"),
    (-180, "adt brt uyt"),
    (-150, "ndt"),
    (-120, "brst"),
    (60, "cet met mez bst wat wetdst"),
    (120, "cest mest mesz metdst cetdst eet ist sast"),
    (180, "eest eetdst eat"),
    (240, "msd mut"),
    (270, "aft"),
    (300, "pkt uzt mvt"),
    (345, "npt"),
    (360, "bdt btt"),
    (390, "mmt"),
    (420, "ict"),
    (480, "hkt awst myt pht"),
    (540, "jst kst"),
    (570, "acst"),
    (600, "aest"),
    (630, "acdt"),
    (660, "aedt"),
    (720, "nzst nzt fjt"),
    (765, "chast"),
    (780, "nzdt"),
];

/// Abbreviations whose offset has changed over the years, with the zone that gives it.
const SHIFTING_ABBREVIATIONS: [(&str, &str); 3] =
    [("msk", "Europe/Moscow"), ("sgt", "Asia/Singapore"), ("vet", "America/Caracas")];

/// The bundled rules give these names a history of their own. PostgreSQL 18's give them a city's.
const LINKS: [(&str, &str); 4] = [
    ("EST5EDT", "America/New_York"),
    ("CST6CDT", "America/Chicago"),
    ("MST7MDT", "America/Denver"),
    ("PST8PDT", "America/Los_Angeles"),
];

fn fixed(seconds_east: i32) -> Option<TimeZone> {
    Offset::from_seconds(seconds_east).ok().map(TimeZone::fixed)
}

/// A name from the zone database, or a POSIX rule, in which positive offsets lie west of Greenwich.
pub(super) fn named(name: &str) -> Option<TimeZone> {
    let name = LINKS.iter().find(|(link, _)| link.eq_ignore_ascii_case(name)).map_or(name, |(_, city)| city);
    let known = DATABASE.get(name).ok().filter(|zone| !zone.is_unknown());
    known.or_else(|| TimeZone::posix(&name.to_ascii_uppercase()).ok()).or_else(|| {
        let (east, offset) = split_sign(name.trim_start_matches(|c: char| c.is_ascii_alphabetic()));
        let mut parts = offset.split(':').zip([3600, 60, 1]);
        let seconds =
            parts.try_fold(0, |sum, (part, unit)| Some(sum + i32::from(part.parse::<u8>().ok()?) * unit))?;
        fixed(if east { seconds } else { -seconds })
    })
}

pub(super) fn abbreviated(name: &str) -> Option<TimeZone> {
    if let Some((_, zone)) = SHIFTING_ABBREVIATIONS.iter().find(|(known, _)| known.eq_ignore_ascii_case(name))
    {
        return named(zone);
    }
    let listed = |names: &str| names.split(' ').any(|known| known.eq_ignore_ascii_case(name));
    fixed(ABBREVIATIONS.iter().find(|(_, names)| listed(names))?.0 * 60)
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

/// The zone in AT TIME ZONE or in a timestamp's text, where abbreviations come first.
pub fn zone_in_value(name: &str) -> Result<TimeZone> {
    let zone = abbreviated(name).or_else(|| named(name));
    zone.ok_or_else(|| error!(INVALID_PARAMETER_VALUE, "time zone \"{name}\" not recognized"))
}

/// An instant within the library's range that has the same rules: they repeat every 400 years.
fn instant(micros: i64) -> Timestamp {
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
