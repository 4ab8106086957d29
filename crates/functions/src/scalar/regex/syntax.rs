//! Reads PostgreSQL's advanced regular expressions.

use regex_syntax::hir::{Class, ClassUnicode, Hir, Look};
use twill_types::{Error, Result, bail, error};

use super::class::{self, Escape};
use super::scan::{self, Lookaround};
use super::tree::Node;

const MAX_COUNT: u32 = 255;
const MAX_DEPTH: usize = 200;

#[derive(Clone, Copy, Default, PartialEq)]
pub struct Flags {
    ignore_case: bool,
    /// `.` and `[^...]` do not match a line break.
    stops_at_lines: bool,
    /// `^` and `$` match at one.
    anchors_at_lines: bool,
    expanded: bool,
    literal: bool,
}

impl Flags {
    pub fn with(self, letters: &str) -> Result<Self> {
        let mut flags = self;
        for letter in letters.chars() {
            match letter {
                'i' | 'c' => flags.ignore_case = letter == 'i',
                'n' | 'm' | 'p' | 'w' | 's' => {
                    (flags.stops_at_lines, flags.anchors_at_lines) =
                        ("nmp".contains(letter), "nmw".contains(letter))
                }
                'x' | 't' => flags.expanded = letter == 'x',
                'q' => flags.literal = true,
                'b' | 'e' => {
                    return Err(Error::unsupported(format_args!("regular expression option \"{letter}\"")));
                }
                _ => bail!(INVALID_PARAMETER_VALUE, "invalid regular expression option: \"{letter}\""),
            }
        }
        Ok(flags)
    }
}

pub fn too_complex() -> Error {
    invalid("regular expression is too complex")
}

pub fn invalid(reason: &str) -> Error {
    error!(INVALID_REGULAR_EXPRESSION, "invalid regular expression: {reason}")
}

pub struct Parsed {
    pub tree: Node,
    pub groups: Vec<Group>,
    /// Each comes after those inside it.
    pub lookarounds: Vec<Lookaround>,
    pub ignore_case: bool,
}

#[derive(Clone, Copy, Default)]
pub struct Group {
    is_closed: bool,
    most_bytes: Option<usize>,
    pub is_referenced: bool,
}

pub fn parse(pattern: &str, flags: Flags) -> Result<Parsed> {
    let mut parser = Parser {
        rest: pattern,
        flags,
        groups: Vec::new(),
        lookarounds: Vec::new(),
        depth: 0,
        in_lookaround: false,
    };
    parser.options()?;
    let tree = if parser.flags.literal {
        Node::sequence(parser.rest.chars().map(|c| parser.one_of(class::range(c.into(), c.into()))).collect())
    } else {
        Some(parser.choice()?).filter(|_| parser.rest.is_empty()).ok_or_else(unbalanced)?
    };
    Ok(Parsed {
        tree,
        groups: parser.groups,
        lookarounds: parser.lookarounds,
        ignore_case: parser.flags.ignore_case,
    })
}

fn unbalanced() -> Error {
    invalid("parentheses () not balanced")
}

struct Parser<'a> {
    rest: &'a str,
    flags: Flags,
    groups: Vec<Group>,
    lookarounds: Vec<Lookaround>,
    depth: usize,
    in_lookaround: bool,
}

