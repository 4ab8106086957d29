//! Derives a function's catalog entry and its row form from one typed definition:
//!
//! ```text
//! define! {
//!     "abs" | "@" (x: f64) -> f64 = x.abs();
//!     "now" () [Stable context] -> TimestampTz = TimestampTz(context.environment.transaction_start);
//! }
//! ```
//!
//! The Rust types give the SQL types. A body never sees NULL unless it takes `Option` or [`Rest`],
//! may use `?`, and returns `Option` if it can give NULL.

use std::marker::PhantomData;

use twill_types::datetime::ZonedTime;
use twill_types::json::Node;
use twill_types::{Decimal, Interval, List, Network, Point, Result, Text, Type, Value};

use crate::{Context, Function, Param, Signature, Volatility};

#[derive(Clone, Copy)]
pub struct Parameter {
    pub accepts: Param,
    pub takes_null: bool,
    pub repeats: bool,
}

pub trait Argument<'a> {
    const PARAMETER: Parameter;

    /// Reads from the start of the remaining arguments.
    fn read(values: &'a [Value]) -> Self;
}

pub trait Output {
    /// `None` is the type of the first argument.
    const TYPE: Option<Type>;

    fn into_value(self) -> Value;
}

#[derive(Clone, Copy)]
pub struct Date(pub i64);
#[derive(Clone, Copy)]
pub struct Time(pub i64);
#[derive(Clone, Copy)]
pub struct Timestamp(pub i64);
#[derive(Clone, Copy)]
pub struct TimestampTz(pub i64);
/// A `character` value with its padding.
pub struct Padded<'a>(pub &'a str);
/// Any value, as text.
pub struct Printed<'a>(pub &'a str);
/// Any value, as canonical JSON.
pub struct Json<'a>(pub &'a str);
pub struct Jsonb(pub String);
pub struct JsonText(pub String);
/// A `jsonb` argument, and a `json` one.
pub struct Binary<'a>(pub Node<'a>);
pub struct Textual<'a>(pub Node<'a>);
/// A `jsonpath`, as its text.
pub struct Path<'a>(pub &'a str);
pub struct Oid(pub i64);
pub struct Cidr(pub Network);
pub struct Uuid(pub u128);
/// A `bit` or a `varbit`, as text of `0` and `1`.
pub struct Bits<T>(pub T);
pub struct VaryingBits<T>(pub T);
/// In cents.
#[derive(Clone, Copy)]
pub struct Money(pub i64);
pub struct Lsn(pub u64);
/// A `macaddr` or a `macaddr8`, by its length.
pub struct Mac<const BYTES: usize>(pub [u8; BYTES]);
/// `anyelement`. An `anyarray` is taken as a [`List`], and returned as an [`Array`].
#[derive(Clone, Copy)]
pub struct Element<'a>(pub &'a Value);
pub struct Array(pub Value);
/// An array of one type.
pub struct Elements<'a, T>(pub &'a List, PhantomData<T>);
/// Any value, which may be NULL, with its type.
#[derive(Clone, Copy)]
pub struct Typed<'a>(pub &'a Value, pub Type);
/// One or more arguments, which may be NULL.
pub struct Rest<'a, T>(pub &'a [Value], PhantomData<T>);

macro_rules! arguments {
    ($($ty:ty: $param:expr, |$value:ident| $read:expr;)*) => {
        $(impl<'a> Argument<'a> for $ty {
            const PARAMETER: Parameter = Parameter { accepts: $param, takes_null: false, repeats: false };

            #[inline]
            fn read(values: &'a [Value]) -> Self {
                let $value = &values[0];
                $read
            }
        })*
    };
}

