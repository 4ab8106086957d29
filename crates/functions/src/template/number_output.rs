//! `to_char` for numbers.
//!
//! The number is first written plainly, and each `9`, `0` or point of the template then takes one of its
//! characters. Unless the template places the sign itself, the sign floats to just before the first
//! digit shown, and takes one place more.

use twill_types::{Decimal, Error, Result, bail};

use super::number::Layout;
use super::{Piece, ordinal_suffix, roman};

const ROMAN_WIDTH: usize = 15;
const MAX_FLOAT_PLACES: usize = 350;

#[derive(Clone, Copy)]
pub enum Number<'a> {
    Int(i32),
    BigInt(i64),
    Decimal(&'a Decimal),
    Real(f32),
    Double(f64),
}

pub fn write(number: Number, template: &str) -> Result<String> {
    let mut layout = Layout::new(template)?;
    if layout.has("EEEE") {
        return scientific(number, &layout);
    }
    if layout.has("RN") {
        let whole = match number {
            Number::Int(number) => Some(number.into()),
            Number::BigInt(number) => Some(number),
            Number::Decimal(number) => number.to_i64(),
            Number::Real(number) => Some(number.round_ties_even() as i64),
            Number::Double(number) => Some(number.round_ties_even() as i64),
        };
        return place(
            &whole.filter(|n| (1..4000).contains(n)).map_or("#".repeat(ROMAN_WIDTH), roman),
            None,
            &layout,
        );
    }
    let text = plain(number, &mut layout)?;
    let digits = text.trim_start_matches('-');
    let negative = Some(digits.len() < text.len());
    if digits.find('.').unwrap_or(digits.len()) > layout.whole_places {
        let marks = ["#".repeat(layout.whole_places), "#".repeat(layout.fraction_places)];
        return place(&marks.join("."), negative, &layout);
    }
    place(digits, negative, &layout)
}

/// Shifted and rounded. A float gives up the places beyond the digits that it holds.
fn plain(number: Number, layout: &mut Layout) -> Result<String> {
    let (shift, places) = (layout.shift as u32, &mut layout.fraction_places);
    let whole = |number: i64, places: usize| {
        format!("{number}{}{}", if places > 0 { "." } else { "" }, "0".repeat(places))
    };
    let (float, digits) = match number {
        Number::Int(number) => match 10i32.checked_pow(shift).and_then(|factor| factor.checked_mul(number)) {
            Some(number) => return Ok(whole(number.into(), *places)),
            // PostgreSQL wraps around here.
            None => return Err(Error::unsupported("V in to_char beyond the range of integer")),
        },
        Number::BigInt(number) => {
            match 10i64.checked_pow(shift).and_then(|factor| factor.checked_mul(number)) {
                Some(number) => return Ok(whole(number, *places)),
                None => bail!(NUMERIC_OUT_OF_RANGE, "bigint out of range"),
            }
        }
        Number::Decimal(number) => {
            return Ok(number
                .mul(&Decimal::parse(&format!("1e{shift}"))?)?
                .round(*places as i32)?
                .to_string());
        }
        Number::Real(number) => (f64::from(number * 10f64.powf(shift.into()) as f32), 6usize),
        Number::Double(number) => (number * 10f64.powf(shift.into()), 15),
    };
    let text = |float: f64, places: usize| format!("{float:.places$}").replace("inf", "Infinity");
    *places = digits.saturating_sub(text(float.abs(), 0).len()).min(*places);
    Ok(text(float, *places))
}

