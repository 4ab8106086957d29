//! Any SQL value as JSON text.

use twill_types::{DateFormat, Dimension, Formats, Style, Type, Value, datetime, json, text};

pub fn to_string(value: &Value, ty: Type, style: &Style) -> String {
    let mut out = String::new();
    write(value, ty, style, ",", &mut out);
    out
}

/// `separator` goes between the outermost elements or fields.
pub fn write(value: &Value, ty: Type, style: &Style, separator: &str, out: &mut String) {
    match (value, ty) {
        (Value::Null, _) => out.push_str("null"),
        (Value::Bool(truth), _) => out.push_str(if *truth { "true" } else { "false" }),
        (Value::Jsonb(text), _) => out.push_str(text),
        (Value::Text(text), Type::Json) => out.push_str(text),
        (Value::List(row), Type::Record(_)) => {
            out.push('{');
            for (place, (item, (name, ty))) in row.items.iter().zip(ty.fields()).enumerate() {
                out.push_str(if place > 0 { separator } else { "" });
                json::write_string(name, out);
                out.push(':');
                write(item, *ty, style, ",", out);
            }
            out.push('}');
        }
        (Value::List(array), _) if let Some(element) = ty.element() => {
            write_array(&array.items, &array.dimensions, element, style, separator, out)
        }
        _ => write_scalar(value, ty, style, out),
    }
}

fn write_array(
    items: &[Value],
    shape: &[Dimension],
    ty: Type,
    style: &Style,
    separator: &str,
    out: &mut String,
) {
    out.push('[');
    if let Some((outer, inner)) = shape.split_first() {
        for (place, part) in items.chunks(items.len() / outer.length).enumerate() {
            out.push_str(if place > 0 { separator } else { "" });
            match inner {
                [] => write(&part[0], ty, style, ",", out),
                _ => write_array(part, inner, ty, style, ",", out),
            }
        }
    }
    out.push(']');
}

/// Finite numbers stay what they are, and everything else becomes a string.
fn write_scalar(value: &Value, ty: Type, style: &Style, out: &mut String) {
    let iso = Formats { date: DateFormat::Iso, ..style.formats };
    let mut printed =
        text::to_string(value, ty, &style.with(if ty.category() == 'D' { iso } else { style.formats }));
    if ty.is_number() && printed.ends_with(|c: char| c.is_ascii_digit()) {
        return out.push_str(&printed);
    }
    if matches!(ty, Type::Timestamp(_) | Type::TimestampTz(_))
        && datetime::is_finite_timestamp(value.as_int())
    {
        printed = printed.replacen(' ', "T", 1);
        let end = printed.trim_end_matches(" BC").len();
        if matches!(printed.as_bytes()[end - 3], b'+' | b'-') {
            printed.insert_str(end, ":00");
        }
    }
    json::write_string(&printed, out);
}
