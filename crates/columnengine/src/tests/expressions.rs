use twill_functions::{Param, functions};
use twill_plan::{CompareOp, ExprKind, ValueSet};

use super::*;

const NAMES: [&str; 16] = [
    "+", "-", "*", "/", "%", "abs", "round", "trunc", "floor", "ceil", "length", "substr", "left", "||",
    "upper", "lower",
];

pub struct Generator<'a> {
    pub random: &'a mut Rng,
    pub columns: &'a [ColumnId],
}

impl Generator<'_> {
    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())]
    }

    fn value(&mut self, ty: Type) -> Value {
        let spread = self.random.u8(..4);
        if self.random.u8(..12) == 0 { Value::Null } else { random_value(self.random, ty, spread) }
    }

    fn leaf(&mut self, ty: Type) -> Expr {
        let columns: Vec<_> = self.columns.iter().zip(TYPES).filter(|(_, own)| own.base() == ty).collect();
        match self.random.u8(..3) {
            0 => Expr::constant(self.value(ty), ty),
            _ => Expr::column(*self.pick(&columns).0, ty),
        }
    }

    fn several(&mut self, types: &[Type], depth: u8) -> Vec<Expr> {
        types.iter().map(|&ty| self.expr(ty, depth)).collect()
    }

    pub fn expr(&mut self, ty: Type, depth: u8) -> Expr {
        let Some(depth) = depth.checked_sub(1).filter(|_| self.random.u8(..6) > 0) else {
            return self.leaf(ty);
        };
        let other = self.pick(&TYPES).base();
        let kind = match self.random.u8(..10) {
            0 => ExprKind::Case(self.several(&[Type::Bool, ty, Type::Bool, ty, ty], depth)),
            1 => ExprKind::Coalesce(self.several(&[ty; 3], depth)),
            4 => ExprKind::Call(
                &functions(self.pick(&["greatest", "least"]))[0],
                self.several(&[ty; 2], depth),
            ),
            _ if ty == Type::Bool => self.condition(other, depth),
            2 | 3 if ty.is_number() && other.is_number() => {
                let to = if ty == Type::NUMERIC && self.random.bool() { MONEY } else { ty };
                return Expr::new(
                    ExprKind::Cast { input: self.expr(other, depth).into(), explicit: true },
                    to,
                );
            }
            _ => {
                let exact = |param: &Param| match param {
                    Param::Exact(ty) if TYPES.contains(ty) => Some(*ty),
                    _ => None,
                };
                let overloads = NAMES.iter().flat_map(|name| functions(name)).filter(|function| {
                    function.signature.returns == Some(ty)
                        && function.signature.params.iter().all(|p| exact(p).is_some())
                });
                let function = self.pick(&overloads.collect::<Vec<_>>());
                let types: Vec<_> = function.signature.params.iter().filter_map(exact).collect();
                let mut arguments = self.several(&types, depth);
                if let ("round" | "trunc", [_, scale]) = (function.signature.name, &mut arguments[..]) {
                    *scale = Expr::constant(Value::Int(self.random.i64(-1..5)), Type::Int4);
                }
                ExprKind::Call(function, arguments)
            }
        };
        Expr::new(kind, ty)
    }

    fn condition(&mut self, ty: Type, depth: u8) -> ExprKind {
        use CompareOp::*;
        match self.random.u8(..12) {
            0 => ExprKind::And(self.several(&[Type::Bool; 3], depth)),
            1 => ExprKind::Or(self.several(&[Type::Bool; 3], depth)),
            2 => ExprKind::Not(self.expr(Type::Bool, depth).into()),
            3 => ExprKind::IsNull(self.expr(ty, depth).into()),
            4 => ExprKind::Same([self.expr(ty, depth), self.expr(ty, depth)].into()),
            5 | 6 => {
                let values = (0..self.random.u8(..6)).map(|_| self.value(ty)).collect();
                ExprKind::InSet(self.expr(ty, depth).into(), ValueSet::new(values).into())
            }
            7 => {
                let pattern = Value::text(self.pick(&["%aba%", "a%", "%é_b%", "_", "%bab%A", "%"]));
                let like = &functions(self.pick(&["~~", "!~~", "~~*", "!~~*"]))[0];
                ExprKind::Call(like, vec![self.expr(Type::Text, depth), Expr::constant(pattern, Type::Text)])
            }
            _ => ExprKind::Compare(
                self.pick(&[Eq, Ne, Lt, Le, Gt, Ge]),
                [self.expr(ty, depth), self.expr(ty, depth)].into(),
            ),
        }
    }
}

