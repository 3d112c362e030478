//! Where the bytes of a message lie.

use std::ptr::NonNull;
use std::sync::Arc;

use stratos_drivers::{Reader, Writer};

use super::pieces::{Pieces, Run};

/// The addresses of a message's bytes, in order. It borrows nothing: its users vouch for the memory.
#[derive(Clone)]
pub struct Layout {
    start: *mut u8,
    len: usize,
    /// `None` while the bytes are all in a row.
    runs: Option<Arc<Vec<Run>>>,
}

/// A shape of up to this many runs is copied into another, not nested in it. Trades memory against depth.
const FEW_RUNS: usize = 8;

// SAFETY: these are addresses; every use of the memory behind them is `unsafe`.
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
    /// `len` bytes in a row.
    #[inline]
    pub(crate) fn row(start: *mut u8, len: usize) -> Layout {
        let mut layout = Layout::default();
        layout.push(start, len);
        layout
    }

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
            self.push_run(Run::new(start, len, 0, 1));
        }
    }

    /// Appends `count` blocks of `block` bytes, each `stride` bytes after the one before.
    pub(crate) fn push_strided(&mut self, start: *mut u8, block: usize, stride: isize, count: usize) {
        if count <= 1 || block == 0 || stride == block as isize {
            self.push(start, block * count);
        } else {
            self.push_run(Run::new(start, block, stride, count));
        }
    }

    /// Appends `count` copies of `shape`, whose addresses are distances from `origin` for the first, and from `stride`
    /// bytes further on for each next. The cost does not grow with the count or with the shape.
    pub(crate) fn push_repeated(&mut self, origin: *mut u8, shape: &Layout, stride: isize, count: usize) {
        let place = |distance: *mut u8| origin.wrapping_add(distance.addr());
        let Some(runs) = shape.runs.as_ref().filter(|_| count > 0) else {
            return if count <= 1 || shape.len == 0 || stride == shape.len as isize {
                self.extend(place(shape.start), shape.len * count)
            } else {
                self.push_run(Run::new(place(shape.start), shape.len, stride, count))
            };
        };
        match &runs[..] {
            few if count == 1 && few.len() <= FEW_RUNS => {
                few.iter().for_each(|run| self.extend_by(Run { start: place(run.start), ..run.clone() }));
            }
            [run] if run.stride.checked_mul(run.count as isize) == Some(stride) => {
                self.push_run(Run { start: place(run.start), count: run.count * count, ..run.clone() });
            }
            _ => self.push_run(Run { inner: Some(runs.clone()), ..Run::new(origin, shape.len, stride, count) }),
        }
    }

    /// Appends other bytes of the same buffer, moved by `distance`.
    pub(crate) fn append(&mut self, other: &Layout, distance: isize) {
        let Some(runs) = &other.runs else { return self.extend(other.start.wrapping_offset(distance), other.len) };
        runs.iter().for_each(|run| self.extend_by(Run { start: run.start.wrapping_offset(distance), ..run.clone() }));
    }

    fn extend_by(&mut self, run: Run) {
        if run.is_row() { self.extend(run.start, run.block) } else { self.push_run(run) }
    }

    /// As `push`, but bytes that follow on from the last are joined to them, so they must be of the same buffer.
    fn extend(&mut self, start: *mut u8, len: usize) {
        match self.runs.as_mut().and_then(|runs| Arc::make_mut(runs).last_mut()) {
            None if self.len > 0 && self.start.wrapping_add(self.len) == start => {}
            Some(last) if last.is_row() && last.start.wrapping_add(last.block) == start => last.block += len,
            _ => return self.push(start, len),
        }
        self.len += len;
    }

    fn push_run(&mut self, run: Run) {
        let (so_far, offset) = (Run::new(self.start, self.len, 0, 1), self.len);
        let runs = self.runs.get_or_insert_with(|| Arc::new(if so_far.block > 0 { vec![so_far] } else { vec![] }));
        self.len += run.block * run.count;
        Arc::make_mut(runs).push(Run { offset, ..run });
    }

    /// The pieces, each in a row, that make up `len` bytes from `offset`. Panics unless those lie in the message.
    pub(crate) fn pieces(&self, offset: usize, len: usize) -> Pieces<'_> {
        assert!(offset <= self.len && len <= self.len - offset);
        match &self.runs {
            Some(runs) if len > 0 => Pieces::of_runs(runs, offset, len),
            _ => Pieces::of_row(self.start.wrapping_add(offset), len),
        }
    }

    /// Copies `len` bytes from `offset` to the same place in another message.
    ///
    /// # Safety
    /// The bytes of this one are readable, those of the other are writable, and nothing else writes either meanwhile.
    #[inline]
    pub(crate) unsafe fn copy_to(&self, other: &Layout, offset: usize, len: usize) {
        match (self.one_piece(offset, len), other.one_piece(offset, len)) {
            // SAFETY: the caller's promise.
            (Some(from), Some(to)) => unsafe { std::ptr::copy(from, to, len) },
            // SAFETY: the caller's promise.
            _ => unsafe { self.copy_pieces_to(other, offset, len) },
        }
    }

    /// # Safety
    /// As for `copy_to`.
    unsafe fn copy_pieces_to(&self, other: &Layout, offset: usize, len: usize) {
        let (mut sources, mut source) = (self.pieces(offset, len), (self.start, 0));
        for (mut to, mut room) in other.pieces(offset, len) {
            while room > 0 {
                if source.1 == 0 {
                    source = sources.next().expect("both have as many bytes");
                }
                let count = room.min(source.1);
                // SAFETY: the caller's promise.
                unsafe { std::ptr::copy(source.0, to, count) };
                (source, to, room) =
                    ((source.0.wrapping_add(count), source.1 - count), to.wrapping_add(count), room - count);
            }
        }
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
