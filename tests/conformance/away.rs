//! Transfers finish while the program makes no call.
//!
//! A rank that is *away* makes none until its peer has said, by a meeting, that it has finished. So these cases hang if
//! anything waits for a later call, and cannot fail for being slow.

use std::sync::mpsc;
use std::time::Duration;

use stratos::{Any, Completion, Peer, Priority, Qos, Request, wait_all};

use self::Manner::*;
use crate::harness::*;

with_thread! {
    a_first_contact_completes_with_the_sender_away,
    a_first_contact_completes_with_the_receiver_away,
    a_first_contact_completes_with_both_ends_away,
    every_size_completes_with_either_end_away,
    small_sends_that_are_gathered_leave_with_no_later_call,
    sends_under_a_rate_cap_leave_with_no_later_call,
    a_backlog_past_the_link_s_credit_leaves_with_no_later_call,
    a_transfer_started_around_a_burst_of_calls_completes,
    a_transfer_goes_on_after_a_wait_has_given_it_up,
    calls_that_do_not_poll_hold_up_no_transfer,
    a_send_is_cancelled_with_the_receiver_away,
    a_close_completes_with_the_peer_away,
    peers_that_have_long_been_silent_reach_a_rank_that_is_away,
}

without_thread! {
    nothing_moves_between_calls,
}

/// How a rank spends the time until its requests are over.
#[derive(Clone, Copy, Debug)]
enum Manner {
    Waiting,
    Away,
    /// Away too, but callbacks tell it when they are over. One of two ranks that make no call has to learn that.
    Called,
}

/// The sender's manner and the receiver's.
const ABSENCES: [[Manner; 2]; 4] = [[Away, Waiting], [Waiting, Away], [Away, Called], [Called, Away]];

/// Sees this rank's sends or receives of payloads through, meets the peer once, and checks the buffers.
fn see_through(me: &Rank, manners: [Manner; 2], requests: Vec<Request<Vec<u8>>>) -> Outcome {
    let completions: Vec<Completion<_>> = match manners[me.index] {
        Away => {
            me.meet_idle();
            return wait_all(requests).into_iter().try_for_each(check);
        }
        Waiting => wait_all(requests),
        Called => {
            let (report, reports) = mpsc::channel();
            for (request, report) in requests.into_iter().zip(std::iter::repeat(report)) {
                request.then(move |completion| report.send(completion).unwrap());
            }
            reports.iter().collect()
        }
    };
    me.meet_idle();
    completions.into_iter().try_for_each(check)
}

fn check(completion: Completion<Vec<u8>>) -> Outcome {
    let (status, buffer) = completion?;
    assert_payload(&buffer, status.tag(), status.len());
    Ok(())
}

/// The receiver has left its last call before there is a link.
fn first_contact(job: Job, manners: [Manner; 2]) {
    const LEN: usize = 64 * MIB;
    job.unlinked().run(2, |me| {
        let receive = (!me.leads()).then(|| me.flow.irecv(Any, Any, blank(LEN)).unwrap());
        me.meet_idle();
        let send = || me.start(&me.flow, me.session.connect(&me.addresses[1]).unwrap(), 0, LEN);
        see_through(me, manners, vec![receive.unwrap_or_else(send)])
    });
}

fn a_first_contact_completes_with_the_sender_away(job: Job) {
    first_contact(job, [Away, Waiting]);
}

fn a_first_contact_completes_with_the_receiver_away(job: Job) {
    first_contact(job, [Waiting, Away]);
}

fn a_first_contact_completes_with_both_ends_away(job: Job) {
    first_contact(job, [Away, Called]);
}

fn start_many(me: &Rank, peer: Peer, count: u64, len: usize) -> Vec<Request<Vec<u8>>> {
    (0..count).map(|tag| me.start(&me.flow, peer, tag, len)).collect()
}

/// Moves `count` messages to receives that are posted, with each kind of absence.
fn move_to_receives(me: &Rank, peer: Peer, count: u64, len: usize) -> Outcome {
    ABSENCES.into_iter().try_for_each(|manners| {
        println!("{count} of {len} bytes, {manners:?}");
        see_through(me, manners, start_many(me, peer, count, len))
    })
}

