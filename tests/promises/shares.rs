//! Equal flows share bytes by weight. A rate cap holds. The lower levels together keep a floor, which can be set to 0.

use ntest::timeout;
use stratos::sim::Model;
use stratos::{Qos, Session};

use crate::rig::*;

/// Flows of weights 1, 2 and 5 have those shares while all three run, however their bytes are cut into messages.
#[track_caller]
fn assert_weighted(rig: &Rig, qos: &Qos, paths: [(usize, usize); 3], lens: [usize; 3]) {
    const WEIGHTS: [u16; 3] = [1, 2, 5];
    let routes = [0, 1, 2].map(|i| rig.route(paths[i].0, paths[i].1, qos.clone().with_weight(WEIGHTS[i])));
    for watched in 0..3 {
        rig.settle();
        let bytes = |i| if i == watched { 2 * MIB } else { 12 * MIB };
        let receipts = [0, 1, 2].map(|i| routes[i].burst(bytes(i) / lens[i], lens[i]));
        assert_share(&receipts[watched], f64::from(WEIGHTS[watched]) / 8.0);
    }
}

#[test]
#[timeout(120_000)]
fn equal_flows_share_a_link_by_weight() {
    for qos in [Qos::fifo(), low(), high(), Qos::rate()] {
        assert_weighted(&Rig::new(2), &qos, [(0, 1); 3], [MIB; 3]);
    }
}

#[test]
#[timeout(120_000)]
fn flows_of_small_messages_share_bytes_and_not_messages() {
    assert_weighted(&Rig::new(2), &low(), [(0, 1); 3], [SMALL, 4 * KIB, 2 * KIB]);
}

#[test]
#[timeout(120_000)]
fn a_flow_of_small_messages_and_flows_of_large_ones_share_by_weight() {
    assert_weighted(&Rig::new(2), &low(), [(0, 1); 3], [MIB, 4 * KIB, MIB]);
}

#[test]
#[timeout(120_000)]
fn three_senders_share_one_receiver_by_weight() {
    assert_weighted(&Rig::new(4), &low(), [(1, 0), (2, 0), (3, 0)], [MIB; 3]);
}

#[test]
#[timeout(120_000)]
fn three_receivers_share_one_sender_by_weight() {
    assert_weighted(&Rig::new(4), &low(), [(0, 1), (0, 2), (0, 3)], [MIB; 3]);
}

#[test]
#[timeout(120_000)]
fn a_flow_earns_nothing_by_being_idle() {
    let rig = Rig::new(2);
    let (busy, late) = (rig.route(0, 1, low()), rig.route(0, 1, low()));
    let _bulk = (busy.transfer(16 * MIB), late.transfer(MIB));
    rig.run_for(8 * MIB);
    assert_share(&late.transfer(2 * MIB), 1.0 / 2.0);
}

#[test]
#[timeout(120_000)]
fn no_weight_lifts_a_flow_above_a_higher_level() {
    let rig = Rig::with(2, |_| no_floor());
    let (heavy, higher) = (rig.route(0, 1, low().with_weight(u16::MAX)), rig.route(0, 1, Qos::priority(-1)));
    let _bulk = heavy.transfer(4 * MIB);
    assert_share(&higher.transfer(2 * MIB), 1.0);
}

/// A tenth of the link.
fn capped(qos: Qos) -> Qos {
    qos.with_rate_cap(100_000_000)
}

#[test]
#[timeout(120_000)]
fn a_rate_cap_holds_on_an_idle_link_for_messages_of_any_size() {
    for model in models() {
        for (qos, len) in [(Qos::fifo(), 4 * MIB), (low(), 64 * KIB), (Qos::fifo(), KIB), (high(), KIB)] {
            let rig = Rig::on(2, model.clone());
            assert_share(&rig.route(0, 1, capped(qos)).burst(4 * MIB / len, len), 0.1);
        }
    }
}

#[test]
#[timeout(120_000)]
fn a_capped_flow_saves_up_at_most_a_millisecond() {
    let rig = Rig::new(2);
    let route = rig.route(0, 1, capped(Qos::fifo()));
    rig.run_for(1000 * MILLISECOND);
    let _bulk = route.transfer(4 * MIB);
    rig.run_for(2 * MILLISECOND);
    let sent: usize = rig.frames_from(0).iter().map(|frame| frame.payload).sum();
    assert_at_least(sent, 2 * MILLISECOND / 10 - SLICE);
    assert_at_most(sent, 3 * MILLISECOND / 10 + SLICE);
}

