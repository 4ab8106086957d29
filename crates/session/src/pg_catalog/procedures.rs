//! The built-in functions, as `pg_proc` and the `regproc` types have them.

use std::sync::LazyLock;

use twill_catalog::{ObjectId, Role};
use twill_functions::{Param, Signature, Volatility};
use twill_types::{BUILT_IN_TYPES, Result, Type};

use super::output::{Output, rows, vector};
use super::scope::{CATALOG_SCHEMA, Scope};

pub(super) const INTERNAL_LANGUAGE: ObjectId = 12;
/// They are numbered from here, in the order of their names.
const FIRST_ID: ObjectId = 20;
const ANY: u32 = 2276;

pub(crate) struct Procedure {
    pub name: String,
    /// A type's input and output functions have none. Drivers know types by their names, and never call them.
    pub signature: Option<&'static Signature>,
    is_aggregate: bool,
    returns_set: bool,
    volatility: Volatility,
}

static PROCEDURES: LazyLock<Vec<Procedure>> = LazyLock::new(|| {
    let stems = BUILT_IN_TYPES
        .iter()
        .map(|known| io_stem(known.ty))
        .chain(["enum_", "array_", "domain_"].map(String::from));
    let mut names: Vec<_> =
        stems.flat_map(|stem| ["in", "out", "recv", "send"].map(|verb| format!("{stem}{verb}"))).collect();
    names.sort_unstable();
    names.dedup();
    let (is_aggregate, returns_set, volatility) = (false, false, Volatility::Stable);
    let io = names.into_iter().map(|name| Procedure {
        name,
        signature: None,
        is_aggregate,
        returns_set,
        volatility,
    });
    let own = twill_functions::signatures()
        .filter(|(signature, ..)| signature.name.starts_with(char::is_alphabetic));
    let own = own.map(|(signature, kind, returns_set, volatility)| Procedure {
        name: signature.name.to_owned(),
        signature: Some(signature),
        is_aggregate: kind == 'a',
        returns_set,
        volatility,
    });
    let mut all: Vec<_> = io.chain(own).collect();
    all.sort_by(|a, b| a.name.cmp(&b.name));
    all
});

/// How PostgreSQL's names of a type's input and output functions start.
fn io_stem(ty: Type) -> String {
    const UNSEPARATED: [&str; 17] = [
        "bool",
        "bytea",
        "char",
        "name",
        "int2",
        "int4",
        "int8",
        "text",
        "oid",
        "xid",
        "float4",
        "float8",
        "bpchar",
        "varchar",
        "int2vector",
        "oidvector",
        "unknown",
    ];
    match (ty, ty.internal_name()) {
        (Type::Array(_), _) => "array_".to_owned(),
        (Type::Enum(_), _) => "enum_".to_owned(),
        (Type::Record(_), _) => "record_".to_owned(),
        (_, name) if name.ends_with("multirange") => "multirange_".to_owned(),
        (Type::Range(_), _) => "range_".to_owned(),
        (_, "money") => "cash_".to_owned(),
        (_, name) if UNSEPARATED.contains(&name) || name.starts_with("reg") => name.to_owned(),
        (_, name) => format!("{name}_"),
    }
}

pub(super) fn io_function(ty: Type, verb: &str) -> ObjectId {
    procedures_named(&(io_stem(ty) + verb)).next().map_or(0, |(id, _)| id)
}

pub(super) fn procedure(id: ObjectId) -> Option<&'static Procedure> {
    PROCEDURES.get(usize::try_from(id.checked_sub(FIRST_ID)?).ok()?)
}

pub(super) fn procedures_named(name: &str) -> impl Iterator<Item = (ObjectId, &'static Procedure)> {
    let first = PROCEDURES.partition_point(|own| own.name.as_str() < name);
    (FIRST_ID + first as ObjectId..).zip(&PROCEDURES[first..]).take_while(move |(_, own)| own.name == name)
}

impl Procedure {
    /// `None` is any type.
    pub fn parameters(&self) -> impl Iterator<Item = Option<Type>> {
        let params = self.signature.into_iter().flat_map(|signature| &signature.params);
        params.map(|param| if let Param::Exact(ty) = param { Some(*ty) } else { None })
    }
}

impl Scope<'_> {
    pub fn functions(&self, out: &mut Output) -> Result<()> {
        rows!(out, (id, own) in (FIRST_ID..).zip(&*PROCEDURES) => {
            oid: id,
            proname: &own.name,
            pronamespace: CATALOG_SCHEMA,
            proowner: Role::BOOTSTRAP,
            prolang: INTERNAL_LANGUAGE,
            procost: 1.0,
            prokind: if own.is_aggregate { "a" } else { "f" },
            proretset: own.returns_set,
            provolatile: ["i", "s", "s", "v"][own.volatility as usize],
            proparallel: "u",
            pronargs: own.parameters().count(),
            prorettype: own.signature.and_then(|signature| signature.returns).map_or(ANY, Type::oid),
            proargtypes: vector(own.parameters().map(|ty| ty.map_or(ANY, Type::oid))),
            prosrc: &own.name,
        });
        Ok(())
    }

    pub fn parameters_text(&self, procedure: &Procedure, separator: &str) -> String {
        let text = |ty: Option<Type>| ty.map_or("\"any\"".to_owned(), |ty| self.binder.type_text(ty));
        procedure.parameters().map(text).collect::<Vec<_>>().join(separator)
    }

    /// Reads `name(type, type)`.
    pub fn procedure_written(&self, text: &str) -> Result<Option<ObjectId>> {
        let Some((name, list)) = text.trim().strip_suffix(')').and_then(|rest| rest.split_once('(')) else {
            twill_types::bail!(INVALID_TEXT, "expected a function's name and its types in parentheses");
        };
        let (name, dialect) =
            (twill_syntax::parse_object_name(name, self.binder.dialect)?.name, self.binder.dialect);
        let type_of = |text: &str| {
            self.binder.namespace.resolve_type(&twill_syntax::parse_type_name(text, dialect).ok()?).ok()
        };
        let types: Vec<_> = list
            .split(',')
            .filter(|own| !own.trim().is_empty())
            .map(|own| type_of(own).map(Type::base))
            .collect();
        let is_meant =
            |own: &Procedure| own.signature.is_none() || own.parameters().eq(types.iter().copied());
        Ok(procedures_named(&name).find(|(_, own)| is_meant(own)).map(|(id, _)| id))
    }
}
