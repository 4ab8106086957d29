//! Functions that tell what a text means as input: a value of some type, or a qualified name.

use twill_types::{Result, Type, Value, error};

use crate::define::define;
use crate::{Function, Param, Signature, Volatility};

pub fn functions() -> Vec<Function> {
    let mut all = define! {
        "pg_input_is_valid"(value: &str, type_name: &str) [Hosted context] -> bool =
            context.host()?.input_fault(value, type_name)?.is_none();
        "parse_ident"(name: &str) -> Vec<String> = parse_name(name, true)?;
        "parse_ident"(name: &str, strict: bool) -> Vec<String> = parse_name(name, strict)?;
    };
    let fields = ["message", "detail", "hint", "sql_error_code"].map(|name| (name, Type::Text));
    all.push(Function {
        signature: Signature {
            name: "pg_input_error_info",
            params: vec![Param::Exact(Type::Text); 2],
            variadic: false,
            returns: Some(Type::record(fields)),
        },
        volatility: Volatility::Hosted,
        strict: true,
        body: |values, context| {
            let fault = context.host()?.input_fault(values[0].as_str(), values[1].as_str())?;
            let fields = fault.as_ref().map_or([None; 4], |own| {
                [Some(&*own.message), own.detail.as_deref(), own.hint.as_deref(), Some(own.state.0)]
            });
            Ok(Value::record(fields.map(|text| text.map_or(Value::Null, Value::text)).into()))
        },
    });
    all
}

/// Unless `strict`, anything may follow the last part.
fn parse_name(name: &str, strict: bool) -> Result<Vec<String>> {
    let invalid = || error!(INVALID_PARAMETER_VALUE, "string is not a valid identifier: \"{name}\"");
    let (mut parts, mut rest) = (Vec::new(), name);
    loop {
        let (part, after) = first_part(rest.trim_ascii_start()).ok_or_else(invalid)?;
        parts.push(part);
        match after.trim_ascii_start().strip_prefix('.') {
            Some(next) => rest = next,
            None if strict && !after.trim_ascii().is_empty() => return Err(invalid()),
            None => return Ok(parts),
        }
    }
}

fn first_part(text: &str) -> Option<(String, &str)> {
    if let Some(quoted) = text.strip_prefix('"') {
        let mut end = quoted.find('"')?;
        while quoted[end + 1..].starts_with('"') {
            end += 2 + quoted[end + 2..].find('"')?;
        }
        return (end > 0).then(|| (quoted[..end].replace("\"\"", "\""), &quoted[end + 1..]));
    }
    let starts = |c: char| c.is_ascii_alphabetic() || c == '_' || !c.is_ascii();
    let end = text.find(|c| !(starts(c) || matches!(c, '0'..='9' | '$'))).unwrap_or(text.len());
    text.starts_with(starts).then(|| (text[..end].to_ascii_lowercase(), &text[end..]))
}
