//! Collations: how text sorts, and which texts are equal.
//!
//! Values always compare by their bytes. Under a linguistic collation, plans and indexes compare
//! [`Collation::key`] in place of the text, so nothing else needs to know about collations.

use std::hash::{Hash, Hasher};
use std::sync::{LazyLock, OnceLock};

use icu_collator::options::{AlternateHandling, CaseLevel, CollatorOptions, MaxVariable, Strength};
use icu_collator::{Collator, CollatorBorrowed};
use icu_locale_core::Locale;
use serde::{Deserialize, Serialize};

use crate::key::{self, Order};
use crate::{Collation, Error, Result, Value, bail, error};

const DEFAULT_ID: u64 = 100;
const FIRST_LOCALE_ID: u64 = 12_400;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct CollationDefinition {
    /// As in `pg_collation`. Every database's default has the same one.
    pub id: u64,
    pub rules: CollationRules,
    /// A language tag for [`CollationRules::Icu`], and otherwise PostgreSQL's name.
    pub locale: String,
    /// Only identical texts are equal.
    pub is_deterministic: bool,
    #[serde(skip)]
    collator: Compiled,
}

/// All but `Icu` and `Mysql` sort by code point, and differ in how they change case.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum CollationRules {
    Ascii,
    /// One character becomes one.
    Simple,
    Full,
    Icu,
    /// See [`Collation::as_mysql`].
    Mysql,
}

