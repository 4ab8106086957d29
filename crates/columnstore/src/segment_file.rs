//! A chunk as a Parquet file of one row group: the key, then `c0`, `c1`, ... by column position.
//!
//! | Column                                            | Parquet                         |
//! | ------------------------------------------------- | ------------------------------- |
//! | boolean, integer, date, time, decimal(18 or less) | INT64, as the row's slot has it |
//! | float                                             | DOUBLE                          |
//! | text                                              | BYTE_ARRAY (STRING)             |
//! | other                                             | BYTE_ARRAY, a row of one slot   |

use std::fmt::Write;
use std::sync::Arc;

use bytes::Bytes;
use parquet::basic::Compression;
use parquet::column::reader::get_typed_column_reader;
use parquet::data_type::{ByteArray, ByteArrayType, DataType, DoubleType, Int64Type};
use parquet::errors::{ParquetError, Result};
use parquet::file::properties::WriterProperties;
use parquet::file::reader::{FileReader, RowGroupReader, SerializedFileReader};
use parquet::file::writer::{SerializedFileWriter, SerializedRowGroupWriter};
use parquet::schema::parser::parse_message_type;
use twill_types::Value;
use twill_types::row::RowLayout;

use crate::chunk::Schema;
use crate::column::{ColumnBuilder, Plain};
use crate::{Chunk, Data, Strings};

pub(crate) fn write(schema: &Schema, chunk: &Chunk, dictionaries: &[Arc<Strings>]) -> Result<Vec<u8>> {
    let columns =
        || chunk.columns.iter().enumerate().filter_map(|(position, c)| Some((position, c.as_ref()?)));
    let mut message = String::from("message segment { REQUIRED BYTE_ARRAY key;");
    let mut properties =
        WriterProperties::builder().set_compression(Compression::SNAPPY).set_dictionary_enabled(false);
    for (position, column) in columns() {
        let (physical, logical) = match ColumnBuilder::new(schema.layout.storage(position)).plain {
            Plain::Ints(_) => ("INT64", ""),
            Plain::Floats(_) => ("DOUBLE", ""),
            Plain::Text(_) => ("BYTE_ARRAY", "(STRING)"),
            Plain::Values(_) => ("BYTE_ARRAY", ""),
        };
        let _ = write!(message, "OPTIONAL {physical} c{position} {logical};");
        let repeats = matches!(column.data, Data::Codes(_)) || column.bounds.size() < 4096;
        properties = properties.set_column_dictionary_enabled(format!("c{position}").into(), repeats);
    }
    let file_schema = Arc::new(parse_message_type(&(message + "}"))?);
    let mut file = SerializedFileWriter::new(Vec::new(), file_schema, Arc::new(properties.build()))?;
    let mut group = file.next_row_group()?;
    write_column::<ByteArrayType>(&mut group, byte_arrays(&chunk.keys), None)?;
    for (position, column) in columns() {
        let mut builder = ColumnBuilder::new(schema.layout.storage(position));
        builder.extend(column, 0..chunk.rows(), &dictionaries[position]);
        let levels: Vec<_> = (0..chunk.rows()).map(|row| i16::from(!column.is_null(row))).collect();
        let levels = Some(&levels[..]);
        match builder.plain {
            Plain::Ints(ints) => write_column::<Int64Type>(&mut group, ints, levels)?,
            Plain::Floats(floats) => write_column::<DoubleType>(&mut group, floats, levels)?,
            Plain::Text(strings) => write_column::<ByteArrayType>(&mut group, byte_arrays(&strings), levels)?,
            Plain::Values(values) => {
                let layout = single_slot(schema, position);
                let encode = |value| {
                    let mut row = Vec::new();
                    layout.encode(&[value], &mut row);
                    ByteArray::from(row)
                };
                write_column::<ByteArrayType>(&mut group, values.into_iter().map(encode).collect(), levels)?;
            }
        }
    }
    group.close()?;
    file.into_inner()
}

pub(crate) fn read(schema: &Schema, bytes: Bytes) -> Result<Chunk> {
    let file = SerializedFileReader::new(bytes)?;
    let group = file.get_row_group(0)?;
    let mut keys = Strings::default();
    read_column::<ByteArrayType>(&*group, 0)?.into_iter().flatten().for_each(|key| keys.push(key.data()));
    let mut place = 0;
    schema.chunk(keys, |position, builder| {
        place += 1;
        match builder.plain {
            Plain::Ints(_) => {
                let ints = read_column::<Int64Type>(&*group, place)?;
                ints.into_iter().for_each(|int| builder.push(int.map_or(Value::Null, Value::Int)));
            }
            Plain::Floats(_) => {
                let floats = read_column::<DoubleType>(&*group, place)?;
                floats.into_iter().for_each(|float| builder.push(float.map_or(Value::Null, Value::Float)));
            }
            Plain::Text(_) | Plain::Values(_) => {
                let layout = single_slot(schema, position);
                for array in read_column::<ByteArrayType>(&*group, place)? {
                    match (&mut builder.plain, array) {
                        (_, None) => builder.push(Value::Null),
                        (Plain::Text(strings), Some(text)) => strings.push(text.data()),
                        (_, Some(row)) => builder.push(layout.get(row.data(), 0)),
                    }
                }
            }
        }
        Ok(())
    })
}

fn single_slot(schema: &Schema, position: usize) -> RowLayout {
    RowLayout::new([(schema.definition.columns[position].ty, Value::Null)])
}

fn byte_arrays(strings: &Strings) -> Vec<ByteArray> {
    let text = Bytes::copy_from_slice(strings.text());
    strings.offsets().windows(2).map(|ends| text.slice(ends[0] as usize..ends[1] as usize).into()).collect()
}

/// Takes a value for every row, and leaves out those whose level is 0.
fn write_column<T: DataType>(
    group: &mut SerializedRowGroupWriter<Vec<u8>>,
    mut values: Vec<T::T>,
    levels: Option<&[i16]>,
) -> Result<()> {
    let mut present = levels.unwrap_or_default().iter();
    values.retain(|_| present.next() != Some(&0));
    let mut column = group.next_column()?.ok_or_else(|| ParquetError::General("too many columns".into()))?;
    column.typed::<T>().write_batch(&values, levels, None)?;
    column.close()
}

fn read_column<T: DataType>(group: &dyn RowGroupReader, place: usize) -> Result<Vec<Option<T::T>>> {
    let rows = group.metadata().num_rows() as usize;
    let (mut levels, mut values) = (Vec::new(), Vec::new());
    let mut reader = get_typed_column_reader::<T>(group.get_column_reader(place)?);
    if reader.read_records(rows, Some(&mut levels), None, &mut values)?.0 != rows {
        return Err(ParquetError::EOF("a column is shorter than its row group".into()));
    }
    let mut values = values.into_iter();
    Ok((0..rows).map(|row| if levels.get(row) == Some(&0) { None } else { values.next() }).collect())
}
