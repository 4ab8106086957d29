//! Subqueries in expressions. One that is not correlated runs at most once, when it is first needed.

use std::rc::Rc;

use twill_functions::Context;
use twill_plan::{ColumnId, CompareOp, Flow, Frame, Plan, Runtime, Subquery, SubqueryKind};
use twill_types::{Result, Value, bail};

use super::rows::{RowSet, values};
use super::{Run, flow};

/// The result of an uncorrelated subquery. It is kept under an id beyond those of the operators.
enum Answer {
    Value(Value),
    Candidates(Candidates),
}

/// What decides `left op ANY (...)`.
#[derive(Default)]
struct Candidates {
    /// For `=`, the rows without a NULL.
    whole: RowSet,
    /// For `=` the other rows, and otherwise the least value, the greatest and any NULL.
    others: RowSet,
}

/// The three-valued result of comparing two rows, where several columns come only with `=`.
fn compare<'a>(left: &[Value], op: CompareOp, right: impl Iterator<Item = &'a Value>) -> Option<bool> {
    let mut result = Some(true);
    for (left, right) in left.iter().zip(right) {
        if left.is_null() || right.is_null() {
            result = None;
        } else if !op.holds(left.cmp(right)) {
            return Some(false);
        }
    }
    result
}

/// Adds one comparison to the result of ANY, and tells whether that is still open.
fn fold_any(result: &mut Value, comparison: Option<bool>) -> bool {
    match comparison {
        Some(true) => *result = Value::Bool(true),
        None => *result = Value::Null,
        Some(false) => {}
    }
    !result.is_true()
}

impl Candidates {
    fn test(&self, left: &[Value], op: CompareOp) -> Value {
        let has_null = left.iter().any(Value::is_null);
        if !has_null && self.whole.find(left.iter()).is_some() {
            return Value::Bool(true);
        }
        let whole = (0..if has_null { self.whole.rows.len() } else { 0 }).map(|row| self.whole.rows.get(row));
        let mut result = Value::Bool(false);
        for row in whole.chain((0..self.others.rows.len()).map(|row| self.others.rows.get(row))) {
            // No row that is left can be equal, so for `=` an unknown is the last word.
            if !fold_any(&mut result, compare(left, op, row.iter()))
                || (op == CompareOp::Eq && result.is_null())
            {
                break;
            }
        }
        result
    }
}

impl Runtime for Run<'_> {
    fn context(&self) -> Context<'_> {
        self.fragment.context
    }

    fn subquery(&self, subquery: &Subquery, frame: &mut Frame) -> Result<Value> {
        if subquery.correlated {
            return self.run_subquery(subquery, frame);
        }
        let id = self.fragment.query.node_count + subquery.plan.id;
        let answer = match (self.kept::<Answer>(id), &subquery.kind) {
            (Some(answer), _) => answer,
            (None, SubqueryKind::Any { op, right, .. }) => self
                .keep(id, Rc::new(Answer::Candidates(self.candidates(&subquery.plan, *op, right, frame)?))),
            (None, _) => self.keep(id, Rc::new(Answer::Value(self.run_subquery(subquery, frame)?))),
        };
        match (&*answer, &subquery.kind) {
            (Answer::Candidates(candidates), SubqueryKind::Any { left, op, .. }) => {
                Ok(candidates.test(&self.evaluate(left, frame)?, *op))
            }
            (Answer::Value(value), _) => Ok(value.clone()),
            (Answer::Candidates(_), _) => bail!(INTERNAL_ERROR, "two subqueries share an id"),
        }
    }
}

impl Run<'_> {
    fn run_subquery(&self, subquery: &Subquery, frame: &mut Frame) -> Result<Value> {
        match &subquery.kind {
            SubqueryKind::Scalar(column) => {
                let mut only = None;
                self.run(&subquery.plan, frame, &mut |frame| match only
                    .replace(frame.columns[*column].clone())
                {
                    None => Ok(Flow::More),
                    Some(_) => {
                        bail!(
                            CARDINALITY_VIOLATION,
                            "more than one row returned by a subquery used as an expression"
                        )
                    }
                })?;
                Ok(only.unwrap_or_default())
            }
            SubqueryKind::Exists => {
                Ok(Value::Bool(self.run(&subquery.plan, frame, &mut |_| Ok(Flow::Enough))? == Flow::Enough))
            }
            SubqueryKind::Any { left, op, right } => {
                let (left, mut result) = (self.evaluate(left, frame)?, Value::Bool(false));
                self.run(&subquery.plan, frame, &mut |frame| {
                    Ok(flow(fold_any(&mut result, compare(&left, *op, values(right, frame)))))
                })?;
                Ok(result)
            }
        }
    }

    fn candidates(
        &self,
        plan: &Plan,
        op: CompareOp,
        columns: &[ColumnId],
        frame: &mut Frame,
    ) -> Result<Candidates> {
        let (mut candidates, mut extremes) = (Candidates::default(), None::<[Value; 2]>);
        self.run(plan, frame, &mut |frame| {
            let (row, first) = (values(columns, frame), &frame.columns[columns[0]]);
            if row.clone().any(Value::is_null) {
                candidates.others.insert(row);
            } else if op == CompareOp::Eq {
                candidates.whole.insert(row);
            } else {
                match extremes.get_or_insert_with(|| [first.clone(), first.clone()]) {
                    [least, _] if first < least => *least = first.clone(),
                    [_, greatest] if first > greatest => *greatest = first.clone(),
                    _ => {}
                }
            }
            Ok(Flow::More)
        })?;
        for extreme in extremes.iter().flatten() {
            candidates.others.insert([extreme].into_iter());
        }
        Ok(candidates)
    }
}
