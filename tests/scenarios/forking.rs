//! `system()` and `fork` in a process that has a session.

use std::panic::{self, AssertUnwindSafe};
use std::process::{Command, Stdio};
use std::thread;
use std::time::Duration;

use stratos::{Any, Qos};

use crate::support::*;

on_every_driver! {
    system_and_fork_in_mid_transfer_leave_the_parent_unharmed,
    a_child_that_closes_and_drops_its_copies_leaves_the_parent_unharmed,
    a_surviving_child_does_not_hide_its_parent_s_death,
}

on_rows! {
    // A child does get a provider's own. Nothing relies on their closing.
    a_child_holds_none_of_the_session_s_sockets: [thread_on] [shm, tcp],
    a_child_that_uses_its_parent_s_session_panics_and_says_why: [thread_on] [shm, tcp, ofi_tcp, ofi_shm],
    a_child_can_make_a_session_of_its_own: [thread_on] [shm, tcp, ofi_tcp, ofi_shm],
}

/// Both ends send and receive, so that each forks with pages that the peer is reading and others that it is writing.
fn start_both_ways(me: &Rank, peer: stratos::Peer) -> [stratos::Request<Vec<u8>>; 2] {
    let (message, buffer) = (payload(0, LARGE), blank(LARGE));
    me.meet_idle();
    let requests = [me.flow.irecv(peer, 0, buffer).unwrap(), me.flow.isend(peer, 0, message).unwrap()];
    me.step_together(3);
    requests
}

fn system_and_fork_in_mid_transfer_leave_the_parent_unharmed(job: Job) {
    job.pair(|me, peer| {
        let mut requests = start_both_ways(me, peer);
        // The last child shares the buffers' pages until the transfers are over.
        for _ in 0..5 {
            // SAFETY: the command ends in a NUL.
            assert_eq!(unsafe { libc::system(c"exit 3".as_ptr()) }, 3 << 8);
            requests[0].test();
            forked(|| Ok(())).expect_success();
            requests[1].test();
        }
        let lingering = forked(linger);
        let completions = stratos::wait_all(requests);
        signal(lingering.pid, libc::SIGKILL);
        lingering.expect_killed();
        completions.into_iter().for_each(|completion| assert_payload(&completion.unwrap().1, 0, LARGE));
        me.chat(peer, 100);
        Ok(())
    });
}

fn a_child_that_closes_and_drops_its_copies_leaves_the_parent_unharmed(job: Job) {
    job.pair(|me, peer| {
        // The child drops the last handles of this one.
        let second = me.builder().build()?;
        let (flow, other) = (second.flow(0, Qos::latency())?, second.connect(&me.addresses_of(&second)[1 - me.index])?);
        me.meet_serving(&second);
        let (events, requests) = (later_events(&me.session), start_both_ways(me, peer));
        let Some(child) = fork() else {
            end_child(|| {
                drop((requests, events, flow, second));
                Ok(me.session.close()?)
            })
        };
        child.expect_success();
        requests.into_iter().for_each(|request| assert_payload(&request.wait().unwrap().1, 0, LARGE));
        me.meet();
        me.exchange(&flow, other, 0, MIB);
        assert_no_event(&events);
        me.meet_serving(&second);

        // The listener is still the parent's too.
        let third = me.builder().build()?;
        for dialler in 0..2 {
            if me.index == dialler {
                third.connect(&me.addresses[1 - dialler])?;
            }
            me.meet();
        }
        Ok(())
    });
}

/// Stays until it is killed, without the pipe whose end the supervisor waits for after a failure.
fn linger() -> Outcome {
    // SAFETY: nothing is printed from here on.
    unsafe { (libc::close(libc::STDOUT_FILENO), libc::close(libc::STDERR_FILENO)) };
    thread::sleep(Duration::from_secs(60));
    Ok(())
}

