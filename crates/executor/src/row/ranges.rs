//! Turns an access path into keys.
//!
//! The equal values make a key prefix, and the bounds on the next column make a suffix for each end:
//!
//! ```text
//!   a = 1 AND b > 5     from  1 5 AFTER_ALL    up to  1 NULL
//!   a = 1               from  1                up to  1 AFTER_ALL
//! ```

use twill_catalog::Index;
use twill_plan::{Access, Expr, ExprKind, Flow, Frame};
use twill_types::key::{self, AFTER_ALL};
use twill_types::{Result, Value};

use super::{Run, emit};

/// A value that an index column may have, after its encoding.
pub type Choice = (Vec<u8>, Value);

impl Run<'_> {
    /// Appends a value to a key, unless it is NULL.
    #[inline]
    pub(super) fn encode(
        &self,
        expr: &Expr,
        order: key::Order,
        frame: &mut Frame,
        out: &mut Vec<u8>,
    ) -> Result<bool> {
        let mut append = |value: &Value| (!value.is_null()).then(|| key::encode(value, order, out)).is_some();
        Ok(match expr.leaf(frame) {
            Some(value) => append(value),
            None => append(&expr.eval(frame, self)?),
        })
    }

    /// For each equal column from `first` on, its distinct encodings in the order of the scan.
    pub(super) fn encode_lists(
        &self,
        access: &Access,
        index: &Index,
        first: usize,
        frame: &mut Frame,
    ) -> Result<Vec<Vec<Choice>>> {
        let mut lists = Vec::new();
        for (choices, column) in access.equal.iter().zip(&index.columns).skip(first) {
            let mut list = Vec::with_capacity(choices.len());
            for choice in choices {
                let mut add = |value: Value| {
                    let mut encoded = Vec::new();
                    key::encode(&value, column.order, &mut encoded);
                    list.extend((!value.is_null()).then_some((encoded, value)));
                };
                match (choice.eval(frame, self)?, &choice.kind) {
                    (Value::List(array), ExprKind::Call(function, _))
                        if function.signature.name == "EACH" =>
                    {
                        array.items.iter().cloned().for_each(add)
                    }
                    (value, _) => add(value),
                }
            }
            list.sort_unstable();
            list.dedup();
            if access.reverse {
                list.reverse();
            }
            lists.push(list);
        }
        Ok(lists)
    }

    /// Returns false if a bound is NULL.
    pub(super) fn encode_bounds(
        &self,
        access: &Access,
        index: &Index,
        frame: &mut Frame,
        [start, end]: [&mut Vec<u8>; 2],
    ) -> Result<bool> {
        if access.is_null {
            let order = index.columns[access.equal.len()].order;
            key::encode(&Value::Null, order, start);
            key::encode(&Value::Null, order, end);
        }
        if access.low.is_none() && access.high.is_none() {
            end.push(AFTER_ALL);
            return Ok(true);
        }
        let order = index.columns[access.equal.len()].order;
        let (first, last) =
            if order.descending { (&access.high, &access.low) } else { (&access.low, &access.high) };
        if let Some(bound) = first {
            if !self.encode(&bound.value, order, frame, start)? {
                return Ok(false);
            }
            start.extend((!bound.inclusive).then_some(AFTER_ALL));
        } else if order.nulls_first {
            key::encode(&Value::Null, order, start);
            start.push(AFTER_ALL);
        }
        if let Some(bound) = last {
            if !self.encode(&bound.value, order, frame, end)? {
                return Ok(false);
            }
            end.extend(bound.inclusive.then_some(AFTER_ALL));
        } else if order.nulls_first {
            end.push(AFTER_ALL);
        } else {
            key::encode(&Value::Null, order, end);
        }
        Ok(true)
    }
}

/// Calls `visit` with `prefix` extended by one choice from each list, in order, and the values chosen.
pub fn for_each_combination<'a>(
    lists: &'a [Vec<Choice>],
    prefix: &mut Vec<u8>,
    chosen: &mut Vec<&'a Value>,
    visit: &mut impl FnMut(&[u8], &[&Value]) -> Result<Flow>,
) -> Result<Flow> {
    let Some((choices, rest)) = lists.split_first() else { return visit(prefix, chosen) };
    let length = prefix.len();
    for (encoded, value) in choices {
        prefix.truncate(length);
        prefix.extend_from_slice(encoded);
        chosen.push(value);
        emit!(for_each_combination(rest, prefix, chosen, visit));
        chosen.pop();
    }
    Ok(Flow::More)
}
