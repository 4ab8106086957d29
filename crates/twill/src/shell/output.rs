//! Results as a table, CSV or JSON. A table waits for all its rows; the other two stream.

use std::borrow::Cow;
use std::fmt::Write as _;
use std::io::{self, Write};

use twill_types::{Type, json};
use unicode_width::UnicodeWidthStr;

use crate::client::{Column, Report, Rows};

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Table,
    Csv,
    Json,
}

pub struct Printer<W> {
    pub format: Format,
    out: W,
    /// Of the result in progress.
    columns: Option<Vec<Column>>,
    rows: Rows,
    has_output: bool,
}

impl<W: Write> Printer<W> {
    pub fn new(format: Format, out: W) -> Self {
        Self { format, out, columns: None, rows: Rows::new(), has_output: false }
    }

    pub fn start(&mut self, columns: Vec<Column>) -> io::Result<()> {
        if self.format == Format::Csv {
            let names: Vec<_> = columns.iter().map(|column| csv_field(&column.name, false)).collect();
            writeln!(self.out, "{}", names.join(","))?;
        }
        self.columns = Some(columns);
        Ok(())
    }

    pub fn row(&mut self, values: &[Option<&str>]) -> io::Result<()> {
        let cells = self.columns.iter().flatten().zip(values);
        match self.format {
            Format::Table => self.rows.push(values.iter().map(|value| value.map(str::to_owned)).collect()),
            Format::Csv => {
                let fields = cells.map(|(column, value)| {
                    value.map_or("".into(), |text| csv_field(text, is_number(column)))
                });
                writeln!(self.out, "{}", fields.collect::<Vec<_>>().join(","))?;
            }
            Format::Json => {
                let members = cells.map(|(column, value)| {
                    format!("{}: {}", json_string(&column.name), json_value(column, *value))
                });
                write!(
                    self.out,
                    "{}\n  {{{}}}",
                    if self.has_output { "," } else { "[" },
                    members.collect::<Vec<_>>().join(", ")
                )?;
            }
        }
        self.has_output = true;
        Ok(())
    }

    pub fn raw(&mut self, data: &[u8]) -> io::Result<()> {
        self.has_output = true;
        self.out.write_all(data)
    }

    /// Only a table shows command tags, so that the other formats can be piped.
    pub fn finish(&mut self, tag: &str) -> io::Result<()> {
        match (self.format, &self.columns) {
            (Format::Table, Some(columns)) => {
                let count = self.rows.len();
                writeln!(
                    self.out,
                    "{}({count} row{})\n",
                    table(columns, &self.rows),
                    if count == 1 { "" } else { "s" }
                )?;
            }
            (Format::Table, None) if !self.has_output => writeln!(self.out, "{tag}")?,
            (Format::Json, Some(_)) => writeln!(self.out, "{}", if self.has_output { "\n]" } else { "[]" })?,
            _ => {}
        }
        self.abandon()
    }

    /// Forgets any result that an error cut short.
    pub fn abandon(&mut self) -> io::Result<()> {
        (self.columns, self.rows, self.has_output) = Default::default();
        self.out.flush()
    }
}

fn is_number(column: &Column) -> bool {
    column.ty.is_some_and(Type::is_number)
}

/// Text that a spreadsheet would run as a formula gets an apostrophe in front.
fn csv_field(text: &str, is_number: bool) -> Cow<'_, str> {
    let is_formula =
        !is_number && (text.trim_start().starts_with(['=', '+', '-', '@']) || text.starts_with(['\t', '\r']));
    if is_formula || text.is_empty() || text.contains([',', ';', '"', '\t', '\n', '\r']) {
        format!("\"{}{}\"", if is_formula { "'" } else { "" }, text.replace('"', "\"\"")).into()
    } else {
        text.into()
    }
}

fn json_string(text: &str) -> String {
    let mut quoted = String::new();
    json::write_string(text, &mut quoted);
    quoted
}

fn json_value<'a>(column: &Column, value: Option<&'a str>) -> Cow<'a, str> {
    match (value, column.ty) {
        (None, _) => "null".into(),
        (Some(text), Some(Type::Bool)) => (text == "t").to_string().into(),
        (Some(text), Some(Type::Jsonb)) => text.into(),
        (Some(text), _) if is_number(column) && text.ends_with(|c: char| c.is_ascii_digit()) => text.into(),
        (Some(text), _) => json_string(text).into(),
    }
}

/// Control characters are spelled out, so that stored text cannot steer the terminal.
fn printable(line: &str) -> String {
    line.chars()
        .map(|c| if c.is_control() { c.escape_default().to_string() } else { c.to_string() })
        .collect()
}

pub fn table(columns: &[Column], rows: &Rows) -> String {
    let lines = |text: &str| text.split('\n').map(printable).collect::<Vec<_>>();
    let header: Vec<_> = columns.iter().map(|column| lines(&column.name)).collect();
    let body =
        rows.iter().map(|row| row.iter().map(|cell| lines(cell.as_deref().unwrap_or("NULL"))).collect());
    let cells: Vec<Vec<_>> = [header].into_iter().chain(body).collect();
    let width =
        |index: usize| cells.iter().flat_map(|row| &row[index]).map(|line| line.width()).max().unwrap_or(0);
    let widths: Vec<_> = (0..columns.len()).map(width).collect();
    let mut out = String::new();
    for (row_index, row) in cells.iter().enumerate() {
        for line_index in 0..row.iter().map(Vec::len).max().unwrap_or(0) {
            let padded = row.iter().zip(columns).zip(&widths).map(|((cell, column), width)| {
                let text = cell.get(line_index).map_or("", String::as_str);
                let padding = " ".repeat(width - text.width());
                if is_number(column) { padding + text } else { format!("{text}{padding}") }
            });
            let _ = writeln!(out, " {}", padded.collect::<Vec<_>>().join(" | ").trim_end());
        }
        if row_index == 0 {
            let _ = writeln!(
                out,
                "{}",
                widths.iter().map(|width| "-".repeat(width + 2)).collect::<Vec<_>>().join("+")
            );
        }
    }
    out
}

/// An error or notice, with a caret under the place in `sql` that it points at.
pub fn describe(report: &Report, sql: &str) -> String {
    const SHOWN_CHARACTERS: usize = 50;
    let mut out = format!("{}:  {}", report.severity, printable(&report.message));
    if let Some(position) = report.position {
        let (before, after) =
            sql.split_at(sql.char_indices().nth(position.saturating_sub(1)).map_or(sql.len(), |(at, _)| at));
        let lead = before.rsplit('\n').next().unwrap_or("");
        let lead: String = lead.chars().skip(lead.chars().count().saturating_sub(SHOWN_CHARACTERS)).collect();
        let lead = format!("LINE {}: {}", before.split('\n').count(), printable(&lead));
        let rest: String = after.lines().next().unwrap_or("").chars().take(SHOWN_CHARACTERS).collect();
        let _ = write!(out, "\n{lead}{}\n{}^", printable(&rest), " ".repeat(lead.width()));
    }
    for (label, text) in &report.notes {
        let _ = write!(out, "\n{label}:  {}", text.lines().map(printable).collect::<Vec<_>>().join("\n"));
    }
    out
}
