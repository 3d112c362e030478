//! Where the bytes of a message lie.

use std::ptr::NonNull;
use std::sync::Arc;

use stratos_drivers::{Reader, Writer};

/// The addresses of a message's bytes, in order. It borrows nothing: its users vouch for the memory.
#[derive(Clone)]
pub struct Layout {
    start: *mut u8,
    len: usize,
    /// `None` while the bytes are all in a row.
    runs: Option<Arc<Vec<Run>>>,
}

/// Blocks of one size at a fixed distance.
#[derive(Clone, Copy)]
struct Run {
    /// Of its first byte in the message.
    offset: usize,
    start: *mut u8,
    block: usize,
    stride: isize,
}

// SAFETY: these are addresses; every use of the memory behind them is `unsafe`.
unsafe impl Send for Run {}
// SAFETY: as above.
unsafe impl Sync for Run {}
// SAFETY: as above.
unsafe impl Send for Layout {}
// SAFETY: as above.
unsafe impl Sync for Layout {}

impl Default for Layout {
    #[inline]
    fn default() -> Layout {
        Layout { start: NonNull::dangling().as_ptr(), len: 0, runs: None }
    }
}

impl Layout {
    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    /// The first byte, if all are in a row.
    #[inline]
    pub(crate) fn contiguous(&self) -> Option<*mut u8> {
        self.runs.is_none().then_some(self.start)
    }

    /// Appends `len` bytes in a row.
    #[inline]
    pub(crate) fn push(&mut self, start: *mut u8, len: usize) {
        if len == 0 {
        } else if self.len == 0 {
            (self.start, self.len) = (start, len);
        } else {
            self.push_run(start, len, 0, 1);
        }
    }

    /// Appends `count` blocks of `block` bytes, each `stride` bytes after the one before.
    pub(crate) fn push_strided(&mut self, start: *mut u8, block: usize, stride: isize, count: usize) {
        if count <= 1 || block == 0 || stride == block as isize {
            self.push(start, block * count);
        } else {
            self.push_run(start, block, stride, count);
        }
    }

    fn push_run(&mut self, start: *mut u8, block: usize, stride: isize, count: usize) {
        let so_far = Run { offset: 0, start: self.start, block: self.len, stride: 0 };
        let runs = self.runs.get_or_insert_with(|| Arc::new(if so_far.block > 0 { vec![so_far] } else { vec![] }));
        Arc::make_mut(runs).push(Run { offset: self.len, start, block, stride });
        self.len += block * count;
    }

    /// The pieces, each in a row, that make up `len` bytes from `offset`. Panics unless those lie in the message.
    pub(crate) fn pieces(&self, offset: usize, len: usize) -> Pieces<'_> {
        assert!(offset <= self.len && len <= self.len - offset);
        let runs = self.runs.as_deref().map_or(&[][..], Vec::as_slice);
        let (run, later) = match runs.partition_point(|run| run.offset <= offset) {
            0 => (Run { offset: 0, start: self.start, block: self.len.max(1), stride: 0 }, runs),
            next => (runs[next - 1], &runs[next..]),
        };
        let inside = offset - run.offset;
        let block = run.start.wrapping_offset(run.stride.wrapping_mul((inside / run.block) as isize));
        Pieces { run, later, block, skip: inside % run.block, offset, end: offset + len }
    }

    /// Writes `len` bytes from `offset` to `into`.
    ///
    /// # Safety
    /// The message's bytes are readable, and nothing writes them meanwhile.
    #[inline(always)]
    pub(crate) unsafe fn gather(&self, offset: usize, len: usize, into: &mut Writer<'_>) {
        // SAFETY: only pieces of the message are given, for which the caller vouches.
        let piece = |start: *mut u8, len| unsafe { std::slice::from_raw_parts(start, len) };
        match self.one_piece(offset, len) {
            Some(start) => into.put_bytes(piece(start, len)),
            None => self.for_each_piece(offset, len, |start, len| into.put_bytes(piece(start, len))),
        }
    }

    /// Fills `len` bytes from `offset` out of `from`.
    ///
    /// # Safety
    /// The message's bytes are writable, and nothing else uses those ones meanwhile.
    #[inline(always)]
    pub(crate) unsafe fn scatter(&self, offset: usize, len: usize, from: &mut Reader<'_>) {
        // SAFETY: only pieces of the message are given, for which the caller vouches.
        let piece = |start: *mut u8, len| unsafe { std::slice::from_raw_parts_mut(start, len) };
        match self.one_piece(offset, len) {
            Some(start) => from.copy_to(piece(start, len)),
            None => self.for_each_piece(offset, len, |start, len| from.copy_to(piece(start, len))),
        }
    }

    #[inline(always)]
    fn one_piece(&self, offset: usize, len: usize) -> Option<*mut u8> {
        self.contiguous().filter(|_| offset <= self.len && len <= self.len - offset).map(|at| at.wrapping_add(offset))
    }

    #[inline(never)]
    fn for_each_piece(&self, offset: usize, len: usize, mut each: impl FnMut(*mut u8, usize)) {
        self.pieces(offset, len).for_each(|(start, len)| each(start, len));
    }
}

/// See [`Layout::pieces`].
pub(crate) struct Pieces<'a> {
    run: Run,
    later: &'a [Run],
    /// The present block, and how much of it comes before `offset`.
    block: *mut u8,
    skip: usize,
    offset: usize,
    end: usize,
}

impl Iterator for Pieces<'_> {
    type Item = (*mut u8, usize);

    #[inline]
    fn next(&mut self) -> Option<(*mut u8, usize)> {
        if self.offset == self.end {
            return None;
        }
        if let [next, later @ ..] = self.later
            && next.offset == self.offset
        {
            (self.run, self.later, self.block) = (*next, later, next.start);
        }
        let piece = (self.block.wrapping_add(self.skip), (self.run.block - self.skip).min(self.end - self.offset));
        self.block = self.block.wrapping_offset(self.run.stride);
        self.skip = 0;
        self.offset += piece.1;
        Some(piece)
    }
}
