//! With several rails to a peer, a large message takes them all, urgent messages take the quickest, and a pinned flow
//! takes its own. Order holds across them.

use std::time::Duration;

use ntest::timeout;
use stratos::sim::{Model, Transit};
use stratos::{Error, Event, Qos, Session};

use crate::rig::*;

const FAST: u64 = 1_000_000_000;
const SLOW: u64 = 400_000_000;
const DELAY: Duration = Duration::from_nanos(LATENCY as u64);

fn two_rails(base: Model, first: u64, second: u64) -> Model {
    base.bandwidth(first).add_rail(DELAY, second)
}

/// Links that are told their speeds, that have to measure them, and that move payloads as an RDMA card does.
fn kinds() -> [Model; 3] {
    [Model::default(), Model::default().measured(), Model::default().rdma()]
}

/// The bytes that rank 0 sent on each rail, in heads and in payloads.
fn sent(log: &[Transit]) -> [(usize, usize); 2] {
    let on = |rail| log.iter().filter(move |frame| frame.from == 0 && frame.rail == rail);
    [0, 1].map(|rail| (on(rail).map(|frame| frame.head).sum(), on(rail).map(|frame| frame.payload).sum()))
}

#[test]
#[timeout(120_000)]
fn one_large_message_gets_the_sum_of_the_rails_from_the_first() {
    for (kind, (first, second)) in
        kinds().into_iter().flat_map(|kind| [(kind.clone(), (FAST, SLOW)), (kind, (SLOW, FAST))])
    {
        let rig = Rig::on(2, two_rails(kind, first, second));
        assert_share(&rig.route(0, 1, Qos::fifo()).transfer(32 * MIB), 1.4);
    }
}

#[test]
#[timeout(120_000)]
fn the_rails_end_a_message_together_whatever_its_size() {
    let rig = Rig::on(2, two_rails(Model::default(), FAST, SLOW));
    let route = rig.route(0, 1, Qos::fifo());
    route.transfer(16 * MIB).arrival();
    for len in [48 * KIB, 100 * KIB, 256 * KIB, MIB, 3 * MIB] {
        rig.settle();
        // The rendezvous, and at most one tight slice's worth of unevenness.
        assert_at_most(route.transfer(len).took(), 3 * LATENCY + len * 10 / 14 + SLICE + len / 50);
    }
}

#[test]
#[timeout(120_000)]
fn a_far_slower_rail_never_delays_a_message() {
    for (first, second) in [(FAST, FAST / 200), (FAST / 200, FAST)] {
        let rig = Rig::on(2, two_rails(Model::default().measured(), first, second));
        let route = rig.route(0, 1, Qos::fifo());
        route.transfer(48 * MIB).arrival();
        for len in [8, 16 * KIB, 256 * KIB, 4 * MIB] {
            rig.settle();
            assert_at_most(route.transfer(len).took(), 3 * LATENCY + len + len / 50 + KIB);
        }
    }
}

/// A fast rail, and one 200 times slower, both of which have been measured.
fn lopsided(slow_first: bool) -> Rig {
    let (first, second) = if slow_first { (FAST / 200, FAST) } else { (FAST, FAST / 200) };
    let rig = Rig::on(2, two_rails(Model::default().measured(), first, second));
    rig.route(0, 1, Qos::fifo()).transfer(48 * MIB).arrival();
    rig.settle();
    rig
}

#[test]
#[timeout(120_000)]
fn a_far_slower_rail_never_delays_several_messages_at_once() {
    for rig in [false, true].map(lopsided) {
        let routes = [(); 3].map(|()| rig.route(0, 1, Qos::fifo()));
        for receipt in routes.each_ref().map(|route| route.transfer(128 * KIB)) {
            assert_at_most(receipt.took(), 3 * LATENCY + 3 * 132 * KIB);
        }
    }
}

#[test]
#[timeout(120_000)]
fn a_far_slower_rail_that_has_declined_bulk_declines_an_urgent_payload_too() {
    for rig in [false, true].map(lopsided) {
        let (urgent, bulk) = (rig.route(0, 1, high()), rig.route(0, 1, Qos::fifo()));
        rig.settle();
        let bulk = bulk.transfer(900 * KIB);
        rig.run_for(100 * MICROSECOND);
        assert_at_most(urgent.transfer(256 * KIB).took(), 2 * 256 * KIB);
        bulk.arrival();
    }
}

