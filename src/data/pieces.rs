//! Runs of blocks, which may nest, and the walk over their bytes.

use std::sync::Arc;

/// Blocks of one size at a fixed distance. It has at least one byte.
#[derive(Clone)]
pub(super) struct Run {
    /// Of its first byte among those of its list.
    pub offset: usize,
    /// An address or, in a nested list, the distance from the start of the block around it.
    pub start: *mut u8,
    pub block: usize,
    pub stride: isize,
    pub count: usize,
    /// Where the bytes of each block lie, unless they are in a row.
    pub inner: Option<Arc<Vec<Run>>>,
}

// SAFETY: these are addresses; every use of the memory behind them is `unsafe`.
unsafe impl Send for Run {}
// SAFETY: as above.
unsafe impl Sync for Run {}

impl Run {
    pub fn new(start: *mut u8, block: usize, stride: isize, count: usize) -> Run {
        Run { offset: 0, start, block, stride, count, inner: None }
    }

    pub fn is_row(&self) -> bool {
        self.count == 1 && self.inner.is_none()
    }
}

/// A block in one list of runs.
#[derive(Clone, Copy)]
struct Place<'a> {
    /// The block around the list, if it is nested.
    origin: Option<*mut u8>,
    start: *mut u8,
    block: usize,
    stride: isize,
    inner: Option<&'a [Run]>,
    /// The blocks of the run, and the runs of the list, that come after.
    blocks_left: usize,
    later: &'a [Run],
}

impl<'a> Place<'a> {
    /// The block at `index` in the first of `runs`.
    #[inline]
    fn new(origin: Option<*mut u8>, runs: &'a [Run], index: usize) -> Place<'a> {
        let Run { start, block, stride, count, ref inner, .. } = runs[0];
        let first = origin.map_or(start, |origin| origin.wrapping_add(start.addr()));
        let start = first.wrapping_offset(stride.wrapping_mul(index as isize));
        let inner = inner.as_deref().map(Vec::as_slice);
        Place { origin, start, block, stride, inner, blocks_left: count - 1 - index, later: &runs[1..] }
    }

    /// The block that holds the byte at `offset` of the list, and how many of its bytes come before that one.
    fn find(origin: Option<*mut u8>, runs: &'a [Run], offset: usize) -> (Place<'a>, usize) {
        let runs = &runs[runs.partition_point(|run| run.offset <= offset) - 1..];
        let inside = offset - runs[0].offset;
        (Place::new(origin, runs, inside / runs[0].block), inside % runs[0].block)
    }

    /// Moves to the next block, if the list has one.
    #[inline]
    fn advance(&mut self) -> bool {
        if self.blocks_left > 0 {
            (self.start, self.blocks_left) = (self.start.wrapping_offset(self.stride), self.blocks_left - 1);
        } else if self.later.is_empty() {
            return false;
        } else {
            *self = Place::new(self.origin, self.later, 0);
        }
        true
    }
}

/// Gives the start and the length of each piece that lies in a row.
pub(crate) struct Pieces<'a> {
    /// A block whose bytes are in a row, how many of them have been passed, and the blocks around it.
    place: Place<'a>,
    skip: usize,
    around: Vec<Place<'a>>,
    left: usize,
}

impl<'a> Pieces<'a> {
    #[inline]
    pub(super) fn of_row(start: *mut u8, len: usize) -> Pieces<'a> {
        let place = Place { origin: None, start, block: len, stride: 0, inner: None, blocks_left: 0, later: &[] };
        Pieces { place, skip: 0, around: Vec::new(), left: len }
    }

    /// The runs must have `len` bytes from `offset`, and at least one.
    pub(super) fn of_runs(runs: &'a [Run], offset: usize, len: usize) -> Pieces<'a> {
        let ((mut place, mut skip), mut around) = (Place::find(None, runs, offset), Vec::new());
        while let Some(inner) = place.inner {
            around.push(place);
            (place, skip) = Place::find(Some(place.start), inner, skip);
        }
        Pieces { place, skip, around, left: len }
    }
}

impl Iterator for Pieces<'_> {
    type Item = (*mut u8, usize);

    #[inline]
    fn next(&mut self) -> Option<(*mut u8, usize)> {
        if self.left == 0 {
            return None;
        }
        let piece = (self.place.start.wrapping_add(self.skip), (self.place.block - self.skip).min(self.left));
        (self.skip, self.left) = (0, self.left - piece.1);
        if self.left > 0 {
            while !self.place.advance() {
                self.place = self.around.pop().expect("the runs have as many bytes as their layout");
            }
            while let Some(inner) = self.place.inner {
                self.around.push(self.place);
                self.place = Place::new(Some(self.place.start), inner, 0);
            }
        }
        Some(piece)
    }
}
