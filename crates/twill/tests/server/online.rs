//! Changes of layout under traffic, across crashes, and after shards are added.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::Duration;

use twill::client::{Connection, Error};

use crate::harness::{Server, answer};

const ACCOUNTS: u32 = 3000;

/// Transfers, and moves of accounts between branches and codes. Gives how many transfers committed.
fn transfer_until(connection: &mut Connection, seed: u64, stop: &AtomicBool) -> usize {
    let (mut random, mut committed) = (fastrand::Rng::with_seed(seed), 0);
    while !stop.load(Relaxed) {
        let ([from, to], branch) = ([(); 2].map(|()| random.u32(1..=ACCOUNTS)), random.u8(..20));
        let level = ["READ COMMITTED", "REPEATABLE READ", "SERIALIZABLE"][random.usize(..3)];
        let sql = format!(
            "BEGIN ISOLATION LEVEL {level};
            UPDATE account SET balance = balance - 7, branch = {branch}, code = -code WHERE id = {from};
            UPDATE account SET balance = balance + 7 WHERE id = {to};
            INSERT INTO transfer (branch, account) VALUES ({branch}, {from});
            COMMIT"
        );
        match connection.query(&sql) {
            Ok(_) => committed += 1,
            Err(Error::Server(report)) if report.state.starts_with("40") => {
                drop(connection.query("ROLLBACK").unwrap())
            }
            Err(error) => panic!("{sql}: {error}"),
        }
    }
    committed
}

#[test]
fn no_write_is_lost_and_no_snapshot_is_torn_while_layouts_change() {
    let server = Server::with_shards(4);
    let (admin, stop) = (&mut server.connect(), AtomicBool::new(false));
    let setup = format!(
        "CREATE TABLE account (id int PRIMARY KEY, branch int, code int UNIQUE, balance int) PARTITION BY HASH (branch);
        CREATE TABLE transfer (id serial PRIMARY KEY, branch int, account int REFERENCES account) PARTITION BY HASH (branch);
        INSERT INTO account SELECT n, n % 20, n, 100 FROM generate_series(1, {ACCOUNTS}) n"
    );
    admin.query(&setup).unwrap();
    let changes = [
        "ALTER TABLE account SPLIT PARTITION p0 INTO (p0, half)",
        "CREATE GLOBAL INDEX by_balance ON account (balance) INCLUDE (code)",
        "CREATE INDEX by_terms ON account USING gin ((ARRAY[code, balance + 10000]))",
        "ALTER TABLE transfer MOVE PARTITIONS p1, p2 TO SHARD 3",
        "ALTER TABLE account MERGE PARTITIONS p0, half TO p0",
        "CREATE UNIQUE INDEX by_code ON account (code, id)",
        "REBALANCE",
        "ALTER TABLE account PARTITION BY RANGE (id) (PARTITION low VALUES LESS THAN (900), PARTITION high VALUES LESS THAN (MAXVALUE))",
        "ALTER TABLE account SPLIT PARTITION high",
        "ALTER TABLE transfer BROADCAST",
        "ALTER TABLE account REMOVE PARTITIONING",
    ];
    let total = format!("{ACCOUNTS}|{}", ACCOUNTS * 100);
    let committed: usize = thread::scope(|scope| {
        let (server, stop, total) = (&server, &stop, &total);
        let writers =
            [1, 2, 3].map(|seed| scope.spawn(move || transfer_until(&mut server.connect(), seed, stop)));
        let reader = scope.spawn(move || {
            let connection = &mut server.connect();
            for engine in ["row", "column"].into_iter().cycle().take_while(|_| !stop.load(Relaxed)) {
                connection
                    .query(&format!(
                        "SET engine = '{engine}'; BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1"
                    ))
                    .unwrap();
                thread::sleep(Duration::from_millis(60));
                assert_eq!(answer(connection, "SELECT count(*), sum(balance) FROM account; COMMIT"), *total);
            }
        });
        let outcomes = changes.map(|change| answer(admin, change));
        stop.store(true, Relaxed);
        assert_eq!(outcomes, [""; 11]);
        reader.join().unwrap();
        writers.into_iter().map(|writer| writer.join().unwrap()).sum()
    });
    admin.query("SET engine = 'row'").unwrap();
    assert_eq!(answer(admin, "SELECT count(*) FROM transfer"), committed.to_string());
    let by_each_index = "SELECT count(*), sum(a.balance) FROM account a
        WHERE (SELECT max(code) FROM account b WHERE b.code = a.code) = a.code
        AND (SELECT id FROM account c WHERE c.id = a.id) = a.id";
    assert_eq!(answer(admin, by_each_index), total);
    let by_balance =
        "SELECT count(*), sum(balance) FROM (SELECT balance FROM account ORDER BY balance LIMIT 100000) b";
    assert!(answer(admin, &format!("EXPLAIN {by_balance}")).contains("using by_balance"));
    assert_eq!(answer(admin, by_balance), total);
    let by_terms = format!(
        "SELECT count(*), sum(balance) FROM generate_series(-{ACCOUNTS}, {ACCOUNTS}) n
        JOIN account ON ARRAY[code, balance + 10000] @> ARRAY[n]"
    );
    assert!(answer(admin, &format!("EXPLAIN {by_terms}")).contains("using by_terms"));
    assert_eq!(answer(admin, &by_terms), total);
}

