//! `twill sql`: runs statements from the command line, a file or the keyboard.
//!
//! All three are a source of lines. Statements are sent one at a time, so the lines after a
//! `COPY ... FROM STDIN` can be its data. A script stops at its first error; the keyboard goes on.

mod input;
mod output;

use std::fs::File;
use std::io::{self, BufWriter, IsTerminal, Read, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use clap::ValueEnum;
use input::{Input, without_mark};
pub use output::table;
use output::{Format, Printer, describe};
use twill_syntax::Splitter;

use crate::client::{self, Address, Canceller, Column, Connection, Receiver, Report, Table};
use crate::{Outcome, Target, connect};

const COPY_PIECE_BYTES: u64 = 64 << 10;
const HELP: &str = "\
End each statement with a semicolon. Ctrl-C cancels it.
  \\c DATABASE             connect to another database
  \\l, \\d                  list databases or tables
  \\d NAME                 list the columns of a table or view
  \\copy T FROM|TO 'FILE'  COPY, with its options, from or to a file here
  \\format table|csv|json  choose how results are shown
  \\timing [on|off]        show how long each statement takes
  \\q                      quit";

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    target: Target,
    /// Run these statements and exit (may be repeated)
    #[arg(short, long, value_name = "SQL", allow_hyphen_values = true)]
    command: Vec<String>,
    /// Run the statements in this file and exit
    #[arg(short, long, conflicts_with = "command")]
    file: Option<PathBuf>,
    /// How results are shown
    #[arg(long, value_enum, default_value_t = Format::Table)]
    format: Format,
    /// Short for --format csv
    #[arg(long, conflicts_with_all = ["format", "json"])]
    csv: bool,
    /// Short for --format json
    #[arg(long, conflicts_with = "format")]
    json: bool,
    /// Show how long each statement takes (the default at a terminal)
    #[arg(long)]
    timing: bool,
}

pub fn run(options: Options) -> Outcome<ExitCode> {
    let input = match &options.file {
        Some(path) => {
            Input::file(path).map_err(|error| format!("could not open \"{}\": {error}", path.display()))?
        }
        None if !options.command.is_empty() => Input::commands(&options.command),
        None if io::stdin().is_terminal() => Input::keyboard()?,
        None => Input::standard(),
    };
    let address = options.target.address();
    let format = if options.csv {
        Format::Csv
    } else if options.json {
        Format::Json
    } else {
        options.format
    };
    let mut shell = Shell {
        connection: connect(&address)?,
        address,
        timing: options.timing || input.is_keyboard(),
        running: cancel_on_interrupt()?,
        terminal: Terminal {
            input,
            printer: Printer::new(format, BufWriter::new(io::stdout())),
            imported: (!options.command.is_empty()).then(|| Box::new(without_mark(io::stdin())) as _),
            exported: None,
        },
    };
    if shell.terminal.input.is_keyboard() {
        println!("Connected to {}:{}. Type \\? for help.", shell.address.host, shell.address.port);
    }
    match shell.read_and_run() {
        Ok(()) | Err(Stop::Quit) => Ok(ExitCode::SUCCESS),
        Err(Stop::Failed) => Ok(ExitCode::FAILURE),
        Err(Stop::Io(error)) if error.kind() == io::ErrorKind::BrokenPipe => Ok(ExitCode::FAILURE),
        Err(Stop::Io(error)) => Err(error.into()),
    }
}

/// Ctrl-C cancels the running statement, or else ends the program.
fn cancel_on_interrupt() -> io::Result<Arc<Mutex<Option<Canceller>>>> {
    const INTERRUPTED: i32 = 130;
    let running = Arc::new(Mutex::new(None::<Canceller>));
    let (shared, mut signals) =
        (running.clone(), signal_hook::iterator::Signals::new([signal_hook::consts::SIGINT])?);
    std::thread::spawn(move || {
        for _ in &mut signals {
            let canceller = shared.lock().ok().and_then(|mut running| running.take());
            if canceller.is_none_or(|canceller| canceller.cancel().is_err()) {
                std::process::exit(INTERRUPTED);
            }
        }
    });
    Ok(running)
}

enum Stop {
    Quit,
    /// The reason has been shown.
    Failed,
    Io(io::Error),
}

impl From<io::Error> for Stop {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}

struct Shell {
    connection: Connection,
    address: Address,
    timing: bool,
    running: Arc<Mutex<Option<Canceller>>>,
    terminal: Terminal,
}

impl Shell {
    fn read_and_run(&mut self) -> Result<(), Stop> {
        let (mut pending, mut splitter) = (String::new(), Splitter::default());
        loop {
            let is_new = splitter.is_blank(&pending);
            let line = match self.terminal.input.line(&self.prompt(is_new)) {
                Ok(Some(line)) => line,
                Ok(None) if is_new || self.terminal.input.is_keyboard() => return Ok(()),
                Ok(None) => return self.execute(&pending),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {
                    (pending, splitter) = Default::default();
                    continue;
                }
                Err(error) => return Err(error.into()),
            };
            if is_new {
                (pending, splitter) = Default::default();
            }
            if is_new && let Some(command) = line.trim().strip_prefix('\\') {
                self.terminal.input.remember(line.trim());
                self.command(command.trim_end_matches(';'))?;
                continue;
            }
            pending.push_str(&line);
            let mut start = 0;
            while line.contains(';')
                && let Some(length) = splitter.statement_length(&pending[start..])
            {
                let statement = pending[start..][..length].trim();
                self.terminal.input.remember(statement);
                self.execute(statement)?;
                start += length;
            }
            pending.drain(..start);
        }
    }

