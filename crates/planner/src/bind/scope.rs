//! The names that an expression can see.

use std::sync::Arc;

use twill_catalog::Table;
use twill_plan::{AggregateCall, ColumnId, Expr};
use twill_syntax::ast::{self, Name};
use twill_types::{Error, Result, Text, error};

use super::respell::MentionKind;
use super::window::PendingWindowCall;
use super::{Session, Target};

/// They tell where PostgreSQL stores a row's version, and who wrote it.
const SYSTEM_COLUMNS: [&str; 5] = ["ctid", "xmin", "xmax", "cmin", "cmax"];

/// One query among those that enclose an expression.
#[derive(Default)]
pub(super) struct Level {
    pub items: Vec<FromItem>,
    /// Where the aliased join at hand starts. Its tables' names are hidden, so they clash only with each other.
    pub hidden_from: usize,
    pub clause: Clause,
    /// How often its columns and aggregates have been used, which tells whose an aggregate is.
    pub column_uses: usize,
    pub aggregate_uses: usize,
    /// Where each column was first named outside WHERE and FROM, for errors about grouping.
    pub mentions: Vec<(ColumnId, usize)>,
    pub aggregates: Vec<AggregateCall>,
    /// Each GROUPING call's result and arguments.
    pub groupings: Vec<(ColumnId, Vec<Expr>)>,
    pub named_windows: Vec<(Name, ast::WindowSpec)>,
    pub window_calls: Vec<PendingWindowCall>,
    /// The functions in the select list that return sets, and how often they have been used.
    pub set_calls: Vec<super::set_function::SetCall>,
    pub set_uses: usize,
    pub twins: super::twins::Twins,
    /// In MySQL, the outputs that an expression may name, and whether they come before the tables' columns.
    pub aliases: Vec<Target>,
    pub prefers_aliases: bool,
    /// The columns under MySQL's ANY_VALUE.
    pub loose_columns: Vec<ColumnId>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Clause {
    #[default]
    From,
    On,
    Where,
    GroupBy,
    Having,
    Select,
    Window,
    Filter,
    Limit,
    Offset,
    Values,
    Set,
    Returning,
    Check,
    Default,
    PartitionKey,
    RowExpression,
}

impl Clause {
    pub fn name(self) -> &'static str {
        match self {
            Self::From => "functions in FROM",
            Self::On => "JOIN conditions",
            Self::Where => "WHERE",
            Self::GroupBy => "GROUP BY",
            Self::Having => "HAVING",
            Self::Select => "SELECT",
            Self::Window => "window definitions",
            Self::Filter => "FILTER",
            Self::Limit => "LIMIT",
            Self::Offset => "OFFSET",
            Self::Values => "VALUES",
            Self::Set => "UPDATE",
            Self::Returning => "RETURNING",
            Self::Check => "check constraints",
            Self::Default => "DEFAULT expressions",
            Self::PartitionKey => "partition key expressions",
            Self::RowExpression => "index and generation expressions",
        }
    }

    /// Elsewhere a literal may be matched against another, as `GROUP BY a + 1` is, or steer the plan.
    pub fn lifts_literals(self) -> bool {
        matches!(self, Self::On | Self::Where | Self::Offset | Self::Values | Self::Set | Self::Returning)
    }
}

#[derive(Clone, Default)]
pub(super) struct FromItem {
    pub name: Option<Text>,
    pub columns: Vec<ScopeColumn>,
    /// Those that `*` leaves out.
    pub hidden: Vec<ScopeColumn>,
    /// Its columns need its name, as another item (a join's) stands for them.
    pub qualified_only: bool,
    pub lockable: Lockable,
    /// It is a function with one result, which its name stands for.
    pub is_scalar: bool,
    pub is_join: bool,
    /// An outer join may find no row of it.
    pub is_optional: bool,
    /// For a table itself, each primary key column's id. They determine the other columns.
    pub primary_key: Vec<ColumnId>,
}

#[derive(Clone)]
pub(super) struct ScopeColumn {
    pub name: Text,
    pub expr: Expr,
    /// A place in the bindings and a position in that relation, to record its use.
    pub source: Option<(usize, usize)>,
}

/// What FOR UPDATE would lock in a relation.
#[derive(Clone)]
pub(super) enum Lockable {
    Rows(Vec<(Arc<Table>, ColumnId)>),
    /// Its rows are not stored rows, because of this clause.
    Refused(&'static str),
}

impl Default for Lockable {
    fn default() -> Self {
        Self::Rows(Vec::new())
    }
}

impl Lockable {
    pub fn of<'a>(items: impl IntoIterator<Item = &'a FromItem>) -> Self {
        let mut all = Vec::new();
        for item in items {
            match &item.lockable {
                Self::Rows(rows) => all.extend(rows.iter().cloned()),
                refused => return refused.clone(),
            }
        }
        Self::Rows(all)
    }
}

