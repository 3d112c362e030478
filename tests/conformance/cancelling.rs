//! Requests that are cancelled, dropped or forgotten: a message is delivered or taken back, exactly once.

use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;

use stratos::{Any, Error, Failed, Flow, Peer, Priority, Qos};

use crate::harness::*;

on_every_driver! {
    a_receive_with_no_message_is_cancelled,
    a_send_that_no_receive_has_matched_is_cancelled,
    a_send_cancelled_at_any_stage_is_delivered_or_not_as_it_says,
    a_receive_cancelled_at_any_stage_has_its_message_or_leaves_it,
    both_ends_can_cancel_at_once,
    a_send_dropped_at_any_stage_is_delivered_and_frees_its_buffer,
    a_receive_dropped_at_any_stage_lets_its_sender_complete,
    requests_forgotten_at_any_stage_run_their_course,
    a_scope_that_fails_at_any_stage_leaves_its_buffers_alone,
}

without_thread! {
    queued_sends_are_cancelled_and_the_others_keep_their_order,
}

/// Tags: the message in question, and one behind it that shows that no more will come.
const MESSAGE: u64 = 1;
const MARKER: u64 = 2;

/// Where a transfer is interrupted.
#[derive(Debug)]
struct Stage {
    len: usize,
    /// The calls of `progress` that each end makes first: from none, by the request, the grant and the first slices.
    steps: usize,
}

/// Runs `body` for each stage of an eager message, a short rendezvous and a long one, with and without a QoS.
fn at_every_stage(job: Job, body: impl Fn(&Rank, &Flow, Peer, Stage) -> Outcome) {
    job.pair(|me, peer| {
        let _urgent = me.session.flow(9, Qos::latency())?;
        for qos in [Qos::priority(Priority::HIGH), Qos::priority(Priority::LOW)] {
            let flow = me.session.flow(1, qos)?;
            for (len, steps) in [8, 40 * KIB, 2 * MIB].into_iter().flat_map(|len| [0, 1, 2, 3, 4, 6].map(|n| (len, n)))
            {
                println!("{len} bytes, after {steps} steps");
                body(me, &flow, peer, Stage { len, steps })?;
                me.meet();
            }
            assert_eq!(flow.try_probe(Any, Any)?, None);
            me.meet();
        }
        Ok(())
    });
}

/// Whether a request ended by being cancelled. Any other error fails the case.
#[track_caller]
fn was_cancelled<T, B>(completion: &Result<T, Failed<B>>) -> bool {
    completion.as_ref().inspect_err(|failed| assert_eq!(failed.error, Error::Cancelled)).is_err()
}

/// Sends the message up to its stage, and then to its end, and then the marker.
fn send_undisturbed(me: &Rank, flow: &Flow, to: Peer, stage: &Stage) -> Outcome {
    let send = flow.isend(to, MESSAGE, payload(MESSAGE, stage.len))?;
    me.step_together(stage.steps);
    send.wait()?;
    send_payload(flow, to, MARKER, 0);
    Ok(())
}

fn receive_undisturbed(me: &Rank, flow: &Flow, from: Peer, stage: &Stage) -> Outcome {
    let receive = flow.irecv(from, MESSAGE, blank(stage.len))?;
    me.step_together(stage.steps);
    assert_payload(&receive.wait()?.1, MESSAGE, stage.len);
    Ok(())
}

/// Receives the marker, and before it the message if an abandoned receive has left that.
fn receive_what_is_left(flow: &Flow, from: Peer, stage: &Stage) -> Outcome {
    if flow.probe(from, Any)?.tag() == MESSAGE {
        expect_payload(flow, from, MESSAGE, stage.len);
    }
    expect_payload(flow, from, MARKER, 0);
    Ok(())
}

