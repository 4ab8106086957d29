//! Whose rules a text is read by.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Dialect {
    #[default]
    Postgres,
    Mysql(SqlMode),
}

/// The flags of MySQL's `sql_mode`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct SqlMode(u32);

impl Dialect {
    pub const MYSQL: Self = Self::Mysql(SqlMode::DEFAULT);

    #[inline]
    pub fn is_mysql(self) -> bool {
        matches!(self, Self::Mysql(_))
    }

    #[inline]
    pub fn has(self, flag: SqlMode) -> bool {
        matches!(self, Self::Mysql(mode) if mode.has(flag))
    }

    /// Whether a column, alias or index has the name that was written. MySQL ignores their case.
    #[inline]
    pub fn is_same_name(self, own: &str, written: &str) -> bool {
        fn folded(name: &str) -> impl Iterator<Item = char> {
            name.chars().flat_map(char::to_lowercase)
        }
        own == written || (self.is_mysql() && folded(own).eq(folded(written)))
    }
}

macro_rules! flags {
    ($($name:ident = $bit:literal),*) => {
        impl SqlMode {
            $(pub const $name: Self = Self(1 << $bit);)*
            /// In the order that MySQL lists them.
            pub const NAMED: &[(&str, Self)] = &[$((stringify!($name), Self::$name)),*];
        }
    };
}

flags! {
    REAL_AS_FLOAT = 0, PIPES_AS_CONCAT = 1, ANSI_QUOTES = 2, IGNORE_SPACE = 3, ONLY_FULL_GROUP_BY = 5,
    NO_UNSIGNED_SUBTRACTION = 6, NO_DIR_IN_CREATE = 7, NO_AUTO_VALUE_ON_ZERO = 8, NO_BACKSLASH_ESCAPES = 9,
    STRICT_TRANS_TABLES = 10, STRICT_ALL_TABLES = 11, NO_ZERO_IN_DATE = 12, NO_ZERO_DATE = 13,
    ALLOW_INVALID_DATES = 14, ERROR_FOR_DIVISION_BY_ZERO = 15, HIGH_NOT_PRECEDENCE = 16,
    NO_ENGINE_SUBSTITUTION = 17, PAD_CHAR_TO_FULL_LENGTH = 18, TIME_TRUNCATE_FRACTIONAL = 19
}

impl SqlMode {
    pub const NONE: Self = Self(0);
    pub const DEFAULT: Self = Self::ONLY_FULL_GROUP_BY
        .with(Self::STRICT_TRANS_TABLES)
        .with(Self::NO_ZERO_IN_DATE)
        .with(Self::NO_ZERO_DATE)
        .with(Self::ERROR_FOR_DIVISION_BY_ZERO)
        .with(Self::NO_ENGINE_SUBSTITUTION);

    #[must_use]
    pub const fn with(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    /// Any of these flags.
    #[inline]
    pub fn has(self, flags: Self) -> bool {
        self.0 & flags.0 != 0
    }
}
