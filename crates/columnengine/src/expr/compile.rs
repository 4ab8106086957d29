//! Turns an expression into nodes: a table if its columns have few values and would
//! otherwise be slow, else a kernel, else the scalar interpreter on each row.

use std::sync::Arc;

use twill_plan::{ColumnId, Expr, ExprKind, Frame};
use twill_types::{Error, Repr, Result, Type};

use super::arithmetic::{self, Choice};
use super::bind::{self, RowSet};
use super::{Kind, Node, compare, table, text};
use crate::RowEngine;
use crate::key::KeyCodec;
use crate::shape::{Shape, Shapes};
use crate::workers::Workers;

/// A table this small is always worth making, and one larger than the limit never is.
const SMALL_TABLE: u128 = 64;
const MAX_TABLE: u128 = 1 << 16;
const MAX_TABLE_COLUMNS: usize = 4;

pub struct Compiler<'a> {
    pub host: &'a dyn RowEngine,
    pub frame: &'a mut Frame,
    pub workers: Workers<'a>,
    pub shapes: &'a Shapes,
    /// About how many rows the expression will see.
    pub rows: f64,
}

impl Compiler<'_> {
    pub fn compile(&mut self, expr: &Expr) -> Result<Node> {
        let bound = bind::bind(expr, self.host, self.frame);
        self.node(&bound.expr, &bound.errors)
    }

    pub fn compile_all<'e>(&mut self, exprs: impl IntoIterator<Item = &'e Expr>) -> Result<Vec<Node>> {
        exprs.into_iter().map(|expr| self.compile(expr)).collect()
    }

    fn column(&self, id: ColumnId) -> Result<Node> {
        let shape =
            self.shapes.get(&id).ok_or_else(|| Error::internal(format!("no operator gives column {id}")))?;
        Ok(Node::column(id, shape))
    }

    fn node(&mut self, expr: &Expr, errors: &[Error]) -> Result<Node> {
        match &expr.kind {
            ExprKind::Const(value) => return Ok(Node::constant(value.clone(), expr.ty)),
            ExprKind::Column(id) => return self.column(*id),
            ExprKind::Param(number) => {
                return Ok(Node::new(Kind::Fail(errors[*number].clone()), Shape::null(expr.ty)));
            }
            _ => {}
        }
        if let Some(inputs) = self.table_inputs(expr)?
            && let Some(node) = table::tabulate(expr, inputs, self.workers)
        {
            return Ok(node);
        }
        let mut inputs =
            expr.children().iter().map(|child| self.node(child, errors)).collect::<Result<Vec<_>>>()?;
        if let Some(node) = table::tabulate_by_period(expr, &inputs, self.most_table_entries(), self.workers)
        {
            return Ok(node);
        }
        let truth = Shape::boolean(inputs.iter().any(|input| input.shape.nullable));
        let choice = match &expr.kind {
            ExprKind::Compare(op, _) => return Ok(compare::compare(*op, inputs.remove(0), inputs.remove(0))),
            ExprKind::And(_) | ExprKind::Or(_) => {
                let decisive = matches!(expr.kind, ExprKind::Or(_));
                return Ok(Node::new(Kind::Connect { decisive, operands: inputs }, truth));
            }
            ExprKind::Not(_) => return Ok(inputs.remove(0).negated()),
            ExprKind::IsNull(_) => {
                return Ok(Node::new(Kind::IsNull(Box::new(inputs.remove(0))), Shape::boolean(false)));
            }
            ExprKind::Case(_) => {
                let last = inputs.len() - 1;
                let (parts, shape) =
                    with_common_shape(inputs, expr.ty, |place| place % 2 == 1 || place == last);
                return Ok(Node::new(Kind::Case(parts), shape));
            }
            ExprKind::Coalesce(_) => {
                let nullable = inputs.iter().all(|input| input.shape.nullable);
                let (operands, shape) = with_common_shape(inputs, expr.ty, |_| true);
                return Ok(Node::new(Kind::Coalesce(operands), Shape { nullable, ..shape }));
            }
            ExprKind::Subquery(subquery) => {
                let kind = match bind::rows_of(subquery, self.host, self.frame) {
                    Ok(rows) => Kind::Member(inputs, Arc::new(RowSet::new(rows))),
                    Err(error) => Kind::Fail(error),
                };
                return Ok(Node::new(kind, Shape::boolean(true)));
            }
            ExprKind::InSet(_, set) => {
                compare::in_set(&inputs[0], set, self.workers)?.map(Choice::Infallible)
            }
            ExprKind::Cast { input, .. } => {
                arithmetic::cast(&inputs[0], input.ty, expr.ty).map(Choice::Infallible)
            }
            ExprKind::Call(function, arguments) => call(function.signature.name, arguments, &inputs, expr.ty),
            _ => None,
        };
        let (kernel, shape) = match choice {
            Some(Choice::Infallible(node)) => return Ok(node),
            Some(Choice::Fallible(kernel, shape)) => (Some(kernel), shape),
            None => (None, Shape::of_type(expr.ty)),
        };
        Ok(Node::new(Kind::Call { inputs, kernel, scalar: Some(scalar_form(expr)) }, shape))
    }

    fn most_table_entries(&self) -> u128 {
        (self.rows as u128 / 2).clamp(SMALL_TABLE, MAX_TABLE)
    }

    /// The columns that the expression depends on, if a table over them would pay.
    fn table_inputs(&self, expr: &Expr) -> Result<Option<Vec<Node>>> {
        let mut ids = Vec::new();
        let most_columns = if lacks_kernel(expr) { MAX_TABLE_COLUMNS } else { 1 };
        let has_other_inputs = expr.any(&mut |expr| {
            ids.extend(expr.as_column().filter(|id| !ids.contains(id)));
            ids.len() > most_columns || matches!(expr.kind, ExprKind::Param(_) | ExprKind::Subquery(_))
        });
        if has_other_inputs {
            return Ok(None);
        }
        let inputs = ids.into_iter().map(|id| self.column(id)).collect::<Result<Vec<_>>>()?;
        let size = KeyCodec::new(inputs.iter().map(|input| input.shape.clone())).size;
        let is_slow = match &inputs[..] {
            [] => false,
            [only] if only.shape.form.is_text() => !tests_one_code(expr),
            _ => expr.any(&mut lacks_kernel),
        };
        Ok((is_slow && size.is_some_and(|size| u128::from(size) <= self.most_table_entries()))
            .then_some(inputs))
    }
}

