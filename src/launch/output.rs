//! Saves a rank's last words, before it does something that makes the launcher end the job.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::FileTypeExt;
use std::time::{Duration, Instant};
use std::{ptr, thread};

/// Flushes Rust's stdout and all of C's streams.
pub(super) fn flush() {
    let _ = io::stdout().flush();
    // SAFETY: a null stream stands for all of them.
    unsafe { libc::fflush(ptr::null_mut()) };
}

/// Waits, up to `limit`, for the launcher to read what has been written. Hydra drops the rest when it gets an abort.
pub(super) fn wait_until_read(limit: Duration) {
    let start = Instant::now();
    for stream in [io::stdout().as_fd(), io::stderr().as_fd()] {
        while is_unread(stream).unwrap_or(false) && start.elapsed() < limit {
            thread::sleep(Duration::from_millis(1));
        }
    }
}

fn is_unread(stream: BorrowedFd<'_>) -> io::Result<bool> {
    let is_pipe = File::from(stream.try_clone_to_owned()?).metadata()?.file_type().is_fifo();
    Ok(is_pipe && rustix::io::ioctl_fionread(stream)? > 0)
}
