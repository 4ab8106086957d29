//! Divides a match among a pattern's groups, by PostgreSQL's rules.
//!
//! The whole match is fixed first. Then each part, from left to right, takes the longest or the
//! shortest piece after which the rest still matches. A part's first quantifier or alternation says
//! which. Neighbours that have no group and do not disagree count as one part.

use std::cell::OnceCell;

use regex_syntax::hir::Hir;
use twill_types::{Error, Result};

use super::Span;
use super::scan::{Scanner, Subject, anything, repeat};

#[derive(Clone, Copy, Default)]
struct Traits {
    /// `None` if its length is fixed.
    greedy: Option<bool>,
    /// It has both greedy and lazy parts.
    mixed: bool,
    /// The highest group in it, or 0.
    last_group: usize,
    /// It has a back reference, so its `hir` matches more than it does.
    refers: bool,
}

impl Traits {
    fn preferring(greedy: Option<bool>) -> Self {
        Self { greedy, ..Self::default() }
    }

    fn then(self, next: Self) -> Self {
        let disagree = self.greedy.zip(next.greedy).is_some_and(|(own, other)| own != other);
        let last_group = self.last_group.max(next.last_group);
        Self {
            greedy: self.greedy.or(next.greedy),
            mixed: self.mixed || next.mixed || disagree,
            last_group,
            refers: self.refers || next.refers,
        }
    }

    fn is_plain(self) -> bool {
        !self.mixed && self.last_group == 0 && !self.refers
    }
}

pub enum Shape {
    Plain,
    Group(usize, Box<Node>),
    Reference(usize),
    Sequence(Vec<Node>),
    Choice(Vec<Node>),
    /// The least and the most rounds. Without a back reference inside, the least is 0.
    Loop(Box<Node>, u32, Option<u32>),
}

pub struct Node {
    pub hir: Hir,
    traits: Traits,
    pub shape: Shape,
    forward: OnceCell<Box<Scanner>>,
    /// Scans backwards for what follows this node in its sequence or loop.
    rest: OnceCell<Box<Scanner>>,
}

fn hirs(nodes: &[Node]) -> Vec<Hir> {
    nodes.iter().map(|node| node.hir.clone()).collect()
}

impl Node {
    fn new(hir: Hir, traits: Traits, shape: Shape) -> Self {
        let shape = if traits.last_group == 0 && !traits.refers { Shape::Plain } else { shape };
        Self { hir, traits, shape, forward: OnceCell::new(), rest: OnceCell::new() }
    }

    pub fn plain(hir: Hir) -> Self {
        Self::new(hir, Traits::default(), Shape::Plain)
    }

    pub fn group(index: usize, inner: Self) -> Self {
        let traits = inner.traits.then(Traits { last_group: index, ..Traits::default() });
        Self::new(inner.hir.clone(), traits, Shape::Group(index, inner.into()))
    }

    pub fn reference(index: usize, most_characters: Option<u32>) -> Self {
        Self::new(
            anything(most_characters),
            Traits { refers: true, ..Traits::default() },
            Shape::Reference(index),
        )
    }

    pub fn choice(nodes: Vec<Self>) -> Self {
        let traits = nodes.iter().fold(Traits::preferring(Some(true)), |all, node| all.then(node.traits));
        Self::new(Hir::alternation(hirs(&nodes)), traits, Shape::Choice(nodes))
    }

    pub fn sequence(parts: Vec<Self>) -> Self {
        let (mut nodes, mut run, mut run_traits) = (Vec::new(), Vec::new(), Traits::default());
        for node in parts {
            if run_traits.then(node.traits).is_plain() {
                run_traits = run_traits.then(node.traits);
                run.push(node.hir);
                continue;
            }
            let (run, traits) = (std::mem::take(&mut run), std::mem::take(&mut run_traits));
            nodes.extend((!run.is_empty()).then(|| Self::new(Hir::concat(run), traits, Shape::Plain)));
            nodes.push(node);
        }
        nodes.extend((!run.is_empty()).then(|| Self::new(Hir::concat(run), run_traits, Shape::Plain)));
        let traits = nodes.iter().fold(Traits::default(), |all, node| all.then(node.traits));
        Self::new(Hir::concat(hirs(&nodes)), traits, Shape::Sequence(nodes))
    }

