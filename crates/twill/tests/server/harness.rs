//! Starts the `twill` program on a temporary folder and a free port.

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::Duration;

use tempfile::TempDir;
use twill::client::{Address, Connection, Error};

/// Long enough for a busy machine. It only keeps a fault from hanging the run.
pub const PATIENCE: Duration = Duration::from_secs(120);

pub struct Server {
    /// The working and home folder of every program that the test runs.
    home: TempDir,
    process: Child,
    pub address: Address,
    pub banner: String,
}

/// The program, with none of the settings of whoever runs the tests.
pub fn program(home: &Path) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_twill"));
    command.env_clear().env("HOME", home).current_dir(home);
    command
}

pub fn connect(address: &Address) -> Connection {
    let connection = Connection::open(address).unwrap();
    connection.stream().set_read_timeout(Some(PATIENCE)).unwrap();
    connection
}

/// Rows as `a|b` on a line each, or the SQLSTATE.
pub fn answer(connection: &mut Connection, sql: &str) -> String {
    shown(sql, connection.query(sql))
}

pub fn shown(sql: &str, outcome: Result<twill::client::Rows, Error>) -> String {
    match outcome {
        Ok(rows) => {
            let line = |row: Vec<Option<String>>| {
                row.into_iter().map(|value| value.unwrap_or("NULL".into())).collect::<Vec<_>>().join("|")
            };
            rows.into_iter().map(line).collect::<Vec<_>>().join("\n")
        }
        Err(Error::Server(report)) => report.state,
        Err(error) => panic!("{sql}: {error}"),
    }
}

fn launch(home: &Path, configure: impl FnOnce(&mut Command) -> &mut Command) -> (Child, u16, String) {
    let mut command = program(home);
    command
        .args(["--data", "data", "--pg-port", "0", "--mysql-port", "0", "--memory", "512MB"])
        .stdout(Stdio::piped());
    let mut process = configure(&mut command).spawn().unwrap();
    let lines = BufReader::new(process.stdout.take().unwrap()).lines().map(Result::unwrap);
    let banner: Vec<_> = lines.take_while(|line| !line.contains("Ctrl-C")).collect();
    let url = banner.iter().find_map(|line| line.split_once("psql ")).expect("the server starts").1;
    (process, url.parse::<Address>().unwrap().port, banner.join("\n"))
}

impl Server {
    pub fn start() -> Self {
        Self::with_shards(1)
    }

    pub fn with_shards(shards: usize) -> Self {
        Self::start_with(|command| command.args(["--shards", &shards.to_string()]))
    }

    pub fn start_with(configure: impl FnOnce(&mut Command) -> &mut Command) -> Self {
        let home = TempDir::new().unwrap();
        let (process, port, banner) = launch(home.path(), configure);
        let password = std::fs::read_to_string(home.path().join("data/password")).unwrap().trim().to_owned();
        Self { home, process, address: Address { password: Some(password), ..Address::local(port) }, banner }
    }

    /// Keeps what the server writes to its standard error for [`Self::complaints`].
    pub fn recording() -> Self {
        Self::start_with(|command| {
            let path = command.get_current_dir().expect("it has a home").join("stderr");
            command.stderr(std::fs::File::create(path).unwrap())
        })
    }

    pub fn complaints(&self) -> String {
        std::fs::read_to_string(self.path("stderr")).unwrap()
    }

    pub fn connect(&self) -> Connection {
        connect(&self.address)
    }

    pub fn mysql_address(&self) -> Address {
        let port = self.banner.split_once(" -P ").and_then(|(_, rest)| rest.split(' ').next()?.parse().ok());
        Address { port: port.expect("the banner has the port"), ..self.address.clone() }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.home.path().join(name)
    }

    pub fn program(&self) -> Command {
        program(self.home.path())
    }

    /// Takes a signal's name, such as `TERM`.
    pub fn stop(&mut self, signal: &str) -> ExitStatus {
        let sent = Command::new("sh").args(["-c", &format!("kill -{signal} {}", self.process.id())]).status();
        assert!(sent.unwrap().success());
        self.process.wait().unwrap()
    }

    pub fn start_again(&mut self, configure: impl FnOnce(&mut Command) -> &mut Command) {
        (self.process, self.address.port, self.banner) = launch(self.home.path(), configure);
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
