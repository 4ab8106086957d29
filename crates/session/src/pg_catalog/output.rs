//! Collects the columns that a query wants of a system relation's rows, and computes no others.

use twill_planner::SystemView;
use twill_types::{Repr, Result, Style, Type, Value, text};

pub(crate) struct Output {
    view: &'static SystemView,
    wanted: Vec<usize>,
    /// What the wanted columns are unless a row says otherwise.
    blank: Vec<Value>,
    pub count: usize,
    pub values: Vec<Value>,
}

/// What a column can be given. Text is parsed if the column's type is not held as text.
pub(crate) trait Cell {
    fn value(self) -> Value;
}

macro_rules! cells {
    ($($ty:ty: |$cell:ident| $value:expr;)*) => {
        $(impl Cell for $ty {
            fn value(self) -> Value {
                let $cell = self;
                $value
            }
        })*
    };
}

cells! {
    Value: |value| value;
    bool: |truth| Value::Bool(truth);
    i32: |number| Value::Int(number.into());
    u32: |number| Value::Int(number.into());
    i64: |number| Value::Int(number);
    u64: |number| Value::Int(number as i64);
    usize: |number| Value::Int(number as i64);
    f64: |number| Value::Float((number as f32).into());
    &str: |text| Value::text(text);
    &String: |text| Value::text(text);
    String: |text| Value::text(text);
}

impl<T: Cell> Cell for Option<T> {
    fn value(self) -> Value {
        self.map_or(Value::Null, T::value)
    }
}

/// An array's literal.
pub(super) fn array<T: ToString>(items: impl IntoIterator<Item = T>) -> String {
    let quoted = |item: T| format!("\"{}\"", item.to_string().replace('\\', "\\\\").replace('"', "\\\""));
    format!("{{{}}}", items.into_iter().map(quoted).collect::<Vec<_>>().join(","))
}

/// An `int2vector`'s or `oidvector`'s literal.
pub(super) fn vector<T: ToString>(items: impl IntoIterator<Item = T>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(" ")
}

pub(super) fn typed(value: Value, ty: Type) -> Result<Value> {
    match &value {
        Value::Text(literal) if ty.repr() != Repr::Text => text::parse(literal, ty, &Style::DEFAULT),
        _ => Ok(value),
    }
}

impl Output {
    pub fn new(view: &'static SystemView, blank: &[Value], wanted: &[usize]) -> Self {
        let blank = wanted.iter().map(|place| blank[*place].clone()).collect();
        Self { view, wanted: wanted.to_vec(), blank, count: 0, values: Vec::new() }
    }

    /// A column's place in each row, if it is wanted.
    pub fn slot(&self, name: &str) -> Option<usize> {
        let name = name.trim_start_matches("r#");
        debug_assert!(
            self.view.columns.iter().any(|(own, _)| *own == name),
            "{} has no {name}",
            self.view.name
        );
        self.wanted.iter().position(|place| self.view.columns[*place].0 == name)
    }

    pub fn start_row(&mut self) {
        self.count += 1;
        self.values.extend_from_slice(&self.blank);
    }

    pub fn set(&mut self, slot: usize, cell: impl Cell) -> Result<()> {
        let place = self.values.len() - self.wanted.len() + slot;
        self.values[place] = typed(cell.value(), self.view.columns[self.wanted[slot]].1)?;
        Ok(())
    }
}

/// Adds a row for each item. A column's expression runs only if the column is wanted.
macro_rules! rows {
    ($out:ident, $item:pat in $items:expr => { $($column:ident: $cell:expr),* $(,)? }) => {{
        let slots = [$($out.slot(stringify!($column))),*];
        for $item in $items {
            let mut slots = slots.into_iter();
            $out.start_row();
            $(if let Some(Some(slot)) = slots.next() {
                $out.set(slot, $cell)?;
            })*
        }
    }};
}

pub(super) use rows;
