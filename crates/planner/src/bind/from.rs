//! Binds the FROM clause.

use std::sync::Arc;

use twill_catalog::{Column, Object, Table, View};
use twill_plan::{
    Access, ColumnId, CompareOp, Expr, ExprKind, FrameBound, FrameExclusion, FrameUnit, JoinKind, Op, Plan,
    Scan, Window, WindowCall, WindowFrame, WindowFunction,
};
use twill_syntax::ast::{self, JoinCondition, TableRef};
use twill_types::{Result, Text, Type, bail, error};

use super::Session;
use super::scope::{Clause, FromItem, Lockable, ScopeColumn};

pub(super) const NULLABLE_SIDE: &str = "the nullable side of an outer join";

/// Planning time grows faster than the number of tables.
const MAX_ITEMS: usize = 1000;

pub(super) struct TableItem {
    pub plan: Plan,
    pub item: FromItem,
    pub locator: ColumnId,
}

/// Numbers the rows of each partition in the order that they come.
pub(super) fn numbered(input: Plan, partition: Vec<ColumnId>, output: ColumnId) -> Plan {
    let frame = WindowFrame {
        unit: FrameUnit::Rows,
        start: FrameBound::Unbounded,
        end: FrameBound::CurrentRow,
        exclusion: FrameExclusion::NoOthers,
    };
    let calls = vec![WindowCall {
        output,
        function: WindowFunction::RowNumber,
        arguments: Vec::new(),
        filter: None,
        frame,
    }];
    Plan::new(Op::Window(Box::new(Window { input, partition, order: Vec::new(), calls })))
}

