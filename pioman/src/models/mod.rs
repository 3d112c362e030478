//! Loom models of who sleeps and who wakes: `make test-loom`.
//!
//! They run the server's own code on a small [`kernel`], for which `sync.rs` and `system.rs` here stand in for the
//! modules of those names. A lost wake-up leaves every thread asleep, which loom reports as a deadlock.

mod background;
pub(crate) mod kernel;
mod mailbox;
mod waiting;
