//! A process that has run out of descriptors.

use std::fs::File;
use std::time::Duration;

use stratos::{Any, Error, Qos};

use crate::support::*;

on_rows! {
    a_dial_with_no_descriptors_names_the_limit: [thread_on, thread_off] [shm, tcp, ofi_tcp, ofi_shm],
    a_dial_to_a_session_with_no_descriptors_names_the_limit: [thread_on, thread_off] [shm, tcp, ofi_tcp, ofi_shm],
    a_session_with_no_descriptors_spins_no_core: [thread_on, thread_off] [shm, tcp, ofi_tcp, ofi_shm],
    making_a_session_with_no_descriptors_names_the_limit: [thread_on] [shm, tcp, ofi_tcp, ofi_shm],
}

/// More than opening a link ever needs at once.
const ENOUGH: usize = 8;

/// Takes all the descriptors that this process may have but `spare`, until the files are dropped.
fn use_up_descriptors(spare: usize) -> Vec<File> {
    let limit = libc::rlimit { rlim_cur: 128, rlim_max: 128 };
    // SAFETY: the pointer is valid for the call.
    assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_NOFILE, &limit) }, 0);
    let mut files = Vec::from_iter(std::iter::from_fn(|| File::open("/dev/null").ok()));
    files.truncate(files.len() - spare);
    files
}

#[track_caller]
fn assert_names_the_limit(error: &Error) {
    assert!(error.to_string().contains("ulimit -n"), "{error}");
}

/// Rank 1 dials rank 0 while one of them is `short`, with more and more to spare, so that each step of the opening is
/// the one to fail. The link that they have already goes on, and the same dial succeeds afterwards.
fn dial_with_one_end_short(job: Job, short: usize) {
    job.pair(|me, peer| {
        for spare in 0..=ENOUGH {
            let session = me.builder().build()?;
            let (flow, address) = (session.flow(0, Qos::fifo())?, me.addresses_of(&session).swap_remove(0));
            let files = (me.index == short).then(|| use_up_descriptors(spare));
            me.meet_idle();
            println!("{spare} to spare");
            // More than once, since whatever lets a session refuse must be there again for the next.
            for _ in 0..if me.leads() { 0 } else { 3 } {
                match session.connect_timeout(&address, 5 * NOTICE) {
                    Ok(answer) => assert!(answer.is_some() && spare > 0, "{answer:?}"),
                    Err(error) if spare < ENOUGH => assert_names_the_limit(&error),
                    Err(error) => panic!("{error}"),
                }
            }
            me.meet_serving(&session);
            me.exchange(&me.flow, peer, 0, MIB);
            drop(files);
            me.meet_idle();
            if me.leads() {
                expect_payload(&flow, flow.probe(Any, Any)?.peer(), 1, MIB);
            } else {
                send_payload(&flow, session.connect(&address)?, 1, MIB);
            }
            me.meet_serving(&session);
        }
        Ok(())
    });
}

fn a_dial_with_no_descriptors_names_the_limit(job: Job) {
    dial_with_one_end_short(job, 1);
}

fn a_dial_to_a_session_with_no_descriptors_names_the_limit(job: Job) {
    dial_with_one_end_short(job, 0);
}

fn a_session_with_no_descriptors_spins_no_core(job: Job) {
    const WATCH: Duration = Duration::from_secs(1);
    job.unlinked().run(2, |me| {
        let files = me.leads().then(|| use_up_descriptors(0));
        me.meet_idle();
        let waiting = (!me.leads()).then(|| [(); 20].map(|()| Stranger::connect(&me.addresses[0])));
        me.meet_idle();
        if me.leads() {
            // Half of the time in a wait, and half away.
            let (mut receive, start) = (me.flow.irecv(Any, 0, blank(MIB))?, cpu_time());
            assert!(!receive.wait_timeout(WATCH / 2));
            std::thread::sleep(WATCH / 2);
            let used = cpu_time() - start;
            assert!(used < WATCH / 20, "{used:?} of CPU time in {WATCH:?}");
            drop(files);
            me.meet_idle();
            assert_payload(&receive.wait()?.1, 0, MIB);
        } else {
            me.meet_idle();
            send_payload(&me.flow, me.session.connect(&me.addresses[0])?, 0, MIB);
        }
        drop(waiting);
        Ok(())
    });
}

fn making_a_session_with_no_descriptors_names_the_limit(job: Job) {
    job.unlinked().run(1, |me| {
        let held = descriptors().len();
        let needed = (0..64).find(|&spare| {
            let files = use_up_descriptors(spare);
            let made = me.builder().build().inspect_err(assert_names_the_limit).is_ok();
            drop(files);
            assert_eq!(descriptors().len(), held, "with {spare} to spare");
            made
        });
        assert_is!(needed, Some(1..));
        Ok(())
    });
}
