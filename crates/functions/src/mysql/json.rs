//! JSON functions. A document is held as `jsonb`, whose text and order of keys are MySQL's too.

use base64::Engine;
use twill_types::json::{self, Kind, Node};
use twill_types::mysql::write_double;
use twill_types::{Result, Type, Value, check_size, error, text};

use super::Class;
use super::json_path::{Change, Path, as_elements, children, members};
use crate::define::{Binary, Jsonb, Rest, define};
use crate::{Environment, Function};

const MAX_DEPTH: usize = 100;

pub fn functions() -> Vec<Function> {
    define! {
        "JSON VALUE"(value: &Value, ty: &Value) [Immutable context] -> Jsonb =
            Jsonb(of_value(value, Type::from_value(ty), context.environment)?);
        "json_array"() -> Jsonb = Jsonb("[]".into());
        "json_array"(values: Rest<Binary>) -> Jsonb = array(values.0)?;
        "json_object"() -> Jsonb = Jsonb("{}".into());
        "json_object"(pairs: Rest<&str>) -> Jsonb = object(pairs.0)?;
        "json_quote"(text: &str) -> String = json::quote(text);
        "json_unquote"(text: &str) -> String = match text.len() > 1 && text.starts_with('"') && text.ends_with('"') {
            true => Node(&json::canonical(text).map_err(|error| error.number(3141))?).text()?.into_owned(),
            false => text.to_owned(),
        };
        "json_unquote"(document: Binary) -> &str = &document.0.text()?;
        "json_valid"(text: &str) -> bool = json::check(text).is_ok();
        "json_type"(document: Binary) -> &str = type_name(document.0);
        "json_depth"(document: Binary) -> i64 = depth(document.0.0) as i64;
        "json_pretty"(document: Binary) -> String = pretty(document.0, "\n")?;
        "json_length"(document: Binary) -> i64 = length(document.0);
        "json_length"(document: Binary, path: &str) -> Option<i64> = at(document.0, path)?.map(length);
        "json_keys"(document: Binary) -> Option<Jsonb> = keys(document.0);
        "json_keys"(document: Binary, path: &str) -> Option<Jsonb> = at(document.0, path)?.and_then(keys);
        "json_extract"(document: Option<Binary>, paths: Rest<&str>) -> Option<Jsonb> = match document.zip(all_paths(&paths)?) {
            Some((document, paths)) => match &paths.iter().flat_map(|path| path.find(document.0)).collect::<Vec<_>>()[..] {
                [] => None,
                [only] if paths.len() == 1 && paths[0].is_single() => Some(Jsonb(only.0.to_owned())),
                all => {
                    check_size(all.iter().map(|own| own.0.len()).sum())?;
                    Some(Jsonb(json::array(all.iter().map(|own| own.0))))
                }
            },
            None => None,
        };
        "json_contains"(document: Binary, part: Binary) -> bool = contains(document.0, part.0);
        "json_contains"(document: Binary, part: Binary, path: &str) -> Option<bool> =
            at(document.0, path)?.map(|own| contains(own, part.0));
        "json_contains_path"(document: Option<Binary>, mode: Option<&str>, paths: Rest<&str>) -> Option<bool> =
            match document.zip(mode.map(str::to_ascii_lowercase)).zip(all_paths(&paths)?) {
                Some(((document, mode), paths)) if mode == "one" || mode == "all" => {
                    let found = paths.iter().filter(|path| !path.find(document.0).is_empty()).count();
                    Some(found >= if mode == "one" { 1 } else { paths.len() })
                }
                Some(_) => return Err(error!(INVALID_PARAMETER_VALUE, "The oneOrAll argument may take these values: 'one' or 'all'.").number(3154)),
                None => None,
            };
        "member of"(value: Binary, array: Binary) -> bool = as_elements(array.0).iter().any(|own| is_equal(*own, value.0));
        "json_overlaps"(a: Binary, b: Binary) -> bool = overlaps(a.0, b.0);
        "json_set"(document: Option<Binary>, pairs: Rest<&str>) -> Option<Jsonb> = change(document, pairs.0, Change::Set)?;
        "json_insert"(document: Option<Binary>, pairs: Rest<&str>) -> Option<Jsonb> = change(document, pairs.0, Change::Insert)?;
        "json_replace"(document: Option<Binary>, pairs: Rest<&str>) -> Option<Jsonb> = change(document, pairs.0, Change::Replace)?;
        "json_array_append"(document: Option<Binary>, pairs: Rest<&str>) -> Option<Jsonb> = change(document, pairs.0, Change::Append)?;
        "json_remove"(document: Option<Binary>, paths: Rest<&str>) -> Option<Jsonb> = change(document, paths.0, Change::Remove)?;
        "json_merge_patch"(first: Option<Binary>, rest: Rest<Binary>) -> Option<Jsonb> = merge(first, &rest, patched)?;
        "json_merge_preserve"(first: Option<Binary>, rest: Rest<Binary>) -> Option<Jsonb> = merge(first, &rest, preserved)?;
    }
}

