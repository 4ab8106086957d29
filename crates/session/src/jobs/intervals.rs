//! Adds the ranges of an INTERVAL table as rows arrive.
//!
//! A row beyond the ranges goes to the overflow partition, like any row to a default one. After its
//! commit the session cuts the new ranges out of that partition. So no statement waits for DDL, and every
//! answer is right whether or not the cut has been made yet.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use foldhash::HashMap;
use parking_lot::Mutex;
use twill_catalog::{Division, MAX_PARTITIONS, ObjectId, PartBound, Point, Step, Steps, Table};
use twill_executor::TableWriter;
use twill_functions::{Context, Environment, Param};
use twill_txn::TableLock;
use twill_types::{Interval, Result, Type, Value, datetime};

use super::group::{Group, NewPart};
use crate::session::State;

const DAY_MICROS: i64 = 86_400_000_000;
/// After a try that added nothing, the next waits this many times as long as it took.
const REST: u32 = 20;

/// By table, when the next try may be. One that found nothing to add also needs a change first.
#[derive(Default)]
pub(crate) struct Intervals(Mutex<HashMap<ObjectId, (Instant, Option<u64>)>>);

/// The value at which a range starts, unless that is beyond the type.
fn boundary(steps: &Steps, ty: Type, number: i64) -> Option<i64> {
    let count = |size: i32| i32::try_from(number).ok()?.checked_mul(size);
    let offset = match steps.step {
        Step::Number(size) => return number.checked_mul(size)?.checked_add(steps.origin),
        Step::Days(size) => Interval { months: 0, days: count(size)?, micros: 0 },
        Step::Months(size) => Interval { months: count(size)?, days: 0, micros: 0 },
    };
    let unit = if ty == Type::Date { DAY_MICROS } else { 1 };
    let takes = [Type::TIMESTAMPTZ, Type::INTERVAL].map(Param::Exact);
    let add = twill_functions::functions("+").iter().find(|function| function.signature.params == takes)?;
    let environment = Environment {
        style: twill_types::Style::in_zone(datetime::time_zone(&steps.time_zone).ok()?),
        ..Environment::default()
    };
    let arguments = [Value::Int(steps.origin.checked_mul(unit)?), Value::Interval(offset)];
    Some((add.body)(&arguments, Context::without_host(&environment)).ok()?.as_int().div_euclid(unit))
}

/// The number, start and end of the range that has a value.
fn range_of(steps: &Steps, ty: Type, value: i64) -> Option<(i64, i64, i64)> {
    let day = if ty == Type::Date { 1.0 } else { DAY_MICROS as f64 };
    let distance = value.checked_sub(steps.origin)?;
    let mut number = match steps.step {
        Step::Number(size) => distance.div_euclid(size),
        Step::Days(size) => (distance as f64 / day / f64::from(size)) as i64,
        Step::Months(size) => (distance as f64 / day / 30.436_875 / f64::from(size)) as i64,
    };
    loop {
        match (boundary(steps, ty, number)?, boundary(steps, ty, number.checked_add(1)?)?) {
            (start, _) if value < start => number -= 1,
            (_, end) if value >= end => number += 1,
            (start, end) => return Some((number, start, end)),
        }
    }
}

/// `p20240301` for `'2024-03-01 00:00:00+00'`, and `pm5` for -5.
fn name_for(start: &Point) -> String {
    let text = start.text.split(" 00:00:00").next().unwrap_or_default();
    let digits: String = text
        .chars()
        .filter(char::is_ascii_digit)
        .take(if text.starts_with('\'') { "YYYYMMDDhhmmss".len() } else { usize::MAX })
        .collect();
    format!("p{}{digits}", if text.starts_with('-') { "m" } else { "" })
}

impl State {
    /// Takes the tables that a transaction which has just committed wrote. A failure here is not that
    /// transaction's, and leaves the rows in the overflow partition for a later try.
    pub fn follow_intervals(&self, written: &[Arc<Table>]) {
        let (store, rests) = (&self.instance.store, &self.instance.intervals.0);
        for table in written {
            let overflows = &table.facts(0).overflows;
            if overflows.iter().all(|partition| store.row_count(*partition) == 0) {
                continue;
            }
            let (start, changes) =
                (Instant::now(), overflows.iter().map(|partition| store.change_count(*partition)).sum());
            if rests
                .lock()
                .get(&table.id)
                .is_some_and(|(until, seen)| start < *until || *seen == Some(changes))
            {
                continue;
            }
            let modes = self.last_modes.get();
            let outcome = self.add_intervals(table.id).and_then(|outcome| self.commit().map(|()| outcome));
            self.rollback();
            self.last_modes.set(modes);
            match outcome {
                Ok(Some(true)) => rests.lock().remove(&table.id),
                _ => rests.lock().insert(
                    table.id,
                    (start + start.elapsed() * REST, matches!(outcome, Ok(None)).then_some(changes)),
                ),
            };
        }
    }

