//! What the kernel says of this process's threads, and where it runs them.

use std::time::{Duration, Instant};
use std::{fs, hint, thread};

use rustix::thread::{CpuSet, gettid, sched_getaffinity, sched_setaffinity};

/// The CPUs on which this thread may run.
pub fn allowed_cpus() -> Vec<usize> {
    let set = sched_getaffinity(None).unwrap();
    (0..CpuSet::MAX_CPU).filter(|&cpu| set.is_set(cpu)).collect()
}

/// Keeps this thread, and those that it starts, on these CPUs.
pub fn confine_to(cpus: impl IntoIterator<Item = usize>) {
    let mut set = CpuSet::new();
    cpus.into_iter().for_each(|cpu| set.set(cpu));
    sched_setaffinity(None, &set).unwrap();
}

/// What a thread was doing at one moment.
#[derive(Debug, PartialEq)]
pub struct ThreadState {
    pub name: String,
    pub asleep: bool,
    /// How often it has gone to sleep.
    pub sleeps: u64,
}

/// All the threads but this one.
pub fn other_threads() -> Vec<ThreadState> {
    let this = gettid().as_raw_nonzero().to_string();
    let tasks = fs::read_dir("/proc/self/task").unwrap().map(Result::unwrap).filter(|task| task.file_name() != *this);
    // A thread may end between the listing and the read.
    let statuses = tasks.filter_map(|task| fs::read_to_string(task.path().join("status")).ok());
    let state = |status: String| {
        let field = |name| status.lines().find_map(|line| line.strip_prefix(name)).unwrap().trim();
        ThreadState {
            name: field("Name:").into(),
            asleep: field("State:").starts_with('S'),
            sleeps: field("voluntary_ctxt_switches:").parse().unwrap(),
        }
    };
    statuses.map(state).collect()
}

/// The CPU time that all the threads have used.
pub fn cpu_time() -> Duration {
    rustix::time::clock_gettime(rustix::time::ClockId::ProcessCPUTime).try_into().unwrap()
}

/// Sleeps until `holds`. If it never does, the job's time limit fails the case.
pub fn eventually(mut holds: impl FnMut() -> bool) {
    while !holds() {
        thread::sleep(Duration::from_millis(1));
    }
}

/// Keeps the CPU for a while. A sleep would overshoot by tens of microseconds.
pub fn compute(time: Duration) {
    let start = Instant::now();
    while start.elapsed() < time {
        hint::spin_loop();
    }
}
