//! Some values of one column, as a 64-bit word each. The column's [`Form`] says what a word means.
//!
//! Strings and other large values stay where they are, in shared pools, and their word is a pool and
//! a place in it. So moving rows is the same few loops for every type, and copies no string.

use std::cmp::Ordering;
use std::sync::Arc;

use foldhash::HashMap;
use twill_columnstore::{Bounds, Strings};
use twill_types::{Repr, Type, Value, compare_floats};

use crate::shape::{Form, SCALE_BITS, Shape, power_of_ten, text_value};
use crate::simd;

/// Another pool is started after this many bytes, since a pool's offsets have 32 bits.
const POOL_BYTES: usize = 1 << 30;

#[derive(Clone, Debug, Default)]
pub struct Vector {
    pub words: Vec<i64>,
    pub nulls: Option<Vec<bool>>,
    pools: Option<Arc<Pools>>,
}

#[derive(Clone, Debug)]
pub enum Pool {
    Text(Arc<Strings>),
    Values(Arc<[Value]>),
}

#[derive(Clone, Debug, Default)]
struct Pools {
    list: Vec<Pool>,
    /// By address, for those that `append` added.
    places: HashMap<usize, usize>,
}

impl Pools {
    fn place_of(&mut self, pool: &Pool) -> usize {
        let address = match pool {
            Pool::Text(strings) => Arc::as_ptr(strings).addr(),
            Pool::Values(values) => Arc::as_ptr(values).addr(),
        };
        *self.places.entry(address).or_insert_with(|| {
            self.list.push(pool.clone());
            self.list.len() - 1
        })
    }
}

impl Vector {
    #[inline]
    pub fn new(words: Vec<i64>, nulls: Option<Vec<bool>>) -> Self {
        Self { words, nulls, pools: None }
    }

    pub fn all_null(len: usize) -> Self {
        Self::new(vec![0; len], Some(vec![true; len]))
    }

    /// The words are places in `pool`.
    #[must_use]
    pub fn in_pool(self, pool: Pool) -> Self {
        Self { pools: Some(Arc::new(Pools { list: vec![pool], places: HashMap::default() })), ..self }
    }

    /// The strings that the words are places in, if there is just one list.
    pub fn strings<'a>(&'a self, form: &'a Form) -> Option<&'a Strings> {
        if let Form::Codes(dictionary) = form {
            return Some(dictionary);
        }
        if let [Pool::Text(strings)] = &self.pools.as_ref()?.list[..] { Some(strings) } else { None }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.words.len()
    }

    #[inline]
    pub fn is_null(&self, row: usize) -> bool {
        self.nulls.as_ref().is_some_and(|nulls| nulls[row])
    }

    #[inline]
    fn pooled(&self, row: usize) -> (&Pool, usize) {
        let (pools, word) = (self.pools.as_ref().expect("a pooled vector has pools"), self.words[row]);
        (&pools.list[(word >> 32) as usize], word as u32 as usize)
    }

    /// The bytes of a string that is not NULL.
    #[inline]
    pub fn text<'a>(&'a self, form: &'a Form, row: usize) -> &'a [u8] {
        if let Form::Codes(dictionary) = form {
            return dictionary.get(self.words[row] as usize);
        }
        match self.pooled(row) {
            (Pool::Text(strings), place) => strings.get(place),
            (Pool::Values(values), place) => values[place].as_str().as_bytes(),
        }
    }

