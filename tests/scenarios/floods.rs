//! Memory under floods and long runs, at the default limits.

use std::thread;
use std::time::Duration;

use stratos::{Any, CompletionQueue, Error, Flow, Peer, Priority, Qos, wait_all};

use crate::support::*;

on_rows! {
    ten_million_sends_to_a_receiver_that_posts_nothing_stay_within_its_limits: [thread_on] [shm, tcp, ofi_tcp, ofi_shm],
    more_than_the_default_limit_can_be_received_last_to_first: [thread_on, thread_off] [shm, tcp, ofi_tcp, ofi_shm],
    a_late_sender_s_long_backlog_of_rendezvous_is_granted: [thread_off] [shm, tcp, ofi_tcp, ofi_shm],
    a_million_requests_leave_memory_flat: [thread_on] [shm, tcp, ofi_tcp, ofi_shm],
}

/// The default limits, with what one link may hold of its own.
const BYTES: usize = 64 * MIB + 80 * KIB;
const ENVELOPES: usize = 1_200_000 + 512;

/// What a receiver may spend on each message that it holds, besides the data. This is the worst case: each has
/// a tag of its own, and a probe has had them all indexed.
const PER_ENVELOPE: usize = 512;

fn ten_million_sends_to_a_receiver_that_posts_nothing_stay_within_its_limits(job: Job) {
    const COUNT: usize = 10_000_000;
    /// The sender keeps one request in this many, to see how far the receiver has let it go.
    const STRIDE: usize = 1000;
    /// A session holds at least this many envelopes.
    const HELD: u64 = 1_000_000;
    const LEN: usize = 8;
    job.pair(|me, peer| {
        let (urgent, bytes) = (me.session.flow(1, Qos::priority(Priority::HIGH))?, &*payload(0, MIB).leak());
        let message = |number: usize| &bytes[number % (MIB - LEN)..][..LEN];
        let before = peak_resident();
        me.meet_idle();
        let mut kept = Vec::new();
        if me.leads() {
            for number in 0..COUNT {
                let send = me.flow.isend(peer, number as u64, message(number))?;
                kept.extend((number % STRIDE == STRIDE - 1).then_some(send));
            }
        } else {
            me.flow.probe(peer, HELD)?;
        }
        me.meet();
        SIZES.into_iter().for_each(|len| me.exchange(&urgent, peer, 0, len));
        if me.leads() {
            let completed = STRIDE * kept.iter_mut().map(|send| usize::from(send.test())).sum::<usize>();
            assert!((1..=ENVELOPES).contains(&completed), "{completed} sends have completed");
            me.meet();
            assert!(wait_all(kept).iter().all(Result::is_ok));
            return Ok(());
        }
        assert_eq!(me.flow.try_probe(peer, ENVELOPES as u64)?, None);
        me.meet();
        let mut buffer = [0_u8; LEN];
        for number in 0..COUNT {
            assert_eq!((me.flow.recv(Any, Any, &mut buffer)?.tag(), &buffer[..]), (number as u64, message(number)));
        }
        let grown = peak_resident() - before;
        assert!(grown < ENVELOPES * (LEN + PER_ENVELOPE), "the receiver grew by {} MiB", grown / MIB);
        Ok(())
    });
}

fn more_than_the_default_limit_can_be_received_last_to_first(job: Job) {
    const LEN: usize = 8 * KIB;
    const COUNT: u64 = (BYTES / LEN * 5 / 4) as u64;
    job.pair(|me, peer| {
        let before = heap();
        me.meet_idle();
        if me.leads() {
            let sends: Vec<_> = (0..COUNT).map(|tag| me.start(&me.flow, peer, tag, LEN)).collect();
            assert!(wait_all(sends).iter().all(Result::is_ok));
        } else {
            me.flow.probe(peer, COUNT - 1)?;
            let held = heap() - before;
            assert!(held < BYTES + COUNT as usize * PER_ENVELOPE, "the receiver holds {} MiB", held / MIB);
            for tag in (0..COUNT).rev() {
                assert_payload(&me.flow.recv_vec(peer, tag)?.1, tag, LEN);
            }
        }
        Ok(())
    });
}

/// A receiver sets aside the transfers of a sender that is slow to use its grants. If it took them all up again at each
/// arrival, this would outlast the job's time limit.
fn a_late_sender_s_long_backlog_of_rendezvous_is_granted(job: Job) {
    const COUNT: u64 = 100_000;
    const LEN: usize = 256;
    job.with(|builder| builder.unexpected_limit(0)).pair(|me, peer| {
        // With this open, the others are granted out of a window.
        let _urgent = me.session.flow(1, Qos::priority(Priority::HIGH))?;
        if !me.leads() {
            me.flow.probe(peer, COUNT - 1)?;
            me.meet_idle();
        }
        let requests = Vec::from_iter((0..COUNT).map(|tag| me.start(&me.flow, peer, tag, LEN)));
        if me.leads() {
            me.meet();
        }
        for (tag, mut request) in (0..).zip(requests) {
            if me.leads() && tag % 5000 == 0 && !request.test() {
                thread::sleep(Duration::from_millis(10));
            }
            assert_payload(&request.wait()?.1, tag, LEN);
        }
        Ok(())
    });
}

/// Makes ten requests for each tag, and ends them in every way that there is. No tag comes twice.
fn make_requests(me: &Rank, flow: &Flow, peer: Peer, tags: std::ops::Range<u64>) -> Outcome {
    let (mut waited, mut queue) = (Vec::new(), CompletionQueue::new(&me.session));
    for tag in tags.map(|tag| tag << 3) {
        let mut cancelled = flow.irecv(Any, tag + 4, vec![0_u64])?;
        cancelled.cancel();
        assert_eq!(cancelled.wait().unwrap_err().error, Error::Cancelled);
        drop(flow.irecv(peer, tag + 5, vec![0_u64])?);

        waited.extend([flow.irecv(peer, tag, vec![0])?, flow.isend(peer, tag, vec![tag])?]);
        queue.push(tag + 1, flow.synchronous().isend(peer, tag + 1, vec![tag + 1])?)?;
        queue.push(tag + 1, flow.irecv(Any, tag + 1, vec![0])?)?;
        drop(flow.isend(peer, tag + 2, vec![tag + 2])?);
        waited.push(flow.irecv_vec(peer, tag + 2)?);
        flow.isend(peer, tag + 3, vec![tag + 3])?.then(drop);
        waited.push(flow.irecv(Any, tag + 3, vec![0])?);
    }
    for completion in wait_all(waited) {
        let (status, buffer) = completion?;
        assert_eq!(buffer, [status.tag()]);
    }
    while let Some((tag, completion)) = queue.wait() {
        assert_eq!(completion?.1, [tag]);
    }
    Ok(())
}

fn a_million_requests_leave_memory_flat(job: Job) {
    const TAGS: u64 = 100;
    const WARM: u64 = 100;
    const ROUNDS: u64 = 1_000_000 / (10 * TAGS);
    job.pair(|me, peer| {
        let run = |mut rounds: std::ops::Range<u64>| {
            rounds.try_for_each(|round| make_requests(me, &me.flow, peer, round * TAGS..(round + 1) * TAGS))
        };
        run(0..WARM)?;
        let before = heap();
        run(WARM..WARM + ROUNDS)?;
        // A table may still double once. One word lost for each tag would be three times this.
        assert!(heap() < before + 256 * KIB, "the heap grew from {before} to {} bytes", heap());
        Ok(())
    });
}
