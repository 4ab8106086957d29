//! What a session sends to, and reads from, whoever runs its statements.

use twill_plan::OutputColumn;
use twill_types::{Error, Result, Style, Type, Value};

/// An error from any method ends the statement.
pub trait Client {
    /// Precedes a result's rows. A portal's columns are known beforehand, so it does not call this.
    fn columns(&mut self, columns: &[OutputColumn]) -> Result<()>;
    fn row(&mut self, row: Row) -> Result<()>;
    /// The rows up to the end of the statement come from a BINARY cursor.
    fn prefer_binary(&mut self) {}
    /// Ends a statement. Its notices are ready in [`crate::Session::take_notices`].
    fn complete(&mut self, completion: Completion) -> Result<()>;

    /// Starts COPY FROM, which then calls [`Self::read_copy`] until that returns false.
    fn start_copy_in(&mut self, columns: usize, binary: bool) -> Result<()>;
    /// The same for LOAD DATA LOCAL, with the name that the statement gave.
    fn request_file(&mut self, _name: &str) -> Result<()> {
        Err(Error::unsupported("loading a client's file here"))
    }
    /// Appends the next piece of data, which may end anywhere, or returns false at the end.
    fn read_copy(&mut self, buffer: &mut Vec<u8>) -> Result<bool>;
    fn start_copy_out(&mut self, columns: usize, binary: bool) -> Result<()>;
    /// One whole line.
    fn write_copy(&mut self, line: &[u8]) -> Result<()>;
    fn end_copy_out(&mut self) -> Result<()>;
}

#[derive(Clone, Copy)]
pub struct Row<'a> {
    pub(crate) columns: &'a [OutputColumn],
    /// By [`OutputColumn::id`].
    pub(crate) frame: &'a [Value],
    pub style: &'a Style,
}

impl<'a> Row<'a> {
    #[inline]
    pub fn values(self) -> impl ExactSizeIterator<Item = (&'a Value, Type)> {
        self.columns.iter().map(move |column| (&self.frame[column.id], column.ty))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Completion {
    /// Such as `SELECT` or `CREATE TABLE`. It is empty for an empty statement.
    pub command: &'static str,
    pub rows: Option<u64>,
}

impl Completion {
    pub(crate) fn of(command: &'static str) -> Self {
        Self { command, rows: None }
    }

    pub(crate) fn counted(command: &'static str, rows: u64) -> Self {
        Self { command, rows: Some(rows) }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    Notice,
    Warning,
}

#[derive(Clone, Debug)]
pub struct Notice {
    pub severity: Severity,
    pub content: Error,
}
