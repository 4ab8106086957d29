//! DESCRIBE, and the forms of SHOW that describe the schema.

use twill_types::Result;

use crate::ast::*;
use crate::lexer::Kind;
use crate::parser::Parser;

impl Parser<'_> {
    /// `None` if no such statement starts here.
    pub(super) fn show_schema(&mut self) -> Result<Option<MysqlStatement>> {
        let start = self.index;
        if self.eat("describe") || self.eat("desc") || self.eat("explain") {
            if !self.is_name() || self.at("format =") {
                self.index = start;
                return Ok(None);
            }
            let subject = SchemaSubject::Columns { table: self.object_name()?, is_full: false };
            let filter = (self.is_name() || self.kind() == Kind::String).then(|| self.value()).transpose()?;
            return Ok(Some(MysqlStatement::ShowSchema { subject, filter: filter.map(SessionFilter::Like) }));
        }
        if !self.eat("show") {
            return Ok(None);
        }
        let is_full = self.eat("full");
        let subject = if self.eat("databases") || self.eat("schemas") {
            SchemaSubject::Databases
        } else if self.eat("tables") {
            SchemaSubject::Tables { database: self.source_database()?, is_full }
        } else if self.eat("table status") {
            SchemaSubject::Status(self.source_database()?)
        } else if self.eat("columns") || self.eat("fields") {
            SchemaSubject::Columns { table: self.shown_table()?, is_full }
        } else if self.eat("index") || self.eat("indexes") || self.eat("keys") {
            SchemaSubject::Indexes(self.shown_table()?)
        } else if self.eat("create table") || self.eat("create view") {
            return Ok(Some(MysqlStatement::ShowSchema {
                subject: SchemaSubject::Definition(self.object_name()?),
                filter: None,
            }));
        } else if self.eat("collation") {
            SchemaSubject::Collations
        } else if self.at("topology from") {
            self.index = start;
            return Ok(None);
        } else {
            return Err(self.unsupported(format_args!("SHOW {}", self.peek().to_uppercase())));
        };
        let filter = match self.after("like", Self::string)? {
            Some(pattern) => Some(SessionFilter::Like(pattern)),
            None => self
                .after("where", |parser| parser.sourced(Self::expr))?
                .map(|own| SessionFilter::Where(own.text)),
        };
        Ok(Some(MysqlStatement::ShowSchema { subject, filter }))
    }

    fn source_database(&mut self) -> Result<Option<Name>> {
        (self.eat("from") || self.eat("in")).then(|| self.name()).transpose()
    }

    fn shown_table(&mut self) -> Result<ObjectName> {
        self.expect_one(&[("from", ()), ("in", ())])?;
        let table = self.object_name()?;
        Ok(match self.source_database()? {
            Some(database) => {
                ObjectName { database: Some(database.text), schema: Some("public".into()), ..table }
            }
            None => table,
        })
    }
}