arguments! {
    bool: Param::Exact(Type::Bool), |value| value.as_bool();
    i16: Param::Exact(Type::Int2), |value| value.as_int() as i16;
    i32: Param::Exact(Type::Int4), |value| value.as_int() as i32;
    i64: Param::Exact(Type::Int8), |value| value.as_int();
    f32: Param::Exact(Type::Float4), |value| value.as_float() as f32;
    f64: Param::Exact(Type::Float8), |value| value.as_float();
    &'a Decimal: Param::Exact(Type::NUMERIC), |value| value.as_decimal();
    &'a str: Param::Exact(Type::Text), |value| value.as_str();
    &'a [u8]: Param::Exact(Type::Bytea), |value| value.as_bytes();
    Date: Param::Exact(Type::Date), |value| Date(value.as_int());
    Time: Param::Exact(Type::TIME), |value| Time(value.as_int());
    Timestamp: Param::Exact(Type::TIMESTAMP), |value| Timestamp(value.as_int());
    TimestampTz: Param::Exact(Type::TIMESTAMPTZ), |value| TimestampTz(value.as_int());
    Interval: Param::Exact(Type::INTERVAL), |value| value.as_interval();
    Padded<'a>: Param::Exact(Type::Char(None)), |value| Padded(value.as_str());
    Printed<'a>: Param::Printed, |value| Printed(value.as_str());
    Json<'a>: Param::Json, |value| Json(value.as_str());
    &'a Value: Param::Any, |value| value;
    Binary<'a>: Param::Exact(Type::Jsonb), |value| Binary(value.as_json());
    Textual<'a>: Param::Exact(Type::Json), |value| Textual(value.as_json());
    Path<'a>: Param::Exact(Type::JsonPath), |value| Path(value.as_str());
    Network: Param::Exact(Type::Inet), |value| Network::of(value);
    Cidr: Param::Exact(Type::Cidr), |value| Cidr(Network::of(value));
    ZonedTime: Param::Exact(Type::TIMETZ), |value| ZonedTime::unpack(value.as_int());
    Bits<&'a str>: Param::Exact(Type::BIT), |value| Bits(value.as_str());
    VaryingBits<&'a str>: Param::Exact(Type::VARBIT), |value| VaryingBits(value.as_str());
    Money: Param::Exact(Type::Money), |value| Money(value.as_int());
    Lsn: Param::Exact(Type::Lsn), |value| Lsn((value.as_int() ^ i64::MIN) as u64);
    Mac<6>: Param::Exact(Type::MacAddr), |value| Mac(value.as_bytes().as_chunks().0[0]);
    Mac<8>: Param::Exact(Type::MacAddr8), |value| Mac(value.as_bytes().as_chunks().0[0]);
    Point: Param::Exact(Type::Point), |value| Point::of(value);
    Oid: Param::Exact(Type::Oid), |value| Oid(value.as_int());
    Uuid: Param::Exact(Type::Uuid), |value| Uuid(value.as_bytes().iter().fold(0, |bits, byte| bits << 8 | u128::from(*byte)));
    Element<'a>: Param::Exact(Type::AnyElement), |value| Element(value);
    &'a List: Param::Exact(Type::AnyArray), |value| value.as_list();
    Elements<'a, i32>: Param::Exact(Type::INT4_ARRAY), |value| Elements(value.as_list(), PhantomData);
    Elements<'a, f64>: Param::Exact(Type::FLOAT8_ARRAY), |value| Elements(value.as_list(), PhantomData);
    Elements<'a, &'a str>: Param::Exact(Type::TEXT_ARRAY), |value| Elements(value.as_list(), PhantomData);
    Typed<'a>: Param::Typed, |value| Typed(&value.as_list().items[0], Type::from_value(&value.as_list().items[1]));
}

impl<'a, T: Argument<'a>> Elements<'a, T> {
    pub fn iter(&self) -> impl Iterator<Item = Option<T>> + use<'a, T> {
        self.0.items.chunks(1).map(Option::read)
    }
}

impl<'a, T: Argument<'a>> Argument<'a> for Option<T> {
    const PARAMETER: Parameter = Parameter { takes_null: true, ..T::PARAMETER };

    fn read(values: &'a [Value]) -> Self {
        (!values[0].is_null()).then(|| T::read(values))
    }
}

impl<'a, T: Argument<'a>> Argument<'a> for Rest<'a, T> {
    const PARAMETER: Parameter = Parameter { takes_null: true, repeats: true, ..T::PARAMETER };

    fn read(values: &'a [Value]) -> Self {
        Self(values, PhantomData)
    }
}

impl<'a, T: Argument<'a>> Rest<'a, T> {
    pub fn iter(&self) -> impl Iterator<Item = Option<T>> + use<'a, T> {
        self.0.chunks(1).map(Option::read)
    }
}

macro_rules! outputs {
    ($($ty:ty: $sql:expr, |$result:pat_param| $value:expr;)*) => {
        $(impl Output for $ty {
            const TYPE: Option<Type> = $sql;

            #[inline]
            fn into_value(self) -> Value {
                let $result = self;
                $value
            }
        })*
    };
}

