//! A host that goes without a word: its link is taken down, and no connection is closed.

use std::sync::mpsc;
use std::time::{Duration, Instant};
use std::{process, thread};

use stratos::{Any, Builder, Event, Events, Peer, Qos, Request};

use crate::support::*;

on_rows! {
    an_idle_host_that_vanishes_fails_in_time: [thread_on, thread_off] [tcp, ofi_tcp],
    a_host_that_vanishes_in_mid_transfer_fails_in_time: [thread_on, thread_off] [tcp, ofi_tcp],
    a_send_after_a_host_has_vanished_does_not_put_off_its_failure: [thread_on] [tcp, ofi_tcp],
    a_stopped_receiver_whose_host_vanishes_fails_in_time: [thread_on] [tcp, ofi_tcp],
    the_variable_sets_the_limit_and_no_call_is_needed_to_notice: [thread_on] [tcp, ofi_tcp],
    a_host_that_has_failed_and_comes_back_is_a_new_peer: [thread_on] [tcp, ofi_tcp],
    by_default_a_vanished_host_fails_within_thirty_seconds: [thread_on] [tcp, ofi_tcp],
    an_outage_of_under_two_thirds_of_the_time_limit_loses_nothing: [thread_on] [tcp, ofi_tcp],
    a_dialler_that_was_away_gets_what_a_host_sent_before_it_left_and_vanished: [thread_off] [tcp, ofi_tcp],
}

const TIMEOUT: Duration = Duration::from_secs(3);

/// For a rank to get a core on a busy machine.
const SLACK: Duration = Duration::from_secs(1);

/// The wire needs twenty seconds for this. Only the pages that are reached take memory.
fn endless() -> Vec<u8> {
    vec![0; 1024 * MIB]
}

fn impatient(builder: Builder) -> Builder {
    builder.peer_timeout(TIMEOUT)
}

/// Rank 1 takes its end down, which rank 0 sees only as silence. Gives the time by which each must have noticed.
fn cut(me: &Rank) -> Instant {
    me.meet_idle();
    if me.index == 1 {
        cut_wire();
    }
    me.meet_idle();
    Instant::now() + TIMEOUT + SLACK
}

fn expect_failure(deadline: Instant, events: &Events, peer: Peer, requests: Vec<Request<Vec<u8>>>) {
    for request in requests {
        assert_fails_within(deadline.saturating_duration_since(Instant::now()), request, peer);
    }
    expect_failed(events, peer);
    assert_no_event(events);
}

fn an_idle_host_that_vanishes_fails_in_time(job: Job) {
    on_two_hosts(job).with(impatient).run(3, |me| {
        // Rank 2 shares the second host, and its link to rank 1 does not use the wire.
        let (events, lost) = (later_events(&me.session), if me.leads() { vec![1, 2] } else { vec![0] });
        let receives = Vec::from_iter(lost.iter().map(|&rank| me.flow.irecv(me.peer(rank), 0, blank(8)).unwrap()));
        let (mut wildcard, deadline) = (me.flow.irecv(Any, 1, blank(8))?, cut(me));
        for (&rank, receive) in lost.iter().zip(receives) {
            assert_fails_within(deadline.saturating_duration_since(Instant::now()), receive, me.peer(rank));
            assert_is!(events.test(), Ok(Some(Event::Failed { .. })));
        }
        assert!(!wildcard.test());
        assert_no_event(&events);
        me.meet();
        if !me.leads() {
            send_payload(&me.flow, me.peer(3 - me.index), 1, 8);
            assert_payload(&wildcard.wait()?.1, 1, 8);
        }
        Ok(())
    });
}

fn a_host_that_vanishes_in_mid_transfer_fails_in_time(job: Job) {
    on_two_hosts(job).with(impatient).pair(|me, peer| {
        let events = later_events(&me.session);
        let mut requests = vec![me.flow.irecv(peer, 0, endless())?, me.flow.isend(peer, 0, endless())?];
        me.meet_idle();
        assert!(!requests[0].wait_timeout(Duration::from_millis(100)));
        expect_failure(cut(me), &events, peer, requests);
        Ok(())
    });
}

fn a_send_after_a_host_has_vanished_does_not_put_off_its_failure(job: Job) {
    on_two_hosts(job).with(impatient).pair(|me, peer| {
        let (events, urgent) = (later_events(&me.session), me.session.flow(1, Qos::latency())?);
        me.exchange(&urgent, peer, 0, 8);
        let (receive, deadline) = (me.flow.irecv(peer, 0, blank(8))?, cut(me));
        thread::sleep(TIMEOUT / 2);
        // The kernel times a connection afresh from the first byte that is not acknowledged. The link may be over
        // already.
        let _sends = [&me.flow, &urgent].map(|flow| flow.isend(peer, 0, blank(8)));
        expect_failure(deadline, &events, peer, vec![receive]);
        Ok(())
    });
}

