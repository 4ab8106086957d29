//! Turns the counts into the rows of `sys.advice`, each with the DDL that would keep that work on one shard.

use std::cmp::Reverse;

use twill_catalog::{Division, Index, PartitionKey, Placement, Table};
use twill_types::{Type, Value, quote_identifier};

use super::{FarRows, Stored};
use crate::session::State;

/// A table is worth a copy on every shard up to this size, if it is much the smaller of a join's two.
const MOST_BROADCAST_ROWS: u64 = 100_000;

pub(crate) const ADVICE_COLUMNS: &[(&str, Type)] = &[
    ("kind", Type::Text),
    ("tables", Type::Text),
    ("count", Type::Int8),
    ("reason", Type::Text),
    ("ddl", Type::Text),
];

struct Remedy {
    kind: &'static str,
    tables: Vec<String>,
    count: u64,
    reason: String,
    /// `None` is a change of layout that its table does not allow.
    ddl: Vec<Option<String>>,
}

/// The one column that decides its rows' partitions.
fn deciding_column(table: &Table) -> Option<usize> {
    match table.partitioning().keys[..table.partitioning().deciding_keys()] {
        [PartitionKey::Column(position)] => Some(position),
        _ => None,
    }
}

fn columns(table: &Table, positions: impl IntoIterator<Item = usize>) -> String {
    let names: Vec<_> =
        positions.into_iter().map(|position| quote_identifier(&table.columns[position].name)).collect();
    names.join(", ")
}

impl State {
    pub fn advice_rows(&self) -> Vec<Vec<Value>> {
        let (counts, schema) = (self.instance.advice.0.lock().clone(), self.schema());
        let find = |(table, index): Stored| {
            let table = schema.catalog.table(table)?;
            let is_here = schema.catalog.get(table.schema)?.parent() == self.database();
            Some((&**table, table.indexes.iter().find(|own| own.id == index && is_here)?))
        };
        let table = |stored: Stored| find(stored).map(|(table, _)| table);
        let indexes = counts
            .far_indexes
            .iter()
            .filter_map(|(stored, count)| Some(self.for_index(find(*stored)?, *count)));
        let rows = counts.far_rows.iter().filter_map(|(tables, far)| {
            self.for_rows(&tables.iter().copied().map(table).collect::<Option<Vec<_>>>()?, far)
        });
        let joins = counts
            .joins
            .iter()
            .filter_map(|([a, b], count)| self.for_join([(table(a.0)?, a.1), (table(b.0)?, b.1)], *count));
        let mut all: Vec<_> = indexes.chain(rows).chain(joins).collect();
        all.sort_by(|a, b| (Reverse(a.count), &a.tables, &a.ddl).cmp(&(Reverse(b.count), &b.tables, &b.ddl)));
        let row = |Remedy { kind, tables, count, reason, ddl }| {
            let (ddl, caveat) = match ddl.into_iter().collect::<Option<Vec<_>>>() {
                Some(ddl) => (Value::text(ddl.join(" ")), ""),
                None => {
                    (Value::Null, " A table whose partitions are tables must be made anew to change that.")
                }
            };
            let [kind, tables, reason] = [kind, &tables.join(", "), &(reason + caveat)].map(Value::text);
            vec![kind, tables, Value::Int(count as i64), reason, ddl]
        };
        all.into_iter().map(row).collect()
    }

    fn altering(&self, table: &Table, action: &str) -> Option<String> {
        let is_allowed = self.schema().catalog.children_of(table.id).next().is_none();
        is_allowed.then(|| format!("ALTER TABLE {} {action};", self.qualified(table)))
    }

    fn for_index(&self, (table, index): (&Table, &Index), count: u64) -> Remedy {
        let name = table.name_of(index);
        let (reason, ddl) = if index.holds_rows() {
            (
                "A broadcast table is written on every shard.".to_owned(),
                vec![self.altering(table, "REMOVE PARTITIONING")],
            )
        } else if index.is_computed() || (index.is_constraint() && !index.is_unique()) {
            (format!("The global index \"{name}\" is on other shards than its rows."), vec![None])
        } else if index.is_unique() {
            let reason =
                format!("The unique key \"{name}\" is global, as it does not contain the partition key.");
            (
                reason,
                vec![
                    self.altering(
                        table,
                        &format!("PARTITION BY KEY ({})", columns(table, index.positions())),
                    ),
                ],
            )
        } else {
            let column = |column: &twill_catalog::IndexColumn| {
                let nulls = ["", " NULLS LAST", " NULLS FIRST", ""]
                    [usize::from(column.order.descending) + 2 * usize::from(column.order.nulls_first)];
                format!(
                    "{}{}{nulls}",
                    columns(table, [column.position]),
                    if column.order.descending { " DESC" } else { "" }
                )
            };
            let keys = index.columns.iter().map(column).collect::<Vec<_>>().join(", ");
            let included = columns(table, index.included.iter().copied());
            let included = if included.is_empty() { included } else { format!(" INCLUDE ({included})") };
            let create = format!(
                "CREATE LOCAL INDEX {} ON {} ({keys}){included};",
                quote_identifier(name),
                self.qualified(table)
            );
            let reason = format!(
                "The global index \"{name}\" is on other shards than its rows. A local one is searched in every partition."
            );
            (
                reason,
                vec![Some(format!("DROP INDEX {};", self.qualified_name(table.schema, name))), Some(create)],
            )
        };
        Remedy { kind: "two-phase commit", tables: vec![table.name.clone()], count, reason, ddl }
    }

