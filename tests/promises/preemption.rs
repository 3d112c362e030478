//! A large message travels in slices, and a more urgent one overtakes it at the next, in either direction and to or from
//! any peer. Urgent latency does not depend on the size or the number of the bulk messages.

use std::time::Duration;

use ntest::timeout;
use stratos::Qos;
use stratos::sim::Model;

use crate::rig::*;

/// The longest that an urgent 1 MiB may take beside low bulk. Its request, its grant and its first slice each wait
/// behind what is in flight, and the floor takes one byte in 32.
const URGENT_MIB: usize = 3 * URGENT_TRIP + MIB * 32 / 31;

/// Starts 8 MiB of low bulk on each of the `paths`, and gives the receipt of the first.
fn start_bulk(rig: &Rig, paths: &[(usize, usize)]) -> Receipt {
    rig.settle();
    let mut receipts: Vec<_> = paths.iter().map(|&(from, to)| rig.route(from, to, low()).transfer(8 * MIB)).collect();
    rig.run_for(300 * MICROSECOND);
    receipts.swap_remove(0)
}

/// Checks small and large urgent messages from one rank to another, beside bulk on the `paths`.
#[track_caller]
fn assert_overtakes(rig: &Rig, (from, to): (usize, usize), paths: &[(usize, usize)]) {
    let urgent = rig.route(from, to, high());
    assert_at_most(rig.worst_ping(&urgent, &start_bulk(rig, paths)), URGENT_TRIP);
    start_bulk(rig, paths);
    assert_at_most(urgent.transfer(MIB).took(), URGENT_MIB);
}

#[test]
#[timeout(120_000)]
fn urgent_messages_overtake_bulk_that_goes_their_way() {
    assert_overtakes(&Rig::new(2), (0, 1), &[(0, 1)]);
}

#[test]
#[timeout(120_000)]
fn urgent_messages_and_their_grants_overtake_bulk_that_goes_the_other_way() {
    assert_overtakes(&Rig::new(2), (0, 1), &[(1, 0)]);
}

#[test]
#[timeout(120_000)]
fn urgent_messages_overtake_bulk_that_goes_both_ways() {
    assert_overtakes(&Rig::new(2), (0, 1), &[(0, 1), (1, 0)]);
}

#[test]
#[timeout(120_000)]
fn urgent_messages_overtake_the_bulk_of_three_senders_to_one_receiver() {
    assert_overtakes(&Rig::new(4), (1, 0), &[(1, 0), (2, 0), (3, 0)]);
    assert_overtakes(&Rig::new(4), (1, 0), &[(2, 0), (3, 0)]);
}

#[test]
#[timeout(120_000)]
fn urgent_messages_overtake_the_bulk_of_one_sender_to_three_receivers() {
    assert_overtakes(&Rig::new(4), (0, 1), &[(0, 1), (0, 2), (0, 3)]);
    assert_overtakes(&Rig::new(4), (0, 1), &[(0, 2), (0, 3)]);
}

#[test]
#[timeout(120_000)]
fn urgent_messages_overtake_bulk_that_moves_between_regions() {
    assert_overtakes(&Rig::on(2, Model::default().rdma()), (0, 1), &[(0, 1), (1, 0)]);
    assert_overtakes(&Rig::on(4, Model::default().rdma()), (1, 0), &[(1, 0), (2, 0), (3, 0)]);
}

#[test]
#[timeout(120_000)]
fn urgent_messages_overtake_the_unconfigured_bulk_of_other_senders() {
    let rig = Rig::new(4);
    // The other senders have no QoS open, so it takes one at the receiver to make their slices tight.
    let urgent = rig.route(1, 0, high()).received_as(high());
    rig.settle();
    let [bulk, _] = [2, 3].map(|from| rig.route(from, 0, Qos::fifo()).transfer(4 * MIB));
    assert_at_most(rig.worst_ping(&urgent, &bulk), URGENT_TRIP);
}

#[test]
#[timeout(120_000)]
fn urgent_latency_is_the_same_whatever_the_size_and_the_number_of_bulk_messages() {
    let loads = [(1, 2 * MIB), (1, 48 * MIB), (16, MIB), (1000, 64 * KIB), (1000, SMALL), (20_000, 100)];
    for bulk_qos in [low(), Qos::fifo(), Qos::rate()] {
        for (count, len) in loads {
            let rig = Rig::new(2);
            let urgent = rig.route(0, 1, high());
            let worst = rig.worst_ping(&urgent, &rig.route(0, 1, bulk_qos.clone()).burst(count, len));
            assert!(worst <= URGENT_TRIP, "{worst} ns beside {count} messages of {len} bytes, {bulk_qos:?}");
        }
    }
}

