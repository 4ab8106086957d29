//! Turns the values in a partition's bound into points.

use twill_catalog::{Division, Method, PartBound, PartitionKey, Point, Step, Steps, Table};
use twill_functions::Context;
use twill_plan::Frame;
use twill_syntax::ast::{Bound, Expr, ExprKind, Name};
use twill_types::key::AFTER_ALL;
use twill_types::{Error, Result, Type, Value, bail, error, text};

use crate::session::State;

const MINVALUE: &str = "MINVALUE";
const MAXVALUE: &str = "MAXVALUE";

/// Which end of all values an expression names, if any.
fn extreme(expr: &Expr) -> Option<&'static str> {
    let ExprKind::Column(names) = &expr.kind else { return None };
    [MINVALUE, MAXVALUE]
        .into_iter()
        .find(|word| matches!(&names[..], [name] if name.text.eq_ignore_ascii_case(word)))
}

pub(super) fn key_types(table: &Table, keys: &[PartitionKey], division: &Division) -> Vec<Type> {
    division.keys.iter().map(|key| table.key_type(&keys[*key])).collect()
}

pub(super) fn invalid_bound(division: &Division) -> Error {
    let (kind, forms) = match division.method {
        Method::Range { .. } => ("range", "VALUES LESS THAN (...), VALUES FROM (...) TO (...) or DEFAULT"),
        Method::List => ("list", "VALUES IN (...) or DEFAULT"),
        _ => ("hash", "PARTITIONS n, or PARTITION OF ... FOR VALUES WITH (MODULUS m, REMAINDER r)"),
    };
    error!(INVALID_TABLE_DEFINITION, "invalid bound specification for a {kind} partition")
        .hint(format!("Use {forms}."))
}

impl State {
    pub(crate) fn constant(&self, source: &Expr, ty: Type) -> Result<Value> {
        self.with_binder(|binder| {
            let context = Context { environment: binder.environment, host: Some(self) };
            binder.constant(source, ty)?.eval(&mut Frame::default(), &context)
        })
    }

    /// The point of a value for each of a division's keys, whose types are given.
    pub(crate) fn point_of_values(&self, division: &Division, types: &[Type], values: &[Value]) -> Point {
        // The text is kept, and must read back in any session.
        let (mut key, style) = (Vec::new(), &self.settings().style.with(twill_types::Formats::DEFAULT));
        division.point(values, &mut key);
        let literal = |(value, ty): (&Value, &Type)| match value {
            Value::Null => "NULL".to_owned(),
            Value::Bool(value) => value.to_string(),
            Value::Int(number) if ty.is_integer() => number.to_string(),
            _ => format!("'{}'", text::to_string(value, *ty, style).replace('\'', "''")),
        };
        Point { key, text: values.iter().zip(types).map(literal).collect::<Vec<_>>().join(", ") }
    }

    /// As [`Self::point_of_values`], for what a statement wrote. A range's may end in MINVALUE or MAXVALUE.
    pub(crate) fn point_of(&self, division: &Division, types: &[Type], written: &[Expr]) -> Result<Point> {
        let is_range = matches!(division.method, Method::Range { .. });
        if written.len() != types.len() {
            let message = error!(
                INVALID_TABLE_DEFINITION,
                "a bound must specify exactly one value per partitioning column"
            );
            return Err(message.at(written[0].offset));
        }
        let finite =
            written.iter().position(|expr| is_range && extreme(expr).is_some()).unwrap_or(written.len());
        let values = written[..finite].iter().zip(types).map(|(source, ty)| self.constant(source, *ty));
        let values = values.collect::<Result<Vec<_>>>()?;
        if is_range && values.iter().any(Value::is_null) {
            bail!(INVALID_OBJECT_DEFINITION, "cannot specify NULL in range bound");
        }
        let mut point = self.point_of_values(division, types, &values);
        if let Some(end) = written.get(finite).and_then(extreme) {
            if let Some(other) = written[finite..].iter().find(|expr| extreme(expr) != Some(end)) {
                return Err(error!(DATATYPE_MISMATCH, "every bound following {end} must also be {end}")
                    .at(other.offset));
            }
            point.key.extend((end == MAXVALUE).then_some(AFTER_ALL));
            let texts =
                (finite > 0).then_some(&*point.text).into_iter().chain(written[finite..].iter().map(|_| end));
            point.text = texts.collect::<Vec<_>>().join(", ");
        }
        Ok(point)
    }

