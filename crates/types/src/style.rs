//! The settings that decide how values are read from text and written as text.

use serde::{Deserialize, Serialize};

use crate::TimeZone;

#[derive(Clone, Debug, PartialEq)]
pub struct Style {
    pub zone: TimeZone,
    pub formats: Formats,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Formats {
    pub date: DateFormat,
    pub order: DateOrder,
    pub interval: IntervalFormat,
    pub escapes_bytes: bool,
    /// How many digits fewer than its type always holds a float shows. `None` shows it exactly.
    pub dropped_float_digits: Option<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum DateFormat {
    Iso,
    Sql,
    Postgres,
    German,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum DateOrder {
    #[default]
    MonthFirst,
    DayFirst,
    YearFirst,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum IntervalFormat {
    Postgres,
    Verbose,
    SqlStandard,
    Iso,
}

impl Style {
    pub const DEFAULT: Self = Self::in_zone(TimeZone::UTC);

    pub const fn in_zone(zone: TimeZone) -> Self {
        Self { zone, formats: Formats::DEFAULT }
    }

    pub fn with(&self, formats: Formats) -> Self {
        Self { zone: self.zone.clone(), formats }
    }
}

impl Formats {
    pub const DEFAULT: Self = Self {
        date: DateFormat::Iso,
        order: DateOrder::MonthFirst,
        interval: IntervalFormat::Postgres,
        escapes_bytes: false,
        dropped_float_digits: None,
    };

    /// With floats and bytes written in the default way.
    #[must_use]
    pub fn of_times_only(self) -> Self {
        Self { escapes_bytes: false, dropped_float_digits: None, ..self }
    }
}

impl Default for Style {
    fn default() -> Self {
        Self::DEFAULT
    }
}

impl Default for Formats {
    fn default() -> Self {
        Self::DEFAULT
    }
}
