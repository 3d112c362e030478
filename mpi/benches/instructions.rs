//! Counts, under valgrind's callgrind, the instructions that the MPI layer adds to one 8 B send and one receive on `shm`.
//!
//! Its argument is the prefix of an installed Stratos. Two ranks take turns to send batches, and each lets the other's
//! arrive before it receives, so nothing that is counted has to spin.

use std::error::Error;
use std::ffi::c_int;
use std::hint::black_box;
use std::path::Path;
use std::process::Command;
use std::ptr::null_mut;
use std::time::Duration;

use libloading::Library;
use stratos::{Qos, Session};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const BATCHES: usize = 100;
const BATCH: usize = 50;
const PAUSE: Duration = Duration::from_millis(10);

/// The most that the layer may add to the blocking calls.
const GOAL: f64 = 100.0;

/// From the standard ABI.
const WORLD: usize = 0x101;
const DOUBLE: usize = 0x214;

/// Callgrind counts only inside this function.
#[inline(never)]
fn counted(call: &mut impl FnMut()) {
    (0..BATCH).for_each(|_| call());
}

/// Only rank 0 is counted.
fn exchange(rank: usize, mut send: impl FnMut(), mut receive: impl FnMut()) {
    // The first batch opens the link.
    for is_counted in (0..=BATCHES).map(|batch| batch > 0) {
        match rank {
            0 if is_counted => {
                counted(&mut send);
                std::thread::sleep(PAUSE);
                counted(&mut receive);
            }
            0 => (0..2 * BATCH).for_each(|turn| if turn < BATCH { send() } else { receive() }),
            _ => (0..2 * BATCH).for_each(|turn| if turn < BATCH { receive() } else { send() }),
        }
    }
}

fn in_rust(blocks: bool) -> Result<()> {
    let session = Session::from_env()?;
    let (rank, flow) = (session.rank(), session.flow(0, Qos::fifo())?);
    // The compiler must not know more of the message than it would in a program that sends several.
    let (peer, tag, out) = black_box((session.peer(1 - rank)?, 0, &[1.0_f64][..]));
    let mut into = black_box(vec![0.0_f64]);
    if blocks {
        exchange(rank, || flow.send(peer, tag, out).unwrap(), || assert!(flow.recv(peer, tag, &mut into).is_ok()));
    } else {
        let receive = || into = flow.irecv(peer, tag, std::mem::take(&mut into)).unwrap().wait().unwrap().1;
        exchange(rank, || assert!(flow.isend(peer, tag, out).unwrap().wait().is_ok()), receive);
    }
    Ok(session.close()?)
}

fn in_mpi(blocks: bool, library: &Path) -> Result<()> {
    type Send = unsafe extern "C" fn(*const f64, c_int, usize, c_int, c_int, usize) -> c_int;
    type WithOneMore<T> = unsafe extern "C" fn(*const f64, c_int, usize, c_int, c_int, usize, *mut T) -> c_int;
    type Status = [c_int; 8];
    // SAFETY: these are the standard's signatures, and each buffer outlasts its call. An error ends the job.
    unsafe {
        let mpi = Box::leak(Box::new(Library::new(library)?));
        let (send, recv) = (*mpi.get::<Send>(b"MPI_Send")?, *mpi.get::<WithOneMore<Status>>(b"MPI_Recv")?);
        let (isend, irecv) =
            (*mpi.get::<WithOneMore<usize>>(b"MPI_Isend")?, *mpi.get::<WithOneMore<usize>>(b"MPI_Irecv")?);
        let wait = *mpi.get::<unsafe extern "C" fn(*mut usize, *mut Status) -> c_int>(b"MPI_Wait")?;
        let (mut rank, mut value, mut status, mut requests) = (0, 0.0, Status::default(), [0; 2]);
        mpi.get::<unsafe extern "C" fn(*mut c_int, *mut u8) -> c_int>(b"MPI_Init")?(null_mut(), null_mut());
        mpi.get::<unsafe extern "C" fn(usize, *mut c_int) -> c_int>(b"MPI_Comm_rank")?(WORLD, &mut rank);
        let (peer, value, [sending, receiving]) = (1 - rank, &raw mut value, &mut requests);
        if blocks {
            let receive = || _ = recv(value, 1, DOUBLE, peer, 0, WORLD, &mut status);
            exchange(rank as usize, || _ = send(&1.0, 1, DOUBLE, peer, 0, WORLD), receive);
        } else {
            let receive = || _ = (irecv(value, 1, DOUBLE, peer, 0, WORLD, receiving), wait(receiving, &mut status));
            let send = || _ = (isend(&1.0, 1, DOUBLE, peer, 0, WORLD, sending), wait(sending, null_mut()));
            exchange(rank as usize, send, receive);
        }
        mpi.get::<unsafe extern "C" fn() -> c_int>(b"MPI_Finalize")?();
    }
    Ok(())
}

fn count(prefix: &Path, layer: &str, calls: &str) -> Result<f64> {
    let output = Command::new(prefix.join("bin/stratos"))
        .args(["run", "-n", "2", "valgrind", "--tool=callgrind", "--callgrind-out-file=/dev/null"])
        .arg("--toggle-collect=instructions::counted")
        .arg(std::env::current_exe()?)
        .args([layer, calls])
        .arg(prefix.join("lib/libmpi_abi.so.1"))
        .envs([("STRATOS_DRIVERS", "shm"), ("STRATOS_PROGRESS", "off")])
        .output()?;
    let report = String::from_utf8_lossy(&output.stderr);
    let totals = report.lines().filter_map(|line| line.split_once("Collected : ")?.1.parse::<u64>().ok());
    let total = totals.max().filter(|_| output.status.success()).ok_or_else(|| report.to_string())?;
    Ok(total as f64 / (BATCHES * BATCH) as f64)
}

fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    let prefix = match &arguments[..] {
        [layer, calls, _] if layer == "rust" => return in_rust(calls == "blocking"),
        [_, calls, library] => return in_mpi(calls == "blocking", library.as_ref()),
        [prefix] => Path::new(prefix),
        _ => return Err("give the prefix of an installed Stratos, or run `make bench-mpi`".into()),
    };
    println!("calls          rust   mpi  added");
    for calls in ["blocking", "non-blocking"] {
        let (rust, mpi) = (count(prefix, "rust", calls)?, count(prefix, "mpi", calls)?);
        println!("{calls:12} {rust:6.0} {mpi:5.0} {:6.0}", mpi - rust);
        if calls == "blocking" && mpi - rust >= GOAL {
            return Err(format!("the layer should add under {GOAL}").into());
        }
    }
    Ok(())
}
