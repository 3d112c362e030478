//! A buffer with guard bytes before it, after it, and between its segments.

use std::ops::Range;

use crate::raw;

/// No buffer is longer.
pub const MAX_LEN: usize = 70_000;

const GAP: usize = 64;
static UNTOUCHED: [u8; MAX_LEN + GAP] = [0xa5; MAX_LEN + GAP];

pub struct Guarded {
    bytes: Vec<u8>,
    block: usize,
    count: usize,
}

impl Guarded {
    /// Room for `len` bytes, or a few fewer, in `count` segments.
    pub fn new(len: usize, count: usize) -> Guarded {
        let block = len / count;
        Guarded { bytes: vec![UNTOUCHED[0]; GAP + count * (block + GAP)], block, count }
    }

    pub fn start(&mut self) -> *mut u8 {
        self.bytes.as_mut_ptr().wrapping_add(GAP)
    }

    pub fn lend(&mut self) -> raw::Buffer {
        let mut buffer = raw::Buffer::default();
        buffer.push(self.start(), self.block, (self.block + GAP) as isize, self.count).expect("it is short");
        buffer
    }

    pub fn addresses(&self) -> Range<usize> {
        self.bytes.as_ptr().addr()..self.bytes.as_ptr().addr() + self.bytes.len()
    }

    /// Panics if anything has been written but the message's first `len` bytes.
    pub fn check(&self, mut len: usize) {
        let (before, segments) = self.bytes.split_at(GAP);
        let unused = segments.chunks(self.block + GAP).map(|segment| {
            let used = len.min(self.block);
            len -= used;
            &segment[used..]
        });
        assert!(unused.chain([before]).all(|bytes| UNTOUCHED.starts_with(bytes)), "a write is out of bounds");
    }
}
