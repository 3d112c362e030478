//! A session's bell: one word that stands for all the links that it does not poll.
//!
//! An end that stops polling a link *arms* it, and then looks at it once more. A peer that adds a record or returns
//! room then looks whether the link is armed. A full fence on each side, between the store and the look, means that at
//! least one of them sees the other. The peer rings by setting the link's bit, and writes to the link's socket as well
//! if the session is asleep. A session that sleeps until it is *roused* arms nothing more, so small messages leave it be.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::atomic::Ordering;

use super::mapping::Mapping;
use super::sync::AtomicU64;
use crate::Wake;

pub(super) const BITS: usize = 64;

pub(super) struct Bell(Mapping);

impl Bell {
    const LEN: usize = 16;

    pub fn create() -> io::Result<(Bell, OwnedFd)> {
        Mapping::create(Self::LEN).map(|(mapping, fd)| (Bell(mapping), fd))
    }

    pub fn open(fd: &OwnedFd) -> io::Result<Bell> {
        Mapping::open(fd, Self::LEN).map(Bell)
    }

    #[inline]
    fn words(&self) -> &[AtomicU64; 2] {
        // SAFETY: a mapping is page-aligned, and atomics are valid with any bits.
        unsafe { self.0.at(0, Self::LEN).cast().as_ref() }
    }

    /// Sets a link's bit, and says whether the owner is to be woken for that.
    pub fn ring(&self, bit: u32) -> bool {
        let [rung, asleep] = self.words();
        rung.fetch_or(1 << (bit as usize % BITS), Ordering::SeqCst);
        asleep.load(Ordering::SeqCst) == Wake::Always as u64
    }

    /// Says whether the owner sleeps until it is roused, and has not been yet. Call it after a full fence.
    pub fn rouse(&self) -> bool {
        let (asleep, roused) = (&self.words()[1], Wake::Roused as u64);
        asleep.load(Ordering::SeqCst) == roused
            && asleep.compare_exchange(roused, 0, Ordering::SeqCst, Ordering::SeqCst).is_ok()
    }

    #[inline]
    pub fn has_rung(&self) -> bool {
        self.words()[0].load(Ordering::Relaxed) != 0
    }

    /// The bits set since the last call.
    pub fn take(&self) -> u64 {
        self.words()[0].swap(0, Ordering::SeqCst)
    }

    pub fn set_asleep(&self, until: Option<Wake>) {
        self.words()[1].store(until.map_or(0, |wake| wake as u64), Ordering::SeqCst);
    }
}
