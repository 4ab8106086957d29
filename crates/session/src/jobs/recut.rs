//! SPLIT and MERGE: the bounds that take the place of a partition's, or of several.

use twill_catalog::{Division, LOWER_HALF, Method, PartBound, Placement, Point};
use twill_syntax::ast::{Expr, Name};
use twill_types::{Error, Result, ShardId, Type, error, quote_identifier};

use super::group::{Group, NewPart, Sample};
use crate::session::State;

/// Fewer samples than this say less about a range of hashes than its width does.
const FEWEST_SAMPLES: usize = 32;

/// Why a partition cannot be cut or joined as asked, and what to do.
type Refusal = (&'static str, &'static str);

fn refused(group: &Group, action: &str, part: &Name, (detail, hint): Refusal) -> Error {
    let table = &group.model().0.name;
    error!(INVALID_OBJECT_DEFINITION, "cannot {action} partition \"{part}\" of table \"{table}\"")
        .detail(detail)
        .hint(hint.replace("{table}", &quote_identifier(table)))
        .table(table)
}

pub(super) fn hash_of(point: &[u8]) -> u64 {
    u64::from_be_bytes(point.try_into().expect("a hash has 8 bytes"))
}

/// Where to start each piece but the first, so that a range of hashes falls into equal ones. The sorted
/// `hashes` are of its rows. A cut goes through one value of a `KEY`'s first column only if that has
/// over `most_share` of them, since joins on that column alone then no longer stay in a partition.
pub(super) fn hash_cuts(
    (first, last): (u64, u64),
    hashes: &[u64],
    pieces: usize,
    most_share: f64,
) -> Vec<u64> {
    let cut = |piece: usize| {
        let by_width = first + ((u128::from(last - first) + 1) * piece as u128 / pieces as u128) as u64;
        let Some(&hash) =
            hashes.get(hashes.len() * piece / pieces).filter(|_| hashes.len() >= FEWEST_SAMPLES)
        else {
            return if by_width & !LOWER_HALF > first { by_width & !LOWER_HALF } else { by_width };
        };
        let alike = &hashes[hashes.partition_point(|own| *own < hash & !LOWER_HALF)
            ..hashes.partition_point(|own| *own <= hash | LOWER_HALF)];
        let is_heavy =
            alike.len() as f64 > most_share * hashes.len() as f64 && alike[0] != alike[alike.len() - 1];
        match hash & !LOWER_HALF {
            _ if is_heavy => hash,
            start if start > hashes[0] => start,
            _ => (hash | LOWER_HALF)
                .checked_add(1)
                .filter(|after| *after <= last)
                .unwrap_or(hash & !LOWER_HALF),
        }
    };
    let mut cuts: Vec<_> = (1..pieces).map(cut).filter(|cut| *cut > first && *cut <= last).collect();
    cuts.sort_unstable();
    cuts.dedup();
    cuts
}

pub(super) fn hash_pieces((first, last): (u64, u64), cuts: &[u64]) -> Vec<PartBound> {
    let lasts = cuts.iter().map(|cut| cut - 1).chain([last]);
    [first].iter().chain(cuts).zip(lasts).map(|(&first, last)| PartBound::Hashes { first, last }).collect()
}

impl Group {
    pub(super) fn next_name(&self, taken: &[NewPart]) -> String {
        let used: foldhash::HashSet<_> =
            self.names().chain(taken.iter().filter_map(|part| part.name.as_deref())).collect();
        (0..)
            .map(|number| format!("p{number}"))
            .find(|name| !used.contains(name.as_str()))
            .expect("some number is free")
    }

    /// The shard with the fewest of its partitions, and on a tie another than `beside`.
    fn emptiest_shard(&self, shards: usize, beside: ShardId) -> ShardId {
        let mut counts = vec![0; shards];
        self.root().shards().into_iter().for_each(|shard| counts[shard] += 1);
        (0..shards).min_by_key(|shard| (counts[*shard], (shards + shard - beside - 1) % shards)).unwrap_or(0)
    }

