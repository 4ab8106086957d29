//! LOCK TABLES, whose locks outlast transactions.

use twill_syntax::ast::{LockMode, ObjectName};
use twill_txn::{Isolation, Transaction};
use twill_types::Result;

use crate::session::State;

/// An empty transaction holds them.
pub(super) struct TableLocks {
    _holder: Transaction,
}

impl State {
    /// Gives up the tables that it held before. With none, it is UNLOCK TABLES.
    pub(super) fn hold_tables(&self, tables: &[(ObjectName, bool)]) -> Result<()> {
        if self.mysql.table_locks.borrow().is_some() {
            self.commit()?;
            self.mysql.table_locks.take();
        }
        if tables.is_empty() {
            return Ok(());
        }
        // Taking them in one order keeps two such statements from a deadlock.
        let mut tables: Vec<_> = tables.iter().collect();
        tables.sort_by_key(|(name, writes)| (&name.name, !writes));
        let holder = self.client.begin(Isolation::ReadCommitted);
        for (name, writes) in tables {
            self.lock_table_in(
                &holder,
                name,
                if *writes { LockMode::AccessExclusive } else { LockMode::Share },
                false,
            )?;
        }
        self.mysql.table_locks.replace(Some(TableLocks { _holder: holder }));
        Ok(())
    }
}
