//! Shows a relation to a stored text with the columns that it had when the text was written.
//!
//!   FROM t            as written, with columns a and b
//!   FROM t AS t (a)   once a is renamed
//!
//! A `*` is spelled out once there are new columns. Where that cannot be done, a subquery takes the relation's
//! place. It comes last, because no view is updatable through one and it has no primary key to group by.

use std::borrow::Cow;
use std::ops::Range;

use twill_catalog::{Binding, Object};
use twill_syntax::ast::ExprKind;
use twill_types::quote_identifier;

use super::Binder;
use super::respell::{AliasAt, Mention, MentionKind};
use super::stored::binding_of;

/// A span of a text, and what takes its place.
type Edit = (Range<usize>, String);

pub(super) fn edited(text: &str, mut edits: Vec<Edit>) -> String {
    edits.sort_by_key(|(span, _)| span.start);
    let (mut result, mut done) = (String::new(), 0);
    for (span, replacement) in edits {
        result.extend([&text[done..span.start], &replacement]);
        done = span.end;
    }
    result + &text[done..]
}

/// The span of `*` or `t.*`, and the qualifier with its dot.
fn star_at(text: &str, offset: usize) -> Option<(Range<usize>, &str)> {
    let qualifier = &text[offset..offset + text[offset..].find('*')?];
    (qualifier.is_empty() || qualifier.trim_end().ends_with('.'))
        .then_some((offset..offset + qualifier.len() + 1, qualifier))
}

/// Unlike a name, a `*` can stand right beside a word.
fn spelled_out(text: &str, star: Range<usize>, columns: impl Iterator<Item = String>) -> Edit {
    let gap = |is_needed| if is_needed { " " } else { "" };
    let before = gap(text[..star.start].ends_with(char::is_alphabetic));
    let after = gap(text[star.end..].starts_with(char::is_alphabetic));
    (star, format!("{before}{}{after}", columns.collect::<Vec<_>>().join(", ")))
}

pub(super) struct Reshaping<'a> {
    binder: Binder<'a>,
    text: &'a str,
    object: &'a Object,
    then: &'a Binding,
    now: Binding,
    needs_subquery: bool,
}

impl<'a> Reshaping<'a> {
    pub fn new(
        binder: Binder<'a>,
        text: &'a str,
        then: &'a Binding,
        object: &'a Object,
        needs_subquery: bool,
    ) -> Self {
        let now = binding_of(Vec::new(), object, binder.namespace.catalog);
        Self { binder, text, object, then, now, needs_subquery }
    }

    /// Whether the text would see a new column of that binding, whatever its name.
    pub fn needs_subquery(text: &str, place: usize, mentions: &[Mention]) -> bool {
        text.to_lowercase().contains("natural")
            || mentions.iter().any(|mention| match mention.kind {
                MentionKind::Rows => true,
                MentionKind::Relation(alias) => {
                    mention.binding == place && alias.is_some_and(|own| own.has_columns)
                }
                MentionKind::Star => mention.binding == place && star_at(text, mention.offset).is_none(),
                _ => false,
            })
    }

