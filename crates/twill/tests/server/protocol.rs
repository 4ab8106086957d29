//! The wire protocol, message by message.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpStream};

use fallible_iterator::FallibleIterator;
use postgres_protocol::message::backend::Message;
use twill::client::{Address, Connection, Error, Report};

use crate::harness::{Server, answer};

const TEXT: u16 = 0;
const BINARY: u16 = 1;

pub fn message(kind: &str, parts: &[&[u8]]) -> Vec<u8> {
    let body = parts.concat();
    [kind.as_bytes(), &(body.len() as u32 + 4).to_be_bytes(), &body].concat()
}

pub fn query(sql: &str) -> Vec<u8> {
    message("Q", &[sql.as_bytes(), b"\0"])
}

pub fn parse(name: &str, sql: &str) -> Vec<u8> {
    message("P", &[format!("{name}\0{sql}\0\0\0").as_bytes()])
}

/// `format` is for both parameters and results.
pub fn bind(portal: &str, statement: &str, format: u16, params: &[&[u8]]) -> Vec<u8> {
    let formats = [1u16.to_be_bytes(), format.to_be_bytes()].concat();
    let values: Vec<u8> =
        params.iter().flat_map(|value| [&(value.len() as u32).to_be_bytes(), *value].concat()).collect();
    message(
        "B",
        &[
            format!("{portal}\0{statement}\0").as_bytes(),
            &formats,
            &(params.len() as u16).to_be_bytes(),
            &values,
            &formats,
        ],
    )
}

pub fn execute(portal: &str, max_rows: u32) -> Vec<u8> {
    message("E", &[portal.as_bytes(), b"\0", &max_rows.to_be_bytes()])
}

pub fn run(sql: &str) -> Vec<u8> {
    [parse("", sql), bind("", "", TEXT, &[]), execute("", 0)].concat()
}

pub fn sync() -> Vec<u8> {
    message("S", &[])
}

/// Sends the messages, and sums up the replies to the next ReadyForQuery or request for COPY data.
fn exchange(connection: &mut Connection, messages: &[Vec<u8>]) -> String {
    connection.stream().write_all(&messages.concat()).unwrap();
    let mut replies: Vec<String> = Vec::new();
    while !replies.last().is_some_and(|last| last.starts_with("ready") || last == "copy in") {
        replies.push(match connection.read().unwrap() {
            Message::ParseComplete | Message::BindComplete | Message::CloseComplete => continue,
            Message::ParameterDescription(body) => {
                format!("params {:?}", body.parameters().collect::<Vec<_>>().unwrap())
            }
            Message::RowDescription(body) => format!(
                "columns {:?}",
                body.fields().map(|field| Ok(field.type_oid())).collect::<Vec<_>>().unwrap()
            ),
            Message::DataRow(body) => {
                let values =
                    body.ranges().map(|range| Ok(body.buffer()[range.unwrap()].escape_ascii().to_string()));
                values.collect::<Vec<_>>().unwrap().join("|")
            }
            Message::CommandComplete(body) => body.tag().unwrap().into(),
            Message::ErrorResponse(body) => Report::read(body.fields()).unwrap().state,
            Message::NoticeResponse(body) => Report::read(body.fields()).unwrap().severity,
            Message::ParameterStatus(body) => format!("{}={}", body.name().unwrap(), body.value().unwrap()),
            Message::ReadyForQuery(body) => format!("ready {}", char::from(body.status())),
            Message::PortalSuspended => "suspended".into(),
            Message::NoData => "no data".into(),
            Message::NotificationResponse(body) => {
                format!("{}: {}", body.channel().unwrap(), body.message().unwrap())
            }
            Message::CopyOutResponse(_) | Message::CopyDone => continue,
            Message::CopyData(body) => body.data().escape_ascii().to_string(),
            Message::EmptyQueryResponse => "empty".into(),
            Message::CopyInResponse(_) => "copy in".into(),
            _ => panic!("unexpected message after {replies:?}"),
        });
    }
    replies.join(", ")
}

/// All that the server says to a new connection that sends these bytes and no more.
fn before_login(server: &Server, bytes: &[u8]) -> String {
    let mut stream = TcpStream::connect((server.address.host.as_str(), server.address.port)).unwrap();
    stream.write_all(bytes).unwrap();
    stream.shutdown(Shutdown::Write).unwrap();
    let mut reply = Vec::new();
    stream.read_to_end(&mut reply).unwrap();
    reply.escape_ascii().to_string()
}

