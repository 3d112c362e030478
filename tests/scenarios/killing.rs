//! SIGKILL: how soon the survivors hear of it, and what it leaves behind.

use std::io::{self, BufRead, BufReader, PipeWriter, Write};
use std::time::Duration;
use std::{env, fs, thread};

use stratos::{Address, Any, Error, Qos};

use crate::support::*;

without_thread! {
    peers_killed_before_the_handshake_in_a_payload_or_idle_fail_within_two_seconds,
}

// libfabric's `shm` needs files, and leaves them.
on_rows! {
    ranks_killed_at_any_moment_leave_no_file_and_need_no_dev_shm: [thread_on] [shm, shm_without_copies, tcp, ofi_tcp],
}

fn peers_killed_before_the_handshake_in_a_payload_or_idle_fail_within_two_seconds(job: Job) {
    job.run(5, |me| {
        // Rank 1 has a second session that never answers. Rank 2 is sending, and rank 3 is idle. Rank 4 survives.
        let unanswering = me.builder().build()?;
        let address = me.addresses_of(&unanswering).swap_remove(1);
        let mut doomed = Vec::new();
        if me.leads() {
            assert_eq!(me.session.connect_timeout(&address, Duration::from_millis(10))?, None);
            doomed.extend([2, 3].map(|rank| (me.flow.irecv(me.peer(rank), 0, blank(LARGE)).unwrap(), me.peer(rank))));
        }
        let _send = (me.index == 2).then(|| me.flow.isend(me.peer(0), 0, blank(LARGE)).unwrap());
        me.step_together(4);
        if matches!(me.index, 1..=3) {
            me.die();
        }
        me.meet_idle();
        if me.leads() {
            assert_is!(me.session.connect_timeout(&address, NOTICE), Err(Error::PeerFailed { .. }));
            doomed.into_iter().for_each(|(request, victim)| assert_fails_within(NOTICE, request, victim));
        }
        me.exchange(&me.flow, me.peer(4 - me.index), 0, LARGE);
        Ok(())
    });
}

/// Where a library might put a file. The first is also the working directory.
const PLACES: [&str; 3] = ["/tmp", "/var/tmp", "/dev/shm"];

/// Gives the rank an empty file system of one page in each place.
fn shrink_file_systems(_: &Seat) {
    for place in PLACES {
        shell(&format!("mount -t tmpfs -o size=4k tiny {place}"));
    }
    env::set_current_dir(PLACES[0]).unwrap();
    set_variable("TMPDIR", PLACES[0]);
}

/// Reports its address, links to the earlier workers, and floods them while it receives. It reports again once more
/// has arrived than any ring holds. Its peers die around it, so it bears with errors.
fn work(me: &Rank, earlier: Vec<Address>, mut report: PipeWriter) -> Outcome {
    let session = me.builder().build()?;
    let flow = session.flow(0, Qos::fifo())?;
    writeln!(report, "{}", session.address())?;
    for address in earlier {
        let (session, flow) = (session.clone(), flow.clone());
        thread::spawn(move || {
            let (peer, messages) = (session.connect(&address)?, SIZES.map(|len| payload(0, len)));
            messages.iter().cycle().try_for_each(|message| flow.send(peer, 0, message))
        });
    }
    for (count, (status, bytes)) in (0..).filter_map(|_| flow.recv_vec(Any, Any).ok()).enumerate() {
        assert_payload(&bytes, 0, status.len());
        if count == 8 * SIZES.len() {
            writeln!(report, "busy")?;
        }
    }
    unreachable!("a worker is killed")
}

fn ranks_killed_at_any_moment_leave_no_file_and_need_no_dev_shm(job: Job) {
    job.in_namespaces(|_| "--mount --ipc").prepared_by(shrink_file_systems).unlinked().run(1, |me| {
        let listed = |table| fs::read_to_string(table).unwrap().lines().count();
        let (sockets, mut random) = (listed("/proc/net/unix"), fastrand::Rng::with_seed(0));
        for round in 0..24 {
            let (mut workers, mut addresses, mut reports) = (Vec::new(), Vec::new(), Vec::new());
            for index in 0..4 {
                let (reader, writer) = io::pipe()?;
                workers.push(forked(|| work(me, addresses.clone(), writer)));
                reports.push(BufReader::new(reader).lines());
                // The last may be killed before it has a session.
                if index < 3 {
                    addresses.push(reports[index].next().unwrap()?.parse()?);
                }
            }
            if round % 3 == 0 {
                reports[..3].iter_mut().for_each(|lines| assert_eq!(lines.next().unwrap().unwrap(), "busy"));
            }
            thread::sleep(Duration::from_micros(random.u64(..1 << (round / 2 + 2))));
            random.shuffle(&mut workers);
            workers.iter().for_each(|worker| signal(worker.pid, libc::SIGKILL));
            workers.into_iter().for_each(Forked::expect_killed);

            for place in PLACES {
                assert_is!(fs::read_dir(place)?.next(), None);
            }
            assert_eq!(listed("/proc/sysvipc/shm"), 1, "a System V segment is left");
        }
        // Sockets that were on their way to a dead process are collected a little later.
        eventually(|| listed("/proc/net/unix") == sockets);
        Ok(())
    });
}
