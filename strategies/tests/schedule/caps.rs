//! Rate caps.

use proptest::collection::vec;
use proptest::prelude::*;
use stratos_strategies::RateCap;

const SECOND: u64 = 1_000_000_000;

/// The lateness that a cap makes up for.
const CATCH_UP: u64 = 1_000_000;

/// Takes each step so many nanoseconds after the cap allows it. Gives the times and the bytes.
fn pace(rate: u64, steps: &[(usize, u64)]) -> Vec<(u64, u128)> {
    let (mut cap, mut now) = (RateCap::new(rate, 0), 0);
    let take = |&(bytes, late): &(usize, u64)| {
        now = now.max(cap.ready_at() + late);
        cap.charge(bytes, now);
        (now, bytes as u128)
    };
    steps.iter().map(take).collect()
}

fn rates() -> impl Strategy<Value = u64> {
    prop_oneof![1..1000_u64, 1000..100 * SECOND]
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    #[ntest::timeout(120_000)]
    fn no_span_carries_more_than_the_rate_allows(
        rate in rates(),
        steps in vec((0..300_000_usize, prop_oneof![4 => Just(0), 1 => 0..SECOND]), 1..100),
    ) {
        let taken = pace(rate, &steps);
        for (first, &(start, _)) in taken.iter().enumerate() {
            let mut before = 0;
            for &(now, bytes) in &taken[first..] {
                prop_assert!(before * u128::from(SECOND) <= u128::from(rate) * u128::from(now - start + CATCH_UP));
                before += bytes;
            }
        }
    }

    #[test]
    #[ntest::timeout(120_000)]
    fn a_flow_that_is_always_a_little_late_loses_nothing(
        rate in rates(),
        steps in vec((1..300_000_usize, 0..=CATCH_UP), 1..100),
    ) {
        let taken = pace(rate, &steps);
        let (&(end, _), earlier) = taken.split_last().unwrap();
        let ideal = earlier.iter().map(|(_, bytes)| bytes).sum::<u128>() * u128::from(SECOND) / u128::from(rate);
        let rounding = steps.len() as u64;
        prop_assert!(end <= ideal as u64 + CATCH_UP + rounding);
    }
}

#[test]
#[ntest::timeout(60_000)]
fn a_cap_allows_its_first_step_at_once_and_never_wraps_round() {
    let mut cap = RateCap::new(1, 5);
    assert_eq!((cap.rate(), cap.ready_at()), (1, 5));
    cap.charge(usize::MAX, 5);
    assert_eq!(cap.ready_at(), u64::MAX);
}
