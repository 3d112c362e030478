//! Peers join and leave a session that is busy with others.

use std::collections::HashMap;
use std::process;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::Duration;

use stratos::{Any, Event, Qos};

use crate::support::*;

on_every_driver! {
    peers_come_and_go_while_a_stream_runs,
    ends_that_dial_each_other_at_once_join_once,
    a_wildcard_receive_outlives_its_peers,
    a_restarted_process_is_a_new_peer,
}

fn peers_come_and_go_while_a_stream_runs(job: Job) {
    const VISITS: usize = 20;
    job.run(4, |me| {
        let (events, visits) = (later_events(&me.session), me.session.flow(1, Qos::fifo())?);
        me.meet();
        match me.index {
            0 => thread::scope(|scope| {
                static OVER: AtomicBool = AtomicBool::new(false);
                scope.spawn(|| {
                    let sizes = (1..).zip(SIZES.into_iter().cycle()).take_while(|_| !OVER.load(Relaxed));
                    sizes.chain([(0, 0)]).for_each(|(tag, len)| send_payload(&me.flow, me.peer(1), tag, len));
                });
                // Each visitor is told whether to leave or to be killed.
                let (mut present, mut departed) = (HashMap::new(), 0);
                while departed < 2 * VISITS {
                    match events.wait().unwrap() {
                        Event::Joined { peer, .. } => {
                            let dies = (present.len() + departed) % 2 == 1;
                            assert_eq!(present.insert(peer, dies), None);
                            expect_payload(&visits, peer, 0, MIB);
                            visits.send(peer, dies.into(), &0_u8).unwrap();
                        }
                        event => {
                            assert_eq!(present.remove(&event.peer()), Some(matches!(event, Event::Failed { .. })));
                            departed += 1;
                        }
                    }
                }
                OVER.store(true, Relaxed);
            }),
            1 => {
                let sizes = (1..).zip(SIZES.into_iter().cycle());
                let until_the_last = sizes.take_while(|_| me.flow.probe(me.peer(0), Any).unwrap().tag() != 0);
                until_the_last.for_each(|(tag, len)| expect_payload(&me.flow, me.peer(0), tag, len));
            }
            _ => (0..VISITS).for_each(|_| forked(|| visit(me)).expect_success()),
        }
        assert_no_event(&events);
        Ok(())
    });
}

fn visit(me: &Rank) -> Outcome {
    let session = me.builder().build()?;
    let (flow, host) = (session.flow(1, Qos::fifo())?, session.connect(&me.addresses[0])?);
    send_payload(&flow, host, 0, MIB);
    match flow.recv(host, Any, &mut 0_u8)?.tag() {
        0 => session.close()?,
        // The process ends with its session open.
        _ => std::mem::forget(session),
    }
    Ok(())
}

fn ends_that_dial_each_other_at_once_join_once(job: Job) {
    job.unlinked().run(2, |me| {
        // Rank 1 keeps its session. New ids at rank 0 decide whose dial is kept.
        let mut random = fastrand::Rng::with_seed(me.index as u64);
        for round in 0..60 {
            let session = if me.leads() { me.builder().build()? } else { me.session.clone() };
            let (events, flow) = (session.events(), session.flow(0, Qos::fifo())?);
            let address = me.addresses_of(&session).swap_remove(1 - me.index);
            // The dials meet at every stage of each other's handshakes.
            session.connect_timeout(&address, Duration::ZERO)?;
            for _ in 0..round % 6 {
                me.meet_idle();
                (0..random.u8(..3)).for_each(|_| _ = session.progress());
            }
            let peer = session.connect(&address)?;
            assert_eq!(expect_joined(&events), peer);
            me.exchange(&flow, peer, round, 100 * KIB);
            assert_no_event(&events);
            me.meet_serving(&session);
            if me.leads() { session.close()? } else { expect_left(&events, peer) }
        }
        Ok(())
    });
}

fn a_wildcard_receive_outlives_its_peers(job: Job) {
    job.unlinked().run(4, |me| {
        if me.leads() {
            // For a while it has no peer at all. The one that it is matched with joins last.
            let (events, mut wildcard) = (me.session.events(), me.flow.irecv(Any, 0, blank(MIB))?);
            let peer = thread::scope(|scope| {
                let blocked = scope.spawn(|| me.flow.recv_vec(Any, 1).unwrap().1);
                me.meet();
                expect_left(&events, expect_joined(&events));
                me.meet();
                expect_failed(&events, expect_joined(&events));
                assert_eq!(me.session.peers(), []);
                assert!(!wildcard.test() && !blocked.is_finished());
                me.meet();
                assert_payload(&blocked.join().unwrap(), 1, MIB);
                expect_joined(&events)
            });
            let (status, buffer) = wildcard.wait()?;
            assert_eq!(status.peer(), peer);
            assert_payload(&buffer, 0, MIB);
            return Ok(());
        }
        (0..me.index).for_each(|_| me.meet_idle());
        let peer = me.session.connect(&me.addresses[0])?;
        match me.index {
            1 => me.exit(),
            2 => me.die(),
            _ => (0..2).for_each(|tag| send_payload(&me.flow, peer, tag, MIB)),
        }
        Ok(())
    });
}

fn a_restarted_process_is_a_new_peer(job: Job) {
    job.unlinked().run(1, |me| {
        let (events, mut earlier) = (me.session.events(), Vec::new());
        for life in 0..3 {
            let child = forked(|| {
                let session = me.builder().build()?;
                let (flow, host) = (session.flow(0, Qos::fifo())?, session.connect(&me.addresses[0])?);
                // The first to reach it is its own, and its flow starts afresh.
                expect_payload(&flow, host, life, 8);
                send_payload(&flow, host, life, 8);
                expect_payload(&flow, host, life, 0);
                signal(process::id(), libc::SIGKILL);
                unreachable!("SIGKILL cannot be caught")
            });
            let peer = expect_joined(&events);
            for &old in &earlier {
                assert_ne!(old, peer);
                assert_failed(me.flow.send(old, 99, &0_u8), old);
                assert_eq!(me.session.driver(old), None);
            }
            send_payload(&me.flow, peer, life, 8);
            me.flow.probe(peer, life)?;
            earlier.iter().for_each(|&old| assert_failed(me.flow.recv(old, Any, &mut 0_u64), old));
            expect_payload(&me.flow, peer, life, 8);
            send_payload(&me.flow, peer, life, 0);
            expect_failed(&events, peer);
            child.expect_killed();
            earlier.push(peer);
        }
        Ok(())
    });
}
