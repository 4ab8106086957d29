//! The forms that functions take under a collation. Each gets the collation as its last argument.

use std::any::Any;
use std::borrow::Cow;
use std::cmp::Ordering;
use std::sync::LazyLock;

use icu_casemap::CaseMapper;
use twill_types::{Collation, CollationRules, Result, Value, bail};
use unicode_segmentation::UnicodeSegmentation;

use crate::internal::{Entry, plain, signature};
use crate::{Accumulator, Aggregate};

/// A sort key shrinks by less than this when its text grows by characters that contract with its last.
const CONTRACTION_BYTES: usize = 16;

pub(crate) fn functions() -> Vec<Entry> {
    vec![
        // Marks a COLLATE clause until the binder is done.
        plain("COLLATE", true, |values, _| Ok(values[0].clone())),
        plain("SORT KEY", true, |values, _| Ok(last(values).key(&values[0]))),
        plain("SORT KEYS", true, |values, _| values[0].as_list().map(|item| Ok(last(values).key(item)))),
        plain("LEAST", false, |values, _| Ok(extreme(values, Ordering::Less))),
        plain("GREATEST", false, |values, _| Ok(extreme(values, Ordering::Greater))),
        plain("LOWER", true, |values, _| Ok(Value::text(lower(values[0].as_str(), last(values))))),
        plain("UPPER", true, |values, _| Ok(Value::text(upper(values[0].as_str(), last(values))))),
        plain("INITCAP", true, |values, _| Ok(Value::text(initcap(values[0].as_str(), last(values))))),
        plain("CASEFOLD", true, |values, _| Ok(Value::text(casefold(values[0].as_str(), last(values))))),
        plain("LIKE", true, |values, _| {
            like(values[0].as_str(), values[1].as_str(), last(values)).map(Value::Bool)
        }),
    ]
}

fn last(values: &[Value]) -> Collation {
    Collation::from_value(&values[values.len() - 1])
}

fn lower(text: &str, collation: Collation) -> Cow<'_, str> {
    match collation.get().rules {
        CollationRules::Ascii => text.to_ascii_lowercase().into(),
        // Only this letter of ASCII depends on the language.
        _ if text.is_ascii() && !text.contains('I') => text.to_ascii_lowercase().into(),
        _ => CaseMapper::new().lowercase_to_string(text, &collation.get().language()),
    }
}

fn upper(text: &str, collation: Collation) -> Cow<'_, str> {
    match collation.get().rules {
        CollationRules::Ascii => text.to_ascii_uppercase().into(),
        _ => CaseMapper::new().uppercase_to_string(text, &collation.get().language()),
    }
}

fn casefold(text: &str, collation: Collation) -> Cow<'_, str> {
    match collation.get().rules {
        CollationRules::Ascii => text.to_ascii_lowercase().into(),
        _ if matches!(collation.get().language().language.as_str(), "tr" | "az") => {
            CaseMapper::new().fold_turkic_string(text)
        }
        _ => CaseMapper::new().fold_string(text),
    }
}

fn initcap(text: &str, collation: Collation) -> String {
    let language = collation.get().language();
    let title = |word| {
        CaseMapper::new().titlecase_segment_with_only_case_data_to_string(word, &language, Default::default())
    };
    let is_plain = |word: &str| !word.starts_with(char::is_alphabetic);
    match collation.get().rules {
        CollationRules::Ascii => {
            let words = text.split_inclusive(|c: char| !c.is_ascii_alphanumeric());
            let recase = |(place, c): (usize, char)| {
                if place == 0 { c.to_ascii_uppercase() } else { c.to_ascii_lowercase() }
            };
            words.flat_map(|word| word.char_indices().map(recase)).collect()
        }
        rules => {
            let words: Vec<_> = match rules {
                CollationRules::Icu => text.split_word_bounds().collect(),
                _ => text.split_inclusive(|c: char| !c.is_alphanumeric()).collect(),
            };
            words
                .into_iter()
                .map(|word| if is_plain(word) { lower(word, collation) } else { title(word) })
                .collect()
        }
    }
}

