//! Binds the relations that describe the database: those that the session computes, and views over them.

use twill_catalog::StoredSql;
use twill_plan::{Expr, Op, Plan};
use twill_types::{Result, Text, Type, Value};

use super::scope::{FromItem, ScopeColumn};
use super::{Session, Target};
use crate::SystemView;

const BUILT_IN_OBJECTS: usize = 200;
const FEWEST_ROWS: usize = 10;

impl Session<'_> {
    /// A relation that a query of Twill's own stands for.
    pub(super) fn fixed_query(&mut self, text: &str, alias: &str) -> Result<(Plan, FromItem)> {
        let sql = StoredSql { time_zone: "UTC".to_owned(), ..StoredSql::default() };
        let relation = self.in_stored(&sql, |this| {
            this.settled_query(&twill_syntax::parse_query(text, twill_syntax::Dialect::Postgres)?)
        })?;
        Ok((relation.plan, FromItem::of_targets(Some(alias), relation.outputs)))
    }

    pub(super) fn system_view(&mut self, view: &SystemView, alias: &str) -> Result<(Plan, FromItem)> {
        if let Some(text) = view.definition {
            return self.fixed_query(text, alias);
        }
        let target = |(name, ty): &(&str, Type)| Target {
            name: Text::new(name),
            expr: Expr::column(self.columns.add(*name, *ty), *ty),
        };
        let targets: Vec<_> = view.columns.iter().map(target).collect();
        let columns: Vec<_> = targets.iter().map(Target::id).collect();
        let op = Op::SystemView {
            name: Text::new(view.name),
            columns,
            key_places: view.keys,
            key_place: 0,
            key: None,
        };
        // A relation with keys describes the user's objects, and is about as large as the catalog.
        let objects = if view.keys.is_empty() {
            0
        } else {
            BUILT_IN_OBJECTS + self.binder.namespace.catalog.object_count()
        };
        let mut plan = Plan { rows: (FEWEST_ROWS + objects) as f64, ..Plan::new(op) };
        let mut item = FromItem::of_targets(Some(alias), targets);
        if let Some((_, ty)) = view.columns.first().filter(|_| view.oid != 0) {
            let id = self.columns.add("tableoid", *ty);
            plan = plan.project(vec![(id, Expr::constant(Value::Int(view.oid.into()), *ty))]);
            item.hidden.push(ScopeColumn {
                name: Text::new("tableoid"),
                expr: self.columns.expr(id),
                source: None,
            });
        }
        Ok((plan, item))
    }
}
