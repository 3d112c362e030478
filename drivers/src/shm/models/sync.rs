//! Shared memory as loom sees it.
//!
//! Loom's atomics cannot lie in a mapping. So the types here only mark a place in one, and stand for the loom atomic
//! that belongs to that place in the file. Loom runs the threads of a model in turn on one real thread, so the table of
//! these is local to that.

use std::cell::RefCell;
use std::ops::{Deref, Range};
use std::os::fd::OwnedFd;
use std::sync::atomic::Ordering::{self, Relaxed, SeqCst};

use loom::cell::UnsafeCell;
use loom::sync::atomic;
pub use loom::sync::atomic::fence;

/// A cache line, in words.
type Line = [u64; 8];

/// An inode and an offset, which are the same in every mapping of a file.
type Place = (u64, usize);

/// Hands out atomics that were made before the threads began, since loom takes making one for a write.
struct Words<A> {
    atomics: Vec<A>,
    places: Vec<Place>,
}

impl<A> Words<A> {
    fn new(count: usize, zero: impl Fn() -> A) -> Self {
        Words { atomics: (0..count).map(|_| zero()).collect(), places: Vec::new() }
    }

    fn at(&mut self, place: Place) -> *const A {
        let known = self.places.iter().position(|other| *other == place);
        self.places.extend(known.is_none().then_some(place));
        &self.atomics[known.unwrap_or(self.places.len() - 1)]
    }
}

/// A line whose plain reads and writes are checked for races.
struct Tracked {
    at: *const Line,
    last_seen: Line,
    accesses: UnsafeCell<()>,
}

struct Memory {
    mappings: Vec<(Range<usize>, u64)>,
    wide: Words<atomic::AtomicU64>,
    narrow: Words<atomic::AtomicU32>,
    lines: Vec<Tracked>,
}

thread_local!(static MEMORY: RefCell<Option<Memory>> = const { RefCell::new(None) });

fn with<R>(work: impl FnOnce(&mut Memory) -> R) -> R {
    MEMORY.with_borrow_mut(|memory| work(memory.as_mut().expect("a model is running")))
}

/// Runs `model` in every order of its threads, and with every value that a load may give.
pub fn explore(model: impl Fn() + Send + Sync + 'static) {
    loom::model(move || {
        let (wide, narrow) = (Words::new(32, atomic::AtomicU64::default), Words::new(8, atomic::AtomicU32::default));
        // Loom lets a `SeqCst` load give a stale value unless that was stored with `SeqCst` too.
        wide.atomics.iter().for_each(|word| word.store(0, SeqCst));
        narrow.atomics.iter().for_each(|word| word.store(0, SeqCst));
        MEMORY.set(Some(Memory { mappings: Vec::new(), wide, narrow, lines: Vec::new() }));
        model();
    });
}

pub fn note_mapping(fd: &OwnedFd, start: usize, len: usize) {
    let inode = rustix::fs::fstat(fd).unwrap().st_ino;
    with(|memory| memory.mappings.push((start..start + len, inode)));
}

fn place<T>(at: *const T) -> Place {
    with(|memory| {
        let (range, inode) = memory.mappings.iter().rfind(|(range, _)| range.contains(&at.addr())).unwrap();
        (*inode, at.addr() - range.start)
    })
}

/// Has loom check the plain accesses to `len` bytes of fresh memory. A write counts only if it changes its line.
///
/// # Safety
/// The bytes start a line, and stay mapped while the model uses any atomic.
pub unsafe fn track(start: *const u8, len: usize) {
    let line =
        |n| Tracked { at: start.cast::<Line>().wrapping_add(n), last_seen: [0; 8], accesses: UnsafeCell::new(()) };
    with(|memory| memory.lines = (0..len / size_of::<Line>()).map(line).collect());
}

/// Tells loom that this thread has just read the tracked line at `at`.
pub fn note_read(at: *const u8) {
    with(|memory| memory.lines.iter().find(|line| line.at == at.cast()).unwrap().accesses.with(|_| ()));
}

/// Tells loom of the plain writes since the last atomic access. They are this thread's, as no other has run since.
fn note_writes() {
    let mut covered = Vec::new();
    with(|memory| {
        for line in &mut memory.lines {
            // SAFETY: the promise made to `track`.
            let now = unsafe { line.at.read() };
            let before = std::mem::replace(&mut line.last_seen, now);
            if now != before {
                line.accesses.with_mut(|_| ());
                covered.extend((now[0] != before[0]).then_some((line.at, now[0])));
            }
        }
    });
    // A line's first word is an atomic in one lap, and may be payload in the next.
    for (at, value) in covered {
        wide(place(at)).store(value, Relaxed);
    }
}

fn wide<'a>(place: Place) -> &'a atomic::AtomicU64 {
    // SAFETY: the atomics stay where they are until the next run of the model.
    unsafe { &*with(|memory| memory.wide.at(place)) }
}

#[repr(transparent)]
pub struct AtomicU64(std::sync::atomic::AtomicU64);

impl AtomicU64 {
    /// # Safety
    /// As for the standard type's.
    pub unsafe fn from_ptr<'a>(at: *mut u64) -> &'a AtomicU64 {
        // SAFETY: the caller's promise.
        unsafe { &*at.cast() }
    }

    /// Loom does not order a `SeqCst` access against another thread's fence, as the language does. A fence makes up.
    pub fn fetch_or(&self, bits: u64, ordering: Ordering) -> u64 {
        let before = self.deref().fetch_or(bits, ordering);
        if ordering == SeqCst {
            fence(SeqCst);
        }
        before
    }
}

impl Deref for AtomicU64 {
    type Target = atomic::AtomicU64;

    fn deref(&self) -> &atomic::AtomicU64 {
        note_writes();
        wide(place(self))
    }
}

#[repr(transparent)]
pub struct AtomicU32(std::sync::atomic::AtomicU32);

impl Deref for AtomicU32 {
    type Target = atomic::AtomicU32;

    fn deref(&self) -> &atomic::AtomicU32 {
        let place = place(self);
        // SAFETY: as in `wide`.
        unsafe { &*with(|memory| memory.narrow.at(place)) }
    }
}
