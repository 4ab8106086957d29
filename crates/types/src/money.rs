//! `money` as text, in the C locale: dollars and cents.

use crate::text::{invalid_syntax, trim_space};
use crate::{Decimal, Result, Type, error};

/// A minus on either side, or parentheses, make an amount negative.
pub(crate) fn parse(text: &str) -> Result<i64> {
    let is_space = |c: char| c.is_ascii_whitespace();
    let without_symbol = |text: &'_ str| {
        text.len() - text.strip_prefix('$').unwrap_or(text).trim_start_matches(is_space).len()
    };
    let signed = trim_space(text);
    let signed = &signed[without_symbol(signed)..];
    let rest = signed.strip_prefix(['-', '(', '+']).unwrap_or(signed).trim_start_matches(is_space);
    let rest = &rest[without_symbol(rest)..];
    let (number, after) =
        rest.split_at(rest.find(|c| !matches!(c, '0'..='9' | ',' | '.')).unwrap_or(rest.len()));
    if !after.chars().all(|c| is_space(c) || ")-+$".contains(c)) {
        return Err(invalid_syntax(Type::Money, text));
    }
    let sign = if signed.starts_with(['-', '(']) || after.contains('-') { "-" } else { "" };
    let cents = Decimal::parse(&format!("{sign}0{}e2", number.replace(',', "")));
    let cents = cents.map_err(|_| invalid_syntax(Type::Money, text))?.to_i64();
    cents.ok_or_else(|| error!(NUMERIC_OUT_OF_RANGE, "value \"{text}\" is out of range for type money"))
}

pub(crate) fn write(cents: i64, out: &mut Vec<u8>) {
    out.extend_from_slice(if cents < 0 { b"-$" } else { b"$" });
    let dollars = (cents.unsigned_abs() / 100).to_string();
    out.extend(dollars.as_bytes().rchunks(3).rev().collect::<Vec<_>>().join(&b','));
    out.extend(format!(".{:02}", cents.unsigned_abs() % 100).bytes());
}
