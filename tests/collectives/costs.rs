//! Rounds, messages and bytes, from the network's log and its clock.

use std::time::Duration;

use ntest::timeout;
use stratos::Session;
use stratos::sim::{Model, Transit};

use crate::case::*;
use crate::rig::*;

const HOP: Duration = Duration::from_millis(1);

/// What a collective cost the member that it cost most.
#[derive(Debug)]
struct Cost {
    time: Duration,
    /// Sent or received, whichever are more.
    frames: usize,
    bytes: usize,
}

fn cost(rig: &Rig, case: Case) -> Cost {
    rig.cluster.run();
    rig.cluster.take_log();
    let (time, log) = (rig.time(|| rig.check(case)), rig.cluster.take_log());
    let most = |measure: fn(&Transit) -> usize| {
        let mut totals = vec![[0; 2]; case.size];
        for transit in &log {
            totals[transit.from][0] += measure(transit);
            totals[transit.to][1] += measure(transit);
        }
        totals.into_iter().flatten().max().unwrap()
    };
    Cost { time, frames: most(|_| 1), bytes: most(|transit| transit.head + transit.payload) }
}

/// A network in which only the hops take time.
fn distant(size: usize) -> Rig {
    Rig::with(size, Model::default().latency(HOP).bandwidth(1 << 40), Session::builder).linked()
}

fn hops(cost: &Cost) -> usize {
    (cost.time.as_nanos() / HOP.as_nanos()) as usize
}

fn log(size: usize) -> usize {
    size.next_power_of_two().ilog2() as usize
}

#[test]
#[timeout(300_000)]
fn short_messages_take_a_logarithmic_number_of_rounds_and_of_frames() {
    for size in (1..=17).chain([32, 33]) {
        let (rig, log) = (distant(size), log(size));
        for kind in KINDS.into_iter().filter(|&kind| kind != Exchange) {
            for (commutative, root) in [(true, 0), (false, size / 2)] {
                let case = Case { commutative, root, ..Case::new(kind, size, 1) };
                let cost = cost(&rig, case);
                let doubles = kind == Allreduce || (kind == ReduceScatter && !commutative);
                let (rounds, frames) = match kind {
                    _ if doubles => (log + usize::from(!size.is_power_of_two()), log),
                    Alltoall if size < 8 => (1, size - 1),
                    // The blocks of a round may wrap round the group.
                    ReduceScatter | Allgather => (log, 2 * log),
                    _ => (log, log),
                };
                assert!(hops(&cost) <= rounds && cost.frames <= frames, "{cost:?} for {case:?}");
            }
        }
        assert_eq!(hops(&cost(&rig, Case::new(Barrier, size, 0))), log);
    }
}

#[test]
#[timeout(300_000)]
fn long_messages_cost_about_the_least_bytes_and_time() {
    const TOTAL: usize = 2 * MIB;
    for size in [2, 3, 8, 13] {
        let rig = Rig::new(size).linked();
        let others = TOTAL / size * (size - 1);
        for kind in KINDS.into_iter().filter(|kind| !matches!(kind, Barrier | Exchange)) {
            let (count, bytes) = match kind {
                Broadcast | Reduce | Allreduce => (TOTAL / 8, 2 * others),
                Scan | ExclusiveScan => (TOTAL / 8, TOTAL),
                _ => (TOTAL / 8 / size, others),
            };
            for commutative in [true, false] {
                if commutative || matches!(kind, Reduce | Allreduce | ReduceScatter) {
                    let case = Case { commutative, root: size / 2, ..Case::new(kind, size, count) };
                    let cost = cost(&rig, case);
                    assert!(cost.bytes.abs_diff(bytes) < bytes / 100, "{cost:?} for {case:?}, not {bytes}");
                    // The link moves a byte each nanosecond. A scan's pipeline has to fill.
                    let filling = if matches!(kind, Scan | ExclusiveScan) { (size - 2) * 80 * KIB } else { 0 };
                    let time = cost.time.as_nanos() as usize;
                    assert!(time < bytes + bytes / 5 + filling, "{cost:?} for {case:?}");
                }
            }
        }
    }
}

#[test]
#[timeout(300_000)]
fn long_messages_keep_to_a_logarithmic_number_of_rounds() {
    for size in [5, 16, 27] {
        let rig = distant(size);
        for (kind, count, phases) in [
            (Broadcast, 4 * KIB, 2),
            (Reduce, 4 * KIB, 2),
            (Allreduce, 4 * KIB, 2),
            (ReduceScatter, KIB, 1),
            (Allgather, KIB, 1),
        ] {
            let cost = cost(&rig, Case::new(kind, size, count));
            // A rendezvous takes three hops.
            assert!(hops(&cost) <= 3 * phases * log(size), "{cost:?} for {kind:?} at {size}");
        }
    }
}

#[test]
#[timeout(300_000)]
fn an_empty_block_of_an_uneven_alltoall_takes_no_message() {
    let rig = Rig::new(9).linked();
    assert_eq!(cost(&rig, Case { even: false, ..Case::new(Alltoall, 9, 0) }).frames, 0);
}

#[test]
#[timeout(300_000)]
fn a_root_has_at_most_a_window_of_sends_under_way() {
    let rig = Rig::new(71);
    let mut flight = rig.prepare(&rig.world, Case::new(Scatter, 71, 2 * KIB));
    flight.start(0);
    rig.cluster.run();
    assert_eq!((0..71).map(|rank| rig.cluster.unexpected_envelopes(rank)).sum::<usize>(), 64);
    (1..71).for_each(|member| flight.start(member));
    flight.check();
}
