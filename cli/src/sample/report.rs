//! One peer's sample, for people or for scripts.

use serde_json::{Value, json};
use stratos::{Estimate, Link};

use super::traffic::{Checked, Sample};
use crate::bench::accuracy::{self, Accuracy};
use crate::bench::report::{figure, rounded, table};
use crate::bench::size::Size;

const LINK_HEADER: [&str; 10] = [
    "driver",
    "rail",
    "latency\nµs",
    "error",
    "samples",
    "predictor",
    "bandwidth\nMB/s",
    "error",
    "samples",
    "predictor",
];

/// Each of a link's estimates, with what turns it into the unit shown.
fn estimates(link: &Link) -> [(&Estimate, f64); 2] {
    [(&link.latency, 1e6), (&link.bandwidth, 1e-6)]
}

fn forecast_us(checked: &Checked) -> [f64; 2] {
    [checked.forecast.time, checked.forecast.error].map(|time| time.as_secs_f64() * 1e6)
}

fn accuracy(checked: &Checked) -> Option<Accuracy> {
    (!checked.transfers.is_empty()).then(|| Accuracy::of(checked.size, &checked.transfers))
}

pub fn text(rank: usize, sample: &Sample) -> String {
    let link_row = |link: &Link| {
        let cells = estimates(link).into_iter().flat_map(|(estimate, unit)| {
            let [value, error] = [estimate.value, estimate.error].map(|value| figure(value * unit));
            [value, error, estimate.samples.to_string(), estimate.predictor.into()]
        });
        [link.driver.into(), link.rail.clone()].into_iter().chain(cells).collect()
    };
    let size_row = |checked: &Checked| {
        let unmeasured =
            [Size(checked.size).to_string(), "0".into()].into_iter().chain(forecast_us(checked).map(figure));
        accuracy(checked).map_or_else(|| unmeasured.collect(), |accuracy| accuracy.row())
    };
    let links = table(&LINK_HEADER, sample.links.iter().map(link_row));
    let sizes = table(&accuracy::HEADER, sample.sizes.iter().map(size_row));
    let gap = if rank > 1 { "\n" } else { "" };
    format!("{gap}Links from rank 0 to rank {rank}\n\n{links}\n\nForecasts against measured times, in µs\n\n{sizes}\n")
}

pub fn json_lines(rank: usize, sample: &Sample) -> String {
    let link_record = |link: &Link| {
        let [latency, bandwidth] = estimates(link).map(|(estimate, unit)| {
            let [value, error] = [estimate.value, estimate.error].map(|value| rounded(value * unit));
            json!({ "value": value, "error": error, "samples": estimate.samples, "predictor": estimate.predictor })
        });
        json!({
            "kind": "link", "rank": rank, "driver": link.driver, "rail": link.rail,
            "latency_us": latency, "bandwidth_mb_s": bandwidth,
        })
    };
    let size_record = |checked: &Checked| {
        let [time, error] = forecast_us(checked).map(rounded);
        let unmeasured = json!({
            "kind": "forecast", "rank": rank, "size": checked.size, "transfers": 0, "forecast_us": time,
            "stated_error_us": error, "measured_us": null, "error": null,
        });
        accuracy(checked).iter().fold(unmeasured, |record, accuracy| accuracy.record(record))
    };
    let records = sample.links.iter().map(link_record).chain(sample.sizes.iter().map(size_record));
    records.map(|record: Value| format!("{record}\n")).collect()
}
