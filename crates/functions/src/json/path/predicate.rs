//! The conditions of a path, in three-valued logic. An error about the data makes one unknown.

use std::cmp::Ordering;

use twill_types::Result;
use twill_types::json::Kind;
use twill_types::json_path::{Predicate, Term};

use super::evaluate::{Evaluator, Item, Scope};
use super::tolerate;
use crate::scalar::regex::is_match;

type Truth = Option<bool>;

impl Evaluator<'_> {
    pub fn test(&self, predicate: &Predicate, scope: Scope) -> Result<Truth> {
        Ok(match predicate {
            Predicate::And(pair) | Predicate::Or(pair) => {
                let deciding = Some(matches!(predicate, Predicate::Or(_)));
                match self.test(&pair[0], scope)? {
                    first if first == deciding => first,
                    first => match self.test(&pair[1], scope)? {
                        second if second == deciding => second,
                        second => first.and(second),
                    },
                }
            }
            Predicate::Not(inner) => self.test(inner, scope)?.map(|truth| !truth),
            Predicate::IsUnknown(inner) => Some(self.test(inner, scope)?.is_none()),
            Predicate::Exists(path) => tolerate(self.exists(path, scope))?,
            Predicate::Compare(operator, pair) => {
                self.any_pair(pair, true, scope, |a, b| self.compare(operator, a, b))?
            }
            Predicate::StartsWith(pair) => self.any_pair(pair, false, scope, |whole, start| {
                match (whole.of_kind(Kind::String), start.of_kind(Kind::String)) {
                    (Some(whole), Some(start)) => Ok(Some(whole.text()?.starts_with(&*start.text()?))),
                    _ => Ok(None),
                }
            })?,
            Predicate::LikeRegex { input, pattern, flags } => {
                let Some(items) = tolerate(self.operands(input, scope))? else { return Ok(None) };
                let flags = regex_flags(flags);
                self.any(items.iter().map(|own| {
                    own.item()
                        .of_kind(Kind::String)
                        .map(|text| is_match(self.query.context, &text.text()?, pattern, &flags))
                        .transpose()
                }))?
            }
        })
    }

    /// Lax mode is content with one true outcome. Strict mode also needs none to be unknown.
    fn any(&self, outcomes: impl Iterator<Item = Result<Truth>>) -> Result<Truth> {
        let (deciding, mut result) = (if self.is_strict { None } else { Some(true) }, Some(false));
        for outcome in outcomes {
            self.poll()?;
            match outcome? {
                own if own == deciding => return Ok(own),
                Some(false) => {}
                own => result = own,
            }
        }
        Ok(result)
    }

    fn any_pair(
        &self,
        [left, right]: &[Term; 2],
        unwraps_right: bool,
        scope: Scope,
        test: impl Fn(Item, Item) -> Result<Truth>,
    ) -> Result<Truth> {
        let Some(lefts) = tolerate(self.operands(left, scope))? else { return Ok(None) };
        let mut rights = Vec::new();
        if tolerate(self.collect(right, scope, unwraps_right, &mut rights))?.is_none() {
            return Ok(None);
        }
        self.any(lefts.iter().flat_map(|a| rights.iter().map(|b| test(a.item(), b.item()))))
    }

    fn compare(&self, operator: &str, a: Item, b: Item) -> Result<Truth> {
        let ordering = match (a, b) {
            (Item::Moment(a), Item::Moment(b)) => a.compare(b, self.query)?,
            (Item::Json(x), Item::Json(y)) if x.kind() == y.kind() => match x.kind() {
                Kind::Array | Kind::Object => None,
                Kind::Number => a.number().partial_cmp(&b.number()),
                _ => Some(x.text()?.cmp(&y.text()?)),
            },
            _ if a.of_kind(Kind::Null).or(b.of_kind(Kind::Null)).is_some() => {
                return Ok(Some(operator == "!="));
            }
            _ => None,
        };
        Ok(ordering.map(match operator {
            "==" => Ordering::is_eq,
            "!=" => Ordering::is_ne,
            "<" => Ordering::is_lt,
            "<=" => Ordering::is_le,
            ">" => Ordering::is_gt,
            _ => Ordering::is_ge,
        }))
    }
}

/// XQuery's flags as those of `regexp_like`.
fn regex_flags(flags: &str) -> String {
    let mode = match (flags.contains('s'), flags.contains('m')) {
        _ if flags.contains('q') => 'q',
        (true, true) => 'w',
        (true, false) => 's',
        (false, true) => 'n',
        (false, false) => 'p',
    };
    flags.contains('i').then_some('i').into_iter().chain([mode]).collect()
}
