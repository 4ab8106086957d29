//! A session that follows MySQL's rules.
//!
//! It runs one statement at a time. An error undoes only that statement, and the protocol then asks for a
//! [`Report`] of what it did. Rows reach the [`Client`] as on any session, and always after their columns.

mod charset;
mod definition;
mod diagnostics;
mod errors;
mod information_schema;
mod load;
mod named_locks;
mod prepared;
mod show;
mod status;
mod system_variables;
mod table_locks;
mod transaction;
mod users;
mod variables;
mod written;

use std::borrow::Cow;
use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;

use foldhash::HashMap;
use twill_catalog::{Catalog, Column, Object, Privileges, Table};
use twill_planner::{Namespace, unknown_database};
use twill_syntax::ast::{MysqlStatement, TransactionModes};
use twill_syntax::mysql_text;
use twill_types::{Dialect, Result, Type, Value, error};

pub use charset::Charset;
pub use errors::Failure;
pub(crate) use information_schema::VIEWS as INFORMATION_VIEWS;
pub use prepared::MysqlPrepared;

use crate::session::State;
use crate::{Client, Completion, Instance, OutputColumn, Session};

pub const VERSION: &str = concat!("8.4.0-Twill-", env!("CARGO_PKG_VERSION"));
pub const MAX_PACKET_BYTES: usize = 64 << 20;
const INFORMATION_SCHEMA: &str = "information_schema";

/// What a client has said at login, where it has also given its password.
#[derive(Clone, Default)]
pub struct Login {
    /// From [`Instance::reserve_session_id`].
    pub id: u32,
    pub user: String,
    pub database: Option<String>,
    pub collation: u16,
    /// An UPDATE counts the rows that it matched, and not only those that it changed.
    pub counts_found_rows: bool,
}

/// What a statement did.
#[derive(Default)]
pub struct Report {
    /// A statement that leaves it empty has its completion's count.
    pub affected_rows: Option<u64>,
    pub insert_id: u64,
    /// Such as `Rows matched: 1  Changed: 1  Warnings: 0`.
    pub info: String,
    pub warnings: u16,
    /// The first value that it generated.
    generated_id: Option<u64>,
    /// `LAST_INSERT_ID(x)` has chosen the insert id.
    has_chosen_id: bool,
}

/// The table's column that a result's column shows.
pub struct Origin<'a> {
    pub database: &'a str,
    pub table: &'a Table,
    pub position: usize,
    pub column: &'a Column,
}

#[derive(Default)]
pub(crate) struct MysqlState {
    pub counts_found_rows: Cell<bool>,
    pub report: RefCell<Report>,
    pub written: RefCell<written::Written>,
    pub diagnostics: RefCell<diagnostics::Diagnostics>,
    /// A name, since the database may be dropped and made again.
    database: RefCell<Option<String>>,
    autocommit: Cell<bool>,
    /// Only `autocommit = 0` has opened the block, which ends again unless the statement uses a table.
    is_block_tentative: Cell<bool>,
    /// What SET TRANSACTION asked of the next transaction.
    next_modes: Cell<TransactionModes>,
    table_locks: RefCell<Option<table_locks::TableLocks>>,
    user_variables: RefCell<HashMap<String, (Value, Type)>>,
    /// The system variables that have been set.
    system_variables: RefCell<HashMap<&'static str, Value>>,
    client_charset: Cell<Charset>,
    results_charset: Cell<Charset>,
    query_timeout: Cell<Option<std::time::Duration>>,
    /// The most rows that a query with no LIMIT returns.
    pub select_limit: Cell<Option<u64>>,
    /// Of the statement at hand.
    pub uses_no_table: Cell<bool>,
    named_locks: RefCell<HashMap<String, named_locks::NamedLock>>,
    last_insert_id: Cell<u64>,
    row_count: Cell<i64>,
    found_rows: Cell<u64>,
    /// Those of PREPARE, by name in lower case.
    prepared: RefCell<HashMap<String, Rc<MysqlPrepared>>>,
}

/// Dropping it rolls back its transaction.
pub struct MysqlSession(Session);

impl std::ops::Deref for MysqlSession {
    type Target = Session;

    fn deref(&self) -> &Session {
        &self.0
    }
}

impl MysqlSession {
    pub fn open(instance: &Arc<Instance>, login: &Login) -> Result<Self> {
        let name = login.database.as_deref();
        let is_real = |name: &&str| instance.catalog().0.find(Object::DATABASES, name).is_some();
        let handle = instance.register(&login.user, name.filter(is_real), Some(login.id))?;
        let session = Session::start(instance, handle, &login.user, &[])?;
        let state = &session.state;
        state.dialect.set(Dialect::MYSQL);
        state.mysql.counts_found_rows.set(login.counts_found_rows);
        state.start_variables(login.collation)?;
        name.map_or(Ok(()), |name| state.use_database(name))?;
        Ok(Self(session))
    }