impl FromItem {
    pub fn of_targets(name: Option<&str>, targets: Vec<Target>) -> Self {
        let columns =
            targets.into_iter().map(|Target { name, expr }| ScopeColumn { name, expr, source: None });
        Self { name: name.map(Text::new), columns: columns.collect(), ..Self::default() }
    }

    pub fn aliased(mut self, alias: Option<&ast::Alias>) -> Result<Self> {
        let Some(alias) = alias else { return Ok(self) };
        let (have, given) = (self.columns.len(), alias.columns.len());
        if given > have {
            let name = &alias.name;
            return Err(error!(
                INVALID_COLUMN_REFERENCE,
                "table \"{name}\" has {have} columns available but {given} columns specified"
            ));
        }
        self.name = Some(Text::new(&alias.name.text));
        self.columns
            .iter_mut()
            .zip(&alias.columns)
            .for_each(|(column, name)| column.name = Text::new(&name.text));
        Ok(self)
    }
}

impl Session<'_> {
    pub(super) fn level(&mut self) -> &mut Level {
        self.levels.last_mut().expect("expressions are bound inside a query")
    }

    pub(super) fn in_level<T>(
        &mut self,
        items: Vec<FromItem>,
        work: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        self.levels.push(Level { items, ..Level::default() });
        let result = work(self);
        self.levels.pop();
        result
    }

    pub(super) fn in_clause<T>(
        &mut self,
        clause: Clause,
        work: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let outer = std::mem::replace(&mut self.level().clause, clause);
        let result = work(self);
        self.level().clause = outer;
        result
    }

    /// Runs `work` with these FROM items in place of the current query's, and hands them back.
    pub(super) fn seeing<T>(
        &mut self,
        items: &mut Vec<FromItem>,
        work: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        std::mem::swap(&mut self.level().items, items);
        let result = work(self);
        std::mem::swap(&mut self.level().items, items);
        result
    }

    pub(super) fn column(&mut self, names: &[Name]) -> Result<Expr> {
        let (name, qualifier) = names.split_last().expect("a column has a name");
        let (offset, dialect) = (names[0].offset, self.binder.dialect);
        let candidates = |level: &Level, item: Option<usize>| -> Vec<ScopeColumn> {
            let is_open =
                |(place, from): &(usize, &FromItem)| item.map_or(!from.qualified_only, |item| item == *place);
            let columns = level
                .items
                .iter()
                .enumerate()
                .filter(is_open)
                .flat_map(|(_, from)| from.columns.iter().chain(&from.hidden));
            columns.filter(|column| dialect.is_same_name(&column.name, &name.text)).cloned().collect()
        };
        let found = if qualifier.is_empty() {
            let levels = self.levels.iter().enumerate().rev();
            levels.map(|(depth, level)| (depth, candidates(level, None))).find(|(_, found)| !found.is_empty())
        } else {
            let (depth, item) = self.item(qualifier).map_err(|error| error.number(1054))?;
            Some((depth, candidates(&self.levels[depth], Some(item))))
        };
        if dialect.is_mysql() && qualifier.is_empty() {
            // An output settles which of several columns is meant.
            let depth = found
                .as_ref()
                .map(|(depth, found)| if found.len() > 1 { depth.checked_sub(1) } else { Some(*depth) });
            if let Some(output) = self.alias(name, depth.flatten())? {
                return Ok(output);
            }
        }
        match found.as_ref().map(|(depth, found)| (*depth, found.as_slice())) {
            Some((depth, [column])) => {
                if let Some((binding, position)) = column.source.filter(|_| depth == 0) {
                    let is_in_subquery = self.levels.len() > 1;
                    self.mention(offset, binding, MentionKind::Column { position, is_in_subquery });
                }
                Ok(self.use_column(depth, column, offset))
            }
            Some((_, [_, _, ..])) => {
                Err(error!(AMBIGUOUS_COLUMN, "column reference \"{name}\" is ambiguous").at(offset))
            }
            _ if SYSTEM_COLUMNS.contains(&name.text.as_str()) && self.sees_table() => {
                Err(Error::unsupported(format_args!("the system column {name}")).at(offset))
            }
            Some(_) => Err(error!(
                UNDEFINED_COLUMN,
                "column {}.{name} does not exist",
                qualifier[qualifier.len() - 1]
            )
            .at(offset)),
            None if !dialect.is_mysql() && self.item(names).is_ok() => self.whole_row(names, offset),
            None => Err(error!(UNDEFINED_COLUMN, "column \"{name}\" does not exist").at(offset)),
        }
    }

    fn sees_table(&self) -> bool {
        let columns =
            self.levels.iter().flat_map(|level| &level.items).filter_map(|item| item.columns.first());
        let mut objects = columns.filter_map(|column| {
            self.binder.namespace.catalog.get(self.bindings.get(column.source?.0)?.object)
        });
        objects.any(|object| object.kind() == "table")
    }

    pub(super) fn has_own_column(&mut self, name: &str) -> bool {
        let dialect = self.binder.dialect;
        let open = self.level().items.iter().filter(|item| !item.qualified_only);
        open.flat_map(|item| &item.columns).any(|column| dialect.is_same_name(&column.name, name))
    }

    pub(super) fn use_column(&mut self, depth: usize, column: &ScopeColumn, offset: usize) -> Expr {
        let level = &mut self.levels[depth];
        level.column_uses += 1;
        if matches!(level.clause, Clause::Select | Clause::Having) {
            level.mentions.extend(column.expr.as_column().map(|id| (id, offset)));
        }
        self.record_use(column);
        let mut expr = column.expr.clone();
        self.complete_table_oid(&mut expr);
        expr
    }

    pub(super) fn record_use(&mut self, column: &ScopeColumn) {
        if let Some((binding, position)) = column.source {
            self.note_read(binding, position);
        }
        if let Some((binding, position)) = column.source
            && !self.bindings[binding].used.contains(&position)
        {
            self.bindings[binding].used.push(position);
        }
    }

    /// The level and place of the FROM item that `[schema.]table` names.
    pub(super) fn item(&self, qualifier: &[Name]) -> Result<(usize, usize)> {
        let (name, schema) = qualifier.split_last().expect("a qualifier has a name");
        let schema = schema.last().map(|schema| match self.binder.dialect.is_mysql() {
            true => self.mysql_schema(&schema.text),
            false => self.binder.namespace.schema(&schema.text),
        });
        let in_schema = |item: &FromItem| {
            let binding = item
                .columns
                .first()
                .and_then(|column| column.source)
                .map(|(binding, _)| &self.bindings[binding]);
            let object = binding.and_then(|binding| self.binder.namespace.catalog.get(binding.object));
            schema.is_none_or(|schema| {
                self.stored_depth > 0 || object.is_none_or(|object| Some(object.parent()) == schema)
            })
        };
        for (depth, level) in self.levels.iter().enumerate().rev() {
            let mut places = (0..level.items.len()).filter(|place| {
                level.items[*place].name.as_deref() == Some(&name.text) && in_schema(&level.items[*place])
            });
            match (places.next(), places.next()) {
                (Some(place), None) => return Ok((depth, place)),
                (Some(_), Some(_)) => {
                    return Err(
                        error!(AMBIGUOUS_ALIAS, "table reference \"{name}\" is ambiguous").at(name.offset)
                    );
                }
                _ => {}
            }
        }
        if matches!(name.text.as_str(), "old" | "new")
            && self.levels.iter().any(|level| level.clause == Clause::Returning)
        {
            return Err(Error::unsupported("OLD or NEW here").at(name.offset));
        }
        Err(error!(UNDEFINED_TABLE, "missing FROM-clause entry for table \"{name}\"").at(qualifier[0].offset))
    }

    pub(super) fn star(&mut self, qualifier: &[Name], offset: usize) -> Result<Vec<Target>> {
        let (depth, columns) = if qualifier.is_empty() {
            if self.level().items.is_empty() {
                return Err(error!(SYNTAX_ERROR, "SELECT * with no tables specified is not valid")
                    .number(1096)
                    .at(offset));
            }
            let open = self.level().items.iter().filter(|item| !item.qualified_only);
            let columns = open.flat_map(|item| item.columns.clone()).collect();
            (self.levels.len() - 1, columns)
        } else {
            let (depth, item) = self.item(qualifier).map_err(|error| error.number(1051))?;
            (depth, self.levels[depth].items[item].columns.clone())
        };
        let target = |column: &ScopeColumn| Target {
            name: column.name.clone(),
            expr: self.use_column(depth, column, offset),
        };
        Ok(columns.iter().map(target).collect())
    }
}
