//! Forked children of a rank, and signals to processes of the job.

use std::os::unix::process::ExitStatusExt;
use std::panic::{self, AssertUnwindSafe};
use std::process::ExitStatus;
use std::{fs, io};

use super::{Outcome, clear_files_of};

/// No child outlives its test by longer than this, in seconds.
const LIFETIME: u32 = 120;

#[must_use]
pub struct Forked {
    pub pid: u32,
}

/// Gives `None` in the child, which must go on to [`end_child`].
pub fn fork() -> Option<Forked> {
    // SAFETY: a rank's other threads wait, or are a session's. That the child can live with those is under test.
    let pid = unsafe { libc::fork() };
    if pid == 0 {
        // SAFETY: the child never meets. The supervisor learns of a rank's end from the last close of this socket.
        unsafe { (libc::close(libc::STDIN_FILENO), libc::alarm(LIFETIME)) };
        return None;
    }
    Some(Forked { pid: pid.try_into().map_err(|_| io::Error::last_os_error()).unwrap() })
}

/// Runs `body`, and exits with 1 if it panics.
pub fn end_child(body: impl FnOnce() -> Outcome) -> ! {
    let panicked = panic::catch_unwind(AssertUnwindSafe(body)).is_err();
    // SAFETY: the call has no preconditions.
    unsafe { libc::_exit(panicked.into()) }
}

/// Runs `body` in a child.
pub fn forked(body: impl FnOnce() -> Outcome) -> Forked {
    fork().unwrap_or_else(|| end_child(body))
}

impl Forked {
    fn wait(self) -> ExitStatus {
        let mut status = 0;
        // SAFETY: `status` is valid to write.
        assert_eq!(unsafe { libc::waitpid(self.pid as i32, &mut status, 0) }, self.pid as i32);
        clear_files_of(self.pid);
        ExitStatus::from_raw(status)
    }

    #[track_caller]
    pub fn expect_success(self) {
        let status = self.wait();
        assert!(status.success(), "the child ended with {status}");
    }

    #[track_caller]
    pub fn expect_killed(self) {
        let status = self.wait();
        assert_eq!(status.signal(), Some(libc::SIGKILL), "the child ended with {status}");
    }
}

#[track_caller]
pub fn signal(pid: u32, signal: libc::c_int) {
    // SAFETY: the call has no preconditions.
    assert_eq!(unsafe { libc::kill(pid as i32, signal) }, 0, "{}", io::Error::last_os_error());
}

/// Returns once another process has sent SIGCONT.
pub fn stop_this_process() {
    // SAFETY: the call has no preconditions.
    assert_eq!(unsafe { libc::raise(libc::SIGSTOP) }, 0);
}

/// The letter that `ps` shows, such as `T` for stopped and `Z` for dead.
pub fn state_of(pid: u32) -> char {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).unwrap();
    stat.rsplit_once(") ").unwrap().1.chars().next().unwrap()
}
