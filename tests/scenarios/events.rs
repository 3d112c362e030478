//! Events: each peer has one that it joined and one that it went, in that order, and every subscription gets them all.

use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use stratos::{Any, CompletionQueue, Error, Event, Priority, Qos, wait_any};

use crate::support::*;

on_every_driver! {
    joins_and_departures_are_told_once_and_in_order,
    a_sender_that_exits_a_second_before_its_receiver_looks_has_left,
    all_that_a_killed_peer_sent_has_arrived_before_its_event,
    a_peer_that_cannot_be_reached_fails_without_joining,
    an_event_can_be_waited_for_beside_receives,
    closing_ends_the_wait_for_an_event,
}

with_thread! {
    an_event_reaches_a_callback_with_no_call,
}

fn joins_and_departures_are_told_once_and_in_order(job: Job) {
    job.unlinked().run(4, |me| {
        let subscriptions = [me.session.events(), me.session.events()];
        // Rank 2 is dialled and the others dial. Then rank 1 leaves, rank 2 is killed, and rank 3 exits without
        // closing.
        let mut peers = Vec::new();
        for rank in 1..4 {
            me.meet();
            match (me.index, rank) {
                (0, 2) => drop(me.session.connect(&me.addresses[2])?),
                (1, 1) | (3, 3) => drop(me.session.connect(&me.addresses[0])?),
                _ => {}
            }
            peers.extend(me.leads().then(|| expect_joined(&subscriptions[0])));
        }
        me.meet();
        if !me.leads() {
            assert_eq!(me.session.peers(), [expect_joined(&subscriptions[0])]);
            me.flow.recv(Any, 0, &mut 0_u8)?;
            match me.index {
                1 => me.exit(),
                2 => me.die(),
                _ => me.quit(),
            }
        }
        let (halfway, mut causes) = (later_events(&me.session), Vec::new());
        for (rank, &peer) in (1..).zip(&peers) {
            assert_eq!(me.session.connect(&me.addresses[rank])?, peer);
            me.flow.send(peer, 0, &0_u8)?;
            match me.flow.probe(peer, Any) {
                Err(Error::PeerFailed { cause, .. }) if rank > 1 => causes.push(cause),
                other => assert_left(other, peers[0]),
            }
        }
        peers.iter().for_each(|&peer| assert_eq!(expect_joined(&subscriptions[1]), peer));
        for events in subscriptions.iter().chain([&halfway]) {
            expect_left(events, peers[0]);
            assert_eq!(causes, [1, 2].map(|index| expect_failed(events, peers[index])));
        }
        // Naming them again tells nothing new.
        assert!(peers.iter().all(|&peer| me.flow.send(peer, 0, &0_u8).is_err()));
        assert_is!(halfway.wait_timeout(Duration::from_millis(50)), Ok(None));
        subscriptions.iter().chain([&me.session.events()]).for_each(assert_no_event);
        Ok(())
    });
}

fn a_sender_that_exits_a_second_before_its_receiver_looks_has_left(job: Job) {
    job.run(3, |me| {
        let events = later_events(&me.session);
        let flows = [me.flow.clone(), me.session.flow(1, Qos::priority(Priority::HIGH))?];
        // Rank 1's messages are small, so it can be gone at once. Rank 2's close has to wait for the receives.
        let sizes = |rank| (0..).zip(if rank == 1 { vec![KIB; 10] } else { SIZES.into() });
        me.meet();
        if !me.leads() {
            for flow in &flows {
                sizes(me.index).try_for_each(|(tag, len)| flow.isend(me.peer(0), tag, payload(tag, len)).map(drop))?;
            }
            me.exit();
        }
        thread::sleep(Duration::from_secs(1));
        expect_left(&events, me.peer(1));
        for (rank, peer) in [1, 2].map(|rank| (rank, me.peer(rank))) {
            flows.iter().for_each(|flow| sizes(rank).for_each(|(tag, len)| expect_payload(flow, peer, tag, len)));
            assert_left(me.flow.probe(peer, Any), peer);
        }
        expect_left(&events, me.peer(2));
        assert_no_event(&events);
        Ok(())
    });
}

