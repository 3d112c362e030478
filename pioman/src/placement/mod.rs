//! Where the background thread runs.

#[cfg(feature = "hwloc")]
mod choice;
#[cfg(all(test, feature = "hwloc"))]
mod choice_tests;
#[cfg(feature = "hwloc")]
mod machine;

/// Narrows the calling thread's CPU set to CPUs near `caller_cpu`, where the thread that created it was running.
///
/// A caller that is bound to one core leaves it the other hardware threads of that core. One that is bound within a
/// package may leave it the CPUs of a shared cache. The set never grows. It stays as it is if the caller is not bound,
/// if hwloc or the system fails, and without the feature `hwloc`.
pub fn place_near(caller_cpu: usize) {
    #[cfg(feature = "hwloc")]
    {
        use rustix::thread::{sched_getaffinity, sched_setaffinity};

        // With one CPU there is no choice, and so no reason to read the topology.
        if let Ok(allowed) = sched_getaffinity(None)
            && allowed.count() > 1
            && let Some(machine) = machine::Machine::this()
            && let Some(near) = choice::near(machine, &machine::from_kernel(&allowed), caller_cpu)
        {
            // The inherited set is slower at worst.
            let _ = sched_setaffinity(None, &machine::to_kernel(&near));
        }
    }
    #[cfg(not(feature = "hwloc"))]
    let _ = caller_cpu;
}