/// A number with a point or an exponent is a double.
pub fn parse(text: &str) -> Result<String> {
    fn write(node: Node) -> Result<String> {
        Ok(match node.kind() {
            Kind::Array => json::array(
                node.elements().map(write).collect::<Result<Vec<_>>>()?.iter().map(String::as_str),
            ),
            Kind::Object => json::object(
                node.members()
                    .map(|(key, value)| Ok((key.text()?.into_owned(), write(value)?)))
                    .collect::<Result<_>>()?,
            ),
            Kind::Number if node.0.parse::<i64>().is_err() && node.0.parse::<u64>().is_err() => double(
                node.0
                    .parse()
                    .ok()
                    .filter(|own: &f64| own.is_finite())
                    .ok_or_else(|| error!(INVALID_TEXT, "number too big"))?,
            ),
            _ => json::canonical(node.0)?,
        })
    }
    json::check(text)?;
    write(Node::new(&bounded(text.to_owned())?.0))
}

fn double(number: f64) -> String {
    let mut digits = Vec::new();
    write_double(number, &mut digits);
    let point = if digits.iter().any(|byte| matches!(byte, b'.' | b'e')) { "" } else { ".0" };
    digits.into_iter().map(char::from).chain(point.chars()).collect()
}

/// The JSON scalar that stands for a value.
pub fn of_value(value: &Value, ty: Type, environment: &Environment) -> Result<String> {
    let ty = match Class::of(ty) {
        Class::Datetime => Type::Timestamp(Some(6)),
        Class::Time if matches!(value, Value::Interval(_)) => super::TIME,
        Class::Integer => ty.plain(),
        _ => ty,
    };
    let mut bytes = Vec::new();
    text::format_mysql(value, ty, &environment.style, &mut bytes);
    Ok(match value {
        Value::Bool(truth) => truth.to_string(),
        &Value::Float(number) if number.is_finite() => double(number),
        Value::Decimal(number) if number.is_finite() => number.to_string(),
        Value::Int(number) if Class::of(ty) == Class::Integer => number.to_string(),
        _ if Class::of(ty) == Class::Binary => {
            format!("\"base64:type15:{}\"", base64::engine::general_purpose::STANDARD.encode(bytes))
        }
        _ => json::quote(&String::from_utf8_lossy(&bytes)),
    })
}

fn element(value: &Value) -> &str {
    if value.is_null() { "null" } else { value.as_json().0 }
}

/// Of keys and values in turn.
pub(crate) fn object(pairs: &[Value]) -> Result<Jsonb> {
    if pairs.iter().step_by(2).any(Value::is_null) {
        return Err(
            error!(NULL_NOT_ALLOWED, "JSON documents may not contain NULL member names.").number(3158)
        );
    }
    bounded(json::object(pairs.chunks_exact(2).map(|pair| (pair[0].as_str(), element(&pair[1]))).collect()))
}

pub(crate) fn array(values: &[Value]) -> Result<Jsonb> {
    bounded(json::array(values.iter().map(element)))
}

/// In one pass and with no recursion, so that it can guard the others.
fn depth(text: &str) -> usize {
    let (mut open, mut most, mut is_in_string, mut bytes) = (0_usize, 1, false, text.bytes());
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => _ = bytes.next(),
            b']' | b'}' if !is_in_string => open = open.saturating_sub(1),
            b' ' | b'\t' | b'\n' | b'\r' | b',' => {}
            _ => most = most.max(open + 1),
        }
        is_in_string ^= byte == b'"';
        open += usize::from(!is_in_string && matches!(byte, b'[' | b'{'));
    }
    most
}

fn bounded(text: String) -> Result<Jsonb> {
    if depth(&text) > MAX_DEPTH + 1 {
        return Err(
            error!(PROGRAM_LIMIT_EXCEEDED, "The JSON document exceeds the maximum depth.").number(3157)
        );
    }
    Ok(Jsonb(text))
}

fn type_name(node: Node) -> &'static str {
    match node.kind() {
        Kind::Null => "NULL",
        Kind::String => "STRING",
        Kind::Boolean => "BOOLEAN",
        Kind::Array => "ARRAY",
        Kind::Object => "OBJECT",
        Kind::Number if node.0.parse::<i64>().is_ok() => "INTEGER",
        Kind::Number if node.0.parse::<u64>().is_ok() => "UNSIGNED INTEGER",
        Kind::Number => "DOUBLE",
    }
}

fn length(node: Node) -> i64 {
    if node.is_scalar() { 1 } else { children(node).count() as i64 }
}

