//! Logins, TLS, and what one session may learn of or do to another.

use twill::client::{Address, Connection, Encryption, Error};

use crate::harness::{Server, answer, connect};

fn as_user(server: &Server, user: &str, password: &str) -> Address {
    Address { user: user.into(), password: Some(password.into()), ..server.address.clone() }
}

/// The SQLSTATE, or `broken` if the client gave up by itself.
fn refusal(address: &Address) -> String {
    match Connection::open(address) {
        Ok(_) => "accepted".into(),
        Err(Error::Server(report)) => report.state,
        Err(Error::Io(_)) => "broken".into(),
    }
}

#[test]
fn a_login_obeys_its_role_and_database() {
    let server = Server::start();
    let (mut admin, ann) = (connect(&server.address), as_user(&server, "ann", "one"));
    for (change, expected) in [
        ("CREATE ROLE ann PASSWORD 'one'", "28000"),
        ("ALTER ROLE ann LOGIN VALID UNTIL '2001-01-01'", "28P01"),
        ("ALTER ROLE ann VALID UNTIL 'infinity' CONNECTION LIMIT 0", "53300"),
        ("ALTER ROLE ann CONNECTION LIMIT -1; REVOKE CONNECT ON DATABASE twill FROM PUBLIC", "42501"),
        ("GRANT CONNECT ON DATABASE twill TO ann", "accepted"),
    ] {
        admin.query(change).unwrap();
        assert_eq!(refusal(&ann), expected, "{change}");
    }
    admin.query("ALTER DATABASE twill SET timezone = 'Asia/Tokyo'; ALTER DATABASE twill SET work_mem = '1MB'; ALTER ROLE ann SET work_mem = '2MB'").unwrap();
    let mut own = connect(&ann);
    assert_eq!(
        answer(&mut own, "SELECT current_setting('timezone'), current_setting('work_mem')"),
        "Asia/Tokyo|2MB"
    );
    assert_eq!(answer(&mut own, "SET SESSION AUTHORIZATION twill"), "42501");
    assert_eq!(answer(&mut own, "SELECT set_config('role', 'twill', false)"), "42501");
    own.query("ALTER ROLE ann PASSWORD 'two'").unwrap();
    assert_eq!(
        answer(&mut admin, "SELECT query FROM sys.sessions WHERE query LIKE 'ALTER%'"),
        "ALTER ROLE ann PASSWORD ********"
    );
    assert_eq!(refusal(&as_user(&server, "ann", "two")), "accepted");
    assert_eq!((0..30).map(|_| refusal(&ann)).filter(|state| state == "28P01").count(), 19);
    assert_eq!(refusal(&as_user(&server, "ann", "two")), "28000");
    assert_eq!(refusal(&server.address), "accepted");
}

#[test]
fn a_user_learns_nothing_from_errors_or_other_sessions() {
    let server = Server::start();
    let mut admin = connect(&server.address);
    admin.query("CREATE USER ann PASSWORD 'one'; CREATE TABLE t (n int CHECK (n > 0), secret text); INSERT INTO t VALUES (1, 'hidden'); GRANT UPDATE (n), SELECT (n) ON t TO ann").unwrap();
    let mut ann = connect(&as_user(&server, "ann", "one"));
    let tells = |connection: &mut Connection| {
        format!("{:?}", connection.query("UPDATE t SET n = 0")).contains("hidden")
    };
    assert_eq!((tells(&mut admin), tells(&mut ann)), (true, false));

    assert_eq!(answer(&mut ann, "SELECT n FROM t WHERE n = 1"), "1");
    admin.query("REVOKE SELECT ON t FROM ann").unwrap();
    assert_eq!(answer(&mut ann, "SELECT n FROM t WHERE n = 1"), "42501");

    assert_eq!(
        answer(&mut ann, "SELECT query FROM sys.sessions WHERE role_name = 'twill'"),
        "<insufficient privilege>"
    );
    let terminate =
        |role| format!("SELECT pg_terminate_backend(pid) FROM sys.sessions WHERE role_name = '{role}'");
    assert_eq!(answer(&mut ann, &terminate("twill")), "42501");
    assert_eq!(answer(&mut admin, &terminate("ann")), "t");
    assert!(ann.query("SELECT 1").is_err());
}

#[test]
fn with_tls_nothing_else_is_accepted() {
    let [server, other] = [(); 2].map(|()| Server::start_with(|command| command.arg("--tls")));
    let with = |encryption| Address { encryption, ..server.address.clone() };
    let trusting = |server: &Server| Encryption::Verify(server.path("data/server.crt"));
    assert_eq!(refusal(&with(Encryption::Disable)), "28000");
    assert_eq!(refusal(&with(trusting(&other))), "broken");
    let mut connection = connect(&with(trusting(&server)));
    let text = "x".repeat(1 << 20);
    assert!(
        answer(&mut connection, &format!("SELECT '{text}' FROM generate_series(1, 8)"))
            == [text.as_str(); 8].join("\n")
    );
    let plain = Server::start();
    assert_eq!(refusal(&Address { encryption: Encryption::Require, ..plain.address.clone() }), "broken");
}
