//! What a running statement sends and receives: columns, rows, its report, and the client's file.

use twill_session::mysql::{Charset, MysqlSession, Report};
use twill_session::{Client, Completion, OutputColumn, Row};
use twill_types::datetime::{self, MICROS_PER_DAY};
use twill_types::{Error, Result, SqlMode, Style, Type, Value, text};

use crate::columns::{Shape, code, describe};
use crate::fields::Encode;
use crate::login::Capabilities;
use crate::packets::Packets;

// The flags of the server's status.
const IN_TRANSACTION: u16 = 1;
pub const AUTOCOMMIT: u16 = 1 << 1;
pub const MORE_RESULTS: u16 = 1 << 3;
pub const CURSOR_EXISTS: u16 = 1 << 6;
pub const LAST_ROW_SENT: u16 = 1 << 7;
const NO_BACKSLASH_ESCAPES: u16 = 1 << 9;

// What a message starts with.
const OK: u8 = 0;
const NULL: u8 = 0xFB;
const WANTS_FILE: u8 = 0xFB;
const EOF: u8 = 0xFE;

pub struct Results<'a, 'socket> {
    pub session: &'a MysqlSession,
    pub packets: &'a mut Packets<'socket>,
    pub capabilities: Capabilities,
    pub is_binary: bool,
    /// Set if the input is out of step, so that the connection must end.
    pub fatal: Option<Error>,
    has_columns: bool,
    is_uploading: bool,
}

impl<'a, 'socket> Results<'a, 'socket> {
    #[inline]
    pub fn new(
        session: &'a MysqlSession,
        packets: &'a mut Packets<'socket>,
        capabilities: Capabilities,
    ) -> Self {
        Self {
            session,
            packets,
            capabilities,
            is_binary: false,
            fatal: None,
            has_columns: false,
            is_uploading: false,
        }
    }

    #[inline]
    fn status(&self) -> u16 {
        let flag = |is_set, flag| if is_set { flag } else { 0 };
        flag(self.session.is_in_transaction(), IN_TRANSACTION)
            | flag(self.session.is_autocommit(), AUTOCOMMIT)
            | flag(self.session.dialect().has(SqlMode::NO_BACKSLASH_ESCAPES), NO_BACKSLASH_ESCAPES)
    }

    /// Ends a statement. `flags` add to the status.
    #[inline]
    pub fn finish(&mut self, report: &Report, flags: u16) {
        if std::mem::take(&mut self.has_columns) {
            return self.end_rows(report.warnings, flags);
        }
        let status = self.status() | flags;
        self.packets.write(|body| {
            body.push(OK);
            body.put_length(report.affected_rows.unwrap_or(0));
            body.put_length(report.insert_id);
            body.put_u16(status);
            body.put_u16(report.warnings);
            if !report.info.is_empty() {
                body.put_bytes(report.info.as_bytes());
            }
        });
    }

    #[inline]
    pub fn end_rows(&mut self, warnings: u16, flags: u16) {
        let ([status, more_status], [count, more_count]) =
            ((self.status() | flags).to_le_bytes(), warnings.to_le_bytes());
        match self.capabilities.has(Capabilities::NO_EOF) {
            true => {
                self.packets.write(|body| body.extend([EOF, 0, 0, status, more_status, count, more_count]))
            }
            false => self.packets.write(|body| body.extend([EOF, count, more_count, status, more_status])),
        }
    }

    #[inline]
    pub fn describe(&mut self, columns: &[OutputColumn]) {
        let (session, charset) = (self.session, self.session.results_charset());
        for column in columns {
            session.with_origin(column, |origin| {
                self.packets.write(|body| describe(column, origin, charset, body))
            });
        }
    }

    #[inline]
    pub fn end_columns(&mut self) {
        if !self.capabilities.has(Capabilities::NO_EOF) {
            self.end_rows(0, 0);
        }
    }

    /// A client sends all of its file before it reads an answer.
    pub fn skip_upload(&mut self) -> Result<()> {
        while self.read_copy(&mut Vec::new())? {}
        Ok(())
    }
}

#[inline]
fn put_text(value: &Value, ty: Type, style: &Style, charset: Charset, body: &mut Vec<u8>) {
    body.put_sized(|body| {
        let start = body.len();
        text::format_mysql(value, ty, style, body);
        if matches!(value, Value::Text(_) | Value::Jsonb(_)) {
            charset.convert(body, start);
        }
    });
}

/// A moment that MySQL's calendar lacks goes out as its zero date.
fn put_moment(days: i64, time: i64, body: &mut Vec<u8>) {
    let ((year, month, day), (hour, minute, micros)) =
        (datetime::civil_from_days(days), datetime::split_time(time));
    let Ok(year @ ..=9999) = u16::try_from(year) else { return body.push(0) };
    body.put_sized(|body| {
        body.put_u16(year);
        body.extend([month as u8, day as u8]);
        if time != 0 {
            put_clock(hour, minute, micros, body);
        }
    });
}

