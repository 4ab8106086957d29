//! Conditions on one column that are tested on its packed form, a block at a time.

use twill_columnstore::{BLOCK_ROWS, Bounds, Chunk, Lane, with_lanes};
use twill_plan::ColumnId;
use twill_types::Result;

use crate::expr::{Kernel, Kind, Node};
use crate::key_set::KeySet;
use crate::simd;
use crate::workers::Workers;

/// NULL passes none of these.
#[derive(Clone)]
pub enum Wanted {
    Within(Bounds),
    Outside(Bounds),
    Member(KeySet),
}

pub struct BlockTest {
    pub position: usize,
    pub wanted: Wanted,
    /// It comes from a join, which drops the same rows if the scan does not.
    pub is_optional: bool,
}

impl Wanted {
    pub fn member(set: KeySet) -> Self {
        if set.is_range() { Self::Within(set.bounds) } else { Self::Member(set) }
    }

    /// The column and the test that a condition amounts to, if it is that simple.
    pub fn of(condition: &Node, workers: Workers) -> Result<Option<(ColumnId, Self)>> {
        let (input, wanted) = match &condition.kind {
            Kind::Column(_) => (condition, Self::Within(Bounds::new(1, 1))),
            Kind::Call { inputs, kernel: Some(kernel), .. } => match (kernel, &inputs[0].kind) {
                (Kernel::Within(Bounds { min: 0, max: 0 }), Kind::IsNull(input)) => {
                    (&**input, Self::Within(Bounds::ALL))
                }
                (Kernel::Within(bounds), _) => (&inputs[0], Self::Within(*bounds)),
                (Kernel::Outside(bounds), _) => (&inputs[0], Self::Outside(*bounds)),
                (Kernel::InBitmap(set), _) => (&inputs[0], Self::member(set.clone())),
                _ => return Ok(None),
            },
            Kind::Lookup(input, table) => {
                let Some(words) = table.passing_words() else { return Ok(None) };
                (&**input, Self::member(KeySet::new(&words, Bounds::of(words.iter().copied()), workers)?))
            }
            _ => return Ok(None),
        };
        Ok(input.as_column().filter(|_| input.shape.form.is_exact()).map(|id| (id, wanted)))
    }
}

impl BlockTest {
    /// Roughly what it costs for each row.
    pub fn cost(&self) -> usize {
        match &self.wanted {
            Wanted::Member(set) if set.table.len() > 32 => 12,
            Wanted::Member(_) => 3,
            _ => 1,
        }
    }

    /// False only if no row of the block passes.
    pub fn may_pass(&self, chunk: &Chunk, block: usize) -> bool {
        let column = chunk.column(self.position);
        // A chunk that is not packed, in a column that is, holds only NULLs.
        let Some(&zone) = column.zones.get(block) else { return false };
        match &self.wanted {
            Wanted::Within(bounds) => !bounds.intersection(zone).is_empty(),
            Wanted::Outside(bounds) => !bounds.covers(zone),
            Wanted::Member(set) => set.may_intersect(zone),
        }
    }

    /// Clears the bits of the rows that fail, in a block that [`Self::may_pass`].
    pub fn apply(&self, chunk: &Chunk, block: usize, mask: &mut [u64]) {
        let column = chunk.column(self.position);
        let (packed, zone) = (column.packed().expect("the block has a zone"), column.zones[block]);
        let rows = block * BLOCK_ROWS..chunk.rows().min((block + 1) * BLOCK_ROWS);
        if let Some(nulls) = &column.nulls {
            clear(mask, &nulls.words()[rows.start / 64..]);
        }
        let (bounds, is_inside) = match &self.wanted {
            Wanted::Member(set) => {
                return with_lanes!(&packed.lanes, lanes => set.keep(&lanes[rows], packed.base, zone, mask));
            }
            Wanted::Within(bounds) => (bounds.intersection(zone), true),
            Wanted::Outside(bounds) => (bounds.intersection(zone), false),
        };
        if bounds != zone && !bounds.is_empty() {
            let (low, span) = (bounds.min.abs_diff(packed.base), bounds.max.abs_diff(bounds.min));
            // The words outside a range are the range that starts after it and wraps around.
            let (low, span) =
                if is_inside { (low, span) } else { (low.wrapping_add(span).wrapping_add(1), !span - 1) };
            with_lanes!(&packed.lanes, lanes => {
                let (low, span) = (Lane::narrow(low), Lane::narrow(span));
                simd::keep(&lanes[rows], mask, move |lane| lane.wrapping_sub(low) <= span);
            });
        }
    }
}

pub fn clear(mask: &mut [u64], dropped: &[u64]) {
    mask.iter_mut().zip(dropped).for_each(|(word, dropped)| *word &= !dropped);
}
