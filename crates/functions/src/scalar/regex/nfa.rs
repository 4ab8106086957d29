//! An automaton over characters, followed in all its states at once. Unlike the library's, it can stop for a lookaround.

use regex_automata::util::look::{Look, LookMatcher};
use regex_syntax::hir::{Class, ClassUnicode, Hir, HirKind};
use twill_types::Result;

use super::scan::Subject;
use super::syntax::too_complex;
use super::{Span, class};

const MAX_STATES: usize = 200_000;
const MATCH: usize = 0;

/// Each ends with the state that comes next.
enum State {
    Match,
    /// The place of its set.
    OneOf(usize, usize),
    Look(Look, usize),
    Lookaround(usize, usize),
    Fork(Vec<usize>),
}

pub struct Nfa {
    states: Vec<State>,
    sets: Vec<ClassUnicode>,
    start: usize,
    reverse: bool,
}

impl Nfa {
    pub fn new(hir: &Hir, reverse: bool) -> Result<Self> {
        let mut nfa = Self { states: vec![State::Match], sets: Vec::new(), start: MATCH, reverse };
        nfa.start = nfa.before(hir, MATCH)?;
        Ok(nfa)
    }

    fn add(&mut self, state: State) -> Result<usize> {
        self.states.push(state);
        if self.states.len() > MAX_STATES { Err(too_complex()) } else { Ok(self.states.len() - 1) }
    }

    /// Shares the set with a recent state if it can, since a repetition copies its states.
    fn one_of(&mut self, members: &ClassUnicode, next: usize) -> Result<usize> {
        let known = (0..self.sets.len()).rev().take(64).find(|place| self.sets[*place] == *members);
        self.sets.extend(known.is_none().then(|| members.clone()));
        self.add(State::OneOf(known.unwrap_or(self.sets.len() - 1), next))
    }

    /// Adds states that match `hir` and go on to `next`, and returns the first.
    fn before(&mut self, hir: &Hir, next: usize) -> Result<usize> {
        match hir.kind() {
            HirKind::Empty => Ok(next),
            HirKind::Literal(literal) => {
                last_first(String::from_utf8_lossy(&literal.0).chars(), self.reverse)
                    .try_fold(next, |next, c| self.one_of(&class::range(c.into(), c.into()), next))
            }
            HirKind::Class(Class::Unicode(members)) => self.one_of(members, next),
            HirKind::Class(Class::Bytes(bytes)) => {
                self.one_of(&bytes.to_unicode_class().unwrap_or_else(ClassUnicode::empty), next)
            }
            HirKind::Look(look) => {
                self.add(State::Look(Look::from_repr(look.as_repr()).ok_or_else(too_complex)?, next))
            }
            HirKind::Capture(marker) => self.add(State::Lookaround(marker.index as usize - 1, next)),
            HirKind::Concat(parts) => {
                last_first(parts.iter(), self.reverse).try_fold(next, |next, part| self.before(part, next))
            }
            HirKind::Alternation(parts) => {
                let starts = parts.iter().map(|part| self.before(part, next)).collect::<Result<_>>()?;
                self.add(State::Fork(starts))
            }
            HirKind::Repetition(own) => {
                let optional = match own.max {
                    Some(max) => (own.min..max).try_fold(next, |later, _| {
                        let round = self.before(&own.sub, later)?;
                        self.add(State::Fork(vec![round, next]))
                    })?,
                    None => {
                        let again = self.add(State::Match)?;
                        self.states[again] = State::Fork(vec![self.before(&own.sub, again)?, next]);
                        again
                    }
                };
                (0..own.min).try_fold(optional, |next, _| self.before(&own.sub, next))
            }
        }
    }

    pub fn scan(&self, subject: &Subject, span: &Span, visit: &mut impl FnMut(usize) -> bool) -> Result<()> {
        let (mut open, mut next, looks) = (vec![self.start], Vec::new(), LookMatcher::new());
        let (mut seen_at, mut rest) =
            (vec![usize::MAX; self.states.len()], subject.text[span.clone()].chars());
        while !open.is_empty() {
            subject.context.check_interrupt()?;
            let left = rest.as_str().len();
            let (place, character) = if self.reverse {
                (span.start + left, rest.next_back())
            } else {
                (span.end - left, rest.next())
            };
            while let Some(id) = open.pop() {
                match &self.states[id] {
                    _ if std::mem::replace(&mut seen_at[id], place) == place => {}
                    State::Match if !visit(place) => return Ok(()),
                    State::Match => {}
                    State::OneOf(set, to) => {
                        next.extend(character.filter(|c| contains(&self.sets[*set], *c)).map(|_| *to))
                    }
                    State::Look(look, to) => {
                        open.extend(looks.matches(*look, subject.text.as_bytes(), place).then_some(to))
                    }
                    State::Lookaround(index, to) => open.extend(subject.holds(*index, place).then_some(to)),
                    State::Fork(all) => open.extend(all),
                }
            }
            std::mem::swap(&mut open, &mut next);
        }
        Ok(())
    }
}

/// In the opposite order to that in which the scan meets them.
fn last_first<T>(mut parts: impl DoubleEndedIterator<Item = T>, reverse: bool) -> impl Iterator<Item = T> {
    std::iter::from_fn(move || if reverse { parts.next() } else { parts.next_back() })
}

fn contains(set: &ClassUnicode, character: char) -> bool {
    let ranges = set.ranges();
    ranges
        .get(ranges.partition_point(|range| range.end() < character))
        .is_some_and(|range| range.start() <= character)
}
