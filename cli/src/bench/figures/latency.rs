//! `pingpong` and `priority`: the four figures that keep their numbers from Clet-Ortega's report of 2007.

use super::{HALF_TRIP, Records, SIZE};
use crate::bench::plot::{BLACK, BLUE, BLUES, GREEN, ORANGES, PURPLE, Plot, Scale, VERMILION};
use crate::bench::report::Report;

pub fn pingpong(report: &Report) -> Vec<Plot> {
    let records = Records::of(report);
    let lines = [
        ("aggregate", "aggregate", VERMILION),
        ("stratos", "stratos FIFO", BLUE),
        ("bare", "bare", BLACK),
        ("bare-shared", "bare-shared", GREEN),
    ];
    let with_lines = |plot: Plot, key| {
        lines.into_iter().fold(plot, |plot, (strategy, name, style)| {
            plot.with(name, style, records.having("strategy", strategy).by_size(key))
        })
    };
    let latency = Plot::new("Figure 5.1: Ping-pong latency", SIZE, HALF_TRIP)
        .caption("A gap between the strategies is what the QoS machinery costs a flow that asks for none.");
    let throughput = Plot::new("Figure 5.2: Ping-pong throughput", SIZE, ("Throughput (MB/s)", Scale::Linear))
        .caption("The same trips, as the size over the half round trip.");
    vec![with_lines(latency, "us"), with_lines(throughput, "mb_s")]
}

pub fn priority(report: &Report) -> Vec<Plot> {
    let records = Records::of(report);
    let times = |case: &str, flows: usize| records.having("case", case).having("flows", flows).by_size("us");
    let counts = records.distinct("flows");
    let [fewest, .., most] = counts[..] else { return Vec::new() };

    let mut behind = Plot::new("Figure 5.3: One flow behind others, with and without priority", SIZE, HALF_TRIP)
        .caption(
            "Each of the other flows has just submitted a message of the same size. PRIORITY is the table's high, \
         and the reference is its first alone for each size. Lower is better.",
        );
    for (case, name, styles) in [("aggregate", "aggregate", ORANGES), ("high", "PRIORITY", BLUES)] {
        for (&flows, style) in counts.iter().zip(styles).rev() {
            behind = behind.with(&format!("{name}, behind {flows}"), style, times(case, flows));
        }
    }
    let extremes = Plot::new(format!("Figure 5.4: Best and worst cases behind {most} flows"), SIZE, HALF_TRIP)
        .caption(
            "At best the flow outranks the others, and at worst they outrank it. With no priority all share a queue.",
        )
        .with("worst case", PURPLE, times("worst", most))
        .with("no priority (aggregate)", VERMILION, times("aggregate", most))
        .with("best case (high)", BLUE, times("high", most));
    vec![behind.with("alone (reference)", BLACK, times("alone", fewest)), extremes]
}
