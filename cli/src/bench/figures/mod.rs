//! The plots that suit each benchmark, made from its records.

mod latency;
mod links;
mod progress;
mod rate;
mod tail;

use serde_json::Value;

pub use self::latency::{pingpong, priority};
pub use self::links::{forecast, rails};
pub use self::progress::{overlap, reactivity};
pub use self::rate::rate;
pub use self::tail::tail;
use super::plot::Scale;
use super::report::Report;
use super::size::Size;

const SIZE: (&str, Scale) = ("Message size", Scale::Sizes);
const HALF_TRIP: (&str, Scale) = ("Half round trip (µs)", Scale::Log);

/// Some of a report's records.
struct Records<'a>(Vec<&'a Value>);

impl<'a> Records<'a> {
    fn of(report: &'a Report) -> Self {
        Records(report.records.iter().collect())
    }

    fn filter(&self, keep: impl Fn(&Value) -> bool) -> Self {
        Records(self.0.iter().copied().filter(|record| keep(record)).collect())
    }

    fn having(&self, key: &str, value: impl Into<Value>) -> Self {
        let value = value.into();
        self.filter(|record| record[key] == value)
    }

    /// The whole numbers under `key`, once each and ascending.
    fn distinct(&self, key: &str) -> Vec<usize> {
        let mut values: Vec<_> = self.0.iter().filter_map(|record| Some(record[key].as_u64()? as usize)).collect();
        values.sort_unstable();
        values.dedup();
        values
    }

    fn sizes(&self) -> impl Iterator<Item = (Size, Self)> {
        self.distinct("size").into_iter().map(|size| (Size(size), self.having("size", size)))
    }

    fn by_size(&self, key: &str) -> Vec<(f64, f64)> {
        self.0.iter().filter_map(|record| record["size"].as_f64().zip(record[key].as_f64())).collect()
    }

    /// A row of bars for each record.
    fn rows(&self, name: impl Fn(&Value) -> String) -> Scale {
        Scale::Names(self.0.iter().map(|record| name(record)).collect())
    }

    /// The bars for those rows, of the value under `key` times `unit`.
    fn bars(&self, key: &str, unit: f64) -> Vec<(f64, f64)> {
        self.0.iter().zip(0..).filter_map(|(record, row)| Some((record[key].as_f64()? * unit, row.into()))).collect()
    }
}

fn text<'a>(record: &'a Value, key: &str) -> &'a str {
    record[key].as_str().unwrap_or_default()
}
