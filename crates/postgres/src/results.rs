//! What a running statement sends and receives: rows, its command tag, and COPY data.

use twill_session::{Client, Completion, OutputColumn, Row, Session};
use twill_types::{Encoding, Error, Result, Type, bail, binary, error, text};

use crate::input::{Fields, Input};
use crate::output::{Encode, Output};

/// Which values are binary, as a Bind message gives it: nothing for none, one code for all, or one each.
#[derive(Clone, Copy, Default)]
pub struct Formats<'a>(pub &'a [[u8; 2]]);

impl<'a> Formats<'a> {
    pub fn all(is_binary: bool) -> Self {
        Self(if is_binary { &[[0, 1]] } else { &[] })
    }

    #[inline]
    pub fn read(fields: &mut Fields<'a>) -> Result<Self> {
        let count = fields.count()?;
        let (codes, _) = fields.bytes(count * 2)?.as_chunks();
        match codes.iter().map(|&code| i16::from_be_bytes(code)).find(|code| !matches!(code, 0 | 1)) {
            Some(code) => bail!(INVALID_PARAMETER_VALUE, "unsupported format code: {code}"),
            None => Ok(Self(codes)),
        }
    }

    #[inline]
    pub fn covers(self, values: usize) -> bool {
        self.0.len() <= 1 || self.0.len() == values
    }

    #[inline]
    pub fn is_binary(self, index: usize) -> bool {
        self.0.get(index).or(self.0.first()) == Some(&[0, 1])
    }
}

/// Clients are told that a value of no particular type is text.
pub fn announced(ty: Type) -> Type {
    if ty == Type::Unknown { Type::Text } else { ty }
}

pub fn describe_rows(output: &mut Output, columns: Option<&[OutputColumn]>, formats: Formats) {
    let Some(columns) = columns else { return output.empty_message(b'n') };
    let encoding = output.encoding;
    output.message(b'T', |body| {
        body.put_i16(columns.len() as i16);
        for (index, column) in columns.iter().enumerate() {
            let ty = announced(column.ty);
            body.put_encoded(&column.name, encoding);
            let (table, number) =
                column.origin.as_ref().map_or((0, 0), |own| (own.relation, own.position + 1));
            body.put_i32(table as i32);
            body.put_i16(number as i16);
            body.put_i32(ty.oid() as i32);
            body.put_i16(ty.size());
            body.put_i32(ty.modifier());
            body.put_i16(formats.is_binary(index).into());
        }
    });
}

pub struct Results<'a, 'socket> {
    pub session: &'a Session,
    pub input: &'a mut Input<'socket>,
    pub output: &'a mut Output<'socket>,
    pub formats: Formats<'a>,
    /// Set if the input is out of step, so that the connection must end.
    pub fatal: &'a mut Option<Error>,
}

impl Results<'_, '_> {
    #[cold]
    fn converted_row(&mut self, row: Row) -> Result<()> {
        let (encoding, mut body, mut bytes) = (self.output.encoding, Vec::new(), Vec::new());
        body.put_i16(row.values().len() as i16);
        for (index, (value, ty)) in row.values().enumerate() {
            if value.is_null() {
                body.put_i32(-1);
                continue;
            }
            let is_binary = self.formats.is_binary(index);
            bytes.clear();
            (if is_binary { binary::format } else { text::format })(value, ty, row.style, &mut bytes);
            if !is_binary || encoding.converts(ty)? {
                bytes = encoding.encode(text::from_utf8(&bytes)?)?.into_owned();
            }
            body.put_sized(0, |body| body.extend_from_slice(&bytes));
        }
        self.output.stream_message(b'D', self.session.interrupt(), |own| own.extend(body))
    }

    fn start_copy(&mut self, kind: u8, columns: usize, binary: bool) -> Result<()> {
        self.output.message(kind, |body| {
            body.push(binary.into());
            body.put_i16(columns as i16);
            (0..columns).for_each(|_| body.put_i16(binary.into()));
        });
        Ok(())
    }
}

impl Client for Results<'_, '_> {
    fn columns(&mut self, columns: &[OutputColumn]) -> Result<()> {
        // An earlier statement of this request may have set it.
        self.output.encoding = self.session.encoding();
        describe_rows(self.output, Some(columns), self.formats);
        Ok(())
    }

    fn prefer_binary(&mut self) {
        self.formats = Formats::all(true);
    }

    fn row(&mut self, row: Row) -> Result<()> {
        if self.output.encoding != Encoding::UTF8 {
            return self.converted_row(row);
        }
        self.output.stream_message(b'D', self.session.interrupt(), |body| {
            body.put_i16(row.values().len() as i16);
            for (index, (value, ty)) in row.values().enumerate() {
                if value.is_null() {
                    body.put_i32(-1);
                } else {
                    let format = if self.formats.is_binary(index) { binary::format } else { text::format };
                    body.put_sized(0, |body| format(value, ty, row.style, body));
                }
            }
        })
    }

    fn complete(&mut self, Completion { command, rows }: Completion) -> Result<()> {
        self.formats = Formats::default();
        self.output.notices(self.session.take_notices());
        if command.is_empty() {
            self.output.empty_message(b'I');
            return Ok(());
        }
        self.output.message(b'C', |body| {
            body.extend_from_slice(command.as_bytes());
            if let Some(rows) = rows {
                // INSERT's tag has a place for an object id, which is always 0.
                body.extend_from_slice(if command == "INSERT" { b" 0 " } else { b" " });
                body.extend_from_slice(itoa::Buffer::new().format(rows).as_bytes());
            }
            body.push(0);
        });
        Ok(())
    }

    fn start_copy_in(&mut self, columns: usize, binary: bool) -> Result<()> {
        self.start_copy(b'G', columns, binary)
    }

    fn read_copy(&mut self, buffer: &mut Vec<u8>) -> Result<bool> {
        loop {
            let message = self.input.message(self.output);
            match message.inspect_err(|error| *self.fatal = Some(error.clone()))? {
                (b'd', data) => {
                    buffer.extend_from_slice(data.0);
                    return Ok(true);
                }
                (b'c', _) => return Ok(false),
                (b'f', mut fields) => bail!(QUERY_CANCELED, "COPY from stdin failed: {}", fields.string()?),
                // Drivers send these after Execute, not knowing that the statement is a COPY.
                (b'H' | b'S', _) => {}
                (kind, _) => {
                    let error = error!(
                        PROTOCOL_VIOLATION,
                        "unexpected message type 0x{kind:02X} during COPY from stdin"
                    );
                    return Err(self.fatal.insert(error).clone());
                }
            }
        }
    }

    fn start_copy_out(&mut self, columns: usize, binary: bool) -> Result<()> {
        self.start_copy(b'H', columns, binary)
    }

    fn write_copy(&mut self, line: &[u8]) -> Result<()> {
        self.output.stream_message(b'd', self.session.interrupt(), |body| body.extend_from_slice(line))
    }

    fn end_copy_out(&mut self) -> Result<()> {
        self.output.empty_message(b'c');
        Ok(())
    }
}
