//! An immutable run of rows in key order, held by column, and the schema that a table's chunks share.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use twill_catalog::{ObjectId, Table};
use twill_types::row::RowLayout;

use crate::column::ColumnBuilder;
use crate::dictionary::Dictionary;
use crate::{Column, Strings};

/// The most rows in a chunk. Tests use small chunks, so that small tables have many.
pub const CHUNK_ROWS: usize = if cfg!(test) { 64 } else { 1 << 16 };
/// A chunk ends early once it has this many bytes, which keeps its string offsets within 32 bits.
pub(crate) const CHUNK_BYTES: usize = 64 << 20;

#[derive(Debug)]
pub struct Chunk {
    pub(crate) keys: Strings,
    /// By position in the table. `None` for a column that the copy leaves out.
    pub(crate) columns: Vec<Option<Column>>,
    pub(crate) bytes: usize,
}

impl Chunk {
    pub(crate) fn new(mut keys: Strings, columns: Vec<Option<Column>>) -> Self {
        keys.shrink();
        let bytes = keys.bytes() + columns.iter().flatten().map(Column::bytes).sum::<usize>();
        Self { keys, columns, bytes }
    }

    #[inline]
    pub fn rows(&self) -> usize {
        self.keys.len()
    }

    #[inline]
    pub fn column(&self, position: usize) -> &Column {
        self.columns[position].as_ref().expect("a view has the columns that it was asked for")
    }
}

/// What is needed to decode a table's rows, as it is saved in the manifest.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Definition {
    pub(crate) table: ObjectId,
    /// The clustered index.
    pub(crate) rows: ObjectId,
    pub(crate) columns: Vec<twill_catalog::Column>,
}

pub(crate) struct Schema {
    pub(crate) definition: Definition,
    pub(crate) layout: RowLayout,
    dictionaries: Vec<Dictionary>,
}

impl Schema {
    pub(crate) fn new(definition: Definition) -> Self {
        let layout = RowLayout::new(definition.columns.iter().map(|column| (column.ty, column.missing())));
        let dictionaries = definition.columns.iter().map(|_| Dictionary::default()).collect();
        Self { definition, layout, dictionaries }
    }

    pub(crate) fn of(table: &Table) -> Self {
        Self::new(Definition { table: table.id, rows: table.clustered().id, columns: table.columns.clone() })
    }

    /// Whether chunks of this schema answer for `table`. They may not, after ADD COLUMN or after
    /// the rollback of a change that the copy was built under.
    pub(crate) fn serves(&self, table: &Table) -> bool {
        let ours = &self.definition.columns;
        ours.len() == table.columns.len()
            && ours.iter().zip(&table.columns).enumerate().all(|(position, (ours, theirs))| {
                self.layout.storage(position) == table.layout().storage(position)
                    && (theirs.dropped || (!ours.dropped && ours.missing().is_identical(&theirs.missing())))
            })
    }

    /// Holds every code of the chunks that exist when it is called.
    pub(crate) fn dictionaries(&self) -> Vec<Arc<Strings>> {
        self.dictionaries.iter().map(Dictionary::entries).collect()
    }

    /// Makes a chunk a column at a time, from `fill`, which is given each position and its builder.
    pub(crate) fn chunk<E>(
        &self,
        keys: Strings,
        mut fill: impl FnMut(usize, &mut ColumnBuilder) -> Result<(), E>,
    ) -> Result<Chunk, E> {
        let mut columns = Vec::new();
        for (position, column) in self.definition.columns.iter().enumerate() {
            let mut builder = ColumnBuilder::new(self.layout.storage(position));
            columns.push(if column.dropped {
                None
            } else {
                fill(position, &mut builder)?;
                Some(builder.finish(&self.dictionaries[position]))
            });
        }
        Ok(Chunk::new(keys, columns))
    }
}

/// Turns rows, given in key order, into chunks.
pub(crate) struct ChunkWriter<'a> {
    schema: &'a Schema,
    keys: Strings,
    builders: Vec<(usize, ColumnBuilder)>,
    bytes: usize,
    chunks: Vec<Chunk>,
}

impl<'a> ChunkWriter<'a> {
    pub(crate) fn new(schema: &'a Schema) -> Self {
        let builders = Self::builders(schema);
        Self { schema, keys: Strings::default(), builders, bytes: 0, chunks: Vec::new() }
    }

    fn builders(schema: &Schema) -> Vec<(usize, ColumnBuilder)> {
        let live = schema.definition.columns.iter().enumerate().filter(|(_, column)| !column.dropped);
        live.map(|(position, _)| (position, ColumnBuilder::new(schema.layout.storage(position)))).collect()
    }

    pub(crate) fn push(&mut self, key: &[u8], row: &[u8]) {
        self.keys.push(key);
        for (position, builder) in &mut self.builders {
            builder.push_slot(&self.schema.layout, row, *position);
        }
        self.bytes += key.len() + row.len();
        if self.keys.len() == CHUNK_ROWS || self.bytes >= CHUNK_BYTES {
            self.cut();
        }
    }

    fn cut(&mut self) {
        let mut columns: Vec<_> = self.schema.dictionaries.iter().map(|_| None).collect();
        for (position, builder) in std::mem::replace(&mut self.builders, Self::builders(self.schema)) {
            columns[position] = Some(builder.finish(&self.schema.dictionaries[position]));
        }
        self.chunks.push(Chunk::new(std::mem::take(&mut self.keys), columns));
        self.bytes = 0;
    }

    pub(crate) fn finish(mut self) -> Vec<Chunk> {
        if !self.keys.is_empty() {
            self.cut();
        }
        self.chunks
    }
}
