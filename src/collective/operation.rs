//! How a reduction combines elements, whatever their type.

use std::fmt;
use std::sync::Arc;

use crate::{Error, Result};

/// How a reduction combines elements, as a function of `(lower, into, count)`.
///
/// For each of `count` elements it sets `into[i]` to `lower[i] ∘ into[i]`, where `lower` comes from members with lower
/// indices. It must be associative. The two arrays do not overlap; each lies in a buffer of the caller's, or a whole
/// number of elements past an address that is aligned to 16 bytes. An [`Op`](crate::Op) converts to one.
#[derive(Clone)]
pub struct Operation {
    pub(super) element: usize,
    pub(super) commutative: bool,
    function: Function,
}

#[derive(Clone)]
enum Function {
    Plain(unsafe fn(*const u8, *mut u8, usize)),
    Own(Arc<dyn Fn(*const u8, *mut u8, usize) + Send + Sync>),
}

impl Operation {
    /// Any function, on elements of `element` bytes.
    ///
    /// It runs with no lock held, on any thread that advances the session. If it panics, the collective fails.
    pub fn new(element: usize, function: impl Fn(*const u8, *mut u8, usize) + Send + Sync + 'static) -> Operation {
        Operation { element, commutative: false, function: Function::Own(Arc::new(function)) }
    }

    /// A function that only computes, and is cheaper to call: on a short array it runs under the session's lock.
    #[inline]
    pub const fn plain(element: usize, function: unsafe fn(*const u8, *mut u8, usize)) -> Operation {
        Operation { element, commutative: false, function: Function::Plain(function) }
    }

    /// Lets the members' elements be combined in any order, which takes fewer steps for long messages.
    #[inline]
    #[must_use]
    pub const fn commutative(mut self) -> Operation {
        self.commutative = true;
        self
    }

    /// Calls the function.
    ///
    /// # Safety
    /// Both pointers are valid for `count` elements that the function accepts, and the two arrays do not overlap.
    #[inline]
    pub unsafe fn apply(&self, lower: *const u8, into: *mut u8, count: usize) {
        match &self.function {
            // SAFETY: the caller's promise.
            Function::Plain(function) => unsafe { function(lower, into, count) },
            Function::Own(function) => function(lower, into, count),
        }
    }

    /// The size of an element, in bytes.
    pub fn element(&self) -> usize {
        self.element
    }

    #[inline]
    pub(crate) fn check_whole(&self, len: usize) -> Result<()> {
        if len.is_multiple_of(self.element) {
            return Ok(());
        }
        Err(Error::invalid(format!(
            "{len} bytes are not a whole number of a reduction's elements, of {}",
            self.element
        )))
    }

    pub(super) fn is_plain(&self) -> bool {
        matches!(self.function, Function::Plain(_))
    }
}

impl fmt::Debug for Operation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Operation").field("element", &self.element).field("commutative", &self.commutative).finish()
    }
}
