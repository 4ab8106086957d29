//! MySQL's INSERT, REPLACE, UPDATE and DELETE.

use twill_types::{Result, error};

use crate::ast::*;
use crate::parser::Parser;
use crate::parser::query::bare_query;

/// They decide only who waits for a table lock of MyISAM's.
const PRIORITIES: [&str; 4] = ["low_priority", "high_priority", "delayed", "quick"];

impl Parser<'_> {
    pub(in crate::parser) fn mysql_write(&mut self, with: Option<With>) -> Result<RowStatement> {
        let verb = self.peek();
        self.advance();
        while PRIORITIES.iter().any(|word| self.eat(word)) {}
        let ignores = verb != "replace" && self.eat("ignore");
        Ok(match verb {
            "insert" | "replace" => RowStatement::Insert(Box::new(self.mysql_insert(with, verb, ignores)?)),
            _ if ignores => return Err(self.unsupported(format_args!("{} IGNORE", verb.to_uppercase()))),
            "update" => RowStatement::Update(Box::new(self.mysql_update(with)?)),
            _ => RowStatement::Delete(Box::new(self.mysql_delete(with)?)),
        })
    }

    fn mysql_insert(&mut self, with: Option<With>, verb: &str, ignores: bool) -> Result<Insert> {
        self.eat("into");
        let table = self.object_name()?;
        self.refuse(&["partition"])?;
        let has_columns = self.at("(") && !matches!(self.peek_at(1), "select" | "with" | "table" | "(");
        let mut columns =
            if has_columns { self.row_of(|parser| Ok(parser.owned_column()?.1))? } else { Vec::new() };
        let source = if !has_columns && self.eat("set") {
            let row;
            (columns, row) =
                self.list(Self::mysql_assignment)?.into_iter().map(|(_, name, value)| (name, value)).unzip();
            bare_query(QueryBody::Values(vec![row]), table.offset)
        } else if self.eat("values") || self.eat("value") {
            let rows = self.list(|parser| {
                parser.eat("row");
                parser.row_of(Self::written_value)
            })?;
            bare_query(QueryBody::Values(rows), table.offset)
        } else {
            self.query()?
        };
        let (offset, mut alias) = (self.offset(), self.after("as", Self::name)?);
        if self.at("(") {
            return Err(self.unsupported("column aliases for an inserted row"));
        }
        let action = if verb == "replace" {
            Some(ConflictAction::Replace)
        } else if self.eat("on duplicate key update") {
            self.proposed =
                Some(alias.get_or_insert_with(|| Name { text: "new row".into(), offset }).clone());
            let assignments = self.list(Self::mysql_assignment)?.into_iter();
            self.proposed = None;
            let assignments = assignments.map(|(_, name, value)| Assignment::Column(name, value)).collect();
            Some(ConflictAction::Update { assignments, filter: None })
        } else {
            ignores.then_some(ConflictAction::Nothing)
        };
        Ok(Insert {
            with,
            table,
            alias: None,
            columns,
            parts: Vec::new(),
            overriding: None,
            source: Some(source),
            on_conflict: action.map(|action| OnConflict { target: None, action, alias, offset }),
            returning: Returning::default(),
        })
    }

    /// It may be empty.
    fn row_of<T>(&mut self, item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        if self.eat("( )") { Ok(Vec::new()) } else { self.parenthesized_list(item) }
    }

    fn written_value(&mut self) -> Result<Expr> {
        let offset = self.offset();
        if !self.at("default (") && self.eat("default") {
            Ok(Expr { kind: ExprKind::Default, offset })
        } else {
            self.expr()
        }
    }

    /// A column, after its table if that is named.
    pub(super) fn owned_column(&mut self) -> Result<(Option<Name>, Name)> {
        let first = self.name()?;
        let mut parts = self.dotted_from(first)?;
        let column = parts.pop().expect("it has its first part");
        Ok((parts.pop(), column))
    }

    fn mysql_assignment(&mut self) -> Result<(Option<Name>, Name, Expr)> {
        let (owner, column) = self.owned_column()?;
        self.expect_one(&[("=", ()), (":=", ())])?;
        Ok((owner, column, self.written_value()?))
    }

    fn mysql_update(&mut self, with: Option<With>) -> Result<Update> {
        let mut from = self.list(Self::table_ref)?;
        self.expect("set")?;
        let assignments = self.list(Self::mysql_assignment)?.into_iter();
        let (owners, assignments) =
            assignments.map(|(owner, name, value)| (owner, Assignment::Column(name, value))).unzip();
        let filter = RowFilter::Condition(self.after("where", Self::expr)?);
        let (table, alias) = self.lone_table(&mut from);
        let choice = self.row_choice(!from.is_empty(), owners)?;
        Ok(Update { with, table, alias, assignments, from, filter, choice, returning: Returning::default() })
    }

    fn mysql_delete(&mut self, with: Option<With>) -> Result<Delete> {
        let has_from = self.eat("from");
        let (table, mut owners, mut using, mut alias) = (self.object_name()?, Vec::new(), Vec::new(), None);
        self.eat(". *");
        if self.at(",") {
            return Err(self.unsupported("deleting from several tables in one statement"));
        }
        if !has_from || self.at("using") {
            self.expect(if has_from { "using" } else { "from" })?;
            owners.push(Some(Name { text: table.name.clone(), offset: table.offset }));
            using = self.list(Self::table_ref)?;
        } else if self.eat("as") || self.is_name() {
            alias = Some(self.name()?);
        }
        self.refuse(&["partition"])?;
        let filter = RowFilter::Condition(self.after("where", Self::expr)?);
        let choice = self.row_choice(!using.is_empty(), owners)?;
        Ok(Delete { with, table, alias, using, filter, choice, returning: Returning::default() })
    }

    /// Takes the target out of the tables if it is the only one. Otherwise the name is empty.
    fn lone_table(&self, tables: &mut Vec<TableRef>) -> (ObjectName, Option<Name>) {
        match tables.as_slice() {
            [TableRef::Table { name, alias }] => {
                let target = (name.clone(), alias.as_ref().map(|alias| alias.name.clone()));
                tables.clear();
                target
            }
            _ => (
                ObjectName { database: None, schema: None, name: String::new(), only: false, offset: 0 },
                None,
            ),
        }
    }

    fn row_choice(&mut self, is_joined: bool, owners: Vec<Option<Name>>) -> Result<RowChoice> {
        if is_joined && (self.at("order by") || self.at("limit")) {
            return Err(
                error!(SYNTAX_ERROR, "Incorrect usage of several tables and ORDER BY or LIMIT").number(1221)
            );
        }
        let order_by = self.order_by()?;
        let limit = match self.mysql_limit()? {
            Some((_, Some(skip))) => {
                return Err(error!(SYNTAX_ERROR, "this LIMIT takes only a count").at(skip.offset));
            }
            limit => limit.map(|(count, _)| count),
        };
        Ok(RowChoice { order_by, limit, is_joined, owners })
    }
}
