//! Every collective against the model.

use std::time::Duration;

use fastrand::Rng;
use ntest::timeout;
use stratos::{Copying, Priority, Qos, Session};

use crate::case::*;
use crate::rig::*;

#[test]
#[timeout(300_000)]
fn short_messages_for_every_size_and_root() {
    let mut rng = Rng::with_seed(1);
    for size in 1..=17 {
        let rig = Rig::new(size);
        for (kind, root) in KINDS.into_iter().flat_map(|kind| (0..size).map(move |root| (kind, root))) {
            for bytes in [0, 1, rng.usize(..200), rng.usize(..3000)] {
                rig.check(Case { root, ..Case::random(&mut rng, kind, size, bytes) });
            }
        }
        rig.check_clean(0..size);
    }
}

#[test]
#[timeout(300_000)]
fn long_messages_for_every_size_and_root() {
    let mut rng = Rng::with_seed(2);
    for size in 1..=17 {
        let rig = Rig::new(size);
        let roots = |kind| if matches!(kind, Broadcast | Reduce | Gather | Scatter) { 0..size } else { 0..size.min(4) };
        for (kind, root) in KINDS.into_iter().flat_map(|kind| roots(kind).map(move |root| (kind, root))) {
            let blocks = if matches!(kind, ReduceScatter | Allgather | Alltoall) { size.div_ceil(2) } else { 1 };
            let bytes = rng.usize(32 << 10..80 << 10) / blocks;
            rig.check(Case { root, ..Case::random(&mut rng, kind, size, bytes) });
        }
        rig.check_clean(0..size);
    }
}

/// The lengths at which a collective changes its algorithm, or its messages their protocol.
fn thresholds(kind: Kind, size: usize) -> Vec<usize> {
    match kind {
        Broadcast | Reduce | Allreduce => vec![8 * KIB, 16 * KIB, 32 * KIB],
        Scan | ExclusiveScan => vec![64 * KIB * (size / 2)],
        ReduceScatter => vec![32 * KIB / size],
        Gather | Scatter => vec![2 * KIB],
        Alltoall => vec![256],
        Barrier | Allgather | Exchange => vec![],
    }
}

#[test]
#[timeout(300_000)]
fn lengths_on_both_sides_of_each_threshold() {
    let mut rng = Rng::with_seed(3);
    for size in [2, 3, 7, 8, 9] {
        let rig = Rig::new(size);
        for (kind, bytes) in
            KINDS.into_iter().flat_map(|kind| thresholds(kind, size).into_iter().map(move |at| (kind, at)))
        {
            for (count, form) in (bytes / 2 - 1..=bytes / 2 + 1).flat_map(|count| (0..4).map(move |form| (count, form)))
            {
                let (in_place, commutative, any) =
                    (form & 1 == 0, form & 2 == 0, Case::random(&mut rng, kind, size, 0));
                rig.check(Case { count, element: 2, even: true, in_place, commutative, ..any });
            }
        }
        rig.check_clean(0..size);
    }
}

#[test]
#[timeout(300_000)]
fn groups_larger_than_a_window() {
    let mut rng = Rng::with_seed(4);
    for size in [33, 70, 130] {
        let rig = Rig::new(size);
        for kind in KINDS {
            let long = match kind {
                ReduceScatter | Allgather | Alltoall => 300,
                Gather | Scatter => 3 * KIB,
                _ => 33 * KIB,
            };
            rig.check(Case { even: true, ..Case::random(&mut rng, kind, size, 10) });
            for form in [false, true] {
                let case = Case::random(&mut rng, kind, size, long);
                // These two take a round for each member, which is slow to simulate.
                let (in_place, commutative) = (form && (kind != Alltoall || size < 100), form || size > 100);
                rig.check(Case { even: form, in_place, commutative, ..case });
            }
        }
        rig.check_clean(0..size);
    }
}

#[test]
#[timeout(300_000)]
fn large_elements_are_never_cut() {
    let mut rng = Rng::with_seed(5);
    for size in [2, 3, 6] {
        let rig = Rig::new(size);
        // With a QoS open, the work is done in slices that are shorter than an element.
        let _urgent = rig.all(1, Qos::priority(Priority::HIGH));
        for kind in [Reduce, Allreduce, Scan, ExclusiveScan, ReduceScatter] {
            for (element, count) in [(20_001, 1), (20_001, size - 1), (20_001, size), (5003, 47), (70_001, 4)] {
                for commutative in [false, true] {
                    rig.check(Case { element, count, commutative, ..Case::random(&mut rng, kind, size, 0) });
                }
            }
        }
    }
}

#[test]
#[timeout(300_000)]
fn on_every_kind_of_link_with_members_that_come_late() {
    let mut rng = Rng::with_seed(6);
    let qualities =
        [Qos::fifo(), Qos::priority(Priority::HIGH), Qos::latency(), Qos::rate().with_copying(Copying::ZeroCopy)];
    for (model, qos) in models().into_iter().flat_map(|model| qualities.clone().map(|qos| (model.clone(), qos))) {
        let size = rng.usize(2..10);
        let rig = Rig::with(size, model, Session::builder);
        let (groups, mut members) = (rig.all(1, qos), Vec::from_iter(0..size));
        for (kind, most) in KINDS.into_iter().flat_map(|kind| [(kind, 300), (kind, 150 * KIB)]) {
            let bytes = rng.usize(..most) / if matches!(kind, ReduceScatter | Alltoall) { 3 } else { 1 };
            let mut flight = rig.prepare(&groups, Case::random(&mut rng, kind, size, bytes));
            rng.shuffle(&mut members);
            for &member in &members {
                flight.start(member);
                rig.cluster.set_paused(member, rng.bool());
                rig.cluster.run_for(Duration::from_micros(rng.u64(..60)));
            }
            members.iter().for_each(|&member| rig.cluster.set_paused(member, false));
            flight.check();
        }
        rig.check_clean(0..size);
    }
}

#[test]
#[timeout(300_000)]
fn a_barrier_ends_nowhere_before_the_last_member_has_started() {
    for (size, last) in (2..=9).flat_map(|size| (0..size).map(move |last| (size, last))) {
        let rig = Rig::new(size);
        let mut flight = rig.prepare(&rig.world, Case::new(Barrier, size, 0));
        let others = (0..size).filter(|&member| member != last);
        others.clone().for_each(|member| flight.start(member));
        rig.cluster.run();
        assert_eq!(others.clone().find(|&member| flight.is_over(member)), None);
        flight.start(last);
        flight.check();
    }
}
