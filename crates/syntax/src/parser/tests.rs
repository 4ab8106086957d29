use twill_types::SqlState;

use crate::ast::ExprKind;
use crate::{Dialect, MAX_DEPTH, parse, parse_expr};

const VALID: &str = r#"
with recursive r(n) as (values (1) union all select n + 1 from r where n < 5) select distinct on (n) * from r
select a b, t.*, sum(x order by y) filter (where z) over (w rows between 1 preceding and current row exclude ties) from t window w as ()
((select 1) union (select 2) order by 1 desc nulls last) offset 1 fetch first 2 rows with ties
select ((select 1) + 1), x in ((select 1) limit 1), (a, b) < row(1, 2), x = any (array[1, 2]) from ((select 1) s cross join lateral f(1) g)
select extract(year from d), substring(s for 2), trim(both 'x' from s), position('a' in s), d at time zone 'utc', interval '1' day
select 1 from a join b join c on x on y natural left join d group by grouping sets ((), (a, b), rollup (a, (b, c))) for update of a skip locked
select e'\u00e9\x41', u&'\0041', $x$a$x$, n'a', 0x_ff, 1_000.5e-3, timestamp(3) with time zone 'now', 'a'::double precision
insert into t as x (a) overriding system value values (default) on conflict (a) do update set (a, b) = (1, 2) where x.a > 0 returning *
update only t u set (a, b) = (select 1, 2) from v where case when a then b else c end between symmetric 1 and 2
create table if not exists s.t (a int generated always as identity (start 5) primary key, b text default 'x' not null references u on delete cascade, unique (a, b)) with (fillfactor = 100)
create unique index on t using btree (a desc nulls last) include (b)
alter table only t add constraint c check (a > 0), alter b type int using b::int, drop column if exists c cascade
copy t (a) from stdin with delimiter as '|' csv header force not null a
begin isolation level repeatable read, read only
explain (analyze, costs off) execute p(1)
set local time zone -7
"#;

fn state(sql: &str) -> SqlState {
    parse(sql, Dialect::Postgres).map_or_else(|error| error.state, |_| SqlState::SUCCESS)
}

/// The tree in full parentheses.
fn shape(sql: &str) -> String {
    fn show(kind: &ExprKind) -> String {
        match kind {
            ExprKind::Number(text) => text.clone(),
            ExprKind::Unary(op, input) => format!("({op}{})", show(&input.kind)),
            ExprKind::Binary(op, left, right) => format!("({} {op} {})", show(&left.kind), show(&right.kind)),
            ExprKind::Not(input) => format!("(not {})", show(&input.kind)),
            ExprKind::Is { input, .. } => format!("({} is)", show(&input.kind)),
            ExprKind::Cast(input, _) => format!("({}::)", show(&input.kind)),
            other => panic!("unexpected {other:?}"),
        }
    }
    show(&parse_expr(sql, Dialect::Postgres).unwrap().kind)
}

#[test]
fn operators_bind_as_in_postgres() {
    assert_eq!(shape("-1::int ^ 2 * 3 + 4 || 5"), "(((((-(1::)) ^ 2) * 3) + 4) || 5)");
    assert_eq!(shape("not 1 like 2 != 3 is null"), "(not (((1 ~~ 2) <> 3) is))");
    assert_eq!(shape("1<-2--3"), "(1 < (-2))");
    assert_eq!(state("select 1 < 2 < 3"), SqlState::SYNTAX_ERROR);
}

#[test]
fn errors_point_at_the_token() {
    let error = parse("select 1; select 'é' from from", Dialect::Postgres).unwrap_err();
    assert_eq!((error.message.as_str(), error.position), ("syntax error at or near \"from\"", Some(27)));
}

#[test]
fn missing_features_are_not_syntax_errors() {
    for sql in ["create function f()", "create trigger t", "select * from t tablesample system (1)"] {
        assert_eq!(state(sql), SqlState::FEATURE_NOT_SUPPORTED, "{sql}");
    }
}

#[test]
fn valid_statements_parse_and_damaged_ones_never_panic() {
    let statements: Vec<_> = VALID.trim().lines().collect();
    for sql in &statements {
        assert_eq!(parse(sql, Dialect::Postgres).unwrap()[0].range, 0..sql.len());
    }
    let mut rng = fastrand::Rng::with_seed(7);
    for _ in 0..20_000 {
        let [head, tail] = [(); 2].map(|()| statements[rng.usize(..statements.len())]);
        let sql = [
            &head[..rng.usize(..head.len())],
            ["", "é", " "][rng.usize(..3)],
            &tail[rng.usize(..tail.len())..],
        ]
        .concat();
        if let Err(error) = parse(&sql, Dialect::Postgres) {
            assert!(sql.is_char_boundary(error.position.unwrap_or(0)), "{sql}");
        }
    }
}

#[test]
fn depth_is_limited_but_length_is_not() {
    let shapes = [
        ("select ", "(", "1", ")"),
        ("select ", "- ", "1", ""),
        ("select ", "", "1", "+1"),
        ("select ", "(", "1", "+1+1+1)"),
        ("", "select * from (", "select 1", ") s"),
        ("", "", "select 1", " union select 1"),
        ("select from ", "", "t", " join t on true"),
        ("", "with a as (", "select 1", ") select 1"),
    ];
    let run = move || {
        for (start, open, middle, close) in shapes {
            let repeated = |count: usize| [start, &open.repeat(count), middle, &close.repeat(count)].concat();
            assert_eq!(state(&repeated(MAX_DEPTH / 5)), SqlState::SUCCESS, "{open}{close}");
            assert_eq!(state(&repeated(MAX_DEPTH)), SqlState::STATEMENT_TOO_COMPLEX, "{open}{close}");
        }
        assert_eq!(state(&format!("select 1 in (1{})", ",1".repeat(20_000))), SqlState::SUCCESS);
        assert_eq!(state(&format!("select true{}", " or 1 = 1".repeat(20_000))), SqlState::SUCCESS);
    };
    std::thread::Builder::new().stack_size(64 << 20).spawn(run).unwrap().join().unwrap();
}
