//! Grouping by hash. Groups come out in the order in which they were first seen.

use twill_functions::{Accumulator, Aggregate};
use twill_plan::{AggregateCall, ColumnId, Expr, Flow, Frame, Plan, Sink};
use twill_types::key::{self, Order};
use twill_types::{Result, Value};

use super::rows::{RowSet, Rows, values};
use super::{Run, SortKeys, emit};

/// The arguments of a call with DISTINCT or ORDER BY, which are sorted before they are accumulated.
/// As in PostgreSQL, DISTINCT alone sorts by the arguments. Each row starts with its group's number.
#[derive(Default)]
struct Held {
    distinct: RowSet,
    rows: Rows,
    keys: SortKeys,
}

/// Whether an aggregate ignores a row with these arguments.
#[inline]
pub fn ignores(function: &Aggregate, arguments: &[Value]) -> bool {
    function.strict && arguments.first().is_some_and(Value::is_null)
}

fn holds_rows(call: &AggregateCall) -> bool {
    call.distinct || !call.order.is_empty()
}

impl Run<'_> {
    pub(super) fn aggregate(
        &self,
        input: &Plan,
        keys: &[ColumnId],
        calls: &[AggregateCall],
        frame: &mut Frame,
        sink: Sink,
    ) -> Result<Flow> {
        let start = || calls.iter().map(|call| (call.function.start)());
        let mut groups = RowSet::default();
        let mut accumulators: Vec<Box<dyn Accumulator>> =
            if keys.is_empty() { start().collect() } else { Vec::new() };
        let mut held: Vec<Held> =
            calls.iter().filter(|call| holds_rows(call)).map(|_| Held::default()).collect();
        self.run(input, frame, &mut |frame| {
            let (group, is_new) =
                if keys.is_empty() { (0, false) } else { groups.insert(values(keys, frame)) };
            if is_new {
                accumulators.extend(start());
            }
            let mut held = held.iter_mut();
            for (call, accumulator) in calls.iter().zip(&mut accumulators[group * calls.len()..]) {
                let held = if holds_rows(call) { held.next() } else { None };
                if !Expr::all_hold(call.filter.as_slice(), frame, self)? {
                    continue;
                }
                let arguments = self.evaluate(&call.arguments, frame)?;
                match held {
                    _ if ignores(call.function, &arguments) => {}
                    None => accumulator.update(&arguments)?,
                    Some(held) => self.hold(held, call, group, &arguments, frame)?,
                }
            }
            Ok(Flow::More)
        })?;
        for ((place, call), held) in calls.iter().enumerate().filter(|(_, call)| holds_rows(call)).zip(held) {
            let rows = if call.distinct { &held.distinct.rows } else { &held.rows };
            for row in held.keys.order() {
                self.poll()?;
                let (group, arguments) = rows.get(row).split_first().expect("a held row has its group");
                accumulators[group.as_int() as usize * calls.len() + place].update(arguments)?;
            }
        }
        for group in 0..groups.rows.len().max(keys.is_empty().into()) {
            self.poll()?;
            keys.iter().zip(groups.rows.take(group)).for_each(|(&key, value)| frame.columns[key] = value);
            for (call, accumulator) in calls.iter().zip(&accumulators[group * calls.len()..]) {
                frame.columns[call.output] = accumulator.finish()?;
            }
            emit!(sink(frame));
        }
        Ok(Flow::More)
    }

    fn hold(
        &self,
        held: &mut Held,
        call: &AggregateCall,
        group: usize,
        arguments: &[Value],
        frame: &mut Frame,
    ) -> Result<()> {
        let group = Value::Int(group as i64);
        let row = [&group].into_iter().chain(arguments);
        if !call.distinct {
            held.rows.push(row.cloned());
        } else if !held.distinct.insert(row).1 {
            return Ok(());
        }
        for (expr, order) in &call.order {
            key::encode(&expr.eval(frame, self)?, *order, &mut held.keys.bytes);
        }
        if call.distinct {
            arguments.iter().for_each(|value| key::encode(value, Order::default(), &mut held.keys.bytes));
        }
        held.keys.finish_key();
        Ok(())
    }
}
