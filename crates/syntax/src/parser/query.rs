//! SELECT, VALUES and set operations.

use twill_types::{Result, error};

use super::Parser;
use crate::Dialect;
use crate::ast::*;
use crate::lexer::Kind;

/// Whether a word can be a column's alias only after AS.
#[rustfmt::skip]
fn needs_as(word: &str) -> bool {
    matches!(
        word,
        "array" | "as" | "char" | "character" | "create" | "day" | "except" | "fetch" | "filter" | "for"
        | "from" | "grant" | "group" | "having" | "hour" | "intersect" | "into" | "limit" | "minute"
        | "month" | "offset" | "on" | "order" | "over" | "overlaps" | "precision" | "returning" | "second"
        | "to" | "union" | "varying" | "where" | "window" | "with" | "within" | "without" | "year"
    )
}

pub(super) fn bare_query(body: QueryBody, offset: usize) -> Query {
    Query {
        with: None,
        body,
        order_by: Vec::new(),
        limit: None,
        with_ties: false,
        skip: None,
        locks: Vec::new(),
        spelling: None,
        is_cursor: false,
        offset,
    }
}

/// `SELECT columns FROM table`, with a star for no columns.
pub(super) fn select_from(name: ObjectName, columns: Vec<Name>) -> Query {
    let offset = name.offset;
    let item = |offset: usize, kind: ExprKind| SelectItem { expr: Expr { kind, offset }, alias: None };
    let mut items: Vec<_> =
        columns.into_iter().map(|name| item(name.offset, ExprKind::Column(vec![name]))).collect();
    if items.is_empty() {
        items.push(item(offset, ExprKind::Star(Vec::new())));
    }
    let select = Select { items, from: vec![TableRef::Table { name, alias: None }], ..Select::default() };
    bare_query(QueryBody::Select(Box::new(select)), offset)
}

fn only_once(is_repeated: bool, clause: &str, offset: usize) -> Result<()> {
    if is_repeated {
        Err(error!(SYNTAX_ERROR, "multiple {clause} clauses not allowed").at(offset))
    } else {
        Ok(())
    }
}

