//! A message whose length no 32 bits hold.

use std::fs::File;
use std::io::Write;
use std::os::fd::{AsRawFd, FromRawFd};
use std::{env, ptr, slice};

use stratos::{Any, Flow, Peer};

use crate::support::*;

with_thread! {
    four_gibibytes_and_one_byte_arrive_whole,
}

on_rows! {
    four_gibibytes_and_one_byte_can_be_sent_to_oneself: [thread_on] [shm],
}

const LEN: usize = 4096 * MIB + 1;

/// The message repeats after this: whole pages of any size, and no power of two, so that an offset that wraps shows.
const PERIOD: usize = 17 * 64 * KIB;

/// One period is mapped again and again, so the sender needs no memory to speak of.
fn message() -> &'static [u8] {
    // SAFETY: the name ends in a NUL.
    let descriptor = unsafe { libc::memfd_create(c"period".as_ptr(), 0) };
    assert!(descriptor >= 0);
    // SAFETY: the descriptor is new.
    let mut file = unsafe { File::from_raw_fd(descriptor) };
    file.write_all(&payload(0, PERIOD)).unwrap();
    let map = |at: *mut u8, len, flags| {
        // SAFETY: `at` is null, or lies with its `len` bytes in the first mapping, which nothing refers to yet.
        let start =
            unsafe { libc::mmap(at.cast(), len, libc::PROT_READ, libc::MAP_SHARED | flags, file.as_raw_fd(), 0) };
        assert_ne!(start, libc::MAP_FAILED);
        start.cast::<u8>()
    };
    let start = map(ptr::null_mut(), LEN.next_multiple_of(PERIOD), 0);
    for offset in (0..LEN).step_by(PERIOD) {
        map(start.wrapping_add(offset), PERIOD, libc::MAP_FIXED);
    }
    // SAFETY: all of it is mapped for good, and nothing writes to the file again.
    unsafe { slice::from_raw_parts(start, LEN) }
}

/// Waits until no other case holds such a message, and keeps them waiting until the file is dropped.
fn turn_for_memory() -> File {
    let file = File::open(env::current_exe().unwrap()).unwrap();
    file.lock().unwrap();
    file
}

fn receive(flow: &Flow, from: Peer) -> Outcome {
    const SPARE: usize = 64;
    let _turn = turn_for_memory();
    assert_eq!(flow.probe(from, Any)?.len(), LEN);
    let mut buffer = vec![0_u8; LEN + SPARE];
    buffer[LEN - 1..].copy_from_slice(&blank(1 + SPARE));
    assert_eq!(flow.recv(from, 0, &mut buffer)?.len(), LEN);
    let period = payload(0, PERIOD);
    buffer[..LEN].chunks(PERIOD).for_each(|chunk| assert_same(chunk, &period[..chunk.len()]));
    assert_blank(&buffer[LEN..]);
    Ok(())
}

fn four_gibibytes_and_one_byte_arrive_whole(job: Job) {
    job.pair(|me, peer| {
        if me.leads() {
            me.flow.send(peer, 0, message())?;
        } else {
            receive(&me.flow, peer)?;
        }
        me.exchange(&me.flow, peer, 1, 0);
        Ok(())
    });
}

fn four_gibibytes_and_one_byte_can_be_sent_to_oneself(job: Job) {
    job.unlinked().run(1, |me| {
        let this = me.session.peer(0)?;
        let send = me.flow.isend(this, 0, message())?;
        receive(&me.flow, this)?;
        Ok(send.wait().map(drop)?)
    });
}
