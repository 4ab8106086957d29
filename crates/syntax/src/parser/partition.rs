//! PARTITION BY, partition bounds, and the statements that change a layout.

use twill_types::{Result, error};

use super::Parser;
use crate::ast::*;
use crate::lexer::Kind;

const METHODS: [(&str, PartitionMethod); 4] = [
    ("hash", PartitionMethod::Hash),
    ("key", PartitionMethod::Key),
    ("range", PartitionMethod::Range),
    ("list", PartitionMethod::List),
];

const UNITS: [&str; 7] = ["year", "month", "week", "day", "hour", "minute", "second"];

impl Parser<'_> {
    pub(super) fn layout(&mut self) -> Result<Layout> {
        Ok(if self.eat("single") {
            Layout::Single { shard: self.after("on shard", Self::bigint)? }
        } else if self.eat("broadcast") {
            Layout::Broadcast
        } else {
            self.after("partition by", Self::partition_by)?.map_or(Layout::Automatic, Layout::Divided)
        })
    }

    pub(super) fn partition_by(&mut self) -> Result<Box<PartitionBy>> {
        let mut by = self.division("partitions")?;
        by.interval = self.after("interval", Self::step)?;
        if self.eat("subpartition by") {
            let mut sub = self.division("subpartitions")?;
            if self.eat("subpartition template") || self.at("( subpartition") {
                sub.parts.listed = self.part_definitions("subpartition")?;
            }
            by.sub = Some(sub);
        }
        if self.at("( partition") {
            by.parts.listed = self.part_definitions("partition")?;
        }
        Ok(by)
    }

    fn division(&mut self, counted: &str) -> Result<Box<PartitionBy>> {
        let Some(method) = self.choose(&METHODS) else {
            let name = self.name()?;
            let message = error!(INVALID_PARAMETER_VALUE, "unrecognized partitioning strategy \"{name}\"");
            return Err(message.hint("Use HASH, KEY, RANGE or LIST.").at(name.offset));
        };
        self.eat("columns");
        let keys = self.parenthesized_list(|parser| {
            let key = parser.sourced(Self::expr)?;
            if parser.is_name() { Err(parser.unsupported("an operator class")) } else { Ok(key) }
        })?;
        let parts = Parts { count: self.after(counted, Self::bigint)?, listed: Vec::new() };
        Ok(Box::new(PartitionBy { method, keys, interval: None, parts, sub: None }))
    }

    /// `1000`, `'1 month'`, `1 MONTH` or `(expression)`.
    fn step(&mut self) -> Result<Expr> {
        if self.at("(") {
            return self.parenthesized(Self::expr);
        }
        let offset = self.offset();
        let mut text = if self.kind() == Kind::String { self.string() } else { self.signed_number() }?;
        if UNITS.contains(&self.peek()) {
            text = format!("{text} {}", self.advance());
        }
        Ok(Expr { kind: ExprKind::String(text), offset })
    }

    fn part_definitions(&mut self, noun: &str) -> Result<Vec<PartDefinition>> {
        self.parenthesized_list(|parser| parser.expect(noun).and_then(|()| parser.part_definition(noun)))
    }

    fn part_definition(&mut self, noun: &str) -> Result<PartDefinition> {
        let name = self.name()?;
        let bound = matches!(self.peek(), "for" | "values" | "default").then(|| self.bound()).transpose()?;
        let (shard, mut parts) = (self.after("on shard", Self::bigint)?, Parts::default());
        if noun == "partition" {
            parts.count = self.after("subpartitions", Self::bigint)?;
            if self.at("(") {
                parts.listed = self.part_definitions("subpartition")?;
            }
        }
        Ok(PartDefinition { name, bound, shard, parts })
    }

    fn bound(&mut self) -> Result<Bound> {
        if self.eat("default") || self.eat("values in ( default )") {
            return Ok(Bound::Default);
        }
        self.eat("for");
        self.expect("values")?;
        Ok(if self.eat("less than") {
            Bound::LessThan(self.key_values()?)
        } else if self.eat("in") {
            Bound::In(self.parenthesized_list(Self::key_values)?)
        } else if self.eat("with") {
            self.remainder()?
        } else {
            self.expect("from")?;
            let low = self.parenthesized_list(Self::expr)?;
            self.expect("to")?;
            Bound::FromTo(low, self.parenthesized_list(Self::expr)?)
        })
    }

    /// One value, or several in parentheses.
    fn key_values(&mut self) -> Result<Vec<Expr>> {
        if self.at("(") {
            self.parenthesized_list(Self::expr)
        } else if self.at("maxvalue") {
            let name = self.name()?;
            Ok(vec![Expr { offset: name.offset, kind: ExprKind::Column(vec![name]) }])
        } else {
            Ok(vec![self.expr()?])
        }
    }

    fn remainder(&mut self) -> Result<Bound> {
        const WORDS: [&str; 2] = ["modulus", "remainder"];
        let (offset, mut numbers) = (self.offset(), [None; 2]);
        self.parenthesized_list(|parser| {
            let place = parser.expect_one(&[(WORDS[0], 0), (WORDS[1], 1)])?;
            if parser.kind() != Kind::Integer {
                return Err(parser.unexpected());
            }
            if numbers[place].replace(parser.bigint()?).is_some() {
                let word = WORDS[place];
                return Err(error!(DUPLICATE_OBJECT, "{word} for hash partition provided more than once"));
            }
            Ok(())
        })?;
        let [modulus, remainder] = [0, 1].map(|place| {
            let missing = || error!(SYNTAX_ERROR, "{} for hash partition must be specified", WORDS[place]);
            numbers[place].ok_or_else(|| missing().at(offset))
        });
        Ok(Bound::Remainder { modulus: modulus?, remainder: remainder? })
    }

    pub(super) fn create_partition(
        &mut self,
        name: ObjectName,
        if_not_exists: bool,
        is_unlogged: bool,
    ) -> Result<Ddl> {
        let (parent, mut columns, mut constraints) = (self.object_name()?, Vec::new(), Vec::new());
        if self.at("(") {
            self.parenthesized_list(|parser| {
                if parser.at_table_constraint() {
                    constraints.push(parser.table_constraint()?);
                } else {
                    let name = parser.name()?;
                    parser.eat("with options");
                    columns.push(parser.column_clauses(name, TypeName::default(), &mut constraints)?);
                }
                Ok(())
            })?;
        }
        let (bound, options) = (self.bound()?, self.table_options(is_unlogged)?);
        Ok(Ddl::CreatePartition(CreatePartition {
            name,
            if_not_exists,
            parent,
            columns,
            constraints,
            bound,
            options,
        }))
    }

    pub(super) fn rebalance(&mut self) -> Result<Ddl> {
        let target = if self.eat("table") {
            LayoutTarget::Table(self.object_name()?)
        } else if self.eat("tablegroup") {
            LayoutTarget::Group(self.name()?)
        } else {
            self.eat("database");
            LayoutTarget::Database
        };
        Ok(Ddl::Job { target, if_exists: false, job: Job::Rebalance })
    }

    /// What follows `ALTER kind name`, if it is about the layout.
    pub(super) fn alter_layout(&mut self, target: LayoutTarget, if_exists: bool) -> Result<Option<Ddl>> {
        let is_table = matches!(target, LayoutTarget::Table(_));
        if is_table && self.eat("set tablegroup") {
            self.eat("=");
            let group = (!self.eat("default")).then(|| self.name()).transpose()?;
            return Ok(Some(match group {
                Some(group) if self.eat("force") => {
                    Ddl::Job { target, if_exists, job: Job::ForceGroup(group) }
                }
                group => Ddl::AlterLayout { target, if_exists, change: LayoutChange::SetGroup(group) },
            }));
        }
        if let Some(job) = self.job(is_table)? {
            return Ok(Some(Ddl::Job { target, if_exists, job }));
        }
        Ok(self.layout_change(&target)?.map(|change| Ddl::AlterLayout { target, if_exists, change }))
    }

    /// Takes a verb and the noun after it. Partitions of both levels are found by name alone.
    fn eat_on_parts(&mut self, verb: &str) -> bool {
        let is_next = self.at(verb)
            && matches!(self.peek_at(1), "partition" | "partitions" | "subpartition" | "subpartitions");
        self.index += if is_next { 2 } else { 0 };
        is_next
    }

    fn job(&mut self, is_table: bool) -> Result<Option<Job>> {
        Ok(Some(if self.eat_on_parts("split") {
            let part = self.name()?;
            let at = self.after("at", |parser| parser.parenthesized_list(Self::expr))?.unwrap_or_default();
            let half = |parser: &mut Self| {
                let _ = parser.eat("partition") || parser.eat("subpartition");
                parser.name()
            };
            let halves =
                |parser: &mut Self| Ok((half(parser)?, parser.expect(",").and_then(|()| half(parser))?));
            Job::Split { part, at, into: self.after("into", |parser| parser.parenthesized(halves))? }
        } else if self.eat_on_parts("merge") {
            let parts = self.list(Self::name)?;
            self.expect_one(&[("to", ()), ("into", ())])?;
            Job::Merge { parts, to: self.name()? }
        } else if self.eat_on_parts("move") {
            let parts = self.list(Self::name)?;
            self.expect("to shard")?;
            Job::Move { parts, shard: self.bigint()? }
        } else if is_table && self.eat("remove partitioning") {
            Job::Repartition(Layout::Automatic)
        } else if is_table && (self.at("partition by") || self.at("single") || self.at("broadcast")) {
            Job::Repartition(self.layout()?)
        } else {
            return Ok(None);
        }))
    }

    fn layout_change(&mut self, target: &LayoutTarget) -> Result<Option<LayoutChange>> {
        // A column may be called "partition" too.
        let ends_at = |ahead| matches!(self.peek_at(ahead), "" | ";" | "," | "cascade" | "restrict");
        let is_definition = self.peek_at(2) == "("
            || matches!(self.peek_at(3), "values" | "for")
            || (self.peek_at(3) == "default" && (ends_at(4) || self.peek_at(4) == "on"));
        let has_names = !ends_at(2);
        Ok(Some(match target {
            LayoutTarget::Index(_) if self.eat("attach partition") => {
                LayoutChange::AttachIndex(self.object_name()?)
            }
            LayoutTarget::Table(_) if self.eat("attach partition") => {
                LayoutChange::Attach { child: self.object_name()?, bound: self.bound()? }
            }
            LayoutTarget::Table(_) if self.eat("detach partition") => {
                LayoutChange::Detach { child: self.object_name()?, concurrently: self.eat("concurrently") }
            }
            _ if is_definition && self.eat("add partition") => LayoutChange::Add(self.added("partition")?),
            _ if is_definition && self.eat("add subpartition") => {
                LayoutChange::AddSubpartitions { to: None, parts: self.added("subpartition")? }
            }
            _ if self.eat("modify partition") => {
                let to = Some(self.name()?);
                self.expect("add subpartition")?;
                LayoutChange::AddSubpartitions { to, parts: self.added("subpartition")? }
            }
            _ if has_names && self.eat_on_parts("drop") => LayoutChange::Drop(self.list(Self::name)?),
            _ if self.eat_on_parts("truncate") => LayoutChange::Truncate(self.list(Self::name)?),
            _ => return Ok(None),
        }))
    }

    fn added(&mut self, noun: &str) -> Result<Vec<PartDefinition>> {
        if self.at("(") { self.part_definitions(noun) } else { Ok(vec![self.part_definition(noun)?]) }
    }
}
