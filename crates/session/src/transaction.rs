//! Transaction blocks and savepoints, over rows, schema changes and settings alike.

use std::cell::RefMut;
use std::rc::{Rc, Weak};
use std::sync::Arc;

use twill_catalog::{ObjectId, Table};
use twill_syntax::ast::{self, Statement, StatementKind, TransactionModes};
use twill_txn::{Isolation, Transaction};
use twill_types::{Result, bail, error};

use crate::agenda::{Agenda, Mark};
use crate::portal::Suspended;
use crate::schema::SchemaChanges;
use crate::session::State;
use crate::settings::{Settings, isolation_named, on_or_off};
use crate::{Completion, Severity};

const MOST_WRITTEN_TABLES: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TransactionStatus {
    Idle,
    InBlock,
    Failed,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Block {
    None,
    /// Several statements that were sent as one text.
    Implicit,
    Explicit,
    Failed,
}

pub(crate) struct Open {
    pub txn: Transaction,
    pub start: i64,
    pub isolation: &'static str,
    pub read_only: bool,
    /// A transaction that only reads never fails to serialize, so it has nothing to wait for.
    pub deferrable: bool,
    pub has_run_query: bool,
    pub forgoes_retired: bool,
    /// It has read partitions that later writes no longer go to, so those reads cannot be checked.
    pub has_read_retired: bool,
    pub schema: SchemaChanges,
    /// Rows that bulk statements added, by the index that holds them, which the store counts only at commit.
    pub added_rows: Vec<(ObjectId, u64)>,
    /// The tables that it has written, where that matters at its commit.
    pub written: Vec<Arc<Table>>,
    pub portals: Vec<Weak<Suspended>>,
    pub agenda: Agenda,
    /// Present once SET has run.
    settings: Option<SettingsAtEnd>,
    pub savepoints: Vec<Savepoint>,
}

#[derive(Clone)]
struct SettingsAtEnd {
    committed: Rc<Settings>,
    rolled_back: Rc<Settings>,
}

pub(crate) struct Savepoint {
    pub name: String,
    rows: twill_txn::Savepoint,
    schema_changes: usize,
    portals: usize,
    agenda: Mark,
    read_only: bool,
    settings: (Rc<Settings>, Option<SettingsAtEnd>),
}

impl Block {
    pub fn status(self) -> TransactionStatus {
        match self {
            Self::None | Self::Implicit => TransactionStatus::Idle,
            Self::Explicit => TransactionStatus::InBlock,
            Self::Failed => TransactionStatus::Failed,
        }
    }
}

fn close_portals(portals: Vec<Weak<Suspended>>) {
    portals.iter().filter_map(Weak::upgrade).for_each(|portal| portal.close());
}

impl State {
    /// The open transaction, which starts now if there is none.
    #[inline]
    pub fn transaction(&self) -> RefMut<'_, Open> {
        RefMut::map(self.open.borrow_mut(), |open| {
            open.get_or_insert_with(|| {
                let settings = self.settings.borrow();
                let (isolation, level) =
                    isolation_named(settings.isolation).expect("the setting was checked");
                if let Some(timeout) = settings.transaction_timeout {
                    self.handle.deadlines.limit_transaction(Some(timeout));
                }
                Open {
                    txn: self.client.begin(level),
                    start: self.statement_start.get(),
                    isolation,
                    read_only: settings.read_only,
                    deferrable: settings.deferrable,
                    has_run_query: false,
                    forgoes_retired: false,
                    has_read_retired: false,
                    schema: SchemaChanges::default(),
                    added_rows: Vec::new(),
                    written: Vec::new(),
                    portals: Vec::new(),
                    agenda: Agenda::default(),
                    settings: None,
                    savepoints: Vec::new(),
                }
            })
        })
    }

    pub fn txn(&self) -> Transaction {
        self.transaction().txn.clone()
    }

    /// A failed block takes only the statements that end it. `None` is any other, or an empty one.
    #[inline]
    pub fn check_usable(&self, statement: Option<&Statement>) -> Result<()> {
        use ast::Transaction::{Commit, Rollback, RollbackTo};
        let kind = statement.map(|statement| &statement.kind);
        if self.block.get() == Block::Failed
            && !matches!(
                kind,
                Some(StatementKind::Transaction(Commit { .. } | Rollback { .. } | RollbackTo(_)))
            )
        {
            bail!(
                IN_FAILED_TRANSACTION,
                "current transaction is aborted, commands ignored until end of transaction block"
            );
        }
        Ok(())
    }

    pub fn check_writable(&self, command: &str) -> Result<()> {
        if self.transaction().read_only {
            bail!(READ_ONLY_TRANSACTION, "cannot execute {command} in a read-only transaction");
        }
        Ok(())
    }

    /// A read-only transaction may change what is temporary.
    pub fn check_may_write(&self, relation: ObjectId, command: &str) -> Result<()> {
        self.check_writable(command)
            .or_else(|error| if self.is_temporary(relation) { Ok(()) } else { Err(error) })
    }

    pub fn check_outside_block(&self, command: &str) -> Result<()> {
        if self.block.get() != Block::None
            || self.open.borrow().as_ref().is_some_and(|open| open.txn.has_writes())
        {
            bail!(ACTIVE_TRANSACTION, "{command} cannot run inside a transaction block");
        }
        Ok(())
    }

    pub fn end_implicit(&self) -> Result<()> {
        if matches!(self.block.get(), Block::None | Block::Implicit) { self.commit() } else { Ok(()) }
    }

    fn take_open(&self) -> Option<Open> {
        self.block.set(Block::None);
        self.transactions_ended.set(self.transactions_ended.get() + 1);
        let mut open = self.open.take()?;
        self.last_modes.set(Some((open.isolation, open.read_only, open.deferrable)));
        close_portals(std::mem::take(&mut open.portals));
        self.close_declared(&open.agenda.items, true);
        self.handle.deadlines.end_transaction();
        Some(open)
    }

    pub fn commit(&self) -> Result<()> {
        let has_work =
            |open: &Open| !open.agenda.items.is_empty() || !self.emptied_at_commit.borrow().is_empty();
        if self.open.borrow().as_ref().is_some_and(has_work) {
            self.prepare_commit().inspect_err(|_| self.rollback())?;
        }
        let Some(mut open) = self.take_open() else { return Ok(()) };
        let written = std::mem::take(&mut open.written);
        if !written.is_empty() && open.txn.spans_shards() {
            self.instance.advice.note_commit(&open.txn, &written);
        }
        let result = if open.has_read_retired
            && open.txn.isolation() == Isolation::Serializable
            && (open.txn.has_writes() || !open.schema.is_empty())
        {
            open.txn.rollback();
            Err(error!(
                SERIALIZATION_FAILURE,
                "could not serialize access due to a concurrent change of partitions or indexes"
            )
            .hint("Retry the transaction."))
        } else if open.schema.is_empty() {
            open.txn.commit(|_| {}).map(drop)
        } else {
            self.commit_schema(&open.txn, &open.schema)
        };
        self.finish(open, result.is_ok());
        result.inspect(|()| self.follow_intervals(&written))
    }

    #[inline]
    pub fn note_written(&self, table: &Arc<Table>) {
        if self.instance.store.shard_count() > 1 || !table.facts(0).overflows.is_empty() {
            let written = &mut self.transaction().written;
            // Beyond a few tables, advice gains nothing from knowing each.
            let is_wanted = written.len() < MOST_WRITTEN_TABLES || !table.facts(0).overflows.is_empty();
            if is_wanted && written.iter().all(|known| known.id != table.id) {
                written.push(table.clone());
            }
        }
    }

    pub fn rollback(&self) {
        if let Some(open) = self.take_open() {
            open.txn.rollback();
            self.finish(open, false);
        }
    }

    fn finish(&self, open: Open, committed: bool) {
        match committed {
            true if !open.agenda.items.is_empty() => self.exchange_notifications(open.agenda.items),
            _ => self.close_declared(&open.agenda.items, false),
        }
        if let Some(settings) = open.settings {
            self.use_settings(if committed { settings.committed } else { settings.rolled_back });
        }
        if !open.schema.is_empty() {
            self.clean_up_schema(&open.schema);
        } else if !self.schema.borrow().retired.is_empty() {
            self.reload_schema();
        }
    }

    /// Undoes the failed statement at once, so that its locks do not wait for the client's ROLLBACK.
    pub fn fail(&self) {
        if self.dialect().is_mysql() {
            return self.undo_statement();
        }
        let in_block = matches!(self.block.get(), Block::Explicit | Block::Failed);
        let savepoints = self.open.borrow().as_ref().map_or(0, |open| open.savepoints.len());
        match savepoints.checked_sub(1) {
            Some(last) => self.rollback_to(last),
            None => self.rollback(),
        }
        if in_block {
            self.block.set(Block::Failed);
        }
    }

    pub fn add_savepoint(&self, name: String) {
        let mut open = self.transaction();
        let savepoint = Savepoint {
            name,
            rows: open.txn.savepoint(),
            schema_changes: open.schema.savepoint(),
            portals: open.portals.len(),
            agenda: open.agenda.mark(),
            read_only: open.read_only,
            settings: (self.settings(), open.settings.clone()),
        };
        open.savepoints.push(savepoint);
    }

    pub fn rollback_to(&self, place: usize) {
        let mut open = self.transaction();
        open.savepoints.truncate(place + 1);
        let kept = open.savepoints[place].portals;
        let portals = open.portals.split_off(kept);
        let mark = open.savepoints[place].agenda;
        let undone = open.agenda.cut(mark);
        drop(open);
        close_portals(portals);
        self.close_declared(&undone, false);

        let mut open = self.transaction();
        let Open { txn, savepoints, schema, read_only, settings, .. } = &mut *open;
        let savepoint = &savepoints[place];
        txn.rollback_to(&savepoint.rows);
        let undoes_ddl = schema.truncate(savepoint.schema_changes);
        *read_only = savepoint.read_only;
        let current;
        (current, *settings) = savepoint.settings.clone();
        drop(open);
        if !self.dialect().is_mysql() {
            self.use_settings(current);
        }
        if undoes_ddl {
            self.reload_schema();
        }
    }

    /// Changes the settings now and, unless `local`, after the transaction commits.
    pub fn change_settings(&self, local: bool, change: &dyn Fn(&mut Settings) -> Result<()>) -> Result<()> {
        let changed = |before: &Rc<Settings>| {
            let mut settings = Settings::clone(before);
            change(&mut settings).map(|()| Rc::new(settings))
        };
        let before = self.settings();
        let now = changed(&before)?;
        // MySQL's settings do not follow transactions.
        if self.dialect().is_mysql() {
            self.use_settings(now);
            return Ok(());
        }
        let mut open = self.transaction();
        let at_end = open
            .settings
            .get_or_insert_with(|| SettingsAtEnd { committed: before.clone(), rolled_back: before });
        if !local {
            at_end.committed = changed(&at_end.committed)?;
        }
        drop(open);
        self.use_settings(now);
        Ok(())
    }

    pub fn set_isolation(&self, name: &str) -> Result<()> {
        let (name, level) = isolation_named(name)?;
        let mut open = self.transaction();
        if name != open.isolation
            && (open.has_run_query || !open.savepoints.is_empty() || !open.txn.set_isolation(level))
        {
            bail!(ACTIVE_TRANSACTION, "SET TRANSACTION ISOLATION LEVEL must be called before any query");
        }
        open.isolation = name;
        Ok(())
    }

    pub fn set_read_only(&self, read_only: bool) -> Result<()> {
        let mut open = self.transaction();
        if open.read_only && !read_only && (open.has_run_query || !open.savepoints.is_empty()) {
            bail!(ACTIVE_TRANSACTION, "transaction read-write mode must be set before any query");
        }
        open.read_only = read_only;
        Ok(())
    }

    pub fn set_deferrable(&self, deferrable: bool) -> Result<()> {
        let mut open = self.transaction();
        if open.has_run_query || !open.savepoints.is_empty() {
            bail!(ACTIVE_TRANSACTION, "SET TRANSACTION [NOT] DEFERRABLE must be called before any query");
        }
        open.deferrable = deferrable;
        Ok(())
    }

    pub fn set_modes(&self, modes: &TransactionModes) -> Result<()> {
        modes.deferrable.map_or(Ok(()), |deferrable| self.set_deferrable(deferrable))?;
        modes.isolation.map_or(Ok(()), |level| self.set_isolation(level_name(level)))?;
        modes.read_only.map_or(Ok(()), |read_only| self.set_read_only(read_only))
    }

    pub fn control(&self, command: &ast::Transaction) -> Result<Completion> {
        use ast::Transaction::*;
        let in_block = self.block.get().status() != TransactionStatus::Idle;
        let outside =
            |what: &str| error!(NO_ACTIVE_TRANSACTION, "{what} can only be used in transaction blocks");
        let find = |what, name: &ast::Name| {
            let place =
                self.transaction().savepoints.iter().rposition(|savepoint| savepoint.name == name.text);
            place.ok_or_else(|| {
                if in_block {
                    error!(INVALID_SAVEPOINT, "savepoint \"{name}\" does not exist")
                } else {
                    outside(what)
                }
            })
        };
        Ok(Completion::of(match command {
            Begin { modes, start } => {
                if in_block {
                    self.notify(
                        Severity::Warning,
                        error!(ACTIVE_TRANSACTION, "there is already a transaction in progress"),
                    );
                }
                self.block.set(Block::Explicit);
                drop(self.transaction());
                self.set_modes(modes)?;
                if *start { "START TRANSACTION" } else { "BEGIN" }
            }
            Commit { chain: true } | Rollback { chain: true } if !in_block => {
                return Err(outside("AND CHAIN"));
            }
            Commit { chain } => self.end_block(self.block.get() != Block::Failed, *chain, in_block)?,
            Rollback { chain } => self.end_block(false, *chain, in_block)?,
            Savepoint(_) if !in_block => return Err(outside("SAVEPOINT")),
            Savepoint(name) => {
                self.add_savepoint(name.text.clone());
                "SAVEPOINT"
            }
            Release(name) => {
                let place = find("RELEASE SAVEPOINT", name)?;
                let mut open = self.transaction();
                open.read_only = open.savepoints[place].read_only;
                open.savepoints.truncate(place);
                "RELEASE"
            }
            RollbackTo(name) => {
                self.rollback_to(find("ROLLBACK TO SAVEPOINT", name)?);
                self.block.set(Block::Explicit);
                "ROLLBACK"
            }
            Set(modes) => {
                if self.block.get() == Block::None {
                    self.notify(Severity::Warning, outside("SET TRANSACTION"));
                }
                self.set_modes(modes).map(|()| "SET")?
            }
            SetDefault(modes) => {
                let isolation =
                    modes.isolation.map(|level| ("default_transaction_isolation", level_name(level)));
                let read_only =
                    modes.read_only.map(|read_only| ("default_transaction_read_only", on_or_off(read_only)));
                isolation
                    .into_iter()
                    .chain(read_only)
                    .chain(modes.deferrable.map(|on| ("default_transaction_deferrable", on_or_off(on))))
                    .try_for_each(|(name, value)| self.set(name, Some(value), false))?;
                "SET"
            }
        }))
    }

    fn end_block(&self, commit: bool, chain: bool, in_block: bool) -> Result<&'static str> {
        if !in_block {
            self.notify(
                Severity::Warning,
                error!(NO_ACTIVE_TRANSACTION, "there is no transaction in progress"),
            );
        }
        if commit {
            self.commit()?
        } else {
            self.rollback()
        }
        if chain {
            self.block.set(Block::Explicit);
            if let Some((isolation, read_only, deferrable)) = self.last_modes.get() {
                self.set_isolation(isolation)?;
                self.set_read_only(read_only)?;
                self.set_deferrable(deferrable)?;
            }
        }
        Ok(if commit { "COMMIT" } else { "ROLLBACK" })
    }
}

pub(crate) fn level_name(level: ast::IsolationLevel) -> &'static str {
    ["read uncommitted", "read committed", "repeatable read", "serializable"][level as usize]
}
