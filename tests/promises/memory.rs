//! Unexpected data has a cap, enforced by credits. Each link keeps a small credit of its own, and urgent flows have room.
//! Past the cap a send becomes a rendezvous. Envelopes have their own limit, past which sends queue at the sender.

use ntest::timeout;
use stratos::{Qos, Session};

use crate::rig::*;

const CAP: usize = MIB;
const ENVELOPE_LIMIT: usize = 2000;

// What each link may hold besides, as `Builder` says.
const OWN_BYTES: usize = 80 * KIB;
const OWN_ENVELOPES: usize = 512;

/// The size of the messages of a flood.
const LEN: usize = 4 * KIB;

fn with_cap(ranks: u32) -> Rig {
    Rig::with(ranks, |_| Session::builder().unexpected_limit(CAP))
}

fn with_envelope_limit(ranks: u32) -> Rig {
    Rig::with(ranks, |_| Session::builder().envelope_limit(ENVELOPE_LIMIT))
}

/// Sends messages that no receive waits for, and gives how many of the sends complete.
fn flood(rig: &Rig, route: &Route, count: usize, len: usize) -> usize {
    let sends: Vec<_> = (0..count).map(|_| route.send(len)).collect();
    rig.settle();
    sends.into_iter().filter_map(|mut send| send.test().then_some(())).count()
}

fn drain(route: &Route, count: usize, len: usize) {
    assert_all_arrive((0..count).map(|_| route.receive(len)));
}

#[test]
#[timeout(120_000)]
fn under_the_cap_small_sends_complete_with_no_receive() {
    let rig = with_cap(2);
    assert_eq!(flood(&rig, &rig.route(1, 0, Qos::fifo()), CAP / 2 / LEN, LEN), CAP / 2 / LEN);
    assert_eq!(rig.cluster.unexpected_bytes(0), CAP / 2);
}

#[test]
#[timeout(120_000)]
fn a_flood_fills_the_cap_and_the_rest_waits_at_the_sender() {
    let rig = with_cap(2);
    let routes = [Qos::fifo(), high()].map(|qos| rig.route(1, 0, qos));
    let completed: usize = routes.iter().map(|route| flood(&rig, route, 2000, LEN)).sum();
    assert_eq!(rig.cluster.unexpected_bytes(0), completed * LEN);
    assert_at_least(completed * LEN, CAP);
    assert_at_most(completed * LEN, CAP + OWN_BYTES);
    assert_eq!(rig.cluster.unexpected_envelopes(0), 4000);

    routes.iter().for_each(|route| drain(route, 2000, LEN));
    assert_eq!((rig.cluster.unexpected_bytes(0), rig.cluster.unexpected_envelopes(0)), (0, 0));
}

#[test]
#[timeout(120_000)]
fn three_senders_have_one_cap_between_them() {
    let rig = with_cap(4);
    let routes = [1, 2, 3].map(|from| rig.route(from, 0, Qos::fifo()));
    (0..1000).for_each(|_| routes.iter().for_each(|route| drop(route.send(LEN))));
    // Also while the receiver takes some, and credit goes round.
    for _ in 0..100 {
        rig.run_for(50 * MICROSECOND);
        assert_at_most(rig.cluster.unexpected_bytes(0), CAP + 3 * OWN_BYTES);
        routes.iter().for_each(|route| drop(route.receive(LEN)));
    }
    routes.iter().for_each(|route| drain(route, 900, LEN));
}

#[test]
#[timeout(120_000)]
fn a_large_message_holds_no_bytes_at_its_receiver() {
    let rig = Rig::new(2);
    assert_eq!(flood(&rig, &rig.route(1, 0, Qos::fifo()), 100, MIB), 0);
    assert_eq!((rig.cluster.unexpected_bytes(0), rig.cluster.unexpected_envelopes(0)), (0, 100));
}

