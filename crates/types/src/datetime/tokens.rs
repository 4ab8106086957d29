//! Splits the text of a date, time or interval into fields, by their shape alone.

use super::{MICROS_PER_HOUR, MICROS_PER_MINUTE, MICROS_PER_SECOND};

/// More fields than any valid input has.
const MAX_TOKENS: usize = 25;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Token<'a> {
    /// `12`, `12.5` or `.5`
    Number(&'a str),
    /// `04:05:06.7`
    Clock(&'a str),
    /// Parts joined by punctuation: `2031-04-02`, `2-apr-31` or `europe/oslo`.
    Joined(&'a str),
    Word(&'a str),
    /// What follows a sign, and whether that was a minus: `+02:00`, `-1.5` or `-infinity`.
    Signed(bool, &'a str),
}

/// Why input was refused. The caller words the error, since it knows the type and the text.
#[derive(Clone, Debug)]
pub(super) enum Fault {
    Syntax,
    FieldOverflow,
    ZoneOverflow,
    UnknownZone(String),
    OutOfRange,
}

pub(super) type Parsed<T> = Result<T, Fault>;

/// Takes text in lower case. `is_keyword` keeps a word such as `t` apart from digits that follow it.
pub(super) fn tokenize(text: &str, is_keyword: impl Fn(&str) -> bool) -> Parsed<Vec<Token<'_>>> {
    let bytes = text.as_bytes();
    let at = |index: usize| bytes.get(index).copied().unwrap_or(0);
    let run = |from: usize, accept: &dyn Fn(u8) -> bool| {
        from + bytes[from..].iter().take_while(|&&b| accept(b)).count()
    };
    let digits_or =
        |from: usize, others: &[u8]| run(from, &|byte| byte.is_ascii_digit() || others.contains(&byte));
    let letters = |from: usize| run(from, &|byte| byte.is_ascii_alphabetic());
    let mut tokens = Vec::new();
    let mut start = 0;
    while start < bytes.len() {
        let token = |end: usize, kind: fn(_) -> _| (end, Some(kind(&text[start..end])));
        let (end, token) = match bytes[start] {
            b'0'..=b'9' => match (digits_or(start, b""), at(digits_or(start, b""))) {
                (end, b':') => token(digits_or(end, b":."), Token::Clock),
                (end, joint @ (b'-' | b'/' | b'.')) if !at(end + 1).is_ascii_digit() => {
                    token(run(end, &|byte| byte.is_ascii_alphanumeric() || byte == joint), Token::Joined)
                }
                (end, joint @ (b'-' | b'/' | b'.')) => match digits_or(end + 1, b"") {
                    end if at(end) == joint => token(digits_or(end, &[joint]), Token::Joined),
                    end if joint == b'.' => token(end, Token::Number),
                    end => token(end, Token::Joined),
                },
                (end, _) => token(end, Token::Number),
            },
            b'.' => token(digits_or(start + 1, b""), Token::Number),
            b'a'..=b'z' => {
                let end = letters(start);
                let joined = match at(end) {
                    b'-' | b'/' | b'.' => true,
                    b'+' | b'0'..=b'9' => !is_keyword(&text[start..end]),
                    _ => false,
                };
                if joined {
                    token(
                        run(end, &|byte| byte.is_ascii_alphanumeric() || b"+-/_.:".contains(&byte)),
                        Token::Joined,
                    )
                } else {
                    token(end, Token::Word)
                }
            }
            sign @ (b'+' | b'-') => {
                let from = run(start + 1, &|byte| byte.is_ascii_whitespace());
                let end = match at(from) {
                    b'0'..=b'9' => digits_or(from, b":.-"),
                    b'a'..=b'z' => letters(from),
                    _ => return Err(Fault::Syntax),
                };
                (end, Some(Token::Signed(sign == b'-', &text[from..end])))
            }
            byte if byte.is_ascii_whitespace() || byte.is_ascii_punctuation() => (start + 1, None),
            _ => return Err(Fault::Syntax),
        };
        tokens.extend(token);
        if tokens.len() > MAX_TOKENS {
            return Err(Fault::Syntax);
        }
        start = end;
    }
    Ok(tokens)
}

pub(super) fn integer(digits: &str) -> Parsed<i64> {
    if digits.is_empty() || !digits.bytes().all(|byte| byte.is_ascii_digit()) {
        return Err(Fault::Syntax);
    }
    digits.parse().map_err(|_| Fault::FieldOverflow)
}

pub(super) fn small_integer(digits: &str) -> Parsed<i64> {
    integer(digits)
        .and_then(|number| if number > i32::MAX.into() { Err(Fault::FieldOverflow) } else { Ok(number) })
}

/// The digits before any point, and the fraction after it.
pub(super) fn split_fraction(text: &str) -> Parsed<(&str, f64)> {
    match text.find('.').map(|point| text.split_at(point)) {
        None => Ok((text, 0.0)),
        Some((whole, ".")) => Ok((whole, 0.0)),
        Some((whole, fraction)) if fraction[1..].bytes().all(|byte| byte.is_ascii_digit()) => {
            Ok((whole, fraction.parse().map_err(|_| Fault::Syntax)?))
        }
        Some(_) => Err(Fault::Syntax),
    }
}

pub(super) fn fraction_to_micros(fraction: f64) -> i64 {
    (fraction * MICROS_PER_SECOND as f64).round_ties_even() as i64
}

/// Microseconds from `h:m`, `h:m:s[.f]` or `m:s.f`. With `minutes_first`, two parts are always `m:s`.
pub(super) fn clock(text: &str, minutes_first: bool) -> Parsed<i128> {
    let (whole, fraction) = split_fraction(text)?;
    let part = |digits: &str| if digits.is_empty() { Ok(0) } else { integer(digits) };
    let (hours, minutes, seconds) = match whole.split(':').map(part).collect::<Parsed<Vec<_>>>()?[..] {
        [minutes, seconds] if minutes_first || whole.len() < text.len() => (0, minutes, seconds),
        [hours, minutes] => (hours, minutes, 0),
        [hours, minutes, seconds] => (hours, minutes, seconds),
        _ => return Err(Fault::Syntax),
    };
    if minutes > 59 || seconds > 60 {
        return Err(Fault::FieldOverflow);
    }
    let within_hour =
        minutes * MICROS_PER_MINUTE + seconds * MICROS_PER_SECOND + fraction_to_micros(fraction);
    Ok(i128::from(hours) * i128::from(MICROS_PER_HOUR) + i128::from(within_hour))
}
