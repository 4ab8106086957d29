//! Matches a pattern that has back references, by listing the ways in which each part can match.
//!
//! Ways come in order of preference. Of those that end alike and agree on the groups that are referred to,
//! the rest of the pattern can tell no difference, so only the first is kept. Their number is therefore
//! polynomial in the text's length, where backtracking would be exponential. Both it and the total work have limits.

use std::collections::HashSet;
use std::rc::Rc;

use twill_types::Result;

use super::Span;
use super::scan::Subject;
use super::syntax::{Group, too_complex};
use super::tree::{Node, Shape};
use crate::scalar::string::lower_char;

const MAX_WAYS: usize = 500_000;

#[derive(Clone, Default)]
pub struct Way {
    pub end: usize,
    /// Those that are set, in the order in which they closed.
    groups: Rc<[(usize, Span)]>,
}

impl Way {
    pub fn group(&self, index: usize) -> Option<Span> {
        self.groups.iter().find(|(own, _)| *own == index).map(|(_, span)| span.clone())
    }

    fn to(&self, end: usize) -> Self {
        Self { end, groups: self.groups.clone() }
    }
}

pub struct Search<'a> {
    pub subject: &'a Subject<'a>,
    pub groups: &'a [Group],
    pub ignore_case: bool,
}

/// The ways seen so far: each one's end, and its groups that are referred to.
type Seen = HashSet<(usize, Vec<(usize, Span)>)>;

impl Search<'_> {
    pub fn ways(&self, node: &Node, start: usize) -> Result<Vec<Way>> {
        self.after(node, &Way { end: start, ..Way::default() })
    }

    fn is_new(&self, seen: &mut Seen, way: &Way) -> Result<bool> {
        let matters =
            |(index, _): &&(usize, Span)| self.groups.get(index - 1).is_some_and(|group| group.is_referenced);
        let is_new = seen.insert((way.end, way.groups.iter().filter(matters).cloned().collect()));
        if seen.len() > MAX_WAYS { Err(too_complex()) } else { Ok(is_new) }
    }

    fn distinct<'n>(&self, steps: impl Iterator<Item = (&'n Node, &'n Way)>) -> Result<Vec<Way>> {
        let (mut seen, mut all) = (Seen::new(), Vec::new());
        for (node, from) in steps {
            for way in self.after(node, from)? {
                if self.is_new(&mut seen, &way)? {
                    all.push(way);
                }
            }
        }
        Ok(all)
    }

    fn after(&self, node: &Node, from: &Way) -> Result<Vec<Way>> {
        let mut ways = match &node.shape {
            Shape::Plain => {
                let mut ways = Vec::<Way>::new();
                node.forward().scan(self.subject, from.end..self.subject.text.len(), |end| {
                    ways.extend(ways.last().is_none_or(|last| last.end < end).then(|| from.to(end)));
                    ways.len() <= MAX_WAYS
                })?;
                if ways.len() > MAX_WAYS { Err(too_complex()) } else { Ok(ways) }?
            }
            Shape::Reference(index) => from
                .group(*index)
                .and_then(|span| self.repeats(span, from.end))
                .map(|end| from.to(end))
                .into_iter()
                .collect(),
            Shape::Group(index, inner) => {
                let with_own = |way: Way| Way {
                    groups: way.groups.iter().cloned().chain([(*index, from.end..way.end)]).collect(),
                    ..way
                };
                self.after(inner, from)?.into_iter().map(with_own).collect()
            }
            Shape::Choice(nodes) => self.distinct(nodes.iter().map(|node| (node, from)))?,
            Shape::Sequence(nodes) => nodes.iter().try_fold(vec![from.clone()], |ways, node| {
                self.distinct(ways.iter().map(|way| (node, way)))
            })?,
            // A reference to a group that is not set fails even where it is optional.
            Shape::Loop(inner, ..) if matches!(inner.shape, Shape::Reference(index) if from.group(index).is_none()) => {
                Vec::new()
            }
            Shape::Loop(inner, min, max) => self.rounds(inner, *min, *max, from)?,
        };
        self.subject.spend(1 + ways.len())?;
        ways.sort_by_key(|way| if node.is_greedy() { usize::MAX - way.end } else { way.end });
        Ok(ways)
    }

    /// Where the text of `span` ends, if it comes again at `start`.
    fn repeats(&self, span: Span, start: usize) -> Option<usize> {
        let (wanted, rest) = (&self.subject.text[span], &self.subject.text[start..]);
        if !self.ignore_case {
            return rest.starts_with(wanted).then_some(start + wanted.len());
        }
        let same = |end, (a, b): (char, Option<char>)| {
            b.filter(|b| lower_char(a) == lower_char(*b)).map(|b| end + b.len_utf8())
        };
        wanted.chars().zip(rest.chars().map(Some).chain([None])).try_fold(start, same)
    }

    /// Each round starts without the groups of the last. One may be empty only if it is needed, or is the only one.
    fn rounds(&self, inner: &Node, min: u32, max: Option<u32>, from: &Way) -> Result<Vec<Way>> {
        let (mut all, mut open) = (Vec::new(), vec![(0, from.clone())]);
        let (mut ended, mut continued) = (Seen::new(), HashSet::new());
        // A greedy part would rather match nothing once than not be tried.
        let skips_last = min == 0 && inner.is_greedy();
        while let Some((count, way)) = open.pop() {
            if count >= min && (count > 0 || !skips_last) && self.is_new(&mut ended, &way)? {
                all.push(way.clone());
            }
            let count = if max.is_none() { count.min(min.max(1)) } else { count };
            if Some(count) == max
                || (count > min && way.end == from.end)
                || !continued.insert((count, way.end))
            {
                continue;
            }
            for next in self.after(inner, &from.to(way.end))?.into_iter().rev() {
                if next.end > way.end || count < min.max(1) {
                    open.push((count + 1, next));
                }
            }
            if open.len() + continued.len() > MAX_WAYS {
                return Err(too_complex());
            }
        }
        all.extend(skips_last.then(|| from.clone()));
        Ok(all)
    }
}
