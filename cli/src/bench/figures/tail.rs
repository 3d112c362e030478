//! `tail`: the distribution of the pings' times.

use super::{HALF_TRIP, Records};
use crate::bench::plot::{BLACK, BLUE, GREEN, PURPLE, Plot, SKY, Scale, VERMILION};
use crate::bench::report::Report;
use crate::bench::size::Size;

/// A curve gets a new point once its time or its share has changed by this factor. Trades smoothness against bytes.
const STEP: f64 = 1.06;

pub fn tail(report: &Report) -> Vec<Plot> {
    let records = Records::of(report);
    let bulk = Size(records.distinct("bulk_size")[0]);
    let plot = |(size, _): (Size, _)| {
        let title = format!("Distribution of {size} ping times beside a stream of {bulk} messages");
        let plot = Plot::new(title, HALF_TRIP, ("Pings at least this slow (%)", Scale::Log)).caption(
            "A curve crosses 50% at its median and 1% at its p99, and ends at its slowest ping. Further left is better.",
        );
        let cases = report.pings.iter().filter(|pings| pings.size == size.0);
        cases
            .zip([BLACK, VERMILION, PURPLE, BLUE, GREEN, SKY])
            .fold(plot, |plot, (pings, style)| plot.with(pings.case, style, survival(&pings.half_trips_ns)))
    };
    records.sizes().map(plot).collect()
}

/// Times in µs, from the fastest to the slowest, each with the percentage of all that took at least as long.
fn survival(times_ns: &[u64]) -> Vec<(f64, f64)> {
    let (mut times, mut points) = (times_ns.to_vec(), Vec::<(f64, f64)>::new());
    times.sort_unstable();
    for (rank, &time) in times.iter().enumerate() {
        let left = times.len() - rank;
        let (us, share) = (time as f64 / 1e3, 100.0 * left as f64 / times.len() as f64);
        if left == 1 || points.last().is_none_or(|last| us > last.0 * STEP || share * STEP < last.1) {
            points.push((us, share));
        }
    }
    points
}

#[cfg(test)]
mod tests {
    use ntest::timeout;

    use super::*;

    #[test]
    #[timeout(60_000)]
    fn a_curve_has_few_points_and_keeps_both_ends() {
        let points = survival(&(1..=100_000).rev().map(|us| us * 1000).collect::<Vec<_>>());
        assert_eq!((points[0], points[points.len() - 1]), ((1.0, 100.0), (100_000.0, 0.001)));
        assert!(points.len() < 400, "{} points", points.len());
        assert!(points.iter().all(|(us, share)| (share - (100_001.0 - us) / 1000.0).abs() < 1e-9));
    }
}
