//! MySQL's `information_schema`, which spans the databases and shows the `public` schema of each.

use twill_catalog::{Actor, Column, Object, Privileges, Table};
use twill_planner::SystemView;
use twill_types::Type::{Int8, Text};
use twill_types::{Collation, Result, Type, Value};

use super::definition::{Default, action_name, on_update};
use crate::session::State;

const NAME: Type = Type::Varchar(Some(64));

const fn view(name: &'static str, columns: &'static [(&'static str, Type)]) -> SystemView {
    SystemView::new(SystemView::MYSQL_SCHEMA, name, columns)
}

/// Its rows start with a catalog, a database and a table.
const fn by_table(name: &'static str, columns: &'static [(&'static str, Type)]) -> SystemView {
    SystemView { keys: &[2], ..view(name, columns) }
}

pub(crate) const VIEWS: &[SystemView] = &[
    view(
        "mysql schemata",
        &[
            ("CATALOG_NAME", NAME),
            ("SCHEMA_NAME", NAME),
            ("DEFAULT_CHARACTER_SET_NAME", NAME),
            ("DEFAULT_COLLATION_NAME", NAME),
            ("SQL_PATH", NAME),
            ("DEFAULT_ENCRYPTION", NAME),
        ],
    ),
    view(
        "mysql collations",
        &[
            ("COLLATION_NAME", NAME),
            ("CHARACTER_SET_NAME", NAME),
            ("ID", Int8),
            ("IS_DEFAULT", NAME),
            ("IS_COMPILED", NAME),
            ("SORTLEN", Int8),
            ("PAD_ATTRIBUTE", NAME),
        ],
    ),
    by_table(
        "mysql tables",
        &[
            ("TABLE_CATALOG", NAME),
            ("TABLE_SCHEMA", NAME),
            ("TABLE_NAME", NAME),
            ("TABLE_TYPE", NAME),
            ("ENGINE", NAME),
            ("VERSION", Int8),
            ("ROW_FORMAT", NAME),
            ("TABLE_ROWS", Int8),
            ("AUTO_INCREMENT", Int8),
            ("TABLE_COLLATION", NAME),
            ("CREATE_OPTIONS", NAME),
            ("TABLE_COMMENT", Text),
            ("AVG_ROW_LENGTH", Int8),
            ("DATA_LENGTH", Int8),
            ("INDEX_LENGTH", Int8),
            ("CREATE_TIME", Type::Timestamp(Some(0))),
            ("UPDATE_TIME", Type::Timestamp(Some(0))),
        ],
    ),
    by_table(
        "mysql columns",
        &[
            ("TABLE_CATALOG", NAME),
            ("TABLE_SCHEMA", NAME),
            ("TABLE_NAME", NAME),
            ("COLUMN_NAME", NAME),
            ("ORDINAL_POSITION", Int8),
            ("COLUMN_DEFAULT", Text),
            ("IS_NULLABLE", NAME),
            ("DATA_TYPE", NAME),
            ("CHARACTER_MAXIMUM_LENGTH", Int8),
            ("CHARACTER_OCTET_LENGTH", Int8),
            ("NUMERIC_PRECISION", Int8),
            ("NUMERIC_SCALE", Int8),
            ("DATETIME_PRECISION", Int8),
            ("CHARACTER_SET_NAME", NAME),
            ("COLLATION_NAME", NAME),
            ("COLUMN_TYPE", Text),
            ("COLUMN_KEY", NAME),
            ("EXTRA", NAME),
            ("PRIVILEGES", NAME),
            ("COLUMN_COMMENT", Text),
            ("GENERATION_EXPRESSION", Text),
            ("SRS_ID", Int8),
        ],
    ),
    by_table(
        "mysql statistics",
        &[
            ("TABLE_CATALOG", NAME),
            ("TABLE_SCHEMA", NAME),
            ("TABLE_NAME", NAME),
            ("NON_UNIQUE", Int8),
            ("INDEX_SCHEMA", NAME),
            ("INDEX_NAME", NAME),
            ("SEQ_IN_INDEX", Int8),
            ("COLUMN_NAME", NAME),
            ("COLLATION", NAME),
            ("CARDINALITY", Int8),
            ("SUB_PART", Int8),
            ("PACKED", NAME),
            ("NULLABLE", NAME),
            ("INDEX_TYPE", NAME),
            ("COMMENT", NAME),
            ("INDEX_COMMENT", Text),
            ("IS_VISIBLE", NAME),
            ("EXPRESSION", Text),
        ],
    ),
    by_table(
        "mysql table_constraints",
        &[
            ("CONSTRAINT_CATALOG", NAME),
            ("CONSTRAINT_SCHEMA", NAME),
            ("TABLE_NAME", NAME),
            ("CONSTRAINT_NAME", NAME),
            ("TABLE_SCHEMA", NAME),
            ("CONSTRAINT_TYPE", NAME),
            ("ENFORCED", NAME),
        ],
    ),
    by_table(
        "mysql key_column_usage",
        &[
            ("CONSTRAINT_CATALOG", NAME),
            ("CONSTRAINT_SCHEMA", NAME),
            ("TABLE_NAME", NAME),
            ("CONSTRAINT_NAME", NAME),
            ("TABLE_CATALOG", NAME),
            ("TABLE_SCHEMA", NAME),
            ("COLUMN_NAME", NAME),
            ("ORDINAL_POSITION", Int8),
            ("POSITION_IN_UNIQUE_CONSTRAINT", Int8),
            ("REFERENCED_TABLE_SCHEMA", NAME),
            ("REFERENCED_TABLE_NAME", NAME),
            ("REFERENCED_COLUMN_NAME", NAME),
        ],
    ),
    by_table(
        "mysql referential_constraints",
        &[
            ("CONSTRAINT_CATALOG", NAME),
            ("CONSTRAINT_SCHEMA", NAME),
            ("TABLE_NAME", NAME),
            ("CONSTRAINT_NAME", NAME),
            ("UNIQUE_CONSTRAINT_CATALOG", NAME),
            ("UNIQUE_CONSTRAINT_SCHEMA", NAME),
            ("UNIQUE_CONSTRAINT_NAME", NAME),
            ("MATCH_OPTION", NAME),
            ("UPDATE_RULE", NAME),
            ("DELETE_RULE", NAME),
            ("REFERENCED_TABLE_NAME", NAME),
        ],
    ),
    view(
        "mysql check_constraints",
        &[
            ("CONSTRAINT_CATALOG", NAME),
            ("CONSTRAINT_SCHEMA", NAME),
            ("CONSTRAINT_NAME", NAME),
            ("CHECK_CLAUSE", Text),
        ],
    ),
];

trait Cell {
    fn cell(self) -> Value;
}

impl Cell for &str {
    fn cell(self) -> Value {
        Value::text(self)
    }
}

impl Cell for &String {
    fn cell(self) -> Value {
        Value::text(self)
    }
}

impl Cell for i64 {
    fn cell(self) -> Value {
        Value::Int(self)
    }
}

impl<T: Cell> Cell for Option<T> {
    fn cell(self) -> Value {
        self.map_or(Value::Null, Cell::cell)
    }
}

const NULL: Option<i64> = None;

macro_rules! row {
    ($($cell:expr),*) => { vec![$(Cell::cell($cell)),*] };
}

fn yes_or_no(is_so: bool) -> &'static str {
    if is_so { "YES" } else { "NO" }
}

pub(super) fn is_visible(actor: Actor, object: &Object) -> bool {
    !actor.privileges(object, None).is_empty() || actor.may_on_columns(Privileges::SELECT, object, &[])
}

/// Text that names no collation of MySQL's is compared by code point.
fn collation_names(collation: Collation) -> (&'static str, &'static str) {
    collation.as_mysql().map_or(("utf8mb4", "utf8mb4_0900_bin"), |own| (own.charset, own.name))
}

fn key_kind(table: &Table, position: usize) -> &'static str {
    let led = || table.named_indexes().filter(|index| index.positions().next() == Some(position));
    if table.declared_primary_key().is_some_and(|key| key.positions().any(|own| own == position)) {
        "PRI"
    } else if led().any(|index| index.is_unique() && index.columns.len() == 1) {
        "UNI"
    } else {
        led().next().map_or("", |_| "MUL")
    }
}

fn column_row(column: &Column, place: usize, default: Option<&Default>, key: &str) -> Vec<Value> {
    let full = column.ty.mysql_name();
    let kind = full.split(['(', ' ']).next().unwrap_or_default();
    let mut numbers = full.split(['(', ',', ')']).filter_map(|part| part.parse::<i64>().ok());
    let (first, second) = (numbers.next(), numbers.next());
    let (mut length, mut precision, mut scale, mut fraction) = (None, None, None, None);
    match kind {
        "char" | "varchar" | "binary" | "varbinary" => length = first,
        "enum" => length = column.ty.labels().iter().map(|(_, label)| label.chars().count() as i64).max(),
        "tinytext" | "tinyblob" => length = Some(0xFF),
        "text" | "blob" => length = Some(0xFFFF),
        "mediumtext" | "mediumblob" => length = Some(0xFF_FFFF),
        "longtext" | "longblob" => length = Some(0xFFFF_FFFF),
        "decimal" | "bit" => (precision, scale) = (first, second),
        "float" | "double" => {
            (precision, scale) = (first.or(Some(if kind == "float" { 12 } else { 22 })), second)
        }
        "time" | "datetime" | "timestamp" => fraction = first.or(Some(0)),
        _ if kind.ends_with("int") => {
            (precision, scale) =
                (column.ty.integer_range().map(|range| i64::from(range.end().ilog10()) + 1), Some(0));
        }
        _ => {}
    }
    let mut extra = Vec::new();
    extra.extend(column.identity.map(|_| "auto_increment".to_owned()));
    extra.extend(matches!(default, Some(Default::Computed(_))).then(|| "DEFAULT_GENERATED".to_owned()));
    extra.extend(on_update(column).map(|now| format!("on update {now}")));
    extra.extend(
        column
            .generated
            .as_ref()
            .map(|own| format!("{} GENERATED", if own.is_virtual { "VIRTUAL" } else { "STORED" })),
    );
    let is_text = kind.ends_with("char") || kind.ends_with("text") || matches!(kind, "enum" | "set");
    let (charset, collation) = is_text.then(|| collation_names(column.collation)).unzip();
    let width = charset
        .map_or(1, |name| name.strip_prefix("utf8mb").and_then(|bytes| bytes.parse().ok()).unwrap_or(1));
    let is_counted_in_bytes = kind.ends_with("text");
    let default = default.map(|(Default::Literal(text) | Default::Computed(text))| text);
    let (comment, source) =
        (column.comment.as_deref().unwrap_or(""), column.generated.as_ref().map_or("", |own| &own.sql.text));
    let (name, nullable, privileges) =
        (&column.name, yes_or_no(!column.not_null), "select,insert,update,references");
    row![
        name,
        place as i64 + 1,
        default,
        nullable,
        kind,
        length,
        length.map(|length| length * if is_counted_in_bytes { 1 } else { width }),
        precision,
        scale,
        fraction,
        charset,
        collation,
        &full,
        key,
        &extra.join(" "),
        privileges,
        comment,
        source,
        NULL
    ]
}

impl State {
    /// It may leave out the rows of other tables than `only`.
    pub(crate) fn mysql_schema_rows(&self, view: &str, only: Option<&str>) -> Result<Vec<Vec<Value>>> {
        if view == "collations" {
            let rows = Collation::all_mysql().map(|(_, own)| {
                let (is_default, padding) =
                    (if own.is_default { "Yes" } else { "" }, if own.pads { "PAD SPACE" } else { "NO PAD" });
                row![
                    own.name,
                    own.charset,
                    i64::from(own.number),
                    is_default,
                    "Yes",
                    i64::from(own.pads),
                    padding
                ]
            });
            return Ok(rows.collect());
        }
        let (schema, role, mut rows) = (self.schema(), self.settings().identity.role, Vec::new());
        let catalog = &schema.catalog;
        if view == "schemata" {
            rows.push(row!["def", super::INFORMATION_SCHEMA, "utf8mb3", "utf8mb3_general_ci", NULL, "NO"]);
        }
        for database in catalog.children(Object::DATABASES) {
            let (actor, Object::Database(own)) = (Actor { catalog, database: database.id(), role }, database)
            else {
                continue;
            };
            let Some(public) =
                catalog.find(own.id, "public").filter(|_| actor.may(Privileges::CONNECT, database))
            else {
                continue;
            };
            if view == "schemata" {
                let (charset, collation) =
                    collation_names(own.mysql_collation.unwrap_or_else(Collation::mysql_default));
                rows.push(row!["def", &own.name, charset, collation, NULL, "NO"]);
                continue;
            }
            let objects: Vec<_> = match only {
                Some(name) => catalog.find(public.id(), name).into_iter().collect(),
                None => catalog.children(public.id()).collect(),
            };
            for object in objects.into_iter().filter(|object| is_visible(actor, object)) {
                let start = if view == "check_constraints" {
                    row!["def", &own.name]
                } else {
                    row!["def", &own.name, object.name()]
                };
                let ends = match (view, object) {
                    (_, Object::Table(table)) => self.rows_describing(view, &own.name, table)?,
                    ("tables", Object::View(_)) => vec![row![
                        "VIEW", NULL, NULL, NULL, NULL, NULL, NULL, NULL, "VIEW", NULL, NULL, NULL, NULL,
                        NULL
                    ]],
                    ("columns", Object::View(own)) => {
                        let columns = own.columns.iter().map(|(name, ty)| Column::new(name.clone(), *ty));
                        columns
                            .enumerate()
                            .map(|(place, column)| column_row(&column, place, None, ""))
                            .collect()
                    }
                    _ => Vec::new(),
                };
                rows.extend(ends.into_iter().map(|end| [start.clone(), end].concat()));
            }
        }
        Ok(rows)
    }

    /// From after the table's name.
    fn rows_describing(&self, view: &str, database: &str, table: &Table) -> Result<Vec<Vec<Value>>> {
        let keys = || table.named_indexes().filter(|index| index.is_unique());
        let checks = table.checks.iter().filter(|check| !check.is_not_null);
        let name_at =
            |table: &Table, position: usize| table.columns.get(position).map(|column| column.name.clone());
        let mut rows = Vec::new();
        match view {
            "tables" => {
                let count = self.may_inspect(table.id).then(|| self.row_count(table) as i64);
                let (collation, comment) =
                    (collation_names(self.collation_in(table)).1, table.comment.as_deref().unwrap_or(""));
                rows.push(row![
                    "BASE TABLE",
                    "InnoDB",
                    10,
                    "Dynamic",
                    count,
                    self.next_number(table)?,
                    collation,
                    "",
                    comment,
                    NULL,
                    NULL,
                    NULL,
                    NULL,
                    NULL
                ]);
            }
            "columns" => {
                let defaults = self.defaults_of(table)?;
                rows.extend(table.listed_positions().enumerate().map(|(place, position)| {
                    column_row(
                        &table.columns[position],
                        place,
                        defaults[position].as_ref(),
                        key_kind(table, position),
                    )
                }));
            }
            "statistics" => {
                for index in table.named_indexes() {
                    for (place, own) in (1..).zip(&index.columns) {
                        let column = table.columns.get(own.position);
                        let nullable = if column.is_some_and(|column| column.not_null) { "" } else { "YES" };
                        let (order, comment) = (
                            if own.order.descending { "D" } else { "A" },
                            index.comment.as_deref().unwrap_or(""),
                        );
                        let (name, source) = (
                            column.map(|column| &column.name),
                            index.expression(own.position).map(|own| &own.sql.text),
                        );
                        rows.push(row![
                            i64::from(!index.is_unique()),
                            database,
                            index.mysql_name(),
                            place,
                            name,
                            order,
                            NULL,
                            NULL,
                            NULL,
                            nullable,
                            "BTREE",
                            "",
                            comment,
                            "YES",
                            source
                        ]);
                    }
                }
            }
            "table_constraints" => {
                rows.extend(keys().map(|key| {
                    row![
                        key.mysql_name(),
                        database,
                        if key.is_primary() { "PRIMARY KEY" } else { "UNIQUE" },
                        "YES"
                    ]
                }));
                rows.extend(
                    table.foreign_keys.iter().map(|key| row![&key.name, database, "FOREIGN KEY", "YES"]),
                );
                rows.extend(
                    checks.map(|check| row![&check.name, database, "CHECK", yes_or_no(!check.not_enforced)]),
                );
            }
            "check_constraints" => {
                rows.extend(checks.map(|check| row![&check.name, &format!("({})", check.condition.text)]))
            }
            "key_column_usage" => {
                for key in keys() {
                    rows.extend((1..).zip(key.positions()).map(|(place, position)| {
                        row![
                            key.mysql_name(),
                            "def",
                            database,
                            name_at(table, position).as_ref(),
                            place,
                            NULL,
                            NULL,
                            NULL,
                            NULL
                        ]
                    }));
                }
                for key in &table.foreign_keys {
                    let parent = self.table(key.referenced_table);
                    for (place, (own, referenced)) in
                        (1..).zip(key.columns.iter().zip(&key.referenced_columns))
                    {
                        let (own, referenced) = (name_at(table, *own), name_at(&parent, *referenced));
                        rows.push(row![
                            &key.name,
                            "def",
                            database,
                            own.as_ref(),
                            place,
                            place,
                            &self.database_of(&parent),
                            &parent.name,
                            referenced.as_ref()
                        ]);
                    }
                }
            }
            _ => rows.extend(table.foreign_keys.iter().map(|key| {
                let parent = self.table(key.referenced_table);
                let unique = parent.named_indexes().find(|own| {
                    own.is_unique() && own.positions().eq(key.referenced_columns.iter().copied())
                });
                let (unique, [update, delete]) =
                    (unique.map(|own| own.mysql_name()), [key.on_update, key.on_delete].map(action_name));
                row![
                    &key.name,
                    "def",
                    &self.database_of(&parent),
                    unique,
                    "NONE",
                    update,
                    delete,
                    &parent.name
                ]
            })),
        }
        Ok(rows)
    }

    fn database_of(&self, table: &Table) -> String {
        let catalog = &self.schema().catalog;
        catalog
            .get(table.schema)
            .and_then(|schema| catalog.get(schema.parent()))
            .map_or("", Object::name)
            .to_owned()
    }
}