fn keys(node: Node) -> Option<Jsonb> {
    (node.kind() == Kind::Object).then(|| Jsonb(json::array(node.members().map(|(key, _)| key.0))))
}

fn at<'a>(node: Node<'a>, path: &str) -> Result<Option<Node<'a>>> {
    Ok(Path::parse_single(path)?.find(node).pop())
}

fn all_paths(paths: &Rest<&str>) -> Result<Option<Vec<Path>>> {
    paths.iter().map(|own| own.map(Path::parse).transpose()).collect()
}

fn pretty(node: Node, line: &str) -> Result<String> {
    if children(node).next().is_none() {
        return Ok(node.0.to_owned());
    }
    let (inner, mut out) = (format!("{line}  "), node.0[..1].to_owned());
    let members = node.members().map(|(key, value)| (format!("{}: ", key.0), value));
    for (label, value) in node.elements().map(|item| (String::new(), item)).chain(members) {
        out.extend([if out.len() > 1 { "," } else { "" }, &inner, &label, &pretty(value, &inner)?]);
        check_size(out.len())?;
    }
    Ok(out + line + &node.0[node.0.len() - 1..])
}

fn is_equal(a: Node, b: Node) -> bool {
    a.0 == b.0 || (a.kind() == b.kind() && a.kind() != Kind::String && a.sort_key() == b.sort_key())
}

/// Whether the test holds between the values that two objects have under a key, for each key of the second.
fn by_key<'a>(a: Node<'a>, b: Node<'a>, test: fn(Node, Node) -> bool) -> impl Iterator<Item = bool> {
    let own: std::collections::HashMap<_, _> = a.members().map(|(key, value)| (key.0, value)).collect();
    b.members().map(move |(key, value)| own.get(key.0).is_some_and(|own| test(*own, value)))
}

fn contains(whole: Node, part: Node) -> bool {
    match (whole.kind(), part.kind()) {
        (Kind::Object, Kind::Object) => by_key(whole, part, contains).all(|own| own),
        (Kind::Array, _) => {
            as_elements(part).into_iter().all(|part| whole.elements().any(|own| contains(own, part)))
        }
        _ => is_equal(whole, part),
    }
}

fn overlaps(a: Node, b: Node) -> bool {
    if (a.kind(), b.kind()) == (Kind::Object, Kind::Object) {
        return by_key(a, b, is_equal).any(|own| own);
    }
    let keys: std::collections::HashSet<_> = as_elements(a).into_iter().map(Node::sort_key).collect();
    as_elements(b).into_iter().any(|own| keys.contains(&own.sort_key()))
}

/// Each path is followed by its new value, except for a removal.
fn change(document: Option<Binary>, arguments: &[Value], change: Change) -> Result<Option<Jsonb>> {
    let Some(mut text) = document.map(|own| own.0.0.to_owned()) else { return Ok(None) };
    for own in arguments.chunks(if change == Change::Remove { 1 } else { 2 }) {
        if own[0].is_null() {
            return Ok(None);
        }
        text = Path::parse_single(own[0].as_str())?.change(
            Node(&text),
            change,
            own.get(1).map_or("null", element),
        )?;
    }
    bounded(text).map(Some)
}

fn merge(
    first: Option<Binary>,
    rest: &Rest<Binary>,
    both: fn(Node, Node) -> Result<String>,
) -> Result<Option<Jsonb>> {
    let Some((first, rest)) = first.zip(rest.iter().collect::<Option<Vec<_>>>()) else { return Ok(None) };
    rest.into_iter()
        .try_fold(first.0.0.to_owned(), |text, next| both(Node(&text), next.0))
        .and_then(bounded)
        .map(Some)
}

fn patched(target: Node, patch: Node) -> Result<String> {
    if patch.kind() != Kind::Object {
        return Ok(patch.0.to_owned());
    }
    let mut all: std::collections::HashMap<_, _> = members(target)?.into_iter().collect();
    for (key, value) in members(patch)? {
        let old = all.remove(&key).unwrap_or_else(|| "null".to_owned());
        all.extend(
            (value != "null").then(|| patched(Node(&old), Node(&value))).transpose()?.map(|new| (key, new)),
        );
    }
    Ok(json::object(all.into_iter().collect()))
}

fn preserved(a: Node, b: Node) -> Result<String> {
    check_size(a.0.len() + b.0.len())?;
    if (a.kind(), b.kind()) != (Kind::Object, Kind::Object) {
        return Ok(json::array([a, b].into_iter().flat_map(as_elements).map(|own| own.0)));
    }
    let mut all: std::collections::HashMap<_, _> = members(a)?.into_iter().collect();
    for (key, value) in members(b)? {
        let new = all.get(&key).map(|old| preserved(Node(old), Node(&value))).transpose()?;
        all.insert(key, new.unwrap_or(value));
    }
    Ok(json::object(all.into_iter().collect()))
}
