//! What Linux does for the server: descriptors, a timer, a clock, and sleep.
//!
//! Loom runs the threads of a model in turn on one real thread, so the kernel's state is local to that.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use loom::sync::atomic::AtomicU32;
use loom::thread::{self, Thread, ThreadId};

/// A time limit of this length never passes, so it hides no lost wake-up. A shorter one may pass at any moment.
pub const NEVER: Duration = Duration::from_secs(3600);

#[derive(Default)]
pub struct Kernel {
    /// The source's one descriptor.
    pub readable: bool,
    /// The descriptor ends the background thread's sleep.
    pub attended: bool,
    pub alarms: [u32; 3],
    /// The timer is set, to a time that will come.
    pub timer: bool,
    pub unparked: Vec<ThreadId>,
    pub now: Duration,
    /// How far the clock moves at each reading.
    pub stride: Duration,
    sleepers: Vec<Sleeper>,
    steps: Option<Rc<AtomicU32>>,
}

struct Sleeper {
    thread: Thread,
    until: Rc<dyn Fn(&Kernel) -> bool>,
}

thread_local!(static KERNEL: RefCell<Kernel> = RefCell::default());

/// Runs `model` in every order that preempts its threads at most so often. `LOOM_MAX_PREEMPTIONS` overrides that.
pub fn explore(preemptions: usize, model: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(preemptions);
    builder.check(move || {
        // This stride ends any spin at the second reading.
        KERNEL.set(Kernel { stride: Duration::from_millis(2), steps: Some(Rc::default()), ..Kernel::default() });
        model();
    });
}

/// A point at which another thread may run. Loom takes any two to conflict, so it tries them in both orders.
pub fn step() {
    KERNEL.with_borrow(|kernel| kernel.steps.clone()).expect("a model is running").fetch_add(1, Relaxed);
}

/// Uses the kernel as part of the last step, and wakes the threads that then have reason to wake.
pub fn with<R>(change: impl FnOnce(&mut Kernel) -> R) -> R {
    KERNEL.with_borrow_mut(|kernel| {
        let result = change(kernel);
        let (due, rest) = std::mem::take(&mut kernel.sleepers).into_iter().partition(|one| (one.until)(kernel));
        kernel.sleepers = rest;
        Vec::into_iter(due).for_each(|sleeper| sleeper.thread.unpark());
        result
    })
}

/// A system call that does not block.
pub fn call<R>(change: impl FnOnce(&mut Kernel) -> R) -> R {
    step();
    with(change)
}

/// A system call that blocks. Like `poll`, it sleeps on if the reason to wake has gone by the time the thread runs.
pub fn sleep_until(until: impl Fn(&Kernel) -> bool + 'static) {
    let until = Rc::new(until);
    while !call(|kernel| until(kernel)) {
        with(|kernel| kernel.sleepers.push(Sleeper { thread: thread::current(), until: until.clone() }));
        thread::park();
    }
}
