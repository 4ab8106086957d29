//! Chooses kernels for arithmetic and casts. Where bounds prove that a result fits, nothing is checked.

use twill_columnstore::Bounds;
use twill_types::datetime::MICROS_PER_DAY;
use twill_types::{Digits, Repr, Type};

use super::kernel::{Operator, Rounding};
use super::{Kernel, Kind, Node};
use crate::shape::{Form, MAX_MIXED_SCALE, SCALE_BITS, SCALE_MASK, Shape, affine_bounds, power_of_ten};

/// Days that are neither infinite nor near the limits of a date or a timestamp.
const ORDINARY_DAYS: Bounds = Bounds::new(-2_000_000, 100_000_000);

pub(super) enum Choice {
    Infallible(Node),
    /// The kernel may give up. The shape fits the results that raise no error.
    Fallible(Kernel, Shape),
}

pub(super) fn operator(name: &str) -> Option<Operator> {
    Some(match name {
        "+" => Operator::Add,
        "-" => Operator::Subtract,
        "*" => Operator::Multiply,
        "/" => Operator::Divide,
        "%" | "mod" => Operator::Remainder,
        _ => return None,
    })
}

/// The bounds of a sum, difference or product, if it cannot overflow.
pub(super) fn result_bounds(operator: Operator, a: Bounds, b: Bounds) -> Option<Bounds> {
    let apply = match operator {
        Operator::Add => i64::checked_add,
        Operator::Subtract => i64::checked_sub,
        Operator::Multiply => i64::checked_mul,
        Operator::Divide | Operator::Remainder => return None,
    };
    if a.is_empty() || b.is_empty() {
        return Some(Bounds::EMPTY);
    }
    Some(Bounds::of([apply(a.min, b.min)?, apply(a.min, b.max)?, apply(a.max, b.min)?, apply(a.max, b.max)?]))
}

impl Node {
    fn constant_word(&self) -> Option<i64> {
        if let Kind::Const(vector) = &self.kind {
            (!vector.is_null(0)).then(|| vector.words[0])
        } else {
            None
        }
    }

    fn affine(&self, factor: i64, offset: i64, form: Form) -> Option<Self> {
        let shape = Shape::new(form, affine_bounds(self.shape.bounds, factor, offset)?, self.shape.nullable);
        Some(match self.constant_word() {
            Some(_) => {
                Self::new(Kind::Const(crate::vector::Vector::new(vec![shape.bounds.min], None)), shape)
            }
            // Other nodes build their results by their form, so only a column may change it for free.
            None if (factor, offset) == (1, 0)
                && (shape.form == self.shape.form || self.as_column().is_some()) =>
            {
                Self { shape, ..self.clone() }
            }
            None => {
                Self::kernel(Kernel::Affine { factor, offset }, vec![self.clone()], shape.form, shape.bounds)
            }
        })
    }

    pub(super) fn divided(&self, divisor: i64, rounding: Rounding, form: Form) -> Self {
        let Bounds { min, max } = self.shape.bounds;
        let ends = [min, max].map(|word| rounding.divide(word, divisor));
        let bounds = if self.shape.bounds.is_empty() { Bounds::EMPTY } else { Bounds::of(ends) };
        Self::kernel(Kernel::Quotient { divisor, rounding }, vec![self.clone()], form, bounds)
    }

    fn rounded(&self, scale: u16, rounding: Rounding) -> Option<Self> {
        match self.shape.form {
            Form::Scaled(own) if own > scale => {
                Some(self.divided(power_of_ten(own - scale)?, rounding, Form::Scaled(scale)))
            }
            _ => self.rescaled(scale),
        }
    }

    /// Drops the scales that mixed decimals show, for a use that needs only their values.
    #[must_use]
    pub(super) fn unmixed(self) -> Self {
        let Form::Mixed(scale) = self.shape.form else { return self };
        let bounds = mantissa_bounds(self.shape.bounds);
        Self::kernel(Kernel::Mantissa, vec![self], Form::Scaled(scale), bounds)
    }

    /// An integer or scaled decimal as a mantissa at a scale that is no smaller than its own.
    pub(super) fn rescaled(&self, scale: u16) -> Option<Self> {
        let own = match self.shape.form {
            Form::Int => 0,
            Form::Scaled(own) => own,
            _ => return None,
        };
        self.affine(power_of_ten(scale.checked_sub(own)?)?, 0, Form::Scaled(scale))
    }
}

