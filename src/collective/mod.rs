//! Collectives.
//!
//! Each is written once, in [`algorithms`], as the steps that one member takes: a [`schedule`]. A blocking call takes
//! those steps itself for as long as the small path serves. The rest, and all of a request's, are [`run`] by whichever
//! thread is advancing the session. [`typed`] is the safe interface, over that of [`raw`](crate::raw).

pub(crate) mod algorithms;
mod blocks;
mod group;
mod op;
mod operation;
mod run;
mod schedule;
mod typed;

pub(crate) use self::blocks::Blocks;
pub use self::group::Group;
pub use self::op::{Integer, Number, Op};
pub use self::operation::Operation;
pub(crate) use self::run::{Run, resume, run, start};
pub(crate) use self::schedule::{Plan, Schedule};
pub use self::typed::Collective;
