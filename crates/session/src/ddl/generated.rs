//! Defines and changes generated columns.

use twill_catalog::{Generated, Table};
use twill_syntax::ast::{self, Sourced};
use twill_types::{Result, bail};

use crate::session::State;

impl State {
    /// Call it once the table has all the columns that the expression may name.
    pub(super) fn generate_from(
        &self,
        table: &mut Table,
        position: usize,
        source: &Sourced<ast::Expr>,
        is_virtual: bool,
    ) -> Result<()> {
        let sql = self
            .with_binder(|binder| binder.store_row_expression(source, table, "generation expression"))?
            .sql;
        table.columns[position].generated = Some(Generated { sql, is_virtual });
        let mut sources = table
            .generated_columns()
            .flat_map(|(_, own)| own.sources())
            .map(|source| &table.columns[*source]);
        if let Some(column) = sources.find(|column| column.generated.is_some()) {
            bail!(
                INVALID_OBJECT_DEFINITION,
                "cannot use generated column \"{}\" in column generation expression",
                column.name
            );
        }
        self.with_binder(|binder| binder.table_exprs(table)).map(drop)
    }

    pub(super) fn define_generated(
        &self,
        table: &mut Table,
        definition: &ast::ColumnDefinition,
    ) -> Result<()> {
        let Some(generated) = &definition.generated else { return Ok(()) };
        let position = twill_planner::position_of(table, &definition.name)?;
        self.generate_from(table, position, &generated.source, generated.is_virtual)
    }

    pub(super) fn set_expression(
        &self,
        table: &Table,
        position: usize,
        source: &Sourced<ast::Expr>,
    ) -> Result<()> {
        let mut changed = table.clone();
        self.generate_from(
            &mut changed,
            position,
            source,
            table.columns[position].generated.as_ref().is_some_and(|own| own.is_virtual),
        )?;
        let value = self.with_binder(|binder| binder.table_exprs(&changed))?.defaults.remove(position);
        self.rewrite(changed, &[(position, value)])?;
        self.validate_column(table.id, position)
    }
}
