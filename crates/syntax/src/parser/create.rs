//! CREATE, for everything but the inside of a table.

use twill_types::{Error, Result, Type, error, text};

use super::{Parser, to_object_name};
use crate::ast::*;

/// PostgreSQL's other kinds of object, by the words that follow CREATE, ALTER or DROP.
const OTHER_OBJECTS: &[&str] = &[
    "access method",
    "aggregate",
    "cast",
    "collation",
    "constraint trigger",
    "conversion",
    "database",
    "default",
    "domain",
    "event trigger",
    "extension",
    "foreign data wrapper",
    "foreign table",
    "function",
    "group",
    "language",
    "large object",
    "materialized view",
    "operator",
    "owned",
    "policy",
    "procedural language",
    "procedure",
    "publication",
    "role",
    "routine",
    "rule",
    "server",
    "subscription",
    "system",
    "tablespace",
    "text search",
    "transform",
    "trigger",
    "trusted",
    "type",
    "user",
];

impl Parser<'_> {
    pub(super) fn other_object(&self, verb: &str) -> Error {
        match OTHER_OBJECTS.iter().find(|phrase| self.at(phrase)) {
            Some(phrase) => self.unsupported(format_args!("{verb} {}", phrase.to_uppercase())),
            None => self.unexpected(),
        }
    }

    pub(super) fn create(&mut self) -> Result<Ddl> {
        if self.eat("collation") {
            return self.create_collation().map(Ddl::Collation);
        }
        if self.eat("extension") {
            return self.create_extension().map(Ddl::Extension);
        }
        if self.eat("domain") {
            return self.create_domain().map(Ddl::Type);
        }
        if self.eat("type") {
            return self.create_type().map(Ddl::Type);
        }
        let (or_replace, is_unlogged, temporary) =
            (self.eat("or replace"), self.at("unlogged"), self.persistence());
        match self.peek() {
            "view" | "recursive" if is_unlogged => {
                Err(error!(SYNTAX_ERROR, "views cannot be unlogged because they do not have storage"))
            }
            "view" | "recursive" => self.create_view(or_replace, temporary),
            _ if or_replace => Err(self.other_object("CREATE")),
            "table" => self.create_table(temporary, is_unlogged),
            word if temporary && word != "sequence" => Err(self.other_object("CREATE")),
            "sequence" => {
                self.advance();
                let (if_not_exists, name) = (self.eat("if not exists"), self.created_name(temporary)?);
                Ok(Ddl::CreateSequence {
                    name,
                    if_not_exists,
                    is_unlogged,
                    options: self.sequence_options()?,
                })
            }
            "unique" | "global" | "local" | "index" => self.create_index(),
            "tablegroup" => {
                self.advance();
                Ok(Ddl::CreateTableGroup { if_not_exists: self.eat("if not exists"), name: self.name()? })
            }
            "database" => self.create_database(),
            "statistics" if self.eat("statistics") => self.create_statistics().map(Ddl::Statistics),
            "schema" => self.create_schema(),
            _ => Err(self.other_object("CREATE")),
        }
    }

    /// Whether the object is temporary. An unlogged one is logged all the same, which is only safer.
    pub(super) fn persistence(&mut self) -> bool {
        if matches!(self.peek_at(1), "temp" | "temporary") {
            let _ = self.eat("global") || self.eat("local");
        }
        !self.eat("unlogged") && (self.eat("temporary") || self.eat("temp"))
    }

    fn create_database(&mut self) -> Result<Ddl> {
        self.expect("database")?;
        let (name, mut options) = (self.name()?, Vec::new());
        self.eat("with");
        while !self.at_end() {
            if self.at("connection limit") {
                let name = Name { text: "connection_limit".into(), offset: self.offset() };
                self.expect("connection limit")?;
                self.eat("=");
                options.push(NamedOption { name, value: OptionValue::Text(self.signed_number()?) });
                continue;
            }
            options.push(self.option()?);
        }
        Ok(Ddl::CreateDatabase { name, options })
    }

    fn create_schema(&mut self) -> Result<Ddl> {
        self.expect("schema")?;
        let if_not_exists = self.eat("if not exists");
        let name = (!self.at("authorization")).then(|| self.name()).transpose()?;
        let owner = self.after("authorization", Self::label)?;
        let name = name.or_else(|| owner.clone()).ok_or_else(|| self.unexpected())?;
        let mut elements = Vec::new();
        while self.at("create") || self.at("grant") {
            if if_not_exists || self.at("create schema") {
                return Err(match if_not_exists {
                    true => self.unsupported("CREATE SCHEMA IF NOT EXISTS with elements"),
                    false => self.unexpected(),
                });
            }
            let (offset, element) = (self.offset(), self.statement_kind()?);
            let turn = match &element {
                StatementKind::Ddl(ddl) => match **ddl {
                    Ddl::CreateSequence { .. } => 0,
                    Ddl::CreateTable(_) | Ddl::CreatePartition(_) => 1,
                    Ddl::CreateView(_) => 2,
                    Ddl::CreateIndex(_) => 3,
                    _ => return Err(error!(SYNTAX_ERROR, "this cannot be part of CREATE SCHEMA").at(offset)),
                },
                _ => 4,
            };
            elements.push((turn, element));
        }
        elements.sort_by_key(|(turn, _)| *turn);
        let elements = elements.into_iter().map(|(_, element)| element).collect();
        Ok(Ddl::CreateSchema { name, owner, if_not_exists, elements })
    }

    pub(super) fn create_view(&mut self, or_replace: bool, temporary: bool) -> Result<Ddl> {
        let is_recursive = self.eat("recursive");
        self.expect("view")?;
        let name = self.created_name(temporary)?;
        let columns = if is_recursive { self.names() } else { self.optional_names() }?;
        let mut options = self.after("with", Self::options)?.unwrap_or_default();
        self.expect("as")?;
        let mut query = self.sourced(Self::query)?;
        if is_recursive {
            let own = twill_types::quote_identifier(&name.name);
            let listed: Vec<_> =
                columns.iter().map(|column| twill_types::quote_identifier(&column.text)).collect();
            let listed = listed.join(", ");
            let text =
                format!("WITH RECURSIVE {own}({listed}) AS ({}) SELECT {listed} FROM {own}", query.text);
            query = Sourced { node: crate::parse_query(&text, crate::Dialect::Postgres)?, text };
        }
        let (offset, levels) = (
            self.offset(),
            [
                ("with check option", "cascaded"),
                ("with cascaded check option", "cascaded"),
                ("with local check option", "local"),
            ],
        );
        options.extend(self.choose(&levels).map(|level| NamedOption {
            name: Name { text: "check_option".to_owned(), offset },
            value: OptionValue::Text(level.to_owned()),
        }));
        Ok(Ddl::CreateView(CreateView { name, options, or_replace, columns, query }))
    }

    fn create_index(&mut self) -> Result<Ddl> {
        let unique = self.eat("unique");
        let global = self.choose(&[("global", true), ("local", false)]);
        self.expect("index")?;
        let concurrently = self.eat("concurrently");
        let if_not_exists = self.eat("if not exists");
        let name = (if_not_exists || !self.at("on")).then(|| self.name()).transpose()?;
        self.expect("on")?;
        let table = self.relation()?;
        let method = self.after("using", Self::name)?;
        let columns = self.parenthesized_list(Self::index_column)?;
        let include = if self.eat("include") || self.eat("covering") { self.names()? } else { Vec::new() };
        let nulls_not_distinct = self.nulls_not_distinct();
        let options = self.after("with", Self::options)?.unwrap_or_default();
        let partition_by = self.after("partition by", Self::partition_by)?;
        self.after("tablespace", Self::default_tablespace)?;
        let predicate = self.after("where", |parser| parser.sourced(Self::expr))?;
        Ok(Ddl::CreateIndex(CreateIndex {
            name,
            if_not_exists,
            unique,
            concurrently,
            table,
            columns,
            include,
            global,
            method,
            nulls_not_distinct,
            predicate,
            partition_by,
            options,
        }))
    }

    pub(super) fn nulls_not_distinct(&mut self) -> bool {
        !self.eat("nulls distinct") && self.eat("nulls not distinct")
    }

    pub(super) fn index_column(&mut self) -> Result<IndexColumn> {
        let mut source = if self.at("(") {
            self.parenthesized(|parser| parser.sourced(Self::expr))?
        } else if matches!(self.peek_at(1), "(" | ".") {
            self.sourced(Self::primary)?
        } else {
            self.sourced(|parser| {
                parser.name().map(|name| Expr { offset: name.offset, kind: ExprKind::Column(vec![name]) })
            })?
        };
        let mut collation = self.after("collate", Self::object_name)?;
        if let ExprKind::Collate(inner, name) = &source.node.kind
            && matches!(inner.kind, ExprKind::Column(_))
        {
            collation.get_or_insert_with(|| ObjectName::clone(name));
            source.node = Expr::clone(inner);
        }
        let operator_class = (self.is_name() && !self.at("nulls")).then(|| self.object_name()).transpose()?;
        // A class's options only tune its storage.
        if operator_class.is_some() && self.at("(") {
            self.options()?;
        }
        let (descending, nulls_first) = self.direction()?;
        Ok(IndexColumn {
            source,
            collation,
            operator_class: operator_class.map(|class| class.name),
            descending,
            nulls_first,
        })
    }

    pub(super) fn sequence_options(&mut self) -> Result<Vec<SequenceOption>> {
        let mut options: Vec<SequenceOption> = Vec::new();
        while !self.at_end() && !matches!(self.peek(), ")" | "create" | "grant") {
            // Dumps say this of an identity column's sequence, which goes by its table.
            if self.eat("logged") || self.eat("unlogged") {
                continue;
            }
            let (offset, option) = (self.offset(), self.sequence_option()?);
            if options
                .iter()
                .any(|earlier| std::mem::discriminant(earlier) == std::mem::discriminant(&option))
            {
                return Err(error!(SYNTAX_ERROR, "conflicting or redundant options").at(offset));
            }
            options.push(option);
        }
        Ok(options)
    }

    pub(super) fn sequence_option(&mut self) -> Result<SequenceOption> {
        type Rule<'a> = fn(&mut Parser<'a>) -> Result<SequenceOption>;
        let rules: [(&str, Rule); 15] = [
            ("as", |parser| parser.type_name().map(SequenceOption::As)),
            ("increment", |parser| parser.bigint_after("by").map(SequenceOption::Increment)),
            ("start", |parser| parser.bigint_after("with").map(SequenceOption::Start)),
            ("cache", |parser| parser.bigint().map(SequenceOption::Cache)),
            ("minvalue", |parser| Ok(SequenceOption::MinValue(Some(parser.bigint()?)))),
            ("maxvalue", |parser| Ok(SequenceOption::MaxValue(Some(parser.bigint()?)))),
            ("no minvalue", |_| Ok(SequenceOption::MinValue(None))),
            ("no maxvalue", |_| Ok(SequenceOption::MaxValue(None))),
            ("cycle", |_| Ok(SequenceOption::Cycle(true))),
            ("no cycle", |_| Ok(SequenceOption::Cycle(false))),
            ("restart with", |parser| Ok(SequenceOption::Restart(Some(parser.bigint()?)))),
            ("restart", |parser| {
                let has_value = parser.is_value() && !parser.is_label();
                Ok(SequenceOption::Restart(has_value.then(|| parser.bigint()).transpose()?))
            }),
            ("owned by none", |_| Ok(SequenceOption::OwnedBy(None))),
            ("owned by", Self::owning_column),
            ("sequence name", |parser| parser.object_name().map(SequenceOption::Name)),
        ];
        self.expect_one(&rules)?(self)
    }

    fn owning_column(&mut self) -> Result<SequenceOption> {
        let first = self.name()?;
        let mut parts = self.dotted_from(first)?;
        match parts.pop() {
            Some(column) if !parts.is_empty() => {
                Ok(SequenceOption::OwnedBy(Some((to_object_name(parts)?, column))))
            }
            _ => Err(error!(SYNTAX_ERROR, "invalid OWNED BY option")
                .hint("Specify OWNED BY table.column or OWNED BY NONE.")),
        }
    }

    pub(super) fn bigint(&mut self) -> Result<i64> {
        text::parse_integer(&self.signed_number()?, Type::Int8)
    }

    fn bigint_after(&mut self, noise: &str) -> Result<i64> {
        self.eat(noise);
        self.bigint()
    }
}