    fn for_rows(&self, tables: &[&Table], far: &FarRows) -> Option<Remedy> {
        let usual = far
            .votes
            .iter()
            .filter(|(_, votes)| votes.count * 2 > far.samples && (votes.seen.len() > 1 || far.samples == 1));
        let best = usual.max_by_key(|(positions, votes)| {
            let unchanged = tables
                .iter()
                .zip(*positions)
                .filter(|(table, position)| deciding_column(table) == Some(**position));
            (votes.count, unchanged.count(), votes.seen.len(), Reverse(*positions))
        });
        let (reason, ddl) = match best.map(|(positions, _)| positions.clone()) {
            Some(positions) => {
                let ddl = self.aligning(&tables.iter().copied().zip(positions).collect::<Vec<_>>());
                (
                    "The rows of one transaction share a value, but the tables are not partitioned alike by it.",
                    ddl,
                )
            }
            None => {
                let ddl = tables.iter().map(|table| self.altering(table, "SINGLE ON SHARD 0")).collect();
                ("The rows of one transaction share no value, so only one shard could hold them all.", ddl)
            }
        };
        let tables = tables.iter().map(|table| table.name.clone()).collect();
        (!ddl.is_empty()).then(|| Remedy {
            kind: "two-phase commit",
            tables,
            count: far.commits,
            reason: reason.to_owned(),
            ddl,
        })
    }

    fn for_join(&self, mut sides: [(&Table, usize); 2], count: u64) -> Option<Remedy> {
        let is_broadcast =
            |(table, _): &(&Table, usize)| matches!(table.partitioning().root, Placement::Broadcast(_));
        let ddl = self.aligning(&sides);
        let [a, b] =
            sides.map(|(table, position)| format!("{}.{}", table.name, table.columns[position].name));
        let tables = sides.iter().map(|(table, _)| table.name.clone()).collect();
        if ddl.is_empty() || sides.iter().any(is_broadcast) {
            return None;
        }
        sides.sort_by_key(|(table, _)| self.row_count(table));
        let [small, large] = sides.map(|(table, _)| self.row_count(table));
        let is_self_join = sides[0].0.id == sides[1].0.id;
        let copies = is_self_join || (small <= MOST_BROADCAST_ROWS && small * 50 <= large);
        let ddl = if copies { vec![self.altering(sides[0].0, "BROADCAST")] } else { ddl };
        let reason = format!("The rows that {a} = {b} joins are in different partition groups.");
        (!is_self_join || small <= MOST_BROADCAST_ROWS).then_some(Remedy {
            kind: "unpushed join",
            tables,
            count,
            reason,
            ddl,
        })
    }

    /// Partitions each table by its column, in the group of the largest that is so already.
    fn aligning(&self, sides: &[(&Table, usize)]) -> Vec<Option<String>> {
        let is_keyed = |(table, position): &&(&Table, usize)| {
            let is_hashed = matches!(&table.partitioning().root, Placement::Divided(division) if division.method == twill_catalog::Method::Key);
            is_hashed && deciding_column(table) == Some(*position)
        };
        let model = sides
            .iter()
            .filter(is_keyed)
            .max_by_key(|(table, _)| self.row_count(table))
            .map(|(table, _)| *table);
        let group = model.and_then(|table| table.partitioning().group);
        let (schema, mut ddl) = (self.schema(), Vec::new());
        let first_group = sides[0].0.partitioning().group;
        if sides.iter().all(|(table, position)| {
            deciding_column(table) == Some(*position) && table.partitioning().group == first_group
        }) {
            return ddl;
        }
        for side @ (table, position) in sides {
            if !is_keyed(&side) {
                ddl.push(
                    self.altering(table, &format!("PARTITION BY KEY ({})", columns(table, [*position]))),
                );
            }
            let is_outside = match is_keyed(&side) {
                true => table.partitioning().group != group,
                false => model.is_some_and(|model| !self.is_joined_unasked(model)),
            };
            if let Some(name) = group.filter(|_| is_outside).map(|group| schema.catalog.group_name(group)) {
                ddl.push(
                    self.altering(table, &format!("SET TABLEGROUP = {} FORCE", quote_identifier(&name))),
                );
            }
        }
        ddl
    }

    /// Whether `PARTITION BY KEY` alone would put another table in this one's group.
    fn is_joined_unasked(&self, table: &Table) -> bool {
        let (own, schema) = (table.partitioning(), self.schema());
        let usual = Division::even_parts("", self.default_partition_count(), 0, 1);
        let is_usual = |own: &Division| {
            own.parts.iter().map(|part| &part.bound).eq(usual.iter().map(|part| &part.bound))
        };
        own.root.flat_hashes().is_some_and(is_usual)
            && schema.catalog.groups_shaped(self.database(), table.shape_of(own)).next() == own.group
    }
}
