//! Gives each rank a CPU of its own.

use std::fs;

use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

/// Pins the calling thread, and gives its CPU. Gives `None` if the system refuses, which only makes the figures noisier.
pub fn pin(rank: usize) -> Option<usize> {
    let allowed = sched_getaffinity(None).ok()?;
    let mut cpus = (0..CpuSet::MAX_CPU).filter(|&cpu| allowed.is_set(cpu));
    let first = cpus.next()?;
    // Two threads of one core share their caches, and would flatter every figure.
    let second = cpus.clone().find(|&cpu| core_of(cpu) != core_of(first)).or(cpus.next()).unwrap_or(first);
    let cpu = if rank == 0 { first } else { second };
    let mut set = CpuSet::new();
    set.set(cpu);
    sched_setaffinity(None, &set).ok().map(|()| cpu)
}

fn core_of(cpu: usize) -> Option<String> {
    fs::read_to_string(format!("/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list")).ok()
}
