//! The distinct strings of one column, shared by all of its chunks.
//!
//! Entries are only appended, so a code means the same in every later version of the dictionary.
//! A column that turns out to have too many distinct values is stored plainly from then on.

use std::hash::BuildHasher;
use std::sync::Arc;

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use parking_lot::Mutex;

use crate::Strings;

const MAX_ENTRIES: usize = 1 << 16;
const MAX_BYTES: usize = 4 << 20;
/// A chunk that brings more distinct values than this shows that codes would not pay.
const MAX_ENTRIES_IN_CHUNK: usize = 20_000;

/// Gives consecutive codes to distinct strings.
#[derive(Default)]
struct Interner {
    codes: HashTable<u32>,
    hasher: RandomState,
}

impl Interner {
    #[inline]
    fn find(&self, entries: &Strings, string: &[u8]) -> Option<u32> {
        self.codes.find(self.hasher.hash_one(string), |&code| entries.get(code as usize) == string).copied()
    }

    fn add(&mut self, entries: &mut Strings, string: &[u8]) -> u32 {
        let code = entries.len() as u32;
        entries.push(string);
        let rehash = |&code: &u32| self.hasher.hash_one(entries.get(code as usize));
        self.codes.insert_unique(self.hasher.hash_one(string), code, rehash);
        code
    }
}

#[derive(Default)]
pub(crate) struct Dictionary(Mutex<State>);

#[derive(Default)]
struct State {
    entries: Arc<Strings>,
    interner: Interner,
    closed: bool,
}

impl Dictionary {
    /// It holds every code that has been given out so far.
    pub(crate) fn entries(&self) -> Arc<Strings> {
        self.0.lock().entries.clone()
    }

    /// The code of each string, or `None` if the column is to be stored plainly.
    pub(crate) fn encode(&self, strings: &Strings) -> Option<Vec<i64>> {
        if self.0.lock().closed {
            return None;
        }
        // Rows are hashed against a private table, so that the lock is held only for distinct values.
        let (mut local, mut distinct) = (Interner::default(), Strings::default());
        let mut codes = Vec::with_capacity(strings.len());
        for string in strings.iter() {
            let code = local.find(&distinct, string).unwrap_or_else(|| local.add(&mut distinct, string));
            if distinct.len() > MAX_ENTRIES_IN_CHUNK {
                self.0.lock().closed = true;
                return None;
            }
            codes.push(i64::from(code));
        }
        let shared = self.0.lock().admit(&distinct)?;
        codes.iter_mut().for_each(|code| *code = shared[*code as usize]);
        Some(codes)
    }
}

impl State {
    fn admit(&mut self, distinct: &Strings) -> Option<Vec<i64>> {
        let mut codes = Vec::with_capacity(distinct.len());
        for string in distinct.iter() {
            let code = match self.interner.find(&self.entries, string) {
                Some(code) => code,
                None if self.entries.len() == MAX_ENTRIES
                    || self.entries.bytes() + string.len() > MAX_BYTES =>
                {
                    self.closed = true;
                    return None;
                }
                None => self.interner.add(Arc::make_mut(&mut self.entries), string),
            };
            codes.push(code.into());
        }
        Some(codes)
    }
}
