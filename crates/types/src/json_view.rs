//! Reads the parts of valid JSON text in place, for `json` and `jsonb` alike.

use std::borrow::Cow;

use crate::key::{self, Order};
use crate::{Decimal, Result, Value, json};

/// In the order in which `jsonb` values sort.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Null,
    String,
    Number,
    Boolean,
    Array,
    Object,
}

/// One value's text, without space around it.
#[derive(Clone, Copy, Debug)]
pub struct Node<'a>(pub &'a str);

/// The length of the value that `bytes` starts with.
fn value_length(bytes: &[u8]) -> usize {
    let (mut place, mut depth) = (0, 0);
    while let Some(&byte) = bytes.get(place) {
        match byte {
            b'"' => loop {
                place += 1 + memchr::memchr2(b'"', b'\\', &bytes[place + 1..]).expect("a string ends");
                if bytes[place] == b'"' {
                    break;
                }
                place += 1;
            },
            b'[' | b'{' => depth += 1,
            b']' | b'}' | b',' | b':' | ..=b' ' if depth == 0 => break,
            b']' | b'}' => depth -= 1,
            _ => {}
        }
        place += 1;
    }
    place
}

impl<'a> Node<'a> {
    pub fn new(text: &'a str) -> Self {
        Self(text.trim_ascii())
    }

    pub fn kind(self) -> Kind {
        match self.0.as_bytes().first() {
            Some(b'{') => Kind::Object,
            Some(b'[') => Kind::Array,
            Some(b'"') => Kind::String,
            Some(b't' | b'f') => Kind::Boolean,
            Some(b'n') => Kind::Null,
            _ => Kind::Number,
        }
    }

    pub fn is_scalar(self) -> bool {
        !matches!(self.kind(), Kind::Array | Kind::Object)
    }

    /// Elements, or keys and values in turn. There are none unless it is of this kind.
    fn parts(self, kind: Kind) -> impl Iterator<Item = Self> {
        let mut rest = if self.kind() == kind { &self.0[1..] } else { "" };
        std::iter::from_fn(move || {
            rest = rest.trim_start_matches([',', ':', ' ', '\t', '\n', '\r']);
            let part;
            (part, rest) = rest.split_at(value_length(rest.as_bytes()));
            (!part.is_empty()).then_some(Self(part))
        })
    }

    pub fn elements(self) -> impl Iterator<Item = Self> {
        self.parts(Kind::Array)
    }

    pub fn members(self) -> impl Iterator<Item = (Self, Self)> {
        let mut parts = self.parts(Kind::Object);
        std::iter::from_fn(move || parts.next().zip(parts.next()))
    }

    /// A string's content, or the text of anything else.
    pub fn text(self) -> Result<Cow<'a, str>> {
        match self.kind() {
            Kind::String if self.0.contains('\\') => json::unquote(self.0).map(Cow::Owned),
            Kind::String => Ok(self.0[1..self.0.len() - 1].into()),
            _ => Ok(self.0.into()),
        }
    }

    pub fn is_string(self, content: &str) -> bool {
        self.kind() == Kind::String && self.text().is_ok_and(|text| text == content)
    }

    /// The last value under a key.
    pub fn member(self, name: &str) -> Option<Self> {
        self.members().filter(|(key, _)| key.is_string(name)).last().map(|(_, value)| value)
    }

    /// The same for `jsonb`, which has each key once.
    pub fn only_member(self, name: &str) -> Option<Self> {
        self.members()
            .find(|(key, _)| key.0.len() >= name.len() + 2 && key.is_string(name))
            .map(|(_, value)| value)
    }

    /// A negative index counts from the end.
    pub fn element(self, index: i64) -> Option<Self> {
        let place = if index < 0 { index + self.elements().count() as i64 } else { index };
        self.elements().nth(place.try_into().ok()?)
    }

    /// Bytes that order and equate canonical values as `jsonb` does.
    pub fn sort_key(self) -> Vec<u8> {
        let mut out = Vec::new();
        // An empty array sorts below the scalars, but only at the top.
        if self.0 != "[]" {
            self.append_key(&mut out);
        }
        out
    }

    fn append_key(self, out: &mut Vec<u8>) {
        let kind = self.kind();
        out.push(kind as u8);
        match kind {
            Kind::Null => {}
            Kind::Boolean => out.push((self.0 == "true").into()),
            Kind::String => key::encode_bytes(self.text().unwrap_or_default().as_bytes(), out),
            Kind::Number => key::encode(
                &Decimal::parse(self.0).map_or(Value::Null, Value::Decimal),
                Order::default(),
                out,
            ),
            Kind::Array | Kind::Object => {
                key::encode_int(self.parts(kind).count() as i64, out);
                self.parts(kind).for_each(|part| part.append_key(out));
            }
        }
    }
}
