//! `rails` and `forecast`: what links carry, and how well that is foreseen.

use super::{Records, SIZE, text};
use crate::bench::plot::{BLUE, Plot, Scale, VERMILION};
use crate::bench::report::Report;
use crate::bench::size::Size;

pub fn rails(report: &Report) -> Vec<Plot> {
    let plots = |(size, records): (Size, Records)| {
        // Each rail has a record with no pings, and then one with.
        let [quiet, pinged] = [0, 1].map(|first| Records(records.0.iter().copied().skip(first).step_by(2).collect()));
        let rails = || ("Rail", quiet.rows(|record| record["rail"].as_str().unwrap_or("all").into()));
        [
            Plot::new(format!("Throughput of a message of {size}"), ("Throughput (MB/s)", Scale::Linear), rails())
                .caption("On all, the message is pinned to no rail, and should come near the sum of them.")
                .with("with no pings", BLUE, quiet.bars("mb_s", 1.0))
                .with("beside urgent pings", VERMILION, pinged.bars("mb_s", 1.0)),
            Plot::new(format!("Urgent pings beside {size}"), ("Half round trip (µs)", Scale::Linear), rails())
                .caption("Shorter is better.")
                .with("p50", BLUE, pinged.bars("p50_us", 1.0))
                .with("p99", VERMILION, pinged.bars("p99_us", 1.0)),
        ]
    };
    Records::of(report).sizes().flat_map(plots).collect()
}

pub fn forecast(report: &Report) -> Vec<Plot> {
    let records = Records::of(report);
    let plots = |phase: usize| {
        let records = records.having("phase", phase);
        let (when, caption) = match phase {
            0 => ("on the steady link".into(), "Each forecast is taken just before its transfer.".into()),
            _ => (format!("after change {phase}"), format!("The change is: {}", text(records.0[0], "change"))),
        };
        let errors = records.by_size("error").into_iter().map(|(size, error)| (size, 100.0 * error));
        [
            Plot::new(format!("Forecast and measured times {when}"), SIZE, ("Median time one way (µs)", Scale::Log))
                .caption(caption)
                .with("forecast", VERMILION, records.by_size("forecast_us"))
                .with("measured", BLUE, records.by_size("measured_us")),
            Plot::new(
                format!("Error of the forecasts {when}"),
                SIZE,
                ("Error (% of the measured time)", Scale::Linear),
            )
            .caption("Lower is better.")
            .with("mean error", BLUE, errors),
        ]
    };
    records.distinct("phase").into_iter().flat_map(plots).collect()
}
