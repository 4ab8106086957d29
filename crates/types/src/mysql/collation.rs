//! MySQL's collations and their keys. Text is held as UTF-8 whatever its character set.
//!
//! Under the collations that ignore case, a letter of ASCII takes one byte of a key. One that pads
//! with spaces drops those at the end and adds one back, so that a tab sorts before the end of a text.

use std::sync::LazyLock;

use icu_collator::options::{CollatorOptions, Strength};
use icu_collator::{Collator, CollatorBorrowed};
use icu_normalizer::properties::{CanonicalDecomposition, Decomposed};

use crate::{Collation, CollationDefinition, CollationRules, Error, Result, error};

/// Added to MySQL's number to give the id in `pg_collation`.
const FIRST_ID: u64 = 14_000;
/// Older collations give this weight to every character beyond the basic plane.
const BEYOND: char = '\u{FFFD}';

#[derive(Debug)]
pub struct MysqlCollation {
    pub name: &'static str,
    pub charset: &'static str,
    pub number: u16,
    /// For its character set.
    pub is_default: bool,
    /// Spaces at the end do not count.
    pub pads: bool,
    pub weights: Weights,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Weights {
    CodePoints,
    /// A character counts as the capital of its base letter.
    General,
    /// The same, with Å, Ä and Ö after Z.
    Swedish,
    /// The first level of the Unicode algorithm, which knows that ß is ss.
    Letters,
    /// The same, for the basic plane only.
    BasicLetters,
    Accents,
    Case,
}

const fn entry(
    name: &'static str,
    charset: &'static str,
    number: u16,
    pads: bool,
    weights: Weights,
) -> MysqlCollation {
    MysqlCollation {
        name,
        charset,
        number,
        is_default: matches!(number, 255 | 33 | 8 | 11 | 63),
        pads,
        weights,
    }
}

static ALL: [MysqlCollation; 17] = [
    entry("utf8mb4_0900_ai_ci", "utf8mb4", 255, false, Weights::Letters),
    entry("utf8mb4_0900_as_ci", "utf8mb4", 305, false, Weights::Accents),
    entry("utf8mb4_0900_as_cs", "utf8mb4", 278, false, Weights::Case),
    entry("utf8mb4_0900_bin", "utf8mb4", 309, false, Weights::CodePoints),
    entry("utf8mb4_general_ci", "utf8mb4", 45, true, Weights::General),
    entry("utf8mb4_unicode_ci", "utf8mb4", 224, true, Weights::BasicLetters),
    entry("utf8mb4_unicode_520_ci", "utf8mb4", 246, true, Weights::Letters),
    entry("utf8mb4_bin", "utf8mb4", 46, true, Weights::CodePoints),
    entry("utf8mb3_general_ci", "utf8mb3", 33, true, Weights::General),
    entry("utf8mb3_unicode_ci", "utf8mb3", 192, true, Weights::BasicLetters),
    entry("utf8mb3_unicode_520_ci", "utf8mb3", 214, true, Weights::Letters),
    entry("utf8mb3_bin", "utf8mb3", 83, true, Weights::CodePoints),
    entry("latin1_swedish_ci", "latin1", 8, true, Weights::Swedish),
    entry("latin1_bin", "latin1", 47, true, Weights::CodePoints),
    entry("ascii_general_ci", "ascii", 11, true, Weights::General),
    entry("ascii_bin", "ascii", 65, true, Weights::CodePoints),
    entry("binary", "binary", 63, false, Weights::CodePoints),
];

const OTHER_CHARSETS: &str = "armscii8 big5 cp1250 cp1251 cp1256 cp1257 cp850 cp852 cp866 cp932 dec8 eucjpms euckr \
    gb18030 gb2312 gbk geostd8 greek hebrew hp8 keybcs2 koi8r koi8u latin2 latin5 latin7 macce macroman sjis swe7 \
    tis620 ucs2 ujis utf16 utf16le utf32";

static HANDLES: LazyLock<[Collation; ALL.len()]> =
    LazyLock::new(|| ALL.each_ref().map(|own| Collation::new(own.definition())));

/// By strength.
static COLLATORS: LazyLock<[CollatorBorrowed; 3]> = LazyLock::new(|| {
    [Strength::Primary, Strength::Secondary, Strength::Tertiary].map(|strength| {
        let mut options = CollatorOptions::default();
        options.strength = Some(strength);
        Collator::try_new(Default::default(), options).expect("the root collation is built in")
    })
});

/// The first level's weight of each character of ASCII, and its length. None depends on its neighbours.
static ASCII_WEIGHTS: LazyLock<[([u8; 4], usize); 128]> = LazyLock::new(|| {
    std::array::from_fn(|code| {
        let mut key = Vec::new();
        write_unicode(char::from(code as u8).encode_utf8(&mut [0]), 0, &mut key);
        (std::array::from_fn(|place| key.get(place).copied().unwrap_or(0)), key.len())
    })
});

fn write_unicode(text: &str, level: usize, key: &mut Vec<u8>) {
    let Ok(()) = COLLATORS[level].write_sort_key_to(text, key);
}

fn general_weight(character: char) -> char {
    let mut base = match character {
        'ß' => return 'S',
        'Й' | 'й' => return 'Й',
        '\u{10000}'.. => return BEYOND,
        other => other,
    };
    while matches!(base, '\u{C0}'..'\u{500}' | '\u{1E00}'..'\u{2000}')
        && let Decomposed::Expansion(first, _) = CanonicalDecomposition::new().decompose(base)
    {
        base = first;
    }
    let mut upper = base.to_uppercase();
    if upper.len() == 1 { upper.next().unwrap_or(base) } else { base }
}

fn swedish_weight(character: char) -> char {
    match character {
        'Å' | 'å' => '[',
        'Ä' | 'ä' | 'Æ' | 'æ' => '\\',
        'Ö' | 'ö' => ']',
        'Ü' | 'ü' => 'Y',
        'Ð' | 'ð' => 'D',
        'ß' | 'µ' | 'ÿ'.. => character,
        _ => general_weight(character),
    }
}

impl MysqlCollation {
    pub(crate) fn definitions() -> impl Iterator<Item = (String, CollationDefinition)> {
        ALL.iter().map(|own| (own.name.to_owned(), own.definition()))
    }

