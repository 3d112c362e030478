//! Turns C's arguments into Rust's, and checks all that can be checked.
//!
//! A pointer to one object crosses as an `Option` of a reference or a box, which has its layout and needs no cast.

use std::ffi::{CStr, OsStr, c_char, c_int, c_void};
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::Duration;
use std::{ptr, slice};

use stratos::raw::Buffer;

use crate::result::{Failure, Result, invalid};

/// No struct will grow past this, so a larger size is one that was never set.
const LARGEST_STRUCT: usize = 1024;

#[cold]
fn null(name: &str) -> Failure {
    invalid(format_args!("`{name}` is NULL"))
}

#[inline]
pub(crate) fn given<T>(pointer: Option<T>, name: &str) -> Result<T> {
    pointer.ok_or_else(|| null(name))
}

/// A place for a result. It holds `meanwhile` from here on, so that a failed call leaves no garbage in it.
#[inline]
pub(crate) fn out<'a, T>(place: Option<&'a mut MaybeUninit<T>>, name: &str, meanwhile: T) -> Result<&'a mut T> {
    given(place, name).map(|place| place.write(meanwhile))
}

/// Makes a handle, once it is known that there is a place for it.
pub(crate) fn create<T>(
    place: Option<&mut MaybeUninit<*mut T>>,
    name: &str,
    make: impl FnOnce() -> Result<T>,
) -> Result<()> {
    let place = out(place, name, ptr::null_mut())?;
    *place = Box::into_raw(Box::new(make()?));
    Ok(())
}

/// For an object that a callback may use or free during the call, and that so cannot be an argument by reference.
///
/// # Safety
/// `pointer` is null, or valid for `'a`.
#[inline]
pub(crate) unsafe fn borrow<'a, T>(pointer: *const T) -> Option<&'a T> {
    // SAFETY: the caller's promise.
    unsafe { pointer.as_ref() }
}

/// As `borrow`.
///
/// # Safety
/// `pointer` is null, or valid and not otherwise used for `'a`.
#[inline]
pub(crate) unsafe fn borrow_mut<'a, T>(pointer: *mut T) -> Option<&'a mut T> {
    // SAFETY: the caller's promise.
    unsafe { pointer.as_mut() }
}

/// # Safety
/// `handle` is null, or came from `create` and is not used again.
pub(crate) unsafe fn reclaim<T>(handle: *mut T) -> Option<Box<T>> {
    // SAFETY: the caller's promise.
    (!handle.is_null()).then(|| unsafe { Box::from_raw(handle) })
}

/// Checks that `count` items from `start` could be an array.
#[inline]
fn check_array<T>(start: *const T, count: usize, name: &str) -> Result<()> {
    let bytes = count.checked_mul(size_of::<T>()).filter(|&bytes| bytes <= isize::MAX as usize);
    if count > 0 && start.is_null() {
        Err(null(name))
    } else if bytes.and_then(|bytes| start.addr().checked_add(bytes)).is_none() {
        Err(too_long(name, count))
    } else if count > 0 && !start.is_aligned() {
        Err(invalid(format_args!("`{name}` is not aligned for its type")))
    } else {
        Ok(())
    }
}

/// A time too long to count is `STRATOS_FOREVER`.
pub(crate) fn nanoseconds(time: Duration) -> u64 {
    time.as_nanos().try_into().unwrap_or(u64::MAX)
}

#[cold]
fn too_long(name: &str, count: usize) -> Failure {
    invalid(format_args!("`{name}` cannot have a length of {count}"))
}

/// Checks the address of bytes that the library will use in place.
#[inline]
pub(crate) fn bytes(start: *const c_void, length: usize, name: &str) -> Result<*mut u8> {
    check_array(start.cast::<u8>(), length, name).map(|()| start.cast_mut().cast())
}

#[inline]
pub(crate) fn buffer(start: *const c_void, length: usize, name: &str) -> Result<Buffer> {
    bytes(start, length, name).map(|start| Buffer::new(start, length))
}

/// # Safety
/// Unless the checks fail, there are `count` items at `start`, which nothing writes during `'a`.
#[inline]
pub(crate) unsafe fn array<'a, T>(start: *const T, count: usize, name: &str) -> Result<&'a [T]> {
    check_array(start, count, name)?;
    // SAFETY: the checks, and the caller's promise.
    Ok(if count == 0 { &[] } else { unsafe { slice::from_raw_parts(start, count) } })
}

/// # Safety
/// Unless the checks fail, there are `count` items at `start`, which nothing else uses during `'a`.
#[inline]
pub(crate) unsafe fn array_mut<'a, T>(start: *mut T, count: usize, name: &str) -> Result<&'a mut [T]> {
    check_array(start, count, name)?;
    // SAFETY: the checks, and the caller's promise.
    Ok(if count == 0 { &mut [] } else { unsafe { slice::from_raw_parts_mut(start, count) } })
}

/// # Safety
/// `start` is null, or a C string that lasts for `'a`.
pub(crate) unsafe fn path<'a>(start: *const c_char, name: &str) -> Result<&'a Path> {
    if start.is_null() {
        return Err(null(name));
    }
    // SAFETY: the caller's promise.
    Ok(OsStr::from_bytes(unsafe { CStr::from_ptr(start) }.to_bytes()).as_ref())
}

/// # Safety
/// As for `path`.
pub(crate) unsafe fn text<'a>(start: *const c_char, name: &str) -> Result<&'a str> {
    // SAFETY: the caller's promise.
    unsafe { path(start, name) }?.to_str().ok_or_else(|| invalid(format_args!("`{name}` is not UTF-8")))
}

