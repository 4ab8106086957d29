//! Seeded mutation of valid input. Each case follows from its number alone, so a failure names that.
//!
//! `TWILL_FUZZ_SECONDS` makes each test go on for that long, from a random number.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpStream};
use std::time::{Duration, Instant};

use bytes::BytesMut;
use fastrand::Rng;
use postgres_protocol::message::backend::Message;
use twill::client::Report;
use twill_syntax::Dialect;

use crate::harness::{Server, answer};
use crate::mysql_client::MysqlConnection;
use crate::mysql_protocol::{EXECUTE, FETCH, LONG_DATA, PREPARE};
use crate::protocol::{bind, execute, message, parse, query, run, sync};

/// As a connection has, which the parser's limit on nesting counts on.
const STACK_BYTES: usize = 64 << 20;

fn seeds(usual: u64) -> impl Iterator<Item = u64> {
    let seconds =
        std::env::var("TWILL_FUZZ_SECONDS").ok().map(|text| text.parse().expect("a number of seconds"));
    let end = seconds.map(|seconds| Instant::now() + Duration::from_secs(seconds));
    let first = end.map_or(0, |_| fastrand::u64(..1 << 60));
    (first..).take_while(move |seed| end.map_or(*seed < usual, |end| Instant::now() < end))
}

/// Cuts, repeats, swaps and splices runs of items.
fn mutate<T: Clone>(items: &mut Vec<T>, donor: &[T], rng: &mut Rng) {
    let run = |length: usize, rng: &mut Rng| {
        let start = rng.usize(..=length);
        start..(start + rng.usize(1..4)).min(length)
    };
    let own = run(items.len(), rng);
    let new = match rng.u8(..8) {
        0 => return items.truncate(own.start),
        1 | 2 => Vec::new(),
        3 => (0..1 << rng.u8(1..11)).flat_map(|_| items[own.clone()].to_vec()).collect(),
        4 => items[run(items.len(), rng)].to_vec(),
        _ => donor[run(donor.len(), rng)].to_vec(),
    };
    items.splice(own, new);
}

#[test]
fn the_parser_takes_any_text() {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/sql");
    let mut files: Vec<_> = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    files.sort();
    let texts: Vec<_> = files.iter().map(|file| std::fs::read_to_string(file).unwrap()).collect();
    let records =
        texts.iter().flat_map(|text| text.split("\n\n")).filter_map(|record| record.split("\n----").next());
    let lines =
        records.flat_map(|record| record.split(";\n")).map(|sql| sql.trim_start_matches("only twill\n"));
    let corpus: Vec<Vec<_>> =
        lines.map(|sql| sql.split_inclusive(|c: char| !c.is_alphanumeric()).collect()).collect();
    let odd: Vec<_> = "' \" $$ $a$ $1 $99999999999 /* */ -- \n \\ E' U&' U&\" \\u \\x 0x 1e . :: ( ) [ ] ; é 𝄞 \0 1e999999999 99999999999999999999".split(' ').collect();
    let work = || {
        let mut accepted = 0;
        for seed in seeds(10_000) {
            let rng = &mut Rng::with_seed(seed);
            let mut words = corpus[rng.usize(..corpus.len())].clone();
            for _ in 0..rng.u8(1..4) {
                let donor = if rng.bool() { &odd } else { &corpus[rng.usize(..corpus.len())] };
                mutate(&mut words, donor, rng);
            }
            let sql = words.concat();
            let outcome = std::panic::catch_unwind(|| {
                twill_syntax::fingerprint(&sql, Dialect::Postgres, &mut Vec::new(), &mut Vec::new());
                twill_syntax::parse(&sql, Dialect::Postgres)
            });
            match outcome.unwrap_or_else(|_| panic!("case {seed}: {sql}")) {
                Ok(_) => accepted += 1,
                Err(error) => assert!(
                    !error.state.0.starts_with("XX")
                        && error.position.is_none_or(|place| sql.is_char_boundary(place)),
                    "case {seed}: {sql}: {error}"
                ),
            }
        }
        assert!(accepted > 0, "the corpus reaches the grammar");
    };
    std::thread::scope(|scope| {
        drop(std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, work).unwrap())
    });
}

