//! Trigonometry in degrees, with exact results at the angles that have them.

use super::math::within_domain;
use crate::Function;
use crate::define::define;

pub fn functions() -> Vec<Function> {
    define! {
        "sind"(x: f64) -> f64 = within_domain(x, sine_of_degrees)?;
        "cosd"(x: f64) -> f64 = within_domain(x, cosine_of_degrees)?;
        "tand"(x: f64) -> f64 = within_domain(x, |x| ratio(x, sine_of_degrees, cosine_of_degrees))?;
        "cotd"(x: f64) -> f64 = within_domain(x, |x| ratio(x, cosine_of_degrees, sine_of_degrees))?;
        "asind"(x: f64) -> f64 = within_domain(x, |x| arcsine(x.abs()).copysign(x))?;
        "acosd"(x: f64) -> f64 = within_domain(x, |x| if x < 0.0 { 90.0 + arcsine(-x) } else { arccosine(x) })?;
        "atand"(x: f64) -> f64 = x.atan() / 1_f64.atan() * 45.0;
        "atan2d"(y: f64, x: f64) -> f64 = y.atan2(x) / 1_f64.atan() * 45.0;
    }
}

/// Scaled to be 1 at 45 degrees. Adding zero drops the sign of a zero.
fn ratio(angle: f64, above: fn(f64) -> f64, below: fn(f64) -> f64) -> f64 {
    above(angle) / below(angle) / (above(45.0) / below(45.0)) + 0.0
}

fn arcsine(x: f64) -> f64 {
    if x <= 0.5 { x.asin() / 0.5_f64.asin() * 30.0 } else { 90.0 - x.acos() / 0.5_f64.acos() * 60.0 }
}

fn arccosine(x: f64) -> f64 {
    if x <= 0.5 { 90.0 - arcsine(x) } else { x.acos() / 0.5_f64.acos() * 60.0 }
}

/// Exact at 0, 30 and 90 degrees and their mirror images, since each half of a quadrant is scaled to meet them.
fn sine_of_degrees(angle: f64) -> f64 {
    let turned = angle.abs() % 360.0;
    let sign = angle.signum() * if turned > 180.0 { -1.0 } else { 1.0 };
    let half = if turned > 180.0 { 360.0 - turned } else { turned };
    let quarter = if half > 90.0 { 180.0 - half } else { half };
    sign * if quarter <= 30.0 { sine_up_to_30(quarter) } else { cosine_up_to_60(90.0 - quarter) }
}

fn cosine_of_degrees(angle: f64) -> f64 {
    let turned = angle.abs() % 360.0;
    let half = if turned > 180.0 { 360.0 - turned } else { turned };
    let (sign, quarter) = if half > 90.0 { (-1.0, 180.0 - half) } else { (1.0, half) };
    sign * if quarter <= 60.0 { cosine_up_to_60(quarter) } else { sine_up_to_30(90.0 - quarter) }
}

fn sine_up_to_30(angle: f64) -> f64 {
    angle.to_radians().sin() / 30_f64.to_radians().sin() / 2.0
}

fn cosine_up_to_60(angle: f64) -> f64 {
    1.0 - (1.0 - angle.to_radians().cos()) / (1.0 - 60_f64.to_radians().cos()) / 2.0
}
