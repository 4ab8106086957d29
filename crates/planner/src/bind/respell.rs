//! Writes stored SQL as it would have to be written now, after renames and under this search path.
//!
//! A query keeps its text, with each relation's name replaced. An expression is printed as PostgreSQL
//! prints it, if that reads back as the same expression, and else keeps its text too.

use twill_catalog::{Column, Object, ObjectId, StoredSql, Table, View};
use twill_plan::Expr;
use twill_syntax::ast;
use twill_types::{Result, Type, quote_identifier, text};

use super::print::Printer;
use super::reshape::{Reshaping, edited};
use super::stored::{binding_of, table_binding};
use super::{Binder, Parameters, Session};

/// Where a stored text names something.
pub(super) struct Mention {
    pub offset: usize,
    /// A place in its bindings.
    pub binding: usize,
    pub kind: MentionKind,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum MentionKind {
    /// By its name, or by a string that holds the name.
    Relation(Option<AliasAt>),
    /// Of the row that an expression is over.
    Column {
        position: usize,
        is_in_subquery: bool,
    },
    /// All the columns of just this relation.
    Star,
    /// A whole row, or a `*` over several relations, whichever the binding is.
    Rows,
    Type,
    /// An extension's.
    Function,
    /// A string whose meaning as this type depends on settings or on the clock.
    Literal(Type),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct AliasAt {
    pub offset: usize,
    pub has_columns: bool,
}

/// What an expression is to its table.
#[derive(Clone, Copy)]
pub enum Purpose<'a> {
    Default(&'a Column),
    /// It reads the row: a check, an index's key or condition, a generated column or a policy.
    OverRow,
}

impl Session<'_> {
    pub(super) fn mention(&mut self, offset: usize, binding: usize, kind: MentionKind) {
        if let Some(mentions) = self.mentions.as_mut().filter(|_| self.stored_depth == 1) {
            mentions.push(Mention { offset, binding, kind });
        }
    }

    pub(super) fn mention_literal(&mut self, offset: usize, text: &str) {
        if self.mentions.is_some() && self.stored_depth == 1 {
            self.unread_literals.push((offset, text.to_owned()));
        }
    }

    /// A constant does not know its place, so this takes the latest literal with that text.
    pub(super) fn take_literal(&mut self, text: &str) -> Option<usize> {
        let place =
            self.unread_literals.iter().rposition(|(_, own)| self.stored_depth == 1 && own == text)?;
        Some(self.unread_literals.remove(place).0)
    }

    pub(super) fn read_literal(&mut self, text: &str, ty: Type) {
        if let Some(offset) = self.take_literal(text)
            && twill_functions::cast_volatility(Type::Unknown, ty) != twill_functions::Volatility::Immutable
        {
            self.mention(offset, 0, MentionKind::Literal(ty));
        }
    }

    pub(super) fn mention_alias(&mut self, offset: usize, alias: &ast::Alias) {
        let is_own = |mention: &&mut Mention| self.stored_depth == 1 && mention.offset == offset;
        if let Some(mention) = self.mentions.iter_mut().flatten().rfind(is_own) {
            let has_columns = !alias.columns.is_empty();
            mention.kind = MentionKind::Relation(Some(AliasAt { offset: alias.name.offset, has_columns }));
        }
    }

    pub(super) fn mention_star(&mut self, qualifier: &[ast::Name], offset: usize) -> Result<()> {
        if self.mentions.is_none() {
            return Ok(());
        }
        let item = match qualifier {
            [] => self.level().items.first().cloned().filter(|_| self.level().items.len() == 1),
            _ => self.item(qualifier).map(|(depth, place)| Some(self.levels[depth].items[place].clone()))?,
        };
        match item.filter(|item| !item.is_join).map(|item| item.columns.first().and_then(|own| own.source)) {
            Some(Some((binding, _))) => self.mention(offset, binding, MentionKind::Star),
            Some(None) => {}
            None => self.mention(offset, 0, MentionKind::Rows),
        }
        Ok(())
    }

    fn over_row(&mut self, source: &ast::Expr, table: &Table) -> Result<Expr> {
        let row = self.row_columns(table, &table.name);
        let item = self.row_item(0, &self.bindings[0].written[0], &row);
        // A policy's condition may hold anything that a WHERE may.
        let expr = self.in_level(vec![item], |this| {
            this.in_clause(super::scope::Clause::Where, |this| this.expr(source))
        })?;
        self.typed(expr)
    }

    fn expr_for(&mut self, source: &ast::Expr, table: &Table, purpose: Purpose) -> Result<Expr> {
        match purpose {
            Purpose::Default(column) => self.default_from(source, column),
            Purpose::OverRow => self.over_row(source, table),
        }
    }
}

impl<'a> Binder<'a> {
    /// Whether the search path finds it by its name alone.
    pub fn is_visible(self, schema: ObjectId, name: &str) -> bool {
        let name =
            ast::ObjectName { database: None, schema: None, name: name.to_owned(), offset: 0, only: false };
        self.namespace.find(&name).is_ok_and(|found| found.is_some_and(|found| found.parent() == schema))
    }