fn unchecked(operator: Operator, a: &Node, b: &Node, form: Form) -> Option<Node> {
    match (operator, a.constant_word(), b.constant_word()) {
        (Operator::Add, Some(word), _) => b.affine(1, word, form),
        (Operator::Add, _, Some(word)) => a.affine(1, word, form),
        (Operator::Subtract, Some(word), _) => b.affine(-1, word, form),
        (Operator::Subtract, _, Some(word)) => a.affine(1, word.checked_neg()?, form),
        (Operator::Multiply, Some(word), _) => b.affine(word, 0, form),
        (Operator::Multiply, _, Some(word)) => a.affine(word, 0, form),
        _ => {
            let bounds = result_bounds(operator, a.shape.bounds, b.shape.bounds)?;
            Some(Node::kernel(Kernel::Unchecked(operator), vec![a.clone(), b.clone()], form, bounds))
        }
    }
}

pub(super) fn binary(
    operator: Operator,
    [a, b]: [&Node; 2],
    types: [Type; 2],
    result: Type,
) -> Option<Choice> {
    let limits = Shape::of_type(result).bounds;
    let nullable = a.shape.nullable || b.shape.nullable;
    match (&a.shape.form, &b.shape.form) {
        (Form::Int, Form::Int) if types.iter().all(|ty| ty.is_integer()) && result.is_integer() => {
            if let Some(node) =
                unchecked(operator, a, b, Form::Int).filter(|node| limits.covers(node.shape.bounds))
            {
                return Some(Choice::Infallible(node));
            }
            let bounds = quotient_bounds(operator, a.shape.bounds, b.shape.bounds).intersection(limits);
            Some(Choice::Fallible(Kernel::Checked(operator, limits), Shape::new(Form::Int, bounds, nullable)))
        }
        (Form::Int, Form::Int) if types.contains(&Type::Date) => {
            let are_days = types.iter().chain([&result]).all(|ty| matches!(ty, Type::Date | Type::Int4));
            let node = unchecked(operator, a, b, Form::Int).filter(|_| are_days)?;
            [a, b, &node]
                .iter()
                .all(|node| ORDINARY_DAYS.covers(node.shape.bounds))
                .then_some(Choice::Infallible(node))
        }
        (&Form::Scaled(left), &Form::Scaled(right)) => match operator {
            Operator::Multiply if left + right < 256 => unchecked(operator, a, b, Form::Scaled(left + right)),
            Operator::Add | Operator::Subtract => {
                let scale = left.max(right);
                unchecked(operator, &a.rescaled(scale)?, &b.rescaled(scale)?, Form::Scaled(scale))
            }
            _ => None,
        }
        .map(Choice::Infallible),
        (Form::Scaled(_) | Form::Mixed(_), Form::Scaled(_) | Form::Mixed(_)) => {
            mixed(operator, a, b).map(Choice::Infallible)
        }
        (Form::Float, Form::Float) if operator != Operator::Remainder && result.repr() == Repr::Float => {
            let kernel = Kernel::Float { operator, is_single: result == Type::Float4 };
            Some(Choice::Fallible(kernel, Shape::new(Form::Float, Bounds::ALL, nullable)))
        }
        _ => None,
    }
}

fn mixed(operator: Operator, a: &Node, b: &Node) -> Option<Node> {
    let as_mixed = |node: &Node| {
        let (Form::Scaled(scale) | Form::Mixed(scale)) = node.shape.form else { return None };
        let shape = Shape::new(Form::Mixed(scale), node.shape.mixed_bounds(scale)?, node.shape.nullable);
        Some((node.clone().converted(&shape), scale, mantissa_bounds(shape.bounds)))
    };
    let ((a, a_scale, a_bounds), (b, b_scale, b_bounds)) = (as_mixed(a)?, as_mixed(b)?);
    let (scale, factors) = match (operator, a_scale.max(b_scale)) {
        (Operator::Multiply, _) => (a_scale + b_scale, [1, 1]),
        (_, scale) => (scale, [power_of_ten(scale - a_scale)?, power_of_ten(scale - b_scale)?]),
    };
    let mantissas = result_bounds(
        operator,
        affine_bounds(a_bounds, factors[0], 0)?,
        affine_bounds(b_bounds, factors[1], 0)?,
    )?;
    let bounds = affine_bounds(mantissas, 1 << SCALE_BITS, 0)?.union(affine_bounds(
        mantissas,
        1 << SCALE_BITS,
        SCALE_MASK,
    )?);
    (scale <= MAX_MIXED_SCALE)
        .then(|| Node::kernel(Kernel::Mixed { operator, factors }, vec![a, b], Form::Mixed(scale), bounds))
}

