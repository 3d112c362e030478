//! Copies of slices into and out of a ring that another core reads.
//!
//! An ordinary store must first take its line back from the reader's cache. Between cores that share no cache, that
//! holds a ring to a quarter of its speed. Non-temporal stores go through memory instead, at one speed wherever the
//! reader is.

/// Copies into the ring. The bytes are in place before any later store.
///
/// # Safety
/// As for `ptr::copy_nonoverlapping`, and `to` is the start of a cache line.
pub(super) unsafe fn stream_in(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: the caller's promise.
    unsafe {
        let done = lines::stream(from, to, len);
        std::ptr::copy_nonoverlapping(from.add(done), to.add(done), len - done);
    }
}

/// Copies out what [`stream_in`] has put there.
///
/// # Safety
/// As for `ptr::copy_nonoverlapping`.
pub(super) unsafe fn stream_out(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: the caller's promise.
    unsafe {
        let done = lines::copy(from, to, len);
        std::ptr::copy_nonoverlapping(from.add(done), to.add(done), len - done);
    }
}

/// Each function copies the whole lines of `len` bytes, and gives how many bytes that is.
#[cfg(target_arch = "x86_64")]
mod lines {
    use std::arch::x86_64::{__m128i, _mm_sfence, _mm_stream_si128};
    use std::sync::atomic::{Ordering, compiler_fence};

    type Line = [__m128i; 4];

    pub unsafe fn stream(from: *const u8, to: *mut u8, len: usize) -> usize {
        let count = len / size_of::<Line>();
        // SAFETY: the lines lie within `len` bytes, and `to` is aligned. The fence ends the non-temporal stores.
        unsafe {
            for line in 0..count {
                for (part, bytes) in from.cast::<Line>().add(line).read_unaligned().into_iter().enumerate() {
                    _mm_stream_si128(to.cast::<Line>().add(line).cast::<__m128i>().add(part), bytes);
                }
            }
            _mm_sfence();
        }
        count * size_of::<Line>()
    }

    /// `memcpy` would use `rep movsb`, which is slower than a loop when the source is in no cache.
    pub unsafe fn copy(from: *const u8, to: *mut u8, len: usize) -> usize {
        let count = len / size_of::<Line>();
        for line in 0..count {
            // SAFETY: the line lies within `len` bytes.
            unsafe { to.cast::<Line>().add(line).write_unaligned(from.cast::<Line>().add(line).read_unaligned()) };
            // Keeps the compiler from turning the loop back into a call.
            compiler_fence(Ordering::SeqCst);
        }
        count * size_of::<Line>()
    }
}

#[cfg(not(target_arch = "x86_64"))]
mod lines {
    pub use self::stream as copy;

    pub unsafe fn stream(_from: *const u8, _to: *mut u8, _len: usize) -> usize {
        0
    }
}
