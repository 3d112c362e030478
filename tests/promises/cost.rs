//! QoS costs nothing until it is asked for. Slices and windows are tight only while either end has a flow with a QoS
//! open, and only for traffic that can be outranked. Opening one is announced, not guessed from traffic.

use std::time::Duration;

use ntest::timeout;
use stratos::sim::Model;
use stratos::{Qos, Session};

use crate::rig::*;

/// The size of the slices in which 1 MiB travels on `route`.
#[track_caller]
fn slice_on(rig: &Rig, route: &Route) -> usize {
    rig.settle();
    route.transfer(MIB).arrival();
    let slices: Vec<_> = rig.settle().iter().map(|frame| frame.payload).filter(|&len| len > 0).collect();
    assert!(slices.iter().all(|&len| len == slices[0]), "slices of several sizes: {slices:?}");
    slices[0]
}

#[test]
#[timeout(120_000)]
fn with_no_qos_every_frame_is_as_under_the_aggregate_strategy() {
    for model in models() {
        let [stratos, baseline] = [Session::builder, aggregate].map(|settings| {
            let (rig, mut random) = (Rig::unlinked(3, model.clone(), |_| settings()), fastrand::Rng::with_seed(7));
            let routes = [(0, 1), (0, 1), (1, 0), (2, 1)].map(|(from, to)| rig.route(from, to, Qos::fifo()));
            let transfer = |_| routes[random.usize(..4)].transfer(1 << random.u32(..20));
            assert_all_arrive((0..200).map(transfer));
            rig.settle()
        });
        assert!(stratos == baseline, "the frames differ on {model:?}");
    }
}

#[test]
#[timeout(120_000)]
fn with_no_qos_no_window_limits_a_long_link() {
    const DELAY: usize = MILLISECOND;
    let rig = Rig::on(2, Model::default().latency(Duration::from_nanos(DELAY as u64)).queue(16 * MIB));
    let took = rig.route(0, 1, Qos::fifo()).transfer(8 * MIB).took();
    // The request, the grant and the payload each cross once. Headers add less than a thousandth.
    assert_at_least(took, 3 * DELAY + 8 * MIB);
    assert_at_most(took, 3 * DELAY + 8 * MIB + 8 * KIB);
}

#[test]
#[timeout(120_000)]
fn slices_are_tight_only_while_either_end_has_a_qos_open() {
    let rig = Rig::new(2);
    let bulk = rig.route(0, 1, Qos::fifo());
    assert_eq!(slice_on(&rig, &bulk), LOOSE_SLICE);
    for rank in [0, 1] {
        for qos in [high(), Qos::latency(), Qos::rate()] {
            let flow = rig.cluster.session(rank).flow(100, qos).unwrap();
            assert_eq!(slice_on(&rig, &bulk), SLICE);
            drop(flow);
            assert_eq!(slice_on(&rig, &bulk), LOOSE_SLICE);
        }
    }
}

#[test]
#[timeout(120_000)]
fn setting_a_flow_back_to_fifo_loosens_the_slices() {
    let rig = Rig::new(2);
    let (bulk, other) = (rig.route(0, 1, Qos::fifo()), rig.route(1, 0, high()));
    other.sender.set_qos(Qos::fifo()).unwrap();
    assert_eq!(slice_on(&rig, &bulk), LOOSE_SLICE);
}

#[test]
#[timeout(120_000)]
fn traffic_that_nothing_can_outrank_stays_loose() {
    let rig = Rig::new(2);
    let (plain, lower) = (rig.route(0, 1, Qos::fifo()), rig.route(0, 1, low()));
    assert_eq!([slice_on(&rig, &plain), slice_on(&rig, &lower)], [LOOSE_SLICE, SLICE]);

    let top = rig.route(0, 1, Qos::priority(1));
    assert_eq!([slice_on(&rig, &top), slice_on(&rig, &plain)], [LOOSE_SLICE, SLICE]);

    let _higher = rig.route(1, 0, Qos::priority(2));
    assert_eq!(slice_on(&rig, &top), SLICE);
}

#[test]
#[timeout(120_000)]
fn a_qos_is_announced_on_all_links_as_it_opens() {
    let rig = Rig::new(4);
    let _flow = rig.cluster.session(0).flow(100, high()).unwrap();
    let mut told: Vec<_> = rig.frames_from(0).iter().map(|frame| frame.to).collect();
    told.sort();
    assert_eq!(told, [1, 2, 3]);
    for from in 1..4 {
        assert_eq!(slice_on(&rig, &rig.route(from, 0, Qos::fifo())), SLICE);
    }
}

#[test]
#[timeout(120_000)]
fn a_qos_costs_nothing_between_ranks_that_have_no_link_to_it() {
    let rig = Rig::unlinked(4, Model::default(), |_| Session::builder());
    let urgent = rig.route(0, 1, high());
    urgent.transfer(8).arrival();
    assert_eq!(slice_on(&rig, &rig.route(2, 3, Qos::fifo())), LOOSE_SLICE);
}

#[test]
#[timeout(120_000)]
fn a_qos_is_announced_on_a_link_that_opens_later() {
    let rig = Rig::unlinked(2, Model::default(), |_| Session::builder());
    let _flow = rig.cluster.session(1).flow(100, high()).unwrap();
    assert_eq!(slice_on(&rig, &rig.route(0, 1, Qos::fifo())), SLICE);
}

#[test]
#[timeout(120_000)]
fn the_first_urgent_message_after_an_hour_of_silence_is_fast() {
    // Only rank 1 has a QoS. It sends a request, and the bulk of rank 0 stands in the way of the grant.
    let rig = Rig::on(2, Model::default().queue(16 * MIB));
    let (urgent, bulk) = (rig.route(1, 0, high()), rig.route(0, 1, Qos::fifo()));
    rig.run_for(3_600_000 * MILLISECOND);
    let _bulk = bulk.transfer(16 * MIB);
    rig.run_for(MILLISECOND);
    assert_at_most(urgent.transfer(2 * SMALL).took(), 2 * LATENCY + URGENT_TRIP + 2 * SMALL);
}

#[test]
#[timeout(120_000)]
fn a_qos_that_opens_in_the_middle_of_a_message_tightens_the_rest() {
    let rig = Rig::new(2);
    let _bulk = rig.route(0, 1, Qos::fifo()).transfer(4 * MIB);
    rig.run_for(MILLISECOND);
    let _flow = rig.cluster.session(1).flow(100, high()).unwrap();
    rig.run_for(LATENCY + MICROSECOND);
    rig.cluster.take_log();
    // One slice may have been cut already, and be waiting for room in the lane.
    assert_at_most(rig.settle().iter().filter(|frame| frame.payload > SLICE).count(), 1);
}