fn tests_one_code(expr: &Expr) -> bool {
    use twill_plan::CompareOp::{Eq, Ne};
    matches!(expr.kind, ExprKind::Compare(Eq | Ne, _) | ExprKind::IsNull(_))
        && expr.children().iter().all(|child| child.children().is_empty())
}

/// A guess, which decides only between two ways to the same result.
fn lacks_kernel(expr: &Expr) -> bool {
    match &expr.kind {
        ExprKind::Call(function, arguments) => {
            !matches!(function.signature.name, "+" | "-" | "*")
                || arguments.iter().any(|argument| argument.ty.base() == Type::INTERVAL)
        }
        ExprKind::Cast { input, .. } => {
            let widens = input.ty.is_integer() || expr.ty == Type::NUMERIC || expr.ty == Type::Float8;
            !(widens && expr.ty.is_number() || (input.ty, expr.ty.base()) == (Type::Date, Type::TIMESTAMP))
        }
        _ => matches!(expr.kind, ExprKind::Same(_) | ExprKind::Checked(..)),
    }
}

fn call(name: &str, arguments: &[Expr], inputs: &[Node], result: Type) -> Option<Choice> {
    match (arithmetic::operator(name), inputs) {
        (Some(operator), [a, b]) => {
            arithmetic::binary(operator, [a, b], [arguments[0].ty, arguments[1].ty], result)
        }
        _ if arguments.first()?.ty.repr() == Repr::Text => text::call(name, &inputs[0], &arguments[1..]),
        _ => arithmetic::function(name, inputs, result).map(Choice::Infallible),
    }
}

/// The expression's top node, with a column in place of each operand.
fn scalar_form(expr: &Expr) -> Expr {
    let mut scalar = expr.clone();
    for (place, child) in scalar.children_mut().iter_mut().enumerate() {
        *child = Expr::column(place, child.ty);
    }
    scalar
}

fn with_common_shape(nodes: Vec<Node>, ty: Type, is_result: impl Fn(usize) -> bool) -> (Vec<Node>, Shape) {
    let results = nodes.iter().enumerate().filter(|(place, _)| is_result(*place));
    let shape =
        results.fold(Shape { nullable: false, ..Shape::null(ty) }, |all, (_, node)| all.union(&node.shape));
    let convert = |(place, node): (usize, Node)| if is_result(place) { node.converted(&shape) } else { node };
    (nodes.into_iter().enumerate().map(convert).collect(), shape)
}
