//! A table and its parts, in MySQL's words.

use std::fmt::Write;

use twill_catalog::{Column, ForeignKey, Index, IndexColumn, ReferentialAction, StoredSql, Table};
use twill_syntax::ast::ExprKind;
use twill_syntax::mysql_text::string_literal;
use twill_types::{Error, Result, Value, text};

use crate::session::State;

pub(super) fn quoted(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}

pub(super) fn action_name(action: ReferentialAction) -> &'static str {
    ["NO ACTION", "RESTRICT", "CASCADE", "SET NULL", "SET DEFAULT"][action as usize]
}

/// MySQL has many spellings of it, and prints one.
fn current_time(sql: &StoredSql) -> Option<String> {
    let ExprKind::Call(call) = twill_syntax::parse_expr(&sql.text, sql.dialect).ok()?.kind else {
        return None;
    };
    let digits = match call.arguments.first().map(|own| &own.kind) {
        Some(ExprKind::Number(digits)) if digits != "0" => format!("({digits})"),
        _ => String::new(),
    };
    matches!(call.name.name.as_str(), "now" | "current_timestamp" | "localtime" | "localtimestamp")
        .then(|| format!("CURRENT_TIMESTAMP{digits}"))
}

pub(super) enum Default {
    Literal(String),
    Computed(String),
}

pub(super) fn on_update(column: &Column) -> Option<String> {
    column.on_update.as_ref().and_then(current_time)
}

impl State {
    /// By position.
    pub(super) fn defaults_of(&self, table: &Table) -> Result<Vec<Option<Default>>> {
        let (exprs, environment) =
            (self.with_binder(|binder| binder.table_exprs(table))?.defaults, self.environment());
        let describe = |(column, expr): (&Column, twill_plan::Expr)| {
            let sql = column.default.as_ref().filter(|_| column.identity.is_none())?;
            if let Some(now) = current_time(sql) {
                return Some(Default::Computed(now));
            }
            if sql.text.contains('(') && !sql.text.starts_with(['\'', '"']) {
                let inner = sql
                    .text
                    .strip_prefix('(')
                    .and_then(|text| text.strip_suffix(')'))
                    .filter(|_| sql.dialect.is_mysql());
                return Some(Default::Computed(inner.unwrap_or(&sql.text).to_owned()));
            }
            let context = twill_functions::Context::without_host(&environment);
            match expr.eval(&mut twill_plan::Frame::default(), &context) {
                Ok(Value::Null) => None,
                Ok(value) => {
                    let mut bytes = Vec::new();
                    text::format_mysql(&value, column.ty, &environment.style, &mut bytes);
                    Some(Default::Literal(String::from_utf8_lossy(&bytes).into_owned()))
                }
                Err(_) => Some(Default::Computed(sql.text.clone())),
            }
        };
        Ok(table.columns.iter().zip(exprs).map(describe).collect())
    }

    /// The number that the table's AUTO_INCREMENT column gets next.
    pub(super) fn next_number(&self, table: &Table) -> Result<Option<i64>> {
        let Some((position, _)) = table.live_columns().find(|(_, column)| column.identity.is_some()) else {
            return Ok(None);
        };
        let state = self
            .owned_sequences(table.id, Some(position))
            .first()
            .map(|own| self.instance.sequences.state(own, &self.client));
        Ok(state.transpose()?.map(|(value, is_used)| value.saturating_add(is_used.into())))
    }

    pub(super) fn table_definition(&self, table: &Table) -> Result<String> {
        let has_predicate =
            table.indexes.iter().any(|index| index.predicate.is_some() || index.exclusion.is_some());
        if has_predicate || table.partitionings().any(|(_, own)| !own.automatic && !own.keys.is_empty()) {
            return Err(Error::unsupported(
                "SHOW CREATE TABLE with a partition clause, partial index or exclusion constraint",
            ));
        }
        let keys = table.indexes.iter().flat_map(|index| &index.expressions).map(|own| &own.sql);
        let stored = table
            .checks
            .iter()
            .map(|own| &own.condition)
            .chain(table.generated_columns().map(|(_, own)| &own.sql));
        let is_outdated = |own: &twill_catalog::Binding| {
            own.used.iter().any(|at| own.columns[*at].as_deref() != Some(&table.columns[*at].name))
        };
        if stored.chain(keys).any(|sql| is_outdated(&sql.bindings[0])) {
            return Err(Error::unsupported("SHOW CREATE TABLE with an expression on a renamed column"));
        }
        let (defaults, collation) = (self.defaults_of(table)?, self.collation_in(table));
        let column = |position: usize| {
            self.column_line(&table.columns[position], defaults[position].as_ref(), collation)
        };
        let mut lines: Vec<_> = table.listed_positions().map(column).collect();
        let mut indexes: Vec<_> = table.named_indexes().collect();
        indexes.sort_by_key(|index| (!index.is_primary(), !index.is_unique()));
        lines.extend(indexes.into_iter().map(|index| self.index_line(table, index)));
        lines.extend(table.foreign_keys.iter().map(|key| self.foreign_key_line(table, key)));
        lines.extend(table.checks.iter().filter(|check| !check.is_not_null).map(|check| {
            let enforced = if check.not_enforced { " NOT ENFORCED" } else { "" };
            format!("CONSTRAINT {} CHECK (({})){enforced}", quoted(&check.name), check.condition.text)
        }));
        let mut text =
            format!("CREATE TABLE {} (\n  {}\n) ENGINE=InnoDB", quoted(&table.name), lines.join(",\n  "));
        if let Some(next) = self.next_number(table)?.filter(|next| *next > 1) {
            _ = write!(text, " AUTO_INCREMENT={next}");
        }
        if let Some(own) = collation.as_mysql() {
            _ = write!(text, " DEFAULT CHARSET={} COLLATE={}", own.charset, own.name);
        }
        Ok(text + &self.comment_clause(" COMMENT=", table.comment.as_deref()))
    }

