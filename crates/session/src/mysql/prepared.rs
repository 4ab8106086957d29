//! Prepared statements and their cursors.
//!
//! A client gives its parameters' types only when it executes, so a statement is bound once for each list of
//! those. A string takes the type that its place suggests if it reads back from that unchanged, which lets
//! `id = ?` use an index. A statement with no plan has its parameters written into its text.

use std::cell::RefCell;
use std::rc::Rc;

use twill_syntax::ast::{Declare, Motion, MysqlStatement, Name, RowStatement, StatementKind};
use twill_syntax::mysql_text;
use twill_types::{Dialect, Error, Result, Type, Value, error, text};

use super::{MysqlSession, Report};
use crate::session::State;
use crate::{Client, Completion, OutputColumn, Prepared};

pub(super) const OPEN_CURSOR: &str = "OPEN CURSOR";
const MAX_VARIANTS: usize = 8;

pub struct MysqlPrepared {
    sql: String,
    /// What it was prepared under, which it keeps.
    database: Option<String>,
    dialect: Dialect,
    /// Of each `?`.
    offsets: Vec<usize>,
    /// With every type inferred.
    general: Rc<Prepared>,
    variants: RefCell<Vec<Rc<Prepared>>>,
}

impl MysqlPrepared {
    /// How many one session may hold, by the protocol and by name each.
    pub const MOST: usize = 16_382;

    pub fn check_room(held: usize) -> Result<()> {
        if held < Self::MOST {
            return Ok(());
        }
        Err(error!(PROGRAM_LIMIT_EXCEEDED, "a session can have at most {} prepared statements", Self::MOST)
            .number(1461))
    }

    pub fn parameter_count(&self) -> usize {
        self.offsets.len()
    }

    /// An execution may have other types, and columns where this has none.
    pub fn columns(&self) -> &[OutputColumn] {
        self.general.columns().unwrap_or_default()
    }

    fn planned(&self) -> Option<&RowStatement> {
        match &self.general.statement.as_ref()?.kind {
            StatementKind::Rows(rows) => Some(rows),
            _ => None,
        }
    }
}

/// No SQL name starts so.
fn cursor_name(id: u32) -> String {
    format!("\0{id}")
}

fn unknown(name: &Name) -> Error {
    error!(INVALID_STATEMENT_NAME, "Unknown prepared statement handler ({name})")
}

impl MysqlSession {
    pub fn prepare_statement(&self, sql: &str) -> Result<MysqlPrepared> {
        let mut prepared = None;
        self.statement(sql, |state| {
            prepared = Some(state.prepare_mysql(sql)?);
            Ok(Completion::of("PREPARE"))
        })?;
        Ok(prepared.expect("it succeeded"))
    }

    /// There is a type for each value. That of a string or a NULL is `Unknown`.
    #[inline]
    pub fn run_prepared(
        &self,
        prepared: &MysqlPrepared,
        values: Vec<Value>,
        types: &mut [Type],
        client: &mut dyn Client,
    ) -> Result<Report> {
        self.statement(&prepared.sql, |state| state.execute_mysql(prepared, values, types, client))
    }

    /// If not, a client that asks for a cursor gets all the rows at once.
    pub fn can_open_cursor(&self, prepared: &MysqlPrepared) -> bool {
        matches!(prepared.planned(), Some(RowStatement::Query(_)))
            && self.state.mysql.select_limit.get().is_none()
    }

    /// As [`Self::run_prepared`], for a query whose rows wait for [`Self::fetch`]. Returns their columns.
    pub fn open_cursor(
        &self,
        id: u32,
        prepared: &MysqlPrepared,
        mut values: Vec<Value>,
        types: &mut [Type],
    ) -> Result<Vec<OutputColumn>> {
        let name = cursor_name(id);
        self.statement(&prepared.sql, |state| {
            state.as_prepared(prepared, || {
                let variant = state.variant_for(prepared, &mut values, types)?;
                let (Some(compiled), Some(query)) = (state.locked(&variant)?, prepared.planned().cloned())
                else {
                    return Err(Error::internal("only a query can have a cursor"));
                };
                let name = Name { text: name.clone(), offset: 0 };
                state.declare(
                    &Declare { name, scroll: Some(false), hold: true, binary: true, query },
                    &compiled,
                    values,
                )?;
                Ok(Completion::of(OPEN_CURSOR))
            })
        })?;
        Ok(self.cursor_columns(&name).unwrap_or_default())
    }