impl Parser<'_> {
    fn eat(&mut self, text: &str) -> bool {
        self.rest.strip_prefix(text).map(|rest| self.rest = rest).is_some()
    }

    /// What may lead a pattern: `***=`, `***:` and `(?flags)`.
    fn options(&mut self) -> Result<()> {
        self.flags.literal = self.flags.literal || self.eat("***=");
        if self.flags.literal {
            return Ok(());
        }
        self.eat("***:");
        if let Some(options) =
            self.rest.strip_prefix("(?").filter(|rest| rest.starts_with(char::is_alphabetic))
        {
            let known =
                |(letters, _): &(&str, &str)| letters.chars().all(|letter| "bceimnpqstwx".contains(letter));
            let (letters, rest) =
                options.split_once(')').filter(known).ok_or_else(|| invalid("invalid embedded option"))?;
            (self.rest, self.flags) = (rest, self.flags.with(letters)?);
        }
        Ok(())
    }

    fn skip_comments(&mut self) {
        loop {
            self.rest = if self.flags.expanded { self.rest.trim_start() } else { self.rest };
            let end = match () {
                () if self.eat("(?#") => ')',
                () if self.flags.expanded && self.eat("#") => '\n',
                () => return,
            };
            self.rest = self.rest.split_once(end).map_or("", |(_, rest)| rest);
        }
    }

    fn choice(&mut self) -> Result<Node> {
        let mut branches = vec![self.branch()?];
        while self.eat("|") {
            branches.push(self.branch()?);
        }
        Ok(if branches.len() == 1 { branches.remove(0) } else { Node::choice(branches) })
    }

    fn branch(&mut self) -> Result<Node> {
        let mut nodes = Vec::new();
        loop {
            self.skip_comments();
            if self.rest.is_empty() || self.rest.starts_with(['|', ')']) {
                return Ok(Node::sequence(nodes));
            }
            nodes.push(match self.constraint()? {
                Some(hir) => Node::plain(hir),
                None => self.atom().and_then(|atom| self.quantified(atom))?,
            });
        }
    }

    fn constraint(&mut self) -> Result<Option<Hir>> {
        let by_line = self.flags.anchors_at_lines;
        let looks = [
            ("^", if by_line { Look::StartLF } else { Look::Start }),
            ("$", if by_line { Look::EndLF } else { Look::End }),
            ("\\A", Look::Start),
            ("\\Z", Look::End),
            ("\\m", Look::WordStartUnicode),
            ("[[:<:]]", Look::WordStartUnicode),
            ("\\M", Look::WordEndUnicode),
            ("[[:>:]]", Look::WordEndUnicode),
            ("\\y", Look::WordUnicode),
            ("\\Y", Look::WordUnicodeNegate),
        ];
        if let Some((_, look)) = looks.into_iter().find(|(text, _)| self.eat(text)) {
            return Ok(Some(Hir::look(look)));
        }
        let Some(opening) = ["(?=", "(?!", "(?<=", "(?<!"].into_iter().find(|text| self.eat(text)) else {
            return Ok(None);
        };
        let outer = std::mem::replace(&mut self.in_lookaround, true);
        let inner = self.parenthesized()?;
        self.in_lookaround = outer;
        self.lookarounds.push(Lookaround::new(inner.hir, opening.contains('<'), opening.ends_with('!')));
        Ok(Some(scan::lookaround(self.lookarounds.len() - 1)))
    }

    /// From after the opening.
    fn parenthesized(&mut self) -> Result<Node> {
        self.depth += 1;
        let inner = if self.depth > MAX_DEPTH { Err(too_complex()) } else { self.choice() }?;
        self.depth -= 1;
        if self.eat(")") { Ok(inner) } else { Err(unbalanced()) }
    }

    fn one_of(&self, mut members: ClassUnicode) -> Node {
        if self.flags.ignore_case {
            members.case_fold_simple();
        }
        Node::plain(Hir::class(Class::Unicode(members)))
    }

    fn any_but(&self, mut excluded: ClassUnicode) -> Node {
        if self.flags.ignore_case {
            excluded.case_fold_simple();
        }
        if self.flags.stops_at_lines {
            excluded.union(&class::range('\n'.into(), '\n'.into()));
        }
        Node::plain(Hir::class(Class::Unicode(class::complement(excluded))))
    }

    fn at_bound(&self) -> bool {
        let after = self
            .rest
            .strip_prefix('{')
            .map(|rest| if self.flags.expanded { rest.trim_start() } else { rest });
        after.is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))
    }

    fn atom(&mut self) -> Result<Node> {
        if self.rest.starts_with(['*', '+', '?']) || self.at_bound() {
            return Err(invalid("quantifier operand invalid"));
        }
        Ok(match class::take(&mut self.rest) {
            Some('(') if self.eat("?:") || self.in_lookaround => self.parenthesized()?,
            Some('(') => {
                let place = self.groups.len();
                self.groups.push(Group::default());
                let inner = self.parenthesized()?;
                self.groups[place] = Group {
                    is_closed: true,
                    most_bytes: inner.hir.properties().maximum_len(),
                    is_referenced: false,
                };
                Node::group(place + 1, inner)
            }
            Some('.') => self.any_but(ClassUnicode::empty()),
            Some('[') if self.eat("^") => {
                class::bracketed(&mut self.rest, self.flags.ignore_case).map(|set| self.any_but(set))?
            }
            Some('[') => {
                class::bracketed(&mut self.rest, self.flags.ignore_case).map(|set| self.one_of(set))?
            }
            Some('\\') => match class::escape(&mut self.rest, self.groups.len())? {
                Escape::Code(code) => self.one_of(class::range(code, code)),
                Escape::Class(members) => Node::plain(Hir::class(Class::Unicode(members))),
                Escape::Reference(index) => {
                    let group =
                        self.groups.get_mut(index - 1).filter(|group| group.is_closed && !self.in_lookaround);
                    let group = group.ok_or_else(|| invalid("invalid backreference number"))?;
                    group.is_referenced = true;
                    Node::reference(
                        index,
                        group.most_bytes.and_then(|bytes| bytes.try_into().ok()).filter(|bytes| *bytes <= 16),
                    )
                }
            },
            other => other
                .map(u32::from)
                .map(|code| self.one_of(class::range(code, code)))
                .ok_or_else(unbalanced)?,
        })
    }

    fn count(&mut self) -> Result<Option<u32>> {
        self.skip_comments();
        let (digits, rest) = self.rest.split_at(self.rest.bytes().take_while(u8::is_ascii_digit).count());
        self.rest = rest;
        self.skip_comments();
        match digits.parse() {
            Ok(count @ ..=MAX_COUNT) => Ok(Some(count)),
            _ if digits.is_empty() => Ok(None),
            _ => Err(invalid("invalid repetition count(s)")),
        }
    }

    fn quantified(&mut self, atom: Node) -> Result<Node> {
        self.skip_comments();
        let (min, max, has_preference) = match () {
            () if self.eat("*") => (0, None, true),
            () if self.eat("+") => (1, None, true),
            () if self.eat("?") => (0, Some(1), true),
            () if self.at_bound() && self.eat("{") => {
                let (min, is_range) = (self.count()?.unwrap_or(0), self.eat(","));
                let max = if is_range { self.count()? } else { Some(min) };
                if !self.eat("}") || max.is_some_and(|max| max < min) {
                    return Err(invalid("invalid repetition count(s)"));
                }
                (min, max, is_range)
            }
            () => return Ok(atom),
        };
        let is_greedy = !self.eat("?");
        Ok(atom.repeated(min, max, has_preference.then_some(is_greedy)))
    }
}
