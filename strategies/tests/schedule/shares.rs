//! How bytes are shared: between policies, between levels, and between flows.

use ntest::timeout;
use stratos_strategies::{PolicyId, Strategy};

use crate::link::{Flow, Link, with_floor};

fn fifo() -> Flow {
    Flow::under(PolicyId::FIFO)
}

fn rate() -> Flow {
    Flow::under(PolicyId::RATE)
}

#[test]
#[timeout(60_000)]
fn policies_take_turns_in_bytes_whatever_their_flows_and_lengths() {
    let flows = [Flow { len: 300, ..fifo() }, Flow { len: 16_000, ..rate() }, Flow::at(0), Flow::at(0)];
    Link::new(Strategy::stratos(), &flows).assert_shares(&[2.0, 2.0, 1.0, 1.0]);
}

#[test]
#[timeout(60_000)]
fn an_urgent_turn_weighs_16_and_a_low_one_a_sixteenth() {
    Link::new(Strategy::stratos(), &[fifo(), Flow::at(1)]).assert_shares(&[1.0, 16.0]);
    let flows = [Flow::at(-1), fifo(), Flow::under(PolicyId::LATENCY)];
    Link::new(Strategy::stratos(), &flows).assert_shares(&[1.0, 16.0, 256.0]);
}

#[test]
#[timeout(60_000)]
fn a_weight_that_is_set_holds_whatever_the_urgency() {
    for priority in [-1, 0, 1] {
        let mut strategy = Strategy::stratos();
        strategy.set_weight(PolicyId::PRIORITY, 3.0);
        Link::new(strategy, &[fifo(), Flow::at(priority)]).assert_shares(&[1.0, 3.0]);
    }
}

#[test]
#[timeout(60_000)]
fn a_strict_order_goes_by_urgency_and_then_by_its_list() {
    let strict = |flows: &[Flow]| {
        let mut strategy = Strategy::stratos();
        strategy.set_strict_order(vec![PolicyId::RATE, PolicyId::PRIORITY]);
        Link::new(strategy, flows)
    };
    strict(&[fifo(), Flow::at(0), rate()]).assert_shares(&[0.0, 0.0, 1.0]);
    strict(&[fifo(), Flow::at(0)]).assert_shares(&[0.0, 1.0]);
    strict(&[rate(), Flow::at(1)]).assert_shares(&[0.0, 1.0]);
    strict(&[Flow::at(-1), fifo()]).assert_shares(&[0.0, 1.0]);
}

#[test]
#[timeout(60_000)]
fn the_lower_levels_keep_the_floor_together() {
    let flows = [Flow::at(3), Flow::at(2), Flow::at(1)];
    Link::new(Strategy::stratos(), &flows).assert_shares(&[62.0, 1.0, 1.0]);
    Link::new(with_floor(0.5), &flows).assert_shares(&[2.0, 1.0, 1.0]);
    Link::new(with_floor(0.0), &flows).assert_shares(&[1.0, 0.0, 0.0]);
}

#[test]
#[timeout(60_000)]
fn the_floor_is_counted_in_bytes() {
    for (high, low) in [(100, 10_000), (10_000, 100)] {
        let flows = [Flow { len: high, ..Flow::at(2) }, Flow { len: low, ..Flow::at(1) }];
        Link::new(with_floor(0.25), &flows).assert_shares(&[3.0, 1.0]);
    }
}

#[test]
#[timeout(60_000)]
fn the_floor_comes_out_of_the_turn_of_its_own_policy() {
    Link::new(with_floor(0.25), &[fifo(), Flow::at(1), Flow::at(-1)]).assert_shares(&[1.0, 12.0, 4.0]);
}

#[test]
#[timeout(60_000)]
fn fifo_flows_with_no_weight_count_as_one() {
    let flows = [fifo(), fifo(), fifo(), Flow { weight: Some(1), ..fifo() }];
    Link::new(Strategy::stratos(), &flows).assert_shares(&[1.0, 1.0, 1.0, 3.0]);
}

#[test]
#[timeout(60_000)]
fn a_flow_or_a_policy_that_joins_late_has_earned_nothing() {
    for late in [Flow::at(0), rate()] {
        let mut link = Link::new(Strategy::stratos(), &[Flow::at(0), Flow::at(0), fifo()]);
        link.bytes(10_000);
        link.join(late);
        let sequence = link.sequence(12);
        assert!((0..4).all(|flow| sequence.contains(&flow)), "{sequence:?}");
    }
}

#[test]
#[timeout(60_000)]
fn an_urgent_message_goes_next_at_any_point_of_the_turns() {
    for steps in 0..100 {
        let slices = [fifo(), rate(), Flow::at(-1), Flow::at(-2)].map(|flow| Flow { len: 16_384, ..flow });
        let mut link = Link::new(Strategy::stratos(), &slices);
        link.bytes(steps);
        link.join(Flow { len: 64, ..Flow::at(1) });
        assert_eq!(link.sequence(1), [4], "after {steps} steps");
    }
}