    /// Returns false once the rows have run out, which closes the cursor.
    pub fn fetch(&self, id: u32, count: u32, client: &mut dyn Client) -> Result<bool> {
        let cursor = self.state.cursor(&cursor_name(id));
        let cursor =
            cursor.map_err(|_| error!(INVALID_CURSOR_NAME, "the statement ({id}) has no open cursor"))?;
        let has_more = self.0.guarded(|state| {
            Ok(count == 0
                || state.fetch(&cursor, Motion::Through(count.into()), Some(client))? == u64::from(count))
        });
        if !matches!(has_more, Ok(true)) {
            self.drop_cursor(id)?;
        }
        has_more
    }

    pub fn drop_cursor(&self, id: u32) -> Result<()> {
        self.close_cursor(&cursor_name(id));
        self.sync()
    }
}

impl State {
    pub(super) fn prepare_mysql(&self, sql: &str) -> Result<MysqlPrepared> {
        let mut statements = twill_syntax::parse(sql, self.dialect())?;
        let Some(statement) = statements.pop() else {
            return Err(error!(SYNTAX_ERROR, "Query was empty").number(1065));
        };
        if !statements.is_empty() {
            return Err(error!(SYNTAX_ERROR, "only one statement can be prepared at a time"));
        }
        if let StatementKind::Mysql(own) = &statement.kind
            && matches!(
                **own,
                MysqlStatement::Prepare(..)
                    | MysqlStatement::Execute(..)
                    | MysqlStatement::Deallocate(_)
                    | MysqlStatement::Use(_)
                    | MysqlStatement::LoadData(_)
            )
        {
            return Err(error!(FEATURE_NOT_SUPPORTED, "this statement cannot be prepared").number(1295));
        }
        let offsets = mysql_text::parameters(sql, self.dialect());
        let with_all = |ty| self.prepare(Some(statement.clone()), &vec![ty; offsets.len()]);
        let general = with_all(Type::Unknown)
            .or_else(|error| with_all(Type::Text).or_else(|_| with_all(Type::Int8)).map_err(|_| error))?;
        let (database, variants) = (self.mysql.database.borrow().clone(), RefCell::default());
        Ok(MysqlPrepared {
            sql: sql.to_owned(),
            database,
            dialect: self.dialect(),
            offsets,
            general,
            variants,
        })
    }

    #[inline]
    fn as_prepared(
        &self,
        prepared: &MysqlPrepared,
        work: impl FnOnce() -> Result<Completion>,
    ) -> Result<Completion> {
        if *self.mysql.database.borrow() == prepared.database && self.dialect() == prepared.dialect {
            return work();
        }
        let (database, dialect) =
            (self.enter_database(prepared.database.clone()), self.dialect.replace(prepared.dialect));
        self.invalidate_plans();
        let outcome = work();
        self.enter_database(database);
        // Unless the statement itself set the mode.
        self.dialect.update(|now| if now == prepared.dialect { dialect } else { now });
        self.invalidate_plans();
        outcome
    }

    #[inline]
    pub(super) fn execute_mysql(
        &self,
        prepared: &MysqlPrepared,
        mut values: Vec<Value>,
        types: &mut [Type],
        client: &mut dyn Client,
    ) -> Result<Completion> {
        self.as_prepared(prepared, || {
            if prepared.offsets.is_empty() {
                return self.run_prepared(&prepared.general, values, client, true);
            }
            if prepared.planned().is_none() {
                return self.run_text(&self.with_literals(prepared, &values, types), client);
            }
            let variant = self.variant_for(prepared, &mut values, types)?;
            self.run_prepared(&variant, values, client, true)
        })
    }

