//! What functions ask of their session.

use std::sync::Arc;

use twill_catalog::{Object, Privileges, Sequence};
use twill_functions::Host;
use twill_syntax::ast;
use twill_txn::TableLock;
use twill_types::{Error, Reg, Result, Type, Value, bail, error};

use crate::session::State;
use crate::settings::{self, SERVER_VERSION, on_or_off};

/// What a function has done outside the rows.
pub(crate) enum Effect {
    Locked(twill_functions::AdvisoryKey, bool),
    Notified(crate::agenda::Mark),
}

impl State {
    /// A relation by name, or by id in digits.
    fn relation_named(&self, text: &str) -> Result<Object> {
        if let Ok(id) = text.parse() {
            let found = self.schema().catalog.get(id).cloned();
            return found.ok_or_else(|| error!(UNDEFINED_TABLE, "relation with OID {id} does not exist"));
        }
        let name = twill_syntax::parse_object_name(text, self.dialect()).map_err(Error::without_position)?;
        self.with_binder(|binder| binder.namespace.relation(&name).cloned()).map_err(Error::without_position)
    }

    fn sequence(&self, text: &str) -> Result<Arc<Sequence>> {
        loop {
            let stamp = self.current_stamp();
            let sequence = match self.relation_named(text)? {
                Object::Sequence(sequence) => sequence,
                other => bail!(WRONG_OBJECT_TYPE, "\"{}\" is not a sequence", other.name()),
            };
            self.lock(sequence.id, TableLock::Read)?;
            if self.current_stamp() == stamp {
                return Ok(sequence);
            }
        }
    }

    pub fn show(&self, name: &str) -> Option<String> {
        Some(match name.to_ascii_lowercase().as_str() {
            "transaction_isolation" => self.transaction().isolation.to_owned(),
            "max_connections" => self.instance.max_sessions.to_string(),
            "transaction_read_only" => on_or_off(self.transaction().read_only).to_owned(),
            "transaction_deferrable" => on_or_off(self.transaction().deferrable).to_owned(),
            _ => self.settings().get(name)?.to_owned(),
        })
    }

    /// `None` goes back to the value at login.
    pub fn set(&self, name: &str, value: Option<&str>, local: bool) -> Result<()> {
        let initial = self.initial_settings.borrow().clone();
        self.as_actor(|actor| settings::check_may_set(actor, name))?;
        match name.to_ascii_lowercase().as_str() {
            key @ ("transaction_isolation" | "transaction_read_only" | "transaction_deferrable") => {
                match value {
                    None => bail!(FEATURE_NOT_SUPPORTED, "parameter \"{key}\" cannot be reset"),
                    Some(level) if key == "transaction_isolation" => self.set_isolation(level),
                    Some(value) if key == "transaction_read_only" => {
                        self.set_read_only(settings::parse_bool(name, value)?)
                    }
                    Some(value) => self.set_deferrable(settings::parse_bool(name, value)?),
                }
            }
            key if crate::access::Identity::is_setting(key) => self.change_role(key, value, local),
            key => {
                let value =
                    value.or(initial.get(name)).unwrap_or(if key.starts_with("enable_") { "on" } else { "" });
                let user = self.current_user();
                self.change_settings(local, &|settings| settings.set(name, value, &user))
            }
        }
    }
}

impl Host for State {
    fn next_value(&self, sequence: &str) -> Result<i64> {
        let sequence = self.sequence(sequence)?;
        self.require_next_value(&sequence)?;
        self.check_may_write(sequence.id, "nextval()")?;
        let value = self.instance.sequences.next(&sequence, &self.client)?;
        self.sequence_values.borrow_mut().insert(sequence.id, value);
        self.last_sequence.set(Some(sequence.id));
        Ok(value)
    }

    fn auto_increment(&self, sequence: &str, given: Option<i64>, rows: i64) -> Result<i64> {
        // A PostgreSQL session could call it by its quoted name, and needs more right than this to set a counter.
        if !self.dialect().is_mysql() {
            return Err(twill_types::Error::unsupported("AUTO_INCREMENT on this port"));
        }
        self.number_row(&*self.sequence(sequence)?, given, rows)
    }

