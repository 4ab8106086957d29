//! Leaves, and how they are found, split, merged and filled from the base.
//!
//! A thread finds a leaf in the directory and latches it only after letting the directory go. A
//! change of a leaf's range raises its `shape` while holding both, so an unchanged shape proves that
//! the leaf is still the right one.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};

use parking_lot::RwLock;
use twill_types::Result;

use super::Partition;
use super::directory::Seek;
use super::page::{PAGE_BYTES, Page};
use super::swap::Extent;
use crate::base::BaseRows;

/// Graves are saved under the latch, so one leaf must not collect those of a whole table.
const MOST_MERGED_GRAVES: usize = 4096;

pub struct Leaf {
    pub content: RwLock<Content>,
    shape: AtomicU32,
    /// Used since the eviction hand last passed.
    pub referenced: AtomicBool,
}

#[derive(Default)]
pub struct Content {
    pub page: Page,
    pub low: Box<[u8]>,
    /// The next leaf's `low`.
    pub high: Option<Box<[u8]>>,
    pub complete: bool,
    /// Where the page's slots are, if not in memory.
    pub swapped: Option<Extent>,
    /// It has left the tree.
    pub retired: bool,
    /// The collector will visit it at its next turn, and at a later one.
    pub listed: bool,
    pub deferred: bool,
    pub charged: usize,
}

impl Leaf {
    pub fn new(content: Content) -> Arc<Self> {
        Arc::new(Self { content: RwLock::new(content), shape: 0.into(), referenced: true.into() })
    }

    #[inline]
    pub fn touch(&self) {
        if !self.referenced.load(Relaxed) {
            self.referenced.store(true, Relaxed);
        }
    }
}

impl Content {
    fn split_off(&mut self, key: Box<[u8]>) -> Self {
        let (page, high) = (self.page.split_off(&key), self.high.replace(key.clone()));
        Self { page, low: key, high, complete: self.complete, ..Self::default() }
    }

    /// Splits off upper parts until the page fits.
    fn fit(&mut self, parts: &mut Vec<Self>) {
        while self.page.is_overfull()
            && let Some(key) = self.page.split_key()
        {
            let mut upper = self.split_off(key.into());
            upper.fit(parts);
            parts.push(upper);
        }
    }

    fn can_absorb(&self, upper: &Self) -> bool {
        let (own, other) = (self.page.size(), upper.page.size());
        let in_memory = |leaf: &Self| !leaf.retired && leaf.swapped.is_none();
        in_memory(self)
            && in_memory(upper)
            && self.high.as_ref() == Some(&upper.low)
            && self.complete == upper.complete
            && (own + other <= PAGE_BYTES * 2 / 3 || own.min(other) == 0)
            && self.page.graves.len() + upper.page.graves.len() <= MOST_MERGED_GRAVES
    }
}

impl Partition {
    #[inline]
    fn locate(&self, seek: Seek) -> (Arc<Leaf>, u32) {
        let directory = self.directory.read();
        let leaf = directory.find(seek);
        (leaf.clone(), leaf.shape.load(Relaxed))
    }

    /// Calls `look` under a shared latch. The page may be swapped out.
    #[inline]
    pub(super) fn with_leaf<T>(
        &self,
        seek: Seek,
        look: impl FnOnce(&Leaf, &Content) -> Result<T>,
    ) -> Result<T> {
        loop {
            let (leaf, shape) = self.locate(seek);
            let content = leaf.content.read();
            self.check_exists()?;
            if leaf.shape.load(Relaxed) == shape {
                return look(&leaf, &content);
            }
        }
    }

    /// Calls `change` under an exclusive latch. The page may be swapped out.
    #[inline]
    pub(super) fn with_latched<T>(
        &self,
        seek: Seek,
        change: impl FnOnce(&Arc<Leaf>, &mut Content) -> Result<T>,
    ) -> Result<T> {
        loop {
            let (leaf, shape) = self.locate(seek);
            let mut content = leaf.content.write();
            self.check_exists()?;
            if leaf.shape.load(Relaxed) == shape {
                let result = change(&leaf, &mut content);
                self.account(&leaf, &mut content);
                return result;
            }
        }
    }

    /// As [`Self::with_latched`], with the page in memory. Splits it afterwards if need be.
    #[inline]
    pub(super) fn with_page<T>(
        &self,
        seek: Seek,
        change: impl FnOnce(&mut Content) -> Result<T>,
    ) -> Result<T> {
        self.with_latched(seek, |leaf, content| {
            leaf.touch();
            self.swap_in(content)?;
            let result = change(content);
            if content.page.is_overfull() {
                self.publish(leaf, content, Vec::new());
            }
            result
        })
    }

    #[inline]
    pub(super) fn swap_in(&self, content: &mut Content) -> Result<()> {
        if let Some(extent) = content.swapped {
            content.page.restore(&self.pool.swap.read(extent)?);
            self.pool.swap.free(extent);
            content.swapped = None;
        }
        Ok(())
    }

