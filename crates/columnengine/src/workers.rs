//! One statement's use of the pool, and what its tasks may know of the statement.

use std::sync::atomic::{AtomicIsize, Ordering::Relaxed};

use parking_lot::Mutex;
use twill_functions::{Context, Environment};
use twill_plan::Profile;
use twill_types::{Interrupt, Result, error};

use crate::pool::Pool;

/// The rows in a task that does little for each.
const RANGE_ROWS: usize = 1 << 15;

#[derive(Clone, Copy)]
pub struct Workers<'a> {
    pub pool: &'a Pool,
    pub interrupt: &'a Interrupt,
    pub environment: &'a Environment,
    pub profile: Option<&'a Profile>,
    /// The bytes that the statement may still store.
    pub allowance: &'a AtomicIsize,
}

impl<'a> Workers<'a> {
    pub fn context(self) -> Context<'a> {
        Context::without_host(self.environment)
    }

    /// Accounts for rows that an operator stores, so that a runaway query fails before the machine does.
    /// Besides its columns, a row takes about two words in a table or a sort.
    pub fn charge(self, rows: usize, columns: usize) -> Result<()> {
        let bytes = (rows * (columns + 2) * size_of::<i64>()) as isize;
        if bytes > 0 && self.allowance.fetch_sub(bytes, Relaxed) < bytes {
            return Err(error!(OUT_OF_MEMORY, "out of memory")
                .detail("The query's joins, groups and sorts need more than a third of the machine's memory.")
                .hint("Look for a missing join condition."));
        }
        Ok(())
    }

    pub fn for_ranges(self, len: usize, task: &(dyn Fn(std::ops::Range<usize>) + Sync)) -> Result<()> {
        self.pool.for_each(len.div_ceil(RANGE_ROWS), self.interrupt, &|_, number| {
            task(number * RANGE_ROWS..len.min((number + 1) * RANGE_ROWS));
            Ok(())
        })
    }

    /// `rows` is about how many all the tasks touch, and decides whether helpers are worth waking.
    pub fn map<T: Send, R: Send>(
        self,
        items: Vec<T>,
        rows: usize,
        task: impl Fn(T) -> Result<R> + Sync,
    ) -> Result<Vec<R>> {
        if rows < RANGE_ROWS / 8 {
            return items.into_iter().map(task).collect();
        }
        let slots: Vec<_> = items.into_iter().map(|item| Mutex::new((Some(item), None))).collect();
        self.pool.for_each(slots.len(), self.interrupt, &|_, number| {
            let (item, result) = &mut *slots[number].lock();
            *result = item.take().map(&task).transpose()?;
            Ok(())
        })?;
        Ok(slots.into_iter().filter_map(|slot| slot.into_inner().1).collect())
    }
}