/// A struct that starts with its size, so that either the program or the library may be the newer.
///
/// # Safety
/// It is `repr(C)` and starts with a `usize`. Any bytes make a valid one, and it has no padding.
pub(crate) unsafe trait Growing: Copy {
    const NAME: &'static str;
    /// Its size in the first release. Each field added since means its default when it is zero.
    const FIRST_SIZE: usize;
}

/// # Safety
/// `start` points to such a struct, of any version.
#[inline]
unsafe fn stated_size<T: Growing>(start: *const T) -> Result<usize> {
    // SAFETY: every version has the first field.
    let size = unsafe { start.cast::<usize>().read_unaligned() };
    if !(T::FIRST_SIZE..=LARGEST_STRUCT).contains(&size) || !size.is_multiple_of(align_of::<T>()) {
        return Err(invalid(format_args!("the `size` of a {0} is {size}: set it to sizeof({0})", T::NAME)));
    }
    Ok(size)
}

/// Fills such a struct, once it is known that there is one. It keeps its size. The fields that the library lacks are
/// zero, and so are all of them if `make` fails.
///
/// # Safety
/// `start` is null, or points to as many writable bytes as its first field says.
pub(crate) unsafe fn fill<T: Growing>(start: *mut T, name: &str, make: impl FnOnce() -> Result<T>) -> Result<()> {
    if start.is_null() {
        return Err(null(name));
    }
    // SAFETY: the caller's promise.
    let (size, skipped) = (unsafe { stated_size(start) }?, size_of::<usize>());
    // SAFETY: the caller's promise. Every version has the first field.
    let fields = unsafe { start.cast::<u8>().add(skipped) };
    // SAFETY: as above.
    unsafe { fields.write_bytes(0, size - skipped) };
    let value = make()?;
    // SAFETY: both structs have that many bytes.
    unsafe { fields.copy_from((&raw const value).cast::<u8>().add(skipped), size.min(size_of::<T>()) - skipped) };
    Ok(())
}

/// Reads such a struct. Null gives one that is all zeros.
///
/// # Safety
/// `start` is null, or points to as many bytes as its first field says.
#[inline]
pub(crate) unsafe fn growing<T: Growing>(start: *const T) -> Result<T> {
    let mut value = MaybeUninit::<T>::zeroed();
    if !start.is_null() {
        // SAFETY: the caller's promise.
        let size = unsafe { stated_size(start) }?;
        // SAFETY: the caller's promise.
        let (known, newer) =
            unsafe { slice::from_raw_parts(start.cast::<u8>(), size) }.split_at(size.min(size_of::<T>()));
        if newer.iter().any(|&byte| byte != 0) {
            return Err(invalid(format_args!("a {} sets a field that needs a newer version of Stratos", T::NAME)));
        }
        // SAFETY: `known` is no longer than `value`.
        unsafe { ptr::copy_nonoverlapping(known.as_ptr(), value.as_mut_ptr().cast(), known.len()) };
    }
    // SAFETY: any bytes make a valid one.
    Ok(unsafe { value.assume_init() })
}

/// What C has its callbacks called with.
#[derive(Clone, Copy)]
pub(crate) struct Context(*mut c_void);

// SAFETY: it is only handed back, and the header says on which threads each callback runs.
unsafe impl Send for Context {}
// SAFETY: as above.
unsafe impl Sync for Context {}

impl Context {
    pub fn new(pointer: *mut c_void) -> Context {
        Context(pointer)
    }

    pub fn get(self) -> *mut c_void {
        self.0
    }
}

/// A rank, a CPU or the like.
#[inline]
pub(crate) fn index(number: c_int, name: &str) -> Result<usize> {
    number.try_into().map_err(|_| invalid(format_args!("`{name}` is {number}, which is negative")))
}

/// The inverse, where -1 stands for none.
pub(crate) fn number(index: impl Into<Option<usize>>) -> c_int {
    index.into().and_then(|index| index.try_into().ok()).unwrap_or(-1)
}

pub(crate) fn limit(nanoseconds: u64) -> Duration {
    if nanoseconds == u64::MAX { Duration::MAX } else { Duration::from_nanos(nanoseconds) }
}

#[cold]
pub(crate) fn unknown(kind: &str, value: u32) -> Failure {
    invalid(format_args!("{value} is not a {kind}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A later version of a struct that first had two fields.
    #[repr(C)]
    #[derive(Clone, Copy, Debug, PartialEq)]
    struct Grown(usize, u64, u64);

    // SAFETY: it is three integers.
    unsafe impl Growing for Grown {
        const NAME: &'static str = "grown";
        const FIRST_SIZE: usize = 16;
    }

    #[test]
    #[ntest::timeout(10_000)]
    fn the_fields_that_an_older_program_lacks_are_zero() {
        // SAFETY: it has more than the 16 bytes that it claims.
        assert_eq!(unsafe { growing(&Grown(16, 7, 9)) }.ok(), Some(Grown(16, 7, 0)));
    }

    #[test]
    #[ntest::timeout(10_000)]
    fn nothing_is_written_past_the_struct_of_an_older_program() {
        let mut place = Grown(16, 1, 2);
        // SAFETY: it has more than the 16 bytes that it claims.
        assert!(unsafe { fill(&mut place, "place", || Ok(Grown(24, 7, 9))) }.is_ok());
        assert_eq!(place, Grown(16, 7, 2));
    }
}
