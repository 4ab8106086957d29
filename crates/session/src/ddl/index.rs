//! What CREATE INDEX says of an index's keys: columns, expressions, operator classes and a predicate.

use twill_catalog::{Index, IndexColumn, IndexKind, IndexMethod, KeyExpression, Locality, Table};
use twill_planner::position_of;
use twill_syntax::Dialect;
use twill_syntax::ast::{self, ExprKind};
use twill_types::key::Order;
use twill_types::{Result, Type, bail};

use crate::operator_class::OperatorClass;
use crate::session::State;

/// What a key adds to an index's name.
pub(super) fn label_of(table: &Table, index: &Index, position: usize) -> String {
    fn label(expr: &ast::Expr) -> Option<String> {
        match &expr.kind {
            ExprKind::Call(call) => Some(call.name.name.clone()),
            ExprKind::Json(json) => Some(json.name.clone()).filter(|name| name != "?column?"),
            ExprKind::Column(names) => names.last().map(|name| name.text.clone()),
            ExprKind::Cast(input, to) => label(input).or_else(|| Some(to.name.clone())),
            _ => None,
        }
    }
    let Some(stored) = index.expression(position) else { return table.columns[position].name.clone() };
    let parsed = twill_syntax::parse_expr(&stored.sql.text, Dialect::Postgres).ok();
    parsed.as_ref().and_then(label).unwrap_or_else(|| "expr".to_owned())
}

fn method_of(create: &ast::CreateIndex) -> Result<IndexMethod> {
    let name = create.method.as_ref().map_or("btree", |name| &name.text);
    let Some(method) = IndexMethod::named(name) else {
        bail!(UNDEFINED_OBJECT, "access method \"{name}\" does not exist")
    };
    let is_ordered = create.columns.iter().any(|column| column.descending || column.nulls_first);
    let refused = match method {
        IndexMethod::BTree => return Ok(method),
        _ if create.unique => "unique indexes",
        IndexMethod::Hash => return Ok(method),
        _ if is_ordered => "ASC/DESC options",
        IndexMethod::Gin | IndexMethod::Brin if !create.include.is_empty() => "included columns",
        _ if create.global == Some(true) || create.partition_by.is_some() => "global indexes",
        _ => return Ok(method),
    };
    bail!(FEATURE_NOT_SUPPORTED, "access method \"{name}\" does not support {refused}")
}

impl State {
    pub(super) fn index_as_written(&self, table: &Table, create: &ast::CreateIndex) -> Result<Index> {
        let name = create.name.as_ref().map(|name| name.text.clone()).unwrap_or_default();
        let mut index =
            Index::new(name, if create.unique { IndexKind::Unique } else { IndexKind::Plain }, Vec::new());
        (index.method, index.nulls_not_distinct) = (method_of(create)?, create.nulls_not_distinct);
        index.locality = match create.global {
            Some(true) => Locality::Global,
            None if index.method.is_ordered() => Locality::Unsaid,
            _ => Locality::Local,
        };
        for (place, column) in create.columns.iter().enumerate() {
            let ty = self.add_index_key(table, &mut index, column)?;
            if !index.method.is_ordered() {
                index.columns[place].collation = twill_types::Collation::DEFAULT;
            }
            let class = OperatorClass::find(index.method, column.operator_class.as_deref(), ty)?;
            if column.operator_class.is_some() && !class.is_default {
                index.operator_classes.insert(place, class.name.clone());
            }
        }
        index.predicate =
            create.predicate.as_ref().map(|source| self.index_predicate(table, source)).transpose()?;
        super::tune::set_index_options(&mut index, &create.options)?;
        Ok(index)
    }

    /// Gives its type.
    pub(super) fn add_index_key(
        &self,
        table: &Table,
        index: &mut Index,
        column: &ast::IndexColumn,
    ) -> Result<Type> {
        let (position, ty, mut collation) = match column.name() {
            Some(name) => {
                let position = position_of(table, name)?;
                (position, table.columns[position].ty, table.columns[position].collation)
            }
            None => {
                let stored = self.with_binder(|binder| {
                    binder.store_row_expression(&column.source, table, "index expression")
                })?;
                let key =
                    (IndexColumn::FIRST_EXPRESSION + index.expressions.len(), stored.ty, stored.collation);
                index.expressions.push(stored);
                key
            }
        };
        if column.collation.is_some() {
            collation = self.locked_collation(column.collation.as_ref(), ty)?;
        }
        if column.operator_class.as_ref().is_some_and(|class| class.ends_with("_pattern_ops")) {
            if !collation.is_deterministic() {
                bail!(
                    FEATURE_NOT_SUPPORTED,
                    "nondeterministic collations are not supported for pattern operator classes"
                );
            }
            collation = twill_types::Collation::DEFAULT;
        }
        let order = Order { descending: column.descending, nulls_first: column.nulls_first };
        index.columns.push(IndexColumn { position, order, collation });
        Ok(ty)
    }

    pub(super) fn index_predicate(
        &self,
        table: &Table,
        source: &ast::Sourced<ast::Expr>,
    ) -> Result<KeyExpression> {
        let predicate =
            self.with_binder(|binder| binder.store_row_expression(source, table, "index predicate"))?;
        if predicate.ty != Type::Bool {
            bail!(DATATYPE_MISMATCH, "argument of WHERE must be type boolean, not type {}", predicate.ty);
        }
        Ok(predicate)
    }
}

pub(super) fn check_sortable(table: &Table, columns: &[IndexColumn]) -> Result<()> {
    let mut types = columns.iter().filter_map(|own| table.columns.get(own.position)).map(|column| column.ty);
    if let Some(ty) = types.find(|ty| !ty.has_equality()) {
        bail!(UNDEFINED_OBJECT, "data type {ty} has no default operator class for access method \"btree\"");
    }
    Ok(())
}

/// Brings the types and collations of indexed expressions up to date after a column's has changed.
pub(super) fn retype_expressions(table: &mut Table) -> Result<()> {
    let current = table.clone();
    for index in &mut table.indexes {
        for stored in index.expressions.iter_mut().chain(&mut index.predicate) {
            stored.ty = twill_planner::key_expression(&current, &stored.clone())?.ty;
        }
        for place in 0..index.columns.len() {
            let number = index.columns[place].position.checked_sub(IndexColumn::FIRST_EXPRESSION);
            if let Some(stored) = number.map(|number| &mut index.expressions[number]) {
                let collation = twill_planner::key_collation(&current, stored)?;
                let old = std::mem::replace(&mut stored.collation, collation);
                let is_bytewise = !index.method.is_ordered()
                    || index.operator_classes.get(&place).is_some_and(|own| own.ends_with("_pattern_ops"));
                if (index.columns[place].collation == old && !is_bytewise) || !stored.ty.is_collatable() {
                    index.columns[place].collation = collation;
                }
            }
            OperatorClass::of_column(&current, index, place)?;
        }
    }
    Ok(())
}
