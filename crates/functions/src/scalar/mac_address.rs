//! Functions on `macaddr` and `macaddr8`.

use std::array::from_fn;

use crate::Function;
use crate::define::{Mac, define};

/// The leading bytes, which name the maker.
const MAKER_BYTES: usize = 3;

macro_rules! of_length {
    ($bytes:literal) => {
        define! {
            "~"(a: Mac<$bytes>) -> Mac<$bytes> = Mac(a.0.map(|byte| !byte));
            "&"(a: Mac<$bytes>, b: Mac<$bytes>) -> Mac<$bytes> = Mac(from_fn(|at| a.0[at] & b.0[at]));
            "|"(a: Mac<$bytes>, b: Mac<$bytes>) -> Mac<$bytes> = Mac(from_fn(|at| a.0[at] | b.0[at]));
            "trunc"(a: Mac<$bytes>) -> Mac<$bytes> = Mac(from_fn(|at| if at < MAKER_BYTES { a.0[at] } else { 0 }));
        }
    };
}

pub fn functions() -> Vec<Function> {
    let mut all = define! {
        "macaddr8_set7bit"(a: Mac<8>) -> Mac<8> = Mac(from_fn(|at| if at == 0 { a.0[0] | 2 } else { a.0[at] }));
    };
    all.extend(of_length!(6));
    all.extend(of_length!(8));
    all
}