fn a_stopped_receiver_whose_host_vanishes_fails_in_time(job: Job) {
    on_two_hosts(job).with(impatient).pair(|me, peer| {
        let pid = me.gather(process::id())[1];
        if !me.leads() {
            let _receive = me.flow.claim(peer, 0)?.irecv(endless())?;
            me.session.progress();
            stop_this_process();
            me.die();
        }
        // The window shuts, and the kernel's probes of it grow further and further apart.
        let mut send = me.flow.isend(peer, 0, endless())?;
        eventually(|| state_of(pid) == 'T');
        assert!(!send.wait_timeout(TIMEOUT + SLACK));
        shell(&format!("nsenter --target {pid} --net ip link set wire down"));
        assert_fails_within(TIMEOUT + SLACK, send, peer);
        signal(pid, libc::SIGCONT);
        Ok(())
    });
}

fn the_variable_sets_the_limit_and_no_call_is_needed_to_notice(job: Job) {
    on_two_hosts(job).unlinked().run(2, |me| {
        set_variable("STRATOS_PEER_TIMEOUT", TIMEOUT.as_secs().to_string());
        let session = me.builder().build()?;
        let peer = session.connect(&me.addresses_of(&session)[1 - me.index])?;
        let (events, (report, reports)) = (later_events(&session), mpsc::channel());
        events.ready::<()>().then(move |_| report.send(()).unwrap());
        reports.recv_timeout(cut(me) - Instant::now())?;
        assert_is!(events.test(), Ok(Some(Event::Failed { peer: failed, .. })) if failed == peer);
        Ok(())
    });
}

fn a_host_that_has_failed_and_comes_back_is_a_new_peer(job: Job) {
    on_two_hosts(job).with(impatient).pair(|me, peer| {
        let (events, receive) = (later_events(&me.session), me.flow.irecv(peer, 0, blank(8))?);
        expect_failure(cut(me), &events, peer, vec![receive]);
        me.meet_idle();
        mend_wire();
        me.meet_idle();
        if me.leads() {
            me.session.connect(&me.addresses[1])?;
        }
        let again = expect_joined(&events);
        me.exchange(&me.flow, again, 0, MIB);
        assert_failed(me.flow.send(peer, 0, &0_u8), peer);
        Ok(())
    });
}

fn by_default_a_vanished_host_fails_within_thirty_seconds(job: Job) {
    on_two_hosts(job).pair(|me, peer| {
        let (events, receive) = (later_events(&me.session), me.flow.irecv(peer, 0, blank(8))?);
        let deadline = cut(me) - TIMEOUT + Duration::from_secs(30);
        assert_is!(events.wait_timeout(Duration::from_secs(20) - SLACK), Ok(None));
        expect_failure(deadline, &events, peer, vec![receive]);
        Ok(())
    });
}

fn an_outage_of_under_two_thirds_of_the_time_limit_loses_nothing(job: Job) {
    const LIMIT: Duration = Duration::from_secs(15);
    on_two_hosts(job).with(|builder| builder.peer_timeout(LIMIT)).run(3, |me| {
        // The link to rank 1 is busy, and that to rank 2 idle.
        let events = later_events(&me.session);
        let request = (me.index < 2).then(|| me.start(&me.flow, me.peer(1 - me.index), 0, LARGE));
        cut(me);
        assert_is!(events.wait_timeout(LIMIT * 2 / 3 - SLACK), Ok(None));
        mend_wire();
        assert_is!(events.wait_timeout(LIMIT / 3 + SLACK), Ok(None));
        request.into_iter().for_each(|request| assert_payload(&request.wait().unwrap().1, 0, LARGE));
        let others = if me.leads() { 1..3 } else { 0..1 };
        others.for_each(|rank| me.chat(me.peer(rank), 10));
        assert_no_event(&events);
        Ok(())
    });
}

fn a_dialler_that_was_away_gets_what_a_host_sent_before_it_left_and_vanished(job: Job) {
    on_two_hosts(job).with(impatient).unlinked().run(2, |me| {
        // The ends take steps by turns, so rank 0 has sent its proof and has not seen its welcome.
        let events = me.session.events();
        while !me.any_says(!me.session.peers().is_empty()) {
            if me.leads() {
                assert_eq!(me.session.connect_timeout(&me.addresses[1], Duration::ZERO)?, None);
            }
            me.meet_idle();
            if !me.leads() {
                me.session.progress();
            }
        }
        if !me.leads() {
            send_payload(&me.flow, me.session.peers()[0], 0, KIB);
            me.session.close()?;
        }
        let deadline = cut(me);
        if me.leads() {
            thread::sleep(deadline - Instant::now());
            let peer = expect_joined(&events);
            expect_left(&events, peer);
            expect_payload(&me.flow, peer, 0, KIB);
        }
        Ok(())
    });
}