fn all_that_a_killed_peer_sent_has_arrived_before_its_event(job: Job) {
    const COUNT: u64 = 100;
    job.pair(|me, peer| {
        let flows = [me.flow.clone(), me.session.flow(1, Qos::latency())?];
        let events = later_events(&me.session);
        me.meet();
        if me.leads() {
            flows.iter().for_each(|flow| (0..COUNT).for_each(|tag| send_payload(flow, peer, tag, 64)));
            // A socket that closes with bytes unread is reset, which loses what its kernel has yet to send.
            eventually(|| unacknowledged() == 0);
            me.meet();
            me.die();
        }
        me.meet_idle();
        me.meet_idle();
        expect_failed(&events, peer);
        for flow in &flows {
            // Nothing is waited for: it is all there.
            for tag in 0..COUNT {
                assert_eq!(flow.try_probe(Any, Any)?.map(|status| status.tag()), Some(tag));
                expect_payload(flow, peer, tag, 64);
            }
            assert_failed(flow.try_probe(peer, Any), peer);
        }
        assert_no_event(&events);
        Ok(())
    });
}

fn a_peer_that_cannot_be_reached_fails_without_joining(job: Job) {
    job.unlinked().run(2, |me| {
        let outsider = me.builder().key(stratos::Key::random()?).build()?;
        let (events, address) = (me.session.events(), me.addresses_of(&outsider).swap_remove(1));
        if me.leads() {
            // It has another key, and then it has gone.
            for _ in 0..2 {
                let Err(Error::PeerFailed { peer, cause, .. }) = me.session.connect(&address) else { panic!() };
                assert_eq!(expect_failed(&events, peer), cause);
                assert_no_event(&events);
                me.meet_idle();
                me.meet_idle();
            }
        } else {
            me.meet_serving(&outsider);
            me.die();
        }
        Ok(())
    });
}

fn an_event_can_be_waited_for_beside_receives(job: Job) {
    job.unlinked().run(2, |me| {
        let events = me.session.events();
        let mut requests = vec![me.flow.irecv(Any, 0, blank(8))?, events.ready()];
        assert!(!requests[1].test());
        me.meet_idle();
        if !me.leads() {
            let peer = me.session.connect(&me.addresses[0])?;
            me.meet();
            send_payload(&me.flow, peer, 0, 8);
            me.meet();
            me.die();
        }
        assert_eq!(wait_any(&mut requests), Some(1));
        // It takes no event, so the next is over at once.
        assert!(events.ready::<()>().test());
        let peer = expect_joined(&events);

        let mut queue = CompletionQueue::new(&me.session);
        queue.push("event", events.ready())?;
        queue.push("message", requests.swap_remove(0))?;
        for expected in ["message", "event"] {
            me.meet();
            assert_is!(queue.wait(), Some((token, Ok(_))) if token == expected);
        }
        futures_lite::future::block_on(events.ready::<()>())?;
        expect_failed(&events, peer);
        Ok(())
    });
}

fn closing_ends_the_wait_for_an_event(job: Job) {
    job.pair(|me, peer| {
        let (unread, blocked) = (me.session.events(), later_events(&me.session));
        me.meet();
        if me.leads() {
            thread::scope(|scope| {
                scope.spawn(|| assert_is!(blocked.wait(), Err(Error::Closed)));
                thread::sleep(Duration::from_millis(30));
                me.session.close().unwrap();
            });
            assert_is!(unread.wait(), Ok(Event::Joined { peer: joined, .. }) if joined == peer);
            assert_is!(unread.test(), Err(Error::Closed));
        }
        Ok(())
    });
}

fn an_event_reaches_a_callback_with_no_call(job: Job) {
    job.unlinked().run(2, |me| {
        let (events, (report, reports)) = (me.session.events(), mpsc::channel());
        for joins in [true, false] {
            if me.leads() {
                let report = report.clone();
                events.ready::<()>().then(move |completion| report.send(completion.is_ok()).unwrap());
                me.meet_idle();
                assert!(reports.recv()?);
                assert_is!(events.test(), Ok(Some(ref event)) if matches!(event, Event::Joined { .. }) == joins);
            } else {
                me.meet_idle();
                if joins { me.session.connect(&me.addresses[0]).map(drop)? } else { me.exit() }
            }
        }
        Ok(())
    });
}