#[test]
fn parameters_are_inferred_and_travel_as_text_or_binary() {
    let server = Server::start();
    let connection = &mut server.connect();
    let prepare = [parse("s", "SELECT $1 + 1, upper($2)"), message("D", &[b"Ss\0"]), sync()];
    assert_eq!(exchange(connection, &prepare), "params [23, 25], columns [23, 25], ready I");
    let mut call = |format: u16, params: &[&[u8]]| {
        exchange(connection, &[bind("", "s", format, params), execute("", 0), sync()])
    };
    assert_eq!(call(TEXT, &[b"41", b"a"]), "42|A, SELECT 1, ready I");
    assert_eq!(call(BINARY, &[b"\0\0\0A", b"a"]), r"\x00\x00\x00B|A, SELECT 1, ready I");
    assert_eq!(call(TEXT, &[b"x", b"a"]), "22P02, ready I");
    assert_eq!(call(TEXT, &[b"1", b"\xff"]), "22021, ready I");
    assert_eq!(call(BINARY, &[b"\0\0\0\0\0", b"a"]), "22P03, ready I");
    assert_eq!(call(TEXT, &[b"1"]), "08P01, ready I");
    assert_eq!(
        exchange(connection, &[message("C", &[b"Ss\0"]), bind("", "s", TEXT, &[]), sync()]),
        "26000, ready I"
    );
}

#[test]
fn a_pipeline_is_one_transaction_and_skips_to_its_sync() {
    let server = Server::start();
    let connection = &mut server.connect();
    answer(connection, "CREATE TABLE t (id int PRIMARY KEY)");
    let insert = || run("INSERT INTO t VALUES (1)");
    assert_eq!(
        exchange(connection, &[insert(), insert(), run("SELECT 1"), sync()]),
        "INSERT 0 1, 23505, ready I"
    );
    assert_eq!(exchange(connection, &[insert(), run(""), sync()]), "INSERT 0 1, empty, ready I");
    assert_eq!(exchange(connection, &[run("BEGIN"), insert(), sync()]), "BEGIN, 23505, ready E");
    assert_eq!(exchange(connection, &[query("COMMIT")]), "ROLLBACK, ready I");
}

#[test]
fn portals_stream_side_by_side_and_end_with_their_transaction() {
    let server = Server::start();
    let connection = &mut server.connect();
    let endless = parse("s", "SELECT * FROM generate_series(1, 1000000000000)");
    let open = [
        run("BEGIN"),
        endless,
        bind("a", "s", TEXT, &[]),
        bind("b", "s", TEXT, &[]),
        execute("a", 2),
        sync(),
    ];
    assert_eq!(exchange(connection, &open), "BEGIN, 1, 2, suspended, ready T");
    assert_eq!(
        exchange(connection, &[execute("b", 1), execute("a", 1), sync()]),
        "1, suspended, 3, suspended, ready T"
    );
    assert_eq!(exchange(connection, &[run("COMMIT"), execute("a", 1), sync()]), "COMMIT, 34000, ready I");
}

#[test]
fn fetch_and_close_reach_a_portal() {
    let server = Server::start();
    let connection = &mut server.connect();
    let open = [
        run("BEGIN"),
        parse("s", "SELECT generate_series(1, 6)"),
        bind("a", "s", TEXT, &[]),
        execute("a", 1),
        sync(),
    ];
    assert_eq!(exchange(connection, &open), "BEGIN, 1, suspended, ready T");
    assert_eq!(
        exchange(connection, &[query("MOVE a; FETCH 2 a")]),
        "MOVE 1, columns [23], 3, 4, FETCH 2, ready T"
    );
    assert_eq!(
        exchange(connection, &[execute("a", 1), run("FETCH ALL a"), sync()]),
        "5, suspended, 6, FETCH 1, ready T"
    );
    assert_eq!(
        exchange(connection, &[run("CLOSE a"), execute("a", 1), sync()]),
        "CLOSE CURSOR, 34000, ready E"
    );
}

#[test]
fn a_binary_cursor_answers_a_simple_fetch_in_binary() {
    let server = Server::start();
    let sql = "DECLARE c BINARY CURSOR FOR SELECT 65; FETCH c; SELECT 65";
    assert_eq!(
        exchange(&mut server.connect(), &[query(sql)]),
        r"DECLARE CURSOR, columns [23], \x00\x00\x00A, FETCH 1, columns [23], 65, SELECT 1, ready I"
    );
}

