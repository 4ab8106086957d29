//! `twill demo`: loads TPC-H, then takes live orders while a report over all of them stays current.
//!
//! The claim is checked as it is shown: each report must count every order line that was
//! acknowledged before the report began.

mod load;

use std::io::{self, IsTerminal, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::time::{Duration, Instant};

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use crate::client::{Address, Connection, Table};
use crate::{Outcome, connect, local, serve, shell};

const DATABASE: &str = "demo";
const REPORT: &str = include_str!("report.sql");
const REFRESH: Duration = Duration::from_millis(250);

#[derive(clap::Args)]
pub struct Options {
    /// Keep the data in a new database "demo" on this server, instead of a temporary server
    url: Option<Address>,
    /// The TPC-H scale factor; 1 is about a gigabyte
    #[arg(long, default_value_t = 0.1, value_parser = parse_scale)]
    scale: f64,
    /// How long to take live orders
    #[arg(long, default_value_t = 20)]
    seconds: u32,
}

fn parse_scale(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|scale| (0.01..=1000.0).contains(scale))
        .ok_or("expected a number from 0.01 to 1000")
}

pub fn run(options: Options) -> Outcome<()> {
    let Some(address) = options.url.clone() else {
        let folder = tempfile::Builder::new().prefix("twill-demo-").tempdir()?;
        let (server, address) = serve::Server::private(folder.path())?;
        let outcome = show(&address, &options);
        return server.stop().and(outcome);
    };
    show(&local::with_password(address, None), &options)
}

fn show(address: &Address, options: &Options) -> Outcome<()> {
    let created = connect(address)?.query(&format!("CREATE DATABASE {DATABASE}"));
    created
        .map_err(|error| format!("{error}\nTo start over, run: twill sql -c 'DROP DATABASE {DATABASE}'"))?;
    let address = address.with_database(DATABASE);
    let (mut reader, writer) = (connect(&address)?, connect(&address)?);

    // Ctrl-C ends either phase in good order, so that a temporary folder is removed.
    let stop = Arc::new(AtomicBool::new(false));
    let (mut signals, socket) = (Signals::new([SIGINT, SIGTERM, SIGHUP])?, reader.stream().try_clone()?);
    let stopper = stop.clone();
    std::thread::spawn(move || {
        signals.forever().next();
        stopper.store(true, SeqCst);
        socket.shutdown(std::net::Shutdown::Both)
    });
    let outcome = load_and_report(&mut reader, writer, options);
    if stop.load(SeqCst) { Ok(()) } else { outcome }
}

#[derive(Default)]
struct Acknowledged {
    orders: AtomicU64,
    lines: AtomicU64,
}

fn load_and_report(reader: &mut Connection, writer: Connection, options: &Options) -> Outcome<()> {
    writeln!(io::stdout(), "Loading TPC-H at scale factor {}.", options.scale)?;
    let start = Instant::now();
    let rows = load::load(reader, options.scale)?;
    writeln!(io::stdout(), "Loaded {rows} rows in {:.1} s.", start.elapsed().as_secs_f64())?;
    let start = Instant::now();
    reader.query(REPORT)?;
    writeln!(
        io::stdout(),
        "The first report made the column copies, in {:.1} s.\n",
        start.elapsed().as_secs_f64()
    )?;
    writeln!(
        io::stdout(),
        "One connection now commits orders, while another joins and sums all order lines.\n"
    )?;

    let acknowledged = Acknowledged::default();
    std::thread::scope(|scope| {
        // The orders stop when the reports do, for whatever reason.
        let reports = scope.spawn(|| keep_reporting(reader, options.seconds, &acknowledged));
        let orders = take_orders(writer, options.scale, &acknowledged, || reports.is_finished());
        orders.and(reports.join().map_err(|_| "the report panicked")?)
    })
}

fn take_orders(
    mut connection: Connection,
    scale: f64,
    acknowledged: &Acknowledged,
    stop: impl Fn() -> bool,
) -> Outcome<()> {
    let random_key = |at_scale_one: f64| fastrand::u64(1..=(at_scale_one * scale) as u64);
    // TPC-H's own keys end here.
    let mut key = (6_000_000.0 * scale) as u64 + 100;
    while !stop() {
        key += 1;
        let prices: Vec<_> = (0..fastrand::u8(1..=7)).map(|_| fastrand::u32(900..90_000)).collect();
        let lines = prices.iter().zip(1..).map(|(price, number)| {
            format!(
                "({key}, {}, {}, {number}, 1, {price}, 0, 0)",
                random_key(200_000.0),
                random_key(10_000.0)
            )
        });
        connection.query(&format!(
            "INSERT INTO orders (o_orderkey, o_custkey, o_orderstatus, o_totalprice, o_orderdate) \
             VALUES ({key}, {}, 'O', {}, current_date); \
             INSERT INTO lineitem (l_orderkey, l_partkey, l_suppkey, l_linenumber, l_quantity, \
             l_extendedprice, l_discount, l_tax) VALUES {}",
            random_key(150_000.0),
            prices.iter().sum::<u32>(),
            lines.collect::<Vec<_>>().join(", "),
        ))?;
        acknowledged.orders.fetch_add(1, SeqCst);
        acknowledged.lines.fetch_add(prices.len() as u64, SeqCst);
    }
    Ok(())
}

fn keep_reporting(connection: &mut Connection, seconds: u32, acknowledged: &Acknowledged) -> Outcome<()> {
    let (start, mut drawn_lines) = (Instant::now(), 0);
    loop {
        std::thread::sleep(REFRESH);
        let (expected, asked, mut report) =
            (acknowledged.lines.load(SeqCst), Instant::now(), Table::default());
        connection.run(REPORT, &mut report)?;
        let seen: u64 = report.rows.iter().filter_map(|row| row.last()?.as_ref()?.parse::<u64>().ok()).sum();
        if seen < expected {
            return Err(
                format!("the report saw {seen} live order lines, but {expected} were committed").into()
            );
        }
        let (orders, elapsed) = (acknowledged.orders.load(SeqCst), start.elapsed().as_secs_f64());
        let screen = format!(
            "{}\nOrders committed: {orders} ({:.0} per second)\nReport time:      {:.1} ms\n\
             Freshness:        all {expected} lines committed before the report are in it",
            shell::table(&report.columns, &report.rows),
            orders as f64 / elapsed,
            asked.elapsed().as_secs_f64() * 1e3,
        );
        let is_last = elapsed >= seconds.into();
        if io::stdout().is_terminal() {
            // Moves up over the last screen, and erases it.
            write!(
                io::stdout(),
                "{}\x1b[J",
                "\x1b[F".repeat(std::mem::replace(&mut drawn_lines, screen.lines().count()))
            )?;
        }
        if is_last || drawn_lines > 0 {
            writeln!(io::stdout(), "{screen}")?;
        }
        if is_last {
            return Ok(());
        }
    }
}
