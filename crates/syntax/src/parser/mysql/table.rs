//! The columns, keys and options of a MySQL table.

use twill_types::{Collation, Result, error};

use crate::ast::*;
use crate::parser::Parser;

/// They tune MySQL's own storage.
const STORAGE_OPTIONS: [&str; 13] = [
    "avg_row_length",
    "checksum",
    "compression",
    "delay_key_write",
    "engine",
    "key_block_size",
    "max_rows",
    "min_rows",
    "pack_keys",
    "row_format",
    "stats_auto_recalc",
    "stats_persistent",
    "stats_sample_pages",
];
/// A table of one of these is not a store of the rows written to it.
const OTHER_ENGINES: [&str; 4] = ["blackhole", "federated", "merge", "mrg_myisam"];

fn key_on(name: &Name) -> IndexColumn {
    let node = Expr { kind: ExprKind::Column(vec![name.clone()]), offset: name.offset };
    IndexColumn::ascending(Sourced { node, text: name.text.clone() })
}

impl IndexColumn {
    /// With NULL lowest, as MySQL sorts it.
    fn ascending(source: Sourced<Expr>) -> Self {
        Self { source, collation: None, operator_class: None, descending: false, nulls_first: true }
    }
}

impl CreateIndex {
    pub fn on_columns(table: &ObjectName, name: Option<Name>, unique: bool, columns: &[Name]) -> Self {
        Self {
            name,
            if_not_exists: false,
            unique,
            concurrently: false,
            table: table.clone(),
            columns: columns.iter().map(key_on).collect(),
            method: None,
            nulls_not_distinct: false,
            predicate: None,
            include: Vec::new(),
            global: None,
            partition_by: None,
            options: Vec::new(),
        }
    }
}

