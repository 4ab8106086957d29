//! Converts a value of any type to any other, as MySQL does in an expression or when it stores one.

use twill_types::datetime::{self, MICROS_PER_DAY};
use twill_types::mysql::{MAX_TIME_MICROS, ZERO_TIMESTAMP};
use twill_types::text::format_mysql;
use twill_types::{Collation, Decimal, Digits, Error, MysqlType, Result, Type, Value, error, fit};

use super::{Class, Duration, Under, moment};
use crate::define::{Date, Output, Timestamp, define};
use crate::{Context, Environment, Function, Volatility};

/// Beyond any `DECIMAL`, so a larger number needs no digits of its own.
const HUGE: f64 = 1e80;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Conversion {
    /// To what an operator or function takes.
    Operand,
    /// The same, except that integers wrap around between signed and unsigned.
    Cast,
    /// Those two in a strict write, where a text must be a number or a time from end to end.
    CheckedOperand,
    CheckedCast,
    /// Into a column, as the nearest value that it can hold.
    Lenient,
    /// Into a column or not at all. The second refuses zero dates too.
    Strict,
    StrictDates,
}

pub fn functions() -> Vec<Function> {
    let mut all = define! {
        // The integer or date that a column must be compared with, in place of a finer value. `side` says
        // which way to round. With 0, a value between two becomes one that equals nothing in practice.
        "BOUND"(number: &Decimal, side: i64) -> i64 = {
            let whole = if side > 0 { number.ceil()? } else { number.floor()? };
            let beyond = if number.is_negative() || side == 0 { i64::MIN } else { i64::MAX };
            whole.to_i64().filter(|_| side != 0 || whole == *number).unwrap_or(beyond)
        };
        "DATE BOUND"(moment: Timestamp, side: i64) -> Date = {
            let is_midnight = moment.0 % MICROS_PER_DAY == 0 || !datetime::is_finite_timestamp(moment.0);
            let day = datetime::timestamp_to_date(moment.0);
            Date(if is_midnight || side < 0 { day } else if side > 0 { day + 1 } else { i32::MAX.into() })
        };
        "YEAR"(year: i64) -> i64 = if (1..100).contains(&year) { moment::full_year(year) } else { year };
        "DATE TEXT"(text: &str) [Immutable context] -> &str = match moment::parse_datetime(text, &context.environment.style.zone) {
            Some(_) => text,
            None => return Err(error!(INVALID_DATETIME_FORMAT, "Incorrect DATETIME value: '{text}'").number(1525)),
        };
        "ENCODE"(text: &str, under: Under) -> Vec<u8> =
            under.0.as_mysql().map_or(text.as_bytes().into(), |own| own.encode(text)).into_owned();
        "DECODE"(bytes: &[u8], under: Under) -> Option<String> =
            under.0.as_mysql().and_then(|own| own.decode(bytes)).map(Into::into);
        "TRANSCODE"(text: &str, under: Under) -> String = representable(text, under.0);
        "REPRESENTABLE"(text: &str, column: &str, under: Under) -> &str = match under.0.as_mysql() {
            Some(own) if !own.can_hold(text) => return Err(incorrect("string", text, column, 1366)),
            _ => text,
        };
        "WIDEN"(bytes: &[u8]) -> String = bytes.iter().copied().map(char::from).collect();
        "NARROW"(text: &str) -> Vec<u8> = text.chars().map(|own| own as u8).collect();
    };
    for (name, volatility) in [("CONVERT", Volatility::Immutable), ("CONVERT IN ZONE", Volatility::Stable)] {
        all.push(Function {
            signature: crate::internal::signature(name),
            volatility,
            strict: true,
            body: call,
        });
    }
    all
}

