//! The counters say what passed, and how long it waited.

use std::time::Duration;

use ntest::timeout;
use stratos::{Counters, Qos, Session};

use crate::rig::*;

fn counting(ranks: u32) -> Rig {
    Rig::with(ranks, |_| Session::builder().counters(true))
}

fn passed(counters: Counters) -> [usize; 4] {
    [counters.messages_sent, counters.bytes_sent, counters.messages_received, counters.bytes_received]
        .map(|count| count as usize)
}

fn queued(route: &Route) -> [usize; 2] {
    let counters = route.sender.counters().unwrap();
    [counters.queued_p50, counters.queued_p99].map(|time| time.as_nanos() as usize)
}

#[test]
#[timeout(120_000)]
fn every_message_counts_once_for_its_flow_and_once_for_its_peer() {
    let lens = [0, 8, SMALL, 40 * KIB, MIB];
    for model in models().into_iter().chain([stratos::sim::Model::default().cpu_bound().long_eager()]) {
        let rig = Rig::unlinked(3, model, |_| Session::builder().counters(true)).linked();
        let routes = [rig.route(0, 1, Qos::fifo()), rig.route(0, 1, Qos::fifo()), rig.route(0, 2, Qos::fifo())];
        assert_all_arrive(routes.iter().flat_map(|route| lens.map(|len| route.transfer(len))));
        rig.settle();
        let (count, bytes) = (lens.len(), lens.iter().sum());
        for route in &routes {
            assert_eq!(passed(route.sender.counters().unwrap()), [count, bytes, 0, 0]);
            assert_eq!(passed(route.receiver.counters().unwrap()), [0, 0, count, bytes]);
        }
        let with = |rank, peer| passed(rig.cluster.session(rank).counters(peer).unwrap());
        assert_eq!(
            [with(0, routes[0].to), with(0, routes[2].to)],
            [[2 * count, 2 * bytes, 0, 0], [count, bytes, 0, 0]]
        );
        assert_eq!(with(1, routes[0].from), [0, 0, 2 * count, 2 * bytes]);
    }
}

#[test]
#[timeout(120_000)]
fn the_depth_is_the_sends_that_are_not_over_and_a_cancelled_one_is_not_sent() {
    let rig = counting(2);
    let route = rig.route(0, 1, Qos::fifo());
    let depths = || route.sender.counters().map(|it| [it.queue_depth, it.max_queue_depth, it.messages_sent]).unwrap();
    let mut sends = [(); 3].map(|()| route.send(MIB));
    rig.settle();
    assert_eq!(depths(), [3, 3, 0]);
    route.receive(MIB).arrival();
    sends[2].cancel();
    rig.settle();
    assert_eq!(depths(), [1, 3, 1]);
    rig.cluster.kill(1);
    rig.settle();
    assert_eq!(depths(), [0, 3, 1]);
    assert_eq!(rig.cluster.session(0).counters(route.to).unwrap().messages_sent, 1);
}

#[test]
#[timeout(120_000)]
fn the_time_queued_shows_a_flow_that_waits_and_that_a_priority_cures_it() {
    let wait_behind_bulk = |qos| {
        let rig = counting(2);
        let (bulk, pings) = (rig.route(0, 1, Qos::fifo()), rig.route(0, 1, qos));
        let bulk_receipt = bulk.transfer(8 * MIB);
        rig.run_for(MILLISECOND);
        assert_all_arrive([pings.transfer(8), bulk_receipt]);
        (queued(&pings)[0], bulk.sender.counters().unwrap().preemptions)
    };
    let (wait, preemptions) = wait_behind_bulk(Qos::fifo());
    assert!((6 * MILLISECOND..8 * MILLISECOND).contains(&wait) && preemptions == 0, "{wait} ns, {preemptions}");
    assert_eq!(wait_behind_bulk(high()), (0, 1));
}

#[test]
#[timeout(120_000)]
fn the_percentiles_part_the_usual_wait_from_the_rare_one() {
    let rig = counting(2);
    let (bulk, pings) = (rig.route(0, 1, Qos::fifo()), rig.route(0, 1, Qos::fifo()));
    (0..9).for_each(|_| _ = pings.transfer(8).arrival());
    bulk.transfer(8 * MIB);
    rig.run_for(MILLISECOND);
    pings.transfer(8).arrival();
    let [p50, p99] = queued(&pings);
    assert!(p50 == 0 && p99 > 6 * MILLISECOND, "{p50} and {p99} ns");
}

#[test]
#[timeout(120_000)]
fn the_wait_for_a_receive_is_not_time_queued() {
    let rig = counting(2);
    let route = rig.route(0, 1, Qos::fifo());
    route.send(MIB);
    rig.cluster.run_for(Duration::from_secs(1));
    route.receive(MIB).arrival();
    assert_eq!(queued(&route), [0, 0]);
}

#[test]
#[timeout(120_000)]
fn a_send_that_waits_for_credit_is_a_stall() {
    let rig = Rig::with(2, |_| Session::builder().counters(true).envelope_limit(0));
    let route = rig.route(0, 1, Qos::fifo());
    let stalls_after = |count| {
        (0..count).for_each(|_| drop(route.send(8)));
        rig.settle();
        route.sender.counters().unwrap().credit_stalls
    };
    assert_eq!(stalls_after(100), 0);
    assert!(stalls_after(1000) > 0);
    assert_eq!(rig.cluster.session(0).counters(route.to).unwrap().credit_stalls, stalls_after(0));
}

#[test]
#[timeout(120_000)]
fn a_session_that_does_not_count_says_so() {
    let rig = Rig::new(2);
    let route = rig.route(0, 1, Qos::fifo());
    for refused in [route.sender.counters(), rig.cluster.session(0).counters(route.to)] {
        assert!(refused.unwrap_err().to_string().contains("STRATOS_STATS"));
    }
}
