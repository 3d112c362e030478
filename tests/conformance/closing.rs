//! A clean close: what has been sent is delivered, the peers see that the session has left, and nothing leaks.

use std::fs;
use std::time::Duration;

use stratos::{Any, Error, Priority, Qos};

use crate::harness::*;

on_every_driver! {
    a_late_receiver_gets_the_messages_of_a_sender_that_has_exited,
    closing_delivers_the_sends_that_were_started,
    closing_delivers_to_a_peer_that_is_still_sending,
    dropping_the_last_handle_closes_cleanly,
    requests_that_name_a_peer_fail_when_it_leaves,
    a_closed_session_fails_every_call,
    both_ends_can_close_with_messages_unreceived,
    closing_gives_up_at_its_time_limit,
    closing_leaves_no_descriptor_or_mapping,
}

fn a_late_receiver_gets_the_messages_of_a_sender_that_has_exited(job: Job) {
    job.pair(|me, peer| {
        // One flow on each lane.
        let flows = [me.flow.clone(), me.session.flow(1, Qos::priority(Priority::HIGH))?];
        let messages = || flows.iter().flat_map(|flow| (0..10).map(move |tag| (flow, tag)));
        if me.leads() {
            messages().for_each(|(flow, tag)| send_payload(flow, peer, tag, KIB));
            me.exit();
        }
        me.meet_idle();
        messages().for_each(|(flow, tag)| expect_payload(flow, peer, tag, KIB));
        assert_is!(me.flow.recv(peer, Any, &mut 0_u8), Err(Error::PeerLeft { peer: left, .. }) if left == peer);
        assert_eq!(me.session.peers(), []);
        Ok(())
    });
}

fn closing_delivers_the_sends_that_were_started(job: Job) {
    job.pair(|me, peer| {
        let flows = [me.session.flow(1, Qos::priority(Priority::LOW))?, me.session.flow(2, Qos::latency())?];
        let sizes = || (0..).zip(SIZES.into_iter().chain([LARGE]).chain([KIB; 1000]));
        let messages = || flows.iter().flat_map(|flow| sizes().map(move |(tag, len)| (flow, tag, len)));
        if me.leads() {
            messages().try_for_each(|(flow, tag, len)| flow.isend(peer, tag, payload(tag, len)).map(drop))?;
            me.meet_idle();
            me.exit();
        }
        me.meet_idle();
        std::thread::sleep(Duration::from_millis(100));
        messages().for_each(|(flow, tag, len)| expect_payload(flow, peer, tag, len));
        assert_is!(me.flow.probe(peer, Any), Err(Error::PeerLeft { .. }));
        Ok(())
    });
}

fn closing_delivers_to_a_peer_that_is_still_sending(job: Job) {
    // Bytes that are unread at a close, or written after it, reset a socket. That must not cost what went the other
    // way.
    job.run(3, |me| {
        if me.leads() {
            (1..3).for_each(|to| (0..10).for_each(|tag| send_payload(&me.flow, me.peer(to), tag, 4 * KIB)));
            me.exit();
        }
        // Rank 1 sends during the close, and rank 2 starts once rank 0 has exited.
        let send_until_refused = || (0..1_000_000).find_map(|_| me.flow.send(me.peer(0), 0, &0_u8).err());
        let early = (me.index == 1).then(send_until_refused);
        me.meet_idle();
        assert_is!(early.unwrap_or_else(send_until_refused), Some(Error::PeerLeft { .. }));
        (0..10).for_each(|tag| expect_payload(&me.flow, me.peer(0), tag, 4 * KIB));
        Ok(())
    });
}

fn dropping_the_last_handle_closes_cleanly(job: Job) {
    job.unlinked().run(2, |me| {
        if me.leads() {
            let session = me.builder().build()?;
            let (peer, flow) = (session.connect(&me.addresses[1])?, session.flow(0, Qos::fifo())?);
            drop(session);
            drop(flow.isend(peer, 0, payload(0, MIB))?);
        } else {
            let peer = me.flow.probe(Any, Any)?.peer();
            expect_payload(&me.flow, peer, 0, MIB);
            assert_is!(me.flow.probe(peer, Any), Err(Error::PeerLeft { .. }));
        }
        Ok(())
    });
}

