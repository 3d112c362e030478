//! The `stratos` strategy, in three tiers: policies take [`Turns`], a policy serves its `Levels` from the top, and the
//! flows of one level get `Shares`.

mod levels;
mod shares;
mod turns;

pub(crate) use turns::Turns;
