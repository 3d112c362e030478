//! A loose message of up to a slice crosses the link once, with no rendezvous. The other promises hold.

use ntest::timeout;
use stratos::sim::Model;
use stratos::{Any, Error, Qos, Request, Session};

use crate::rig::*;

const LEN: usize = 40 * KIB;

/// More than the records that go with a message.
const HEADS: usize = 200;

fn model() -> Model {
    Model::default().cpu_bound().long_eager()
}

fn plain_route() -> (Rig, Route) {
    let rig = Rig::on(2, model());
    let route = rig.route(0, 1, Qos::fifo());
    (rig, route)
}

/// A receive with a buffer of its own, in which a message can land.
fn post(route: &Route, capacity: usize) -> Request<Vec<u8>> {
    route.receiver.irecv(route.from, Any, vec![0; capacity]).unwrap()
}

fn bytes(len: usize) -> Vec<u8> {
    (0..len).map(|at| (at % 251) as u8).collect()
}

/// Whether a send completes with no receive. It is then received.
fn leaves_alone(rig: &Rig, route: &Route, len: usize) -> bool {
    let mut send = route.send(len);
    rig.settle();
    let has_left = send.test();
    route.receive(len).arrival();
    rig.settle();
    has_left
}

#[test]
#[timeout(120_000)]
fn it_lands_in_its_receive_after_one_crossing() {
    let (rig, route) = plain_route();
    let (mut receive, _send) = (post(&route, LEN), route.sender.isend(route.to, 3, bytes(LEN)).unwrap());
    rig.run_for(LATENCY + LEN + HEADS);
    assert!(receive.test());
    let (status, received) = receive.wait().unwrap();
    assert_eq!((status.tag(), status.len(), received), (3, LEN, bytes(LEN)));
}

#[test]
#[timeout(120_000)]
fn one_that_is_unexpected_is_held_and_counted() {
    let (rig, route) = plain_route();
    let mut send = route.send(LEN);
    rig.settle();
    assert_eq!((send.test(), rig.cluster.unexpected_bytes(1)), (true, LEN));
    route.receive(LEN).arrival();
    assert_eq!(rig.cluster.unexpected_bytes(1), 0);
}

#[test]
#[timeout(120_000)]
fn one_that_does_not_fit_is_truncated_and_the_next_is_whole() {
    let (rig, route) = plain_route();
    let [short, next] = [LEN - 1, 8].map(|capacity| post(&route, capacity));
    let _sends = [LEN, 8].map(|len| route.sender.isend(route.to, 0, bytes(len)).unwrap());
    rig.settle();
    let failed = short.wait().unwrap_err();
    assert!(matches!(failed.error, Error::Truncated { .. }) && failed.buffer == bytes(LEN - 1));
    assert_eq!(next.wait().unwrap().1, bytes(8));
}

#[test]
#[timeout(120_000)]
fn a_longer_message_waits_for_its_receive() {
    let (rig, route) = plain_route();
    let sizes = [LOOSE_SLICE, LOOSE_SLICE + 1];
    assert_eq!(sizes.map(|len| leaves_alone(&rig, &route, len)), [true, false]);
}

#[test]
#[timeout(120_000)]
fn one_that_lacks_credit_goes_by_rendezvous_and_earns_it_for_the_next() {
    let (rig, route) = plain_route();
    assert!(leaves_alone(&rig, &route, 8));
    assert_eq!([LOOSE_SLICE; 2].map(|len| leaves_alone(&rig, &route, len)), [false, true]);
}

#[test]
#[timeout(120_000)]
fn a_qos_at_either_end_brings_the_rendezvous_back() {
    for rank in [0, 1] {
        let (rig, route) = plain_route();
        let _urgent = rig.cluster.session(rank).flow(9, high()).unwrap();
        rig.settle();
        assert!(!leaves_alone(&rig, &route, LEN), "rank {rank}");
    }
}

#[test]
#[timeout(120_000)]
fn the_one_flow_at_the_top_has_them_too() {
    for at_receiver in [Qos::fifo(), high()] {
        let rig = Rig::on(2, model());
        let route = rig.route(0, 1, high()).received_as(at_receiver);
        rig.settle();
        assert!(leaves_alone(&rig, &route, LEN));
    }
}

#[test]
#[timeout(120_000)]
fn a_cap_a_rival_or_the_receiver_s_own_terms_bring_the_rendezvous_back() {
    let capped = || high().with_rate_cap(1 << 30);
    let cases = [(capped(), high(), false), (high(), capped(), false), (high(), low(), false), (high(), high(), true)];
    for (case, (at_sender, at_receiver, has_rival)) in cases.into_iter().enumerate() {
        let rig = Rig::on(2, model());
        let route = rig.route(0, 1, at_sender).received_as(at_receiver);
        let _rival = has_rival.then(|| rig.route(0, 1, high()));
        rig.settle();
        assert!(!leaves_alone(&rig, &route, LEN), "case {case}");
    }
}

#[test]
#[timeout(120_000)]
fn so_does_a_higher_flow_from_another_sender_for_as_long_as_it_is_open() {
    let rig = Rig::on(3, model());
    let (route, higher) = (rig.route(0, 2, Qos::priority(1)), rig.route(1, 2, Qos::priority(5)));
    rig.settle();
    assert_eq!([&route, &higher].map(|route| leaves_alone(&rig, route, LEN)), [false, true]);
    drop(higher);
    rig.settle();
    assert!(leaves_alone(&rig, &route, LEN));
}

#[test]
#[timeout(120_000)]
fn they_wait_their_turn_behind_older_messages_of_other_flows() {
    let rig = Rig::on(2, model());
    let [early, late] = [(); 2].map(|()| rig.route(0, 1, Qos::fifo()));
    late.burst(4, LEN).arrival();
    rig.settle();
    let receipts = [("ahead", late.burst(6, LEN)), ("small", early.transfer(8)), ("behind", late.transfer(LEN))];
    assert_eq!(arrival_order(receipts), "ahead small behind");
}

#[test]
#[timeout(120_000)]
fn a_flood_stays_under_the_cap_and_in_order() {
    let rig = Rig::unlinked(2, model(), |_| Session::builder().unexpected_limit(MIB)).linked();
    let route = rig.route(0, 1, Qos::fifo());
    let lens = || (0..200).map(|count| if count % 3 == 0 { 100 } else { LEN + count });
    for len in lens() {
        route.send(len);
        rig.settle();
    }
    assert_at_least(rig.cluster.unexpected_bytes(1), MIB / 2);
    assert_at_most(rig.cluster.unexpected_bytes(1), MIB + 80 * KIB);
    assert_all_arrive(lens().map(|len| route.receive(len)));
}
