//! Statements on a table that others inherit from.
//!
//! A read appends the rows of each. UPDATE and DELETE are bound once for each, and run in turn as the writes in
//! a WITH do. Either way the names, privileges and policies are those of the table that was named.

use std::sync::Arc;

use twill_catalog::{ObjectId, Table};
use twill_plan::{ColumnId, Expr, Op, Plan};
use twill_syntax::ast::ObjectName;
use twill_types::{Error, Result, Type};

use super::from::TableItem;
use super::scope::{FromItem, Lockable};
use super::{Relation, Session, Target};

#[derive(Default)]
pub(super) struct Heirs {
    /// Those of the table that a write has scanned.
    pub found: Vec<Arc<Table>>,
    /// The one that the write is being bound for, in place of that table.
    pub current: Option<Arc<Table>>,
}

/// An heir's columns, by the positions of its ancestor.
pub(super) fn as_inherited(table: &Table, heir: Option<&Arc<Table>>, row: &[ColumnId]) -> Vec<ColumnId> {
    let Some(heir) = heir else { return row.to_vec() };
    let own = |column: &twill_catalog::Column| match column.dropped {
        true => row.first().copied().unwrap_or_default(),
        false => row[heir.position(&column.name).expect("an heir has its parents' columns")],
    };
    table.columns.iter().map(own).collect()
}

impl Session<'_> {
    /// The tables that a name stands for besides its own. Other sessions' temporary ones are left out.
    pub(super) fn heirs_named(&mut self, table: &Table, name: &ObjectName, writes: bool) -> Vec<Arc<Table>> {
        let namespace = self.binder.namespace;
        let is_visible = |heir: &&Arc<Table>| {
            namespace.catalog.get(heir.schema).is_some_and(|schema| namespace.schema(schema.name()).is_some())
        };
        let all = if name.only { Vec::new() } else { namespace.catalog.descendants_of(table.id) };
        let heirs: Vec<_> = all.into_iter().filter(is_visible).cloned().collect();
        heirs.iter().for_each(|heir| self.note_relation(heir.id, writes));
        heirs
    }

    fn has_row_security(&self, table: ObjectId) -> bool {
        self.binder.namespace.catalog.access(table).is_some_and(|access| access.row_security)
    }

    pub(super) fn family_item(
        &mut self,
        table: &Arc<Table>,
        heirs: &[Arc<Table>],
        binding: usize,
        alias: &str,
    ) -> (Plan, FromItem) {
        let (row, locator, oid) = (
            self.row_columns(table, alias),
            self.columns.add("locator", Type::Bytea),
            self.columns.add("tableoid", Type::Oid),
        );
        let mut item = FromItem {
            lockable: match self.has_row_security(table.id) {
                true => Lockable::Refused("inheritance under row-level security"),
                false => Lockable::Rows(vec![(table.clone(), locator)]),
            },
            primary_key: table
                .primary_key()
                .iter()
                .flat_map(|key| key.positions())
                .map(|position| row[position])
                .collect(),
            ..self.row_item(binding, alias, &row)
        };
        item.hidden.extend(self.table_oid(binding, None, None));
        item.hidden.iter_mut().for_each(|column| column.expr = self.columns.expr(oid));
        let ids = |item: &FromItem| {
            item.columns.iter().filter_map(|column| column.expr.as_column()).collect::<Vec<_>>()
        };
        let mut inputs = Vec::new();
        for heir in [None].into_iter().chain(heirs.iter().map(Some)) {
            let TableItem { plan, item, locator } = self.table_item(table, heir, binding, alias);
            let (own, id) = (self.columns.add("", Type::Oid), heir.unwrap_or(table).id.cast_signed());
            let plan = plan.project(vec![(own, Expr::constant(twill_types::Value::Int(id), Type::Oid))]);
            inputs.push((plan, [ids(&item), vec![locator, own]].concat()));
        }
        self.note_scan(binding, locator, &row);
        self.note_origin(binding, alias, row);
        (Plan::new(Op::Append { inputs, columns: [ids(&item), vec![locator, oid]].concat() }), item)
    }

    /// Notes the heirs of a write's target, unless it is being bound for one of them.
    pub(super) fn find_heirs(&mut self, table: &Table, name: &ObjectName) -> Result<()> {
        if self.heirs.current.is_some() {
            return Ok(());
        }
        let heirs = self.heirs_named(table, name, true);
        if !heirs.is_empty() && self.has_row_security(table.id) {
            return Err(Error::unsupported("changing inherited rows under row-level security"));
        }
        // DEFAULT means the default of the table that was named.
        let with_defaults = |mut heir: Arc<Table>| {
            for column in Arc::make_mut(&mut heir).columns.iter_mut() {
                table.column(&column.name).inspect(|own| column.default.clone_from(&own.default));
            }
            heir
        };
        self.heirs.found = heirs.into_iter().map(with_defaults).collect();
        Ok(())
    }

    pub(super) fn for_heirs(&mut self, bind: impl Fn(&mut Self) -> Result<Relation>) -> Result<Relation> {
        let first = bind(self)?;
        if self.heirs.found.is_empty() {
            return Ok(first);
        }
        let (needs, outputs, mut writes) =
            (self.guard.needs.len(), self.fresh_targets(&first.outputs), vec![first]);
        for heir in std::mem::take(&mut self.heirs.found) {
            self.heirs.current = Some(heir);
            writes.push(bind(self)?);
        }
        self.heirs.current = None;
        // The first has asked for all that is needed, and by the right positions.
        self.guard.needs.truncate(needs);
        let mut scan = |write: &Relation| {
            self.cte_count += 1;
            let columns: Vec<_> = self.fresh_targets(&write.outputs).iter().map(Target::id).collect();
            (
                self.cte_count,
                (Plan::new(Op::CteScan { cte: self.cte_count, columns: columns.clone() }), columns),
            )
        };
        let (ctes, inputs): (Vec<_>, _) = writes.iter().map(&mut scan).unzip();
        let mut plan = Plan::new(Op::Append { inputs, columns: outputs.iter().map(Target::id).collect() });
        for (write, cte) in writes.into_iter().zip(ctes).rev() {
            plan = Plan::new(Op::With {
                cte,
                columns: write.ids(),
                definition: Box::new(write.plan),
                input: Box::new(plan),
            });
        }
        crate::depth::check_depth(&plan)?;
        Ok(Relation { plan, outputs, lockable: Lockable::default() })
    }
}
