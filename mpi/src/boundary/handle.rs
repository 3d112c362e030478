//! Handles, and the objects that they name.
//!
//! A handle is a small number, so one that is wrong is an error and not a crash. An object lives, and keeps its number,
//! until the program has freed every handle that it was given and no operation uses the object any more.

use std::marker::PhantomData;
use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::table::FIRST_FREE;
pub use super::table::{BEYOND, RESERVED, Table};
use crate::prelude::*;

/// A kind of object that handles name.
pub trait Object: Sized + Send + Sync + 'static {
    const NOUN: &str;
    const NULL: usize;
    /// The class of error that a wrong handle is.
    const CLASS: c_int;

    fn table() -> &'static Table<Entry<Self>>;
}

macro_rules! object {
    ($type:ty, $noun:literal, $null:expr, $class:expr) => {
        impl Object for $type {
            const NOUN: &str = $noun;
            const NULL: usize = $null;
            const CLASS: c_int = $class;

            #[inline(always)]
            fn table() -> &'static $crate::boundary::handle::Table<$crate::boundary::handle::Entry<$type>> {
                static TABLE: $crate::boundary::handle::Table<$crate::boundary::handle::Entry<$type>> =
                    $crate::boundary::handle::Table::new();
                &TABLE
            }
        }
    };
}
pub(crate) use object;

#[repr(transparent)]
pub struct Handle<T>(pub usize, PhantomData<fn() -> T>);

/// Where the program keeps a handle.
pub type Out<'a, T> = &'a Cell<Handle<T>>;

/// A use of an object.
pub type Ref<T> = Arc<Entry<T>>;

pub struct Entry<T: Object> {
    number: usize,
    /// How many handles to it the program has. Each stands for one count of the `Arc`.
    given: AtomicUsize,
    object: T,
}

impl<T> Handle<T> {
    pub const fn new(number: usize) -> Handle<T> {
        Handle(number, PhantomData)
    }
}

impl<T: Object> Handle<T> {
    pub const NULL: Handle<T> = Handle::new(T::NULL);

    pub fn is_null(self) -> bool {
        self.0 == T::NULL
    }

    #[inline(always)]
    pub fn get(self) -> Result<Ref<T>> {
        let entry = T::table().get(self.0);
        if entry.is_null() {
            return Err(self.refuse());
        }
        // SAFETY: the table has only the pointers of live `Arc`s, and a program uses a handle only while it has it.
        unsafe {
            Arc::increment_strong_count(entry);
            Ok(Arc::from_raw(entry))
        }
    }

    /// Lends the object, if it is one of the first thousands, and takes no count of it.
    ///
    /// `brief` must not block: a program may free what a blocked thread is using, but not what a call has only just been given.
    #[inline(always)]
    pub fn peek<R>(self, brief: impl FnOnce(&T) -> Option<R>) -> Option<R> {
        // SAFETY: as in `get`.
        brief(unsafe { T::table().get_early(self.0).as_ref() }?)
    }

    /// For where the null handle is allowed.
    pub fn get_optional(self) -> Result<Option<Ref<T>>> {
        if self.is_null() { Ok(None) } else { self.get().map(Some) }
    }

    #[cold]
    fn refuse(self) -> Error {
        match crate::lifetime::session() {
            _ if self.is_null() => Error::new(T::CLASS, format!("the {} is null", T::NOUN)),
            Err(error) if self.0 < FIRST_FREE => error,
            _ => Error::new(T::CLASS, format!("{:#x} is no {}, or has been freed", self.0, T::NOUN)),
        }
    }

    /// Takes a handle back from the program, and leaves it the null one.
    pub fn free(place: Out<'_, T>) -> Result<()> {
        Entry::take_back(&place.get().get()?)?;
        place.set(Handle::NULL);
        Ok(())
    }
}

impl<T: Object> Entry<T> {
    pub fn new(object: T) -> Ref<T> {
        Entry::at(T::table().take_number(), object)
    }

    /// Makes a predefined object, which lives for ever.
    pub fn predefine(number: usize, object: T) {
        std::mem::forget(Entry::at(number, object));
    }

    fn at(number: usize, object: T) -> Ref<T> {
        let entry = Arc::new(Entry { number, given: AtomicUsize::new(0), object });
        T::table().set(number, Arc::as_ptr(&entry));
        entry
    }

    /// Its handle, to lend to a callback.
    pub fn handle(&self) -> Handle<T> {
        Handle::new(self.number)
    }

    pub fn is_predefined(&self) -> bool {
        self.number < FIRST_FREE
    }

    /// Its handle, for the program to keep and to free.
    pub fn give(self: Ref<T>) -> Handle<T> {
        let handle = self.handle();
        if !self.is_predefined() {
            self.given.fetch_add(1, Relaxed);
            std::mem::forget(self);
        }
        handle
    }

    /// Whether freeing a handle now would leave the program with none.
    pub fn is_last_handle(&self) -> bool {
        self.given.load(Relaxed) == 1
    }

    /// Undoes a `give`.
    pub fn take_back(self: &Ref<T>) -> Result<()> {
        if !self.is_predefined() {
            let was_given = self.given.fetch_update(Relaxed, Relaxed, |given| given.checked_sub(1)).is_ok();
            ensure!(was_given, T::CLASS, "the {} has been freed already", T::NOUN);
            // SAFETY: `give` has left this count, and the caller has another.
            unsafe { Arc::decrement_strong_count(Arc::as_ptr(self)) };
        }
        Ok(())
    }
}

/// Makes an object, and gives the program its handle.
pub fn create<T: Object>(place: Out<'_, T>, object: T) -> Result<()> {
    place.set(Entry::new(object).give());
    Ok(())
}

impl<T: Object> Deref for Entry<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        &self.object
    }
}

impl<T: Object> Drop for Entry<T> {
    fn drop(&mut self) {
        T::table().remove(self.number);
    }
}

impl<T> Clone for Handle<T> {
    fn clone(&self) -> Handle<T> {
        *self
    }
}

impl<T> Copy for Handle<T> {}

pub fn to_int<T>(handle: Handle<T>) -> c_int {
    handle.0 as c_int
}

pub fn from_int<T>(number: c_int) -> Handle<T> {
    Handle::new(number as usize)
}