fn conversations() -> Vec<Vec<Vec<u8>>> {
    let number = |numbers: &[u32]| numbers.iter().flat_map(|number| number.to_be_bytes()).collect::<Vec<_>>();
    let typed = |ty: &str, format, value: &[u8]| {
        vec![parse("", &format!("SELECT $1::{ty}")), bind("", "", format, &[value]), execute("", 0), sync()]
    };
    let copy = |options: &str, data: &[u8]| {
        vec![
            query(&format!("BEGIN; COPY t FROM STDIN {options}")),
            message("d", &[data]),
            message("c", &[]),
            query("ROLLBACK"),
        ]
    };
    vec![
        vec![query("SELECT 1"), run("SELECT 2"), message("H", &[]), sync()],
        vec![
            parse("s", "VALUES (1), (2), (3), (4), ($1::int)"),
            message("D", &[b"Ss\0"]),
            bind("p", "s", 1, &[&number(&[7])]),
            message("D", &[b"Pp\0"]),
            execute("p", 2),
            execute("p", 0),
            message("C", &[b"Pp\0"]),
            message("C", &[b"Ss\0"]),
            sync(),
        ],
        vec![
            message("P", &[b"\0SELECT $1\0\0\x01", &number(&[23])]),
            message("F", &[&number(&[1, 0])]),
            message("f", &[b"no\0"]),
            sync(),
        ],
        typed("numeric", 1, &[0, 2, 0, 0, 0, 0, 0, 2, 0, 1, 9, 0]),
        typed("timestamptz", 1, &number(&[1, 2])),
        typed("interval", 1, &number(&[0, 1, 2, 3])),
        typed("date", 0, b"2020-02-29"),
        typed("int[]", 1, &number(&[1, 0, 23, 2, 1, 4, 7, 4, 8])),
        typed("text[]", 0, b"[1:1][1:2]={{a,\"b\"}}"),
        copy("", b"1\ta\\n\n2\t\\N\n"),
        copy("(FORMAT csv)", b"1,\"a\"\"\"\r\n2,\r\n"),
        copy(
            "(FORMAT binary)",
            &[&b"PGCOPY\n\xff\r\n\0"[..], &number(&[0, 0]), &[0, 2], &number(&[4, 1, 1]), b"a\xff\xff"]
                .concat(),
        ),
    ]
}

/// Most changes keep the frames whole, since a broken one only ends the connection.
fn garble(mut messages: Vec<Vec<u8>>, first_has_type: bool, rng: &mut Rng) -> Vec<u8> {
    const ODD: &[u8] = b"\0\0\0\0\x01\x7f\xff\xff\xff\xff\x80\0\0\xc3,=\"{";
    for _ in 0..rng.u8(1..3) {
        let place = rng.usize(..messages.len());
        let head = usize::from(place > 0 || first_has_type);
        let mut body = messages[place].split_off(head + 4);
        match rng.usize(..=body.len()) {
            at if at < body.len() && rng.bool() => {
                body[at] = if rng.bool() { rng.u8(..) } else { ODD[rng.usize(..ODD.len())] }
            }
            _ => mutate(&mut body, ODD, rng),
        }
        messages[place].splice(head.., (body.len() as u32 + 4).to_be_bytes().into_iter().chain(body));
    }
    if rng.u8(..4) == 0 {
        let donor = messages.clone();
        mutate(&mut messages, &donor, rng);
        messages.truncate(50);
    }
    let mut bytes = messages.concat();
    if rng.u8(..8) == 0 {
        mutate(&mut bytes, ODD, rng);
    }
    bytes
}

/// Sends bytes, and gives all that the server says before it closes the connection.
fn reply_to(mut stream: &TcpStream, bytes: &[u8]) -> BytesMut {
    let mut reply = Vec::new();
    std::thread::scope(|scope| {
        // The server may leave before it has read everything.
        scope.spawn(move || { stream }.write_all(bytes).and_then(|()| stream.shutdown(Shutdown::Write)));
        if let Err(error) = stream.read_to_end(&mut reply) {
            assert_eq!(error.kind(), std::io::ErrorKind::ConnectionReset);
        }
    });
    reply[..].into()
}

#[test]
fn the_server_takes_any_bytes() {
    let (server, conversations) = (Server::recording(), conversations());
    let mut bystander = server.connect();
    bystander.query("CREATE TABLE t (a int, b text)").unwrap();
    let login = vec![
        message("", &[b"\0\x03\0\0user\0nobody\0options\0-c a.b=1\0\0"]),
        message("p", &[b"SCRAM-SHA-256\0\0\0\0\x0bn,,n=,r=abc"]),
        message("p", &[b"c=biws,r=abc,p=AAAA"]),
    ];
    for seed in seeds(200) {
        let rng = &mut Rng::with_seed(seed);
        if rng.u8(..4) == 0 {
            let stream = TcpStream::connect((server.address.host.as_str(), server.address.port)).unwrap();
            let reply = reply_to(&stream, &garble(login.clone(), false, rng));
            assert!(!reply.ends_with(b"Z\0\0\0\x05I"), "case {seed} logged in");
            continue;
        }
        let messages = (0..3).flat_map(|_| conversations[rng.usize(..conversations.len())].clone()).collect();
        let mut reply = reply_to(server.connect().stream(), &garble(messages, true, rng));
        while let Some(message) =
            Message::parse(&mut reply).unwrap_or_else(|error| panic!("case {seed}: {error}"))
        {
            if let Message::ErrorResponse(body) = message {
                let report = Report::read(body.fields()).unwrap();
                assert!(!report.state.starts_with("XX"), "case {seed}: {}", report.message);
            }
        }
    }
    assert_eq!(answer(&mut bystander, "SELECT 1"), "1");
    assert_eq!(server.complaints(), "", "a connection's thread panicked");
}

