//! Folds constants and puts expressions in a normal form: NOT pushed inwards, AND and OR flat, and
//! constants on the right of comparisons.
//!
//! As in PostgreSQL, an error in a constant expression is raised even if no row would reach it, unless
//! constants alone rule its branch out: `CASE WHEN false THEN 1 / 0 END` is fine.

use std::sync::Arc;

use twill_functions::{Context, Environment, Volatility};
use twill_plan::{CompareOp, Expr, ExprKind, Frame, Op, Plan, ValueSet};
use twill_types::datetime::MICROS_PER_DAY;
use twill_types::{Result, Type, Value};

use crate::columns::retyped;

pub(crate) struct Simplifier<'a> {
    pub environment: &'a Environment,
    /// Given for a plan that is run once. Parameters and stable functions then fold too.
    pub params: Option<&'a [Value]>,
}

impl Simplifier<'_> {
    pub fn plan(&self, plan: &mut Plan) -> Result<()> {
        for input in plan.inputs_mut() {
            self.plan(input)?;
        }
        for expr in plan.exprs_mut() {
            self.expr(expr)?;
        }
        match &mut plan.op {
            Op::Filter { conditions, .. } => normalize_conditions(conditions),
            Op::Join(join) => normalize_conditions(&mut join.conditions),
            _ => {}
        }
        Ok(())
    }

    pub fn expr(&self, expr: &mut Expr) -> Result<()> {
        let ty = expr.ty;
        *expr = match expr.take().kind {
            ExprKind::Param(number) => match self.params {
                Some(params) => Expr::constant(params[number].clone(), ty),
                None => Expr::new(ExprKind::Param(number), ty),
            },
            ExprKind::And(operands) => self.connective(operands, false)?,
            ExprKind::Or(operands) => self.connective(operands, true)?,
            ExprKind::Case(parts) => self.case(parts, ty)?,
            ExprKind::Coalesce(operands) => self.coalesce(operands, ty)?,
            kind => {
                let mut expr = Expr::new(kind, ty);
                for child in expr.children_mut() {
                    self.expr(child)?;
                }
                self.operator(expr)?
            }
        };
        Ok(())
    }

    /// Simplifies a node whose operands are done.
    fn operator(&self, mut expr: Expr) -> Result<Expr> {
        let strict = match &mut expr.kind {
            ExprKind::Const(_) | ExprKind::Column(_) => return Ok(expr),
            ExprKind::Subquery(subquery) => return self.plan(&mut subquery.plan).map(|()| expr),
            ExprKind::Call(function, operands) if function.signature.name == "COLLATE" => {
                return Ok(operands[0].take());
            }
            ExprKind::Call(function, _) => function.strict,
            ExprKind::Compare(..) => true,
            _ => false,
        };
        if strict && expr.children().iter().any(|child| child.as_constant().is_some_and(Value::is_null)) {
            return Ok(Expr::null(expr.ty));
        }
        let foldable = if self.params.is_some() { Volatility::Stable } else { Volatility::Immutable };
        if expr.own_volatility() <= foldable
            && expr.children().iter().all(|child| child.as_constant().is_some())
        {
            let value = expr.eval(&mut Frame::default(), &Context::without_host(self.environment))?;
            return Ok(Expr::constant(value, expr.ty));
        }
        if let Some((input, array)) = crate::columns::equals_any(&expr) {
            match &array.kind {
                ExprKind::Const(Value::List(list)) if !list.items.is_empty() => {
                    let set = Arc::new(ValueSet::new(list.items.clone()));
                    return Ok(Expr::new(ExprKind::InSet(Box::new(input.clone()), set), Type::Bool));
                }
                ExprKind::Const(Value::List(_)) => return Ok(Expr::boolean(false)),
                _ => {}
            }
        }
        Ok(match expr.kind {
            ExprKind::Checked(input, rules) if rules.is_empty() => *input,
            ExprKind::Not(input) => negate(*input),
            ExprKind::Compare(op, pair) => comparison(op, *pair),
            ExprKind::Cast { input, .. } if twill_functions::cast_is_noop(input.ty, expr.ty) => {
                retyped(*input, expr.ty)
            }
            _ => expr,
        })
    }

    fn connective(&self, operands: Vec<Expr>, is_or: bool) -> Result<Expr> {
        let (mut kept, mut has_null) = (Vec::new(), false);
        for mut operand in operands {
            self.expr(&mut operand)?;
            match operand.kind {
                ExprKind::Const(Value::Bool(value)) if value == is_or => return Ok(operand),
                ExprKind::Const(value) => has_null |= value.is_null(),
                ExprKind::Or(nested) if is_or => kept.extend(nested),
                ExprKind::And(nested) if !is_or => kept.extend(nested),
                _ => kept.push(operand),
            }
        }
        kept.extend(has_null.then(|| Expr::null(Type::Bool)));
        Ok(if is_or { equalities_to_set(kept) } else { Expr::and(kept) })
    }

    fn case(&self, parts: Vec<Expr>, ty: Type) -> Result<Expr> {
        let mut kept = Vec::new();
        let mut parts = parts.into_iter();
        while let Some(mut first) = parts.next() {
            self.expr(&mut first)?;
            let Some(mut result) = parts.next() else {
                kept.push(first);
                break;
            };
            if first.as_constant().is_some_and(|condition| !condition.is_true()) {
                continue;
            }
            self.expr(&mut result)?;
            if first.as_constant().is_some() {
                kept.push(result);
                break;
            }
            kept.extend([first, result]);
        }
        Ok(if kept.len() == 1 { retyped(kept.remove(0), ty) } else { Expr::new(ExprKind::Case(kept), ty) })
    }

    fn coalesce(&self, operands: Vec<Expr>, ty: Type) -> Result<Expr> {
        let mut kept = Vec::new();
        for mut operand in operands {
            self.expr(&mut operand)?;
            match operand.as_constant() {
                Some(Value::Null) => {}
                Some(_) => {
                    kept.push(operand);
                    break;
                }
                None => kept.push(operand),
            }
        }
        Ok(match kept.len() {
            0 => Expr::null(ty),
            1 => retyped(kept.remove(0), ty),
            _ => Expr::new(ExprKind::Coalesce(kept), ty),
        })
    }
}

