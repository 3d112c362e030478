//! The schedule layer: which piece of work goes next. It does no I/O and reads no clock.
//!
//! A [`Policy`] gives each message a [`Class`]. A [`Scheduler`] holds [`Job`]s and serves them by class, as its
//! [`Strategy`] says.
//!
//! ```
//! use std::sync::Arc;
//! use stratos_strategies::{Job, Message, PolicyId, Scheduler, Strategy};
//!
//! let strategy = Arc::new(Strategy::stratos());
//! let mut scheduler = Scheduler::new(strategy.clone());
//! for (order, (name, priority)) in [("bulk", -1), ("control", 1)].into_iter().enumerate() {
//!     let message = Message::new(0, 0, 64, priority);
//!     let class = strategy.classify(PolicyId::PRIORITY, None, &message);
//!     scheduler.insert(name, Job { class, account: 0, order: order as u64, step: 64 });
//! }
//! assert_eq!(scheduler.pick().unwrap().0, "control");
//! ```
#![forbid(unsafe_code)]

mod aggregate;
mod cap;
mod class;
mod policy;
mod scheduler;
mod strategy;
mod stratos;

pub use cap::RateCap;
pub use class::{Class, Standing, Urgency};
pub use policy::{Message, Policy, PolicyId, SMALL_MESSAGE};
pub use scheduler::{Job, Scheduler};
pub use strategy::Strategy;
