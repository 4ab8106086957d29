//! How a page sheds what nobody needs, and hands its changes to a checkpoint.
//!
//! A version goes as soon as no snapshot lies between its commit and the next one's, so a long
//! snapshot keeps one old version of a row and not all that came after.

use std::sync::Arc;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Acquire;

use smallvec::SmallVec;

use super::page::{Author, DELETED, DIRTY, FOLLOWS, Grave, IN_BASE, LOCK, Page, SAVING};
use crate::Timestamp;
use crate::base::Changes;
use crate::clock::Horizon;
use crate::landmarks::Landmarks;
use crate::owner::Fate;

/// The states of one write to the base, which the pages in it share.
pub const SAVE_RUNNING: u8 = 0;
pub const SAVE_DONE: u8 = 1;
pub const SAVE_FAILED: u8 = 2;

impl Page {
    fn save_state(&self) -> Option<u8> {
        self.saving.as_ref().map(|state| state.load(Acquire))
    }

    /// Whether the base has all that it holds. This and the next two need no slots.
    pub fn is_clean(&self) -> bool {
        self.authors.is_empty() && !self.unsaved && self.save_state().is_none_or(|state| state == SAVE_DONE)
    }

    pub fn needs_saving(&self) -> bool {
        let has_ended = |author: &Author| matches!(author, Author::Claim(claim) if !matches!(claim.fate(), Fate::Running { .. }));
        self.unsaved || self.save_state() == Some(SAVE_FAILED) || self.authors.iter().any(has_ended)
    }

    pub fn would_gain_from_tidying(&self, horizon: &Horizon) -> bool {
        self.authors.iter().any(|author| match (author, author.fate()) {
            (_, Fate::Running { .. }) => false,
            (Author::Committed(at), _) => *at <= horizon.oldest(),
            (_, Fate::Committed { at, .. }) => at <= horizon.now,
            (_, Fate::Gone) => true,
        })
    }

    /// Takes note of the outcome of the write to the base that it was part of.
    pub fn confirm_save(&mut self) {
        let Some(state @ (SAVE_DONE | SAVE_FAILED)) = self.save_state() else { return };
        let failed = state == SAVE_FAILED;
        for slot in self.slots.iter_mut().filter(|slot| slot.has(SAVING)) {
            slot.flags = slot.flags & !SAVING | if failed { DIRTY } else { 0 };
        }
        self.graves.retain_mut(|grave| !std::mem::take(&mut grave.saving) || failed);
        self.graves.shrink_to_fit();
        self.grave_bytes = self.graves.iter().map(|grave| grave.key.len()).sum();
        self.unsaved |= failed;
        self.saving = None;
    }

    pub fn tidy(&mut self, horizon: &Horizon, complete: bool, landmarks: &Landmarks) {
        self.confirm_save();
        let settled = Fate::Committed { at: 0, void: false };
        let fates: SmallVec<[Fate; 16]> =
            [settled].into_iter().chain(self.authors.iter().map(Author::fate)).collect();
        let mut renumbered: SmallVec<[u32; 16]> = smallvec::smallvec![0; fates.len()];
        let (mut start, mut kept) = (0, 0);
        loop {
            // Nearly all slots are settled rows. Such a slot is the last of its group.
            let plain =
                self.slots[start..].iter().take_while(|slot| slot.author == 0 && !slot.has(DELETED)).count();
            if kept < start {
                self.slots.copy_within(start..start + plain, kept);
            }
            (start, kept) = (start + plain, kept + plain);
            let Some(&slot) = self.slots.get(start) else { break };
            let (end, first) = (self.group_end(start), kept);
            kept = self.tidy_group(start..end, kept, &fates, horizon, complete);
            self.slots[first..kept].iter().for_each(|slot| renumbered[slot.author as usize] = 1);
            if kept == first {
                landmarks.forget(self.key(&slot));
            }
            start = end;
        }
        self.slots.truncate(kept);
        self.drop_unused_authors(&fates, &mut renumbered, horizon);
        self.shrink();
    }