    fn note_number(&self, number: i64) {
        self.note_stored_number(number);
    }

    fn note_overwrite(&self, is_changed: bool) {
        self.mysql.written.borrow_mut().note_overwrite(is_changed);
    }

    fn current_value(&self, sequence: Option<&str>) -> Result<i64> {
        let sequence = sequence.map(|name| self.sequence(name)).transpose()?;
        let id = sequence.as_ref().map(|sequence| sequence.id).or(self.last_sequence.get());
        id.map_or(Ok(()), |id| self.require(Privileges::SELECT | Privileges::USAGE, id))?;
        let value = id
            .filter(|id| self.schema().catalog.get(*id).is_some())
            .and_then(|id| self.sequence_values.borrow().get(&id).copied());
        value.ok_or_else(|| match sequence {
            Some(sequence) => error!(
                OBJECT_NOT_READY,
                "currval of sequence \"{}\" is not yet defined in this session", sequence.name
            ),
            None => error!(OBJECT_NOT_READY, "lastval is not yet defined in this session"),
        })
    }

    fn set_value(&self, sequence: &str, value: i64, is_called: bool) -> Result<()> {
        let sequence = self.sequence(sequence)?;
        self.require(Privileges::UPDATE, sequence.id)?;
        self.check_may_write(sequence.id, "setval()")?;
        self.instance.sequences.set(&sequence, &self.client, value, is_called)?;
        self.sequence_values.borrow_mut().extend(is_called.then_some((sequence.id, value)));
        Ok(())
    }

    fn object_id(&self, kind: Reg, name: &str) -> Result<i64> {
        match kind {
            Reg::Type
                if let Some((_, id)) = crate::pg_catalog::PSEUDO_TYPES
                    .iter()
                    .find(|(own, _)| *own == name.trim_start_matches("pg_catalog.")) =>
            {
                Ok(id.cast_signed())
            }
            Reg::Type => {
                let name = twill_syntax::parse_type_name(name, self.dialect());
                let declared =
                    name.and_then(|name| self.with_binder(|binder| binder.namespace.declared_type(&name)));
                let (ty, domain) = declared.map_err(Error::without_position)?;
                Ok(domain.map_or(ty.oid().into(), |own| own.oid().cast_signed()))
            }
            _ => self.id_named(kind, name)?.map(u64::cast_signed).ok_or_else(|| {
                Error::unsupported(format_args!("a name as input for type {}", Type::Reg(kind)))
            }),
        }
    }

    fn object_name(&self, kind: Reg, id: i64) -> Result<Option<String>> {
        Ok(self.name_of_id(kind, id.cast_unsigned()))
    }

    fn input_fault(&self, text: &str, type_name: &str) -> Result<Option<Error>> {
        let name =
            twill_syntax::parse_type_name(type_name, self.dialect()).map_err(Error::without_position)?;
        let (ty, _) = self
            .with_binder(|binder| binder.namespace.declared_type(&name))
            .map_err(Error::without_position)?;
        // A cast tests a domain's checks and finds a `reg*` name, but would cut a string that is too long.
        let literal = Box::new(ast::Expr { kind: ast::ExprKind::String(text.to_owned()), offset: 0 });
        let outcome = self
            .constant(&ast::Expr { kind: ast::ExprKind::Cast(literal, name), offset: 0 }, ty)
            .and_then(|value| {
                let is_named = ty.contains(&|ty| matches!(ty, Type::Reg(_)));
                if is_named { Ok(value) } else { twill_types::text::parse(text, ty, &self.settings().style) }
            });
        match outcome {
            Err(error) if ["22", "23", "3F", "42", "54"].contains(&&error.state.0[..2]) => Ok(Some(error)),
            other => other.map(|_| None),
        }
    }

    fn describe_object(&self, function: &str, arguments: &[Value]) -> Result<Value> {
        self.with_scope(None, |scope| scope.call(function, arguments))
    }

