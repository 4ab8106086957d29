//! Divides a match among a pattern's groups, by PostgreSQL's rules.
//!
//! The whole match is fixed first. Then each part, from left to right, takes the longest or the
//! shortest piece after which the rest still matches. A part's first quantifier or alternation says
//! which. Neighbours that have no group and do not disagree count as one part.

use std::cell::OnceCell;

use regex_syntax::ast::{Ast, RepetitionKind, RepetitionRange};
use regex_syntax::hir::{Hir, Repetition};
use twill_types::{Error, Result};

use super::Span;
use super::scan::Scanner;
use super::syntax::invalid;

const MAX_COUNT: u32 = 255;

#[derive(Clone, Copy, Default)]
struct Traits {
    /// `None` if its length is fixed.
    greedy: Option<bool>,
    /// It has both greedy and lazy parts.
    mixed: bool,
    /// The highest group in it, or 0.
    last_group: usize,
}

impl Traits {
    fn preferring(greedy: Option<bool>) -> Self {
        Self { greedy, ..Self::default() }
    }

    fn then(self, next: Self) -> Self {
        let disagree = self.greedy.zip(next.greedy).is_some_and(|(own, other)| own != other);
        let last_group = self.last_group.max(next.last_group);
        Self { greedy: self.greedy.or(next.greedy), mixed: self.mixed || next.mixed || disagree, last_group }
    }

    fn is_plain(self) -> bool {
        !self.mixed && self.last_group == 0
    }
}

enum Shape {
    Plain,
    Group(usize, Box<Node>),
    Sequence(Vec<Node>),
    Choice(Vec<Node>),
    /// From none up to so many times.
    Loop(Box<Node>, Option<u32>),
}

pub struct Node {
    pub hir: Hir,
    traits: Traits,
    shape: Shape,
    forward: OnceCell<Result<Scanner>>,
    /// Scans backwards for what follows this node in its sequence or loop.
    rest: OnceCell<Result<Scanner>>,
}

fn repeat(hir: &Hir, min: u32, max: Option<u32>) -> Hir {
    Hir::repetition(Repetition { min, max, greedy: true, sub: Box::new(hir.clone()) })
}

fn hirs(nodes: &[Node]) -> Vec<Hir> {
    nodes.iter().map(|node| node.hir.clone()).collect()
}

fn built(cell: &OnceCell<Result<Scanner>>, build: impl FnOnce() -> Result<Scanner>) -> Result<&Scanner> {
    cell.get_or_init(build).as_ref().map_err(Error::clone)
}

/// Builds nodes from the library's syntax tree, whose parser has bounded the depth.
pub struct Builder<'a> {
    pub leaf: &'a dyn Fn(&Ast) -> Result<Hir>,
    pub groups: usize,
}

impl Builder<'_> {
    pub fn node(&mut self, ast: &Ast) -> Result<Node> {
        Ok(match ast {
            Ast::Concat(concat) => self.sequence(&concat.asts)?,
            Ast::Repetition(repetition) => self.repetition(repetition)?,
            Ast::Alternation(choice) => {
                let nodes = choice.asts.iter().map(|ast| self.node(ast)).collect::<Result<Vec<_>>>()?;
                let traits =
                    nodes.iter().fold(Traits::preferring(Some(true)), |all, node| all.then(node.traits));
                Node::new(Hir::alternation(hirs(&nodes)), traits, Shape::Choice(nodes))
            }
            Ast::Group(group) if group.is_capturing() => {
                self.groups += 1;
                let (index, inner) = (self.groups, self.node(&group.ast)?);
                let traits = inner.traits.then(Traits { last_group: index, ..Traits::default() });
                Node::new(inner.hir.clone(), traits, Shape::Group(index, inner.into()))
            }
            Ast::Group(group) => self.node(&group.ast)?,
            _ => Node::new((self.leaf)(ast)?, Traits::default(), Shape::Plain),
        })
    }

    fn sequence(&mut self, asts: &[Ast]) -> Result<Node> {
        let (mut nodes, mut run, mut run_traits) = (Vec::new(), Vec::new(), Traits::default());
        for ast in asts {
            let node = self.node(ast)?;
            if run_traits.then(node.traits).is_plain() {
                run_traits = run_traits.then(node.traits);
                run.push(node.hir);
                continue;
            }
            let (run, traits) = (std::mem::take(&mut run), std::mem::take(&mut run_traits));
            nodes.extend((!run.is_empty()).then(|| Node::new(Hir::concat(run), traits, Shape::Plain)));
            nodes.push(node);
        }
        nodes.extend((!run.is_empty()).then(|| Node::new(Hir::concat(run), run_traits, Shape::Plain)));
        let traits = nodes.iter().fold(Traits::default(), |all, node| all.then(node.traits));
        Ok(Node::new(Hir::concat(hirs(&nodes)), traits, Shape::Sequence(nodes)))
    }

    fn repetition(&mut self, repetition: &regex_syntax::ast::Repetition) -> Result<Node> {
        if matches!(*repetition.ast, Ast::Repetition(_) | Ast::Assertion(_)) {
            return Err(invalid("quantifier operand invalid"));
        }
        let greedy = Some(repetition.greedy);
        let (min, max, greedy) = match repetition.op.kind {
            RepetitionKind::ZeroOrOne => (0, Some(1), greedy),
            RepetitionKind::ZeroOrMore => (0, None, greedy),
            RepetitionKind::OneOrMore => (1, None, greedy),
            RepetitionKind::Range(RepetitionRange::Exactly(count)) => (count, Some(count), None),
            RepetitionKind::Range(RepetitionRange::AtLeast(min)) => (min, None, greedy),
            RepetitionKind::Range(RepetitionRange::Bounded(min, max)) => (min, Some(max), greedy),
        };
        if max.unwrap_or(min) > MAX_COUNT {
            return Err(invalid("invalid repetition count(s)"));
        }
        let inner = self.node(&repetition.ast)?;
        let (hir, traits) = (repeat(&inner.hir, min, max), Traits::preferring(greedy).then(inner.traits));
        Ok(match (min, max) {
            (_, Some(0)) => Node::new(hir, Traits::default(), Shape::Plain),
            (0, _) => Node::new(hir, traits, Shape::Loop(inner.into(), max)),
            // Only the last round sets groups.
            _ => {
                let earlier = repeat(&inner.hir, min - 1, max.map(|max| max - 1));
                let earlier = Node::new(earlier, Traits::preferring(traits.greedy), Shape::Plain);
                Node::new(hir, traits, Shape::Sequence(vec![earlier, inner]))
            }
        })
    }
}

