//! Runs a parsed statement of any kind, and the small commands that need no file of their own.

use std::rc::Rc;
use std::time::Instant;

use twill_functions::Context;
use twill_plan::{Flow, Frame, OutputColumn, Profile};
use twill_planner::{ExplainOptions, Parameters};
use twill_syntax::ast::{self, Discard, NamedOption, OptionValue, Statement, StatementKind};
use twill_txn::TableLock;
use twill_types::{Error, Result, Text, Type, Value, bail, error};

use crate::agenda::Item;
use crate::plan_cache::Compiled;
use crate::session::State;
use crate::settings::{self};
use crate::system_views::{relations, topology_columns};
use crate::transaction::Block;
use crate::{Client, Completion, Prepared, Row, Severity};

fn text_columns(names: &[&str]) -> Vec<OutputColumn> {
    names
        .iter()
        .enumerate()
        .map(|(id, name)| OutputColumn { id, name: Text::new(name), ty: Type::Text, origin: None })
        .collect()
}

fn show_columns(name: Option<&ast::Name>) -> Vec<OutputColumn> {
    match name {
        Some(name) => {
            text_columns(&[settings::definition(&name.text).map_or(&name.text, |definition| definition.name)])
        }
        None => text_columns(&["name", "setting"]),
    }
}

const PLAN_COLUMN: [&str; 1] = ["QUERY PLAN"];

/// An option that is on when named alone.
pub(crate) fn option_flag(option: &NamedOption) -> Result<bool> {
    let invalid = || error!(SYNTAX_ERROR, "{} requires a Boolean value", option.name).at(option.name.offset);
    match &option.value {
        OptionValue::Absent => Ok(true),
        OptionValue::Text(value) => settings::parse_bool(&option.name.text, value).map_err(|_| invalid()),
        _ => Err(invalid()),
    }
}

/// The values of a SET as one text. `None` is DEFAULT.
pub(crate) fn setting_text(name: &str, values: &[String]) -> Result<Option<String>> {
    let values: Vec<_> = match name.to_ascii_lowercase().as_str() {
        "search_path" => values.iter().map(|name| twill_types::quote_identifier(name).into_owned()).collect(),
        "datestyle" => values.to_vec(),
        _ if values.len() > 1 => bail!(INVALID_PARAMETER_VALUE, "SET {name} takes only one argument"),
        _ => values.to_vec(),
    };
    Ok((!values.is_empty()).then(|| values.join(", ")))
}

