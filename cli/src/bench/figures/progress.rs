//! `overlap` and `reactivity`: what goes on while the program does something else.

use super::{Records, text};
use crate::bench::plot::{BLACK, BLUE, GREEN, PURPLE, Plot, Scale, VERMILION};
use crate::bench::report::Report;
use crate::bench::size::Size;

pub fn overlap(report: &Report) -> Vec<Plot> {
    let plot = |(size, records): (Size, Records)| {
        let [on, off] = ["on", "off"].map(|thread| records.having("thread", thread));
        let rows = on.rows(|record| format!("{}, {} link", text(record, "sleeper"), text(record, "link")));
        let title = format!("Time that a transfer of {size} leaves in the calls");
        Plot::new(title, ("Time in the post and the wait (µs)", Scale::Linear), ("Who sleeps", rows))
            .caption("The shorter a bar is than those in which nobody sleeps, the more of the transfer is hidden.")
            .with("progress thread on", BLUE, on.bars("exposed_us", 1.0))
            .with("progress thread off", VERMILION, off.bars("exposed_us", 1.0))
    };
    Records::of(report).having("test", "transfer").sizes().map(plot).collect()
}

pub fn reactivity(report: &Report) -> Vec<Plot> {
    let records = Records::of(report);
    let loads = records.distinct("threads");
    let [p50, p99] = if report.records[0]["p50_us"].is_null() {
        [("Median trip", "round_trip_p50_us"), ("99th percentile of the trip", "round_trip_p99_us")]
    } else {
        [("Median reaction", "p50_us"), ("99th percentile of the reaction", "p99_us")]
    };
    let waiters = [("polling", VERMILION), ("low", PURPLE), ("normal", GREEN), ("high", BLUE), ("eventfd", BLACK)];
    let mut plots = Vec::new();
    for size in records.distinct("size") {
        // The `eventfd` has no size, and goes with all.
        let records = records.filter(|record| record["size"] == size || record["size"].is_null());
        for (what, key) in [p50, p99, ("The waiter's CPU time for an event", "cpu_us")] {
            let x = ("Compute threads", Scale::Names(loads.iter().map(usize::to_string).collect()));
            let plot = Plot::new(format!("{what}, with answers of {}", Size(size)), x, ("Time (µs)", Scale::Log));
            plots.push(waiters.into_iter().fold(plot.caption("Lower is better."), |plot, (case, style)| {
                let times = records.having("case", case).bars(key, 1.0);
                plot.with(case, style, times.into_iter().map(|(us, load)| (load, us)))
            }));
        }
    }
    plots
}
