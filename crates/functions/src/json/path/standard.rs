//! What the SQL standard's JSON syntax runs on: IS JSON, the three query functions and JSON_TABLE.

use twill_types::json::{self, Kind, Node};
use twill_types::{Result, Type, Value, bail, check_size, text};

use super::evaluate::Kept;
use super::moment::Moment;
use super::{NO_VARIABLES, Query, tolerate};
use crate::define::Typed;
use crate::json::{canonical, has_unique_keys, populate};
use crate::signature::Values;
use crate::{Context, cast, to_json};

/// What a query function makes of the items that its path finds.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum JsonAnswer {
    Exists,
    Scalar,
    /// The only item, as JSON.
    Single,
    /// The same, but a string loses its quotes.
    Unquoted,
    Wrapped,
    WrappedIfSeveral,
}

#[derive(Clone, Copy)]
pub struct JsonPlan {
    pub answer: JsonAnswer,
    pub fails_on_empty: bool,
    pub fails_on_error: bool,
}

impl JsonPlan {
    pub fn number(self) -> i32 {
        (self.answer as i32) << 2 | i32::from(self.fails_on_empty) << 1 | i32::from(self.fails_on_error)
    }

    fn of_number(number: i64) -> Self {
        use JsonAnswer::*;
        let answer = [Exists, Scalar, Single, Unquoted, Wrapped, WrappedIfSeveral][(number >> 2) as usize];
        Self { answer, fails_on_empty: number & 2 != 0, fails_on_error: number & 1 != 0 }
    }
}

/// Whether a path, as canonical text, may make dates and times. A key or string can give a false alarm.
pub fn reads_moments(path: &str) -> bool {
    path.contains(".date") || path.contains(".time")
}

/// Takes the text, the word for the kind of value, and whether keys must be unique.
pub fn is_json(values: &[Value], _: Context) -> Result<Value> {
    let node = values[0].as_json();
    let is_valid = matches!(values[0], Value::Jsonb(_)) || json::check(values[0].as_str()).is_ok();
    let is_of_kind = match values[1].as_str() {
        "scalar" => node.is_scalar(),
        "array" => node.kind() == Kind::Array,
        "object" => node.kind() == Kind::Object,
        _ => true,
    };
    Ok(Value::Bool(is_valid && is_of_kind && (!values[2].is_true() || has_unique_keys(node))))
}

/// Takes a name, a value and its type for each variable.
fn passed<'a>(values: &'a [Value], context: Context) -> Result<Vec<(&'a str, Kept)>> {
    let style = &context.environment.style;
    let variable = |[name, value, ty]: &'a [Value; 3]| {
        let ty = Type::from_value(ty);
        let item = match Moment::of_value(value, ty, &style.zone) {
            Some(moment) => Kept::Moment(moment),
            None => Kept::Json(canonical(&to_json::to_string(value, ty, style))?.0),
        };
        Ok((name.as_str(), item))
    };
    values.as_chunks().0.iter().map(variable).collect()
}

fn query<'a>(
    target: Node<'a>,
    path: &'a Value,
    passed: &'a [(&str, Kept)],
    context: Context<'a>,
) -> Query<'a> {
    Query {
        target,
        path: path.as_str(),
        variables: NO_VARIABLES,
        passed,
        is_silent: false,
        uses_zone: true,
        context,
    }
}

/// JSON_EXISTS, JSON_VALUE and JSON_QUERY.
pub fn answer(values: &[Value], context: Context) -> Result<Value> {
    let [target, path, plan, ty, on_empty, on_error, variables @ ..] = values else {
        unreachable!("the binder passes these")
    };
    if target.is_null() || path.is_null() {
        return Ok(Value::Null);
    }
    let (plan, ty, passed) =
        (JsonPlan::of_number(plan.as_int()), Type::from_value(ty), passed(variables, context)?);
    match find(&query(target.as_json(), path, &passed, context), plan.answer, ty) {
        Ok(Some(value)) => Ok(value),
        Ok(None) if plan.fails_on_empty => bail!(NO_JSON_ITEM, "no SQL/JSON item found for specified path"),
        Ok(None) => Ok(on_empty.clone()),
        Err(error) if !plan.fails_on_error && error.state.0.starts_with("22") => Ok(on_error.clone()),
        Err(error) => Err(error),
    }
}

