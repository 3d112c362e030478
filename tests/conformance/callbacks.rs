//! Callbacks on the background thread, which runs them while the program makes no call.

use std::sync::mpsc;
use std::thread;

use stratos::{Any, Error, Qos, Request, Session};

use crate::completion::relay_by_callbacks;
use crate::harness::*;

with_thread! {
    a_callback_runs_whether_its_request_ends_before_or_after_it_is_given,
    callbacks_can_post_more_requests,
    a_callback_can_block,
    a_callback_that_blocks_holds_up_no_call,
    a_callback_hears_that_its_peer_was_killed,
    a_callback_that_panics_stops_nothing_else,
    a_callback_can_drop_the_last_handle,
    a_callback_can_close_the_session,
    a_close_gives_up_on_a_callback_that_waits_for_it,
    a_callback_and_the_program_can_close_at_once,
}

/// Gives the request a callback, and a channel that gets what that returns.
fn report<B: Send + 'static, T: Send + 'static>(
    request: Request<B>,
    callback: impl FnOnce(stratos::Completion<B>) -> T + Send + 'static,
) -> mpsc::Receiver<T> {
    let (report, reports) = mpsc::channel();
    request.then(move |completion| report.send(callback(completion)).unwrap());
    reports
}

fn a_callback_runs_whether_its_request_ends_before_or_after_it_is_given(job: Job) {
    job.pair(|me, peer| {
        for (len, over_first) in SIZES.into_iter().flat_map(|len| [(len, true), (len, false)]) {
            let mut request = me.start(&me.flow, peer, 0, len);
            eventually(|| !over_first || request.test());
            let reports = report(request, |completion| (completion, thread::current()));
            let (completion, thread) = reports.recv()?;
            assert_payload(&completion?.1, 0, len);
            assert_eq!(thread.name(), Some("stratos-bg"));
        }
        Ok(())
    });
}

fn callbacks_can_post_more_requests(job: Job) {
    relay_by_callbacks(job, |_, reports| reports.recv().unwrap());
}

fn a_callback_can_block(job: Job) {
    job.pair(|me, peer| {
        let flow = me.flow.clone();
        let each = if me.leads() { expect_payload } else { send_payload };
        let reports = report(me.start(&me.flow, peer, 0, 8), move |_| each(&flow, peer, 1, MIB));
        Ok(reports.recv()?)
    });
}

fn a_callback_that_blocks_holds_up_no_call(job: Job) {
    job.pair(|me, peer| {
        let ((enter, entered), (release, released)) = (mpsc::channel(), mpsc::channel());
        let reports = report(me.start(&me.flow, peer, 0, 8), move |_| enter.send(()).map(|()| released.recv()));
        entered.recv()?;
        (1..).zip(SIZES).for_each(|(tag, len)| me.exchange(&me.flow, peer, tag, len));
        release.send(())?;
        Ok(reports.recv()???)
    });
}

fn a_callback_hears_that_its_peer_was_killed(job: Job) {
    job.pair(|me, peer| {
        let reports = report(me.flow.irecv(peer, 0, blank(8))?, |completion| completion.unwrap_err().error);
        me.meet_idle();
        if me.leads() {
            me.die();
        }
        assert_is!(reports.recv()?, Error::PeerFailed { .. });
        Ok(())
    });
}

fn a_callback_that_panics_stops_nothing_else(job: Job) {
    job.pair(|me, peer| {
        for len in SIZES {
            let [first, second] = [0, 1].map(|tag| me.start(&me.flow, peer, tag, len));
            let unwound = report(first, |_| panic!("on purpose"));
            let reports = report(second, |completion| completion);
            assert_eq!(unwound.recv(), Err::<(), _>(mpsc::RecvError));
            assert_payload(&reports.recv()??.1, 1, len);
        }
        Ok(())
    });
}

/// What rank 0's program keeps of a session that a callback is to end.
#[derive(Clone, Copy, PartialEq)]
enum Keeps {
    Nothing,
    AHandle,
    AHandleAndCloses,
}

/// Rank 0 has a second session, whose callback starts a large send and then calls `end`. Rank 1 must get that message
/// and see the session leave, and the session's thread must end.
fn end_in_a_callback(job: Job, keeps: Keeps, end: fn(Session)) {
    job.unlinked().run(2, |me| {
        if !me.leads() {
            me.meet_idle();
            let peer = me.flow.recv_vec::<u8>(Any, 0)?.0.peer();
            send_payload(&me.flow, peer, 1, 8);
            expect_payload(&me.flow, peer, 2, MIB);
            assert_is!(me.flow.probe(peer, Any), Err(Error::PeerLeft { .. }));
            return Ok(());
        }
        let (threads, session) = (other_threads().len(), me.builder().build()?);
        let (peer, flow) = (session.connect(&me.addresses[1])?, session.flow(0, Qos::fifo())?);
        let (kept, (tell, sending)) = ((keeps != Keeps::Nothing).then(|| session.clone()), mpsc::channel());
        send_payload(&flow, peer, 0, 8);
        let ended = report(flow.irecv(peer, 1, blank(8))?, move |_| {
            drop((flow.isend(peer, 2, payload(2, MIB)).unwrap(), flow));
            tell.send(()).unwrap();
            end(session);
        });
        me.meet_idle();
        sending.recv()?;
        kept.iter().filter(|_| keeps == Keeps::AHandleAndCloses).try_for_each(Session::close)?;
        ended.recv()?;
        eventually(|| other_threads().len() == threads);
        Ok(())
    });
}

fn a_callback_can_drop_the_last_handle(job: Job) {
    end_in_a_callback(job, Keeps::Nothing, drop);
}

fn a_close_gives_up_on_a_callback_that_waits_for_it(job: Job) {
    job.run(1, |me| {
        let session = me.builder().close_timeout(std::time::Duration::ZERO).build()?;
        let ((started, has_started), (closed, has_closed)) = (mpsc::channel(), mpsc::channel());
        session.flow(0, stratos::Qos::fifo())?.isend(session.peer(0)?, 0, "")?.then(move |_| {
            started.send(()).unwrap();
            has_closed.recv().unwrap()
        });
        has_started.recv()?;
        // With no time at all, the link to itself may not have said goodbye.
        assert_is!(session.close(), Ok(()) | Err(Error::CloseTimedOut));
        Ok(closed.send(())?)
    });
}

fn a_callback_can_close_the_session(job: Job) {
    end_in_a_callback(job, Keeps::AHandle, |session| session.close().unwrap());
}

fn a_callback_and_the_program_can_close_at_once(job: Job) {
    end_in_a_callback(job, Keeps::AHandleAndCloses, |session| session.close().unwrap());
}