/// After the value come the two types, the conversion and the column's name.
fn call(values: &[Value], context: Context) -> Result<Value> {
    use Conversion::*;
    let how = [Operand, Cast, CheckedOperand, CheckedCast, Lenient, Strict, StrictDates]
        [values[3].as_int() as usize];
    let [from, to] = [&values[1], &values[2]].map(Type::from_value);
    convert(&values[0], from, to, how, values[4].as_str(), context.environment)
}

fn representable(text: &str, collation: Collation) -> String {
    let holds = |own: char| collation.as_mysql().is_none_or(|set| set.can_hold(own.encode_utf8(&mut [0; 4])));
    text.chars().map(|own| if holds(own) { own } else { '?' }).collect()
}

#[cold]
fn incorrect(kind: &str, text: &str, column: &str, number: u16) -> Error {
    let text = &text[..text.floor_char_boundary(128)];
    error!(INVALID_TEXT, "Incorrect {kind} value: '{text}' for column '{column}'").number(number)
}

/// The number that a text starts with, and whether that is all of it.
pub(super) fn numeric_prefix(text: &str) -> (&str, bool) {
    let text = text.trim_ascii_start();
    let bytes = text.as_bytes();
    let digits = |from: usize| from + bytes[from..].iter().take_while(|byte| byte.is_ascii_digit()).count();
    let sign = |from: usize| from + usize::from(matches!(bytes.get(from), Some(b'+' | b'-')));
    let mut end = digits(sign(0));
    if bytes.get(end) == Some(&b'.') {
        end = digits(end + 1);
    }
    if !bytes[..end].iter().any(u8::is_ascii_digit) {
        return ("", false);
    }
    if matches!(bytes.get(end), Some(b'e' | b'E')) && digits(sign(end + 1)) > sign(end + 1) {
        end = digits(sign(end + 1));
    }
    (&text[..end], text[end..].trim_ascii().is_empty())
}

fn double_of(digits: &str) -> f64 {
    digits.parse().unwrap_or(0.0_f64).clamp(f64::MIN, f64::MAX)
}

fn decimal_of(digits: &str) -> Result<Decimal> {
    if let Ok(whole) = digits.parse::<i64>() {
        return Ok(whole.into());
    }
    match double_of(digits) {
        number if number.abs() >= HUGE => Decimal::parse(if number < 0.0 { "-1e80" } else { "1e80" }),
        number if number.abs() * HUGE < 1.0 => Ok(0.into()),
        _ => Decimal::parse(digits),
    }
}

fn whole_of(number: &Decimal) -> Result<i128> {
    let beyond = if number.is_negative() { i128::MIN } else { i128::MAX };
    Ok(number.round(0)?.small().map_or(beyond, |(whole, _)| whole))
}

/// `column` names the target in errors.
#[inline]
pub fn convert(
    value: &Value,
    from: Type,
    to: Type,
    how: Conversion,
    column: &str,
    environment: &Environment,
) -> Result<Value> {
    let is_checked = matches!(how, Conversion::CheckedOperand | Conversion::CheckedCast);
    let how = match how {
        Conversion::CheckedOperand => Conversion::Operand,
        Conversion::CheckedCast => Conversion::Cast,
        other => other,
    };
    let own = Converter { value, from, class: Class::of(from), to, how, is_checked, column, environment };
    match Class::of(to) {
        _ if value.is_null() => Ok(Value::Null),
        Class::Integer => own.integer(),
        Class::Decimal => own.decimal(),
        Class::Double => own.double(),
        Class::Date | Class::Datetime => own.moment(),
        Class::Time => own.time(),
        Class::Json => own.json(),
        Class::Binary => own.binary(),
        Class::Text | Class::Unknown => own.text(),
    }
}

struct Converter<'a> {
    value: &'a Value,
    from: Type,
    class: Class,
    to: Type,
    how: Conversion,
    is_checked: bool,
    column: &'a str,
    environment: &'a Environment,
}