/// `negative` is `None` for a Roman numeral, which has no sign.
fn place(text: &str, negative: Option<bool>, layout: &Layout) -> Result<String> {
    let (compact, has_point) = (layout.has("FM"), layout.has_point());
    let blank = if compact { "" } else { " " };
    let sign = |minus: &'static str, plus: &'static str| if negative == Some(true) { minus } else { plus };
    let point = text.find('.');
    let padding = layout.whole_places.saturating_sub(point.unwrap_or(text.len()));
    let first_zero = layout.first_zero.unwrap_or(usize::MAX);
    // FM drops the zeros that end a fraction, unless a `0` asks for them.
    let last_kept = point.filter(|_| compact && has_point).map(|_| {
        let asked = layout.zeros_end.saturating_sub(padding).min(text.len() - 1);
        asked.max(text.trim_end_matches('0').len() - 1)
    });
    let ends_at_point = last_kept.is_some() && last_kept == point;
    let hides_lone_zero = layout.first_zero.is_none() && text.starts_with('0') && layout.fraction_places > 0;
    let brackets =
        layout.has("PR") && (negative == Some(true) || !compact || layout.has_any(&["MI", "PL", "SG"]));
    let is_unsigned = compact && negative == Some(false) && !layout.has("S") && !layout.has("PL");
    let mut sign_is_due = !(layout.has("MI") || layout.has("SG") || is_unsigned);
    let places = layout.whole_places + layout.fraction_places + usize::from(has_point);
    let places = places.saturating_sub(usize::from(!sign_is_due && padding == 0));

    let (mut out, mut index, mut taken, mut in_digits) = (String::new(), 0, 0, false);
    for &piece in layout.pieces.iter() {
        match piece {
            Piece::Literal(character) | Piece::Quoted(character) => out.push(character),
            Piece::Pattern(name @ ("9" | "0" | "." | "D"), _) if negative.is_some() => {
                let is_hidden = hides_lone_zero && taken == 0;
                let starts = (index >= padding || index == first_zero) && (!is_hidden || ends_at_point);
                if sign_is_due && starts && !layout.trailing_sign {
                    sign_is_due = false;
                    out += match () {
                        () if layout.has("S") => sign("-", "+"),
                        () if brackets => sign("<", " "),
                        () => sign("-", blank),
                    };
                }
                in_digits = index < padding && index >= first_zero;
                if index < padding {
                    out += if in_digits { "0" } else { blank };
                } else {
                    match text.get(taken..=taken) {
                        Some(".") => out.push('.'),
                        _ if last_kept.is_some_and(|last| taken > last) && name != "0" => {}
                        _ if is_hidden => out += if ends_at_point { "0" } else { blank },
                        Some(digit) => {
                            out += digit;
                            in_digits = true;
                        }
                        // PostgreSQL's output ends where the number runs out.
                        None => break,
                    }
                    taken = text.len().min(taken + 1);
                }
                index += 1;
                if index == places && last_kept != Some(taken) {
                    if brackets && !sign_is_due {
                        out += sign(">", " ");
                    } else if layout.trailing_sign {
                        out += sign("-", "+");
                    }
                }
            }
            Piece::Pattern("," | "G", _) => out += if in_digits { "," } else { blank },
            Piece::Pattern("L", _) => out.push(' '),
            Piece::Pattern("MI", _) => out += sign("-", blank),
            Piece::Pattern("PL", _) => out += sign(blank, "+"),
            Piece::Pattern("SG", _) => out += sign("-", "+"),
            Piece::Pattern("RN", case) => {
                out += &case.apply(format!("{text:>0$}", if compact { 0 } else { ROMAN_WIDTH }))
            }
            Piece::Pattern("TH", case) if negative == Some(false) && !has_point && !text.starts_with('#') => {
                match ordinal_suffix(text) {
                    "" => bail!(INVALID_TEXT, "\"{text}\" is not a number"),
                    suffix => out += &case.apply(suffix),
                }
            }
            Piece::Pattern(..) => {}
        }
    }
    Ok(out)
}

fn scientific(number: Number, layout: &Layout) -> Result<String> {
    let places = layout.fraction_places;
    let float = |number: f64| {
        if places > MAX_FLOAT_PLACES {
            return Err(Error::unsupported(format_args!("EEEE with more than {MAX_FLOAT_PLACES} places")));
        }
        let text = format!("{number:.places$e}");
        Ok(text
            .split_once('e')
            .and_then(|(digits, exponent)| Some((digits.to_owned(), exponent.parse().ok()?))))
    };
    let parts = match number {
        Number::Int(number) => float(number.into())?,
        Number::Real(number) => float(number.into())?,
        Number::Double(number) => float(number)?,
        Number::BigInt(number) => Some(normalize(&number.into(), places)?),
        Number::Decimal(number) => number.is_finite().then(|| normalize(number, places)).transpose()?,
    };
    Ok(match parts {
        Some((digits, exponent)) => {
            format!("{}{digits}e{exponent:+03}", if digits.starts_with('-') { "" } else { " " })
        }
        None => format!(" {}.{}", "#".repeat(layout.whole_places), "#".repeat(places + 4)),
    })
}

/// The significand and the exponent.
fn normalize(number: &Decimal, places: usize) -> Result<(String, i64)> {
    number.with_significand(|digits, exponent| {
        let (sign, kept) =
            (if number.is_negative() { "-" } else { "" }, &digits[..digits.len().min(places + 2)]);
        let significand = Decimal::parse(&format!("{sign}0.{kept}e1"))?.round(places as i32)?;
        Ok((significand.to_string(), if digits.is_empty() { 0 } else { exponent - 1 }))
    })
}
