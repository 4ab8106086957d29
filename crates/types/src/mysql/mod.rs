//! What MySQL adds to types, collations and text forms.

mod collation;
mod data_type;
mod output;

pub use collation::{MysqlCollation, Weights};
pub use data_type::{MysqlType, Size};
pub use output::{format_mysql, write_double};

/// MySQL's `0000-00-00`, which PostgreSQL sessions see as `-infinity`.
pub const ZERO_DATE: i64 = i32::MIN as i64;
pub const ZERO_TIMESTAMP: i64 = i64::MIN;
/// `838:59:59`
pub const MAX_TIME_MICROS: i64 = 3_020_399_000_000;
