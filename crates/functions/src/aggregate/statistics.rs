//! Variance, covariance and regression.
//!
//! Exact types keep exact sums of values and squares. Floats keep sums of squared deviations,
//! updated by the method of Youngs and Cramer, which avoids subtracting large, nearly equal sums.

use twill_types::{Decimal, Result, Value};

use super::{State, aggregates};
use crate::Aggregate;
use crate::scalar::arithmetic::check_float;

const SAMPLE: i64 = 1;
const POPULATION: i64 = 0;

macro_rules! variance_family {
    ($input:ty => $output:ty, $state:ty) => {
        aggregates! {
            "variance" | "var_samp"($input) -> $output = |state: $state| state.variance(SAMPLE)?;
            "var_pop"($input) -> $output = |state: $state| state.variance(POPULATION)?;
            "stddev" | "stddev_samp"($input) -> $output = |state: $state| state.deviation(SAMPLE)?;
            "stddev_pop"($input) -> $output = |state: $state| state.deviation(POPULATION)?;
        }
    };
}

pub fn all() -> Vec<Aggregate> {
    let regression = aggregates! {
        "regr_count"(f64, f64) -> i64 = |m: Moments| Some(m.count as i64);
        "regr_sxx"(f64, f64) -> f64 = |m: Moments| (m.count > 0.0).then_some(m.xx);
        "regr_syy"(f64, f64) -> f64 = |m: Moments| (m.count > 0.0).then_some(m.yy);
        "regr_sxy"(f64, f64) -> f64 = |m: Moments| (m.count > 0.0).then_some(m.xy);
        "regr_avgx"(f64, f64) -> f64 = |m: Moments| m.per_row(m.x, POPULATION);
        "regr_avgy"(f64, f64) -> f64 = |m: Moments| m.per_row(m.y, POPULATION);
        "covar_pop"(f64, f64) -> f64 = |m: Moments| m.per_row(m.xy, POPULATION);
        "covar_samp"(f64, f64) -> f64 = |m: Moments| m.per_row(m.xy, SAMPLE);
        "corr"(f64, f64) -> f64 = |m: Moments|
            (m.xx != 0.0 && m.yy != 0.0).then(|| m.xy / (m.xx * m.yy).sqrt());
        "regr_r2"(f64, f64) -> f64 = |m: Moments|
            (m.xx != 0.0).then(|| if m.yy == 0.0 { 1.0 } else { m.xy * m.xy / (m.xx * m.yy) });
        "regr_slope"(f64, f64) -> f64 = |m: Moments| (m.xx != 0.0).then(|| m.xy / m.xx);
        "regr_intercept"(f64, f64) -> f64 = |m: Moments|
            (m.xx != 0.0).then(|| (m.y - m.x * m.xy / m.xx) / m.count);
    };
    let lists = [
        regression,
        variance_family!(i16 => Decimal, ExactSums),
        variance_family!(i32 => Decimal, ExactSums),
        variance_family!(i64 => Decimal, ExactSums),
        variance_family!(&Decimal => Decimal, ExactSums),
        variance_family!(f32 => f64, Moments),
        variance_family!(f64 => f64, Moments),
    ];
    lists.into_iter().flatten().collect()
}

#[derive(Clone)]
struct ExactSums {
    count: i64,
    sum: Decimal,
    squares: Decimal,
}

impl Default for ExactSums {
    fn default() -> Self {
        Self { count: 0, sum: Decimal::ZERO, squares: Decimal::ZERO }
    }
}

impl State for ExactSums {
    fn update(&mut self, arguments: &[Value]) -> Result<()> {
        let sum = match &arguments[0] {
            &Value::Int(number) => number.into(),
            other => other.as_decimal().clone(),
        };
        self.count += 1;
        self.squares = sum.mul_add_exact(&sum, &self.squares)?;
        self.sum = sum.mul_add_exact(&Decimal::ONE, &self.sum)?;
        Ok(())
    }

