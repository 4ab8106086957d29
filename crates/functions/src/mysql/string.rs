//! Functions that cut and join strings. Places count characters from 1.

use twill_types::Text;

use super::Unsigned;
use crate::Function;
use crate::define::{Rest, define};
use crate::scalar::string::{length, lower, offset, upper_char};

/// A longer result is NULL, as it is beyond MySQL's default `max_allowed_packet`.
const MAX_RESULT_BYTES: usize = 64 << 20;

pub fn functions() -> Vec<Function> {
    define! {
        "concat"(parts: Rest<&str>) -> Option<Text> = joined(parts.iter().collect::<Option<Vec<_>>>(), "");
        "concat_ws"(separator: Option<&str>, parts: Rest<&str>) -> Option<Text> =
            separator.and_then(|separator| joined(Some(parts.iter().flatten().collect()), separator));
        "char_length" | "character_length"(text: &str) -> i64 = length(text) as i64;
        "lower" | "lcase"(text: &str) -> String = lower(text);
        "upper" | "ucase"(text: &str) -> String = text.chars().map(upper_char).collect();
        "left"(text: &str, count: i64) -> &str = left(text, count);
        "right"(text: &str, count: i64) -> &str = &text[offset(text, length(text).saturating_sub(size(count)))..];
        "substring" | "substr" | "mid"(text: &str, start: i64) -> &str = from(text, start);
        "substring" | "substr" | "mid"(text: &str, start: i64, count: i64) -> &str = left(from(text, start), count);
        "substring_index"(text: &str, separator: &str, count: i64) -> &str = {
            let skipped = count.unsigned_abs().saturating_sub(1) as usize;
            match count {
                _ if count == 0 || separator.is_empty() => "",
                1.. => text.match_indices(separator).nth(skipped).map_or(text, |(at, _)| &text[..at]),
                _ => text.rmatch_indices(separator).nth(skipped).map_or(text, |(at, _)| &text[at + separator.len()..]),
            }
        };
        "insert"(text: &str, start: i64, count: i64, part: &str) -> Option<Text> = match size(start) {
            start if start == 0 || start > length(text) => Some(text.into()),
            start => {
                let (before, rest) = text.split_at(offset(text, start - 1));
                joined(Some(vec![before, part, if count < 0 { "" } else { &rest[left(rest, count).len()..] }]), "")
            }
        };
        "trim"(text: &str) -> &str = text.trim_matches(' ');
        "ltrim"(text: &str) -> &str = text.trim_start_matches(' ');
        "rtrim"(text: &str) -> &str = text.trim_end_matches(' ');
        "trim"(text: &str, part: &str) -> &str = text.trim_start_matches(part).trim_end_matches(part);
        "ltrim"(text: &str, part: &str) -> &str = text.trim_start_matches(part);
        "rtrim"(text: &str, part: &str) -> &str = text.trim_end_matches(part);
        "lpad"(text: &str, width: i64, fill: &str) -> Option<String> = padding(text, width, fill).map(|(own, pad)| pad + own);
        "rpad"(text: &str, width: i64, fill: &str) -> Option<String> =
            padding(text, width, fill).map(|(own, pad)| own.to_owned() + &pad);
        "repeat"(text: &str, count: i64) -> Option<String> = repeated(text, count);
        "space"(count: i64) -> Option<String> = repeated(" ", count);
        "reverse"(text: &str) -> String = text.chars().rev().collect();
        "replace"(text: &str, old: &str, new: &str) -> Option<Text> =
            if old.is_empty() { Some(text.into()) } else { joined(Some(text.split(old).collect()), new) };
        "elt"(place: Option<i64>, texts: Rest<&str>) -> Option<&str> =
            place.and_then(|place| texts.0.get(size(place).checked_sub(1)?)).filter(|own| !own.is_null()).map(Value::as_str);
        "make_set"(bits: Option<Unsigned>, texts: Rest<&str>) -> Option<Text> = joined(bits.map(|bits| {
            texts.iter().take(64).enumerate().filter_map(|(place, own)| own.filter(|_| bits.0 >> place & 1 == 1)).collect()
        }), ",");
        "quote"(text: Option<&str>) -> String = text.map_or("NULL".to_owned(), |text| {
            let escaped = text.replace('\\', "\\\\").replace('\'', "\\'").replace('\0', "\\0").replace('\u{1A}', "\\Z");
            format!("'{escaped}'")
        });
        "CUT"(text: &str, bytes: i64) -> &str = &text[..text.floor_char_boundary(size(bytes).max(4))];
    }
}

fn size(count: i64) -> usize {
    count.max(0) as usize
}

fn joined(parts: Option<Vec<&str>>, separator: &str) -> Option<Text> {
    let bytes = |parts: &Vec<&str>| parts.iter().map(|part| part.len() + separator.len()).sum::<usize>();
    parts.filter(|parts| bytes(parts) <= MAX_RESULT_BYTES).map(|parts| parts.join(separator).into())
}

fn repeated(text: &str, count: i64) -> Option<String> {
    (text.len().saturating_mul(size(count)) <= MAX_RESULT_BYTES).then(|| text.repeat(size(count)))
}

fn left(text: &str, count: i64) -> &str {
    &text[..offset(text, size(count))]
}

/// A negative place counts from the end.
fn from(text: &str, start: i64) -> &str {
    let skipped = if start > 0 {
        Some(size(start) - 1)
    } else {
        length(text).checked_sub(start.unsigned_abs() as usize)
    };
    skipped.map_or("", |skipped| &text[offset(text, skipped)..])
}

/// What is kept of the text, and what is added to it.
fn padding<'t>(text: &'t str, width: i64, fill: &str) -> Option<(&'t str, String)> {
    let missing =
        usize::try_from(width).ok().filter(|own| *own <= MAX_RESULT_BYTES)?.saturating_sub(length(text));
    Some((left(text, width), fill.chars().cycle().take(missing).collect()))
}