fn a_surviving_child_does_not_hide_its_parent_s_death(job: Job) {
    job.pair(|me, peer| {
        if me.leads() {
            let _send = me.flow.isend(peer, 0, blank(LARGE))?;
            me.meet();
            let mut program = Command::new("sleep");
            program.arg("60").stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
            me.gather(forked(linger).pid);
            me.gather(program.spawn()?.id());
            me.die();
        }
        let requests = [me.flow.irecv(peer, 1, blank(8))?, me.flow.isend(peer, 0, blank(LARGE))?];
        me.flow.probe(peer, 0)?;
        me.meet();
        let children = [me.gather(0)[0], me.gather(0)[0]];
        me.meet_idle();
        let verdict = panic::catch_unwind(AssertUnwindSafe(|| {
            requests.into_iter().for_each(|request| assert_fails_within(NOTICE, request, peer));
            // Nor does it keep the listener, at which a dial would wait for ever.
            assert_is!(me.session.connect_timeout(&me.addresses[0], NOTICE), Err(_));
            assert_is!(me.builder().build().unwrap().connect_timeout(&me.addresses[0], NOTICE), Err(_));
            children.into_iter().for_each(|child| assert_ne!(state_of(child), 'Z'));
        }));
        children.into_iter().for_each(|child| signal(child, libc::SIGKILL));
        Ok(verdict?)
    });
}

fn a_child_holds_none_of_the_session_s_sockets(job: Job) {
    job.pair(|me, peer| {
        // One that is still in its handshake counts too.
        let before = descriptors().len();
        me.meet_idle();
        let stranger = (!me.leads()).then(|| Stranger::connect(&me.addresses[0]));
        if me.leads() {
            eventually(|| descriptors().len() > before);
            let sockets = Vec::from_iter(descriptors().into_iter().filter(|target| target.starts_with("socket:")));
            let child = forked(|| {
                assert_is!(descriptors().iter().find(|target| sockets.contains(target)), None);
                assert_eq!(shared_mappings(), 0);
                Ok(())
            });
            child.expect_success();
            assert_eq!(shell("ls -l /proc/self/fd/ | grep -E 'socket:|memfd:|anon_inode:' || true"), "");
        }
        me.chat(peer, 10);
        drop(stranger);
        Ok(())
    });
}

fn a_child_that_uses_its_parent_s_session_panics_and_says_why(job: Job) {
    job.pair(|me, peer| {
        me.chat(peer, 10);
        let (events, mut receive) = (me.session.events(), me.flow.irecv(peer, 1, blank(8))?);
        let calls: [&mut dyn FnMut(); 9] = [
            &mut || drop(me.flow.send(peer, 0, &0_u8)),
            &mut || drop(me.flow.isend(peer, 0, blank(MIB))),
            &mut || drop(me.flow.recv(peer, 0, &mut 0_u8)),
            &mut || drop(me.flow.try_probe(Any, Any)),
            &mut || _ = receive.test(),
            &mut || _ = me.session.progress(),
            &mut || drop(me.session.connect(&me.addresses[1 - me.index])),
            &mut || drop(me.session.flow(1, Qos::latency())),
            &mut || drop(events.wait()),
        ];
        for (index, call) in calls.into_iter().enumerate() {
            let child = forked(|| {
                let panic = panic::catch_unwind(AssertUnwindSafe(call)).expect_err(&format!("call {index} returned"));
                let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
                assert_is!(message, Some(message) if message.contains("fork"));
                Ok(())
            });
            child.expect_success();
        }
        me.chat(peer, 10);
        Ok(())
    });
}

fn a_child_can_make_a_session_of_its_own(job: Job) {
    job.unlinked().run(1, |me| {
        let child = forked(|| {
            let session = me.builder().build()?;
            let (flow, parent) = (session.flow(0, Qos::fifo())?, session.connect(&me.addresses[0])?);
            send_payload(&flow, parent, 0, LARGE);
            // Its own children are kept out of that session in turn.
            forked(|| Ok(session.close()?)).expect_success();
            expect_payload(&flow, parent, 1, LARGE);
            Ok(session.close()?)
        });
        let peer = me.flow.probe(Any, Any)?.peer();
        expect_payload(&me.flow, peer, 0, LARGE);
        send_payload(&me.flow, peer, 1, LARGE);
        assert_left(me.flow.probe(peer, Any), peer);
        child.expect_success();
        Ok(())
    });
}
