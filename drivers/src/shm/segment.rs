//! The layout of the memory that the two ends of a link share.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use super::mapping::Mapping;
use super::ring::Ring;
use super::sync::AtomicU32;
use crate::Lane;

/// By lane. A larger ring rides out longer hiccups; a smaller one stays in cache and costs less per link.
pub(crate) const RING_SIZES: [usize; 2] = [64 * 1024, 256 * 1024];

const RINGS_PER_SIDE: usize = Ring::footprint(RING_SIZES[0]) + Ring::footprint(RING_SIZES[1]);
const RINGS_START: usize = 2 * size_of::<Post>();
const LEN: usize = RINGS_START + 2 * RINGS_PER_SIDE;

/// What one end tells the other. The peer can write any of it, so no value here is trusted with memory.
#[repr(C)]
pub(super) struct Post {
    /// Non-zero while this end does not poll the link, and wants its bell rung. Read at every send.
    pub armed: Alone<AtomicU32>,
    /// Guards this end's regions: see `regions`.
    pub gate: Alone<AtomicU32>,
    /// This link's bit in this end's bell.
    pub bell_bit: AtomicU32,
    /// Non-zero if this end has managed to read the other's memory.
    pub can_copy: AtomicU32,
    /// A random number, and its address in this end's process, for the other to try a copy on.
    pub cookie: AtomicU64,
    pub cookie_address: AtomicU64,
}

/// Keeps a word off the cache lines of its neighbours.
#[repr(C, align(128))]
pub(super) struct Alone<T>(pub T);

/// One end's view of a link's memory.
pub(super) struct Segment {
    mapping: Arc<Mapping>,
    /// 0 at the end that dialled, 1 at the other.
    side: usize,
}

impl Segment {
    pub fn create() -> io::Result<(Segment, OwnedFd)> {
        let (mapping, fd) = Mapping::create(LEN)?;
        Ok((Segment { mapping: Arc::new(mapping), side: 0 }, fd))
    }

    pub fn open(fd: &OwnedFd) -> io::Result<Segment> {
        Ok(Segment { mapping: Arc::new(Mapping::open(fd, LEN)?), side: 1 })
    }

    #[inline]
    fn post(&self, side: usize) -> &Post {
        // SAFETY: the place is inside the mapping and aligned, and a `Post` is all atomics, valid with any bits.
        unsafe { self.mapping.at(side * size_of::<Post>(), size_of::<Post>()).cast().as_ref() }
    }

    #[inline]
    pub fn ours(&self) -> &Post {
        self.post(self.side & 1)
    }

    #[inline]
    pub fn theirs(&self) -> &Post {
        self.post(!self.side & 1)
    }

    fn ring(&self, producer: usize, lane: Lane) -> Ring {
        let before = if lane == Lane::Main { Ring::footprint(RING_SIZES[0]) } else { 0 };
        Ring::new(&self.mapping, RINGS_START + producer * RINGS_PER_SIDE + before, RING_SIZES[lane as usize])
    }

    pub fn outgoing(&self, lane: Lane) -> Ring {
        self.ring(self.side, lane)
    }

    pub fn incoming(&self, lane: Lane) -> Ring {
        self.ring(1 - self.side, lane)
    }
}
