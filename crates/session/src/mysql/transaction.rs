//! MySQL's transactions: autocommit, commits that statements imply, and undoing one statement.
//!
//! A statement in a block runs under a savepoint with no name, which is always the last.

use twill_plan::{Op, Query};
use twill_syntax::ast::{Ddl, MysqlDdl, Name, StatementKind, Transaction, TransactionModes};
use twill_txn::Isolation;
use twill_types::{Result, SqlState, error};

use crate::Completion;
use crate::run::Visibility;
use crate::session::State;
use crate::transaction::{Block, Savepoint, level_name};

fn is_of_statement(savepoint: &Savepoint) -> bool {
    savepoint.name.is_empty()
}

fn is_temporary(ddl: &Ddl) -> bool {
    match ddl {
        Ddl::CreateTable(create) => create.name.is_temporary(),
        Ddl::CreateTableAs(create) => create.name.is_temporary(),
        Ddl::Mysql(
            MysqlDdl::CreateTable { name, .. }
            | MysqlDdl::CreateTableAs { name, .. }
            | MysqlDdl::CreateTableLike { name, .. },
        ) => name.is_temporary(),
        Ddl::Drop { names, .. } => names.iter().all(|name| name.is_temporary()),
        _ => false,
    }
}

impl State {
    #[inline]
    pub(super) fn as_one_statement(
        &self,
        work: impl FnOnce(&Self) -> Result<Completion>,
    ) -> Result<Completion> {
        let outcome = self.begin_statement().and_then(|()| work(self));
        let completion = outcome.inspect_err(|error| {
            if matches!(error.state, SqlState::SERIALIZATION_FAILURE | SqlState::DEADLOCK_DETECTED) {
                self.rollback();
            }
        })?;
        self.release_statement();
        let is_used = |open: &crate::transaction::Open| {
            open.has_run_query || !open.savepoints.is_empty() || !open.agenda.items.is_empty()
        };
        let is_used = self.open.borrow().as_ref().is_some_and(is_used);
        if self.mysql.is_block_tentative.take() && !is_used {
            self.block.set(Block::None);
        }
        if is_used {
            self.mysql.next_modes.take();
        }
        // A cursor that has just been opened streams until another statement comes.
        if completion.command != super::prepared::OPEN_CURSOR {
            self.end_implicit()?;
        }
        Ok(completion)
    }

    #[inline]
    fn begin_statement(&self) -> Result<()> {
        self.mysql.uses_no_table.set(false);
        if self.block.get() == Block::Explicit {
            self.add_savepoint(String::new());
            return Ok(());
        }
        if self.open.borrow().is_some() {
            self.commit()?;
        }
        if !self.mysql.autocommit.get() {
            self.block.set(Block::Explicit);
            self.mysql.is_block_tentative.set(true);
        }
        self.set_modes(&self.mysql.next_modes.get())
    }

    #[inline]
    fn release_statement(&self) {
        if let Some(open) = &mut *self.open.borrow_mut() {
            open.savepoints.pop_if(|last| is_of_statement(last));
        }
    }

    pub fn undo_statement(&self) {
        if self.mysql.is_block_tentative.take() || self.block.get() != Block::Explicit {
            return self.rollback();
        }
        let place = self.transaction().savepoints.iter().rposition(is_of_statement);
        if let Some(place) = place {
            self.rollback_to(place);
            self.release_statement();
        }
    }

    pub fn commit_before(&self, statement: &StatementKind) -> Result<()> {
        let commits = match statement {
            StatementKind::Ddl(ddl) => !is_temporary(ddl),
            StatementKind::Mysql(own) => own.commits(),
            other => matches!(other, StatementKind::Access(_) | StatementKind::Analyze(_)),
        };
        if commits { self.commit() } else { Ok(()) }
    }

