//! What a resident holds while it is quiet, and the check that this stays flat.

use std::fs;

#[path = "../common/heap.rs"]
mod heap;

/// Each measure's name, and by how much it may rise after the warm-up.
///
/// Tables keep the size that the longest backlog so far gave them, so memory goes up in rare steps.
const MEASURES: [(&str, u64); 4] = [("descriptors", 0), ("shared mappings", 0), ("heap KiB", 8192), ("RSS KiB", 12288)];
const HEAP_KIB: usize = 2;

/// A leak adds to the heap in every round, which those steps do not. The median round may add this many KiB, in a run
/// that has enough rounds to tell.
const CREEP: u64 = 64;
const ENOUGH_ROUNDS: usize = 20;

#[derive(Clone, Copy, Debug)]
pub struct Census(pub [u64; MEASURES.len()]);

impl Census {
    pub fn take() -> Census {
        // 13 MiB of it are the noise that messages are cut from.
        let heap = heap::in_use() / 1024;
        // SAFETY: it only gives free pages back to the system.
        #[cfg(target_env = "gnu")]
        let _ = unsafe { libc::malloc_trim(0) };
        let [maps, status] = ["/proc/self/maps", "/proc/self/status"].map(|path| fs::read_to_string(path).unwrap());
        let shared = maps.lines().filter(|line| line.split(' ').nth(1).is_some_and(|mode| mode.ends_with('s')));
        let rss = status.lines().find_map(|line| line.strip_prefix("VmRSS:")?.strip_suffix("kB")?.trim().parse().ok());
        let descriptors = fs::read_dir("/proc/self/fd").unwrap().count();
        Census([descriptors, shared.count(), heap, rss.unwrap()].map(|count| count as u64))
    }
}

/// One line, with each measure of each resident.
pub fn describe(residents: &[Census]) -> String {
    let of_all = |at: usize| residents.iter().map(|census| census.0[at]).collect::<Vec<_>>();
    let measures = MEASURES.iter().enumerate().map(|(at, (name, _))| format!("{name} {:?}", of_all(at)));
    measures.collect::<Vec<_>>().join(", ")
}

/// Compares the end of the run with its first third, which warms up. Descriptors and mappings must never change.
pub fn check_flat(rounds: &[Vec<Census>]) {
    let (warm_up, rest) = rounds.split_at(rounds.len().div_ceil(3));
    for resident in 0..rounds[0].len() {
        for (at, (name, slack)) in MEASURES.into_iter().enumerate() {
            let of = |round: &Vec<Census>| round[resident].0[at];
            let before = if slack == 0 { of(&rounds[0]) } else { warm_up.iter().map(of).max().unwrap() };
            let after = if slack == 0 { rounds.iter().map(of).max().unwrap() } else { of(rest.last().unwrap()) };
            assert!(after <= before + slack, "resident {resident} leaks: its {name} went from {before} to {after}");
        }
        let heaps: Vec<_> = rest.iter().map(|round| round[resident].0[HEAP_KIB]).collect();
        let mut rises: Vec<_> = heaps.windows(2).map(|pair| pair[1].saturating_sub(pair[0])).collect();
        rises.sort_unstable();
        let creeps = rest.len() >= ENOUGH_ROUNDS && rises[rises.len() / 2] > CREEP;
        assert!(!creeps, "resident {resident} leaks: its heap KiB rise in most rounds: {heaps:?}");
    }
}
