//! The rows that pass through a pipeline together, with their columns read only when asked for.
//!
//! A filter or a join does not copy columns. It makes a batch that names some rows of its parent, and
//! perhaps of another source. A column is fetched by following those row numbers back to its source,
//! so a row that is dropped on the way is never decoded.

use std::cell::RefCell;
use std::rc::Rc;

use twill_plan::ColumnId;
use twill_types::Type;

use crate::shape::Shape;
use crate::simd;
use crate::vector::Vector;

/// About how many rows a batch has: enough to hide the interpreter, and few enough to stay in cache.
pub const BATCH_ROWS: usize = twill_columnstore::BLOCK_ROWS;

#[derive(Clone, Copy, Debug)]
pub enum Rows<'a> {
    Range { start: usize, len: usize },
    List(&'a [u32]),
}

pub trait Source: Sync {
    fn has(&self, column: ColumnId) -> bool;
    fn load(&self, column: ColumnId, rows: Rows) -> Vector;
}

pub struct Batch<'a> {
    pub len: usize,
    /// In a stream that has a spread, the place of the rows' partition among all of its partitioning.
    pub partition: usize,
    /// With no list, all of the parent's rows.
    parent: Option<(&'a Batch<'a>, Option<&'a [u32]>)>,
    source: Option<(&'a dyn Source, Rows<'a>)>,
    loaded: RefCell<Vec<(ColumnId, Rc<Vector>)>>,
}

impl Rows<'_> {
    #[inline]
    pub fn len(self) -> usize {
        match self {
            Self::Range { len, .. } => len,
            Self::List(rows) => rows.len(),
        }
    }

    #[inline]
    pub fn get(self, place: usize) -> u32 {
        match self {
            Self::Range { start, .. } => (start + place) as u32,
            Self::List(rows) => rows[place],
        }
    }

    fn pick(self, places: &[u32]) -> Vec<u32> {
        match self {
            Self::Range { start, .. } => simd::map(places, move |place| start as u32 + place),
            Self::List(rows) => simd::gather(rows, places),
        }
    }
}

impl<'a> Batch<'a> {
    pub fn new(source: &'a dyn Source, rows: Rows<'a>) -> Self {
        Self {
            len: rows.len(),
            partition: 0,
            parent: None,
            source: Some((source, rows)),
            loaded: RefCell::default(),
        }
    }

    #[must_use]
    pub fn in_partition(self, partition: usize) -> Self {
        Self { partition, ..self }
    }

    /// Some of its rows, in any order and perhaps repeated, or with `None` all.
    pub fn pick<'b>(&'b self, rows: Option<&'b [u32]>) -> Batch<'b> {
        let len = rows.map_or(self.len, <[u32]>::len);
        Batch {
            len,
            partition: self.partition,
            parent: Some((self, rows)),
            source: None,
            loaded: RefCell::default(),
        }
    }

    /// Some of its rows, in order and not repeated.
    pub fn narrow<'b>(&'b self, rows: &'b [u32]) -> Batch<'b> {
        self.pick((rows.len() < self.len).then_some(rows))
    }

    /// Gives each row of a picked batch the columns of a row of `source`.
    #[must_use]
    pub fn beside(self, source: &'a dyn Source, rows: Rows<'a>) -> Self {
        Self { source: Some((source, rows)), ..self }
    }

    pub fn set(&self, column: ColumnId, vector: Rc<Vector>) {
        self.loaded.borrow_mut().push((column, vector));
    }

    fn loaded(&self, column: ColumnId) -> Option<Rc<Vector>> {
        self.loaded.borrow().iter().rfind(|(id, _)| *id == column).map(|(_, vector)| vector.clone())
    }

    pub fn column(&self, column: ColumnId) -> Rc<Vector> {
        self.loaded(column).unwrap_or_else(|| {
            let vector = match (self.source, self.parent) {
                (Some((source, rows)), _) if source.has(column) => Rc::new(source.load(column, rows)),
                (_, Some((parent, None))) => parent.column(column),
                (_, Some((parent, Some(rows)))) => Rc::new(parent.fetch(column, rows)),
                (_, None) => panic!("no operator gives column {column}"),
            };
            self.set(column, vector.clone());
            vector
        })
    }

    /// A column at some rows only.
    pub fn fetch(&self, column: ColumnId, rows: &[u32]) -> Vector {
        if let Some(vector) = self.loaded(column) {
            return vector.gather(rows);
        }
        match (self.source, self.parent) {
            (Some((source, own)), _) if source.has(column) => {
                source.load(column, Rows::List(&own.pick(rows)))
            }
            (_, Some((parent, None))) => parent.fetch(column, rows),
            (_, Some((parent, Some(own)))) => parent.fetch(column, &simd::gather(own, rows)),
            (_, None) => panic!("no operator gives column {column}"),
        }
    }
}

/// Rows that an operator has stored.
#[derive(Clone, Debug, Default)]
pub struct Block {
    pub len: usize,
    pub columns: Vec<(ColumnId, Vector)>,
}

impl Block {
    pub fn new(columns: &[ColumnId]) -> Self {
        Self { len: 0, columns: columns.iter().map(|&id| (id, Vector::default())).collect() }
    }

    pub fn column(&self, column: ColumnId) -> &Vector {
        let found = self.columns.iter().find(|(id, _)| *id == column);
        &found.unwrap_or_else(|| panic!("column {column} was not stored")).1
    }

    pub fn append(&mut self, batch: &Batch) {
        self.len += batch.len;
        for (id, vector) in &mut self.columns {
            vector.append(&batch.column(*id));
        }
    }

    pub fn all(&self) -> Batch<'_> {
        Batch::new(self, Rows::Range { start: 0, len: self.len })
    }
}

impl Source for Block {
    fn has(&self, column: ColumnId) -> bool {
        self.columns.iter().any(|(id, _)| *id == column)
    }

    fn load(&self, column: ColumnId, rows: Rows) -> Vector {
        match rows {
            Rows::Range { start, len } => self.column(column).slice(start..start + len),
            Rows::List(rows) => self.column(column).gather(rows),
        }
    }
}

/// The columns that an outer join has no row for.
pub struct Nulls(pub Vec<ColumnId>);

impl Source for Nulls {
    fn has(&self, column: ColumnId) -> bool {
        self.0.contains(&column)
    }

    fn load(&self, _: ColumnId, rows: Rows) -> Vector {
        Vector::all_null(rows.len())
    }
}

/// Stored rows that were made in parts, each with the shapes that suited it.
pub struct Part {
    pub len: usize,
    pub columns: Vec<(Vector, Shape)>,
}

/// Brings the parts to one shape for each column.
pub fn unify(parts: Vec<Part>, columns: &[(ColumnId, Type)]) -> (Vec<Block>, crate::shape::Shapes) {
    let union = |(place, &(id, ty)): (usize, &(ColumnId, Type))| {
        let nothing = Shape { nullable: false, ..Shape::null(ty) };
        (id, parts.iter().fold(nothing, |all, part| all.union(&part.columns[place].1)))
    };
    let shapes: Vec<_> = columns.iter().enumerate().map(union).collect();
    let block = |part: Part| {
        let columns = part.columns.into_iter().zip(&shapes);
        let recast = columns.map(|((vector, own), (id, shape))| (*id, vector.recast(&own.form, &shape.form)));
        Block { len: part.len, columns: recast.collect() }
    };
    (parts.into_iter().map(block).collect(), shapes.into_iter().collect())
}