    /// Whether a query uses a table, and what it sees. At REPEATABLE READ the snapshot starts at the first
    /// plain read in a block, and what comes before that sees the latest rows.
    #[inline]
    pub fn mysql_visibility(&self, query: &Query, asked: Visibility) -> (bool, Visibility) {
        let open = self.transaction();
        if open.txn.snapshot_timestamp().is_some() {
            return (true, asked);
        }
        let mut is_real = query.locks_rows;
        if !is_real {
            query.plan.walk(&mut |plan| is_real |= matches!(plan.op, Op::Scan(_)));
        }
        let can_wait = open.txn.isolation() == Isolation::RepeatableRead
            && (query.locks_rows || self.block.get() != Block::Explicit);
        (is_real, if can_wait || !is_real { Visibility::Latest } else { asked })
    }

    pub(super) fn is_in_block(&self) -> bool {
        self.block.get() == Block::Explicit && !self.mysql.is_block_tentative.get()
    }

    pub(super) fn control_mysql(&self, command: &Transaction, snapshot: bool) -> Result<()> {
        self.release_statement();
        let find = |name: &Name| {
            let is_named = |own: &Savepoint| self.dialect().is_same_name(&own.name, &name.text);
            let place = self.transaction().savepoints.iter().position(is_named);
            place.ok_or_else(|| error!(INVALID_SAVEPOINT, "SAVEPOINT {name} does not exist"))
        };
        match command {
            Transaction::Begin { modes, .. } => {
                self.commit()?;
                self.mysql.table_locks.take();
                self.begin_block(self.mysql.next_modes.take())?;
                self.set_modes(modes)?;
                if snapshot {
                    self.txn().statement()?;
                }
            }
            Transaction::Commit { chain } | Transaction::Rollback { chain } => {
                drop(self.transaction());
                self.mysql.next_modes.take();
                if matches!(command, Transaction::Commit { .. }) {
                    self.commit()?
                } else {
                    self.rollback()
                }
                if let Some((isolation, read_only, _)) = self.last_modes.get().filter(|_| *chain) {
                    self.begin_block(TransactionModes { read_only: Some(read_only), ..Default::default() })?;
                    self.set_isolation(isolation)?;
                }
            }
            Transaction::Savepoint(name) if name.text.is_empty() => return find(name).map(drop),
            Transaction::Savepoint(name) => {
                if let Ok(place) = find(name) {
                    self.transaction().savepoints.remove(place);
                }
                self.add_savepoint(name.text.clone());
            }
            Transaction::Release(name) => {
                find(name).map(|place| self.transaction().savepoints.truncate(place))?
            }
            Transaction::RollbackTo(name) => self.rollback_to(find(name)?),
            Transaction::Set(modes) => self.set_next_modes(*modes)?,
            Transaction::SetDefault(TransactionModes { isolation, read_only, .. }) => {
                let isolation = isolation
                    .map(|level| ("@@session.transaction_isolation", level_name(level).replace(' ', "-")));
                let read_only =
                    read_only.map(|on| ("@@session.transaction_read_only", u8::from(on).to_string()));
                for (name, value) in isolation.into_iter().chain(read_only) {
                    self.set_system_variable(name, &value)?;
                }
            }
        }
        Ok(())
    }

    fn begin_block(&self, modes: TransactionModes) -> Result<()> {
        self.block.set(Block::Explicit);
        self.mysql.is_block_tentative.set(false);
        drop(self.transaction());
        self.set_modes(&modes)
    }

    pub(super) fn set_next_modes(&self, modes: TransactionModes) -> Result<()> {
        if self.is_in_block() {
            let message = "the modes of a transaction cannot be changed while it is in progress";
            return Err(error!(ACTIVE_TRANSACTION, "{message}").number(1568));
        }
        self.mysql.next_modes.update(|before| TransactionModes {
            isolation: modes.isolation.or(before.isolation),
            read_only: modes.read_only.or(before.read_only),
            deferrable: None,
        });
        Ok(())
    }
}
