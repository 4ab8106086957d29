//! WITH, and the order in which its queries can be bound.

use std::collections::HashMap;

use twill_types::{Error, Result};

use super::Parser;
use crate::ast::*;

/// Puts each query after those that it reads. `reads` has the names that each does.
fn in_reading_order(tables: Vec<CommonTable>, reads: &[Vec<String>]) -> Result<Vec<CommonTable>> {
    let places: HashMap<_, _> = tables.iter().map(|table| &table.name.text).zip(0_usize..).collect();
    let (mut waiting, mut readers) = (vec![0; tables.len()], vec![Vec::new(); tables.len()]);
    for (reader, names) in reads.iter().enumerate() {
        for &read in
            names.iter().filter(|name| **name != tables[reader].name.text).filter_map(|name| places.get(name))
        {
            waiting[reader] += 1;
            readers[read].push(reader);
        }
    }
    let mut order: Vec<_> = (0..tables.len()).filter(|place| waiting[*place] == 0).collect();
    for done in 0..tables.len() {
        let Some(&place) = order.get(done) else {
            return Err(Error::unsupported("mutual recursion between WITH items"));
        };
        for &reader in &readers[place] {
            waiting[reader] -= 1;
            order.extend((waiting[reader] == 0).then_some(reader));
        }
    }
    let mut tables: Vec<_> = tables.into_iter().map(Some).collect();
    Ok(order.into_iter().filter_map(|place| tables[place].take()).collect())
}

impl Parser<'_> {
    pub(super) fn note_read(&mut self, name: &ObjectName) {
        if let Some(read) = self.read.as_mut().filter(|_| name.schema.is_none()) {
            read.push(name.name.clone());
        }
    }

    fn read_count(&self) -> usize {
        self.read.as_ref().map_or(0, Vec::len)
    }

    /// Reads a statement, with the WITH that may come before it.
    pub(super) fn under_with<T>(
        &mut self,
        rule: impl FnOnce(&mut Self, Option<With>) -> Result<T>,
    ) -> Result<T> {
        self.nested(|parser| {
            let (start, accepts_into) = (parser.read_count(), std::mem::take(&mut parser.accepts_into));
            let with = parser.after("with", Self::with)?;
            parser.accepts_into = accepts_into;
            let own: std::collections::HashSet<_> =
                with.iter().flat_map(|with| &with.tables).map(|table| table.name.text.clone()).collect();
            let (after_with, is_recursive) =
                (parser.read_count(), with.as_ref().is_some_and(|with| with.recursive));
            let statement = rule(parser, with)?;
            // Its own names hide those of an enclosing WITH.
            if let Some(read) = parser.read.as_mut().filter(|_| !own.is_empty()) {
                let hidden_from = if is_recursive { start } else { after_with };
                read.extract_if(hidden_from.., |name| own.contains(name)).for_each(drop);
            }
            Ok(statement)
        })
    }

    fn with(&mut self) -> Result<With> {
        if !self.eat("recursive") {
            return Ok(With { recursive: false, tables: self.list(Self::common_table)? });
        }
        let mut reads = Vec::new();
        self.read.get_or_insert_default();
        let tables = self.list(|parser| {
            let (start, table) = (parser.read_count(), parser.common_table()?);
            reads.push(parser.read.iter().flat_map(|read| &read[start..]).cloned().collect());
            Ok(table)
        })?;
        Ok(With { recursive: true, tables: in_reading_order(tables, &reads)? })
    }

    fn common_table(&mut self) -> Result<CommonTable> {
        let (name, columns) = (self.name()?, self.optional_names()?);
        self.expect("as")?;
        let materialized = self.choose(&[("materialized", true), ("not materialized", false)]);
        let statement = self.parenthesized(Self::row_statement)?;
        let (search, cycle) = (self.after("search", Self::search)?, self.after("cycle", Self::cycle)?);
        Ok(CommonTable { name, columns, materialized, statement, search, cycle })
    }

    fn search(&mut self) -> Result<Search> {
        let is_breadth_first = self.expect_one(&[("breadth first by", true), ("depth first by", false)])?;
        let columns = self.list(Self::name)?;
        self.expect("set")?;
        Ok(Search { is_breadth_first, columns, order: self.name()? })
    }

    fn cycle(&mut self) -> Result<Cycle> {
        let columns = self.list(Self::name)?;
        self.expect("set")?;
        let mark = self.name()?;
        let values = self.after("to", |parser| {
            let found = parser.primary()?;
            parser.expect("default")?;
            Ok(Box::new([found, parser.primary()?]))
        })?;
        self.expect("using")?;
        Ok(Cycle { columns, mark, values, path: self.name()? })
    }
}
