//! Saves a rank's last words, before it does something that makes the launcher end the job.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::FileTypeExt;
use std::sync::mpsc;
use std::time::{Duration, Instant};
use std::{ptr, thread};

unsafe extern "C" {
    static stdout: *mut libc::FILE;
}

/// Flushes Rust's stdout and all of C's streams. Gives false if that takes longer than `limit`.
///
/// Another thread may hold a stream's lock for ever, as one that reads stdin does. So each flush has a thread.
pub(super) fn flush(limit: Duration) -> bool {
    let flushes: [fn(); 3] = [
        || _ = io::stdout().flush(),
        // SAFETY: the C library's own stream.
        || _ = unsafe { libc::fflush(stdout) },
        // SAFETY: a null stream stands for all of them.
        || _ = unsafe { libc::fflush(ptr::null_mut()) },
    ];
    let (running, all_ended) = mpsc::channel::<()>();
    for flush in flushes {
        let running = running.clone();
        let spawned = thread::Builder::new().spawn(move || {
            flush();
            drop(running);
        });
        spawned.map_or_else(|_| flush(), drop);
    }
    drop(running);
    all_ended.recv_timeout(limit) == Err(mpsc::RecvTimeoutError::Disconnected)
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
