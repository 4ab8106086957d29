//! Text functions. Positions and lengths count characters, from 1.

use std::ops::Range;

use twill_types::{Result, Text, bail, check_size};

use crate::Function;
use crate::define::{Padded, Printed, define};

pub fn functions() -> Vec<Function> {
    define! {
        "||"(a: &str, b: &str) -> Text = join(&[a, b])?;
        "||"(a: &str, b: Printed) -> Text = join(&[a, b.0])?;
        "||"(a: Printed, b: &str) -> Text = join(&[a.0, b])?;
        "||"(a: &str, b: bool) -> Text = join(&[a, &b.to_string()])?;
        "||"(a: bool, b: &str) -> Text = join(&[&a.to_string(), b])?;
        "length" | "char_length" | "character_length"(text: &str) -> i32 = length(text) as i32;
        "octet_length"(text: &str) -> i32 = text.len() as i32;
        "octet_length"(text: Padded) -> i32 = text.0.len() as i32;
        "bit_length"(text: &str) -> i32 = super::bytes::bit_length(text.as_bytes())?;
        "lower"(text: &str) -> String = lower(text);
        "upper"(text: &str) -> String = text.chars().map(upper_char).collect();
        "initcap"(text: &str) -> String = initcap(text);
        "substring" | "substr"(text: &str, start: i32) -> &str = substring(text, start, None)?;
        "substring" | "substr"(text: &str, start: i32, count: i32) -> &str =
            substring(text, start, Some(count))?;
        "left"(text: &str, count: i32) -> &str = &text[..signed_offset(text, count.into())];
        "right"(text: &str, count: i32) -> &str =
            if count == 0 { "" } else { &text[signed_offset(text, -i64::from(count))..] };
        "position" | "strpos"(text: &str, part: &str) -> i32 =
            text.find(part).map_or(0, |at| length(&text[..at]) as i32 + 1);
        "overlay"(text: &str, part: &str, start: i32) -> Text =
            overlay(text, part, start, length(part) as i32)?;
        "overlay"(text: &str, part: &str, start: i32, count: i32) -> Text =
            overlay(text, part, start, count)?;
        "btrim"(text: &str) -> &str = text.trim_matches(' ');
        "ltrim"(text: &str) -> &str = text.trim_start_matches(' ');
        "rtrim"(text: &str) -> &str = text.trim_end_matches(' ');
        "btrim"(text: &str, set: &str) -> &str = text.trim_matches(|c| set.contains(c));
        "ltrim"(text: &str, set: &str) -> &str = text.trim_start_matches(|c| set.contains(c));
        "rtrim"(text: &str, set: &str) -> &str = text.trim_end_matches(|c| set.contains(c));
        "lpad"(text: &str, width: i32) -> Text = pad(text, width, " ", true)?;
        "lpad"(text: &str, width: i32, fill: &str) -> Text = pad(text, width, fill, true)?;
        "rpad"(text: &str, width: i32) -> Text = pad(text, width, " ", false)?;
        "rpad"(text: &str, width: i32, fill: &str) -> Text = pad(text, width, fill, false)?;
        "repeat"(text: &str, count: i32) -> String = {
            check_size(text.len() * count.max(0) as usize)?;
            text.repeat(count.max(0) as usize)
        };
        "replace"(text: &str, from: &str, to: &str) -> String = replace(text, from, to)?;
        "translate"(text: &str, from: &str, to: &str) -> String = translate(text, from, to);
        "reverse"(text: &str) -> String = text.chars().rev().collect();
        "split_part"(text: &str, separator: &str, field: i32) -> &str = split_part(text, separator, field)?;
        "starts_with" | "^@"(text: &str, prefix: &str) -> bool = text.starts_with(prefix);
        "ascii"(text: &str) -> i32 = text.chars().next().map_or(0, |c| c as i32);
        "chr"(code: i32) -> String = chr(code)?.into();
        "to_hex"(number: i32) -> String = format!("{number:x}");
        "to_hex"(number: i64) -> String = format!("{number:x}");
        "to_oct"(number: i32) -> String = format!("{number:o}");
        "to_oct"(number: i64) -> String = format!("{number:o}");
        "to_bin"(number: i32) -> String = format!("{number:b}");
        "to_bin"(number: i64) -> String = format!("{number:b}");
    }
}

pub fn length(text: &str) -> usize {
    text.chars().count()
}

pub fn join(parts: &[&str]) -> Result<Text> {
    check_size(parts.iter().map(|part| part.len()).sum())?;
    Ok(parts.iter().copied().collect())
}

/// Case changes one character into one, so `ß` has no capital.
fn single(original: char, mut mapped: impl ExactSizeIterator<Item = char>) -> char {
    if mapped.len() == 1 { mapped.next().unwrap_or(original) } else { original }
}

