//! Names the table columns of a join that could not run in the shards, for `sys.advice`.

use twill_catalog::ObjectId;
use twill_plan::{ColumnId, Join, Op, Scan, ScatteredJoin};

use crate::rewrite::EqualColumns;

pub(super) fn links(join: &Join) -> Vec<ScatteredJoin> {
    let [left, right] = [&join.left, &join.right].map(|side| {
        let mut scans = Vec::new();
        side.walk(&mut |plan| scans.extend(if let Op::Scan(scan) = &plan.op { Some(&**scan) } else { None }));
        scans
    });
    let mut pairs = join.equal_pairs();
    for scan in &right {
        pairs.extend(scan.filter.iter().filter_map(EqualColumns::pair));
        for (values, position) in scan.access.equal.iter().zip(scan.index().positions()) {
            let own = scan.columns.iter().find(|(_, own)| *own == position).map(|(id, _)| *id);
            pairs.extend(values[0].as_column().zip(own).map(<[ColumnId; 2]>::from));
        }
    }
    let link = |[a, b]: [ColumnId; 2]| Some(ScatteredJoin([source(&left, a)?, source(&right, b)?]));
    pairs.into_iter().filter_map(|[a, b]| link([a, b]).or_else(|| link([b, a]))).collect()
}

fn source(scans: &[&Scan], column: ColumnId) -> Option<(ObjectId, usize)> {
    scans.iter().find_map(|scan| Some((scan.table.id, scan.columns.iter().find(|(id, _)| *id == column)?.1)))
}
