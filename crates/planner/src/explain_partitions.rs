//! What EXPLAIN says of the partitions and shards that a plan reads.

use std::collections::BTreeSet;

use twill_catalog::Placement;
use twill_functions::Context;
use twill_plan::{Frame, KeyLimit, Partitions, Scan};
use twill_types::{ShardId, shard_of};

use crate::ExplainOptions;
use crate::columns::is_fixed;
use crate::explain::abridged;

fn hangs_on_rows(limit: &KeyLimit) -> bool {
    !limit.exprs().all(is_fixed)
}

/// Those that it may read, whatever the rows of an outer loop are.
fn partitions(scan: &Scan, options: ExplainOptions) -> Partitions {
    let mut scan = scan.clone();
    scan.access
        .limits
        .iter_mut()
        .filter(|limit| hangs_on_rows(limit))
        .for_each(|limit| *limit = KeyLimit::default());
    let mut frame = Frame { columns: Vec::new(), params: options.params.to_vec() };
    scan.partitions(
        &scan.allowed(&mut frame, &Context::without_host(options.environment)),
        None,
        &mut Vec::new(),
    )
}

pub(crate) fn shards<'a>(scans: impl IntoIterator<Item = &'a Scan>, options: ExplainOptions) -> String {
    let shards: BTreeSet<ShardId> =
        scans.into_iter().flat_map(|scan| partitions(scan, options)).map(shard_of).collect();
    abridged(shards.iter().map(ShardId::to_string))
}

pub(crate) fn of_scan(scan: &Scan, options: ExplainOptions) -> Vec<(&'static str, String)> {
    let root = &scan.partitioning().root;
    let described = match root {
        Placement::Broadcast(_) => return vec![("Partitions", "broadcast".to_owned())],
        Placement::Single(_) => String::new(),
        Placement::Divided(_) => {
            let (all, read) = (root.leaves(), BTreeSet::from_iter(partitions(scan, options)));
            let names = all
                .iter()
                .filter(|(_, partition)| read.contains(partition))
                .map(|(part, _)| part.name.clone());
            let described = match read.len() {
                0 => format!("none of {}", all.len()),
                count if count == all.len() => format!("all {count}"),
                count => format!("{} ({count} of {})", abridged(names), all.len()),
            };
            described
                + if scan.access.limits.iter().any(hangs_on_rows) {
                    ", pruned for each outer row"
                } else {
                    ""
                }
        }
    };
    vec![
        ("Partitions", described),
        ("Shards", if options.shards > 1 { shards([scan], options) } else { String::new() }),
    ]
}