impl State {
    /// With `describe`, the client is told the columns of any rows.
    pub fn run_statement(
        &self,
        statement: &Statement,
        client: &mut dyn Client,
        describe: bool,
    ) -> Result<Completion> {
        self.check_usable(Some(statement))?;
        if self.dialect().is_mysql() {
            self.commit_before(&statement.kind)?;
        }
        let command = match &statement.kind {
            StatementKind::Mysql(own) => return self.run_mysql(own, client),
            StatementKind::Rows(rows) => {
                return self.run_compiled(
                    &self.compile_and_lock(rows, Parameters::None)?,
                    Vec::new(),
                    client,
                    describe,
                );
            }
            StatementKind::Transaction(command) => return self.control(command),
            StatementKind::Ddl(ddl) => return self.run_ddl(ddl),
            StatementKind::Access(access) => self.run_access(access)?,
            StatementKind::Copy(copy) => return self.copy(copy, client),
            StatementKind::Explain { options, statement } => {
                let (compiled, params) = self.explained(statement)?;
                return self.explain(options, &compiled, params, client, describe);
            }
            StatementKind::Execute { name, arguments } => {
                let (prepared, params) = self.with_arguments(name, arguments)?;
                return self.run_prepared(&prepared, params, client, describe);
            }
            StatementKind::Prepare { name, types, statement } => {
                let types = types
                    .iter()
                    .map(|name| {
                        self.with_binder(|binder| binder.namespace.resolve_type(name)).map(Type::base)
                    })
                    .collect::<Result<Vec<_>>>()?;
                self.name_prepared(&name.text, self.prepare(Some(Statement::clone(statement)), &types)?)
                    .map(|()| "PREPARE")?
            }
            StatementKind::Deallocate(Some(name)) => {
                self.prepared(&name.text)?;
                self.named.borrow_mut().remove(&name.text);
                "DEALLOCATE"
            }
            StatementKind::Deallocate(None) => {
                self.named.borrow_mut().retain(|name, _| name.is_empty());
                "DEALLOCATE ALL"
            }
            StatementKind::Analyze(tables) => self.analyze(tables, true).map(|()| "ANALYZE")?,
            StatementKind::Vacuum { tables, analyze } => {
                self.check_outside_block("VACUUM")?;
                self.analyze(tables, *analyze).map(|()| "VACUUM")?
            }
            StatementKind::Checkpoint => self
                .authorize_checkpoint()
                .and_then(|()| self.instance.store.checkpoint())
                .map(|()| "CHECKPOINT")?,
            StatementKind::Set { name, values, local } => {
                self.set_command(&name.text, values, *local).map(|()| "SET")?
            }
            StatementKind::Reset(Some(name)) => self.set(&name.text, None, false).map(|()| "RESET")?,
            StatementKind::Reset(None) => self.reset_all().map(|()| "RESET")?,
            StatementKind::Show(name) => {
                let rows = match name {
                    Some(name) => {
                        vec![vec![self.show(&name.text).ok_or_else(|| settings::unknown(&name.text))?]]
                    }
                    None => settings::definitions()
                        .map(|setting| {
                            vec![setting.name.to_owned(), self.show(setting.name).unwrap_or_default()]
                        })
                        .collect(),
                };
                self.send_text(&show_columns(name.as_ref()), rows, client, describe).map(|()| "SHOW")?
            }
            StatementKind::ShowTopology(name) => self
                .send_rows(&topology_columns(), self.topology(name)?, client, describe)
                .map(|()| "SHOW")?,
            StatementKind::Discard(what) => self.discard(*what)?,
            StatementKind::Declare(declare) => {
                return self.declare(
                    declare,
                    &self.compile_and_lock(&declare.query, Parameters::None)?,
                    Vec::new(),
                );
            }
            StatementKind::Fetch { cursor, motion, returns_rows } => {
                let rows =
                    self.fetch_named(&cursor.text, *motion, returns_rows.then_some(client), describe)?;
                return Ok(Completion::counted(if *returns_rows { "FETCH" } else { "MOVE" }, rows));
            }
            StatementKind::Close(Some(name)) => {
                match self.named_portal(&name.text) {
                    Some(portal) => crate::Portal::close(&portal),
                    None => self.forget_cursor(&self.cursor(&name.text)?),
                }
                "CLOSE CURSOR"
            }
            StatementKind::Close(None) => {
                self.close_cursors();
                "CLOSE CURSOR ALL"
            }
            StatementKind::Lock { tables, mode, nowait } => {
                self.lock_tables(tables, *mode, *nowait).map(|()| "LOCK TABLE")?
            }
            StatementKind::Listen(channel) => {
                self.schedule(Item::Listen(channel.text.clone()));
                "LISTEN"
            }
            StatementKind::Unlisten(channel) => {
                self.schedule(Item::Unlisten(channel.as_ref().map(|channel| channel.text.clone())));
                "UNLISTEN"
            }
            StatementKind::Notify { channel, payload } => {
                self.send_notification(&channel.text, payload).map(|()| "NOTIFY")?
            }
            StatementKind::SetConstraints { names, deferred } => {
                self.set_constraints(names, *deferred).map(|()| "SET CONSTRAINTS")?
            }
        };
        Ok(Completion::of(command))
    }

    /// The columns of a statement that is not a query, if it returns rows.
    pub fn utility_columns(&self, kind: &StatementKind) -> Result<Option<Vec<OutputColumn>>> {
        Ok(match kind {
            StatementKind::Explain { .. } => Some(text_columns(&PLAN_COLUMN)),
            StatementKind::ShowTopology(_) => Some(topology_columns()),
            StatementKind::Fetch { cursor, returns_rows: true, .. } => self.fetched_columns(&cursor.text),
            StatementKind::Show(name) => Some(show_columns(name.as_ref())),
            StatementKind::Execute { name, .. } => self.prepared(&name.text)?.columns().map(<[_]>::to_vec),
            _ => None,
        })
    }