    #[inline]
    pub fn is_autocommit(&self) -> bool {
        self.state.mysql.autocommit.get()
    }

    #[inline]
    pub fn is_in_transaction(&self) -> bool {
        self.state.is_in_block()
    }

    #[inline]
    pub fn dialect(&self) -> Dialect {
        self.state.dialect()
    }

    #[inline]
    pub fn results_charset(&self) -> Charset {
        self.state.mysql.results_charset.get()
    }

    /// What starts a fresh session of the same user in the same database. The user may have been renamed.
    pub fn login_again(&self, before: &Login) -> Result<Login> {
        let (state, catalog) = (&self.state, &self.state.schema().catalog);
        let role = catalog.role(state.handle.activity.role);
        let user =
            role.ok_or_else(|| error!(INVALID_AUTHORIZATION, "the user has been dropped"))?.name.clone();
        let database =
            state.mysql.database.borrow().clone().filter(|_| state.database() != Namespace::NO_DATABASE);
        Ok(Login { user, database, ..*before })
    }

    /// A client's SQL as text.
    #[inline]
    pub fn decode<'a>(&self, sql: &'a [u8]) -> Result<Cow<'a, str>> {
        mysql_text::decode(sql, self.state.mysql.client_charset.get().reader(), self.dialect())
    }

    /// A client's string, unless its bytes are not text.
    #[inline]
    pub fn text_of<'a>(&self, bytes: &'a [u8]) -> Option<Cow<'a, str>> {
        mysql_text::text_of(bytes, self.state.mysql.client_charset.get().reader())
    }

    /// The first statement, and the others if there are any.
    #[inline]
    pub fn split_first<'a>(&self, sql: &'a str) -> (&'a str, &'a str) {
        mysql_text::split_first(sql, self.dialect())
    }

    /// Runs one statement.
    pub fn run(&self, sql: &str, client: &mut dyn Client) -> Result<Report> {
        self.statement(sql, |state| match sql.trim_ascii() {
            "" | ";" => Err(error!(SYNTAX_ERROR, "Query was empty").number(1065)),
            _ => state.run_mysql_text(sql, client),
        })
    }

    pub fn use_database(&self, name: &str) -> Result<Report> {
        self.statement("", |state| state.use_database(name).map(|()| Completion::of("USE")))
    }

    pub fn kill(&self, id: u32) -> Result<Report> {
        self.statement("", |state| state.kill(id.into(), false).map(|()| Completion::of("KILL")))
    }

    /// One line on the server's state.
    pub fn statistics(&self) -> String {
        format!("Uptime: {}  Threads: {}", self.state.uptime_seconds(), self.state.instance.sessions().len())
    }

    #[inline]
    pub fn with_origin<T>(&self, column: &OutputColumn, work: impl FnOnce(Option<Origin>) -> T) -> T {
        let catalog = &self.state.schema.borrow().catalog;
        work(column.origin.as_ref().and_then(|origin| {
            let table = catalog.table(origin.relation)?;
            let database = catalog.get(catalog.get(table.schema)?.parent())?.name();
            Some(Origin {
                database,
                table,
                position: origin.position,
                column: table.columns.get(origin.position)?,
            })
        }))
    }

    #[inline]
    fn statement(&self, sql: &str, work: impl FnOnce(&State) -> Result<Completion>) -> Result<Report> {
        let outcome = self.0.guarded(|state| {
            state.handle.activity.begin(sql, state.statement_start.get());
            state.limit_query(sql);
            state.as_one_statement(work)
        });
        self.state.conclude(outcome)
    }
}

impl State {
    /// Only queries have a time limit.
    #[inline]
    fn limit_query(&self, sql: &str) {
        let hinted = mysql_text::time_hint(sql).map(|count| std::time::Duration::from_millis(count.into()));
        let usual = self.mysql.query_timeout.get().filter(|_| mysql_text::is_query(sql, self.dialect()));
        if let Some(timeout) = hinted.or(usual) {
            self.limit_statement(self.statement_start.get(), Some(timeout));
        }
    }

    fn run_mysql_text(&self, sql: &str, client: &mut dyn Client) -> Result<Completion> {
        self.run_cached_text(sql, client)?.map_or_else(|| self.run_text(sql, client), Ok)
    }

