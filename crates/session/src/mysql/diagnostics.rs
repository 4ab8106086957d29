//! The notes, warnings and error of the last statement, for SHOW WARNINGS.

use twill_types::{Error, Value};

use super::Failure;
use crate::Severity;

/// More are only counted.
const MAX_KEPT: usize = 1024;

#[derive(Default)]
struct Conditions {
    /// An error has no severity.
    kept: Vec<(Option<Severity>, Error)>,
    count: u64,
}

#[derive(Default)]
pub(crate) struct Diagnostics {
    last: Conditions,
    current: Conditions,
    /// The statement at hand only shows the last one's.
    pub(super) is_being_read: bool,
    /// `sql_notes = 0`
    pub(super) drops_notes: bool,
}

impl Diagnostics {
    pub fn add(&mut self, severity: Option<Severity>, content: Error) {
        if self.drops_notes && severity == Some(Severity::Notice) {
            return;
        }
        self.current.count += 1;
        if self.current.kept.len() < MAX_KEPT || severity.is_none() {
            self.current.kept.push((severity, content));
        }
    }

    /// How many the statement at hand has raised.
    pub fn count(&self) -> u64 {
        self.current.count
    }

    /// Returns the count that the client is told.
    #[inline]
    pub(super) fn end_statement(&mut self, error: Option<&Error>) -> u16 {
        if let Some(error) = error {
            self.add(None, error.clone());
        }
        let count = self.count();
        if (!std::mem::take(&mut self.is_being_read) && self.last.count > 0) || count > 0 {
            self.last = std::mem::take(&mut self.current);
        }
        count.try_into().unwrap_or(u16::MAX)
    }

    pub(super) fn last_count(&self, only_errors: bool) -> u64 {
        if only_errors { self.rows(true).len() as u64 } else { self.last.count }
    }

    pub(super) fn rows(&self, only_errors: bool) -> Vec<Vec<Value>> {
        let row = |(severity, content): &(Option<Severity>, Error)| {
            let Failure { number, message, .. } = Failure::of(content);
            let level =
                severity.map_or("Error", |own| if own == Severity::Notice { "Note" } else { "Warning" });
            vec![Value::text(level), Value::Int(number.into()), Value::text(message)]
        };
        self.last.kept.iter().filter(|(severity, _)| !only_errors || severity.is_none()).map(row).collect()
    }
}
