//! CREATE TABLE, with its columns and constraints.

use twill_types::{Result, error};

use super::Parser;
use crate::ast::*;

impl Parser<'_> {
    pub(super) fn create_table(&mut self, temporary: bool) -> Result<Ddl> {
        self.expect("table")?;
        let (if_not_exists, name) = (self.eat("if not exists"), self.object_name()?);
        if self.eat("partition of") {
            return if temporary {
                Err(self.unsupported("a temporary partition"))
            } else {
                self.create_partition(name, if_not_exists)
            };
        }
        self.refuse(&["of"])?;
        // Names without types can only belong to CREATE TABLE AS.
        if !self.at("(") || (self.peek_at(1) != ")" && matches!(self.peek_at(2), "," | ")")) {
            let (columns, options) = (self.optional_names()?, self.table_options()?);
            self.expect("as")?;
            self.refuse(&["execute"])?;
            let query = self.query()?;
            let with_data = self.eat("with data") || !self.eat("with no data");
            return Ok(Ddl::CreateTableAs(CreateTableAs {
                name,
                if_not_exists,
                temporary,
                columns,
                options,
                query,
                with_data,
            }));
        }
        let (mut columns, mut constraints) = (Vec::new(), Vec::new());
        if !self.eat("( )") {
            self.parenthesized_list(|parser| {
                parser.refuse(&["like"])?;
                if parser.at_table_constraint() {
                    constraints.push(parser.table_constraint()?);
                } else {
                    columns.push(parser.column(&mut constraints)?);
                }
                Ok(())
            })?;
        }
        let options = self.table_options()?;
        Ok(Ddl::CreateTable(CreateTable { name, if_not_exists, temporary, columns, constraints, options }))
    }

    pub(super) fn table_options(&mut self) -> Result<TableOptions> {
        let mut layout = self.layout()?;
        self.eat("using heap");
        self.eat("without oids");
        let with = self.after("with", Self::options)?.unwrap_or_default();
        self.eat("on commit preserve rows");
        self.refuse(&["inherits", "using", "on commit", "tablespace"])?;
        if layout == Layout::Automatic {
            layout = self.layout()?;
        }
        let group = (self.eat("tablegroup =") || self.eat("tablegroup")).then(|| self.name()).transpose()?;
        Ok(TableOptions { layout, group, with })
    }

    /// The column's keys, checks and references go to `constraints`.
    pub(super) fn column(&mut self, constraints: &mut Vec<Constraint>) -> Result<ColumnDefinition> {
        let (name, type_name) = (self.name()?, self.type_name()?);
        let mut column = ColumnDefinition { name, type_name, not_null: false, default: None, identity: None };
        let mut declared_not_null = None;
        self.refuse(&["storage", "compression"])?;
        while !self.at_end() && !matches!(self.peek(), "," | ")") {
            let (offset, name) = (self.offset(), self.after("constraint", Self::name)?);
            let mut conflict = None;
            if let Some(not_null) = self.choose(&[("not null", true), ("null", false)]) {
                self.refuse(&["no inherit"])?;
                conflict = (declared_not_null.replace(not_null) == Some(!not_null))
                    .then_some("conflicting NULL/NOT NULL declarations");
            } else if self.eat("default") {
                conflict = column
                    .default
                    .replace(self.sourced(Self::restricted_expr)?)
                    .map(|_| "multiple default values specified");
            } else if self.at("generated") {
                conflict =
                    column.identity.replace(self.identity()?).map(|_| "multiple identity specifications");
            } else if self.at("collate") {
                self.collation()?;
            } else {
                constraints.push(Constraint { name, kind: self.constraint(Some(&column.name))?, offset });
            }
            if column.identity.is_some() && column.default.is_some() {
                conflict = Some("both default and identity specified");
            } else if column.identity.is_some() && declared_not_null == Some(false) {
                conflict = Some("conflicting NULL/NOT NULL declarations");
            }
            if let Some(conflict) = conflict {
                return Err(error!(SYNTAX_ERROR, "{conflict} for column \"{}\"", column.name).at(offset));
            }
        }
        column.not_null = declared_not_null == Some(true);
        Ok(column)
    }

    pub(super) fn identity(&mut self) -> Result<Identity> {
        self.expect("generated")?;
        let always = self.expect_one(&[("always", true), ("by default", false)])?;
        if self.at("as (") {
            return Err(self.unsupported("a generated column"));
        }
        self.expect("as identity")?;
        Ok(Identity {
            always,
            options: if self.at("(") { self.parenthesized(Self::sequence_options)? } else { Vec::new() },
        })
    }

    pub(super) fn at_table_constraint(&self) -> bool {
        matches!(self.peek(), "constraint" | "check" | "unique" | "primary" | "foreign" | "not")
            || self.at("exclude (")
            || self.at("exclude using")
    }

    pub(super) fn table_constraint(&mut self) -> Result<Constraint> {
        let (offset, name) = (self.offset(), self.after("constraint", Self::name)?);
        self.refuse(&["exclude"])?;
        if self.at("not null") {
            return Err(self.unsupported("NOT NULL as a table constraint"));
        }
        Ok(Constraint { name, kind: self.constraint(None)?, offset })
    }

    /// A constraint that is written on a column names no columns of its own.
    fn constraint(&mut self, column: Option<&Name>) -> Result<ConstraintKind> {
        let columns = |parser: &mut Self| {
            parser.refuse(&["using index"])?;
            column.map_or_else(|| parser.names(), |name| Ok(vec![name.clone()]))
        };
        let kind = if self.eat("check") {
            ConstraintKind::Check(self.parenthesized(|parser| parser.sourced(Self::expr))?)
        } else if self.eat("unique") {
            self.nulls_distinct()?;
            ConstraintKind::Unique(columns(self)?)
        } else if self.eat("primary") {
            self.expect("key")?;
            ConstraintKind::PrimaryKey(columns(self)?)
        } else {
            if column.is_none() {
                self.expect("foreign key")?;
            }
            let columns = columns(self)?;
            ConstraintKind::ForeignKey(self.references(columns)?)
        };
        while self.eat("not deferrable") || self.eat("initially immediate") {}
        if matches!(kind, ConstraintKind::Check(_) | ConstraintKind::ForeignKey(_)) {
            self.eat("enforced");
        }
        self.refuse(&[
            "deferrable",
            "initially deferred",
            "not valid",
            "not enforced",
            "no inherit",
            "include",
            "with (",
            "using index",
        ])?;
        Ok(kind)
    }

    fn references(&mut self, columns: Vec<Name>) -> Result<ForeignKey> {
        self.expect("references")?;
        let (table, referenced_columns) = (self.object_name()?, self.optional_names()?);
        self.refuse(&["match partial"])?;
        let match_full = !self.eat("match simple") && self.eat("match full");
        let early_update = self.action("on update")?;
        let on_delete = self.action("on delete")?.unwrap_or(ReferentialAction::NoAction);
        let on_update = if early_update.is_some() { early_update } else { self.action("on update")? };
        let on_update = on_update.unwrap_or(ReferentialAction::NoAction);
        Ok(ForeignKey { columns, table, referenced_columns, match_full, on_delete, on_update })
    }

    fn action(&mut self, event: &str) -> Result<Option<ReferentialAction>> {
        self.after(event, |parser| {
            if parser.at("set null (") || parser.at("set default (") {
                return Err(parser.unsupported("a column list in a referential action"));
            }
            parser.expect_one(&[
                ("no action", ReferentialAction::NoAction),
                ("restrict", ReferentialAction::Restrict),
                ("cascade", ReferentialAction::Cascade),
                ("set null", ReferentialAction::SetNull),
                ("set default", ReferentialAction::SetDefault),
            ])
        })
    }
}
