//! An idle link sends at once. On a busy one, small messages and control share a packet, across policies where that
//! delays nothing more urgent.

use std::time::Duration;

use ntest::timeout;
use stratos::sim::Model;
use stratos::{Qos, Session};

use crate::rig::*;

/// More than a message's header, and whatever control goes with it.
const HEADER: usize = 48;

/// A link that counts as busy for 10 µs after a write, as a TCP link does.
fn gathering() -> Rig {
    let rig = Rig::on(2, Model::default().gather(Duration::from_micros(10)));
    rig.run_for(MILLISECOND);
    rig
}

/// A link whose lanes are full with one message of 1 KiB in them.
fn shallow() -> Rig {
    Rig::on(2, Model::default().queue(KIB))
}

/// The frames that `make_busy` leaves waiting.
const WAITING: usize = 1;

/// Sends a message that fills the route's lane, and one that then waits to be written.
fn make_busy(rig: &Rig, route: &Route) {
    rig.settle();
    route.burst(2, KIB);
    rig.cluster.take_log();
}

#[test]
#[timeout(120_000)]
fn an_idle_link_sends_before_the_call_returns() {
    for model in models() {
        let rig = Rig::on(2, model);
        for qos in [Qos::fifo(), high(), low(), Qos::latency(), Qos::rate()] {
            let route = rig.route(0, 1, qos);
            rig.run_for(MILLISECOND);
            rig.cluster.take_log();
            let receipt = route.transfer(100);
            let [frame] = rig.frames_from(0)[..] else { panic!("not one frame") };
            assert_at_most(frame.head, 100 + HEADER);
            assert_eq!(receipt.took(), LATENCY + frame.head);
        }
    }
}

#[test]
#[timeout(120_000)]
fn small_messages_that_find_the_lane_full_share_a_packet() {
    for qos in [Qos::fifo(), high(), low()] {
        let rig = shallow();
        let route = rig.route(0, 1, qos);
        make_busy(&rig, &route);
        route.burst(100, 8).arrival();
        assert_eq!(rig.frames_from(0).len(), WAITING + 1);
    }
}

#[test]
#[timeout(120_000)]
fn messages_and_requests_of_equally_urgent_policies_share_a_packet() {
    let rig = shallow();
    let routes = [Qos::fifo(), Qos::rate(), Qos::priority(0)].map(|qos| rig.route(0, 1, qos));
    make_busy(&rig, &routes[0]);
    let small = routes.each_ref().map(|route| route.transfer(8));
    let _requests = routes.each_ref().map(|route| route.send(MIB));
    assert!(small.iter().all(|receipt| receipt.arrival() == small[0].arrival()));
    assert_eq!(rig.frames_from(0).len(), WAITING + 1);
    assert_eq!(rig.cluster.unexpected_envelopes(1), 3);
}

#[test]
#[timeout(120_000)]
fn grants_share_a_packet_with_urgent_messages() {
    let rig = shallow();
    let (urgent, large) = (rig.route(0, 1, high()), rig.route(1, 0, high()));
    large.send(MIB);
    make_busy(&rig, &urgent);
    let receipts = [large.receive(MIB), urgent.transfer(8)];
    rig.run_for(3 * (LATENCY + KIB));
    assert_eq!(rig.frames_from(0).len(), WAITING + 1);
    assert_all_arrive(receipts);
}

#[test]
#[timeout(120_000)]
fn less_urgent_messages_do_not_lengthen_the_packet_of_a_more_urgent_one() {
    let [alone, in_company] = [0, 50].map(|company| {
        let rig = Rig::unlinked(2, Model::default(), |_| Session::builder());
        let (normal, lower) = (rig.route(0, 1, Qos::fifo()), rig.route(0, 1, low()));
        (0..company).for_each(|_| drop(lower.transfer(100)));
        normal.transfer(8).took()
    });
    assert_eq!(in_company, alone);
}

#[test]
#[timeout(120_000)]
fn sends_just_after_a_write_gather_until_the_next_test() {
    let rig = gathering();
    let route = rig.route(0, 1, Qos::fifo());
    route.transfer(8);
    assert_eq!(rig.frames_from(0).len(), 1);

    route.burst(49, 8);
    let mut last = route.send(8);
    assert_eq!(rig.frames_from(0).len(), 0);
    assert!(last.test());
    assert_eq!(rig.frames_from(0).len(), 1);
    assert_at_most(route.receive(8).took(), LATENCY + 51 * (8 + HEADER));
}

#[test]
#[timeout(120_000)]
fn eager_messages_over_8_kib_gather_too() {
    let rig = Rig::on(2, Model::default().gather(Duration::from_micros(10)).long_eager());
    let route = rig.route(0, 1, Qos::fifo());
    route.transfer(8);
    rig.cluster.take_log();
    let last = route.burst(2, 9 * KIB);
    assert_eq!(rig.frames_from(0).iter().map(|frame| frame.head / KIB).collect::<Vec<_>>(), [18]);
    last.arrival();
}

#[test]
#[timeout(120_000)]
fn the_requests_of_large_messages_gather_too() {
    let rig = gathering();
    let route = rig.route(0, 1, Qos::fifo());
    route.transfer(8);
    assert_eq!(rig.frames_from(0).len(), 1);

    route.burst(9, 64 * KIB);
    let mut last = route.send(64 * KIB);
    assert_eq!(rig.frames_from(0).len(), 0);
    assert!(!last.test());
    assert_eq!(rig.frames_from(0).len(), 1);
}

#[test]
#[timeout(120_000)]
fn gathered_messages_leave_once_they_fill_a_packet() {
    let rig = gathering();
    let _last = rig.route(0, 1, Qos::fifo()).burst(60, KIB);
    let frames = rig.frames_from(0);
    assert_at_least(frames.len(), 2);
    assert_at_least(frames[1].head, SMALL);
}

#[test]
#[timeout(120_000)]
fn a_program_that_only_sends_holds_no_message_for_much_over_100_microseconds() {
    let rig = gathering();
    let route = rig.route(0, 1, Qos::fifo());
    rig.cluster.set_paused(0, true);
    let send = |_| {
        rig.run_for(5 * MICROSECOND);
        route.transfer(8)
    };
    let receipts: Vec<_> = (0..100).map(send).collect();
    assert_at_most(rig.frames_from(0).len(), 10);
    for receipt in &receipts[..70] {
        assert_at_most(receipt.took(), 110 * MICROSECOND + LATENCY);
    }
}

#[test]
#[timeout(120_000)]
fn urgent_sends_and_blocking_sends_never_gather() {
    let rig = gathering();
    let (urgent, plain) = (rig.route(0, 1, high()), rig.route(0, 1, Qos::fifo()));
    rig.settle();
    let start = rig.now();
    for _ in 0..10 {
        plain.sender.send(plain.to, 0, &[0_u8; 8]).unwrap();
        assert_eq!(rig.frames_from(0).len(), 1);
        urgent.send(8);
        assert_eq!(rig.frames_from(0).len(), 1);
    }
    assert_eq!(rig.now(), start);
}
