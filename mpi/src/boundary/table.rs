//! A table from numbers to pointers, which is read with no lock.

use std::sync::atomic::{AtomicPtr, Ordering};

use once_cell::race::OnceBox;
use parking_lot::Mutex;

/// The table is this many chunks, of this many slots. A chunk is made when first needed.
const SIDE: usize = 1 << 14;

/// The ABI keeps the numbers below this for its predefined handles. This one is for a constant handle of the library's own.
pub const RESERVED: usize = 0x1000;
pub const FIRST_FREE: usize = RESERVED + 1;

/// No table has a number from here on, though there is room for more in an `int`.
pub const BEYOND: usize = SIDE * SIDE;

pub struct Table<T> {
    /// The first chunk is all that most programs use, so it is found with one load less.
    first: [AtomicPtr<T>; SIDE],
    chunks: [OnceBox<[AtomicPtr<T>; SIDE]>; SIDE],
    /// How many numbers have ever been taken, and those that have been given back.
    numbers: Mutex<(usize, Vec<usize>)>,
}

impl<T> Table<T> {
    pub const fn new() -> Table<T> {
        Table {
            first: [const { AtomicPtr::new(std::ptr::null_mut()) }; SIDE],
            chunks: [const { OnceBox::new() }; SIDE],
            numbers: Mutex::new((0, Vec::new())),
        }
    }

    /// Gives null for any number that has no pointer.
    #[inline(always)]
    pub fn get(&self, number: usize) -> *const T {
        let slot = self.first.get(number).or_else(|| Some(&self.chunks.get(number / SIDE)?.get()?[number % SIDE]));
        // Pairs with the store in `set`.
        slot.map_or(std::ptr::null(), |slot| slot.load(Ordering::Acquire))
    }

    /// As `get`, for the first chunk alone.
    #[inline(always)]
    pub fn get_early(&self, number: usize) -> *const T {
        if number < SIDE { self.get(number) } else { std::ptr::null() }
    }

    pub fn take_number(&self) -> usize {
        let (taken, returned) = &mut *self.numbers.lock();
        returned.pop().unwrap_or_else(|| {
            assert!(FIRST_FREE + *taken < BEYOND, "the program holds too many handles of one kind");
            *taken += 1;
            FIRST_FREE + *taken - 1
        })
    }

    pub fn set(&self, number: usize, pointer: *const T) {
        let new =
            || (0..SIDE).map(|_| AtomicPtr::default()).collect::<Box<[_]>>().try_into().expect("it has that many");
        let chunk = if number < SIDE { &self.first } else { self.chunks[number / SIDE].get_or_init(new) };
        chunk[number % SIDE].store(pointer.cast_mut(), Ordering::Release);
    }

    pub fn remove(&self, number: usize) {
        self.set(number, std::ptr::null());
        self.numbers.lock().1.push(number);
    }
}
