//! Where the background thread runs, and which cards are near.

#[cfg(feature = "hwloc")]
mod cards;
#[cfg(all(test, feature = "hwloc"))]
mod cards_tests;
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

/// The indices of `cards`, which are the system's names for devices, from the nearest to the calling thread's CPUs.
///
/// Cards that are equally near keep their order, and one whose place is unknown keeps its index. So do all if hwloc or
/// the system fails, and without the feature `hwloc`.
pub fn nearest_first(cards: &[&str]) -> Vec<usize> {
    // With one card there is no choice, and so no reason to look for devices.
    #[cfg(feature = "hwloc")]
    if cards.len() > 1
        && let Ok(allowed) = rustix::thread::sched_getaffinity(None)
        && let Some(known) = cards::Cards::this()
    {
        return known.order(cards, &machine::from_kernel(&allowed));
    }
    (0..cards.len()).collect()
}

/// The CPUs that are nearest to a card, if that is known.
pub fn cpus_near(card: &str) -> Option<Vec<usize>> {
    #[cfg(feature = "hwloc")]
    return Some(cards::Cards::this()?.home(card)?.iter().copied().collect());
    #[cfg(not(feature = "hwloc"))]
    {
        let _ = card;
        None
    }
}

/// How many packages, cores and hardware threads the host or the container offers, or why that is not known.
pub fn count_processors() -> Result<[usize; 3], &'static str> {
    #[cfg(feature = "hwloc")]
    return machine::Machine::this()
        .map(|machine| [machine.packages.len(), machine.cores.len(), machine.cpus.len()])
        .ok_or("hwloc finds no topology; check the HWLOC_* variables");
    #[cfg(not(feature = "hwloc"))]
    Err("this build lacks the feature `hwloc`")
}
