//! What a user can see of a session: [`counters`], a [`trace`] and a [`log`].
//!
//! The core tells an [`Observer`] of each turn in a message's life, if the session has one. Nothing is written until the
//! session closes: see [`Outputs`].

mod counters;
mod lives;
pub(crate) mod log;
mod outputs;
mod stats;
pub(crate) mod trace;

pub use self::counters::Counters;
pub(crate) use self::lives::{Message, Observer, Turn};
pub(crate) use self::outputs::Outputs;