pub fn upper_char(c: char) -> char {
    // These Greek letters have a capital of one character, which the library passes over for one of two.
    let step = match c {
        'ᾀ'..='ᾇ' | 'ᾐ'..='ᾗ' | 'ᾠ'..='ᾧ' => 8,
        'ᾳ' | 'ῃ' | 'ῳ' => 9,
        _ => return single(c, c.to_uppercase()),
    };
    char::from_u32(u32::from(c) + step).unwrap_or(c)
}

pub fn lower_char(c: char) -> char {
    c.to_lowercase().next().unwrap_or(c)
}

pub fn lower(text: &str) -> String {
    if text.is_ascii() { text.to_ascii_lowercase() } else { text.chars().map(lower_char).collect() }
}

fn initcap(text: &str) -> String {
    let mut in_word = false;
    let recase = |c: char| {
        if std::mem::replace(&mut in_word, c.is_alphanumeric()) { lower_char(c) } else { upper_char(c) }
    };
    text.chars().map(recase).collect()
}

/// The byte offset after so many characters, or the end.
#[inline]
pub fn offset(text: &str, characters: usize) -> usize {
    let bytes = characters.min(text.len());
    if text.as_bytes()[..bytes].is_ascii() {
        return bytes;
    }
    text.char_indices().nth(characters).map_or(text.len(), |(at, _)| at)
}

/// A negative count is from the end.
fn signed_offset(text: &str, count: i64) -> usize {
    offset(text, if count < 0 { (length(text) as i64 + count).max(0) } else { count } as usize)
}

/// The positions, counted from 0, that `SUBSTRING(... FROM start FOR count)` selects.
#[inline]
pub fn substring_range(start: i32, count: Option<i32>) -> Result<Range<usize>> {
    let first = i64::from(start) - 1;
    match count {
        Some(..0) => bail!(SUBSTRING_ERROR, "negative substring length not allowed"),
        Some(count) => Ok(first.max(0) as usize..(first + i64::from(count)).max(0) as usize),
        None => Ok(first.max(0) as usize..usize::MAX),
    }
}

#[inline]
pub fn substring(text: &str, start: i32, count: Option<i32>) -> Result<&str> {
    let range = substring_range(start, count)?;
    let rest = &text[offset(text, range.start)..];
    Ok(&rest[..offset(rest, range.len())])
}

/// The position after the part that OVERLAY replaces.
pub fn overlay_end(start: i32, count: i32) -> Result<i32> {
    start.checked_add(count).ok_or_else(|| twill_types::Error::out_of_range(twill_types::Type::Int4))
}

pub fn overlay(text: &str, part: &str, start: i32, count: i32) -> Result<Text> {
    let head = substring(text, 1, Some(start.saturating_sub(1)))?;
    join(&[head, part, substring(text, overlay_end(start, count)?, None)?])
}

fn pad(text: &str, width: i32, fill: &str, on_left: bool) -> Result<Text> {
    let width = width.max(0) as usize;
    let text = &text[..offset(text, width)];
    if fill.is_empty() {
        return Ok(text.into());
    }
    check_size(width * char::MAX.len_utf8())?;
    let padding: String = fill.chars().cycle().take(width - length(text)).collect();
    join(&if on_left { [&padding, text] } else { [text, &padding] })
}

fn replace(text: &str, from: &str, to: &str) -> Result<String> {
    if from.is_empty() {
        return Ok(text.to_owned());
    }
    if to.len() > from.len() {
        check_size(text.len() + text.matches(from).count() * (to.len() - from.len()))?;
    }
    Ok(text.replace(from, to))
}

fn translate(text: &str, from: &str, to: &str) -> String {
    let mut map: Vec<_> = from.chars().zip(to.chars().map(Some).chain(std::iter::repeat(None))).collect();
    map.sort_by_key(|&(old, _)| old);
    map.dedup_by_key(|&mut (old, _)| old);
    text.chars()
        .filter_map(|c| map.binary_search_by_key(&c, |&(old, _)| old).map_or(Some(c), |at| map[at].1))
        .collect()
}

fn split_part<'a>(text: &'a str, separator: &str, field: i32) -> Result<&'a str> {
    let index = match field {
        0 => bail!(INVALID_PARAMETER_VALUE, "field position must not be zero"),
        _ if separator.is_empty() => return Ok(if field.unsigned_abs() == 1 { text } else { "" }),
        1.. => Some(field as usize - 1),
        _ => text.split(separator).count().checked_sub(field.unsigned_abs() as usize),
    };
    Ok(index.and_then(|index| text.split(separator).nth(index)).unwrap_or(""))
}

fn chr(code: i32) -> Result<char> {
    match (code, char::from_u32(code as u32)) {
        (..0, _) => bail!(INVALID_PARAMETER_VALUE, "character number must be positive"),
        (0, _) => bail!(PROGRAM_LIMIT_EXCEEDED, "null character not permitted"),
        (_, Some(character)) => Ok(character),
        (_, None) => bail!(PROGRAM_LIMIT_EXCEEDED, "requested character not valid for encoding: {code}"),
    }
}
