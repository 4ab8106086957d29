//! Values, their types and encodings, and errors.

pub mod binary;
mod data_type;
pub mod datetime;
mod decimal;
mod error;
mod fit;
mod interned;
mod interrupt;
mod interval;
pub mod json;
mod json_view;
pub mod key;
mod keyword;
mod list;
mod network;
mod partition_id;
pub mod range;
pub mod row;
pub mod text;
mod type_name;
mod value;

pub use data_type::{Digits, Reg, Repr, Type};
pub use decimal::Decimal;
pub use error::{Error, ErrorFields, Result, SqlState};
pub use fit::{MAX_VALUE_BYTES, check_size, fit};
pub use interned::{Definition, DefinitionHandle, TypeHandle};
pub use interrupt::Interrupt;
pub use interval::Interval;
pub use jiff::tz::TimeZone;
pub use keyword::{Reservation, quote_identifier};
pub use list::{Dimension, List};
pub use network::Network;
pub use partition_id::{MAX_SHARDS, PartitionId, ShardId, number_of, partition_on, shard_of};
pub use range::RangeKind;
pub use type_name::{BUILT_IN_TYPES, BuiltInType};
pub use value::{Text, Value, compare_floats};
