//! The operator classes that an index's column can name.

use std::sync::LazyLock;

use twill_catalog::{Index, IndexMethod, Table};
use twill_functions::TermClass;
use twill_types::{BUILT_IN_TYPES, Result, Type, bail};

/// The ids of the pseudo-types that stand for every array, enum, range and row.
const ANY_ARRAY: u32 = 2277;
const ANY_ENUM: u32 = 3500;
const ANY_RANGE: u32 = 3831;
const ANY_ROW: u32 = 2249;
const FIRST_ID: u32 = 10_000;

pub struct OperatorClass {
    pub id: u32,
    pub method: IndexMethod,
    pub name: String,
    /// The id of the type that it takes.
    pub input: u32,
    pub is_default: bool,
}

/// What the classes for a type take, and the word that their names start with.
fn family(ty: Type) -> (u32, &'static str) {
    match ty.category() {
        'A' => (ANY_ARRAY, "array"),
        'E' => (ANY_ENUM, "enum"),
        'R' => (ANY_RANGE, "range"),
        'C' => (ANY_ROW, "record"),
        _ if matches!(ty, Type::Varchar(_)) => family(Type::Text),
        _ if ty == Type::Cidr => family(Type::Inet),
        _ if matches!(ty, Type::Reg(_)) => family(Type::Oid),
        _ => (ty.oid(), ty.internal_name()),
    }
}

pub static OPERATOR_CLASSES: LazyLock<Vec<OperatorClass>> = LazyLock::new(|| {
    use IndexMethod::*;
    let types =
        BUILT_IN_TYPES.iter().filter(|own| own.ty.has_equality() && !matches!(own.category, 'P' | 'X'));
    let mut families: Vec<_> =
        types.map(|own| family(own.ty)).chain([(ANY_ENUM, "enum"), (ANY_ROW, "record")]).collect();
    families.sort_unstable();
    families.dedup();
    let mut all = Vec::new();
    let mut add = |methods: &[IndexMethod], name: &str, input, is_default| {
        for &method in methods {
            all.push(OperatorClass {
                id: FIRST_ID + all.len() as u32,
                method,
                name: format!("{name}_ops"),
                input,
                is_default,
            });
        }
    };
    for (input, name) in families {
        add(&[BTree, Hash, Gin], name, input, true);
        match name {
            "array" | "jsonb" | "record" => {}
            "range" | "inet" => {
                add(&[Gist, SpGist], name, input, name == "range");
                add(&[Brin], &format!("{name}_inclusion"), input, true);
            }
            _ => {
                add(&[Gist], &format!("gist_{name}"), input, true);
                for kind in ["minmax", "minmax_multi", "bloom"] {
                    add(&[Brin], &format!("{name}_{kind}"), input, kind == "minmax");
                }
            }
        }
    }
    let (text, inet) = (Type::Text.oid(), Type::Inet.oid());
    for name in ["varchar", "text_pattern", "varchar_pattern"] {
        add(&[BTree, Hash], name, text, false);
    }
    add(&[BTree, Hash], "bpchar_pattern", Type::Char(None).oid(), false);
    add(&[BTree, Hash], "cidr", inet, false);
    add(&[SpGist], "text", text, true);
    add(&[Gin], "jsonb_path", Type::Jsonb.oid(), false);
    add(&[Gin], "gin_trgm", text, false);
    add(&[Gist], "gist_trgm", text, false);
    all
});

impl OperatorClass {
    /// With no name, the type's default.
    pub fn find(method: IndexMethod, name: Option<&str>, ty: Type) -> Result<&'static Self> {
        let (input, method_name) = (family(ty).0, method.name());
        let mut classes = OPERATOR_CLASSES.iter().filter(|class| class.method == method);
        let is_usable =
            ty.has_equality() && (method != IndexMethod::Gin || TermClass::of(ty, name).is_some());
        let Some(name) = name else {
            return match classes
                .filter(|class| is_usable && class.input == input)
                .min_by_key(|class| !class.is_default)
            {
                Some(class) => Ok(class),
                None => bail!(
                    UNDEFINED_OBJECT,
                    "data type {} has no default operator class for access method \"{method_name}\"",
                    ty.base()
                ),
            };
        };
        // Text of every kind sorts by code point, so its classes are alike.
        let is_for_text = |class: &Self| Type::from_oid(class.input).is_some_and(Type::is_string);
        match classes.find(|class| class.name == name) {
            Some(class) if is_usable && (class.input == input || (ty.is_string() && is_for_text(class))) => {
                Ok(class)
            }
            Some(_) => {
                bail!(DATATYPE_MISMATCH, "operator class \"{name}\" does not accept data type {}", ty.base())
            }
            None => bail!(
                UNDEFINED_OBJECT,
                "operator class \"{name}\" does not exist for access method \"{method_name}\""
            ),
        }
    }

    pub fn of_column(table: &Table, index: &Index, place: usize) -> Result<&'static Self> {
        Self::find(
            index.declared_method(),
            index.operator_classes.get(&place).map(String::as_str),
            index.key_type(table, place),
        )
    }
}
