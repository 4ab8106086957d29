//! Values, their types and encodings, and errors.

mod data_type;
mod decimal;
mod error;
mod interrupt;
mod interval;
pub mod key;
pub mod row;
mod value;

pub use data_type::{Digits, Repr, Type};
pub use decimal::Decimal;
pub use error::{Error, ErrorFields, Result, SqlState};
pub use interrupt::Interrupt;
pub use interval::Interval;
pub use jiff::tz::TimeZone;
pub use value::{Text, Value, compare_floats};
