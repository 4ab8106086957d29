//! Pruning must keep the partition of every row that the conditions allow.

use fastrand::Rng;

use super::*;
use twill_types::Value;
use twill_types::key::AFTER_ALL;

fn value(random: &mut Rng) -> Value {
    if random.u8(..8) == 0 { Value::Null } else { Value::Int(random.i64(-6..6)) }
}

fn division(random: &mut Rng, keys: Vec<usize>) -> Division {
    let range = Method::Range { nulls_first: random.bool() };
    let method = [Method::Hash, Method::Key, Method::Modulus, range, Method::List][random.usize(..5)];
    let mut division = Division::new(method, keys, Vec::new());
    let mut points: Vec<_> = (0..8)
        .map(|_| {
            let (mut key, length) = (Vec::new(), division.keys.len());
            let given = if method == range { random.usize(..=length) } else { length };
            let values: Vec<_> =
                (0..given).map(|_| value(random)).filter(|v| method != range || !v.is_null()).collect();
            division.point(&values, &mut key);
            key.extend((values.len() < length && random.bool()).then_some(AFTER_ALL));
            Point { key, text: String::new() }
        })
        .collect();
    points.sort_by(|a, b| a.key.cmp(&b.key));
    points.dedup();
    let mut bounds: Vec<_> = match method {
        Method::Hash | Method::Key => {
            let mut firsts = vec![0];
            firsts.extend(points.iter().map(|point| u64::from_be_bytes(point.key[..].try_into().unwrap())));
            let lasts = firsts[1..].iter().map(|next| next - 1).chain([u64::MAX]);
            firsts.iter().zip(lasts).map(|(&first, last)| PartBound::Hashes { first, last }).collect()
        }
        Method::Modulus => [(2, 0), (4, 1), (4, 3)]
            .map(|(modulus, remainder)| PartBound::Remainder { modulus, remainder })
            .into(),
        Method::List => points.chunks(2).map(|points| PartBound::List(points.to_vec())).collect(),
        Method::Range { .. } => {
            let ranges = points.windows(2).filter(|_| random.u8(..4) > 0);
            ranges.map(|pair| PartBound::Range { low: pair[0].clone(), high: pair[1].clone() }).collect()
        }
    };
    bounds.extend((!division.is_hashed() && random.bool()).then_some(PartBound::Default));
    let part = |bound| Part { name: String::new(), bound, placement: Placement::blank(0) };
    division.parts = bounds.into_iter().map(part).collect();
    division
}

fn allowing(random: &mut Rng, own: &Value) -> Allowed {
    let mut bound = |direction: i64| {
        let distance = random.i64(0..3);
        let is_present = !own.is_null() && random.bool();
        is_present.then(|| (Value::Int(own.as_int() + direction * distance), distance == 0 || random.bool()))
    };
    let (low, high) = (bound(-1), bound(1));
    let values = (0..random.usize(..3)).map(|_| value(random)).chain([own.clone()]).collect();
    Allowed { values: random.bool().then_some(values), low, high }
}

#[test]
fn pruning_keeps_the_partition_that_routing_gives() {
    let (mut kept, mut all) = (0, 0);
    for seed in 0..300 {
        let random = &mut Rng::with_seed(seed);
        let keys = (0..random.usize(1..=2)).collect();
        let mut top = division(random, keys);
        for part in &mut top.parts {
            if random.u8(..3) == 0 {
                part.placement = Placement::Divided(division(random, vec![2]));
            }
        }
        let mut partitioning =
            Partitioning::new((0..3).map(PartitionKey::Column).collect(), Placement::Divided(top));
        let mut count = 0;
        partitioning.root.for_each_mut(&mut |partition| (*partition, count) = (count, count + 1));
        for _ in 0..50 {
            let (row, mut address) = ([(); 3].map(|()| value(random)), Vec::new());
            let Some(home) = partitioning.route(&row, &mut address) else { continue };
            assert_eq!(partitioning.locate(&address), Some(home), "seed {seed}");
            let (allowed, mut found) = (row.each_ref().map(|own| allowing(random, own)), Vec::new());
            partitioning.prune(&allowed, &mut address, &mut |partition| found.push(partition));
            assert!(found.contains(&home), "seed {seed}: {row:?} under {allowed:?}");
            (kept, all) = (kept + found.len() as u64, all + count);
        }
    }
    assert!(kept * 2 < all, "pruning kept {kept} of {all} partitions");
}

#[test]
fn hashes_never_change() {
    let hash = |method, values: &[Value]| {
        let mut point = Vec::new();
        Division::new(method, Vec::new(), Vec::new()).point(values, &mut point);
        u64::from_be_bytes(point.try_into().unwrap())
    };
    let key = [Value::Int(7), Value::text("seven")];
    assert_eq!(
        [Method::Hash, Method::Key, Method::Modulus].map(|method| hash(method, &key)),
        [11_783_211_589_643_186_541, 5_344_895_951_824_925_037, 9_606_935_483_299_668_189]
    );
    assert_eq!(hash(Method::Key, &key) >> 32, hash(Method::Hash, &key[..1]) >> 32);
}