#[test]
fn expressions_give_the_interpreters_values_and_errors() {
    let (mut fixture, random) = (Fixture::new(), &mut Rng::with_seed(1));
    let results = TYPES.map(|ty| fixture.new_column(ty));
    for round in 0..24 {
        let (scan, rows) = fixture.table(random, [1, 7, 150][round % 3], (round % 4) as u8);
        for _ in 0..300 {
            let (place, depth) = (random.usize(..TYPES.len()), random.u8(1..4));
            let expr = Generator { random, columns: &scan.output }.expr(TYPES[place].base(), depth);
            let expected = fixture.interpret(&expr, &scan.output, &rows);
            let plan = scan.clone().project(vec![(results[place], expr.clone())]);
            match (fixture.query(plan, &[scan.output[0], results[place]]), expected) {
                (Ok(found), Ok(expected)) => {
                    let expected = rows.iter().zip(expected).map(|(row, value)| vec![row[0].clone(), value]);
                    assert_same_rows(found, expected.collect(), &expr);
                }
                (found, expected) => {
                    assert!(found.is_err() && expected.is_err(), "{found:?} {expected:?} {expr:?}")
                }
            }
        }
    }
}

#[test]
fn scans_keep_the_rows_that_meet_their_filters() {
    let (mut fixture, random) = (Fixture::new(), &mut Rng::with_seed(2));
    for (len, spread) in [(4500, 3), (2100, 1), (300, 2), (70, 3)] {
        let (scan, rows) = fixture.table(random, len, spread);
        for _ in 0..150 {
            let filter = [1, 1 + random.u8(..2)]
                .map(|depth| Generator { random, columns: &scan.output }.expr(Type::Bool, depth));
            let Ok(passes) = fixture.interpret(&Expr::and(filter.to_vec()), &scan.output, &rows) else {
                continue;
            };
            let mut plan = scan.clone();
            let Op::Scan(table) = &mut plan.op else { unreachable!() };
            table.filter = filter.to_vec();
            let expected = rows
                .iter()
                .zip(passes)
                .filter(|(_, passes)| passes.is_true())
                .map(|(row, _)| row[..3].to_vec());
            assert_same_rows(fixture.query(plan, &scan.output[..3]).unwrap(), expected.collect(), &filter);
        }
    }
}

#[test]
fn like_searches_strings_that_have_no_dictionary() {
    let (mut fixture, random) = (Fixture::new(), &mut Rng::with_seed(3));
    let (scan, rows) = fixture.table(random, 500, 3);
    let (text, result) = (fixture.new_column(Type::Text), fixture.new_column(Type::Bool));
    let joined =
        functions("||").iter().find(|function| function.signature.params == [Param::Exact(Type::Text); 2]);
    let parts = [8, 9].map(|place| Expr::column(scan.output[place], Type::Text));
    let joined = Expr::new(ExprKind::Call(joined.unwrap(), parts.into()), Type::Text);
    for pattern in ["%aba%", "%ab%éa", "%é_bb_%"] {
        let like = |text| {
            Expr::new(
                ExprKind::Call(
                    &functions("~~")[0],
                    vec![text, Expr::constant(Value::text(pattern), Type::Text)],
                ),
                Type::Bool,
            )
        };
        let plan = scan
            .clone()
            .project(vec![(text, joined.clone())])
            .project(vec![(result, like(Expr::column(text, Type::Text)))]);
        let expected = fixture.interpret(&like(joined.clone()), &scan.output, &rows).unwrap();
        let expected = rows.iter().zip(expected).map(|(row, value)| vec![row[0].clone(), value]);
        assert_same_rows(
            fixture.query(plan, &[scan.output[0], result]).unwrap(),
            expected.collect(),
            &pattern,
        );
    }
}
