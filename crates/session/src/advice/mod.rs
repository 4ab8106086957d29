//! Counts what makes work cross shards, for `sys.advice`.
//!
//! Counts are kept by the ids of indexes, which a repartitioned table or a replaced index no longer has.
//! So advice goes away once it is taken. Nothing here survives a restart.

mod remedies;

use std::collections::BTreeSet;
use std::hash::BuildHasher;
use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;
use twill_catalog::{ObjectId, Placement, Table};
use twill_plan::ScatteredJoin;
use twill_txn::Transaction;
use twill_types::{PartitionId, Value, shard_of};

pub(crate) use remedies::ADVICE_COLUMNS;

use crate::session::State;

/// Each kind of count is started afresh when it has this many entries.
const MOST_ENTRIES: usize = 10_000;
/// The rows of a set of tables are looked at in its first commits, and then in one of this many.
const SAMPLING: u64 = 32;
const MOST_SAMPLED_ROWS: usize = 64;
const MOST_SEEN_VALUES: usize = 16;
const MOST_CHOICES: usize = 1024;
/// A second phase adds next to nothing to a transaction with more changes than this.
const BULK_CHANGES: u64 = 500;

#[derive(Default)]
pub(crate) struct Advice(Mutex<Counts>);

/// A table, and the id of one of its indexes.
type Stored = (ObjectId, ObjectId);

#[derive(Clone, Default)]
struct Counts {
    /// Commits in which a global index or a broadcast table was written on a shard where no other rows were.
    far_indexes: HashMap<Stored, u64>,
    /// Commits whose rows were on several shards, by the tables that had them.
    far_rows: HashMap<Vec<Stored>, FarRows>,
    joins: HashMap<[(Stored, usize); 2], u64>,
}

#[derive(Clone, Default)]
struct FarRows {
    commits: u64,
    samples: u64,
    /// By a position in each table: how often all of a commit's rows had one value there.
    votes: HashMap<Vec<usize>, Votes>,
}

#[derive(Clone, Default)]
struct Votes {
    count: u64,
    /// Hashes of some of those values. A column that is always the same would spread nothing.
    seen: BTreeSet<u64>,
}

fn stored(table: &Table) -> Stored {
    (table.id, table.clustered().id)
}

fn entry<K: Eq + std::hash::Hash, V: Default>(counts: &mut HashMap<K, V>, key: K) -> &mut V {
    if counts.len() >= MOST_ENTRIES {
        counts.clear();
    }
    counts.entry(key).or_default()
}

impl Advice {
    /// Takes a transaction that is about to commit in two phases, and the tables that it wrote.
    pub fn note_commit(&self, txn: &Transaction, tables: &[Arc<Table>]) {
        if txn.change_count() > BULK_CHANGES {
            return;
        }
        let written = txn.written_partitions();
        let shards = |table: &Table, place: usize| -> BTreeSet<_> {
            let own = &table.facts(place).partitions;
            written.iter().copied().filter(|partition| own.contains(partition)).map(shard_of).collect()
        };
        let is_broadcast = |table: &Table| matches!(table.partitioning().root, Placement::Broadcast(_));
        let mut with_rows: Vec<_> =
            tables.iter().filter(|table| !is_broadcast(table) && !shards(table, 0).is_empty()).collect();
        with_rows.sort_by_key(|table| table.id);
        let row_shards: BTreeSet<_> = with_rows.iter().flat_map(|table| shards(table, 0)).collect();
        let mut counts = self.0.lock();
        for table in tables {
            for (place, index) in table.indexes.iter().enumerate() {
                if (index.is_global() || (place == 0 && is_broadcast(table)))
                    && !shards(table, place).is_subset(&row_shards)
                {
                    *entry(&mut counts.far_indexes, (table.id, index.id)) += 1;
                }
            }
        }
        if row_shards.len() > 1 {
            let far = entry(&mut counts.far_rows, with_rows.iter().map(|table| stored(table)).collect());
            far.commits += 1;
            if far.commits <= SAMPLING || far.commits.is_multiple_of(SAMPLING) {
                far.vote(txn, &with_rows);
            }
        }
    }
}

impl FarRows {
    /// Looks for a value that every row has, in one column of each table.
    fn vote(&mut self, txn: &Transaction, tables: &[&Arc<Table>]) {
        let (mut constants, mut rows) = (vec![None::<Vec<(usize, Value)>>; tables.len()], 0);
        txn.for_each_recent_write(&mut |partition: PartitionId, row| {
            if let Some(place) =
                tables.iter().position(|table| table.facts(0).partitions.contains(&partition))
            {
                let value = |position| tables[place].layout().get(row, position);
                let all = || {
                    tables[place].live_columns().map(|(position, _)| (position, value(position))).collect()
                };
                constants[place]
                    .get_or_insert_with(all)
                    .retain(|(position, own)| !own.is_null() && *own == value(*position));
                rows += 1;
            }
            rows < MOST_SAMPLED_ROWS
        }); // A table whose rows were only deleted shows none.
        let Some(constants) = constants.into_iter().collect::<Option<Vec<_>>>() else { return };
        self.samples += 1;
        let mut shared: Vec<_> =
            constants[0].iter().map(|(position, value)| (vec![*position], value)).collect();
        for next in &constants[1..] {
            let extended = shared.iter().flat_map(|(positions, value)| {
                next.iter()
                    .filter(move |(_, own)| own == *value)
                    .map(|(position, value)| ([positions, &[*position][..]].concat(), value))
            });
            shared = extended.take(MOST_CHOICES).collect();
        }
        for (positions, value) in shared {
            if self.votes.len() < MOST_CHOICES || self.votes.contains_key(&positions) {
                let votes = self.votes.entry(positions).or_default();
                let hash = || foldhash::fast::FixedState::default().hash_one(value);
                votes.count += 1;
                votes.seen.extend((votes.seen.len() < MOST_SEEN_VALUES).then(hash));
            }
        }
    }
}

impl State {
    pub fn note_scattered_joins(&self, joins: &[ScatteredJoin]) {
        let (schema, mut counts) = (self.schema(), self.instance.advice.0.lock());
        for ScatteredJoin(sides) in joins {
            if let [Some(a), Some(b)] =
                sides.map(|(id, position)| Some((stored(schema.catalog.table(id)?), position)))
            {
                *entry(&mut counts.joins, [a.min(b), a.max(b)]) += 1;
            }
        }
    }
}
