//! LOAD DATA LOCAL. Each line runs one prepared INSERT IGNORE or REPLACE, which has the same rules.

use twill_syntax::ast::{FileLayout, LoadData, LoadTarget};
use twill_syntax::mysql_text::{quoted_name, text_of};
use twill_types::{Error, Result, Type, Value, bail, error};

use super::{Charset, MAX_PACKET_BYTES};
use crate::portal::Pausing;
use crate::session::State;
use crate::{Client, Completion, Severity};

struct Lines<'a> {
    client: &'a mut dyn Client,
    layout: &'a FileLayout,
    buffer: Vec<u8>,
    taken: usize,
    /// Of the line at hand.
    line_bytes: usize,
}

/// `None` is NULL.
type Field = Option<Vec<u8>>;

impl Lines<'_> {
    /// Returns false if the file ends first.
    #[inline]
    fn has(&mut self, count: usize) -> Result<bool> {
        while self.buffer.len() - self.taken < count {
            self.buffer.drain(..std::mem::take(&mut self.taken));
            if !self.client.read_copy(&mut self.buffer)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    #[inline]
    fn eat(&mut self, bytes: &[u8]) -> Result<bool> {
        let is_next = self.has(bytes.len())? && self.buffer[self.taken..].starts_with(bytes);
        self.taken += if is_next { bytes.len() } else { 0 };
        Ok(is_next)
    }

    #[inline]
    fn next_byte(&mut self) -> Result<Option<u8>> {
        self.line_bytes += 1;
        if self.line_bytes > MAX_PACKET_BYTES {
            bail!(PROGRAM_LIMIT_EXCEEDED, "a line of the file is larger than max_allowed_packet");
        }
        Ok(self.has(1)?.then(|| {
            self.taken += 1;
            self.buffer[self.taken - 1]
        }))
    }

    /// If a field ends here, whether its line does too.
    #[inline]
    fn eat_end(&mut self) -> Result<Option<bool>> {
        if self.eat(&self.layout.line_end)? || !self.has(1)? {
            return Ok(Some(true));
        }
        Ok(self.eat(&self.layout.field_end)?.then_some(false))
    }

    fn skip_line(&mut self) -> Result<bool> {
        self.line_bytes = 0;
        while !self.eat(&self.layout.line_end)? {
            match self.next_byte()? {
                None => return Ok(false),
                byte if byte == self.layout.escape => _ = self.next_byte()?,
                _ => {}
            }
        }
        Ok(true)
    }

    /// With whether it is the last of its line.
    fn field(&mut self) -> Result<(Field, bool)> {
        let FileLayout { quote, escape, .. } = *self.layout;
        let is_quoted = quote.map_or(Ok(false), |quote| self.eat(&[quote]))?;
        let (mut bytes, mut has_null_mark) = (Vec::new(), false);
        let is_last = loop {
            if !is_quoted && let Some(is_last) = self.eat_end()? {
                break is_last;
            }
            let Some(byte) = self.next_byte()? else { break true };
            if is_quoted && Some(byte) == quote {
                if !self.eat(&[byte])?
                    && let Some(is_last) = self.eat_end()?
                {
                    break is_last;
                }
                bytes.push(byte);
            } else if Some(byte) == escape && escape != quote {
                let second = self.next_byte()?.unwrap_or(byte);
                has_null_mark = second == b'N';
                bytes.push(
                    b"0bnrtZ"
                        .iter()
                        .position(|own| *own == second)
                        .map_or(second, |at| b"\0\x08\n\r\t\x1A"[at]),
                );
            } else {
                bytes.push(byte);
            }
        };
        let is_null =
            (has_null_mark && bytes.len() == 1) || (quote.is_some() && !is_quoted && bytes == b"NULL");
        Ok(((!is_null).then_some(bytes), is_last))
    }

    /// Keeps at most `most` fields. `None` at the end of the file.
    fn next_line(&mut self, most: usize) -> Result<Option<Vec<Field>>> {
        self.line_bytes = 0;
        while !self.eat(&self.layout.line_start)? && self.next_byte()?.is_some() {}
        if !self.has(1)? {
            return Ok(None);
        }
        let mut fields = Vec::with_capacity(most);
        loop {
            let (field, is_last) = self.field()?;
            // A separator may end a full line.
            let is_trailing =
                is_last && fields.len() + 1 == most && field.as_ref().is_some_and(Vec::is_empty);
            fields.extend((fields.len() < most && !is_trailing).then_some(field));
            if is_last {
                return Ok(Some(fields));
            }
        }
    }
}

fn insert_text(load: &LoadData, targets: &[LoadTarget]) -> String {
    let given = targets.iter().filter_map(|target| match target {
        LoadTarget::Column(name) => Some((quoted_name(name), "?")),
        LoadTarget::Variable(_) => None,
    });
    let computed = load.assignments.iter().map(|(name, value)| (quoted_name(&name.text), value.as_str()));
    let (columns, values): (Vec<_>, Vec<_>) = given.chain(computed).unzip();
    let table: Vec<_> =
        load.table.database.iter().chain([&load.table.name]).map(|name| quoted_name(name)).collect();
    let verb = if load.replaces { "REPLACE" } else { "INSERT IGNORE" };
    format!("{verb} INTO {} ({}) VALUES ({})", table.join("."), columns.join(", "), values.join(", "))
}

impl State {
    fn load_targets(&self, load: &LoadData) -> Result<Vec<LoadTarget>> {
        if !load.targets.is_empty() {
            return Ok(load.targets.clone());
        }
        let object = self.with_binder(|binder| binder.namespace.relation(&load.table).cloned())?;
        let table = object
            .as_table()
            .ok_or_else(|| Error::unsupported("LOAD DATA into a view with no list of columns"))?;
        Ok(table
            .listed_positions()
            .map(|position| LoadTarget::Column(table.columns[position].name.clone()))
            .collect())
    }

    pub(super) fn load_data(&self, load: &LoadData, client: &mut dyn Client) -> Result<Completion> {
        let reader = load.charset.as_deref().map_or(Ok(Charset::default()), Charset::named)?.reader();
        let targets = self.load_targets(load)?;
        let is_read_twice = |target: &LoadTarget| {
            let is_same = |name: &str| {
                load.assignments.iter().any(|(own, _)| self.dialect().is_same_name(&own.text, name))
            };
            matches!(target, LoadTarget::Column(name) if is_same(name))
        };
        if targets.iter().any(is_read_twice) {
            return Err(Error::unsupported("SET of a column that a field also fills")
                .hint("Read the field into a variable."));
        }
        let insert = self.prepare_mysql(&insert_text(load, &targets))?;
        if insert.parameter_count()
            != targets.iter().filter(|own| matches!(own, LoadTarget::Column(_))).count()
        {
            bail!(SYNTAX_ERROR, "LOAD DATA cannot have parameters");
        }
        self.check_writable("LOAD DATA")?;
        client.request_file(&load.file)?;
        let mut lines = Lines { client, layout: &load.layout, buffer: Vec::new(), taken: 0, line_bytes: 0 };
        for _ in 0..load.skipped_lines {
            if !lines.skip_line()? {
                break;
            }
        }
        let (mut records, mut affected, mut skipped) = (0u64, 0, 0);
        while let Some(fields) = lines.next_line(targets.len() + 1)? {
            self.handle.interrupt.check()?;
            records += 1;
            if fields.len() != targets.len() {
                let (number, amount) =
                    if fields.len() < targets.len() { (1261, "few") } else { (1262, "many") };
                self.notify(
                    Severity::Warning,
                    error!(WARNING, "row {records} has too {amount} fields").number(number),
                );
            }
            let (mut values, mut types) = (Vec::new(), Vec::new());
            for (target, field) in targets.iter().zip(fields.into_iter().chain(std::iter::repeat(None))) {
                let value = field.map_or(Value::Null, |own| {
                    text_of(&own, reader).map_or_else(|| Value::Bytes(own[..].into()), Value::text)
                });
                let is_bytes = matches!(value, Value::Bytes(_));
                match target {
                    LoadTarget::Variable(name) => self
                        .set_user_variable(name, (value, if is_bytes { Type::Bytea } else { Type::Text }))?,
                    LoadTarget::Column(_) => {
                        values.push(value);
                        types.push(if is_bytes { Type::Bytea } else { Type::Unknown });
                    }
                }
            }
            let warnings = self.mysql.diagnostics.borrow().count();
            let done =
                self.report_written(self.execute_mysql(&insert, values, &mut types, &mut Pausing(None)))?;
            let count = self.mysql.report.borrow_mut().affected_rows.take().or(done.rows).unwrap_or(0);
            if count == 0 && warnings == self.mysql.diagnostics.borrow().count() {
                self.notify(Severity::Warning, error!(WARNING, "row {records} repeats a key").number(1062));
            }
            (affected, skipped) = (affected + count, skipped + u64::from(count == 0));
        }
        let (deleted, warnings) = (affected + skipped - records, self.mysql.diagnostics.borrow().count());
        self.mysql.report.borrow_mut().info =
            format!("Records: {records}  Deleted: {deleted}  Skipped: {skipped}  Warnings: {warnings}");
        Ok(Completion::counted("LOAD DATA", affected))
    }
}
