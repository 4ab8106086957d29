//! Templates for numbers: what they may contain, and `to_number`.

use std::rc::Rc;

use twill_types::{Decimal, Result, bail, error};

use super::{Piece, pieces, roman};

const PATTERNS: &str = "9 0 . , B C D EEEE FM G L MI PL PR RN SG SP S TH V";

#[derive(Default)]
pub struct Layout {
    pub pieces: Rc<Vec<Piece>>,
    /// Each pattern so far, once.
    used: Vec<&'static str>,
    pub whole_places: usize,
    pub fraction_places: usize,
    /// The `9`s after `V`, which multiply the number.
    pub shift: usize,
    /// The first `0` before the point, and the place after the last of all. Zeros between are always shown.
    pub first_zero: Option<usize>,
    pub zeros_end: usize,
    /// `S` comes after every place before the point.
    pub trailing_sign: bool,
}

impl Layout {
    pub fn new(template: &str) -> Result<Self> {
        let (mut layout, mut whole_places_before_sign) = (Self::default(), None);
        let pieces = pieces(template, PATTERNS)?;
        for piece in pieces.iter() {
            let Piece::Pattern(name, _) = *piece else { continue };
            if let Some(conflict) = layout.conflict(name) {
                bail!(SYNTAX_ERROR, "{conflict}");
            }
            match name {
                "9" if layout.has("V") => layout.shift += 1,
                "9" | "0" if layout.has_point() => layout.fraction_places += 1,
                "9" | "0" => layout.whole_places += 1,
                "S" => whole_places_before_sign = Some(layout.whole_places),
                "B" if layout.whole_places + layout.fraction_places > 0 => continue,
                _ => {}
            }
            if name == "0" {
                layout.zeros_end = layout.whole_places + layout.fraction_places;
                if !layout.has_point() {
                    layout.first_zero.get_or_insert(layout.whole_places - 1);
                }
            }
            if !layout.has(name) {
                layout.used.push(name);
            }
            if layout.has("RN") && layout.has_any(&["0", ".", "D", "B", "S", "MI", "PL", "SG", "PR", "V"]) {
                bail!(SYNTAX_ERROR, "\"RN\" is incompatible with other formats");
            }
        }
        layout.whole_places += layout.shift;
        layout.trailing_sign = whole_places_before_sign == Some(layout.whole_places);
        Ok(Self { pieces, ..layout })
    }

    /// Why a pattern cannot follow those so far.
    fn conflict(&self, name: &str) -> Option<String> {
        let together = |first: &str, second: &str| format!("cannot use \"{first}\" and {second} together");
        Some(match name {
            "S" | "RN" | "EEEE" if self.has(name) => format!("cannot use \"{name}\" twice"),
            _ if self.has("EEEE") => "\"EEEE\" must be the last pattern used".into(),
            "9" | "0" if self.has("PR") => format!("\"{name}\" must be ahead of \"PR\""),
            "." | "D" if self.has_point() => "multiple decimal points".into(),
            "." | "D" if self.has("V") => together("V", "decimal point"),
            "V" if self.has_point() => together("V", "decimal point"),
            "S" if self.has_any(&["PL", "MI", "SG", "PR"]) => together("S", r#""PL"/"MI"/"SG"/"PR""#),
            "MI" | "PL" | "SG" if self.has("S") => together("S", &format!("\"{name}\"")),
            "PR" if self.has_any(&["S", "PL", "MI", "SG"]) => together("PR", r#""S"/"PL"/"MI"/"SG""#),
            "EEEE" if self.has_any(&["B", "FM", "S", "PR", "MI", "PL", "SG", "RN", "V"]) => {
                "\"EEEE\" is incompatible with other formats".into()
            }
            _ => return None,
        })
    }

    pub fn has(&self, name: &str) -> bool {
        self.used.contains(&name)
    }

    pub fn has_any(&self, names: &[&str]) -> bool {
        names.iter().any(|name| self.has(name))
    }

    pub fn has_point(&self) -> bool {
        self.has_any(&[".", "D"])
    }
}

pub fn read(text: &str, template: &str) -> Result<Option<Decimal>> {
    let layout = Layout::new(template)?;
    if layout.has("EEEE") {
        bail!(FEATURE_NOT_SUPPORTED, "\"EEEE\" not supported for input");
    }
    if layout.has("RN") {
        let upper = text.trim_start().to_ascii_uppercase();
        let letters = &upper[..upper.find(|c| !"MDCLXVI".contains(c)).unwrap_or(upper.len())];
        let number = (1..4000).find(|number| roman(*number) == letters);
        return number
            .map(|number| Some(number.into()))
            .ok_or_else(|| error!(INVALID_TEXT, "invalid Roman numeral"));
    }
    let (mut rest, mut digits, mut negative) = (text.chars().peekable(), String::new(), false);
    let (has_point, mut fraction_places) = (layout.has_point(), layout.fraction_places);
    let is_data = |c: &char| matches!(c, '0'..='9' | '.' | ',' | '+' | '-');
    for &piece in layout.pieces.iter() {
        match piece {
            Piece::Pattern("9" | "0" | "." | "D", _) => {
                rest.next_if_eq(&' ');
                negative |= rest
                    .next_if(|c| digits.is_empty() && matches!(c, '-' | '+' | '<'))
                    .is_some_and(|sign| sign != '+');
                match rest.next() {
                    Some('0'..='9') if digits.contains('.') && fraction_places == 0 => {}
                    Some(digit @ '0'..='9') => {
                        fraction_places -= usize::from(digits.contains('.'));
                        digits.push(digit);
                    }
                    Some('.') if has_point && !digits.contains('.') => digits.push('.'),
                    other => negative |= other == Some('-'),
                }
                negative |= layout.trailing_sign && rest.peek() == Some(&'-');
            }
            Piece::Pattern("," | "G", _) => _ = rest.next_if_eq(&','),
            Piece::Pattern("S" | "MI" | "PL" | "SG", _) => {
                negative |= rest.next_if(|c| matches!(c, '-' | '+')) == Some('-')
            }
            Piece::Pattern("L", _) => _ = rest.next_if(|c| !is_data(c)),
            Piece::Pattern("TH", _) => _ = (rest.next_if(|c| !is_data(c)), rest.next_if(|c| !is_data(c))),
            Piece::Pattern(..) => {}
            Piece::Literal(_) | Piece::Quoted(_) => _ = rest.next(),
        }
    }
    if template.is_empty() {
        return Ok(None);
    }
    let number = Decimal::parse(&format!("{}{digits}", if negative { "-" } else { " " }))?;
    if layout.shift == 0 {
        Ok(Some(number))
    } else {
        number.mul(&Decimal::from(10).pow(&(-(layout.shift as i64)).into())?).map(Some)
    }
}
