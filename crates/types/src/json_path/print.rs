//! The canonical text of a path: keys are quoted, and an operand that binds no tighter than its
//! operator is in parentheses, as is the whole.

use std::fmt::{self, Display, Formatter};

use super::parser::{SIGN_PRIORITY, priority};
use super::{JsonPath, LAST_LEVEL, Predicate, Step, Term};
use crate::json::{Kind, Node, quote};

const TIGHTEST: u8 = SIGN_PRIORITY + 1;

trait Operand: Display {
    /// `None` if nothing could take it apart.
    fn priority(&self) -> Option<u8>;

    fn under(&self, outer: u8) -> String {
        if self.priority().is_some_and(|own| own <= outer) { format!("({self})") } else { self.to_string() }
    }
}

impl Operand for Term {
    fn priority(&self) -> Option<u8> {
        match self {
            Self::Signed(..) => Some(SIGN_PRIORITY),
            Self::Arithmetic(operator, _) => priority(operator),
            Self::Predicate(predicate) => predicate.priority(),
            _ => None,
        }
    }
}

impl Operand for Predicate {
    fn priority(&self) -> Option<u8> {
        match self {
            Self::Or(_) => priority("||"),
            Self::And(_) => priority("&&"),
            Self::Compare(..) | Self::StartsWith(_) | Self::LikeRegex { .. } => priority("=="),
            _ => None,
        }
    }
}

fn infix(f: &mut Formatter, whole: &impl Operand, operator: &str, [a, b]: &[impl Operand; 2]) -> fmt::Result {
    let own = whole.priority().unwrap_or(TIGHTEST);
    write!(f, "{} {operator} {}", a.under(own), b.under(own))
}

impl Display for JsonPath {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        write!(f, "{}{}", if self.is_strict { "strict " } else { "" }, self.term.under(TIGHTEST))
    }
}

impl Display for Term {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match self {
            Self::Literal(text) => f.write_str(text),
            Self::Root => f.write_str("$"),
            Self::Current => f.write_str("@"),
            Self::Last => f.write_str("last"),
            Self::Variable(name) => write!(f, "${}", quote(name)),
            Self::Path(start, steps) => {
                match &**start {
                    Self::Literal(text) if Node(text).kind() == Kind::Number => write!(f, "({text})"),
                    Self::Predicate(predicate) => write!(f, "({predicate})"),
                    _ => f.write_str(&start.under(TIGHTEST)),
                }?;
                steps.iter().try_for_each(|step| step.fmt(f))
            }
            Self::Signed(sign, operand) => write!(f, "{sign}{}", operand.under(SIGN_PRIORITY)),
            Self::Arithmetic(operator, pair) => infix(f, self, operator, pair),
            Self::Predicate(predicate) => predicate.fmt(f),
        }
    }
}

impl Display for Predicate {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match self {
            Self::Compare(operator, pair) => infix(f, self, operator, pair),
            Self::StartsWith(pair) => infix(f, self, "starts with", pair),
            Self::LikeRegex { input, pattern, flags } => {
                write!(f, "{} like_regex {}", input.under(TIGHTEST), quote(pattern))?;
                if flags.is_empty() { Ok(()) } else { write!(f, " flag \"{flags}\"") }
            }
            Self::Exists(path) => write!(f, "exists ({path})"),
            Self::And(pair) => infix(f, self, "&&", pair),
            Self::Or(pair) => infix(f, self, "||", pair),
            Self::Not(inner) => write!(f, "!({inner})"),
            Self::IsUnknown(inner) => write!(f, "({inner}) is unknown"),
        }
    }
}

impl Display for Step {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let level = |level: u32| if level == LAST_LEVEL { "last".to_owned() } else { level.to_string() };
        match self {
            Self::Key(key) => write!(f, ".{}", quote(key)),
            Self::AnyKey => f.write_str(".*"),
            Self::AnyElement => f.write_str("[*]"),
            Self::Elements(subscripts) => {
                let texts = subscripts.iter().map(|(from, to)| match to {
                    Some(to) => format!("{from} to {to}"),
                    None => from.to_string(),
                });
                write!(f, "[{}]", texts.collect::<Vec<_>>().join(","))
            }
            Self::Descendants(0, LAST_LEVEL) => f.write_str(".**"),
            Self::Descendants(first, last) if first == last => write!(f, ".**{{{}}}", level(*first)),
            Self::Descendants(first, last) => write!(f, ".**{{{} to {}}}", level(*first), level(*last)),
            Self::Filter(condition) => write!(f, "?({condition})"),
            Self::Method(name, arguments) => {
                write!(f, ".{name}({})", arguments.iter().map(i64::to_string).collect::<Vec<_>>().join(","))
            }
            Self::Datetime(template) => write!(f, ".datetime({})", quote(template)),
        }
    }
}