    /// An object's name, with its schema's unless the search path finds it.
    pub fn spelled(self, schema: ObjectId, name: &str) -> String {
        if self.is_visible(schema, name) {
            quote_identifier(name).into_owned()
        } else {
            self.qualified(schema, name)
        }
    }

    pub fn qualified(self, schema: ObjectId, name: &str) -> String {
        let schema = self.namespace.catalog.get(schema).map_or("", Object::name);
        format!("{}.{}", quote_identifier(schema), quote_identifier(name))
    }

    /// As [`Self::is_visible`], for a relation or a type.
    pub fn is_in_path(self, object: &Object) -> bool {
        match object {
            Object::Type(_) | Object::Domain(_) => {
                self.namespace.type_object(None, object.name()).is_some_and(|found| found.id() == object.id())
            }
            _ => self.is_visible(object.parent(), object.name()),
        }
    }

    pub fn type_text(self, ty: Type) -> String {
        match (ty, self.namespace.catalog.get(ty.oid().into())) {
            (Type::Array(element), _) => format!("{}[]", self.type_text(*element.get())),
            (Type::Enum(_) | Type::Record(_), Some(object)) if !self.is_in_path(object) => {
                self.qualified(object.schema(), object.name())
            }
            // Without quotes it would mean `bit(1)`.
            (Type::BIT, _) => "\"bit\"".to_owned(),
            _ => ty.to_string(),
        }
    }

    fn noting(self) -> Session<'a> {
        Session { mentions: Some(Vec::new()), ..Session::new(self, Parameters::None) }
    }

    pub fn view_text(self, view: &View) -> Result<String> {
        let mut session = self.noting();
        let relation = session.in_stored(&view.query, |this| {
            this.settled_query(&twill_syntax::parse_query(&view.query.text, this.binder.dialect)?)
        })?;
        let text = self.respelled(&view.query, session.mentions.unwrap_or_default(), false);
        if relation
            .outputs
            .iter()
            .map(|output| output.name.as_str())
            .eq(view.columns.iter().map(|(name, _)| name.as_str()))
        {
            return Ok(text);
        }
        let names: Vec<_> = view.columns.iter().map(|(name, _)| quote_identifier(name)).collect();
        let own: Vec<_> = relation.outputs.iter().map(|output| quote_identifier(&output.name)).collect();
        Ok(self.with_output_names(&text, &own, &names).unwrap_or_else(|| {
            format!("SELECT * FROM ({text}) AS {} ({})", quote_identifier(&view.name), names.join(", "))
        }))
    }

    /// A check of a domain over `ty`, or its default.
    pub fn domain_text(self, sql: &StoredSql, ty: Type, is_default: bool, pretty: bool) -> Result<String> {
        let bind = |session: &mut Session, source: &ast::Expr| match is_default {
            true => session.default_from(source, &Column::new("value".to_owned(), ty)),
            false => {
                let value = session.columns.add("", ty);
                session.domain_check(source, Expr::column(value, ty))
            }
        };
        let mut session = self.noting();
        let expr = session.stored_expr(sql, bind)?;
        let reads_back = |text: &String| {
            let source = twill_syntax::parse_expr(text, self.dialect);
            source.and_then(|source| bind(&mut self.noting(), &source)).is_ok_and(|read| read == expr)
        };
        let printer = Printer { binder: self, table: None, pretty };
        let printed = if is_default { printer.default(&expr) } else { printer.whole(&expr) };
        Ok(printed
            .filter(reads_back)
            .unwrap_or_else(|| self.respelled(sql, session.mentions.unwrap_or_default(), false)))
    }

