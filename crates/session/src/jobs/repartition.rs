//! Gives one table another layout, and with it new indexes.

use twill_catalog::{Index, Method, PartitionKey, Partitioning, Placement, Table};
use twill_syntax::ast::{Layout, Name, ObjectName};
use twill_txn::TableLock;
use twill_types::{Result, error, quote_identifier};

use super::Task;
use crate::session::State;

impl State {
    pub(super) fn repartition(&self, action: &str, name: &ObjectName, layout: &Layout) -> Result<()> {
        let mut table = Table::clone(&*self.table_for_job(name)?);
        self.lay_out(&mut table, layout)?;
        self.refill(action, table)
    }

    /// Takes a table whose indexes are all cleared.
    pub(super) fn refill(&self, action: &str, mut table: Table) -> Result<()> {
        self.check_children_stay(table.id, None)?;
        self.arrange(&mut table)?;
        let task =
            Task { action, target: &table.name.clone(), lock: TableLock::Exclusive, is_optional: false };
        self.change_online(task, vec![table]).map(drop)
    }

    /// The table keeps its partition keys if they fit. Else it takes the columns that are named as the
    /// group's keys are, or else its primary key.
    pub(super) fn force_group(&self, action: &str, name: &ObjectName, group_name: &Name) -> Result<()> {
        let group = self.lock_group_to_join(group_name)?;
        let mut table = Table::clone(&*self.table_for_job(name)?);
        let schema = self.schema();
        let is_aligned = |model: &twill_catalog::Member| {
            model.shape() == table.shape_of(table.partitioning())
                && model.partitioning().root.shards() == table.partitioning().root.shards()
        };
        let Some(model) = schema
            .catalog
            .members(group)
            .min_by_key(|member| member.place > 0)
            .filter(|model| !is_aligned(model))
        else {
            self.lock(table.id, TableLock::Exclusive)?;
            return self.set_group(&table, Some(group_name));
        };
        let namesake = |key: &PartitionKey| match key {
            PartitionKey::Column(position) => {
                table.position(&model.table.columns[*position].name).map(PartitionKey::Column)
            }
            _ => None,
        };
        let own = table.partitioning();
        let choices = [
            Some(own.keys.clone()),
            model.partitioning().keys.iter().map(namesake).collect(),
            Some(table.clustered().positions().map(PartitionKey::Column).collect()),
        ];
        let with_keys = |keys: Vec<PartitionKey>| {
            let (mut root, is_own) = (
                model.partitioning().root.clone(),
                keys.len() == own.keys.len() && keys.iter().zip(&own.keys).all(|(a, b)| a.is_same(b)),
            );
            root.clear();
            let is_flat_key = root.flat_hashes().is_some_and(|division| division.method == Method::Key);
            match &mut root {
                Placement::Divided(division) if is_flat_key && !keys.is_empty() => {
                    division.keys = (0..keys.len()).collect()
                }
                _ if keys.len() != model.partitioning().keys.len() => return None,
                _ => {}
            }
            let partitioning = Partitioning {
                keys,
                root,
                group: Some(group),
                is_count_open: false,
                automatic: own.automatic && is_own && is_flat_key,
            };
            (table.shape_of(&partitioning) == model.shape()).then_some(partitioning)
        };
        let Some(partitioning) = choices.into_iter().flatten().find_map(with_keys) else {
            return Err(error!(
                INVALID_OBJECT_DEFINITION,
                "table \"{}\" has no key that fits table group \"{group_name}\"", table.name
            )
            .detail(format!(
                "Neither its partition key nor its primary key has the types of table \"{}\"'s.",
                model.table.name
            ))
            .hint(format!(
                "Choose its key first, with ALTER TABLE {} PARTITION BY.",
                quote_identifier(&table.name)
            ))
            .table(&table.name));
        };
        *table.partitioning_mut() = partitioning;
        table.indexes.iter_mut().for_each(Index::clear);
        self.refill(action, table)
    }
}
