//! Many more real ranks than cores. Each test starts this binary again, with itself selected, as its ranks.

use std::net::Ipv4Addr;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::{env, process};

use ntest::timeout;
use rustix::process::{Resource, Rlimit, Signal, getrlimit, set_parent_process_death_signal, setrlimit};
use stratos::{Group, Qos, Result, Session, wait_all};

const RANKS: usize = 64;

/// Is set in the ranks.
const IN_RANK: &str = "SCALE_TEST_RANK";

/// Starts the line that a rank prints when it is done, among those of the test harness.
const DONE: &str = "done: ";

/// Every rank sends a short and a long message to every rank, and then does the same by the collective.
fn all_to_all(driver: &str) -> Result<usize> {
    let session = Session::builder().drivers(driver).listen((Ipv4Addr::LOCALHOST, 0).into()).build_from_env()?;
    let (flow, me) = (session.flow(0, Qos::fifo())?, session.rank());
    let world = Group::all(&flow)?;
    // The long one is a rendezvous on both drivers, and a direct copy on shm.
    for len in [1, 4200] {
        let message = |from: usize, to: usize| vec![[from, to]; len];
        let send = |to| Ok(flow.isend(session.peer(to)?, 0, message(me, to))?);
        let sends = (0..RANKS).map(send).collect::<Result<Vec<_>>>()?;
        for from in 0..RANKS {
            let (_, received) = flow.recv_vec::<[usize; 2]>(session.peer(from)?, 0)?;
            assert!(received == message(from, me), "from rank {from}");
        }
        wait_all(sends).into_iter().try_for_each(|send| send.map(drop))?;

        let from = Vec::from_iter((0..RANKS).map(|to| message(me, to))).concat();
        let mut received = vec![[0_usize; 2]; RANKS * len];
        world.alltoall(&from, &mut received).run()?;
        assert!(received == Vec::from_iter((0..RANKS).map(|from| message(from, me))).concat());
    }
    // No rank leaves before this one has come to the barrier.
    assert_eq!(session.peers().into_iter().filter(|&peer| session.driver(peer) == Some(driver)).count(), RANKS - 1);
    world.barrier().run()?;
    session.close().map(|()| me)
}

fn run(test: &str, driver: &str) {
    if env::var_os(IN_RANK).is_some() {
        println!("{DONE}{}", all_to_all(driver).unwrap());
        process::exit(0);
    }
    let mut command = Command::new(env!("CARGO_BIN_EXE_stratos"));
    command.args(["run", "-n", &RANKS.to_string()]).arg(env::current_exe().unwrap());
    command.args([test, "--exact", "--nocapture", "--quiet"]).env_clear().env(IN_RANK, "1");
    let limit = getrlimit(Resource::Nofile);
    let usual = Rlimit { current: limit.current.min(Some(1024)), maximum: limit.current.min(Some(1024)) };
    // SAFETY: the closure makes only system calls. With the first, a test that times out leaves no job behind.
    unsafe {
        command.pre_exec(move || {
            set_parent_process_death_signal(Some(Signal::KILL))?;
            Ok(setrlimit(Resource::Nofile, usual)?)
        })
    };
    let output = command.output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    let mut done: Vec<usize> = stdout.lines().filter_map(|line| line.strip_prefix(DONE)?.parse().ok()).collect();
    done.sort_unstable();
    assert_eq!((output.status.code(), done), (Some(0), Vec::from_iter(0..RANKS)), "{stderr}");
}

#[test]
#[timeout(300_000)]
fn sixty_four_ranks_finish_an_all_to_all_on_shm() {
    run("sixty_four_ranks_finish_an_all_to_all_on_shm", "shm");
}

#[test]
#[timeout(300_000)]
fn sixty_four_ranks_finish_an_all_to_all_on_tcp() {
    run("sixty_four_ranks_finish_an_all_to_all_on_tcp", "tcp");
}
