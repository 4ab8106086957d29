//! Types and functions.

use twill_catalog::{Object, ObjectId, Role};
use twill_functions::{Param, Signature};
use twill_types::{BUILT_IN_TYPES, Result, Type};

use super::output::{Output, rows, vector};
use super::scope::{CATALOG_SCHEMA, Scope};

pub(super) const DEFAULT_COLLATION: ObjectId = 100;
pub(super) const C_COLLATION: ObjectId = 950;
pub(super) const INTERNAL_LANGUAGE: ObjectId = 12;
/// Built-in functions are numbered from here, in the order of their names. Two come first, since
/// drivers tell an array type by them.
const FIRST_FUNCTION: ObjectId = 20;
const ARRAY_FUNCTIONS: [&str; 2] = ["array_in", "array_recv"];
const ANY: u32 = 2276;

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

/// Each with its id and its kind, as `pg_proc` has it.
pub(super) fn built_in_functions()
-> impl Iterator<Item = (ObjectId, &'static str, Option<&'static Signature>, &'static str)> {
    let own = twill_functions::signatures()
        .filter(|(signature, ..)| signature.name.starts_with(char::is_alphabetic));
    let own = own.map(|(signature, kind, is_set, _)| {
        (
            signature.name,
            Some(signature),
            if is_set {
                "s"
            } else if kind == 'a' {
                "a"
            } else {
                "f"
            },
        )
    });
    ARRAY_FUNCTIONS
        .map(|name| (name, None, "f"))
        .into_iter()
        .chain(own)
        .zip(FIRST_FUNCTION..)
        .map(|((name, signature, kind), id)| (id, name, signature, kind))
}

pub(super) fn parameter_type(param: &Param) -> Option<Type> {
    if let Param::Exact(ty) = param { Some(*ty) } else { None }
}

impl Scope<'_> {
    pub fn types(&self, out: &mut Output) -> Result<()> {
        let built_in =
            BUILT_IN_TYPES.iter().map(|known| (known.ty, known.name, CATALOG_SCHEMA, Role::BOOTSTRAP));
        // The key may be the id of an array type, which is no object.
        let whole = Scope {
            key: self.key.filter(|key| Type::from_oid(*key as u32).is_some() || self.holder(*key).is_some()),
            ..*self
        };
        let own = whole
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
            typtype: match ty.category() { 'E' => "e", 'C' => "c", 'P' | 'X' => "p", _ => "b" },
            typcategory: ty.category().to_string(),
            typisdefined: true,
            typdelim: ",",
            typrelid: if ty.category() == 'C' { ty.oid() } else { 0 },
            typelem: ty.element().map_or(0, Type::oid),
            typarray: if prefix.is_empty() { ty.array_oid() } else { 0 },
            typinput: if prefix.is_empty() { 0 } else { FIRST_FUNCTION },
            typreceive: if prefix.is_empty() { 0 } else { FIRST_FUNCTION + 1 },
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
            typalign: "d",
            typstorage: "x",
            typtypmod: -1,
        });
        Ok(())
    }

    pub fn user_types(&self) -> impl Iterator<Item = (&Object, Type)> {
        self.objects().filter_map(|object| Some((object, object.as_type()?.ty)))
    }

    pub fn enum_labels(&self, out: &mut Output) -> Result<()> {
        let labels = self.user_types().flat_map(|(_, ty)| {
            ty.labels().iter().zip(1..).map(move |((_, label), place)| (ty, label, place))
        });
        rows!(out, ((ty, label, place), id) in labels.zip(1 << 30..) => {
            oid: id as u64,
            enumtypid: ty.oid(),
            enumsortorder: f64::from(place),
            enumlabel: label,
        });
        Ok(())
    }

    pub fn functions(&self, out: &mut Output) -> Result<()> {
        let params = |signature: Option<&'static Signature>| {
            signature.into_iter().flat_map(|signature| &signature.params)
        };
        rows!(out, (id, name, signature, kind) in built_in_functions() => {
            oid: id,
            proname: name,
            pronamespace: CATALOG_SCHEMA,
            proowner: Role::BOOTSTRAP,
            prolang: INTERNAL_LANGUAGE,
            procost: 1.0,
            prokind: if kind == "a" { "a" } else { "f" },
            proretset: kind == "s",
            provolatile: "v",
            proparallel: "u",
            pronargs: params(signature).count(),
            prorettype: signature.and_then(|signature| signature.returns).map_or(ANY, Type::oid),
            proargtypes: vector(params(signature).map(|param| parameter_type(param).map_or(ANY, Type::oid))),
            prosrc: name,
        });
        Ok(())
    }
}
