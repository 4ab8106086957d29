//! The FROM clause: tables, subqueries, functions and joins.

use twill_types::Result;

use super::Parser;
use crate::ast::{Alias, Call, ExprKind, FromCall, Join, JoinCondition, JoinKind, Name, TableRef, TypeName};

const JOINS: [(&str, JoinKind); 8] = [
    ("join", JoinKind::Inner),
    ("inner join", JoinKind::Inner),
    ("left join", JoinKind::Left),
    ("left outer join", JoinKind::Left),
    ("right join", JoinKind::Right),
    ("right outer join", JoinKind::Right),
    ("full join", JoinKind::Full),
    ("full outer join", JoinKind::Full),
];

impl Parser<'_> {
    pub(super) fn table_ref(&mut self) -> Result<TableRef> {
        self.nested(|parser| {
            let mut left = parser.table_primary()?;
            while let Some((kind, right, condition)) = parser.join()? {
                left = TableRef::Join(Box::new(Join { kind, left, right, condition, alias: None }));
                parser.deepen()?;
            }
            Ok(left)
        })
    }

    /// A join that awaits its condition takes in any joins before it: `a JOIN b JOIN c ON x ON y`.
    fn join(&mut self) -> Result<Option<(JoinKind, TableRef, JoinCondition)>> {
        if self.dialect.is_mysql() {
            return self.mysql_join();
        }
        if self.eat("cross") {
            self.expect("join")?;
            return Ok(Some((JoinKind::Inner, self.table_primary()?, JoinCondition::Cross)));
        }
        if self.eat("natural") {
            return Ok(Some((self.expect_one(&JOINS)?, self.table_primary()?, JoinCondition::Natural)));
        }
        let Some(kind) = self.choose(&JOINS) else { return Ok(None) };
        let right = self.table_ref()?;
        let condition = if self.eat("using") {
            JoinCondition::Using { columns: self.names()?, alias: self.after("as", Self::name)? }
        } else {
            self.expect("on")?;
            JoinCondition::On(self.expr()?)
        };
        Ok(Some((kind, right, condition)))
    }

    pub(super) fn table_primary(&mut self) -> Result<TableRef> {
        let lateral = self.eat("lateral");
        if self.eat("rows from") {
            let calls = self.parenthesized_list(|parser| {
                let call = parser.table_call()?;
                Ok(FromCall {
                    call,
                    columns: parser.after("as", Self::column_definitions)?.unwrap_or_default(),
                })
            })?;
            return Ok(TableRef::Function {
                calls,
                ordinality: self.eat("with ordinality"),
                alias: self.alias()?,
            });
        }
        if self.at("(") {
            let mut inner = self.parenthesized(|parser| parser.inside_parentheses(lateral))?;
            let outer_alias = self.alias()?;
            match &mut inner {
                TableRef::Subquery { alias, .. } if outer_alias.is_some() => *alias = outer_alias,
                TableRef::Join(join) => join.alias = outer_alias,
                _ => {}
            }
            return Ok(inner);
        }
        if self.at("json_table (") {
            self.advance();
            return Ok(TableRef::Json {
                table: Box::new(self.parenthesized(Self::json_table)?),
                alias: self.alias()?,
            });
        }
        let start = self.index;
        if !lateral && (self.is_name() || self.at("only")) {
            let name = self.relation()?;
            if !self.at("(") {
                self.refuse(&["partition ("])?;
                let alias = self.alias()?;
                if self.dialect.is_mysql() {
                    self.index_hints()?;
                }
                self.refuse(&["tablesample"])?;
                self.note_read(&name);
                return Ok(TableRef::Table { name, alias });
            }
            self.index = start;
        }
        self.table_function()
    }

    /// A query or a join. As in expressions, a query may continue from one in parentheses.
    fn inside_parentheses(&mut self, lateral: bool) -> Result<TableRef> {
        let tables = if self.dialect.is_mysql() { Self::listed_tables } else { Self::table_ref };
        let query = match if self.at_query() { None } else { Some(tables(self)?) } {
            None => self.query()?,
            Some(TableRef::Subquery { query, lateral: false, alias: None }) => self.query_from(*query)?,
            Some(TableRef::Join(join)) if join.alias.is_none() && !lateral => {
                return Ok(TableRef::Join(join));
            }
            Some(table) if self.dialect.is_mysql() => return Ok(table),
            Some(_) => return Err(self.unexpected()),
        };
        Ok(TableRef::Subquery { query: Box::new(query), lateral, alias: None })
    }

    fn table_function(&mut self) -> Result<TableRef> {
        let (call, ordinality) = (self.table_call()?, self.eat("with ordinality"));
        let (alias, columns) = if self.at_column_definitions() {
            self.eat("as");
            let name = self.is_name().then(|| self.name()).transpose()?;
            (name.map(|name| Alias { name, columns: Vec::new() }), self.column_definitions()?)
        } else {
            (self.alias()?, Vec::new())
        };
        Ok(TableRef::Function { calls: vec![FromCall { call, columns }], ordinality, alias })
    }

    pub(super) fn column_definitions(&mut self) -> Result<Vec<(Name, TypeName)>> {
        self.parenthesized_list(|parser| Ok((parser.name()?, parser.type_name()?)))
    }

    fn table_call(&mut self) -> Result<Box<Call>> {
        let start = self.index;
        match self.primary()?.kind {
            ExprKind::Call(call) => Ok(call),
            _ => {
                self.index = start;
                Err(if self.at("cast") { self.unsupported("CAST in FROM") } else { self.unexpected() })
            }
        }
    }

    /// `AS (a int)` or `[AS] alias (a int)`
    fn at_column_definitions(&self) -> bool {
        let open = usize::from(self.at("as")) + usize::from(!self.at("as ("));
        let has_alias = self.at("as") || self.is_name();
        has_alias && self.peek_at(open) == "(" && !matches!(self.peek_at(open + 2), "," | ")")
    }

    fn alias(&mut self) -> Result<Option<Alias>> {
        if !self.eat("as") && !self.is_name() {
            return Ok(None);
        }
        Ok(Some(Alias { name: self.name()?, columns: self.optional_names()? }))
    }
}
