//! Runs every file in `tests/sql` on both engines and on one shard and four, each in a fresh database.
//!
//! `tests/sql/README.md` gives the format, and how to fill in answers from PostgreSQL or MySQL.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use twill::client::{Address, Column, Connection, Error, Receiver};

use crate::harness::{Server, answer, connect};
use crate::mysql_client::MysqlConnection;

const SEPARATOR: &str = "\n----";

#[derive(Default)]
struct Record<'a> {
    /// Everything before the expected answer.
    head: &'a str,
    connection: &'a str,
    only_twill: bool,
    /// It runs only on this many shards.
    shards: Option<usize>,
    sends: bool,
    receives: bool,
    sql: String,
    /// The lines after a COPY FROM STDIN or a LOAD DATA LOCAL.
    copy_data: Vec<&'a str>,
    expected: Option<&'a str>,
}

impl<'a> Record<'a> {
    fn parse(text: &'a str) -> Self {
        let (head, expected) = text
            .split_once(SEPARATOR)
            .map_or((text, None), |(head, rest)| (head, Some(rest.trim_start_matches('\n'))));
        let mut record = Self { head, expected, ..Self::default() };
        let mut copying = false;
        for line in head.lines() {
            match line {
                _ if copying => record.copy_data.insert(0, line),
                _ if line.starts_with('#') => {}
                "only twill" => record.only_twill = true,
                _ if let Some(count) = line.strip_prefix("shards ") => record.shards = count.parse().ok(),
                "send" => record.sends = true,
                "receive" => record.receives = true,
                _ if let Some(name) = line.strip_prefix("connection ") => record.connection = name,
                _ => record.sql += &format!("{line}\n"),
            }
            copying |=
                (line.contains("FROM STDIN") || line.contains("INFILE 'stdin'")) && !line.starts_with('#');
        }
        record
    }
}

/// The result of a record's last statement.
#[derive(Default)]
struct Answer<'a> {
    copy_data: Vec<&'a str>,
    /// Present if the statement in progress has a result.
    rows: Option<Vec<String>>,
    lines: Vec<String>,
}

impl Receiver for Answer<'_> {
    fn columns(&mut self, _: Vec<Column>) -> io::Result<()> {
        self.rows = Some(Vec::new());
        Ok(())
    }

    fn row(&mut self, values: &[Option<&str>]) -> io::Result<()> {
        let cell = |value: &Option<&str>| match value {
            None => "NULL".to_owned(),
            Some("") => "(empty)".to_owned(),
            Some(text) => text.replace('\n', "\\n"),
        };
        self.rows.get_or_insert_default().push(values.iter().map(cell).collect::<Vec<_>>().join("|"));
        Ok(())
    }

    fn copy_out(&mut self, line: &[u8]) -> io::Result<()> {
        self.row(&[Some(String::from_utf8_lossy(line).trim_end_matches('\n'))])
    }

    fn copy_in(&mut self, data: &mut Vec<u8>) -> io::Result<bool> {
        Ok(self.copy_data.pop().map(|line| data.extend(format!("{line}\n").bytes())).is_some())
    }

    fn complete(&mut self, tag: &str) -> io::Result<()> {
        self.lines = self.rows.take().unwrap_or_else(|| vec![tag.to_owned()]);
        Ok(())
    }
}

enum Link {
    Postgres(Connection),
    Mysql(MysqlConnection),
}

impl Link {
    fn open(address: &Address, is_mysql: bool) -> Self {
        if is_mysql {
            Self::Mysql(MysqlConnection::open(address).unwrap())
        } else {
            Self::Postgres(connect(address))
        }
    }

    fn run(&mut self, sql: &str) {
        let found = match self {
            Self::Postgres(connection) => answer(connection, sql),
            Self::Mysql(connection) => connection.answer(sql),
        };
        assert_eq!(found, "", "{sql}");
    }

    fn send(&mut self, sql: &str) {
        match self {
            Self::Postgres(connection) => connection.send(sql).unwrap(),
            Self::Mysql(connection) => connection.send(sql).unwrap(),
        }
    }

    fn receive(&mut self, answer: &mut Answer) -> Result<(), Error> {
        match self {
            Self::Postgres(connection) => connection.receive(answer),
            Self::Mysql(connection) => connection.receive(answer),
        }
    }
}

fn is_mysql(path: &Path) -> bool {
    path.file_name().unwrap().to_string_lossy().starts_with("mysql_")
}

/// The connections of one file, to a database of its own.
struct Run<'a> {
    address: Address,
    is_mysql: bool,
    setup: String,
    /// Each with whether its last statement asked for an order.
    connections: HashMap<&'a str, (Link, bool)>,
}

