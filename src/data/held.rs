//! A buffer whose bytes the engine has the addresses of.

use std::mem::{ManuallyDrop, MaybeUninit};

use super::{Data, DataMut, Layout, layout_of, layout_of_mut};

/// Owns a buffer, and can be moved while its bytes are lent. Moving a bare reference would claim them for it again.
pub(crate) struct Held<B>(MaybeUninit<B>);

impl<B> Held<B> {
    #[inline]
    pub fn new(buffer: B) -> Held<B> {
        Held(MaybeUninit::new(buffer))
    }

    #[inline]
    pub fn layout(&self) -> Layout
    where
        B: Data,
    {
        // SAFETY: it is initialised from `new` on.
        layout_of(unsafe { self.0.assume_init_ref() })
    }

    #[inline]
    pub fn layout_mut(&mut self) -> Layout
    where
        B: DataMut,
    {
        layout_of_mut(self.get_mut())
    }

    /// For before the bytes are lent.
    #[inline]
    pub fn get_mut(&mut self) -> &mut B {
        // SAFETY: it is initialised from `new` on.
        unsafe { self.0.assume_init_mut() }
    }

    /// For when the bytes are no longer lent.
    #[inline]
    pub fn into_inner(self) -> B {
        // SAFETY: it is initialised, and is not dropped here as well.
        unsafe { ManuallyDrop::new(self).0.assume_init_read() }
    }
}

impl<B> Drop for Held<B> {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: it is initialised, since `into_inner` has not been called.
        unsafe { self.0.assume_init_drop() }
    }
}