    pub(super) fn merge(&mut self, names: &[Name], to: &Name) -> Result<()> {
        let mut paths = names.iter().map(|name| self.find(name)).collect::<Result<Vec<_>>>()?;
        let refuse = |refusal| refused(self, "merge", &names[0], refusal);
        let (above, shards) = (paths[0][..paths[0].len() - 1].to_vec(), self.root().at(&paths[0]).shards());
        paths.sort();
        paths.dedup();
        if paths.len() < 2 || paths.iter().any(|path| path[..path.len() - 1] != above) {
            return Err(refuse((
                "A merge takes two or more partitions, or subpartitions of one partition.",
                "SHOW TOPOLOGY FROM {table} lists them.",
            )));
        }
        let (division, places) =
            (self.division(&above), paths.iter().map(|path| path[path.len() - 1]).collect::<Vec<_>>());
        let below = |place: &usize| {
            let division = division.parts[*place].placement.division()?;
            let bounds = division
                .parts
                .iter()
                .map(|part| (&part.bound, matches!(part.placement, Placement::Single(_))));
            Some((division.method, &division.keys, bounds.collect::<Vec<_>>()))
        };
        if places.iter().any(|place| below(place) != below(&places[0])) {
            return Err(refuse((
                "The partitions have different subpartitions.",
                "Split or merge those first, until they are alike.",
            )));
        }
        let bound = joined(division, &places).map_err(refuse)?;
        let shard = if let [only] = shards[..] { Some(only) } else { None };
        self.replace(&above, &places, &[NewPart { name: Some(to.text.clone()), bound, shard }])
    }
}

fn joined(division: &Division, places: &[usize]) -> Result<PartBound, Refusal> {
    let apart = (
        "Their keys do not join up into one partition's.",
        "Merge neighbours, as SHOW TOPOLOGY FROM {table} lists them.",
    );
    let bounds: Vec<_> = places.iter().map(|place| &division.parts[*place].bound).collect();
    if bounds.contains(&&PartBound::Default) {
        return if division.steps.is_some() {
            Err(("That partition only holds rows until they have their own.", "Merge ranges."))
        } else {
            Ok(PartBound::Default)
        };
    }
    bounds[1..].iter().try_fold(bounds[0].clone(), |all, next| match (all, next) {
        (PartBound::Hashes { first, last }, PartBound::Hashes { first: next, last: end })
            if last + 1 == *next =>
        {
            Ok(PartBound::Hashes { first, last: *end })
        }
        (PartBound::Range { low, high }, PartBound::Range { low: next, high: end }) if high == *next => {
            Ok(PartBound::Range { low, high: end.clone() })
        }
        (PartBound::List(points), PartBound::List(more)) => Ok(PartBound::List([&points[..], more].concat())),
        (
            PartBound::Remainder { modulus, remainder },
            PartBound::Remainder { modulus: own, remainder: other },
        ) if modulus == *own && 2 * (other - remainder) == modulus && bounds.len() == 2 => {
            Ok(PartBound::Remainder { modulus: modulus / 2, remainder })
        }
        _ => Err(apart),
    })
}

impl State {
    /// The first piece stays where it is, and so does the rest of a range of hashes that a key is taken from.
    pub(super) fn split(
        &self,
        group: &mut Group,
        name: &Name,
        at: &[Expr],
        into: Option<&(Name, Name)>,
    ) -> Result<()> {
        let path = group.find(name)?;
        let (place, above) = path.split_last().expect("the root is no part");
        let (division, (table, keys)) = (group.division(above), group.model());
        let types: Vec<Type> = division.keys.iter().map(|key| table.key_type(&keys[*key])).collect();
        let samples = if at.is_empty() { self.sample(group, above, &path)? } else { Vec::new() };
        let pieces = self.pieces(division, &types, &division.parts[*place].bound, at, &samples)?;
        let pieces = pieces.map_err(|refusal| refused(group, "split", name, refusal))?;
        let shards = group.root().at(&path).shards();
        let elsewhere = if let [own] = shards[..] {
            Some(group.emptiest_shard(self.instance.store.shard_count(), own))
        } else {
            None
        };
        let mut added = Vec::new();
        for (number, bound) in pieces.into_iter().enumerate() {
            let name = match (number, into) {
                (0, _) => into.map(|(first, _)| first.text.clone()),
                (1, Some((_, second))) => Some(second.text.clone()),
                _ => Some(group.next_name(&added)),
            };
            added.push(NewPart { name, bound, shard: elsewhere.filter(|_| number == 1) });
        }
        group.replace(above, &[*place], &added)
    }

