//! Walking expressions and plans. Each listing is written once, for shared and for mutable access.

use smallvec::{SmallVec, smallvec};

use crate::{ColumnId, ColumnSet, Expr, ExprKind, FrameBound, JoinMethod, Op, Plan, Subquery, SubqueryKind};

macro_rules! walkers {
    ($children:ident, $inputs:ident, $exprs:ident, $used:ident, $defined:ident, $slice:ident $(, $mut:tt)?) => {
        impl Expr {
            /// The operands. A subquery's plan is not among them.
            pub fn $children(&$($mut)? self) -> &$($mut)? [Expr] {
                match &$($mut)? self.kind {
                    ExprKind::Const(_) | ExprKind::Column(_) | ExprKind::Param(_) => &$($mut)? [],
                    ExprKind::Compare(_, pair) | ExprKind::Same(pair) => &$($mut)? pair[..],
                    ExprKind::And(list)
                    | ExprKind::Or(list)
                    | ExprKind::Case(list)
                    | ExprKind::Coalesce(list)
                    | ExprKind::Call(_, list) => list,
                    ExprKind::Not(input)
                    | ExprKind::IsNull(input)
                    | ExprKind::InSet(input, _)
                    | ExprKind::Checked(input, _)
                    | ExprKind::Cast { input, .. } => std::slice::$slice(&$($mut)? **input),
                    ExprKind::Subquery(subquery) => match &$($mut)? subquery.kind {
                        SubqueryKind::Any { left, .. } => left,
                        _ => &$($mut)? [],
                    },
                }
            }
        }

        impl Plan {
            pub fn $inputs(&$($mut)? self) -> SmallVec<[&$($mut)? Plan; 2]> {
                match &$($mut)? self.op {
                    Op::Scan(_)
                    | Op::Values { .. }
                    | Op::TableFunction { .. }
                    | Op::SystemView { .. }
                    | Op::CteScan { .. } => smallvec![],
                    Op::Filter { input, .. }
                    | Op::Project { input, .. }
                    | Op::Aggregate { input, .. }
                    | Op::Sort { input, .. }
                    | Op::Limit { input, .. }
                    | Op::FirstOfEach { input, .. }
                    | Op::Lock { input, .. }
                    | Op::Engine { input, .. } => smallvec![&$($mut)? **input],
                    Op::Join(join) => smallvec![&$($mut)? join.left, &$($mut)? join.right],
                    Op::Gather(gather) => smallvec![&$($mut)? gather.input],
                    Op::Window(window) => smallvec![&$($mut)? window.input],
                    Op::Append { inputs, .. } => IntoIterator::into_iter(inputs).map(|(plan, _)| plan).collect(),
                    Op::Recursive { inputs, .. } => {
                        IntoIterator::into_iter(&$($mut)? **inputs).map(|(plan, _)| plan).collect()
                    }
                    Op::With { definition, input, .. } => smallvec![&$($mut)? **definition, &$($mut)? **input],
                    Op::Insert(insert) => smallvec![&$($mut)? insert.input],
                    Op::Update(update) => smallvec![&$($mut)? update.input],
                    Op::Delete(delete) => smallvec![&$($mut)? delete.input],
                }
            }

            /// This operator's own expressions.
            pub fn $exprs(&$($mut)? self) -> SmallVec<[&$($mut)? Expr; 4]> {
                let mut all = SmallVec::new();
                match &$($mut)? self.op {
                    Op::Scan(scan) => {
                        for values in &$($mut)? scan.access.equal {
                            all.extend(values);
                        }
                        for bound in [&$($mut)? scan.access.low, &$($mut)? scan.access.high].into_iter().flatten() {
                            all.push(&$($mut)? bound.value);
                        }
                        for search in &$($mut)? scan.access.searches {
                            all.push(&$($mut)? search.value);
                        }
                        for limit in &$($mut)? scan.access.limits {
                            all.extend(IntoIterator::into_iter(&$($mut)? limit.values).flatten());
                            for bound in [&$($mut)? limit.low, &$($mut)? limit.high].into_iter().flatten() {
                                all.push(&$($mut)? bound.value);
                            }
                        }
                        all.extend(&$($mut)? scan.filter);
                    }
                    Op::Values { rows, .. } => all.extend(IntoIterator::into_iter(rows).flatten()),
                    Op::TableFunction { arguments: list, .. } | Op::Filter { conditions: list, .. } => all.extend(list),
                    Op::Project { exprs, .. } => all.extend(IntoIterator::into_iter(exprs).map(|(_, expr)| expr)),
                    Op::Join(join) => all.extend(&$($mut)? join.conditions),
                    Op::Aggregate { calls, .. } => {
                        for call in calls {
                            all.extend(&$($mut)? call.arguments);
                            all.extend(&$($mut)? call.filter);
                            all.extend(IntoIterator::into_iter(&$($mut)? call.order).map(|(expr, _)| expr));
                        }
                    }
                    Op::Window(window) => {
                        for call in &$($mut)? window.calls {
                            for bound in [&$($mut)? call.frame.start, &$($mut)? call.frame.end] {
                                if let FrameBound::Preceding(offset) | FrameBound::Following(offset) = bound {
                                    all.push(offset);
                                }
                            }
                        }
                    }
                    Op::Sort { limit: own, .. } | Op::SystemView { key: own, .. } => all.extend(own),
                    Op::Limit { count, offset, .. } => all.extend([count, offset].into_iter().flatten()),
                    Op::Insert(insert) => {
                        all.extend(IntoIterator::into_iter(&$($mut)? insert.checks).map(|c| &$($mut)? c.condition));
                        if let Some(crate::OnConflict { update: Some(update), .. }) = &$($mut)? insert.on_conflict {
                            all.extend(&$($mut)? update.condition);
                            all.extend(IntoIterator::into_iter(&$($mut)? update.assignments).map(|(_, expr)| expr));
                        }
                    }
                    Op::Update(update) => {
                        all.extend(IntoIterator::into_iter(&$($mut)? update.checks).map(|c| &$($mut)? c.condition));
                    }
                    _ => {}
                }
                all
            }

            /// The columns that this operator names outside its expressions.
            pub fn $used(&$($mut)? self) -> SmallVec<[&$($mut)? ColumnId; 8]> {
                let mut all = SmallVec::new();
                match &$($mut)? self.op {
                    Op::Join(join) => {
                        if let JoinMethod::Hash { left_keys, right_keys, .. } = &$($mut)? join.method {
                            all.extend([left_keys, right_keys].into_iter().flatten());
                        }
                    }
                    Op::Aggregate { keys: list, .. }
                    | Op::FirstOfEach { keys: list, .. }
                    | Op::Limit { ties: list, .. }
                    | Op::With { columns: list, .. } => all.extend(list),
                    Op::Window(window) => {
                        all.extend(&$($mut)? window.partition);
                        all.extend(IntoIterator::into_iter(&$($mut)? window.order).map(|key| &$($mut)? key.column));
                        for call in &$($mut)? window.calls {
                            all.extend(&$($mut)? call.arguments);
                            all.extend(&$($mut)? call.filter);
                            for bound in [&$($mut)? call.frame.start, &$($mut)? call.frame.end] {
                                if let FrameBound::Value { key, limit } = bound {
                                    all.extend([key, limit]);
                                }
                            }
                        }
                    }
                    Op::Sort { keys, .. } => all.extend(IntoIterator::into_iter(keys).map(|key| &$($mut)? key.column)),
                    Op::Gather(gather) => {
                        all.extend(IntoIterator::into_iter(&$($mut)? gather.order).map(|key| &$($mut)? key.column));
                    }
                    Op::Append { inputs, .. } => all.extend(IntoIterator::into_iter(inputs).flat_map(|(_, ids)| ids)),
                    Op::Recursive { inputs, .. } => {
                        all.extend(IntoIterator::into_iter(&$($mut)? **inputs).flat_map(|(_, ids)| ids));
                    }
                    Op::Lock { locks, .. } => all.extend(IntoIterator::into_iter(locks).map(|l| &$($mut)? l.locator)),
                    Op::Insert(insert) => {
                        all.extend(&$($mut)? insert.row);
                        all.extend(&$($mut)? insert.gate);
                    }
                    Op::Update(update) => {
                        all.push(&$($mut)? update.locator);
                        all.extend(&$($mut)? update.gate);
                        all.extend(IntoIterator::into_iter(&$($mut)? update.assignments).map(|(_, id)| id));
                    }
                    Op::Delete(delete) => {
                        all.push(&$($mut)? delete.locator);
                        all.extend(&$($mut)? delete.gate);
                    }
                    _ => {}
                }
                all
            }

            /// The columns that this operator itself gives values to.
            pub fn $defined(&$($mut)? self) -> SmallVec<[&$($mut)? ColumnId; 8]> {
                let mut all = SmallVec::new();
                match &$($mut)? self.op {
                    Op::Scan(scan) => {
                        all.extend(IntoIterator::into_iter(&$($mut)? scan.columns).map(|(id, _)| id));
                        all.extend(&$($mut)? scan.locator);
                    }
                    Op::Values { columns, .. }
                    | Op::SystemView { columns, .. }
                    | Op::Append { columns, .. }
                    | Op::CteScan { columns, .. }
                    | Op::Recursive { columns, .. } => all.extend(columns),
                    Op::TableFunction { column, .. } => all.push(column),
                    Op::Project { exprs, .. } => all.extend(IntoIterator::into_iter(exprs).map(|(id, _)| id)),
                    Op::Aggregate { calls, .. } => all.extend(IntoIterator::into_iter(calls).map(|c| &$($mut)? c.output)),
                    Op::Window(window) => {
                        all.extend(IntoIterator::into_iter(&$($mut)? window.calls).map(|c| &$($mut)? c.output));
                    }
                    Op::Insert(insert) => {
                        if let Some(crate::OnConflict { update: Some(update), .. }) = &$($mut)? insert.on_conflict {
                            all.extend(&$($mut)? update.existing);
                        }
                        all.extend(&$($mut)? insert.placed);
                    }
                    Op::Update(update) => all.extend(&$($mut)? update.placed),
                    _ => {}
                }
                all
            }
        }
    };
}