outputs! {
    (): Some(Type::Void), |()| Value::text("");
    bool: Some(Type::Bool), |truth| Value::Bool(truth);
    i16: Some(Type::Int2), |number| Value::Int(number.into());
    i32: Some(Type::Int4), |number| Value::Int(number.into());
    i64: Some(Type::Int8), |number| Value::Int(number);
    f32: Some(Type::Float4), |number| Value::Float(number.into());
    f64: Some(Type::Float8), |number| Value::Float(number);
    Decimal: Some(Type::NUMERIC), |number| Value::Decimal(number);
    &str: Some(Type::Text), |text| Value::text(text);
    String: Some(Type::Text), |text| Value::Text(text.into());
    Text: Some(Type::Text), |text| Value::Text(text);
    &[u8]: Some(Type::Bytea), |bytes| Value::Bytes(bytes.into());
    Vec<u8>: Some(Type::Bytea), |bytes| Value::Bytes(bytes.into());
    Date: Some(Type::Date), |Date(days)| Value::Int(days);
    Time: Some(Type::TIME), |Time(micros)| Value::Int(micros);
    Timestamp: Some(Type::TIMESTAMP), |Timestamp(micros)| Value::Int(micros);
    TimestampTz: Some(Type::TIMESTAMPTZ), |TimestampTz(micros)| Value::Int(micros);
    Interval: Some(Type::INTERVAL), |interval| Value::Interval(interval);
    Jsonb: Some(Type::Jsonb), |Jsonb(text)| Value::Jsonb(text.into());
    Value: None, |value| value;
    JsonText: Some(Type::Json), |JsonText(text)| Value::Text(text.into());
    Vec<Option<f64>>: Some(Type::FLOAT8_ARRAY), |items| array(items);
    Network: Some(Type::Inet), |own| own.to_value();
    Cidr: Some(Type::Cidr), |Cidr(own)| own.to_value();
    ZonedTime: Some(Type::TIMETZ), |own| Value::Int(own.pack());
    Bits<Text>: Some(Type::BIT), |Bits(bits)| Value::Text(bits);
    VaryingBits<Text>: Some(Type::VARBIT), |VaryingBits(bits)| Value::Text(bits);
    Money: Some(Type::Money), |Money(cents)| Value::Int(cents);
    Lsn: Some(Type::Lsn), |Lsn(position)| Value::Int(position as i64 ^ i64::MIN);
    Mac<6>: Some(Type::MacAddr), |Mac(bytes)| Value::Bytes(bytes.into());
    Mac<8>: Some(Type::MacAddr8), |Mac(bytes)| Value::Bytes(bytes.into());
    Point: Some(Type::Point), |own| own.to_value();
    Oid: Some(Type::Oid), |Oid(id)| Value::Int(id);
    Uuid: Some(Type::Uuid), |Uuid(bits)| Value::Bytes(bits.to_be_bytes().into());
    Element<'_>: Some(Type::AnyElement), |Element(value)| value.clone();
    Array: Some(Type::AnyArray), |Array(value)| value;
    Vec<i32>: Some(Type::INT4_ARRAY), |items| array(items);
    Vec<Oid>: Some(Type::OID_ARRAY), |items| array(items);
    Vec<String>: Some(Type::TEXT_ARRAY), |items| array(items);
    Vec<Option<&str>>: Some(Type::TEXT_ARRAY), |items| array(items);
}

fn array(items: Vec<impl Output>) -> Value {
    Value::array(items.into_iter().map(Output::into_value).collect())
}

impl<T: Output> Output for Option<T> {
    const TYPE: Option<Type> = T::TYPE;

    #[inline]
    fn into_value(self) -> Value {
        self.map_or(Value::Null, T::into_value)
    }
}

pub fn signature<R: Output>(name: &'static str, parameters: &[Parameter]) -> Signature {
    let params = parameters.iter().map(|parameter| parameter.accepts).collect();
    Signature { name, params, variadic: parameters.last().is_some_and(|last| last.repeats), returns: R::TYPE }
}

/// Binds each name to its argument, in turn.
macro_rules! read_arguments {
    ($values:ident, $index:expr;) => {
        let _ = $values;
    };
    ($values:ident, $index:expr; $name:ident: $ty:ty, $($rest:tt)*) => {
        let $name = <$ty as $crate::define::Argument>::read(&$values[$index..]);
        $crate::define::read_arguments!($values, $index + 1; $($rest)*);
    };
}

/// Gives a `Vec<Function>`.
macro_rules! define {
    ($(
        $($name:literal)|+ ($($argument:ident: $ty:ty),*) $([$volatility:ident $context:pat])?
            -> $output:ty = $body:expr;
    )*) => {{
        use twill_types::{Result, Value};
        use $crate::define::{Argument, Output, read_arguments, register, signature};
        let mut list = Vec::new();
        $({
            fn body(values: &[Value], _context: $crate::Context) -> Result<Value> {
                read_arguments!(values, 0; $($argument: $ty,)*);
                $(let $context = _context;)?
                Ok(<$output as Output>::into_value($body))
            }
            let parameters = &[$(<$ty as Argument>::PARAMETER),*];
            let volatility = [$($crate::Volatility::$volatility,)? $crate::Volatility::Immutable][0];
            $(register(&mut list, signature::<$output>($name, parameters), parameters, volatility, body);)+
        })*
        list
    }};
}

pub fn register(
    list: &mut Vec<Function>,
    signature: Signature,
    parameters: &[Parameter],
    volatility: Volatility,
    body: fn(&[Value], Context) -> Result<Value>,
) {
    let strict = !parameters.iter().any(|parameter| parameter.takes_null);
    list.push(Function { signature, volatility, strict, body });
}

pub(crate) use {define, read_arguments};
