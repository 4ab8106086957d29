//! Knows, for a key that starts with a generated number, which numbers nobody has ever stored.
//!
//! Those are the numbers above the index's high-water mark, and the ones just below it that were
//! skipped, as happens when sessions store their numbers in another order than they drew them.
//! Nothing here is durable: the mark is read from the index when it is first needed.

use foldhash::HashMap;
use parking_lot::{Mutex, RwLock};
use twill_types::Result;

use crate::{Isolation, Manager, Statement, Transaction};

/// How far below the mark skipped numbers are remembered.
const WINDOW: usize = 4096;

#[derive(Default)]
pub struct Claims(RwLock<HashMap<u64, Mutex<Mark>>>);

struct Mark {
    highest: i64,
    /// By number modulo the window.
    is_skipped: Box<[bool; WINDOW]>,
}

fn slot(number: i64) -> usize {
    number.rem_euclid(WINDOW as i64) as usize
}

impl Mark {
    fn new(highest: i64) -> Self {
        Self { highest, is_skipped: Box::new([false; WINDOW]) }
    }

    fn is_unclaimed(&self, number: i64) -> bool {
        number > self.highest
            || (self.highest.abs_diff(number) < WINDOW as u64 && self.is_skipped[slot(number)])
    }

    fn claim(&mut self, number: i64) -> bool {
        if !self.is_unclaimed(number) {
            return false;
        }
        if number > self.highest {
            (self.highest + 1..number)
                .rev()
                .take(WINDOW)
                .for_each(|skipped| self.is_skipped[slot(skipped)] = true);
            self.highest = number;
        }
        self.is_skipped[slot(number)] = false;
        true
    }
}

impl Statement {
    /// Whether nobody has claimed a number yet. `read_highest` is given a statement that sees just
    /// the committed rows, since this transaction's deletions may be undone, and finds the greatest number.
    pub fn is_unclaimed(
        &self,
        index: u64,
        number: i64,
        read_highest: impl FnOnce(&Self) -> Result<i64>,
    ) -> Result<bool> {
        let marks = &self.state().seat.manager.claims.0;
        if let Some(mark) = marks.read().get(&index) {
            return Ok(mark.lock().is_unclaimed(number));
        }
        let reader = Transaction::begin(self.state().seat.clone(), Isolation::ReadCommitted);
        let highest = read_highest(&reader.latest_statement()?)?;
        Ok(marks
            .write()
            .entry(index)
            .or_insert_with(|| Mutex::new(Mark::new(highest)))
            .get_mut()
            .is_unclaimed(number))
    }

    /// Tells whether this is the first claim of a number. Call [`Self::is_unclaimed`] before, and
    /// store the number before too, so that whoever fails to claim it can find it.
    pub fn claim(&self, index: u64, number: i64) -> bool {
        self.state().seat.manager.claims.0.read().get(&index).is_some_and(|mark| mark.lock().claim(number))
    }
}

impl Manager {
    /// For an index that is gone.
    pub fn forget_claims(&self, index: u64) {
        self.claims.0.write().remove(&index);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_number_is_claimed_twice_and_recent_gaps_are_known() {
        for seed in 0..20 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (mut mark, mut claimed) = (Mark::new(-5), std::collections::HashSet::new());
            for _ in 0..2000 {
                let reach = [3, 50, 3 * WINDOW as i64][random.usize(..3)];
                let number = mark.highest + random.i64(-reach..=reach);
                let is_first = number > -5 && claimed.insert(number);
                let is_recent = number > mark.highest - WINDOW as i64;
                assert_eq!(mark.claim(number), is_first && is_recent, "seed {seed}, number {number}");
            }
        }
    }
}
