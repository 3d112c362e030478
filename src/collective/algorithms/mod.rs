//! The algorithms, each as the plan of one member. `docs/collectives.md` gives their costs.
//!
//! All the members must choose alike, so a choice rests only on what they all know. Where a function takes an `Option` of
//! what this member gives, `None` means that it lies in place, in the buffer for the results.

mod alltoall;
mod doubling;
mod reduce;
mod ring;
mod rooted;
mod scan;
mod tree;

pub(crate) use self::alltoall::alltoall;
pub(crate) use self::doubling::{Move, double, moves};
pub(crate) use self::reduce::{allreduce, reduce, reduce_scatter};
pub(crate) use self::ring::{allgather, barrier};
pub(crate) use self::rooted::{broadcast, gather, scatter};
pub(crate) use self::scan::scan;

/// From this many bytes a broadcast or a reduction is cut into blocks. Trades twice the rounds against fewer bytes.
const LONG: usize = 32 << 10;

/// The most members with which one has transfers under way, where it deals with all. Bounds their queues at its end.
const WINDOW: usize = 64;

/// Where each member's block starts when `len` bytes are cut as evenly as elements of `unit` bytes allow.
fn even_cuts(len: usize, unit: usize, members: usize) -> impl Fn(usize) -> usize + Copy {
    let (each, extra) = (len / unit / members, len / unit % members);
    move |member| (member * each + member.min(extra)) * unit
}