    /// Moves the slots that remain of a group down to `kept`, and returns where they end.
    fn tidy_group(
        &mut self,
        group: std::ops::Range<usize>,
        mut kept: usize,
        fates: &[Fate],
        horizon: &Horizon,
        complete: bool,
    ) -> usize {
        let first = kept;
        let in_base = self.slots[group.clone()].iter().fold(0, |flags, slot| flags | slot.flags & IN_BASE);
        // The commit that replaced the version at hand, and the place of the last version kept.
        let mut newer: Option<(Timestamp, usize)> = None;
        for place in group {
            let mut slot = self.slots[place];
            slot.flags = slot.flags & !FOLLOWS | in_base | if kept > first { FOLLOWS } else { 0 };
            let keep = match fates[slot.author as usize] {
                Fate::Gone => false,
                Fate::Running { .. } => true,
                // Until the commit is durable, the next holder must learn that it depends on it.
                Fate::Committed { at, void } if void || slot.has(LOCK) => at > horizon.now,
                Fate::Committed { at, .. } => match newer {
                    Some((replaced, heir)) if !horizon.needs(at, replaced) => {
                        if at > horizon.oldest() {
                            self.slots[heir].strength = self.slots[heir].strength.max(slot.strength);
                        }
                        newer = Some((at, heir));
                        false
                    }
                    _ => {
                        let (is_newest, is_settled) = (newer.is_none(), at <= horizon.oldest());
                        newer = Some((at, kept));
                        let owed = slot.has(IN_BASE) && slot.has(DIRTY | SAVING);
                        let keep = !(is_settled && slot.has(DELETED)) || (owed && !(complete && is_newest));
                        if !keep && owed {
                            let key: Box<[u8]> = self.key(&slot).into();
                            self.grave_bytes += key.len();
                            self.graves.push(Grave { key, saving: slot.has(SAVING) });
                        }
                        self.unsaved |= slot.has(DIRTY) && (keep || owed);
                        slot.author = if is_settled { 0 } else { slot.author };
                        keep
                    }
                },
            };
            if keep {
                self.slots[kept] = slot;
                kept += 1;
            } else {
                self.garbage += slot.length();
            }
        }
        kept
    }

    /// `renumbered` is 1 for each author that a slot still names.
    fn drop_unused_authors(&mut self, fates: &[Fate], renumbered: &mut [u32], horizon: &Horizon) {
        renumbered[0] = 0;
        let (mut number, mut kept) = (0, 0);
        self.authors.retain_mut(|author| {
            number += 1;
            if renumbered[number] == 0 {
                return false;
            }
            if let Fate::Committed { at, void: false } = fates[number]
                && at <= horizon.now
            {
                *author = Author::Committed(at);
            }
            kept += 1;
            renumbered[number] = kept;
            true
        });
        self.authors_kept = self.authors.len();
        self.authors.shrink_to(4 * self.authors.len());
        if !self.authors.is_empty() {
            self.slots.iter_mut().for_each(|slot| slot.author = renumbered[slot.author as usize]);
        }
    }

    /// Returns, in order, what the base lacks of the commits up to `now` for the keys from `low` on.
    pub fn start_saving(&mut self, low: &[u8], now: Timestamp, save: &Arc<AtomicU8>) -> Changes {
        self.confirm_save();
        let mut changes = Changes::default();
        let mut start = self.lower_bound(low);
        let mut unsaved = start > 0;
        while start < self.slots.len() {
            let group = start..self.group_end(start);
            start = group.end;
            let in_base = self.slots[group.clone()].iter().any(|slot| slot.has(IN_BASE));
            let mut is_newest = true;
            for place in group {
                let slot = self.slots[place];
                let Some(at) = self.committed_at(&slot) else { continue };
                if at > now {
                    unsaved = true;
                    continue;
                }
                self.slots[place].flags &= !DIRTY;
                if std::mem::take(&mut is_newest) && slot.has(DIRTY) && (in_base || !slot.has(DELETED)) {
                    changes.push(self.key(&slot), self.value(&slot));
                    self.slots[place].flags |= SAVING | IN_BASE;
                }
            }
        }
        let live = changes.0.len();
        for grave in self.graves.iter_mut().filter(|grave| !grave.saving) {
            grave.saving = *grave.key >= *low;
            unsaved |= !grave.saving;
            if grave.saving {
                changes.push(&grave.key, None);
            }
        }
        if changes.0.len() > live {
            // A slot is newer than a grave with its key.
            changes.sort();
        }
        self.unsaved = unsaved;
        if !changes.0.is_empty() {
            self.saving = Some(save.clone());
        }
        changes
    }
}
