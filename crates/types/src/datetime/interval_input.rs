//! Reads intervals: `1 day 02:03:04 ago`, the SQL standard's `1-2 3 4:05`, and ISO 8601's `P1DT2H`.

use super::tokens::{Fault, Parsed, Token, clock, integer, split_fraction, tokenize};
use super::{MICROS_PER_DAY, Unit};
use crate::interval::DAYS_PER_MONTH;
use crate::text::split_sign;
use crate::{Error, Interval, IntervalFormat, Result, Type, error};

/// `fields` are the first and last of a qualifier such as `DAY TO MINUTE`. They say what a number
/// without a unit means.
pub(crate) fn parse_interval(text: &str, fields: (Unit, Unit), format: IntervalFormat) -> Result<Interval> {
    let lower = text.to_ascii_lowercase();
    let result = match text.strip_prefix('P') {
        Some(rest) => parse_iso(rest),
        None => parse_words(&lower, fields, format),
    };
    result.map_err(|fault| match fault {
        Fault::FieldOverflow => error!(INTERVAL_OVERFLOW, "interval field value out of range: \"{text}\""),
        Fault::OutOfRange => Error::out_of_range(Type::INTERVAL),
        _ => error!(INVALID_DATETIME_FORMAT, "invalid input syntax for type interval: \"{text}\""),
    })
}

#[derive(Default)]
struct Sum {
    /// The months that came from years and larger units, which overflow separately.
    year_months: i128,
    months: i128,
    days: i128,
    micros: i128,
    /// A bit for each unit that has been given.
    seen: u16,
}

impl Sum {
    fn claim(&mut self, units: &[Unit]) -> Parsed<()> {
        let bits = units.iter().fold(0, |bits, &unit| bits | 1 << unit as u16);
        let repeated = self.seen & bits != 0;
        self.seen |= bits;
        if repeated { Err(Fault::Syntax) } else { Ok(()) }
    }

    /// A fraction of a year rounds to months. Other fractions spill into the smaller fields.
    fn add(&mut self, whole: i128, fraction: f64, unit: Unit) -> Parsed<()> {
        let (months, days, micros) = unit.length();
        let mut spilled_days = fraction * days as f64;
        if unit >= Unit::Year {
            self.year_months += whole * i128::from(months);
            self.months += (fraction * months as f64).round_ties_even() as i128;
        } else if unit == Unit::Month {
            self.months += whole;
            spilled_days = fraction * f64::from(DAYS_PER_MONTH);
        } else if unit == Unit::Quarter {
            return Err(Fault::Syntax);
        }
        self.days += whole * i128::from(days) + spilled_days as i128;
        let spilled = fraction * micros as f64 + spilled_days.fract() * MICROS_PER_DAY as f64;
        let rounding = if spilled.fract().abs() > 0.5 { spilled.signum() } else { 0.0 };
        self.micros += whole * i128::from(micros) + (spilled.trunc() + rounding) as i128;
        self.check()
    }

    fn check(&self) -> Parsed<()> {
        let fits =
            [self.year_months / 12, self.months, self.days].iter().all(|&field| i32::try_from(field).is_ok());
        if fits && i64::try_from(self.micros).is_ok() { Ok(()) } else { Err(Fault::FieldOverflow) }
    }

    fn add_number(&mut self, negative: bool, text: &str, unit: Unit) -> Parsed<()> {
        let (whole, fraction) = split_fraction(text)?;
        let whole = if whole.is_empty() && text.len() > 1 { Ok(0) } else { whole.parse::<u64>() };
        let whole = whole.map_err(|error| match error.kind() {
            std::num::IntErrorKind::PosOverflow => Fault::FieldOverflow,
            _ => Fault::Syntax,
        })?;
        if negative {
            self.add(-i128::from(whole), -fraction, unit)
        } else {
            self.add(whole.into(), fraction, unit)
        }
    }

    fn finish(mut self, negate: bool) -> Parsed<Interval> {
        if negate {
            for field in [&mut self.year_months, &mut self.months, &mut self.days, &mut self.micros] {
                *field = -*field;
            }
        }
        self.check()?;
        let months = (self.year_months + self.months).try_into().map_err(|_| Fault::OutOfRange)?;
        Ok(Interval { months, days: self.days as i32, micros: self.micros as i64 })
    }
}

