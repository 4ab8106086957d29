//! Turns SINGLE, BROADCAST and PARTITION BY into blank partitions, each on the shard that has fewest so far.

use std::sync::Arc;

use twill_catalog::{
    Division, Home, Locality, MAX_PARTITIONS, Method, Part, PartBound, PartitionKey, Partitioning, Placement,
    Table,
};
use twill_syntax::ast::{
    Bound, Expr, ExprKind, Layout, PartDefinition, PartitionBy, PartitionMethod, Parts, Sourced,
};
use twill_types::{Error, Result, ShardId, bail, error, partition_on};

use super::bound::{invalid_bound, key_types};
use crate::ddl::constraint::check_indexable;
use crate::session::State;

const MAX_KEYS: usize = 32;
const MAX_LEVELS: usize = 8;
/// The part of an INTERVAL table that holds rows until they have a partition.
const OVERFLOW: &str = "overflow";

pub(super) struct Builder<'a> {
    state: &'a State,
    table: &'a Table,
    pub keys: &'a mut Vec<PartitionKey>,
    /// How many partitions each shard has so far.
    counts: Vec<usize>,
}

/// What the parts of a division take from the part above.
#[derive(Clone, Copy, Default)]
pub(super) struct Above<'a> {
    pub name: Option<&'a str>,
    pub shard: Option<ShardId>,
}

fn too_many(table: &Table) -> Error {
    error!(PROGRAM_LIMIT_EXCEEDED, "table \"{}\" can have at most {MAX_PARTITIONS} partitions", table.name)
        .hint("Use fewer, larger partitions. Subpartitions count too.")
}

/// Checks what holds for a whole tree of parts.
pub(crate) fn check_parts(table: &Table, root: &Placement) -> Result<()> {
    let (parts, mut names) = (root.parts(), foldhash::HashSet::default());
    if let Some((_, part)) = parts.iter().find(|(_, part)| !names.insert(&part.name)) {
        return Err(error!(
            DUPLICATE_OBJECT,
            "partition \"{}\" of relation \"{}\" already exists", part.name, table.name
        )
        .hint("Give each partition and subpartition a name of its own."));
    }
    if parts.iter().any(|(path, _)| path.len() > MAX_LEVELS) {
        bail!(
            PROGRAM_LIMIT_EXCEEDED,
            "table \"{}\" can have at most {MAX_LEVELS} levels of partitions",
            table.name
        );
    }
    if root.partitions().len() > MAX_PARTITIONS { Err(too_many(table)) } else { Ok(()) }
}

/// Says which table a fault in a clause is about.
pub(super) fn about(table: &Table) -> impl Fn(Error) -> Error {
    |error| match error.table {
        Some(_) => error,
        None => error.context(format!("partitions of table \"{}\"", table.name)).table(&table.name),
    }
}

impl<'a> Builder<'a> {
    /// `shards` are those of the partitions that there are already.
    pub fn new(
        state: &'a State,
        table: &'a Table,
        keys: &'a mut Vec<PartitionKey>,
        shards: Vec<ShardId>,
    ) -> Self {
        let mut counts = vec![0; state.instance.store.shard_count()];
        shards.into_iter().for_each(|shard| counts[shard] += 1);
        Self { state, table, keys, counts }
    }

    fn key(&mut self, source: &Sourced<Expr>, method: PartitionMethod) -> Result<usize> {
        let key = match &source.node.kind {
            ExprKind::Column(names) if names.len() == 1 => {
                let name = &names[0];
                let missing =
                    || error!(UNDEFINED_COLUMN, "column \"{name}\" named in partition key does not exist");
                PartitionKey::Column(
                    self.table.position(&name.text).ok_or_else(|| missing().at(name.offset))?,
                )
            }
            _ => PartitionKey::Expression(
                self.state.with_binder(|binder| binder.store_partition_key(source, self.table))?,
            ),
        };
        check_indexable(self.table.key_type(&key))?;
        crate::ddl::table::check_storable("partition key", self.table.key_type(&key))?;
        let collation = match &key {
            PartitionKey::Expression(expression) => expression.collation,
            _ => self.table.columns[key.positions()[0]].collation,
        };
        let is_refused = match method {
            PartitionMethod::Range => collation.is_linguistic(),
            PartitionMethod::List => !collation.is_deterministic(),
            _ => false,
        };
        if is_refused {
            return Err(Error::unsupported("partitioning by that method under this collation")
                .hint("Add COLLATE \"C\" to the key."));
        }
        Ok(key.under(collation).place_in(self.keys))
    }

