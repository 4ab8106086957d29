//! Decodes stored columns into vectors.

use twill_columnstore::{Bits, Chunk, Column, Data, Lane, Strings, TableView, with_lanes};
use twill_plan::ColumnId;
use twill_types::{Repr, Type};

use crate::batch::{Rows, Source};
use crate::shape::{Form, Shape};
use crate::simd;
use crate::vector::{Pool, Vector};

pub struct ScannedColumn {
    pub id: ColumnId,
    pub position: usize,
    /// Fits the column in every chunk.
    pub shape: Shape,
    ty: Type,
    dictionary: std::sync::Arc<Strings>,
}

impl ScannedColumn {
    pub fn new(id: ColumnId, position: usize, ty: Type, view: &TableView) -> Self {
        let shape = Shape { nullable: false, ..Shape::null(ty) };
        let mut scanned = Self { id, position, shape, ty, dictionary: view.dictionaries[position].clone() };
        for visible in &view.chunks {
            let column = visible.chunk.column(position);
            let own = Shape::new(scanned.form_of(column), column.bounds, column.nulls.is_some());
            scanned.shape = scanned.shape.union(&own);
        }
        scanned
    }

    fn form_of(&self, column: &Column) -> Form {
        match column.data {
            Data::Ints(_) if self.ty.repr() == Repr::Bool => Form::Bool,
            Data::Ints(_) => Form::Int,
            Data::Scaled(_, scale) => Form::Scaled(scale),
            Data::Codes(_) => Form::Codes(self.dictionary.clone()),
            Data::Floats(_) => Form::Float,
            Data::Text(_) => Form::Text,
            Data::Values(_) => Form::Any,
        }
    }

    fn load(&self, column: &Column, rows: Rows) -> Vector {
        let nulls = column.nulls.as_ref().map(|nulls| flags(nulls, rows)).filter(|flags| simd::any(flags));
        let places = || match rows {
            Rows::Range { start, len } => (start as i64..(start + len) as i64).collect(),
            Rows::List(rows) => simd::map(rows, i64::from),
        };
        let vector = match &column.data {
            Data::Ints(packed) | Data::Scaled(packed, _) | Data::Codes(packed) => {
                let base = packed.base;
                let words = with_lanes!(&packed.lanes, lanes => match rows {
                    Rows::Range { start, len } => {
                        simd::map(&lanes[start..start + len], move |lane| base.wrapping_add(lane.widen() as i64))
                    }
                    Rows::List(rows) => simd::unpack(lanes, base, rows),
                });
                Vector::new(words, nulls)
            }
            Data::Floats(floats) => Vector::new(float_words(floats, rows), nulls),
            Data::Text(strings) => Vector::new(places(), nulls).in_pool(Pool::Text(strings.clone())),
            Data::Values(values) => Vector::new(places(), nulls).in_pool(Pool::Values(values.clone())),
        };
        match (&column.data, &self.shape.form) {
            (Data::Codes(_), Form::Codes(_)) => vector,
            (_, form) => vector.recast(&self.form_of(column), form),
        }
    }
}

fn float_words(floats: &[f64], rows: Rows) -> Vec<i64> {
    let word = |float: f64| float.to_bits() as i64;
    match rows {
        Rows::Range { start, len } => simd::map(&floats[start..start + len], word),
        Rows::List(rows) => simd::gather_with(floats, rows, word),
    }
}

fn flags(bits: &Bits, rows: Rows) -> Vec<bool> {
    match rows {
        Rows::Range { start, len } if start % 64 == 0 => {
            let words = &bits.words()[start / 64..(start + len).div_ceil(64)];
            let mut flags =
                simd::map(words, |word| std::array::from_fn::<_, 64, _>(|bit| word >> bit & 1 != 0))
                    .into_flattened();
            flags.truncate(len);
            flags
        }
        _ => (0..rows.len()).map(|place| bits.get(rows.get(place) as usize)).collect(),
    }
}

pub struct ChunkSource<'a> {
    pub chunk: &'a Chunk,
    pub columns: &'a [ScannedColumn],
}

impl Source for ChunkSource<'_> {
    fn has(&self, column: ColumnId) -> bool {
        self.columns.iter().any(|scanned| scanned.id == column)
    }

    fn load(&self, column: ColumnId, rows: Rows) -> Vector {
        let scanned =
            self.columns.iter().find(|scanned| scanned.id == column).expect("the scan has the column");
        scanned.load(self.chunk.column(scanned.position), rows)
    }
}
