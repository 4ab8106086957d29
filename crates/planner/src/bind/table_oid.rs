//! The `tableoid` column, which for a table with children names the one that holds the row.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use twill_catalog::Table;
use twill_plan::{ColumnId, Expr, ExprKind};
use twill_types::{Text, Type, Value};

use super::Session;
use super::scope::ScopeColumn;
use crate::columns::internal;

const NAME: &str = "tableoid";
const FUNCTION: &str = "TABLE OID";

impl Session<'_> {
    /// Whether `tableoid` depends on a row's partition.
    pub(super) fn has_children(&self, binding: usize) -> bool {
        let catalog = self.binder.namespace.catalog;
        catalog.get(self.bindings[binding].object).is_some_and(|object| catalog.has_children(object))
    }

    /// For a table's row, which is absent if its locator is NULL. Only a table with children must give one.
    pub(super) fn table_oid(
        &self,
        binding: usize,
        heir: Option<&Arc<Table>>,
        locator: Option<ColumnId>,
    ) -> Option<ScopeColumn> {
        let own = &self.bindings[binding];
        if own.listed().any(|(_, name)| name == NAME) {
            return None;
        }
        let id = Expr::constant(Value::Int(heir.map_or(own.object, |heir| heir.id).cast_signed()), Type::Oid);
        let expr = match locator.map(|locator| self.columns.expr(locator)) {
            locator if self.has_children(binding) => internal(FUNCTION, vec![locator?, id], Type::Oid),
            Some(locator) => {
                Expr::new(ExprKind::Case(vec![locator.null_test(), Expr::null(Type::Oid), id]), Type::Oid)
            }
            None => id,
        };
        Some(ScopeColumn { name: Text::new(NAME), expr, source: None })
    }

    /// Lists the partitions, which can be thousands, only once a `tableoid` is used.
    pub(super) fn complete_table_oid(&self, expr: &mut Expr) {
        let ExprKind::Call(function, arguments) = &mut expr.kind else { return };
        let catalog = self.binder.namespace.catalog;
        let table = match &arguments[..] {
            [_, id] if function.signature.name == FUNCTION => {
                id.as_constant().and_then(|id| catalog.get(id.as_int().cast_unsigned()))
            }
            _ => None,
        };
        let Some(table) = table.and_then(|object| catalog.table(object.lock_id())) else { return };
        let children: HashMap<_, _> =
            catalog.children_of(table.id).map(|child| (&child.part, child.id)).collect();
        let (root, mut holders) = (&table.partitioning().root, BTreeMap::new());
        let mut parts = root.parts();
        parts.sort_by_key(|(path, _)| path.len());
        let named = parts.iter().filter_map(|(_, part)| Some((&part.placement, *children.get(&part.name)?)));
        for (placement, id) in [(root, table.id)].into_iter().chain(named) {
            holders.extend(
                placement
                    .partitions()
                    .into_iter()
                    .map(|partition| (partition.cast_signed(), id.cast_signed())),
            );
        }
        let (partitions, ids) =
            holders.into_iter().map(|(partition, id)| (Value::Int(partition), Value::Int(id))).unzip();
        arguments.splice(
            1..,
            [partitions, ids].map(|items| Expr::constant(Value::array(items), Type::Int8.array())),
        );
    }
}