/// Reads from the right, since a unit follows its number.
fn parse_words(
    text: &str,
    (first_field, last_field): (Unit, Unit),
    format: IntervalFormat,
) -> Parsed<Interval> {
    let mut tokens = tokenize(text, |word| Unit::from_name(word).is_some())?;
    match tokens[..] {
        [Token::Word("infinity") | Token::Signed(false, "infinity")] => return Ok(Interval::INFINITY),
        [Token::Signed(true, "infinity")] => return Ok(Interval::NEG_INFINITY),
        _ => {}
    }
    let ago = tokens.pop_if(|token| *token == Token::Word("ago")).is_some();
    // In the standard, a leading minus that is the only sign covers every field.
    let all_negative = format == IntervalFormat::SqlStandard
        && matches!(&tokens[..], [Token::Signed(true, _), rest @ ..] if !rest.iter().any(|token| matches!(token, Token::Signed(..))));
    let (mut sum, mut unit, mut unit_awaits_number) = (Sum::default(), last_field, false);
    for &token in tokens.iter().rev() {
        let (negative, text) = match token {
            Token::Word(word) if !unit_awaits_number => {
                (unit, unit_awaits_number) = (Unit::from_name(word).ok_or(Fault::Syntax)?, true);
                continue;
            }
            Token::Word(_) => return Err(Fault::Syntax),
            Token::Number(_) if ago && sum.seen == 0 && !unit_awaits_number => return Err(Fault::Syntax),
            Token::Signed(negative, text) => (negative, text),
            Token::Number(text) | Token::Clock(text) | Token::Joined(text) => (all_negative, text),
        };
        let sign = if negative { -1 } else { 1 };
        unit_awaits_number = false;
        if text.contains(':') {
            sum.claim(&[Unit::Hour, Unit::Minute, Unit::Second, Unit::Millisecond, Unit::Microsecond])?;
            sum.micros += sign * clock(text, (first_field, last_field) == (Unit::Minute, Unit::Second))?;
            unit = Unit::Day;
        } else if let Some((years, months)) = text.split_once('-') {
            let (years, months @ ..12) = (integer(years)?, integer(months)?) else {
                return Err(Fault::FieldOverflow);
            };
            sum.claim(&[Unit::Month])?;
            sum.add(sign * (i128::from(years) * 12 + i128::from(months)), 0.0, Unit::Month)?;
            unit = Unit::Month;
        } else {
            sum.add_number(negative, text, unit)?;
            match unit {
                Unit::Second if split_fraction(text)?.1 != 0.0 => {
                    sum.claim(&[Unit::Second, Unit::Millisecond, Unit::Microsecond])?;
                }
                _ => sum.claim(&[unit])?,
            }
            if unit == Unit::Hour {
                unit = Unit::Day;
            }
        }
    }
    if sum.seen == 0 || unit_awaits_number { Err(Fault::Syntax) } else { sum.finish(ago) }
}

/// What follows the `P`.
fn parse_iso(text: &str) -> Parsed<Interval> {
    if text.is_empty() {
        return Err(Fault::Syntax);
    }
    let (date, time) = text.split_once('T').unwrap_or((text, ""));
    let mut sum = Sum::default();
    let date_units = [('Y', Unit::Year), ('M', Unit::Month), ('D', Unit::Day), ('W', Unit::Week)];
    add_iso_part(&mut sum, date, &date_units, '-', 8)?;
    add_iso_part(&mut sum, time, &[('H', Unit::Hour), ('M', Unit::Minute), ('S', Unit::Second)], ':', 6)?;
    sum.finish(false)
}

/// Numbers that carry letters, or else stand in the order of `units`, separated or packed.
fn add_iso_part(
    sum: &mut Sum,
    text: &str,
    units: &[(char, Unit)],
    separator: char,
    packed: usize,
) -> Parsed<()> {
    let mut add = |text: &str, unit: Unit| {
        let (negative, digits) = split_sign(text);
        match text.parse::<f64>() {
            Ok(number) if text.contains(['.', 'e']) && number.abs() > 1e15 => Err(Fault::FieldOverflow),
            Ok(number) if text.contains(['.', 'e']) => sum.add(number as i128, number.fract(), unit),
            _ => sum.add_number(negative, digits, unit),
        }
    };
    if text.is_empty() || text.ends_with(|c: char| c.is_ascii_uppercase()) {
        return text.split_inclusive(|c: char| c.is_ascii_uppercase()).try_for_each(|part| {
            let &(_, unit) = units.iter().find(|(letter, _)| part.ends_with(*letter)).ok_or(Fault::Syntax)?;
            add(&part[..part.len() - 1], unit)
        });
    }
    let parts = if text.len() == packed && text.bytes().all(|byte| byte.is_ascii_digit()) {
        vec![&text[..packed - 4], &text[packed - 4..packed - 2], &text[packed - 2..]]
    } else {
        // A separator that starts a number is its sign.
        let mut in_number = false;
        text.splitn(3, |c| std::mem::replace(&mut in_number, c != separator) && c == separator).collect()
    };
    parts.into_iter().zip(units).try_for_each(|(part, &(_, unit))| add(part, unit))
}