    fn send_text(
        &self,
        columns: &[OutputColumn],
        rows: Vec<Vec<String>>,
        client: &mut dyn Client,
        describe: bool,
    ) -> Result<()> {
        let rows = rows.into_iter().map(|row| row.into_iter().map(Value::text).collect());
        self.send_rows(columns, rows.collect(), client, describe)
    }

    pub fn send_rows(
        &self,
        columns: &[OutputColumn],
        rows: Vec<Vec<Value>>,
        client: &mut dyn Client,
        describe: bool,
    ) -> Result<()> {
        if describe {
            client.columns(columns)?;
        }
        let settings = self.settings();
        rows.iter().try_for_each(|frame| client.row(Row { columns, frame, style: &settings.style }))
    }

    fn set_command(&self, name: &str, values: &[String], local: bool) -> Result<()> {
        if local && self.block.get() == Block::None {
            self.notify(
                Severity::Warning,
                error!(NO_ACTIVE_TRANSACTION, "SET LOCAL can only be used in transaction blocks"),
            );
        }
        self.set(name, setting_text(name, values)?.as_deref(), local)
    }

    fn reset_all(&self) -> Result<()> {
        let schema = self.schema();
        let initial = self.initial_settings.borrow().clone();
        self.change_settings(false, &|settings| {
            let identity = settings.identity;
            settings.clone_from(&initial);
            settings.assume(identity, &schema.catalog)
        })
    }

