//! The content of a leaf: sorted slots over one arena of bytes.
//!
//! Each version and each lock is a slot. The slots of a key form a *group*: its locks, then its
//! versions from the newest to the oldest.
//!
//! ```text
//!   key      a        b       b        b        c
//!   slot     value    lock    value    value    deleted
//!   author   -        T9      T7       -        committed at 41
//! ```
//!
//! A slot with no author is *settled*: every snapshot sees it unless it sees a newer one. A settled
//! row costs its bytes and one slot, and so does a row that a bulk load has just written.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicU8;

use super::head;
use crate::base::BaseRow;
use crate::owner::Fate;
use crate::{Claim, Strength, Timestamp};

/// A page whose slots and live bytes outgrow this is split.
pub const PAGE_BYTES: usize = 12 << 10;

/// It has the same key as the slot before it.
pub const FOLLOWS: u8 = 1;
pub const LOCK: u8 = 1 << 1;
pub const DELETED: u8 = 1 << 2;
/// The base has yet to hear of this version.
pub const DIRTY: u8 = 1 << 3;
/// A checkpoint is writing it, and [`Page::saving`] tells the outcome.
pub const SAVING: u8 = 1 << 4;
/// The base may hold a value for the key, so deleting it takes a tombstone there.
pub const IN_BASE: u8 = 1 << 5;

const SLOT_BYTES: usize = size_of::<Slot>();
const SLOT_IMAGE_BYTES: usize = 12;

#[derive(Clone, Copy)]
pub struct Slot {
    head: u64,
    offset: u32,
    value_length: u32,
    /// 0 when settled, else one more than a place in [`Page::authors`].
    pub author: u32,
    key_length: u16,
    pub flags: u8,
    pub strength: Strength,
}

#[derive(Clone)]
pub enum Author {
    Claim(Claim),
    Committed(Timestamp),
}

/// A deleted key that has left the slots, so that scans need not step over it, but not yet the base.
pub struct Grave {
    pub key: Box<[u8]>,
    pub saving: bool,
}

#[derive(Default)]
pub struct Page {
    pub slots: Vec<Slot>,
    bytes: Vec<u8>,
    /// The bytes that no slot uses.
    pub garbage: usize,
    pub authors: Vec<Author>,
    /// How many authors the last tidying left.
    pub authors_kept: usize,
    pub graves: Vec<Grave>,
    pub grave_bytes: usize,
    /// A committed change may be `DIRTY`, apart from those whose author is still a claim.
    pub unsaved: bool,
    pub saving: Option<Arc<AtomicU8>>,
    /// Just after the slot that was added last, and how many were added in a row at that place.
    run_end: usize,
    run_length: usize,
}

impl Slot {
    #[inline]
    pub fn has(&self, flags: u8) -> bool {
        self.flags & flags != 0
    }

    #[inline]
    pub fn length(&self) -> usize {
        usize::from(self.key_length) + self.value_length as usize
    }

    #[inline]
    fn range(&self) -> Range<usize> {
        self.offset as usize..self.offset as usize + self.length()
    }
}

impl Author {
    #[inline]
    pub fn fate(&self) -> Fate {
        match self {
            Self::Claim(claim) => claim.fate(),
            Self::Committed(at) => Fate::Committed { at: *at, void: false },
        }
    }
}

impl Page {
    #[inline]
    pub fn key(&self, slot: &Slot) -> &[u8] {
        &self.bytes[slot.offset as usize..][..slot.key_length.into()]
    }

    /// `None` for a deletion.
    #[inline]
    pub fn value(&self, slot: &Slot) -> Option<&[u8]> {
        (!slot.has(DELETED)).then(|| &self.bytes[slot.range()][slot.key_length.into()..])
    }

    #[inline]
    pub fn author(&self, slot: &Slot) -> Option<&Author> {
        self.authors.get((slot.author as usize).wrapping_sub(1))
    }

