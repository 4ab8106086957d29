//! Lets a small `IN` or `EXISTS` subquery look up the rows of a large relation, where a semi join would read them all.

use twill_plan::{ColumnId, Expr, JoinKind, Op, Plan};

use super::Optimizer;
use super::cost::Goal;
use super::join_graph::Flattened;
use crate::rewrite::EqualColumns;

/// So many rows are scanned in the time of one lookup.
const ROWS_FOR_A_LOOKUP: f64 = 50.0;
/// The subquery is planned once more for its estimate, which nesting must not multiply.
const MAX_OPERATORS: usize = 16;

impl Optimizer<'_> {
    /// Turns such semi joins into inner joins with the subquery's distinct keys, which may go in any order.
    pub(super) fn free_semi_joins(&mut self, relations: &mut Flattened, conditions: &mut Vec<Expr>) {
        for place in 0..relations.len() {
            let Some(keys) = self.driving_keys(relations, place) else { continue };
            let (plan, kind, on) = &mut relations[place];
            *plan = Plan::new(Op::Aggregate { input: Box::new(plan.take()), keys, calls: Vec::new() });
            *kind = JoinKind::Inner;
            conditions.append(on);
        }
    }

    fn driving_keys(&mut self, relations: &Flattened, place: usize) -> Option<Vec<ColumnId>> {
        let (subquery, JoinKind::Semi, on) = &relations[place] else { return None };
        let own = subquery.available_columns();
        let sides = |condition| match EqualColumns::pair(condition)? {
            [outer, inner] | [inner, outer] if own.contains(&inner) && !own.contains(&outer) => {
                Some((outer, inner))
            }
            _ => None,
        };
        let (outer, mut keys): (Vec<_>, Vec<_>) = on.iter().map(sides).collect::<Option<_>>()?;
        let mut inner_joined = relations.iter().filter(|(_, kind, _)| *kind == JoinKind::Inner);
        let (large, rows) =
            inner_joined.find_map(|(plan, ..)| Some((plan, self.rows_indexed_by(plan, &outer)?)))?;
        let (mut operators, mut has_semi_join) = (0, false);
        subquery.walk(&mut |plan| {
            operators += 1;
            has_semi_join |= matches!(&plan.op, Op::Join(join) if join.kind == JoinKind::Semi);
        });
        if operators > MAX_OPERATORS
            || has_semi_join
            || !subquery.free_columns().is_empty()
            || !large.free_columns().is_empty()
        {
            return None;
        }
        keys.sort_unstable();
        keys.dedup();
        (self.implement(subquery.clone(), Goal::ALL).plan.rows * ROWS_FOR_A_LOOKUP < rows).then_some(keys)
    }

    /// A relation's rows, if it has an index that starts with one of the columns.
    fn rows_indexed_by(&self, plan: &Plan, columns: &[ColumnId]) -> Option<f64> {
        match &plan.op {
            Op::Scan(scan) => {
                let leads = |position| {
                    scan.table.named_indexes().any(|index| index.positions().next() == Some(position))
                };
                let is_indexed =
                    scan.columns.iter().any(|(id, position)| columns.contains(id) && leads(*position));
                is_indexed.then(|| self.estimator.table_rows(&scan.table))
            }
            Op::SystemView { columns: own, key_places, .. } => {
                key_places.iter().any(|place| columns.contains(&own[*place])).then_some(plan.rows)
            }
            Op::Filter { input, .. } | Op::Project { input, .. } => self.rows_indexed_by(input, columns),
            _ => None,
        }
    }
}