/// The text between wildcards matches any part that is equal to it, whatever that part's length.
fn like(text: &str, pattern: &str, collation: Collation) -> Result<bool> {
    let boundaries: Vec<_> = text.char_indices().map(|(at, _)| at).chain([text.len()]).collect();
    // The ascending places in `boundaries` up to which the pattern so far can match.
    let (mut reached, mut literal) = (vec![0], String::new());
    let mut characters = pattern.chars();
    loop {
        let wildcard = match characters.next() {
            Some('\\') => {
                let Some(escaped) = characters.next() else {
                    bail!(INVALID_ESCAPE_SEQUENCE, "LIKE pattern must not end with escape character")
                };
                literal.push(escaped);
                continue;
            }
            Some(plain) if !matches!(plain, '%' | '_') => {
                literal.push(plain);
                continue;
            }
            wildcard => wildcard,
        };
        if !literal.is_empty() {
            let wanted = collation.text_key(&std::mem::take(&mut literal));
            let ends_from = |start: &usize| {
                let (from, wanted) = (boundaries[*start], &wanted);
                let keys = boundaries.iter().enumerate().skip(*start);
                keys.map(move |(end, to)| (end, collation.text_key(&text[from..*to])))
                    .take_while(|(_, key)| key.len() <= wanted.len() + CONTRACTION_BYTES)
                    .filter_map(move |(end, key)| (key == *wanted).then_some(end))
            };
            reached = reached.iter().flat_map(ends_from).collect();
            reached.sort_unstable();
            reached.dedup();
        }
        reached = match (wildcard, reached.first()) {
            (_, None) => return Ok(false),
            (None, _) => return Ok(reached.last() == Some(&(boundaries.len() - 1))),
            (Some('%'), Some(first)) => (*first..boundaries.len()).collect(),
            _ => reached.iter().map(|place| place + 1).filter(|place| *place < boundaries.len()).collect(),
        };
    }
}

fn extreme(values: &[Value], wanted: Ordering) -> Value {
    let mut best = Extreme { wanted, found: None };
    values[..values.len() - 1].iter().filter(|value| !value.is_null()).for_each(|value| {
        best.offer(last(values).key(value), value.clone());
    });
    best.found.map_or(Value::Null, |(_, value)| value)
}

/// `min` and `max`.
pub static COLLATED_EXTREMES: LazyLock<[Aggregate; 2]> = LazyLock::new(|| {
    [
        Aggregate {
            signature: signature("MIN"),
            strict: true,
            start: || Box::new(Extreme { wanted: Ordering::Less, found: None }),
        },
        Aggregate {
            signature: signature("MAX"),
            strict: true,
            start: || Box::new(Extreme { wanted: Ordering::Greater, found: None }),
        },
    ]
});

#[derive(Clone)]
struct Extreme {
    wanted: Ordering,
    /// A key and its value.
    found: Option<(Value, Value)>,
}

impl Extreme {
    fn offer(&mut self, key: Value, value: Value) {
        if self.found.as_ref().is_none_or(|(best, _)| key.cmp(best) == self.wanted) {
            self.found = Some((key, value));
        }
    }
}

impl Accumulator for Extreme {
    fn update(&mut self, arguments: &[Value]) -> Result<()> {
        self.offer(last(arguments).key(&arguments[0]), arguments[0].clone());
        Ok(())
    }

    fn merge(&mut self, other: Box<dyn Accumulator>) -> Result<()> {
        let other = (other as Box<dyn Any>).downcast::<Self>().expect("it is of the same aggregate");
        other.found.into_iter().for_each(|(key, value)| self.offer(key, value));
        Ok(())
    }

    fn duplicate(&self) -> Box<dyn Accumulator> {
        Box::new(self.clone())
    }

    fn finish(&self) -> Result<Value> {
        Ok(self.found.as_ref().map_or(Value::Null, |(_, value)| value.clone()))
    }
}