    #[inline]
    pub fn fate(&self, slot: &Slot) -> Fate {
        self.author(slot).map_or(Fate::Committed { at: 0, void: false }, Author::fate)
    }

    /// Compares keys whose heads are equal. If either fits in its head, the arena need not be read.
    #[inline]
    fn break_tie(&self, slot: &Slot, key: &[u8]) -> std::cmp::Ordering {
        let length = usize::from(slot.key_length);
        if length.min(key.len()) <= size_of::<u64>() {
            length.cmp(&key.len())
        } else {
            self.key(slot).cmp(key)
        }
    }

    /// The first slot whose key is not below `key`.
    #[inline]
    pub fn lower_bound(&self, key: &[u8]) -> usize {
        let head = head(key);
        let is_below =
            |slot: &Slot| slot.head < head || (slot.head == head && self.break_tie(slot, key).is_lt());
        if self.run_length > 1 && self.slots.last().is_some_and(is_below) {
            return self.slots.len();
        }
        self.slots.partition_point(is_below)
    }

    /// The start of a key's group, or where it would be.
    #[inline]
    pub fn find(&self, key: &[u8]) -> Result<usize, usize> {
        let place = self.lower_bound(key);
        let found = self
            .slots
            .get(place)
            .is_some_and(|slot| slot.head == head(key) && self.break_tie(slot, key).is_eq());
        if found { Ok(place) } else { Err(place) }
    }

    /// The slots whose keys lie from `low` up to `high`.
    pub fn span(&self, low: &[u8], high: Option<&[u8]>) -> Range<usize> {
        self.lower_bound(low)..high.map_or(self.slots.len(), |high| self.lower_bound(high))
    }

    #[inline]
    pub fn group_end(&self, start: usize) -> usize {
        start + 1 + self.slots[start + 1..].iter().take_while(|slot| slot.has(FOLLOWS)).count()
    }

    #[inline]
    pub fn group_start(&self, inside: usize) -> usize {
        inside - self.slots[..=inside].iter().rev().take_while(|slot| slot.has(FOLLOWS)).count()
    }

    /// The place and slots of each group from the one that starts at `start`.
    pub fn groups(&self, start: usize) -> impl Iterator<Item = (usize, &[Slot])> {
        self.slots[start..].chunk_by(|_, next| next.has(FOLLOWS)).scan(start, |place, group| {
            *place += group.len();
            Some((*place - group.len(), group))
        })
    }

    pub fn size(&self) -> usize {
        self.slots.len() * SLOT_BYTES + self.bytes.len() - self.garbage
    }

    pub fn footprint(&self) -> usize {
        let authors = self.authors.capacity() * size_of::<Author>();
        let graves = self.graves.capacity() * size_of::<Grave>() + self.grave_bytes;
        self.slots.capacity() * SLOT_BYTES + self.bytes.capacity() + authors + graves
    }

    pub fn has_room_for(&self, length: usize) -> bool {
        self.bytes.len() + length <= u32::MAX as usize
    }

    /// Adds a settled slot and returns it. The caller keeps `FOLLOWS` right.
    pub fn insert(&mut self, place: usize, key: &[u8], value: &[u8], flags: u8) -> &mut Slot {
        self.run_length = if place == self.run_end { self.run_length + 1 } else { 0 };
        self.run_end = place + 1;
        self.reserve(key.len() + value.len());
        let slot = Slot {
            head: head(key),
            offset: self.bytes.len() as u32,
            value_length: value.len() as u32,
            author: 0,
            key_length: key.len() as u16,
            flags,
            strength: Strength::Update,
        };
        self.bytes.extend_from_slice(key);
        self.bytes.extend_from_slice(value);
        self.slots.insert(place, slot);
        &mut self.slots[place]
    }

    /// Removes a slot that is not the first of its group.
    pub fn remove(&mut self, place: usize) {
        self.garbage += self.slots.remove(place).length();
    }

