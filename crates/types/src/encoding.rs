//! Converts between UTF-8 and the encodings that have one byte for each character.

use std::borrow::Cow;

use crate::{Error, Repr, Result, Type, bail, error, text};

/// PostgreSQL's names, without punctuation, each with the library's label.
const SINGLE_BYTE: &str = "latin1:l1 latin2:l2 latin3:l3 latin4:l4 latin5:l5 latin6:l6 latin7:iso-8859-13 \
    latin8:iso-8859-14 latin9:l9 latin10:iso-8859-16 win866:866 win874:dos-874 koi8r:koi8-r koi8:koi8-r";
const MULTIPLE_BYTES: &str = "big5 euccn eucjp eucjis2004 euckr euctw gb18030 gbk johab koi8u muleinternal \
    sjis shiftjis shiftjis2004 uhc win932 win936 win949 win950";

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Encoding {
    /// `None` passes UTF-8 through.
    table: Option<&'static encoding_rs::Encoding>,
    /// Whether the 32 bytes after ASCII are control characters, as in ISO 8859. The library follows
    /// browsers, which give some of those letters and give Windows' unused bytes controls.
    has_controls: bool,
}

impl Encoding {
    pub const UTF8: Self = Self { table: None, has_controls: false };

    pub fn named(name: &str) -> Result<Self> {
        let plain = name.replace(|c: char| !c.is_ascii_alphanumeric(), "").to_ascii_lowercase();
        let listed = SINGLE_BYTE.split(' ').find_map(|pair| pair.strip_prefix(&plain)?.strip_prefix(':'));
        let label = match (listed, plain.strip_prefix("windows").or(plain.strip_prefix("win"))) {
            _ if matches!(&*plain, "utf8" | "unicode" | "sqlascii") => return Ok(Self::UTF8),
            _ if MULTIPLE_BYTES.split(' ').any(|known| known == plain) => {
                return Err(Error::unsupported(format_args!("encoding \"{name}\"")));
            }
            (Some(label), _) => label.to_owned(),
            (_, Some(number)) => format!("windows-{number}"),
            _ if plain.starts_with("iso8859") => plain.clone(),
            _ => String::new(),
        };
        match encoding_rs::Encoding::for_label(label.as_bytes()).filter(|table| table.is_single_byte()) {
            Some(table) => Ok(Self { table: Some(table), has_controls: plain.starts_with(['l', 'i']) }),
            None => bail!(INVALID_PARAMETER_VALUE, "invalid encoding name \"{name}\""),
        }
    }

    /// Whether a value's binary form is text that must be converted.
    #[inline]
    pub fn converts(self, ty: Type) -> Result<bool> {
        let is_text = |ty: Type| ty.repr() == Repr::Text || matches!(ty, Type::Jsonb | Type::Enum(_));
        match self.table {
            Some(_) if is_text(ty) => Ok(true),
            Some(_) if ty.contains(&is_text) => Err(Error::unsupported(format_args!(
                "the binary form of {ty} in an encoding other than UTF8"
            ))),
            _ => Ok(false),
        }
    }

    /// The characters of the bytes from 128 on.
    fn upper_half(self, table: &'static encoding_rs::Encoding) -> [Option<char>; 128] {
        let bytes: [u8; 128] = std::array::from_fn(|place| place as u8 + 128);
        let decoded = table.decode_without_bom_handling(&bytes).0;
        let mut characters = decoded.chars();
        bytes.map(|byte| match characters.next() {
            _ if self.has_controls && byte < 0xA0 => Some(char::from(byte)),
            other => other.filter(|c| !c.is_control() && *c != char::REPLACEMENT_CHARACTER),
        })
    }

    #[inline]
    pub fn decode(self, bytes: &[u8]) -> Result<Cow<'_, str>> {
        let Some(table) = self.table.filter(|_| !bytes.is_ascii()) else {
            return text::from_utf8(bytes).map(Cow::Borrowed);
        };
        let upper = self.upper_half(table);
        let character = |&byte: &u8| match byte {
            0 => bail!(INVALID_ENCODING, "invalid byte sequence: 0x00"),
            1..128 => Ok(char::from(byte)),
            _ => upper[usize::from(byte - 128)].ok_or_else(|| {
                error!(
                    UNTRANSLATABLE_CHARACTER,
                    "character with byte sequence 0x{byte:02x} has no equivalent in encoding \"UTF8\""
                )
            }),
        };
        bytes.iter().map(character).collect()
    }

    pub fn encode(self, text: &str) -> Result<Cow<'_, [u8]>> {
        let Some(table) = self.table.filter(|_| !text.is_ascii()) else { return Ok(text.as_bytes().into()) };
        let upper = self.upper_half(table);
        let byte = |c: char| {
            let place = if c.is_ascii() {
                Some(c as usize)
            } else {
                upper.iter().position(|own| *own == Some(c)).map(|place| place + 128)
            };
            place.map(|place| place as u8).ok_or_else(|| {
                error!(UNTRANSLATABLE_CHARACTER, "character \"{c}\" has no equivalent in the target encoding")
            })
        };
        text.chars().map(byte).collect()
    }
}
