//! COPY to and from the client, in PostgreSQL's text, CSV and binary formats.

mod binary;
mod options;
mod reader;
mod writer;

use std::borrow::Cow;
use std::sync::Arc;

use twill_catalog::Table;
use twill_executor::{RowChange, TableWriter};
use twill_functions::Context;
use twill_plan::{Flow, Frame};
use twill_planner::{Parameters, target_positions};
use twill_syntax::ast::{self, CopyDirection, CopyStatement, RowStatement};
use twill_txn::TableLock;
use twill_types::{Encoding, Error, Result, Value, bail, error, text};

use crate::session::State;
use crate::{Client, Completion};
use options::{Format, Header};
use reader::{Fields, Records};

const SHOWN_BYTES: usize = 100;
/// Rows whose foreign keys are checked together, when none can refer to a later one.
const CHECKED_TOGETHER: usize = 10_000;

fn shown(text: &str) -> String {
    let cut = text.floor_char_boundary(SHOWN_BYTES);
    format!("\"{}{}\"", &text[..cut], if cut < text.len() { "..." } else { "" })
}

#[inline]
fn encoded<'a>(line: &'a [u8], format: &Format) -> Result<Cow<'a, [u8]>> {
    if format.encoding == Encoding::UTF8 {
        Ok(line.into())
    } else {
        format.encoding.encode(text::from_utf8(line)?)
    }
}

impl State {
    pub fn copy(&self, copy: &CopyStatement, client: &mut dyn Client) -> Result<Completion> {
        let rows = match &copy.direction {
            CopyDirection::From { table, columns } => self.copy_in(table, columns, &copy.options, client),
            CopyDirection::To(statement) => self.copy_out(statement, copy, client),
        };
        Ok(Completion::counted("COPY", rows?))
    }

    fn copy_out(
        &self,
        statement: &RowStatement,
        copy: &CopyStatement,
        client: &mut dyn Client,
    ) -> Result<u64> {
        let mut statement = statement.clone();
        // A table's own rows, without those of its heirs.
        if let RowStatement::Query(query) = &mut statement
            && let ast::QueryBody::Select(select) = &mut query.body
            && let ([ast::TableRef::Table { name, .. }], true) = (&mut select.from[..], copy.names_table)
        {
            let is_partitioned = |binder: twill_planner::Binder| {
                binder.namespace.relation(name).is_ok_and(|own| binder.namespace.catalog.has_children(own))
            };
            name.only = !self.with_binder(is_partitioned);
        }
        let compiled = self.compile_and_lock(&statement, Parameters::None)?;
        if !compiled.returns_rows() {
            bail!(FEATURE_NOT_SUPPORTED, "COPY query must have a RETURNING clause");
        }
        let planned = self.plan(&compiled, &[])?;
        let schema = self.schema();
        let is_generated = |(relation, position): (_, usize)| {
            schema
                .catalog
                .get(relation)
                .and_then(|object| schema.catalog.table(object.lock_id()))
                .is_some_and(|table| table.columns[position].generated.is_some())
        };
        let columns: Vec<_> = planned
            .query
            .outputs
            .iter()
            .filter(|column| {
                !(copy.is_whole_table
                    && column.origin.as_ref().is_some_and(|own| is_generated((own.relation, own.position))))
            })
            .collect();
        let names: Vec<_> = columns.iter().map(|column| column.name.as_str()).collect();
        let format = Format::new(&copy.options, &names, false, self.settings().encoding)?;
        client.start_copy_out(columns.len(), format.binary)?;
        // The header goes out with what follows it, as clients that read row by row expect.
        let mut bytes = binary::header();
        let mut line = writer::Line::new(&format, columns.len());
        if format.header != Header::None {
            client.write_copy(&encoded(line.header(&names), &format)?)?;
        }
        let settings = self.settings();
        let rows = self.run_query(&planned.query, compiled.command, Vec::new(), None, &mut |frame| {
            let values = columns.iter().map(|column| (&frame.columns[column.id], column.ty));
            if !format.binary {
                return client
                    .write_copy(&encoded(line.row(values, &settings.style), &format)?)
                    .map(|()| Flow::More);
            }
            binary::append_row(values, &settings.style, &mut bytes);
            client.write_copy(&bytes)?;
            bytes.clear();
            Ok(Flow::More)
        })?;
        if format.binary {
            bytes.extend(binary::TRAILER);
            client.write_copy(&bytes)?;
        }
        client.end_copy_out().map(|()| rows)
    }

