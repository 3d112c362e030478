//! FIFO serves in order of arrival, PRIORITY the highest level first, LATENCY small messages first, and RATE large ones
//! first. Users can add a policy.

use std::cmp::Reverse;

use ntest::timeout;
use stratos::policy::{Message, Policy, Urgency};
use stratos::sim::Model;
use stratos::{Priority, Qos, Session};

use crate::rig::*;

/// Four flows under one policy, in the order sent: a name, a level, and the number and size of its messages.
///
/// Flows that a policy ranks alike share the link, so of those the one with fewer bytes completes first.
const WORKLOAD: [(&str, i32, usize, usize); 4] =
    [("dump", 2, 1, 4 * MIB), ("log", 3, 1024, KIB), ("image", -1, 1, 2 * MIB), ("chat", 0, 256, KIB)];

fn order_of_workload(rig: &Rig, policy: &Qos) -> String {
    let routes = WORKLOAD.map(|(_, level, ..)| rig.route(0, 1, policy.clone().with_priority(level)));
    arrival_order(WORKLOAD.iter().zip(&routes).map(|(&(name, _, count, len), route)| (name, route.burst(count, len))))
}

#[test]
#[timeout(120_000)]
fn fifo_completes_the_workload_in_the_order_sent() {
    assert_eq!(order_of_workload(&Rig::new(2), &Qos::fifo()), "dump log image chat");
}

#[test]
#[timeout(120_000)]
fn priority_completes_the_workload_from_the_highest_level_down() {
    assert_eq!(order_of_workload(&Rig::with(2, |_| no_floor()), &Qos::priority(0)), "log dump chat image");
}

#[test]
#[timeout(120_000)]
fn latency_completes_the_small_messages_of_the_workload_first() {
    assert_eq!(order_of_workload(&Rig::new(2), &Qos::latency()), "chat log image dump");
}

#[test]
#[timeout(120_000)]
fn rate_completes_the_large_messages_of_the_workload_first() {
    assert_eq!(order_of_workload(&Rig::with(2, |_| no_floor()), &Qos::rate()), "image dump chat log");
}

#[test]
#[timeout(120_000)]
fn the_aggregate_strategy_completes_the_workload_in_the_order_sent_under_any_policy() {
    for policy in [Qos::priority(0), Qos::latency(), Qos::rate()] {
        assert_eq!(order_of_workload(&Rig::with(2, |_| aggregate()), &policy), "dump log image chat");
    }
}

#[test]
#[timeout(120_000)]
fn fifo_keeps_the_order_of_arrival_across_flows() {
    let (rig, mut random) = (Rig::new(2), fastrand::Rng::with_seed(2));
    let routes = [(); 5].map(|()| rig.route(0, 1, Qos::fifo()));
    for len in [KIB, 100 * KIB] {
        let receipts: Vec<_> = (0..200).map(|_| routes[random.usize(..5)].transfer(len)).collect();
        assert!(receipts.iter().map(Receipt::arrival).is_sorted());
    }
}

#[test]
#[timeout(120_000)]
fn under_latency_8_kib_is_small_and_a_byte_more_is_not() {
    let rig = Rig::new(2);
    let route = rig.route(0, 1, Qos::latency());
    let _bulk = route.transfer(4 * MIB);
    rig.run_for(100 * MICROSECOND);
    let (over, small) = (route.transfer(SMALL + 1), route.transfer(SMALL));
    assert_at_most(small.took(), URGENT_TRIP + SMALL);
    assert_at_least(over.took(), 3 * MIB);
}

#[test]
#[timeout(120_000)]
fn small_latency_messages_overtake_the_bulk_of_other_policies() {
    for qos in [Qos::fifo(), Qos::rate(), high()] {
        let rig = Rig::new(2);
        let (pings, bulk) = (rig.route(0, 1, Qos::latency()), rig.route(0, 1, qos).transfer(4 * MIB));
        // Urgent bulk may go a slice beyond the window.
        assert_at_most(rig.worst_ping(&pings, &bulk), URGENT_TRIP + SLICE);
    }
}

