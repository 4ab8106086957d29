//! The `twill` program: the server, the SQL shell and the demo.

mod certificate;
pub mod client;
mod config;
mod demo;
mod local;
mod serve;
mod shell;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use client::{Address, Connection};

const DEFAULT_PORT: u16 = 5433;
const DEFAULT_DATA: &str = "twill-data";

/// An error here is a message for the person who ran the program.
type Outcome<T> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// One SQL database for transactions and analytics. With no command, runs the server.
#[derive(Parser)]
#[command(name = "twill", version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Run the server (the default)
    Serve(config::Options),
    /// Run SQL from the keyboard, a file or the command line
    Sql(shell::Options),
    /// Load TPC-H, then take live orders while a report stays current
    Demo(demo::Options),
}

/// Which server a client talks to.
#[derive(clap::Args)]
struct Target {
    /// postgresql://user:password@host:port/database [default: the server on this machine]
    #[arg(env = "TWILL_URL", hide_env_values = true)]
    url: Option<Address>,
    /// The port of the server on this machine
    #[arg(long, short = 'p', env = "TWILL_PG_PORT", value_name = "PORT", default_value_t = DEFAULT_PORT)]
    pg_port: u16,
    /// The database to use [default: twill]
    #[arg(long, short)]
    database: Option<String>,
    /// The server's data folder, if its generated password is not found by itself
    #[arg(long, env = "TWILL_DATA", value_name = "DIR")]
    data: Option<PathBuf>,
}

impl Target {
    fn address(&self) -> Address {
        let address = self.url.clone().unwrap_or_else(|| Address::local(self.pg_port));
        let address = address.with_database(self.database.as_ref().unwrap_or(&address.database));
        local::with_password(address, self.data.as_deref())
    }
}

fn connect(address: &Address) -> Outcome<Connection> {
    Connection::open(address).map_err(|error| {
        let advice = match &error {
            client::Error::Io(_) => "\nIs the server running? Start it with: twill serve",
            client::Error::Server(report) if report.state == "28P01" => {
                "\nSet TWILL_PASSWORD, put the password in the URL, or give the server's folder with --data."
            }
            client::Error::Server(_) => "",
        };
        format!("could not connect to {}:{}: {error}{advice}", address.host, address.port).into()
    })
}

pub fn main() -> ExitCode {
    let mut words: Vec<_> = std::env::args_os().collect();
    let is_server_flag = |word: &str| word.starts_with("--") && !matches!(word, "--help" | "--version");
    if words.get(1).is_none_or(|word| is_server_flag(&word.to_string_lossy())) {
        words.insert(1, "serve".into());
    }
    let outcome = match Arguments::parse_from(words).command {
        Command::Serve(options) => options.resolve().and_then(serve::run).map(|()| ExitCode::SUCCESS),
        Command::Sql(options) => shell::run(options),
        Command::Demo(options) => demo::run(options).map(|()| ExitCode::SUCCESS),
    };
    outcome.unwrap_or_else(|error| {
        eprintln!("twill: {error}");
        ExitCode::FAILURE
    })
}
