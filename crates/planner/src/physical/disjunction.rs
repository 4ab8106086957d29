//! Reads `a = 1 OR b = 2` through an index for each arm.

use twill_plan::{Expr, ExprKind, Op, Plan, Scan};

use super::cost::{Goal, Physical};
use super::{Mode, Optimizer};

const MAX_ARMS: usize = 8;

fn arms(condition: &Expr) -> Option<&[Expr]> {
    if let ExprKind::Or(arms) = &condition.kind { Some(arms) } else { None }
}

impl Optimizer<'_> {
    /// Appends a scan for each arm of an OR. Each skips the rows that an earlier arm has yielded.
    fn scan_each_arm(&mut self, scan: &Scan, conditions: &[Expr], rows: f64) -> Option<Physical> {
        if scan.table.named_indexes().nth(1).is_none() || conditions.iter().any(Expr::has_subquery) {
            return None;
        }
        let (mut later, shared): (Vec<_>, Vec<_>) =
            conditions.iter().cloned().partition(|c| arms(c).is_some());
        let split =
            later.remove(later.iter().position(|c| arms(c).is_some_and(|arms| arms.len() <= MAX_ARMS))?);
        let arms = arms(&split)?;
        let (mut inputs, mut own_columns) = (Vec::new(), Vec::new());
        for (place, arm) in arms.iter().enumerate() {
            let own = if let ExprKind::And(parts) = &arm.kind { parts } else { std::slice::from_ref(arm) };
            let unseen = arms[..place]
                .iter()
                .map(|earlier| Expr::same(earlier.clone(), Expr::boolean(true)).negated());
            let filter = shared.iter().chain(own).cloned().chain(unseen).collect();
            let mut input = self.in_mode(Mode::Rows, |this| {
                this.scan_once(Box::new(Scan { filter, ..scan.clone() }), Goal::ALL)
            });
            self.columns.renumber(&mut input.plan, &mut []);
            own_columns.push((Plan::unit(), input.plan.defined_columns().into_iter().copied().collect()));
            inputs.push(input);
        }
        let columns = scan.columns.iter().map(|(id, _)| *id).chain(scan.locator).collect();
        let appended = self.assemble(Plan::new(Op::Append { inputs: own_columns, columns }), inputs, rows);
        Some(self.filtered(appended, later, rows))
    }

    /// The best way to read a table.
    pub(super) fn scan(&mut self, scan: Box<Scan>, goal: Goal) -> Physical {
        let has_arms =
            self.mode != Mode::Columns && scan.filter.iter().any(|condition| arms(condition).is_some());
        let copy = has_arms.then(|| scan.clone());
        let whole = self.scan_once(scan, goal);
        let effort = |plan: &Physical| goal.effort(plan.cost, plan.plan.rows, plan.ordered, plan.engine);
        let split = copy.and_then(|scan| self.scan_each_arm(&scan, &scan.filter, whole.plan.rows));
        split.filter(|split| effort(split) * 2.0 < effort(&whole)).unwrap_or(whole)
    }
}