#[test]
#[timeout(120_000)]
fn each_link_keeps_a_credit_of_its_own_when_another_has_taken_the_cap() {
    let rig = with_cap(3);
    flood(&rig, &rig.route(1, 0, Qos::fifo()), 1000, LEN);
    let other = rig.route(2, 0, Qos::fifo());
    for _ in 0..20 {
        assert_eq!(flood(&rig, &other, 4, LEN), 4);
        drain(&other, 4, LEN);
        rig.settle();
    }
}

#[test]
#[timeout(120_000)]
fn urgent_messages_have_room_when_bulk_has_taken_the_cap() {
    let rig = with_cap(2);
    flood(&rig, &rig.route(1, 0, low()), 1000, LEN);
    // More than the link's own credit covers.
    assert_eq!(flood(&rig, &rig.route(1, 0, high()), 24, LEN), 24);
}

#[test]
#[timeout(120_000)]
fn messages_past_the_cap_can_be_received_in_reverse_order() {
    for cap in [0, CAP] {
        for qos in [Qos::fifo(), high()] {
            let rig = Rig::with(2, |_| Session::builder().unexpected_limit(cap));
            let route = rig.route(1, 0, qos);
            flood(&rig, &route, 1000, LEN);
            for tag in (0..1000).rev() {
                route.receive_tag(tag, LEN).arrival();
                assert_at_most(rig.cluster.unexpected_bytes(0), cap + OWN_BYTES);
            }
        }
    }
}

#[test]
#[timeout(120_000)]
fn a_receiver_at_its_cap_goes_on_reading_the_link() {
    let rig = with_cap(2);
    flood(&rig, &rig.route(1, 0, Qos::fifo()), 1000, LEN);
    // At worst a request, a grant and the payload.
    assert_at_most(rig.route(1, 0, Qos::fifo()).transfer(LEN).took(), 3 * LATENCY + LEN + KIB);
    assert_share(&rig.route(1, 0, Qos::fifo()).transfer(MIB), 1.0);
}

#[test]
#[timeout(120_000)]
fn past_the_envelope_limit_sends_queue_at_the_sender() {
    for len in [0, SMALL + 1] {
        let rig = with_envelope_limit(2);
        let route = rig.route(1, 0, Qos::fifo());
        let completed = flood(&rig, &route, 5000, len);
        let held = rig.cluster.unexpected_envelopes(0);
        assert_at_least(held, ENVELOPE_LIMIT / 2);
        assert_at_most(held, ENVELOPE_LIMIT + OWN_ENVELOPES);
        assert_eq!(completed, if len == 0 { held } else { 0 });
        drain(&route, 5000, len);
    }
}

#[test]
#[timeout(120_000)]
fn at_the_envelope_limit_urgent_messages_and_other_peers_still_get_through() {
    let rig = with_envelope_limit(3);
    flood(&rig, &rig.route(1, 0, Qos::fifo()), 5000, 8);
    for route in [rig.route(1, 0, high()), rig.route(2, 0, Qos::fifo()), rig.route(0, 1, Qos::fifo())] {
        assert_at_most(route.transfer(8).took(), LATENCY + KIB);
        route.burst(5000, 8).arrival();
    }
}

#[test]
#[timeout(120_000)]
fn credit_comes_back_as_messages_are_received() {
    let rig = with_cap(2);
    let route = rig.route(1, 0, Qos::fifo());
    for _ in 0..10 {
        assert_at_least(flood(&rig, &route, 500, LEN) * LEN, CAP * 3 / 4);
        drain(&route, 500, LEN);
        rig.settle();
    }
}

#[test]
#[timeout(120_000)]
fn credit_that_one_sender_has_used_comes_back_to_the_others() {
    let rig = with_cap(4);
    for from in [1, 2, 3, 1] {
        let route = rig.route(from, 0, Qos::fifo());
        assert_at_least(flood(&rig, &route, 500, LEN) * LEN, CAP / 2);
        drain(&route, 500, LEN);
        rig.settle();
    }
}

#[test]
#[timeout(120_000)]
fn credit_does_not_slow_a_stream_whose_receives_are_posted() {
    let rig = with_cap(2);
    assert_share(&rig.route(1, 0, Qos::fifo()).burst(4000, LEN), 1.0);
}
