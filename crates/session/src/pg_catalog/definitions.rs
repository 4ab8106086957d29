//! The SQL that would make an index, a constraint or a partition key, as the `pg_get_*def` functions give it.

use twill_catalog::{Index, IndexKind, KeyExpression, ObjectId, PartitionKey, ReferentialAction, Timing};
use twill_types::{Result, quote_identifier};

use super::constraints::Constraint;
use super::scope::{Rows, Scope};

fn names(own: Rows, positions: impl IntoIterator<Item = usize>) -> String {
    positions
        .into_iter()
        .map(|position| quote_identifier(&own.table.columns[position].name))
        .collect::<Vec<_>>()
        .join(", ")
}

fn clause(is_present: bool, text: impl FnOnce() -> String) -> String {
    if is_present { text() } else { String::new() }
}

fn included(own: Rows, index: &Index) -> String {
    clause(!index.included.is_empty(), || {
        format!(" INCLUDE ({})", names(own, index.included.iter().copied()))
    })
}

fn parameters(index: &Index) -> String {
    let option = |(name, value): &(String, String)| match quote_identifier(value) == *value {
        true => format!("{name}={value}"),
        false => format!("{name}='{}'", value.replace('\'', "''")),
    };
    let options: Vec<_> = index.tuning.options.iter().map(option).collect();
    clause(!options.is_empty(), || format!(" WITH ({})", options.join(", ")))
}

fn nulls(index: &Index) -> &'static str {
    if index.nulls_not_distinct { " NULLS NOT DISTINCT" } else { "" }
}

