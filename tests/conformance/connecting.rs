//! Opening links.

use std::time::Duration;

use stratos::{Any, Error, Key, Qos, Session};

use crate::harness::*;

on_every_driver! {
    the_end_that_is_dialled_needs_no_call_to_accept,
    ends_that_dial_each_other_at_once_get_one_link,
    a_session_with_another_key_is_refused,
    the_driver_is_found_among_all_that_the_peer_has,
}

without_thread! {
    a_dial_goes_on_after_its_time_limit,
    a_session_that_closes_before_it_answers_fails_the_dial,
}

/// Most cases name their driver. This one must not.
mod a_peer_on_the_same_host_gets_shm_unasked {
    use super::a_peer_on_the_same_host_gets_shm_unasked;
    test_of!(a_peer_on_the_same_host_gets_shm_unasked, shm, Transport::new("shm"));
}

fn a_peer_on_the_same_host_gets_shm_unasked(job: Job) {
    job.unlinked().run(2, |me| dial_a_session_with_every_driver(me, &with_every_driver(me)?));
}

fn the_driver_is_found_among_all_that_the_peer_has(job: Job) {
    job.unlinked().run(2, |me| dial_a_session_with_every_driver(me, &me.session));
}

fn with_every_driver(me: &Rank) -> Outcome<Session> {
    Ok(Session::builder().listen(LOOPBACK).key(me.session.key().clone()).build()?)
}

/// Rank 0 dials from `dialler`, and both ends must get the job's driver.
fn dial_a_session_with_every_driver(me: &Rank, dialler: &Session) -> Outcome {
    let session = if me.leads() { dialler.clone() } else { with_every_driver(me)? };
    let addresses = me.addresses_of(&session);
    if me.leads() {
        session.connect(&addresses[1])?;
    }
    me.meet_serving(&session);
    assert_eq!(Vec::from_iter(session.peers().into_iter().map(|peer| session.driver(peer))), [Some(me.driver())]);
    me.meet_idle();
    Ok(())
}

fn the_end_that_is_dialled_needs_no_call_to_accept(job: Job) {
    job.unlinked().run(2, |me| {
        assert_eq!(me.session.peers(), []);
        me.meet_idle();
        let peer = if me.leads() {
            let peer = me.session.connect(&me.addresses[1])?;
            send_payload(&me.flow, peer, 0, LARGE);
            expect_payload(&me.flow, peer, 1, 8);
            peer
        } else {
            let (status, bytes) = me.flow.recv_vec(Any, Any)?;
            assert_payload(&bytes, 0, LARGE);
            send_payload(&me.flow, status.peer(), 1, 8);
            status.peer()
        };
        assert_eq!((me.session.peers(), peer.rank()), (vec![peer], None));
        assert_eq!(me.session.connect(&me.addresses[1 - me.index])?, peer);
        Ok(())
    });
}

fn ends_that_dial_each_other_at_once_get_one_link(job: Job) {
    const RANKS: usize = 3;
    job.unlinked().run(RANKS, |me| {
        // New sessions have new ids, which decide whose dial is kept.
        for round in 0..20 {
            let session = me.builder().build()?;
            let (flow, mut others) = (session.flow(0, Qos::fifo())?, me.addresses_of(&session));
            others.remove(me.index);
            if round % 2 == 0 {
                // Every dial has been started before most are answered.
                others.iter().try_for_each(|address| session.connect_timeout(address, Duration::ZERO).map(drop))?;
                me.meet_idle();
            }
            let mut peers: Vec<_> = others.iter().map(|address| session.connect(address).unwrap()).collect();
            peers.iter().for_each(|&peer| send_payload(&flow, peer, round, KIB));
            peers.iter().for_each(|&peer| expect_payload(&flow, peer, round, KIB));
            peers.sort_unstable();
            assert_eq!(session.peers(), peers);
            me.meet_serving(&session);
            session.close()?;
        }
        Ok(())
    });
}

fn a_dial_goes_on_after_its_time_limit(job: Job) {
    job.unlinked().run(2, |me| {
        if me.leads() {
            assert_eq!(me.session.connect_timeout(&me.addresses[1], Duration::from_millis(20))?, None);
            me.meet_idle();
            let peer = me.flow.probe(Any, 0)?.peer();
            assert_eq!(me.session.connect_timeout(&me.addresses[1], Duration::ZERO)?, Some(peer));
        } else {
            me.meet_idle();
            while me.session.peers().is_empty() {
                assert!(!me.flow.irecv(Any, Any, blank(0))?.wait_timeout(Duration::from_millis(1)));
            }
            send_payload(&me.flow, me.session.peers()[0], 0, 0);
        }
        Ok(())
    });
}

fn a_session_with_another_key_is_refused(job: Job) {
    job.pair(|me, peer| {
        if me.leads() {
            let outsider = me.builder().key(Key::random()?).build()?;
            let refusal = outsider.connect(&me.addresses[1]);
            assert_is!(refusal, Err(Error::PeerFailed { cause, .. }) if cause.contains("another key"));
            send_payload(&me.flow, peer, 0, 8);
        } else {
            assert_eq!(me.flow.probe(Any, Any)?.peer(), peer);
            assert_eq!(me.session.peers(), [peer]);
        }
        Ok(())
    });
}

fn a_session_that_closes_before_it_answers_fails_the_dial(job: Job) {
    job.unlinked().run(2, |me| {
        if me.leads() {
            me.meet_idle();
            me.exit();
        }
        assert_eq!(me.session.connect_timeout(&me.addresses[0], Duration::from_millis(10))?, None);
        me.meet_idle();
        // Were this end to make progress sooner, the link might still open.
        me.meet_idle();
        let failure = me.session.connect(&me.addresses[0]);
        assert_is!(failure, Err(Error::PeerFailed { cause, .. }) if cause.contains(me.driver()));
        Ok(())
    });
}