fn negate(expr: Expr) -> Expr {
    match expr.kind {
        ExprKind::Const(Value::Bool(value)) => Expr::boolean(!value),
        ExprKind::Const(_) => expr,
        ExprKind::Not(input) => *input,
        ExprKind::Compare(op, pair) => Expr::new(ExprKind::Compare(op.negated(), pair), Type::Bool),
        ExprKind::And(operands) => Expr::or(operands.into_iter().map(negate).collect()),
        ExprKind::Or(operands) => Expr::and(operands.into_iter().map(negate).collect()),
        _ => expr.negated(),
    }
}

/// Compares a date as a date, so that indexes and block bounds apply to `day < '2020-01-01' + interval`.
///
/// Only a midnight converts: `day = timestamp '2020-01-01 12:00'` is never true.
fn comparison(op: CompareOp, [left, right]: [Expr; 2]) -> Expr {
    if left.as_constant().is_some() && right.as_constant().is_none() {
        return comparison(op.flipped(), [right, left]);
    }
    match (left.kind, &right.kind) {
        (ExprKind::Cast { input, .. }, ExprKind::Const(Value::Int(micros)))
            if input.ty == Type::Date && left.ty == Type::TIMESTAMP && micros % MICROS_PER_DAY == 0 =>
        {
            Expr::compare(op, *input, Expr::constant(Value::Int(micros / MICROS_PER_DAY), Type::Date))
        }
        (kind, _) => Expr::compare(op, Expr::new(kind, left.ty), right),
    }
}

/// `x = 1 OR x = 2` is `x IN (1, 2)`. It is not when `x` is `random()`, which is drawn twice.
fn equalities_to_set(operands: Vec<Expr>) -> Expr {
    fn members(operand: &Expr) -> Option<(&Expr, &[Value])> {
        match &operand.kind {
            ExprKind::Compare(CompareOp::Eq, pair) => {
                Some((&pair[0], std::slice::from_ref(pair[1].as_constant()?)))
            }
            ExprKind::InSet(input, set) if !set.has_null => Some((input, &set.values)),
            _ => None,
        }
    }
    let lists: Option<Vec<_>> = operands.iter().map(members).collect();
    match lists.as_deref() {
        Some(lists @ [(input, _), _, ..])
            if lists.iter().all(|(other, _)| other == input) && !input.is_volatile() =>
        {
            let set = ValueSet::new(lists.iter().flat_map(|(_, values)| values.iter().cloned()).collect());
            Expr::new(ExprKind::InSet(Box::new(Expr::clone(input)), Arc::new(set)), Type::Bool)
        }
        _ => Expr::or(operands),
    }
}

fn normalize_conditions(conditions: &mut Vec<Expr>) {
    *conditions = conjuncts(Expr::and(std::mem::take(conditions)));
}

/// Splits a condition at AND. As only truth matters here, NULL counts as false.
fn conjuncts(condition: Expr) -> Vec<Expr> {
    match condition.kind {
        ExprKind::Const(Value::Bool(true)) => Vec::new(),
        ExprKind::Const(_) => vec![Expr::boolean(false)],
        ExprKind::And(operands) => {
            let all: Vec<_> = operands.into_iter().flat_map(conjuncts).collect();
            if is_false(&all) { vec![Expr::boolean(false)] } else { all }
        }
        ExprKind::Or(operands) => factor_disjunction(operands),
        _ => vec![condition],
    }
}

pub(super) fn is_false(conditions: &[Expr]) -> bool {
    conditions.iter().any(|condition| condition.as_constant().is_some_and(|value| !value.is_true()))
}

/// `(a AND b) OR (a AND c)` is `a AND (b OR c)`, which exposes a join key that every arm repeats.
fn factor_disjunction(operands: Vec<Expr>) -> Vec<Expr> {
    const MAX_ARM_CONDITIONS: usize = 100;
    let mut arms: Vec<_> = operands.into_iter().map(conjuncts).filter(|arm| !is_false(arm)).collect();
    let Some((first, others)) = arms.split_first() else { return vec![Expr::boolean(false)] };
    if others.is_empty() {
        return arms.remove(0);
    }
    let is_shared =
        |condition: &&Expr| others.iter().all(|arm| arm.contains(condition)) && !condition.is_volatile();
    let mut common: Vec<_> = first.iter().take(MAX_ARM_CONDITIONS).filter(is_shared).cloned().collect();
    arms.iter_mut().for_each(|arm| arm.retain(|condition| !common.contains(condition)));
    if !arms.iter().any(Vec::is_empty) {
        common.push(Expr::or(arms.into_iter().map(Expr::and).collect()));
    }
    common
}
