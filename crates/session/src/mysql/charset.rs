//! The character set that a client speaks. Text is always held as UTF-8.

use twill_types::mysql::MysqlCollation;
use twill_types::{Collation, Result};

#[derive(Clone, Copy, Debug)]
pub struct Charset {
    /// Its default.
    pub collation: &'static MysqlCollation,
    /// The most that a character takes.
    pub character_bytes: u32,
    /// What it lacks must be replaced on the way out.
    is_narrow: bool,
}

fn described(collation: Collation) -> &'static MysqlCollation {
    collation.as_mysql().expect("it is one of MySQL's")
}

pub(super) fn collation_named(name: &str) -> Result<&'static MysqlCollation> {
    Collation::mysql(name).map(described)
}

/// As in MySQL, an id that the server does not know gives its default.
pub(super) fn collation_with_id(id: u16) -> &'static MysqlCollation {
    Collation::all_mysql()
        .find(|(_, own)| own.number == id)
        .map_or(Charset::default().collation, |(_, own)| own)
}

impl Default for Charset {
    fn default() -> Self {
        Self { collation: described(Collation::mysql_default()), character_bytes: 4, is_narrow: false }
    }
}

impl Charset {
    pub(super) fn named(name: &str) -> Result<Self> {
        let collation = described(Collation::of_charset(name)?);
        Ok(match collation.charset {
            "utf8mb4" => Self::default(),
            "utf8mb3" => Self { collation, character_bytes: 3, is_narrow: true },
            other => Self { collation, character_bytes: 1, is_narrow: other != "binary" },
        })
    }

    /// What reads a client's bytes, unless they are taken as UTF-8.
    #[inline]
    pub(super) fn reader(self) -> Option<&'static MysqlCollation> {
        (self.is_narrow && self.character_bytes == 1).then_some(self.collation)
    }

    /// Converts the text from `start` on, with `?` for each character that it lacks.
    #[inline]
    pub fn convert(self, buffer: &mut Vec<u8>, start: usize) {
        if self.is_narrow && !buffer[start..].is_ascii() {
            self.narrow(buffer, start);
        }
    }

    #[cold]
    fn narrow(self, buffer: &mut Vec<u8>, start: usize) {
        let bytes = buffer.split_off(start);
        let held = |own: char| if self.collation.can_hold(own.encode_utf8(&mut [0; 4])) { own } else { '?' };
        let text: String = String::from_utf8_lossy(&bytes).chars().map(held).collect();
        buffer.extend_from_slice(&self.collation.encode(&text));
    }
}
