//! The end of a peer that has two links.

use std::time::Duration;

use stratos::{Any, Bytes, Error, Flow, Peer, Priority, Qos};

use crate::support::*;
use crate::wires::*;

on_networks! {
    cutting_the_first_link_fails_the_peer_once: [thread_on],
    cutting_the_second_link_fails_the_peer_once: [thread_on, thread_off],
    resetting_the_first_link_fails_the_peer_once: [thread_on, thread_off],
    resetting_the_second_link_fails_the_peer_once: [thread_on],
    a_close_while_the_second_link_opens_loses_nothing: [thread_on, thread_off],
}

#[derive(Clone, Copy, PartialEq)]
enum Damage {
    Cut,
    Reset,
}

const TIMEOUT: Duration = Duration::from_secs(3);

/// Each flow sends this many, which take seconds. The link breaks once [`BEFORE`] of each have arrived.
const MESSAGES: u64 = 600;
const BEFORE: u64 = 12;

fn len_of(number: u64) -> usize {
    SIZES[number as usize % SIZES.len()]
}

/// Receives a flow's messages from `first` until one fails, and gives whether one did. None may follow a gap.
fn expect_prefix(flow: &Flow, peer: Peer, first: u64) -> bool {
    for number in first..MESSAGES {
        match flow.recv_vec(peer, Any) {
            Ok((status, bytes)) => {
                assert_eq!(status.tag(), number);
                assert_payload(&bytes, number, len_of(number));
            }
            failure => {
                assert_failed(failure, peer);
                assert_failed(flow.recv_vec::<u8>(peer, Any), peer);
                return true;
            }
        }
    }
    false
}

/// Rank 1 calls `damage` on the wire of one link, in the middle of a flood from rank 0.
fn break_link(job: Job, link: usize, damage: Damage) {
    on_two_wires(job).with(|builder| builder.peer_timeout(TIMEOUT)).pair(|me, peer| {
        let (wire, events) = (await_both_links(me, peer)[link], later_events(&me.session));
        // The pinned flow cannot get round the damage.
        let flows = [Qos::fifo(), Qos::priority(Priority::HIGH), Qos::fifo().with_rail(WIRES[wire])];
        let flows = Vec::from_iter(flows.into_iter().zip(1..).map(|(qos, label)| me.session.flow(label, qos).unwrap()));
        let has_failed = if me.leads() {
            let mut sends = Vec::new();
            for number in 0..MESSAGES {
                let bytes = Bytes::from(payload(number, len_of(number)));
                sends.extend(flows.iter().map(|flow| flow.isend(peer, number, bytes.clone()).unwrap()));
            }
            me.meet();
            let failures = Vec::from_iter(sends.into_iter().filter_map(|send| send.wait().err()));
            failures.iter().for_each(|failed| assert_is!(&failed.error, Error::PeerFailed { .. }));
            !failures.is_empty()
        } else {
            me.meet();
            for number in 0..BEFORE {
                flows.iter().for_each(|flow| expect_payload(flow, peer, number, len_of(number)));
            }
            match damage {
                Damage::Cut => drop(shell(&format!("ip link set {} down", WIRES[wire]))),
                Damage::Reset => reset_connections(me, wire),
            }
            flows.iter().rev().filter(|flow| expect_prefix(flow, peer, BEFORE)).count() > 0
        };
        if !has_failed {
            // A provider may connect again, and `ofi` repeats the datagrams that it lost.
            assert!(damage == Damage::Reset && me.provider().is_some(), "all went through, on a broken link");
            me.meet();
            return Ok(());
        }
        expect_failed(&events, peer);
        me.meet();
        assert_is!(events.wait_timeout(Duration::from_millis(200)), Ok(None));
        assert_eq!(me.session.peers(), []);
        assert_failed(me.flow.send(peer, 0, &0_u8), peer);
        Ok(())
    });
}

fn cutting_the_first_link_fails_the_peer_once(job: Job) {
    break_link(job, 0, Damage::Cut);
}

fn cutting_the_second_link_fails_the_peer_once(job: Job) {
    break_link(job, 1, Damage::Cut);
}

fn resetting_the_first_link_fails_the_peer_once(job: Job) {
    break_link(job, 0, Damage::Reset);
}

fn resetting_the_second_link_fails_the_peer_once(job: Job) {
    break_link(job, 1, Damage::Reset);
}

fn a_close_while_the_second_link_opens_loses_nothing(job: Job) {
    on_two_wires(job).unlinked().run(2, |me| {
        // Both ranks throw the same dice. Rank 0 sends and closes, whichever has dialled.
        let mut dice = fastrand::Rng::with_seed(6);
        for round in 0..120 {
            let session = me.builder().build()?;
            let (events, address) = (session.events(), me.addresses_of(&session).swap_remove(1 - me.index));
            let flows = [session.flow(0, Qos::fifo().with_rail(WIRES[1]))?, session.flow(1, Qos::latency())?];
            let pauses = [(); 2].map(|()| Duration::from_micros(dice.u64(0..400) * dice.u64(0..3)));
            let lens = Vec::from_iter((0..dice.usize(1..8)).map(|_| dice.choice(&SIZES[..5]).copied().unwrap()));
            let messages = || lens.iter().zip(flows.iter().cycle()).zip(round << 8..);
            if [0..1, 1..2, 0..2][round as usize % 3].contains(&me.index) {
                session.connect(&address)?;
            }
            let peer = expect_joined(&events);
            if me.leads() {
                assert_is!(events.wait_timeout(pauses[0]), Ok(None));
                messages().for_each(|((&len, flow), tag)| drop(flow.isend(peer, tag, payload(tag, len)).unwrap()));
                compute(pauses[1]);
            } else {
                messages().for_each(|((&len, flow), tag)| expect_payload(flow, peer, tag, len));
                expect_left(&events, peer);
                assert_no_event(&events);
            }
            session.close()?;
        }
        Ok(())
    });
}
