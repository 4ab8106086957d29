//! Expressions compiled for vectors of known shapes.
//!
//! The scalar interpreter defines every result. A kernel is a faster way to the same result, and gives
//! up on a batch that might raise an error, so that errors come from one place. A part that can fail or
//! is costly is evaluated only for the rows that reach it.

mod arithmetic;
mod bind;
mod compare;
mod compile;
mod kernel;
mod table;
mod text;

use std::rc::Rc;

use twill_plan::{ColumnId, Expr, ExprKind, Frame};
use twill_types::{Error, Result, Type, Value};

use crate::batch::Batch;
use crate::shape::{Form, Shape};
use crate::simd;
use crate::vector::{Vector, any_null};
use crate::workers::Workers;
pub use compare::comparable;
pub use compile::Compiler;
pub use kernel::Kernel;

#[derive(Clone)]
pub struct Node {
    pub kind: Kind,
    pub shape: Shape,
    /// It cannot fail, and takes a few instructions for each row.
    is_cheap: bool,
}

#[derive(Clone)]
pub enum Kind {
    Column(ColumnId),
    /// One value.
    Const(Vector),
    /// A constant that could not be computed.
    Fail(Error),
    Recast(Box<Node>),
    Lookup(Box<Node>, std::sync::Arc<table::Table>),
    IsNull(Box<Node>),
    /// AND or OR: the first operand that equals `decisive` settles the result.
    Connect {
        decisive: bool,
        operands: Vec<Node>,
    },
    Case(Vec<Node>),
    Coalesce(Vec<Node>),
    /// It has a kernel, a scalar form in which column `n` is input `n`, or both. A kernel's result is
    /// NULL where any input is.
    Call {
        inputs: Vec<Node>,
        kernel: Option<Kernel>,
        scalar: Option<Expr>,
    },
    Member(Vec<Node>, std::sync::Arc<bind::RowSet>),
}

impl Node {
    fn new(kind: Kind, shape: Shape) -> Self {
        let all_cheap = |nodes: &[Self]| nodes.iter().all(|node| node.is_cheap);
        let is_cheap = match &kind {
            Kind::Column(_) | Kind::Const(_) => true,
            Kind::Fail(_) | Kind::Recast(_) | Kind::Member(..) => false,
            Kind::Lookup(input, table) => input.is_cheap && !table.can_fail(),
            Kind::IsNull(input) => input.is_cheap,
            Kind::Connect { operands: nodes, .. } | Kind::Case(nodes) | Kind::Coalesce(nodes) => {
                all_cheap(nodes)
            }
            Kind::Call { inputs, kernel, scalar } => {
                scalar.is_none() && kernel.as_ref().is_some_and(Kernel::is_cheap) && all_cheap(inputs)
            }
        };
        Self { kind, shape, is_cheap }
    }

    pub fn column(id: ColumnId, shape: &Shape) -> Self {
        Self::new(Kind::Column(id), shape.clone())
    }

    fn constant(value: Value, ty: Type) -> Self {
        let (vector, shape) = Vector::of_values(vec![value], ty);
        Self::new(Kind::Const(vector), shape)
    }

    /// A kernel that cannot fail on these inputs.
    fn kernel(kernel: Kernel, inputs: Vec<Self>, form: Form, bounds: twill_columnstore::Bounds) -> Self {
        let shape = Shape::new(form, bounds, inputs.iter().any(|input| input.shape.nullable));
        Self::new(Kind::Call { inputs, kernel: Some(kernel), scalar: None }, shape)
    }

    fn test(kernel: Kernel, inputs: Vec<Self>) -> Self {
        Self::kernel(kernel, inputs, Form::Bool, Shape::boolean(false).bounds)
    }

    pub fn as_column(&self) -> Option<ColumnId> {
        if let Kind::Column(id) = self.kind { Some(id) } else { None }
    }

    /// The same values in a shape that fits them all.
    #[must_use]
    pub fn converted(self, to: &Shape) -> Self {
        let (from, shape) = (&self.shape.form, Shape { nullable: self.shape.nullable, ..to.clone() });
        match (&self.kind, &to.form) {
            _ if *from == to.form => self,
            (Kind::Const(vector), _) => Self::new(Kind::Const(vector.clone().recast(from, &to.form)), shape),
            (_, Form::Mixed(scale))
                if !self.shape.bounds.is_empty()
                    && let Some((factor, offset)) = self.shape.mixing(*scale) =>
            {
                Self::kernel(Kernel::Affine { factor, offset }, vec![self], shape.form, shape.bounds)
            }
            (_, Form::Codes(_)) if matches!(from, Form::Codes(_)) => table::recode(self, shape),
            _ => Self::new(Kind::Recast(Box::new(self)), shape),
        }
    }

