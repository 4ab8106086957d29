//! Changes of layout that copy rows while they are in use. Each runs in the session that asked for it.

mod copy;
mod group;
mod intervals;
mod journal;
mod online;
mod rebalance;
mod recut;
mod repartition;
mod retired;

use twill_syntax::ast::{self, LayoutTarget};
use twill_txn::TableLock;
use twill_types::{Error, Result};

pub(crate) use intervals::Intervals;
pub(crate) use journal::{JOB_COLUMNS, Job, Jobs};
pub(crate) use online::Task;
pub(crate) use rebalance::Load;
pub(crate) use retired::RetiredLayouts;

use crate::schema::job_lock;
use crate::session::State;

impl State {
    pub fn run_job(&self, target: &LayoutTarget, job: &ast::Job) -> Result<()> {
        let action = match job {
            ast::Job::Split { .. } => "SPLIT PARTITION",
            ast::Job::Merge { .. } => "MERGE PARTITIONS",
            ast::Job::Move { .. } => "MOVE PARTITIONS",
            ast::Job::Repartition(_) => "REPARTITION",
            ast::Job::ForceGroup(_) => "SET TABLEGROUP FORCE",
            ast::Job::Rebalance => "REBALANCE",
        };
        // It would hold its last lock, which stops all traffic on its tables, until the block ended.
        self.check_outside_block(action)?;
        match (job, target) {
            (ast::Job::Rebalance, _) => return self.rebalance(target),
            (ast::Job::Repartition(layout), LayoutTarget::Table(name)) => {
                self.repartition(action, name, layout)
            }
            (ast::Job::ForceGroup(group), LayoutTarget::Table(name)) => self.force_group(action, name, group),
            (ast::Job::Split { part, at, into }, _) => {
                self.change_group(action, target, |group| self.split(group, part, at, into.as_ref()))
            }
            (ast::Job::Merge { parts, to }, _) => {
                self.change_group(action, target, |group| group.merge(parts, to))
            }
            (ast::Job::Move { parts, shard }, _) => self.change_group(action, target, |group| {
                let shard = self.shard_numbered(group.model().0, *shard)?;
                parts.iter().try_for_each(|part| group.find(part).map(|path| group.move_part(&path, shard)))
            }),
            _ => Err(Error::unsupported(format!("{action} of anything but a table"))),
        }?;
        self.commit()
    }

    fn change_group(
        &self,
        action: &str,
        target: &LayoutTarget,
        change: impl FnOnce(&mut group::Group) -> Result<()>,
    ) -> Result<()> {
        let mut group = self.locked_group(target)?;
        change(&mut group)?;
        self.apply(action, group, false).map(drop)
    }

    /// Keeps other DDL off a table, and lets its traffic go on.
    fn lock_for_job(&self, table: twill_catalog::ObjectId) -> Result<()> {
        self.lock(job_lock(table), TableLock::Exclusive).and_then(|()| self.lock(table, TableLock::Read))
    }
}
