//! What the optimizer knows of a table's contents, all of it drawn from a random sample of rows.

use std::sync::Arc;

use twill_catalog::Table;
use twill_types::Value;

/// Values kept for each column. They serve as its histogram and as rows to try predicates on.
const KEPT_VALUES: usize = 1024;
const KEPT_TEXT_BYTES: usize = 256;
const NEIGHBOURS: usize = 8;

/// The session's view of the stored tables.
pub trait StatisticsSource {
    /// The approximate number of rows right now.
    fn rows(&self, table: &Table) -> f64;
    /// May sample the table first, if it has changed much.
    fn statistics(&self, table: &Arc<Table>) -> Arc<TableStatistics>;
}

#[derive(Debug, Default)]
pub struct TableStatistics {
    /// By position. Columns added since the sample are absent.
    pub(crate) columns: Vec<ColumnStatistics>,
}

#[derive(Debug)]
pub(crate) struct ColumnStatistics {
    pub distinct: f64,
    pub null_fraction: f64,
    /// Evenly spaced in sorted order, without NULLs.
    pub values: Vec<Value>,
}

impl TableStatistics {
    /// How many rows to sample. Distinct counts need far more than the histograms do.
    pub const SAMPLE_ROWS: usize = 16_384;

    pub fn from_sample(table: &Table, total_rows: f64, sample: &[impl AsRef<[u8]>]) -> Self {
        let layout = table.layout();
        let total_rows = total_rows.max(sample.len() as f64);
        let column = |position| {
            let values = sample.iter().map(|row| shortened(layout.get(row.as_ref(), position)));
            let mut statistics = ColumnStatistics::new(values.collect(), total_rows);
            if table.indexes.iter().any(|index| index.is_key() && index.positions().eq([position])) {
                statistics.distinct = total_rows.max(1.0);
            }
            statistics
        };
        Self { columns: (0..table.columns.len()).map(column).collect() }
    }
}

fn shortened(value: Value) -> Value {
    match &value {
        Value::Text(text) if text.len() > KEPT_TEXT_BYTES => {
            Value::text(&text[..text.floor_char_boundary(KEPT_TEXT_BYTES)])
        }
        Value::Bytes(bytes) if bytes.len() > KEPT_TEXT_BYTES => Value::Bytes(bytes[..KEPT_TEXT_BYTES].into()),
        _ => value,
    }
}

impl ColumnStatistics {
    fn new(mut values: Vec<Value>, total_rows: f64) -> Self {
        let sampled = values.len().max(1) as f64;
        values.retain(|value| !value.is_null());
        let (present, distinct) =
            (values.len() as f64, distinct_values(&values, sampled / total_rows.max(sampled)));
        values.sort_unstable();
        // Whole numbers cannot outnumber their range.
        let distinct = match (values.first(), values.last()) {
            (Some(Value::Int(least)), Some(Value::Int(most))) => {
                distinct.min(most.abs_diff(*least) as f64 + 1.0)
            }
            _ => distinct,
        };
        let kept = values.len().min(KEPT_VALUES);
        let spaced = (0..kept).map(|place| values[place * (values.len() - 1) / (kept - 1).max(1)].clone());
        Self { distinct, null_fraction: 1.0 - present / sampled, values: spaced.collect() }
    }

    /// The share of rows that equal a value, or any one value if it is not known.
    pub fn share_equal(&self, value: Option<&Value>) -> f64 {
        let average = 1.0 / self.distinct;
        let share = value.map_or(average, |value| {
            let count =
                self.values.partition_point(|v| v <= value) - self.values.partition_point(|v| v < value);
            let share = count as f64 / self.values.len().max(1) as f64;
            if count > 2 { share } else { average.min(2.0 / self.values.len().max(2) as f64) }
        });
        share * (1.0 - self.null_fraction)
    }

    /// The share of rows between two bounds, each with whether it is inclusive.
    pub fn share_between(&self, low: Option<(&Value, bool)>, high: Option<(&Value, bool)>) -> f64 {
        let start = low.map_or(0.0, |(value, inclusive)| self.rank(value, !inclusive));
        let end = high.map_or(1.0, |(value, inclusive)| self.rank(value, inclusive));
        (end - start).max(self.share_equal(None).min(1e-3)) * (1.0 - self.null_fraction)
    }

    /// The share of values below this one, interpolated between its neighbours.
    fn rank(&self, value: &Value, with_equal: bool) -> f64 {
        let place = self.values.partition_point(|v| if with_equal { v <= value } else { v < value });
        if place == 0 || place == self.values.len() {
            return f64::from(place > 0);
        }
        let within = match [&self.values[place - 1], value, &self.values[place]].map(magnitude) {
            [Some(low), Some(value), Some(high)] if high > low => (value - low) / (high - low),
            _ => 0.5,
        };
        (place as f64 - 1.0 + within) / (self.values.len() - 1) as f64
    }
}

/// Values that were seen once stand for those that were missed (the first-order jackknife).
///
/// A sample comes in short runs of neighbouring rows, where the lines of one order repeat its number.
/// Such repeats say nothing of the rest of the table, so they count as one sighting.
fn distinct_values(values: &[Value], sampled_share: f64) -> f64 {
    let stretches = values.chunk_by(|a, b| a == b);
    let mut sightings: Vec<_> = stretches.flat_map(|equal| equal.iter().step_by(NEIGHBOURS)).collect();
    sightings.sort_unstable();
    let (mut seen, mut seen_once) = (0.0, 0.0);
    for equal in sightings.chunk_by(|a, b| a == b) {
        seen += 1.0;
        seen_once += f64::from(equal.len() == 1);
    }
    let missed_share = (1.0 - sampled_share) * seen_once / sightings.len().max(1) as f64;
    f64::max(seen / (1.0 - missed_share), 1.0)
}

fn magnitude(value: &Value) -> Option<f64> {
    match value {
        Value::Int(value) => Some(*value as f64),
        Value::Float(value) => Some(*value).filter(|value| value.is_finite()),
        Value::Decimal(value) => {
            value.small().map(|(mantissa, scale)| mantissa as f64 / 10_f64.powi(scale.into()))
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sampled(total_rows: u64, distinct: u64) -> ColumnStatistics {
        let mut random = fastrand::Rng::with_seed(distinct);
        let values = (0..TableStatistics::SAMPLE_ROWS).map(|_| Value::Int(random.u64(..distinct) as i64));
        ColumnStatistics::new(values.collect(), total_rows as f64)
    }

    #[test]
    fn distinct_counts_are_near_the_truth() {
        for distinct in [3, 500, 20_000, 400_000] {
            let ratio = sampled(5_000_000, distinct).distinct / distinct as f64;
            assert!((0.6..1.5).contains(&ratio), "{distinct} values were estimated {ratio} times as many");
        }
    }

    #[test]
    fn a_range_narrower_than_a_bucket_is_interpolated() {
        let (low, high) = (Value::Int(500_000), Value::Int(500_100));
        let share = sampled(1_000_000, 1_000_000).share_between(Some((&low, true)), Some((&high, true)));
        assert!((0.000_03..0.000_3).contains(&share), "{share}");
    }
}