#[test]
#[timeout(120_000)]
fn small_messages_long_ago_do_not_make_a_link_look_stalled() {
    for rig in [false, true].map(lopsided) {
        let (urgent, normal) = (rig.route(0, 1, high()), rig.route(0, 1, Qos::fifo()));
        rig.settle();
        normal.burst(3, 100).arrival();
        rig.run_for(1000 * MILLISECOND);
        assert_at_most(urgent.transfer(600 * KIB).took(), 3 * LATENCY + 620 * KIB);
    }
}

#[test]
#[timeout(120_000)]
fn short_messages_one_at_a_time_find_the_faster_rail() {
    for len in [64 * KIB, 256 * KIB] {
        for (first, second) in [(FAST / 10, 10 * FAST), (10 * FAST, FAST / 10), (FAST, 10 * FAST)] {
            let rig = Rig::on(2, two_rails(Model::default().measured(), first, second));
            let route = rig.route(0, 1, Qos::fifo());
            (0..300).for_each(|_| _ = route.transfer(len).arrival());
            rig.settle();
            // Twice its time on the faster.
            assert_at_most(route.transfer(len).took(), 3 * LATENCY + len / 5);
        }
    }
}

#[test]
#[timeout(120_000)]
fn messages_too_short_to_time_keep_off_a_rail_that_has_not_been_measured() {
    let rig = Rig::on(2, two_rails(Model::default().measured(), FAST, FAST / 10));
    rig.route(0, 1, Qos::fifo().with_rail("sim0")).transfer(16 * MIB).arrival();
    let urgent = rig.route(0, 1, high());
    rig.settle();
    assert_at_most(urgent.transfer(32 * KIB).took(), 3 * LATENCY + 33 * KIB);
}

#[test]
#[timeout(120_000)]
fn urgent_messages_beside_bulk_on_both_rails_are_as_quick_as_on_the_faster_alone() {
    for (first, second) in [(FAST, SLOW), (SLOW, FAST)] {
        for kind in [Model::default(), Model::default().measured()] {
            let [alone, both] = [kind.clone(), two_rails(kind, first, second)].map(|model| {
                let rig = Rig::on(2, model);
                let (urgent, bulk) = (rig.route(0, 1, high()), rig.route(0, 1, Qos::fifo()));
                let bulk = bulk.transfer(48 * MIB);
                rig.run_for(20 * MILLISECOND);
                (rig.worst_ping(&urgent, &bulk), bulk.share())
            });
            assert_at_most(both.0, alone.0 + SLICE);
            assert!(both.1 > 0.97 * 1.4 * alone.1, "the bulk got {both:?}, and alone {alone:?}");
        }
    }
}

#[test]
#[timeout(120_000)]
fn small_messages_take_the_rail_with_the_lower_latency() {
    let far = Duration::from_micros(100);
    for (model, near) in
        [(Model::default().add_rail(far, FAST), 0), (Model::default().latency(far).add_rail(DELAY, FAST), 1)]
    {
        let rig = Rig::on(2, model);
        for route in [rig.route(0, 1, high()), rig.route(1, 0, Qos::fifo())] {
            rig.settle();
            assert_at_most(route.transfer(8).took(), LATENCY + 100);
            assert_eq!(rig.settle().iter().map(|frame| frame.rail).collect::<Vec<_>>(), [near]);
        }
    }
}

#[test]
#[timeout(120_000)]
fn a_pinned_flow_leaves_the_other_rail_to_control() {
    for (kind, rail) in kinds().into_iter().flat_map(|kind| [(kind.clone(), 0), (kind, 1)]) {
        let rig = Rig::on(2, two_rails(kind, FAST, SLOW));
        let route = rig.route(0, 1, Qos::fifo().with_rail(format!("sim{rail}")));
        assert_all_arrive([route.burst(10, SMALL), route.transfer(4 * MIB)]);
        let sent = sent(&rig.settle());
        assert!(sent[rail].0 + sent[rail].1 > 4 * MIB + 10 * SMALL && sent[1 - rail].1 == 0, "{sent:?}");
        // A byte for each ping.
        assert_at_most(sent[1 - rail].0, 10);
    }
}

#[test]
#[timeout(120_000)]
fn a_receivers_pin_counts_before_the_senders() {
    for kind in kinds() {
        let rig = Rig::on(2, two_rails(kind, FAST, SLOW));
        let route = rig.route(0, 1, Qos::fifo().with_rail("sim0")).received_as(Qos::fifo().with_rail("sim1"));
        route.transfer(MIB).arrival();
        assert_eq!(sent(&rig.settle()).map(|(_, payload)| payload), [0, MIB]);
    }
}

