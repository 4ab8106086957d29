//! Functions that compare or search strings under a collation.
//!
//! LIKE and LOCATE go a character at a time, so ß does not match ss here although the two are equal. They
//! replace each character by one that stands for all that equal it, and then search by bytes.

use std::borrow::Cow;
use std::cell::RefCell;
use std::collections::HashMap;

use twill_types::mysql::MysqlCollation;
use twill_types::{Collation, Result, bail};

use super::Under;
use crate::define::define;
use crate::scalar::PatternCache;
use crate::scalar::regex;
use crate::scalar::string::{length, offset};
use crate::{Function, LikePattern};

/// Characters that stand for others come from here on, so that none is a wildcard.
const FIRST_STAND_IN: u32 = 0x100;
const MAX_STAND_INS: usize = 50_000;

pub fn functions() -> Vec<Function> {
    define! {
        "LIKE"(text: &str, pattern: &str, under: Under) -> bool = like(text, pattern, under.0)?;
        "locate" | "position"(part: &str, text: &str, under: Under) -> i64 = locate(part, text, 1, under.0)?;
        "locate"(part: &str, text: &str, start: i64, under: Under) -> i64 = locate(part, text, start, under.0)?;
        "instr"(text: &str, part: &str, under: Under) -> i64 = locate(part, text, 1, under.0)?;
        "strcmp"(a: &str, b: &str, under: Under) -> i64 = key(a, under.0).cmp(&key(b, under.0)) as i64;
        "find_in_set"(member: &str, list: &str, under: Under) -> i64 = {
            // A last character makes spaces at the end count.
            let key = |text: &str| key(&format!("{text},"), under.0).into_owned();
            let wanted = key(member);
            let found = list.split(',').position(|own| key(own) == wanted);
            found.filter(|_| !list.is_empty()).map_or(0, |place| place as i64 + 1)
        };
        "regexp_substr"(text: &str, pattern: &str, start: i32, n: i32, letters: &str, under: Under) [Immutable context]
            -> Option<&str> = regex::part(context, text, &posix(pattern)?, [start, n.max(1), 0], &flags(letters, under.0)?)?;
        "regexp_instr"(text: &str, pattern: &str, start: i32, n: i32, end: i32, letters: &str, under: Under) [Immutable context]
            -> i32 = regex::position(context, text, &posix(pattern)?, [start, n.max(1), 0], end, &flags(letters, under.0)?)?;
        "regexp_replace"(text: &str, pattern: &str, new: &str, start: i32, n: i32, letters: &str, under: Under) [Immutable context]
            -> String = regex::replace(context, text, &posix(pattern)?, &replacement(new), start, Some(n), &flags(letters, under.0)?)?;
        "regexp_like"(text: &str, pattern: &str, under: Under) [Immutable context] -> bool =
            regex::is_match(context, text, &posix(pattern)?, &flags("", under.0)?)?;
        "regexp_like"(text: &str, pattern: &str, letters: &str, under: Under) [Immutable context] -> bool =
            regex::is_match(context, text, &posix(pattern)?, &flags(letters, under.0)?)?;
    }
}

fn key(text: &str, collation: Collation) -> Cow<'_, [u8]> {
    if collation.is_linguistic() { collation.text_key(text).into() } else { text.as_bytes().into() }
}

/// Gives equal characters of a pattern and a text the same stand-in.
struct Folder {
    collation: &'static MysqlCollation,
    by_weights: HashMap<Vec<u8>, char>,
}

impl Folder {
    fn new(collation: &'static MysqlCollation) -> Self {
        Self { collation, by_weights: HashMap::new() }
    }

    /// A character that the pattern lacks becomes NUL.
    fn fold(&mut self, character: char, is_of_pattern: bool) -> Result<char> {
        let mut weights = Vec::new();
        self.collation.write_weights(character.encode_utf8(&mut [0; 4]), &mut weights);
        let count = self.by_weights.len();
        if count >= MAX_STAND_INS {
            bail!(PROGRAM_LIMIT_EXCEEDED, "a pattern can have at most {MAX_STAND_INS} different characters");
        }
        let fresh = char::from_u32(FIRST_STAND_IN + count as u32).expect("it is below the surrogates");
        Ok(match is_of_pattern {
            true => *self.by_weights.entry(weights).or_insert(fresh),
            false => self.by_weights.get(&weights).copied().unwrap_or('\0'),
        })
    }

    fn all(&mut self, text: &str, is_of_pattern: bool) -> Result<String> {
        text.chars().map(|own| self.fold(own, is_of_pattern)).collect()
    }
}

/// The collation, if it makes any two characters equal.
fn folding(collation: Collation) -> Option<&'static MysqlCollation> {
    collation.as_mysql().filter(|own| own.ignores_case())
}

