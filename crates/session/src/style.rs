//! The settings that make up a session's [`Style`].

use twill_types::{DateFormat, DateOrder, Formats, IntervalFormat, Result, Style, bail, datetime};

use crate::settings::invalid;

/// Takes a setting's name in lower case, and returns the value as SHOW spells it. Other settings pass through.
pub(crate) fn apply(style: &mut Style, name: &str, value: String) -> Result<String> {
    let formats = &mut style.formats;
    match name {
        "timezone" => {
            let spelled = datetime::time_zone_name(&value)?;
            // A plain offset is quicker to use than the rule that spells it.
            style.zone = datetime::time_zone(&value).or_else(|_| datetime::time_zone(&spelled))?;
            return Ok(spelled);
        }
        "datestyle" => return date_style(formats, &value).ok_or_else(|| invalid("DateStyle", &value)),
        "intervalstyle" => {
            formats.interval = match value.as_str() {
                "postgres_verbose" => IntervalFormat::Verbose,
                "sql_standard" => IntervalFormat::SqlStandard,
                "iso_8601" => IntervalFormat::Iso,
                _ => IntervalFormat::Postgres,
            }
        }
        "bytea_output" => formats.escapes_bytes = value == "escape",
        "extra_float_digits" => {
            let extra = value.trim().parse::<i32>().map_err(|_| invalid(name, &value))?;
            if !(-15..=3).contains(&extra) {
                bail!(
                    INVALID_PARAMETER_VALUE,
                    "{extra} is outside the valid range for parameter \"{name}\" (-15 .. 3)"
                );
            }
            formats.dropped_float_digits = u8::try_from(-extra).ok();
            return Ok(extra.to_string());
        }
        _ => {}
    }
    Ok(value)
}

/// The list may give a format, an order or both. What it leaves out stays as it was.
fn date_style(formats: &mut Formats, list: &str) -> Option<String> {
    fn once<T: Copy + PartialEq>(slot: &mut Option<T>, value: T) -> Option<()> {
        slot.replace(value).is_none_or(|old| old == value).then_some(())
    }
    let (mut date, mut order, mut rest) = (None, None, *formats);
    for word in list.to_ascii_lowercase().split(',').filter(|_| !list.trim().is_empty()) {
        match word.trim().trim_matches('"') {
            "iso" => once(&mut date, DateFormat::Iso)?,
            "sql" => once(&mut date, DateFormat::Sql)?,
            "german" => {
                once(&mut date, DateFormat::German)?;
                rest.order = DateOrder::DayFirst;
            }
            word if word.starts_with("postgres") => once(&mut date, DateFormat::Postgres)?,
            "ymd" => once(&mut order, DateOrder::YearFirst)?,
            word if word == "dmy" || word.starts_with("euro") => once(&mut order, DateOrder::DayFirst)?,
            word if matches!(word, "mdy" | "us") || word.starts_with("noneuro") => {
                once(&mut order, DateOrder::MonthFirst)?
            }
            "default" => rest = Formats::DEFAULT,
            _ => return None,
        }
    }
    (formats.date, formats.order) = (date.unwrap_or(rest.date), order.unwrap_or(rest.order));
    let date = ["ISO", "SQL", "Postgres", "German"][formats.date as usize];
    Some(format!("{date}, {}", ["MDY", "DMY", "YMD"][formats.order as usize]))
}
