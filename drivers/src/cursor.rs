//! Bounds-checked cursors over a frame's head.
//!
//! A head may lie in memory that a peer can write at any moment. So no reference into it is ever made: each field is
//! copied out once, and it is the copy that the caller checks.

use std::marker::PhantomData;
use std::ptr;
use std::sync::atomic::{Ordering, compiler_fence};

use bytemuck::Pod;

/// `ptr::copy_nonoverlapping`, with no call for the commonest short messages: one or two words.
#[inline(always)]
unsafe fn copy(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: every copy lies within `len` bytes, for which the caller vouches.
    unsafe {
        if (8..=16).contains(&len) {
            ptr::copy_nonoverlapping(from, to, 8);
            ptr::copy_nonoverlapping(from.add(len - 8), to.add(len - 8), 8);
        } else {
            ptr::copy_nonoverlapping(from, to, len);
        }
    }
}

/// Reads a head from front to back.
pub struct Reader<'a> {
    at: *const u8,
    left: usize,
    bytes: PhantomData<&'a [u8]>,
}

impl<'a> From<&'a [u8]> for Reader<'a> {
    #[inline]
    fn from(bytes: &'a [u8]) -> Self {
        Reader { at: bytes.as_ptr(), left: bytes.len(), bytes: PhantomData }
    }
}

impl<'a> Reader<'a> {
    /// # Safety
    /// `len` bytes at `at` stay readable for `'a`.
    #[inline]
    pub(crate) unsafe fn from_raw(at: *const u8, len: usize) -> Self {
        Reader { at, left: len, bytes: PhantomData }
    }

    /// The number of bytes not yet read.
    #[inline]
    pub fn len(&self) -> usize {
        self.left
    }

    /// Whether all has been read.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.left == 0
    }

    /// Splits off the next `len` bytes, if there are as many.
    #[inline]
    pub fn take(&mut self, len: usize) -> Option<Reader<'a>> {
        self.left = self.left.checked_sub(len)?;
        let front = Reader { at: self.at, left: len, bytes: PhantomData };
        self.at = self.at.wrapping_add(len);
        Some(front)
    }

    /// Reads the next value, if all of it is there.
    #[inline]
    pub fn get<T: Pod>(&mut self) -> Option<T> {
        let bytes = self.take(size_of::<T>())?;
        // SAFETY: `take` checked the length, and any bytes make a valid `Pod`.
        let value = unsafe { bytes.at.cast::<T>().read_unaligned() };
        // Stops the compiler from reading the field again after the caller has checked it.
        compiler_fence(Ordering::SeqCst);
        Some(value)
    }

    /// Fills `into` with the next bytes. Panics if there are too few.
    #[inline(always)]
    pub fn copy_to(&mut self, into: &mut [u8]) {
        let bytes = self.take(into.len()).expect("the caller checked the length");
        // SAFETY: `take` checked the length, and `into` is borrowed exclusively.
        unsafe { copy(bytes.at, into.as_mut_ptr(), into.len()) };
    }
}

/// Fills a head from front to back. Panics if given more than was reserved.
pub struct Writer<'a> {
    at: *mut u8,
    left: usize,
    bytes: PhantomData<&'a mut [u8]>,
}

impl<'a> From<&'a mut [u8]> for Writer<'a> {
    #[inline]
    fn from(bytes: &'a mut [u8]) -> Self {
        Writer { at: bytes.as_mut_ptr(), left: bytes.len(), bytes: PhantomData }
    }
}

impl Writer<'_> {
    /// # Safety
    /// `len` bytes at `at` stay writable for the writer's lifetime, and no reference to them exists meanwhile.
    #[inline]
    pub(crate) unsafe fn from_raw(at: *mut u8, len: usize) -> Self {
        Writer { at, left: len, bytes: PhantomData }
    }

    /// Appends a value.
    #[inline]
    pub fn put<T: Pod>(&mut self, value: T) {
        self.put_bytes(bytemuck::bytes_of(&value));
    }

    /// Appends bytes.
    #[inline(always)]
    pub fn put_bytes(&mut self, bytes: &[u8]) {
        self.left = self.left.checked_sub(bytes.len()).expect("a head is no longer than was reserved");
        // SAFETY: the length was just checked, and no reference can point into the reservation.
        unsafe { copy(bytes.as_ptr(), self.at, bytes.len()) };
        self.at = self.at.wrapping_add(bytes.len());
    }
}
