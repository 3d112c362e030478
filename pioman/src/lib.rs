//! The progress layer: who polls, how often, who sleeps and who wakes. It knows no messages.
//!
//! A [`Server`] holds a [`Source`] of events behind one lock. Of the threads that wait on it, one *leads*: it polls for
//! everyone, spins for a bounded time, and then sleeps on the source's descriptors. The others *follow*: they sleep
//! until what they wait for is over or the lead is free. While no thread waits or polls, the one that runs
//! [`Server::serve`] does. No timer stands in for a wake-up.
//!
//! ```
//! use std::time::Duration;
//! use stratos_pioman::{Interest, Polled, Server, Source, Waiter};
//!
//! struct Counter(u64);
//!
//! impl Source for Counter {
//!     fn news(&self) -> u64 { self.0 }
//!     fn arm(&mut self, _: Interest) -> Option<Duration> { None }
//!     fn disarm(&mut self) {}
//! }
//!
//! let server = Server::new(Counter(0), Vec::new())?;
//! std::thread::scope(|threads| {
//!     threads.spawn(|| server.lock().0 += 1);
//!     server.lock().wait(Waiter::default(), |counter, _| if counter.0 > 0 { Polled::Done } else { Polled::Idle });
//! });
//! # Ok::<(), std::io::Error>(())
//! ```
#![deny(unsafe_code)]

mod background;
mod crowding;
mod followers;
#[cfg(all(test, loom))]
mod models;
mod placement;
mod renewals;
mod server;
#[cfg_attr(all(test, loom), path = "models/sync.rs")]
mod sync;
#[cfg_attr(all(test, loom), path = "models/system.rs")]
mod system;
mod wait;

use std::time::Duration;

pub use placement::{count_processors, cpus_near, nearest_first, place_near};
pub use server::{Guard, Server};
pub use wait::{Grade, Look, Polled, Waiter};

/// What a [`Server`] needs in order to sleep on its state.
pub trait Source {
    /// A number that changes whenever something happens that a thread may be waiting for.
    fn news(&self) -> u64;

    /// Whether the wait with this [key](Waiter::key) has reason to end.
    fn is_over(&self, _key: u64) -> bool {
        true
    }

    /// Whether there is work, now or at the next event of any kind, that should not wait for the program's next call.
    fn is_busy(&self) -> bool {
        false
    }

    /// Whether a pressing event may come that should be served at once, rather than within milliseconds.
    fn is_expecting(&self) -> bool {
        true
    }

    /// Whether events that are not pressing end a sleep all the same.
    fn is_noisy(&self) -> bool {
        false
    }

    /// Prepares for a sleep on the descriptors, and gives the longest it may last: zero if there is work already.
    fn arm(&mut self, interest: Interest) -> Option<Duration>;

    /// Follows every `arm`.
    fn disarm(&mut self);
}

/// Which events must end a sleep.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Interest {
    /// Those that would make the source busy.
    Pressing,
    /// Any.
    All,
}
