//! The atomics that lie in shared memory, and their fence. The loom models replace this module.

pub(crate) use std::sync::atomic::{AtomicU32, AtomicU64, fence};
