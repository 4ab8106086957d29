//! Types, and the casts between them.

use twill_catalog::{Object, ObjectId, Role};
use twill_types::{BUILT_IN_TYPES, Result, Type};

use super::output::{Output, rows};
use super::procedures::io_function;
use super::scope::{CATALOG_SCHEMA, Scope};

pub(super) const DEFAULT_COLLATION: ObjectId = 100;
pub(super) const C_COLLATION: ObjectId = 950;

/// No value has these, and tools name them to tell functions apart.
pub(crate) const PSEUDO_TYPES: [(&str, ObjectId); 4] =
    [("cstring", 2275), ("trigger", 2279), ("internal", 2281), ("event_trigger", 3838)];

pub(super) fn size_of(ty: Type) -> i32 {
    ty.size().into()
}

pub(super) fn storage_of(ty: Type) -> &'static str {
    match ty.base() {
        Type::NUMERIC => "m",
        _ if ty.size() < 0 => "x",
        _ => "p",
    }
}

pub(super) fn collation_of(ty: Type) -> ObjectId {
    match ty.element().unwrap_or(ty) {
        Type::Name => C_COLLATION,
        own if own.is_string() => DEFAULT_COLLATION,
        _ => 0,
    }
}

/// A label that went between two has a fraction, while a `real` can tell them all apart.
fn sort_orders(ty: Type) -> Vec<f32> {
    let orders: Vec<_> =
        ty.labels().iter().map(|(number, _)| *number as f32 / crate::ddl::enums::LABEL_GAP as f32).collect();
    if orders.is_sorted_by(|a, b| a < b) {
        orders
    } else {
        (1..=orders.len()).map(|place| place as f32).collect()
    }
}

impl Scope<'_> {
    pub fn types(&self, out: &mut Output) -> Result<()> {
        let built_in =
            BUILT_IN_TYPES.iter().map(|known| (known.ty, known.name, CATALOG_SCHEMA, Role::BOOTSTRAP));
        let own = self
            .user_types()
            .map(|(object, ty)| (ty, object.name(), object.schema(), self.catalog.owner(object.id())));
        let with_arrays = built_in.chain(own).flat_map(|(ty, name, schema, owner)| {
            [(ty, "")]
                .into_iter()
                .chain((ty.array_oid() != 0).then(|| (ty.array(), "_")))
                .map(move |(ty, prefix)| (ty, prefix, name, schema, owner))
        });
        rows!(out, (ty, prefix, name, schema, owner) in with_arrays.filter(|(ty, ..)| self.wants(ty.oid().into())) => {
            oid: ty.oid(),
            typname: format!("{prefix}{name}"),
            typnamespace: schema,
            typowner: owner,
            typlen: size_of(ty),
            typbyval: (1..=8).contains(&ty.size()),
            typtype: match ty.category() { 'R' if matches!(ty, Type::Range(_)) => "r", 'R' => "m", 'E' => "e", 'C' => "c", 'P' | 'X' => "p", _ => "b" },
            typcategory: ty.category().to_string(),
            typisdefined: true,
            typdelim: ",",
            typrelid: if ty.category() == 'C' { ty.oid() } else { 0 },
            typelem: ty.element().map_or(0, Type::oid),
            typarray: if prefix.is_empty() { ty.array_oid() } else { 0 },
            typinput: io_function(ty, "in"),
            typoutput: io_function(ty, "out"),
            typreceive: io_function(ty, "recv"),
            typsend: io_function(ty, "send"),
            typalign: "i",
            typstorage: storage_of(ty),
            typtypmod: -1,
            typcollation: collation_of(ty),
        });
        rows!(out, relation in self.objects().filter(|object| matches!(object.kind(), "table" | "view")) => {
            oid: relation.id(),
            typname: relation.name(),
            typnamespace: relation.parent(),
            typowner: self.catalog.owner(relation.id()),
            typlen: -1,
            typtype: "c",
            typcategory: "C",
            typisdefined: true,
            typdelim: ",",
            typrelid: relation.id(),
            typarray: relation.as_table().map_or(0, |table| table.id | twill_types::DERIVED_ARRAY),
            typinput: io_function(Type::AnyRecord, "in"),
            typoutput: io_function(Type::AnyRecord, "out"),
            typreceive: io_function(Type::AnyRecord, "recv"),
            typsend: io_function(Type::AnyRecord, "send"),
            typalign: "d",
            typstorage: "x",
            typtypmod: -1,
        });
        Ok(())
    }

    pub fn ranges(&self, out: &mut Output) -> Result<()> {
        rows!(out, kind in twill_types::RangeKind::ALL => {
            rngtypid: Type::Range(kind).oid(),
            rngsubtype: kind.element().oid(),
            rngmultitypid: Type::Multirange(kind).oid(),
        });
        Ok(())
    }

    pub fn casts(&self, out: &mut Output) -> Result<()> {
        let types =
            || BUILT_IN_TYPES.iter().map(|known| known.ty).filter(|ty| !matches!(ty.category(), 'P' | 'X'));
        let pairs =
            types().flat_map(|from| types().map(move |to| (from, to))).filter(|(from, to)| from != to);
        let casts = pairs.filter_map(|(from, to)| Some((from, to, twill_functions::coercion(from, to)?)));
        // Any type converts to and from text, which PostgreSQL does not list.
        let listed = casts.filter(|(from, to, _)| from.is_string() == to.is_string());
        rows!(out, ((from, to, within), id) in listed.zip(10_000_u64..) => {
            oid: id,
            castsource: from.oid(),
            casttarget: to.oid(),
            castcontext: ["i", "a", "e"][within as usize],
            castmethod: if twill_functions::cast_is_noop(from, to) { "b" } else { "i" },
        });
        Ok(())
    }

    pub fn user_types(&self) -> impl Iterator<Item = (&Object, Type)> {
        self.objects().filter_map(|object| Some((object, object.as_type()?.ty)))
    }

    pub fn enum_labels(&self, out: &mut Output) -> Result<()> {
        let labels = self.user_types().flat_map(|(_, ty)| {
            ty.labels().iter().zip(sort_orders(ty)).map(move |((_, label), place)| (ty, label, place))
        });
        rows!(out, ((ty, label, place), id) in labels.zip(1 << 30..) => {
            oid: id as u64,
            enumtypid: ty.oid(),
            enumsortorder: f64::from(place),
            enumlabel: label,
        });
        Ok(())
    }
}
