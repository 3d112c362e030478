//! Work that needs nothing but a CPU, and stands for the program's own.

use std::hint::black_box;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

/// The multiplications in a step: a few microseconds, beside which a look at the clock counts for little.
const STEP: u32 = 2048;

/// Not inlined, so that every caller runs the same instructions at the same alignment.
#[inline(never)]
fn step() {
    (0..STEP).fold(1_u64, |value, _| black_box(value.wrapping_mul(0x9e37_79b9_7f4a_7c15)));
}

/// Computes for `length` by the clock, with no system call, and gives the steps per second.
pub fn run_for(length: Duration) -> f64 {
    let (start, mut steps) = (Instant::now(), 0_u64);
    while steps == 0 || start.elapsed() < length {
        step();
        steps += 1;
    }
    steps as f64 / start.elapsed().as_secs_f64()
}

/// Runs `work` while `threads` other threads compute without a pause.
pub fn beside<T>(threads: usize, work: impl FnOnce() -> Result<T>) -> Result<T> {
    /// Stops the threads however `work` ends, since the scope waits for them.
    struct Stop<'a>(&'a AtomicBool);
    impl Drop for Stop<'_> {
        fn drop(&mut self) {
            self.0.store(true, Ordering::Relaxed);
        }
    }

    let stopped = AtomicBool::new(false);
    let compute = || {
        while !stopped.load(Ordering::Relaxed) {
            step();
        }
    };
    thread::scope(|scope| {
        let _stop = Stop(&stopped);
        for _ in 0..threads {
            let builder = thread::Builder::new().name("compute".into());
            builder.spawn_scoped(scope, compute).context("cannot start a compute thread")?;
        }
        work()
    })
}
