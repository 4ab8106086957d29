//! SHOW VARIABLES, STATUS, WARNINGS and PROCESSLIST.

use twill_functions::LikePattern;
use twill_planner::Parameters;
use twill_syntax::ast::{Expr, ExprKind, RowStatement, SessionFilter, SessionSubject};
use twill_syntax::mysql_text::string_literal;
use twill_types::{Error, Result, Text, Type, Value, datetime};

use crate::session::State;
use crate::{Client, Completion, OutputColumn};

const NAME: Type = Type::Varchar(Some(64));
const LINE: Type = Type::Varchar(Some(1024));
const SHORT_QUERY_CHARACTERS: usize = 100;

fn number(expr: &Expr) -> Result<usize> {
    match &expr.kind {
        ExprKind::Number(digits) => Ok(digits.parse().unwrap_or(usize::MAX)),
        _ => Err(Error::unsupported("a parameter here")),
    }
}

impl State {
    pub(super) fn uptime_seconds(&self) -> i64 {
        (datetime::now() - self.instance.started) / 1_000_000
    }

    pub(super) fn show_count(&self, query: &RowStatement, client: &mut dyn Client) -> Result<Completion> {
        self.mysql.diagnostics.borrow_mut().is_being_read = true;
        self.run_compiled(&self.compile_and_lock(query, Parameters::None)?, Vec::new(), client, true)
    }

    pub(super) fn show_session(
        &self,
        subject: SessionSubject,
        filter: Option<&SessionFilter>,
        client: &mut dyn Client,
    ) -> Result<Completion> {
        let pairs = match subject {
            SessionSubject::Variables { is_global } => self.listed_variables(is_global),
            SessionSubject::Status => {
                let sessions = self.instance.sessions();
                let is_running = |own: &&std::sync::Arc<crate::instance::SessionHandle>| {
                    own.running_since.load(std::sync::atomic::Ordering::Relaxed) != 0
                };
                vec![
                    ("Threads_connected", sessions.len().to_string()),
                    ("Threads_running", sessions.iter().filter(is_running).count().to_string()),
                    ("Uptime", self.uptime_seconds().to_string()),
                ]
            }
            SessionSubject::Warnings { only_errors } => {
                return self.show_warnings(only_errors, filter, client);
            }
            SessionSubject::Processes { is_full } => return self.show_processes(is_full, client),
        };
        let pattern = match filter {
            Some(SessionFilter::Where(condition)) => {
                let literal = |text: &str| string_literal(text, self.dialect());
                let rows: Vec<_> = pairs
                    .iter()
                    .map(|(name, value)| format!("ROW({}, {})", literal(name), literal(value)))
                    .collect();
                let table = format!("(VALUES {}) AS listed (Variable_name, Value)", rows.join(", "));
                return self.run_text(&format!("SELECT * FROM {table} WHERE {condition}"), client);
            }
            Some(SessionFilter::Like(pattern)) => LikePattern::new(&pattern.to_lowercase())?,
            _ => LikePattern::new("%")?,
        };
        let wanted = pairs.into_iter().filter(|(name, _)| pattern.matches(name.to_lowercase().as_bytes()));
        let rows = wanted.map(|(name, value)| vec![Value::text(name), Value::text(value)]).collect();
        self.show_rows(&[("Variable_name", NAME), ("Value", LINE)], rows, client)
    }

    fn show_warnings(
        &self,
        only_errors: bool,
        filter: Option<&SessionFilter>,
        client: &mut dyn Client,
    ) -> Result<Completion> {
        let mut rows = self.mysql.diagnostics.borrow().rows(only_errors);
        self.mysql.diagnostics.borrow_mut().is_being_read = true;
        if let Some(SessionFilter::Limit(count, skip)) = filter {
            rows = rows.into_iter().skip(skip.as_ref().map_or(Ok(0), number)?).take(number(count)?).collect();
        }
        self.show_rows(&[("Level", NAME), ("Code", Type::Int4), ("Message", LINE)], rows, client)
    }

    fn show_processes(&self, is_full: bool, client: &mut dyn Client) -> Result<Completion> {
        let row = |session: Vec<Value>| {
            let [_, database, id, _, user, _, address, Value::Int(port), _, _, since, state, query] =
                &session[..]
            else {
                return None;
            };
            let is_active = state.as_str() == "active";
            let shown =
                query.as_str().chars().take(if is_full { usize::MAX } else { SHORT_QUERY_CHARACTERS });
            Some(vec![
                id.clone(),
                user.clone(),
                Value::text(format!("{}:{port}", address.as_str())),
                database.clone(),
                Value::text(if is_active { "Query" } else { "Sleep" }),
                Value::Int(if since.is_null() { 0 } else { (datetime::now() - since.as_int()) / 1_000_000 }),
                Value::text(if is_active { "executing" } else { "" }),
                if is_active { Value::text(shown.collect::<String>()) } else { Value::Null },
            ])
        };
        let mut rows: Vec<_> = self.activity_rows().into_iter().filter_map(row).collect();
        rows.sort();
        let columns = [
            ("Id", Type::Int8),
            ("User", NAME),
            ("Host", NAME),
            ("db", NAME),
            ("Command", NAME),
            ("Time", Type::Int4),
            ("State", NAME),
            ("Info", LINE),
        ];
        self.show_rows(&columns, rows, client)
    }

    pub(super) fn show_rows(
        &self,
        columns: &[(&str, Type)],
        rows: Vec<Vec<Value>>,
        client: &mut dyn Client,
    ) -> Result<Completion> {
        let column = |(id, (name, ty)): (usize, &(&str, Type))| OutputColumn {
            id,
            name: Text::new(name),
            ty: *ty,
            origin: None,
        };
        let (columns, count): (Vec<_>, _) = (columns.iter().enumerate().map(column).collect(), rows.len());
        self.send_rows(&columns, rows, client, true).map(|()| Completion::counted("SHOW", count as u64))
    }
}