#[test]
fn copy_takes_any_pieces_and_applies_all_or_nothing() {
    let server = Server::start();
    let connection = &mut server.connect();
    answer(connection, "CREATE TABLE t (id int)");
    let (data, done) = (|bytes: &[u8]| message("d", &[bytes]), || message("c", &[]));
    assert_eq!(exchange(connection, &[run("COPY t FROM STDIN"), sync()]), "copy in");
    assert_eq!(
        exchange(connection, &[data(b"1"), data(b"2\n3"), data(b"\n"), done(), sync()]),
        "COPY 2, ready I"
    );
    for (ending, reply) in [
        (message("f", &[b"no\0"]), "57014, ready I"),
        ([data(b"x\n"), data(b"5\n"), done()].concat(), "22P02, ready I"),
    ] {
        assert_eq!(exchange(connection, &[query("COPY t FROM STDIN")]), "copy in");
        assert_eq!(exchange(connection, &[data(b"4\n"), ending]), reply);
    }
    assert_eq!(answer(connection, "SELECT sum(id) FROM t"), "15");
}

#[test]
fn errors_notices_and_settings_are_reported() {
    let server = Server::start();
    let connection = &mut server.connect();
    assert_eq!(exchange(connection, &[query("DROP TABLE IF EXISTS t")]), "NOTICE, DROP TABLE, ready I");
    assert_eq!(
        exchange(connection, &[query("SET TIME ZONE 'Asia/Tokyo'")]),
        "SET, TimeZone=Asia/Tokyo, ready I"
    );
    assert_eq!(exchange(connection, &[message("Q", &[b"SELECT '\xc3'\0"])]), "22021, ready I");
    assert_eq!(exchange(connection, &[message("B", &[b"no end"]), sync()]), "08P01, ready I");
    let Err(Error::Server(report)) = connection.query("SELECT 'éé', nope") else { panic!("no error") };
    assert_eq!((report.state.as_str(), report.position), ("42703", Some(14)));
}

#[test]
fn a_statement_is_cancelled_from_another_connection() {
    let server = Server::start();
    let mut connection = server.connect();
    let canceller = connection.canceller();
    let sleeper = std::thread::spawn(move || answer(&mut connection, "SELECT pg_sleep(100)"));
    // A request that comes before the statement is rightly ignored.
    while !sleeper.is_finished() {
        canceller.cancel().unwrap();
        std::thread::sleep(std::time::Duration::from_millis(20));
    }
    assert_eq!(sleeper.join().unwrap(), "57014");
}

#[test]
fn login_needs_the_password_and_a_known_version() {
    let server = Server::start();
    let refusal = |address: Address| match Connection::open(&address) {
        Err(Error::Server(report)) => report.state,
        _ => panic!("no refusal"),
    };
    assert_eq!(refusal(Address { password: None, ..server.address.clone() }), "28P01");
    assert_eq!(refusal(Address { user: "nobody".into(), ..server.address.clone() }), "28P01");
    assert_eq!(refusal(server.address.with_database("nowhere")), "3D000");

    let hello = |version: &[u8]| message("", &[version, b"user\0twill\0\0"]);
    assert!(before_login(&server, &hello(b"\0\x02\0\0")).contains("0A000"));
    assert!(before_login(&server, &hello(b"\0\x03\0\x02")).starts_with('R'));
    assert!(before_login(&server, &hello(b"\0\x03\0\x09")).starts_with(r"v\x00\x00\x00\x0c\x00\x03\x00\x02"));
    assert!(
        before_login(&server, &[message("", &[b"\x04\xd2\x16\x2f"]), hello(b"\0\x03\0\0")].concat())
            .starts_with("NR")
    );
    assert!(before_login(&server, &[hello(b"\0\x03\0\0"), query("SELECT 1")].concat()).contains("08P01"));
    assert!(before_login(&server, b"\0\x10\0\0").contains("08P01"));
}

#[test]
fn a_broken_frame_ends_only_its_connection() {
    let server = Server::start();
    for frame in [&b"~\0\0\0\x04"[..], b"Q\0\0\0\x03", b"Q\x7f\xff\xff\xff", b"S\0\x10\0\0"] {
        let mut connection = server.connect();
        connection.stream().write_all(frame).unwrap();
        let Err(Error::Server(report)) = connection.receive(&mut Vec::new()) else { panic!("no error") };
        assert_eq!((report.severity.as_str(), report.state.as_str()), ("FATAL", "08P01"));
    }
    assert_eq!(answer(&mut server.connect(), "SELECT 1"), "1");
}

