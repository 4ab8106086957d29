//! The main work of a checkpoint: writing partitions' committed changes to their trees in sorted runs.

use std::sync::Arc;

use lsm_tree::Slice;
use twill_log::Position;
use twill_types::Result;

use crate::base::Base;
use crate::buffer::Save;
use crate::shard::Shard;
use crate::tree::Tree;
use crate::{Partition, Store};

/// A run is written in one piece, and its pages can be evicted only once it is complete.
const LARGEST_RUN_BYTES: usize = 256 << 20;
/// A partition this large when it is first saved gets a tree of its own in any case.
const LARGE_PARTITION_ROWS: u64 = 100_000;

/// Goes through the leaves of partitions that have one tree.
struct Walk<'a> {
    store: &'a Store,
    /// Those still to do, in the order of their ids, and where it is in the first.
    partitions: &'a [&'a Partition],
    low: Box<[u8]>,
    new_base: &'a dyn Fn(&Partition) -> Result<Base>,
}

/// The changes of one leaf, with the tree that they are for.
type Batch = (Arc<Tree>, Vec<(Slice, Option<Slice>)>);

impl Walk<'_> {
    fn next_batch(&mut self, save: &Save, bytes_left: &mut usize) -> Result<Option<Batch>> {
        while *bytes_left > 0
            && let Some(&partition) = self.partitions.first()
        {
            self.store.relieve()?;
            let (changes, next) = match partition.start_saving(&self.low, save) {
                Err(_) if partition.is_dropped() => Default::default(),
                result => result?,
            };
            self.partitions = &self.partitions[usize::from(next.is_none())..];
            self.low = next.unwrap_or_default();
            // A dropped partition has lost its base, and a new one could break the order of the run.
            let base = partition.base();
            if changes.0.is_empty() || partition.is_dropped() {
                continue;
            }
            let base = match base {
                Some(base) => base,
                None => {
                    let base = Arc::new((self.new_base)(partition)?);
                    partition.base.write().insert(base).clone()
                }
            };
            *bytes_left = bytes_left.saturating_sub(changes.bytes());
            return Ok(Some((base.tree.clone(), base.stored(changes))));
        }
        Ok(None)
    }

    /// Returns the tree, if there was anything to write.
    fn write_run(&mut self, save: &Save) -> Result<Option<Arc<Tree>>> {
        let mut bytes_left = (self.store.pool.budget_bytes / 4).clamp(1, LARGEST_RUN_BYTES);
        let Some((tree, first)) = self.next_batch(save, &mut bytes_left)? else { return Ok(None) };
        let mut batch = first.into_iter();
        tree.write(std::iter::from_fn(|| {
            if batch.len() == 0 {
                match self.next_batch(save, &mut bytes_left).transpose()? {
                    Ok((_, next)) => batch = next.into_iter(),
                    Err(error) => return Some(Err(error)),
                }
            }
            batch.next().map(Ok)
        }))?;
        Ok(Some(tree))
    }
}

impl Store {
    /// `partitions` ascend. `cut` names what is new, which keeps it apart from what dropped ones left.
    pub(crate) fn save(&self, shard: &Shard, partitions: &[&Partition], cut: Position) -> Result<()> {
        let open =
            |name: String| Tree::open(shard.folder.join("base").join(name), &self.shared).map(Arc::new);
        let mut trees = partitions
            .iter()
            .filter_map(|partition| partition.base())
            .filter(|base| !base.is_tenant())
            .count();
        let (tenants, owners): (Vec<&Partition>, Vec<_>) = partitions.iter().partition(|partition| {
            partition.base().map(|base| base.is_tenant()).unwrap_or_else(|| {
                let rows = partition.row_count();
                trees += usize::from(rows > 0);
                rows == 0 || (trees > self.options.own_trees && rows < LARGE_PARTITION_ROWS)
            })
        });
        for owner in owners {
            self.save_to_one_tree(&[owner], &|own| {
                Ok(Base::new(open(format!("{}-{cut:x}", own.id))?, own.id, 0))
            })?;
        }
        self.save_to_one_tree(&tenants, &|tenant| {
            Ok(Base::new(shard.common_tree_or(|| open(format!("common-{cut:x}")))?, tenant.id, cut))
        })
    }

    fn save_to_one_tree(
        &self,
        partitions: &[&Partition],
        new_base: &dyn Fn(&Partition) -> Result<Base>,
    ) -> Result<()> {
        let mut walk = Walk { store: self, partitions, low: Box::default(), new_base };
        while !walk.partitions.is_empty() {
            let save = Save::start();
            let written = walk.write_run(&save);
            save.finish(written.is_ok());
            written?.map_or(Ok(()), |tree| tree.compact())?;
        }
        Ok(())
    }
}

impl Shard {
    pub fn common_tree_or(&self, open: impl FnOnce() -> Result<Arc<Tree>>) -> Result<Arc<Tree>> {
        let mut common = self.common_tree.lock();
        let tree = common.take().map_or_else(open, Ok)?;
        Ok(common.insert(tree).clone())
    }
}