    /// `f` of each string. A NULL counts as empty.
    #[inline]
    pub fn map_texts<'a, T>(&'a self, form: &'a Form, f: impl Fn(&'a [u8]) -> T) -> Vec<T> {
        match (self.strings(form), &self.nulls) {
            (Some(strings), None) => self.words.iter().map(|&word| f(strings.get(word as usize))).collect(),
            _ => (0..self.len())
                .map(|row| f(if self.is_null(row) { &[] } else { self.text(form, row) }))
                .collect(),
        }
    }

    #[inline]
    pub fn value(&self, form: &Form, row: usize) -> Value {
        if self.is_null(row) {
            return Value::Null;
        }
        if !form.is_pooled() {
            return form.value(self.words[row]);
        }
        match self.pooled(row) {
            (Pool::Text(strings), place) => text_value(strings.get(place)),
            (Pool::Values(values), place) => values[place].clone(),
        }
    }

    /// Orders two values of one form, neither of them NULL.
    #[inline]
    pub fn compare(&self, row: usize, other: &Self, other_row: usize, form: &Form) -> Ordering {
        let (a, b) = (self.words[row], other.words[other_row]);
        match form {
            Form::Bool | Form::Int | Form::Scaled(_) => a.cmp(&b),
            Form::Mixed(_) => (a >> SCALE_BITS).cmp(&(b >> SCALE_BITS)),
            Form::Float => compare_floats(f64::from_bits(a as u64), f64::from_bits(b as u64)),
            Form::Codes(_) if a == b => Ordering::Equal,
            Form::Codes(_) | Form::Text => self.text(form, row).cmp(other.text(form, other_row)),
            Form::Any => self.value(form, row).cmp(&other.value(form, other_row)),
        }
    }

    /// Of the words that are not NULL.
    pub fn bounds(&self) -> Bounds {
        match &self.nulls {
            None => simd::bounds(&self.words),
            Some(nulls) => simd::fold(&self.words, nulls, Bounds::EMPTY, |bounds, word, is_null| {
                bounds.union(if is_null { Bounds::EMPTY } else { Bounds::new(word, word) })
            }),
        }
    }

    /// The shape that these values have in a form.
    pub fn shape(&self, form: Form) -> Shape {
        let bounds = self.bounds();
        let has_bounds = bounds.is_empty() || !(form.is_pooled() || form == Form::Float);
        let nullable = self.nulls.as_ref().is_some_and(|nulls| simd::any(nulls));
        Shape::new(form, if has_bounds { bounds } else { Bounds::ALL }, nullable)
    }

    #[must_use]
    pub fn gather(&self, rows: &[u32]) -> Self {
        let nulls = self.nulls.as_ref().map(|nulls| simd::gather(nulls, rows));
        Self { words: simd::gather(&self.words, rows), nulls, pools: self.pools.clone() }
    }

    #[must_use]
    pub fn slice(&self, rows: std::ops::Range<usize>) -> Self {
        let nulls = self.nulls.as_ref().map(|nulls| nulls[rows.clone()].to_vec());
        Self { words: self.words[rows].to_vec(), nulls, pools: self.pools.clone() }
    }

    /// Its first value, `len` times.
    #[must_use]
    pub fn repeated(&self, len: usize) -> Self {
        let nulls = self.is_null(0).then(|| vec![true; len]);
        Self { words: vec![self.words[0]; len], nulls, pools: self.pools.clone() }
    }

    pub fn truncate(&mut self, len: usize) {
        self.words.truncate(len);
        self.nulls.iter_mut().for_each(|nulls| nulls.truncate(len));
    }

    /// It takes on only the pools that the added rows use.
    pub fn append(&mut self, other: &Self) {
        let len = self.len();
        match (&mut self.nulls, &other.nulls) {
            (ours, Some(theirs)) => ours.get_or_insert_with(|| vec![false; len]).extend_from_slice(theirs),
            (Some(ours), None) => ours.resize(len + other.len(), false),
            (None, None) => {}
        }
        let Some(theirs) = &other.pools else { return self.words.extend_from_slice(&other.words) };
        let ours = Arc::make_mut(self.pools.get_or_insert_default());
        let (mut their_place, mut our_place) = (-1, 0);
        self.words.extend(other.words.iter().enumerate().map(|(row, &word)| {
            if word >> 32 != their_place && !other.is_null(row) {
                their_place = word >> 32;
                our_place = ours.place_of(&theirs.list[their_place as usize]) as i64;
            }
            our_place << 32 | i64::from(word as u32)
        }));
    }

    /// The values must fit the form, and be in its dictionary if it has one.
    pub fn from_values(values: Vec<Value>, form: &Form) -> Self {
        let nulls = values.iter().any(Value::is_null).then(|| values.iter().map(Value::is_null).collect());
        let words = |word: &dyn Fn(&Value) -> i64| -> Vec<i64> {
            values.iter().map(|value| if value.is_null() { 0 } else { word(value) }).collect()
        };
        let decimal = |value: &Value| value.as_decimal().small().expect("the decimal fits its form");
        let words = match form {
            Form::Bool => words(&|value| value.as_bool().into()),
            Form::Int => words(&Value::as_int),
            Form::Float => words(&|value| value.as_float().to_bits() as i64),
            Form::Scaled(_) => words(&|value| decimal(value).0 as i64),
            Form::Mixed(scale) => words(&|value| {
                let (mantissa, shown) = decimal(value);
                (mantissa as i64 * power_of_ten(scale - shown).unwrap_or(0)) << SCALE_BITS | i64::from(shown)
            }),
            Form::Codes(dictionary) => {
                let codes: HashMap<_, _> = dictionary.iter().zip(0..).collect();
                words(&|value| codes[value.as_str().as_bytes()])
            }
            Form::Text => {
                let texts = values.iter().map(|value| if value.is_null() { "" } else { value.as_str() });
                return Self::from_texts(texts.map(str::as_bytes), nulls);
            }
            Form::Any => {
                return Self::new((0..values.len() as i64).collect(), nulls)
                    .in_pool(Pool::Values(values.into()));
            }
        };
        Self::new(words, nulls)
    }

    pub fn from_texts<'a>(texts: impl Iterator<Item = &'a [u8]>, nulls: Option<Vec<bool>>) -> Self {
        let (mut pools, mut strings) = (Pools::default(), Strings::default());
        let place = |text| {
            if strings.text().len() > POOL_BYTES {
                pools.list.push(Pool::Text(Arc::new(std::mem::take(&mut strings))));
            }
            strings.push(text);
            (pools.list.len() << 32 | (strings.len() - 1)) as i64
        };
        let words = texts.map(place).collect();
        pools.list.push(Pool::Text(Arc::new(strings)));
        Self { words, nulls, pools: Some(Arc::new(pools)) }
    }

    /// Puts values of a type into the best form for them.
    pub fn of_values(values: Vec<Value>, ty: Type) -> (Self, Shape) {
        let present = || values.iter().filter(|value| !value.is_null());
        let form = match ty.repr() {
            Repr::Decimal => {
                let shape = |value: &Value| match value.as_decimal().small() {
                    Some((mantissa, scale)) if let Ok(word) = i64::try_from(mantissa) => {
                        Shape::new(Form::Scaled(scale), Bounds::new(word, word), false)
                    }
                    _ => Shape::of_type(ty),
                };
                present().fold(Shape::null(ty), |all, value| all.union(&shape(value))).form
            }
            Repr::Text if present().map(|value| value.as_str().len()).sum::<usize>() < POOL_BYTES => {
                let (mut seen, mut dictionary) = (foldhash::HashSet::default(), Strings::default());
                let distinct = present().map(Value::as_str).filter(|text| seen.insert(*text));
                distinct.for_each(|text| dictionary.push(text.as_bytes()));
                Form::Codes(Arc::new(dictionary))
            }
            _ => Shape::of_type(ty).form,
        };
        let vector = Self::from_values(values, &form);
        let shape = vector.shape(form);
        (vector, shape)
    }

    /// The same values in a form that fits them all.
    #[must_use]
    pub fn recast(self, from: &Form, to: &Form) -> Self {
        match (from, to) {
            _ if from == to => self,
            (Form::Codes(dictionary), Form::Text) => self.in_pool(Pool::Text(dictionary.clone())),
            _ => Self::from_values((0..self.len()).map(|row| self.value(from, row)).collect(), to),
        }
    }
}

