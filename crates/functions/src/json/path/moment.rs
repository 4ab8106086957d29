//! The dates and times that a path makes out of strings.

use std::cmp::Ordering;

use twill_types::datetime::{self, MICROS_PER_DAY, MICROS_PER_SECOND};
use twill_types::json::Kind;
use twill_types::{Result, Style, TimeZone, Type, Value, bail, error};

use super::Query;
use super::evaluate::Item;
use crate::template::read_exactly;
use crate::to_json;

#[derive(Clone, Copy)]
pub struct Moment {
    has_date: bool,
    has_time: bool,
    /// As a timestamp. With no date, that is on day 0.
    local: i64,
    /// Microseconds east of UTC.
    offset: Option<i64>,
}

impl Moment {
    /// With no template, the text is in one of the ISO 8601 forms.
    pub fn read(item: Item, method: &str, template: Option<&str>) -> Result<Self> {
        let Some(text) = item.of_kind(Kind::String).map(|node| node.text()).transpose()? else {
            bail!(INVALID_JSON_DATETIME, "jsonpath item method .{method}() can only be applied to a string")
        };
        if let Some(template) = template {
            return Self::by_template(&text, template);
        }
        let time = if text.contains('.') { "HH24:MI:SS.US" } else { "HH24:MI:SS" };
        let template = match text.find(':').map(|colon| &text[..colon]) {
            None => "YYYY-MM-DD".to_owned(),
            Some(start) if start.contains('T') => format!("YYYY-MM-DD\"T\"{time}"),
            Some(start) if start.contains('-') => format!("YYYY-MM-DD {time}"),
            Some(_) => time.to_owned(),
        };
        Self::by_template(&text, &template)
            .or_else(|_| Self::by_template(&text, &(template + "TZ")))
            .map_err(|_| error!(INVALID_JSON_DATETIME, "{method} format is not recognized: \"{text}\""))
    }

    fn by_template(text: &str, template: &str) -> Result<Self> {
        let (moment, has_date, has_time) = read_exactly(text, template)?;
        if !has_time && (!has_date || moment.zone.is_some()) {
            bail!(INVALID_DATETIME_FORMAT, "datetime format has no time, and is zoned or not dated");
        }
        let days = if has_date { moment.days } else { 0 };
        let local = datetime::check_timestamp(datetime::join_timestamp(days, moment.time))?;
        let offset = moment.zone.map(|zone| offset_of(&zone, local)).transpose()?;
        Ok(Self { has_date, has_time, local, offset })
    }

    /// A value that PASSING hands to a path, if it is a date or time.
    pub fn of_value(value: &Value, ty: Type, zone: &TimeZone) -> Option<Self> {
        let &Value::Int(number) = value else { return None };
        let (has_date, has_time, local) = match ty {
            Type::Date => (true, false, datetime::date_to_timestamp(number).ok()?),
            Type::Time(_) => (false, true, number),
            Type::TimeTz(_) => {
                let datetime::ZonedTime { time, offset } = datetime::ZonedTime::unpack(number);
                let offset = Some(offset * MICROS_PER_SECOND);
                return Some(Self { has_date: false, has_time: true, local: time, offset });
            }
            Type::Timestamp(_) | Type::TimestampTz(_) => (true, true, number),
            _ => return None,
        };
        let offset = matches!(ty, Type::TimestampTz(_)).then_some(0);
        datetime::is_finite_timestamp(local)
            .then(|| Self { has_date, has_time, local, offset }.moved_to(zone))
    }

    /// As the SQL type would show it.
    pub fn to_text(self, style: &Style) -> String {
        let (value, ty) = match (self.has_date, self.has_time, self.offset) {
            (_, false, _) => (self.local.div_euclid(MICROS_PER_DAY), Type::Date),
            (true, _, None) => (self.local, Type::TIMESTAMP),
            (true, _, Some(offset)) => (self.local - offset, Type::TIMESTAMPTZ),
            (false, _, offset) => {
                let json = self.to_json();
                let text = json.trim_matches('"');
                return text.strip_suffix(":00").filter(|_| offset.is_some()).unwrap_or(text).to_owned();
            }
        };
        twill_types::text::to_string(&Value::Int(value), ty, style)
    }

