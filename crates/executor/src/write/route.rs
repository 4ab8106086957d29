//! Finds the partitions that a row and its index entries belong in.

use smallvec::SmallVec;
use twill_catalog::{PartitionKey, Partitioning, Placement};

use twill_types::{Error, PartitionId, Result, Type, Value, error, quote_identifier};

use super::TableWriter;
use super::computed::compute;
use super::errors::{show, with_failing_row};

type KeyValues = SmallVec<[Value; 4]>;

impl TableWriter<'_> {
    /// The partition of the table, or of a global index, for a row. Appends the row's address there.
    #[inline]
    pub(super) fn route(
        &self,
        partitioning: &Partitioning,
        key: &[u8],
        row: &[u8],
        address: &mut Vec<u8>,
    ) -> Result<PartitionId> {
        if let Placement::Single(only) = partitioning.root {
            return Ok(only);
        }
        let values = self.key_values(partitioning, key, row)?;
        partitioning.route(&values, address).ok_or_else(|| self.no_partition(partitioning, &values))
    }

    /// The partition that a row belongs in. `key` matters only in a table without a primary key.
    pub fn partition_of(&self, key: &[u8], row: &[u8]) -> Result<PartitionId> {
        self.route(self.table.partitioning(), key, row, &mut self.statement.scratch())
    }

    /// A row's value for each key of a partitioning.
    pub fn key_values(&self, partitioning: &Partitioning, key: &[u8], row: &[u8]) -> Result<KeyValues> {
        let mut values = KeyValues::new();
        for source in &partitioning.keys {
            let value = match source.uncollated() {
                PartitionKey::Column(position) => self.table.layout().get(row, *position),
                PartitionKey::Expression(expression) => {
                    compute(self.table, expression, row, self.environment)?
                }
                _ => Value::Bytes(key.into()),
            };
            values.push(if let PartitionKey::Collated(_, own) = source { own.key(&value) } else { value });
        }
        Ok(values)
    }

    /// The partitions that hold a row: its own, and a broadcast table's other copies.
    #[inline]
    pub(super) fn copies<'p>(&'p self, partition: &'p PartitionId) -> &'p [PartitionId] {
        match &self.table.partitioning().root {
            Placement::Broadcast(copies) => copies,
            _ => std::slice::from_ref(partition),
        }
    }

    fn no_partition(&self, partitioning: &Partitioning, values: &[Value]) -> Error {
        let describe = |(key, value): (&PartitionKey, &Value)| {
            let (name, ty) = match key {
                PartitionKey::Column(position) => {
                    let column = &self.table.columns[*position];
                    (quote_identifier(&column.name).into_owned(), column.ty)
                }
                PartitionKey::Expression(expression) => (expression.sql.text.clone(), expression.ty),
                PartitionKey::RowKey | PartitionKey::Collated(..) => ("key".to_owned(), Type::Bytea),
            };
            (name, show(value, ty, self.environment))
        };
        let (names, values): (Vec<_>, Vec<_>) = partitioning.keys.iter().zip(values).map(describe).unzip();
        let table = self.table;
        let own = table.partitionings().find(|(_, own)| std::ptr::eq(&***own, partitioning));
        let (kind, name) = match own.filter(|(place, _)| *place > 0) {
            Some((place, _)) => ("INDEX", table.name_of(&table.indexes[place])),
            None => ("TABLE", table.name.as_str()),
        };
        error!(CHECK_VIOLATION, "no partition of relation \"{name}\" found for row")
            .detail(format!(
                "Partition key of the failing row contains ({}) = ({}).",
                names.join(", "),
                values.join(", ")
            ))
            .hint(format!(
                "Add a partition for that key, or a DEFAULT one, with ALTER {kind} {} ADD PARTITION.",
                quote_identifier(name)
            ))
            .table(&table.name)
    }

    pub(super) fn outside_partition(&self, row: &[u8]) -> Error {
        let error = error!(
            CHECK_VIOLATION,
            "new row for relation \"{}\" violates partition constraint", self.table.name
        );
        with_failing_row(
            error.hint("Write the row through the partitioned table."),
            self.table,
            row,
            self.environment,
        )
    }
}