impl Parser<'_> {
    /// Whether a query starts here, other than with a parenthesis.
    pub(super) fn at_query(&self) -> bool {
        matches!(self.peek(), "select" | "with" | "table")
            || self.at("values (") && !self.dialect.is_mysql()
            || self.at("values row")
    }

    pub fn query(&mut self) -> Result<Query> {
        self.under_with(Self::query_after)
    }

    pub(super) fn query_after(&mut self, with: Option<With>) -> Result<Query> {
        let first = self.query_term()?;
        let mut query = self.query_from(first)?;
        if with.is_some() {
            only_once(query.with.is_some(), "WITH", query.offset)?;
            query.with = with;
        }
        Ok(query)
    }

    /// The rest of a query whose first term has been read.
    pub(super) fn query_from(&mut self, first: Query) -> Result<Query> {
        let mut query = self.intersections(first)?;
        while let Some(op) = self.choose(&[("union", SetOperator::Union), ("except", SetOperator::Except)]) {
            query = self.set_operation(query, op, |parser| {
                let first = parser.query_term()?;
                parser.intersections(first)
            })?;
        }
        // MySQL applies these to the result of a query in parentheses that has its own.
        let is_cut = query.limit.is_some() || (!query.order_by.is_empty() && self.at("order by"));
        if self.dialect.is_mysql() && is_cut && matches!(self.peek(), "order" | "limit") {
            let (offset, all) =
                (query.offset, Expr { kind: ExprKind::Star(Vec::new()), offset: query.offset });
            let from = vec![TableRef::Subquery { query: Box::new(query), lateral: false, alias: None }];
            let select =
                Select { items: vec![SelectItem { expr: all, alias: None }], from, ..Select::default() };
            query = bare_query(QueryBody::Select(Box::new(select)), offset);
            self.deepen()?;
        }
        if self.at("order by") {
            only_once(!query.order_by.is_empty(), "ORDER BY", self.offset())?;
            query.order_by = self.order_by()?;
        }
        self.locks(&mut query.locks)?;
        self.limits(&mut query)?;
        self.locks(&mut query.locks)?;
        Ok(query)
    }

    fn intersections(&mut self, mut query: Query) -> Result<Query> {
        while self.eat("intersect") {
            query = self.set_operation(query, SetOperator::Intersect, Self::query_term)?;
        }
        Ok(query)
    }

    fn set_operation(
        &mut self,
        left: Query,
        op: SetOperator,
        right: fn(&mut Self) -> Result<Query>,
    ) -> Result<Query> {
        let all = self.choose(&[("all", true), ("distinct", false)]).unwrap_or(false);
        let (offset, right) = (left.offset, Box::new(self.nested(right)?));
        self.deepen()?;
        Ok(bare_query(QueryBody::SetOperation { op, all, left: Box::new(left), right }, offset))
    }

    fn query_term(&mut self) -> Result<Query> {
        let offset = self.offset();
        if self.eat("select") {
            Ok(bare_query(QueryBody::Select(self.select()?), offset))
        } else if self.eat("values") {
            Ok(bare_query(QueryBody::Values(self.list(Self::row_of_values)?), offset))
        } else if self.eat("table") {
            let name = self.relation()?;
            self.note_read(&name);
            Ok(select_from(name, Vec::new()))
        } else {
            self.parenthesized(Self::query)
        }
    }

    fn row_of_values(&mut self) -> Result<Vec<Expr>> {
        self.index += usize::from(self.dialect.is_mysql() && self.at("row"));
        self.parenthesized_list(Self::expr)
    }

    fn select(&mut self) -> Result<Box<Select>> {
        let (accepts_into, mut select) = (std::mem::take(&mut self.accepts_into), Box::<Select>::default());
        match self.dialect {
            Dialect::Postgres => self.select_to_groups(&mut select, accepts_into),
            Dialect::Mysql(_) => self.mysql_select(&mut select, accepts_into),
        }?;
        select.having = self.after("having", Self::expr)?;
        select.windows = self.list_after("window", |parser| {
            let name = parser.name()?;
            parser.expect("as")?;
            Ok((name, parser.window()?))
        })?;
        Ok(select)
    }

    fn select_to_groups(&mut self, select: &mut Select, accepts_into: bool) -> Result<()> {
        if self.eat("distinct") {
            select.distinct =
                Some(self.after("on", |parser| parser.parenthesized_list(Self::expr))?.unwrap_or_default());
        } else {
            self.eat("all");
        }
        let next = self.peek();
        let ends_list = matches!(next, "" | ";" | ")")
            || (needs_as(next) && next != "array" && !self.is_name() && next != "as");
        if !ends_list || select.distinct.is_some() {
            select.items = self.list(Self::select_item)?;
        }
        if accepts_into && self.eat("into") {
            let (is_unlogged, temporary) = (self.at("unlogged"), self.persistence());
            self.eat("table");
            self.into = Some((self.object_name()?, temporary, is_unlogged));
        }
        select.from = self.list_after("from", Self::table_ref)?;
        select.filter = self.after("where", Self::expr)?;
        if self.eat("group") {
            self.expect("by")?;
            select.group_distinct = self.choose(&[("distinct", true), ("all", false)]).unwrap_or(false);
            select.group_by = self.list(Self::group_item)?;
        }
        Ok(())
    }

    pub(super) fn select_item(&mut self) -> Result<SelectItem> {
        let offset = self.offset();
        if self.eat("*") {
            return Ok(SelectItem { expr: Expr { kind: ExprKind::Star(Vec::new()), offset }, alias: None });
        }
        let expr = self.expr()?;
        let has_alias = self.eat("as") || (self.is_label() && !needs_as(self.peek()));
        Ok(SelectItem { expr, alias: has_alias.then(|| self.label()).transpose()? })
    }

    fn group_item(&mut self) -> Result<GroupItem> {
        if self.eat("( )") {
            return Ok(GroupItem::Set(Vec::new()));
        }
        if self.eat("grouping sets") {
            return self
                .nested(|parser| parser.parenthesized_list(Self::group_item))
                .map(GroupItem::GroupingSets);
        }
        let shape = match (self.peek(), self.peek_at(1)) {
            ("rollup", "(") => GroupItem::Rollup,
            ("cube", "(") => GroupItem::Cube,
            _ => return self.group_set().map(GroupItem::Set),
        };
        self.advance();
        self.parenthesized_list(Self::group_set).map(shape)
    }

    fn group_set(&mut self) -> Result<Vec<Expr>> {
        let is_explicit_row = self.at("row");
        Ok(match self.expr()? {
            Expr { kind: ExprKind::Row(fields), .. } if !is_explicit_row => fields,
            expr => vec![expr],
        })
    }

    pub(super) fn order_by(&mut self) -> Result<Vec<OrderItem>> {
        self.list_after("order by", |parser| {
            let expr = parser.expr()?;
            let (descending, nulls_first) = parser.direction()?;
            Ok(OrderItem { expr, descending, nulls_first })
        })
    }

    /// Whether the order descends, and whether NULLs come first.
    pub(super) fn direction(&mut self) -> Result<(bool, bool)> {
        let descending = self
            .choose(&[("asc", false), ("desc", true), ("using <", false), ("using >", true)])
            .unwrap_or(false);
        if self.dialect.is_mysql() {
            return Ok((descending, !descending));
        }
        self.refuse(&["using"])?;
        Ok((descending, self.choose(&[("nulls first", true), ("nulls last", false)]).unwrap_or(descending)))
    }

    fn limits(&mut self, query: &mut Query) -> Result<()> {
        if self.dialect.is_mysql() {
            if let Some((count, skip)) = self.mysql_limit()? {
                (query.limit, query.skip) = (Some(count), skip);
            }
            return Ok(());
        }
        loop {
            let offset = self.offset();
            if self.eat("offset") {
                only_once(query.skip.is_some(), "OFFSET", offset)?;
                query.skip = Some(self.expr()?);
                let _ = self.eat("row") || self.eat("rows");
            } else if self.eat("limit") {
                only_once(query.limit.is_some(), "LIMIT", offset)?;
                query.limit =
                    Some(if self.eat("all") { Expr { kind: ExprKind::Null, offset } } else { self.expr()? });
            } else if self.eat("fetch") {
                only_once(query.limit.is_some(), "LIMIT", offset)?;
                self.fetch(query, offset)?;
            } else {
                return Ok(());
            }
        }
    }

    fn fetch(&mut self, query: &mut Query, offset: usize) -> Result<()> {
        self.expect_one(&[("first", ()), ("next", ())])?;
        let has_count = self.kind() != Kind::Word || !matches!(self.peek(), "row" | "rows");
        query.limit =
            Some(if has_count { self.expr()? } else { Expr { kind: ExprKind::Number("1".into()), offset } });
        self.expect_one(&[("row", ()), ("rows", ())])?;
        query.with_ties = self.expect_one(&[("only", false), ("with ties", true)])?;
        if query.with_ties && query.order_by.is_empty() {
            return Err(
                error!(SYNTAX_ERROR, "WITH TIES cannot be specified without ORDER BY clause").at(offset)
            );
        }
        Ok(())
    }

    fn locks(&mut self, locks: &mut Vec<Locking>) -> Result<()> {
        if self.dialect.is_mysql() && self.eat("lock in share mode") {
            locks.push(Locking { strength: LockStrength::Share, of: Vec::new(), wait: LockWait::Wait });
        }
        while !self.eat("for read only") && self.eat("for") {
            let strength = self.expect_one(&[
                ("update", LockStrength::Update),
                ("no key update", LockStrength::NoKeyUpdate),
                ("share", LockStrength::Share),
                ("key share", LockStrength::KeyShare),
            ])?;
            let of = self.list_after("of", Self::name)?;
            let wait = self.choose(&[("nowait", LockWait::NoWait), ("skip locked", LockWait::SkipLocked)]);
            locks.push(Locking { strength, of, wait: wait.unwrap_or(LockWait::Wait) });
        }
        Ok(())
    }
}