/// The rows that are NULL in any of the vectors.
pub fn any_null<'a>(vectors: impl IntoIterator<Item = &'a Vector>) -> Option<Vec<bool>> {
    let mut all = vectors.into_iter().filter_map(|vector| vector.nulls.as_ref());
    let mut nulls = all.next()?.clone();
    all.for_each(|other| simd::update(&mut nulls, other, |a, b| a | b));
    Some(nulls)
}

/// A word that orders as SQL orders the float with these bits, and is the same for equal floats.
#[inline(always)]
pub fn float_rank(bits: i64) -> i64 {
    let float = f64::from_bits(bits as u64);
    let bits = if float.is_nan() { 0x7FF8 << 48 } else { (float + 0.0).to_bits() as i64 };
    flip_negative(bits)
}

/// Turns a float's bits into a word in the same order, and back.
#[inline(always)]
pub fn flip_negative(bits: i64) -> i64 {
    bits ^ ((bits >> 63) & i64::MAX)
}

/// The first eight bytes, padded with zeros, as a number that orders as they do.
#[inline(always)]
pub fn leading_bytes(text: &[u8]) -> u64 {
    match text.first_chunk() {
        Some(bytes) => u64::from_be_bytes(*bytes),
        None => text.iter().rev().fold(0, |word, &byte| word >> 8 | u64::from(byte) << 56),
    }
}
