//! The item methods that turn one item into another.

use twill_types::json::{Kind, Node, quote};
use twill_types::{Decimal, Result, Style, Type, Value, error, text};

use super::evaluate::{Evaluator, Item, Kept};
use super::moment::Moment;
use crate::json::read::kind_name;
use crate::{Environment, cast};

impl Evaluator<'_> {
    pub fn method(&self, name: &str, arguments: &[i64], item: Item) -> Result<Kept> {
        let json = match (name, item) {
            ("date" | "datetime" | "time" | "time_tz" | "timestamp" | "timestamp_tz", _) => {
                let moment = Moment::read(item, name, None)?;
                return moment.for_method(name, arguments.first().copied(), self.query).map(Kept::Moment);
            }
            ("type", Item::Json(node)) => Some(quote(kind_name(node))),
            ("type", Item::Moment(moment)) => Some(quote(moment.type_name())),
            ("string", Item::Moment(moment)) => Some(moment.to_json()),
            ("decimal", Item::Json(node)) => {
                let narrow = |number: &i64| i32::try_from(*number).ok();
                let modifiers = arguments.iter().map(narrow).collect::<Option<Vec<_>>>();
                let ty = modifiers.map(|modifiers| Type::from_name("numeric", &modifiers)).transpose()?;
                ty.and_then(|ty| to_number(node, ty))
            }
            (_, Item::Json(node)) => convert(name, node),
            _ => None,
        };
        json.map(Kept::Json).ok_or_else(|| {
            error!(NON_NUMERIC_JSON_ITEM, "jsonpath item method .{name}() cannot be applied to this value")
        })
    }
}

fn convert(name: &str, node: Node) -> Option<String> {
    let number = || Item::Json(node).number();
    Some(match (name, node.kind()) {
        (_, Kind::Null | Kind::Array | Kind::Object) => return None,
        ("abs", _) => number()?.abs().to_string(),
        ("floor", _) => number()?.floor().ok()?.to_string(),
        ("ceiling", _) => number()?.ceil().ok()?.to_string(),
        ("string", _) => quote(&node.text().ok()?),
        ("boolean", Kind::Number) => (node.0.parse::<i32>().ok()? != 0).to_string(),
        ("boolean", _) => {
            let word = node.text().ok().filter(|word| word.trim() == word)?;
            text::parse(&word, Type::Bool, &Style::DEFAULT).ok()?.as_bool().to_string()
        }
        // A number must fit, but keeps all of its digits.
        ("double", Kind::Number) => to_number(node, Type::Float8).map(|_| node.0.to_owned())?,
        ("double", _) => to_number(node, Type::Float8)?,
        ("integer", _) => to_number(node, Type::Int4)?,
        ("bigint", _) => to_number(node, Type::Int8)?,
        _ => to_number(node, Type::NUMERIC)?,
    })
}

/// A number or a string, by way of this type.
fn to_number(node: Node, ty: Type) -> Option<String> {
    let (value, from) = match node.kind() {
        Kind::Number => (Value::Decimal(Decimal::parse(node.0).ok()?), Type::NUMERIC),
        Kind::String => (Value::text(node.text().ok()?), Type::Text),
        _ => return None,
    };
    let environment = Environment::default();
    let value = cast(value, from, ty, true, &environment).ok()?;
    let number = cast(value, ty, Type::NUMERIC, true, &environment).ok()?;
    number.as_decimal().is_finite().then(|| number.as_decimal().to_string())
}
