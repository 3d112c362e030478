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

/// Both ranks send enough for a latency, and until that many links have a bandwidth.
fn make_traffic(me: &Rank, flow: &Flow, peer: Peer, links: usize) {
    for sender in [0, 1].repeat(16) {
        if me.index == sender {
            flow.synchronous().send(peer, 0, &payload(0, 8)).unwrap();
        } else {
            expect_payload(flow, peer, 0, 8);
        }
    }
    me.meet();
    // A sample of bandwidth takes a set time, which is many messages on a fast link.
    let samples = || me.session.links(peer).unwrap().iter().filter(|link| link.bandwidth.samples > 0).count();
    while me.any_says(samples() < links) {
        me.exchange(flow, peer, 0, 8 * MIB);
        me.meet();
    }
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
        make_traffic(me, &me.flow, peer, 1);

        let [small, large] = [MIB, 1024 * MIB].map(|bytes| me.session.forecast(peer, bytes).unwrap());
        assert!(small.measured && large.measured && small.time < large.time, "{small:?}, {large:?}");
        let links = me.session.links(peer)?;
        assert_is!(links[..], [ref link] if link.driver == me.driver());
        assert!(me.session.rails().contains(&links[0].rail), "{links:?}");
        assert_measured(&links[0]);
        Ok(())
    });
}

fn each_of_two_links_is_measured(job: Job) {
    on_two_wires(job).pair(|me, peer| {
        await_both_links(me, peer);
        for (wire, links) in WIRES.into_iter().zip(1..) {
            make_traffic(me, &me.session.flow(1, Qos::fifo().with_rail(wire))?, peer, links);
        }
        me.session.links(peer)?.iter().for_each(assert_measured);
        assert!(me.session.forecast(peer, BULK)?.measured);
        Ok(())
    });
}
