//! What survives when the server stops, in good order or not.

use twill::client::{Connection, Error};

use crate::harness::{Server, answer};

fn survives(signal: &str) {
    let mut server = Server::start();
    let (mut committed, mut open) = (server.connect(), server.connect());
    let setup = "CREATE TABLE t (id serial PRIMARY KEY, name text UNIQUE);
        INSERT INTO t (name) SELECT 'n' || n FROM generate_series(1, 1000) n;
        CREATE VIEW v AS SELECT count(*), sum(id) FROM t";
    committed.query(setup).unwrap();
    committed.query("SET engine = 'column'; SELECT * FROM v; CHECKPOINT").unwrap();
    committed.query("DELETE FROM t WHERE id > 900; ALTER TABLE t ADD size int DEFAULT 7").unwrap();
    committed.query("CREATE TEMP VIEW passing AS SELECT * FROM v").unwrap();
    open.query("BEGIN; DELETE FROM t WHERE id = 1; CREATE TABLE never (id int)").unwrap();

    assert_eq!(server.stop(signal).success(), signal != "KILL");
    if signal != "KILL" {
        assert!(
            matches!(open.receive(&mut Vec::new()), Err(Error::Server(report)) if report.state == "57P01")
        );
    }
    server.start_again(|command| command);

    let connection = &mut server.connect();
    for engine in ["row", "column"] {
        assert_eq!(answer(connection, &format!("SET engine = '{engine}'; SELECT * FROM v")), "900|405450");
    }
    assert_eq!(answer(connection, "SELECT id, size FROM t WHERE name = 'n1'"), "1|7");
    assert_eq!(answer(connection, "SELECT * FROM never"), "42P01");
    // No temporary view is left to depend on it.
    connection.query("DROP VIEW v").unwrap();
    assert_eq!(answer(connection, "INSERT INTO t (name) VALUES ('new') RETURNING id > 1000"), "t");
}

#[test]
fn commits_survive_a_clean_stop() {
    survives("TERM");
}

#[test]
fn commits_survive_a_kill() {
    survives("KILL");
}

#[test]
fn data_folders_that_share_storage_keep_to_their_own_files() {
    let storage = tempfile::TempDir::new().unwrap();
    let foreign = storage.path().join("report#1.parquet");
    std::fs::write(&foreign, "not Twill's").unwrap();
    let mut servers = [Server::start(), Server::start()];
    for round in 0..2 {
        for (value, server) in servers.iter_mut().enumerate() {
            server.stop("TERM");
            server.start_again(|command| command.arg("--storage").arg(storage.path()));
            let connection = &mut server.connect();
            if round == 0 {
                connection.query(&format!("CREATE TABLE t AS SELECT {value} AS v")).unwrap();
            }
            assert_eq!(answer(connection, "SET engine = 'column'; SELECT v FROM t"), value.to_string());
            assert_eq!(answer(connection, "SELECT restored FROM sys.column_tables"), ["f", "t"][round]);
        }
    }
    assert!(foreign.exists());
}

#[test]
fn the_password_is_shown_once_and_can_be_replaced() {
    let mut server = Server::start();
    let generated = server.address.password.clone().unwrap();
    assert!(server.banner.contains(&generated));
    let mode = std::os::unix::fs::PermissionsExt::mode(
        &server.path("data/password").metadata().unwrap().permissions(),
    );
    assert_eq!(mode & 0o777, 0o600);

    server.stop("INT");
    server.start_again(|command| command);
    assert!(!server.banner.contains(&generated));
    drop(server.connect());

    server.stop("INT");
    server.start_again(|command| command.env("TWILL_PASSWORD", "ﬁne"));
    assert!(Connection::open(&server.address).is_err());
    server.address.password = Some("fine".into());
    assert_eq!(answer(&mut server.connect(), "SELECT current_user"), "twill");
}
