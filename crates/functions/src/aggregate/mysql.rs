//! The aggregates that only MySQL has.

use std::collections::HashSet;
use std::sync::LazyLock;

use twill_types::{Result, Value};

use super::collect::Kept;
use super::{State, aggregates};
use crate::Aggregate;
use crate::define::{Binary, Jsonb};
use crate::mysql::{PREFIX, Unsigned, json};

static ALL: LazyLock<Vec<Aggregate>> = LazyLock::new(|| {
    aggregates! {
        "mysql.bit_and"(Unsigned) -> Unsigned = |bits: Bits| Some(Unsigned(!bits.ever_clear));
        "mysql.bit_or"(Unsigned) -> Unsigned = |bits: Bits| Some(Unsigned(bits.ever_set));
        "mysql.bit_xor"(Unsigned) -> Unsigned = |bits: Bits| Some(Unsigned(bits.parity));
        // Of the rows with the same key, which comes last, it joins only the first.
        "mysql.group_concat"(&str, &str, &Value) -> String = |all: Kept| all.values().map(|values| {
            let mut seen = HashSet::new();
            let rows = values.chunks(3).filter(|row| seen.insert(&row[2]));
            rows.map(|row| row[0].as_str()).collect::<Vec<_>>().join(values[1].as_str())
        });
        "mysql.json_arrayagg"(Option<Binary>) -> Jsonb = |all: Kept| all.values().map(json::array).transpose()?;
        "mysql.json_objectagg"(Option<&str>, Option<Binary>) -> Jsonb = |all: Kept| all.values().map(json::object).transpose()?;
    }
});

pub fn aggregate(name: &str) -> Option<&'static Aggregate> {
    ALL.iter().find(|own| own.signature.name[PREFIX.len()..] == *name)
}

#[derive(Clone, Default)]
struct Bits {
    ever_set: u64,
    ever_clear: u64,
    parity: u64,
}

impl State for Bits {
    fn update(&mut self, arguments: &[Value]) -> Result<()> {
        let Unsigned(bits) = crate::define::Argument::read(arguments);
        self.merge(Self { ever_set: bits, ever_clear: !bits, parity: bits })
    }

    fn merge(&mut self, later: Self) -> Result<()> {
        self.ever_set |= later.ever_set;
        self.ever_clear |= later.ever_clear;
        self.parity ^= later.parity;
        Ok(())
    }
}
