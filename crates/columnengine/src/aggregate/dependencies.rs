//! Finds the grouping keys that the others determine, which need be neither hashed nor compared.

use foldhash::HashMap;
use twill_plan::{ColumnId, ColumnSet, JoinKind, JoinMethod, Op, Plan};

#[derive(Default)]
pub struct Dependencies {
    /// Rows that agree on the first columns agree on the second. Padding by an outer join keeps that
    /// true, since it makes all of them NULL together.
    rules: Vec<(Vec<ColumnId>, Vec<ColumnId>)>,
    /// Where a column stands in its table's primary key.
    key_places: HashMap<ColumnId, usize>,
}

impl Dependencies {
    pub fn of(plan: &Plan) -> Self {
        let mut dependencies = Self::default();
        dependencies.collect(plan);
        dependencies
    }

    fn collect(&mut self, plan: &Plan) {
        match &plan.op {
            Op::Scan(scan) => {
                let id = |position| scan.columns.iter().find(|(_, own)| *own == position).map(|(id, _)| *id);
                let key: Vec<_> =
                    scan.table.primary_key().into_iter().flat_map(|key| key.positions()).map(id).collect();
                self.key_places
                    .extend(key.iter().enumerate().filter_map(|(place, id)| Some(((*id)?, place))));
                if let Some(key) = key.into_iter().collect::<Option<Vec<_>>>().filter(|key| !key.is_empty()) {
                    self.rules.push((key, scan.columns.iter().map(|(id, _)| *id).collect()));
                }
            }
            Op::Join(join) => {
                if let (JoinKind::Inner, JoinMethod::Hash { left_keys, right_keys, .. }) =
                    (join.kind, &join.method)
                {
                    left_keys.iter().zip(right_keys).for_each(|(&left, &right)| self.equate(left, right));
                }
            }
            Op::Project { exprs, .. } => {
                exprs
                    .iter()
                    .filter_map(|(id, expr)| Some((*id, expr.as_column()?)))
                    .for_each(|(a, b)| self.equate(a, b));
            }
            Op::Filter { .. } | Op::Aggregate { .. } | Op::Sort { .. } => {}
            _ => return,
        }
        plan.inputs().into_iter().for_each(|input| self.collect(input));
    }

    fn equate(&mut self, a: ColumnId, b: ColumnId) {
        self.rules.extend([(vec![a], vec![b]), (vec![b], vec![a])]);
    }

    fn determines(&self, mut known: ColumnSet, column: ColumnId) -> bool {
        loop {
            let before = known.len();
            for (from, to) in &self.rules {
                if from.iter().all(|id| known.contains(id)) {
                    known.extend(to);
                }
            }
            if known.contains(&column) || known.len() == before {
                return known.contains(&column);
            }
        }
    }

    /// Enough of the keys to tell groups apart, in the order in which rows are likely to be sorted by
    /// them. Earlier keys are dropped first.
    pub fn identifying(&self, keys: &[ColumnId]) -> Vec<ColumnId> {
        let mut kept = keys.to_vec();
        for &key in keys {
            let others = || kept.iter().copied().filter(move |&other| other != key);
            if self.determines(others().collect(), key) {
                kept = others().collect();
            }
        }
        kept.sort_by_key(|id| self.key_places.get(id).copied().unwrap_or(usize::MAX));
        kept
    }
}
