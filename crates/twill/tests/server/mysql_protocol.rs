//! What the MySQL port does below SQL: logins, prepared statements, cursors, large packets and KILL.

use std::io::{Read, Write};

use twill::client::{Address, Error};

use crate::harness::{Server, answer};
use crate::mysql_client::MysqlConnection;

pub const PREPARE: u8 = 22;
pub const EXECUTE: u8 = 23;
pub const LONG_DATA: u8 = 24;
pub const FETCH: u8 = 28;
const RESET_CONNECTION: u8 = 31;
const CURSOR_EXISTS: u8 = 1 << 6;
const LAST_ROW_SENT: u8 = 1 << 7;

fn number<T>(outcome: Result<T, Error>) -> String {
    match outcome {
        Err(Error::Server(report)) => report.state,
        Err(error) => panic!("{error}"),
        Ok(_) => "ok".to_owned(),
    }
}

fn open(server: &Server) -> MysqlConnection {
    MysqlConnection::open(&server.mysql_address()).unwrap()
}

/// Returns the statement's id.
fn prepare(connection: &mut MysqlConnection, sql: &str) -> [u8; 4] {
    connection.command(PREPARE, sql.as_bytes()).unwrap();
    let answer = connection.read().unwrap();
    for _ in [answer[5], answer[7]].iter().filter(|count| **count > 0) {
        connection.read_list().unwrap();
    }
    *answer[1..].first_chunk().unwrap()
}

/// Sends the request, and reads up to the rows. Returns the status that follows the columns.
fn execute(connection: &mut MysqlConnection, id: [u8; 4], flags: u8, arguments: &[u8]) -> Result<u8, Error> {
    connection.command(EXECUTE, &[&id[..], &[flags, 1, 0, 0, 0], arguments].concat())?;
    connection.read()?;
    Ok(connection.read_list()?.1)
}

#[test]
fn a_login_is_cached_until_the_password_changes() {
    let server = Server::start();
    let mut admin = server.connect();
    admin.query("CREATE USER ann PASSWORD 'first'").unwrap();
    let with = |password: &str| {
        MysqlConnection::open(&Address {
            user: "ann".into(),
            password: Some(password.into()),
            ..server.mysql_address()
        })
    };
    assert!(!with("first").unwrap().was_cached);
    assert!(with("first").unwrap().was_cached);
    assert_eq!(number(with("second")), "1045");
    admin.query("ALTER USER ann PASSWORD 'second'").unwrap();
    assert_eq!(number(with("first")), "1045");
    assert!(!with("second").unwrap().was_cached);
    assert_eq!(number(MysqlConnection::open(&server.mysql_address().with_database("absent"))), "1049");

    // Both ports count the same failures.
    (0..20).for_each(|_| assert_eq!(number(with("guess")), "1045"));
    assert_eq!(number(with("second")), "1045");
    let ann = Address { user: "ann".into(), password: Some("second".into()), ..server.address.clone() };
    assert_eq!(number(twill::client::Connection::open(&ann)), "28000");
}

#[test]
fn a_server_with_tls_refuses_plain_logins() {
    let server = Server::start_with(|command| command.arg("--tls"));
    assert_eq!(number(MysqlConnection::open(&server.mysql_address())), "3159");
}

#[test]
fn owning_one_database_gives_nothing_in_another() {
    let server = Server::start();
    let mut admin = server.connect();
    for sql in ["CREATE USER ann PASSWORD 'ann'", "CREATE DATABASE hers OWNER ann", "CREATE DATABASE closed"]
    {
        admin.query(sql).unwrap();
    }
    admin.query("CREATE TABLE t (a int); REVOKE CONNECT ON DATABASE closed FROM PUBLIC").unwrap();
    let address = Address { user: "ann".into(), password: Some("ann".into()), ..server.mysql_address() };
    let mut ann = MysqlConnection::open(&address.with_database("hers")).unwrap();
    assert_eq!(ann.answer("CREATE TABLE own (a int)"), "");
    for sql in [
        "CREATE TABLE twill.other (a int)",
        "SELECT * FROM twill.t",
        "DROP TABLE twill.t",
        "SELECT * FROM closed.t",
    ] {
        assert_eq!(ann.answer(sql), "1142", "{sql}");
    }
    assert_eq!(ann.answer("USE closed"), "1044");
}

#[test]
fn parameters_keep_their_types_and_long_data_is_used_once() {
    let server = Server::start();
    let mut connection = open(&server);
    let id = prepare(&mut connection, "SELECT ?, ?");
    let mut row = |long_data: &[&[u8]], arguments: &[u8]| {
        long_data
            .iter()
            .for_each(|piece| connection.command(LONG_DATA, &[&id[..], &[1, 0], piece].concat()).unwrap());
        execute(&mut connection, id, 0, arguments).map(|_| connection.read_list().unwrap().0.concat())
    };
    assert_eq!(number(row(&[], b"\0\0")), "1835");
    assert_eq!(
        row(&[], b"\0\x01\x01\0\xFE\0\xFF\x02hi").unwrap(),
        b"\0\0\xFF\xFF\xFF\xFF\xFF\xFF\xFF\xFF\x02hi"
    );
    assert_eq!(row(&[b"a", b"bc"], b"\x01\0").unwrap(), b"\0\x04\x03abc");
    assert_eq!(row(&[], b"\x03\0").unwrap(), b"\0\x0C");
    connection.command(RESET_CONNECTION, b"").unwrap();
    connection.read().unwrap();
    assert_eq!(number(execute(&mut connection, id, 0, b"\x03\0")), "1243");
}