fn a_receive_with_no_message_is_cancelled(job: Job) {
    job.pair(|me, peer| {
        let (mut plain, mut claim) = (me.flow.irecv(peer, MESSAGE, blank(8))?, me.flow.iclaim(Any, Any)?);
        drop(me.flow.irecv(Any, MESSAGE, blank(8))?);
        plain.cancel();
        plain.cancel();
        claim.cancel();
        me.meet();
        send_payload(&me.flow, peer, MESSAGE, 8);
        expect_payload(&me.flow, peer, MESSAGE, 8);
        assert!(was_cancelled(&claim.wait()));
        assert_is!(plain.wait(), Err(Failed { error: Error::Cancelled, buffer, .. }) if buffer == blank(8));
        Ok(())
    });
}

fn a_send_that_no_receive_has_matched_is_cancelled(job: Job) {
    job.pair(|me, peer| {
        for len in SIZES {
            let mut send = me.flow.synchronous().isend(peer, MESSAGE, payload(MESSAGE, len))?;
            me.flow.probe(peer, MESSAGE)?;
            me.meet();
            send.cancel();
            let failed = send.wait().unwrap_err();
            assert_eq!(failed.error, Error::Cancelled);
            assert_payload(&failed.buffer, MESSAGE, len);
            me.meet();
            send_payload(&me.flow, peer, MARKER, 0);
            expect_payload(&me.flow, peer, MARKER, 0);
        }
        Ok(())
    });
}

fn queued_sends_are_cancelled_and_the_others_keep_their_order(job: Job) {
    // The receiver stands still, so its first credit runs out long before the sends that are cancelled.
    const COUNT: u64 = 3000;
    let is_cancelled = |tag: u64| tag >= COUNT / 2 && tag % 3 != 1;
    job.pair(|me, peer| {
        if me.leads() {
            let mut sends: Vec<_> =
                (0..COUNT).map(|tag| me.flow.isend(peer, tag, payload(tag, KIB)).unwrap()).collect();
            (0..).zip(&mut sends).filter(|&(tag, _)| is_cancelled(tag)).for_each(|(_, send)| send.cancel());
            me.meet_idle();
            (0..).zip(sends).for_each(|(tag, send)| assert_eq!(was_cancelled(&send.wait()), is_cancelled(tag)));
            send_payload(&me.flow, peer, COUNT, 0);
        } else {
            me.meet_idle();
            (0..COUNT).filter(|&tag| !is_cancelled(tag)).for_each(|tag| expect_payload(&me.flow, peer, tag, KIB));
            expect_payload(&me.flow, peer, COUNT, 0);
        }
        Ok(())
    });
}

fn a_send_cancelled_at_any_stage_is_delivered_or_not_as_it_says(job: Job) {
    at_every_stage(job, |me, flow, peer, stage| {
        // The receive is posted either before the steps, or after them in a race with the cancel.
        for posted_first in [true, false] {
            if me.leads() {
                let mut send = flow.isend(peer, MESSAGE, payload(MESSAGE, stage.len))?;
                me.step_together(stage.steps);
                send.cancel();
                let cancelled = was_cancelled(&send.wait());
                send_payload(flow, peer, MARKER, 0);
                me.meet();
                me.any_says(cancelled);
                continue;
            }
            let post = || flow.irecv(peer, Any, blank(stage.len)).unwrap();
            let early = posted_first.then(post);
            me.step_together(stage.steps);
            let (status, buffer) = early.unwrap_or_else(post).wait()?;
            me.meet();
            if me.any_says(false) {
                assert_eq!(status.tag(), MARKER);
                assert_blank(&buffer);
            } else {
                assert_payload(&buffer, MESSAGE, stage.len);
                expect_payload(flow, peer, MARKER, 0);
            }
        }
        Ok(())
    });
}

fn a_receive_cancelled_at_any_stage_has_its_message_or_leaves_it(job: Job) {
    at_every_stage(job, |me, flow, peer, stage| {
        if me.leads() {
            return send_undisturbed(me, flow, peer, &stage);
        }
        let mut receive = flow.irecv(peer, MESSAGE, blank(stage.len))?;
        me.step_together(stage.steps);
        receive.cancel();
        match receive.wait() {
            Ok((_, buffer)) => assert_payload(&buffer, MESSAGE, stage.len),
            Err(failed) => {
                assert_eq!(failed.error, Error::Cancelled);
                assert_blank(&failed.buffer);
                expect_payload(flow, peer, MESSAGE, stage.len);
            }
        }
        expect_payload(flow, peer, MARKER, 0);
        Ok(())
    });
}

