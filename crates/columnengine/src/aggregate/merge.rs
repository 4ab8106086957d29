//! Combines the groups that workers found separately, so that each key is left in one place.
//!
//! Sorted lists that do not overlap only need stitching at their ends. The rest is cut into
//! buckets, which merge independently: by range if the keys are dense, and otherwise by hash.

use std::collections::BTreeMap;

use twill_types::Result;

use super::groups::{Grouping, Groups, Index};
use crate::key::mix;
use crate::workers::Workers;

/// About as many groups as a bucket's table can hold in cache.
const BUCKET_GROUPS: usize = 1 << 14;
const MAX_BUCKETS: usize = 256;

/// Lists of different partitions share no key. The result is in the order of those.
pub fn merge(mut lists: Vec<Groups>, grouping: &Grouping, workers: Workers) -> Result<Vec<Groups>> {
    lists.retain(|list| list.len() > 0);
    let mut partitions = BTreeMap::<usize, Vec<Groups>>::new();
    lists.into_iter().for_each(|list| partitions.entry(list.partition).or_default().push(list));
    let groups = partitions.values().filter(|lists| lists.len() > 1).flatten().map(Groups::len).sum();
    let merged = workers
        .map(partitions.into_values().collect(), groups, |lists| merge_all(lists, grouping, workers))?;
    Ok(merged.into_iter().flatten().collect())
}

fn merge_all(lists: Vec<Groups>, grouping: &Grouping, workers: Workers) -> Result<Vec<Groups>> {
    if lists.len() <= 1 {
        return Ok(lists);
    }
    let (mut chain, mut loose) = find_chain(lists);
    let total = |lists: &[Groups]| lists.iter().map(Groups::len).sum::<usize>();
    if total(&loose) > total(&chain) / 2 {
        loose.append(&mut chain);
    }
    stitch(&mut chain)?;
    if !chain.is_empty() {
        loose.iter_mut().try_for_each(|list| fold_into_chain(list, &mut chain))?;
    }
    let groups = total(&loose);
    chain.extend(merge_in_buckets(loose, groups, grouping, workers)?);
    chain.retain(|list| list.len() > 0);
    Ok(chain)
}

/// Picks sorted lists of which each starts no earlier than the one before it ends.
fn find_chain(lists: Vec<Groups>) -> (Vec<Groups>, Vec<Groups>) {
    let (mut sorted, mut loose): (Vec<_>, Vec<_>) = lists.into_iter().partition(|list| list.is_sorted);
    // Taking those that end first leaves out a delta that reaches across many segments.
    sorted.sort_by_key(|list| (list.keys[list.len() - 1], list.keys[0]));
    let mut chain: Vec<Groups> = Vec::new();
    for list in sorted {
        match chain.last() {
            Some(last) if last.keys[last.len() - 1] > list.keys[0] => loose.push(list),
            _ => chain.push(list),
        }
    }
    (chain, loose)
}

fn stitch(chain: &mut Vec<Groups>) -> Result<()> {
    for place in 1..chain.len() {
        if chain[place - 1].keys.last() == chain[place].keys.first() {
            let shared = chain[place - 1].pop();
            chain[place].merge_totals(&[0], shared)?;
        }
    }
    chain.retain(|list| list.len() > 0);
    Ok(())
}

/// Leaves in `list` only the groups that the chain does not have.
fn fold_into_chain(list: &mut Groups, chain: &mut [Groups]) -> Result<()> {
    let (mut found, mut missing) = (vec![(Vec::new(), Vec::new()); chain.len()], Vec::new());
    for (key, group) in list.keys.iter().zip(0..) {
        let link = chain.partition_point(|link| link.keys[0] <= *key).saturating_sub(1);
        match chain[link].keys.binary_search(key) {
            Ok(target) => {
                found[link].0.push(group);
                found[link].1.push(target as u32);
            }
            Err(_) => missing.push(group),
        }
    }
    for (link, (groups, targets)) in chain.iter_mut().zip(found).filter(|(_, (groups, _))| !groups.is_empty())
    {
        link.merge_totals(&targets, list.take(&groups))?;
    }
    *list = list.take(&missing);
    Ok(())
}

fn merge_in_buckets(
    lists: Vec<Groups>,
    groups: usize,
    grouping: &Grouping,
    workers: Workers,
) -> Result<Vec<Groups>> {
    let count = if groups < BUCKET_GROUPS / 2 { 1 } else { groups / BUCKET_GROUPS + workers.pool.threads() };
    let count = count.next_power_of_two().min(MAX_BUCKETS);
    let dense_size = grouping.codec.size.filter(|&size| size <= 16 * groups as u64);
    let window_bits = dense_size.map(|size| size.div_ceil(count as u64).next_power_of_two().ilog2());
    let cut = workers.map(lists, groups, |mut list| {
        if count == 1 {
            return Ok(vec![list]);
        }
        let mut members = vec![Vec::new(); count];
        for (&key, group) in list.keys.iter().zip(0..) {
            let bucket = window_bits.map_or_else(|| mix(key) >> 56, |bits| key as u64 >> bits);
            members[bucket as usize & (count - 1)].push(group);
        }
        Ok(members.iter().map(|groups| list.take(groups)).collect())
    })?;
    let mut buckets: Vec<Vec<Groups>> = (0..count).map(|_| Vec::new()).collect();
    for parts in cut {
        buckets
            .iter_mut()
            .zip(parts)
            .filter(|(_, part)| part.len() > 0)
            .for_each(|(all, part)| all.push(part));
    }
    buckets.retain(|parts| !parts.is_empty());
    workers.map(buckets, groups, |parts| {
        let mut index = match window_bits {
            Some(bits) => Index::Window(vec![0; 1 << bits]),
            None => Index::hashed_for(parts.iter().map(Groups::len).sum()),
        };
        let mut parts = parts.into_iter();
        let mut first = parts.next().expect("a bucket has a part");
        let mut merged = first.take(&[]);
        merged.absorb(&mut index, grouping, first)?;
        parts.try_for_each(|part| merged.absorb(&mut index, grouping, part))?;
        Ok(merged)
    })
}