    fn conclude(&self, outcome: Result<Completion>) -> Result<Report> {
        let outcome = self.report_written(outcome);
        let (mysql, mut report) = (&self.mysql, self.mysql.report.take());
        report.warnings = mysql.diagnostics.borrow_mut().end_statement(outcome.as_ref().err());
        mysql.row_count.set(-1);
        let Completion { command, rows } = outcome?;
        if let Some(id) = report.generated_id {
            mysql.last_insert_id.set(id);
        }
        if matches!(command, "SELECT" | "SHOW" | "EXPLAIN") && report.affected_rows.is_none() {
            mysql.found_rows.set(rows.unwrap_or(0));
        } else {
            mysql.row_count.set(report.affected_rows.get_or_insert(rows.unwrap_or(0)).cast_signed());
        }
        Ok(report)
    }

    /// Hears each value that a statement stores in an AUTO_INCREMENT column. The client is told the first
    /// that was generated, or else the last.
    pub fn note_insert_id(&self, id: u64, is_generated: bool) {
        let report = &mut *self.mysql.report.borrow_mut();
        if report.generated_id.is_none() {
            report.generated_id = is_generated.then_some(id);
            if is_generated || !report.has_chosen_id {
                report.insert_id = id;
            }
        }
    }

    pub fn run_mysql(&self, statement: &MysqlStatement, client: &mut dyn Client) -> Result<Completion> {
        use MysqlStatement::*;
        match statement {
            Use(name) => self.use_database(&name.text),
            Set(assignments, values) => self.set_variables(assignments, values),
            SelectInto(query, variables) => return self.select_into(query, variables),
            Do(query) => self.first_row(query).map(drop),
            Transaction { command, snapshot } => self.control_mysql(command, *snapshot),
            Kill { session, only_query } => {
                let id = self.first_text(session)?.and_then(|text| text.parse().ok());
                self.kill(id.unwrap_or(0), *only_query)
            }
            LockTables(tables) => self.hold_tables(tables),
            Flush => Ok(()),
            Prepare(name, text) => self.prepare_named(name, text),
            Execute(name, variables) => return self.execute_named(name, variables, client),
            Deallocate(name) => self.deallocate_named(name),
            Users { statements, is_lenient } => self.change_users(statements, *is_lenient),
            WideGrant { grant, database } => self.grant_widely(grant, database.as_deref()),
            ShowGrants(user) => return self.show_grants(user, client),
            LoadData(load) => return self.load_data(load, client),
            ShowCount(query) => return self.show_count(query, client),
            ShowSchema { subject, filter } => return self.show_schema(subject, filter.as_ref(), client),
            ShowSession { subject, filter } => return self.show_session(*subject, filter.as_ref(), client),
        }?;
        Ok(Completion::of(""))
    }

    fn use_database(&self, name: &str) -> Result<()> {
        if name.eq_ignore_ascii_case(INFORMATION_SCHEMA) {
            self.enter_database(Some(INFORMATION_SCHEMA.to_owned()));
            return Ok(());
        }
        let found = self.schema().catalog.find(Object::DATABASES, name).map(Object::id);
        self.require(Privileges::CONNECT, found.ok_or_else(|| unknown_database(name))?)
            .map_err(|error| error.number(1044))?;
        self.enter_database(Some(name.to_owned()));
        Ok(())
    }

    /// Returns the one that it was in.
    pub fn enter_database(&self, name: Option<String>) -> Option<String> {
        let before = self.mysql.database.replace(name);
        if before != *self.mysql.database.borrow() {
            self.reload_schema();
        }
        before
    }

    /// For one that this session has dropped.
    pub fn leave_database(&self, name: &str) {
        self.mysql.database.borrow_mut().take_if(|own| own == name);
    }

    pub fn check_in_database(&self) -> Result<()> {
        self.schema().catalog.get(self.database()).map(drop).ok_or_else(twill_planner::no_database)
    }

    pub fn follow_database(&self, catalog: &Catalog) {
        self.handle.set_database(match self.mysql.database.borrow().as_deref() {
            Some(INFORMATION_SCHEMA) => Namespace::INFORMATION_SCHEMA,
            name => name
                .and_then(|name| catalog.find(Object::DATABASES, name))
                .map_or(Namespace::NO_DATABASE, Object::id),
        });
    }

    fn kill(&self, id: u64, only_query: bool) -> Result<()> {
        let known =
            self.instance.sessions().iter().find_map(|own| (u64::from(own.id) == id).then_some(own.id));
        let known = known.ok_or_else(|| error!(UNDEFINED_OBJECT, "Unknown thread id: {id}").number(1094))?;
        self.signal_session(known.cast_signed(), !only_query).map_err(|error| error.number(1095))?;
        self.handle.interrupt.check()
    }
}
