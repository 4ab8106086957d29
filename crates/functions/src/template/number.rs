//! `to_char` for numbers, and `to_number`.
//!
//! Each `9` or `0` is a place for one digit. Unless the template places the sign itself, the sign
//! floats to just before the first digit shown, and takes one place more.

use twill_types::{Decimal, Result, bail};

use super::{Case, Piece, ordinal_suffix, pieces, roman};

const PATTERNS: &str = "9 0 . , B C D EEEE FM G L MI PL PR RN SG S TH V";
const ROMAN_WIDTH: usize = 15;

#[derive(Default)]
struct Layout {
    pieces: Vec<Piece>,
    whole_places: usize,
    fraction_places: usize,
    /// The places after `V`, which multiply the number.
    shift: usize,
    /// The first and last `0` among all places. Zeros between those are always shown.
    zeros: Option<(usize, usize)>,
    /// `S` comes after every place before the point.
    trailing_sign: bool,
}

impl Layout {
    fn new(template: &str) -> Result<Self> {
        let mut layout = Self { pieces: pieces(template, PATTERNS)?.to_vec(), ..Self::default() };
        let (mut in_fraction, mut shifting, mut whole_places_before_sign) = (false, false, None);
        for piece in &layout.pieces {
            match *piece {
                Piece::Pattern(place @ ("9" | "0"), _) => {
                    let index = layout.whole_places + layout.fraction_places;
                    if place == "0" {
                        layout.zeros = Some((layout.zeros.map_or(index, |(first, _)| first), index));
                    }
                    *if in_fraction { &mut layout.fraction_places } else { &mut layout.whole_places } += 1;
                    layout.shift += usize::from(shifting);
                }
                Piece::Pattern("." | "D", _) if in_fraction => bail!(SYNTAX_ERROR, "multiple decimal points"),
                Piece::Pattern("." | "D", _) => in_fraction = true,
                Piece::Pattern("V", _) => shifting = true,
                Piece::Pattern("S", _) if whole_places_before_sign.is_some() => {
                    bail!(SYNTAX_ERROR, "cannot use \"S\" twice")
                }
                Piece::Pattern("S", _) => whole_places_before_sign = Some(layout.whole_places - layout.shift),
                _ => {}
            }
        }
        layout.trailing_sign = whole_places_before_sign == Some(layout.whole_places);
        if shifting && in_fraction {
            bail!(SYNTAX_ERROR, "cannot use \"V\" and decimal point together");
        }
        if [layout.has("S"), layout.has("PR"), layout.has("MI") || layout.has("PL") || layout.has("SG")]
            .iter()
            .filter(|&&has| has)
            .count()
            > 1
        {
            bail!(SYNTAX_ERROR, "cannot use \"S\" and \"PL\"/\"MI\"/\"SG\"/\"PR\" together");
        }
        Ok(layout)
    }

    fn case(&self, wanted: &str) -> Option<Case> {
        self.pieces.iter().find_map(|piece| match *piece {
            Piece::Pattern(name, case) if name == wanted => Some(case),
            _ => None,
        })
    }

    fn has(&self, name: &str) -> bool {
        self.case(name).is_some()
    }
}

/// A float shows no more than `max_digits`, the number that it holds.
pub fn write(number: &Decimal, template: &str, max_digits: Option<usize>) -> Result<String> {
    let mut layout = Layout::new(template)?;
    if let Some(case) = layout.case("RN") {
        let text = number.to_i64().filter(|n| (1..4000).contains(n)).map_or("#".repeat(ROMAN_WIDTH), roman);
        return Ok(case.apply(format!("{text:>0$}", if layout.has("FM") { 0 } else { ROMAN_WIDTH })));
    }
    if layout.has("EEEE") {
        return scientific(number, &layout);
    }
    let number = number.mul(&Decimal::parse(&format!("1e{}", layout.shift))?)?;
    let whole_digits = if number.is_finite() { number.abs().round(0)?.to_string().len() } else { 0 };
    let scale = layout
        .fraction_places
        .min(max_digits.map_or(usize::MAX, |digits| digits.saturating_sub(whole_digits)));
    layout.fraction_places = scale;
    let rounded = number.round(scale as i32)?;
    let text = rounded.abs().to_string();
    let (whole, fraction) = text.split_once('.').unwrap_or((&text, ""));
    if whole.len() > layout.whole_places {
        return Ok(place(
            &"#".repeat(layout.whole_places),
            &"#".repeat(scale),
            rounded.is_negative(),
            &layout,
        ));
    }
    Ok(place(whole, fraction, rounded.is_negative(), &layout))
}

