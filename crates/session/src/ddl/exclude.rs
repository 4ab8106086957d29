//! Defines exclusion constraints. [`crate::exclusion`] enforces them.

use twill_catalog::{Exclusion, Index, IndexKind, Table};
use twill_planner::position_of;
use twill_syntax::ast;
use twill_types::{Result, Type, bail};

use crate::session::State;

/// The operators that commute, of those that PostgreSQL's method has for a type, `btree_gist`'s included.
fn operators_for(method: &str, ty: Type) -> Result<&'static [&'static str]> {
    Ok(match (method, ty) {
        ("btree" | "hash", _) => &["="],
        ("gist" | "spgist", _) if ty.category() == 'R' => &["=", "&&", "-|-"],
        ("gist" | "spgist", Type::Inet | Type::Cidr) => &["=", "<>", "&&"],
        ("gist" | "spgist", _) if ty.element().is_none() => &["=", "<>"],
        ("gist" | "spgist", _) => bail!(
            UNDEFINED_OBJECT,
            "data type {ty} has no default operator class for access method \"{method}\""
        ),
        ("gin" | "brin", _) => {
            bail!(FEATURE_NOT_SUPPORTED, "access method \"{method}\" does not support exclusion constraints")
        }
        _ => bail!(UNDEFINED_OBJECT, "access method \"{method}\" does not exist"),
    })
}

impl State {
    pub(super) fn exclusion_index(
        &self,
        table: &Table,
        constraint: &ast::Constraint,
        exclude: &ast::Exclude,
    ) -> Result<Index> {
        let name = constraint.name.as_ref().map(|name| name.text.clone()).unwrap_or_default();
        let mut index = Index::new(name, IndexKind::Exclusion, Vec::new());
        let mut order: Vec<_> = (0..exclude.columns.len()).collect();
        order.sort_by_key(|written| exclude.columns[*written].1 != "=");
        let mut operators = vec![Default::default(); order.len()];
        for (place, written) in order.into_iter().enumerate() {
            let (column, operator) = &exclude.columns[written];
            if column.collation.is_some() {
                return Err(twill_types::Error::unsupported("COLLATE in an exclusion constraint"));
            }
            let ty = self.add_index_key(table, &mut index, column)?;
            if !operators_for(&exclude.method, ty)?.contains(&operator.as_str()) {
                bail!(
                    WRONG_OBJECT_TYPE,
                    "operator {operator} cannot exclude values of type {} with access method \"{}\"",
                    ty.base(),
                    exclude.method
                );
            }
            index.operator_classes.extend(column.operator_class.clone().map(|class| (place, class)));
            operators[written] = (place, operator.clone());
        }
        index.exclusion = Some(Exclusion { method: exclude.method.clone(), operators });
        index.predicate =
            exclude.predicate.as_ref().map(|source| self.index_predicate(table, source)).transpose()?;
        index.included =
            constraint.key.include.iter().map(|name| position_of(table, name)).collect::<Result<_>>()?;
        index.timing = super::constraint::timing_of(constraint.timing);
        Ok(index)
    }
}