    pub fn blank(&mut self, shard: Option<ShardId>) -> Result<Placement> {
        if self.counts.iter().sum::<usize>() >= MAX_PARTITIONS {
            return Err(too_many(self.table));
        }
        let emptiest = || (0..self.counts.len()).min_by_key(|shard| self.counts[*shard]);
        let shard = shard.or_else(emptiest).expect("there is a shard");
        self.counts[shard] += 1;
        Ok(Placement::blank(shard))
    }

    pub fn shard(&self, definition: &PartDefinition, above: Above) -> Result<Option<ShardId>> {
        Ok(definition
            .shard
            .map(|shard| self.state.shard_numbered(self.table, shard))
            .transpose()?
            .or(above.shard))
    }

    /// A division with no parts yet.
    fn start(&mut self, by: &PartitionBy) -> Result<Division> {
        if by.keys.len() > MAX_KEYS {
            bail!(TOO_MANY_COLUMNS, "cannot partition using more than {MAX_KEYS} columns");
        }
        let keys = by.keys.iter().map(|key| self.key(key, by.method)).collect::<Result<Vec<_>>>()?;
        let method = match by.method {
            PartitionMethod::Hash if keys.len() > 1 => Method::Hash,
            PartitionMethod::Hash | PartitionMethod::Key => Method::Key,
            PartitionMethod::Range => Method::Range { nulls_first: false },
            PartitionMethod::List => Method::List,
        };
        Ok(Division::new(method, keys, Vec::new()))
    }

    pub fn divide(&mut self, by: &PartitionBy, above: Above) -> Result<Placement> {
        let mut division = self.start(by)?;
        let sub = by.sub.as_deref().map(|sub| Ok::<_, Error>((self.start(sub)?, &sub.parts))).transpose()?;
        let mut below = |builder: &mut Self, own: &Parts, above: Above| match &sub {
            None if own.is_unsaid() => builder.blank(above.shard),
            None => bail!(INVALID_TABLE_DEFINITION, "subpartitions need a SUBPARTITION BY clause"),
            Some((division, template)) => builder.subdivide(division.clone(), own, template, above),
        };
        self.fill(&mut division, &by.parts, above, &mut below)?;
        if let Some(step) = &by.interval {
            if by.method != PartitionMethod::Range || division.default_part().is_some() {
                bail!(
                    INVALID_OBJECT_DEFINITION,
                    "INTERVAL is only for RANGE partitions without a DEFAULT one"
                );
            }
            let highest = division
                .parts
                .last()
                .and_then(|last| by.parts.listed.iter().find(|own| own.name.text == last.name));
            let end = highest.and_then(|own| match &own.bound {
                Some(Bound::LessThan(high) | Bound::FromTo(_, high)) => high.first(),
                _ => None,
            });
            division.steps =
                Some(self.state.steps_of(&key_types(self.table, self.keys, &division), step, end)?);
            let name = above.name.map_or(OVERFLOW.to_owned(), |above| format!("{above}_{OVERFLOW}"));
            let placement = below(self, &Parts::default(), Above { name: Some(&name), ..above })?;
            division.parts.push(Part { name, bound: PartBound::Default, placement });
        }
        Ok(Placement::Divided(division))
    }

    /// The subpartitions of one partition: its own, or else the template's under its name.
    pub fn subdivide(
        &mut self,
        mut division: Division,
        own: &Parts,
        template: &Parts,
        above: Above,
    ) -> Result<Placement> {
        let parts = if own.is_unsaid() { template } else { own };
        self.fill(&mut division, parts, above, &mut |builder, _, above| builder.blank(above.shard))?;
        if own.is_unsaid() && !template.listed.is_empty() {
            division
                .parts
                .iter_mut()
                .for_each(|part| part.name = format!("{}_{}", above.name.unwrap_or_default(), part.name));
        }
        Ok(Placement::Divided(division))
    }

