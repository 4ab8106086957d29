//! Finds every place at which a piece of a pattern can end, or going backwards, start.
//!
//! A lazy DFA does it. Where that gives up, at a word boundary in text beyond ASCII or on a very
//! large pattern, the NFA is followed directly.

use std::cell::RefCell;

use regex_automata::hybrid::dfa::{Cache, DFA};
use regex_automata::nfa::thompson::{self, NFA, State, WhichCaptures};
use regex_automata::util::start;
use regex_automata::{Anchored, MatchKind};
use regex_syntax::hir::Hir;
use twill_types::Result;

use super::Span;
use super::syntax::too_complex;

const MAX_NFA_BYTES: usize = 10 << 20;

pub struct Scanner {
    nfa: NFA,
    dfa: Option<(DFA, RefCell<Cache>)>,
}

impl Scanner {
    pub fn new(hir: &Hir, reverse: bool) -> Result<Self> {
        let config = NFA::config().reverse(reverse).which_captures(WhichCaptures::None);
        let nfa = thompson::Compiler::new()
            .configure(config.nfa_size_limit(Some(MAX_NFA_BYTES)))
            .build_from_hir(hir);
        let nfa = nfa.map_err(|_| too_complex())?;
        let config = DFA::config().match_kind(MatchKind::All).unicode_word_boundary(true);
        let dfa = DFA::builder().configure(config).build_from_nfa(nfa.clone()).ok();
        Ok(Self { nfa, dfa: dfa.map(|dfa| (dfa.clone(), dfa.create_cache().into())) })
    }

    /// Visits the far ends of the matches that start at one end of `span`, nearest first, while `visit`
    /// returns true. It may start over once.
    pub fn scan(&self, text: &str, span: Span, mut visit: impl FnMut(usize) -> bool) {
        if self.scan_dfa(text.as_bytes(), &span, &mut visit).is_none() {
            self.scan_nfa(text.as_bytes(), &span, &mut visit);
        }
    }

    /// Each place in the order of the scan, with the byte that comes next.
    fn steps(&self, text: &[u8], span: &Span) -> impl Iterator<Item = (usize, Option<u8>)> {
        let reverse = self.nfa.is_reverse();
        (0..span.len() + 1).map(move |step| {
            let place = if reverse { span.end - step } else { span.start + step };
            (place, text.get(place.wrapping_sub(reverse.into())).copied())
        })
    }

    fn scan_dfa(&self, text: &[u8], span: &Span, visit: &mut impl FnMut(usize) -> bool) -> Option<()> {
        let (dfa, cache) = self.dfa.as_ref()?;
        let cache = &mut *cache.borrow_mut();
        let behind = text.get(if self.nfa.is_reverse() { span.end } else { span.start.wrapping_sub(1) });
        let start = start::Config::new().anchored(Anchored::Yes).look_behind(behind.copied());
        let mut state = dfa.start_state(cache, &start).ok()?;
        for (place, byte) in self.steps(text, span) {
            // A match shows one byte late.
            state = match byte {
                Some(byte) => dfa.next_state(cache, state, byte).ok()?,
                None => dfa.next_eoi_state(cache, state).ok()?,
            };
            if state.is_quit() {
                return None;
            }
            if state.is_dead() || state.is_match() && !visit(place) {
                break;
            }
        }
        Some(())
    }

    fn scan_nfa(&self, text: &[u8], span: &Span, visit: &mut impl FnMut(usize) -> bool) {
        let (mut open, mut next) = (vec![self.nfa.start_anchored()], Vec::new());
        let mut seen = std::collections::HashSet::new();
        for (place, byte) in self.steps(text, span) {
            seen.clear();
            while let Some(id) = open.pop() {
                match self.nfa.state(id) {
                    _ if !seen.insert(id) => {}
                    State::ByteRange { trans } => {
                        next.extend(byte.filter(|&byte| trans.matches_byte(byte)).map(|_| trans.next))
                    }
                    State::Sparse(all) => next.extend(byte.and_then(|byte| all.matches_byte(byte))),
                    State::Dense(all) => next.extend(byte.and_then(|byte| all.matches_byte(byte))),
                    State::Look { look, next } => {
                        let look = if self.nfa.is_reverse() { look.reversed() } else { *look };
                        open.extend(self.nfa.look_matcher().matches(look, text, place).then_some(next));
                    }
                    State::Union { alternates } => open.extend(alternates),
                    State::BinaryUnion { alt1, alt2 } => open.extend([alt1, alt2]),
                    State::Capture { next, .. } => open.push(*next),
                    State::Match { .. } if !visit(place) => return,
                    State::Match { .. } | State::Fail => {}
                }
            }
            if next.is_empty() {
                return;
            }
            std::mem::swap(&mut open, &mut next);
        }
    }
}
