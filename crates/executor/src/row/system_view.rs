//! Reads the relations whose rows the session computes.
//!
//! A few lookups by key are each asked of the session. Once a join has made many, the whole relation is
//! fetched and indexed, so that a wrong estimate costs little.

use std::cell::{Cell, OnceCell};
use std::rc::Rc;

use foldhash::HashMap;
use twill_plan::{ColumnId, Flow, Frame, Op, Plan, Sink};
use twill_types::{Result, Value};

use super::{Run, emit};

/// The rows' worth of work after which the relation is fetched whole, and what asking is worth.
const MOST_WORK: usize = 5000;
const ASKING: usize = 20;

#[derive(Default)]
struct Reads {
    work: Cell<usize>,
    /// Each key's number of rows, and their values in turn. With no key, all are under NULL.
    by_key: OnceCell<HashMap<Value, (usize, Vec<Value>)>>,
}

impl Run<'_> {
    pub(super) fn system_view(&self, plan: &Plan, frame: &mut Frame, sink: Sink) -> Result<Flow> {
        let Op::SystemView { name, columns, key, key_place, .. } = &plan.op else { unreachable!() };
        let (wanted, used): (Vec<_>, Vec<ColumnId>) =
            columns.iter().enumerate().filter(|(_, column)| plan.output.contains(column)).unzip();
        let fetch = |key: Option<Value>| {
            self.fragment.context.host()?.system_view(name, key.map(|key| (*key_place, key)), &wanted)
        };
        let key_slot = wanted.iter().position(|place| place == key_place).filter(|_| key.is_some());
        let reads = self.kept::<Reads>(plan.id).unwrap_or_else(|| self.keep(plan.id, Rc::default()));
        let fetched;
        let (count, values) = match key.as_ref().map(|key| key.eval(frame, self)).transpose() {
            Ok(Some(Value::Null)) => return Ok(Flow::More),
            Ok(key) if reads.work.get() > MOST_WORK => {
                if reads.by_key.get().is_none() {
                    let all = fetch(None)?;
                    reads.by_key.get_or_init(|| indexed(all, key_slot, wanted.len()));
                }
                let key = key.filter(|_| key_slot.is_some()).unwrap_or_default();
                let Some(rows) = reads.by_key.get().and_then(|all| all.get(&key)) else {
                    return Ok(Flow::More);
                };
                rows
            }
            // A key that fails is left to the filter above.
            key => {
                fetched = fetch(key.unwrap_or_default())?;
                reads.work.set(reads.work.get() + ASKING + fetched.0);
                &fetched
            }
        };
        let mut values = values.iter();
        for _ in 0..*count {
            self.poll()?;
            used.iter().zip(&mut values).for_each(|(column, value)| frame.columns[*column] = value.clone());
            emit!(sink(frame));
        }
        Ok(Flow::More)
    }
}

fn indexed(
    all: (usize, Vec<Value>),
    key_slot: Option<usize>,
    width: usize,
) -> HashMap<Value, (usize, Vec<Value>)> {
    let Some(slot) = key_slot else { return HashMap::from_iter([(Value::Null, all)]) };
    let mut by_key: HashMap<_, (usize, Vec<_>)> = HashMap::default();
    for row in all.1.chunks(width) {
        let (count, values) = by_key.entry(row[slot].clone()).or_default();
        *count += 1;
        values.extend_from_slice(row);
    }
    by_key
}
