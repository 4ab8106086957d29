//! WHERE CURRENT OF. A cursor carries the keys of its rows, and the write looks the current one up.

use twill_catalog::{ObjectId, Table};
use twill_plan::{ColumnId, CompareOp, Expr, JoinKind, Op, Plan};
use twill_syntax::ast::{Name, RowStatement};
use twill_types::{Result, Text, Type, Value};

use super::scope::Lockable;
use super::{Relation, Session, Target};
use crate::columns::{integer, internal};

impl Session<'_> {
    /// The columns of a scan that tell its rows apart.
    fn key_of(&self, table: &Table, locator: ColumnId) -> Result<Vec<ColumnId>> {
        let (_, row) = self.scan_at(locator)?;
        Ok(table
            .primary_key()
            .map_or(vec![locator], |key| key.positions().map(|position| row[position]).collect()))
    }

    /// Gives [`super::Bound::cursor_keys`]. A locator would keep a cursor that only reads off the column engine.
    pub(super) fn add_cursor_keys(
        &mut self,
        statement: &RowStatement,
        relation: &mut Relation,
    ) -> Result<Vec<(ObjectId, usize)>> {
        let (RowStatement::Query(query), Lockable::Rows(rows)) = (statement, &relation.lockable) else {
            return Ok(Vec::new());
        };
        let mut keys = Vec::new();
        if query.is_cursor {
            let mut locked = Vec::new();
            relation.plan.walk(&mut |plan| {
                if let Op::Lock { locks, .. } = &plan.op {
                    locked.extend(locks.iter().map(|lock| lock.locator));
                }
            });
            let catalog = self.binder.namespace.catalog;
            // A key tells apart only one table's own rows.
            for (table, locator) in
                rows.iter().filter(|(table, _)| catalog.heirs_of(table.id).next().is_none())
            {
                if locked.contains(locator) || (rows.len() == 1 && table.primary_key().is_some()) {
                    let key = self.key_of(table, *locator)?;
                    keys.push((table.id, key.len()));
                    relation.outputs.extend(
                        key.into_iter()
                            .map(|id| Target { name: Text::default(), expr: self.columns.expr(id) }),
                    );
                }
            }
        }
        Ok(keys)
    }

    pub(super) fn current_of(
        &mut self,
        cursor: &Name,
        plan: Plan,
        table: &Table,
        locator: ColumnId,
    ) -> Result<Plan> {
        let (mut columns, mut values, mut equalities) = (Vec::new(), Vec::new(), Vec::new());
        for (place, id) in self.key_of(table, locator)?.into_iter().enumerate() {
            let own = self.columns.expr(id);
            let arguments = vec![
                Expr::constant(Value::text(&cursor.text), Type::Text),
                Expr::constant(Value::Int(table.id.cast_signed()), Type::Int8),
                integer(place as i32),
            ];
            values.push(internal("CURSOR KEY", arguments, own.ty));
            columns.push(self.columns.add("", own.ty));
            equalities.push(self.compare(CompareOp::Eq, own, self.columns.expr(columns[place]))?);
        }
        Ok(Plan::new(Op::Values { columns, rows: vec![values] }).join(JoinKind::Inner, plan, equalities))
    }
}
