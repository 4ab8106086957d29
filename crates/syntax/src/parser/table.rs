//! CREATE TABLE, with its columns and constraints.

use twill_types::{Result, error};

use super::Parser;
use crate::ast::*;

impl Parser<'_> {
    pub(super) fn create_table(&mut self, temporary: bool, is_unlogged: bool) -> Result<Ddl> {
        self.expect("table")?;
        let (if_not_exists, name) = (self.eat("if not exists"), self.created_name(temporary)?);
        if self.eat("partition of") {
            return self.create_partition(name, if_not_exists, is_unlogged);
        }
        self.refuse(&["of"])?;
        // Names without types can only belong to CREATE TABLE AS.
        if !self.at("(") || (self.peek_at(1) != ")" && matches!(self.peek_at(2), "," | ")")) {
            let (columns, options) = (self.optional_names()?, self.table_options(is_unlogged)?);
            self.expect("as")?;
            let source = match self.eat("execute") {
                true => TableSource::Execute(self.name()?, self.execute_arguments()?),
                false => TableSource::Query(Box::new(self.query()?)),
            };
            let with_data = self.eat("with data") || !self.eat("with no data");
            return Ok(Ddl::CreateTableAs(CreateTableAs {
                name,
                if_not_exists,
                columns,
                options,
                source,
                with_data,
            }));
        }
        let (mut columns, mut likes, mut constraints) = (Vec::new(), Vec::new(), Vec::new());
        if !self.eat("( )") {
            self.parenthesized_list(|parser| {
                if parser.eat("like") {
                    likes.push(parser.like_table(columns.len())?);
                } else if parser.at_table_constraint() {
                    constraints.push(parser.table_constraint()?);
                } else {
                    columns.push(parser.column(&mut constraints)?);
                }
                Ok(())
            })?;
        }
        let inherits = self
            .after("inherits", |parser| parser.parenthesized_list(Self::object_name))?
            .unwrap_or_default();
        let options = self.table_options(is_unlogged)?;
        Ok(Ddl::CreateTable(CreateTable {
            name,
            if_not_exists,
            columns,
            likes,
            inherits,
            constraints,
            options,
        }))
    }

    fn like_table(&mut self, place: usize) -> Result<Like> {
        use Included::*;
        let choices: [(&str, &[Included]); 10] = [
            ("all", &[Comments, Constraints, Defaults, Generated, Identity, Indexes]),
            ("comments", &[Comments]),
            ("compression", &[]),
            ("constraints", &[Constraints]),
            ("defaults", &[Defaults]),
            ("generated", &[Generated]),
            ("identity", &[Identity]),
            ("indexes", &[Indexes]),
            ("statistics", &[]),
            ("storage", &[]),
        ];
        let (table, mut including) = (self.object_name()?, Vec::new());
        while let Some(includes) = self.choose(&[("including", true), ("excluding", false)]) {
            let named = self.expect_one(&choices)?;
            including.retain(|own| !named.contains(own));
            including.extend(named.iter().filter(|_| includes));
        }
        Ok(Like { place, table, including })
    }

    pub(super) fn created_name(&mut self, temporary: bool) -> Result<ObjectName> {
        self.object_name().and_then(|name| placed(name, temporary))
    }

    pub(super) fn table_options(&mut self, is_unlogged: bool) -> Result<TableOptions> {
        let mut layout = self.layout()?;
        self.eat("using heap");
        self.eat("without oids");
        let with = self.after("with", Self::options)?.unwrap_or_default();
        let choices = [
            ("preserve rows", None),
            ("delete rows", Some(OnCommit::DeleteRows)),
            ("drop", Some(OnCommit::Drop)),
        ];
        let on_commit = self.after("on commit", |parser| parser.expect_one(&choices))?.flatten();
        self.refuse(&["using"])?;
        self.after("tablespace", Self::default_tablespace)?;
        if layout == Layout::Automatic {
            layout = self.layout()?;
        }
        let group = (self.eat("tablegroup =") || self.eat("tablegroup")).then(|| self.name()).transpose()?;
        Ok(TableOptions { on_commit, is_unlogged, layout, group, with })
    }

    /// The column's keys, checks and references go to `constraints`.
    pub(super) fn column(&mut self, constraints: &mut Vec<Constraint>) -> Result<ColumnDefinition> {
        let (name, type_name) = (self.name()?, self.type_name()?);
        self.column_clauses(name, type_name, constraints)
    }

    pub(super) fn column_clauses(
        &mut self,
        name: Name,
        type_name: TypeName,
        constraints: &mut Vec<Constraint>,
    ) -> Result<ColumnDefinition> {
        let mut column = ColumnDefinition::new(name, type_name);
        let mut declared_not_null = None;
        column.tuning.extend(self.after("storage", Self::label)?.map(ColumnTuning::Storage));
        column.tuning.extend(self.after("compression", Self::label)?.map(ColumnTuning::Compression));
        while !self.at_end() && !matches!(self.peek(), "," | ")") {
            let (offset, name) = (self.offset(), self.after("constraint", Self::name)?);
            let mut conflict = None;
            let not_null = self.at("not null");
            if not_null || self.eat("null") {
                constraints
                    .extend(not_null.then(|| self.constraint(name, offset, Some(&column.name))).transpose()?);
                conflict = (declared_not_null.replace(not_null) == Some(!not_null))
                    .then_some("conflicting NULL/NOT NULL declarations");
            } else if self.eat("default") {
                conflict = column
                    .default
                    .replace(self.sourced(Self::restricted_expr)?)
                    .map(|_| "multiple default values specified");
            } else if self.at("generated always as (") && self.eat("generated always as") {
                let source = self.parenthesized(|parser| parser.sourced(Self::expr))?;
                let is_virtual = self.eat("virtual") || !self.eat("stored");
                conflict = column
                    .generated
                    .replace(Generated { source, is_virtual })
                    .map(|_| "multiple generation clauses specified");
            } else if self.at("generated") {
                conflict =
                    column.identity.replace(self.identity()?).map(|_| "multiple identity specifications");
            } else if self.at("collate") {
                conflict = column
                    .collation
                    .replace(self.collation()?)
                    .map(|_| "multiple COLLATE clauses not allowed");
            } else {
                constraints.push(self.constraint(name, offset, Some(&column.name))?);
            }
            if column.generated.is_some() && (column.identity.is_some() || column.default.is_some()) {
                conflict = Some("both a default and a generation expression specified");
            } else if column.identity.is_some() && column.default.is_some() {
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

        self.expect("as identity")?;
        Ok(Identity {
            always,
            options: if self.at("(") { self.parenthesized(Self::sequence_options)? } else { Vec::new() },
        })
    }
}

/// TEMPORARY is only a way to name a schema.
pub(super) fn placed(name: ObjectName, temporary: bool) -> Result<ObjectName> {
    match name.schema {
        None if temporary => Ok(ObjectName { schema: Some(ObjectName::TEMPORARY_SCHEMA.to_owned()), ..name }),
        Some(_) if temporary && !name.is_temporary() => {
            Err(error!(INVALID_TABLE_DEFINITION, "cannot create temporary relation in non-temporary schema")
                .at(name.offset))
        }
        _ => Ok(name),
    }
}
