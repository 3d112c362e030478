//! A table from numbers to pointers, which is read with no lock.

use std::sync::atomic::{AtomicPtr, Ordering};

use once_cell::race::OnceBox;
use parking_lot::Mutex;

/// The table is this many chunks, of this many slots. A chunk is made when first needed.
const SIDE: usize = 1 << 14;

/// The ABI keeps the numbers below this for its predefined handles. This one is for a constant handle of the library's own.
pub const RESERVED: usize = 0x1000;
pub const FIRST_FREE: usize = RESERVED + 1;

pub struct Table<T> {
    chunks: [OnceBox<[AtomicPtr<T>; SIDE]>; SIDE],
    /// How many numbers have ever been taken, and those that have been given back.
    numbers: Mutex<(usize, Vec<usize>)>,
}

impl<T> Table<T> {
    pub const fn new() -> Table<T> {
        Table { chunks: [const { OnceBox::new() }; SIDE], numbers: Mutex::new((0, Vec::new())) }
    }

    /// Gives null for any number that has no pointer.
    #[inline(always)]
    pub fn get(&self, number: usize) -> *const T {
        let chunk = self.chunks.get(number / SIDE).and_then(OnceBox::get);
        // Pairs with the store in `set`.
        chunk.map_or(std::ptr::null(), |chunk| chunk[number % SIDE].load(Ordering::Acquire))
    }

    pub fn take_number(&self) -> usize {
        let (taken, returned) = &mut *self.numbers.lock();
        returned.pop().unwrap_or_else(|| {
            assert!(FIRST_FREE + *taken < SIDE * SIDE, "the program holds too many handles of one kind");
            *taken += 1;
            FIRST_FREE + *taken - 1
        })
    }

    pub fn set(&self, number: usize, pointer: *const T) {
        let chunk = self.chunks[number / SIDE].get_or_init(|| {
            let slots: Box<[_]> = (0..SIDE).map(|_| AtomicPtr::default()).collect();
            slots.try_into().expect("it has that many slots")
        });
        chunk[number % SIDE].store(pointer.cast_mut(), Ordering::Release);
    }

    pub fn remove(&self, number: usize) {
        self.set(number, std::ptr::null());
        self.numbers.lock().1.push(number);
    }
}
