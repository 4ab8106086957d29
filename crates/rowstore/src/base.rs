//! The base of one partition: the newest checkpointed value of each key, in an LSM tree.
//!
//! With a tree of its own, a drop removes a folder, and a table that does not change is never
//! rewritten. Its keys then carry one leading byte, as the library takes no empty key.
//!
//! A tree costs a folder and several syncs at each checkpoint, which is too much for thousands of small
//! partitions. Those are *tenants* of one common tree in their shard, with a longer prefix:
//!
//! ```text
//! | partition: u64 | log position at which it moved in: u64 | key |
//! ```

use std::collections::HashSet;
use std::sync::Arc;

use lsm_tree::Slice;
use smallvec::SmallVec;
use twill_log::Position;
use twill_types::Result;

use crate::PartitionId;
use crate::tree::Tree;

const TENANT_PREFIX_BYTES: usize = 16;

type Key = SmallVec<[u8; 64]>;

pub struct Base {
    pub tree: Arc<Tree>,
    /// Keeps a tenant apart from a dropped partition with its id. It is 0 in a tree of its own.
    pub moved_in: Position,
    prefix: Key,
}

pub struct BaseRow {
    stored_key: Slice,
    prefix_bytes: usize,
    value: Slice,
}

/// All the base's rows from `low` up to `high`, ascending.
pub struct BaseRows {
    pub low: Box<[u8]>,
    pub high: Option<Box<[u8]>>,
    pub rows: Vec<BaseRow>,
}

/// Keys in ascending order, each with its new value or with `None` to delete it.
#[derive(Default)]
pub struct Changes(pub Vec<(Key, Option<Slice>)>);

impl Changes {
    pub fn push(&mut self, key: &[u8], value: Option<&[u8]>) {
        self.0.push((Key::from_slice(key), value.map(Into::into)));
    }

    /// Restores the order. Of two changes to a key, the one pushed first stays.
    pub fn sort(&mut self) {
        self.0.sort_by(|a, b| a.0.cmp(&b.0));
        self.0.dedup_by(|later, earlier| later.0 == earlier.0);
    }

    pub fn bytes(&self) -> usize {
        self.0.iter().map(|(key, value)| key.len() + value.as_ref().map_or(0, |value| value.len())).sum()
    }
}

impl BaseRow {
    pub fn key(&self) -> &[u8] {
        &self.stored_key[self.prefix_bytes..]
    }

    pub fn value(&self) -> &[u8] {
        &self.value
    }
}

fn tenant_prefix(partition: PartitionId, moved_in: Position) -> u128 {
    u128::from(partition) << 64 | u128::from(moved_in)
}

impl Base {
    pub fn new(tree: Arc<Tree>, partition: PartitionId, moved_in: Position) -> Self {
        let tenant = tenant_prefix(partition, moved_in).to_be_bytes();
        Self { tree, moved_in, prefix: Key::from_slice(if moved_in == 0 { &[0] } else { &tenant }) }
    }

    pub fn is_tenant(&self) -> bool {
        self.moved_in != 0
    }

    fn stored_key(&self, key: &[u8]) -> Key {
        let mut stored = Key::from_slice(&self.prefix);
        stored.extend_from_slice(key);
        stored
    }

    /// The changes as its tree takes them.
    pub fn stored(&self, changes: Changes) -> Vec<(Slice, Option<Slice>)> {
        changes.0.into_iter().map(|(key, value)| (self.stored_key(&key)[..].into(), value)).collect()
    }

    pub fn get(&self, key: &[u8]) -> Result<Option<Slice>> {
        self.tree.get(&self.stored_key(key))
    }

    /// Reads about `bytes` from one end of the range, and narrows the range to what was read.
    pub fn fill(&self, range: &mut BaseRows, reverse: bool, bytes: usize) -> Result<()> {
        let end =
            || Some(Key::from_slice(&(u128::from_be_bytes(*self.prefix.first_chunk()?) + 1).to_be_bytes()));
        let high = range.high.as_deref().map(|high| self.stored_key(high)).or_else(end);
        let mut rows = self.tree.range(&self.stored_key(&range.low), high.as_deref());
        let mut read = 0;
        while let Some(row) = if reverse { rows.next_back() } else { rows.next() } {
            let (stored_key, value) = row?;
            let row = BaseRow { stored_key, prefix_bytes: self.prefix.len(), value };
            if let Some(last) = range.rows.last().filter(|_| read >= bytes) {
                match reverse {
                    true => range.low = last.key().into(),
                    false => range.high = Some(row.key().into()),
                }
                break;
            }
            read += row.key().len() + row.value.len() + 24;
            range.rows.push(row);
        }
        if reverse {
            range.rows.reverse();
        }
        Ok(())
    }
}

/// Deletes from a common tree the rows of all tenants but those listed.
pub fn remove_former_tenants(
    tree: &Tree,
    listed: impl Iterator<Item = (PartitionId, Position)>,
) -> Result<()> {
    let listed: HashSet<_> = listed.map(|(partition, moved_in)| tenant_prefix(partition, moved_in)).collect();
    let (mut next, mut former) = (0u128, Vec::new());
    while let Some((key, _)) = tree.range(&next.to_be_bytes(), None).next().transpose()? {
        let prefix =
            u128::from_be_bytes(*key.first_chunk::<TENANT_PREFIX_BYTES>().expect("it is a tenant's"));
        former.extend((!listed.contains(&prefix)).then_some(prefix));
        next = prefix + 1;
    }
    if former.is_empty() {
        return Ok(());
    }
    let rows =
        former.iter().flat_map(|prefix| tree.range(&prefix.to_be_bytes(), Some(&(prefix + 1).to_be_bytes())));
    tree.write(rows.map(|row| row.map(|(key, _)| (key, None))))?;
    tree.compact()
}
