//! The scalar interpreter, which defines what every expression means.

use smallvec::SmallVec;
use twill_functions::{Context, Function};
use twill_types::{Error, Result, Value};

use crate::{Expr, ExprKind, Subquery};

/// The current value of every column of a statement, and its parameters.
#[derive(Clone, Debug, Default)]
pub struct Frame {
    pub columns: Vec<Value>,
    pub params: Vec<Value>,
}

/// Whether an operator's consumer wants more rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    More,
    Enough,
}

/// Takes an operator's rows, one call for each, from the frame.
pub type Sink<'a> = &'a mut dyn FnMut(&mut Frame) -> Result<Flow>;

pub trait Runtime {
    fn context(&self) -> Context<'_>;
    fn subquery(&self, subquery: &Subquery, frame: &mut Frame) -> Result<Value>;
}

/// Enough for expressions without subqueries.
impl Runtime for Context<'_> {
    fn context(&self) -> Context<'_> {
        *self
    }

    fn subquery(&self, _: &Subquery, _: &mut Frame) -> Result<Value> {
        Err(Error::internal("a subquery needs an executor"))
    }
}

impl Expr {
    /// The value of a constant, column or parameter, without a copy.
    #[inline]
    pub fn leaf<'a>(&'a self, frame: &'a Frame) -> Option<&'a Value> {
        match &self.kind {
            ExprKind::Column(id) => Some(&frame.columns[*id]),
            ExprKind::Const(value) => Some(value),
            ExprKind::Param(number) => Some(&frame.params[*number]),
            _ => None,
        }
    }

    #[inline]
    pub fn eval(&self, frame: &mut Frame, runtime: &dyn Runtime) -> Result<Value> {
        match self.leaf(frame) {
            Some(value) => Ok(value.clone()),
            None => self.compute(frame, runtime),
        }
    }

    /// Whether every condition is true.
    #[inline]
    pub fn all_hold(conditions: &[Self], frame: &mut Frame, runtime: &dyn Runtime) -> Result<bool> {
        for condition in conditions {
            if !condition.eval(frame, runtime)?.is_true() {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn compute(&self, frame: &mut Frame, runtime: &dyn Runtime) -> Result<Value> {
        Ok(match &self.kind {
            ExprKind::Const(_) | ExprKind::Column(_) | ExprKind::Param(_) => self.eval(frame, runtime)?,
            ExprKind::Compare(op, pair) => with_pair(pair, frame, runtime, |left, right| {
                if left.is_null() || right.is_null() {
                    Value::Null
                } else {
                    Value::Bool(op.holds(left.cmp(right)))
                }
            })?,
            ExprKind::Same(pair) => {
                with_pair(pair, frame, runtime, |left, right| Value::Bool(left == right))?
            }
            ExprKind::And(operands) => connect(operands, false, frame, runtime)?,
            ExprKind::Or(operands) => connect(operands, true, frame, runtime)?,
            ExprKind::Not(input) => match input.eval(frame, runtime)? {
                Value::Bool(value) => Value::Bool(!value),
                _ => Value::Null,
            },
            ExprKind::IsNull(input) => Value::Bool(input.eval(frame, runtime)?.is_null()),
            ExprKind::Case(parts) => {
                let (branches, otherwise) = parts.as_chunks();
                for [condition, result] in branches {
                    if condition.eval(frame, runtime)?.is_true() {
                        return result.eval(frame, runtime);
                    }
                }
                otherwise[0].eval(frame, runtime)?
            }
            ExprKind::Coalesce(operands) => {
                let mut values = operands.iter().map(|operand| operand.eval(frame, runtime));
                values.find(|value| !matches!(value, Ok(Value::Null))).unwrap_or(Ok(Value::Null))?
            }
            ExprKind::InSet(input, set) => set.test(&input.eval(frame, runtime)?),
            ExprKind::Checked(input, rules) => {
                let value = input.eval(frame, runtime)?;
                rules.enforce(&value, runtime).map(|()| value)?
            }
            ExprKind::Cast { input, explicit } => {
                let value = input.eval(frame, runtime)?;
                twill_functions::cast(value, input.ty, self.ty, *explicit, runtime.context().environment)?
            }
            ExprKind::Call(function, arguments) => match arguments.as_slice() {
                [only] => call(function, &[only.eval(frame, runtime)?], runtime)?,
                [left, right] => {
                    call(function, &[left.eval(frame, runtime)?, right.eval(frame, runtime)?], runtime)?
                }
                _ => {
                    let values = arguments.iter().map(|argument| argument.eval(frame, runtime));
                    call(function, &values.collect::<Result<SmallVec<[Value; 4]>>>()?, runtime)?
                }
            },
            ExprKind::Subquery(subquery) => runtime.subquery(subquery, frame)?,
        })
    }
}

#[inline]
fn call(function: &Function, arguments: &[Value], runtime: &dyn Runtime) -> Result<Value> {
    if function.strict && arguments.iter().any(Value::is_null) {
        return Ok(Value::Null);
    }
    (function.body)(arguments, runtime.context())
}

#[inline]
fn with_pair(
    [left, right]: &[Expr; 2],
    frame: &mut Frame,
    runtime: &dyn Runtime,
    combine: impl FnOnce(&Value, &Value) -> Value,
) -> Result<Value> {
    if let (Some(left), Some(right)) = (left.leaf(frame), right.leaf(frame)) {
        return Ok(combine(left, right));
    }
    Ok(combine(&left.eval(frame, runtime)?, &right.eval(frame, runtime)?))
}

/// AND and OR: the first operand that equals `decisive` settles the result.
fn connect(operands: &[Expr], decisive: bool, frame: &mut Frame, runtime: &dyn Runtime) -> Result<Value> {
    let mut result = Value::Bool(!decisive);
    for operand in operands {
        match operand.eval(frame, runtime)? {
            Value::Bool(value) if value == decisive => return Ok(Value::Bool(decisive)),
            Value::Null => result = Value::Null,
            _ => {}
        }
    }
    Ok(result)
}
