//! Random statements give the same answers on one shard as under random partitionings on four, also
//! while those are split, merged, moved and replaced. `TWILL_SEEDS=500` searches longer.

use std::env;

use fastrand::Rng;

use crate::harness::{Server, answer, connect};
use crate::random_sql::{COLUMNS, Generator, TABLES};

const STATEMENTS: usize = 70;

fn one_of<'a>(random: &mut Rng, choices: &[&'a str]) -> &'a str {
    choices[random.usize(..choices.len())]
}

/// A clause under which every row has a partition.
fn clause(random: &mut Rng) -> String {
    let (key, count) =
        (one_of(random, &["id", "id", "a", "a", "b", "a % 3", "id / 4"]), [2, 4, 4, 7][random.usize(..4)]);
    let below = one_of(
        random,
        &["", "", "", "SUBPARTITION BY HASH (b) SUBPARTITIONS 2", "SUBPARTITION BY KEY (s) SUBPARTITIONS 3"],
    );
    match random.u8(..12) {
        0 => String::new(),
        1 => format!("SINGLE ON SHARD {}", random.u8(..2)),
        2 => "BROADCAST".to_owned(),
        3..=5 => format!("PARTITION BY HASH ({key}) PARTITIONS {count}"),
        6 => format!("PARTITION BY HASH ({}) PARTITIONS 4", one_of(random, &["a, b", "s", "n"])),
        7 => format!("PARTITION BY KEY ({}) PARTITIONS 4", one_of(random, &["a, b", "a, id", "id, s"])),
        8 => format!("PARTITION BY RANGE ({key}) {below} (PARTITION p0 VALUES LESS THAN (2), PARTITION p1 VALUES LESS THAN (5), PARTITION p2 VALUES LESS THAN (MAXVALUE))"),
        9 => format!("PARTITION BY RANGE ({key}) {below} (PARTITION p0 VALUES FROM (0) TO (2), PARTITION p1 VALUES FROM (3) TO (9), PARTITION p2 DEFAULT)"),
        10 => "PARTITION BY RANGE COLUMNS (a, b) (PARTITION p0 VALUES FROM (1, 1) TO (3, 2), PARTITION p1 VALUES FROM (3, 2) TO (5, MAXVALUE), PARTITION p2 DEFAULT)".to_owned(),
        _ => format!("PARTITION BY LIST ({key}) {below} (PARTITION p0 VALUES IN (0, 3), PARTITION p1 VALUES IN (1, NULL), PARTITION p2 DEFAULT)"),
    }
}

/// It may be refused, as when the partition does not exist.
fn change(random: &mut Rng) -> String {
    let (table, part) = (one_of(random, &TABLES), random.u8(..3));
    match random.u8(..7) {
        0 => format!("ALTER TABLE {table} SPLIT PARTITION p{part}"),
        1 | 2 => format!("ALTER TABLE {table} SPLIT PARTITION p{part} AT ({})", random.u8(..7)),
        3 => format!("ALTER TABLE {table} MERGE PARTITIONS p{part}, p{} TO p{part}", part + 1),
        4 => format!("ALTER TABLE {table} MOVE PARTITIONS p{part} TO SHARD {}", random.u8(..4)),
        5 => format!("ALTER TABLE {table} {}", clause(random)),
        _ => "REBALANCE".to_owned(),
    }
}

/// Each statement for one shard and for four. Tables often share a clause, so that they join in the shards.
fn schema(random: &mut Rng, is_large: bool) -> Vec<[String; 2]> {
    let (mut statements, shared) = (Vec::new(), clause(random));
    for (table, rows) in TABLES.into_iter().zip([if is_large { 21_000 } else { 40 }, 16, 7]) {
        let key = one_of(
            random,
            &["int PRIMARY KEY", "int PRIMARY KEY", "serial PRIMARY KEY", "int UNIQUE", "int"],
        );
        let more =
            if key == "int" { "" } else { one_of(random, &["", "", ", UNIQUE (s, id)", ", UNIQUE (id, n)"]) };
        let create = format!("CREATE TABLE {table} (id {key}, {COLUMNS}{more})");
        statements.push([
            create.clone(),
            format!("{create} {}", if random.bool() { shared.clone() } else { clause(random) }),
        ]);
        let fill = format!(
            "INSERT INTO {table} SELECT i, nullif(i * {} % 7, 6), nullif(i / 3 % 5, 4), nullif(i % 5, 3) / 2.0, \
             nullif(substr('xyz', 1, i % 4), 'xyz') FROM generate_series(0, {rows}) i",
            random.u8(1..7)
        );
        statements.push([fill.clone(), fill]);
        for _ in 0..random.u8(..3) {
            let columns =
                one_of(random, &["(a)", "(b, a DESC)", "(s) INCLUDE (n)", "(a, id) INCLUDE (b)", "(n)"]);
            let scope = one_of(random, &["", "", "GLOBAL", "LOCAL"]);
            let scope = if statements.iter().any(|[_, own]| own.contains("BROADCAST")) { "" } else { scope };
            statements.push(["", scope].map(|scope| format!("CREATE {scope} INDEX ON {table} {columns}")));
        }
    }
    statements
}

