//! The signals that the launcher takes, read from a descriptor.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};

use nix::sys::signal::{SigHandler, SigSet, SigmaskHow, Signal, signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use rustix::process::Pid;

/// A signal that has arrived.
pub enum Event {
    /// Children have ended. The kernel merges these signals and names only the earliest child.
    Child { earliest: Option<Pid> },
    /// The job is asked to end. A `typed` signal came from the terminal, which sent it to the whole process group.
    End { signal: Signal, typed: bool },
}

/// Blocks the signals in this thread, and in the threads that it starts, until dropped.
pub struct Signals {
    descriptor: SignalFd,
    /// What the ranks get back, since a mask outlives `exec`.
    pub original_mask: SigSet,
}

impl Signals {
    pub fn take() -> io::Result<Self> {
        let mut taken = Signal::SIGCHLD | Signal::SIGINT | Signal::SIGTERM;
        // Inherited as ignored, SIGCHLD would discard the ranks' statuses, and the others could not be forwarded.
        for each in &taken {
            // SAFETY: no handler is installed, and the one returned is not called.
            unsafe { signal(each, SigHandler::SigDfl) }?;
        }
        if !under_nohup() {
            taken.add(Signal::SIGHUP);
        }
        let descriptor = SignalFd::with_flags(&taken, SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK)?;
        Ok(Self { descriptor, original_mask: taken.thread_swap_mask(SigmaskHow::SIG_BLOCK)? })
    }

    /// The next signal, without waiting for one.
    pub fn next(&self) -> io::Result<Option<Event>> {
        let Some(info) = self.descriptor.read_signal()? else { return Ok(None) };
        Ok(Some(match Signal::try_from(info.ssi_signo as i32)? {
            Signal::SIGCHLD => Event::Child { earliest: Pid::from_raw(info.ssi_pid as i32) },
            // The kernel's SIGHUP may go to the session leader alone, so it does not count as typed.
            signal => Event::End { signal, typed: signal == Signal::SIGINT && info.ssi_code == libc::SI_KERNEL },
        }))
    }
}

impl AsFd for Signals {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.descriptor.as_fd()
    }
}

impl Drop for Signals {
    fn drop(&mut self) {
        let _ = self.original_mask.thread_set_mask();
    }
}

fn under_nohup() -> bool {
    // SAFETY: all zeroes is a valid `sigaction`, and with a null new action the call only fills in the old one.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(libc::SIGHUP, std::ptr::null(), &mut action) == 0 && action.sa_sigaction == libc::SIG_IGN
    }
}
