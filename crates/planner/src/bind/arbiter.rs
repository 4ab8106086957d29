//! Finds the unique indexes that an ON CONFLICT clause means.

use twill_catalog::{Index, IndexKind, Table, Timing};
use twill_plan::{Expr, ExprKind};
use twill_syntax::ast::{self, ConflictTarget};
use twill_types::{Result, bail, error};

use super::scope::Clause;
use super::target::{Named, Rows};
use super::{Parameters, Session, key_expression};
use crate::rewrite::Simplifier;

fn conjuncts(condition: &Expr) -> &[Expr] {
    if let ExprKind::And(parts) = &condition.kind { parts } else { std::slice::from_ref(condition) }
}

impl Session<'_> {
    /// As places in [`Table::indexes`].
    pub(super) fn arbiters(
        &self,
        clause: &ast::OnConflict,
        named: Named,
        table: &Table,
    ) -> Result<Vec<usize>> {
        let chosen = |is_meant: &dyn Fn(&Index) -> bool| {
            let meant = || table.indexes.iter().enumerate().filter(|(_, index)| is_meant(index));
            if meant().any(|(_, index)| index.timing != Timing::NotDeferrable) {
                bail!(OBJECT_NOT_READY, "ON CONFLICT does not support deferrable constraints as arbiters");
            }
            if clause.target.is_some()
                && clause.action != ast::ConflictAction::Nothing
                && meant().any(|(_, index)| index.exclusion.is_some())
            {
                bail!(WRONG_OBJECT_TYPE, "ON CONFLICT DO UPDATE not supported with exclusion constraints");
            }
            let arbiters = meant().filter(|(_, index)| index.is_unique() || index.exclusion.is_some());
            Ok(arbiters.map(|(place, _)| place).collect::<Vec<_>>())
        };
        let (places, missing) = match &clause.target {
            None => return chosen(&|_| true),
            Some(ConflictTarget::Constraint(name)) => (
                chosen(&|index| table.name_of(index) == name.text && index.kind != IndexKind::Unique)?,
                error!(UNDEFINED_OBJECT, "constraint \"{name}\" for table \"{}\" does not exist", table.name),
            ),
            Some(ConflictTarget::Columns(columns, filter)) => {
                let column = |position: usize| Expr::column(position, table.columns[position].ty);
                let key =
                    |written: &ast::IndexColumn| self.over_positions(&written.source.node, named, table);
                let filter =
                    filter.as_ref().map(|filter| self.over_positions(filter, named, table)).transpose()?;
                let named = columns.iter().map(key).collect::<Result<Vec<_>>>()?;
                let known = filter.as_ref().map_or(&[][..], conjuncts);
                let is_meant = |index: &Index| {
                    let key = |position| match index.expression(position) {
                        Some(stored) => key_expression(table, stored).ok().cloned(),
                        None => Some(column(position)),
                    };
                    let Some(own) = index.positions().map(key).collect::<Option<Vec<_>>>() else {
                        return false;
                    };
                    let follows = |stored| {
                        key_expression(table, stored)
                            .is_ok_and(|wanted| conjuncts(wanted).iter().all(|part| known.contains(part)))
                    };
                    index.exclusion.is_none()
                        && own.iter().all(|key| named.contains(key))
                        && named.iter().all(|key| own.contains(key))
                        && index.predicate.as_ref().is_none_or(follows)
                };
                (
                    chosen(&is_meant)?,
                    error!(
                        INVALID_COLUMN_REFERENCE,
                        "there is no unique or exclusion constraint matching the ON CONFLICT specification"
                    ),
                )
            }
        };
        if places.is_empty() { Err(missing) } else { Ok(places) }
    }

    /// Binds an expression as an index's is bound, so that the two can be compared.
    fn over_positions(&self, source: &ast::Expr, named: Named, table: &Table) -> Result<Expr> {
        let mut session = Session::new(self.binder, Parameters::None);
        let row = session.row_columns(table, named.alias);
        let named = Named { alias: named.alias, ..session.named_target(named.name, None)? };
        let item = session.show(named, Rows::Given(&row), twill_catalog::Privileges::INSERT)?.item;
        let mut expr = session
            .in_level(vec![item], |this| this.in_clause(Clause::RowExpression, |this| this.expr(source)))?;
        Simplifier { environment: self.binder.environment, params: None }.expr(&mut expr).map(|()| expr)
    }
}
