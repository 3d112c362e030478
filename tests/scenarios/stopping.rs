//! A peer that is stopped, as by a debugger or a batch system, has not failed.

use std::process;
use std::time::Duration;

use stratos::{Any, Builder, Qos, wait_all};

use crate::support::*;

on_rows! {
    peers_stopped_for_ten_seconds_are_not_declared_dead: [thread_off] [shm, tcp, ofi_tcp, ofi_shm],
    peers_stopped_for_ten_seconds_on_another_host_are_not_declared_dead: [thread_on] [tcp, ofi_tcp],
}

/// Over ten seconds, which is also how long a stranger is given for its handshake.
const STOP: Duration = Duration::from_millis(11_500);

/// More than the sockets hold, so that a stopped receiver's window stays shut.
const LEN: usize = 32 * MIB;

fn impatient(builder: Builder) -> Builder {
    builder.peer_timeout(Duration::from_secs(2))
}

/// What each rank is doing with rank 0 when it stops.
const IDLE: usize = 1;
const RECEIVING: usize = 2;
const SENDING: usize = 3;
const FLOODED: usize = 4;
const DIALLED: usize = 5;
const DIALLING: usize = 6;
const RANKS: usize = 7;

const FLOOD: u64 = 2000;

fn stop_and_resume(job: Job) {
    job.with(impatient).run(RANKS, |me| {
        // The links that open late have sessions of their own, which stand still between calls.
        let late = me.builder().progress(stratos::ProgressThread::Off).build()?;
        let (addresses, pids) = (me.addresses_of(&late), me.gather(process::id()));
        if me.leads() { outlast(me, &addresses[DIALLED], &pids) } else { stop(me, &late) }
    });
}

fn stop(me: &Rank, late: &stratos::Session) -> Outcome {
    let (first, late_flow) = (me.peer(0), late.flow(0, Qos::fifo())?);
    let request = match me.index {
        RECEIVING => Some(me.flow.claim(first, 0)?.irecv(blank(LEN))?),
        SENDING => Some(me.flow.isend(first, 0, payload(0, LEN))?),
        _ => None,
    };
    me.meet_idle();
    me.step_together(4);
    if me.index == DIALLING {
        assert_eq!(late.connect_timeout(&me.addresses[0], Duration::ZERO)?, None);
    }
    stop_this_process();

    request.into_iter().for_each(|request| assert_payload(&request.wait().unwrap().1, 0, LEN));
    match me.index {
        FLOODED => (0..FLOOD).for_each(|tag| expect_payload(&me.flow, first, tag, 4 * KIB)),
        DIALLED => expect_payload(&late_flow, late_flow.probe(Any, Any)?.peer(), 0, MIB),
        DIALLING => send_payload(&late_flow, late.connect(&me.addresses[0])?, 9, MIB),
        _ => {}
    }
    me.exchange(&me.flow, first, 1, MIB);
    me.meet_serving(late);
    Ok(())
}

fn outlast(me: &Rank, dialled: &stratos::Address, pids: &[u32]) -> Outcome {
    let (events, mut idle) = (later_events(&me.session), me.flow.irecv(me.peer(IDLE), 9, blank(8))?);
    let buffer = blank(LEN);
    let mut requests =
        vec![me.start(&me.flow, me.peer(RECEIVING), 0, LEN), me.flow.irecv(me.peer(SENDING), 0, buffer)?];
    me.meet();
    me.step_together(4);
    eventually(|| pids[1..].iter().all(|&pid| state_of(pid) == 'T'));
    requests.extend((0..FLOOD).map(|tag| me.start(&me.flow, me.peer(FLOODED), tag, 4 * KIB)));
    assert_eq!(me.session.connect_timeout(dialled, Duration::ZERO)?, None);

    assert_is!(events.wait_timeout(STOP), Ok(None));
    assert!(!idle.test());
    pids[1..].iter().for_each(|&pid| signal(pid, libc::SIGCONT));

    send_payload(&me.flow, me.session.connect(dialled)?, 0, MIB);
    assert_payload(&me.flow.recv_vec(Any, 9)?.1, 9, MIB);
    for completion in wait_all(requests) {
        let (status, buffer) = completion?;
        assert_payload(&buffer, status.tag(), buffer.len());
    }
    (1..RANKS).for_each(|rank| me.exchange(&me.flow, me.peer(rank), 1, MIB));
    // The two late links.
    assert_ne!(expect_joined(&events), expect_joined(&events));
    assert_no_event(&events);
    me.meet();
    Ok(())
}

fn peers_stopped_for_ten_seconds_are_not_declared_dead(job: Job) {
    stop_and_resume(job);
}

fn peers_stopped_for_ten_seconds_on_another_host_are_not_declared_dead(job: Job) {
    stop_and_resume(on_two_hosts(job));
}
