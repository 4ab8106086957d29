//! Reads and assigns variables. A user variable holds an integer, a decimal, a double, text or bytes.

use twill_plan::Flow;
use twill_planner::{Namespace, Parameters};
use twill_syntax::ast::{RowStatement, VariableAssignment};
use twill_types::{Result, Type, Value, error, text};

use crate::session::State;
use crate::{Completion, Severity};

const MAX_NAME_CHARACTERS: usize = 64;
const UNSET: (Value, Type) = (Value::Null, Type::Text);

pub(super) fn integer(number: i64) -> (Value, Type) {
    (Value::Int(number), Type::Int8)
}

impl State {
    pub fn variable(&self, name: &str) -> Result<(Value, Type)> {
        let (mysql, text) = (&self.mysql, |text: String| (Value::text(text), Type::Text));
        Ok(match name {
            "@@last_insert_id" => integer(mysql.last_insert_id.get().cast_signed()),
            "row_count()" => integer(mysql.row_count.get()),
            "found_rows()" => integer(mysql.found_rows.get().cast_signed()),
            "database()" if self.database() == Namespace::NO_DATABASE => UNSET,
            "database()" => match self.schema().catalog.get(self.database()) {
                Some(database) => text(database.name().to_owned()),
                None => text(super::INFORMATION_SCHEMA.to_owned()),
            },
            "current_user()" => text(format!("{}@%", self.current_user())),
            "user()" => {
                let client = self.handle.activity.client.get().map(|client| client.ip().to_canonical());
                let host = client
                    .filter(|own| !own.is_loopback())
                    .map_or("localhost".to_owned(), |own| own.to_string());
                text(format!("{}@{host}", self.current_user()))
            }
            _ if name.starts_with("@@") => self.system_variable(name)?,
            _ => mysql.user_variables.borrow().get(name).cloned().unwrap_or(UNSET),
        })
    }

    /// For `:=` and `LAST_INSERT_ID(x)`.
    pub fn assign_in_expression(&self, name: &str, value: Value, ty: Type) -> Result<()> {
        if name != "@@last_insert_id" {
            return self.set_user_variable(name, self.as_variable(value, ty));
        }
        let id = if value.is_null() { 0 } else { value.as_int().cast_unsigned() };
        self.mysql.last_insert_id.set(id);
        let report = &mut *self.mysql.report.borrow_mut();
        (report.insert_id, report.has_chosen_id) = (id, true);
        Ok(())
    }

    fn as_variable(&self, value: Value, ty: Type) -> (Value, Type) {
        match value {
            Value::Null if ty.is_number() => (value, if ty.is_integer() { Type::Int8 } else { Type::Float8 }),
            Value::Null => UNSET,
            Value::Bool(truth) => integer(truth.into()),
            Value::Int(number) if ty.is_integer() => integer(number),
            Value::Decimal(_) if ty.is_unsigned() && ty.integer_range().is_some() => (value, Type::UNSIGNED),
            Value::Float(_) => (value, Type::Float8),
            Value::Decimal(_) => (value, Type::NUMERIC),
            Value::Bytes(_) if ty.plain() == Type::Bytea => (value, Type::Bytea),
            Value::Text(_) if ty.is_string() => (value, Type::Text),
            _ => (Value::text(self.as_text(&value, ty)), Type::Text),
        }
    }

    pub(super) fn as_text(&self, value: &Value, ty: Type) -> String {
        let mut bytes = Vec::new();
        text::format_mysql(value, ty, &self.settings.borrow().style, &mut bytes);
        String::from_utf8_lossy(&bytes).into_owned()
    }

    pub(super) fn set_user_variable(&self, name: &str, (value, ty): (Value, Type)) -> Result<()> {
        let mut variables = self.mysql.user_variables.borrow_mut();
        let before = match variables.get_mut(name) {
            Some(known) if value.is_null() => {
                known.0 = value;
                ty
            }
            Some(known) => std::mem::replace(known, (value, ty)).1,
            None if !(1..=MAX_NAME_CHARACTERS).contains(&name[1..].chars().count()) => {
                let message =
                    format!("the name of a user variable must have 1 to {MAX_NAME_CHARACTERS} characters");
                return Err(error!(INVALID_NAME, "{message}").number(3061));
            }
            None => variables.insert(name.to_owned(), (value, ty)).unwrap_or(UNSET).1,
        };
        if before != ty {
            self.invalidate_plans();
        }
        Ok(())
    }

    /// The first row as variables would hold it, and the number of rows up to 2.
    pub(super) fn first_row(&self, query: &RowStatement) -> Result<(Vec<(Value, Type)>, u64)> {
        let compiled = self.compile_and_lock(query, Parameters::None)?;
        let (planned, mut count) = (self.plan(&compiled, &[])?, 0);
        let mut row = vec![UNSET; planned.query.outputs.len()];
        self.run_query(&planned.query, compiled.command, Vec::new(), None, &mut |frame| {
            count += 1;
            if count > 1 {
                return Ok(Flow::Enough);
            }
            for (slot, output) in row.iter_mut().zip(&planned.query.outputs) {
                *slot = self.as_variable(frame.columns[output.id].clone(), output.ty);
            }
            Ok(Flow::More)
        })?;
        Ok((row, count))
    }

    /// `None` for NULL.
    pub(super) fn first_text(&self, query: &RowStatement) -> Result<Option<String>> {
        let (row, _) = self.first_row(query)?;
        Ok(row.first().filter(|(value, _)| !value.is_null()).map(|(value, ty)| self.as_text(value, *ty)))
    }

    pub(super) fn select_into(&self, query: &RowStatement, variables: &[String]) -> Result<Completion> {
        let (row, count) = self.first_row(query)?;
        if row.len() != variables.len() {
            let message = format!("the query has {} columns for {} variables", row.len(), variables.len());
            return Err(error!(CARDINALITY_VIOLATION, "{message}").number(1222));
        }
        if count == 0 {
            self.notify(Severity::Warning, error!(WARNING, "the query found no row").number(1329));
        } else {
            variables.iter().zip(row).try_for_each(|(name, value)| self.set_user_variable(name, value))?;
        }
        if count > 1 {
            return Err(error!(CARDINALITY_VIOLATION, "the query found more than one row").number(1172));
        }
        Ok(Completion::counted("SELECT INTO", count))
    }

    /// All values are computed and checked before any is assigned.
    pub(super) fn set_variables(
        &self,
        assignments: &[VariableAssignment],
        values: &RowStatement,
    ) -> Result<()> {
        let (mut user, mut system) = (Vec::new(), Vec::new());
        for (VariableAssignment { variable, is_default }, value) in
            assignments.iter().zip(self.first_row(values)?.0)
        {
            if variable.starts_with("@@") {
                self.plan_change(variable, (!is_default).then_some(value), &mut system)?;
            } else {
                user.push((variable, value));
            }
        }
        user.into_iter().try_for_each(|(name, value)| self.set_user_variable(name, value))?;
        system.into_iter().try_for_each(|change| self.apply_change(change))
    }
}
