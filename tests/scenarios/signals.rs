//! Signals that interrupt the library's calls, and those that it must neither raise nor catch.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};
use std::{mem, ptr, thread};

use stratos::{Any, Error, Priority, Qos};

use crate::support::*;

on_every_driver! {
    transfers_complete_under_sigprof_at_one_kilohertz,
    no_sigpipe_comes_of_a_peer_that_has_gone,
}

on_rows! {
    a_session_installs_no_signal_handler: [thread_on] [shm, tcp, ofi_tcp, ofi_shm],
}

static TICKS: AtomicUsize = AtomicUsize::new(0);

/// Sends this thread SIGPROF every millisecond, asleep or not. The calls that it interrupts are not restarted.
fn start_profiler(_: &Seat) {
    extern "C" fn tick(_: libc::c_int) {
        TICKS.fetch_add(1, Relaxed);
    }
    let period = libc::timespec { tv_sec: 0, tv_nsec: 1_000_000 };
    // SAFETY: zeros are valid in both structs, every pointer is valid for its call, and the handler only counts.
    unsafe {
        let (mut action, mut event, mut timer): (libc::sigaction, libc::sigevent, _) =
            (mem::zeroed(), mem::zeroed(), ptr::null_mut());
        action.sa_sigaction = tick as *const () as usize;
        assert_eq!(libc::sigaction(libc::SIGPROF, &action, ptr::null_mut()), 0);
        (event.sigev_notify, event.sigev_signo) = (libc::SIGEV_THREAD_ID, libc::SIGPROF);
        event.sigev_notify_thread_id = libc::gettid();
        assert_eq!(libc::timer_create(libc::CLOCK_MONOTONIC, &mut event, &mut timer), 0);
        let every = libc::itimerspec { it_interval: period, it_value: period };
        assert_eq!(libc::timer_settime(timer, 0, &every, ptr::null_mut()), 0);
    }
}

fn transfers_complete_under_sigprof_at_one_kilohertz(job: Job) {
    const NAP: Duration = Duration::from_millis(50);
    job.prepared_by(start_profiler).pair(|me, peer| {
        // Links open and close under it too.
        for qos in [Qos::fifo(), Qos::priority(Priority::LOW), Qos::latency()] {
            let session = me.builder().build()?;
            let (flow, other) = (session.flow(0, qos)?, session.connect(&me.addresses_of(&session)[1 - me.index])?);
            SIZES.repeat(5).into_iter().chain([LARGE]).for_each(|len| me.exchange(&flow, other, 0, len));
            session.close()?;
        }

        // A time limit is neither cut short nor started afresh.
        let (mut receive, start) = (me.flow.irecv(peer, 1, blank(8))?, Instant::now());
        assert!(!receive.wait_timeout(NAP) && start.elapsed() >= NAP);

        // Each end in turn sleeps in a receive, until it has been interrupted often.
        for sleeper in 0..2 {
            if me.index == sleeper {
                expect_payload(&me.flow, peer, 0, MIB);
            } else {
                let ticks = TICKS.load(Relaxed);
                eventually(|| TICKS.load(Relaxed) > ticks + 50);
                send_payload(&me.flow, peer, 0, MIB);
            }
        }
        Ok(())
    });
}

/// Rust programs ignore SIGPIPE. Those in C die of it.
fn die_of_sigpipe(_: &Seat) {
    // SAFETY: no handler is installed.
    assert_ne!(unsafe { libc::signal(libc::SIGPIPE, libc::SIG_DFL) }, libc::SIG_ERR);
}

fn no_sigpipe_comes_of_a_peer_that_has_gone(job: Job) {
    job.prepared_by(die_of_sigpipe).run(5, |me| {
        let urgent = me.session.flow(1, Qos::priority(Priority::HIGH))?;
        if !me.leads() {
            // Ranks 1 and 2 go with a transfer under way, and rank 3 leaves a dial half made.
            let _receive = (me.index <= 2).then(|| me.flow.irecv(me.peer(0), 0, blank(LARGE)).unwrap());
            me.step_together(3);
            let dialler = me.builder().build()?;
            dialler.connect_timeout(&me.addresses[0], Duration::ZERO)?;
            if me.index == 2 { me.quit() } else { me.die() }
        }
        let sends = [1, 2].map(|rank| me.flow.isend(me.peer(rank), 0, blank(LARGE)).unwrap());
        me.step_together(3);
        me.meet_idle();
        // The first write to a socket whose peer has gone succeeds, and draws the reset that makes the next one fail.
        for (rank, flow) in [(1, &me.flow), (2, &urgent), (3, &me.flow)] {
            let refused = (0..100_000).try_for_each(|_| {
                thread::yield_now();
                flow.send(me.peer(rank), 1, &0_u8)
            });
            assert_failed(refused, me.peer(rank));
        }
        for send in sends {
            assert_is!(send.wait().map(drop).map_err(Error::from), Ok(()) | Err(Error::PeerFailed { .. }));
        }
        // The goodbye to rank 4 is the first write to it.
        Ok(me.session.close()?)
    });
}

fn a_session_installs_no_signal_handler(job: Job) {
    job.pair(|me, peer| {
        SIZES.into_iter().for_each(|len| me.exchange(&me.flow, peer, 0, len));
        assert_eq!(me.flow.try_probe(Any, Any)?, None);
        // Rust catches these two to report stack overflows, and the C library keeps 32 and 33 for its threads.
        let caught = u64::from_str_radix(&status_field("SigCgt"), 16)?;
        let mut others = (1..=64).filter(|signal| ![libc::SIGSEGV, libc::SIGBUS, 32, 33].contains(signal));
        assert_eq!(others.find(|signal| caught >> (signal - 1) & 1 == 1), None);
        Ok(())
    });
}
