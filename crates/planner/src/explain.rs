//! Writes a plan as the lines that EXPLAIN shows.

use foldhash::HashMap;
use twill_functions::Environment;
use twill_plan::{
    AggregateCall, ColumnId, Engine, Expr, ExprKind, Join, JoinKind, JoinMethod, Op, Plan, Profile, Query,
    Scan, SortKey, SubqueryKind,
};
use twill_types::{Repr, Type, Value, text};

use crate::explain_partitions;

const MAX_SHOWN_VALUES: usize = 10;

#[derive(Clone, Copy)]
pub struct ExplainOptions<'a> {
    pub estimates: bool,
    pub timing: bool,
    /// Also lists each operator's output.
    pub verbose: bool,
    pub profile: Option<&'a Profile>,
    pub environment: &'a Environment,
    pub params: &'a [Value],
    pub shards: usize,
}

struct Explainer<'a> {
    query: &'a Query,
    options: ExplainOptions<'a>,
    /// How to show the columns that have no name.
    definitions: HashMap<ColumnId, String>,
    lines: Vec<String>,
}

type Details = Vec<(&'static str, String)>;

pub fn explain(query: &Query, options: ExplainOptions) -> Vec<String> {
    let mut explainer = Explainer { query, options, definitions: HashMap::default(), lines: Vec::new() };
    explainer.define(&query.plan);
    explainer.node(&query.plan, 0);
    explainer.lines
}

fn list<T>(items: impl IntoIterator<Item = T>, separator: &str, show: impl FnMut(T) -> String) -> String {
    items.into_iter().map(show).collect::<Vec<_>>().join(separator)
}

impl Explainer<'_> {
    fn define(&mut self, plan: &Plan) {
        plan.inputs()
            .into_iter()
            .chain(plan.subqueries().into_iter().map(|subquery| &subquery.plan))
            .for_each(|input| self.define(input));
        let definitions: Vec<_> = match &plan.op {
            Op::Project { exprs, .. } => exprs.iter().map(|(id, expr)| (*id, self.expr(expr))).collect(),
            Op::Aggregate { calls, .. } => {
                calls.iter().map(|call| (call.output, self.aggregate(call))).collect()
            }
            _ => Vec::new(),
        };
        // Definitions are made of each other, so a long one would grow without bound.
        self.definitions.extend(definitions.into_iter().filter(|(_, text)| text.len() < 200));
    }

    fn node(&mut self, plan: &Plan, depth: usize) {
        let (title, mut details) = self.describe(plan);
        let arrow = if depth == 0 { String::new() } else { format!("{}->  ", " ".repeat(depth * 4 - 2)) };
        let mut line = arrow + &title;
        if self.options.estimates {
            line += &format!("  (rows={:.0})", plan.rows);
        }
        if let Some(measured) = self.options.profile.map(|profile| profile.get(plan.id)) {
            let timed = self.options.timing && !measured.time.is_zero();
            let time = if timed {
                format!("time={:.3} ms ", measured.time.as_secs_f64() * 1000.0)
            } else {
                String::new()
            };
            line += &format!(" (actual {time}rows={} runs={})", measured.rows, measured.runs);
        }
        self.lines.push(line);
        if let Some(count) = self.options.profile.and_then(|profile| profile.partitions(plan.id)) {
            details.push(("Partition by Partition", count.to_string()));
        }
        if self.options.verbose {
            details.push(("Output", self.columns(&plan.output)));
        }
        let margin = " ".repeat(depth * 4 + 4);
        self.lines.extend(
            details
                .into_iter()
                .filter(|(_, text)| !text.is_empty())
                .map(|(label, text)| format!("{margin}{label}: {text}")),
        );
        for subquery in plan.subqueries() {
            self.lines.push(format!(
                "{margin}Subquery {}{}",
                subquery.plan.id,
                if subquery.correlated { ", for each row" } else { ", once" }
            ));
            self.node(&subquery.plan, depth + 2);
        }
        plan.inputs().into_iter().for_each(|input| self.node(input, depth + 1));
    }

    fn describe(&self, plan: &Plan) -> (String, Details) {
        let optional = |expr: &Option<Expr>| list(expr, "", |expr| self.expr(expr));
        let (title, details) = match &plan.op {
            Op::Scan(scan) => return self.scan(scan),
            Op::Join(join) => return self.join(join),
            Op::TableFunction { function, .. } => {
                return (format!("Function Scan on {}", function.signature.name), Vec::new());
            }
            Op::SystemView { name, .. } => return (format!("System View {name}"), Vec::new()),
            Op::With { cte, .. } => return (format!("With CTE {cte}"), Vec::new()),
            Op::CteScan { cte, .. } => return (format!("Scan on CTE {cte}"), Vec::new()),
            Op::Recursive { cte, .. } => return (format!("Recursive CTE {cte}"), Vec::new()),
            Op::Insert(insert) => return (format!("Insert on {}", insert.table.name), Vec::new()),
            Op::Update(update) => return (format!("Update on {}", update.table.name), Vec::new()),
            Op::Delete(delete) => return (format!("Delete on {}", delete.table.name), Vec::new()),
            Op::Values { rows, .. } => (if rows.is_empty() { "No Rows" } else { "Values" }, Vec::new()),
            Op::Filter { conditions, .. } => ("Filter", vec![("Condition", self.conditions(conditions))]),
            Op::Project { exprs, .. } => {
                ("Project", vec![("Computes", list(exprs, ", ", |(_, expr)| self.expr(expr)))])
            }
            Op::Aggregate { keys, calls, .. } => (
                "Aggregate",
                vec![
                    ("Group Key", self.columns(keys)),
                    ("Computes", list(calls, ", ", |call| self.aggregate(call))),
                ],
            ),
            Op::Window(window) => {
                let calls = list(&window.calls, ", ", |call| {
                    format!("{}({})", call.function.name(), self.columns(&call.arguments))
                });
                ("Window", vec![("Partition Key", self.columns(&window.partition)), ("Computes", calls)])
            }
            Op::Sort { keys, limit, .. } => (
                "Sort",
                vec![("Sort Key", list(keys, ", ", |key| self.sort_key(key))), ("Top", optional(limit))],
            ),
            Op::Limit { count, offset, .. } => {
                ("Limit", vec![("Count", optional(count)), ("Offset", optional(offset))])
            }
            Op::FirstOfEach { keys, .. } => ("Distinct On", vec![("Key", self.columns(keys))]),
            Op::Append { .. } => ("Append", Vec::new()),
            Op::Gather(gather) => (
                if gather.parallel { "Parallel Gather" } else { "Gather" },
                vec![
                    ("Runs in Shards", explain_partitions::shards(&gather.anchors, self.options)),
                    ("Merge Key", list(&gather.order, ", ", |key| self.sort_key(key))),
                ],
            ),
            Op::Lock { .. } => ("Lock Rows", Vec::new()),
            Op::Engine { engine: Engine::Row, .. } => ("Row Engine", Vec::new()),
            Op::Engine { engine: Engine::Column, .. } => ("Column Engine", Vec::new()),
        };
        (title.to_owned(), details)
    }

    fn scan(&self, scan: &Scan) -> (String, Details) {
        let (table, access) = (&scan.table, &scan.access);
        let index = &table.indexes[access.index];
        let name_at = |position| {
            index.expression(position).map_or_else(|| &table.columns[position].name, |own| &own.sql.text)
        };
        let mut names = index.positions().map(name_at);
        let mut keys: Vec<_> = (access.equal.iter().zip(&mut names))
            .map(|(values, name)| match values.as_slice() {
                [value] => format!("{name} = {}", self.expr(value)),
                _ => format!("{name} IN ({})", abridged(values.iter().map(|value| self.expr(value)))),
            })
            .collect();
        if let Some(name) = names.next() {
            keys.extend(access.is_null.then(|| format!("{name} IS NULL")));
            let bounds = [(&access.low, '>'), (&access.high, '<')]
                .into_iter()
                .filter_map(|(bound, sign)| Some((bound.as_ref()?, sign)));
            keys.extend(bounds.map(|(bound, sign)| {
                format!("{name} {sign}{} {}", if bound.inclusive { "=" } else { "" }, self.expr(&bound.value))
            }));
        }
        keys.extend(access.searches.iter().map(|search| {
            let (name, value) = (name_at(index.columns[search.column].position), self.expr(&search.value));
            let operator = search.function.signature.name;
            if search.is_on_left {
                format!("{name} {operator} {value}")
            } else {
                format!("{value} {operator} {name}")
            }
        }));
        let kind = match (index.is_global(), index.is_covering() && scan.is_covered_by(access.index)) {
            _ if !access.searches.is_empty() => "Inverted Index Scan",
            (true, true) => "Global Index Only Scan",
            (true, false) => "Global Index Scan",
            (false, true) => "Index Only Scan",
            (false, false) => "Index Scan",
        };
        let mut title = match access.reverse {
            false if keys.is_empty() && access.index == 0 => "Scan".to_owned(),
            false => format!("{kind} using {}", table.name_of(index)),
            true => format!("{kind} Backward using {}", table.name_of(index)),
        };
        title += &format!(" on {}", table.name);
        if scan.alias != table.name {
            title += &format!(" {}", scan.alias);
        }
        let mut details = explain_partitions::of_scan(scan, self.options);
        details.extend([("Index Condition", keys.join(" AND ")), ("Filter", self.conditions(&scan.filter))]);
        (title, details)
    }

    fn join(&self, join: &Join) -> (String, Details) {
        let kind = match join.kind {
            JoinKind::Inner => "",
            JoinKind::Left => " Left",
            JoinKind::Right => " Right",
            JoinKind::Full => " Full",
            JoinKind::Semi => " Semi",
            JoinKind::Anti => " Anti",
            JoinKind::RightSemi => " Right Semi",
            JoinKind::RightAnti => " Right Anti",
        };
        let (method, keys) = match &join.method {
            JoinMethod::Loop => ("Loop", String::new()),
            JoinMethod::Hash { left_keys, right_keys, .. } => (
                "Hash",
                list(left_keys.iter().zip(right_keys), " AND ", |(left, right)| {
                    format!("{} = {}", self.column(*left), self.column(*right))
                }),
            ),
        };
        (
            format!("{method}{kind} Join"),
            vec![("Keys", keys), ("Condition", self.conditions(&join.conditions))],
        )
    }

    fn column(&self, id: ColumnId) -> String {
        match self.query.columns[id].name.as_str() {
            "" => self.definitions.get(&id).cloned().unwrap_or_else(|| format!("#{id}")),
            name => name.to_owned(),
        }
    }

    fn columns(&self, ids: &[ColumnId]) -> String {
        list(ids, ", ", |id| self.column(*id))
    }

    fn sort_key(&self, key: &SortKey) -> String {
        let nulls = match (key.order.descending, key.order.nulls_first) {
            (false, true) => " NULLS FIRST",
            (true, false) => " NULLS LAST",
            _ => "",
        };
        format!("{}{}{nulls}", self.column(key.column), if key.order.descending { " DESC" } else { "" })
    }

    fn aggregate(&self, call: &AggregateCall) -> String {
        let arguments =
            if call.arguments.is_empty() { "*".to_owned() } else { self.exprs(&call.arguments, ", ") };
        let filter = list(&call.filter, "", |filter| format!(" FILTER (WHERE {})", self.expr(filter)));
        format!(
            "{}({}{arguments}){filter}",
            call.function.signature.name,
            if call.distinct { "DISTINCT " } else { "" }
        )
    }

    fn conditions(&self, conditions: &[Expr]) -> String {
        self.exprs(conditions, " AND ")
    }

    fn exprs(&self, exprs: &[Expr], separator: &str) -> String {
        list(exprs, separator, |expr| self.expr(expr))
    }

    fn value(&self, value: &Value, ty: Type) -> String {
        if value.is_null() {
            return "NULL".to_owned();
        }
        let mut bytes = Vec::new();
        text::format(
            value,
            if ty.repr() == Repr::Text { Type::Text } else { ty },
            &self.options.environment.style,
            &mut bytes,
        );
        let text = String::from_utf8_lossy(&bytes);
        if ty.is_number() { text.into_owned() } else { format!("'{}'", text.replace('\'', "''")) }
    }

    fn expr(&self, expr: &Expr) -> String {
        let operands = |separator: &str| self.exprs(expr.children(), separator);
        match &expr.kind {
            ExprKind::Const(Value::Bool(value)) => value.to_string(),
            ExprKind::Const(value) => self.value(value, expr.ty),
            ExprKind::Column(id) => self.column(*id),
            ExprKind::Param(number) => format!("${}", number + 1),
            ExprKind::Compare(op, _) => format!("({})", operands(&format!(" {} ", op.symbol()))),
            ExprKind::Same(_) => format!("({})", operands(" IS NOT DISTINCT FROM ")),
            ExprKind::And(_) => format!("({})", operands(" AND ")),
            ExprKind::Or(_) => format!("({})", operands(" OR ")),
            ExprKind::Not(_) => format!("(NOT {})", operands("")),
            ExprKind::IsNull(_) => format!("({} IS NULL)", operands("")),
            ExprKind::Coalesce(_) => format!("COALESCE({})", operands(", ")),
            ExprKind::Checked(..) => format!("CHECKED({})", operands("")),
            ExprKind::Cast { .. } => format!("{}::{}", operands(""), expr.ty),
            ExprKind::Case(parts) => {
                let (branches, otherwise) = parts.as_chunks::<2>();
                format!(
                    "CASE {} ELSE {} END",
                    list(branches, " ", |branch| format!("WHEN {}", self.exprs(branch, " THEN "))),
                    self.exprs(otherwise, "")
                )
            }
            ExprKind::InSet(input, set) => {
                let values = set
                    .values
                    .iter()
                    .chain(set.has_null.then_some(&Value::Null))
                    .map(|value| self.value(value, input.ty));
                format!("({} IN ({}))", operands(""), abridged(values))
            }
            ExprKind::Call(function, arguments) => match function.signature.name {
                name if name.starts_with(char::is_alphabetic) => format!("{name}({})", operands(", ")),
                symbol if arguments.len() == 1 => format!("({symbol} {})", operands("")),
                symbol => format!("({})", operands(&format!(" {symbol} "))),
            },
            ExprKind::Subquery(subquery) => match &subquery.kind {
                SubqueryKind::Scalar(_) => format!("(Subquery {})", subquery.plan.id),
                SubqueryKind::Exists => format!("EXISTS (Subquery {})", subquery.plan.id),
                SubqueryKind::Any { op, .. } => {
                    format!("(({}) {} ANY (Subquery {}))", operands(", "), op.symbol(), subquery.plan.id)
                }
            },
        }
    }
}

pub(crate) fn abridged(mut values: impl Iterator<Item = String>) -> String {
    let shown = list(values.by_ref().take(MAX_SHOWN_VALUES), ", ", |value| value);
    if values.next().is_some() { shown + ", ..." } else { shown }
}
