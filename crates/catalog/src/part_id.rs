//! Ids for a table's defaults and constraints, which PostgreSQL's catalogs must show.
//!
//! A table holds enough blocks of ids for them, and each has the id at its place. So an id names one
//! thing in one version of the catalog, and may change when constraints come or go.

use twill_types::Result;

use crate::{ObjectId, Table};

const BLOCK: u64 = 64;
const KINDS: usize = 4;
/// The upper half of the 32 bits that clients keep of an id.
const FIRST: u64 = 1 << 31;

/// By position, or by place among the checks or foreign keys.
#[derive(Clone, Copy)]
pub enum TablePart {
    Default(usize),
    NotNull(usize),
    Check(usize),
    ForeignKey(usize),
}

fn start_of(block: ObjectId) -> ObjectId {
    FIRST + block * BLOCK % FIRST
}

impl Table {
    pub fn part_id(&self, part: TablePart) -> ObjectId {
        let slot = match part {
            TablePart::Default(place) => KINDS * place,
            TablePart::NotNull(place) => KINDS * place + 1,
            TablePart::Check(place) => KINDS * place + 2,
            TablePart::ForeignKey(place) => KINDS * place + 3,
        } as u64;
        self.part_blocks().nth((slot / BLOCK) as usize).map_or(0, |start| start + slot % BLOCK)
    }

    /// The first id of each.
    pub fn part_blocks(&self) -> impl Iterator<Item = ObjectId> {
        [self.id].into_iter().chain(self.more_blocks.iter().skip(1).copied()).map(start_of)
    }

    /// The first id of a part's block, or any other id itself.
    pub fn block_of(id: ObjectId) -> ObjectId {
        if id >= FIRST { id - id % BLOCK } else { id }
    }

    fn blocks_needed(&self) -> usize {
        (KINDS * self.columns.len().max(self.checks.len()).max(self.foreign_keys.len()))
            .div_ceil(BLOCK as usize)
    }

    pub fn lacks_part_ids(&self) -> bool {
        let is_own = self.more_blocks.first().is_none_or(|owner| *owner == self.id);
        !is_own || self.blocks_needed() > self.more_blocks.len().max(1)
    }

    pub fn add_part_ids(&mut self, new_id: &mut dyn FnMut() -> Result<ObjectId>) -> Result<()> {
        if self.more_blocks.first() != Some(&self.id) {
            self.more_blocks = vec![self.id];
        }
        while self.more_blocks.len() < self.blocks_needed() {
            self.more_blocks.push(new_id()?);
        }
        Ok(())
    }
}
