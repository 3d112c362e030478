//! `rate`: a plot for each of its tables.

use super::{Records, SIZE};
use crate::bench::plot::{BLACK, BLUE, Plot, Scale, VERMILION};
use crate::bench::report::Report;

pub fn rate(report: &Report) -> Vec<Plot> {
    let [messages, weights, caps, threads] =
        ["messages", "weights", "caps", "threads"].map(|test| Records::of(report).having("test", test));
    vec![by_size(&messages), by_weight(&weights), by_cap(&caps), by_threads(&threads)]
}

const RATE: (&str, Scale) = ("Rate (messages/s)", Scale::Linear);

fn by_size(records: &Records) -> Plot {
    let rates = |strategy| records.having("strategy", strategy).by_size("messages_s");
    Plot::new("Message rate of one FIFO flow", SIZE, RATE)
        .caption("Bursts of non-blocking sends. Higher is better.")
        .with("aggregate", VERMILION, rates("aggregate"))
        .with("stratos FIFO", BLUE, rates("stratos"))
}

fn by_weight(records: &Records) -> Plot {
    let rows = records.rows(|record| {
        let mix = records.having("mix", record["mix"].clone());
        let weights: Vec<_> = mix.0.iter().map(|flow| flow["weight"].to_string()).collect();
        format!("{} in {}", record["weight"], weights.join(":"))
    });
    Plot::new("Shares that weights yield", ("Share of the bytes (%)", Scale::Linear), ("Weight", rows))
        .caption("The flows of a mix run together. The two bars of each should match.")
        .with("asked", BLACK, records.bars("asked_share", 100.0))
        .with("measured", BLUE, records.bars("share", 100.0))
}

fn by_cap(records: &Records) -> Plot {
    // A flow with no cap would dwarf the rest.
    let capped = records.filter(|record| !record["cap_mb_s"].is_null());
    let rows = capped.rows(|record| {
        let alone = records.having("mix", record["mix"].clone()).0.len() == 1;
        format!("{} MB/s, {}", record["cap_mb_s"], if alone { "alone" } else { "beside others" })
    });
    Plot::new("Throughput under rate caps", ("Throughput (MB/s)", Scale::Linear), ("Cap", rows))
        .caption("The flow with no cap is in the table only.")
        .with("cap", BLACK, capped.bars("cap_mb_s", 1.0))
        .with("measured", BLUE, capped.bars("mb_s", 1.0))
}

fn by_threads(records: &Records) -> Plot {
    let rows = records.rows(|record| {
        format!("{} on {}", record["threads"], if record["pinned"] == true { "the rank's CPU" } else { "any CPU" })
    });
    Plot::new("Message rate of threads that share a session", RATE, ("Threads at each rank", rows))
        .caption("Each thread has a flow of its own.")
        .with("all threads together", BLUE, records.bars("messages_s", 1.0))
}
