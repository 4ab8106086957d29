//! Functions that take any type or any number of arguments.

use twill_types::{Result, Text, Value, bail, check_size, error, quote_identifier};

use super::string::{join, length};
use crate::Function;
use crate::define::{Printed, Rest, define};

pub fn functions() -> Vec<Function> {
    define! {
        "greatest"(values: Rest<&Value>) -> Value =
            values.iter().flatten().reduce(|a, b| if b > a { b } else { a }).cloned().unwrap_or_default();
        "least"(values: Rest<&Value>) -> Value = values.iter().flatten().min().cloned().unwrap_or_default();
        "num_nulls"(values: Rest<Printed>) -> i32 = values.iter().filter(Option::is_none).count() as i32;
        "num_nonnulls"(values: Rest<Printed>) -> i32 = values.iter().flatten().count() as i32;
        "concat"(parts: Rest<Printed>) -> Text = concat("", &parts)?;
        "concat_ws"(separator: Option<&str>, parts: Rest<Printed>) -> Option<Text> =
            separator.map(|separator| concat(separator, &parts)).transpose()?;
        "format"(template: &str) -> String = format(template, &[])?;
        "format"(template: Option<&str>, values: Rest<Printed>) -> Option<String> =
            template.map(|template| format(template, values.0)).transpose()?;
        "quote_ident"(name: &str) -> &str = &quote_identifier(name);
        "quote_literal"(value: Printed) -> String = quote_literal(Some(value.0));
        "quote_nullable"(value: Option<Printed>) -> String = quote_literal(value.map(|value| value.0));
    }
}

fn concat(separator: &str, parts: &Rest<Printed>) -> Result<Text> {
    join(&parts.iter().flatten().flat_map(|part| [separator, part.0]).skip(1).collect::<Vec<_>>())
}

fn quote_literal(text: Option<&str>) -> String {
    let Some(text) = text else { return "NULL".to_owned() };
    let prefix = if text.contains('\\') { "E" } else { "" };
    format!("{prefix}'{}'", text.replace('\\', "\\\\").replace('\'', "''"))
}

/// Expands each `%[position$][-][width]type`, where the width may be `*[position$]`.
fn format(template: &str, values: &[Value]) -> Result<String> {
    let (mut out, mut rest, mut next) = (String::new(), template, 0);
    let mut argument = |position: Option<usize>| -> Result<_> {
        next = position.unwrap_or(next + 1);
        let value = values.get(next.wrapping_sub(1));
        let value = value.ok_or_else(|| error!(INVALID_PARAMETER_VALUE, "too few arguments for format()"))?;
        Ok((!value.is_null()).then(|| value.as_str()))
    };
    while let Some((plain, specifier)) = rest.split_once('%') {
        out.push_str(plain);
        if let Some(after) = specifier.strip_prefix('%') {
            out.push('%');
            rest = after;
            continue;
        }
        let (position, specifier) = split_position(specifier);
        let unflagged = specifier.trim_start_matches('-');
        let (width, after) = match unflagged.strip_prefix('*').map(split_position) {
            Some((position, after)) => (argument(position)?, after),
            None => match split_digits(unflagged) {
                ("", after) => (None, after),
                (digits, after) => (Some(digits), after),
            },
        };
        let width = twill_types::text::parse_integer(width.unwrap_or("0"), twill_types::Type::Int4)?;
        let piece = match after.chars().next() {
            Some('s') => argument(position)?.unwrap_or("").to_owned(),
            Some('L') => quote_literal(argument(position)?),
            Some('I') => match argument(position)? {
                Some(name) => quote_identifier(name).into_owned(),
                None => bail!(NULL_NOT_ALLOWED, "null values cannot be formatted as an SQL identifier"),
            },
            Some(other) => bail!(INVALID_PARAMETER_VALUE, "unrecognized format() type specifier \"{other}\""),
            None => bail!(INVALID_PARAMETER_VALUE, "unterminated format() type specifier"),
        };
        let spaces = (width.unsigned_abs() as usize).saturating_sub(length(&piece));
        check_size(out.len() + piece.len() + spaces)?;
        let padding = " ".repeat(spaces);
        out.extend(if width < 0 || unflagged.len() < specifier.len() {
            [piece, padding]
        } else {
            [padding, piece]
        });
        rest = &after[1..];
    }
    Ok(out + rest)
}

fn split_digits(text: &str) -> (&str, &str) {
    text.split_at(text.bytes().take_while(u8::is_ascii_digit).count())
}

fn split_position(text: &str) -> (Option<usize>, &str) {
    let (digits, after) = split_digits(text);
    match (digits.parse(), after.strip_prefix('$')) {
        (Ok(position), Some(after)) => (Some(position), after),
        _ => (None, text),
    }
}
