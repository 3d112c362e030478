//! The messages of one flow from one peer are matched in the order sent, whatever their sizes, lanes or priorities.
//!
//! Every receive here accepts any tag, and the rig fails one that gets any message but the next.

use ntest::timeout;
use stratos::{Priority, Qos};

use crate::rig::*;

/// On both sides of each threshold, with small ones behind large ones.
const SIZES: [usize; 12] =
    [MIB, 0, SMALL + 1, 1, WINDOW, SMALL, LOOSE_SLICE + 1, 8, WINDOW - 1, SMALL - 1, LOOSE_SLICE, 100];

fn policies() -> [Qos; 6] {
    [Qos::fifo(), high(), low(), Qos::latency(), Qos::rate(), high().with_rate_cap(500_000_000)]
}

#[test]
#[timeout(120_000)]
fn messages_of_every_size_meet_their_posted_receives_in_order() {
    for model in models() {
        let rig = Rig::on(2, model);
        let routes = policies().map(|qos| rig.route(0, 1, qos));
        let receipts = SIZES.map(|len| routes.each_ref().map(|route| route.transfer(len)));
        assert_all_arrive(receipts.into_iter().flatten());
    }
}

#[test]
#[timeout(120_000)]
fn unexpected_messages_of_every_size_are_received_in_order() {
    for model in models() {
        let rig = Rig::on(2, model);
        for route in policies().map(|qos| rig.route(0, 1, qos)) {
            let _sends = SIZES.map(|len| route.send(len));
            rig.settle();
            assert_all_arrive(SIZES.map(|len| route.receive(len)));
        }
    }
}

#[test]
#[timeout(120_000)]
fn a_message_on_the_express_lane_waits_for_an_earlier_one_on_the_main_lane() {
    let rig = Rig::new(2);
    let route = rig.route(0, 1, Qos::fifo());
    // The receiver finds both lanes full when it comes back, and reads the express one first.
    rig.cluster.set_paused(1, true);
    let receipts = [route.receive(100), route.receive(200)];
    route.send(100);
    route.send_at(Priority::HIGH, 200);
    let lanes: Vec<_> = rig.settle().iter().filter(|frame| frame.head >= 100).map(|frame| frame.express).collect();
    assert_eq!(lanes, [false, true]);

    rig.cluster.set_paused(1, false);
    assert_all_arrive(receipts);
}

#[test]
#[timeout(120_000)]
fn priorities_of_single_messages_and_changes_of_qos_leave_the_order_alone() {
    for (seed, model) in (0..).zip(models()) {
        let (rig, mut random) = (Rig::on(2, model), fastrand::Rng::with_seed(seed));
        let route = rig.route(0, 1, Qos::fifo());
        let mut receipts = Vec::new();
        for _ in 0..400 {
            let len = random.choice(&SIZES[1..]).copied().unwrap();
            receipts.push(route.receive(len));
            drop(if random.bool() { route.send(len) } else { route.send_at(random.i32(-3..=3), len) });
            match random.u8(..10) {
                0 => route.sender.set_qos(random.choice(policies()).unwrap()).unwrap(),
                1 => route.receiver.set_qos(random.choice(policies()).unwrap()).unwrap(),
                2 => rig.cluster.set_paused(1, random.bool()),
                3 => rig.run_for(random.usize(..100 * MICROSECOND)),
                _ => {}
            }
        }
        rig.cluster.set_paused(1, false);
        assert_all_arrive(receipts);
    }
}

#[test]
#[timeout(120_000)]
fn inside_a_flow_priorities_change_only_which_payload_completes_first() {
    let rig = Rig::new(2);
    let route = rig.route(0, 1, Qos::priority(0));
    let receipts = [("first", -1), ("second", 1), ("third", 0)].map(|(name, level)| {
        route.send_at(level, MIB);
        (name, route.receive(MIB))
    });
    assert_eq!(arrival_order(receipts), "second third first");
}

/// Queues ten low messages of `len` bytes behind 4 MiB of another flow that outranks them.
fn stuck_behind_bulk(rig: &Rig, len: usize) -> (Route, Receipt) {
    rig.route(0, 1, Qos::priority(-1)).burst(4 * KIB, KIB);
    let route = rig.route(0, 1, low());
    rig.run_for(100 * MICROSECOND);
    let stuck = route.burst(10, len);
    (route, stuck)
}

#[test]
#[timeout(120_000)]
fn an_urgent_message_lends_its_priority_to_the_messages_queued_ahead_of_it() {
    let rig = Rig::with(2, |_| no_floor());
    assert_at_least(stuck_behind_bulk(&rig, KIB).1.took(), 3 * MIB);

    let (route, hurried) = stuck_behind_bulk(&rig, KIB);
    route.send_at(Priority::HIGH, 8);
    let urgent = route.receive(8);
    assert_at_most(urgent.took(), URGENT_TRIP + 10 * KIB);
    assert_at_most(hurried.arrival(), urgent.arrival());
}

#[test]
#[timeout(120_000)]
fn the_loan_hurries_the_envelopes_of_large_messages_and_not_their_payloads() {
    let rig = Rig::with(2, |_| no_floor());
    let (route, large) = stuck_behind_bulk(&rig, MIB);
    route.send_at(Priority::HIGH, 8);
    assert_at_most(route.receive(8).took(), URGENT_TRIP);
    assert_at_least(large.took(), 13 * MIB);
}

#[test]
#[timeout(120_000)]
fn a_change_of_qos_reaches_the_messages_that_are_queued() {
    let rig = Rig::with(2, |_| no_floor());
    let (route, stuck) = stuck_behind_bulk(&rig, KIB);
    route.sender.set_qos(high()).unwrap();
    assert_at_most(stuck.took(), URGENT_TRIP + 10 * KIB);
}

#[test]
#[timeout(120_000)]
fn a_change_of_qos_at_either_end_reaches_a_payload_that_is_under_way() {
    for at_sender in [true, false] {
        let rig = Rig::with(2, |_| no_floor());
        let (ahead, behind) = (rig.route(0, 1, Qos::priority(-1)), rig.route(0, 1, low()));
        let (_bulk, raised) = (ahead.transfer(8 * MIB), behind.transfer(2 * MIB));
        rig.run_for(MIB);
        (if at_sender { &behind.sender } else { &behind.receiver }).set_qos(high()).unwrap();
        assert_share(&raised, 2.0 / 3.0);
    }
}
