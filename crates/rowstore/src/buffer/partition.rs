//! One ordered tree of keys, and the operations on a single key.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Weak};

use parking_lot::{Mutex, RwLock};
use twill_types::{Result, bail};

use super::directory::{Directory, Seek};
use super::leaf::{Content, Leaf};
use super::page::{DELETED, DIRTY, IN_BASE, PAGE_BYTES};
use super::{Action, Outcome, Pool, Request, View, clipped};
use crate::base::Base;
use crate::landmarks::Landmarks;
use crate::{MAX_KEY_BYTES, PartitionId, Timestamp};

/// A writer tidies a page itself once this many authors have been added, as on a hot row.
const AUTHORS_BEFORE_TIDYING: usize = 24;

pub struct Partition {
    pub(crate) id: PartitionId,
    pub(super) this: Weak<Self>,
    pub(super) pool: Arc<Pool>,
    pub(super) directory: RwLock<Directory<Arc<Leaf>>>,
    pub(super) untidy: Mutex<Vec<Arc<Leaf>>>,
    /// Made by the first checkpoint that has something to write.
    pub(crate) base: RwLock<Option<Arc<Base>>>,
    pub(crate) landmarks: Landmarks,
    pub(crate) counts: Counts,

    dropped: AtomicBool,
}

/// These change as a commit enters the shard's log, and `last_commit` as it draws its timestamp.
#[derive(Default)]
#[repr(align(64))]
pub struct Counts {
    pub rows: AtomicU64,
    pub changes: AtomicU64,
    pub last_commit: AtomicU64,
}

impl Partition {
    pub(crate) fn new(id: PartitionId, pool: Arc<Pool>, base: Option<Base>) -> Arc<Self> {
        let first = Leaf::new(Content { complete: base.is_none(), ..Content::default() });
        Arc::new_cyclic(|this| Self {
            id,
            this: this.clone(),
            pool,
            directory: RwLock::new(Directory::new(first)),
            untidy: Mutex::default(),
            base: RwLock::new(base.map(Arc::new)),
            landmarks: Landmarks::default(),
            counts: Counts::default(),

            dropped: false.into(),
        })
    }

    pub fn id(&self) -> PartitionId {
        self.id
    }

    pub fn last_commit(&self) -> Timestamp {
        self.counts.last_commit.load(SeqCst)
    }

    #[inline]
    pub fn is_dropped(&self) -> bool {
        self.dropped.load(SeqCst)
    }

    #[inline]
    pub(super) fn check_exists(&self) -> Result<()> {
        if self.is_dropped() {
            bail!(OBJECT_NOT_READY, "the table's storage was dropped while it was in use");
        }
        Ok(())
    }

    pub(crate) fn base(&self) -> Option<Arc<Base>> {
        self.base.read().clone()
    }

    /// Frees its memory now, since idle connections may hold on to it.
    pub(crate) fn discard(&self) {
        self.dropped.store(true, SeqCst);
        let leaves: Vec<_> = self.directory.read().children().cloned().collect();
        for leaf in leaves {
            let mut content = leaf.content.write();
            if let Some(extent) = content.swapped.take() {
                self.pool.swap.free(extent);
            }
            (content.page, content.retired) = (Default::default(), true);
            self.charge(&mut content);
        }
        *self.directory.write() = Directory::new(Leaf::new(Content { retired: true, ..Content::default() }));
        *self.base.write() = None;
        self.landmarks.restore(0, Vec::new());
    }

    /// Replaces `value` with the key's, and tells whether it has one. `pending` is raised to the commit
    /// that it saw, if that is not durable yet.
    #[inline]
    pub fn get(&self, key: &[u8], view: View, value: &mut Vec<u8>, pending: &mut Timestamp) -> Result<bool> {
        let key = clipped(key);
        let mut copy = |content: &Content, found: Result<usize, usize>| {
            let row =
                found.ok().and_then(|start| content.page.read_noting(start, view, &self.pool.clock, pending));
            row.map(|row| row.clone_into(value)).is_some()
        };
        loop {
            let answer = self.with_leaf(Seek::At(key), |leaf, content| {
                leaf.touch();
                let found = content.page.find(key);
                let knows = found.is_ok() || (content.complete && content.swapped.is_none());
                Ok(knows.then(|| copy(content, found)))
            })?;
            if let Some(exists) = answer {
                return Ok(exists);
            }
            if !self.pool.is_roomy() {
                return self.with_page(Seek::At(key), |content| {
                    let found = self.find_or_fetch(content, key, None)?;
                    Ok(copy(content, found))
                });
            }
            self.load(Seek::At(key), PAGE_BYTES / 2)?;
        }
    }

    /// As [`super::page::Page::find`], after bringing in the key's row if only the base has it.
    #[inline]
    fn find_or_fetch(
        &self,
        content: &mut Content,
        key: &[u8],
        known: Option<Option<&[u8]>>,
    ) -> Result<Result<usize, usize>> {
        let found = content.page.find(key);
        let (Err(place), false) = (found, content.complete) else { return Ok(found) };
        let fetched = match (known, self.base()) {
            (None, Some(base)) => {
                self.pool.base_reads.fetch_add(1, Relaxed);
                base.get(key)?
            }
            _ => None,
        };
        let Some(value) = known.unwrap_or(fetched.as_deref()) else { return Ok(found) };
        content.page.insert(place, key, value, IN_BASE);
        Ok(Ok(place))
    }

    /// Locks or changes a key. `newest` is raised to the last pending commit that the outcome depends
    /// on. `probed` receives the value that [`Action::Probe`] meets.
    pub fn apply(
        &self,
        key: &[u8],
        request: &Request,
        newest: &mut Timestamp,
        probed: &mut Vec<u8>,
    ) -> Result<Outcome> {
        let value = match request.action {
            Action::Insert(value) | Action::Update(value) | Action::Put(value) => value,
            Action::Lock | Action::Probe | Action::Delete => &[],
        };
        self.with_page(Seek::At(key), |content| {
            if content.page.authors.len() >= 2 * content.page.authors_kept + AUTHORS_BEFORE_TIDYING {
                content.page.tidy(&self.pool.clock.recent_horizon(), content.complete, &self.landmarks);
            }
            if key.len() > MAX_KEY_BYTES || !content.page.has_room_for(key.len() + value.len()) {
                bail!(PROGRAM_LIMIT_EXCEEDED, "a key or the versions of a row are too large to store");
            }
            let found = self.find_or_fetch(content, key, request.known)?;
            let outcome = content.page.apply(key, found, request, (&self.pool.clock, newest), probed);
            if let Outcome::Done { existed: false } = outcome {
                self.landmarks.note(key);
            }
            Ok(outcome)
        })
    }

    /// Replays a committed change, while there are no transactions.
    pub(crate) fn redo(&self, key: &[u8], value: Option<&[u8]>) -> Result<()> {
        self.with_page(Seek::At(key), |content| {
            let page = &mut content.page;
            page.confirm_save();
            let found = page.find(key);
            let (Ok(place) | Err(place)) = found;
            let flags = DIRTY | IN_BASE | if value.is_some() { 0 } else { DELETED };
            page.insert(place, key, value.unwrap_or_default(), flags);
            page.unsaved = true;
            if found.is_ok() {
                page.remove(place + 1);
            }
            match value {
                Some(_) => self.landmarks.note(key),
                None => self.landmarks.forget(key),
            }
            Ok(())
        })
    }
}
