//! Collectives.
//!
//! Each is written once, in [`algorithms`], as the steps that one member takes: a [`schedule`]. A [`blocking`] call
//! takes those steps itself for as long as the small path serves. The rest, and all of a request's, are [`run`](mod@run) by
//! whichever thread is advancing the session. A [`short`] allreduce is planned only if it has to be. [`typed`] is the
//! safe interface, over that of [`raw`](crate::raw).
//!
//! # Safety
//! The functions that take steps lend the schedule's buffers to the engine. Those must stay valid, and be left alone,
//! until the collective is over.

pub(crate) mod algorithms;
mod blocking;
mod blocks;
mod call;
mod failure;
mod group;
mod op;
mod operation;
mod run;
mod schedule;
mod short;
mod step;
mod typed;

pub(crate) use self::blocking::run;
pub(crate) use self::blocks::Blocks;
pub use self::call::Collective;
pub use self::group::Group;
pub use self::op::{Integer, Number, Op};
pub use self::operation::Operation;
pub(crate) use self::run::{Run, resume, start};
pub(crate) use self::schedule::{Plan, Schedule};
pub(crate) use self::short::Short;
pub(crate) use self::step::is_in_operation;
