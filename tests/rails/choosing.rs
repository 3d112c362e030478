//! When there is only one link: by a setting, or because the second cannot be opened.

use std::time::Duration;

use stratos::{Peer, Qos, Session};

use crate::support::*;
use crate::wires::*;

on_networks! {
    one_rail_is_used_if_either_end_asks_for_that: [thread_on],
    the_listed_interface_is_the_only_one_used: [thread_on],
    a_second_wire_that_drops_everything_does_no_harm: [thread_on],
    a_second_wire_that_is_down_does_no_harm: [thread_on, thread_off],
}

/// Longer than a dial is given.
const GIVING_UP: Duration = Duration::from_secs(6);

/// More than the attempts to open a link amount to.
const ATTEMPTS: usize = 32 * KIB;

/// Rank 0 dials.
fn link(me: &Rank, session: &Session) -> Peer {
    let (events, addresses) = (session.events(), me.addresses_of(session));
    if me.leads() {
        session.connect(&addresses[1]).unwrap();
    }
    expect_joined(&events)
}

/// Moves a message each way on a flow, for long enough that a second link would have opened. Gives the wire it took.
fn only_wire(me: &Rank, session: &Session, peer: Peer, qos: Qos) -> usize {
    let flow = session.flow(0, qos).unwrap();
    let sent = bytes_sent_by(me, || {
        me.exchange(&flow, peer, 0, BULK / 4);
        me.meet_serving(session);
    });
    let wire = usize::from(sent[1] > sent[0]);
    assert!(sent[wire] > BULK / 4 && sent[1 - wire] < ATTEMPTS, "{sent:?}");
    assert_eq!(rails_to(session, peer), [WIRES[wire]]);
    me.meet_serving(session);
    wire
}

fn one_rail_is_used_if_either_end_asks_for_that(job: Job) {
    on_two_wires(job).unlinked().run(2, |me| {
        for askers in [0..2, 0..1, 1..2] {
            set_variable("STRATOS_MAX_RAILS", if askers.contains(&me.index) { "1" } else { "2" });
            let session = me.builder().build()?;
            only_wire(me, &session, link(me, &session), Qos::fifo());
            session.close()?;
        }
        Ok(())
    });
}

fn the_listed_interface_is_the_only_one_used(job: Job) {
    on_two_wires(job).unlinked().run(2, |me| {
        for (wire, name) in WIRES.into_iter().enumerate() {
            set_variable("STRATOS_INTERFACES", format!("absent0,{name}"));
            let session = me.builder().build()?;
            assert_eq!(only_wire(me, &session, link(me, &session), Qos::fifo()), wire);
            session.close()?;
        }
        Ok(())
    });
}

/// The second host has told of both its addresses when `script` runs there.
fn bear_with(job: Job, script: &str) {
    on_two_wires(job).unlinked().run(2, |me| {
        me.meet_idle();
        if !me.leads() {
            shell(script);
        }
        let peer = link(me, &me.session);
        let events = later_events(&me.session);
        assert_eq!(only_wire(me, &me.session, peer, Qos::fifo()), 0);
        assert_is!(events.wait_timeout(GIVING_UP), Ok(None));
        // A pin has no effect on a peer that has no link there.
        assert_eq!(only_wire(me, &me.session, peer, Qos::fifo().with_rail(WIRES[1])), 0);
        if me.leads() {
            me.exit();
        }
        expect_left(&events, peer);
        Ok(())
    });
}

fn a_second_wire_that_drops_everything_does_no_harm(job: Job) {
    bear_with(job, "tc qdisc replace dev wire2 root pfifo limit 0");
}

fn a_second_wire_that_is_down_does_no_harm(job: Job) {
    bear_with(job, "ip link set wire2 down");
}
