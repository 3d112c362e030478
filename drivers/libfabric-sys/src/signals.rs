//! Keeps the program's signal handlers, which libfabric and the libraries that it needs replace unasked.

use std::ffi::c_int;
use std::{mem, ptr};

use parking_lot::{ReentrantMutex, ReentrantMutexGuard};

/// Those taken by the PSM libraries as they load, and by the `shm` provider as it opens an endpoint.
const TAKEN: [c_int; 6] = [libc::SIGINT, libc::SIGTERM, libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGABRT];

/// Without it, one thread could save what libfabric had just installed on another, and put that back last.
static TURN: ReentrantMutex<()> = ReentrantMutex::new(());

/// Puts back, when dropped, the signal handlers that were in place when it was made.
///
/// Hold one across `fi_endpoint` and `fi_enable`. Guards on different threads take turns; on one thread they nest.
#[must_use = "the handlers are put back when the guard is dropped"]
pub struct SignalGuard {
    saved: [libc::sigaction; TAKEN.len()],
    _turn: ReentrantMutexGuard<'static, ()>,
}

impl SignalGuard {
    /// Saves the handlers.
    pub fn save() -> Self {
        let turn = TURN.lock();
        Self { saved: TAKEN.map(action), _turn: turn }
    }
}

impl Drop for SignalGuard {
    fn drop(&mut self) {
        for (signal, saved) in TAKEN.into_iter().zip(&self.saved) {
            if action(signal).sa_sigaction != saved.sa_sigaction {
                // SAFETY: this is the action that the program had for this signal.
                unsafe { libc::sigaction(signal, saved, ptr::null_mut()) };
            }
        }
    }
}

fn action(signal: c_int) -> libc::sigaction {
    // SAFETY: zeros are a valid action, and with no new action the call only reads.
    unsafe {
        let mut action = mem::zeroed();
        libc::sigaction(signal, ptr::null(), &mut action);
        action
    }
}