    fn comment_clause(&self, start: &str, comment: Option<&str>) -> String {
        comment.map(|text| format!("{start}{}", string_literal(text, self.dialect()))).unwrap_or_default()
    }

    fn column_line(
        &self,
        column: &Column,
        default: Option<&Default>,
        usual: twill_types::Collation,
    ) -> String {
        let ty = column.ty.mysql_name();
        let mut line = format!("{} {ty}", quoted(&column.name));
        if let Some(own) = column.collation.as_mysql().filter(|_| column.collation != usual) {
            _ = write!(line, " CHARACTER SET {} COLLATE {}", own.charset, own.name);
        }
        if let Some(own) = &column.generated {
            _ = write!(
                line,
                " GENERATED ALWAYS AS (({})) {}",
                own.sql.text,
                if own.is_virtual { "VIRTUAL" } else { "STORED" }
            );
        }
        line += if column.not_null {
            " NOT NULL"
        } else if ty.starts_with("timestamp") {
            " NULL"
        } else {
            ""
        };
        _ = match default {
            Some(Default::Literal(text)) if ["text", "blob", "json"].iter().any(|end| ty.ends_with(end)) => {
                write!(line, " DEFAULT ({})", string_literal(text, self.dialect()))
            }
            Some(Default::Literal(text)) => write!(line, " DEFAULT {}", string_literal(text, self.dialect())),
            Some(Default::Computed(text)) if text.starts_with("CURRENT_TIMESTAMP") => {
                write!(line, " DEFAULT {text}")
            }
            Some(Default::Computed(text)) => write!(line, " DEFAULT ({text})"),
            None if column.identity.is_some() => write!(line, " AUTO_INCREMENT"),
            None if column.not_null
                || column.generated.is_some()
                || ty.ends_with("text")
                || ty.ends_with("blob") =>
            {
                Ok(())
            }
            None => write!(line, " DEFAULT NULL"),
        };
        line.extend(on_update(column).map(|now| format!(" ON UPDATE {now}")));
        line + &self.comment_clause(" COMMENT ", column.comment.as_deref())
    }

    fn index_line(&self, table: &Table, index: &Index) -> String {
        let key = |own: &IndexColumn| {
            let source = index.expression(own.position).map_or_else(
                || quoted(&table.columns[own.position].name),
                |own| format!("({})", own.sql.text),
            );
            source + if own.order.descending { " DESC" } else { "" }
        };
        let start = match index.is_primary() {
            true => "PRIMARY KEY".to_owned(),
            false => format!(
                "{}KEY {}",
                if index.is_unique() { "UNIQUE " } else { "" },
                quoted(index.mysql_name())
            ),
        };
        let keys: Vec<_> = index.columns.iter().map(key).collect();
        format!("{start} ({}){}", keys.join(","), self.comment_clause(" COMMENT ", index.comment.as_deref()))
    }

    fn foreign_key_line(&self, table: &Table, key: &ForeignKey) -> String {
        let names = |table: &Table, positions: &[usize]| {
            positions.iter().map(|own| quoted(&table.columns[*own].name)).collect::<Vec<_>>().join(", ")
        };
        let parent = self.table(key.referenced_table);
        let mut line = format!(
            "CONSTRAINT {} FOREIGN KEY ({}) REFERENCES {} ({})",
            quoted(&key.name),
            names(table, &key.columns),
            quoted(&parent.name),
            names(&parent, &key.referenced_columns)
        );
        for (event, action) in [("DELETE", key.on_delete), ("UPDATE", key.on_update)] {
            line.extend(
                (action != ReferentialAction::NoAction)
                    .then(|| format!(" ON {event} {}", action_name(action))),
            );
        }
        line
    }
}
