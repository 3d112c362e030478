//! What a session says of its links, before and after traffic.

use std::time::Duration;

use stratos::{Flow, Link, Peer, Qos};

use crate::support::*;
use crate::wires::*;

on_every_driver! {
    a_forecast_is_a_guess_until_traffic_has_measured_the_link,
}

on_networks! {
    each_of_two_links_is_measured: [thread_on],
}

/// Both ranks send enough for a latency and a bandwidth.
fn make_traffic(me: &Rank, flow: &Flow, peer: Peer) {
    for sender in [0, 1].repeat(16) {
        if me.index == sender {
            flow.synchronous().send(peer, 0, &payload(0, 8)).unwrap();
        } else {
            expect_payload(flow, peer, 0, 8);
        }
    }
    (0..4).for_each(|tag| me.exchange(flow, peer, tag, 2 * MIB));
    // The last figures may come with the peer's next word.
    me.chat(peer, 2);
}

fn assert_measured(link: &Link) {
    for estimate in [&link.latency, &link.bandwidth] {
        assert!(estimate.samples > 0 && !estimate.predictor.is_empty(), "{link:?}");
        assert!(estimate.value.is_normal() && estimate.value > 0.0, "{link:?}");
        assert!(estimate.error.is_finite() && estimate.error >= 0.0, "{link:?}");
    }
}

fn a_forecast_is_a_guess_until_traffic_has_measured_the_link(job: Job) {
    job.pair(|me, peer| {
        let guess = me.session.forecast(peer, MIB)?;
        assert!(!guess.measured && guess.time > Duration::ZERO, "{guess:?}");
        make_traffic(me, &me.flow, peer);

        let [small, large] = [MIB, 1024 * MIB].map(|bytes| me.session.forecast(peer, bytes).unwrap());
        assert!(small.measured && large.measured && small.time < large.time, "{small:?}, {large:?}");
        let links = me.session.links(peer)?;
        assert_is!(links[..], [ref link] if link.driver == me.driver() && link.bytes_sent >= 8 * MIB as u64);
        assert!(me.session.rails().contains(&links[0].rail), "{links:?}");
        assert_measured(&links[0]);
        Ok(())
    });
}

fn each_of_two_links_is_measured(job: Job) {
    on_two_wires(job).pair(|me, peer| {
        await_both_links(me, peer);
        for wire in WIRES {
            make_traffic(me, &me.session.flow(1, Qos::fifo().with_rail(wire))?, peer);
        }
        me.session.links(peer)?.iter().for_each(assert_measured);
        assert!(me.session.forecast(peer, BULK)?.measured);
        Ok(())
    });
}
