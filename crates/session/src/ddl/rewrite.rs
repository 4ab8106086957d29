//! The DDL that reads all of a table's rows or replaces them.

use twill_catalog::{Index, Object, ObjectId, Privileges, Table};
use twill_executor::TableWriter;
use twill_functions::Context;
use twill_plan::{Expr, Frame};
use twill_syntax::ast::{ObjectKind, ObjectName};
use twill_txn::TableLock;
use twill_types::{Result, SqlState, Value, error};

use crate::Severity;
use crate::session::State;

impl State {
    /// Visits every current row, in a frame whose first columns are the table's positions.
    pub(super) fn for_each_row(
        &self,
        table: &Table,
        frame_size: usize,
        visit: &mut dyn FnMut(&mut Frame, &Context) -> Result<()>,
    ) -> Result<()> {
        let environment = self.environment();
        let context = Context { environment: &environment, host: Some(self) };
        let mut frame =
            Frame { columns: vec![Value::Null; frame_size.max(table.columns.len())], params: Vec::new() };
        let statement = self.txn().latest_statement()?;
        table.row_partitions().into_iter().try_for_each(|partition| {
            statement.scan_all(partition, &mut |_, row| {
                self.handle.interrupt.check()?;
                table
                    .live_columns()
                    .for_each(|(position, _)| frame.columns[position] = table.layout().get(row, position));
                visit(&mut frame, &context)
            })
        })
    }

    /// Copies a table's rows under a new definition, with some positions computed from the old row.
    pub(super) fn rewrite(&self, mut changed: Table, computed: &[(usize, Expr)]) -> Result<()> {
        changed.indexes.iter_mut().for_each(Index::clear);
        self.arrange(&mut changed)?;
        let (old, new, environment) =
            (self.table(changed.id), self.allocate(changed, true)?, self.environment());
        let statement = self.txn().latest_statement()?;
        let (writer, mut values, mut row, mut count) =
            (TableWriter::new(&statement, &new, &environment), Vec::new(), Vec::new(), 0);
        // In whatever order the partitions are read, a new key reports a duplicate before a NULL.
        let mut null = Ok(());
        self.for_each_row(&old, new.columns.len(), &mut |frame, context| {
            values.clone_from(&frame.columns);
            for (position, expr) in computed {
                values[*position] = expr.eval(frame, context)?;
            }
            new.layout().encode(&values, &mut row);
            count += 1;
            match writer.insert(&row) {
                Err(error) if computed.is_empty() && error.state == SqlState::NOT_NULL_VIOLATION => {
                    null = Err(error);
                    Ok(())
                }
                other => other,
            }
        })?;
        null?;
        self.note_added_rows(&new, count);
        self.put(Object::Table(new));
        Ok(())
    }

    pub(super) fn truncate(&self, names: &[ObjectName], restart_identity: bool, cascade: bool) -> Result<()> {
        let mut named = Vec::new();
        for name in names {
            let object = self
                .find_permitted(ObjectKind::Table, name, false, TableLock::Exclusive, &|actor, table| {
                    actor.require(Privileges::TRUNCATE, table)
                })?
                .expect("it must exist");
            if name.only && self.schema().catalog.has_children(&object) {
                return Err(error!(WRONG_OBJECT_TYPE, "cannot truncate only a partitioned table").hint(
                    "Do not specify the ONLY keyword, or use TRUNCATE ONLY on the partitions directly.",
                ));
            }
            let schema = self.schema();
            let heirs = schema.catalog.descendants_of(object.id()).into_iter().filter(|_| !name.only);
            named.extend([object].into_iter().chain(heirs.cloned().map(Object::Table)));
        }
        let mut ids: Vec<ObjectId> = named.iter().map(Object::id).collect();
        let mut place = 0;
        while let Some(&id) = ids.get(place) {
            place += 1;
            self.lock(id, TableLock::Exclusive)?;
            let schema = self.schema();
            let Some(table) = schema.catalog.get(id).and_then(|object| schema.catalog.rows_of(object)) else {
                continue;
            };
            for (child, key) in schema.catalog.references_to(table.id) {
                let is_spared = |own| {
                    schema
                        .catalog
                        .scope(table.id, Some(own))
                        .row_partitions()
                        .iter()
                        .all(|own| !table.reaches(*own))
                };
                if key.referenced_child.is_some_and(is_spared)
                    || ids.contains(&child.id)
                    || key.child.is_some_and(|own| ids.contains(&own))
                {
                    continue;
                }
                // With `foreign_key_checks = 0`, MySQL leaves the rows that refer to it.
                if self.dialect().is_mysql() && self.settings().is_replica {
                    continue;
                }
                if !cascade {
                    return Err(error!(
                        FEATURE_NOT_SUPPORTED,
                        "cannot truncate a table referenced in a foreign key constraint"
                    )
                    .number(1701)
                    .detail(format!("Table \"{}\" references \"{}\".", child.name, table.name))
                    .hint(format!(
                        "Truncate table \"{}\" at the same time, or use TRUNCATE ... CASCADE.",
                        child.name
                    )));
                }
                self.notify(
                    Severity::Notice,
                    twill_types::Error::new(
                        SqlState::SUCCESS,
                        format!("truncate cascades to table \"{}\"", child.name),
                    ),
                );
                self.require(Privileges::TRUNCATE, key.child.unwrap_or(child.id))?;
                self.lock(child.id, TableLock::Exclusive)?;
                ids.push(key.child.unwrap_or(child.id));
            }
            if let Some(child) = schema.catalog.child(id) {
                self.truncate_child(child)?;
                continue;
            }
            let mut emptied = Table::clone(&table);
            emptied.indexes.iter_mut().for_each(Index::clear);
            self.put(Object::Table(self.allocate(emptied, true)?));
            for sequence in self.owned_sequences(id, None).iter().filter(|_| restart_identity) {
                self.require_owner(&Object::Sequence(sequence.clone()))?;
                self.change_sequence(sequence.id, &[twill_syntax::ast::SequenceOption::Restart(None)])?;
            }
        }
        Ok(())
    }
}
