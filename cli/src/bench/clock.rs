//! Relates the two ranks' clocks, so that a message can be timed from one to the other.

use std::ops::RangeInclusive;

use anyhow::Result;

use super::host::monotonic_ns;
use super::pair::Endpoint;

/// More trips narrow the bounds. The first also wakes a rank that has fallen asleep.
const TRIPS: usize = 3;

/// How far the other rank's clock is ahead of rank 0's, in ns, as rank 0 finds it. Both ranks must call this together.
///
/// The other rank speaks last, so it is already at its next call when rank 0 returns.
pub fn offset(endpoint: &Endpoint) -> Result<i64> {
    let mut bounds = Vec::new();
    for _ in 0..TRIPS {
        let before = now();
        let theirs = endpoint.ask(now)?;
        bounds.push(theirs - now()..=theirs - before);
    }
    Ok(within(&bounds))
}

pub fn now() -> i64 {
    monotonic_ns() as i64
}

/// Clocks that no trip tells apart are taken for the same one, as they are on one kernel.
fn within(bounds: &[RangeInclusive<i64>]) -> i64 {
    let narrow = |(low, high): (i64, i64), trip: &RangeInclusive<i64>| (low.max(*trip.start()), high.min(*trip.end()));
    let (low, high) = bounds.iter().fold((i64::MIN, i64::MAX), narrow);
    if (low..=high).contains(&0) { 0 } else { low.midpoint(high) }
}

#[cfg(test)]
mod tests {
    use ntest::timeout;

    use super::*;

    #[test]
    #[timeout(60_000)]
    fn one_clock_has_no_offset_and_another_has_the_middle_of_what_all_the_trips_allow() {
        assert_eq!(within(&[-900..=10, -5..=70]), 0);
        assert_eq!(within(&[-100..=1030, 990..=1900]), 1010);
        assert_eq!(within(&[-1030..=-990]), -1010);
    }
}
