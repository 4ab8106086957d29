//! The functions and operators that take a `jsonpath`.

mod evaluate;
mod method;
mod moment;
mod predicate;
pub mod standard;

use std::rc::Rc;

use twill_types::json::{self, Kind, Node};
use twill_types::json_path::{self, JsonPath};
use twill_types::{Error, Result, SqlState, bail};

use self::evaluate::{Evaluator, Kept};
use crate::define::{Binary, Jsonb, Path, define};
use crate::scalar::PatternCache;
use crate::series::{listed, table_functions};
use crate::{Context, Function, TableFunction};

const NO_VARIABLES: Node = Node("{}");

pub fn compile(text: &str) -> Result<Rc<JsonPath>> {
    thread_local!(static CACHE: PatternCache<(), JsonPath> = const { PatternCache::new() });
    CACHE.with(|cache| cache.get(text, (), || json_path::parse(text)))
}

/// Whether an error is the document's doing, so that a filter or a silent call passes over it.
fn is_about_data(error: &Error) -> bool {
    error.state.0.starts_with("22") && error.state != SqlState::INVALID_REGULAR_EXPRESSION
}

/// `None` in place of an error about the data.
fn tolerate<T>(result: Result<T>) -> Result<Option<T>> {
    result.map(Some).or_else(|error| if is_about_data(&error) { Ok(None) } else { Err(error) })
}

/// One call's arguments.
struct Query<'a> {
    target: Node<'a>,
    path: &'a str,
    variables: Node<'a>,
    /// More variables, which may be dates and times.
    passed: &'a [(&'a str, Kept)],
    is_silent: bool,
    /// The session's time zone may decide the answer.
    uses_zone: bool,
    context: Context<'a>,
}

impl Query<'_> {
    fn run<T>(&self, work: impl FnOnce(&Evaluator, &JsonPath) -> Result<T>) -> Result<Option<T>> {
        if self.variables.kind() != Kind::Object {
            bail!(INVALID_PARAMETER_VALUE, "\"vars\" argument is not an object");
        }
        let path = compile(self.path)?;
        let result = work(&Evaluator::new(self, path.is_strict), &path);
        if self.is_silent { tolerate(result) } else { result.map(Some) }
    }

    fn exists(&self) -> Result<Option<bool>> {
        self.run(|evaluator, path| evaluator.exists(&path.term, evaluator.scope()))
    }

    /// A silent call keeps what it found before an error.
    fn kept(&self) -> Result<Vec<Kept>> {
        let mut items = Vec::new();
        self.run(|evaluator, path| evaluator.collect(&path.term, evaluator.scope(), false, &mut items))?;
        Ok(items)
    }

    fn items(&self) -> Result<Vec<String>> {
        Ok(self.kept()?.into_iter().map(Kept::into_json).collect())
    }

    fn matches(&self) -> Result<Option<bool>> {
        match &self.items()?[..] {
            [only] if only == "null" => Ok(None),
            [only] if Node(only).kind() == Kind::Boolean => Ok(Some(only == "true")),
            _ if self.is_silent => Ok(None),
            _ => bail!(SINGLETON_JSON_ITEM_REQUIRED, "single boolean result is expected"),
        }
    }

    fn array(&self) -> Result<Jsonb> {
        super::canonical(&json::array(self.items()?.iter().map(String::as_str)))
    }
}

fn query<'a>(
    (target, path, variables, is_silent): (Binary<'a>, Path<'a>, Binary<'a>, bool),
    uses_zone: bool,
    context: Context<'a>,
) -> Query<'a> {
    Query {
        target: target.0,
        path: path.0,
        variables: variables.0,
        passed: &[],
        is_silent,
        uses_zone,
        context,
    }
}

macro_rules! scalars {
    ($volatility:ident, $uses_zone:literal, $exists:literal, $match:literal, $array:literal, $first:literal) => {
        define! {
            $exists(target: Binary, path: Path, vars: Binary, silent: bool) [$volatility context] -> Option<bool> =
                query((target, path, vars, silent), $uses_zone, context).exists()?;
            $match(target: Binary, path: Path, vars: Binary, silent: bool) [$volatility context] -> Option<bool> =
                query((target, path, vars, silent), $uses_zone, context).matches()?;
            $array(target: Binary, path: Path, vars: Binary, silent: bool) [$volatility context] -> Jsonb =
                query((target, path, vars, silent), $uses_zone, context).array()?;
            $first(target: Binary, path: Path, vars: Binary, silent: bool) [$volatility context] -> Option<Jsonb> =
                query((target, path, vars, silent), $uses_zone, context).items()?.into_iter().next().map(Jsonb);
        }
    };
}

pub fn functions() -> Vec<Function> {
    let lists = [
        define! {
            "@?" | "jsonb_path_exists_opr"(target: Binary, path: Path) [Immutable context] -> Option<bool> =
                query((target, path, Binary(NO_VARIABLES), true), false, context).exists()?;
            "@@" | "jsonb_path_match_opr"(target: Binary, path: Path) [Immutable context] -> Option<bool> =
                query((target, path, Binary(NO_VARIABLES), true), false, context).matches()?;
        },
        scalars!(
            Immutable,
            false,
            "jsonb_path_exists",
            "jsonb_path_match",
            "jsonb_path_query_array",
            "jsonb_path_query_first"
        ),
        scalars!(
            Stable,
            true,
            "jsonb_path_exists_tz",
            "jsonb_path_match_tz",
            "jsonb_path_query_array_tz",
            "jsonb_path_query_first_tz"
        ),
    ];
    lists.into_iter().flatten().collect()
}

pub fn table_functions() -> Vec<TableFunction> {
    table_functions! {
        "jsonb_path_query"(target: Binary, path: Path, vars: Binary, silent: bool) [context] -> Jsonb =
            listed(query((target, path, vars, silent), false, context).items()?.into_iter().map(Jsonb));
        "jsonb_path_query_tz"(target: Binary, path: Path, vars: Binary, silent: bool) [context] -> Jsonb =
            listed(query((target, path, vars, silent), true, context).items()?.into_iter().map(Jsonb));
    }
}
