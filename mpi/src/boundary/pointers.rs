//! The program's pointers. Whatever a function writes through is a `Cell`, since its arguments may alias.

use std::ffi::c_char;
use std::marker::PhantomData;

use crate::prelude::*;

/// An address in the program: a buffer, an attribute's value, or a callback's state.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Memory(pub *mut u8);

// SAFETY: it is an address; every use of the memory behind it is `unsafe`.
unsafe impl Send for Memory {}
// SAFETY: as above.
unsafe impl Sync for Memory {}

impl Memory {
    pub const NULL: Memory = Memory(std::ptr::null_mut());

    #[inline]
    pub fn is_in_place(self) -> bool {
        self.0.addr() == MPI_IN_PLACE
    }

    pub fn offset(self, bytes: isize) -> Memory {
        Memory(self.0.wrapping_offset(bytes))
    }
}

#[cold]
fn null(name: &str) -> Error {
    Error::new(MPI_ERR_ARG, format!("{name} is a null pointer"))
}

/// # Safety
/// The pointer is null, or valid for the call.
#[inline(always)]
pub(super) unsafe fn required<'a, T>(pointer: *const Cell<T>, name: &str) -> Result<&'a Cell<T>> {
    // SAFETY: the caller's promise.
    unsafe { pointer.as_ref() }.ok_or_else(|| null(name))
}

/// # Safety
/// The pointer is null, or that of a C string which lasts for the call.
pub(super) unsafe fn text<'a>(pointer: *const c_char, name: &str) -> Result<&'a CStr> {
    // SAFETY: the caller's promise.
    if pointer.is_null() { Err(null(name)) } else { Ok(unsafe { CStr::from_ptr(pointer) }) }
}

/// An element of `argv`.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct OptionalText(*const c_char);

impl OptionalText {
    pub fn to_vec(self) -> Option<Vec<u8>> {
        // SAFETY: only the program makes one, of a C string.
        unsafe { text(self.0, "") }.ok().map(|text| text.to_bytes().into())
    }
}

/// An array whose length is given by other arguments.
#[derive(Clone, Copy)]
pub struct Array<'a, T> {
    start: *const Cell<T>,
    name: &'static str,
    call: PhantomData<&'a ()>,
}

impl<'a, T: Copy> Array<'a, T> {
    /// # Safety
    /// The pointer is null, or valid during the call for as many elements as the standard says.
    #[inline(always)]
    pub(super) unsafe fn new(start: *const Cell<T>, name: &'static str) -> Array<'a, T> {
        Array { start, name, call: PhantomData }
    }

    /// To compare with such constants as `MPI_STATUSES_IGNORE`.
    pub fn address(&self) -> usize {
        self.start.addr()
    }

    /// Its first `len` elements. That must be no more than the standard says it has.
    pub fn cells(&self, len: usize) -> Result<&'a [Cell<T>]> {
        match self.address() {
            _ if len == 0 => Ok(&[]),
            0..=MPI_WEIGHTS_EMPTY => Err(null(self.name)),
            // SAFETY: the promise made to `new`.
            _ => Ok(unsafe { std::slice::from_raw_parts(self.start, len) }),
        }
    }

    pub fn read(&self, len: usize) -> Result<Vec<T>> {
        Ok(self.cells(len)?.iter().map(Cell::get).collect())
    }

    /// Writes the values, or as many as there is `room` for.
    pub fn write(
        &self,
        room: impl Integer,
        values: impl IntoIterator<Item = T, IntoIter: ExactSizeIterator>,
    ) -> Result<()> {
        let values = values.into_iter();
        ensure!(room.signed() >= 0, MPI_ERR_ARG, "the length of {} is negative", self.name);
        self.cells(values.len().min(room.count()?))?.iter().zip(values).for_each(|(cell, value)| cell.set(value));
        Ok(())
    }
}

/// Room for a C string.
pub struct TextOut<'a>(Array<'a, u8>);

impl TextOut<'_> {
    /// # Safety
    /// As for [`Array::new`]. A null pointer is refused only if it is written to.
    pub(super) unsafe fn new(start: *mut c_char, name: &'static str) -> Self {
        // SAFETY: the caller's promise.
        TextOut(unsafe { Array::new(start.cast(), name) })
    }

    /// Writes as much of the text as fits in `room` bytes with its final 0, and gives how much that is.
    pub fn write(&self, room: c_int, text: impl AsRef<[u8]>) -> Result<c_int> {
        let text = text.as_ref();
        let kept = &text[..text.len().min(room.count()?.saturating_sub(1))];
        self.0.write(room, [kept, &[0]].concat())?;
        c_int::fit(kept.len())
    }
}