/// `None` if the path finds nothing.
fn find(query: &Query, answer: JsonAnswer, ty: Type) -> Result<Option<Value>> {
    let environment = query.context.environment;
    let read = |text: &str| text::parse(text, ty, &environment.style).map(Some);
    if answer == JsonAnswer::Exists {
        let found = query.exists()?.map_or(Value::Null, Value::Bool);
        return if ty == Type::Int4 {
            cast(found, Type::Bool, ty, true, environment).map(Some)
        } else {
            read(&found.is_true().to_string())
        };
    }
    let mut items = query.kept()?;
    let is_json = matches!(ty, Type::Json | Type::Jsonb);
    let found = match (items.len(), answer) {
        (0, _) => return Ok(None),
        (_, JsonAnswer::Wrapped) | (2.., JsonAnswer::WrappedIfSeveral) => {
            json::array(items.into_iter().map(Kept::into_json).collect::<Vec<_>>().iter().map(String::as_str))
        }
        (1, _) => match items.remove(0) {
            Kept::Moment(moment) if answer == JsonAnswer::Scalar && !is_json => {
                return read(&moment.to_text(&environment.style));
            }
            only => only.into_json(),
        },
        _ => bail!(MORE_THAN_ONE_JSON_ITEM, "JSON path expression must return a single item"),
    };
    let node = Node(&found);
    match (answer, node.kind()) {
        (JsonAnswer::Scalar, Kind::Array | Kind::Object) => {
            bail!(JSON_SCALAR_REQUIRED, "JSON path expression in JSON_VALUE must return single scalar item")
        }
        (JsonAnswer::Scalar, Kind::Null) => Ok(Some(Value::Null)),
        (JsonAnswer::Unquoted, Kind::String) => read(&node.text()?),
        _ if is_json => read(node.0),
        (JsonAnswer::Scalar, Kind::Boolean) => read(&node.0[..1]),
        (JsonAnswer::Scalar, _) => read(&node.text()?),
        (_, Kind::String) => read(node.0),
        _ if ty.is_string() => read(node.0),
        _ => populate::convert(node, Typed(&Value::Null, ty), environment).map(Some),
    }
}

/// The paths of a JSON_TABLE, each after the one that it is nested in.
struct Table<'a> {
    /// Each with the place of its parent. The first has none.
    paths: &'a [[Value; 2]],
    passed: &'a [(&'a str, Kept)],
    fails_on_error: bool,
    context: Context<'a>,
    /// For each path, its current item and the number of that, or NULLs.
    row: Vec<Value>,
    rows: Vec<Value>,
}

/// Gives a row of what each path is at. The columns are computed from that.
pub fn table(values: &[Value], context: Context) -> Result<Values> {
    let [target, fails_on_error, paths, variables @ ..] = values else {
        unreachable!("the binder passes these")
    };
    let (paths, passed) = (&paths.as_list().items, &passed(variables, context)?);
    let (row, fails_on_error) = (vec![Value::Null; paths.len()], fails_on_error.is_true());
    let mut table =
        Table { paths: paths.as_chunks().0, passed, fails_on_error, context, row, rows: Vec::new() };
    if !target.is_null() {
        table.expand(0, target.as_json())?;
    }
    Ok(Box::new(table.rows.into_iter().map(Ok)))
}

impl Table<'_> {
    /// Sibling paths take turns, and an item in which none finds anything still gives a row.
    fn expand(&mut self, place: usize, target: Node) -> Result<()> {
        let items = query(target, &self.paths[place][0], self.passed, self.context).items();
        let items = if self.fails_on_error { items? } else { tolerate(items)?.unwrap_or_default() };
        for (item, number) in items.iter().zip(1..) {
            (self.row[2 * place], self.row[2 * place + 1]) =
                (Value::Jsonb(item.as_str().into()), Value::Int(number));
            let before = self.rows.len();
            for child in place + 1..self.paths.len() {
                if self.paths[child][1] == Value::Int(place as i64) {
                    self.expand(child, Node(item))?;
                }
            }
            if self.rows.len() == before {
                check_size(before * size_of_val(&self.row[..]))?;
                self.rows.push(Value::record(self.row.clone()));
            }
        }
        self.row[2 * place..][..2].fill(Value::Null);
        Ok(())
    }
}
