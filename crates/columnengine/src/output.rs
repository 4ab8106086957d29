//! Hands a stream's rows to a sink, in the order of their morsels.
//!
//! The pool computes a wave of morsels and is then let go before the sink sees a row, since the sink may
//! block or start other queries. Waves start small and grow, so a sink that wants few rows costs little.

use parking_lot::Mutex;
use twill_plan::{ColumnId, Flow, Frame, Sink};
use twill_types::{Error, Result};

use crate::batch::{Batch, Block};
use crate::pipeline::{Morsel, Pipeline, Stream};
use crate::shape::Form;
use crate::workers::Workers;

/// A morsel that a join makes larger than this is not stored, but computed again as the sink takes it.
const MAX_STORED_ROWS: usize = 1 << 17;

enum Outcome {
    Rows(Block),
    TooLarge,
    Failed,
}

struct Output<'a> {
    columns: Vec<(ColumnId, &'a Form)>,
    frame: &'a mut Frame,
    sink: Sink<'a>,
    workers: Workers<'a>,
    flow: Flow,
}

pub fn deliver(
    stream: &Stream,
    columns: &[ColumnId],
    frame: &mut Frame,
    sink: Sink,
    workers: Workers,
) -> Result<Flow> {
    let forms = columns.iter().map(|id| (*id, &stream.shapes[id].form)).collect();
    let mut output = Output { columns: forms, frame, sink, workers, flow: Flow::More };
    let result = stream.pipelines.iter().try_for_each(|pipeline| output.pipeline(pipeline, columns));
    if output.flow == Flow::Enough { Ok(Flow::Enough) } else { result.map(|()| Flow::More) }
}

/// Unwinds a pipeline for a reason that its catcher has noted. No statement ends with it.
fn stop() -> Error {
    Error::internal("the pipeline was stopped")
}

fn store(pipeline: &Pipeline, morsel: &Morsel, columns: &[ColumnId], workers: Workers) -> Outcome {
    let mut block = Block::new(columns);
    let result = pipeline.push(morsel, workers, &mut |batch| {
        block.append(batch);
        if block.len > MAX_STORED_ROWS { Err(stop()) } else { Ok(()) }
    });
    match result {
        Ok(()) => Outcome::Rows(block),
        Err(_) if block.len > MAX_STORED_ROWS => Outcome::TooLarge,
        Err(_) => Outcome::Failed,
    }
}

impl Output<'_> {
    fn pipeline(&mut self, pipeline: &Pipeline, columns: &[ColumnId]) -> Result<()> {
        let workers = self.workers;
        let (morsels, mut wave_size) = (pipeline.morsels(workers), workers.pool.threads());
        let mut rest = &morsels[..];
        while !rest.is_empty() {
            let wave;
            (wave, rest) = rest.split_at(wave_size.min(rest.len()));
            let outcomes: Vec<_> = wave.iter().map(|_| Mutex::new(Outcome::Failed)).collect();
            pipeline.run(wave, wave.len(), workers, &|_, number| {
                *outcomes[number].lock() = store(pipeline, &wave[number], columns, workers);
                Ok(())
            })?;
            for (morsel, outcome) in wave.iter().zip(outcomes) {
                match outcome.into_inner() {
                    Outcome::Rows(block) => self.emit(&block.all())?,
                    Outcome::TooLarge => pipeline.push(morsel, workers, &mut |batch| self.emit(batch))?,
                    // The sink may have enough before the row that fails.
                    Outcome::Failed => {
                        pipeline.push_singly(morsel, workers, &mut |batch| self.emit(batch))?
                    }
                }
            }
            wave_size = (2 * wave_size).min(8 * workers.pool.threads());
        }
        Ok(())
    }

    fn emit(&mut self, batch: &Batch) -> Result<()> {
        let vectors: Vec<_> = self.columns.iter().map(|(id, _)| batch.column(*id)).collect();
        for row in 0..batch.len {
            self.workers.interrupt.check()?;
            for ((id, form), vector) in self.columns.iter().zip(&vectors) {
                self.frame.columns[*id] = vector.value(form, row);
            }
            self.flow = (self.sink)(self.frame)?;
            if self.flow == Flow::Enough {
                return Err(stop());
            }
        }
        Ok(())
    }
}
