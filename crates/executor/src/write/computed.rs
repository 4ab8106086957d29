//! Index keys and predicates that are computed from a stored row.

use twill_catalog::{Index, KeyExpression, Table};
use twill_functions::{Context, Environment};
use twill_plan::Frame;
use twill_planner::key_expression;
use twill_types::{Result, Value, quote_identifier};

use super::TableWriter;
use super::errors::show;

pub(super) fn compute(
    table: &Table,
    expression: &KeyExpression,
    row: &[u8],
    environment: &Environment,
) -> Result<Value> {
    let mut frame = Frame { columns: vec![Value::Null; table.columns.len()], params: Vec::new() };
    for &position in &expression.sql.bindings[0].used {
        frame.columns[position] = table.layout().get(row, position);
    }
    key_expression(table, expression)?.eval(&mut frame, &Context::without_host(environment))
}

impl TableWriter<'_> {
    /// False for a row that a partial index leaves out.
    #[inline]
    pub(super) fn has_entry(&self, index: &Index, row: &[u8]) -> Result<bool> {
        match &index.predicate {
            Some(predicate) => Ok(compute(self.table, predicate, row, self.environment)?.is_true()),
            None => Ok(true),
        }
    }

    pub(super) fn indexed_value(&self, index: &Index, position: usize, row: &[u8]) -> Result<Value> {
        match index.expression(position) {
            Some(expression) => compute(self.table, expression, row, self.environment),
            None => Ok(self.table.layout().get(row, position)),
        }
    }

    /// As [`Index::encode_key`], for an index with expressions.
    pub(super) fn encode_computed(&self, index: &Index, row: &[u8], out: &mut Vec<u8>) -> Result<bool> {
        let mut has_null = false;
        for column in &index.columns {
            let value = self.indexed_value(index, column.position, row)?;
            has_null |= value.is_null();
            column.encode(&value, out);
        }
        Ok(has_null)
    }

    /// `None` for a row that a partial index leaves out.
    pub fn indexed_values(&self, index: &Index, row: &[u8]) -> Result<Option<Vec<Value>>> {
        let values = || index.positions().map(|position| self.indexed_value(index, position, row)).collect();
        self.has_entry(index, row)?.then(values).transpose()
    }

    /// A row's key in an index that it has an entry in, as `(a, lower(b))=(1, x)`.
    pub(super) fn describe_entry(&self, index: &Index, row: &[u8]) -> String {
        let describe = |position| {
            let (name, ty) = match index.expression(position) {
                Some(expression) => (expression.sql.text.as_str().into(), expression.ty),
                None => {
                    (quote_identifier(&self.table.columns[position].name), self.table.columns[position].ty)
                }
            };
            (
                name,
                show(&self.indexed_value(index, position, row).unwrap_or(Value::Null), ty, self.environment),
            )
        };
        let (names, values): (Vec<_>, Vec<_>) = index.positions().map(describe).unzip();
        format!("({})=({})", names.join(", "), values.join(", "))
    }
}
