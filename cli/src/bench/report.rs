//! A benchmark's results, for people or for scripts.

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
    pub paragraphs: Vec<String>,
    /// The same results as JSON objects.
    pub records: Vec<Value>,
}

impl Report {
    pub fn print(self, pair: &Pair, json: bool) -> Result<()> {
        write(&if json { self.json_lines(pair) } else { self.text(pair) })
    }

    fn json_lines(self, pair: &Pair) -> String {
        let line = |mut record: Value| {
            record["driver"] = pair.driver.into();
            format!("{record}\n")
        };
        self.records.into_iter().map(line).collect()
    }

    fn text(self, pair: &Pair) -> String {
        let place = match pair.cpus {
            [Some(first), Some(second)] if first == second => format!("both on CPU {first}"),
            [Some(first), Some(second)] => format!("on CPUs {first} and {second}"),
            _ => "not pinned".into(),
        };
        let build = if cfg!(debug_assertions) { "; a debug build, so use --release for true figures" } else { "" };
        let (title, driver, body) = (self.title, pair.driver, self.paragraphs.join("\n\n"));
        format!("{title}\nDriver {driver}; two processes, {place}{build}\n\n{body}\n")
    }
}

/// Writes to stdout, whose reader may have gone.
pub fn write(text: &str) -> Result<()> {
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        result => result.context("cannot write to stdout"),
    }
}

/// Lays out right-aligned columns under a ruled header.
pub fn table(header: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let mut table = Table::new();
    table.load_preset(presets::NOTHING).set_header(header).add_rows(rows);
    table.set_style(TableComponent::HeaderLines, '-').set_style(TableComponent::MiddleHeaderIntersections, '-');
    table.column_iter_mut().for_each(|column| column.set_cell_alignment(CellAlignment::Right));
    table.trim_fmt()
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
