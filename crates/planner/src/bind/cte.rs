//! Binds WITH. A CTE that is used once is written into its place, where conditions can reach it.

use twill_plan::{CteId, Op, Plan};
use twill_syntax::ast::{self, QueryBody, RowStatement, SetOperator};
use twill_types::{Error, Result, Text, Type, bail, error};

use super::scope::{FromItem, Lockable};
use super::search::Trail;
use super::{Relation, Session, Target};

pub(super) struct Cte {
    name: Text,
    id: CteId,
    /// `None` while the part of a recursive query that may not use it is being bound.
    outputs: Option<Vec<Target>>,
    uses: usize,
    /// False for a write without RETURNING.
    is_readable: bool,
    /// Present while the recursive part of a query with SEARCH or CYCLE is being bound.
    trail: Option<Trail>,
}

impl Session<'_> {
    pub(super) fn with(
        &mut self,
        with: Option<&ast::With>,
        body: impl FnOnce(&mut Self) -> Result<Relation>,
    ) -> Result<Relation> {
        let may_write = std::mem::take(&mut self.is_outermost);
        let Some(with) = with else { return body(self) };
        let first = self.ctes.len();
        let mut definitions = Vec::new();
        for table in &with.tables {
            if self.ctes[first..].iter().any(|cte| cte.name == table.name.text) {
                return Err(error!(
                    DUPLICATE_ALIAS,
                    "WITH query name \"{}\" specified more than once", table.name
                )
                .at(table.name.offset));
            }
            let own = self.cte_count + 1;
            let mut definition = match &table.statement {
                RowStatement::Query(query) if with.recursive => self.recursive(table, query),
                RowStatement::Query(query) => self.settled_query(query),
                write if may_write => self.row_statement(write).and_then(|relation| self.settle(relation)),
                _ => Err(error!(
                    FEATURE_NOT_SUPPORTED,
                    "WITH clause containing a data-modifying statement must be at the top level"
                )
                .at(table.name.offset)),
            }?;
            if (table.search.is_some() || table.cycle.is_some()) && !recurs(&definition.plan, own) {
                return Err(error!(SYNTAX_ERROR, "WITH query is not recursive").at(table.name.offset));
            }
            let writes = !matches!(table.statement, RowStatement::Query(_));
            name_columns(table, &mut definition.outputs)?;
            self.push_cte(table, Some(definition.outputs.clone()));
            self.ctes.last_mut().expect("it was just added").is_readable =
                !writes || !definition.outputs.is_empty();
            definitions.push((definition, table.materialized, writes));
        }
        let mut relation = body(self)?;
        for (cte, (definition, materialized, writes)) in
            self.ctes.split_off(first).into_iter().zip(definitions).rev()
        {
            if !writes && cte.uses == 1 && materialized != Some(true) && !definition.plan.is_volatile() {
                inline(&mut relation.plan, cte.id, &definition);
            } else if writes || cte.uses > 0 {
                let (columns, input) = (definition.ids(), Box::new(relation.plan));
                relation.plan = Plan::new(Op::With {
                    cte: cte.id,
                    definition: Box::new(definition.plan),
                    columns,
                    input,
                });
            }
            crate::depth::check_depth(&relation.plan)?;
        }
        Ok(relation)
    }

    fn push_cte(&mut self, table: &ast::CommonTable, outputs: Option<Vec<Target>>) {
        self.cte_count += 1;
        self.ctes.push(Cte {
            name: Text::new(&table.name.text),
            id: self.cte_count,
            outputs,
            uses: 0,
            is_readable: true,
            trail: None,
        });
    }

    pub(super) fn cte_scan(
        &mut self,
        name: &ast::ObjectName,
        alias: &str,
    ) -> Result<Option<(Plan, FromItem)>> {
        let Some(place) = self.ctes.iter().rposition(|cte| name.schema.is_none() && cte.name == name.name)
        else {
            return Ok(None);
        };
        let cte = &mut self.ctes[place];
        let Some(outputs) = cte.outputs.clone() else {
            return Err(error!(INVALID_RECURSION, "recursive query \"{name}\" does not have the form non-recursive-term UNION [ALL] recursive-term").at(name.offset));
        };
        if !cte.is_readable {
            return Err(error!(
                FEATURE_NOT_SUPPORTED,
                "WITH query \"{name}\" does not have a RETURNING clause"
            )
            .at(name.offset));
        }
        cte.uses += 1;
        let (cte, outputs) = (cte.id, self.fresh_targets(&outputs));
        let mut plan = Plan::new(Op::CteScan { cte, columns: outputs.iter().map(Target::id).collect() });
        let mut item = FromItem::of_targets(Some(alias), outputs);
        if let Some(mut trail) = self.ctes[place].trail.take() {
            plan = self.follow_trail(&mut trail, plan, &mut item)?;
            self.ctes[place].trail = Some(trail);
        }
        Ok(Some((plan, item)))
    }

    fn recursive(&mut self, table: &ast::CommonTable, query: &ast::Query) -> Result<Relation> {
        self.push_cte(table, None);
        let place = self.ctes.len() - 1;
        let relation = match &query.body {
            QueryBody::SetOperation { op: SetOperator::Union, all, left, right }
                if query.order_by.is_empty()
                    && query.limit.is_none()
                    && query.skip.is_none()
                    && query.locks.is_empty() =>
            {
                self.with(query.with.as_ref(), |this| this.recursive_union(table, place, *all, left, right))
            }
            // Such a clause is refused only if the query turns out to name itself.
            QueryBody::SetOperation { op: SetOperator::Union, .. } => {
                self.settled_query(query).map_err(|error| match error.state {
                    twill_types::SqlState::INVALID_RECURSION => {
                        Error::unsupported("ORDER BY, LIMIT, OFFSET or FOR UPDATE on a recursive query")
                    }
                    _ => error,
                })
            }
            _ => self.settled_query(query),
        };
        self.ctes.pop();
        relation
    }

    fn recursive_union(
        &mut self,
        table: &ast::CommonTable,
        place: usize,
        all: bool,
        left: &ast::Query,
        right: &ast::Query,
    ) -> Result<Relation> {
        let mut first = self.settled_query(left)?;
        if self.binder.dialect.is_mysql() {
            first = self.mysql_anchor(first)?;
        }
        name_columns(table, &mut first.outputs)?;
        let (trail, added) = self.start_trail(table, &mut first)?.unzip();
        if trail.is_some() && right.with.is_some() {
            return Err(Error::unsupported("SEARCH or CYCLE with a recursive part that has its own WITH"));
        }
        self.ctes[place].outputs =
            Some(first.outputs.iter().chain(added.iter().flatten()).cloned().collect());
        self.ctes[place].trail = trail;
        let mut step = self.query(right)?;
        let (name, cte) = (&table.name, self.ctes[place].id);
        match self.ctes[place].uses {
            0 => return self.set_operation(SetOperator::Union, all, first, step),
            1 => check_recursive_use(&step.plan, cte).map_err(|within| {
                error!(
                    INVALID_RECURSION,
                    "recursive reference to query \"{name}\" must not appear within {within}"
                )
            })?,
            _ => bail!(
                INVALID_RECURSION,
                "recursive reference to query \"{name}\" must not appear more than once"
            ),
        }
        if self.binder.dialect.is_mysql() {
            self.mysql_step(&first.outputs, &mut step.outputs)?;
        }
        let mut outputs = self.fresh_targets(&first.outputs);
        let [mut first, mut step] = self.match_columns("UNION", [first, step])?;
        for (number, (own, overall)) in (1..).zip(outputs.iter().zip(&first.outputs)) {
            let (own, overall) = (own.expr.ty, overall.expr.ty);
            if own != overall {
                return Err(error!(DATATYPE_MISMATCH, "recursive query \"{name}\" column {number} has type {own} in non-recursive term but type {overall} overall")
                    .hint("Cast the output of the non-recursive term to the correct type."));
            }
            if !all
                && self.key_collation([&outputs[number - 1].expr], super::collate::Need::Equality)?.is_some()
            {
                return Err(Error::unsupported("a recursive UNION under a nondeterministic collation"));
            }
            // PostgreSQL cannot hash the last three, and so refuses them too.
            if !all
                && (!own.has_equality()
                    || matches!(own, Type::Char(None) | Type::Bit(_) | Type::Varbit(_) | Type::Money))
            {
                return Err(Error::unsupported(format!("a recursive UNION over {own}")));
            }
        }
        if let Some((trail, added)) = self.ctes[place].trail.take().zip(added) {
            self.extend_trail(table, trail, &mut step)?;
            outputs.extend(self.fresh_targets(&added));
            first.outputs.extend(added);
        }
        let inputs = Box::new([first, step].map(|side| {
            let ids = side.ids();
            (side.plan, ids)
        }));
        let plan = Plan::new(Op::Recursive {
            cte,
            inputs,
            columns: outputs.iter().map(Target::id).collect(),
            distinct: !all,
            max_rounds: self
                .binder
                .mysql_variable("@@cte_max_recursion_depth")
                .and_then(|own| own.parse().ok()),
        });
        Ok(Relation { plan, outputs, lockable: Lockable::default() })
    }
}

