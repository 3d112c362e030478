//! The buffers of a collective, and the checks on them.

use std::ffi::c_void;
use std::slice;

use stratos::raw::{self, Buffer};

use crate::cast::{array, bytes};
use crate::result::{Result, invalid};

/// Bytes in a row, whose address has been checked.
#[derive(Clone, Copy, Default)]
pub(crate) struct Span {
    start: *mut u8,
    pub len: usize,
}

/// `STRATOS_IN_PLACE` is in `cbindgen.toml`. No bytes can start there, so elsewhere it is an error.
#[inline]
pub(crate) fn in_place(start: *const c_void) -> bool {
    start.addr() == usize::MAX
}

impl Span {
    /// `count` items of `size` bytes.
    #[inline]
    pub fn new(start: *const c_void, count: usize, size: usize, name: &str) -> Result<Span> {
        let len = count.saturating_mul(size);
        Ok(Span { start: bytes(start, len, name)?, len })
    }

    /// As `new`, but `None` in place.
    #[inline]
    pub fn unless_in_place(start: *const c_void, count: usize, size: usize, name: &str) -> Result<Option<Span>> {
        (!in_place(start)).then(|| Span::new(start, count, size, name)).transpose()
    }

    #[inline]
    pub fn buffer(self) -> Buffer {
        Buffer::new(self.start, self.len)
    }

    #[inline]
    fn end(self) -> *mut u8 {
        self.start.wrapping_add(self.len)
    }
}

/// A buffer with a block for each member.
pub(crate) enum Blocks {
    /// All of it, and the length of a block.
    Even(Span, usize),
    Listed(Vec<Span>),
}

impl Blocks {
    pub fn even(start: *const c_void, members: usize, length: usize, name: &str) -> Result<Blocks> {
        Ok(Blocks::Even(Span::new(start, members, length, name)?, length))
    }

    /// # Safety
    /// The header's rules hold for the arrays, of `members` items. `offsets` may be null.
    pub unsafe fn listed(
        start: *const c_void,
        members: usize,
        (lengths, offsets): (*const usize, *const usize),
        name: &str,
    ) -> Result<Blocks> {
        let given = if offsets.is_null() { 0 } else { members };
        // SAFETY: the caller's promise.
        let (lengths, offsets) = unsafe { (array(lengths, members, "lengths")?, array(offsets, given, "offsets")?) };
        let mut end = 0;
        let block = |(member, &len): (usize, &usize)| {
            if len == 0 {
                return Ok(Span::default());
            }
            let offset = offsets.get(member).copied().unwrap_or(end);
            end = offset.saturating_add(len);
            Ok(Span { start: bytes(start, end, name)?.wrapping_add(offset), len })
        };
        lengths.iter().enumerate().map(block).collect::<Result<_>>().map(Blocks::Listed)
    }

    pub fn spans(&self) -> &[Span] {
        match self {
            Blocks::Even(whole, _) => slice::from_ref(whole),
            Blocks::Listed(blocks) => blocks,
        }
    }

    /// Checks that a member's block is as long as what it gives or takes.
    pub fn check_length(&self, member: usize, length: usize) -> Result<()> {
        match self {
            Blocks::Listed(blocks) if blocks.get(member).is_some_and(|block| block.len != length) => Err(invalid(
                format_args!("this member's block has {} bytes here and {length} there", blocks[member].len),
            )),
            _ => Ok(()),
        }
    }

    pub fn into_raw(self) -> raw::Blocks {
        match self {
            Blocks::Even(whole, length) => raw::Blocks::even(Buffer::new(whole.start, length), length as isize),
            Blocks::Listed(blocks) => raw::Blocks::listed(blocks.into_iter().map(Span::buffer)),
        }
    }
}

/// Checks that what a collective writes overlaps neither itself nor what it reads.
#[inline]
pub(crate) fn check_apart(read: &[Span], written: &[Span]) -> Result<()> {
    let mut sorted;
    let written = if written.len() > 1 {
        sorted = Vec::from_iter(written.iter().copied().filter(|span| span.len > 0));
        sorted.sort_unstable_by_key(|span| span.start);
        &sorted
    } else {
        written
    };
    let is_written = |span: &Span| {
        let next = written.get(written.partition_point(|other| other.end() <= span.start));
        span.len > 0 && next.is_some_and(|next| next.len > 0 && next.start < span.end())
    };
    if written.windows(2).any(|pair| pair[1].start < pair[0].end()) {
        Err(invalid("the blocks that the collective writes overlap"))
    } else if read.iter().any(is_written) {
        Err(invalid("the collective's input and output overlap: to use one buffer, give STRATOS_IN_PLACE"))
    } else {
        Ok(())
    }
}
