//! The character sets that a client can speak. Text is always held as UTF-8.

use twill_types::{Encoding, Error, Result, error};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Charset {
    #[default]
    Utf8mb4,
    Utf8mb3,
    Latin1,
    Ascii,
    Binary,
}

/// The collations that a connection can have, with MySQL's ids. A character set's default comes first.
const COLLATIONS: [(&str, u16); 16] = [
    ("utf8mb4_0900_ai_ci", 255),
    ("utf8mb4_general_ci", 45),
    ("utf8mb4_bin", 46),
    ("utf8mb4_unicode_ci", 224),
    ("utf8mb4_unicode_520_ci", 246),
    ("utf8mb4_0900_as_cs", 278),
    ("utf8mb4_0900_as_ci", 305),
    ("utf8mb4_0900_bin", 309),
    ("utf8mb3_general_ci", 33),
    ("utf8mb3_bin", 83),
    ("utf8mb3_unicode_ci", 192),
    ("latin1_swedish_ci", 8),
    ("latin1_bin", 47),
    ("ascii_general_ci", 11),
    ("ascii_bin", 65),
    ("binary", 63),
];
const LACKING: &str = "armscii8 big5 cp1250 cp1251 cp1256 cp1257 cp850 cp852 cp866 cp932 dec8 eucjpms euckr gb18030 \
    gb2312 gbk geostd8 greek hebrew hp8 keybcs2 koi8r koi8u latin2 latin5 latin7 macce macroman sjis swe7 tis620 ucs2 \
    ujis utf16 utf16le utf32";

impl Charset {
    const ALL: [Self; 5] = [Self::Utf8mb4, Self::Utf8mb3, Self::Latin1, Self::Ascii, Self::Binary];

    pub fn name(self) -> &'static str {
        ["utf8mb4", "utf8mb3", "latin1", "ascii", "binary"][self as usize]
    }

    pub(super) fn named(name: &str) -> Result<Self> {
        let lower = name.to_ascii_lowercase();
        let known = Self::ALL.into_iter().find(|own| own.name() == lower);
        known.or((lower == "utf8").then_some(Self::Utf8mb3)).ok_or_else(|| {
            if LACKING.split(' ').any(|own| own == lower) {
                Error::unsupported(format_args!("the character set {lower} for a connection"))
            } else {
                error!(UNDEFINED_OBJECT, "Unknown character set: '{name}'").number(1115)
            }
        })
    }

    /// With the collation's usual name.
    pub(super) fn of_collation(name: &str) -> Result<(Self, &'static str)> {
        let lower = name.to_ascii_lowercase().replacen("utf8_", "utf8mb3_", 1);
        let charset = Self::named(lower.split('_').next().unwrap_or_default());
        match (charset, COLLATIONS.iter().find(|(own, _)| *own == lower)) {
            (Ok(charset), Some((name, _))) => Ok((charset, name)),
            (Ok(_), None) if ["_ci", "_cs", "_bin"].iter().any(|end| lower.ends_with(end)) => {
                Err(Error::unsupported(format_args!("the collation {lower} for a connection")))
            }
            _ => Err(error!(UNDEFINED_OBJECT, "Unknown collation: '{name}'").number(1273)),
        }
    }

    /// As in MySQL, an id that the server does not know gives its default.
    pub(super) fn collation_with_id(id: u16) -> &'static str {
        COLLATIONS.iter().find(|(_, own)| *own == id).unwrap_or(&COLLATIONS[0]).0
    }

    /// The name and id of its default collation.
    #[inline]
    pub fn collation(self) -> (&'static str, u16) {
        COLLATIONS[[0, 8, 11, 13, 15][self as usize]]
    }

    /// The most that a character takes.
    #[inline]
    pub fn character_bytes(self) -> u32 {
        [4, 3, 1, 1, 1][self as usize]
    }

    #[inline]
    pub(super) fn encoding(self) -> Encoding {
        if self == Self::Latin1 {
            Encoding::named("win1252").expect("it is built in")
        } else {
            Encoding::UTF8
        }
    }

    /// Converts the text from `start` on, with `?` for each character that it lacks.
    #[inline]
    pub fn convert(self, buffer: &mut Vec<u8>, start: usize) {
        if !matches!(self, Self::Utf8mb4 | Self::Binary) && !buffer[start..].is_ascii() {
            self.narrow(buffer, start);
        }
    }

    #[cold]
    fn narrow(self, buffer: &mut Vec<u8>, start: usize) {
        let (bytes, encoding) = (buffer.split_off(start), self.encoding());
        for character in String::from_utf8_lossy(&bytes).chars() {
            let mut space = [0; 4];
            match encoding.encode(character.encode_utf8(&mut space)) {
                Ok(own) if own.len() <= self.character_bytes() as usize => buffer.extend_from_slice(&own),
                _ => buffer.push(b'?'),
            }
        }
    }
}
