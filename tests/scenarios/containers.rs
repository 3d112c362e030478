//! Ranks in PID namespaces of their own, where a process id means nothing to a peer, or names another process.

use std::process;

use stratos::{Any, Copying, Priority, Qos};

use crate::support::*;

// libfabric's `shm` names its files by process id, and refuses to start where two are the same.
on_rows! {
    ranks_in_separate_pid_namespaces_exchange_every_size: [thread_on, thread_off] [shm, tcp, ofi_tcp],
    a_death_in_another_pid_namespace_is_noticed: [thread_off] [shm, tcp, ofi_tcp],
}

const RANKS: usize = 4;

/// Ranks 0 and 3 stay outside and see the other two, which see nobody and are both process 1. The higher rank of a pair
/// dials, so there is a link for each way in which the ends can be hidden.
fn in_containers(job: Job) -> Job {
    job.in_namespaces(|rank| if matches!(rank, 1 | 2) { "--pid --kill-child --mount-proc" } else { "" })
}

fn ranks_in_separate_pid_namespaces_exchange_every_size(job: Job) {
    in_containers(job).run(RANKS, |me| {
        assert_eq!(me.gather(process::id())[1..3], [1, 1]);
        for qos in [Qos::fifo(), Qos::fifo().with_copying(Copying::ZeroCopy), Qos::priority(Priority::LOW)] {
            let flow = me.session.flow(1, qos)?;
            for (len, offset) in SIZES.into_iter().chain([4 * MIB + 1]).flat_map(|len| [1, 2, 3].map(|n| (len, n))) {
                let (to, from) = ((me.index + offset) % RANKS, (me.index + RANKS - offset) % RANKS);
                let send = flow.isend(me.peer(to), me.index as u64, payload(me.index as u64, len))?;
                expect_payload(&flow, me.peer(from), from as u64, len);
                assert_payload(&send.wait()?.1, me.index as u64, len);
            }
        }
        Ok(())
    });
}

fn a_death_in_another_pid_namespace_is_noticed(job: Job) {
    in_containers(job).run(RANKS, |me| {
        let (victim, survivors) = (me.peer(1), [0, 2, 3].map(|rank| me.peer(rank)));
        if me.index == 1 {
            let _sends = survivors.map(|to| me.flow.isend(to, 0, blank(LARGE)).unwrap());
            me.step_together(4);
            me.quit();
        }
        let requests = [me.flow.irecv(victim, 0, blank(LARGE))?, me.flow.irecv(victim, Any, blank(8))?];
        me.step_together(4);
        me.meet_idle();
        requests.into_iter().for_each(|request| assert_fails_within(NOTICE, request, victim));
        let sends = survivors.map(|to| me.flow.isend(to, 1, payload(1, MIB)).unwrap());
        survivors.into_iter().for_each(|from| expect_payload(&me.flow, from, 1, MIB));
        Ok(sends.into_iter().try_for_each(|send| send.wait().map(drop))?)
    });
}