#[test]
fn a_job_that_a_crash_cuts_short_leaves_nothing_behind() {
    let mut server = Server::with_shards(4);
    let (mut admin, mut holder, mut watcher) = (server.connect(), server.connect(), server.connect());
    admin.query("CREATE TABLE t (id int PRIMARY KEY, v int UNIQUE); INSERT INTO t SELECT n, -n FROM generate_series(1, 2000) n").unwrap();
    admin.query("ALTER TABLE t MOVE PARTITIONS p1 TO SHARD 0").unwrap();
    let state = "SELECT * FROM sys.partitions";
    let stored = "SELECT value FROM sys.metrics WHERE name = 'partitions'";
    let before = [state, stored].map(|sql| answer(&mut admin, sql));
    holder.query("BEGIN; SELECT FROM t LIMIT 1").unwrap();
    admin.send("ALTER TABLE t SPLIT PARTITION p0").unwrap();
    while answer(&mut watcher, "SELECT progress FROM sys.jobs WHERE state = 'waiting'") != "99" {
        thread::sleep(Duration::from_millis(10));
    }
    server.stop("KILL");
    server.start_again(|command| command);

    let connection = &mut server.connect();
    assert_eq!([state, stored].map(|sql| answer(connection, sql)), before);
    assert_eq!(
        answer(connection, "SELECT action, state FROM sys.jobs ORDER BY id"),
        "MOVE PARTITIONS|done\nSPLIT PARTITION|rolled back"
    );
    assert_eq!(answer(connection, "ALTER TABLE t SPLIT PARTITION p0"), "");
    assert_eq!(answer(connection, "SELECT count(*), (SELECT id FROM t WHERE v = -7) FROM t"), "2000|7");
}

#[test]
fn rebalance_spreads_a_database_over_added_shards() {
    let mut server = Server::start();
    let setup = "CREATE TABLE plain (id int PRIMARY KEY, v int UNIQUE);
        CREATE TABLE hashed (id serial PRIMARY KEY, k text) PARTITION BY HASH (k) PARTITIONS 1;
        CREATE TABLE copied (id int PRIMARY KEY) BROADCAST;
        INSERT INTO plain SELECT n, -n FROM generate_series(1, 4000) n;
        INSERT INTO hashed (k) SELECT id FROM plain;
        INSERT INTO copied SELECT id FROM plain";
    server.connect().query(setup).unwrap();
    server.stop("TERM");
    server.start_again(|command| command.args(["--shards", "4"]));

    let connection = &mut server.connect();
    assert_eq!(answer(connection, "REBALANCE"), "");
    let spread = "SELECT table_name, count(*) FILTER (WHERE total > 600) FROM
        (SELECT table_name, sum(rows) total FROM sys.partitions
            WHERE index_name LIKE '%pkey' GROUP BY table_name, shard) s GROUP BY 1 ORDER BY 1";
    assert_eq!(answer(connection, spread), "copied|4\nhashed|4\nplain|4");
    let jobs = answer(connection, "SELECT count(*) FROM sys.jobs");
    assert_eq!(answer(connection, "REBALANCE"), "");
    assert_eq!(answer(connection, "SELECT count(*) FROM sys.jobs"), jobs);
    assert_eq!(
        answer(connection, "SELECT count(*) FROM plain JOIN hashed USING (id) JOIN copied USING (id)"),
        "4000"
    );
    for duplicate in ["plain VALUES (0, -4000)", "hashed VALUES (4000, 'other')", "copied VALUES (1)"] {
        assert_eq!(answer(connection, &format!("INSERT INTO {duplicate}")), "23505");
    }
}

#[test]
fn the_remedy_that_an_error_names_is_one_that_works() {
    let server = Server::with_shards(4);
    let mut connection = server.connect();
    let setup = "CREATE TABLE t (id int PRIMARY KEY, v int) SINGLE;
        CREATE GLOBAL INDEX by_v ON t (v) PARTITION BY LIST (v) (PARTITION one VALUES IN (1))";
    connection.query(setup).unwrap();
    for (sql, remedy, rest) in [
        ("INSERT INTO t VALUES (1, 2)", "ALTER INDEX by_v ADD PARTITION", "(PARTITION rest DEFAULT)"),
        ("ALTER TABLE t MOVE PARTITIONS p0 TO SHARD 1", "ALTER TABLE t SINGLE ON SHARD", "1"),
    ] {
        let Err(Error::Server(report)) = connection.query(sql) else { panic!("{sql} did not fail") };
        assert!(report.notes.iter().any(|(_, note)| note.contains(remedy)), "{sql}");
        connection.query(&format!("{remedy} {rest}")).unwrap();
    }
}
