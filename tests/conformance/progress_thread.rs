//! The background thread itself: when it exists, where it runs, and which signals it takes.

use std::mem::MaybeUninit;
use std::sync::mpsc;
use std::{ptr, thread};

use stratos::{Error, ProgressThread, Qos, Session};

use crate::harness::*;

with_thread! {
    a_session_has_one_thread_until_it_is_closed_or_dropped,
    a_session_dropped_by_a_panic_leaves_no_thread,
    the_thread_takes_none_of_the_program_s_signals,
    the_thread_stays_on_the_cpus_of_the_thread_that_built_its_session,
    the_thread_runs_on_the_cpu_that_is_asked_for,
    a_cpu_that_is_not_allowed_is_an_error_that_names_it,
}

without_thread! {
    a_session_starts_no_thread,
}

/// Runs `work` on the session's thread, as a callback.
fn in_background<T: Send + 'static>(session: &Session, work: fn() -> T) -> T {
    let (flow, (report, reports)) = (session.flow(0, Qos::fifo()).unwrap(), mpsc::channel());
    let send = flow.isend(session.peer(0).unwrap(), 0, "").unwrap();
    send.then(move |_| report.send((thread::current(), work())).unwrap());
    let (thread, result) = reports.recv().unwrap();
    assert_eq!(thread.name(), Some("stratos-bg"));
    result
}

/// Runs `body` in one process. It is given the number of other threads.
fn alone(job: Job, body: impl FnOnce(&Rank, usize) -> Outcome) {
    job.unlinked().run(1, |me| body(me, other_threads().len()));
}

/// The kernel lists a thread for a moment after it has been joined.
fn await_threads(count: usize) {
    eventually(|| other_threads().len() == count);
}

fn a_session_has_one_thread_until_it_is_closed_or_dropped(job: Job) {
    alone(job, |me, threads| {
        // Some of the threads are told to end before they have begun.
        for round in 0..40 {
            let session = me.builder().build()?;
            let flow = session.flow(0, Qos::fifo())?;
            assert_eq!(other_threads().len(), threads + 1);
            if round % 4 < 2 {
                in_background(&session, || ());
            }
            if round % 2 == 0 {
                session.close()?;
            } else {
                drop((session, flow));
            }
            await_threads(threads);
        }
        Ok(())
    });
}

fn a_session_dropped_by_a_panic_leaves_no_thread(job: Job) {
    alone(job, |me, threads| {
        let session = me.builder().build()?;
        let owner = thread::spawn(move || panic!("on purpose, with {session:?}"));
        assert!(owner.join().is_err());
        await_threads(threads);
        Ok(())
    });
}

fn a_session_starts_no_thread(job: Job) {
    alone(job, |me, threads| {
        let _session = me.builder().build()?;
        assert_eq!(other_threads().len(), threads);
        Ok(())
    });
}

/// The signals that are sent to a process as a whole, and that this thread does not block.
fn open_signals() -> Vec<i32> {
    use libc::*;
    let mut mask = MaybeUninit::zeroed();
    // SAFETY: with no new mask, the call only writes the present one.
    assert_eq!(unsafe { pthread_sigmask(SIG_BLOCK, ptr::null(), mask.as_mut_ptr()) }, 0);
    let named = [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGCHLD, SIGIO, SIGPROF, SIGWINCH];
    // SAFETY: the mask has been written.
    let is_open = |signal: &i32| unsafe { sigismember(mask.as_ptr(), *signal) } == 0;
    named.into_iter().chain(SIGRTMIN()..=SIGRTMAX()).filter(is_open).collect()
}

fn the_thread_takes_none_of_the_program_s_signals(job: Job) {
    // The kernel gives a process's signal to any thread that does not block it. A program that blocks one in all its
    // own threads, to read it with `sigwait`, would be killed by it.
    alone(job, |me, _| {
        let before = open_signals();
        assert!(before.contains(&libc::SIGUSR1), "the thread would only have inherited its mask");
        assert_eq!(in_background(&me.builder().build()?, open_signals), []);
        assert_eq!(open_signals(), before);
        Ok(())
    });
}

fn the_thread_stays_on_the_cpus_of_the_thread_that_built_its_session(job: Job) {
    alone(job, |me, _| {
        let all = allowed_cpus();
        assert!(in_background(&me.session, allowed_cpus).iter().all(|cpu| all.contains(cpu)));
        for cpu in [all[0], all[all.len() - 1]] {
            confine_to([cpu]);
            assert_eq!(in_background(&me.builder().build()?, allowed_cpus), [cpu]);
        }
        Ok(())
    });
}

fn the_thread_runs_on_the_cpu_that_is_asked_for(job: Job) {
    alone(job, |me, _| {
        let all = allowed_cpus();
        for cpu in [all[0], all[all.len() - 1]] {
            let session = me.builder().progress(ProgressThread::OnCpu(cpu)).build()?;
            assert_eq!(in_background(&session, allowed_cpus), [cpu]);
            assert_eq!(allowed_cpus(), all, "the caller was moved too");
        }
        Ok(())
    });
}

fn a_cpu_that_is_not_allowed_is_an_error_that_names_it(job: Job) {
    alone(job.on_cores(1), |me, threads| {
        // The first of these exists on most machines, and the kernel would let a thread move to it.
        for cpu in [allowed_cpus()[0] + 1, 100_000, usize::MAX] {
            let refusal = me.builder().progress(ProgressThread::OnCpu(cpu)).build();
            assert_is!(refusal, Err(Error::Invalid { message, .. }) if message.contains(&cpu.to_string()));
        }
        await_threads(threads);
        Ok(())
    });
}