    fn old_name(&self, position: usize) -> Option<&'a str> {
        self.then.columns.get(position)?.as_deref()
    }

    fn could_be_meant(&self, name: &str) -> bool {
        self.text.to_lowercase().contains(&name.to_lowercase())
            || self.then.listed().any(|(_, old)| old == name)
    }

    /// Whether the text needs the old names.
    fn has_changed(&self) -> bool {
        self.now.listed().any(|(position, name)| {
            self.old_name(position) != Some(name)
                && (self.needs_subquery || self.then.used.contains(&position) || self.could_be_meant(name))
        })
    }

    pub fn star(&self, offset: usize) -> Option<Edit> {
        let has_grown = self.now.listed().any(|(position, _)| self.old_name(position).is_none());
        let (span, qualifier) = star_at(self.text, offset).filter(|_| has_grown && !self.needs_subquery)?;
        let columns = self.then.listed().map(|(_, name)| format!("{qualifier}{}", quote_identifier(name)));
        Some(spelled_out(self.text, span, columns))
    }

    /// `span` is that of the relation's name.
    pub fn relation(&self, span: Range<usize>, alias: Option<AliasAt>) -> Vec<Edit> {
        let mut name = self.name();
        let (written, has_changed) =
            (self.then.written.last().map_or("", String::as_str), self.has_changed());
        let mut list = String::new();
        if has_changed && self.needs_subquery {
            name = format!("(SELECT {} FROM {name})", self.select_list());
        } else if has_changed {
            list = format!(" ({})", self.alias_list());
        }
        match alias {
            // `TABLE t` takes no alias.
            None if let Some(start) = self.table_keyword_before(span.start) => {
                let alias = quote_identifier(written);
                vec![(
                    start..span.end,
                    format!("SELECT {} FROM {} AS {alias}", self.select_list(), self.name()),
                )]
            }
            Some(AliasAt { offset, .. }) => {
                let end = offset
                    + twill_syntax::name_length(&self.text[offset..], self.binder.dialect).unwrap_or(0);
                vec![(span, name), (end..end, list)]
            }
            None if has_changed || written != self.object.name() => {
                vec![(span, format!("{name} AS {}{list}", quote_identifier(written)))]
            }
            None => vec![(span, name)],
        }
    }

    fn name(&self) -> String {
        self.binder.spelled(self.object.parent(), self.object.name())
    }

    fn table_keyword_before(&self, offset: usize) -> Option<usize> {
        let before = self.text[..offset].trim_end();
        let start = before.trim_end_matches(|own: char| own.is_alphanumeric() || own == '_').len();
        before[start..].eq_ignore_ascii_case("table").then_some(start)
    }

    fn select_list(&self) -> String {
        let column = |(position, old): (usize, &str)| {
            self.now.columns[position].as_deref().map(|name| match name == old {
                true => quote_identifier(old).into_owned(),
                false => format!("{} AS {}", quote_identifier(name), quote_identifier(old)),
            })
        };
        self.then.listed().filter_map(column).collect::<Vec<_>>().join(", ")
    }

    /// Up to the last column that needs another name.
    fn alias_list(&self) -> String {
        let (mut names, mut needed) = (Vec::new(), 0);
        for (position, own) in self.now.listed() {
            let mut name = self.old_name(position).unwrap_or(own).to_owned();
            let mut spares = (0..).map(|number| format!("unused_{position}_{number}"));
            while self.old_name(position).is_none() && self.could_be_meant(&name) {
                name = spares.next().expect("there is no end to them");
            }
            names.push(quote_identifier(&name).into_owned());
            needed = if name == own { needed } else { names.len() };
        }
        names[..needed].join(", ")
    }
}

impl Binder<'_> {
    /// Gives a simple query's outputs other names in its select list, so that a view of it stays updatable.
    pub(super) fn with_output_names(
        self,
        text: &str,
        own: &[Cow<str>],
        wanted: &[Cow<str>],
    ) -> Option<String> {
        let query =
            twill_syntax::parse_query(text, self.dialect).ok().filter(|query| query.order_by.is_empty())?;
        let items = &super::only_source(&query)?.0.items;
        let end_of = |offset: usize| Some(offset + twill_syntax::name_length(&text[offset..], self.dialect)?);
        // One `*` at most can stand for the outputs that are left over.
        let mut starred = Some((own.len() + 1).checked_sub(items.len())?);
        let (mut edits, mut names) = (Vec::new(), own.iter().zip(wanted));
        for item in items {
            match (&item.expr.kind, &item.alias) {
                (ExprKind::Field(_, None), _) => return None,
                (ExprKind::Star(_), _) => {
                    let (span, qualifier) = star_at(text, item.expr.offset)?;
                    let columns = names.by_ref().take(starred.take()?);
                    let columns = columns.map(|(own, wanted)| format!("{qualifier}{own} AS {wanted}"));
                    edits.push(spelled_out(text, span, columns));
                }
                (kind, alias) => match (names.next()?, kind, alias) {
                    ((own, wanted), ..) if own == wanted => {}
                    ((_, wanted), _, Some(alias)) => {
                        edits.push((alias.offset..end_of(alias.offset)?, wanted.to_string()))
                    }
                    ((_, wanted), ExprKind::Column(path), None) => {
                        let end = end_of(path[0].offset)?;
                        edits.push((end..end, format!(" AS {wanted}")));
                    }
                    _ => return None,
                },
            }
        }
        Some(edited(text, edits)).filter(|text| twill_syntax::parse_query(text, self.dialect).is_ok())
    }
}
