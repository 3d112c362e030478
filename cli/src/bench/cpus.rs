//! Gives each rank a CPU of its own.

use std::fs;

use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

/// The CPUs that this rank was given, if the system tells.
pub struct Allowed(Option<CpuSet>);

impl Allowed {
    /// Those of the calling thread, which must not have been pinned yet.
    pub fn get() -> Allowed {
        Allowed(sched_getaffinity(None).ok())
    }

    /// Pins the calling thread, and gives its CPU. Gives `None` if the system refuses, which only adds noise.
    pub fn pin(&self, rank: usize) -> Option<usize> {
        let allowed = self.0.as_ref()?;
        let mut cpus = (0..CpuSet::MAX_CPU).filter(|&cpu| allowed.is_set(cpu));
        let first = cpus.next()?;
        // Two threads of one core share their caches, and would flatter every figure.
        let second = cpus.clone().find(|&cpu| core_of(cpu) != core_of(first)).or(cpus.next()).unwrap_or(first);
        let cpu = if rank == 0 { first } else { second };
        let mut set = CpuSet::new();
        set.set(cpu);
        sched_setaffinity(None, &set).ok().map(|()| cpu)
    }

    /// Lets the calling thread run on all of them again.
    pub fn release(&self) {
        if let Some(allowed) = &self.0 {
            // A system that refuses this has refused to pin, too.
            let _ = sched_setaffinity(None, allowed);
        }
    }
}

fn core_of(cpu: usize) -> Option<String> {
    fs::read_to_string(format!("/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list")).ok()
}