    fn with_literals(&self, prepared: &MysqlPrepared, values: &[Value], types: &[Type]) -> String {
        let (mut sql, mut done) = (String::new(), 0);
        for ((offset, value), ty) in prepared.offsets.iter().zip(values).zip(types) {
            let literal = match value {
                Value::Null => "NULL".to_owned(),
                Value::Float(number) => format!("{number:e}"),
                Value::Bytes(bytes) => format!("_binary {}", mysql_text::bytes_literal(bytes)),
                Value::Text(text) => mysql_text::string_literal(text, self.dialect()),
                _ if ty.is_number() => self.as_text(value, *ty),
                _ => mysql_text::string_literal(&self.as_text(value, *ty), self.dialect()),
            };
            sql.extend([&prepared.sql[done..*offset], " ", &literal, " "]);
            done = offset + 1;
        }
        sql + &prepared.sql[done..]
    }

    /// The statement as bound for these parameters, which are converted to the types that it takes.
    #[inline]
    fn variant_for(
        &self,
        prepared: &MysqlPrepared,
        values: &mut [Value],
        types: &mut [Type],
    ) -> Result<Rc<Prepared>> {
        let inferred = prepared.general.parameters();
        for ((value, ty), inferred) in values.iter_mut().zip(&mut *types).zip(inferred) {
            if let Some(converted) = self.without_loss(value, *ty, *inferred) {
                (*value, *ty) = (converted, *inferred);
            } else if *ty == Type::Unknown {
                *ty = Type::Text;
            }
        }
        if types == inferred {
            return Ok(prepared.general.clone());
        }
        if let Some(known) = prepared.variants.borrow().iter().find(|own| own.declared == types) {
            return Ok(known.clone());
        }
        let variant = self.prepare(prepared.general.statement.clone(), types)?;
        let mut variants = prepared.variants.borrow_mut();
        variants.truncate(MAX_VARIANTS - 1);
        variants.insert(0, variant.clone());
        Ok(variant)
    }

    #[inline]
    fn without_loss(&self, value: &Value, ty: Type, wanted: Type) -> Option<Value> {
        match value {
            Value::Null => Some(Value::Null),
            Value::Text(_) if wanted.is_string() => Some(value.clone()),
            Value::Text(written) => {
                let read = text::parse(written, wanted, &self.settings.borrow().style).ok()?;
                (self.as_text(&read, wanted) == written.as_str()
                    && written.ends_with(|last: char| last.is_ascii_digit()))
                .then_some(read)
            }
            // Drivers for languages with one kind of number send every number so.
            Value::Float(number) if wanted.is_integer() && number.fract() == 0.0 => {
                text::parse(&number.to_string(), wanted, &self.settings.borrow().style).ok()
            }
            _ => (ty == wanted).then(|| value.clone()),
        }
    }

    pub(super) fn prepare_named(&self, name: &Name, text: &RowStatement) -> Result<()> {
        let key = name.text.to_lowercase();
        self.mysql.prepared.borrow_mut().remove(&key);
        MysqlPrepared::check_room(self.mysql.prepared.borrow().len())?;
        let prepared = self.prepare_mysql(self.first_text(text)?.as_deref().unwrap_or("NULL"))?;
        self.mysql.prepared.borrow_mut().insert(key, Rc::new(prepared));
        "Statement prepared".clone_into(&mut self.mysql.report.borrow_mut().info);
        Ok(())
    }

    pub(super) fn execute_named(
        &self,
        name: &Name,
        variables: &[String],
        client: &mut dyn Client,
    ) -> Result<Completion> {
        let prepared = self.mysql.prepared.borrow().get(&name.text.to_lowercase()).cloned();
        let prepared = prepared.ok_or_else(|| unknown(name))?;
        if variables.len() != prepared.offsets.len() {
            return Err(error!(INVALID_PARAMETER_VALUE, "Incorrect arguments to EXECUTE"));
        }
        self.limit_query(&prepared.sql);
        let argument = |name: &String| {
            self.variable(name).map(|(value, ty)| (value, if ty == Type::Text { Type::Unknown } else { ty }))
        };
        let (values, mut types): (Vec<_>, Vec<_>) = variables.iter().map(argument).collect::<Result<_>>()?;
        self.execute_mysql(&prepared, values, &mut types, client)
    }

    pub(super) fn deallocate_named(&self, name: &Name) -> Result<()> {
        self.mysql
            .prepared
            .borrow_mut()
            .remove(&name.text.to_lowercase())
            .map(drop)
            .ok_or_else(|| unknown(name))
    }
}