    /// `pretty` leaves out the parentheses that are not needed.
    pub fn expr_text(self, sql: &StoredSql, table: &Table, purpose: Purpose, pretty: bool) -> Result<String> {
        let mut session = self.noting();
        let expr = session.stored_expr(sql, |this, source| this.expr_for(source, table, purpose))?;
        let reads_back = |text: &String| {
            let mut session = self.noting();
            session.bindings.push(table_binding(vec![table.name.clone()], table));
            let source = twill_syntax::parse_expr(text, self.dialect);
            source.and_then(|source| session.expr_for(&source, table, purpose)).is_ok_and(|read| read == expr)
        };
        let printer = Printer { binder: self, table: Some(table), pretty };
        let printed = match purpose {
            Purpose::Default(_) => printer.default(&expr),
            Purpose::OverRow => printer.whole(&expr),
        };
        Ok(printed.filter(reads_back).unwrap_or_else(|| {
            let text = self.respelled(
                sql,
                session.mentions.unwrap_or_default(),
                matches!(purpose, Purpose::OverRow),
            );
            // Or else each dump and restore would add a pair of parentheses.
            let inner = text.strip_prefix('(').and_then(|rest| rest.strip_suffix(')'));
            let is_enclosed =
                inner.is_some_and(|inner| twill_syntax::parse_expr(inner, self.dialect).is_ok());
            if pretty || is_enclosed || matches!(purpose, Purpose::Default(_)) {
                text
            } else {
                format!("({text})")
            }
        }))
    }

    /// The length of the literal at `offset`, and one that has its first meaning under this session's settings.
    fn respelled_literal(self, sql: &StoredSql, offset: usize, ty: Type) -> Option<(usize, String)> {
        let (length, written) = twill_syntax::leading_string(&sql.text[offset..], self.dialect)?;
        let value = text::parse_at(&written, ty, &sql.style().ok()?, &|| sql.written_at).ok()?;
        Some((
            length,
            format!("'{}'", text::to_string(&value, ty, &self.environment.style).replace('\'', "''")),
        ))
    }

    /// With `is_over_row`, the text is an expression over a row of the first binding.
    fn respelled(self, sql: &StoredSql, mut mentions: Vec<Mention>, is_over_row: bool) -> String {
        mentions.sort_by_key(|mention| mention.offset);
        mentions.dedup_by_key(|mention| mention.offset);
        let mut edits = Vec::new();
        for &Mention { offset, binding: place, kind } in &mentions {
            let rest = &sql.text[offset..];
            if let MentionKind::Literal(ty) = kind {
                let literal = self.respelled_literal(sql, offset, ty);
                edits.extend(literal.map(|(length, literal)| (offset..offset + length, literal)));
                continue;
            }
            let Some(binding) = sql.bindings.get(place) else { continue };
            let Some(object) = self.namespace.catalog.get(binding.object) else { continue };
            let is_nested = || Reshaping::needs_subquery(&sql.text, place, &mentions);
            let reshaping = || Reshaping::new(self, &sql.text, binding, object, is_nested());
            if kind == MentionKind::Star {
                edits.extend(reshaping().star(offset));
                continue;
            }
            if let Some((length, _)) = twill_syntax::leading_string(rest, self.dialect) {
                let name = self.spelled(object.parent(), object.name()).replace('\'', "''");
                edits.push((offset..offset + length, format!("'{name}'")));
                continue;
            }
            let Some(length) = twill_syntax::name_length(rest, self.dialect) else { continue };
            let replacement = match kind {
                MentionKind::Column { position, is_in_subquery } if is_over_row && place == 0 => {
                    let now = binding_of(Vec::new(), object, self.namespace.catalog).columns;
                    let name = now[position].as_deref().map(quote_identifier);
                    // In a subquery, a name alone may mean a column of one of its own tables.
                    name.map(|name| match is_in_subquery {
                        true => format!("{}.{name}", quote_identifier(object.name())),
                        false => name.into_owned(),
                    })
                }
                MentionKind::Function => Some(self.extension_member(object, &binding.written[0])),
                MentionKind::Type => Some(object.as_type().map_or_else(
                    || self.qualified(object.schema(), object.name()),
                    |own| self.type_text(own.ty),
                )),
                MentionKind::Relation(alias) => {
                    edits.extend(reshaping().relation(offset..offset + length, alias));
                    None
                }
                _ => None,
            };
            edits.extend(replacement.map(|text| (offset..offset + length, text)));
        }
        edited(&sql.text, edits)
    }

    /// The name of a function or operator class, with its extension's schema unless that is in the search path.
    pub fn extension_member(self, extension: &Object, name: &str) -> String {
        let mut path = self.namespace.search_path.iter();
        let is_in_path = path.any(|name| self.namespace.schema(name) == Some(extension.schema()));
        if is_in_path { name.to_owned() } else { self.qualified(extension.schema(), name) }
    }
}
