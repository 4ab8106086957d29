//! Chooses kernels for comparisons and IN. A test against constants becomes a test on words.

use std::sync::Arc;

use twill_columnstore::Bounds;
use twill_plan::{CompareOp, ValueSet};
use twill_types::{Result, Type, Value};

use super::text::TextKernel;
use super::{Kernel, Kind, Node};
use crate::key_set::{KeySet, is_dense};
use crate::shape::{Form, Shape};
use crate::workers::Workers;

/// Brings both to one form in which they can be compared or hashed, though perhaps not shown.
pub fn comparable(left: Node, right: Node) -> [Node; 2] {
    let (left, right) = (left.unmixed(), right.unmixed());
    let target = match (&left.shape.form, &right.shape.form) {
        (a, b) if a == b => return [left, right],
        (&Form::Scaled(a), &Form::Scaled(b))
            if let (Some(left), Some(right)) = (left.rescaled(a.max(b)), right.rescaled(a.max(b))) =>
        {
            return [left, right];
        }
        (a, b) if a.is_text() && b.is_text() => Shape::of_type(Type::Text),
        _ => left.shape.union(&right.shape),
    };
    [left.converted(&target), right.converted(&target)]
}

impl Node {
    fn as_value(&self) -> Option<Value> {
        let Kind::Const(vector) = &self.kind else { return None };
        Some(vector.value(&self.shape.form, 0)).filter(|value| !value.is_null())
    }

    #[must_use]
    pub(super) fn negated(self) -> Self {
        match self.kind {
            Kind::Call { inputs, kernel: Some(Kernel::Within(bounds)), .. } => {
                Self::test(Kernel::Outside(bounds), inputs)
            }
            Kind::Call { inputs, kernel: Some(Kernel::Outside(bounds)), .. } => {
                Self::test(Kernel::Within(bounds), inputs)
            }
            _ => Self::test(Kernel::Within(Bounds::new(0, 0)), vec![self]),
        }
    }
}

pub(super) fn compare(op: CompareOp, left: Node, right: Node) -> Node {
    if left.as_value().is_some() && right.as_value().is_none() {
        return compare(op.flipped(), right, left);
    }
    let left = left.unmixed();
    if let Some(value) = right.as_value() {
        let is_equality = matches!(op, CompareOp::Eq | CompareOp::Ne);
        let equality = |test: Node| if op == CompareOp::Eq { test } else { test.negated() };
        match &left.shape.form {
            Form::Codes(dictionary) if is_equality => {
                let code = dictionary.iter().position(|entry| entry == value.as_str().as_bytes());
                return equality(Node::test(
                    Kernel::Within(Bounds::of(code.map(|code| code as i64))),
                    vec![left],
                ));
            }
            form if form.is_ordered() => return with_constant(op, left, &value),
            form if form.is_text() => {
                let kernel = TextKernel::Compare(op, value.as_str().as_bytes().into());
                return Node::test(Kernel::Text(Arc::new(kernel)), vec![left]);
            }
            _ => {}
        }
    }
    let inputs = comparable(left, right);
    match &inputs[0].shape.form {
        Form::Float => {
            let rank = |input| Node::kernel(Kernel::FloatRank, vec![input], Form::Int, Bounds::ALL);
            Node::test(Kernel::CompareWords(op), inputs.map(rank).into())
        }
        form if form.is_ordered() => Node::test(Kernel::CompareWords(op), inputs.into()),
        _ => Node::test(Kernel::CompareValues(op), inputs.into()),
    }
}

/// The first word in the bounds for which a rising test holds, or one past them.
fn first_word(bounds: Bounds, holds: impl Fn(i64) -> bool) -> i128 {
    let (mut low, mut high) = (i128::from(bounds.min), i128::from(bounds.max) + 1);
    while low < high {
        let middle = low + (high - low) / 2;
        if holds(middle as i64) {
            high = middle;
        } else {
            low = middle + 1;
        }
    }
    low
}

/// Searches for the words that pass, which needs no thought about scales, rounding or NaN.
fn with_constant(op: CompareOp, input: Node, constant: &Value) -> Node {
    let form = input.shape.form.clone();
    let (input, factor, offset) = match input.kind {
        Kind::Call { mut inputs, kernel: Some(Kernel::Affine { factor: factor @ 1.., offset }), .. } => {
            (inputs.remove(0), factor, offset)
        }
        _ => (input, 1, 0),
    };
    let (bounds, value) = (input.shape.bounds, |word: i64| form.value(word * factor + offset));
    let equal_from = first_word(bounds, |word| value(word) >= *constant);
    let above_from = first_word(bounds, |word| value(word) > *constant);
    let (start, end) = match op {
        CompareOp::Eq | CompareOp::Ne => (equal_from, above_from),
        CompareOp::Lt => (i64::MIN.into(), equal_from),
        CompareOp::Le => (i64::MIN.into(), above_from),
        CompareOp::Gt => (above_from, i128::from(i64::MAX) + 1),
        CompareOp::Ge => (equal_from, i128::from(i64::MAX) + 1),
    };
    let passing = if start < end { Bounds::new(start as i64, (end - 1) as i64) } else { Bounds::EMPTY };
    Node::test(
        if op == CompareOp::Ne { Kernel::Outside(passing) } else { Kernel::Within(passing) },
        vec![input],
    )
}

pub(super) fn in_set(input: &Node, set: &ValueSet, workers: Workers) -> Result<Option<Node>> {
    let Shape { form, bounds, .. } = &input.shape;
    let kernel = if set.values.is_empty() {
        return Ok(None);
    } else if form.is_text() {
        Kernel::Text(Arc::new(TextKernel::member(&set.values)))
    } else if form.is_ordered() {
        let word = |value: &Value| match value {
            Value::Int(word) => Some(*word),
            _ => {
                let word = i64::try_from(first_word(*bounds, |word| form.value(word) >= *value)).ok()?;
                (form.value(word) == *value).then_some(word)
            }
        };
        let words: Vec<_> = set.values.iter().filter_map(word).collect();
        let bounds = Bounds::of(words.iter().copied());
        match is_dense(bounds, words.len()) {
            true => Kernel::InBitmap(KeySet::new(&words, bounds, workers)?),
            false => Kernel::InWords(Arc::new(words.into_iter().collect())),
        }
    } else {
        return Ok(None);
    };
    let test = Node::test(kernel, vec![input.clone()]);
    Ok(Some(match set.has_null {
        true => {
            let operands = vec![test, Node::constant(Value::Null, Type::Bool)];
            Node::new(Kind::Connect { decisive: true, operands }, Shape::boolean(true))
        }
        false => test,
    }))
}
