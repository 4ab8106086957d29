//! Generated columns, which every write computes from the rest of the new row.

use twill_catalog::{Column, Generated, Table};
use twill_plan::{ColumnId, Expr, Plan};
use twill_types::{Error, Result};

use super::Session;
use super::scope::Clause;

impl Session<'_> {
    pub(super) fn generated(
        &mut self,
        column: &Column,
        generated: &Generated,
        row: &[ColumnId],
    ) -> Result<Expr> {
        self.stored_expr(&generated.sql, |this, source| {
            let item = this.row_item(0, &this.bindings[0].written[0], row);
            let value = this.in_level(vec![item], |this| {
                this.in_clause(Clause::RowExpression, |this| this.expr(source))
            })?;
            this.assign(value, column)
        })
    }

    /// Sets `row` by a plan that `fill` makes, whose values for generated columns are not used.
    pub(super) fn generating(
        &mut self,
        table: &Table,
        row: &[ColumnId],
        fill: impl FnOnce(&mut Self, &[ColumnId]) -> Result<Plan>,
    ) -> Result<Plan> {
        let (mut given, mut projection) = (row.to_vec(), Vec::new());
        for (position, generated) in table.generated_columns() {
            given[position] = self.columns.add("", table.columns[position].ty);
            projection.push((row[position], self.generated(&table.columns[position], generated, row)?));
        }
        Ok(fill(self, &given)?.project(projection))
    }

    /// Adds to an update's assignments those of the generated columns that they change. `row` is the new row.
    pub(super) fn regenerate(
        &mut self,
        table: &Table,
        row: &mut [ColumnId],
        assignments: &mut Vec<(usize, ColumnId)>,
    ) -> Result<Vec<(ColumnId, Expr)>> {
        let mut projection = Vec::new();
        for (position, generated) in table.generated_columns() {
            if assignments.iter().any(|(assigned, _)| generated.sources().contains(assigned)) {
                row[position] = self.column_like("", &table.columns[position]);
                projection.push((row[position], self.generated(&table.columns[position], generated, row)?));
                assignments.push((position, row[position]));
            }
        }
        Ok(projection)
    }

    /// The same for ON CONFLICT, whose assignments all read the row as it was.
    pub(super) fn regenerate_conflicting(
        &mut self,
        table: &Table,
        existing: &[ColumnId],
        assignments: &mut Vec<(usize, Expr)>,
    ) -> Result<()> {
        for (position, generated) in table.generated_columns() {
            let sources: Vec<_> =
                assignments.iter().filter(|(assigned, _)| generated.sources().contains(assigned)).collect();
            if sources.iter().any(|(_, value)| value.is_volatile()) {
                return Err(Error::unsupported(
                    "ON CONFLICT with a volatile value for the source of a generated column",
                ));
            }
            if !sources.is_empty() {
                let mut value = self.generated(&table.columns[position], generated, existing)?;
                value.rewrite(&mut |part| {
                    if let Some((_, new)) =
                        sources.iter().find(|(assigned, _)| part.as_column() == Some(existing[*assigned]))
                    {
                        *part = crate::columns::retyped(new.clone(), part.ty);
                    }
                });
                assignments.push((position, value));
            }
        }
        Ok(())
    }
}
