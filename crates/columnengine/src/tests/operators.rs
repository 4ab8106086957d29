use std::collections::{BTreeMap, BTreeSet};

use twill_functions::{Param, aggregates};
use twill_plan::{AggregateCall, CompareOp, Join, JoinKind, JoinMethod, SortKey};
use twill_types::key::Order;

use super::expressions::Generator;
use super::*;

/// A plan with its rows, which have the columns of `plan.output`.
type Relation = (Plan, Vec<Row>);

fn random_join(
    fixture: &Fixture,
    random: &mut Rng,
    (left, left_rows): &Relation,
    (right, right_rows): &Relation,
) -> Relation {
    use JoinKind::*;
    let kind = [Inner, Inner, Left, Semi, Anti, Full, Right, RightSemi, RightAnti][random.usize(..9)];
    let mut pair = || loop {
        let (a, b) = (random.usize(..left.output.len()), random.usize(..right.output.len()));
        // The first column of each table is its partition key.
        let (a, b) = if random.u8(..3) == 0 { (a - a % TYPES.len(), b - b % TYPES.len()) } else { (a, b) };
        let reprs = [left.output[a], right.output[b]].map(|id| fixture.infos[id].ty.repr());
        if reprs[0] == reprs[1] {
            break (a, b, random.u8(..5) == 0);
        }
    };
    let (pairs, residual) = ([pair(), pair(), pair()], pair());
    let keys = &pairs[..[0, 1, 1, 1, 2, 2, 3][random.usize(..7)]];
    let residual = Some(residual).filter(|_| keys.is_empty() || random.u8(..3) == 0);
    let matches = |a: &Row, b: &Row| {
        keys.iter().all(|&(x, y, nulls_match)| a[x] == b[y] && (nulls_match || !a[x].is_null()))
            && residual.is_none_or(|(x, y, _)| a[x] < b[y] && !b[y].is_null())
    };

    let (mut rows, mut right_matched) = (Vec::new(), vec![false; right_rows.len()]);
    let nulls =
        |plan: &Plan, is_padded: bool| vec![Value::Null; if is_padded { plan.output.len() } else { 0 }];
    for a in left_rows {
        let mut is_matched = false;
        for (b, flag) in right_rows.iter().zip(&mut right_matched).filter(|(b, _)| matches(a, b)) {
            (is_matched, *flag) = (true, true);
            rows.extend((kind.yields_left() && kind.yields_right()).then(|| [&a[..], b].concat()));
        }
        if matches!((kind, is_matched), (Semi, true) | (Anti | Left | Full, false)) {
            rows.push([a.clone(), nulls(right, kind.yields_right())].concat());
        }
    }
    for (b, is_matched) in right_rows.iter().zip(right_matched) {
        if matches!((kind, is_matched), (RightSemi, true) | (RightAnti | Right | Full, false)) {
            rows.push([nulls(left, kind.yields_left()), b.clone()].concat());
        }
    }

    let column = |id: ColumnId| Expr::column(id, fixture.infos[id].ty);
    let condition = residual
        .map(|(x, y, _)| Expr::compare(CompareOp::Lt, column(left.output[x]), column(right.output[y])));
    let method = JoinMethod::Hash {
        left_keys: keys.iter().map(|key| left.output[key.0]).collect(),
        right_keys: keys.iter().map(|key| right.output[key.1]).collect(),
        nulls_match: keys.iter().map(|key| key.2).collect(),
    };
    let sides = [(left, kind.yields_left()), (right, kind.yields_right())];
    let output =
        sides.iter().filter(|(_, yields)| *yields).flat_map(|(side, _)| side.output.clone()).collect();
    let join = Join {
        kind,
        method,
        left: left.clone(),
        right: right.clone(),
        conditions: condition.into_iter().collect(),
    };
    (Plan { op: Op::Join(join.into()), output, rows: rows.len() as f64, id: 0 }, rows)
}

#[test]
fn joins_of_joins_match_nested_loops() {
    let (mut fixture, random) = (Fixture::new(), &mut Rng::with_seed(4));
    for (spread, partitions) in [(0, 1), (1, 1), (2, 1), (3, 1), (0, 3), (1, 7), (3, 2)] {
        fixture.partitions = partitions;
        let mut tables = [40, 12, 5, 0].map(|len| fixture.table(random, len, spread));
        for _ in 0..150 {
            random.shuffle(&mut tables);
            let lower = random_join(&fixture, random, &tables[0], &tables[1]);
            let (plan, expected) = random_join(&fixture, random, &lower, &tables[2]);
            assert_same_rows(fixture.query(plan.clone(), &plan.output).unwrap(), expected, &plan);
        }
    }
}

