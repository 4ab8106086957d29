//! Normal forms, case folding and escapes.

use std::sync::LazyLock;

use regex_automata::meta::Regex;
use twill_types::text::unicode::{Escapes, lettered_code, standard_code};
use twill_types::{Result, SqlState, bail, check_size};
use unicode_normalization::UnicodeNormalization;

use super::string::{lower_char, upper_char};
use crate::Function;
use crate::define::define;

const UNISTR: Escapes = Escapes {
    mark: b'\\',
    read: |text| lettered_code(text).or_else(|| standard_code(text)),
    malformed: SqlState::SYNTAX_ERROR,
    out_of_range: SqlState::INVALID_PARAMETER_VALUE,
};

static UNASSIGNED: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\p{Unassigned}").expect("a known class"));

pub fn functions() -> Vec<Function> {
    define! {
        "normalize"(text: &str) -> String = normalize(text, "NFC")?;
        "normalize"(text: &str, form: &str) -> String = normalize(text, form)?;
        "is_normalized"(text: &str) -> bool = normalize(text, "NFC")? == text;
        "is_normalized"(text: &str, form: &str) -> bool = normalize(text, form)? == text;
        "casefold"(text: &str) -> String = text.chars().map(fold).collect();
        "unistr"(text: &str) -> String = UNISTR.expand(text)?;
        "unicode_version"() -> String = format!("{}.{}", char::UNICODE_VERSION.0, char::UNICODE_VERSION.1);
        "unicode_assigned"(text: &str) -> bool = !UNASSIGNED.is_match(text);
    }
}

fn normalize(text: &str, form: &str) -> Result<String> {
    let characters: &mut dyn Iterator<Item = char> = match form.to_ascii_uppercase().as_str() {
        "NFC" => &mut text.nfc(),
        "NFD" => &mut text.nfd(),
        "NFKC" => &mut text.nfkc(),
        "NFKD" => &mut text.nfkd(),
        _ => bail!(INVALID_PARAMETER_VALUE, "invalid normalization form: {form}"),
    };
    let mut out = String::new();
    for character in characters {
        out.push(character);
        check_size(out.len())?;
    }
    Ok(out)
}

/// Unicode's simple folding, which goes by way of the capital for all but a few letters.
fn fold(c: char) -> char {
    match c {
        'ı' | 'İ' => c,
        // Cherokee folds to capitals.
        '\u{13A0}'..='\u{13FD}' | '\u{AB70}'..='\u{ABBF}' => upper_char(c),
        '\u{1FD3}' => '\u{390}',
        '\u{1FE3}' => '\u{3B0}',
        '\u{FB05}' => '\u{FB06}',
        _ => lower_char(upper_char(c)),
    }
}