    /// Grows by small steps, since most pages stay as full as they are now.
    fn reserve(&mut self, length: usize) {
        if self.slots.len() == self.slots.capacity() {
            self.slots.reserve_exact(self.slots.len() / 4 + 4);
        }
        if self.bytes.capacity() - self.bytes.len() < length {
            let live = self.bytes.len() - self.garbage;
            // An arena of the same size can reuse the one that another page has just left.
            let spare = self.bytes.capacity() - live;
            self.compact(if spare >= length + live / 16 { spare } else { length + live / 4 });
        }
    }

    /// Moves to an arena with no garbage and `spare` bytes of room.
    pub fn compact(&mut self, spare: usize) {
        let mut bytes = Vec::with_capacity(self.bytes.len() - self.garbage + spare);
        if self.garbage == 0 {
            bytes.extend_from_slice(&self.bytes);
        } else {
            for slot in &mut self.slots {
                let old = slot.range();
                slot.offset = bytes.len() as u32;
                bytes.extend_from_slice(&self.bytes[old]);
            }
        }
        (self.bytes, self.garbage) = (bytes, 0);
    }

    /// Appends slots of another page, with the authors that they need. `renumbered` has an entry
    /// for each of that page's authors, 0 at first.
    fn copy_slots(&mut self, from: &Self, slots: &[Slot], renumbered: &mut [u32]) {
        for slot in slots {
            let author = from.author(slot).map_or(0, |author| {
                let number = &mut renumbered[slot.author as usize - 1];
                if *number == 0 {
                    self.authors.push(author.clone());
                    *number = self.authors.len() as u32;
                }
                *number
            });
            self.slots.push(Slot { offset: self.bytes.len() as u32, author, ..*slot });
            self.bytes.extend_from_slice(&from.bytes[slot.range()]);
        }
    }

    fn copy_all(&mut self, from: &Self, slots: &[Slot]) {
        self.slots.reserve_exact(slots.len());
        self.bytes.reserve_exact(slots.iter().map(Slot::length).sum());
        self.copy_slots(from, slots, &mut vec![0; from.authors.len()]);
        self.unsaved |= from.unsaved;
        self.saving = self.saving.take().or_else(|| from.saving.clone());
    }

    /// The groups in `span`, with the base's rows for the keys that have none.
    pub fn merged_with(&self, span: Range<usize>, rows: &[BaseRow]) -> Self {
        let mut merged = Self { unsaved: self.unsaved, saving: self.saving.clone(), ..Self::default() };
        let (mut own, mut renumbered) = (&self.slots[span], vec![0; self.authors.len()]);
        merged.slots.reserve_exact(own.len() + rows.len());
        let base_bytes: usize = rows.iter().map(|row| row.key().len() + row.value().len()).sum();
        merged.bytes.reserve_exact(base_bytes + own.iter().map(Slot::length).sum::<usize>());
        for row in rows {
            let below = own.iter().take_while(|slot| self.key(slot) < row.key()).count();
            merged.copy_slots(self, &own[..below], &mut renumbered);
            own = &own[below..];
            if own.first().is_none_or(|slot| self.key(slot) != row.key()) {
                merged.insert(merged.slots.len(), row.key(), row.value(), IN_BASE);
            }
        }
        merged.copy_slots(self, own, &mut renumbered);
        merged.run_length = 0;
        merged
    }

    /// Ascending inserts stop an eighth short, or the first update of each page would split it.
    #[inline]
    pub fn is_overfull(&self) -> bool {
        let is_filling = self.run_length > 1 && self.run_end == self.slots.len();
        self.size() > if is_filling { PAGE_BYTES * 7 / 8 } else { PAGE_BYTES }
    }

