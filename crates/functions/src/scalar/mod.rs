//! Scalar functions and operators, by subject. Overloads mirror PostgreSQL's wherever that decides
//! which one a call resolves to.

mod access;
mod angles;
pub mod arithmetic;
pub mod array;
pub mod bits;
pub mod bytes;
pub mod catalog;
pub mod datetime;
mod enums;
mod fields;
mod general;
mod input;
pub mod like;
mod mac_address;
mod math;
pub mod money;
mod network;
pub mod ordered_set;
mod overlaps;
mod point;
mod random;
pub mod range;
pub mod regex;
mod session;
mod signals;
mod sizes;
pub mod string;
pub mod subscript;
mod unicode;
pub mod uuid;
pub mod zoned_time;
pub mod zones;

use std::cell::RefCell;
use std::rc::Rc;

use twill_types::Result;

use crate::Function;

pub fn all() -> Vec<Function> {
    let subjects = [
        access::functions,
        arithmetic::functions,
        array::functions,
        uuid::functions,
        bytes::functions,
        overlaps::functions,
        zoned_time::functions,
        unicode::functions,
        sizes::functions,
        random::functions,
        point::functions,
        money::functions,
        mac_address::functions,
        input::functions,
        bits::functions,
        angles::functions,
        catalog::functions,
        datetime::functions,
        enums::functions,
        crate::json::functions,
        fields::functions,
        general::functions,
        like::functions,
        math::functions,
        network::functions,
        range::functions,
        regex::functions,
        session::functions,
        signals::functions,
        string::functions,
        crate::template::functions,
    ];
    subjects.into_iter().flat_map(|functions| functions()).collect()
}

/// A thread's latest compiled patterns, since a query tends to repeat a few for every row.
pub struct PatternCache<F, T>(RefCell<Vec<(String, F, Rc<T>)>>);

impl<F: PartialEq, T> PatternCache<F, T> {
    const CAPACITY: usize = 16;
    const MAX_PATTERN_BYTES: usize = 1 << 16;

    pub const fn new() -> Self {
        Self(RefCell::new(Vec::new()))
    }

    pub fn get(&self, pattern: &str, flags: F, compile: impl FnOnce() -> Result<T>) -> Result<Rc<T>> {
        let mut entries = self.0.borrow_mut();
        if let Some((.., compiled)) = entries.iter().find(|entry| entry.0 == pattern && entry.1 == flags) {
            return Ok(compiled.clone());
        }
        let compiled = Rc::new(compile()?);
        if pattern.len() <= Self::MAX_PATTERN_BYTES {
            entries.truncate(Self::CAPACITY - 1);
            entries.insert(0, (pattern.to_owned(), flags, compiled.clone()));
        }
        Ok(compiled)
    }
}