walkers!(children, inputs, exprs, named_columns, defined_columns, from_ref);
walkers!(children_mut, inputs_mut, exprs_mut, named_columns_mut, defined_columns_mut, from_mut, mut);

impl Expr {
    /// Whether the test holds for this expression or any operand below it.
    pub fn any(&self, test: &mut impl FnMut(&Self) -> bool) -> bool {
        test(self) || self.children().iter().any(|child| child.any(test))
    }

    /// Visits operands before their operator.
    pub fn rewrite(&mut self, change: &mut impl FnMut(&mut Self)) {
        self.children_mut().iter_mut().for_each(|child| child.rewrite(change));
        change(self);
    }

    pub fn has_subquery(&self) -> bool {
        self.any(&mut |expr| matches!(expr.kind, ExprKind::Subquery(_)))
    }

    /// Adds the columns that it reads from the current row, also through subqueries.
    pub fn add_columns(&self, columns: &mut ColumnSet) {
        match &self.kind {
            ExprKind::Column(id) => drop(columns.insert(*id)),
            ExprKind::Subquery(subquery) => columns.extend(subquery.free_columns()),
            _ => {}
        }
        self.children().iter().for_each(|child| child.add_columns(columns));
    }

    pub fn columns(&self) -> ColumnSet {
        let mut columns = ColumnSet::new();
        self.add_columns(&mut columns);
        columns
    }