    /// The second piece is the one that a user would want elsewhere.
    fn pieces(
        &self,
        division: &Division,
        types: &[Type],
        bound: &PartBound,
        at: &[Expr],
        samples: &[Sample],
    ) -> Result<Result<Vec<PartBound>, Refusal>> {
        const NOT_ITS_KEY: Refusal = (
            "The value is not inside that partition.",
            "SHOW TOPOLOGY FROM {table} gives the bounds, and EXPLAIN a key's partition.",
        );
        const ONE_KEY: Refusal = (
            "It has only one key left.",
            "Partition {table} by more columns, such as KEY (a, b), to cut through one value of the first.",
        );
        let listed = || {
            at.chunks(types.len())
                .map(|values| self.point_of(division, types, values))
                .collect::<Result<Vec<_>>>()
        };
        Ok(match (bound, at) {
            (&PartBound::Hashes { first, last }, []) => {
                let hashes: Vec<_> = samples.iter().map(|sample| hash_of(&sample.point)).collect();
                let mut cuts = hash_cuts((first, last), &hashes, 2, 0.75);
                if cuts.is_empty() {
                    cuts = hash_cuts((first, last), &[], 2, 1.0);
                }
                let is_one_value = first | LOWER_HALF >= last && types.len() == 1;
                if cuts.is_empty() || is_one_value {
                    Err(ONE_KEY)
                } else {
                    Ok(hash_pieces((first, last), &cuts))
                }
            }
            (&PartBound::Hashes { first, last }, _) => {
                let is_first_column = division.method == Method::Key && at.len() == 1;
                let hash = hash_of(
                    &self.point_of(division, if is_first_column { &types[..1] } else { types }, at)?.key,
                );
                let spread = if is_first_column { LOWER_HALF } else { 0 };
                let (low, high) = ((hash & !spread).max(first), (hash | spread).min(last));
                let before = (low > first).then(|| PartBound::Hashes { first, last: low - 1 });
                let after = (high < last).then(|| PartBound::Hashes { first: high + 1, last });
                let mut pieces: Vec<_> = before.into_iter().chain(after).collect();
                match pieces.len() {
                    _ if low > high => Err(NOT_ITS_KEY),
                    0 => Err((
                        "That key has the partition to itself already.",
                        "Leave AT out, to cut through it by the other columns of a KEY.",
                    )),
                    _ => {
                        pieces.insert(1, PartBound::Hashes { first: low, last: high });
                        Ok(pieces)
                    }
                }
            }
            (&PartBound::Remainder { modulus, remainder }, []) if modulus < 1 << 30 => {
                Ok([remainder, remainder + modulus]
                    .map(|remainder| PartBound::Remainder { modulus: 2 * modulus, remainder })
                    .into())
            }
            (PartBound::Remainder { .. }, _) => Err(("A remainder can only be halved.", "Leave AT out.")),
            (PartBound::Range { low, high }, _) => {
                let later = &samples[samples
                    .partition_point(|sample| sample.point == samples[0].point)
                    .max(samples.len() / 2)..];
                let cut = match later.iter().find(|sample| sample.values.iter().all(|value| !value.is_null()))
                {
                    _ if !at.is_empty() => self.point_of(division, types, at)?,
                    Some(median) => self.point_of_values(division, types, &median.values),
                    None => {
                        return Ok(Err((
                            "It has too few rows to find its middle by.",
                            "Say where with AT (value).",
                        )));
                    }
                };
                let ranges = [(low, &cut), (&cut, high)]
                    .map(|(low, high)| PartBound::Range { low: low.clone(), high: high.clone() });
                if low.key < cut.key && cut.key < high.key { Ok(ranges.into()) } else { Err(NOT_ITS_KEY) }
            }
            (PartBound::List(points), _) => {
                let taken =
                    if at.is_empty() { points[points.len().div_ceil(2)..].to_vec() } else { listed()? };
                let (own, kept): (Vec<Point>, Vec<Point>) =
                    points.iter().cloned().partition(|point| taken.contains(point));
                match () {
                    () if taken.iter().any(|point| !own.contains(point)) => Err(NOT_ITS_KEY),
                    () if own.is_empty() || kept.is_empty() => Err((
                        "One of the two would have no values.",
                        "Name some of its values with AT, but not all.",
                    )),
                    () => Ok(vec![PartBound::List(kept), PartBound::List(own)]),
                }
            }
            (PartBound::Default, [_, ..]) if division.method == Method::List => {
                Ok(vec![PartBound::Default, PartBound::List(listed()?)])
            }
            (PartBound::Default, [_, ..]) if division.steps.is_none() => {
                let high = self.point_of(division, types, at)?;
                let ends = division.parts.iter().filter_map(|part| {
                    if let PartBound::Range { high, .. } = &part.bound { Some(high) } else { None }
                });
                let lowest = Point { key: Vec::new(), text: vec!["MINVALUE"; types.len()].join(", ") };
                let low = ends.take_while(|end| end.key <= high.key).last().cloned().unwrap_or(lowest);
                if low.key < high.key {
                    Ok(vec![PartBound::Default, PartBound::Range { low, high }])
                } else {
                    Err(NOT_ITS_KEY)
                }
            }
            (PartBound::Default, _) => Err((
                "It has no bounds to halve.",
                "Use AT with the values of a new list, or the end of a new range.",
            )),
        })
    }
}