/// Made on first use, and no part of a definition's identity.
#[derive(Debug, Default)]
struct Compiled(OnceLock<CollatorBorrowed<'static>>);

impl Clone for Compiled {
    fn clone(&self) -> Self {
        Self::default()
    }
}

impl PartialEq for Compiled {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Eq for Compiled {}

impl Hash for Compiled {
    fn hash<H: Hasher>(&self, _: &mut H) {}
}

static BUILT_IN: LazyLock<Vec<(String, CollationDefinition)>> = LazyLock::new(|| {
    use CollationRules::*;
    let fixed = [
        ("default", DEFAULT_ID, Simple, "C.UTF-8"),
        ("C", 950, Ascii, "C"),
        ("POSIX", 951, Ascii, "POSIX"),
        ("ucs_basic", 962, Ascii, "C"),
        ("pg_c_utf8", 811, Simple, "C.UTF-8"),
        ("pg_unicode_fast", 6411, Full, "PG_UNICODE_FAST"),
        ("unicode", 963, Icu, "und"),
        ("C.utf8", 12_359, Simple, "C.UTF-8"),
    ];
    let lines = include_str!("collation_locales.txt").lines().filter(|line| !line.starts_with('#'));
    let locales = lines.flat_map(str::split_whitespace).zip(FIRST_LOCALE_ID..);
    let locales = locales.map(|(locale, id)| (format!("{locale}-x-icu"), id, Icu, locale));
    let all = fixed.into_iter().map(|(name, id, rules, locale)| (name.to_owned(), id, rules, locale));
    all.chain(locales)
        .map(|(name, id, rules, locale)| (name, CollationDefinition::of(id, rules, locale)))
        .chain(crate::mysql::MysqlCollation::definitions())
        .collect()
});

impl CollationDefinition {
    pub(crate) fn of(id: u64, rules: CollationRules, locale: &str) -> Self {
        Self { id, rules, locale: locale.to_owned(), is_deterministic: true, collator: Compiled::default() }
    }

    pub(crate) fn initial() -> Self {
        Self::of(DEFAULT_ID, CollationRules::Simple, "C.UTF-8")
    }

    pub fn built_in() -> impl Iterator<Item = (&'static str, &'static Self)> {
        BUILT_IN.iter().map(|(name, definition)| (name.as_str(), definition))
    }

    /// Takes a language tag or an operating system's name for a locale, whose rules are then ICU's too.
    /// It has the id of a database's default.
    pub fn of_locale(locale: &str) -> Result<Self> {
        let (name, encoding) = locale.split_once('.').unwrap_or((locale, ""));
        if !matches!(encoding.to_ascii_lowercase().as_str(), "" | "utf8" | "utf-8") {
            return Err(Error::unsupported(format_args!("the encoding of locale \"{locale}\"")));
        }
        Ok(match name {
            "C" if !encoding.is_empty() => Self::initial(),
            "C" | "POSIX" => Self::of(DEFAULT_ID, CollationRules::Ascii, name),
            "PG_UNICODE_FAST" => Self::of(DEFAULT_ID, CollationRules::Full, name),
            _ => {
                let tag = language_tag(name)?;
                compile(&tag)?;
                Self::of(DEFAULT_ID, CollationRules::Icu, &tag.to_string())
            }
        })
    }

    pub fn language(&self) -> icu_locale_core::LanguageIdentifier {
        Locale::try_from_str(&self.locale).unwrap_or(Locale::UNKNOWN).id
    }
}

/// Also reads ICU's older form, `de_DE@collation=phonebook;colNumeric=yes`.
fn language_tag(name: &str) -> Result<Locale> {
    let (language, keywords) = name.split_once('@').unwrap_or((name, ""));
    let mut tag = if matches!(language, "" | "root") { "und".to_owned() } else { language.replace('_', "-") };
    for (place, keyword) in keywords.to_ascii_lowercase().split_terminator(';').enumerate() {
        let words = keyword.split('=').map(|word| match word {
            "collation" => "co",
            "colstrength" => "ks",
            "colnumeric" => "kn",
            "colcasefirst" => "kf",
            "colcaselevel" => "kc",
            "colalternate" => "ka",
            "primary" => "level1",
            "secondary" => "level2",
            "tertiary" => "level3",
            "quaternary" => "level4",
            "identical" => "identic",
            "non-ignorable" => "noignore",
            "phonebook" => "phonebk",
            "traditional" => "trad",
            "yes" => "true",
            "no" => "false",
            other => other,
        });
        (place == 0).then_some("u").into_iter().chain(words).for_each(|word| tag.extend(["-", word]));
    }
    Locale::try_from_str(&tag).map_err(|_| error!(INVALID_PARAMETER_VALUE, "invalid locale name: \"{name}\""))
}

fn compile(locale: &Locale) -> Result<CollatorBorrowed<'static>> {
    let mut options = CollatorOptions::default();
    for (key, value) in locale.extensions.unicode.keywords.iter() {
        match (key.as_str(), value.to_string().as_str()) {
            ("ks", "level1") => options.strength = Some(Strength::Primary),
            ("ks", "level2") => options.strength = Some(Strength::Secondary),
            ("ks", "level3") => options.strength = Some(Strength::Tertiary),
            ("ks", "level4") => options.strength = Some(Strength::Quaternary),
            ("ks", "identic") => options.strength = Some(Strength::Identical),
            ("ka", "shifted") => options.alternate_handling = Some(AlternateHandling::Shifted),
            ("ka", "noignore") => options.alternate_handling = Some(AlternateHandling::NonIgnorable),
            ("kc", "" | "true") => options.case_level = Some(CaseLevel::On),
            ("kc", "false") => options.case_level = Some(CaseLevel::Off),
            ("kv", "space") => options.max_variable = Some(MaxVariable::Space),
            ("kv", "punct") => options.max_variable = Some(MaxVariable::Punctuation),
            ("kv", "symbol") => options.max_variable = Some(MaxVariable::Symbol),
            ("kv", "currency") => options.max_variable = Some(MaxVariable::Currency),
            // The collator reads these from the locale, and always normalizes.
            ("co" | "va", _) | ("kn" | "kk", "" | "true" | "false") | ("kf", "upper" | "lower" | "false") => {
            }
            ("kb" | "kr" | "kh" | "vt", _) => {
                return Err(Error::unsupported(format_args!("the collation setting \"{key}\"")));
            }
            (key, value) => bail!(INVALID_PARAMETER_VALUE, "invalid collation setting \"{key}-{value}\""),
        }
    }
    Collator::try_new(locale.into(), options).map_err(|cause| {
        error!(INVALID_PARAMETER_VALUE, "could not open collator for locale \"{locale}\": {cause}")
    })
}

impl Default for Collation {
    fn default() -> Self {
        Self::DEFAULT
    }
}

impl Collation {
    /// Stands for the database's default, and is that of one which was given no locale.
    pub const DEFAULT: Self = Self(0);

    /// An operating system's name, such as `en_US.utf8`, stands for ICU's collation of that locale.
    pub fn built_in(name: &str) -> Option<Self> {
        let find = |name: &str| CollationDefinition::built_in().find(|(own, _)| *own == name);
        let by_locale = || match CollationDefinition::of_locale(name).ok()? {
            own if own.rules == CollationRules::Simple => find("C.utf8"),
            own => find(&format!("{}-x-icu", own.locale)).filter(|_| name.contains('_')),
        };
        find(name).or_else(by_locale).map(|(_, definition)| Self::new(definition.clone()))
    }

    pub fn id(self) -> u64 {
        self.get().id
    }

    pub fn is_default(self) -> bool {
        self == Self::DEFAULT || self.id() == DEFAULT_ID
    }

    /// Whether it sorts otherwise than by code point.
    #[inline]
    pub fn is_linguistic(self) -> bool {
        self != Self::DEFAULT && (self.get().rules == CollationRules::Icu || !self.get().is_deterministic)
    }

    pub fn is_deterministic(self) -> bool {
        self == Self::DEFAULT || self.get().is_deterministic
    }

    /// Bytes that compare as the value does under this linguistic collation. Stored keys hold them.
    pub fn key(self, value: &Value) -> Value {
        match value {
            Value::Null => Value::Null,
            Value::Text(text) => Value::Bytes(self.text_key(text).into()),
            _ => {
                let mut bytes = Vec::new();
                key::encode(&self.with_keys(value), Order::default(), &mut bytes);
                Value::Bytes(bytes.into())
            }
        }
    }

    fn with_keys(self, value: &Value) -> Value {
        match value {
            Value::Text(_) => self.key(value),
            Value::List(list) => list.map(|item| Ok(self.with_keys(item))).expect("no item fails"),
            other => other.clone(),
        }
    }

    pub fn text_key(self, text: &str) -> Vec<u8> {
        if let Some(own) = self.as_mysql() {
            return own.key(text);
        }
        let definition = self.get();
        let collator = definition.collator.0.get_or_init(|| {
            language_tag(&definition.locale)
                .and_then(|tag| compile(&tag))
                .expect("it compiled when it was defined")
        });
        let mut key = Vec::with_capacity(text.len() * 2 + 8);
        let Ok(()) = collator.write_sort_key_to(text, &mut key);
        // Ties go by code point. ICU's keys have no zero byte.
        if definition.is_deterministic {
            key.push(0);
            key.extend(text.as_bytes());
        }
        key
    }

    /// As an argument of a function. It is never stored.
    pub fn to_value(self) -> Value {
        Value::Int(self.0.into())
    }

    pub fn from_value(value: &Value) -> Self {
        Self(value.as_int() as u32)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// If this fails after an update of ICU, indexes that are already stored need a migration.
    #[test]
    fn keys_stay_as_they_were_stored() {
        let mut checksum = 0_u64;
        let mut add = |key: Vec<u8>| {
            checksum =
                key.iter().fold(checksum, |sum, byte| sum.wrapping_mul(31).wrapping_add((*byte).into()))
        };
        let root = Collation::built_in("unicode").unwrap();
        ('\0'..'\u{20000}').for_each(|character| add(root.text_key(&character.to_string())));
        for (name, _) in CollationDefinition::built_in().filter(|(_, own)| own.rules == CollationRules::Icu) {
            add(Collation::built_in(name).unwrap().text_key("Chåñ ßö-9 Ыж 中文 かナ"));
        }
        assert_eq!(checksum, 10_624_140_440_992_547_564);
    }
}
