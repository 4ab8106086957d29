//! Where a table's rows and index entries are stored.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use twill_types::row::RowLayout;
use twill_types::{Collation, PartitionId, Result, Value, number_of, partition_on, shard_of};

use crate::{
    Home, Index, IndexKind, ObjectId, PartitionKey, Partitioning, Placement, Table, equals_are_identical,
};

/// What follows from an index's definition and its table's.
#[derive(Debug)]
pub struct IndexFacts {
    /// The positions that a covering index's entries hold, ascending, and their layout there.
    pub covered: Vec<usize>,
    pub covered_layout: RowLayout,
    /// It is unique, yet equal keys could be in different partitions and no global index would notice.
    /// Only a key that starts with a generated number is left so.
    pub is_checked_everywhere: bool,
    pub partitions: BTreeSet<PartitionId>,
    /// Those that hold rows until INTERVAL has made their ranges.
    pub overflows: Vec<PartitionId>,
}

impl Table {
    #[inline]
    pub fn partitioning(&self) -> &Arc<Partitioning> {
        let Home::Own(partitioning) = &self.clustered().home else {
            unreachable!("rows have their own partitioning")
        };
        partitioning
    }

    pub fn partitioning_mut(&mut self) -> &mut Partitioning {
        self.indexes[0].partitioning_mut()
    }

    /// A global index's own, and otherwise the table's.
    #[inline]
    pub fn partitioning_of<'a>(&'a self, index: &'a Index) -> &'a Arc<Partitioning> {
        if let Home::Own(partitioning) = &index.home { partitioning } else { self.partitioning() }
    }

    /// Whether a partition of the rows is one that this name stands for.
    #[inline]
    pub fn reaches(&self, partition: PartitionId) -> bool {
        self.slice.as_ref().is_none_or(|slice| slice.contains(&partition))
    }

    /// The partitions that together hold each of its rows once.
    pub fn row_partitions(&self) -> Vec<PartitionId> {
        let mut all = Vec::new();
        self.partitioning().prune(&[], &mut Vec::new(), &mut |partition| all.push(partition));
        all.retain(|partition| self.reaches(*partition));
        all
    }

    /// Those of its rows, their copies and its indexes.
    pub fn all_partitions(&self) -> Vec<PartitionId> {
        self.indexes.iter().flat_map(Index::partitions).collect()
    }

    /// Whether rows that are equal in an index are always in one partition of the table.
    pub fn is_settled_by(&self, index: &Index) -> bool {
        let partitioning = self.partitioning();
        !matches!(partitioning.root, Placement::Divided(_))
            || partitioning.keys.iter().all(|key| self.settles(index, key))
    }

    /// Whether rows that are equal in an index are always equal in a key.
    pub fn settles(&self, index: &Index, key: &PartitionKey) -> bool {
        let has = |position: usize, collation: Option<Collation>| {
            let mut same = index.columns.iter().filter(|own| own.position == position);
            same.any(|own| own.collation.is_deterministic() || Some(own.collation) == collation)
        };
        match key {
            PartitionKey::Column(position) => has(*position, None),
            PartitionKey::Collated(key, collation) if let PartitionKey::Column(position) = **key => {
                has(position, Some(*collation))
            }
            PartitionKey::Expression(_) | PartitionKey::Collated(..) => key
                .positions()
                .iter()
                .all(|own| has(*own, None) && equals_are_identical(self.columns[*own].ty)),
            PartitionKey::RowKey => false,
        }
    }

    /// By place in [`Self::indexes`]. Call this only on a finished definition, since the result is kept.
    #[inline]
    pub fn facts(&self, place: usize) -> &IndexFacts {
        &self.facts.get_or_init(|| self.indexes.iter().map(|index| self.facts_of(index)).collect())[place]
    }

    fn facts_of(&self, index: &Index) -> IndexFacts {
        let mut covered: Vec<_> = index.positions().collect();
        let is_guarded =
            index.holds_rows() && self.indexes.iter().any(|index| index.kind == IndexKind::Guard);
        let is_checked_everywhere =
            index.is_unique() && !index.is_global() && !is_guarded && !self.is_settled_by(index);
        covered.extend(index.included.iter().copied().chain(self.clustered().positions()));
        covered.retain(|position| index.is_covering() && index.expression(*position).is_none());
        covered.sort_unstable();
        covered.dedup();
        let covered_layout =
            RowLayout::new(covered.iter().map(|position| (self.columns[*position].ty, Value::Null)));
        let root = &self.partitioning_of(index).root;
        let divisions = root
            .parts()
            .into_iter()
            .map(|(_, part)| &part.placement)
            .chain([root])
            .filter_map(Placement::division);
        let overflows = divisions
            .filter(|division| division.steps.is_some())
            .filter_map(|division| Some(&division.parts[division.default_part()?]));
        let overflows = overflows.flat_map(|part| part.placement.partitions()).collect();
        IndexFacts {
            overflows,
            covered,
            covered_layout,
            is_checked_everywhere,
            partitions: index.partitions().into_iter().collect(),
        }
    }

    /// Numbers its blank indexes and partitions, and gives each local index a partition beside each of
    /// the rows'. What has a number keeps it, and with that its content.
    pub fn allocate(&mut self, new_id: &mut dyn FnMut() -> Result<ObjectId>) -> Result<()> {
        let mut rows = Vec::new();
        for index in &mut self.indexes {
            if index.id == 0 {
                index.id = new_id()?;
            }
            match &mut index.home {
                Home::Own(partitioning) => {
                    let blanks = partitioning.root.partitions().into_iter().filter(|id| number_of(*id) == 0);
                    let mut numbered: Vec<_> =
                        blanks.map(|blank| Ok(blank | new_id()?)).collect::<Result<_>>()?;
                    if !numbered.is_empty() {
                        let mut numbered = numbered.drain(..);
                        Arc::make_mut(partitioning).root.for_each_mut(&mut |id| {
                            if number_of(*id) == 0 {
                                *id = numbered.next().expect("each blank was counted");
                            }
                        });
                    }
                    if index.holds_rows() {
                        rows = index.partitions();
                    }
                }
                Home::Local(beside) => {
                    let mut own = |id| {
                        beside
                            .get(&id)
                            .map_or_else(|| Ok(partition_on(shard_of(id), new_id()?)), |own| Ok(*own))
                    };
                    let pairs = rows.iter().map(|&id| Ok((id, own(id)?)));
                    *beside = Arc::new(pairs.collect::<Result<BTreeMap<_, _>>>()?);
                }
            }
        }
        Ok(())
    }
}
