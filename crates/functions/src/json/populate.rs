//! Reads JSON objects as rows.

use twill_types::json::{Kind, Node};
use twill_types::{Result, Type, Value, bail, error, text};

use crate::Environment;
use crate::define::Typed;
use crate::scalar::subscript::stack;

/// Fields that the object lacks keep their value in `base`.
pub fn record(Typed(base, ty): Typed, node: Option<Node>, environment: &Environment) -> Result<Value> {
    if ty == Type::AnyRecord {
        bail!(FEATURE_NOT_SUPPORTED, "could not determine the row type for the result");
    }
    if !matches!(ty, Type::Record(_)) {
        bail!(DATATYPE_MISMATCH, "the first argument must be a row type");
    }
    let Some(node) = node else { return Ok(base.clone()) };
    let object = super::read::of_kind(node, Kind::Object, "populate a record from")?;
    let field = |(place, (name, ty)): (usize, &(String, Type))| {
        let old = if let Value::List(row) = base { &row.items[place] } else { &Value::Null };
        object
            .member(name)
            .map_or_else(|| Ok(old.clone()), |node| convert(node, Typed(old, *ty), environment))
    };
    ty.fields().iter().enumerate().map(field).collect::<Result<_>>().map(Value::record)
}

pub fn convert(node: Node, old @ Typed(_, ty): Typed, environment: &Environment) -> Result<Value> {
    match (node.kind(), ty) {
        (Kind::Null, _) => Ok(Value::Null),
        (_, Type::Json | Type::Jsonb) => text::parse(node.0, ty, &environment.style),
        (Kind::Array, Type::Array(element)) => {
            let is_nested = node.element(0).is_some_and(|first| first.kind() == Kind::Array);
            let item = Typed(&Value::Null, if is_nested { ty } else { *element.get() });
            let items =
                node.elements().map(|node| convert(node, item, environment)).collect::<Result<Vec<_>>>()?;
            if is_nested {
                stack(&items).map_err(|_| error!(INVALID_TEXT, "malformed JSON array"))
            } else {
                Ok(Value::array(items))
            }
        }
        (kind, Type::Array(_)) if kind != Kind::String => bail!(INVALID_TEXT, "expected JSON array"),
        (kind, Type::Record(_)) if kind != Kind::String => record(old, Some(node), environment),
        _ => text::parse(&node.text()?, ty, &environment.style),
    }
}
