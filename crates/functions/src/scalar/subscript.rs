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

/// What stands for a slice's lower and upper bound where they are left out.
pub const OPEN_BOUNDS: [i64; 2] = [i64::MIN, i64::MAX];

/// Readies an array to hold a region, which is a lower and an upper bound for each leading dimension.
/// An empty array takes that shape, and one of one dimension grows.
fn reaching(array: &Value, bounds: &[Value]) -> Result<List> {
    if bounds.iter().any(Value::is_null) {
        bail!(NULL_NOT_ALLOWED, "array subscript in assignment must not be null");
    }
    let List { mut items, mut dimensions } =
        if array.is_null() { List::default() } else { array.as_list().clone() };
    let mut wanted = Vec::new();
    for (depth, [low, high]) in bounds.as_chunks().0.iter().enumerate() {
        let bound = |given: &Value, own: Option<i64>| match (given.as_int(), own) {
            (given, _) if !OPEN_BOUNDS.contains(&given) => Ok(given),
            (_, Some(own)) => Ok(own),
            _ => bail!(ARRAY_SUBSCRIPT_ERROR, "array slice subscript must provide both boundaries"),
        };
        let own = dimensions.get(depth);
        let (low, high) =
            (bound(low, own.map(|own| own.lower.into()))?, bound(high, own.map(|own| own.upper()))?);
        if low > high {
            bail!(ARRAY_SUBSCRIPT_ERROR, "upper bound cannot be less than lower bound");
        }
        wanted.push(Dimension { length: (high - low + 1) as usize, lower: low as i32 });
    }
    if items.is_empty() {
        return Ok(List { items: vec![Value::Null; Dimension::count(&wanted)?], dimensions: wanted });
    }
    if wanted.len() > dimensions.len() {
        bail!(ARRAY_SUBSCRIPT_ERROR, "wrong number of array subscripts");
    }
    if let ([own], [wanted]) = (&mut dimensions[..], &wanted[..]) {
        let (old, lower) = (own.lower, own.lower.min(wanted.lower));
        *own = Dimension { length: (own.upper().max(wanted.upper()) - i64::from(lower) + 1) as usize, lower };
        let count = Dimension::count(&dimensions)?;
        items.splice(..0, vec![Value::Null; old.abs_diff(lower) as usize]);
        items.resize(count, Value::Null);
    }
    if dimensions
        .iter()
        .zip(wanted)
        .any(|(own, wanted)| wanted.lower < own.lower || wanted.upper() > own.upper())
    {
        bail!(ARRAY_SUBSCRIPT_ERROR, "array subscript out of range");
    }
    Ok(List { items, dimensions })
}

/// Fills a slice from the leading elements of `source`. A NULL source changes no element.
pub fn assign_slice(array: &Value, source: &Value, bounds: &[Value]) -> Result<Value> {
    if source.is_null() && !bounds.iter().any(Value::is_null) {
        return Ok(if array.is_null() { Value::array(Vec::new()) } else { array.clone() });
    }
    let List { mut items, dimensions } = reaching(array, bounds)?;
    let (places, source) = (region(&dimensions, bounds).0, &source.as_list().items);
    if source.len() < places.len() {
        bail!(ARRAY_SUBSCRIPT_ERROR, "source array too small");
    }
    places.into_iter().zip(source).for_each(|(place, item)| items[place] = item.clone());
    Ok(Value::shaped(items, dimensions))
}

pub fn assign(array: &Value, item: &Value, subscripts: &[Value]) -> Result<Value> {
    let bounds: Vec<_> = subscripts.iter().flat_map(|at| [at.clone(), at.clone()]).collect();
    let List { mut items, dimensions } = reaching(array, &bounds)?;
    let Some(place) = place(&dimensions, subscripts) else {
        bail!(ARRAY_SUBSCRIPT_ERROR, "wrong number of array subscripts");
    };
    items[place] = item.clone();
    Ok(Value::shaped(items, dimensions))
}