fn recurs(plan: &Plan, id: CteId) -> bool {
    let mut found = false;
    plan.walk(&mut |plan| found |= matches!(plan.op, Op::Recursive { cte, .. } if cte == id));
    found
}

fn name_columns(table: &ast::CommonTable, outputs: &mut [Target]) -> Result<()> {
    let (name, have, given) = (&table.name, outputs.len(), table.columns.len());
    if given > have {
        return Err(error!(
            INVALID_COLUMN_REFERENCE,
            "WITH query \"{name}\" has {have} columns available but {given} columns specified"
        )
        .at(name.offset));
    }
    outputs.iter_mut().zip(&table.columns).for_each(|(target, name)| target.name = Text::new(&name.text));
    Ok(())
}

fn inline(plan: &mut Plan, id: CteId, definition: &Relation) {
    plan.rewrite(&mut |plan| {
        if let Op::CteScan { cte, columns } = &plan.op
            && *cte == id
        {
            let aliases = columns
                .iter()
                .copied()
                .zip(definition.outputs.iter().map(|target| target.expr.clone()))
                .collect();
            *plan = definition.plan.clone().project(aliases);
        }
    });
}

/// A round must depend on the last one's rows one by one. Names the construct that would break that.
fn check_recursive_use(plan: &Plan, id: CteId) -> Result<(), &'static str> {
    let scans = |plan: &Plan| {
        let mut found = false;
        plan.walk(&mut |plan| found |= matches!(plan.op, Op::CteScan { cte, .. } if cte == id));
        found
    };
    match &plan.op {
        _ if plan.subqueries().iter().any(|subquery| scans(&subquery.plan)) => Err("a subquery"),
        Op::Aggregate { input, calls, .. } if !calls.is_empty() && scans(input) => Err("an aggregate"),
        Op::Join(join) if join.kind == twill_plan::JoinKind::Anti && scans(&join.right) => Err("EXCEPT"),
        Op::Join(join) if join.kind == twill_plan::JoinKind::Left && scans(&join.right) => {
            Err("an outer join")
        }
        Op::Join(join) if join.kind == twill_plan::JoinKind::Full && scans(plan) => Err("an outer join"),
        _ => plan.inputs().into_iter().try_for_each(|input| check_recursive_use(input, id)),
    }
}
