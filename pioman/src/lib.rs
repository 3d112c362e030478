//! The progress layer: who polls, how often, who sleeps and who wakes. It knows no messages.
//!
//! A [`Server`] holds a [`Source`] of events behind one lock. Of the threads that wait on it, one *leads*: it polls for
//! everyone, spins for a bounded time, and then sleeps on the source's descriptors. The others *follow*: they sleep
//! until the source has news or the lead is free. No timer stands in for a wake-up.
//!
//! ```
//! use std::time::Duration;
//! use stratos_pioman::{Polled, Server, Source};
//!
//! struct Counter(u64);
//!
//! impl Source for Counter {
//!     fn news(&self) -> u64 { self.0 }
//!     fn arm(&mut self) -> Option<Duration> { None }
//!     fn disarm(&mut self) {}
//! }
//!
//! let server = Server::new(Counter(0), Vec::new())?;
//! std::thread::scope(|threads| {
//!     threads.spawn(|| server.lock().0 += 1);
//!     server.lock().wait(None, |counter, _| if counter.0 > 0 { Polled::Done } else { Polled::Idle });
//! });
//! # Ok::<(), std::io::Error>(())
//! ```
#![forbid(unsafe_code)]

mod placement;
mod server;
mod wait;

use std::time::Duration;

pub use placement::place_near;
pub use server::{Guard, Server};
pub use wait::{Look, Polled};

/// What a [`Server`] needs in order to sleep on its state.
pub trait Source {
    /// A number that changes whenever something happens that a thread may be waiting for.
    fn news(&self) -> u64;

    /// Prepares for a sleep on the descriptors, and gives the longest it may last: zero if there is work already.
    fn arm(&mut self) -> Option<Duration>;

    /// Follows every `arm`.
    fn disarm(&mut self);
}