/// Completes `count` small sends to a receiver that is away and has posted nothing.
fn move_unexpected(me: &Rank, peer: Peer, count: u64, len: usize) -> Outcome {
    for sender in [Waiting, Called] {
        println!("{count} of {len} bytes, unexpected, {sender:?}");
        let sends = if me.leads() { start_many(me, peer, count, len) } else { Vec::new() };
        see_through(me, [sender, Away], sends)?;
        if !me.leads() {
            (0..count).for_each(|tag| expect_payload(&me.flow, peer, tag, len));
        }
        me.meet_idle();
    }
    Ok(())
}

fn every_size_completes_with_either_end_away(job: Job) {
    job.pair(|me, peer| {
        let policies = [Qos::fifo(), Qos::priority(Priority::HIGH), Qos::priority(Priority::LOW)];
        for (qos, grade) in policies.into_iter().zip(GRADES) {
            me.flow.set_qos(qos.with_reactivity(grade))?;
            SIZES.into_iter().try_for_each(|len| move_to_receives(me, peer, 1, len))?;
        }
        Ok(())
    });
}

fn small_sends_that_are_gathered_leave_with_no_later_call(job: Job) {
    job.pair(|me, peer| {
        for count in [2, 3, 10, 100].repeat(5) {
            move_unexpected(me, peer, count, 8)?;
            move_to_receives(me, peer, count, 8)?;
        }
        Ok(())
    });
}

fn sends_under_a_rate_cap_leave_with_no_later_call(job: Job) {
    // Each batch takes about 10 ms, nearly all of it waiting for the cap, when no descriptor has anything to say.
    const CAP: usize = 20 * MIB;
    job.pair(|me, peer| {
        for capper in [0, 1] {
            me.flow.set_qos(if me.index == capper { Qos::fifo().with_rate_cap(CAP as u64) } else { Qos::fifo() })?;
            move_unexpected(me, peer, 200, KIB)?;
            move_to_receives(me, peer, 200, KIB)?;
            move_to_receives(me, peer, 2, CAP / 200)?;
        }
        Ok(())
    });
}

fn a_backlog_past_the_link_s_credit_leaves_with_no_later_call(job: Job) {
    job.pair(|me, peer| {
        // A link is never given more than 1 MiB or 8,192 envelopes at a time. Urgent flows have credit of their own.
        // Low ones are held to a window besides, which only the receiver can open.
        for qos in [Qos::fifo(), Qos::latency(), Qos::priority(Priority::LOW)] {
            me.flow.set_qos(qos)?;
            for (count, len) in [(600, 4 * KIB), (10_000, 8)] {
                move_unexpected(me, peer, count, len)?;
                move_to_receives(me, peer, count, len)?;
            }
        }
        Ok(())
    });
}

fn a_transfer_started_around_a_burst_of_calls_completes(job: Job) {
    // The background thread stands back while calls do the polling, and has to notice that they have stopped.
    job.pair(|me, peer| {
        let bulk = me.session.flow(1, Qos::fifo())?;
        let (mut shared, mut own) = (fastrand::Rng::with_seed(2), fastrand::Rng::with_seed(me.index as u64));
        for (tag, manners) in (0..).zip(ABSENCES.repeat(40)) {
            let len = [8, 40 * KIB, MIB][shared.usize(..3)];
            let early = (own.u8(..4) == 0).then(|| me.start(&bulk, peer, tag, len));
            me.chat(peer, 1 << shared.u32(..7));
            let scale = own.u32(..11);
            compute(Duration::from_micros(own.u64(..1 << scale)));
            println!("round {tag}: {len} bytes, {manners:?}, started before the burst: {}", early.is_some());
            see_through(me, manners, vec![early.unwrap_or_else(|| me.start(&bulk, peer, tag, len))])?;
        }
        Ok(())
    });
}