#[test]
fn a_cursor_keeps_its_rows_while_other_statements_run() {
    let server = Server::start();
    let (mut other, mut connection) = (server.connect(), open(&server));
    other.query("CREATE TABLE t (a int PRIMARY KEY); INSERT INTO t SELECT generate_series(1, 5)").unwrap();
    let id = prepare(&mut connection, "SELECT a FROM t ORDER BY a");
    assert_ne!(execute(&mut connection, id, 1, b"").unwrap() & CURSOR_EXISTS, 0);
    let fetch = |connection: &mut MysqlConnection, count: u8| {
        connection.command(FETCH, &[id, [count, 0, 0, 0]].concat()).unwrap();
        let (rows, status) = connection.read_list()?;
        Ok::<_, Error>((rows.iter().map(|row| row[2]).collect::<Vec<_>>(), status & LAST_ROW_SENT != 0))
    };
    assert_eq!(fetch(&mut connection, 2).unwrap(), (vec![1, 2], false));
    assert_eq!(connection.answer("DELETE FROM t"), "");
    assert_eq!(answer(&mut other, "SELECT count(*) FROM t"), "0");
    assert_eq!(connection.answer("SELEC"), "1064");
    assert_eq!(fetch(&mut connection, 9).unwrap(), (vec![3, 4, 5], true));
    assert_eq!(number(fetch(&mut connection, 1)), "1421");
}

#[test]
fn messages_span_packets_up_to_a_limit() {
    let server = Server::start();
    let mut connection = open(&server);
    // The first row fills a packet exactly, and so does the second query.
    for length in [0xFF_FFFF - 4, 0xFF_FFFF - 15, 17 << 20] {
        let text = "x".repeat(length);
        assert!(connection.answer(&format!("SELECT '{text}' AS a")) == text, "{length}");
    }
    connection.command(3, b"SELECT '\xFF\\0\\'', 'a\0b'").unwrap();
    connection.read().and_then(|_| connection.read_list()).unwrap();
    assert_eq!(connection.read_list().unwrap().0, [b"\x03\xFF\0'\x03a\0b"]);

    for sequence in 0..4 {
        connection
            .stream
            .get_mut()
            .write_all(&[&[0xFF, 0xFF, 0xFF, sequence], &vec![3; 0xFF_FFFF][..]].concat())
            .unwrap();
    }
    connection.stream.get_mut().write_all(&[5, 0, 0, 4]).unwrap();
    assert_eq!(number(connection.read()), "1153");
    assert_eq!(connection.stream.read(&mut [0]).unwrap(), 0);
}

#[test]
fn kill_stops_a_statement_or_a_session() {
    let server = Server::start();
    let (mut victim, mut other) = (open(&server), open(&server));
    assert_eq!(victim.answer("SELECT CONNECTION_ID()"), victim.id.to_string());
    assert_eq!(other.answer("CREATE TABLE t (a int PRIMARY KEY); BEGIN; INSERT INTO t VALUES (1)"), "");
    victim.send("INSERT INTO t VALUES (1)").unwrap();
    while !other.answer("SHOW PROCESSLIST").contains("INSERT") {
        std::thread::yield_now();
    }
    assert_eq!(other.answer(&format!("KILL QUERY {}", victim.id)), "");
    assert_eq!(number(victim.read()), "1317");
    assert_eq!(other.answer(&format!("KILL {}", victim.id)), "");
    assert!(matches!(victim.read(), Err(Error::Io(_))));
}

#[test]
fn names_keys_and_views_reach_across_databases() {
    let server = Server::start();
    let mut connection = MysqlConnection::open(&server.mysql_address().with_database("")).unwrap();
    let setup = "CREATE DATABASE a; CREATE DATABASE b; CREATE TABLE a.t (id int PRIMARY KEY);
        CREATE TABLE b.t (n int, FOREIGN KEY (n) REFERENCES a.t (id)); INSERT INTO a.t VALUES (1), (2);
        INSERT INTO b.t VALUES (2); CREATE VIEW b.v AS SELECT id, n FROM a.t p LEFT JOIN b.t q ON id = n";
    for (sql, expected) in [
        (setup, ""),
        ("SELECT * FROM t", "1046"),
        ("SELECT * FROM b.v ORDER BY id", "1|NULL\n2|2"),
        ("INSERT INTO b.t VALUES (3)", "1452"),
        ("DROP DATABASE a", "3730"),
        ("USE a; PREPARE p FROM 'SELECT max(id) FROM t'; USE b; EXECUTE p; SELECT DATABASE()", "2\nb"),
        ("DROP DATABASE b; CREATE DATABASE b; SELECT DATABASE()", "NULL"),
    ] {
        assert_eq!(connection.answer(sql), expected, "{sql}");
    }
}