#[test]
fn rows_keep_their_partitions_through_joins() {
    let (mut fixture, random) = (Fixture::new(), &mut Rng::with_seed(9));
    fixture.partitions = 4;
    let mut tables = [30, 20, 14].map(|len| fixture.table(random, len, 0));
    for _ in 0..600 {
        random.shuffle(&mut tables);
        let lower = random_join(&fixture, random, &tables[0], &tables[1]);
        let mut sides = [&lower, &tables[2]];
        random.shuffle(&mut sides);
        let (plan, rows) = random_join(&fixture, random, sides[0], sides[1]);
        for place in (0..plan.output.len()).step_by(TYPES.len()) {
            let (key, expected) =
                (plan.output[place], BTreeSet::from_iter(rows.iter().map(|row| vec![row[place].clone()])));
            let found = fixture.query(plan.clone().aggregate(vec![key], Vec::new()), &[key]).unwrap();
            assert_same_rows(found, expected.into_iter().collect(), &plan);
        }
    }
}

#[test]
fn joins_that_take_several_morsels_match_nested_loops() {
    let (mut fixture, random) = (Fixture::new(), &mut Rng::with_seed(5));
    fixture.partitions = 3;
    let mut tables = [4200, 6].map(|len| fixture.table(random, len, 2));
    for _ in 0..30 {
        tables.reverse();
        let (plan, mut expected) = random_join(&fixture, random, &tables[0], &tables[1]);
        expected.iter_mut().for_each(|row| *row = row.iter().step_by(6).cloned().collect());
        let output: Vec<_> = plan.output.iter().copied().step_by(6).collect();
        assert_same_rows(fixture.query(plan.clone(), &output).unwrap(), expected, &plan);
    }
}

fn random_call(fixture: &mut Fixture, random: &mut Rng, columns: &[ColumnId]) -> AggregateCall {
    loop {
        let name = ["count", "sum", "sum", "avg", "min", "max", "bool_or", "bit_xor"][random.usize(..8)];
        let function = &aggregates(name)[random.usize(..aggregates(name).len())];
        let types: Vec<_> =
            (function.signature.params.iter())
                .map(|param| {
                    if let Param::Exact(ty) = param { *ty } else { TYPES[random.usize(..TYPES.len())].base() }
                })
                .collect();
        let (distinct, has_filter) = (!types.is_empty() && random.u8(..4) == 0, random.u8(..4) == 0);
        // Which of two equal decimals is kept, and how a sum of floats rounds, depend on the order of rows.
        let depends_on_order = match types[..] {
            [Type::Float4 | Type::Float8] => matches!(name, "sum" | "avg"),
            [Type::NUMERIC] => distinct || matches!(name, "min" | "max"),
            _ => false,
        };
        if types.iter().all(|ty| TYPES.contains(ty)) && !depends_on_order {
            let mut generator = Generator { random, columns };
            let ty = function.signature.returns.unwrap_or_else(|| types[0]);
            let arguments = types.iter().map(|&ty| generator.expr(ty, 1)).collect();
            let filter = has_filter.then(|| generator.expr(Type::Bool, 1));
            return AggregateCall {
                output: fixture.new_column(ty),
                ty,
                function,
                arguments,
                distinct,
                filter,
                order: Vec::new(),
            };
        }
    }
}

fn accumulate(
    fixture: &Fixture,
    call: &AggregateCall,
    (scan, rows): &Relation,
    groups: &[&Vec<usize>],
) -> Result<Vec<Value>> {
    let interpret =
        |expr: Option<&Expr>| fixture.interpret(expr.unwrap_or(&Expr::boolean(true)), &scan.output, rows);
    let (passes, values) = (interpret(call.filter.as_ref())?, interpret(call.arguments.first())?);
    let result = |members: &&Vec<usize>| {
        let (mut accumulator, mut seen) = ((call.function.start)(), BTreeSet::new());
        for &row in members.iter().filter(|&&row| passes[row].is_true() && !values[row].is_null()) {
            if !call.distinct || seen.insert(&values[row]) {
                accumulator.update(&values[row..row + call.arguments.len()])?;
            }
        }
        accumulator.finish()
    };
    groups.iter().map(result).collect()
}

