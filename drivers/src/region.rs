//! Regions: moving bytes straight from one process's buffer to another's.

use std::io;

/// A peer's name for a buffer that it has exposed. Only the driver knows what it means.
pub type RegionKey = [u64; 2];

/// The answer to a request that a driver need not take.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Attempt<T> {
    /// Taken.
    Accepted(T),
    /// Not now; ask again.
    Again,
    /// Not this way; use frames.
    Refused,
}

/// Which way a [`RegionCopy`] goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// From the local buffer to the peer's.
    Push,
    /// From the peer's buffer to the local one.
    Pull,
}

/// One slice to move between a local buffer and a peer's region.
#[derive(Clone, Copy, Debug)]
pub struct RegionCopy {
    /// Which way.
    pub direction: Direction,
    /// The slice's first byte in this process.
    pub local: *mut u8,
    /// Its length.
    pub len: usize,
    /// The peer's region.
    pub key: RegionKey,
    /// Where the slice starts in that region.
    pub offset: usize,
    /// What [`Regions::finished`] gives back.
    pub token: u64,
}

// SAFETY: this is a description; whoever starts the copy vouches for the memory.
unsafe impl Send for RegionCopy {}

/// A link's regions. Copies may finish later and in any order, as on an RDMA card.
pub trait Regions: Send {
    /// Lets the peer copy to or from a buffer.
    ///
    /// # Safety
    /// The buffer stays valid, and is left alone, until [`Regions::revoke`] or the link's `close` has succeeded.
    unsafe fn expose(&mut self, buffer: *mut u8, len: usize) -> Attempt<RegionKey>;

    /// Takes back a buffer with which the peer has said it is finished. Gives false to be asked again.
    fn revoke(&mut self, key: RegionKey) -> bool;

    /// Starts a copy. An error ends the link.
    ///
    /// # Safety
    /// The local slice stays valid, and is left alone, until the copy has finished or the link's `close` has succeeded.
    unsafe fn start(&mut self, copy: RegionCopy) -> io::Result<Attempt<()>>;

    /// The token of a copy that has finished. Ask after each start, and when a poll says to write on the main lane.
    fn finished(&mut self) -> Option<u64>;
}
