//! Receivers grant rendezvous requests by priority, and senders serve the granted payloads by priority, across packets.
//! The sender's QoS counts unless the receiver set its own.
//!
//! Either end could hide a fault of the other. So where one is tested, the other runs the `aggregate` strategy, which
//! takes everything in order of arrival.

use ntest::timeout;
use stratos::Qos;

use crate::rig::*;

const SENDER: usize = 0;
const RECEIVER: usize = 1;

/// The worst order for requests and grants to come in.
const RISING: [(&str, i32); 3] = [("third", 1), ("second", 2), ("first", 3)];

fn scheduling_only_at(rank: usize) -> Rig {
    Rig::with(2, |each| if each == rank { no_floor() } else { aggregate() })
}

fn rising_routes(rig: &Rig) -> [(&'static str, Route); 3] {
    RISING.map(|(name, level)| (name, rig.route(SENDER, RECEIVER, Qos::priority(level))))
}

/// Three messages of 1 MiB had the link one after the other.
#[track_caller]
fn assert_served_one_by_one(receipts: [(&str, Receipt); 3]) {
    for (place, (_, receipt)) in (1..).zip(receipts.iter().rev()) {
        assert_at_most(receipt.took(), place * MIB + MIB / 8);
    }
    assert_eq!(arrival_order(receipts), "first second third");
}

/// Has the receiver answer three requests at once.
fn grant_in_one_packet(rig: &Rig) -> [(&'static str, Receipt); 3] {
    let routes = rising_routes(rig);
    rig.cluster.set_paused(RECEIVER, true);
    let receipts = routes.each_ref().map(|(name, route)| (*name, route.transfer(MIB)));
    rig.settle();
    rig.cluster.set_paused(RECEIVER, false);
    rig.run_for(1);
    assert_eq!(rig.frames_from(RECEIVER).len(), 1);
    receipts
}

/// Figure 4.1 of the 2007 report: the fault that the promise is about.
#[test]
#[timeout(120_000)]
fn without_qos_grants_in_one_packet_are_served_as_they_come() {
    let rig = Rig::with(2, |_| aggregate());
    assert_eq!(arrival_order(grant_in_one_packet(&rig)), "third second first");
}

/// Figure 4.2.
#[test]
#[timeout(120_000)]
fn grants_in_one_packet_are_served_by_priority() {
    let rig = scheduling_only_at(SENDER);
    assert_served_one_by_one(grant_in_one_packet(&rig));
}

#[test]
#[timeout(120_000)]
fn grants_in_several_packets_are_served_by_priority() {
    // With a gap, each payload has started by the time that the next grant comes.
    for gap in [0, 20 * MICROSECOND] {
        let rig = scheduling_only_at(SENDER);
        let routes = rising_routes(&rig);
        let _sends = routes.each_ref().map(|(_, route)| route.send(MIB));
        rig.settle();
        assert_served_one_by_one(routes.each_ref().map(|(name, route)| {
            rig.run_for(gap);
            rig.cluster.take_log();
            let receipt = route.receive(MIB);
            assert_eq!(rig.frames_from(RECEIVER).len(), 1, "each grant is a packet");
            (*name, receipt)
        }));
    }
}

#[test]
#[timeout(120_000)]
fn a_receiver_grants_by_its_own_priorities() {
    let rig = scheduling_only_at(RECEIVER);
    let routes = RISING.map(|(name, level)| (name, rig.route(0, 1, Qos::fifo()).received_as(Qos::priority(level))));
    let receipts = routes.each_ref().map(|(name, route)| (*name, route.transfer(MIB)));
    assert_at_most(receipts[2].1.took(), MIB + MIB / 8);
    assert_eq!(arrival_order(receipts), "first second third");
}

/// Transfers 1 MiB on each of three routes, which are made from a rank and a level, both from 1 to 3.
fn with_three_peers(rig: &Rig, route: impl Fn(usize, i32) -> Route) -> [(&'static str, Receipt); 3] {
    let routes = RISING.map(|(name, level)| (name, route(level as usize, level)));
    rig.settle();
    routes.each_ref().map(|(name, route)| (*name, route.transfer(MIB)))
}

#[test]
#[timeout(120_000)]
fn a_receiver_with_no_qos_grants_three_senders_by_their_priorities() {
    for offset in [-10, 0] {
        let rig = Rig::with(4, |_| no_floor());
        assert_served_one_by_one(with_three_peers(&rig, |from, level| {
            rig.route(from, 0, Qos::priority(level + offset))
        }));
    }
}

#[test]
#[timeout(120_000)]
fn a_receiver_with_a_qos_grants_three_senders_by_its_own() {
    let rig = Rig::with(4, |_| no_floor());
    let route = |from, level: i32| rig.route(from, 0, Qos::priority(-level)).received_as(Qos::priority(level));
    assert_served_one_by_one(with_three_peers(&rig, route));
}

#[test]
#[timeout(120_000)]
fn one_sender_serves_three_receivers_by_priority() {
    for offset in [-10, 0] {
        let rig = Rig::with(4, |_| no_floor());
        assert_served_one_by_one(with_three_peers(&rig, |to, level| rig.route(0, to, Qos::priority(level + offset))));
    }
}

#[test]
#[timeout(120_000)]
fn one_sender_serves_three_receivers_by_the_priorities_that_they_set() {
    let rig = Rig::with(4, |_| no_floor());
    let route = |to, level: i32| rig.route(0, to, Qos::priority(-level)).received_as(Qos::priority(level));
    assert_served_one_by_one(with_three_peers(&rig, route));
}

#[test]
#[timeout(120_000)]
fn the_senders_qos_counts_for_each_flow_whose_receiver_set_none() {
    let rig = Rig::new(2);
    let routes = [
        ("lowered", rig.route(0, 1, high()).received_as(low())),
        ("untouched", rig.route(0, 1, Qos::priority(1))),
        ("raised", rig.route(0, 1, low()).received_as(high())),
    ];
    let receipts = routes.each_ref().map(|(name, route)| (*name, route.transfer(MIB)));
    assert_eq!(arrival_order(receipts), "raised untouched lowered");
}