impl Scope<'_> {
    /// A call stands by itself in a list of keys, and any other expression needs parentheses.
    fn key_text(&self, own: Rows, key: &KeyExpression, pretty: bool) -> Result<String> {
        let text = self.over_row(&key.sql, own.table, pretty)?;
        let is_call = twill_syntax::parse_expr(&text, self.binder.dialect)
            .is_ok_and(|expr| matches!(expr.kind, twill_syntax::ast::ExprKind::Call(_)));
        Ok(if is_call && !text.starts_with('(') { text } else { format!("({text})") })
    }

    /// Whether a dump will make and attach an index for each child.
    fn children_name(&self, own: Rows, index: &Index) -> bool {
        let children = self.catalog.dependents(own.table.id).filter(|object| object.as_child().is_some());
        let mut children = children.filter(|child| {
            self.rows_of(child).and_then(|rows| self.parent_of(rows)) == Some(own.object.id())
        });
        self.catalog.has_children(own.object)
            && children.all(|child| child.indexes().any(|named| index.serves(named)))
    }

    fn indexed_text(&self, own: Rows, index: &Index, position: usize, pretty: bool) -> Result<String> {
        index
            .expression(position)
            .map_or_else(|| Ok(names(own, [position])), |key| self.key_text(own, key, pretty))
    }

    /// One of an index's columns, with its class and order.
    fn index_key(&self, own: Rows, index: &Index, place: usize, pretty: bool) -> Result<String> {
        let column = index.columns[place];
        let order = ["", " DESC NULLS LAST", " NULLS FIRST", " DESC"]
            [usize::from(column.order.descending) + 2 * usize::from(column.order.nulls_first)];
        let class = index.operator_classes.get(&place).map(|class| {
            match self.created("pg_trgm").filter(|_| class.ends_with("_trgm_ops")) {
                Some(extension) => format!(" {}", self.binder.extension_member(extension, class)),
                None => format!(" {}", quote_identifier(class)),
            }
        });
        let class = class.unwrap_or_default();
        let implied = index
            .expression(column.position)
            .map_or_else(|| own.table.columns[column.position].collation, |key| key.collation);
        let collation =
            (column.collation != implied && index.method.is_ordered() && !class.ends_with("_pattern_ops"))
                .then(|| self.collation_text(column.collation.id()))
                .flatten()
                .map(|name| format!(" COLLATE {name}"));
        Ok(format!(
            "{}{}{class}{order}",
            self.indexed_text(own, index, column.position, pretty)?,
            collation.unwrap_or_default()
        ))
    }

    /// With `is_whole`, the statement, and else only its keys.
    pub fn statistics_definition(&self, id: ObjectId, is_whole: bool) -> Result<Option<String>> {
        let own = self.holder(id).and_then(|object| self.rows_of(object));
        let Some((own, statistics)) =
            own.and_then(|own| Some((own, own.statistics().iter().find(|own| own.id == id)?)))
        else {
            return Ok(None);
        };
        let columns = statistics.positions.iter().map(|position| Ok(names(own, [*position])));
        let keys = columns.chain(statistics.expressions.iter().map(|key| self.key_text(own, key, true)));
        let keys = keys.collect::<Result<Vec<_>>>()?.join(", ");
        let kinds =
            clause(matches!(statistics.kinds.len(), 1 | 2), || format!(" ({})", statistics.kinds.join(", ")));
        let name = self.binder.qualified(own.table.schema, &statistics.name);
        Ok(Some(if is_whole {
            format!("CREATE STATISTICS {name}{kinds} ON {keys} FROM {}", self.spelled(own.object))
        } else {
            keys
        }))
    }

    /// With a column's number, only that column.
    pub fn index_definition(&self, id: ObjectId, column: usize, pretty: bool) -> Result<Option<String>> {
        let Some((own, index)) = self.index(id) else { return Ok(None) };
        let key = |position| self.indexed_text(own, index, position, pretty);
        if column > 0 {
            return index.written_positions().nth(column - 1).map_or(Ok(String::new()), key).map(Some);
        }
        let keys = index.written_places().into_iter().map(|place| self.index_key(own, index, place, pretty));
        let predicate = index
            .predicate
            .as_ref()
            .map(|predicate| self.over_row(&predicate.sql, own.table, pretty))
            .transpose()?;
        Ok(Some(format!(
            "CREATE {}INDEX {} ON {}{} USING {} ({}){}{}{}{}",
            if matches!(index.kind, IndexKind::Plain | IndexKind::Exclusion) { "" } else { "UNIQUE " },
            quote_identifier(&index.name),
            if self.children_name(own, index) { "ONLY " } else { "" },
            if pretty {
                self.spelled(own.object)
            } else {
                self.state.qualified_name(own.object.parent(), own.object.name())
            },
            index.declared_method().name(),
            keys.collect::<Result<Vec<_>>>()?.join(", "),
            included(own, index),
            nulls(index),
            parameters(index),
            predicate.map(|predicate| format!(" WHERE {predicate}")).unwrap_or_default(),
        )))
    }

    pub fn constraint_definition(&self, id: ObjectId, pretty: bool) -> Result<Option<String>> {
        let holder = self.holder(id).into_iter();
        // A child's checks and foreign keys have ids among its table's.
        let children = holder.clone().flat_map(|table| {
            self.catalog.dependents(table.id()).filter(|object| object.as_child().is_some())
        });
        let find = |own: Rows<'_>| own.constraints().position(|(own_id, _)| own_id == id);
        let Some((own, place)) = holder
            .chain(children)
            .filter_map(|object| self.rows_of(object))
            .find_map(|own| Some((own, find(own)?)))
        else {
            return self.domain_check_definition(id, pretty);
        };
        let (_, constraint) = own.constraints().nth(place).expect("it was just found");
        let body = match constraint {
            Constraint::NotNull(position) => format!("NOT NULL {}", names(own, [position])),
            Constraint::Check(check) if check.is_not_null => {
                format!("NOT NULL {}", names(own, check.not_null_position()))
            }
            Constraint::Key(index @ Index { exclusion: Some(exclusion), .. }) => {
                let key = |(place, operator): &(usize, String)| {
                    Ok(format!("{} WITH {operator}", self.index_key(own, index, *place, pretty)?))
                };
                let keys = exclusion.operators.iter().map(key).collect::<Result<Vec<_>>>()?;
                let predicate = index
                    .predicate
                    .as_ref()
                    .map(|key| self.over_row(&key.sql, own.table, pretty))
                    .transpose()?;
                let predicate = predicate.map(|text| format!(" WHERE ({text})")).unwrap_or_default();
                format!(
                    "EXCLUDE USING {} ({}){}{predicate}",
                    exclusion.method,
                    keys.join(", "),
                    included(own, index)
                )
            }
            Constraint::Check(check) => {
                format!("CHECK ({})", self.over_row(&check.condition, own.table, pretty)?)
            }
            Constraint::Key(index) => {
                let kind = if index.is_primary() { "PRIMARY KEY" } else { "UNIQUE" };
                format!("{kind}{} ({}){}", nulls(index), names(own, index.positions()), included(own, index))
            }
            Constraint::Foreign(key) => {
                let Some(parent) = self.referenced(key) else { return Ok(None) };
                let action = |event: &str, action: ReferentialAction| {
                    let words = ["", "RESTRICT", "CASCADE", "SET NULL", "SET DEFAULT"][action as usize];
                    clause(!words.is_empty(), || format!(" ON {event} {words}"))
                };
                format!(
                    "FOREIGN KEY ({}) REFERENCES {}({}){}{}{}{}",
                    names(own, key.columns.iter().copied()),
                    self.spelled(parent.object),
                    names(parent, key.referenced_columns.iter().copied()),
                    if key.match_full { " MATCH FULL" } else { "" },
                    action("UPDATE", key.on_update),
                    action("DELETE", key.on_delete),
                    clause(!key.set_columns.is_empty(), || format!(
                        " ({})",
                        names(own, key.set_columns.iter().copied())
                    )),
                )
            }
        };
        let timing = match constraint.timing() {
            Timing::NotDeferrable => "",
            Timing::InitiallyImmediate => " DEFERRABLE",
            Timing::InitiallyDeferred => " DEFERRABLE INITIALLY DEFERRED",
        };
        let is_row_test = matches!(constraint, Constraint::Check(_) | Constraint::NotNull(_));
        let inheritance = if is_row_test && constraint.is_no_inherit(own) { " NO INHERIT" } else { "" };
        let state = match constraint.is_enforced() {
            true if constraint.is_valid() => "",
            true => " NOT VALID",
            false => " NOT ENFORCED",
        };
        Ok(Some(format!("{body}{inheritance}{timing}{state}")))
    }

    pub fn partition_key_definition(&self, id: ObjectId) -> Result<Option<String>> {
        let own = self.holder(id).and_then(|object| self.rows_of(object));
        let Some((own, (method, keys))) = own.and_then(|own| Some((own, self.division_of(own)?))) else {
            return Ok(None);
        };
        let key = |key: &PartitionKey| match key.uncollated() {
            PartitionKey::Expression(key) => self.key_text(own, key, false),
            _ => Ok(names(own, key.positions().iter().copied())),
        };
        Ok(Some(format!(
            "{} ({})",
            method.to_uppercase(),
            keys.into_iter().map(key).collect::<Result<Vec<_>>>()?.join(", ")
        )))
    }
}