    pub fn repeated(self, min: u32, max: Option<u32>, greedy: Option<bool>) -> Self {
        let (hir, traits) = (repeat(&self.hir, min, max), Traits::preferring(greedy).then(self.traits));
        if max == Some(0) {
            return Self::plain(hir);
        }
        if min == 0 || traits.refers {
            return Self::new(hir, traits, Shape::Loop(self.into(), min, max));
        }
        // Only the last round sets groups.
        let earlier = repeat(&self.hir, min - 1, max.map(|max| max - 1));
        let earlier = Self::new(earlier, Traits::preferring(traits.greedy), Shape::Plain);
        Self::new(hir, traits, Shape::Sequence(vec![earlier, self]))
    }

    pub fn forward(&self) -> &Scanner {
        self.forward.get_or_init(|| Scanner::new(self.hir.clone(), false).into())
    }

    pub fn is_greedy(&self) -> bool {
        self.traits.greedy != Some(false)
    }

    pub fn has_reference(&self) -> bool {
        self.traits.refers
    }

    /// The preferred end, among the allowed ones, of a match from the start of `span`.
    pub fn end(
        &self,
        subject: &Subject,
        span: Span,
        is_allowed: impl Fn(usize) -> bool,
    ) -> Result<Option<usize>> {
        let mut found = None;
        self.forward().scan(subject, span, |end| {
            found = is_allowed(end).then_some(end).or(found);
            found.is_none() || self.is_greedy()
        })?;
        Ok(found)
    }

    fn covers(&self, subject: &Subject, span: &Span) -> Result<bool> {
        Ok(self.end(subject, span.clone(), |end| end == span.end)?.is_some())
    }

    /// Tells from which places `rest` matches up to the end of `span`.
    fn rest_starts(
        &self,
        subject: &Subject,
        span: Span,
        rest: impl Fn() -> Hir,
    ) -> Result<impl Fn(usize) -> bool> {
        let starts =
            self.rest.get_or_init(|| Scanner::new(rest(), true).into()).marks(subject, span.clone())?;
        Ok(move |place: usize| starts[place - span.start])
    }

    /// Where a group lies, given that this node, which has no back reference, matches exactly `span`.
    pub fn find_group(&self, subject: &Subject, mut span: Span, index: usize) -> Result<Option<Span>> {
        let lost = || Error::internal("a match of a regular expression cannot be divided");
        match &self.shape {
            _ if index > self.traits.last_group => Ok(None),
            Shape::Plain | Shape::Reference(_) => Ok(None),
            Shape::Group(own, _) if *own == index => Ok(Some(span)),
            Shape::Group(_, inner) => inner.find_group(subject, span, index),
            Shape::Choice(nodes) => {
                for node in nodes {
                    if node.covers(subject, &span)? {
                        return node.find_group(subject, span, index);
                    }
                }
                Err(lost())
            }
            Shape::Sequence(nodes) => {
                for (place, node) in nodes.iter().enumerate() {
                    let end =
                        node.end_before(&nodes[place + 1..], subject, span.clone())?.ok_or_else(lost)?;
                    if index <= node.traits.last_group {
                        return node.find_group(subject, span.start..end, index);
                    }
                    span.start = end;
                }
                Ok(None)
            }
            Shape::Loop(inner, ..) if span.is_empty() => {
                let runs_once = inner.is_greedy() && inner.covers(subject, &span)?;
                if runs_once { inner.find_group(subject, span, index) } else { Ok(None) }
            }
            Shape::Loop(inner, _, Some(1)) => inner.find_group(subject, span, index),
            Shape::Loop(inner, _, max) => {
                let start = span.start;
                let can_go_on = inner.rest_starts(subject, span.clone(), || repeat(&inner.hir, 0, None))?;
                for _ in 0..max.unwrap_or(u32::MAX) {
                    let end = inner.end(subject, span.clone(), |end| end > span.start && can_go_on(end))?;
                    match end.ok_or_else(lost)? {
                        end if end == span.end => return inner.find_group(subject, span, index),
                        end => span.start = end,
                    }
                }
                // The preferred rounds are too many.
                let ways =
                    super::search::Search { subject, groups: &[], ignore_case: false }.ways(self, start)?;
                Ok(ways.into_iter().find(|way| way.end == span.end).ok_or_else(lost)?.group(index))
            }
        }
    }

    fn end_before(&self, rest: &[Self], subject: &Subject, span: Span) -> Result<Option<usize>> {
        if rest.is_empty() {
            return Ok(Some(span.end));
        }
        // With only one possible end, the rest need not be looked at.
        let (mut last, mut count) = (None, 0);
        self.forward().scan(subject, span.clone(), |end| {
            (last, count) = (Some(end), count + 1);
            count == 1
        })?;
        if count == 1 {
            return Ok(last);
        }
        self.end(subject, span.clone(), self.rest_starts(subject, span, || Hir::concat(hirs(rest)))?)
    }
}