impl<'a> Run<'a> {
    /// Gives the answer, and any error's full text.
    fn record(&mut self, record: &Record<'a>) -> (String, Option<String>) {
        if record.sql.is_empty() && !record.receives {
            return Default::default();
        }
        let (connection, ordered) = self.connections.entry(record.connection).or_insert_with(|| {
            let mut connection = Link::open(&self.address, self.is_mysql);
            connection.run(&self.setup);
            (connection, false)
        });
        if !record.receives {
            let sql = record.sql.to_lowercase();
            *ordered = sql.contains("order by") || sql.starts_with("explain") || sql.starts_with("copy");
            connection.send(&record.sql);
        }
        let mut answer = Answer { copy_data: record.copy_data.clone(), ..Answer::default() };
        match if record.sends { Ok(()) } else { connection.receive(&mut answer) } {
            Ok(()) if *ordered => {}
            Ok(()) => answer.lines.sort(),
            Err(Error::Server(report)) => return (format!("error {}", report.state), Some(report.message)),
            Err(error) => panic!("{}\n{error}", record.head),
        }
        (answer.lines.join("\n"), None)
    }
}

/// Gives the failures. Without `shards`, it instead writes the server's answers into the file.
fn run_file(path: &Path, server: &Address, engine: &str, shards: Option<usize>) -> Vec<String> {
    let fill = shards.is_none();
    let text = fs::read_to_string(path).unwrap();
    let database = format!("test_{}_{engine}_{}", path.file_stem().unwrap().display(), std::process::id());
    let is_mysql = is_mysql(path);
    let mut admin = Link::open(server, is_mysql);
    admin.run(&format!("CREATE DATABASE {database}"));
    let setup = match (fill, is_mysql) {
        (true, true) => "SET time_zone = '+00:00'".to_owned(),
        (true, false) => "SET timezone = 'UTC'".to_owned(),
        (false, _) => format!("SET engine = '{engine}'"),
    };
    let mut run =
        Run { address: server.with_database(&database), is_mysql, setup, connections: HashMap::new() };
    let (mut failures, mut filled, mut line) = (Vec::new(), Vec::new(), 1);
    let (mut only_twill, mut only_shards) = (false, None);
    for block in text.trim_end_matches('\n').split("\n\n") {
        let mut record = Record::parse(block);
        if record.sql.is_empty() && !record.receives && (record.only_twill || record.shards.is_some()) {
            (only_twill, only_shards) = (record.only_twill, record.shards);
        }
        (record.only_twill, record.shards) = (record.only_twill || only_twill, record.shards.or(only_shards));
        filled.push(block.to_owned());
        if !(fill && record.only_twill) && record.shards.is_none_or(|own| Some(own) == shards) {
            let (found, error) = run.record(&record);
            if fill && record.expected.is_some() {
                filled.pop();
                filled.push(format!("{}{SEPARATOR}\n{found}", record.head).trim_end_matches('\n').to_owned());
            } else if record.expected.map_or(error.is_some(), |expected| expected != found) {
                let (expected, error) = (record.expected.unwrap_or("success"), error.unwrap_or_default());
                failures.push(format!(
                    "{}:{line} ({engine}, {shards:?} shards)\n{}\n-- expected\n{expected}\n-- found\n{found} {error}\n",
                    path.display(),
                    record.head
                ));
            }
        }
        line += block.split('\n').count() + 1;
    }
    drop(run);
    admin.run(&format!("DROP DATABASE {database}{}", if is_mysql { "" } else { " WITH (FORCE)" }));
    if fill {
        fs::write(path, filled.join("\n\n") + "\n").unwrap();
    }
    failures
}

fn files() -> Vec<PathBuf> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/sql").canonicalize().unwrap();
    let wanted = env::var("TWILL_SQL").unwrap_or_default();
    let is_wanted = |path: &PathBuf| {
        let name = path.file_name().unwrap().to_string_lossy();
        name.ends_with(".slt") && wanted.split(',').any(|prefix| name.starts_with(prefix))
    };
    let mut files: Vec<_> =
        fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).filter(is_wanted).collect();
    assert!(!files.is_empty(), "no file matches TWILL_SQL");
    files.sort();
    files
}

#[test]
fn files_give_their_answers_on_every_engine_and_topology() {
    let (files, mut failures) = (files(), Vec::new());
    if let Ok(url) = env::var("TWILL_FILL_FROM") {
        let address = url.replacen("mysql:", "postgresql:", 1).parse().unwrap();
        let own = files.iter().filter(|path| is_mysql(path) == url.starts_with("mysql:"));
        failures.extend(own.flat_map(|path| run_file(path, &address, "peer", None)));
    }
    let run_on = |shards| {
        let server = Server::with_shards(shards);
        let addresses = [server.address.clone(), server.mysql_address()];
        let run = |engine| {
            files
                .iter()
                .flat_map(|path| {
                    run_file(path, &addresses[usize::from(is_mysql(path))], engine, Some(shards))
                })
                .collect::<Vec<_>>()
        };
        ["row", "column"].map(run).concat()
    };
    std::thread::scope(|scope| {
        for run in [1, 4].map(|shards| scope.spawn(move || run_on(shards))) {
            failures.extend(run.join().unwrap());
        }
    });
    assert!(failures.is_empty(), "\n{}\n{} records failed", failures.join("\n"), failures.len());
}
