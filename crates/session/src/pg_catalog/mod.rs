//! `pg_catalog` and `information_schema`, computed from the catalog as they are read.
//!
//! `relations.txt` lists PostgreSQL's relations with their columns. One that [`fill`] does not name is
//! empty, as Twill has no such objects, and a column that it does not set is NULL or else zero.
//! The `.sql` files define the views over them.

mod collations;
mod constraints;
mod definitions;
mod domains;
mod extensions;
mod functions;
mod keys;
mod output;
mod procedures;
mod relations;
mod scope;
mod server;
mod settings;
mod types;

use std::sync::LazyLock;

use twill_planner::SystemView;
use twill_types::{Repr, Result, Type, Value};

pub(crate) use types::PSEUDO_TYPES;

use crate::session::State;
use output::{Output, typed};
use scope::Scope;

struct Definitions {
    views: Vec<SystemView>,
    /// For each view, what a row has where it says nothing.
    blanks: Vec<Vec<Value>>,
    /// Of those that are filled here.
    places: foldhash::HashMap<&'static str, usize>,
}

static DEFINITIONS: LazyLock<Definitions> = LazyLock::new(|| {
    let listed = include_str!("relations.txt").lines().filter(|line| !line.starts_with('#'));
    let (mut views, blanks): (Vec<_>, _) = listed.map(relation).unzip();
    let places = views.iter().map(|view| view.name).zip(0..).collect();
    let files =
        [include_str!("views.sql"), include_str!("activity.sql"), include_str!("information_schema.sql")];
    views.extend(files.into_iter().flat_map(|file| file.split("\n--- ").skip(1)).map(|entry| {
        let (name, definition) = entry.split_once('\n').expect("a query follows the name");
        let (schema, name) = name.split_once('.').expect("the name has its schema");
        SystemView { definition: Some(definition), ..SystemView::new(schema, name, &[]) }
    }));
    views.extend(crate::system_views::SYSTEM_VIEWS);
    views.extend(crate::mysql::INFORMATION_VIEWS);
    Definitions { views, blanks, places }
});

/// With those of the `sys` schema.
pub(crate) fn system_views() -> &'static [SystemView] {
    &DEFINITIONS.views
}

fn relation(line: &'static str) -> (SystemView, Vec<Value>) {
    let (head, columns) = line.split_once(": ").expect("columns follow the name");
    let (name, oid) = head.split_once(' ').expect("an id follows the name");
    let column = |column: &'static str| {
        let (name, written) = column.split_once(' ').expect("a type follows the name");
        let ty = type_named(written.trim_end_matches('?'));
        ((name, ty), if written.ends_with('?') { Value::Null } else { zero(ty) })
    };
    let (columns, blank): (Vec<_>, _) = columns.split(", ").map(column).unzip();
    let place = |key: &str| columns.iter().position(|(own, _)| *own == key).expect("a key is a column");
    let keys = keys::columns_of(name).map(place).collect::<Vec<_>>().leak();
    (
        SystemView {
            oid: oid.parse().expect("an id is a number"),
            keys,
            ..SystemView::new("pg_catalog", name, columns.leak())
        },
        blank,
    )
}

fn type_named(written: &str) -> Type {
    let name = written.trim_end_matches("[]").trim_matches('"');
    let ty =
        twill_types::BUILT_IN_TYPES.iter().find(|known| known.name == name).expect("the type is built in").ty;
    if written.ends_with("[]") { ty.array() } else { ty }
}

fn zero(ty: Type) -> Value {
    match ty.repr() {
        Repr::Bool => Value::Bool(false),
        Repr::Int => Value::Int(0),
        Repr::Float => Value::Float(0.0),
        _ => ["", "{}"]
            .into_iter()
            .find_map(|literal| typed(Value::text(literal), ty).ok())
            .unwrap_or_default(),
    }
}

fn fill(scope: &Scope, name: &str, out: &mut Output) -> Result<()> {
    match name {
        "pg_class" => scope.classes(out),
        "pg_attribute" => scope.attributes(out),
        "pg_attrdef" => scope.defaults(out),
        "pg_sequence" => scope.sequences(out),
        "pg_statistic_ext" => scope.statistics(out),
        "pg_rewrite" => scope.rules(out),
        "pg_inherits" => scope.inheritance(out),
        "pg_partitioned_table" => scope.partitioned_tables(out),
        "pg_policy" => scope.policies(out),
        "pg_index" => scope.indexes(out),
        "pg_constraint" => scope.constraints(out).and_then(|()| scope.domain_constraints(out)),
        "pg_depend" => scope.dependencies(out),
        "pg_description" => scope.descriptions(out),
        "pg_type" => {
            scope.types(out).and_then(|()| scope.domain_types(out)).and_then(|()| scope.derived_arrays(out))
        }
        "pg_collation" => scope.collations(out),
        "pg_settings" => scope.settings(out),
        "pg_extension" => scope.extensions(out),
        "pg_available_extensions" => scope.available_extensions(out),
        "pg_range" => scope.ranges(out),
        "pg_cast" => scope.casts(out),
        "pg_enum" => scope.enum_labels(out),
        "pg_proc" => scope.functions(out),
        _ => scope.server_relation(name, out),
    }
}

impl State {
    /// `None` if it is not one of PostgreSQL's.
    pub fn catalog_rows(
        &self,
        name: &str,
        key: Option<(usize, Value)>,
        wanted: &[usize],
    ) -> Result<Option<(usize, Vec<Value>)>> {
        let Definitions { views, blanks, places } = &*DEFINITIONS;
        let Some(&place) = places.get(name) else { return Ok(None) };
        let (view, mut out) = (&views[place], Output::new(&views[place], &blanks[place], wanted));
        self.with_scope(None, |scope| match key.and_then(|(at, key)| scope.ids_for(view, at, &key)) {
            Some(ids) => {
                ids.into_iter().try_for_each(|id| fill(&Scope { key: Some(id), ..*scope }, name, &mut out))
            }
            None => fill(scope, name, &mut out),
        })?;
        Ok(Some((out.count, out.values)))
    }
}
