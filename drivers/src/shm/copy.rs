//! Copies of slices into and out of a ring that another core reads.
//!
//! An ordinary store must first take its line back from the reader's cache. Between cores that share a cache that is
//! quick, and between others it holds a ring to a quarter of its speed. Non-temporal stores go through memory instead,
//! at one speed wherever the reader is. Threads and virtual CPUs move, so a writer times both kinds as it goes.

pub(super) use self::lines::prepare_to_write;

/// A shorter copy tells more of the clock than of the stores, and is too short to pay for a fence.
const TIMED_FROM: usize = 4 * 1024;

/// One copy in this many uses the kind that is losing. Trades their cost against the time to notice a change.
const TRY_OTHER_EVERY: u32 = 128;

/// Cached stores win while they take under this many quarters of the others' time, since the reader gains by them too.
const CACHED_QUARTERS: u64 = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    Cached,
    Streamed,
}

/// The choice of stores for one ring.
#[derive(Default)]
pub(super) struct Stores {
    /// By kind: the clock's ticks for a KiB, of late. 0 until known.
    costs: [u64; 2],
    copies: u32,
}

impl Stores {
    /// Copies into the ring. The bytes are in place before any later store.
    ///
    /// # Safety
    /// As for `ptr::copy_nonoverlapping`, and `to` is the start of a cache line.
    pub unsafe fn copy_in(&mut self, from: *const u8, to: *mut u8, len: usize) {
        if len < TIMED_FROM {
            // SAFETY: the caller's promise.
            return unsafe { std::ptr::copy_nonoverlapping(from, to, len) };
        }
        let (kind, start) = (self.choose(), lines::ticks());
        // SAFETY: the caller's promise.
        unsafe {
            let done = if kind == Kind::Cached { lines::copy(from, to, len) } else { lines::stream(from, to, len) };
            std::ptr::copy_nonoverlapping(from.add(done), to.add(done), len - done);
        }
        self.record(kind, lines::ticks().saturating_sub(start).saturating_mul(1024) / len as u64);
    }

    fn choose(&self) -> Kind {
        let [cached, streamed] = self.costs;
        let tries_other = self.copies % TRY_OTHER_EVERY == TRY_OTHER_EVERY - 1;
        if (4 * cached <= CACHED_QUARTERS * streamed) != tries_other { Kind::Cached } else { Kind::Streamed }
    }

    fn record(&mut self, kind: Kind, cost: u64) {
        let (known, cost) = (&mut self.costs[kind as usize], cost.min(u32::MAX.into()));
        // A copy may be interrupted, or meet fresh pages, but nothing makes one seem quicker than it was.
        *known = if *known == 0 || cost < *known / 2 { cost } else { (3 * *known + cost.min(2 * *known)).div_ceil(4) };
        self.copies = self.copies.wrapping_add(1);
    }
}

/// Copies out what [`Stores::copy_in`] has put there.
///
/// # Safety
/// As for `ptr::copy_nonoverlapping`.
pub(super) unsafe fn copy_out(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: the caller's promise.
    unsafe {
        let done = lines::copy(from, to, len);
        std::ptr::copy_nonoverlapping(from.add(done), to.add(done), len - done);
    }
}

/// Each copy takes the whole lines of `len` bytes, and gives how many bytes that is.
#[cfg(target_arch = "x86_64")]
mod lines {
    use std::arch::x86_64::{__m128i, _mm_sfence, _mm_stream_si128, _rdtsc};
    use std::sync::atomic::{Ordering, compiler_fence};

    type Line = [__m128i; 4];

    pub fn ticks() -> u64 {
        // SAFETY: every such processor has the counter.
        unsafe { _rdtsc() }
    }

    /// Starts to take a line from the other caches.
    #[inline]
    pub fn prepare_to_write(line: *mut u8) {
        // SAFETY: it is a hint, which never faults. A processor that lacks it does nothing.
        unsafe { std::arch::asm!("prefetchw [{}]", in(reg) line, options(nostack, readonly, preserves_flags)) };
    }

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

    /// `memcpy` would use `rep movsb`, which is slower than a loop when a line is in no cache, or in another core's.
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

    pub fn ticks() -> u64 {
        0
    }

    pub fn prepare_to_write(_line: *mut u8) {}

    pub unsafe fn stream(_from: *const u8, _to: *mut u8, _len: usize) -> usize {
        0
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    /// Makes copies that cost so much by kind, and gives how many used cached stores.
    fn cached_among(stores: &mut Stores, copies: u32, costs: [u64; 2]) -> u32 {
        let mut copy = || {
            let kind = stores.choose();
            stores.record(kind, costs[kind as usize]);
            u32::from(kind == Kind::Cached)
        };
        (0..copies).map(|_| copy()).sum()
    }

    #[test]
    #[ntest::timeout(10_000)]
    fn the_quicker_stores_are_used_wherever_the_reader_moves() {
        let mut stores = Stores::default();
        for (costs, cached) in [([300, 500], 1270), ([1500, 500], 10), ([300, 500], 1270)] {
            cached_among(&mut stores, 2 * TRY_OTHER_EVERY, costs);
            assert_eq!(cached_among(&mut stores, 1280, costs), cached, "{costs:?}");
        }
    }

    #[test]
    #[ntest::timeout(10_000)]
    fn one_interrupted_copy_changes_nothing() {
        let mut stores = Stores::default();
        cached_among(&mut stores, 10, [300, 500]);
        stores.record(Kind::Cached, u64::MAX);
        assert_eq!(stores.choose(), Kind::Cached);
    }
}