    fn definition(&self) -> CollationDefinition {
        let mut own =
            CollationDefinition::of(FIRST_ID + u64::from(self.number), CollationRules::Mysql, "und");
        own.is_deterministic = self.weights == Weights::CodePoints && !self.pads;
        own
    }

    pub fn ignores_case(&self) -> bool {
        !matches!(self.weights, Weights::CodePoints | Weights::Case)
    }

    /// Whether its character set has every character of the text.
    pub fn can_hold(&self, text: &str) -> bool {
        match self.charset {
            "utf8mb4" | "binary" => true,
            _ if text.is_ascii() => true,
            "utf8mb3" => text.bytes().all(|byte| byte < 0xF0),
            "latin1" => !encoding_rs::WINDOWS_1252.encode(text).2,
            _ => false,
        }
    }

    /// The bytes of a text in its character set, which must be able to hold it.
    pub fn encode<'t>(&self, text: &'t str) -> std::borrow::Cow<'t, [u8]> {
        if self.charset == "latin1" {
            encoding_rs::WINDOWS_1252.encode(text).0
        } else {
            text.as_bytes().into()
        }
    }

    pub fn decode<'t>(&self, bytes: &'t [u8]) -> Option<std::borrow::Cow<'t, str>> {
        match self.charset {
            "latin1" => Some(encoding_rs::WINDOWS_1252.decode_without_bom_handling(bytes).0),
            _ => str::from_utf8(bytes).ok().filter(|text| self.can_hold(text)).map(Into::into),
        }
    }

    pub fn key(&self, text: &str) -> Vec<u8> {
        let mut key = Vec::with_capacity(text.len() + 8);
        self.write_weights(if self.pads { text.trim_end_matches(' ') } else { text }, &mut key);
        if self.pads {
            self.write_weights(" ", &mut key);
        }
        key
    }

    /// Spaces at the end count here.
    pub fn write_weights(&self, text: &str, key: &mut Vec<u8>) {
        let mut write_each = |weight: fn(char) -> char| {
            text.chars().for_each(|own| key.extend(weight(own).encode_utf8(&mut [0; 4]).bytes()))
        };
        match self.weights {
            Weights::General | Weights::Swedish if text.is_ascii() => {
                key.extend(text.bytes().map(|byte| byte.to_ascii_uppercase()))
            }
            Weights::General => write_each(general_weight),
            Weights::Swedish => write_each(swedish_weight),
            Weights::CodePoints => key.extend_from_slice(text.as_bytes()),
            Weights::Letters | Weights::BasicLetters if text.is_ascii() => {
                let weights = &*ASCII_WEIGHTS;
                for byte in text.bytes() {
                    match &weights[usize::from(byte & 0x7F)] {
                        ([only, ..], 1) => key.push(*only),
                        (several, length) => key.extend_from_slice(&several[..*length]),
                    }
                }
            }
            Weights::BasicLetters => {
                let basic: String = text.chars().map(|own| own.min(BEYOND)).collect();
                write_unicode(&basic, 0, key)
            }
            Weights::Letters => write_unicode(text, 0, key),
            Weights::Accents => write_unicode(text, 1, key),
            Weights::Case => write_unicode(text, 2, key),
        }
    }
}