    pub fn eval(&self, batch: &Batch, workers: Workers) -> Result<Rc<Vector>> {
        let eval_all =
            |nodes: &[Self]| nodes.iter().map(|node| node.eval(batch, workers)).collect::<Result<Vec<_>>>();
        Ok(Rc::new(match &self.kind {
            Kind::Column(id) => return Ok(batch.column(*id)),
            Kind::Const(vector) => vector.repeated(batch.len),
            Kind::Fail(error) => return Err(error.clone()),
            Kind::Recast(input) => {
                Rc::unwrap_or_clone(input.eval(batch, workers)?).recast(&input.shape.form, &self.shape.form)
            }
            Kind::Lookup(input, table) => table.look_up(&*input.eval(batch, workers)?)?,
            Kind::IsNull(input) => match &input.eval(batch, workers)?.nulls {
                Some(nulls) => Vector::new(simd::map(nulls, i64::from), None),
                None => Vector::new(vec![0; batch.len], None),
            },
            Kind::Connect { decisive, operands } => connect(*decisive, operands, batch, workers)?,
            Kind::Case(parts) if self.is_cheap && !self.shape.form.is_pooled() => blend(&eval_all(parts)?),
            Kind::Case(parts) => case(parts, batch, workers)?,
            Kind::Coalesce(operands) => coalesce(operands, batch, workers)?,
            Kind::Call { inputs, kernel, scalar } => {
                let vectors = eval_all(inputs)?;
                let nulls = any_null(vectors.iter().map(|vector| &**vector));
                match (kernel.as_ref().and_then(|kernel| kernel.run(inputs, &vectors, nulls)), scalar) {
                    (Some(result), _) => result,
                    (None, Some(scalar)) => self.row_by_row(inputs, &vectors, batch.len, |frame| {
                        workers.interrupt.check()?;
                        match scalar.kind {
                            ExprKind::Call(function, _) if !frame.columns.iter().any(Value::is_null) => {
                                (function.body)(&frame.columns, workers.context())
                            }
                            _ => scalar.eval(frame, &workers.context()),
                        }
                    })?,
                    (None, None) => unreachable!("a kernel that can give up has a scalar form"),
                }
            }
            Kind::Member(inputs, set) => {
                self.row_by_row(inputs, &eval_all(inputs)?, batch.len, |frame| Ok(set.test(&frame.columns)))?
            }
        }))
    }

    fn row_by_row(
        &self,
        inputs: &[Self],
        vectors: &[Rc<Vector>],
        len: usize,
        compute: impl Fn(&mut Frame) -> Result<Value>,
    ) -> Result<Vector> {
        let mut frame = Frame { columns: vec![Value::Null; inputs.len()], params: Vec::new() };
        let mut results = Vec::with_capacity(len);
        for row in 0..len {
            for ((slot, input), vector) in frame.columns.iter_mut().zip(inputs).zip(vectors) {
                *slot = vector.value(&input.shape.form, row);
            }
            results.push(compute(&mut frame)?);
        }
        Ok(Vector::from_values(results, &self.shape.form))
    }

    /// The rows for which it is true.
    pub fn select(&self, batch: &Batch, workers: Workers) -> Result<Vec<u32>> {
        let result = self.eval(batch, workers)?;
        let (mut mask, mut rows) = (simd::full_mask(batch.len), Vec::new());
        simd::keep(&result.words, &mut mask, |word| word != 0);
        if let Some(nulls) = &result.nulls {
            simd::keep(nulls, &mut mask, |is_null| !is_null);
        }
        simd::push_rows(&mask, 0, &mut rows);
        Ok(rows)
    }
}

/// The rows that meet every condition, each tested only on those that met the ones before it.
pub fn select_all(conditions: &[Node], batch: &Batch, workers: Workers) -> Result<Vec<u32>> {
    let Some((first, others)) = conditions.split_first() else { return Ok((0..batch.len as u32).collect()) };
    let mut rows = first.select(batch, workers)?;
    for condition in others {
        if !rows.is_empty() {
            rows = simd::gather(&rows, &condition.select(&batch.narrow(&rows), workers)?);
        }
    }
    Ok(rows)
}

