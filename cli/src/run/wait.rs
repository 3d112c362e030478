//! Sleeping on descriptors.

use std::io;
use std::os::fd::BorrowedFd;
use std::time::Instant;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::retry_on_intr;

/// Sleeps until a descriptor has data or has been closed, or until `deadline`. Says of each whether it is ready.
pub fn readable<'a>(
    descriptors: impl IntoIterator<Item = BorrowedFd<'a>>,
    deadline: Option<Instant>,
) -> io::Result<Vec<bool>> {
    let mut watched: Vec<_> = descriptors.into_iter().map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN)).collect();
    retry_on_intr(|| {
        let left = deadline.and_then(|at| Timespec::try_from(at.saturating_duration_since(Instant::now())).ok());
        poll(&mut watched, left.as_ref())
    })?;
    Ok(watched.iter().map(|fd| !fd.revents().is_empty()).collect())
}

/// Sleeps until `descriptor` has room or has failed.
pub fn writable(descriptor: BorrowedFd) -> io::Result<()> {
    retry_on_intr(|| poll(&mut [PollFd::new(&descriptor, PollFlags::OUT)], None))?;
    Ok(())
}
