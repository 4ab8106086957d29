//! The commands that people type.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use crate::harness::{Server, program};

/// Standard output on success, and standard error on failure.
fn outcome(command: &mut Command) -> Result<String, String> {
    let output = command.output().unwrap();
    let text = |bytes: Vec<u8>| String::from_utf8(bytes).unwrap();
    if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
}

/// No password is given: the shell finds it.
fn shell(server: &Server, arguments: &[&str]) -> Result<String, String> {
    outcome(server.program().args(["sql", "-p", &server.address.port.to_string()]).args(arguments))
}

#[test]
fn the_shell_prints_tables_csv_and_json() {
    let server = Server::start();
    let sql =
        "SELECT -1.5 AS n, '=1+1' AS formula, '日本' AS wide, NULL::int AS nothing, '' AS empty, true AS yes";
    let table = "    n | formula | wide | nothing | empty | yes\n\
        ------+---------+------+---------+-------+-----\n -1.5 | =1+1    | 日本 |    NULL |       | t\n(1 row)\n\n";
    assert_eq!(shell(&server, &["-c", sql]).unwrap(), table);
    assert_eq!(
        shell(&server, &["--csv", "-c", sql]).unwrap(),
        "n,formula,wide,nothing,empty,yes\n-1.5,\"'=1+1\",日本,,\"\",t\n"
    );
    let json = r#"{"n": -1.5, "formula": "=1+1", "wide": "日本", "nothing": null, "empty": "", "yes": true}"#;
    assert_eq!(shell(&server, &["--json", "-c", sql]).unwrap(), format!("[\n  {json}\n]\n"));
    assert!(shell(&server, &["-c", "SELECT chr(27)"]).unwrap().contains("\\u{1b}"));
}

#[test]
fn a_script_carries_its_copy_data_and_stops_at_an_error() {
    let server = Server::start();
    let script = "\u{FEFF}CREATE TABLE t (a text); -- one; two\nCOPY t FROM STDIN;\nx;\n\\.\nINSERT INTO t\nVALUES (';');\n\
        SELECT nope FROM t;\nDROP TABLE t;\n";
    fs::write(server.path("script.sql"), script).unwrap();
    let error = shell(&server, &["-f", "script.sql"]).unwrap_err();
    assert_eq!(
        error,
        "script.sql:7: ERROR:  column \"nope\" does not exist\nLINE 1: SELECT nope FROM t;\n               ^\n"
    );
    assert_eq!(shell(&server, &["-c", "COPY (SELECT * FROM t ORDER BY a) TO STDOUT"]).unwrap(), ";\nx;\n");
}

#[test]
fn the_shell_copies_files_as_spreadsheets_save_them() {
    let server = Server::start();
    let utf16 = "\u{FEFF}1,\"é\n\\.\n\"\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    fs::write(server.path("wide one.csv"), utf16).unwrap();
    fs::write(server.path("windows.csv"), b"2;\x80\r\n").unwrap();
    let commands = [
        "CREATE TABLE t (n int, a text)",
        "\\copy t FROM 'wide one.csv' CSV",
        "\\copy t (n, a) from windows.csv (FORMAT csv, DELIMITER ';', ENCODING 'WIN1252')",
        "\\copy (SELECT * FROM t ORDER BY n) TO out.txt",
    ];
    shell(&server, &commands.map(|command| ["-c", command]).concat()).unwrap();
    assert_eq!(fs::read_to_string(server.path("out.txt")).unwrap(), "1\té\\n\\\\.\\n\n2\t€\n");
}

#[test]
fn the_shell_lists_tables_and_columns() {
    let server = Server::start();
    let create = "CREATE TABLE t (a varchar(3), b numeric(5, -1))";
    let output = shell(&server, &["--csv", "-c", create, "-c", "\\d", "-c", "\\d t"]).unwrap();
    assert_eq!(output, "schema,name\npublic,t\ncolumn,type\na,character varying(3)\nb,\"numeric(5,-1)\"\n");
}

#[test]
fn a_taken_port_or_folder_says_what_to_do() {
    let server = Server::start();
    let port = server.address.port.to_string();
    let error = outcome(server.program().args(["serve", "--data", "other", "--pg-port", &port])).unwrap_err();
    assert!(error.contains(&port) && error.contains("--pg-port"), "{error}");
    let error = outcome(server.program().args(["--data", "data", "--pg-port", "0"])).unwrap_err();
    assert!(error.contains("another") && error.contains("--data"), "{error}");
}

#[test]
fn a_flag_beats_the_environment_which_beats_the_file() {
    let server = Server::start();
    let port = server.address.port.to_string();
    fs::write(server.path("twill.toml"), format!("data = 'from-file'\npg-port = {port}\nmemory = '1GB'"))
        .unwrap();
    // Each start makes its data folder, and then fails on the port that the file names.
    let start = || {
        let mut command = server.program();
        command.args(["--config", "twill.toml"]);
        command
    };
    let folders = || ["from-flag", "from-environment", "from-file"].map(|name| server.path(name).exists());
    outcome(start().env("TWILL_DATA", "from-environment").args(["--data", "from-flag"])).unwrap_err();
    assert_eq!(folders(), [true, false, false]);
    outcome(start().env("TWILL_DATA", "from-environment")).unwrap_err();
    assert_eq!(folders(), [true, true, false]);
    assert!(outcome(&mut start()).unwrap_err().contains(&port));
    assert_eq!(folders(), [true, true, true]);

    fs::write(server.path("twill.toml"), "prot = 1").unwrap();
    assert!(outcome(&mut start()).unwrap_err().contains("unknown key \"prot\""));
}

#[test]
fn the_demo_ends_when_its_output_is_closed() {
    let server = Server::start();
    let url = format!("postgresql://127.0.0.1:{}", server.address.port);
    let arguments = ["demo", &url, "--scale", "0.01", "--seconds", "0"];
    let mut demo =
        server.program().args(arguments).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let mut lines = BufReader::new(demo.stdout.take().unwrap()).lines();
    assert!(lines.any(|line| line.unwrap().starts_with("One connection")));
    drop(lines);
    assert!(matches!(demo.wait().unwrap().code(), Some(0 | 1)));
}

#[test]
fn the_demo_runs_by_itself_and_cleans_up() {
    let home = tempfile::tempdir().unwrap();
    let output = outcome(program(home.path()).env("TMPDIR", home.path()).args([
        "demo",
        "--scale",
        "0.01",
        "--seconds",
        "1",
    ]))
    .unwrap();
    assert!(
        output.contains("Loaded 86805 rows")
            && output.contains("MIDDLE EAST")
            && output.contains("Freshness"),
        "{output}"
    );
    assert_eq!(fs::read_dir(home.path()).unwrap().count(), 0);
}
