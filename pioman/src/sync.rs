//! What threads share, and the clock. The loom models replace this module and `system`, and run the rest as it is.

pub(crate) use std::sync::atomic::AtomicU32;
pub(crate) use std::thread;
pub(crate) use std::time::Instant;

pub(crate) use parking_lot::{Mutex, MutexGuard};

/// The length of a spin, which the models cut short.
pub(crate) const fn spins(count: u32) -> u32 {
    count
}
