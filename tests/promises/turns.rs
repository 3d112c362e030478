//! Policies take turns, counted in bytes. One weighs 16 while its next message is urgent, 1/16 while that is low, and
//! else 1, unless the weights are set or a strict order replaces them.

use ntest::timeout;
use stratos::{Qos, Session};

use crate::rig::*;

/// Transfers 1 MiB under `qos`, beside a message under each of the `rivals` that outlasts it.
fn beside<const N: usize>(rig: &Rig, qos: Qos, rivals: [Qos; N]) -> Receipt {
    rig.settle();
    let (route, rivals) = (rig.route(0, 1, qos), rivals.map(|qos| rig.route(0, 1, qos)));
    let _bulk = rivals.each_ref().map(|rival| rival.transfer(24 * MIB));
    rig.run_for(200 * MICROSECOND);
    route.steady_transfer(MIB)
}

/// Checks the share of each of two flows beside the other.
#[track_caller]
fn assert_split(rig: &Rig, (first, weight): (Qos, f64), second: Qos) {
    assert_share(&beside(rig, second.clone(), [first.clone()]), 1.0 / (weight + 1.0));
    assert_share(&beside(rig, first, [second]), weight / (weight + 1.0));
}

#[test]
#[timeout(120_000)]
fn high_gets_16_bytes_to_each_of_fifo() {
    assert_split(&Rig::new(2), (high(), 16.0), Qos::fifo());
}

#[test]
#[timeout(120_000)]
fn high_gets_16_bytes_to_each_of_rate() {
    assert_split(&Rig::new(2), (high(), 16.0), Qos::rate());
}

#[test]
#[timeout(120_000)]
fn fifo_gets_16_bytes_to_each_of_low() {
    assert_split(&Rig::new(2), (Qos::fifo(), 16.0), low());
}

#[test]
#[timeout(120_000)]
fn policies_that_are_neither_urgent_nor_low_get_equal_turns() {
    for qos in [Qos::rate(), Qos::latency(), Qos::priority(0)] {
        assert_split(&Rig::new(2), (qos, 1.0), Qos::fifo());
    }
    assert_share(&beside(&Rig::new(2), Qos::fifo(), [Qos::rate(), Qos::latency(), Qos::priority(0)]), 1.0 / 4.0);
}

#[test]
#[timeout(120_000)]
fn a_turn_is_the_policys_however_many_flows_it_has() {
    assert_share(&beside(&Rig::new(2), Qos::fifo(), [Qos::rate(), Qos::rate(), Qos::rate()]), 1.0 / 2.0);
}

#[test]
#[timeout(120_000)]
fn fifo_keeps_its_turn_beside_several_high_flows() {
    assert_share(&beside(&Rig::new(2), Qos::fifo(), [high(), high(), high()]), 1.0 / 17.0);
}

#[test]
#[timeout(120_000)]
fn several_high_flows_split_the_turn_of_their_policy() {
    assert_share(&beside(&Rig::new(2), high(), [high(), high(), Qos::fifo()]), 16.0 / 17.0 / 3.0);
}

#[test]
#[timeout(120_000)]
fn turns_are_counted_in_bytes_and_not_in_messages() {
    for len in [2 * KIB, SMALL] {
        let rig = Rig::new(2);
        let _bulk = rig.route(0, 1, Qos::rate()).transfer(8 * MIB);
        assert_share(&rig.route(0, 1, Qos::fifo()).burst(2 * MIB / len, len), 1.0 / 2.0);
    }
}

#[test]
#[timeout(120_000)]
fn a_stream_of_small_urgent_messages_gets_16_bytes_to_each_of_fifo() {
    for qos in [high(), Qos::latency()] {
        let rig = Rig::new(2);
        let urgent = rig.route(0, 1, qos);
        let _bulk = rig.route(0, 1, Qos::fifo()).transfer(8 * MIB);
        assert_share(&urgent.burst(KIB, 4 * KIB), 16.0 / 17.0);
    }
}

#[test]
#[timeout(120_000)]
fn a_weight_that_is_set_replaces_the_default() {
    let rig = Rig::with(2, |_| Session::builder().policy_weight("rate", 3.0));
    assert_split(&rig, (Qos::rate(), 3.0), Qos::fifo());
}

#[test]
#[timeout(120_000)]
fn a_weight_that_is_set_holds_whatever_the_urgency() {
    let rig = Rig::with(2, |_| Session::builder().policy_weight("priority", 2.0));
    assert_split(&rig, (high(), 2.0), Qos::fifo());
    assert_split(&rig, (low(), 2.0), Qos::fifo());
}

#[test]
#[timeout(120_000)]
fn a_strict_order_serves_by_urgency_and_then_by_the_list() {
    let rig = Rig::with(2, |_| no_floor().strict_order(["rate", "fifo", "priority"]));
    // As they are due. LATENCY is not listed, so it is the last of the normal ones.
    let due = [high(), Qos::rate(), Qos::fifo(), Qos::priority(0), Qos::latency(), low()];
    let routes = due.map(|qos| rig.route(0, 1, qos));
    let receipts: Vec<_> = routes.iter().rev().map(|route| route.transfer(4 * MIB)).collect();
    for (place, receipt) in (1..).zip(receipts.iter().rev()) {
        assert_share(receipt, 1.0 / f64::from(place));
    }
}

#[test]
#[timeout(120_000)]
fn the_aggregate_strategy_makes_high_wait_for_all_that_was_sent_before() {
    let rig = Rig::with(2, |_| aggregate());
    let _bulk = rig.route(0, 1, low()).transfer(8 * MIB);
    assert_share(&rig.route(0, 1, high()).transfer(MIB), 1.0 / 9.0);
}