#[test]
#[timeout(120_000)]
fn what_a_cap_leaves_goes_to_lower_flows() {
    let rig = Rig::new(2);
    let (limited, rest) = (rig.route(0, 1, capped(high())), rig.route(0, 1, low()));
    let (limited, rest) = (limited.transfer(4 * MIB), rest.transfer(18 * MIB));
    assert_share(&limited, 0.1);
    assert_share(&rest, 0.9);
}

#[test]
#[timeout(120_000)]
fn a_cap_is_on_what_a_flow_sends_to_all_peers_together() {
    let rig = Rig::new(4);
    let sender = rig.cluster.session(0);
    let flow = sender.flow(0, capped(Qos::fifo())).unwrap();
    let start = rig.now();
    let _receives = [1, 2, 3].map(|rank| {
        flow.isend(sender.peer(rank).unwrap(), 0, vec![0_u8; MIB]).unwrap();
        rig.cluster.session(rank).flow(0, Qos::fifo()).unwrap().irecv_vec::<u8>(stratos::Any, 0).unwrap()
    });
    rig.settle();
    assert_at_most((rig.now() - start).abs_diff(30 * MIB), MILLISECOND);
}

#[test]
#[timeout(120_000)]
fn a_receivers_cap_holds_for_large_messages() {
    for model in models() {
        let rig = Rig::on(2, model);
        assert_share(&rig.route(0, 1, Qos::fifo()).received_as(capped(Qos::fifo())).transfer(4 * MIB), 0.1);
    }
}

#[test]
#[timeout(120_000)]
fn a_cap_set_in_the_middle_of_a_message_also_covers_what_the_receiver_was_copying() {
    let rig = Rig::on(2, Model::default().cpu_bound().rdma());
    let route = rig.route(0, 1, Qos::fifo());
    let receipt = route.transfer(8 * MIB);
    // The request has been answered, and the copies are about to start.
    rig.run_for(2 * LATENCY);
    route.sender.set_qos(capped(Qos::fifo())).unwrap();
    assert_share(&receipt, 0.1);
}

#[test]
#[timeout(120_000)]
fn a_cap_can_be_set_and_lifted_in_the_middle_of_a_message() {
    let rig = Rig::new(2);
    let route = rig.route(0, 1, Qos::fifo());
    let receipt = route.transfer(8 * MIB);
    rig.run_for(MIB);
    route.sender.set_qos(capped(Qos::fifo())).unwrap();
    rig.run_for(10 * MIB);
    route.sender.set_qos(Qos::fifo()).unwrap();
    // 1 MiB at full speed, 1 MiB at a tenth of it, and the other 6 at full speed.
    assert_share(&receipt, 8.0 / 17.0);
}

/// Starts 48 MiB at a high level, and gives a route at a lower one.
fn under_high_bulk(rig: &Rig, level: i32) -> Route {
    rig.route(0, 1, high()).transfer(48 * MIB);
    rig.run_for(100 * MICROSECOND);
    rig.route(0, 1, Qos::priority(level))
}

#[test]
#[timeout(120_000)]
fn a_lower_level_keeps_one_byte_in_32() {
    for level in [1, -1] {
        assert_share(&under_high_bulk(&Rig::new(2), level).steady_transfer(MIB), 1.0 / 32.0);
    }
}

#[test]
#[timeout(120_000)]
fn the_lower_levels_have_one_floor_between_them() {
    let rig = Rig::new(2);
    let routes = [under_high_bulk(&rig, -1), rig.route(0, 1, Qos::priority(-2))];
    let receipts = routes.each_ref().map(|route| route.transfer(512 * KIB));
    assert_share(receipts.iter().max_by_key(|receipt| receipt.arrival()).unwrap(), 1.0 / 64.0);
}

#[test]
#[timeout(120_000)]
fn the_floor_holds_under_a_level_that_can_itself_be_outranked() {
    let rig = Rig::new(2);
    let _above = rig.route(0, 1, Qos::priority(i32::MAX));
    assert_share(&under_high_bulk(&rig, -1).steady_transfer(MIB), 1.0 / 32.0);
}

#[test]
#[timeout(120_000)]
fn the_floor_can_be_raised() {
    let rig = Rig::with(2, |_| Session::builder().floor(0.125));
    assert_share(&under_high_bulk(&rig, -1).steady_transfer(MIB), 0.125);
}

#[test]
#[timeout(120_000)]
fn with_a_floor_of_0_a_lower_level_waits_for_the_end() {
    let rig = Rig::with(2, |_| no_floor());
    assert_at_least(under_high_bulk(&rig, -1).transfer(MIB).arrival(), 49 * MIB);
}
