//! OVERLAPS. A period includes its start and not its end, which may come in either order.

use twill_types::datetime::ZonedTime;
use twill_types::{Interval, Result};

use super::datetime::{add, add_to_time, zone};
use crate::Function;
use crate::define::{Time, Timestamp, TimestampTz, define};

type Period = [Option<i64>; 2];

/// `$end` gives the end of a period from its start and its length.
macro_rules! overloads {
    ($ty:ty, $volatility:ident, |$context:pat_param, $start:ident, $length:ident| $end:expr) => {{
        fn between(start: Option<$ty>, end: Option<$ty>) -> Period {
            [start, end].map(|own| own.map(|own| own.0))
        }
        fn lasting(start: Option<$ty>, length: Option<Interval>, $context: crate::Context) -> Result<Period> {
            let end = start.zip(length).map(|($start, $length)| $end).transpose()?;
            Ok([start.map(|own| own.0), end])
        }
        define! {
            "overlaps"(a: Option<$ty>, b: Option<$ty>, c: Option<$ty>, d: Option<$ty>) -> Option<bool> =
                overlaps(between(a, b), between(c, d));
            "overlaps"(a: Option<$ty>, b: Option<Interval>, c: Option<$ty>, d: Option<$ty>) [$volatility context] -> Option<bool> =
                overlaps(lasting(a, b, context)?, between(c, d));
            "overlaps"(a: Option<$ty>, b: Option<$ty>, c: Option<$ty>, d: Option<Interval>) [$volatility context] -> Option<bool> =
                overlaps(between(a, b), lasting(c, d, context)?);
            "overlaps"(a: Option<$ty>, b: Option<Interval>, c: Option<$ty>, d: Option<Interval>) [$volatility context] -> Option<bool> =
                overlaps(lasting(a, b, context)?, lasting(c, d, context)?);
        }
    }};
}

pub fn functions() -> Vec<Function> {
    let mut all = define! {
        "overlaps"(a: Option<ZonedTime>, b: Option<ZonedTime>, c: Option<ZonedTime>, d: Option<ZonedTime>) -> Option<bool> =
            overlaps([a, b].map(|own| own.map(ZonedTime::pack)), [c, d].map(|own| own.map(ZonedTime::pack)));
    };
    all.extend(overloads!(Time, Immutable, |_, start, length| add_to_time(start, length).map(|end| end.0)));
    all.extend(overloads!(Timestamp, Immutable, |_, start, length| add(start.0, length, None)));
    all.extend(overloads!(TimestampTz, Stable, |context, start, length| add(
        start.0,
        length,
        Some(zone(context))
    )));
    all
}

/// A missing end leaves the answer unknown, unless the other ends prove it.
fn overlaps(a: Period, b: Period) -> Option<bool> {
    let ordered = |period: Period| match period {
        [Some(start), Some(end)] => Some((start.min(end), Some(start.max(end)))),
        [only, other] => Some((only.or(other)?, None)),
    };
    let (a, b) = (ordered(a)?, ordered(b)?);
    let (first, second) = (a.min(b), a.max(b));
    match first.1? {
        end if first.0 < second.0 && second.0 < end => Some(true),
        _ => second.1.map(|_| first.0 == second.0),
    }
}
