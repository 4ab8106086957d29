//! Points, which multiply and divide as complex numbers do.

use twill_types::{Point, Result};

use super::arithmetic::check_float;
use crate::define::define;
use crate::{Function, float_add, float_div, float_mul, float_sub};

/// Coordinates this close count as equal.
const TOLERANCE: f64 = 1e-6;

pub fn functions() -> Vec<Function> {
    define! {
        "point"(x: f64, y: f64) -> Point = Point(x, y);
        "point_subscript"(a: Point, at: i32) -> Option<f64> = [a.0, a.1].get(at as usize).copied();
        "+"(a: Point, b: Point) -> Point = Point(float_add(a.0, b.0)?, float_add(a.1, b.1)?);
        "-"(a: Point, b: Point) -> Point = Point(float_sub(a.0, b.0)?, float_sub(a.1, b.1)?);
        "*"(a: Point, b: Point) -> Point = product(a, b)?;
        "/"(a: Point, b: Point) -> Point = {
            let (Point(x, y), Point(norm, _)) = (product(a, Point(b.0, -b.1))?, product(b, Point(b.0, -b.1))?);
            Point(float_div(x, norm)?, float_div(y, norm)?)
        };
        "<->"(a: Point, b: Point) -> f64 = distance(float_sub(a.0, b.0)?, float_sub(a.1, b.1)?)?;
        "~="(a: Point, b: Point) -> bool = [(a.0, b.0), (a.1, b.1)].iter().all(|&(a, b)| is_near(a, b) || (a.is_nan() && b.is_nan()));
        "?-" | "ishorizontal"(a: Point, b: Point) -> bool = is_near(a.1, b.1);
        "?|" | "isvertical"(a: Point, b: Point) -> bool = is_near(a.0, b.0);
        "<<"(a: Point, b: Point) -> bool = a.0 + TOLERANCE < b.0;
        ">>"(a: Point, b: Point) -> bool = a.0 > b.0 + TOLERANCE;
        "<<|" | "<^"(a: Point, b: Point) -> bool = a.1 + TOLERANCE < b.1;
        "|>>" | ">^"(a: Point, b: Point) -> bool = a.1 > b.1 + TOLERANCE;
    }
}

fn is_near(a: f64, b: f64) -> bool {
    a == b || (a - b).abs() <= TOLERANCE
}

fn product(a: Point, b: Point) -> Result<Point> {
    let x = float_sub(float_mul(a.0, b.0)?, float_mul(a.1, b.1)?)?;
    Ok(Point(x, float_add(float_mul(a.0, b.1)?, float_mul(a.1, b.0)?)?))
}

/// Scales by the longer side rather than call `hypot`, so that the last digit is PostgreSQL's.
fn distance(x: f64, y: f64) -> Result<f64> {
    if !x.is_finite() || !y.is_finite() || x == 0.0 || y == 0.0 {
        return Ok(x.hypot(y));
    }
    let (long, short) = (x.abs().max(y.abs()), x.abs().min(y.abs()));
    check_float(long * (1.0 + (short / long).powi(2)).sqrt(), false, false)
}
