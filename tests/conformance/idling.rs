//! A process that has nothing to do uses no CPU, and no timer wakes it to look.
//!
//! Each rank of a job idles in another way, so that they all share the same few seconds.

use std::thread;
use std::time::Duration;

use stratos::{Any, Qos};

use crate::harness::*;

with_thread! {
    an_idle_session_sleeps_whatever_it_has_posted,
    a_receive_blocked_for_seconds_sleeps_at_every_grade,
}

/// Longer than any wait spins, and than the background thread stands back after a call.
const SETTLING: Duration = Duration::from_millis(50);
const WATCH: Duration = Duration::from_secs(2);

/// By then `ofi` has told each peer how much it sent, in case the last datagram was lost.
const LAST_BELL: Duration = Duration::from_secs(2);

/// Asserts that this process's other threads go to sleep, and that nothing keeps waking them.
fn assert_quiet(me: &Rank) {
    // Between the two meetings no rank sends anything. They poll, and so are left out of the CPU time.
    me.meet_idle();
    if me.provider().is_some() {
        thread::sleep(LAST_BELL);
    }
    let (start, mut before) = (cpu_time(), Vec::new());
    let settled = (0..200).any(|_| {
        thread::sleep(SETTLING);
        let earlier = std::mem::replace(&mut before, other_threads());
        earlier == before && before.iter().all(|thread| thread.asleep)
    });
    assert!(settled, "a thread keeps running: {before:?}");
    thread::sleep(WATCH);
    // A timer that is no longer needed, such as the one for a broken link's last bytes, is left to expire once.
    let sleeps = |threads: &[ThreadState]| threads.iter().map(|thread| thread.sleeps).sum::<u64>();
    let after = other_threads();
    assert!(sleeps(&after) <= sleeps(&before) + 1, "threads have woken, from {before:?} to {after:?}");
    let used = cpu_time() - start;
    assert!(used < WATCH / 100, "{used:?} of CPU time in over {WATCH:?}");
    me.meet_idle();
}

/// Passes messages of every size round the ranks, so that whatever traffic sets going has been set going.
fn work(me: &Rank, ranks: usize) -> Outcome {
    for len in SIZES.into_iter().chain([8; 100]) {
        let send = me.flow.isend(me.peer((me.index + 1) % ranks), 0, payload(0, len))?;
        expect_payload(&me.flow, me.peer((me.index + ranks - 1) % ranks), 0, len);
        send.wait()?;
    }
    me.meet();
    Ok(())
}

fn an_idle_session_sleeps_whatever_it_has_posted(job: Job) {
    const RANKS: usize = 8;
    job.run(RANKS, |me| {
        work(me, RANKS)?;
        let mut request = match me.index {
            0 => None,
            1 => Some(me.flow.irecv(Any, 1, blank(8))?),
            2 => Some(me.flow.irecv(me.peer(0), 1, blank(MIB))?),
            3 => {
                me.flow.irecv(Any, 1, blank(8))?.then(drop);
                None
            }
            // Rank 4 has a send that waits for its receive, and rank 5 has messages that it does not ask for.
            4 => {
                send_payload(&me.flow, me.peer(5), 1, 8);
                Some(me.flow.isend(me.peer(5), 1, blank(MIB))?)
            }
            5 => None,
            // Links that have ended must leave nothing for the others to poll.
            6 => me.exit(),
            _ => me.die(),
        };
        assert_quiet(me);
        assert!(request.iter_mut().all(|request| !request.test()));
        Ok(())
    });
}

fn a_receive_blocked_for_seconds_sleeps_at_every_grade(job: Job) {
    // Three ranks block one thread each, at different grades. The last blocks three, of which two have to follow.
    const RANKS: usize = 4;
    let grades_of = |rank: usize| (0..3).filter(move |&grade| rank == grade || rank == RANKS - 1);
    job.run(RANKS, |me| {
        work(me, RANKS)?;
        let flows = [0, 1, 2].map(|n| me.session.flow(1 + n as u32, Qos::fifo().with_reactivity(GRADES[n])).unwrap());
        let (next, previous) = ((me.index + 1) % RANKS, me.peer((me.index + RANKS - 1) % RANKS));
        let block = |flow| thread::spawn(move || expect_payload(&flow, previous, 0, 8));
        let blocked: Vec<_> = grades_of(me.index).map(|grade| block(flows[grade].clone())).collect();
        assert_quiet(me);
        grades_of(next).for_each(|grade| send_payload(&flows[grade], me.peer(next), 0, 8));
        Ok(blocked.into_iter().try_for_each(thread::JoinHandle::join)?)
    });
}
