//! Random numbers. The generator is xoroshiro128**, as in PostgreSQL, so a seed gives the same series in both.

use std::cell::Cell;
use std::f64::consts::TAU;

use twill_types::{Decimal, Result, bail};

use crate::Function;
use crate::define::define;

const FRACTION_BITS: u32 = 52;
/// How many decimal digits one draw gives.
const DRAW_DIGITS: usize = 18;

// Volatile functions run only on their session's thread.
thread_local!(static STATE: Cell<[u64; 2]> = Cell::new(seeded(fastrand::u64(..))));

pub fn functions() -> Vec<Function> {
    define! {
        "random"() [Volatile _] -> f64 = fraction();
        "random"(low: i32, high: i32) [Volatile _] -> i32 = integer(low.into(), high.into())? as i32;
        "random"(low: i64, high: i64) [Volatile _] -> i64 = integer(low, high)?;
        "random"(low: &Decimal, high: &Decimal) [Volatile _] -> Decimal = decimal(low, high)?;
        "random_normal"() [Volatile _] -> f64 = normal();
        "random_normal"(mean: f64) [Volatile _] -> f64 = normal() + mean;
        "random_normal"(mean: f64, stddev: f64) [Volatile _] -> f64 = normal() * stddev + mean;
        "setseed"(seed: f64) [Volatile _] -> () = {
            if !(-1.0..=1.0).contains(&seed) {
                bail!(INVALID_PARAMETER_VALUE, "setseed parameter {seed} is out of allowed range [-1,1]");
            }
            STATE.set(seeded((((1_u64 << FRACTION_BITS) - 1) as f64 * seed) as i64 as u64));
        };
    }
}

/// Two steps of SplitMix64.
fn seeded(seed: u64) -> [u64; 2] {
    [1, 2].map(|step: u64| {
        let bits = seed.wrapping_add(step.wrapping_mul(0x9E37_79B9_7F4A_7C15));
        let bits = (bits ^ bits >> 30).wrapping_mul(0xBF58_476D_1CE4_E5B9);
        let bits = (bits ^ bits >> 27).wrapping_mul(0x94D0_49BB_1331_11EB);
        bits ^ bits >> 31
    })
}

fn next() -> u64 {
    let [first, second] = STATE.get();
    let mixed = first ^ second;
    STATE.set([first.rotate_left(24) ^ mixed ^ mixed << 16, mixed.rotate_left(37)]);
    first.wrapping_mul(5).rotate_left(7).wrapping_mul(9)
}

fn fraction() -> f64 {
    (next() >> (64 - FRACTION_BITS)) as f64 / (1_u64 << FRACTION_BITS) as f64
}

/// By the method of Box and Muller.
fn normal() -> f64 {
    (-2.0 * (1.0 - fraction()).ln()).sqrt() * (TAU * (1.0 - fraction())).sin()
}

/// Draws again when the result is too large, so that each is equally likely.
fn up_to(most: u64) -> u64 {
    std::iter::repeat_with(|| if most == 0 { 0 } else { next() >> most.leading_zeros() })
        .find(|draw| *draw <= most)
        .unwrap_or(0)
}

fn check_bounds<T: Ord>(low: T, high: T) -> Result<()> {
    if low > high {
        bail!(INVALID_PARAMETER_VALUE, "lower bound must be less than or equal to upper bound");
    }
    Ok(())
}

fn integer(low: i64, high: i64) -> Result<i64> {
    check_bounds(low, high)?;
    Ok(low.wrapping_add_unsigned(up_to(high.abs_diff(low))))
}

/// Has as many places as the bound with more.
fn decimal(low: &Decimal, high: &Decimal) -> Result<Decimal> {
    if !low.is_finite() || !high.is_finite() {
        bail!(INVALID_PARAMETER_VALUE, "lower and upper bounds must be finite");
    }
    check_bounds(low, high)?;
    let width = high.sub(low)?;
    let digits = width.to_string().replace('.', "");
    let digits = digits.trim_start_matches('0');
    let (head, tail) =
        digits.split_at(digits.len() - digits.len().saturating_sub(1) / DRAW_DIGITS * DRAW_DIGITS);
    loop {
        let mut drawn = up_to(head.parse().unwrap_or(0)).to_string();
        drawn.extend(
            (0..tail.len() / DRAW_DIGITS)
                .map(|_| format!("{:018}", up_to(10_u64.pow(DRAW_DIGITS as u32) - 1))),
        );
        let offset = Decimal::parse(&format!("{drawn}e-{}", width.scale()))?;
        if offset <= width {
            return low.add(&offset);
        }
    }
}
