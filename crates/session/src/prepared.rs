//! Prepared statements, from the protocol and from PREPARE alike.

use std::cell::RefCell;
use std::rc::Rc;

use twill_plan::OutputColumn;
use twill_planner::Parameters;
use twill_syntax::ast::{RowStatement, Statement, StatementKind};
use twill_types::{Result, Type, Value, bail, error};

use crate::plan_cache::Compiled;
use crate::session::State;
use crate::{Client, Completion};

pub struct Prepared {
    /// `None` for an empty text.
    pub(crate) statement: Option<Statement>,
    pub(crate) declared: Vec<Type>,
    /// The start of its text, for the list of sessions.
    pub(crate) shown: std::cell::OnceCell<String>,
    parameters: Vec<Type>,
    columns: Option<Vec<OutputColumn>>,
    compiled: RefCell<Option<Rc<Compiled>>>,
}

impl Prepared {
    pub fn parameters(&self) -> &[Type] {
        &self.parameters
    }

    /// `None` if it returns no rows.
    pub fn columns(&self) -> Option<&[OutputColumn]> {
        self.columns.as_deref()
    }
}

/// The statement that is planned, which EXPLAIN has inside it.
fn planned_part(statement: &Statement) -> Option<&RowStatement> {
    match &statement.kind {
        StatementKind::Rows(rows) => Some(rows),
        StatementKind::Explain { statement, .. } => planned_part(statement),
        StatementKind::Declare(declare) => Some(&declare.query),
        _ => None,
    }
}

impl Compiled {
    pub fn returns_rows(&self) -> bool {
        self.command == "SELECT" || !self.bound.outputs.is_empty()
    }
}

impl State {
    /// Many drivers prepare the same text again for each execution, so this finds the last result.
    pub fn prepare_text(&self, sql: &str, types: &[Type]) -> Result<Rc<Prepared>> {
        let stamp = self.current_stamp();
        let is_current = |prepared: &Rc<Prepared>| {
            prepared.compiled.borrow().as_ref().is_some_and(|compiled| compiled.stamp == stamp)
        };
        if let Some(prepared) = self.by_text.borrow().prepared(sql, types).filter(is_current) {
            return self.check_usable(None).map(|()| prepared);
        }
        let mut statements = twill_syntax::parse(sql, self.dialect())?;
        if statements.len() > 1 {
            bail!(SYNTAX_ERROR, "cannot insert multiple commands into a prepared statement");
        }
        let prepared = self.prepare(statements.pop(), types)?;
        prepared.shown.get_or_init(|| crate::access::Tracker::shown(sql).to_owned());
        self.by_text.borrow_mut().keep_prepared(sql, &prepared);
        Ok(prepared)
    }

    pub fn prepare(&self, statement: Option<Statement>, types: &[Type]) -> Result<Rc<Prepared>> {
        self.check_usable(statement.as_ref())?;
        let planned = statement.as_ref().and_then(planned_part);
        let compiled = planned.map(|rows| self.compile(rows, Parameters::Declared(types))).transpose()?;
        let columns = match (statement.as_ref().map(|statement| &statement.kind), &compiled) {
            (Some(StatementKind::Rows(_)), Some(compiled)) => {
                compiled.returns_rows().then(|| compiled.bound.outputs.clone())
            }
            (Some(kind), _) => self.utility_columns(kind)?,
            _ => None,
        };
        let parameters = compiled.as_ref().map_or(types, |compiled| &compiled.bound.parameters).to_vec();
        Ok(Rc::new(Prepared {
            statement,
            declared: types.to_vec(),
            shown: std::cell::OnceCell::new(),
            parameters,
            columns,
            compiled: RefCell::new(compiled.map(Rc::new)),
        }))
    }

    pub fn name_prepared(&self, name: &str, prepared: Rc<Prepared>) -> Result<()> {
        let mut named = self.named.borrow_mut();
        if named.contains_key(name) {
            bail!(DUPLICATE_STATEMENT, "prepared statement \"{name}\" already exists");
        }
        named.insert(name.to_owned(), prepared);
        Ok(())
    }

    pub fn prepared(&self, name: &str) -> Result<Rc<Prepared>> {
        self.named.borrow().get(name).cloned().ok_or_else(|| match name {
            "" => error!(INVALID_STATEMENT_NAME, "unnamed prepared statement does not exist"),
            _ => error!(INVALID_STATEMENT_NAME, "prepared statement \"{name}\" does not exist"),
        })
    }

    /// The statement's planned part, with its relations locked, bound again if the schema has changed.
    pub fn locked(&self, prepared: &Prepared) -> Result<Option<Rc<Compiled>>> {
        let Some(compiled) = prepared.compiled.borrow().clone() else { return Ok(None) };
        if self.lock_relations(&compiled)? {
            return Ok(Some(compiled));
        }
        let rows = prepared.statement.as_ref().and_then(planned_part).expect("it was compiled before");
        let fresh = Rc::new(self.compile_and_lock(rows, Parameters::Declared(&prepared.parameters))?);
        // The client has been told the old types, and would misread the new ones.
        if !self.dialect().is_mysql()
            && !fresh.bound.outputs.iter().map(|output| output.ty).eq(compiled
                .bound
                .outputs
                .iter()
                .map(|output| output.ty))
        {
            return Err(twill_types::error!(
                FEATURE_NOT_SUPPORTED,
                "cached plan must not change result type"
            )
            .routine("RevalidateCachedQuery"));
        }
        prepared.compiled.replace(Some(fresh.clone()));
        Ok(Some(fresh))
    }

    pub fn run_prepared(
        &self,
        prepared: &Prepared,
        params: Vec<Value>,
        client: &mut dyn Client,
        describe: bool,
    ) -> Result<Completion> {
        let Some(statement) = &prepared.statement else { return Ok(Completion::of("")) };
        self.check_usable(Some(statement))?;
        match (&statement.kind, self.locked(prepared)?) {
            (StatementKind::Explain { options, .. }, Some(compiled)) => {
                self.explain(options, &compiled, params, client, describe)
            }
            (StatementKind::Declare(declare), Some(compiled)) => self.declare(declare, &compiled, params),
            (_, Some(compiled)) => self.run_compiled(&compiled, params, client, describe),
            (_, None) => self.run_statement(statement, client, describe),
        }
    }
}
