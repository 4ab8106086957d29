//! CREATE TABLE, with its columns and constraints.

use twill_types::{Result, error};

use super::Parser;
use crate::ast::*;

impl Parser<'_> {
    pub(super) fn create_table(&mut self, temporary: bool) -> Result<Ddl> {
        self.expect("table")?;
        let (if_not_exists, name) = (self.eat("if not exists"), self.created_name(temporary)?);
        if self.eat("partition of") {
            return if name.is_temporary() {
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
                columns,
                options,
                query,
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
        let options = self.table_options()?;
        Ok(Ddl::CreateTable(CreateTable { name, if_not_exists, columns, likes, constraints, options }))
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

    pub(super) fn table_options(&mut self) -> Result<TableOptions> {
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
        self.refuse(&["inherits", "using"])?;
        self.after("tablespace", Self::default_tablespace)?;
        if layout == Layout::Automatic {
            layout = self.layout()?;
        }
        let group = (self.eat("tablegroup =") || self.eat("tablegroup")).then(|| self.name()).transpose()?;
        Ok(TableOptions { on_commit, layout, group, with })
    }

    /// The column's keys, checks and references go to `constraints`.
    pub(super) fn column(&mut self, constraints: &mut Vec<Constraint>) -> Result<ColumnDefinition> {
        let (name, type_name) = (self.name()?, self.type_name()?);
        let mut column = ColumnDefinition {
            name,
            type_name,
            not_null: false,
            default: None,
            identity: None,
            generated: None,
            collation: None,
        };
        let mut declared_not_null = None;
        self.refuse(&["storage", "compression"])?;
        while !self.at_end() && !matches!(self.peek(), "," | ")") {
            let (offset, name) = (self.offset(), self.after("constraint", Self::name)?);
            let mut conflict = None;
            if let Some(not_null) = self.choose(&[("not null", true), ("null", false)]) {
                self.refuse(&["no inherit"])?;
                if not_null && name.is_some() {
                    constraints.push(Constraint::new(
                        name,
                        ConstraintKind::NotNull(column.name.clone()),
                        offset,
                    ));
                }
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

    pub(super) fn at_table_constraint(&self) -> bool {
        matches!(self.peek(), "constraint" | "check" | "unique" | "primary" | "foreign" | "not")
            || self.at("exclude (")
            || self.at("exclude using")
    }

    pub(super) fn table_constraint(&mut self) -> Result<Constraint> {
        let (offset, name) = (self.offset(), self.after("constraint", Self::name)?);
        self.refuse(&["exclude"])?;
        if self.eat("not null") {
            let kind = ConstraintKind::NotNull(self.name()?);
            self.refuse(&["no inherit", "not valid"])?;
            return Ok(Constraint::new(name, kind, offset));
        }
        self.constraint(name, offset, None)
    }

    /// A constraint that is written on a column names no columns of its own.
    fn constraint(&mut self, name: Option<Name>, offset: usize, column: Option<&Name>) -> Result<Constraint> {
        let mut key = KeyOptions::default();
        let kind = if self.eat("check") {
            ConstraintKind::Check(self.parenthesized(|parser| parser.sourced(Self::expr))?)
        } else if self.eat("unique") {
            key.nulls_not_distinct = self.nulls_not_distinct();
            ConstraintKind::Unique(self.key_columns(column, &mut key)?)
        } else if self.eat("primary") {
            self.expect("key")?;
            ConstraintKind::PrimaryKey(self.key_columns(column, &mut key)?)
        } else {
            let columns = match column {
                Some(column) => vec![column.clone()],
                None => self.expect("foreign key").and_then(|()| self.names())?,
            };
            ConstraintKind::ForeignKey(self.references(columns)?)
        };
        let mut not_valid = column.is_none() && self.eat("not valid");
        let timing = self.timing()?;
        let is_key = matches!(kind, ConstraintKind::PrimaryKey(_) | ConstraintKind::Unique(_));
        if !is_key {
            self.eat("enforced");
        }
        not_valid |= column.is_none() && self.eat("not valid");
        self.refuse(&["not enforced", "no inherit"])?;
        match kind {
            _ if is_key && not_valid => Err(self.unsupported("a key that is NOT VALID")),
            ConstraintKind::Check(_) if timing != Timing::NotDeferrable => Err(match column {
                Some(_) => error!(SYNTAX_ERROR, "misplaced DEFERRABLE clause").at(offset),
                None => self.unsupported("a deferrable check"),
            }),
            ConstraintKind::PrimaryKey(_) if timing != Timing::NotDeferrable => {
                Err(self.unsupported("a deferrable primary key"))
            }
            _ => Ok(Constraint { name, kind, timing, not_valid, key, offset }),
        }
    }

    fn key_columns(&mut self, column: Option<&Name>, key: &mut KeyOptions) -> Result<Vec<Name>> {
        if column.is_none() && self.eat("using index") {
            key.index = Some(self.name()?);
            return Ok(Vec::new());
        }
        let columns = column.map_or_else(|| self.names(), |name| Ok(vec![name.clone()]))?;
        key.include = self.after("include", Self::names)?.unwrap_or_default();
        self.after("with", Self::options)?;
        if self.eat("using index") {
            self.expect("tablespace")?;
            self.default_tablespace()?;
        }
        Ok(columns)
    }

    pub(super) fn default_tablespace(&mut self) -> Result<()> {
        match self.name()? {
            name if name.text == "pg_default" => Ok(()),
            name => Err(error!(UNDEFINED_OBJECT, "tablespace \"{name}\" does not exist")),
        }
    }

    pub(super) fn timing(&mut self) -> Result<Timing> {
        let choices = [("deferrable", true), ("not deferrable", false)];
        let early = self.choose(&choices);
        let deferred = self.choose(&[("initially deferred", true), ("initially immediate", false)]);
        match (early.or_else(|| self.choose(&choices)), deferred) {
            (Some(false), Some(true)) => {
                Err(error!(SYNTAX_ERROR, "constraint declared INITIALLY DEFERRED must be DEFERRABLE")
                    .at(self.offset()))
            }
            (_, Some(true)) => Ok(Timing::InitiallyDeferred),
            (Some(true), _) => Ok(Timing::InitiallyImmediate),
            _ => Ok(Timing::NotDeferrable),
        }
    }

    fn references(&mut self, columns: Vec<Name>) -> Result<ForeignKey> {
        self.expect("references")?;
        let (table, referenced_columns) = (self.object_name()?, self.optional_names()?);
        self.refuse(&["match partial"])?;
        let match_full = !self.eat("match simple") && self.eat("match full");
        let early_update = self.action("on update")?;
        let on_delete = self.action("on delete")?.unwrap_or(ReferentialAction::NoAction);
        let sets = matches!(on_delete, ReferentialAction::SetNull | ReferentialAction::SetDefault);
        let set_columns = if sets { self.optional_names()? } else { Vec::new() };
        let on_update = if early_update.is_some() { early_update } else { self.action("on update")? };
        let on_update = on_update.unwrap_or(ReferentialAction::NoAction);
        Ok(ForeignKey { columns, table, referenced_columns, match_full, on_delete, on_update, set_columns })
    }

    fn action(&mut self, event: &str) -> Result<Option<ReferentialAction>> {
        self.after(event, |parser| {
            if event == "on update" && (parser.at("set null (") || parser.at("set default (")) {
                return Err(parser.unsupported("a column list in an ON UPDATE action"));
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