    fn merge(&mut self, later: Self) -> Result<()> {
        self.count += later.count;
        self.sum = later.sum.mul_add_exact(&Decimal::ONE, &self.sum)?;
        self.squares = later.squares.mul_add_exact(&Decimal::ONE, &self.squares)?;
        Ok(())
    }
}

impl ExactSums {
    fn variance(&self, lost_degrees: i64) -> Result<Option<Decimal>> {
        if self.count <= lost_degrees {
            return Ok(None);
        }
        let count = Decimal::from(self.count);
        let spread =
            self.sum.neg().mul_add_exact(&self.sum, &count.mul_add_exact(&self.squares, &Decimal::ZERO)?)?;
        if spread <= Decimal::ZERO {
            return Ok(Some(Decimal::ZERO));
        }
        spread.div(&count.mul(&(self.count - lost_degrees).into())?).map(Some)
    }

    fn deviation(&self, lost_degrees: i64) -> Result<Option<Decimal>> {
        self.variance(lost_degrees)?.map(|variance| variance.sqrt_to_scale(variance.scale())).transpose()
    }
}

/// The sums of `y` and `x`, and of the products of their deviations. One argument serves as both.
#[derive(Clone, Copy, Default)]
struct Moments {
    count: f64,
    x: f64,
    y: f64,
    xx: f64,
    yy: f64,
    xy: f64,
}

impl State for Moments {
    fn update(&mut self, arguments: &[Value]) -> Result<()> {
        let (&Value::Float(y), Some(&Value::Float(x))) = (&arguments[0], arguments.last()) else {
            return Ok(());
        };
        let (before, count) = (*self, self.count + 1.0);
        (self.count, self.x, self.y) = (count, self.x + x, self.y + y);
        // Zero for a first row, unless a value is not finite, which makes its sums NaN.
        let (dx, dy) = (x * count - self.x, y * count - self.y);
        let pairs = (count * before.count).max(1.0);
        if arguments.len() == 1 {
            self.yy += dy * dy / pairs;
        } else {
            let scale = pairs.recip();
            (self.xx, self.yy, self.xy) =
                (self.xx + dx * dx * scale, self.yy + dy * dy * scale, self.xy + dx * dy * scale);
        }
        self.check(&[before.x, before.y, x, y])
    }

    fn merge(&mut self, later: Self) -> Result<()> {
        let before = *self;
        if before.count == 0.0 || later.count == 0.0 {
            *self = if before.count == 0.0 { later } else { before };
            return Ok(());
        }
        let count = before.count + later.count;
        let (dx, dy) = (
            before.x / before.count - later.x / later.count,
            before.y / before.count - later.y / later.count,
        );
        let weight = before.count * later.count / count;
        *self = Self {
            count,
            x: before.x + later.x,
            y: before.y + later.y,
            xx: before.xx + later.xx + weight * dx * dx,
            yy: before.yy + later.yy + weight * dy * dy,
            xy: before.xy + later.xy + weight * dx * dy,
        };
        self.check(&[before.x, before.y, later.x, later.y])
    }
}

impl Moments {
    fn check(&self, inputs: &[f64]) -> Result<()> {
        let explained = inputs.iter().any(|input| input.is_infinite());
        [self.x, self.y, self.xx, self.yy, self.xy]
            .iter()
            .try_for_each(|&sum| check_float(sum, explained, true).map(drop))
    }

    fn per_row(&self, sum: f64, lost_degrees: i64) -> Option<f64> {
        let rows = self.count - lost_degrees as f64;
        (rows > 0.0).then(|| sum / rows)
    }

    fn variance(&self, lost_degrees: i64) -> Result<Option<f64>> {
        Ok(self.per_row(self.yy, lost_degrees))
    }

    fn deviation(&self, lost_degrees: i64) -> Result<Option<f64>> {
        Ok(self.variance(lost_degrees)?.map(f64::sqrt))
    }
}