impl Parser<'_> {
    pub(super) fn table_element(&mut self, table: &ObjectName, changes: &mut Vec<TableChange>) -> Result<()> {
        let offset = self.offset();
        let is_constraint = self.eat("constraint");
        let name = if is_constraint { self.optional_name()? } else { None };
        self.refuse(&["fulltext", "spatial"])?;
        let constraint =
            |kind, index| TableChange::AddConstraint(Constraint::new(name.clone(), kind, offset), index);
        let change = if self.eat("primary key") {
            self.optional_name()?;
            let TableChange::AddIndex(index, _) = self.mysql_index(table, None, true, None)? else {
                unreachable!("it reads an index")
            };
            let columns: Option<_> = index.columns.iter().map(|column| column.name().cloned()).collect();
            constraint(
                ConstraintKind::PrimaryKey(
                    columns.ok_or_else(|| self.unsupported("a primary key on part of a column"))?,
                ),
                None,
            )
        } else if self.eat("foreign key") {
            let (index, columns) = (self.optional_name()?, self.names()?);
            constraint(ConstraintKind::ForeignKey(self.references(columns)?), index)
        } else if self.at("check") {
            TableChange::AddConstraint(self.constraint(name, offset, None)?, None)
        } else if self.at("unique")
            || (!is_constraint
                && ["index", "key", "global index", "local index"].iter().any(|own| self.at(own)))
        {
            let (unique, global) = (self.eat("unique"), self.index_scope());
            let _ = self.eat("index") || self.eat("key");
            let name = self.optional_name()?.or(name);
            self.mysql_index(table, name, unique, global)?
        } else if is_constraint {
            return Err(self.unexpected());
        } else {
            TableChange::AddColumn(self.column_element(table, changes)?)
        };
        changes.push(change);
        Ok(())
    }

    fn optional_name(&mut self) -> Result<Option<Name>> {
        self.is_name().then(|| self.name()).transpose()
    }

    /// Whether an index is said to be global or local.
    pub(super) fn index_scope(&mut self) -> Option<bool> {
        matches!(self.peek_at(1), "index" | "key")
            .then(|| self.choose(&[("global", true), ("local", false)]))
            .flatten()
    }

    pub(super) fn index_type(&mut self) -> Result<bool> {
        self.after("using", |parser| parser.expect_one(&[("btree", ()), ("hash", ())]))
            .map(|found| found.is_some())
    }

    /// From after its name.
    pub(super) fn mysql_index(
        &mut self,
        table: &ObjectName,
        name: Option<Name>,
        unique: bool,
        global: Option<bool>,
    ) -> Result<TableChange> {
        self.index_type()?;
        let columns = self.parenthesized_list(|parser| parser.key_part(unique))?;
        let (mut index, mut comment) =
            (CreateIndex { columns, global, ..CreateIndex::on_columns(table, name, unique, &[]) }, None);
        loop {
            self.refuse(&["invisible", "with parser"])?;
            if self.eat("comment") {
                comment = Some(self.string()?);
            } else if self.eat("covering") {
                index.include = self.names()?;
            } else if self.eat("partition by") {
                index.partition_by = Some(self.partition_by()?);
            } else if self.eat("key_block_size") {
                self.eat("=");
                self.bigint()?;
            } else if !self.index_type()? && !self.eat("visible") {
                return Ok(TableChange::AddIndex(Box::new(index), comment));
            }
        }
    }

    /// A prefix matters only to a unique key. Any other index holds the whole value.
    fn key_part(&mut self, unique: bool) -> Result<IndexColumn> {
        let mut column = if self.at("(") {
            IndexColumn::ascending(self.parenthesized(|parser| parser.sourced(Self::expr))?)
        } else {
            let name = self.sourced(Self::name)?;
            match self.at("(").then(|| self.parenthesized(Self::bigint)).transpose()? {
                Some(length) if unique => {
                    let text = format!("left({}, {length})", name.text);
                    IndexColumn::ascending(Sourced { node: crate::parse_expr(&text, self.dialect)?, text })
                }
                _ => key_on(&name.node),
            }
        };
        column.descending = self.choose(&[("desc", true), ("asc", false)]).unwrap_or(false);
        column.nulls_first = !column.descending;
        Ok(column)
    }

    /// The column's keys and checks go to `changes`.
    pub(super) fn column_element(
        &mut self,
        table: &ObjectName,
        changes: &mut Vec<TableChange>,
    ) -> Result<MysqlColumn> {
        let name = self.name()?;
        let is_serial = self.eat("serial");
        let type_name = if is_serial {
            Parser::run("bigint unsigned", self.dialect, |parser| parser.type_name())
        } else {
            self.type_name()
        }?;
        let (mut definition, own) =
            (ColumnDefinition::new(name.clone(), type_name), std::slice::from_ref(&name));
        let (mut on_update, mut comment, mut place, mut is_numbered, mut is_unique) =
            (None, None, None, is_serial, is_serial);
        while !self.at_end() && !matches!(self.peek(), "," | ")") {
            let offset = self.offset();
            self.refuse(&["invisible", "srid"])?;
            if let Some(not_null) = self.choose(&[("not null", true), ("null", false)]) {
                definition.not_null = not_null;
            } else if let Some(collation) = self.named_collation()? {
                let name = collation.as_mysql().map_or("", |own| own.name).to_owned();
                definition.collation =
                    Some(ObjectName { database: None, schema: None, name, only: false, offset });
            } else if self.eat("default") {
                definition.default =
                    Some(self.default_value()?).filter(|value| value.node.kind != ExprKind::Null);
            } else if self.eat("on update") {
                on_update = Some(self.current_time()?);
            } else if self.eat("auto_increment") {
                is_numbered = true;
            } else if self.eat("unique key") || self.eat("unique") {
                is_unique = true;
            } else if self.eat("primary key") || self.eat("key") {
                changes.push(TableChange::AddConstraint(
                    Constraint::new(None, ConstraintKind::PrimaryKey(own.to_vec()), offset),
                    None,
                ));
            } else if self.eat("comment") {
                comment = Some(self.string()?);
            } else if self.eat("generated always as") || self.eat("as") {
                let source = self.parenthesized(|parser| parser.sourced(Self::expr))?;
                definition.generated =
                    Some(Generated { source, is_virtual: self.eat("virtual") || !self.eat("stored") });
            } else if self.eat("first") {
                place = Some(ColumnPlace::First);
            } else if self.eat("after") {
                place = Some(ColumnPlace::After(self.name()?));
            } else if matches!(self.peek(), "constraint" | "check" | "references") {
                let named = self.after("constraint", Self::optional_name)?.flatten();
                changes.push(TableChange::AddConstraint(self.constraint(named, offset, Some(&name))?, None));
            } else if !self.eat("visible") {
                return Err(self.unexpected());
            }
        }
        if definition.default.is_some() && (is_numbered || definition.generated.is_some()) {
            return Err(error!(INVALID_COLUMN_DEFINITION, "Invalid default value for '{name}'").number(1067));
        }
        changes.extend(
            is_unique.then(|| {
                TableChange::AddIndex(Box::new(CreateIndex::on_columns(table, None, true, own)), None)
            }),
        );
        definition.identity = is_numbered.then(|| Identity { always: false, options: Vec::new() });
        Ok(MysqlColumn { definition, on_update, comment, place })
    }

    pub(super) fn default_value(&mut self) -> Result<Sourced<Expr>> {
        self.sourced(|parser| match parser.peek() {
            "-" | "+" => {
                Ok(Expr { offset: parser.offset(), kind: ExprKind::Number(parser.signed_number()?) })
            }
            _ => parser.mysql_primary(),
        })
    }

    fn current_time(&mut self) -> Result<Sourced<Expr>> {
        match self.peek() {
            "current_timestamp" | "now" | "localtime" | "localtimestamp" => self.sourced(Self::mysql_primary),
            _ => Err(self.unexpected()),
        }
    }

    /// One CHARACTER SET or COLLATE clause, or one of each, as the collation that they come to.
    fn named_collation(&mut self) -> Result<Option<Collation>> {
        let value = |parser: &mut Self| {
            parser.eat("=");
            parser.value().map(|name| name.to_ascii_lowercase())
        };
        let has_set = self.eat("character set") || self.eat("charset") || self.eat("char set");
        let set = has_set.then(|| value(self)).transpose()?;
        let collation = (self.eat("collate") || (has_set && self.eat("default collate")))
            .then(|| value(self))
            .transpose()?;
        let (of_set, named) = (
            set.as_deref().map(Collation::of_charset).transpose()?,
            collation.as_deref().map(Collation::mysql).transpose()?,
        );
        let charset = |own: Collation| own.as_mysql().map(|own| own.charset);
        if of_set.zip(named).is_some_and(|(of_set, named)| charset(of_set) != charset(named)) {
            let (set, collation) = (set.unwrap_or_default(), collation.unwrap_or_default());
            return Err(error!(
                COLLATION_MISMATCH,
                "COLLATION '{collation}' is not valid for CHARACTER SET '{set}'"
            )
            .number(1253));
        }
        Ok(named.or(of_set))
    }

    pub(super) fn default_collation(&mut self) -> Result<Option<Collation>> {
        self.index += usize::from(
            self.at("default") && matches!(self.peek_at(1), "character" | "charset" | "char" | "collate"),
        );
        self.named_collation()
    }

    /// Whether there was one.
    pub(super) fn table_option(&mut self, changes: &mut Vec<TableChange>) -> Result<bool> {
        self.refuse(&["data directory", "encryption", "index directory", "tablespace", "union"])?;
        if let Some(collation) = self.default_collation()? {
            changes.push(TableChange::Collation(collation));
            return Ok(true);
        }
        let option = self.peek();
        if !matches!(option, "auto_increment" | "comment") && !STORAGE_OPTIONS.contains(&option) {
            return Ok(false);
        }
        let _ = (self.advance(), self.eat("="));
        match option {
            "auto_increment" => changes.push(TableChange::NextNumber(self.bigint()?)),
            "comment" => changes.push(TableChange::Comment(self.string()?)),
            _ => {
                let value = self.value()?.to_ascii_lowercase();
                if option == "engine" && OTHER_ENGINES.contains(&value.as_str()) {
                    return Err(self.unsupported(format_args!("ENGINE={value}")));
                }
            }
        }
        Ok(true)
    }
}
