//! Where the bytes of a message lie.

use std::fmt;

use crate::data::Layout;
use crate::{Error, Result};

/// The addresses of a message's bytes. The default has none.
#[derive(Clone, Default)]
pub struct Buffer(pub(crate) Layout);

/// Where bytes lie relative to an origin, as in an MPI datatype. The default has none.
///
/// A shape is made once, and used at any address. Using it costs the same whatever its size: its bytes are gathered one
/// slice at a time, as they are sent.
///
/// ```
/// use stratos::raw::{Buffer, Shape};
///
/// let mut particle = Shape::default(); // of a record of 32 bytes, the first 12 and the last 4
/// particle.push(0, &Shape::row(12), 0, 1)?;
/// particle.push(28, &Shape::row(4), 0, 1)?;
///
/// let (records, mut message) = (vec![[0_u8; 32]; 1000], Buffer::default());
/// message.push_shape(records.as_ptr().cast(), &particle, 32, records.len())?;
/// assert_eq!(message.len(), 16_000);
/// # Ok::<(), stratos::Error>(())
/// ```
#[derive(Clone, Default)]
pub struct Shape(Layout);

fn check_growth(layout: &Layout, block: usize, count: usize) -> Result<()> {
    if block as u128 * count as u128 + layout.len() as u128 > isize::MAX as u128 {
        return Err(Error::invalid(format!("{count} blocks of {block} bytes are too many for one message")));
    }
    Ok(())
}

impl Buffer {
    /// `len` bytes in a row. The pointer may be null if there are none.
    #[inline]
    pub fn new(start: *const u8, len: usize) -> Buffer {
        Buffer(Layout::row(start.cast_mut(), len))
    }

    /// Appends `count` blocks of `block` bytes, each starting `stride` bytes after the one before.
    ///
    /// It is an error for the message to grow past `isize::MAX` bytes.
    pub fn push(&mut self, start: *const u8, block: usize, stride: isize, count: usize) -> Result<()> {
        check_growth(&self.0, block, count).map(|()| self.0.push_strided(start.cast_mut(), block, stride, count))
    }

    /// As [`push`](Buffer::push), for `count` copies of a shape, of which the first has this origin.
    pub fn push_shape(&mut self, origin: *const u8, shape: &Shape, stride: isize, count: usize) -> Result<()> {
        check_growth(&self.0, shape.len(), count)?;
        self.0.push_repeated(origin.cast_mut(), &shape.0, stride, count);
        Ok(())
    }

    /// The number of bytes.
    #[inline]
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Copies the bytes to the front of another buffer, as many as it holds.
    ///
    /// # Safety
    /// As for a send from this buffer and a receive into the other: see the [module](super).
    pub unsafe fn copy_to(&self, other: &Buffer) {
        // SAFETY: the caller's promise.
        unsafe { self.0.copy_to(&other.0, 0, self.len().min(other.len())) }
    }
}

impl Shape {
    /// `len` bytes in a row from the origin.
    pub fn row(len: usize) -> Shape {
        Shape(Layout::row(std::ptr::null_mut(), len))
    }

    /// As [`Buffer::push_shape`], with the first copy's origin `distance` bytes from this shape's.
    pub fn push(&mut self, distance: isize, shape: &Shape, stride: isize, count: usize) -> Result<()> {
        check_growth(&self.0, shape.len(), count)?;
        self.0.push_repeated(std::ptr::without_provenance_mut(distance as usize), &shape.0, stride, count);
        Ok(())
    }

    /// The number of bytes.
    #[inline]
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The distance of the first byte from the origin, if the others follow it in a row.
    pub fn as_row(&self) -> Option<isize> {
        self.0.contiguous().map(|start| if self.is_empty() { 0 } else { start.addr() as isize })
    }
}

impl fmt::Debug for Buffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Buffer").field("len", &self.len()).finish_non_exhaustive()
    }
}

impl fmt::Debug for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Shape").field("len", &self.len()).finish_non_exhaustive()
    }
}
