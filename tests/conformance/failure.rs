//! A peer that is killed: the requests that name it fail, and the others go on.

use std::time::Duration;

use stratos::{Any, Error, Peer, Priority, Qos};

use crate::harness::*;

on_every_driver! {
    a_killed_peer_fails_the_requests_that_name_it_and_no_others,
    a_receive_that_sleeps_hears_that_its_peer_was_killed,
    a_killed_sender_s_flows_end_with_no_gap,
    a_claimed_message_fails_if_its_sender_was_killed,
    sending_to_a_killed_peer_raises_no_signal,
}

without_thread! {
    a_peer_killed_before_it_answers_fails_the_dial,
    a_sender_killed_at_any_stage_fails_its_receive,
    a_receiver_killed_at_any_stage_fails_its_send,
    a_peer_that_stands_still_has_not_failed,
}

#[track_caller]
fn assert_failed<T>(result: Result<T, impl Into<Error>>, victim: Peer) {
    assert_is!(result.map(drop).map_err(Into::into), Err(Error::PeerFailed { peer, .. }) if peer == victim);
}

fn a_killed_peer_fails_the_requests_that_name_it_and_no_others(job: Job) {
    job.run(3, |me| {
        if me.index == 2 {
            me.meet();
            me.die();
        }
        let (survivor, victim) = (me.peer(1 - me.index), me.peer(2));
        let doomed = [
            me.flow.irecv(victim, 0, blank(8))?,
            me.flow.isend(victim, 0, blank(MIB))?,
            me.flow.synchronous().isend(victim, 0, blank(8))?,
        ];
        let claim = me.flow.iclaim(victim, Any)?;
        let spared = [me.flow.irecv(Any, 0, blank(MIB))?, me.flow.irecv(survivor, 1, blank(MIB))?];
        me.meet();

        doomed.into_iter().for_each(|request| assert_failed(request.wait(), victim));
        assert_failed(claim.wait(), victim);
        assert_failed(me.flow.send(victim, 0, &0_u8), victim);
        assert_failed(me.flow.recv(victim, Any, &mut 0_u8), victim);
        assert_failed(me.flow.probe(victim, Any), victim);
        assert!(!me.session.peers().contains(&victim));
        for (tag, receive) in (0..).zip(spared) {
            send_payload(&me.flow, survivor, tag, MIB);
            assert_payload(&receive.wait()?.1, tag, MIB);
        }
        Ok(())
    });
}

fn a_receive_that_sleeps_hears_that_its_peer_was_killed(job: Job) {
    job.pair(|me, peer| {
        if me.leads() {
            std::thread::sleep(Duration::from_millis(100));
            me.die();
        }
        assert_failed(me.flow.recv(peer, Any, &mut 0_u8), peer);
        Ok(())
    });
}

fn a_peer_killed_before_it_answers_fails_the_dial(job: Job) {
    job.unlinked().run(2, |me| {
        if me.leads() {
            me.meet_idle();
            me.die();
        }
        assert_eq!(me.session.connect_timeout(&me.addresses[0], Duration::from_millis(10))?, None);
        me.meet_idle();
        assert_is!(me.session.connect(&me.addresses[0]), Err(Error::PeerFailed { .. }));
        Ok(())
    });
}

/// Rank 0 has a large transfer with each of several victims, which die one step after another. One rank survives, and
/// its transfer must not starve for a window that the dead still hold.
fn kill_at_each_stage(job: Job, victims_send: bool) {
    const SURVIVOR: usize = 6;
    job.run(SURVIVOR + 1, |me| {
        // The ends that receive ask for slices that are short, so that no transfer is over within a few steps.
        let _urgent = me.session.flow(9, Qos::priority(Priority::HIGH))?;
        me.step_together(2);
        let start = |other| match me.leads() == victims_send {
            true => me.flow.irecv(me.peer(other), 0, blank(LARGE)).unwrap(),
            false => me.flow.isend(me.peer(other), 0, payload(0, LARGE)).unwrap(),
        };
        let mut requests = if me.leads() { (1..=SURVIVOR).map(start).collect() } else { vec![start(0)] };
        for victim in 1..SURVIVOR {
            me.step_together(usize::from(victim > 1));
            if me.index == victim {
                me.die();
            }
        }
        me.meet_idle();
        assert_payload(&requests.pop().unwrap().wait()?.1, 0, LARGE);
        (1..).zip(requests).for_each(|(victim, request)| assert_failed(request.wait(), me.peer(victim)));
        Ok(())
    });
}

fn a_sender_killed_at_any_stage_fails_its_receive(job: Job) {
    kill_at_each_stage(job, true);
}

fn a_receiver_killed_at_any_stage_fails_its_send(job: Job) {
    kill_at_each_stage(job, false);
}

fn a_killed_sender_s_flows_end_with_no_gap(job: Job) {
    const WHOLE: u64 = 5;
    let len = |tag| if tag == WHOLE { MIB } else { 100 };
    job.pair(|me, peer| {
        let flows = [me.flow.clone(), me.session.flow(1, Qos::latency())?];
        if me.leads() {
            // The small messages behind the large one arrive, but its payload never does.
            for flow in &flows {
                (0..2 * WHOLE).try_for_each(|tag| flow.isend(peer, tag, payload(tag, len(tag))).map(drop))?;
            }
            me.meet();
            me.die();
        }
        flows.iter().try_for_each(|flow| flow.probe(peer, 2 * WHOLE - 1).map(drop))?;
        me.meet();
        assert_failed(me.flow.probe(peer, 2 * WHOLE), peer);
        for flow in &flows {
            (0..WHOLE).for_each(|tag| expect_payload(flow, peer, tag, len(tag)));
            assert_failed(flow.probe(peer, Any), peer);
        }
        Ok(())
    });
}

fn a_claimed_message_fails_if_its_sender_was_killed(job: Job) {
    job.pair(|me, peer| {
        if me.leads() {
            let _sends = [8, MIB].map(|len| me.flow.isend(peer, 0, payload(0, len)));
            me.meet();
            me.die();
        }
        let (small, large) = (me.flow.claim(peer, 0)?, me.flow.claim(peer, 0)?);
        me.meet();
        me.meet_idle();
        assert_failed(large.recv(&mut blank(MIB)), peer);
        assert_payload(&small.irecv(blank(8))?.wait()?.1, 0, 8);
        Ok(())
    });
}

fn sending_to_a_killed_peer_raises_no_signal(job: Job) {
    job.pair(|me, peer| {
        if me.leads() {
            me.die();
        }
        // Rust programs ignore SIGPIPE, but those in C do not.
        // SAFETY: no handler is installed.
        unsafe { libc::signal(libc::SIGPIPE, libc::SIG_DFL) };
        me.meet_idle();
        assert_failed((0..100_000).try_for_each(|_| me.flow.send(peer, 0, &0_u8)), peer);
        Ok(())
    });
}

fn a_peer_that_stands_still_has_not_failed(job: Job) {
    job.pair(|me, peer| {
        let mut request = me.start(&me.flow, peer, 0, LARGE);
        me.step_together(3);
        if me.leads() {
            // Longer than a link with a broken part is given. On a link that can copy, the send may well complete.
            request.wait_timeout(Duration::from_millis(1200));
        }
        me.meet_idle();
        assert_payload(&request.wait()?.1, 0, LARGE);
        Ok(())
    });
}