    fn copy_in(
        &self,
        name: &ast::ObjectName,
        columns: &[ast::Name],
        options: &[ast::NamedOption],
        client: &mut dyn Client,
    ) -> Result<u64> {
        let table = self.locking(|binder| {
            let object = binder.namespace.relation(name)?;
            if let Some(table) = binder.namespace.catalog.rows_of(object) {
                let actor = binder.namespace.actor();
                actor.require_on_columns(
                    twill_catalog::Privileges::INSERT,
                    object,
                    &target_positions(&table, columns)?,
                )?;
                if actor.is_under_policies(object.id()) {
                    return Err(Error::unsupported("COPY FROM with row-level security")
                        .hint("Use INSERT statements instead."));
                }
            }
            match binder.namespace.catalog.rows_of(object) {
                Some(table) => Ok((table, vec![(object.lock_id(), TableLock::Write)])),
                None => bail!(WRONG_OBJECT_TYPE, "cannot copy to {} \"{}\"", object.kind(), object.name()),
            }
        })?;
        self.check_may_write(table.id, "COPY FROM")?;
        let mut positions = target_positions(&table, columns)?;
        positions.retain(|position| !columns.is_empty() || table.columns[*position].generated.is_none());
        if let Some(column) = positions
            .iter()
            .map(|position| &table.columns[*position])
            .find(|column| column.generated.is_some())
        {
            bail!(INVALID_COLUMN_REFERENCE, "column \"{}\" is a generated column", column.name);
        }
        let names: Vec<_> = positions.iter().map(|position| table.columns[*position].name.as_str()).collect();
        let format = Format::new(options, &names, true, self.settings().encoding)?;
        client.start_copy_in(positions.len(), format.binary)?;
        let mut records = Records::new(&format);
        let rows =
            self.load(&table, &positions, &format, &mut records, client).map_err(|error| {
                match error.context {
                    Some(_) => error,
                    None => error.context(format!("COPY {}, line {}", table.name, records.line)),
                }
            })?;
        self.note_added_rows(&table, rows);
        self.note_written(&table);
        Ok(rows)
    }

