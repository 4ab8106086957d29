//! Builds arrays, and reads and changes them by subscript.

use twill_types::{Dimension, List, Result, Value, bail};

/// Puts arrays of one shape side by side, in a new first dimension.
pub fn stack(arrays: &[Value]) -> Result<Value> {
    fn shape(array: &Value) -> &[Dimension] {
        if let Value::List(list) = array { &list.dimensions } else { &[] }
    }
    let inner = arrays.first().map_or(&[][..], shape);
    if arrays.iter().any(|array| shape(array) != inner) {
        bail!(
            ARRAY_SUBSCRIPT_ERROR,
            "multidimensional arrays must have array expressions with matching dimensions"
        );
    }
    let dimensions = [&[Dimension { length: arrays.len(), lower: 1 }], inner].concat();
    Dimension::count(&dimensions)?;
    let lists = arrays.iter().filter(|array| !array.is_null());
    Ok(Value::shaped(lists.flat_map(|array| array.as_list().items.iter().cloned()).collect(), dimensions))
}

pub fn place(dimensions: &[Dimension], subscripts: &[Value]) -> Option<usize> {
    let step = |place: usize, (own, subscript): (&Dimension, &Value)| {
        let offset = usize::try_from(subscript.as_int() - i64::from(own.lower)).ok()?;
        (offset < own.length).then_some(place * own.length + offset)
    };
    dimensions.iter().zip(subscripts).try_fold(0, step).filter(|_| dimensions.len() == subscripts.len())
}

/// The places of the elements inside the bounds, and the shape that they make.
fn region(dimensions: &[Dimension], bounds: &[Value]) -> (Vec<usize>, Vec<Dimension>) {
    let (mut places, mut shape) = (vec![0], Vec::new());
    for (depth, own) in dimensions.iter().enumerate() {
        let (lower, bound) = (i64::from(own.lower), |side| bounds.get(2 * depth + side).map(Value::as_int));
        let first = bound(0).map_or(lower, |bound| bound.max(lower));
        let last = bound(1).map_or(own.upper(), |bound| bound.min(own.upper()));
        let inside = |place: usize| (first..=last).map(move |at| place * own.length + (at - lower) as usize);
        places = places.into_iter().flat_map(inside).collect();
        shape.push(Dimension { length: (last - first + 1).max(0) as usize, lower: 1 });
    }
    (places, shape)
}

/// Takes a lower and an upper bound for each of the leading dimensions.
pub fn slice(array: &List, bounds: &[Value]) -> Value {
    if bounds.len() > 2 * array.dimensions.len() {
        return Value::array(Vec::new());
    }
    let (places, shape) = region(&array.dimensions, bounds);
    Value::shaped(places.into_iter().map(|place| array.items[place].clone()).collect(), shape)
}

/// Sets one element. An array of one dimension grows to reach it.
pub fn assign(array: &Value, item: &Value, subscripts: &[Value]) -> Result<Value> {
    if subscripts.iter().any(Value::is_null) {
        bail!(NULL_NOT_ALLOWED, "array subscript in assignment must not be null");
    }
    let List { mut items, mut dimensions } =
        if array.is_null() { List::default() } else { array.as_list().clone() };
    if items.is_empty() {
        dimensions = subscripts.iter().map(|at| Dimension { length: 1, lower: at.as_int() as i32 }).collect();
        items.resize(Dimension::count(&dimensions)?, Value::Null);
    } else if dimensions.len() != subscripts.len() {
        bail!(ARRAY_SUBSCRIPT_ERROR, "wrong number of array subscripts");
    } else if let ([own], [at]) = (&mut dimensions[..], subscripts) {
        let (old, lower) = (own.lower, own.lower.min(at.as_int() as i32));
        *own = Dimension { length: (own.upper().max(at.as_int()) - i64::from(lower) + 1) as usize, lower };
        let count = Dimension::count(&dimensions)?;
        items.splice(..0, vec![Value::Null; old.abs_diff(lower) as usize]);
        items.resize(count, Value::Null);
    }
    let Some(place) = place(&dimensions, subscripts) else {
        bail!(ARRAY_SUBSCRIPT_ERROR, "array subscript out of range");
    };
    items[place] = item.clone();
    Ok(Value::shaped(items, dimensions))
}