    /// The key from which an overfull page should give its slots away, if it has two keys.
    pub fn split_key(&self) -> Option<&[u8]> {
        let mut place = if self.run_length > 1 && self.run_end <= self.slots.len() {
            // Ascending inserts leave full pages behind them.
            self.run_end.min(self.slots.len() - 1)
        } else {
            let mut left = (self.size() / 2).min(PAGE_BYTES * 7 / 8) as isize;
            let fits = |slot: &&Slot| {
                left -= (slot.length() + SLOT_BYTES) as isize;
                left >= 0
            };
            self.slots.len() - self.slots.iter().rev().take_while(fits).count().max(1)
        };
        place = self.group_start(place);
        if place == 0 {
            place = self.group_end(0);
        }
        self.slots.get(place).map(|slot| self.key(slot))
    }

    /// Gives away the keys from `key` on. The bytes stay until [`Self::shrink`].
    pub fn split_off(&mut self, key: &[u8]) -> Self {
        let (place, mut upper) = (self.lower_bound(key), Self::default());
        if self.run_length > 1 && place + 1 == self.run_end && self.run_end == self.slots.len() {
            // The run goes on there, and will fill it as it filled this one.
            upper.slots.reserve_exact(self.slots.len() * 8 / 7 + 1);
            upper.bytes.reserve_exact(self.bytes.len().min(PAGE_BYTES) * 8 / 7);
            (upper.run_end, upper.run_length) = (1, self.run_length);
        }
        upper.copy_all(self, &self.slots[place..]);
        self.garbage += upper.bytes.len();
        self.slots.truncate(place);
        upper.graves = self.graves.extract_if(.., |grave| *grave.key >= *key).collect();
        upper.grave_bytes = upper.graves.iter().map(|grave| grave.key.len()).sum();
        self.grave_bytes -= upper.grave_bytes;
        upper
    }

    /// Frees memory if much of it is unused.
    pub fn shrink(&mut self) {
        let live = self.bytes.len() - self.garbage;
        if self.bytes.capacity() > live + live / 2 + 512 {
            self.compact(live / 8);
        }
        if self.slots.capacity() > self.slots.len() * 3 / 2 + 16 {
            self.slots.shrink_to(self.slots.len() * 9 / 8);
        }
    }

    /// Takes in the page to its right.
    pub fn append(&mut self, mut upper: Self) {
        self.copy_all(&upper, &upper.slots);
        self.graves.append(&mut upper.graves);
        self.grave_bytes += upper.grave_bytes;
    }

    /// The slots and their bytes, for [`Self::restore`].
    pub fn image(&self) -> Vec<u8> {
        let mut image = Vec::with_capacity(self.size() + 4);
        image.extend((self.slots.len() as u32).to_le_bytes());
        for slot in &self.slots {
            image.extend(slot.value_length.to_le_bytes());
            image.extend(slot.author.to_le_bytes());
            image.extend(slot.key_length.to_le_bytes());
            image.extend([slot.flags, slot.strength as u8]);
        }
        self.slots.iter().for_each(|slot| image.extend_from_slice(&self.bytes[slot.range()]));
        image
    }

    /// Frees the slots and their bytes, and keeps the rest.
    pub fn drop_rows(&mut self) {
        (self.slots, self.bytes, self.garbage) = (Vec::new(), Vec::new(), 0);
    }

    pub fn restore(&mut self, image: &[u8]) {
        let word = |bytes: &[u8], index: usize| u32::from_le_bytes(bytes.as_chunks().0[index]);
        let (slots, bytes) = image[4..].split_at(word(image, 0) as usize * SLOT_IMAGE_BYTES);
        let mut offset = 0;
        let slots = slots.as_chunks::<SLOT_IMAGE_BYTES>().0.iter().map(|fields| {
            let key_length = word(fields, 2) as u16;
            let slot = Slot {
                head: head(&bytes[offset..][..key_length.into()]),
                offset: offset as u32,
                value_length: word(fields, 0),
                author: word(fields, 1),
                key_length,
                flags: fields[10],
                strength: Strength::ALL[usize::from(fields[11])],
            };
            offset += slot.length();
            slot
        });
        (self.slots, self.bytes) = (slots.collect(), bytes.to_vec());
    }
}