/// Each message with its place in its exchange. Every conversation prepares the statement with id 1.
fn mysql_conversations() -> Vec<Vec<(u8, Vec<u8>)>> {
    let command = |kind: u8, body: &[u8]| (0, [&[kind], body].concat());
    let on_statement = |kind, body: &[u8]| command(kind, &[&[1, 0, 0, 0], body].concat());
    let execute =
        |flags: u8, arguments: &[u8]| on_statement(EXECUTE, &[&[flags, 1, 0, 0, 0], arguments].concat());
    let moments =
        b"\0\x01\x0C\0\x0B\0\x0B\xE8\x07\x02\x1D\x01\x02\x03\x04\0\0\0\x08\x01\x02\0\0\0\x03\x04\x05";
    vec![
        vec![
            command(PREPARE, b"SELECT ?, ? FROM t"),
            execute(0, moments),
            execute(1, b"\0\x01\xF6\0\x08\x80\x041.50\xFF\xFF\xFF\xFF\xFF\xFF\xFF\xFF"),
            on_statement(FETCH, &[1, 0, 0, 0]),
            execute(0, b"\0\x01\x04\0\x05\0\0\0\x80\x3F\0\0\0\0\0\0\xF0\x3F"),
            on_statement(25, b""),
        ],
        vec![
            command(PREPARE, b"UPDATE t SET b = ? WHERE a = ?"),
            on_statement(LONG_DATA, b"\0\0long"),
            execute(0, b"\0\x01\xFE\0\x03\0\x01\0\0\0"),
            execute(0, b"\x02\0\xFC\x02\0ab"),
            on_statement(26, b""),
        ],
        vec![
            command(3, b"SET NAMES latin1; SELECT _binary'\xFF', '\xE9' /*!1 , @a := 1 */; SHOW WARNINGS"),
            command(PREPARE, b"SET @a = ?, @b = ?"),
            execute(0, moments),
            command(3, b"LOAD DATA LOCAL INFILE 'f' INTO TABLE t FIELDS ENCLOSED BY '\"'"),
            (2, b"1\t\"a\"\"\\n\"\n\\N".to_vec()),
            (3, Vec::new()),
            command(2, b"twill"),
            command(27, b"\x01\0"),
            command(9, b""),
            command(31, b""),
            command(17, b"nobody\0\x01xtwill\0\xFF\0caching_sha2_password\0"),
            (2, vec![7; 32]),
            (4, vec![7; 256]),
        ],
    ]
}

fn garble_packets(mut messages: Vec<(u8, Vec<u8>)>, rng: &mut Rng) -> Vec<u8> {
    const ODD: &[u8] = b"\0\0\0\x01\x7F\x80\xFB\xFC\xFD\xFE\xFF\xFF\xFF\xFF'?;";
    for _ in 0..rng.usize(1..4) {
        let place = rng.usize(..messages.len());
        let body = &mut messages[place].1;
        match rng.usize(..=body.len() * 2) {
            at if at < body.len() => {
                body[at] = if rng.bool() { ODD[rng.usize(..ODD.len())] } else { rng.u8(..) }
            }
            _ => mutate(body, ODD, rng),
        }
    }
    let framed =
        messages.iter().map(|(sequence, body)| [&body.len().to_le_bytes()[..3], &[*sequence], body].concat());
    let mut bytes = framed.collect::<Vec<_>>().concat();
    if rng.u8(..8) == 0 {
        mutate(&mut bytes, ODD, rng);
    }
    bytes
}

#[test]
fn the_mysql_port_takes_any_bytes() {
    let (server, conversations) = (Server::recording(), mysql_conversations());
    let (mut bystander, address) = (server.connect(), server.mysql_address());
    bystander
        .query("CREATE TABLE t (a int PRIMARY KEY, b text); INSERT INTO t VALUES (1, 'a'), (2, NULL)")
        .unwrap();
    let answer_to_greeting =
        [b"\x08\x82\x28\0\0\0\0\x01\xFF", &[0; 23][..], b"nobody\0\x02xxtwill\0other\0"].concat();
    let login = vec![(1, answer_to_greeting), (3, vec![7; 32]), (5, vec![2]), (7, vec![7; 256])];
    for seed in seeds(200) {
        let rng = &mut Rng::with_seed(seed);
        let is_login = rng.u8(..4) == 0;
        let (connection, messages) = match is_login {
            true => (MysqlConnection::dial(&address), &login),
            false => {
                (MysqlConnection::open(&address).unwrap(), &conversations[rng.usize(..conversations.len())])
            }
        };
        let reply = reply_to(connection.stream.get_ref(), &garble_packets(messages.clone(), rng));
        let mut rest = &reply[..];
        while let Some(header) = rest.split_off(..4) {
            let body = rest.split_off(..u32::from_le_bytes([header[0], header[1], header[2], 0]) as usize);
            let body = body.unwrap_or_else(|| panic!("case {seed}: a packet is cut short"));
            let is_internal = body.starts_with(&[0xFF, 0x17, 0x07]);
            assert!(!is_internal, "case {seed}: {}", String::from_utf8_lossy(body));
            assert!(!(is_login && body.starts_with(&[0])), "case {seed} logged in");
        }
    }
    assert_eq!(answer(&mut bystander, "SELECT 1"), "1");
    assert_eq!(server.complaints(), "", "a connection's thread panicked");
}