fn put_clock(hour: i64, minute: i64, micros: i64, body: &mut Vec<u8>) {
    body.extend([hour as u8, minute as u8, (micros / 1_000_000) as u8]);
    if micros % 1_000_000 != 0 {
        body.put_u32((micros % 1_000_000) as u32);
    }
}

fn put_duration(micros: i64, body: &mut Vec<u8>) {
    let (hour, minute, rest) = datetime::split_time(micros.abs() % MICROS_PER_DAY);
    body.put_sized(|body| {
        body.push((micros < 0).into());
        body.put_u32((micros.abs() / MICROS_PER_DAY) as u32);
        put_clock(hour, minute, rest, body);
    });
}

#[inline]
fn put_binary(value: &Value, ty: Type, style: &Style, charset: Charset, body: &mut Vec<u8>) {
    let integer = || match value {
        Value::Bool(truth) => i64::from(*truth).to_le_bytes(),
        Value::Decimal(number) => number.small().map_or(0, |(whole, _)| whole as u64).to_le_bytes(),
        _ => value.as_int().to_le_bytes(),
    };
    match Shape::of(ty).code {
        code::TINY => body.push(integer()[0]),
        code::SHORT | code::YEAR => body.extend_from_slice(&integer()[..2]),
        code::LONG | code::INT24 => body.extend_from_slice(&integer()[..4]),
        code::LONGLONG => body.extend_from_slice(&integer()),
        code::FLOAT => body.extend_from_slice(&(value.as_float() as f32).to_le_bytes()),
        code::DOUBLE => body.extend_from_slice(&value.as_float().to_le_bytes()),
        code::DATE => put_moment(value.as_int(), 0, body),
        code::DATETIME | code::TIMESTAMP if !datetime::is_finite_timestamp(value.as_int()) => body.push(0),
        code @ (code::DATETIME | code::TIMESTAMP) => {
            let local = if code == code::TIMESTAMP {
                datetime::to_local(&style.zone, value.as_int())
            } else {
                value.as_int()
            };
            let (days, time) = datetime::split_timestamp(local);
            put_moment(days, time, body);
        }
        code::TIME => put_duration(
            if let Value::Interval(span) = value { span.span() as i64 } else { value.as_int() },
            body,
        ),
        _ => put_text(value, ty, style, charset, body),
    }
}

fn no_copy<T>() -> Result<T> {
    Err(Error::unsupported("COPY on this port"))
}

impl Client for Results<'_, '_> {
    fn columns(&mut self, columns: &[OutputColumn]) -> Result<()> {
        if columns.is_empty() {
            return Err(Error::unsupported("a result with no columns"));
        }
        self.has_columns = true;
        self.packets.write(|body| body.put_length(columns.len() as u64));
        self.describe(columns);
        self.end_columns();
        Ok(())
    }

    fn row(&mut self, row: Row) -> Result<()> {
        let (charset, is_binary) = (self.session.results_charset(), self.is_binary);
        self.packets.write(|body| {
            // The bitmap of NULLs starts at its third bit.
            let nulls = body.len() + 1;
            if is_binary {
                body.resize(nulls + (row.values().len() + 2).div_ceil(8), 0);
            }
            for (place, (value, ty)) in (2..).zip(row.values()) {
                match (value.is_null(), is_binary) {
                    (true, true) => body[nulls + place / 8] |= 1 << (place % 8),
                    (true, false) => body.push(NULL),
                    (false, true) => put_binary(value, ty, row.style, charset, body),
                    (false, false) => put_text(value, ty, row.style, charset, body),
                }
            }
        });
        self.packets.flush_if_many(self.session.interrupt())
    }

    /// [`Self::finish`] takes its place.
    fn complete(&mut self, _: Completion) -> Result<()> {
        Ok(())
    }

    fn request_file(&mut self, name: &str) -> Result<()> {
        if !self.capabilities.has(Capabilities::LOCAL_FILES) {
            let message = "the client has not allowed loading local files";
            return Err(twill_types::error!(FEATURE_NOT_SUPPORTED, "{message}").number(3948));
        }
        self.packets.write(|body| body.extend([WANTS_FILE].into_iter().chain(name.bytes())));
        self.is_uploading = true;
        Ok(())
    }

    fn read_copy(&mut self, buffer: &mut Vec<u8>) -> Result<bool> {
        let before = buffer.len();
        if self.is_uploading {
            self.packets.read(buffer).inspect_err(|error| self.fatal = Some(error.clone()))?;
            self.is_uploading = buffer.len() > before;
        }
        Ok(self.is_uploading)
    }

    fn start_copy_in(&mut self, _: usize, _: bool) -> Result<()> {
        no_copy()
    }

    fn start_copy_out(&mut self, _: usize, _: bool) -> Result<()> {
        no_copy()
    }

    fn write_copy(&mut self, _: &[u8]) -> Result<()> {
        no_copy()
    }

    fn end_copy_out(&mut self) -> Result<()> {
        no_copy()
    }
}
