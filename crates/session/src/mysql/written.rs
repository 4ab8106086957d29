//! What MySQL tells of a write: its AUTO_INCREMENT values, and how many rows it affected.

use std::ops::Range;

use twill_catalog::{Object, Sequence};
use twill_types::{Error, Result, SqlMode, SqlState, bail};

use crate::Completion;
use crate::session::State;

/// Of the statement that is running.
#[derive(Default)]
pub(crate) struct Written {
    /// Drivers count on one statement's numbers being consecutive.
    reserved: Range<i64>,
    generated: Range<i64>,
    first_generated: Option<i64>,
    last_given: Option<i64>,
    changed: u64,
    unchanged: u64,
}

impl Written {
    pub fn note_overwrite(&mut self, is_changed: bool) {
        *if is_changed { &mut self.changed } else { &mut self.unchanged } += 1;
    }
}

impl State {
    pub(crate) fn number_row(&self, sequence: &Sequence, given: Option<i64>, rows: i64) -> Result<i64> {
        let (sequences, written) = (&self.instance.sequences, &mut *self.mysql.written.borrow_mut());
        if let Some(given) = given
            .filter(|given| *given != 0 || rows == 0 || self.dialect().has(SqlMode::NO_AUTO_VALUE_ON_ZERO))
        {
            written.reserved.start = written.reserved.start.max(given.saturating_add(1));
            return sequences.pass(sequence, &self.client, given).map(|()| given);
        }
        if rows == 0 {
            bail!(NOT_NULL_VIOLATION, "an AUTO_INCREMENT column cannot be null");
        }
        if written.reserved.is_empty() {
            written.reserved = sequences.take(
                sequence,
                &self.client,
                if written.generated.is_empty() { rows } else { 1 },
            )?;
        }
        let number = written.reserved.start;
        written.reserved.start += 1;
        written.generated = if written.generated.is_empty() { number } else { written.generated.start }
            ..number.saturating_add(1);
        Ok(number)
    }

    pub(crate) fn note_stored_number(&self, number: i64) {
        let written = &mut *self.mysql.written.borrow_mut();
        if written.generated.contains(&number) {
            written.first_generated.get_or_insert(number);
        } else {
            written.last_given = Some(number);
        }
    }

    /// Puts what a statement wrote in its report.
    #[inline]
    pub(super) fn report_written(&self, outcome: Result<Completion>) -> Result<Completion> {
        let Written { first_generated, last_given, changed, unchanged, .. } = self.mysql.written.take();
        let completion = outcome.map_err(|error| self.with_local_key(error))?;
        let Some(rows) = completion.rows.filter(|_| matches!(completion.command, "INSERT" | "UPDATE")) else {
            return Ok(completion);
        };
        if let Some(number) = first_generated.or(last_given) {
            self.note_insert_id(number.cast_unsigned(), first_generated.is_some());
        }
        let (mut report, uncounted) =
            (self.mysql.report.borrow_mut(), if self.mysql.counts_found_rows.get() { 0 } else { unchanged });
        report.affected_rows = Some((rows + changed).saturating_sub(uncounted));
        if completion.command == "UPDATE" {
            let (changed, warnings) =
                (rows.saturating_sub(unchanged), self.mysql.diagnostics.borrow().count());
            report.info = format!("Rows matched: {rows}  Changed: {changed}  Warnings: {warnings}");
        }
        Ok(completion)
    }

    /// Names a broken unique key as its table does.
    #[cold]
    fn with_local_key(&self, error: Error) -> Error {
        let Some(name) = error.constraint.clone().filter(|_| error.state == SqlState::UNIQUE_VIOLATION)
        else {
            return error;
        };
        let catalog = &self.schema().catalog;
        let schemas =
            catalog.children(Object::DATABASES).flat_map(|database| catalog.children(database.id()));
        let tables = schemas.filter_map(|schema| catalog.find(schema.id(), &name)?.as_table());
        let mut indexes = tables
            .filter(|table| error.table.as_deref() == Some(&table.name))
            .flat_map(|table| &table.indexes);
        match indexes.find(|index| index.name == name) {
            Some(index) => error.constraint(index.mysql_name()),
            None => error,
        }
    }
}