    fn for_each_subquery<'a>(&'a self, visit: &mut dyn FnMut(&'a Subquery)) {
        if let ExprKind::Subquery(subquery) = &self.kind {
            visit(subquery);
        }
        self.children().iter().for_each(|child| child.for_each_subquery(visit));
    }
}

impl Subquery {
    /// The columns of its plan that it looks at.
    pub fn result_columns(&self) -> &[ColumnId] {
        match &self.kind {
            SubqueryKind::Scalar(column) => std::slice::from_ref(column),
            SubqueryKind::Exists => &[],
            SubqueryKind::Any { right, .. } => right,
        }
    }

    pub fn result_columns_mut(&mut self) -> &mut [ColumnId] {
        match &mut self.kind {
            SubqueryKind::Scalar(column) => std::slice::from_mut(column),
            SubqueryKind::Exists => &mut [],
            SubqueryKind::Any { right, .. } => right,
        }
    }

    pub fn free_columns(&self) -> ColumnSet {
        self.plan.free_columns()
    }
}

impl Plan {
    /// The subqueries in this operator's own expressions.
    pub fn subqueries(&self) -> Vec<&Subquery> {
        let mut all = Vec::new();
        self.exprs().into_iter().for_each(|expr| expr.for_each_subquery(&mut |subquery| all.push(subquery)));
        all
    }