impl Converter<'_> {
    fn is_strict(&self) -> bool {
        self.how >= Conversion::Strict
    }

    fn is_stored(&self) -> bool {
        self.how >= Conversion::Lenient
    }

    /// Lets a lenient conversion go on to the nearest value.
    fn tolerate(&self, number: u16) -> Result<()> {
        let column = self.column;
        let fault = match number {
            1265 | 1292 | 1366 if self.is_checked && !self.printed().is_empty() => {
                let (kind, text) = (self.to.mysql_name(), self.printed());
                return Err(error!(INVALID_TEXT, "Truncated incorrect {kind} value: '{text}'").number(1292));
            }
            _ if !self.is_strict() => return Ok(()),
            1264 => error!(NUMERIC_OUT_OF_RANGE, "Out of range value for column '{column}'"),
            1265 => error!(DATA_EXCEPTION, "Data truncated for column '{column}'"),
            1406 => error!(STRING_TOO_LONG, "Data too long for column '{column}'"),
            _ => {
                let kind = format!("{:?}", Class::of(self.to)).to_lowercase();
                incorrect(&kind, &self.printed(), column, number)
            }
        };
        Err(fault.number(number))
    }

    fn bytes(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        format_mysql(self.value, self.from, &self.environment.style, &mut bytes);
        bytes
    }

    fn printed(&self) -> std::borrow::Cow<'_, str> {
        match self.value {
            Value::Text(text) if self.class != Class::Json => text.as_str().into(),
            _ => String::from_utf8_lossy(&self.bytes()).into_owned().into(),
        }
    }

    /// A JSON string gives its content.
    fn content(&self) -> Result<std::borrow::Cow<'_, str>> {
        if self.class == Class::Json { self.value.as_json().text() } else { Ok(self.printed()) }
    }

    /// Reads what is not a number as digits: a date as YYYYMMDD, and an ENUM as its place.
    fn with_digits<T>(&self, read: impl FnOnce(&str) -> Result<T>) -> Result<T> {
        let text = self.content()?;
        if self.class.is_temporal() {
            let is_kept = |(place, own): &(usize, char)| own.is_ascii_digit() || *own == '.' || *place == 0;
            return read(&text.char_indices().filter(is_kept).map(|(_, own)| own).collect::<String>());
        }
        if !self.from.labels().is_empty() {
            return read(&self.from.number_of_labels(&text, &|_, _| false).unwrap_or(0).to_string());
        }
        let (digits, is_whole) =
            numeric_prefix(if self.class == Class::Json && text == "true" { "1" } else { &text });
        match Class::of(self.to) {
            _ if is_whole => {}
            Class::Integer if !digits.is_empty() => self.tolerate(1265)?,
            Class::Double => self.tolerate(1265)?,
            _ => self.tolerate(1366)?,
        }
        read(digits)
    }

    fn exact(&self) -> Result<Decimal> {
        match self.value {
            &Value::Bool(truth) => Ok(i64::from(truth).into()),
            &Value::Int(number) if self.class == Class::Integer => Ok(number.into()),
            Value::Decimal(number) => Ok(number.clone()),
            Value::Float(number) => decimal_of(&format!("{number:e}")),
            _ => self.with_digits(decimal_of),
        }
    }

    fn integer(&self) -> Result<Value> {
        let is_bits = matches!(self.to, Type::Mysql(MysqlType::Bit(_)));
        let mut number = match *self.value {
            Value::Int(number) if self.class == Class::Integer => number.into(),
            Value::Float(number) => number.round_ties_even() as i128,
            _ if is_bits && self.class.is_string() => {
                self.bytes().iter().fold(0_i128, |bits, byte| bits.saturating_mul(256) | i128::from(*byte))
            }
            _ if self.class.is_string() && !self.is_stored() => self.with_digits(|digits| {
                whole_of(&decimal_of(digits.split(['.', 'e', 'E']).next().unwrap_or(digits))?)
            })?,
            _ if self.class.has_date() && self.to == Type::Mysql(MysqlType::Year) => {
                self.printed().get(..4).and_then(|year| year.parse().ok()).unwrap_or(0)
            }
            _ => whole_of(&self.exact()?)?,
        };
        let range = self.to.integer_range().unwrap_or(0..=u32::MAX.into());
        let wraps = self.how == Conversion::Cast && !matches!(self.class, Class::Decimal | Class::Double);
        match self.to {
            Type::Bool => return Ok(Value::Bool(number != 0)),
            Type::Mysql(MysqlType::Year) => {
                let is_zero = number == 0 && (!self.class.is_string() || self.printed().len() == 4);
                number += if is_zero {
                    0
                } else if (0..70).contains(&number) {
                    2000
                } else {
                    0
                };
                number += if (70..100).contains(&number) { 1900 } else { 0 };
                if !is_zero && !range.contains(&number) {
                    self.tolerate(1264)?;
                    return Ok(if self.is_stored() { Value::Int(0) } else { Value::Null });
                }
                return Ok(Value::Int(number as i64));
            }
            Type::Int8 if wraps && number > 0 => number = (number.min(u64::MAX.into()) as i64).into(),
            _ if number < 0 && (is_bits || (self.to == Type::UNSIGNED && !self.is_stored())) => {
                number = (number.max(i64::MIN.into()) as u64).into()
            }
            _ => {}
        }
        if !range.contains(&number) {
            self.tolerate(if is_bits { 1406 } else { 1264 })?;
        }
        Ok(self.to.integer_value(number.clamp(*range.start(), *range.end())))
    }

    fn decimal(&self) -> Result<Value> {
        let number = self.exact()?;
        let Type::Numeric(Some(digits @ Digits { precision, scale })) = self.to.plain() else {
            return Ok(Value::Decimal(number));
        };
        let is_below = self.to.is_unsigned() && number.is_negative();
        if !is_below && let Ok(fitted) = number.fit(digits) {
            return Ok(Value::Decimal(fitted));
        }
        self.tolerate(1264)?;
        let sign = if number.is_negative() { "-" } else { "" };
        let nearest = if is_below {
            "0".to_owned()
        } else {
            format!("{sign}{}e{}", "9".repeat(precision.into()), -scale)
        };
        Decimal::parse(&nearest)?.fit(digits).map(Value::Decimal)
    }

    fn double(&self) -> Result<Value> {
        let mut number = match self.value {
            &Value::Float(number) => number,
            _ if self.class.is_exact() => self.exact()?.to_f64(),
            _ => self.with_digits(|digits| Ok(double_of(digits)))?,
        };
        let is_single = self.to.plain() == Type::Float4;
        let mut most = if is_single { f32::MAX.into() } else { f64::MAX };
        if let Type::Mysql(MysqlType::Float { digits: Some((precision, scale)), .. }) = self.to {
            if let Ok(fitted) =
                fit(Value::Float(number), self.to, false).and_then(|own| match own.as_float().is_finite() {
                    true => Ok(own),
                    false => Err(Error::out_of_range(self.to)),
                })
            {
                return Ok(fitted);
            }
            most = most.min(10_f64.powi((precision - scale).into()) - 0.1_f64.powi(scale.into()));
        }
        let least = if self.to.is_unsigned() { 0.0 } else { -most };
        if !(least..=most).contains(&number) {
            if !self.is_stored() {
                return Err(Error::out_of_range(self.to.plain()));
            }
            self.tolerate(1264)?;
            number = number.clamp(least, most);
        }
        Ok(Value::Float(if is_single { (number as f32).into() } else { number }))
    }

    /// The local date and time, and whether all of a text was read.
    fn local_moment(&self) -> Result<Option<(i64, bool)>> {
        let zone = &self.environment.style.zone;
        let today = || datetime::to_local(zone, self.environment.statement_start).div_euclid(MICROS_PER_DAY);
        Ok(match (self.value, self.from) {
            (&Value::Int(days), Type::Date) => Some((datetime::date_to_timestamp(days)?, true)),
            (&Value::Int(micros), Type::Timestamp(_)) => Some((micros, true)),
            (&Value::Int(micros), Type::TimestampTz(_)) => Some((datetime::to_local(zone, micros), true)),
            _ if self.class == Class::Time => Some((today() * MICROS_PER_DAY + self.duration(), true)),
            _ if self.class.is_number() => moment::datetime_of_number(&self.exact()?.to_string()),
            _ => moment::parse_datetime(&self.content()?, zone),
        })
    }

    fn duration(&self) -> i64 {
        if let Value::Interval(own) = self.value { own.micros } else { self.value.as_int() }
    }

    fn moment(&self) -> Result<Value> {
        if matches!((self.from, self.to), (Type::TimestampTz(_), Type::TimestampTz(_))) {
            return fit(self.value.clone(), self.to, false);
        }
        // A zero date that is already a value stays one, and can be compared with.
        let takes_zero =
            self.how != Conversion::StrictDates && (self.how != Conversion::Cast || self.class.has_date());
        let local = match self.local_moment()?.filter(|(own, _)| takes_zero || *own != ZERO_TIMESTAMP) {
            Some((local, true)) => local,
            Some((local, false)) => self.tolerate(1292).map(|()| local)?,
            None if self.is_stored() => self.tolerate(1292).map(|()| ZERO_TIMESTAMP)?,
            None => return self.tolerate(1292).map(|()| Value::Null),
        };
        let moment = match self.to {
            Type::Date => return Ok(Value::Int(datetime::timestamp_to_date(local))),
            Type::TimestampTz(_) if local != ZERO_TIMESTAMP => {
                let utc = datetime::to_utc(&self.environment.style.zone, local)?;
                let is_held = !self.is_stored() || moment::TIMESTAMPS.contains(&utc);
                if is_held { utc } else { self.tolerate(1292).map(|()| ZERO_TIMESTAMP)? }
            }
            _ => local,
        };
        let (Type::Timestamp(digits) | Type::TimestampTz(digits)) = self.to else {
            unreachable!("it has a date")
        };
        Ok(Value::Int(moment::rounded(moment, digits.unwrap_or(6))))
    }

    fn time(&self) -> Result<Value> {
        let read = match self.class {
            Class::Time => Some((self.duration(), true)),
            Class::Date | Class::Datetime => {
                self.local_moment()?.map(|(own, _)| (moment::time_of(own), true))
            }
            _ if self.class.is_number() && self.exact()?.to_f64() >= 1e10 => {
                self.local_moment()?.map(|(own, _)| (moment::time_of(own), true))
            }
            _ => moment::parse_time(&self.content()?, &self.environment.style.zone),
        };
        let micros = match read {
            Some((micros, true)) if micros.abs() <= MAX_TIME_MICROS => micros,
            _ if !self.is_stored() && (read.is_none() || self.class.is_number()) => {
                return self.tolerate(1292).map(|()| Value::Null);
            }
            _ => self.tolerate(1292).map(|()| read.map_or(0, |(micros, _)| micros))?,
        };
        match self.to {
            Type::Time(_) if (0..=MICROS_PER_DAY).contains(&micros) => {
                fit(Value::Int(micros), self.to, false)
            }
            Type::Time(_) => Err(Error::out_of_range(self.to).number(1292)),
            _ => fit(Duration(micros).into_value(), self.to, false),
        }
    }

    fn json(&self) -> Result<Value> {
        let invalid = |cause: &str| {
            let number = if self.is_stored() { 3140 } else { 3141 };
            error!(INVALID_TEXT, "Invalid JSON text: {cause}").number(number)
        };
        let text = match self.class {
            Class::Json if self.from == self.to => return Ok(self.value.clone()),
            Class::Binary if self.how != Conversion::Cast => {
                let message = "Cannot create a JSON value from a string with CHARACTER SET 'binary'.";
                return Err(error!(INVALID_TEXT, "{message}").number(3144));
            }
            Class::Text | Class::Json => {
                super::json::parse(&self.printed()).map_err(|cause| invalid(&cause.message))?
            }
            _ if self.is_stored() => return Err(invalid("not a JSON text, may need CAST")),
            _ => super::json::of_value(self.value, self.from, self.environment)?,
        };
        Ok(if self.to == Type::Json { Value::text(text) } else { Value::Jsonb(text.into()) })
    }

    fn binary(&self) -> Result<Value> {
        let most = match self.to {
            Type::Mysql(MysqlType::Binary(length) | MysqlType::Varbinary(length)) => length,
            Type::Mysql(MysqlType::Blob(size)) => size.max_bytes(),
            _ => u32::MAX,
        } as usize;
        let bytes = if let Value::Bytes(own) = self.value
            && self.class == Class::Binary
        {
            own.clone()
        } else {
            self.bytes().into()
        };
        let bytes =
            if bytes.len() > most { self.tolerate(1406).map(|()| bytes[..most].into())? } else { bytes };
        fit(Value::Bytes(bytes), self.to, false)
    }

    fn text(&self) -> Result<Value> {
        let value = match self.value {
            Value::Text(_) => self.value.clone(),
            _ => match String::from_utf8(self.bytes()) {
                Ok(text) => Value::Text(text.into()),
                Err(_) if !self.is_stored() => return Ok(Value::Null),
                Err(cause) if self.is_strict() => {
                    return Err(incorrect(
                        "string",
                        &cause.as_bytes().escape_ascii().to_string(),
                        self.column,
                        1366,
                    ));
                }
                Err(cause) => {
                    Value::text(cause.as_bytes().utf8_chunks().next().map_or("", |chunk| chunk.valid()))
                }
            },
        };
        let text = value.as_str();
        let end = match self.to {
            Type::Varchar(Some(length)) | Type::Char(Some(length)) if text.len() > length as usize => {
                crate::scalar::string::offset(text, length as usize)
            }
            Type::Mysql(MysqlType::Text(size)) => text.floor_char_boundary(size.max_bytes() as usize),
            Type::Mysql(MysqlType::Enum(_) | MysqlType::Set(_)) => return self.labelled(text),
            to if to.is_string() || to == Type::Unknown => text.len(),
            to => return crate::cast(value, Type::Text, to, false, self.environment),
        };
        if text[end..].bytes().any(|byte| byte != b' ') {
            self.tolerate(1406)?;
        }
        let kept =
            if matches!(self.to, Type::Char(_)) { text[..end].trim_end_matches(' ') } else { &text[..end] };
        Ok(if kept.len() == text.len() { value } else { Value::text(kept) })
    }

    /// A number gives a label's place, as does a text of digits that is no label.
    fn labelled(&self, text: &str) -> Result<Value> {
        let key = |text: &str| Collation::mysql_default().text_key(text);
        let by_label =
            |text: &str| self.to.number_of_labels(text.trim_end_matches(' '), &|a, b| key(a) == key(b));
        let number = match self.class.is_number() {
            true => u64::try_from(whole_of(&self.exact()?.trunc(0)?)?).ok(),
            false => by_label(text).or_else(|| text.parse().ok()),
        };
        if let Some(labels) = number.and_then(|number| self.to.labels_of_number(number)) {
            return Ok(Value::text(labels));
        }
        self.tolerate(1265)?;
        let members = text.split(',').filter_map(by_label).fold(0, |all, own| all | own);
        let is_set = matches!(self.to, Type::Mysql(MysqlType::Set(_)));
        Ok(Value::text(self.to.labels_of_number(members).filter(|_| is_set).unwrap_or_default()))
    }
}