fn place(whole: &str, fraction: &str, negative: bool, layout: &Layout) -> String {
    let (compact, whole_places) = (layout.has("FM"), layout.whole_places);
    let blank = if compact { "" } else { " " };
    let (first_zero, last_zero) = layout.zeros.unwrap_or((usize::MAX, 0));
    let kept = fraction.trim_end_matches('0').len().max((last_zero + 1).saturating_sub(whole_places));
    let fraction = if compact { &fraction[..kept.min(fraction.len())] } else { fraction };
    // A lone zero before a fraction is shown only if a `0` asks for it.
    let whole = if whole == "0" && !fraction.is_empty() { "" } else { whole };
    let first_shown = (whole_places - whole.len()).min(first_zero);
    let digits = format!("{whole:0>whole_places$}{fraction}");
    let sign = |minus: &'static str, plus: &'static str| if negative { minus } else { plus };
    let mut floating_sign = Some(match () {
        () if layout.has("MI") || layout.has("SG") || layout.trailing_sign => "",
        () if layout.has("S") => sign("-", "+"),
        () if layout.has("PR") => sign("<", blank),
        () => sign("-", blank),
    });
    let last_place =
        layout.pieces.iter().rposition(|piece| matches!(piece, Piece::Pattern("9" | "0" | "." | "D", _)));
    let (mut out, mut index) = (String::new(), 0);
    for (position, &piece) in layout.pieces.iter().enumerate() {
        match piece {
            Piece::Literal(character) | Piece::Quoted(character) => out.push(character),
            Piece::Pattern("9" | "0", _) => {
                let shown = digits.get(index..=index).unwrap_or("");
                out.extend(if index < first_shown {
                    [blank, ""]
                } else {
                    [floating_sign.take().unwrap_or(""), shown]
                });
                index += 1;
            }
            Piece::Pattern("." | "D", _) if layout.fraction_places == 0 => {}
            Piece::Pattern("." | "D", _) => out.extend([floating_sign.take().unwrap_or(""), "."]),
            Piece::Pattern("," | "G", _) => out += if floating_sign.is_none() { "," } else { blank },
            Piece::Pattern("L", _) => out.push(' '),
            Piece::Pattern("MI", _) => out += sign("-", blank),
            Piece::Pattern("PL", _) => out += sign(blank, "+"),
            Piece::Pattern("SG", _) => out += sign("-", "+"),
            Piece::Pattern("TH", case) if !negative && layout.fraction_places == 0 => {
                out += &case.apply(ordinal_suffix(whole))
            }
            Piece::Pattern(..) => {}
        }
        if Some(position) == last_place && layout.trailing_sign {
            out += sign("-", "+");
        } else if Some(position) == last_place && layout.has("PR") {
            out += sign(">", blank);
        }
    }
    out
}

fn scientific(number: &Decimal, layout: &Layout) -> Result<String> {
    if !number.is_finite() {
        return Ok(format!(
            " {}.{}",
            "#".repeat(layout.whole_places),
            "#".repeat(layout.fraction_places + 4)
        ));
    }
    let text = number.abs().to_string();
    let point = text.find('.').unwrap_or(text.len()) as i64;
    let first = text.find(|c| matches!(c, '1'..='9')).unwrap_or(0) as i64;
    let exponent = point - first - i64::from(first < point);
    let significand =
        Decimal::parse(&format!("{number}e{}", -exponent))?.round(layout.fraction_places as i32)?;
    Ok(format!("{}{significand}e{exponent:+03}", if number.is_negative() { "" } else { " " }))
}

pub fn read(text: &str, template: &str) -> Result<Option<Decimal>> {
    let layout = Layout::new(template)?;
    if layout.has("RN") || layout.has("EEEE") {
        return Err(twill_types::Error::unsupported("RN or EEEE in to_number"));
    }
    let (mut rest, mut digits, mut negative) = (text.chars().peekable(), String::new(), false);
    let (has_point, mut fraction_places) = (layout.has(".") || layout.has("D"), layout.fraction_places);
    let is_data = |c: &char| matches!(c, '0'..='9' | '.' | ',' | '+' | '-');
    for &piece in &layout.pieces {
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