    fn discard(&self, what: Discard) -> Result<&'static str> {
        if what == Discard::All {
            self.check_outside_block("DISCARD ALL")?;
            self.change_role("session_authorization", None, false)?;
            self.reset_all()?;
            self.named.borrow_mut().clear();
            self.close_cursors();
            self.advisory_locks.take();
            self.schedule(Item::Unlisten(None));
        }
        if matches!(what, Discard::All | Discard::Temporary) {
            self.drop_temporary()?;
        }
        if matches!(what, Discard::All | Discard::Plans) {
            self.by_text.borrow_mut().clear();
            self.invalidate_plans();
        }
        if matches!(what, Discard::All | Discard::Sequences) {
            self.sequence_values.borrow_mut().clear();
        }
        Ok(["DISCARD ALL", "DISCARD PLANS", "DISCARD SEQUENCES", "DISCARD TEMP"][what as usize])
    }

    /// Old versions go by themselves, so VACUUM without ANALYZE only checks the names.
    fn analyze(&self, names: &[ast::ObjectName], sample: bool) -> Result<()> {
        let tables = self.locking(|binder| {
            let namespace = binder.namespace;
            let objects: Vec<_> = match names {
                [] => {
                    relations(namespace.catalog, namespace.database).map(|(_, relation)| relation).collect()
                }
                _ => names.iter().map(|name| namespace.relation(name)).collect::<Result<_>>()?,
            };
            let ids: std::collections::BTreeSet<_> = objects
                .into_iter()
                .filter(|object| self.may_maintain(object, !names.is_empty()))
                .map(|object| object.lock_id())
                .collect();
            let tables: Vec<_> =
                ids.into_iter().filter_map(|id| namespace.catalog.table(id).cloned()).collect();
            let locks = tables.iter().map(|table| (table.id, TableLock::Read)).collect();
            Ok((tables, locks))
        })?;
        for table in tables.iter().filter(|_| sample) {
            self.instance.statistics.sample(&self.instance.store, table)?;
        }
        self.invalidate_plans();
        Ok(())
    }

    pub fn with_arguments(
        &self,
        name: &ast::Name,
        arguments: &[ast::Expr],
    ) -> Result<(Rc<Prepared>, Vec<Value>)> {
        let prepared = self.prepared(&name.text)?;
        let types = prepared.parameters();
        if arguments.len() != types.len() && !types.is_empty() {
            return Err(error!(SYNTAX_ERROR, "wrong number of parameters for prepared statement \"{name}\"")
                .detail(format!("Expected {} parameters but got {}.", types.len(), arguments.len())));
        }
        let params = self.with_binder(|binder| {
            let context = Context { environment: binder.environment, host: Some(self) };
            arguments
                .iter()
                .zip(types)
                .map(|(source, ty)| binder.constant(source, *ty)?.eval(&mut Frame::default(), &context))
                .collect::<Result<_>>()
        })?;
        Ok((prepared, params))
    }

    fn explained(&self, statement: &Statement) -> Result<(Rc<Compiled>, Vec<Value>)> {
        let unsupported = || Error::unsupported("EXPLAIN of this kind of statement");
        match &statement.kind {
            StatementKind::Rows(rows) => {
                Ok((Rc::new(self.compile_and_lock(rows, Parameters::None)?), Vec::new()))
            }
            StatementKind::Execute { name, arguments } => {
                let (prepared, params) = self.with_arguments(name, arguments)?;
                Ok((self.locked(&prepared)?.ok_or_else(unsupported)?, params))
            }
            _ => Err(unsupported()),
        }
    }

    pub fn explain(
        &self,
        options: &[NamedOption],
        compiled: &Compiled,
        params: Vec<Value>,
        client: &mut dyn Client,
        describe: bool,
    ) -> Result<Completion> {
        let (environment, shown_params) = (self.environment(), params.clone());
        let mut shown = ExplainOptions {
            estimates: true,
            timing: true,
            verbose: false,
            profile: None,
            environment: &environment,
            params: &shown_params,
            shards: self.instance.store.shard_count(),
        };
        let (mut analyze, mut summary) = (false, None);
        for option in options {
            match (option.name.text.as_str(), &option.value) {
                ("analyze" | "analyse", _) => analyze = option_flag(option)?,
                ("verbose", _) => shown.verbose = option_flag(option)?,
                ("costs", _) => shown.estimates = option_flag(option)?,
                ("timing", _) => shown.timing = option_flag(option)?,
                ("summary", _) => summary = Some(option_flag(option)?),
                ("buffers" | "settings" | "wal" | "memory", _) => drop(option_flag(option)?),
                ("format", OptionValue::Text(format)) if format.eq_ignore_ascii_case("text") => {}
                (name @ ("format" | "generic_plan" | "serialize"), _) => {
                    return Err(Error::unsupported(format!("this value of EXPLAIN's {name} option")));
                }
                (name, _) => {
                    return Err(
                        error!(SYNTAX_ERROR, "unrecognized EXPLAIN option \"{name}\"").at(option.name.offset)
                    );
                }
            }
        }
        if compiled.bound.hides_rows {
            // Estimates and counts of the rows that were passed over would tell of hidden values.
            if analyze {
                bail!(
                    INSUFFICIENT_PRIVILEGE,
                    "permission denied to analyze a query on rows that are hidden from this role"
                );
            }
            shown.estimates = false;
        }
        let start = Instant::now();
        let planned = self.plan(compiled, &params)?;
        let mut times = vec![("Planning", start.elapsed())];
        let profile = analyze.then(|| Profile::new(planned.query.node_count));
        if analyze {
            let start = Instant::now();
            self.run_query(&planned.query, compiled.command, params, profile.as_ref(), &mut |_| {
                Ok(Flow::More)
            })?;
            times.push(("Execution", start.elapsed()));
        }
        let mut lines =
            twill_planner::explain(&planned.query, ExplainOptions { profile: profile.as_ref(), ..shown });
        if summary.unwrap_or(analyze) {
            lines.extend(
                times
                    .iter()
                    .map(|(stage, time)| format!("{stage} Time: {:.3} ms", time.as_secs_f64() * 1000.0)),
            );
        }
        self.send_text(
            &text_columns(&PLAN_COLUMN),
            lines.into_iter().map(|line| vec![line]).collect(),
            client,
            describe,
        )?;
        Ok(Completion::of("EXPLAIN"))
    }
}
