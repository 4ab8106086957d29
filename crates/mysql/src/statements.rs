//! The commands on prepared statements.

use foldhash::HashMap;
use twill_session::OutputColumn;
use twill_session::mysql::{MAX_PACKET_BYTES, MysqlPrepared, MysqlSession, Report};
use twill_types::{Error, Result, Text, Type, Value, error};

use crate::fields::{Encode, Fields, malformed};
use crate::parameters;
use crate::results::{CURSOR_EXISTS, LAST_ROW_SENT, Results};

const WANTS_CURSOR: u8 = 1;

struct Statement {
    prepared: MysqlPrepared,
    /// The client gives the parameters' types only when they change.
    codes: Vec<[u8; 2]>,
    /// The parameters that were sent ahead, by their places.
    long_data: HashMap<usize, Vec<u8>>,
    /// Sending those has no answer, so a fault waits for the execution.
    fault: Option<Error>,
    has_cursor: bool,
}

#[derive(Default)]
pub struct Statements {
    by_id: HashMap<u32, Statement>,
    pub last_id: u32,
    /// Of all the statements together.
    long_bytes: usize,
    /// Those of the execution at hand.
    types: Vec<Type>,
}

#[inline]
fn find(by_id: &mut HashMap<u32, Statement>, id: u32) -> Result<&mut Statement> {
    by_id
        .get_mut(&id)
        .ok_or_else(|| error!(INVALID_STATEMENT_NAME, "Unknown prepared statement handler ({id})"))
}

impl Statement {
    /// Gives up what the last execution left, and what was sent for the next.
    #[inline]
    fn clear(&mut self, id: u32, long_bytes: &mut usize, session: &MysqlSession) -> Result<()> {
        if !self.long_data.is_empty() {
            *long_bytes -= self.long_data.drain().map(|(_, bytes)| bytes.len()).sum::<usize>();
        }
        self.fault = None;
        if std::mem::take(&mut self.has_cursor) { session.drop_cursor(id) } else { Ok(()) }
    }

    #[inline]
    fn arguments(
        &mut self,
        mut fields: Fields,
        types: &mut Vec<Type>,
        session: &MysqlSession,
    ) -> Result<Vec<Value>> {
        self.fault.take().map_or(Ok(()), Err)?;
        let count = self.prepared.parameter_count();
        let mut values = Vec::with_capacity(count);
        types.clear();
        if count == 0 {
            return Ok(values);
        }
        let nulls = fields.bytes(count.div_ceil(8))?;
        if fields.byte()? != 0 {
            fields.bytes(count * 2)?.as_chunks().0.clone_into(&mut self.codes);
        }
        if self.codes.len() != count {
            return Err(malformed());
        }
        for (place, code) in self.codes.iter().enumerate() {
            let (value, ty) = match self.long_data.get(&place) {
                Some(bytes) => parameters::string(code[0], bytes, session),
                None if nulls[place / 8] >> (place % 8) & 1 == 1 => (Value::Null, Type::Unknown),
                None => parameters::read(*code, &mut fields, session)?,
            };
            values.push(value);
            types.push(ty);
        }
        Ok(values)
    }
}

impl Statements {
    /// A client may still hold the ids that an earlier session of its connection gave.
    pub fn after(last_id: u32) -> Self {
        Self { last_id, ..Self::default() }
    }

    pub fn prepare(&mut self, fields: Fields, results: &mut Results) -> Result<()> {
        MysqlPrepared::check_room(self.by_id.len())?;
        let prepared = results.session.prepare_statement(&results.session.decode(fields.0)?)?;
        let count =
            |count: usize| u16::try_from(count).map_err(|_| error!(TOO_MANY_COLUMNS, "Too many columns"));
        let counts = [count(prepared.columns().len())?, count(prepared.parameter_count())?];
        let mut ids = (self.last_id.saturating_add(1)..u32::MAX).chain(1..);
        self.last_id =
            ids.find(|id| !self.by_id.contains_key(id)).expect("there are fewer statements than ids");
        results.packets.write(|body| {
            body.push(0);
            body.put_u32(self.last_id);
            counts.into_iter().for_each(|count| body.put_u16(count));
            body.extend([0; 3]);
        });
        let parameter = OutputColumn { id: 0, name: Text::new("?"), ty: Type::Text, origin: None };
        for columns in [&vec![parameter; prepared.parameter_count()], prepared.columns()] {
            if !columns.is_empty() {
                results.describe(columns);
                results.end_columns();
            }
        }
        let statement = Statement {
            prepared,
            codes: Vec::new(),
            long_data: HashMap::default(),
            fault: None,
            has_cursor: false,
        };
        self.by_id.insert(self.last_id, statement);
        Ok(())
    }

    #[inline]
    pub fn execute(&mut self, mut fields: Fields, results: &mut Results) -> Result<()> {
        let (id, flags, _repeats) = (fields.u32()?, fields.byte()?, fields.u32()?);
        let (statement, session) = (find(&mut self.by_id, id)?, results.session);
        let values = statement.arguments(fields, &mut self.types, session);
        statement.clear(id, &mut self.long_bytes, session)?;
        if flags & WANTS_CURSOR != 0 && session.can_open_cursor(&statement.prepared) {
            let columns = session.open_cursor(id, &statement.prepared, values?, &mut self.types)?;
            statement.has_cursor = true;
            results.packets.write(|body| body.put_length(columns.len() as u64));
            results.describe(&columns);
            results.end_rows(0, CURSOR_EXISTS);
            return Ok(());
        }
        results.is_binary = true;
        let done = session.run_prepared(&statement.prepared, values?, &mut self.types, results)?;
        results.finish(&done, 0);
        Ok(())
    }

    pub fn fetch(&mut self, mut fields: Fields, results: &mut Results) -> Result<()> {
        let (id, count) = (fields.u32()?, fields.u32()?);
        find(&mut self.by_id, id)?;
        results.is_binary = true;
        let has_more = results.session.fetch(id, count, results)?;
        results.end_rows(0, if has_more { CURSOR_EXISTS } else { LAST_ROW_SENT });
        Ok(())
    }

    pub fn reset(&mut self, mut fields: Fields, results: &mut Results) -> Result<()> {
        let id = fields.u32()?;
        find(&mut self.by_id, id)?.clear(id, &mut self.long_bytes, results.session)?;
        results.finish(&Report::default(), 0);
        Ok(())
    }

    pub fn add_long_data(&mut self, mut fields: Fields) -> Result<()> {
        let (id, place) = (fields.u32()?, fields.number(2)? as usize);
        let Some(statement) = self.by_id.get_mut(&id) else { return Ok(()) };
        if place >= statement.prepared.parameter_count() {
            statement.fault = Some(error!(
                INVALID_PARAMETER_VALUE,
                "long data was sent for a parameter that does not exist"
            ));
        } else if self.long_bytes + fields.0.len() > MAX_PACKET_BYTES {
            statement.fault =
                Some(error!(PROGRAM_LIMIT_EXCEEDED, "long data is larger than max_allowed_packet"));
        } else {
            self.long_bytes += fields.0.len();
            statement.long_data.entry(place).or_default().extend_from_slice(fields.0);
        }
        Ok(())
    }

    pub fn close(&mut self, mut fields: Fields, session: &MysqlSession) -> Result<()> {
        let id = fields.u32()?;
        self.by_id
            .remove(&id)
            .map_or(Ok(()), |mut statement| statement.clear(id, &mut self.long_bytes, session))
    }
}
