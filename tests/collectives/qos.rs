//! A collective has the QoS of its flow.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use ntest::timeout;
use stratos::{Op, Priority, Qos, Request};

use crate::case::*;
use crate::rig::*;

const SIZE: usize = 4;

/// Each rank sends this much to every other, on flow 9.
fn start_bulk(rig: &Rig, len: usize) -> Vec<Request<Vec<u8>>> {
    let pairs =
        (0..SIZE).flat_map(|rank| (0..SIZE).map(move |other| (rank, other))).filter(|(rank, other)| rank != other);
    let both_ways = |(rank, other): (usize, usize)| {
        let (flow, peer) = (rig.session(rank).flow(9, Qos::fifo()).unwrap(), rig.session(rank).peer(other).unwrap());
        [flow.irecv(peer, 0, vec![0; len]).unwrap(), flow.isend(peer, 0, vec![1; len]).unwrap()]
    };
    pairs.flat_map(both_ways).collect()
}

#[test]
#[timeout(300_000)]
fn an_urgent_allreduce_overtakes_bulk() {
    let [plain, urgent] = [Qos::fifo(), Qos::priority(Priority::HIGH)].map(|qos| {
        let rig = Rig::new(SIZE).linked();
        let groups = rig.all(1, qos);
        rig.cluster.run();
        [1, 32 * KIB].map(|count| {
            let bulk = start_bulk(&rig, 2 * MIB);
            rig.cluster.run_for(Duration::from_micros(200));
            let time = rig.time(|| rig.start(&groups, Case::new(Allreduce, SIZE, count)).check());
            stratos::wait_all(bulk).into_iter().for_each(|completion| drop(completion.unwrap()));
            time.as_micros()
        })
    });
    // Each of two rounds waits for a hop, a window of 32 KiB and a slice of 8. The long one moves 384 KiB each way.
    assert!(urgent[0] < 2 * 47 && urgent[1] < 1000, "{urgent:?}");
    assert!(plain[0] > 2 * urgent[0] && plain[1] > 5 * urgent[1], "{plain:?} against {urgent:?}");
}

#[test]
#[timeout(300_000)]
fn an_urgent_collective_overtakes_a_bulky_one() {
    let rig = Rig::new(SIZE).linked();
    let urgent = rig.all(1, Qos::priority(Priority::HIGH));
    rig.cluster.run();
    let bulky = rig.start(&rig.world, Case::new(Alltoall, SIZE, MIB / 8));
    for _ in 0..10 {
        rig.cluster.run_for(Duration::from_micros(130));
        let time = rig.time(|| rig.start(&urgent, Case::new(Allreduce, SIZE, 1)).check());
        assert!(time.as_micros() < 2 * 47, "{time:?}");
    }
    assert!(!bulky.is_over(0));
    bulky.check();
}

#[test]
#[timeout(300_000)]
fn a_collective_of_low_priority_yields() {
    let [plain, low] = [Qos::fifo(), Qos::priority(Priority::LOW)].map(|qos| {
        let rig = Rig::new(SIZE).linked();
        let groups = rig.all(1, qos);
        rig.cluster.run();
        let flight = rig.start(&groups, Case::new(Alltoall, SIZE, MIB / 8));
        rig.cluster.run_for(Duration::from_micros(20));
        let time = rig.time(|| drop(stratos::wait_all(start_bulk(&rig, MIB))));
        flight.check();
        time.as_nanos() as usize
    });
    // The bulk alone takes as many nanoseconds as it has bytes, and a low policy has one turn in 17.
    assert!(low < 3 * MIB * 5 / 4 && plain > 5 * MIB, "{low} against {plain}");
}

#[test]
#[timeout(300_000)]
fn a_rate_cap_holds() {
    let rig = Rig::new(SIZE).linked();
    let groups = rig.all(1, Qos::fifo().with_rate_cap(10_000_000));
    let time = rig.time(|| rig.start(&groups, Case::new(Allreduce, SIZE, 2_000_000 / 8)).check());
    // Each member sends 3 MB.
    assert!((290..330).contains(&time.as_millis()), "{time:?}");

    let time = rig.time(|| (0..100).for_each(|_| rig.start(&groups, Case::new(Allreduce, SIZE, 500)).check()));
    // Each member sends 0.8 MB, all of it in eager messages.
    assert!((78..90).contains(&time.as_millis()), "{time:?}");
}

#[test]
#[timeout(300_000)]
fn a_long_combination_is_cut_into_slices_with_polls_between_them() {
    for (qos, slice) in [(Qos::fifo(), 256 * KIB), (Qos::latency(), 16 * KIB)] {
        let (rig, combined) = (Rig::new(2).linked(), Arc::new(AtomicUsize::new(0)));
        let (groups, counter) = (rig.all(1, qos), combined.clone());
        let counting = Op::new(move |_: [u8; KIB], into| {
            counter.fetch_add(KIB, Relaxed);
            into
        });
        let input = vec![[0; KIB]; 2 * KIB];
        let mut requests = [(0, counting), (1, Op::new(|_, into| into))]
            .map(|(member, op)| groups[member].allreduce_in_place(input.clone(), op.commutative()).start().unwrap());
        rig.cluster.set_paused(0, true);
        let mut most = 0;
        while !requests[0].test() {
            most = most.max(combined.swap(0, Relaxed));
            rig.cluster.run_for(Duration::from_micros(10));
        }
        assert_eq!(most, slice);
    }
}

#[test]
#[timeout(300_000)]
fn combinations_share_one_slice_and_the_highest_has_it_first() {
    let (rig, log) = (Rig::new(2).linked(), Arc::new(Mutex::new(Vec::new())));
    let mut requests = Vec::new();
    for (label, level) in [(1, Priority::LOW), (2, Priority::NORMAL), (3, Priority::HIGH)] {
        let (groups, log) = (rig.all(label, Qos::priority(level)), log.clone());
        let logging = Op::new(move |_: [u8; KIB], into| {
            log.lock().unwrap().push(label);
            into
        });
        for (member, op) in [(0, logging), (1, Op::new(|_, into| into))] {
            requests
                .push(groups[member].allreduce_in_place(vec![[0; KIB]; 2 * KIB], op.commutative()).start().unwrap());
        }
    }
    rig.cluster.set_paused(0, true);
    let (mut most, mut ends) = (0, Vec::new());
    while ends.len() < 3 * KIB {
        rig.session(0).progress();
        let combined = std::mem::take(&mut *log.lock().unwrap());
        most = most.max(combined.len());
        ends.extend(combined);
        rig.cluster.run_for(Duration::from_micros(200));
    }
    assert_eq!(most, 16);
    let last = |label| ends.iter().rposition(|&other| other == label);
    assert!(last(3) < last(2) && last(2) < last(1));
}