    pub fn type_name(self) -> &'static str {
        match (self.has_date, self.has_time, self.offset) {
            (_, false, _) => "date",
            (false, _, None) => "time without time zone",
            (false, _, Some(_)) => "time with time zone",
            (true, _, None) => "timestamp without time zone",
            (true, _, Some(_)) => "timestamp with time zone",
        }
    }

    pub fn to_json(self) -> String {
        let (value, ty) = match (self.has_date, self.has_time) {
            (_, false) => (self.local.div_euclid(MICROS_PER_DAY), Type::Date),
            (false, _) => (self.local, Type::TIME),
            _ => (self.local, Type::TIMESTAMP),
        };
        let mut json = to_json::to_string(&Value::Int(value), ty, &Style::DEFAULT);
        if let Some(offset) = self.offset {
            let (sign, seconds) = (if offset < 0 { '-' } else { '+' }, offset.abs() / MICROS_PER_SECOND);
            let odd = if seconds % 60 == 0 { String::new() } else { format!(":{:02}", seconds % 60) };
            let end = json.trim_end_matches('"').trim_end_matches(" BC").len();
            json.insert_str(end, &format!("{sign}{:02}:{:02}{odd}", seconds / 3600, seconds / 60 % 60));
        }
        json
    }

    fn session_zone<'a>(self, query: &Query<'a>) -> Result<&'a TimeZone> {
        if !query.uses_zone {
            let refusal = error!(
                FEATURE_NOT_SUPPORTED,
                "cannot convert a {} without time zone usage",
                self.type_name()
            );
            return Err(refusal.hint("Use *_tz() function for time zone support."));
        }
        Ok(&query.context.environment.style.zone)
    }

    fn zoned(self, query: &Query) -> Result<Self> {
        if self.offset.is_some() {
            return Ok(self);
        }
        let (zone, now) = (self.session_zone(query)?, query.context.environment.transaction_start);
        let today = if self.has_date { 0 } else { datetime::to_local(zone, now).div_euclid(MICROS_PER_DAY) };
        Ok(Self {
            has_time: true,
            offset: Some(offset_of(zone, today * MICROS_PER_DAY + self.local)?),
            ..self
        })
    }

    /// The same instant in another zone. A time with no date stays as it is.
    fn moved_to(self, zone: &TimeZone) -> Self {
        let Some(utc) = self.offset.filter(|_| self.has_date).map(|offset| self.local - offset) else {
            return self;
        };
        let local = datetime::to_local(zone, utc);
        Self { local, offset: Some(local - utc), ..self }
    }

    /// As the type that a method is named for, with so many digits of a second.
    pub fn for_method(self, method: &str, digits: Option<i64>, query: &Query) -> Result<Self> {
        if method == "datetime" {
            return Ok(self);
        }
        let (has_date, has_time) = (!matches!(method, "time" | "time_tz"), method != "date");
        let is_possible = match method {
            "time" => self.has_time,
            "time_tz" => !self.has_date || self.offset.is_some(),
            _ => self.has_date,
        };
        if !is_possible || digits.is_some_and(|digits| i32::try_from(digits).is_err()) {
            bail!(INVALID_JSON_DATETIME, "a {} cannot be read by .{method}()", self.type_name());
        }
        let Self { mut local, offset, .. } = match method {
            "timestamp_tz" => self.zoned(query)?,
            "time_tz" => self.zoned(query)?.moved_to(&query.context.environment.style.zone),
            _ if self.offset.is_some() => Self { offset: None, ..self.moved_to(self.session_zone(query)?) },
            _ => self,
        };
        match (has_date, has_time) {
            (false, _) => local = local.rem_euclid(MICROS_PER_DAY),
            (_, false) => local -= local.rem_euclid(MICROS_PER_DAY),
            _ => {}
        }
        let local = datetime::round_micros(local, digits.unwrap_or(6).min(6) as u8);
        Ok(Self { has_date, has_time, local, offset })
    }

    /// A time of day does not compare with what has a date.
    pub fn compare(self, other: Self, query: &Query) -> Result<Option<Ordering>> {
        if self.has_date != other.has_date {
            return Ok(None);
        }
        let is_zoned = self.offset.or(other.offset).is_some();
        let key = |moment: Self| -> Result<_> {
            let offset = if is_zoned { moment.zoned(query)?.offset.unwrap_or(0) } else { 0 };
            Ok((moment.local - offset, if moment.has_date { 0 } else { -offset }))
        };
        Ok(Some(key(self)?.cmp(&key(other)?)))
    }
}

fn offset_of(zone: &TimeZone, local: i64) -> Result<i64> {
    Ok(local - datetime::to_utc(zone, local)?)
}