impl Session<'_> {
    /// Joins the tables to `first`, and adds their names to the current query.
    pub(super) fn joined_tables(&mut self, first: Option<Plan>, tables: &[TableRef]) -> Result<Plan> {
        let mut plan = first;
        for table in tables {
            let right = self.table_ref(table)?;
            plan = Some(match plan {
                Some(left) => left.join(JoinKind::Inner, right, Vec::new()),
                None => right,
            });
        }
        Ok(plan.unwrap_or_else(Plan::unit))
    }

    pub(super) fn add_item(&mut self, item: FromItem) -> Result<()> {
        let object = |this: &Self, item: &FromItem| {
            let object = this.bindings[item.columns.first()?.source?.0].object;
            this.binder
                .namespace
                .catalog
                .get(object)
                .filter(|object| item.name.as_deref() == Some(object.name()))
                .map(Object::id)
        };
        let level = &self.levels[self.levels.len() - 1];
        let items = &level.items[level.hidden_from..];
        // Tables of one name from two schemas can stand side by side.
        let clashes = |other: &FromItem| {
            other.name == item.name
                && object(self, other).zip(object(self, &item)).is_none_or(|(a, b)| a == b)
        };
        if let Some(name) = item.name.as_ref().filter(|_| items.iter().any(clashes)) {
            bail!(DUPLICATE_ALIAS, "table name \"{name}\" specified more than once");
        }
        if level.items.len() >= 2 * MAX_ITEMS {
            bail!(STATEMENT_TOO_COMPLEX, "a FROM clause can have at most {MAX_ITEMS} tables");
        }
        self.level().items.push(item);
        Ok(())
    }

    fn table_ref(&mut self, table: &TableRef) -> Result<Plan> {
        let (plan, item, alias) = match table {
            TableRef::Join(join) => return self.join(join),
            TableRef::Table { name, alias } => {
                let (plan, item) =
                    self.named_relation(name, alias.as_ref().map_or(&name.name, |alias| &alias.name.text))?;
                if let Some(alias) = alias {
                    self.mention_alias(name.offset, alias);
                }
                (plan, item, alias)
            }
            TableRef::Subquery { query, lateral, alias } => {
                let bind = |this: &mut Self| this.settled_query(query);
                let relation = if *lateral { bind(self) } else { self.seeing(&mut Vec::new(), bind) }?;
                let lockable = if matches!(query.body, ast::QueryBody::Values(_)) {
                    Lockable::default()
                } else {
                    relation.lockable
                };
                (relation.plan, FromItem { lockable, ..FromItem::of_targets(None, relation.outputs) }, alias)
            }
            TableRef::Json { table, alias } => {
                let (plan, item) = self.json_table(table)?;
                (plan, item, alias)
            }
            TableRef::Function { calls, ordinality, alias } => {
                let (plan, item) = self.function_item(calls, *ordinality, alias.as_ref())?;
                (plan, item, alias)
            }
        };
        self.add_item(item.aliased(alias.as_ref())?)?;
        Ok(plan)
    }

    fn named_relation(&mut self, name: &ast::ObjectName, alias: &str) -> Result<(Plan, FromItem)> {
        if let Some(scan) = self.cte_scan(name, alias)? {
            return Ok(scan);
        }
        if let Some(view) = self.binder.namespace.system_view(name) {
            return self.system_view(view, alias);
        }
        let (object, binding) = self.relation(name, false)?;
        self.need(binding, twill_catalog::Privileges::SELECT, None);
        match (object, binding) {
            (object @ (Object::Table(_) | Object::Child(_)), binding) => {
                let table = self.rows_of(object, name);
                let heirs = self.heirs_named(&table, name, false);
                if !heirs.is_empty() {
                    return Ok(self.family_item(&table, &heirs, binding, alias));
                }
                let TableItem { plan, item, .. } = self.table_item(&table, None, binding, alias);
                Ok((plan, item))
            }
            (Object::View(view), binding) => self.view_item(view, binding, alias),
            (sequence, _) => {
                let id = sequence.id();
                self.fixed_query(&format!("SELECT last_value, 0::int8 AS log_cnt, is_called FROM pg_catalog.pg_get_sequence_data({id})"), alias)
            }
        }
    }

    /// With `heir`, it scans that one's rows under the table's names.
    pub(super) fn table_item(
        &mut self,
        table: &Arc<Table>,
        heir: Option<&Arc<Table>>,
        binding: usize,
        alias: &str,
    ) -> TableItem {
        let scanned = heir.unwrap_or(table);
        let row = self.row_columns(scanned, alias);
        for (id, column) in row.iter().zip(&scanned.columns) {
            self.columns.0[*id].nullable = !column.not_null;
        }
        let (ids, locator) =
            (super::inheritance::as_inherited(table, heir, &row), self.columns.add("locator", Type::Bytea));
        self.note_scan(binding, locator, &ids);
        let mut item = FromItem {
            lockable: Lockable::Rows(vec![(table.clone(), locator)]),
            primary_key: table
                .primary_key()
                .into_iter()
                .flat_map(|key| key.positions())
                .map(|position| ids[position])
                .collect(),
            ..self.row_item(binding, alias, &ids)
        };
        let columns = scanned.live_columns().map(|(position, _)| (row[position], position)).collect();
        let scan = Scan {
            table: scanned.clone(),
            alias: Text::new(alias),
            columns,
            locator: Some(locator),
            access: Access::default(),
            filter: Vec::new(),
        };
        item.hidden.extend(self.table_oid(binding, heir, Some(locator)));
        self.note_origin(binding, alias, ids);
        TableItem { plan: Plan::new(Op::Scan(Box::new(scan))), item, locator }
    }

    /// A new column for each position of a table.
    pub(super) fn row_columns(&mut self, table: &Table, alias: &str) -> Vec<ColumnId> {
        let add = |column: &Column| self.column_like(Text::from_iter([alias, ".", &column.name]), column);
        table.columns.iter().map(add).collect()
    }

    /// A new column with the type, domain and collation of a table's.
    pub(super) fn column_like(&mut self, name: impl Into<Text>, column: &Column) -> ColumnId {
        let id = self.columns.add(name, column.ty);
        self.columns.2.extend(column.domain.map(|domain| (id, domain)));
        // MySQL's default is for its literals, and not for the columns of PostgreSQL's tables.
        if !column.collation.is_default() || self.binder.dialect.is_mysql() {
            self.columns.set_derivation(id, crate::collation::Derivation::Implicit(column.collation));
        }
        id
    }

    /// Names a relation's columns, given by position, as a binding says.
    pub(super) fn row_item(&self, binding: usize, alias: &str, ids: &[ColumnId]) -> FromItem {
        let columns = self.bindings[binding].listed().filter_map(|(position, name)| {
            Some(ScopeColumn {
                name: Text::new(name),
                expr: self.columns.expr(*ids.get(position)?),
                source: Some((binding, position)),
            })
        });
        FromItem { name: Some(Text::new(alias)), columns: columns.collect(), ..FromItem::default() }
    }

    fn view_item(&mut self, view: &View, binding: usize, alias: &str) -> Result<(Plan, FromItem)> {
        let relation = self.in_view(view, |this| {
            let query = twill_syntax::parse_query(&view.query.text, this.binder.dialect)?;
            this.settled_query(&query)
        })?;
        let relation = self.guard_view(binding, relation);
        crate::depth::check_depth(&relation.plan)?;
        let item = FromItem {
            lockable: relation.lockable.clone(),
            ..self.row_item(binding, alias, &relation.ids())
        };
        self.note_origin(binding, alias, relation.ids());
        Ok((relation.plan, item))
    }

    fn join(&mut self, join: &ast::Join) -> Result<Plan> {
        let start = self.level().items.len();
        let outer = self.level().hidden_from;
        self.level().hidden_from = if join.alias.is_some() { start } else { outer };
        let left = self.table_ref(&join.left)?;
        let middle = self.level().items.len() - start;
        let right = self.table_ref(&join.right)?;
        self.level().hidden_from = outer;
        let mut items = self.level().items.split_off(start);
        let keeps_right = matches!(join.kind, ast::JoinKind::Right | ast::JoinKind::Full);
        let keeps_left = matches!(join.kind, ast::JoinKind::Left | ast::JoinKind::Full);
        if keeps_right && !right.free_columns().is_disjoint(&left.available_columns()) {
            return Err(error!(INVALID_COLUMN_REFERENCE, "invalid reference to FROM-clause entry")
                .detail("The combining JOIN type must be INNER or LEFT for a LATERAL reference."));
        }
        let conditions = match &join.condition {
            JoinCondition::Cross => Vec::new(),
            JoinCondition::On(on) => vec![self.seeing(&mut items, |this| this.condition(Clause::On, on))?],
            merging => self.merge_columns(join.kind, merging, &mut items, middle)?,
        };
        for (nullable, side, own) in
            [(keeps_right, &left, 0..middle), (keeps_left, &right, middle..items.len())]
        {
            if nullable {
                side.available_columns().into_iter().for_each(|id| self.columns.0[id].nullable = true);
                items[own.clone()].iter_mut().for_each(|item| item.is_optional = true);
                let has_rows =
                    |item: &&mut FromItem| matches!(&item.lockable, Lockable::Rows(rows) if !rows.is_empty());
                items[own]
                    .iter_mut()
                    .filter(has_rows)
                    .for_each(|item| item.lockable = Lockable::Refused(NULLABLE_SIDE));
            }
        }
        if join.alias.is_some() {
            let joined = FromItem {
                columns: open_columns(&items),
                lockable: Lockable::of(&items),
                is_join: true,
                ..FromItem::default()
            };
            self.add_item(joined.aliased(join.alias.as_ref())?)?;
        } else {
            self.level().items.append(&mut items);
        }
        Ok(match join.kind {
            ast::JoinKind::Inner => left.join(JoinKind::Inner, right, conditions),
            ast::JoinKind::Left => left.join(JoinKind::Left, right, conditions),
            ast::JoinKind::Right => right.join(JoinKind::Left, left, conditions),
            ast::JoinKind::Full => left.join(JoinKind::Full, right, conditions),
        })
    }

    /// USING and NATURAL: adds an item in which each shared column stands once, and returns the equalities.
    fn merge_columns(
        &mut self,
        kind: ast::JoinKind,
        condition: &JoinCondition,
        items: &mut Vec<FromItem>,
        middle: usize,
    ) -> Result<Vec<Expr>> {
        let dialect = self.binder.dialect;
        let (mut left, mut right) = (open_columns(&items[..middle]), open_columns(&items[middle..]));
        let (mut names, alias): (Vec<Text>, _) = match condition {
            JoinCondition::Using { columns, alias } => {
                (columns.iter().map(|name| Text::new(&name.text)).collect(), alias.as_ref())
            }
            _ => (
                left.iter()
                    .map(|column| column.name.clone())
                    .filter(|name| right.iter().any(|other| dialect.is_same_name(&other.name, name)))
                    .collect(),
                None,
            ),
        };
        // MySQL lists the columns as the table that keeps all its rows has them.
        let is_right_first = dialect.is_mysql() && kind == ast::JoinKind::Right;
        if dialect.is_mysql() {
            let first = if is_right_first { &right } else { &left };
            names.sort_by_cached_key(|name| {
                first.iter().position(|own| dialect.is_same_name(&own.name, name))
            });
        }
        let (mut merged, mut equalities) = (Vec::<ScopeColumn>::new(), Vec::new());
        for name in names {
            if merged.iter().any(|column| column.name == name) {
                bail!(DUPLICATE_COLUMN, "column name \"{name}\" appears more than once in USING clause");
            }
            let mut take = |side: &mut Vec<ScopeColumn>, which: &str| match &side
                .extract_if(.., |column| dialect.is_same_name(&column.name, &name))
                .collect::<Vec<_>>()[..]
            {
                [] => bail!(
                    UNDEFINED_COLUMN,
                    "column \"{name}\" specified in USING clause does not exist in {which} table"
                ),
                [column] => {
                    self.record_use(column);
                    Ok(column.expr.clone())
                }
                _ => bail!(
                    AMBIGUOUS_COLUMN,
                    "common column name \"{name}\" appears more than once in {which} table"
                ),
            };
            let (mut left, mut right) = (take(&mut left, "left")?, take(&mut right, "right")?);
            equalities.push(self.compare(CompareOp::Eq, left.clone(), right.clone())?);
            let ty = self.unify(vec![&mut left, &mut right], "JOIN/USING")?;
            let expr = match kind {
                ast::JoinKind::Full => Expr::new(ExprKind::Coalesce(vec![left, right]), ty),
                ast::JoinKind::Right => right,
                _ => left,
            };
            merged.push(ScopeColumn { name, expr, source: None });
        }
        items.iter_mut().for_each(|item| item.qualified_only = true);
        if let Some(alias) = alias {
            if items.iter().any(|item| item.name.as_deref() == Some(&alias.text)) {
                bail!(DUPLICATE_ALIAS, "table name \"{alias}\" specified more than once");
            }
            items.push(FromItem {
                name: Some(Text::new(&alias.text)),
                columns: merged.clone(),
                qualified_only: true,
                is_join: true,
                ..FromItem::default()
            });
        }
        let parts = if is_right_first { [merged, right, left] } else { [merged, left, right] };
        items.push(FromItem { columns: parts.concat(), ..FromItem::default() });
        Ok(equalities)
    }
}

fn open_columns(items: &[FromItem]) -> Vec<ScopeColumn> {
    items.iter().filter(|item| !item.qualified_only).flat_map(|item| item.columns.iter().cloned()).collect()
}
