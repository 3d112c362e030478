//! An allocator that shows any use of a watched buffer after it has been freed.
//!
//! It fills such a buffer with poison, and keeps it. A late write then spoils the poison, and a late read sends it.

use std::alloc::{GlobalAlloc, Layout, System};
use std::collections::BTreeMap;
use std::sync::Mutex;
use std::{ptr, slice};

use crate::payload::assert_same;

const POISON: u8 = 0xDD;

/// The address of each watched buffer, and whether it has been freed.
static WATCHED: Mutex<BTreeMap<usize, bool>> = Mutex::new(BTreeMap::new());

struct Quarantine;

// SAFETY: the system's allocator does the work, and gets each block back at most once.
unsafe impl GlobalAlloc for Quarantine {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // Watched buffers have odd sizes. The map's own blocks do not, so they are freed without taking its lock again.
        if layout.size() % 2 == 1
            && let Some(freed) = WATCHED.lock().unwrap().get_mut(&block.expose_provenance())
        {
            // SAFETY: the caller has given the block up.
            unsafe { block.write_bytes(POISON, layout.size()) };
            *freed = true;
        } else {
            // SAFETY: the caller's promise.
            unsafe { System.dealloc(block, layout) }
        }
    }
}

#[global_allocator]
static ALLOCATOR: Quarantine = Quarantine;

pub struct Watch {
    address: usize,
    len: usize,
}

impl Watch {
    /// The buffer's length has to be odd.
    pub fn of(buffer: &Vec<u8>) -> Watch {
        assert!(buffer.len() % 2 == 1 && buffer.len() == buffer.capacity());
        let address = buffer.as_ptr().addr();
        WATCHED.lock().unwrap().insert(address, false);
        Watch { address, len: buffer.len() }
    }

    pub fn is_freed(&self) -> bool {
        WATCHED.lock().unwrap()[&self.address]
    }

    /// Asserts that the buffer has been freed, and that nothing has written to it since.
    #[track_caller]
    pub fn assert_left_alone(self) {
        let freed = WATCHED.lock().unwrap().remove(&self.address);
        assert_eq!(freed, Some(true));
        let block = ptr::with_exposed_provenance_mut(self.address);
        // SAFETY: the allocator has kept the block, and it is now this call's alone.
        unsafe {
            assert_same(slice::from_raw_parts(block, self.len), &vec![POISON; self.len]);
            System.dealloc(block, Layout::array::<u8>(self.len).unwrap());
        }
    }
}