    /// `None` if there is nothing to add, and false if others were in the way. The caller commits.
    pub(super) fn add_intervals(&self, table: ObjectId) -> Result<Option<bool>> {
        if self.schema().catalog.table(table).is_none_or(|table| table.facts(0).overflows.is_empty()) {
            return Ok(None);
        }
        let is_free = self.txn().lock_table(self.database(), TableLock::Read, true)?;
        let Some(mut group) = self.group_if_free(table)?.filter(|_| is_free) else { return Ok(Some(false)) };
        let parts = group.root().parts().into_iter().filter(|(_, part)| part.bound == PartBound::Default);
        let mut paths: Vec<_> = parts.map(|(path, _)| path).collect();
        paths.retain(|path| group.division(&path[..path.len() - 1]).steps.is_some());
        let mut has_new = false;
        // From the last, so that the other paths stay what they are in the stored layout.
        for path in paths.into_iter().rev() {
            let added = self.ranges_for(&group, &path)?;
            if added.len() > 1 {
                has_new = true;
                group.replace(&path[..path.len() - 1], &path[path.len() - 1..], &added)?;
            }
        }
        if has_new { self.apply("ADD INTERVAL PARTITIONS", group, true).map(Some) } else { Ok(None) }
    }

    /// A new overflow partition, then a range for each step that the old one has rows of, as far as there is room.
    fn ranges_for(&self, group: &Group, path: &[usize]) -> Result<Vec<NewPart>> {
        let (division, (model, keys)) = (group.division(&path[..path.len() - 1]), group.model());
        let (steps, ty) =
            (division.steps.as_ref().expect("it has an overflow"), model.key_type(&keys[division.keys[0]]));
        let (environment, statement) = (self.environment(), self.txn().latest_statement()?);
        let width = group.root().at(path).partitions().len();
        let (mut found, room) = (
            BTreeMap::<Vec<u8>, (i64, Point, Point)>::new(),
            (MAX_PARTITIONS - group.root().partitions().len()) / width,
        );
        for ((table, _), partitions) in
            group.stored.iter().zip(group.partitions(path)).filter(|((_, place), _)| *place == 0)
        {
            let writer = TableWriter::new(&statement, table, &environment);
            for partition in partitions {
                statement.scan_all(partition, &mut |key, row| {
                    let value =
                        writer.key_values(table.partitioning(), key, row)?.swap_remove(division.keys[0]);
                    let mut point = Vec::new();
                    division.point([&value], &mut point);
                    let is_known = found
                        .range::<Vec<u8>, _>(..=&point)
                        .next_back()
                        .is_some_and(|(_, (_, _, high))| point < high.key);
                    if let (Value::Int(value), false) = (value, is_known || found.len() >= room)
                        && let Some((number, start, end)) = range_of(steps, ty, value)
                    {
                        let ends =
                            [start, end].map(|end| self.point_of_values(division, &[ty], &[Value::Int(end)]));
                        let [low, high] = clipped(division, &point, ends);
                        found.insert(low.key.clone(), (number, low, high));
                    }
                    Ok(())
                })?;
            }
        }
        let mut used: foldhash::HashSet<_> = group.names().map(str::to_owned).collect();
        let range = |(number, low, high): (i64, Point, Point)| {
            let name = name_for(&low);
            let mut names = std::iter::once(name.clone()).chain((2..).map(|again| format!("{name}_{again}")));
            let shard =
                (width == 1).then(|| number.rem_euclid(self.instance.store.shard_count() as i64) as usize);
            NewPart {
                name: names.find(|name| used.insert(name.clone())),
                bound: PartBound::Range { low, high },
                shard,
            }
        };
        Ok([NewPart { name: None, bound: PartBound::Default, shard: None }]
            .into_iter()
            .chain(found.into_values().map(range))
            .collect())
    }
}

/// Cuts a step's range back to the gap between the ranges that exist on either side of a point.
fn clipped(division: &Division, point: &[u8], [mut start, mut end]: [Point; 2]) -> [Point; 2] {
    let next = division
        .parts
        .partition_point(|part| matches!(&part.bound, PartBound::Range { high, .. } if *high.key <= *point));
    if let Some(PartBound::Range { high, .. }) =
        next.checked_sub(1).map(|before| &division.parts[before].bound)
        && high.key > start.key
    {
        start = high.clone();
    }
    if let PartBound::Range { low, .. } = &division.parts[next].bound
        && low.key < end.key
    {
        end = low.clone();
    }
    [start, end]
}
