//! Generates TPC-H and streams it in through COPY.

use std::fmt::Display;
use std::io::{self, Write};

use indicatif::{ProgressBar, ProgressStyle};
use tpchgen::generators::*;

use crate::Outcome;
use crate::client::{Connection, Receiver};

/// Near enough for a progress bar: the number of order lines is random.
const ROWS_AT_SCALE_ONE: f64 = 8_661_245.0;

struct Source<'a, I> {
    rows: I,
    progress: &'a ProgressBar,
}

impl<I: Iterator<Item: Display>> Receiver for Source<'_, I> {
    fn copy_in(&mut self, data: &mut Vec<u8>) -> io::Result<bool> {
        let Some(row) = self.rows.next() else { return Ok(false) };
        write!(data, "{row}")?;
        // The generator ends each row with a delimiter.
        data.pop();
        data.push(b'\n');
        self.progress.inc(1);
        Ok(true)
    }
}

/// Gives the number of rows.
pub fn load(connection: &mut Connection, scale: f64) -> Outcome<u64> {
    connection.query(include_str!("tables.sql"))?;
    let style = ProgressStyle::with_template("{msg:9} {wide_bar} {human_pos} rows, {eta} left")?;
    let progress = &ProgressBar::new((ROWS_AT_SCALE_ONE * scale) as u64).with_style(style);
    let mut copy = |table: &'static str, source: &mut dyn Receiver| {
        progress.set_message(table);
        connection.run(&format!("COPY {table} FROM STDIN (DELIMITER '|')"), source)
    };
    copy("region", &mut Source { rows: RegionGenerator::new(scale, 1, 1).iter(), progress })?;
    copy("nation", &mut Source { rows: NationGenerator::new(scale, 1, 1).iter(), progress })?;
    copy("supplier", &mut Source { rows: SupplierGenerator::new(scale, 1, 1).iter(), progress })?;
    copy("customer", &mut Source { rows: CustomerGenerator::new(scale, 1, 1).iter(), progress })?;
    copy("part", &mut Source { rows: PartGenerator::new(scale, 1, 1).iter(), progress })?;
    copy("partsupp", &mut Source { rows: PartSuppGenerator::new(scale, 1, 1).iter(), progress })?;
    copy("orders", &mut Source { rows: OrderGenerator::new(scale, 1, 1).iter(), progress })?;
    copy("lineitem", &mut Source { rows: LineItemGenerator::new(scale, 1, 1).iter(), progress })?;
    let rows = progress.position();
    progress.finish_and_clear();
    Ok(rows)
}
