//! Changes where tables are stored while they are in use.
//!
//! New partitions are filled beside the old ones, under ids that the catalog does not have yet. Then the
//! tables are locked for a moment, the last changes are copied, and the new definitions commit. Until
//! that commit nothing has changed, so after an error or a crash the new partitions are simply dropped.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use twill_catalog::{Object, Table};
use twill_txn::TableLock;
use twill_types::Result;

use super::copy::{Copy, Target};
use super::journal::Job;
use crate::session::State;

/// How long others may be held back while the transactions that use the tables end.
const PATIENCE: Duration = Duration::from_millis(60);
/// No more changes than this are copied while others wait.
const MOST_KEYS_UNDER_LOCK: usize = 2000;
/// After failing to get the lock. It doubles, so that a long transaction does not make everyone stutter.
const PAUSES: std::ops::RangeInclusive<Duration> = Duration::from_millis(20)..=Duration::from_secs(1);

/// What a job is called in `sys.jobs`, and how it ends.
#[derive(Clone, Copy)]
pub(crate) struct Task<'a> {
    pub action: &'a str,
    pub target: &'a str,
    /// Exclusive, or Share if all that readers use stays as it is.
    pub lock: TableLock,
    /// It gives up, and returns false, rather than wait for a long transaction.
    pub is_optional: bool,
}

impl State {
    /// Gives tables new definitions, with blanks for the partitions to be filled. The caller keeps other
    /// DDL off the tables, has written none of their rows, and commits at once.
    pub fn change_online(&self, task: Task, tables: Vec<Table>) -> Result<bool> {
        let schema = self.schema();
        let target = |table: Table| {
            let old = schema.catalog.table(table.id).expect("a locked table stays");
            Ok(Target::new(old, self.allocate(table, true)?))
        };
        let targets = tables.into_iter().map(target).collect::<Result<Vec<_>>>()?;
        let rows = targets
            .iter()
            .flat_map(|target| &target.sources)
            .map(|source| self.instance.store.row_count(*source));
        let job = self.start_job(task.action, task.target, rows.sum())?;
        if !self.copy_and_lock(task, &job, &targets).inspect_err(|error| self.note_failure(&job, error))? {
            return Ok(false);
        }
        for target in targets {
            self.instance.load.restart(&self.instance.store, target.table.all_partitions());
            let old = self.table(target.table.id);
            self.transaction().schema.replaced.push([old, target.table.clone()]);
            self.put(Object::Table(target.table));
        }
        self.finish_job(job).map(|()| true)
    }

    fn copy_and_lock(&self, task: Task, job: &Job, targets: &[Target]) -> Result<bool> {
        let (txn, mut pause) = (self.txn(), *PAUSES.start());
        let tables: Vec<_> = targets.iter().map(|target| target.table.id).collect();
        let mut copy = Copy::start(self, job, targets)?;
        loop {
            let mut left = usize::MAX;
            while left > MOST_KEYS_UNDER_LOCK / 2 {
                let before = std::mem::replace(&mut left, copy.catch_up(usize::MAX)?);
                if task.is_optional && left >= before {
                    return Ok(false);
                }
            }
            let unlocked = txn.savepoint();
            if txn.lock_tables_briefly(&tables, task.lock, PATIENCE)? {
                if copy.catch_up(MOST_KEYS_UNDER_LOCK)? <= MOST_KEYS_UNDER_LOCK {
                    return Ok(true);
                }
                txn.rollback_to(&unlocked);
            } else if task.is_optional {
                return Ok(false);
            } else {
                job.is_waiting.store(true, Relaxed);
                std::thread::sleep(pause);
                pause = (pause * 2).min(*PAUSES.end());
                txn.await_table_holders(&tables, task.lock)?;
            }
        }
    }
}
