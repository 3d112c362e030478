//! The lock, parking and the clock, as the models have them.

use std::ops::{Add, Deref, DerefMut, Sub};
use std::sync::atomic::{self, Ordering};
use std::time::Duration;

use crate::models::kernel;

/// Two turns are enough to go round a loop.
pub const fn spins(_count: u32) -> u32 {
    2
}

/// Loom's lock, with the methods of `parking_lot`'s.
pub struct Mutex<T>(loom::sync::Mutex<T>);

pub struct MutexGuard<'a, T> {
    mutex: &'a Mutex<T>,
    held: Option<loom::sync::MutexGuard<'a, T>>,
}

impl<T> Mutex<T> {
    pub fn new(value: T) -> Self {
        Mutex(loom::sync::Mutex::new(value))
    }

    pub fn lock(&self) -> MutexGuard<'_, T> {
        MutexGuard { mutex: self, held: Some(self.0.lock().unwrap()) }
    }

    pub fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
        // Without a step, loom sees no reason to try this while another thread holds the lock.
        kernel::step();
        self.0.try_lock().ok().map(|held| MutexGuard { mutex: self, held: Some(held) })
    }
}

impl<T> MutexGuard<'_, T> {
    pub fn unlocked<R>(guard: &mut Self, work: impl FnOnce() -> R) -> R {
        guard.held = None;
        let result = work();
        *guard = guard.mutex.lock();
        result
    }

    pub fn unlocked_fair<R>(guard: &mut Self, work: impl FnOnce() -> R) -> R {
        Self::unlocked(guard, work)
    }
}

impl<T> Deref for MutexGuard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.held.as_ref().expect("the lock is held")
    }
}

impl<T> DerefMut for MutexGuard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        self.held.as_mut().expect("the lock is held")
    }
}

/// A hint. A load gives the latest value: trying each stale one too would multiply the runs at every turn of a spin.
pub struct AtomicU32(atomic::AtomicU32);

impl AtomicU32 {
    pub fn new(value: u32) -> Self {
        AtomicU32(value.into())
    }

    pub fn load(&self, ordering: Ordering) -> u32 {
        kernel::step();
        self.0.load(ordering)
    }
}

impl Deref for AtomicU32 {
    type Target = atomic::AtomicU32;

    fn deref(&self) -> &atomic::AtomicU32 {
        &self.0
    }
}

/// Loom's own `unpark` also wakes a thread that waits for a lock, so parking is left to the kernel.
pub mod thread {
    use std::time::Duration;

    pub use loom::thread::yield_now;

    use crate::models::kernel;

    pub struct Thread(loom::thread::ThreadId);

    impl Thread {
        pub fn unpark(&self) {
            kernel::call(|kernel| kernel.unparked.push(self.0));
        }
    }

    pub fn current() -> Thread {
        Thread(loom::thread::current().id())
    }

    pub fn park() {
        park_timeout(kernel::NEVER);
    }

    pub fn park_timeout(limit: Duration) {
        let Thread(id) = current();
        kernel::sleep_until(move |kernel| limit < kernel::NEVER || kernel.unparked.contains(&id));
        kernel::with(|kernel| kernel.unparked.retain(|other| *other != id));
    }
}

/// The time since the model began.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Instant(Duration);

impl Instant {
    pub fn now() -> Instant {
        kernel::with(|kernel| {
            kernel.now += kernel.stride;
            Instant(kernel.now)
        })
    }

    pub fn saturating_duration_since(self, earlier: Instant) -> Duration {
        self.0.saturating_sub(earlier.0)
    }
}

impl Add<Duration> for Instant {
    type Output = Instant;

    fn add(self, time: Duration) -> Instant {
        Instant(self.0 + time)
    }
}

impl Sub for Instant {
    type Output = Duration;

    fn sub(self, earlier: Instant) -> Duration {
        self.saturating_duration_since(earlier)
    }
}