    /// Brings the memory count and the collector's list up to date with a leaf.
    #[inline]
    pub(super) fn account(&self, leaf: &Arc<Leaf>, content: &mut Content) {
        self.charge(content);
        if !content.listed && !content.page.authors.is_empty() && content.swapped.is_none() {
            content.listed = true;
            let mut untidy = self.untidy.lock();
            if untidy.is_empty() {
                self.pool.untidy.lock().push(self.this.clone());
            }
            untidy.push(leaf.clone());
        }
    }

    #[inline]
    pub(super) fn charge(&self, content: &mut Content) {
        let own = size_of::<Leaf>() + 3 * content.low.len() + 64;
        let bytes = if content.retired { 0 } else { own + content.page.footprint() };
        self.pool.recharge(&mut content.charged, bytes);
    }

    /// Makes leaves of the `parts` that were split off a leaf, and of whatever else does not fit.
    fn publish(&self, leaf: &Leaf, content: &mut Content, mut parts: Vec<Content>) {
        content.fit(&mut parts);
        if parts.is_empty() {
            return;
        }
        content.page.shrink();
        let leaves: Vec<_> = parts.into_iter().map(|part| (part.low.clone(), Leaf::new(part))).collect();
        let mut latches: Vec<_> = leaves.iter().map(|(_, leaf)| leaf.content.write()).collect();
        let mut directory = self.directory.write();
        leaves.iter().for_each(|(low, leaf)| directory.insert(low, leaf.clone()));
        leaf.shape.fetch_add(1, Relaxed);
        drop(directory);
        for ((_, leaf), content) in leaves.iter().zip(&mut latches) {
            // A partition that is being dropped may have listed its leaves already.
            content.retired = self.is_dropped();
            self.account(leaf, content);
        }
    }

    /// Merges a leaf that has become small with a neighbour, if one is free and fits.
    pub(super) fn merge_if_small(&self, leaf: &Arc<Leaf>, content: &mut Content) {
        if content.page.size() > PAGE_BYTES / 4 || content.swapped.is_some() {
            return;
        }
        if let Some(high) = &content.high {
            let (upper, _) = self.locate(Seek::At(high));
            // One that the collector has yet to visit may shrink too, and will then merge from its side.
            if let Some(mut upper_content) = upper.content.try_write().filter(|upper| !upper.listed) {
                self.merge((leaf, content), (&upper, &mut upper_content));
            }
        }
        if !content.low.is_empty() {
            let (lower, _) = self.locate(Seek::Below(&content.low));
            if let Some(mut lower_content) = lower.content.try_write() {
                self.merge((&lower, &mut lower_content), (leaf, content));
            }
        }
    }

    fn merge(&self, (leaf, content): (&Arc<Leaf>, &mut Content), (upper_leaf, upper): (&Leaf, &mut Content)) {
        if !content.can_absorb(upper) {
            return;
        }
        content.page.confirm_save();
        upper.page.confirm_save();
        if let (Some(own), Some(other)) = (&content.page.saving, &upper.page.saving)
            && !Arc::ptr_eq(own, other)
        {
            return;
        }
        content.page.append(std::mem::take(&mut upper.page));
        (content.high, upper.retired) = (upper.high.take(), true);
        let mut directory = self.directory.write();
        directory.remove(&upper.low);
        upper_leaf.shape.fetch_add(1, Relaxed);
        drop(directory);
        self.charge(upper);
        self.account(leaf, content);
    }

    /// Reads about `bytes` of the base's rows in a leaf, going on from `seek`.
    ///
    /// The leaf must be latched. A checkpoint changes the base only for keys that are in the buffer,
    /// and those cannot leave it meanwhile, so the rows that matter are current.
    pub(super) fn read_base(&self, content: &Content, seek: Seek, bytes: usize) -> Result<BaseRows> {
        let (low, high, reverse) = match seek {
            Seek::At(key) => (key, content.high.as_deref(), false),
            Seek::Below(key) => (&*content.low, Some(key), true),
            Seek::Last => (&*content.low, None, true),
        };
        let mut rows = BaseRows { low: low.into(), high: high.map(Into::into), rows: Vec::new() };
        if let Some(base) = self.base() {
            self.pool.base_reads.fetch_add(1, Relaxed);
            base.fill(&mut rows, reverse, bytes)?;
        }
        Ok(rows)
    }

    /// Makes the leaf at `seek` complete and resident, by cutting it to about `bytes` of the base.
    pub(super) fn load(&self, seek: Seek, bytes: usize) -> Result<()> {
        self.with_latched(seek, |leaf, content| {
            leaf.touch();
            self.swap_in(content)?;
            if content.complete {
                return Ok(());
            }
            let BaseRows { low, high, rows } = self.read_base(content, seek, bytes)?;
            let mut parts = Vec::new();
            if high != content.high {
                parts.extend(high.map(|high| content.split_off(high)));
            }
            let mut middle = (low != content.low).then(|| content.split_off(low));
            let loaded = middle.as_mut().unwrap_or(content);
            loaded.page = loaded.page.merged_with(0..loaded.page.slots.len(), &rows);
            loaded.complete = true;
            loaded.fit(&mut parts);
            loaded.page.shrink();
            parts.extend(middle);
            self.publish(leaf, content, parts);
            Ok(())
        })
    }
}