impl Node {
    fn new(hir: Hir, traits: Traits, shape: Shape) -> Self {
        let shape = if traits.last_group == 0 { Shape::Plain } else { shape };
        Self { hir, traits, shape, forward: OnceCell::new(), rest: OnceCell::new() }
    }

    fn forward(&self) -> Result<&Scanner> {
        built(&self.forward, || Scanner::new(&self.hir, false))
    }

    fn is_greedy(&self) -> bool {
        self.traits.greedy != Some(false)
    }

    /// The preferred end, among the allowed ones, of a match from the start of `span`.
    pub fn end(&self, text: &str, span: Span, is_allowed: impl Fn(usize) -> bool) -> Result<Option<usize>> {
        let mut found = None;
        self.forward()?.scan(text, span, |end| {
            found = is_allowed(end).then_some(end).or(found);
            found.is_none() || self.is_greedy()
        });
        Ok(found)
    }

    fn covers(&self, text: &str, span: &Span) -> Result<bool> {
        Ok(self.end(text, span.clone(), |end| end == span.end)?.is_some())
    }

    /// Tells from which places `rest` matches up to the end of `span`.
    fn rest_starts(&self, text: &str, span: Span, rest: impl Fn() -> Hir) -> Result<impl Fn(usize) -> bool> {
        let mut starts = vec![false; span.len() + 1];
        built(&self.rest, || Scanner::new(&rest(), true))?.scan(text, span.clone(), |start| {
            starts[start - span.start] = true;
            true
        });
        Ok(move |place: usize| starts[place - span.start])
    }

    /// Where a group lies, given that this node matches exactly `span`.
    pub fn group(&self, text: &str, mut span: Span, index: usize) -> Result<Option<Span>> {
        let lost = || Error::internal("a match of a regular expression cannot be divided");
        match &self.shape {
            _ if index > self.traits.last_group => Ok(None),
            Shape::Plain => Ok(None),
            Shape::Group(own, _) if *own == index => Ok(Some(span)),
            Shape::Group(_, inner) => inner.group(text, span, index),
            Shape::Choice(nodes) => {
                for node in nodes {
                    if node.covers(text, &span)? {
                        return node.group(text, span, index);
                    }
                }
                Err(lost())
            }
            Shape::Sequence(nodes) => {
                for (place, node) in nodes.iter().enumerate() {
                    let end = node.end_before(&nodes[place + 1..], text, span.clone())?.ok_or_else(lost)?;
                    if index <= node.traits.last_group {
                        return node.group(text, span.start..end, index);
                    }
                    span.start = end;
                }
                Ok(None)
            }
            Shape::Loop(inner, _) if span.is_empty() => {
                let runs_once = inner.is_greedy() && inner.covers(text, &span)?;
                if runs_once { inner.group(text, span, index) } else { Ok(None) }
            }
            Shape::Loop(inner, Some(1)) => inner.group(text, span, index),
            Shape::Loop(inner, max) => {
                let can_go_on = inner.rest_starts(text, span.clone(), || repeat(&inner.hir, 0, None))?;
                for _ in 0..max.unwrap_or(u32::MAX) {
                    let end = inner.end(text, span.clone(), |end| end > span.start && can_go_on(end))?;
                    match end.ok_or_else(lost)? {
                        end if end == span.end => return inner.group(text, span, index),
                        end => span.start = end,
                    }
                }
                Err(Error::unsupported(
                    "reading a group of a regular expression whose rounds are decided by {0,n}",
                ))
            }
        }
    }

    fn end_before(&self, rest: &[Self], text: &str, span: Span) -> Result<Option<usize>> {
        if rest.is_empty() {
            return Ok(Some(span.end));
        }
        // With only one possible end, the rest need not be looked at.
        let (mut last, mut count) = (None, 0);
        self.forward()?.scan(text, span.clone(), |end| {
            (last, count) = (Some(end), count + 1);
            count == 1
        });
        if count == 1 {
            return Ok(last);
        }
        self.end(text, span.clone(), self.rest_starts(text, span, || Hir::concat(hirs(rest)))?)
    }
}
