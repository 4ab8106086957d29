//! SIMILAR TO.

use twill_types::{Result, bail};

use crate::scalar::like::escape_character;

/// The regular expression for a SIMILAR TO pattern. Escaped quotes mark the part that SUBSTRING returns.
pub fn similar(pattern: &str, escape: &str) -> Result<String> {
    let escape = escape_character(escape)?;
    let (mut out, mut quotes, mut depth, mut set_start) = (String::from("^(?:"), 0, 0, 0);
    let mut rest = pattern.chars();
    while let Some(character) = rest.next() {
        let in_brackets = depth > 0;
        match character {
            _ if Some(character) == escape => match rest.next() {
                Some('"') if !in_brackets => {
                    let Some(marker) = ["){1,1}?(", "){1,1}(?:"].get(quotes) else {
                        bail!(
                            INVALID_USE_OF_ESCAPE,
                            "SQL regular expression may not contain more than two \
                             escape-double-quote separators"
                        );
                    };
                    out.push_str(marker);
                    quotes += 1;
                }
                next => out.extend(next.into_iter().flat_map(|next| ['\\', next])),
            },
            '\\' => out.push_str("\\\\"),
            // A bracket that comes first in a set is a member of it.
            ']' if in_brackets && !(depth == 1 && matches!(&out[set_start..], "[" | "[^")) => {
                depth -= 1;
                out.push(character);
            }
            '[' if !in_brackets || rest.as_str().starts_with([':', '.', '=']) => {
                set_start = if in_brackets { set_start } else { out.len() };
                depth += 1;
                out.push(character);
            }
            _ if in_brackets => out.push(character),
            '%' => out.push_str(".*"),
            '_' => out.push('.'),
            '(' => out.push_str("(?:"),
            '.' | '^' | '$' => out.extend(['\\', character]),
            _ => out.push(character),
        }
    }
    Ok(out + ")$")
}