fn both_ends_can_cancel_at_once(job: Job) {
    at_every_stage(job, |me, flow, peer, stage| {
        // A synchronous send cannot complete unless its receive does, so the two ends must agree.
        let mut request = match me.leads() {
            true => flow.synchronous().isend(peer, MESSAGE, payload(MESSAGE, stage.len))?,
            false => flow.irecv(peer, MESSAGE, blank(stage.len))?,
        };
        me.step_together(stage.steps);
        request.cancel();
        let completion = request.wait();
        let cancelled = was_cancelled(&completion);
        me.meet();
        assert_eq!(me.any_says(cancelled), cancelled);
        completion.iter().for_each(|(_, buffer)| assert_payload(buffer, MESSAGE, stage.len));
        Ok(())
    });
}

fn a_send_dropped_at_any_stage_is_delivered_and_frees_its_buffer(job: Job) {
    at_every_stage(job, |me, flow, peer, stage| {
        if !me.leads() {
            return receive_undisturbed(me, flow, peer, &stage);
        }
        let buffer = Arc::<[u8]>::from(payload(MESSAGE, stage.len));
        let send = flow.isend(peer, MESSAGE, buffer.clone())?;
        me.step_together(stage.steps);
        drop(send);
        while Arc::strong_count(&buffer) > 1 {
            if !me.session.progress() {
                std::thread::yield_now();
            }
        }
        Arc::get_mut(&mut { buffer }).unwrap().fill(0);
        Ok(())
    });
}

fn a_receive_dropped_at_any_stage_lets_its_sender_complete(job: Job) {
    at_every_stage(job, |me, flow, peer, stage| {
        if me.leads() {
            return send_undisturbed(me, flow, peer, &stage);
        }
        let receive = flow.irecv(peer, MESSAGE, blank(stage.len))?;
        me.step_together(stage.steps);
        drop(receive);
        // Were the buffer freed too early, this one would most likely take its place.
        let successor = blank(stage.len);
        receive_what_is_left(flow, peer, &stage)?;
        assert_blank(&successor);
        Ok(())
    });
}

fn requests_forgotten_at_any_stage_run_their_course(job: Job) {
    at_every_stage(job, |me, flow, peer, stage| {
        let send = flow.isend(peer, MESSAGE, payload(MESSAGE, stage.len))?;
        let receive = flow.irecv(peer, MESSAGE, blank(stage.len))?;
        me.step_together(stage.steps);
        // Rank 0 forgets both its requests, and rank 1 sees each of them through from the other end.
        if me.leads() {
            std::mem::forget((send, receive));
        } else {
            assert_same(&receive.wait()?.1, &send.wait()?.1);
        }
        Ok(())
    });
}

fn a_scope_that_fails_at_any_stage_leaves_its_buffers_alone(job: Job) {
    at_every_stage(job, |me, flow, peer, stage| {
        if me.leads() {
            return send_undisturbed(me, flow, peer, &stage);
        }
        let (mut buffer, panics) = (blank(stage.len), stage.steps % 2 == 1);
        let result = panic::catch_unwind(AssertUnwindSafe(|| {
            me.session.scope(|scope| {
                scope.irecv(flow, peer, MESSAGE, &mut buffer)?;
                me.step_together(stage.steps);
                if panics { panic::resume_unwind(Box::new(())) } else { Err::<(), _>(Error::Closed) }
            })
        }));
        assert_eq!(result.ok(), (!panics).then_some(Err(Error::Closed)));
        buffer.copy_from_slice(&blank(stage.len));
        receive_what_is_left(flow, peer, &stage)?;
        assert_blank(&buffer);
        Ok(())
    });
}
