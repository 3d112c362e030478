//! Shared memory with no name, which therefore leaves nothing behind.

use std::io;
use std::os::fd::OwnedFd;
use std::ptr::{self, NonNull};

use rustix::fs::{self, MemfdFlags, SealFlags};
use rustix::mm::{self, Advice, MapFlags, ProtFlags};

use crate::system::invalid;

/// A shared mapping of a `memfd`, which starts out as zeros.
pub(crate) struct Mapping {
    start: NonNull<u8>,
    len: usize,
}

// SAFETY: a mapping hands out only a raw pointer, and belongs to no thread.
unsafe impl Send for Mapping {}
// SAFETY: as above.
unsafe impl Sync for Mapping {}

impl Mapping {
    /// New memory, and the descriptor by which a peer can map it.
    pub fn create(len: usize) -> io::Result<(Mapping, OwnedFd)> {
        let fd = fs::memfd_create("stratos", MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?;
        fs::ftruncate(&fd, len as u64)?;
        fs::fcntl_add_seals(&fd, SealFlags::SHRINK | SealFlags::GROW | SealFlags::SEAL)?;
        Ok((Mapping::open(&fd, len)?, fd))
    }

    /// Maps a peer's memory, provided that the peer cannot shrink it and so cause a SIGBUS here.
    pub fn open(fd: &OwnedFd, len: usize) -> io::Result<Mapping> {
        if !fs::fcntl_get_seals(fd)?.contains(SealFlags::SHRINK) || fs::fstat(fd)?.st_size as u64 != len as u64 {
            return Err(invalid("the peer's shared memory has the wrong size or is not sealed"));
        }
        let access = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: the kernel picks the address, so nothing is replaced.
        let start = unsafe { mm::mmap(ptr::null_mut(), len, access, MapFlags::SHARED, fd, 0)? };
        let mapping = Mapping { start: NonNull::new(start.cast()).expect("mmap gives no null"), len };
        #[cfg(all(test, loom))]
        super::sync::note_mapping(fd, start.addr(), len);
        // SAFETY: the range is this mapping, and the advice changes nothing in this process.
        unsafe { mm::madvise(start, len, Advice::LinuxDontFork)? };
        Ok(mapping)
    }

    /// The address of `len` bytes at `offset`. Panics unless they lie inside.
    #[inline]
    pub fn at(&self, offset: usize, len: usize) -> NonNull<u8> {
        assert!(offset + len <= self.len);
        // SAFETY: just checked.
        unsafe { self.start.add(offset) }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: whatever points into the mapping also keeps it alive.
        let _ = unsafe { mm::munmap(self.start.as_ptr().cast(), self.len) };
    }
}