    fn prompt(&self, is_new: bool) -> String {
        let transaction = match self.connection.status() {
            b'T' => "*",
            b'E' => "!",
            _ => "",
        };
        format!("{}{}{transaction}> ", self.address.database, if is_new { '=' } else { '-' })
    }

    fn fail(&self, message: &str) -> Result<(), Stop> {
        eprintln!("{}{message}", self.terminal.input.place());
        if self.terminal.input.is_keyboard() { Ok(()) } else { Err(Stop::Failed) }
    }

    fn set_running(&self, canceller: Option<Canceller>) {
        if let Ok(mut running) = self.running.lock() {
            *running = canceller;
        }
    }

    fn execute(&mut self, sql: &str) -> Result<(), Stop> {
        let (sql, start) = (sql.trim(), Instant::now());
        if sql == ";" {
            return Ok(());
        }
        self.set_running(Some(self.connection.canceller()));
        let outcome = self.connection.run(sql, &mut self.terminal);
        self.set_running(None);
        self.terminal.printer.abandon()?;
        match outcome {
            Err(client::Error::Io(error)) => return Err(error.into()),
            Err(client::Error::Server(report)) => self.fail(&describe(&report, sql))?,
            Ok(()) if self.timing => eprintln!("Time: {:.3} ms", start.elapsed().as_secs_f64() * 1e3),
            Ok(()) => {}
        }
        Ok(())
    }

    fn list_columns(&mut self, relation: &str) -> Result<(), Stop> {
        let mut table = Table::default();
        if let Err(error) = self.connection.run(&format!("SELECT * FROM {relation} LIMIT 0"), &mut table) {
            return self.fail(&error.to_string());
        }
        let printer = &mut self.terminal.printer;
        printer.start(["column", "type"].map(|name| Column { name: name.into(), ty: None }).into())?;
        for column in table.columns {
            printer.row(&[Some(&column.name), column.ty.map(|ty| ty.to_string()).as_deref()])?;
        }
        Ok(printer.finish("")?)
    }

    /// `\copy` is COPY with a file of this machine in place of STDIN or STDOUT.
    fn copy(&mut self, command: &str) -> Result<(), Stop> {
        let Some(twill_syntax::CopiedFile { statement, path, is_read }) = twill_syntax::copied_file(command)
        else {
            return self.fail("expected \\copy TABLE FROM|TO 'FILE' [OPTIONS]");
        };
        let outer = self.terminal.imported.take();
        let opened = match is_read {
            true => File::open(&path).map(|file| self.terminal.imported = Some(Box::new(without_mark(file)))),
            false => File::create(&path).map(|file| self.terminal.exported = Some(BufWriter::new(file))),
        };
        let outcome = match opened {
            Ok(()) => self.execute(&statement),
            Err(error) => self.fail(&format!("could not open \"{path}\": {error}")),
        };
        self.terminal.imported = outer;
        self.terminal.exported.take().map_or(Ok(()), |mut file| file.flush())?;
        outcome
    }

    fn command(&mut self, command: &str) -> Result<(), Stop> {
        match command.split_whitespace().collect::<Vec<_>>()[..] {
            ["q" | "quit"] => return Err(Stop::Quit),
            ["?" | "h" | "help"] => writeln!(io::stdout(), "{HELP}")?,
            ["l"] => self.execute("SELECT datname AS name FROM pg_database ORDER BY 1")?,
            ["d" | "dt"] => {
                self.execute("SELECT schemaname AS schema, tablename AS name FROM pg_tables WHERE schemaname NOT IN ('pg_catalog', 'information_schema') ORDER BY 1, 2")?
            }
            ["d", _, ..] => self.list_columns(command[1..].trim())?,
            ["copy", _, ..] => self.copy(command)?,
            ["timing"] => self.timing = !self.timing,
            ["timing", switch @ ("on" | "off")] => self.timing = switch == "on",
            ["format", name] if let Ok(format) = Format::from_str(name, true) => {
                self.terminal.printer.format = format
            }
            ["c" | "connect", database] => {
                let address = self.address.with_database(database);
                match connect(&address) {
                    Ok(connection) => (self.connection, self.address) = (connection, address),
                    Err(error) => self.fail(&error.to_string())?,
                }
            }
            _ => self.fail(&format!("invalid command \\{command}. Type \\? for help."))?,
        }
        Ok(())
    }
}

struct Terminal {
    input: Input,
    printer: Printer<BufWriter<io::Stdout>>,
    /// The data of COPY, if it is not among the statements and results.
    imported: Option<Box<dyn Read>>,
    exported: Option<BufWriter<File>>,
}

impl Receiver for Terminal {
    fn columns(&mut self, columns: Vec<Column>) -> io::Result<()> {
        self.printer.start(columns)
    }

    fn row(&mut self, values: &[Option<&str>]) -> io::Result<()> {
        self.printer.row(values)
    }

    fn complete(&mut self, tag: &str) -> io::Result<()> {
        self.printer.finish(tag)
    }

    fn notice(&mut self, notice: Report) {
        eprintln!("{}", describe(&notice, ""));
    }

    fn copy_out(&mut self, data: &[u8]) -> io::Result<()> {
        match &mut self.exported {
            Some(file) => file.write_all(data),
            None => self.printer.raw(data),
        }
    }

    fn copy_in(&mut self, data: &mut Vec<u8>) -> io::Result<bool> {
        match &mut self.imported {
            Some(file) => Ok(file.take(COPY_PIECE_BYTES).read_to_end(data)? > 0),
            None => self.input.copy_data(data),
        }
    }
}