impl Collation {
    pub fn mysql_default() -> Self {
        HANDLES[0]
    }

    pub fn all_mysql() -> impl Iterator<Item = (Self, &'static MysqlCollation)> {
        HANDLES.iter().copied().zip(&ALL)
    }

    #[inline]
    pub fn as_mysql(self) -> Option<&'static MysqlCollation> {
        HANDLES.iter().position(|own| *own == self).map(|place| &ALL[place])
    }

    pub fn mysql(name: &str) -> Result<Self> {
        let name = name.to_ascii_lowercase().replace("utf8_", "utf8mb3_");
        if let Some((found, _)) = Self::all_mysql().find(|(_, own)| own.name == name) {
            return Ok(found);
        }
        let is_charset =
            |own: &str| OTHER_CHARSETS.split(' ').any(|other| other == own) || Self::of_charset(own).is_ok();
        Err(match name.split_once('_').zip(name.rsplit('_').next()) {
            Some(((charset, _), "ci" | "cs" | "ks" | "bin")) if is_charset(charset) => {
                Error::unsupported(format_args!("collation {name}"))
            }
            _ => error!(UNDEFINED_OBJECT, "Unknown collation: '{name}'").number(1273),
        })
    }

    /// The default of a character set.
    pub fn of_charset(name: &str) -> Result<Self> {
        let name = name.to_ascii_lowercase();
        let name = if name == "utf8" { "utf8mb3" } else { &name };
        match Self::all_mysql().find(|(_, own)| own.is_default && own.charset == name) {
            Some((found, _)) => Ok(found),
            None if OTHER_CHARSETS.split(' ').any(|other| other == name) => {
                Err(Error::unsupported(format_args!("character set {name}")))
            }
            None => Err(error!(UNDEFINED_OBJECT, "Unknown character set: '{name}'").number(1115)),
        }
    }

    /// The one of the same character set that compares code points.
    #[must_use]
    pub fn mysql_bin(self) -> Self {
        let charset = self.as_mysql().map_or("utf8mb4", |own| own.charset);
        Self::mysql(&format!("{charset}_bin")).unwrap_or(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ascii_has_the_weights_that_icu_gives_it() {
        let mut rng = fastrand::Rng::with_seed(5);
        for _ in 0..5000 {
            let text: String = (0..rng.usize(..12)).map(|_| rng.char('\0'..='\u{7F}')).collect();
            let mut expected = Vec::new();
            write_unicode(&text, 0, &mut expected);
            assert_eq!(ALL[0].key(&text), expected, "{text:?}");
        }
    }

    /// If this fails after an update of ICU or of Rust's case tables, stored indexes need a migration.
    #[test]
    fn keys_stay_as_they_were_stored() {
        let mut checksum = 0_u64;
        for own in &ALL[..13] {
            let characters = ('\0'..'\u{3100}').chain('\u{1F600}'..'\u{1F610}').map(String::from);
            for key in characters.chain(["Chåñ ßö-9 Ыж 中文 かナ  ".into()]).map(|text| own.key(&text))
            {
                checksum =
                    key.iter().fold(checksum, |sum, byte| sum.wrapping_mul(31).wrapping_add((*byte).into()));
            }
        }
        assert_eq!(checksum, 14_467_894_828_190_771_574);
    }
}