fn mantissa_bounds(mixed: Bounds) -> Bounds {
    if mixed.is_empty() { mixed } else { Bounds::new(mixed.min >> SCALE_BITS, mixed.max >> SCALE_BITS) }
}

/// Narrow bounds let `x % 10` or `x / 1000` group through an array.
fn quotient_bounds(operator: Operator, a: Bounds, b: Bounds) -> Bounds {
    match operator {
        _ if a.is_empty() || b.is_empty() => Bounds::ALL,
        Operator::Divide if b.min > 0 => {
            Bounds::of([a.min / b.min, a.min / b.max, a.max / b.min, a.max / b.max])
        }
        Operator::Remainder => {
            let greatest = b.magnitude().saturating_sub(1) as i64;
            Bounds::new(a.min.clamp(-greatest, 0), a.max.clamp(0, greatest))
        }
        _ => Bounds::ALL,
    }
}

/// Functions of exact numbers, other than the binary operators.
pub(super) fn function(name: &str, inputs: &[Node], result: Type) -> Option<Node> {
    let (input, others) = inputs.split_first()?;
    let Shape { form, bounds, .. } = &input.shape;
    let rounding = match (name, others) {
        _ if !form.is_ordered() => return None,
        ("greatest" | "least", [_, ..])
            if inputs.iter().all(|other| other.shape.form == *form && !other.shape.nullable) =>
        {
            let bounds = others.iter().fold(*bounds, |all, other| all.union(other.shape.bounds));
            let kernel = Kernel::Extreme { is_greatest: name == "greatest" };
            return Some(Node::kernel(kernel, inputs.to_vec(), form.clone(), bounds));
        }
        ("-" | "@" | "abs", []) if result.is_number() => {
            let negated = input
                .affine(-1, 0, form.clone())
                .filter(|node| Shape::of_type(result).bounds.covers(node.shape.bounds))?;
            let bounds = Bounds::new(0, bounds.magnitude() as i64);
            return Some(if name == "-" {
                negated
            } else {
                Node::kernel(Kernel::Absolute, inputs.to_vec(), form.clone(), bounds)
            });
        }
        ("round", _) => Rounding::Nearest,
        ("trunc", _) => Rounding::TowardsZero,
        ("floor", []) => Rounding::Down,
        ("ceil" | "ceiling", []) => Rounding::Up,
        _ => return None,
    };
    let scale = others.first().map_or(Some(0), |scale| scale.constant_word()?.try_into().ok())?;
    input.rounded(scale, rounding).filter(|_| result.repr() == Repr::Decimal)
}

pub(super) fn cast(input: &Node, from: Type, to: Type) -> Option<Node> {
    let to_float =
        |divisor| Node::kernel(Kernel::ToFloat { divisor }, vec![input.clone()], Form::Float, Bounds::ALL);
    let Shape { form, bounds, .. } = &input.shape;
    match (from, to) {
        _ if twill_functions::cast_is_noop(from, to) => Some(input.clone()),
        (Type::Date, Type::Timestamp(_)) if ORDINARY_DAYS.covers(*bounds) => {
            input.affine(MICROS_PER_DAY, 0, Form::Int)
        }
        _ if !from.is_number() || !form.is_ordered() => None,
        (_, Type::Int2 | Type::Int4 | Type::Int8) => {
            let node = match *form {
                Form::Scaled(scale) => input.divided(power_of_ten(scale)?, Rounding::Nearest, Form::Int),
                _ => input.clone(),
            };
            Shape::of_type(to).bounds.covers(node.shape.bounds).then_some(node)
        }
        (_, Type::NUMERIC) => input.rescaled(0),
        (_, Type::Numeric(Some(Digits { precision, scale }))) => {
            let node = input.rounded(scale.try_into().ok()?, Rounding::Nearest)?;
            power_of_ten(precision)
                .is_none_or(|limit| node.shape.bounds.magnitude() < limit as u64)
                .then_some(node)
        }
        (_, Type::Float8) => match *form {
            Form::Int => Some(to_float(1.0)),
            // Both numbers are exact as floats, so their quotient is rounded correctly.
            Form::Scaled(scale) if bounds.magnitude() < 1 << 53 => {
                Some(to_float(power_of_ten(scale)? as f64))
            }
            _ => None,
        },
        _ => None,
    }
}
