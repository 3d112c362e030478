//! Keeps sockets from forked children.
//!
//! A peer learns of a process's death when its sockets close, which they would not while a child held copies of them.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, Once, PoisonError};

/// Not `parking_lot`'s, whose release in a child could wait for a thread that is not there.
static SOCKETS: Mutex<BTreeSet<RawFd>> = Mutex::new(BTreeSet::new());
static GENERATION: AtomicU32 = AtomicU32::new(0);

type Sockets = MutexGuard<'static, BTreeSet<RawFd>>;

thread_local! {
    /// The lock, while this thread is in `fork`.
    static HELD: Cell<Option<ManuallyDrop<Sockets>>> = const { Cell::new(None) };
}

/// A number that a forked child does not share with its parent, once that has made a socket.
#[inline]
pub fn fork_generation() -> u32 {
    GENERATION.load(Relaxed)
}

fn lock() -> Sockets {
    SOCKETS.lock().unwrap_or_else(PoisonError::into_inner)
}

extern "C" fn before_fork() {
    HELD.set(Some(ManuallyDrop::new(lock())));
}

extern "C" fn in_parent() {
    drop(HELD.take().map(ManuallyDrop::into_inner));
}

extern "C" fn in_child() {
    GENERATION.fetch_add(1, Relaxed);
    let Some(mut held) = HELD.take().map(ManuallyDrop::into_inner) else { return };
    // The allocator may not be fit for use yet, so the set is not freed.
    for &socket in ManuallyDrop::new(std::mem::take(&mut *held)).iter() {
        // SAFETY: the child has one thread. The number stays taken, by something inert, for whatever still owns it.
        unsafe {
            libc::close(socket);
            let inert = libc::eventfd(0, libc::EFD_CLOEXEC);
            if inert != socket {
                libc::dup3(inert, socket, libc::O_CLOEXEC);
                libc::close(inert);
            }
        }
    }
}

/// A socket that no forked child gets.
pub(crate) struct Private<T: AsFd>(ManuallyDrop<T>);

impl<T: AsFd> Private<T> {
    /// No thread forks while `make` runs, so that must not block.
    pub fn new<E>(make: impl FnOnce() -> Result<T, E>) -> Result<Private<T>, E> {
        static HANDLERS: Once = Once::new();
        // SAFETY: the handlers are fit to run round a fork, and the C library forgets them if this code is unloaded.
        HANDLERS.call_once(|| _ = unsafe { libc::pthread_atfork(Some(before_fork), Some(in_parent), Some(in_child)) });
        let mut sockets = lock();
        let socket = make()?;
        sockets.insert(socket.as_fd().as_raw_fd());
        Ok(Private(ManuallyDrop::new(socket)))
    }
}

impl<T: AsFd> Deref for Private<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T: AsFd> AsFd for Private<T> {
    #[inline]
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

impl<T: AsFd> Drop for Private<T> {
    fn drop(&mut self) {
        let mut sockets = lock();
        sockets.remove(&self.0.as_fd().as_raw_fd());
        // SAFETY: it is not used again. It closes under the lock, so that no child gets it unlisted.
        unsafe { ManuallyDrop::drop(&mut self.0) };
    }
}
