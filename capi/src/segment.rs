//! Messages whose bytes do not lie in a row.

use std::ffi::c_void;

use stratos::raw::Buffer;

use crate::cast::array;
use crate::result::{Result, invalid};

/// A part of a message: `count` blocks of `length` bytes, whose starts are `stride` bytes apart.
///
/// Bytes in a row are `{start, length, 1, 0}`. The two ends of a message may cut it differently.
#[repr(C)]
pub struct stratos_segment {
    /// The first block. A receive writes through it.
    pub start: *const c_void,
    /// The bytes in each block.
    pub length: usize,
    /// The number of blocks.
    pub count: usize,
    /// It may be negative. The blocks of a receive must not overlap.
    pub stride: isize,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Access {
    Read,
    Write,
}

impl stratos_segment {
    fn problem(&self, access: Access) -> Option<&'static str> {
        let first = self.start.addr() as i128;
        let last = first + self.stride as i128 * (self.count - 1) as i128;
        if self.start.is_null() {
            Some("starts at NULL")
        } else if first.min(last) <= 0 || first.max(last) > isize::MAX as i128 - self.length as i128 {
            Some("reaches outside the address space")
        } else if access == Access::Write && self.count > 1 && self.stride.unsigned_abs() < self.length {
            Some("has blocks that overlap, which a receive cannot fill")
        } else {
            None
        }
    }
}

/// # Safety
/// The header's rules hold for the array.
pub(crate) unsafe fn buffer_of(segments: *const stratos_segment, count: usize, access: Access) -> Result<Buffer> {
    let mut buffer = Buffer::default();
    // SAFETY: the caller's promise.
    let segments = unsafe { array(segments, count, "segments") }?.iter().enumerate();
    for (index, segment) in segments.filter(|(_, segment)| segment.length > 0 && segment.count > 0) {
        if let Some(problem) = segment.problem(access) {
            return Err(invalid(format_args!("segment {index} {problem}")));
        }
        buffer.push(segment.start.cast(), segment.length, segment.stride, segment.count)?;
    }
    Ok(buffer)
}