#[test]
#[timeout(120_000)]
fn a_pin_takes_hold_in_the_middle_of_a_message_and_once_its_link_opens() {
    let rig = Rig::unlinked(2, two_rails(Model::default(), FAST, SLOW), |_| Session::builder());
    let route = rig.route(0, 1, Qos::fifo().with_rail("sim1"));
    let receipt = route.transfer(8 * MIB);
    rig.run_for(MILLISECOND);
    assert_at_most(sent(&rig.cluster.take_log())[0].1, 3 * LOOSE_SLICE);
    route.sender.set_qos(Qos::fifo().with_rail("sim0")).unwrap();
    receipt.arrival();
    // One slice may have been cut already, and be waiting for room in the lane.
    assert_at_most(sent(&rig.settle())[1].1, LOOSE_SLICE);
}

#[test]
#[timeout(120_000)]
fn flows_pinned_apart_do_not_slow_each_other() {
    let rig = Rig::on(2, two_rails(Model::default(), FAST, SLOW));
    let _makes_both_tight = rig.route(0, 1, high());
    let [fast, slow] = ["sim0", "sim1"].map(|rail| rig.route(0, 1, Qos::fifo().with_rail(rail)).transfer(8 * MIB));
    assert_share(&fast, 1.0);
    assert_share(&slow, 0.4);
}

#[test]
#[timeout(120_000)]
fn an_unknown_rail_is_refused_with_the_known_ones() {
    let rig = Rig::on(2, two_rails(Model::default(), FAST, SLOW));
    let session = rig.cluster.session(0);
    let error = session.flow(1, Qos::fifo().with_rail("ib0")).unwrap_err().to_string();
    assert!(error.contains(r#"unknown rail "ib0"; this session's are sim0, sim1"#), "{error}");
    let rails: Vec<_> = session.links(session.peer(1).unwrap()).unwrap().into_iter().map(|link| link.rail).collect();
    assert_eq!(rails, session.rails());
}

#[test]
#[timeout(120_000)]
fn a_flow_that_moves_from_a_distant_rail_to_a_near_one_stays_in_order() {
    let rig = Rig::on(2, Model::default().add_rail(Duration::from_millis(1), FAST));
    let route = rig.route(0, 1, Qos::fifo());
    let receipts = (0..40).map(|n| {
        route.sender.set_qos(Qos::fifo().with_rail(["sim1", "sim0"][n % 2])).unwrap();
        let receipt = route.transfer([8, 100 * KIB, SMALL][n % 3]);
        rig.run_for(10 * MICROSECOND);
        receipt
    });
    assert_all_arrive(receipts);
    assert!(sent(&rig.settle()).iter().all(|&(heads, _)| heads > SMALL));
}

#[test]
#[timeout(120_000)]
fn a_clean_close_waits_for_what_is_on_a_distant_rail() {
    let rig = Rig::on(2, Model::default().add_rail(Duration::from_millis(20), FAST));
    let (route, events) = (rig.route(0, 1, Qos::fifo().with_rail("sim1")), rig.cluster.session(1).events());
    let receipt = route.transfer(8);
    rig.cluster.start_close(0);
    receipt.arrival();
    rig.settle();
    assert!(matches!([events.test(), events.test()], [Ok(Some(Event::Joined { .. })), Ok(Some(Event::Left { .. }))]));
}

#[test]
#[timeout(120_000)]
fn when_either_link_breaks_the_peer_fails_at_both_ends() {
    for (kind, rail) in kinds().into_iter().flat_map(|kind| [(kind.clone(), 0), (kind, 1)]) {
        let rig = Rig::on(2, two_rails(kind, FAST, SLOW));
        let route = rig.route(0, 1, Qos::fifo());
        let (receive, send) = (route.receiver.irecv_vec::<u8>(route.from, 0).unwrap(), route.send(8 * MIB));
        rig.run_for(MILLISECOND);
        rig.cluster.cut([0, 1], rail);
        let errors = [receive.wait().unwrap_err().error, send.wait().unwrap_err().error];
        assert!(errors.iter().all(|error| matches!(error, Error::PeerFailed { .. })), "{errors:?}");
        rig.cluster.check_invariants();
    }
}