fn requests_that_name_a_peer_fail_when_it_leaves(job: Job) {
    job.pair(|me, peer| {
        if me.leads() {
            me.flow.probe(peer, 1)?;
            me.exit();
        }
        let mut from_any = me.flow.irecv(Any, Any, blank(8))?;
        let receive = me.flow.irecv(peer, 0, blank(8))?;
        let sends = [me.flow.synchronous().isend(peer, 0, blank(8))?, me.flow.isend(peer, 1, blank(MIB))?];
        for request in sends.into_iter().chain([receive]) {
            assert_is!(request.wait().unwrap_err().error, Error::PeerLeft { .. });
        }
        assert_is!(me.flow.send(peer, 0, &0_u8), Err(Error::PeerLeft { .. }));
        assert!(!from_any.test());
        Ok(())
    });
}

fn a_closed_session_fails_every_call(job: Job) {
    job.pair(|me, peer| {
        let posted = me.flow.irecv(Any, 0, blank(8))?;
        me.session.clone().close()?;
        assert_eq!(posted.wait().unwrap_err().error, Error::Closed);
        assert_eq!(me.flow.send(peer, 0, &0_u8), Err(Error::Closed));
        assert_eq!(me.flow.recv(Any, Any, &mut 0_u8), Err(Error::Closed));
        assert_eq!(me.flow.try_probe(peer, Any), Err(Error::Closed));
        assert_eq!(me.session.connect(&me.addresses[1 - me.index]), Err(Error::Closed));
        assert!(!me.session.progress());
        assert_eq!(me.session.close(), Ok(()));
        Ok(())
    });
}

fn both_ends_can_close_with_messages_unreceived(job: Job) {
    job.pair(|me, peer| {
        let sends = SIZES.repeat(3).into_iter().chain([KIB; 1000]).map(|len| me.flow.isend(peer, 0, blank(len)));
        let sends = sends.collect::<Result<Vec<_>, _>>()?;
        me.meet_idle();
        assert_eq!(me.session.close(), Ok(()));
        assert!(sends.into_iter().all(|mut send| send.test()));
        Ok(())
    });
}

fn closing_gives_up_at_its_time_limit(job: Job) {
    job.unlinked().run(2, |me| {
        if me.leads() {
            let session = me.builder().close_timeout(Duration::from_millis(50)).build()?;
            let send = session.flow(0, Qos::fifo())?.isend(session.connect(&me.addresses[1])?, 0, blank(MIB))?;
            me.meet_serving(&session);
            assert_eq!(session.close(), Err(Error::CloseTimedOut));
            assert_eq!(send.wait().unwrap_err().error, Error::Closed);
        } else {
            let peer = me.flow.probe(Any, 0)?.peer();
            me.meet();
            assert_is!(me.flow.probe(peer, 1), Err(Error::PeerFailed { .. }));
            assert_is!(me.flow.recv_vec::<u8>(peer, 0), Err(Error::PeerFailed { .. }));
        }
        Ok(())
    });
}

/// The number of this process's descriptors, and of its shared mappings.
fn resources() -> (usize, usize) {
    let maps = fs::read_to_string("/proc/self/maps").unwrap();
    let shared = maps.lines().filter(|line| line.split(' ').nth(1).is_some_and(|mode| mode.ends_with('s')));
    (fs::read_dir("/proc/self/fd").unwrap().count(), shared.count())
}

fn closing_leaves_no_descriptor_or_mapping(job: Job) {
    job.unlinked().run(2, |me| {
        let before = resources();
        me.meet_idle();
        for _ in 0..5 {
            if me.leads() {
                let session = me.builder().build()?;
                send_payload(&session.flow(0, Qos::latency())?, session.connect(&me.addresses[1])?, 0, MIB);
                assert!(resources().0 > before.0);
                session.close()?;
            } else {
                // This end stays open, and must let go of each link whose peer has left.
                let peer = me.flow.recv_vec::<u8>(Any, 0)?.0.peer();
                assert_is!(me.flow.probe(peer, Any), Err(Error::PeerLeft { .. }));
            }
            // A provider's own connections end when it next looks at them.
            if me.provider().is_some() && !me.leads() {
                eventually(|| !me.session.progress() && resources() == before);
            }
            assert_eq!(resources(), before);
            me.meet_idle();
        }
        Ok(())
    });
}