    pub fn for_each_subquery_mut(&mut self, visit: &mut dyn FnMut(&mut Subquery)) {
        for expr in self.exprs_mut() {
            expr.rewrite(&mut |expr| {
                if let ExprKind::Subquery(subquery) = &mut expr.kind {
                    visit(subquery);
                }
            });
        }
    }

    /// Visits every operator, subqueries' too, parents first.
    pub fn walk<'a>(&'a self, visit: &mut dyn FnMut(&'a Self)) {
        visit(self);
        self.subqueries().into_iter().for_each(|subquery| subquery.plan.walk(visit));
        self.inputs().into_iter().for_each(|input| input.walk(visit));
    }

    /// Visits every operator, subqueries' too, parents last.
    pub fn rewrite(&mut self, change: &mut dyn FnMut(&mut Self)) {
        self.inputs_mut().into_iter().for_each(|input| input.rewrite(change));
        self.for_each_subquery_mut(&mut |subquery| subquery.plan.rewrite(change));
        change(self);
    }

    pub fn is_volatile(&self) -> bool {
        self.is_at_least(twill_functions::Volatility::Volatile)
    }

    pub(crate) fn is_at_least(&self, least: twill_functions::Volatility) -> bool {
        self.exprs().into_iter().any(|expr| expr.is_at_least(least))
            || self.inputs().into_iter().any(|input| input.is_at_least(least))
    }

    /// The columns that it could give to an operator above.
    pub fn available_columns(&self) -> ColumnSet {
        let mut columns = ColumnSet::new();
        self.add_available(&mut columns);
        columns
    }

    fn add_available(&self, columns: &mut ColumnSet) {
        columns.extend(self.defined_columns().into_iter().copied());
        match &self.op {
            Op::Aggregate { keys, .. } => columns.extend(keys),
            Op::Append { .. } | Op::Recursive { .. } => {}
            Op::With { input, .. } => input.add_available(columns),
            Op::Join(join) => {
                let sides = [(&join.left, join.kind.yields_left()), (&join.right, join.kind.yields_right())];
                sides
                    .into_iter()
                    .filter(|(_, yields)| *yields)
                    .for_each(|(side, _)| side.add_available(columns));
            }
            _ => self.inputs().into_iter().for_each(|input| input.add_available(columns)),
        }
    }

    /// The columns that it takes from enclosing operators.
    pub fn free_columns(&self) -> ColumnSet {
        let (mut used, mut defined) = (ColumnSet::new(), Vec::new());
        self.walk(&mut |plan| {
            defined.extend(plan.defined_columns().into_iter().copied());
            used.extend(plan.named_columns().into_iter().copied());
            for expr in plan.exprs() {
                expr.any(&mut |expr| {
                    used.extend(expr.as_column());
                    false
                });
            }
        });
        for id in &defined {
            used.remove(id);
        }
        used
    }
}