    /// Adds parts to a division. `below` makes the placement of each.
    pub fn fill(
        &mut self,
        division: &mut Division,
        parts: &Parts,
        above: Above,
        below: &mut dyn FnMut(&mut Self, &Parts, Above) -> Result<Placement>,
    ) -> Result<()> {
        let listed = &parts.listed;
        let has_bounds = listed.iter().any(|part| part.bound.is_some());
        if parts.count.is_some_and(|count| count < 1) {
            bail!(INVALID_PARAMETER_VALUE, "the number of partitions must be at least 1");
        }
        if parts.count.is_some_and(|count| {
            (!listed.is_empty() || !division.is_hashed()) && count as usize != listed.len()
        }) {
            return Err(error!(
                INVALID_TABLE_DEFINITION,
                "the number of partitions differs from the number listed"
            )
            .hint("List each partition, or leave the count out."));
        }
        if division.parts.is_empty() && division.is_hashed() && has_bounds {
            division.method = Method::Modulus;
        } else if division.parts.is_empty() && !division.is_hashed() && division.method != Method::List {
            let nulls_first = listed.iter().any(|part| matches!(part.bound, Some(Bound::LessThan(_))));
            division.method = Method::Range { nulls_first };
        }
        let mut even = Vec::new().into_iter();
        if matches!(division.method, Method::Hash | Method::Key) {
            let unsaid = if listed.is_empty() { self.state.default_partition_count() } else { listed.len() };
            let count = parts.count.map_or(unsaid, |count| count as usize);
            if count > MAX_PARTITIONS {
                return Err(too_many(self.table));
            }
            let prefix = above.name.map_or("p".to_owned(), |above| format!("{above}_sp"));
            even = Division::even_parts(&prefix, count, 0, 1).into_iter();
        }
        let types = key_types(self.table, self.keys, division);
        for own in listed {
            let bound = match (even.next(), &own.bound) {
                (Some(part), _) => part.bound,
                (None, Some(bound)) => self.state.bound_of(division, &types, &own.name, bound)?,
                (None, None) => return Err(invalid_bound(division).at(own.name.offset)),
            };
            let above = Above { name: Some(&own.name.text), shard: self.shard(own, above)? };
            division.parts.push(Part {
                name: own.name.text.clone(),
                bound,
                placement: below(self, &own.parts, above)?,
            });
        }
        for part in even {
            let placement = below(self, &Parts::default(), Above { name: Some(&part.name), ..above })?;
            division.parts.push(Part { placement, ..part });
        }
        division.settle()
    }
}

impl State {
    fn partitioning_by(&self, table: &Table, by: &PartitionBy) -> Result<Partitioning> {
        let mut keys = Vec::new();
        let root = Builder::new(self, table, &mut keys, Vec::new()).divide(by, Above::default());
        let root = root.map_err(about(table))?;
        check_parts(table, &root)
            .map(|()| Partitioning { is_count_open: by.parts.is_unsaid(), ..Partitioning::new(keys, root) })
    }

    /// Gives a table's rows a blank layout, and takes the content from all its indexes.
    pub(crate) fn lay_out(&self, table: &mut Table, layout: &Layout) -> Result<()> {
        let undivided = |root| Partitioning::new(Vec::new(), root);
        *table.partitioning_mut() = match layout {
            Layout::Automatic => Partitioning { automatic: true, ..undivided(Placement::blank(0)) },
            Layout::Single { shard } => {
                undivided(Placement::blank(self.shard_numbered(table, shard.unwrap_or(0))?))
            }
            Layout::Broadcast => {
                let shards = 0..self.instance.store.shard_count();
                undivided(Placement::Broadcast(shards.map(|shard| partition_on(shard, 0)).collect()))
            }
            Layout::Divided(by) => self.partitioning_by(table, by)?,
        };
        table.indexes.iter_mut().for_each(twill_catalog::Index::clear);
        if layout.is_pinned() { self.regroup(table, 0, true) } else { Ok(()) }
    }

    /// Gives a new global index the partitions that its clause asks for.
    pub(in crate::ddl) fn lay_out_index(
        &self,
        table: &mut Table,
        place: usize,
        by: &PartitionBy,
    ) -> Result<()> {
        let (partitioning, index) = (self.partitioning_by(table, by)?, &table.indexes[place]);
        let positions: Vec<_> = index.positions().collect();
        let fits = |key: &PartitionKey| match index.is_unique() {
            true => table.settles(index, key),
            false => key.positions().iter().all(|position| positions.contains(position)),
        };
        let invalid = |problem| {
            error!(
                INVALID_OBJECT_DEFINITION,
                "index \"{}\" of table \"{}\" {problem}", index.name, table.name
            )
        };
        if index.locality == Locality::Local {
            return Err(invalid("cannot be local and have partitions of its own")
                .hint("Leave LOCAL or PARTITION BY out."));
        }
        if !partitioning.keys.iter().all(fits) {
            return Err(invalid("has a partition key that does not follow from its columns")
                .hint("Partition the index by columns that it has."));
        }
        if by.interval.is_some() {
            return Err(Error::unsupported("INTERVAL for an index"));
        }
        let index = &mut table.indexes[place];
        (index.home, index.locality) = (Home::Own(Arc::new(partitioning)), Locality::Global);
        self.regroup(table, place, by.is_pinned())
    }
}