    fn load(
        &self,
        table: &Arc<Table>,
        positions: &[usize],
        format: &Format,
        records: &mut Records,
        client: &mut dyn Client,
    ) -> Result<u64> {
        let exprs = self.with_binder(|binder| binder.table_exprs(table))?;
        let mut defaulted: Vec<_> =
            (0..table.columns.len()).filter(|position| !positions.contains(position)).collect();
        defaulted.sort_by_key(|position| table.columns[*position].generated.is_some());
        let environment = self.environment();
        let context = Context { environment: &environment, host: Some(self) };
        self.transaction().has_run_query = true;
        let statement = self.txn().statement()?;
        let writer = TableWriter::new(&statement, table, &environment);
        let mut frame = Frame { columns: vec![Value::Null; exprs.column_count], params: Vec::new() };
        let (mut fields, mut row, mut changes, mut count) = (Fields::default(), Vec::new(), Vec::new(), 0);
        let is_checked_later = table.checks_new_rows_later();
        let refers_to_itself = table.foreign_keys.iter().any(|key| key.referenced_table == table.id);

        let mut store = |frame: &mut Frame, in_line: &dyn Fn(Error) -> Error| -> Result<()> {
            for position in &defaulted {
                frame.columns[*position] = exprs.defaults[*position].eval(frame, &context)?;
            }
            table.layout().encode(&frame.columns[..table.columns.len()], &mut row);
            twill_executor::check_constraints(table, &exprs.checks, &row, frame, &context)
                .map_err(in_line)?;
            writer.insert(&row).map_err(in_line)?;
            count += 1;
            if is_checked_later {
                changes.push(RowChange { table: table.clone(), old: None, new: Some(row.clone()) });
                if changes.len() == CHECKED_TOGETHER && !refers_to_itself {
                    self.check_loaded(table, std::mem::take(&mut changes))?;
                }
            }
            Ok(())
        };
        if format.binary {
            let mut reader = binary::Reader::default();
            reader.read_header(client)?;
            while reader.start_row(positions.len(), client)? {
                self.handle.interrupt.check()?;
                records.line += 1;
                for &position in positions {
                    frame.columns[position] =
                        reader.field(table.columns[position].ty, &environment.style, client)?;
                }
                store(&mut frame, &|error| error)?;
            }
            return self.check_loaded(table, changes).map(|()| count);
        }
        if format.header != Header::None
            && let Some((_, record)) = records.next(client)?
            && format.header == Header::Match
        {
            fields.split(record, format)?;
            check_header(table, positions, &fields, record)?;
        }
        let mut skipped = 0;
        'lines: while let Some((line, record)) = records.next(client)? {
            self.handle.interrupt.check()?;
            let in_line =
                |error: Error| error.context(format!("COPY {}, line {line}: {}", table.name, shown(record)));
            fields.split(record, format).map_err(in_line)?;
            if fields.count() > positions.len() && !(positions.is_empty() && record.is_empty()) {
                let error = error!(BAD_COPY_FORMAT, "extra data after last expected column");
                return Err(in_line(error.detail(format!(
                    "The line has {} fields, for {} columns.",
                    fields.count(),
                    positions.len()
                ))));
            }
            for (place, position) in positions.iter().enumerate() {
                let column = &table.columns[*position];
                if place == fields.count() {
                    let error = error!(BAD_COPY_FORMAT, "missing data for column \"{}\"", column.name);
                    return Err(in_line(with_shape_hint(error, record)));
                }
                frame.columns[*position] = match fields.get(place, record) {
                    None => Value::Null,
                    _ if format
                        .default
                        .as_ref()
                        .is_some_and(|marker| fields.is_marker(place, record, marker)) =>
                    {
                        exprs.defaults[*position].eval(&mut frame, &context)?
                    }
                    Some(field) => match text::parse(field, column.ty, &environment.style) {
                        Ok(value) => value,
                        Err(_) if skipped < format.most_skipped => {
                            skipped += 1;
                            continue 'lines;
                        }
                        Err(error) => {
                            let (table, column) = (&table.name, &column.name);
                            let error = if fields.count() < positions.len() {
                                with_shape_hint(error, record)
                            } else {
                                error
                            };
                            return Err(error.context(format!(
                                "COPY {table}, line {line}, column {column}: {}",
                                shown(field)
                            )));
                        }
                    },
                };
            }
            store(&mut frame, &in_line)?;
        }
        if skipped > 0 {
            self.notify(
                crate::Severity::Notice,
                error!(SUCCESS, "rows skipped due to data type incompatibility: {skipped}"),
            );
        }
        self.check_loaded(table, changes).map(|()| count)
    }

    fn check_loaded(&self, table: &Table, changes: Vec<RowChange>) -> Result<()> {
        self.enforce_foreign_keys(changes).map_err(|error| error.context(format!("COPY {}", table.name)))
    }
}

/// For a line with too few fields.
fn with_shape_hint(error: Error, record: &str) -> Error {
    error.hint(match record.is_empty() {
        true => "The line is empty, and COPY takes every line as a row.",
        false => "The line has fewer fields than there are columns. If another character separates them, name it with DELIMITER.",
    })
}

fn check_header(table: &Table, positions: &[usize], fields: &Fields, record: &str) -> Result<()> {
    if fields.count() != positions.len() {
        bail!(
            BAD_COPY_FORMAT,
            "wrong number of fields in header line: got {}, expected {}",
            fields.count(),
            positions.len()
        );
    }
    for (place, position) in positions.iter().enumerate() {
        let (found, expected) =
            (fields.get(place, record).unwrap_or_default(), &table.columns[*position].name);
        if found != expected {
            bail!(
                BAD_COPY_FORMAT,
                "column name mismatch in header line field {}: got \"{found}\", expected \"{expected}\"",
                place + 1
            );
        }
    }
    Ok(())
}