fn sorted_unless_ordered(sql: &str, answer: String) -> String {
    let mut lines: Vec<_> = answer.lines().collect();
    if !sql.ends_with("-- ordered") {
        lines.sort_unstable();
    }
    lines.join("\n")
}

#[test]
fn answers_do_not_depend_on_partitioning() {
    let servers = [1, 4].map(Server::with_shards);
    let seeds: u64 = env::var("TWILL_SEEDS").map_or(24, |seeds| seeds.parse().unwrap());
    let first: u64 = env::var("TWILL_FIRST_SEED").map_or(0, |seed| seed.parse().unwrap());
    let (mut gathers, mut parallel, mut changes) = (0, 0, 0);
    for seed in first..first + seeds {
        let (random, is_large) = (&mut Rng::with_seed(seed), seed % 12 == 11);
        let mut connections = servers.each_ref().map(|server| {
            assert_eq!(answer(&mut server.connect(), &format!("CREATE DATABASE d{seed}")), "");
            connect(&server.address.with_database(&format!("d{seed}")))
        });
        let mut history = Vec::new();
        for pair in schema(random, is_large) {
            for (connection, sql) in connections.iter_mut().zip(&pair) {
                assert_eq!(answer(connection, sql), "", "seed {seed}: {sql}");
            }
            history.push(pair[1].clone());
        }
        let [plain, partitioned] = &mut connections;
        let mut generator = Generator::new(random.fork(), is_large);
        let contents = TABLES.map(|table| format!("SELECT * FROM {table}"));
        for sql in (0..STATEMENTS).map(|_| generator.statement()).chain(contents) {
            if random.u8(..12) == 0 {
                history.push(change(random));
                let outcome = answer(partitioned, &history[history.len() - 1]);
                assert!(!outcome.starts_with("XX"), "seed {seed}: {}", history.join(";\n"));
                changes += usize::from(outcome.is_empty());
            }
            let engine = one_of(random, &["row", "row", "row", "column"]);
            let plan = answer(partitioned, &format!("SET engine = '{engine}'; EXPLAIN {sql}"));
            gathers += usize::from(plan.contains("Gather"));
            parallel += usize::from(plan.contains("Parallel Gather"));
            // A query's second and third runs take its generic plan.
            let expected = sorted_unless_ordered(&sql, answer(plain, &sql));
            let is_refused = plan.len() == "42601".len() && !sql.contains("ON CONFLICT");
            assert!(!is_refused, "seed {seed}: error {plan} for {sql}");
            for _ in 0..if sql.starts_with("SELECT") && !is_large { 3 } else { 1 } {
                let found = sorted_unless_ordered(&sql, answer(partitioned, &sql));
                assert!(
                    found == expected,
                    "seed {seed}:\n{};\n{sql}\n{plan}\n-- expected\n{expected:.2000}\n-- found\n{found:.2000}",
                    history.join(";\n")
                );
            }
            history.extend((!sql.starts_with("SELECT")).then_some(sql));
        }
        drop(connections);
        for server in &servers {
            assert_eq!(answer(&mut server.connect(), &format!("DROP DATABASE d{seed}")), "");
        }
    }
    println!("{gathers} plans gathered, {parallel} of them in parallel, and {changes} changes were made");
    assert!(seeds < 24 || (gathers > 0 && parallel > 0 && changes > 0));
}