/// An escape at the end stands for itself.
fn compile(pattern: &str) -> Result<LikePattern> {
    LikePattern::new(pattern).or_else(|_| LikePattern::new(&format!("{pattern}\\")))
}

fn like(text: &str, pattern: &str, collation: Collation) -> Result<bool> {
    thread_local! {
        static CACHE: PatternCache<bool, LikePattern> = const { PatternCache::new() };
        static LOWER: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
    }
    let Some(own) = folding(collation) else {
        return Ok(CACHE
            .with(|cache| cache.get(pattern, false, || compile(pattern)))?
            .matches(text.as_bytes()));
    };
    if text.is_ascii() && pattern.is_ascii() && text.len() < 1 << 16 {
        let compiled =
            CACHE.with(|cache| cache.get(pattern, true, || compile(&pattern.to_ascii_lowercase())))?;
        return Ok(LOWER.with_borrow_mut(|lower| {
            lower.clear();
            lower.extend(text.bytes().map(|byte| byte.to_ascii_lowercase()));
            compiled.matches(lower)
        }));
    }
    let (mut folder, mut folded, mut characters) = (Folder::new(own), String::new(), pattern.chars());
    while let Some(character) = characters.next() {
        folded.push(match character {
            '%' | '_' => character,
            '\\' => folder.fold(characters.next().unwrap_or('\\'), true)?,
            _ => folder.fold(character, true)?,
        });
    }
    Ok(LikePattern::new(&folded)?.matches(folder.all(text, false)?.as_bytes()))
}

fn locate(part: &str, text: &str, start: i64, collation: Collation) -> Result<i64> {
    if start < 1 || start as usize > length(text) + 1 {
        return Ok(0);
    }
    let text = &text[offset(text, start as usize - 1)..];
    let find = |part: &str, text: &str| text.find(part).map_or(0, |at| start + length(&text[..at]) as i64);
    Ok(match folding(collation).map(Folder::new) {
        None => find(part, text),
        Some(_) if part.is_ascii() && text.is_ascii() => {
            find(&part.to_ascii_lowercase(), &text.to_ascii_lowercase())
        }
        Some(mut folder) => find(&folder.all(part, true)?, &folder.all(text, false)?),
    })
}

/// PostgreSQL's flags for MySQL's.
fn flags(letters: &str, collation: Collation) -> Result<String> {
    let (mut ignores_case, mut by_line, mut dot_takes_newline) = (folding(collation).is_some(), false, false);
    for letter in letters.chars() {
        match letter {
            'c' | 'i' => ignores_case = letter == 'i',
            'm' => by_line = true,
            'n' => dot_takes_newline = true,
            'u' => {}
            _ => {
                return Err(twill_types::error!(
                    INVALID_PARAMETER_VALUE,
                    "Incorrect arguments to regexp_like"
                )
                .number(1210));
            }
        }
    }
    let lines = ["p", "n", "s", "w"][usize::from(by_line) + 2 * usize::from(dot_takes_newline)];
    Ok(format!("{lines}{}", if ignores_case { "i" } else { "c" }))
}

/// Respells ICU's escapes as PostgreSQL's, and refuses those that would mean something else.
fn posix(pattern: &str) -> Result<Cow<'_, str>> {
    if pattern.is_empty() {
        return Err(twill_types::error!(
            INVALID_REGULAR_EXPRESSION,
            "Illegal argument to a regular expression."
        )
        .number(3685));
    }
    if !pattern.contains('\\') {
        return Ok(pattern.into());
    }
    let (mut spelled, mut characters) = (String::new(), pattern.chars());
    while let Some(character) = characters.next() {
        spelled.push(character);
        spelled.extend(match characters.clone().next().filter(|_| character == '\\') {
            None => continue,
            Some('b') => Some('y'),
            Some('B') => Some('Y'),
            Some('z') => Some('Z'),
            Some(own) if !own.is_ascii_alphabetic() || "dDsSwWAZnrtfu".contains(own) => Some(own),
            Some(own) => {
                return Err(twill_types::Error::unsupported(format_args!("\\{own} in a regular expression")));
            }
        });
        characters.next();
    }
    Ok(spelled.into())
}

/// Respells `$1` as `\1`.
fn replacement(text: &str) -> String {
    let (mut spelled, mut characters) = (String::new(), text.chars().peekable());
    while let Some(character) = characters.next() {
        match character {
            '$' if let Some(group) = characters.next_if(char::is_ascii_digit) => {
                spelled.extend(['\\', if group == '0' { '&' } else { group }])
            }
            '\\' if characters.next_if_eq(&'\\').is_some() => spelled += r"\\",
            '\\' => spelled.extend(characters.next()),
            _ => spelled.push(character),
        }
    }
    spelled
}