    /// The bound of a part that is about to join a division. LESS THAN starts where the last range ends.
    pub(super) fn bound_of(
        &self,
        division: &Division,
        types: &[Type],
        name: &Name,
        bound: &Bound,
    ) -> Result<PartBound> {
        let point = |written: &Vec<Expr>| self.point_of(division, types, written);
        let range = |low: Point, high: Point| {
            if low.key < high.key {
                return Ok(PartBound::Range { low, high });
            }
            Err(error!(INVALID_OBJECT_DEFINITION, "empty range bound specified for partition \"{name}\"")
                .detail(format!(
                    "Its lower bound ({}) is not below its upper bound ({}).",
                    low.text, high.text
                ))
                .hint("Let bounds ascend. To cut a range that exists, use SPLIT PARTITION."))
        };
        match (division.method, bound) {
            (_, Bound::Default) if division.is_hashed() => {
                bail!(INVALID_TABLE_DEFINITION, "a hash-partitioned table may not have a default partition")
            }
            (_, Bound::Default) => Ok(PartBound::Default),
            (Method::Range { .. }, Bound::FromTo(low, high)) => range(point(low)?, point(high)?),
            (Method::Range { .. }, Bound::LessThan(high)) => {
                let lowest = || Point { key: Vec::new(), text: vec![MINVALUE; types.len()].join(", ") };
                let low = division.parts.iter().rev().find_map(|part| match &part.bound {
                    PartBound::Range { high, .. } => Some(high.clone()),
                    _ => None,
                });
                let bare = matches!(&high[..], [only] if extreme(only) == Some(MAXVALUE));
                let high = if bare { &vec![high[0].clone(); types.len()] } else { high };
                range(low.unwrap_or_else(lowest), point(high)?)
            }
            (Method::List, Bound::In(rows)) => {
                let (mut points, mut seen) =
                    (rows.iter().map(point).collect::<Result<Vec<_>>>()?, foldhash::HashSet::default());
                points.retain(|point| seen.insert(point.key.clone()));
                Ok(PartBound::List(points))
            }
            (Method::Modulus, Bound::Remainder { modulus: 0, .. }) => {
                bail!(
                    INVALID_TABLE_DEFINITION,
                    "modulus for hash partition must be an integer value greater than zero"
                )
            }
            (Method::Modulus, Bound::Remainder { modulus, remainder }) if remainder >= modulus => {
                bail!(INVALID_TABLE_DEFINITION, "remainder for hash partition must be less than modulus")
            }
            (Method::Modulus, Bound::Remainder { modulus, remainder }) => {
                Ok(PartBound::Remainder { modulus: *modulus as u64, remainder: *remainder as u64 })
            }
            _ => Err(invalid_bound(division)),
        }
    }

    /// `end` is the upper bound of the highest range that the clause lists.
    pub(super) fn steps_of(&self, types: &[Type], step: &Expr, end: Option<&Expr>) -> Result<Steps> {
        let invalid = |problem: &str| error!(INVALID_OBJECT_DEFINITION, "INTERVAL {problem}").at(step.offset);
        let ty = match types {
            [ty @ (Type::Date | Type::Timestamp(_) | Type::TimestampTz(_))] => *ty,
            [ty] if ty.is_integer() => *ty,
            _ => return Err(invalid("needs one partition key, of an integer, date or timestamp type")),
        };
        let step = match self.constant(step, if ty.is_integer() { Type::Int8 } else { Type::INTERVAL })? {
            Value::Int(step @ 1..) => Step::Number(step),
            Value::Interval(step) => match (step.months, step.days, step.micros) {
                (months @ 1.., 0, 0) => Step::Months(months),
                (0, days @ 1.., 0) => Step::Days(days),
                (0, 0, micros @ 1..) if ty != Type::Date => Step::Number(micros),
                _ => {
                    return Err(invalid("must be positive, and in one unit that the key has")
                        .hint("Give only months, only days, or for a timestamp only a time."));
                }
            },
            _ => return Err(invalid("must be positive")),
        };
        let origin = match end {
            Some(end) if extreme(end).is_some() => {
                return Err(invalid("cannot follow a range that ends at MAXVALUE"));
            }
            Some(end) => self.constant(end, ty)?,
            None if ty.is_integer() => Value::Int(0),
            None => text::parse("2000-01-01", ty, &self.settings().style)?,
        };
        let is_zoned = matches!(ty, Type::TimestampTz(_));
        let time_zone = self.show("timezone").filter(|_| is_zoned).unwrap_or_else(|| "UTC".to_owned());
        Ok(Steps { origin: origin.as_int(), step, time_zone })
    }
}
