//! Unique keys: the conflicts that ON CONFLICT looks for, and the keys that no one partition can vouch for.
//!
//! Such a key starts with a generated number. A writer stores its entry and then claims the number.
//! The first to claim one needs no check, as whoever comes later will find its entry. Any other looks in
//! every partition. So generated inserts touch one shard, and explicit values are still safe.

use twill_catalog::Index;
use twill_types::key::AFTER_ALL;
use twill_types::{Error, PartitionId, Result, Value, error};

use super::{Entry, Locator, TableWriter, missing_row};

impl TableWriter<'_> {
    pub fn duplicate(&self, index: &Index, row: &[u8]) -> Error {
        let (name, key) = (self.table.name_of(index), self.describe_entry(index, row));
        error!(UNIQUE_VIOLATION, "duplicate key value violates unique constraint \"{name}\"")
            .detail(format!("Key {key} already exists."))
            .table(&self.table.name)
            .constraint(name)
    }

    /// Stores a unique entry, and returns false for a duplicate.
    #[inline]
    pub(super) fn add_unique(
        &self,
        place: usize,
        partition: PartitionId,
        (key, value): (&[u8], &[u8]),
        row: &[u8],
    ) -> Result<bool> {
        if !self.table.facts(place).is_checked_everywhere || self.only.is_some() {
            return self.statement.insert(partition, key, value);
        }
        let index = &self.table.indexes[place];
        let number = self.table.layout().get(row, index.columns[0].position).as_int();
        let is_elsewhere = || {
            let others =
                self.table.facts(place).partitions.iter().copied().filter(|other| *other != partition);
            let mut answers = others.map(|other| self.statement.is_taken(other, key));
            answers.find(|answer| !matches!(answer, Ok(false))).unwrap_or(Ok(false))
        };
        // Looking first keeps two writers of one value from each waiting for the other's entry.
        if !self.is_unclaimed(place, number)? && is_elsewhere()? {
            return Ok(false);
        }
        Ok(self.statement.insert(partition, key, value)?
            && (self.statement.claim(index.id, number) || !is_elsewhere()?))
    }

    /// Call it before partitions leave the table. A rollback brings their numbers back.
    pub fn read_highest_numbers(&self) -> Result<()> {
        let mut places =
            (0..self.table.indexes.len()).filter(|place| self.table.facts(*place).is_checked_everywhere);
        places.try_for_each(|place| self.is_unclaimed(place, 0).map(drop))
    }

    fn is_unclaimed(&self, place: usize, number: i64) -> Result<bool> {
        let (table, index) = (self.table, &self.table.indexes[place]);
        self.statement.is_unclaimed(index.id, number, |latest| {
            let (mut highest, mut fetched) = (i64::MIN, Vec::new());
            for partition in table.partitioning().root.partitions() {
                latest.scan(
                    index.partition_for(partition),
                    (&[], Some(&[AFTER_ALL])),
                    true,
                    |_, value| {
                        if place > 0
                            && !latest.get(partition, Entry::decode(index, value)?.key, &mut fetched)?
                        {
                            return Err(missing_row(table));
                        }
                        let found = table
                            .layout()
                            .get(if place > 0 { &fetched } else { value }, index.columns[0].position);
                        if let Value::Int(found) = found {
                            highest = highest.max(found);
                        }
                        Ok(found.is_null())
                    },
                )?;
            }
            Ok(highest)
        })
    }

    /// Tells whether `row` would be a duplicate in a unique index, and if so sets `locator` to the other row's.
    pub(crate) fn find_conflict(&self, place: usize, row: &[u8], locator: &mut Vec<u8>) -> Result<bool> {
        let (table, index) = (self.table, &self.table.indexes[place]);
        let (mut key, mut value) = (self.statement.scratch(), self.statement.scratch());
        if !self.has_entry(index, row)? || !self.encode_columns(index, row, &mut key)? {
            return Ok(false);
        }
        let own = [self.route(table.partitioning_of(index), &[], row, &mut value)?];
        let number = || table.layout().get(row, index.columns[0].position).as_int();
        let is_anywhere = table.facts(place).is_checked_everywhere && !self.is_unclaimed(place, number())?;
        let all = is_anywhere.then(|| table.partitioning().root.partitions());
        for &partition in all.as_deref().unwrap_or(&own) {
            if self.statement.probe(index.partition_for(partition), &key, &mut value)? {
                let found = match place {
                    0 => Locator { partition, key: &key },
                    _ => Entry::decode(index, &value)?.locator(table, index, partition)?,
                };
                found.encode(locator);
                return if table.reaches(found.partition) {
                    Ok(true)
                } else {
                    Err(self.duplicate(index, row))
                };
            }
        }
        Ok(false)
    }
}
