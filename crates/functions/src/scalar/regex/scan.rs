//! Finds every place at which a piece of a pattern can end, or going backwards, start.
//!
//! A lazy DFA does it. Where that cannot, at a lookaround, at a word boundary in text beyond ASCII or on a
//! very large pattern, an NFA is followed directly. One pass over a text finds all the places where a
//! lookaround holds, so it too takes linear time.

use std::cell::{Cell, OnceCell, RefCell};

use regex_automata::hybrid::dfa::{Cache, DFA};
use regex_automata::nfa::thompson::{self, WhichCaptures};
use regex_automata::util::start;
use regex_automata::{Anchored, MatchKind};
use regex_syntax::hir::{Capture, Dot, Hir, Repetition};
use twill_types::{Error, Result, check_size};

use super::Span;
use super::nfa::Nfa;
use super::syntax::too_complex;
use crate::Context;

const MAX_NFA_BYTES: usize = 10 << 20;
/// What the search for back references may spend on one text.
const FREE_STEPS: usize = 50_000_000;
const STEPS_PER_BYTE: usize = 1000;

/// A text, ready for one pattern.
pub struct Subject<'a> {
    pub text: &'a str,
    pub context: Context<'a>,
    /// For each lookaround, whether it holds at each place.
    lookarounds: Vec<Vec<bool>>,
    steps_left: Cell<usize>,
}

impl<'a> Subject<'a> {
    pub fn new(text: &'a str, lookarounds: &[Lookaround], context: Context<'a>) -> Result<Self> {
        check_size(text.len() * lookarounds.len())?;
        let mut subject = Self {
            text,
            context,
            lookarounds: Vec::new(),
            steps_left: Cell::new(FREE_STEPS + STEPS_PER_BYTE * text.len()),
        };
        for own in lookarounds {
            let places = own.places(&subject)?;
            subject.lookarounds.push(places);
        }
        Ok(subject)
    }

    pub fn spend(&self, steps: usize) -> Result<()> {
        self.steps_left.set(self.steps_left.get().checked_sub(steps).ok_or_else(too_complex)?);
        self.context.check_interrupt()
    }

    pub fn holds(&self, lookaround: usize, place: usize) -> bool {
        self.lookarounds[lookaround][place]
    }
}

/// Stands for a lookaround in the library's tree, whose groups have no other use here.
pub fn lookaround(index: usize) -> Hir {
    Hir::capture(Capture { index: index as u32 + 1, name: None, sub: Box::new(Hir::empty()) })
}

pub fn has_lookaround(hir: &Hir) -> bool {
    hir.properties().explicit_captures_len() > 0
}

pub fn repeat(hir: &Hir, min: u32, max: Option<u32>) -> Hir {
    Hir::repetition(Repetition { min, max, greedy: true, sub: Box::new(hir.clone()) })
}

pub fn anything(most: Option<u32>) -> Hir {
    repeat(&Hir::dot(Dot::AnyChar), 0, most)
}

pub struct Lookaround {
    scanner: Scanner,
    is_negated: bool,
}

impl Lookaround {
    pub fn new(hir: Hir, is_behind: bool, is_negated: bool) -> Self {
        let parts = if is_behind { vec![anything(None), hir] } else { vec![hir, anything(None)] };
        Self { scanner: Scanner::new(Hir::concat(parts), !is_behind), is_negated }
    }

    pub fn places(&self, subject: &Subject) -> Result<Vec<bool>> {
        let mut places = self.scanner.marks(subject, 0..subject.text.len())?;
        places.iter_mut().for_each(|holds| *holds ^= self.is_negated);
        Ok(places)
    }
}

pub struct Scanner {
    hir: Hir,
    reverse: bool,
    dfa: Option<(DFA, RefCell<Cache>)>,
    nfa: OnceCell<Result<Nfa>>,
}

impl Scanner {
    pub fn new(hir: Hir, reverse: bool) -> Self {
        let build = || {
            let config = thompson::Config::new().reverse(reverse).which_captures(WhichCaptures::None);
            let nfa = thompson::Compiler::new()
                .configure(config.nfa_size_limit(Some(MAX_NFA_BYTES)))
                .build_from_hir(&hir);
            let config = DFA::config().match_kind(MatchKind::All).unicode_word_boundary(true);
            let dfa = DFA::builder().configure(config).build_from_nfa(nfa.ok()?).ok()?;
            let cache = dfa.create_cache().into();
            Some((dfa, cache))
        };
        let dfa = if has_lookaround(&hir) { None } else { build() };
        Self { hir, reverse, dfa, nfa: OnceCell::new() }
    }

    /// Visits the far ends of the matches that start at one end of `span`, nearest first, while `visit`
    /// returns true. It may start over once.
    pub fn scan(&self, subject: &Subject, span: Span, mut visit: impl FnMut(usize) -> bool) -> Result<()> {
        subject.context.check_interrupt()?;
        if self.scan_dfa(subject, &span, &mut visit).is_some() {
            return Ok(());
        }
        let nfa = self.nfa.get_or_init(|| Nfa::new(&self.hir, self.reverse));
        nfa.as_ref().map_err(Error::clone)?.scan(subject, &span, &mut visit)
    }

    /// For each place from the start of `span`, whether it is such an end.
    pub fn marks(&self, subject: &Subject, span: Span) -> Result<Vec<bool>> {
        let mut marks = vec![false; span.len() + 1];
        self.scan(subject, span.clone(), |end| {
            marks[end - span.start] = true;
            true
        })?;
        Ok(marks)
    }

    fn scan_dfa(&self, subject: &Subject, span: &Span, visit: &mut impl FnMut(usize) -> bool) -> Option<()> {
        let (dfa, cache) = self.dfa.as_ref()?;
        let (text, cache) = (subject.text.as_bytes(), &mut *cache.borrow_mut());
        let behind = text.get(if self.reverse { span.end } else { span.start.wrapping_sub(1) });
        let start = start::Config::new().anchored(Anchored::Yes).look_behind(behind.copied());
        let mut state = dfa.start_state(cache, &start).ok()?;
        for step in 0..span.len() + 1 {
            let place = if self.reverse { span.end - step } else { span.start + step };
            // A match shows one byte late.
            state = match text.get(place.wrapping_sub(self.reverse.into())) {
                Some(byte) => dfa.next_state(cache, state, *byte).ok()?,
                None => dfa.next_eoi_state(cache, state).ok()?,
            };
            // The NFA reports a cancel.
            if state.is_quit() || (step % 1024 == 1023 && subject.context.check_interrupt().is_err()) {
                return None;
            }
            if state.is_dead() || state.is_match() && !visit(place) {
                break;
            }
        }
        Some(())
    }
}
