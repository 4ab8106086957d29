//! Tables that inherit from others. Unlike a child, an heir is a whole table with rows of its own.

use std::collections::HashSet;
use std::sync::Arc;

use crate::{Catalog, Check, Column, Object, ObjectId, Table};

impl Column {
    pub fn passes_on_not_null(&self) -> bool {
        self.not_null && !self.not_null_no_inherit
    }
}

impl Table {
    pub fn column(&self, name: &str) -> Option<&Column> {
        self.position(name).map(|position| &self.columns[position])
    }

    /// Those that its heirs have too.
    pub fn passed_checks(&self) -> impl Iterator<Item = &Check> {
        self.checks.iter().filter(|check| !check.no_inherit)
    }
}

impl Catalog {
    pub fn parents_of<'a>(&'a self, table: &'a Table) -> impl Iterator<Item = &'a Arc<Table>> {
        table.parents.iter().filter_map(|id| self.table(*id))
    }

    pub fn heirs_of(&self, id: ObjectId) -> impl Iterator<Item = &Arc<Table>> {
        self.dependents(id).filter_map(Object::as_table).filter(move |table| table.parents.contains(&id))
    }

    /// Its heirs and theirs, each once.
    pub fn descendants_of(&self, id: ObjectId) -> Vec<&Arc<Table>> {
        let (mut all, mut known, mut done) = (self.heirs_of(id).collect::<Vec<_>>(), HashSet::new(), 0);
        known.extend(all.iter().map(|heir| heir.id));
        while let Some(id) = all.get(done).map(|table| table.id) {
            all.extend(self.heirs_of(id).filter(|heir| known.insert(heir.id)));
            done += 1;
        }
        all
    }

    /// How many of a table's parents have a column.
    pub fn givers_of_column(&self, table: &Table, name: &str) -> usize {
        self.parents_of(table).filter(|parent| parent.column(name).is_some()).count()
    }

    pub fn givers_of_not_null(&self, table: &Table, column: &str) -> usize {
        self.parents_of(table)
            .filter(|parent| parent.column(column).is_some_and(Column::passes_on_not_null))
            .count()
    }

    pub fn givers_of_check(&self, table: &Table, name: &str) -> usize {
        self.parents_of(table).filter(|parent| parent.passed_checks().any(|check| check.name == name)).count()
    }
}
