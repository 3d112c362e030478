//! Copies straight between two processes, by `process_vm_readv` and `process_vm_writev`.
//!
//! Each end's buffers lie behind a *gate* in shared memory. The peer claims the gate for each slice that it copies.
//! An end that gives up a link shuts its gate, and has its buffers back once no claim is open or the peer has gone.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::process::{Pid, PidfdFlags};

use super::lanes::{Remote, Watch};
use super::segment::Segment;
use crate::system::{hung_up, random_bytes};
use crate::{Attempt, Direction, RegionCopy, RegionKey, Regions};

/// The gate's top bit; the others count claims.
const SHUT: u32 = 1 << 31;

/// The process at the other end, if it is in view of this one's PID namespace.
pub(super) struct Process {
    pid: Pid,
    pidfd: OwnedFd,
    /// Whether it has ever been shown a buffer.
    was_shown: AtomicBool,
}

impl Process {
    pub fn find(pid: i32) -> Option<Process> {
        let pid = Pid::from_raw(pid)?;
        let pidfd = rustix::process::pidfd_open(pid, PidfdFlags::empty()).ok()?;
        Some(Process { pid, pidfd, was_shown: false.into() })
    }

    /// Whether it has exited, or closed the link, which it does only between copies or by `exec`.
    fn has_gone(&self, peer: &Remote) -> bool {
        let mut watched = [PollFd::new(&self.pidfd, PollFlags::IN), PollFd::new(&peer.socket, PollFlags::RDHUP)];
        let look = || rustix::event::poll(&mut watched, Some(&Timespec::default()));
        rustix::io::retry_on_intr(look).is_ok_and(|ready| ready > 0)
    }

    /// # Safety
    /// `len` bytes at `local` are valid for the direction.
    unsafe fn copy(&self, direction: Direction, local: *mut u8, remote: u64, len: usize) -> bool {
        let local = libc::iovec { iov_base: local.cast(), iov_len: len };
        let remote = libc::iovec { iov_base: remote as *mut _, iov_len: len };
        let call = match direction {
            Direction::Push => libc::process_vm_writev,
            Direction::Pull => libc::process_vm_readv,
        };
        // SAFETY: the caller vouches for the local bytes, and the kernel checks the remote ones.
        unsafe { call(self.pid.as_raw_pid(), &local, 1, &remote, 1, 0) == len as isize }
    }

    /// Tries to read the peer's cookie, which shows both that copies are allowed and that this is the right process.
    pub fn probe(&self, segment: &Segment) -> bool {
        let (mut found, theirs) = (0_u64, segment.theirs());
        let address = theirs.cookie_address.load(Relaxed);
        // SAFETY: `found` has 8 bytes.
        let read = unsafe { self.copy(Direction::Pull, (&raw mut found).cast(), address, 8) };
        let allowed = read && found == theirs.cookie.load(Relaxed);
        segment.ours().can_copy.store(allowed.into(), SeqCst);
        allowed
    }
}

/// Leaves a cookie for the peer's [`Process::probe`].
pub(super) fn offer_cookie(segment: &Segment) -> io::Result<()> {
    let ours = segment.ours();
    ours.cookie.store(u64::from_ne_bytes(random_bytes()?), Relaxed);
    ours.cookie_address.store(ours.cookie.as_ptr() as u64, SeqCst);
    Ok(())
}

/// Stops the peer from starting copies, and says whether it is clear of this end's buffers.
pub(super) fn shut_gate(peer: &Remote, process: &Process) -> bool {
    let claims = peer.segment.ours().gate.0.fetch_or(SHUT, SeqCst) & !SHUT;
    let is_clear = claims == 0 || !process.was_shown.load(Relaxed) || process.has_gone(peer);
    if !is_clear {
        // The count may be a stray write, which nothing would undo. A peer that hears of the end hangs up too.
        let _ = rustix::net::shutdown(&peer.socket, rustix::net::Shutdown::Write);
    }
    is_clear
}

pub(super) struct ProcessRegions {
    watch: Arc<Watch>,
    process: Arc<Process>,
    can_copy: bool,
    finished: Option<u64>,
}

impl ProcessRegions {
    pub fn new(watch: Arc<Watch>, process: Arc<Process>, can_copy: bool) -> ProcessRegions {
        ProcessRegions { watch, process, can_copy, finished: None }
    }

    fn peer(&self) -> &Remote {
        self.watch.peer.as_ref().expect("regions are made for links between processes")
    }
}

impl Regions for ProcessRegions {
    unsafe fn expose(&mut self, buffer: *mut u8, _len: usize) -> Attempt<RegionKey> {
        match self.peer().segment.theirs().can_copy.load(Relaxed) {
            0 => Attempt::Refused,
            _ => {
                self.process.was_shown.store(true, Relaxed);
                Attempt::Accepted([buffer.expose_provenance() as u64, 0])
            }
        }
    }

    fn revoke(&mut self, _key: RegionKey) -> bool {
        true
    }

    unsafe fn start(&mut self, copy: RegionCopy) -> io::Result<Attempt<()>> {
        if !self.can_copy {
            return Ok(Attempt::Refused);
        }
        if self.finished.is_some() {
            return Ok(Attempt::Again);
        }
        let peer = self.peer();
        let gate = &peer.segment.theirs().gate.0;
        // A dead peer's number may by now belong to another process.
        let open = gate.fetch_add(1, SeqCst) & SHUT == 0 && !self.process.has_gone(peer);
        let remote = copy.key[0].wrapping_add(copy.offset as u64);
        // SAFETY: the caller vouches for the local slice.
        let copied = open && unsafe { self.process.copy(copy.direction, copy.local, remote, copy.len) };
        gate.fetch_sub(1, SeqCst);
        if !open {
            return Err(hung_up());
        }
        // The kernel also refuses some kinds of memory, and may change its mind about a process. Frames still work.
        self.finished = copied.then_some(copy.token);
        Ok(if copied { Attempt::Accepted(()) } else { Attempt::Refused })
    }

    fn finished(&mut self) -> Option<u64> {
        self.finished.take()
    }
}

#[cfg(all(test, not(loom)))]
#[path = "regions_tests.rs"]
mod tests;
