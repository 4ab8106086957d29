//! Turns a plan into a stream, running whatever must be complete before that stream can start.
//!
//! Work is done on the way: a join's right side, a grouping or a sort is run when it is met. So each
//! pipeline is compiled knowing its sources' true shapes, and the keys of the joins above it.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use twill_plan::{ColumnId, CteId, Engine, Expr, Flow, Frame, Measured, Op, Plan, Scan};
use twill_types::{Error, Result, Type, Value};

use crate::Statement;
use crate::batch::{BATCH_ROWS, Block, Part, unify};
use crate::expr::{Compiler, Node};
use crate::join::{JoinFilter, translate};
use crate::pipeline::Stream;
use crate::scan::TableScan;
use crate::shape::{Shape, Shapes};
use crate::sort::sort;
use crate::vector::Vector;
use crate::workers::Workers;

/// The rows of a WITH.
pub struct Stored {
    blocks: Arc<Vec<Block>>,
    columns: Vec<Node>,
}

pub struct Lowering<'a> {
    pub statement: &'a Statement<'a>,
    pub frame: &'a mut Frame,
    pub workers: Workers<'a>,
    /// Columns from this one on are not the plan's.
    pub next_column: ColumnId,
}

impl Lowering<'_> {
    pub fn type_of(&self, column: ColumnId) -> Type {
        self.statement.columns[column].ty
    }

    pub fn new_column(&mut self) -> ColumnId {
        self.next_column += 1;
        self.next_column - 1
    }

    pub fn note_partitions(&self, node: usize, count: usize) {
        self.workers.profile.inspect(|profile| profile.set_partitions(node, count));
    }

    pub fn compiler<'s>(&'s mut self, stream: &'s Stream) -> Compiler<'s> {
        self.compiler_for(&stream.shapes, stream.rows)
    }

    fn compiler_for<'s>(&'s mut self, shapes: &'s Shapes, rows: f64) -> Compiler<'s> {
        Compiler { host: self.statement.host, frame: self.frame, workers: self.workers, shapes, rows }
    }

    /// Each filter's columns are among those that the plan yields.
    pub fn stream(&mut self, plan: &Plan, filters: &[JoinFilter]) -> Result<Stream> {
        self.workers.interrupt.check()?;
        let start = Instant::now();
        let mut stream = self.operator(plan, filters)?;
        if matches!(plan.op, Op::Scan(_) | Op::Filter { .. } | Op::Join(_)) {
            stream.rows = plan.rows;
        }
        if let Some(profile) = self.workers.profile {
            profile.add(plan.id, Measured { runs: 1, rows: 0, time: start.elapsed() });
            stream.measure(plan.id);
        }
        Ok(stream)
    }

    fn operator(&mut self, plan: &Plan, filters: &[JoinFilter]) -> Result<Stream> {
        match &plan.op {
            Op::Scan(scan) => self.scan(scan, filters),
            Op::Filter { input, conditions } => {
                let mut stream = self.stream(input, filters)?;
                let conditions = self.compiler(&stream).compile_all(conditions)?;
                stream.filter(conditions);
                Ok(stream)
            }
            Op::Project { input, exprs } => {
                let origin = |id| {
                    exprs.iter().find(|(own, _)| *own == id).map_or(Some(id), |(_, expr)| expr.as_column())
                };
                let mut stream = self.stream(input, &translate(filters, origin))?;
                let nodes = self.compiler(&stream).compile_all(exprs.iter().map(|(_, expr)| expr))?;
                stream.project(exprs.iter().map(|(id, _)| *id).zip(nodes).collect());
                stream.spread.iter_mut().for_each(|spread| spread.project(exprs));
                Ok(stream)
            }
            Op::Join(join) => self.join(plan.id, join, filters),
            Op::Aggregate { input, keys, calls } => {
                let stream =
                    self.stream(input, &translate(filters, |id| keys.contains(&id).then_some(id)))?;
                self.aggregate(plan.id, stream, input, keys, calls)
            }
            Op::Sort { input, keys, limit } => {
                let limit = self.limit(limit.as_ref())?;
                let stream = self.stream(input, if limit.is_none() { filters } else { &[] })?;
                sort(stream, keys, &plan.output, limit, self)
            }
            Op::Append { inputs, columns } => self.append(inputs, columns, filters),
            Op::CteScan { cte, columns } => {
                let stored = self.statement.state.stored.borrow().get(cte).cloned();
                let stored =
                    stored.ok_or_else(|| Error::internal("a WITH is on another engine than its scan"))?;
                let mut stream = Stream::new(stored.blocks.clone(), Shapes::default());
                let renamed = columns.iter().copied().zip(stored.columns.iter().cloned());
                stream.project(renamed.filter(|(id, _)| plan.output.contains(id)).collect());
                Ok(stream)
            }
            Op::Engine { engine: Engine::Column, input } => self.stream(input, filters),
            Op::Engine { engine: Engine::Row, input } => self.run_by_rows(input, &plan.output),
            _ => Err(Error::internal("the column engine was given an operator that it lacks")),
        }
    }

    pub fn store(&mut self, cte: CteId, definition: &Plan, columns: &[ColumnId]) -> Result<()> {
        let stream = self.stream(definition, &[])?;
        let blocks = Arc::new(stream.collect(columns, self.workers)?);
        let columns = columns.iter().map(|id| Node::column(*id, &stream.shapes[id])).collect();
        self.statement.state.stored.borrow_mut().insert(cte, Rc::new(Stored { blocks, columns }));
        Ok(())
    }

    fn scan(&mut self, scan: &Scan, filters: &[JoinFilter]) -> Result<Stream> {
        let host = self.statement.host;
        let partitions = scan.partitions(&scan.allowed(self.frame, host), None, &mut Vec::new());
        let table = TableScan::new(scan, host.read(&scan.table, &partitions)?);
        let conditions = self.compiler_for(&table.shapes(), table.rows() as f64).compile_all(&scan.filter)?;
        table.into_stream(conditions, filters.to_vec(), self.workers)
    }

    fn limit(&mut self, limit: Option<&Expr>) -> Result<Option<usize>> {
        Ok(match limit.map(|limit| limit.eval(self.frame, self.statement.host)).transpose()? {
            Some(Value::Int(count)) => count.try_into().ok(),
            _ => None,
        })
    }

    fn append(
        &mut self,
        inputs: &[(Plan, Vec<ColumnId>)],
        columns: &[ColumnId],
        filters: &[JoinFilter],
    ) -> Result<Stream> {
        let mut streams = Vec::new();
        for (input, own) in inputs {
            let counterpart = |id| columns.iter().position(|&column| column == id).map(|place| own[place]);
            streams.push((self.stream(input, &translate(filters, counterpart))?, own));
        }
        let union = |(place, &id): (usize, &ColumnId)| {
            let nothing = Shape { nullable: false, ..Shape::null(self.type_of(id)) };
            (id, streams.iter().fold(nothing, |all, (stream, own)| all.union(&stream.shapes[&own[place]])))
        };
        let mut all = Stream {
            pipelines: Vec::new(),
            shapes: columns.iter().enumerate().map(union).collect(),
            rows: 0.0,
            spread: None,
        };
        for (mut stream, own) in streams {
            let convert = |(id, own): (&ColumnId, &ColumnId)| {
                (*id, Node::column(*own, &stream.shapes[own]).converted(&all.shapes[id]))
            };
            stream.project(columns.iter().zip(own).map(convert).collect());
            all.pipelines.append(&mut stream.pipelines);
            all.rows += stream.rows;
        }
        Ok(all)
    }

    fn run_by_rows(&mut self, plan: &Plan, output: &[ColumnId]) -> Result<Stream> {
        let columns: Vec<_> = output.iter().map(|&id| (id, self.type_of(id))).collect();
        let (mut parts, mut lists, mut len) = (Vec::new(), vec![Vec::new(); columns.len()], 0);
        let cut = |lists: &mut [Vec<Value>], len: &mut usize| {
            let vectors = lists
                .iter_mut()
                .zip(&columns)
                .map(|(list, (_, ty))| Vector::of_values(std::mem::take(list), *ty));
            Part { len: std::mem::take(len), columns: vectors.collect() }
        };
        self.statement.host.run(plan, self.frame, &mut |frame| {
            lists.iter_mut().zip(output).for_each(|(list, &id)| list.push(frame.columns[id].clone()));
            len += 1;
            if len == 16 * BATCH_ROWS {
                self.workers.charge(len, columns.len())?;
                parts.push(cut(&mut lists, &mut len));
            }
            Ok(Flow::More)
        })?;
        parts.push(cut(&mut lists, &mut len));
        let (blocks, shapes) = unify(parts, &columns);
        Ok(Stream::new(Arc::new(blocks), shapes))
    }
}
