//! A benchmark's results, for people or for scripts.

use std::fmt;
use std::io::{self, ErrorKind, Write};

use anyhow::{Context, Result};
use comfy_table::{CellAlignment, Table, TableComponent, presets};
use hdrhistogram::Histogram;
use serde_json::Value;

use super::pair::Pair;

pub struct Report {
    /// Says what was measured, in the heading.
    pub title: String,
    /// The tables and their legends, to be printed with blank lines between them.
    pub paragraphs: Vec<Paragraph>,
    /// The same results as JSON objects.
    pub records: Vec<Value>,
    /// The times behind the records' percentiles, where a plot needs them all.
    pub pings: Vec<Pings>,
}

pub enum Paragraph {
    Text(String),
    /// An empty row parts two groups, and a short one ends in blank cells.
    Table {
        header: Vec<String>,
        rows: Vec<Vec<String>>,
    },
}

/// Every ping of one case.
pub struct Pings {
    pub size: usize,
    pub case: &'static str,
    pub half_trips_ns: Vec<u64>,
}

pub const DEBUG_WARNING: Option<&str> =
    if cfg!(debug_assertions) { Some("a debug build, so use --release for true figures") } else { None };

impl Report {
    pub fn new(title: String, paragraphs: Vec<Paragraph>, records: Vec<Value>) -> Report {
        Report { title, paragraphs, records, pings: Vec::new() }
    }

    pub fn print(&self, pair: &Pair, json: bool) -> Result<()> {
        write(&if json { self.json_lines(pair) } else { self.text(pair) })
    }

    /// The records as scripts get them.
    pub fn records_with_driver(&self, pair: &Pair) -> Vec<Value> {
        let mut records = self.records.clone();
        records.iter_mut().for_each(|record| record["driver"] = pair.driver.into());
        records
    }

    fn json_lines(&self, pair: &Pair) -> String {
        self.records_with_driver(pair).iter().map(|record| format!("{record}\n")).collect()
    }

    fn text(&self, pair: &Pair) -> String {
        let build = DEBUG_WARNING.map(|warning| format!("; {warning}")).unwrap_or_default();
        let body: String = self.paragraphs.iter().map(|paragraph| format!("\n{paragraph}\n")).collect();
        format!("{}\nDriver {}; {}{build}\n{body}", self.title, pair.driver, placement(pair))
    }
}

impl<T: Into<String>> From<T> for Paragraph {
    fn from(text: T) -> Paragraph {
        Paragraph::Text(text.into())
    }
}

/// A table has right-aligned columns under a ruled header.
impl fmt::Display for Paragraph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (header, rows) = match self {
            Paragraph::Text(text) => return f.write_str(text),
            Paragraph::Table { header, rows } => (header, rows),
        };
        let mut table = Table::new();
        table.load_preset(presets::NOTHING).set_header(header).add_rows(rows);
        table.set_style(TableComponent::HeaderLines, '-').set_style(TableComponent::MiddleHeaderIntersections, '-');
        table.column_iter_mut().for_each(|column| column.set_cell_alignment(CellAlignment::Right));
        f.write_str(&table.trim_fmt())
    }
}

/// Says where the ranks ran.
pub fn placement(pair: &Pair) -> String {
    match pair.cpus {
        [Some(first), Some(second)] if first == second => format!("two processes, both on CPU {first}"),
        [Some(first), Some(second)] => format!("two processes, on CPUs {first} and {second}"),
        _ => "two processes, not pinned".into(),
    }
}

/// Writes to stdout, whose reader may have gone.
pub fn write(text: &str) -> Result<()> {
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        result => result.context("cannot write to stdout"),
    }
}

pub fn table(header: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> Paragraph {
    Paragraph::Table { header: header.iter().map(|&name| name.into()).collect(), rows: rows.into_iter().collect() }
}

/// Shows at least three significant digits.
pub fn figure(value: f64) -> String {
    let decimals = [100.0, 10.0, 1.0].iter().filter(|&&bound| value != 0.0 && value < bound).count();
    format!("{value:.decimals$}")
}

pub fn percent(share: f64) -> String {
    format!("{:.1}%", 100.0 * share)
}

/// The percentiles of times in nanoseconds, in µs and to three significant digits.
pub fn percentiles_us<const N: usize>(times: impl IntoIterator<Item = u64>, quantiles: [f64; N]) -> Result<[f64; N]> {
    let mut histogram = Histogram::<u64>::new(3)?;
    times.into_iter().try_for_each(|time| histogram.record(time))?;
    Ok(quantiles.map(|quantile| histogram.value_at_quantile(quantile) as f64 / 1e3))
}

/// Drops the digits that are only noise, for JSON.
pub fn rounded(value: f64) -> f64 {
    format!("{value:.5e}").parse().unwrap_or(value)
}
