//! What MySQL adds to a query's clauses.

use twill_types::Result;

use crate::ast::*;
use crate::lexer::Kind;
use crate::parser::Parser;

/// They steer MySQL's optimizer, and change no answer.
const SELECT_HINTS: [&str; 6] = [
    "high_priority",
    "straight_join",
    "sql_small_result",
    "sql_big_result",
    "sql_buffer_result",
    "sql_no_cache",
];
const MAX_COLUMN_NAME_CHARACTERS: usize = 256;

const JOINS: [(&str, JoinKind); 8] = [
    ("join", JoinKind::Inner),
    ("inner join", JoinKind::Inner),
    ("cross join", JoinKind::Inner),
    ("straight_join", JoinKind::Inner),
    ("left join", JoinKind::Left),
    ("left outer join", JoinKind::Left),
    ("right join", JoinKind::Right),
    ("right outer join", JoinKind::Right),
];

impl Parser<'_> {
    /// From after SELECT up to GROUP BY's end.
    pub(in crate::parser) fn mysql_select(&mut self, select: &mut Select, accepts_into: bool) -> Result<()> {
        loop {
            self.refuse(&["sql_calc_found_rows"])?;
            match self.choose(&[("distinct", true), ("distinctrow", true), ("all", false)]) {
                Some(is_distinct) => select.distinct = is_distinct.then(Vec::new),
                None if SELECT_HINTS.iter().any(|hint| self.eat(hint)) => {}
                None => break,
            }
        }
        select.items = self.list(Self::mysql_select_item)?;
        if accepts_into {
            self.variables_to_fill()?;
        }
        if !self.eat("from dual") {
            select.from = self.list_after("from", Self::table_ref)?;
        }
        select.filter = self.after("where", Self::expr)?;
        let is_rollup = self.eat("group by rollup (");
        let keys = if is_rollup { self.list(Self::expr) } else { self.list_after("group by", Self::expr) }?;
        let sets = keys.into_iter().map(|key| vec![key]);
        select.group_by = match self.eat(if is_rollup { ")" } else { "with rollup" }) {
            true => vec![GroupItem::Rollup(sets.collect())],
            false if is_rollup => return Err(self.unexpected()),
            false => sets.map(GroupItem::Set).collect(),
        };
        Ok(())
    }

    /// An expression with no alias is named by its text.
    fn mysql_select_item(&mut self) -> Result<SelectItem> {
        let offset = self.offset();
        if self.eat("*") {
            return Ok(SelectItem { expr: Expr { kind: ExprKind::Star(Vec::new()), offset }, alias: None });
        }
        let (Sourced { node: expr, text }, offset) = (self.sourced(Self::expr)?, self.offset());
        let text = match &expr.kind {
            _ if self.eat("as") || self.is_name() || self.kind() == Kind::String => {
                if self.kind() == Kind::String { self.string()? } else { self.name()?.text }
            }
            ExprKind::Star(_) => return Ok(SelectItem { expr, alias: None }),
            ExprKind::Column(names) => names[names.len() - 1].text.clone(),
            ExprKind::String(own) => own.trim_start().to_owned(),
            ExprKind::Null => "NULL".to_owned(),
            _ => text,
        };
        Ok(SelectItem {
            expr,
            alias: Some(Name { text: text.chars().take(MAX_COLUMN_NAME_CHARACTERS).collect(), offset }),
        })
    }

    /// An inner join needs no condition.
    pub(in crate::parser) fn mysql_join(&mut self) -> Result<Option<(JoinKind, TableRef, JoinCondition)>> {
        if self.eat("natural") {
            return Ok(Some((self.expect_one(&JOINS)?, self.table_primary()?, JoinCondition::Natural)));
        }
        let Some(kind) = self.choose(&JOINS) else { return Ok(None) };
        let mut right = self.table_primary()?;
        // An outer join that awaits its condition takes in the joins before that.
        while kind != JoinKind::Inner
            && let Some((kind, inner, condition)) = self.nested(Self::mysql_join)?
        {
            right =
                TableRef::Join(Box::new(Join { kind, left: right, right: inner, condition, alias: None }));
            self.deepen()?;
        }
        let condition = if self.eat("using") {
            JoinCondition::Using { columns: self.names()?, alias: None }
        } else if kind == JoinKind::Inner && (!self.at("on") || self.at("on duplicate")) {
            JoinCondition::Cross
        } else {
            self.expect("on")?;
            JoinCondition::On(self.expr()?)
        };
        Ok(Some((kind, right, condition)))
    }

    /// `(a, b)` joins them with no condition.
    pub(in crate::parser) fn listed_tables(&mut self) -> Result<TableRef> {
        let mut left = self.table_ref()?;
        while let Some(right) = self.after(",", Self::table_ref)? {
            let (kind, condition) = (JoinKind::Inner, JoinCondition::Cross);
            left = TableRef::Join(Box::new(Join { kind, left, right, condition, alias: None }));
            self.deepen()?;
        }
        Ok(left)
    }

    /// The optimizer chooses by cost all the same.
    pub(in crate::parser) fn index_hints(&mut self) -> Result<()> {
        while matches!((self.peek(), self.peek_at(1)), ("use" | "force" | "ignore", "index" | "key")) {
            self.index += 2;
            self.choose(&[("for join", ()), ("for order by", ()), ("for group by", ())]);
            if !self.eat("( )") {
                self.parenthesized_list(Self::label)?;
            }
            self.index += usize::from(self.at(",") && matches!(self.peek_at(1), "use" | "force" | "ignore"));
        }
        Ok(())
    }

    /// The count, and how many rows to skip.
    pub(in crate::parser) fn mysql_limit(&mut self) -> Result<Option<(Expr, Option<Expr>)>> {
        let number = |parser: &mut Self| match parser.kind() {
            // The largest unsigned number is how MySQL's users ask for all the rest.
            Kind::Integer if parser.peek().parse::<i64>().is_err() => {
                let offset = parser.mysql_primary()?.offset + 1;
                Ok(Expr { kind: ExprKind::Number(i64::MAX.to_string()), offset })
            }
            Kind::Integer | Kind::Param => parser.mysql_primary(),
            _ => Err(parser.unexpected()),
        };
        let Some(first) = self.after("limit", number)? else { return Ok(None) };
        Ok(Some(match self.after(",", number)? {
            Some(count) => (count, Some(first)),
            None => (first, self.after("offset", number)?),
        }))
    }
}