#[test]
fn the_deepest_statements_fit_the_stack() {
    let server = Server::start();
    let connection = &mut server.connect();
    let shapes = [
        ("SELECT ", "abs(", "1", ")"),
        ("SELECT ", "", "1", " * 1"),
        ("", "SELECT (", "SELECT 1", ")"),
        ("", "", "SELECT 1", " UNION SELECT 1"),
    ];
    for (start, open, middle, close) in shapes {
        let mut at_depth = |count: usize| {
            answer(connection, &[start, &open.repeat(count), middle, &close.repeat(count)].concat())
        };
        assert_eq!(at_depth(if open.starts_with("SELECT") { 490 } else { 990 }), "1");
        assert_eq!(at_depth(1001), "54001");
    }
}

#[test]
fn notifications_arrive_at_commit_and_reach_idle_clients() {
    let server = Server::start();
    let (listener, sender) = (&mut server.connect(), &mut server.connect());
    assert_eq!(exchange(listener, &[query("LISTEN a; NOTIFY a, 'own'")]), "LISTEN, NOTIFY, a: own, ready I");
    assert_eq!(exchange(listener, &[query("BEGIN")]), "BEGIN, ready T");
    sender.query("BEGIN; NOTIFY a, 'x'; NOTIFY a, 'x'; NOTIFY b; SAVEPOINT s; NOTIFY a, 'undone'; ROLLBACK TO s; COMMIT").unwrap();
    assert_eq!(exchange(listener, &[query("SELECT 1 LIMIT 0")]), "columns [23], SELECT 0, ready T");
    assert_eq!(exchange(listener, &[query("COMMIT")]), "COMMIT, a: x, ready I");
    sender.query("SELECT pg_notify('a', 'idle')").unwrap();
    assert!(
        matches!(listener.read().unwrap(), Message::NotificationResponse(body) if body.message().unwrap() == "idle")
    );
}

#[test]
fn timeouts_end_sessions_and_free_their_locks() {
    let server = Server::start();
    for (setting, opening, state) in [
        ("idle_session_timeout", "", "57P05"),
        ("idle_in_transaction_session_timeout", "BEGIN;", "25P03"),
        ("transaction_timeout", "BEGIN;", "25P04"),
    ] {
        let connection = &mut server.connect();
        connection.query(&format!("{opening} SELECT pg_advisory_lock(1); SET {setting} = 200")).unwrap();
        assert!(
            matches!(connection.receive(&mut Vec::new()), Err(Error::Server(report)) if report.state == state),
            "{setting}"
        );
    }
}

#[test]
fn a_cursor_takes_parameters_and_is_a_portal() {
    let server = Server::start();
    let connection = &mut server.connect();
    let declare = parse("", "DECLARE c CURSOR WITH HOLD FOR SELECT generate_series(1, $1::int)");
    assert_eq!(
        exchange(connection, &[declare, bind("", "", TEXT, &[b"3"]), execute("", 0), sync()]),
        "DECLARE CURSOR, ready I"
    );
    let steps = [message("D", &[b"Pc\0"]), execute("c", 1), run("FETCH ALL c"), sync()];
    assert_eq!(exchange(connection, &steps), "columns [23], 1, suspended, 2, 3, FETCH 2, ready I");
}

#[test]
fn binary_copy_goes_both_ways() {
    let server = Server::start();
    let connection = &mut server.connect();
    connection.query("CREATE TABLE t (a int2, b text)").unwrap();
    let data: &[u8] = b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0\0\x02\0\0\0\x02\0\x07\xff\xff\xff\xff\xff\xff";
    for (length, outcome) in [(5, "22P04, ready I"), (25, "22P04, ready I"), (data.len(), "COPY 1, ready I")]
    {
        assert_eq!(exchange(connection, &[query("COPY t FROM STDIN (FORMAT binary)")]), "copy in");
        let pieces = data[..length].chunks(3).map(|piece| message("d", &[piece]));
        assert_eq!(exchange(connection, &pieces.chain([message("c", &[])]).collect::<Vec<_>>()), outcome);
    }
    let (row, trailer) = data.split_at(data.len() - 2);
    let expected = format!("{}, {}, COPY 1, ready I", row.escape_ascii(), trailer.escape_ascii());
    assert_eq!(exchange(connection, &[query("COPY t TO STDOUT (FORMAT binary)")]), expected);
}
