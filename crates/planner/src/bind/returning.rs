//! Binds RETURNING, which can see a row as it was and as it is.

use twill_catalog::Table;
use twill_plan::{ColumnId, Expr, ExprKind, Plan};
use twill_syntax::ast;
use twill_types::{Result, Text, Type, Value, error};

use super::scope::{Clause, FromItem, Lockable, ScopeColumn};
use super::target::Named;
use super::{Relation, Session};

impl FromItem {
    /// Whether all its columns are NULL when those of the row under it are. A view's computed ones may not be.
    pub(super) fn shows_absence(&self) -> bool {
        self.columns.iter().all(|column| column.expr.as_column().is_some())
    }
}

impl Session<'_> {
    /// Gives the item for a row that has been written its `tableoid`, and gives the column for the write to set.
    pub(super) fn place(
        &mut self,
        named: Named,
        returning: &ast::Returning,
        item: &mut FromItem,
    ) -> Option<ColumnId> {
        if named.view.is_some() || returning.items.is_empty() {
            return None;
        }
        let placed = self.has_children(named.binding).then(|| self.columns.add("partition", Type::Bytea));
        item.hidden.extend(self.table_oid(named.binding, self.heirs.current.as_ref(), placed));
        placed
    }

    /// Applications tell whether an upsert inserted its row by `RETURNING xmax = 0`.
    pub(super) fn xmax(&self, table: &Table, existing: Option<&[ColumnId]>) -> Option<ScopeColumn> {
        let [inserted, updated] = [0, 1].map(|id| Expr::constant(Value::Int(id), Type::Xid));
        let expr = match existing {
            _ if table.position("xmax").is_some() => return None,
            Some(existing) => {
                let (position, _) = table.live_columns().find(|(_, column)| column.not_null)?;
                let is_absent = self.columns.expr(existing[position]).null_test();
                Expr::new(ExprKind::Case(vec![is_absent, inserted, updated]), Type::Xid)
            }
            None => inserted,
        };
        Some(ScopeColumn { name: Text::new("xmax"), expr, source: None })
    }

    /// `versions` are the old and new rows, of which one that is missing is all NULLs. With neither, they cannot be named.
    pub(super) fn returning(
        &mut self,
        plan: Plan,
        returning: &ast::Returning,
        versions: [Option<&FromItem>; 2],
    ) -> Result<Relation> {
        let any = versions[0].or(versions[1]).filter(|_| !returning.items.is_empty());
        let mut named: Vec<_> = returning.aliases.iter().zip(["old", "new"]).zip(versions).collect();
        // A name that was given hides a default one.
        named.sort_by_key(|((alias, _), _)| alias.is_none());
        for ((alias, default), version) in named {
            let name = alias.as_ref().map_or(default, |alias| &alias.text);
            let is_taken = self.level().items.iter().any(|item| item.name.as_deref() == Some(name));
            if let Some(alias) = alias.as_ref().filter(|_| is_taken) {
                return Err(error!(DUPLICATE_ALIAS, "table name \"{name}\" specified more than once")
                    .at(alias.offset));
            }
            let Some(like) = version.or(any).filter(|_| any.is_some() && !is_taken) else { continue };
            let mut item = FromItem {
                name: Some(Text::new(name)),
                qualified_only: true,
                is_optional: true,
                ..like.clone()
            };
            for column in item.columns.iter_mut().chain(&mut item.hidden).filter(|_| version.is_none()) {
                column.expr = Expr::null(column.expr.ty);
            }
            self.level().items.push(item);
        }
        let mut outputs = self.in_clause(Clause::Returning, |this| this.select_list(&returning.items))?;
        for target in &mut outputs {
            target.expr = self.typed(target.expr.take())?;
        }
        Ok(self.project_outputs(Relation { plan, outputs, lockable: Lockable::default() }))
    }
}