fn a_transfer_goes_on_after_a_wait_has_given_it_up(job: Job) {
    job.pair(|me, peer| {
        for (manners, micros) in ABSENCES.into_iter().flat_map(|manners| [0, 30, 300].map(|micros| (manners, micros))) {
            let mut request = me.start(&me.flow, peer, 0, 4 * MIB);
            me.meet_idle();
            request.wait_timeout(Duration::from_micros(micros));
            see_through(me, manners, vec![request])?;
        }
        Ok(())
    });
}

fn calls_that_do_not_poll_hold_up_no_transfer(job: Job) {
    job.pair(|me, peer| {
        if me.leads() {
            me.meet_idle();
            send_payload(&me.flow, peer, 0, MIB);
            return Ok(());
        }
        let (report, reports) = mpsc::channel();
        me.flow.irecv(peer, 0, blank(MIB))?.then(move |completion| report.send(completion).unwrap());
        me.meet_idle();
        loop {
            match reports.try_recv() {
                Ok(completion) => return check(completion),
                Err(_) => drop(me.session.peers()),
            }
        }
    });
}

fn a_send_is_cancelled_with_the_receiver_away(job: Job) {
    job.pair(|me, peer| {
        if me.leads() {
            let mut send = me.start(&me.flow, peer, 0, MIB);
            assert!(!send.wait_timeout(Duration::from_millis(10)));
            send.cancel();
            assert_eq!(send.wait().unwrap_err().error, stratos::Error::Cancelled);
        }
        me.meet_idle();
        assert_eq!(me.flow.try_probe(Any, Any)?, None);
        Ok(())
    });
}

fn a_close_completes_with_the_peer_away(job: Job) {
    // Rank 0 is away. What the others leave for it is one small message, a backlog, or a large message.
    const BATCHES: [(u64, usize); 3] = [(1, 8), (2000, KIB), (1, MIB)];
    job.run(1 + BATCHES.len(), |me| {
        let mut requests = Vec::new();
        for (sender, (count, len)) in (1..).zip(BATCHES) {
            if me.leads() {
                requests.extend((0..count).map(|tag| me.flow.irecv(me.peer(sender), tag, blank(len)).unwrap()));
            } else if me.index == sender {
                requests.extend((0..count).map(|tag| me.flow.isend(me.peer(0), tag, payload(tag, len)).unwrap()));
                me.session.close()?;
            }
        }
        me.meet_idle();
        wait_all(requests).into_iter().try_for_each(check)
    });
}

fn peers_that_have_long_been_silent_reach_a_rank_that_is_away(job: Job) {
    // A session with this many links stops polling those that are silent.
    const RANKS: usize = 7;
    job.run(RANKS, |me| {
        for (count, len) in [(1, MIB), (300, KIB), (1, 40 * KIB)] {
            let mut receives = Vec::new();
            if me.leads() {
                let messages = (1..RANKS).flat_map(|sender| (0..count).map(move |tag| (me.peer(sender), tag)));
                receives.extend(messages.map(|(from, tag)| me.flow.irecv(from, tag, blank(len)).unwrap()));
                (0..10_000).for_each(|_| assert!(!receives[0].test()));
            }
            me.meet_idle();
            if !me.leads() {
                (0..count).for_each(|tag| send_payload(&me.flow, me.peer(0), tag, len));
            }
            me.meet_idle();
            wait_all(receives).into_iter().try_for_each(check)?;
        }
        Ok(())
    });
}

fn nothing_moves_between_calls(job: Job) {
    job.pair(|me, peer| {
        let (report, reports) = mpsc::channel();
        if me.leads() {
            me.meet_idle();
            send_payload(&me.flow, peer, 0, 8);
            let mut send = me.start(&me.flow, peer, 1, MIB);
            assert!(!send.wait_timeout(Duration::from_millis(100)));
            me.meet_idle();
            return check(send.wait());
        }
        me.start(&me.flow, peer, 0, 8).then(move |completion| report.send(completion).unwrap());
        let receive = me.start(&me.flow, peer, 1, MIB);
        me.meet_idle();
        me.meet_idle();
        assert!(reports.try_recv().is_err(), "a callback ran outside any call");
        check(receive.wait())?;
        check(reports.try_recv()?)
    });
}