    fn setting(&self, name: &str) -> Option<String> {
        match name {
            "current_user" => Some(self.current_user()),
            "current_database" => {
                self.schema().catalog.get(self.database()).map(|database| database.name().to_owned())
            }
            "current_schema" => self.with_binder(|binder| {
                binder
                    .namespace
                    .search_path
                    .iter()
                    .find(|name| {
                        !name.starts_with(twill_planner::TEMPORARY_PREFIX)
                            && binder.namespace.usable_schema(name).is_some()
                    })
                    .cloned()
            }),
            "version" => Some(format!("PostgreSQL {SERVER_VERSION} on {}", std::env::consts::ARCH)),
            "backend_pid" => Some(self.handle.id.to_string()),
            _ => self.show(name),
        }
    }

    fn set_setting(&self, name: &str, value: &str, local: bool) -> Result<()> {
        self.set(name, Some(value), local)
    }

    fn session_value(&self, name: &str) -> Result<(Value, Type)> {
        self.variable(name)
    }

    fn set_session_value(&self, name: &str, value: Value, ty: Type) -> Result<()> {
        self.assign_in_expression(name, value, ty)
    }

    fn advisory_lock(&self, lock: twill_functions::AdvisoryLock) -> Result<bool> {
        let is_taken = self.take_advisory_lock(lock)?;
        if is_taken && lock.for_session {
            self.effects.borrow_mut().push(Effect::Locked(lock.key, lock.shared));
        }
        Ok(is_taken)
    }

    fn advisory_unlock(&self, key: twill_functions::AdvisoryKey, shared: bool) -> bool {
        self.release_advisory_lock(key, shared)
    }

    fn advisory_unlock_all(&self) {
        self.advisory_locks.take();
    }

    fn absorb_cancel(&self) -> bool {
        self.mysql.uses_no_table.get().then(|| self.handle.interrupt.clear()).is_some()
    }

    fn named_lock(&self, function: &str, arguments: &[Value]) -> Result<Option<i64>> {
        self.use_named_lock(function, arguments)
    }

    fn notify_channel(&self, channel: &str, payload: &str) -> Result<()> {
        let before = self.transaction().agenda.mark();
        self.effects.borrow_mut().push(Effect::Notified(before));
        self.send_notification(channel, payload)
    }

    fn undo_effects(&self) {
        self.mysql.written.take();
        for effect in self.effects.take().into_iter().rev() {
            match effect {
                Effect::Locked(key, shared) => _ = self.release_advisory_lock(key, shared),
                Effect::Notified(before) => _ = self.transaction().agenda.cut(before),
            }
        }
    }

    fn has_privilege(&self, subject: &str, arguments: &[Value]) -> Result<Option<bool>> {
        self.inquire(subject, arguments)
    }

    fn signal(&self, session: i32, terminate: bool) -> Result<bool> {
        self.signal_session(session, terminate)
    }

    fn is_excluded(&self, table: u64, place: usize, row: &[u8]) -> Result<bool> {
        let table = self.table(table);
        self.would_be_excluded(&table, &table.indexes[place], row)
    }

    fn cursor_key(&self, cursor: &str, table: u64, place: usize) -> Result<Value> {
        self.cursor(cursor)?.key(&self.table(table), place)
    }

    fn system_view(
        &self,
        name: &str,
        key: Option<(usize, Value)>,
        wanted: &[usize],
    ) -> Result<(usize, Vec<Value>)> {
        let picked = |rows: Vec<Vec<Value>>| {
            Ok((
                rows.len(),
                rows.iter().flat_map(|row| wanted.iter().map(|place| row[*place].clone())).collect(),
            ))
        };
        if let Some(view) = name.strip_prefix("mysql ") {
            let only = key.as_ref().filter(|(_, name)| !name.is_null()).map(|(_, name)| name.as_str());
            return picked(self.mysql_schema_rows(view, only)?);
        }
        if let Some(rows) = self.catalog_rows(name, key, wanted)? {
            return Ok(rows);
        }
        self.authorize_system_view(name)?;
        let rows = match name {
            "jobs" => self.job_rows()?,
            "advice" => self.advice_rows(),
            "sessions" => self.activity_rows(),
            "locks" => self.lock_rows(),
            _ => self.system_rows(name),
        };
        picked(rows)
    }
}