/// Each row's state is 0 while undecided, 1 once an operand was NULL, and 2 once one was decisive.
fn connect(decisive: bool, operands: &[Node], batch: &Batch, workers: Workers) -> Result<Vector> {
    let wanted = i64::from(decisive);
    let states_of = |vector: &Vector| match &vector.nulls {
        None => simd::map(&vector.words, move |word| 2 * u8::from(word == wanted)),
        Some(nulls) => {
            simd::zip(
                &vector.words,
                nulls,
                move |word, is_null| if is_null { 1 } else { 2 * u8::from(word == wanted) },
            )
        }
    };
    let mut states = vec![0; batch.len];
    for operand in operands {
        let open = simd::fold(&states, &states, 0u32, |open, state, _| open + u32::from(state < 2)) as usize;
        if open == 0 {
            break;
        } else if open == batch.len || (operand.is_cheap && open > batch.len / 4) {
            simd::update(&mut states, &states_of(&*operand.eval(batch, workers)?), Ord::max);
        } else {
            let rows = simd::rows_where(&states, |state| state < 2);
            for (&row, state) in rows.iter().zip(states_of(&*operand.eval(&batch.narrow(&rows), workers)?)) {
                states[row as usize] = state.max(states[row as usize]);
            }
        }
    }
    let nulls = states.contains(&1).then(|| simd::map(&states, |state| state == 1));
    Ok(Vector::new(simd::map(&states, move |state| i64::from((state == 2) == decisive)), nulls))
}

/// A CASE whose parts have all been evaluated for every row.
fn blend(parts: &[Rc<Vector>]) -> Vector {
    let (branches, otherwise) = parts.as_chunks();
    let mut result = Vector::clone(&otherwise[0]);
    for [condition, chosen] in branches.iter().rev() {
        let mut takes = simd::map(&condition.words, i64::wrapping_neg);
        if let Some(nulls) = &condition.nulls {
            simd::update(&mut takes, nulls, |take, is_null| if is_null { 0 } else { take });
        }
        simd::update(&mut result.words, &takes, |word, take| word & !take);
        simd::update(
            &mut result.words,
            &simd::zip(&chosen.words, &takes, |word, take| word & take),
            |a, b| a | b,
        );
        if let Some(nulls) = &mut result.nulls {
            simd::update(nulls, &takes, |is_null, take| is_null & (take == 0));
        }
        if let Some(theirs) = &chosen.nulls {
            let taken = simd::zip(theirs, &takes, |is_null, take| is_null & (take != 0));
            simd::update(result.nulls.get_or_insert_with(|| vec![false; takes.len()]), &taken, |a, b| a | b);
        }
    }
    result
}

/// Collects a result that is computed for a few of the rows at a time.
struct Assembly {
    /// The rows that have no result yet.
    open: Vec<u32>,
    results: Vector,
    places: Vec<u32>,
}

impl Assembly {
    fn new(len: usize) -> Self {
        Self { open: (0..len as u32).collect(), results: Vector::default(), places: vec![0; len] }
    }

    /// Settles the open rows at these places.
    fn settle(&mut self, chosen: &[u32], results: &Vector) {
        for (&open_place, place) in chosen.iter().zip(self.results.len() as u32..) {
            let row = std::mem::replace(&mut self.open[open_place as usize], u32::MAX);
            self.places[row as usize] = place;
        }
        self.results.append(results);
        self.open = simd::gather(&self.open, &simd::rows_where(&self.open, |row| row != u32::MAX));
    }

    fn finish(mut self, last: &Node, batch: &Batch, workers: Workers) -> Result<Vector> {
        if !self.open.is_empty() {
            let results = last.eval(&batch.narrow(&self.open), workers)?;
            self.settle(&(0..results.len() as u32).collect::<Vec<_>>(), &results);
        }
        Ok(self.results.gather(&self.places))
    }
}

fn case(parts: &[Node], batch: &Batch, workers: Workers) -> Result<Vector> {
    let ((branches, otherwise), mut assembly) = (parts.as_chunks(), Assembly::new(batch.len));
    for [condition, result] in branches {
        let open = batch.narrow(&assembly.open);
        if open.len == 0 {
            break;
        }
        let chosen = condition.select(&open, workers)?;
        if !chosen.is_empty() {
            let results = result.eval(&open.narrow(&chosen), workers)?;
            assembly.settle(&chosen, &results);
        }
    }
    assembly.finish(&otherwise[0], batch, workers)
}

fn coalesce(operands: &[Node], batch: &Batch, workers: Workers) -> Result<Vector> {
    let (last, others) = operands.split_last().expect("COALESCE has an operand");
    let mut assembly = Assembly::new(batch.len);
    for operand in others {
        let results = operand.eval(&batch.narrow(&assembly.open), workers)?;
        let Some(nulls) = results.nulls.as_ref().filter(|nulls| simd::any(nulls)) else {
            assembly.settle(&(0..results.len() as u32).collect::<Vec<_>>(), &results);
            break;
        };
        let present = simd::rows_with(nulls, false);
        assembly.settle(&present, &results.gather(&present));
    }
    assembly.finish(last, batch, workers)
}