#[test]
#[timeout(120_000)]
fn only_urgent_messages_take_the_express_lane() {
    let rig = Rig::new(2);
    let lane_of = |qos| {
        let route = rig.route(0, 1, qos);
        rig.settle();
        route.send(8);
        if rig.frames_from(0)[0].express { "express" } else { "main" }
    };
    assert_eq!([Qos::priority(1), Qos::latency()].map(lane_of), ["express"; 2]);
    assert_eq!([Qos::fifo(), Qos::rate(), Qos::priority(0), low()].map(lane_of), ["main"; 4]);
}

/// 10,000 levels from `lowest` up, shuffled.
fn shuffled_levels(lowest: i32) -> Vec<i32> {
    let mut levels: Vec<_> = (0..10_000).map(|step| lowest + step).collect();
    fastrand::Rng::with_seed(3).shuffle(&mut levels);
    levels
}

/// How many of the messages arrived before one of a higher level.
fn out_of_turn(mut receipts: Vec<(i32, Receipt)>) -> usize {
    receipts.sort_by_key(|(level, _)| Reverse(*level));
    let mut latest = 0;
    let early = receipts.iter().filter(|(_, receipt)| {
        latest = latest.max(receipt.arrival());
        receipt.arrival() < latest
    });
    early.count()
}

#[test]
#[timeout(120_000)]
fn ten_thousand_flows_of_distinct_priorities_are_served_highest_first() {
    for lowest in [i32::MIN, -9_999, 1, i32::MAX - 9_999] {
        let rig = Rig::unlinked(2, Model::default(), |_| no_floor());
        let send = |level| (level, rig.route(0, 1, Qos::priority(level)).transfer(KIB));
        assert_eq!(out_of_turn(shuffled_levels(lowest).into_iter().map(send).collect()), 0);
    }
}

#[test]
#[timeout(120_000)]
fn ten_thousand_payloads_of_one_flow_complete_by_their_own_priorities() {
    const LEN: usize = SMALL + 1;
    let rig = Rig::with(2, |_| no_floor());
    let (route, levels) = (rig.route(0, 1, Qos::priority(0)), shuffled_levels(-5_000));
    levels.iter().for_each(|&level| drop(route.send_at(level, LEN)));
    rig.settle();
    let receipts = levels.into_iter().map(|level| (level, route.receive(LEN))).collect();
    // The first receives find the window free, and are granted before the others are posted.
    assert_at_most(out_of_turn(receipts), (WINDOW + SLICE).div_ceil(LEN));
}

/// The shortest message first, and urgent if it is of a few bytes.
struct Shortest;

impl Policy for Shortest {
    fn name(&self) -> &str {
        "shortest"
    }

    fn rank(&self, message: &Message) -> i64 {
        -(message.len as i64)
    }

    fn urgency(&self, message: &Message) -> Urgency {
        if message.len <= 8 { Urgency::Urgent } else { Urgency::Normal }
    }
}

#[test]
#[timeout(120_000)]
fn a_policy_of_the_users_orders_payloads_by_its_ranks() {
    let rig = Rig::with(2, |_| no_floor().policy(Shortest));
    let route = rig.route(0, 1, Qos::policy("shortest"));
    let [longest, shortest, middle] = [6 * MIB, 2 * MIB, 4 * MIB].map(|len| route.transfer(len));
    assert_share(&shortest, 1.0);
    assert_share(&middle, 2.0 / 3.0);
    assert_share(&longest, 3.0 / 6.0);
}

#[test]
#[timeout(120_000)]
fn what_a_policy_of_the_users_calls_urgent_overtakes_other_policies() {
    let rig = Rig::with(2, |_| Session::builder().policy(Shortest));
    let pings = rig.route(0, 1, Qos::policy("shortest"));
    let bulk = rig.route(0, 1, Qos::priority(Priority::NORMAL)).transfer(4 * MIB);
    assert_at_most(rig.worst_ping(&pings, &bulk), URGENT_TRIP);
}