/// Sends 1,000 low messages of 64 KiB and then 8 urgent bytes, and gives the time that those took and their place.
fn urgent_after_a_thousand(rig: &Rig) -> (usize, usize) {
    let (bulk, urgent) = (rig.route(0, 1, low()), rig.route(0, 1, high()));
    let earlier: Vec<_> = (0..1000).map(|_| bulk.transfer(64 * KIB)).collect();
    // One queue cannot hold what has not been granted, so the grants get the time to come.
    rig.run_for(MILLISECOND);
    let left: Vec<_> = earlier.iter().filter(|receipt| !receipt.has_arrived()).collect();
    let urgent = urgent.transfer(8);
    (urgent.took(), left.iter().filter(|receipt| receipt.arrival() > urgent.arrival()).count())
}

#[test]
#[timeout(120_000)]
fn eight_urgent_bytes_overtake_a_thousand_low_messages() {
    let (took, overtaken) = urgent_after_a_thousand(&Rig::new(2));
    assert_at_most(took, URGENT_TRIP);
    assert_at_least(overtaken, 1000 - (MILLISECOND + URGENT_TRIP) / (64 * KIB));
}

#[test]
#[timeout(120_000)]
fn under_the_aggregate_strategy_they_come_after_all_of_them() {
    let (took, overtaken) = urgent_after_a_thousand(&Rig::with(2, |_| aggregate()));
    assert_eq!(overtaken, 0);
    assert_at_least(took, 1000 * 64 * KIB - MILLISECOND);
}

fn bulk_beside_pings(rig: &Rig) -> Receipt {
    let (urgent, bulk) = (rig.route(0, 1, high()), rig.route(0, 1, low()).transfer(8 * MIB));
    rig.worst_ping(&urgent, &bulk);
    bulk
}

#[test]
#[timeout(120_000)]
fn bulk_keeps_the_link_full_while_it_can_be_overtaken() {
    for model in [Model::default(), Model::default().cpu_bound(), Model::default().measured()] {
        assert_share(&bulk_beside_pings(&Rig::on(2, model)), 1.0);
    }
}

/// A limit: the window is sized from the best round trip, so it is too small for the copies that finish late.
#[test]
#[timeout(120_000)]
fn bulk_that_can_be_overtaken_gets_four_fifths_of_a_card_whose_copies_finish_out_of_order() {
    let share = bulk_beside_pings(&Rig::on(2, Model::default().measured().rdma())).share();
    assert!(share >= 0.8, "it got {share}");
}

#[test]
#[timeout(120_000)]
fn where_the_cpu_is_the_link_a_receiver_pauses_its_own_bulk_for_an_urgent_payload() {
    for to in [0, 2] {
        let rig = Rig::on(3, Model::default().cpu_bound());
        let urgent = rig.route(0, 1, high());
        start_bulk(&rig, &[(1, to)]);
        assert_at_most(urgent.transfer(MIB).took(), URGENT_MIB);
    }
}

#[test]
#[timeout(120_000)]
fn a_receiver_that_stops_does_not_hold_up_the_bulk_to_the_others() {
    let rig = Rig::new(3);
    let _urgent = rig.route(0, 2, high());
    start_bulk(&rig, &[(0, 1)]);
    rig.cluster.set_paused(1, true);
    assert_share(&rig.route(0, 2, low()).transfer(16 * MIB), 1.0);
}

#[test]
#[timeout(120_000)]
fn a_measured_window_fills_the_link_and_keeps_its_queue_short() {
    // In megabytes per second and microseconds.
    for (speed, latency) in [(125, 50), (1000, 5), (1000, 200), (10_000, 20)] {
        let model = Model::default().measured().queue(16 * MIB).bandwidth(speed as u64 * 1_000_000);
        let rig = Rig::on(2, model.latency(Duration::from_micros(latency as u64)));
        let time_of = |bytes: usize| bytes * MICROSECOND / speed;
        let (urgent, bulk) = (rig.route(0, 1, high()), rig.route(0, 1, low()));
        // The first message lets the sessions measure.
        bulk.transfer(8 * MIB).arrival();

        let (bulk, latency) = (bulk.transfer(40 * MIB), latency * MICROSECOND);
        // Keeping the link busy takes a round trip and a slice, of 25 µs or 8 KiB. Twice that may be in flight.
        let needed = 2 * latency + time_of(SLICE).max(25 * MICROSECOND);
        rig.run_for(4 * latency);
        assert_at_most(rig.worst_ping(&urgent, &bulk), latency + 2 * needed);
        assert_at_most(bulk.took(), 3 * latency + time_of(40 * MIB) * 21 / 20);
    }
}