#[test]
fn aggregates_match_their_accumulators() {
    let (mut fixture, random) = (Fixture::new(), &mut Rng::with_seed(6));
    let whole = [(0, 0, 20, 1), (60, 1, 300, 1), (200, 3, 300, 1), (9000, 2, 25, 1)];
    for (len, spread, rounds, partitions) in
        whole.into_iter().chain([(200, 1, 200, 5), (9000, 1, 15, 2), (9000, 2, 15, 40)])
    {
        fixture.partitions = partitions;
        let table = fixture.table(random, len, spread);
        let (scan, rows) = &table;
        for _ in 0..rounds {
            let places: BTreeSet<_> = (0..random.u8(..3))
                .map(|_| [0, 0, 0, 1, 2, 3, 4, 6, 8, 9, 10, 11][random.usize(..12)])
                .collect();
            let mut groups = BTreeMap::<Row, Vec<usize>>::from_iter(places.is_empty().then(Default::default));
            for (number, row) in rows.iter().enumerate() {
                groups
                    .entry(places.iter().map(|&place| row[place].clone()).collect())
                    .or_default()
                    .push(number);
            }
            let (mut calls, mut expected) = (Vec::new(), Vec::from_iter(groups.keys().cloned()));
            for _ in 0..random.u8(..4) {
                let call = random_call(&mut fixture, random, &scan.output);
                if let Ok(results) = accumulate(&fixture, &call, &table, &Vec::from_iter(groups.values())) {
                    expected.iter_mut().zip(results).for_each(|(row, result)| row.push(result));
                    calls.push(call);
                }
            }
            let keys: Vec<_> = places.iter().map(|&place| scan.output[place]).collect();
            let output: Vec<_> = keys.iter().copied().chain(calls.iter().map(|call| call.output)).collect();
            let found = fixture.query(scan.clone().aggregate(keys, calls.clone()), &output).unwrap();
            assert_same_rows(found, expected, &(places, calls));
        }
    }
}

#[test]
fn sorts_and_their_limits_follow_the_order_of_values() {
    let (mut fixture, random) = (Fixture::new(), &mut Rng::with_seed(7));
    for (len, spread, rounds) in [(50, 1, 200), (200, 3, 200), (9000, 3, 15)] {
        let (scan, rows) = fixture.table(random, len, spread);
        for _ in 0..rounds {
            let key = |_| {
                (random.usize(..TYPES.len()), Order { descending: random.bool(), nulls_first: random.bool() })
            };
            let keys: Vec<_> = (0..4).map(key).collect();
            let keys = &keys[random.usize(..4)..];
            let mut expected: Vec<Row> =
                rows.iter().map(|row| keys.iter().map(|key| row[key.0].clone()).collect()).collect();
            expected.sort_by(|a, b| {
                let mut orderings = keys.iter().zip(a).zip(b).map(|((key, a), b)| key.1.compare(a, b));
                orderings.find(|ordering| ordering.is_ne()).unwrap_or(std::cmp::Ordering::Equal)
            });
            let limit = random.bool().then(|| random.usize(..60));
            expected.truncate(limit.unwrap_or(len));
            let output: Vec<_> = keys.iter().map(|key| scan.output[key.0]).collect();
            let sort = Op::Sort {
                input: scan.clone().into(),
                keys: keys
                    .iter()
                    .map(|&(place, order)| SortKey { column: scan.output[place], order })
                    .collect(),
                limit: limit.map(|limit| Expr::constant(Value::Int(limit as i64), Type::Int8)),
            };
            assert!(fixture.query(Plan::new(sort), &output).unwrap() == expected, "{keys:?} {limit:?}");
        }
    }
}

#[test]
fn a_query_that_stores_too_much_fails() {
    let (mut fixture, random) = (Fixture::new(), &mut Rng::with_seed(8));
    let (scan, _) = fixture.table(random, 300, 1);
    let key = scan.output[0];
    fixture.engine.allowed_bytes = 1000;
    for plan in [
        scan.clone().aggregate(vec![key], Vec::new()),
        scan.sort(vec![SortKey { column: key, order: Order::default() }]),
    ] {
        assert_eq!(fixture.query(plan, &[key]).unwrap_err().state, twill_types::SqlState::OUT_OF_MEMORY);
    }
}
