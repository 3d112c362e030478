//! Which CPUs count as near a caller.
//!
//! The choice is made once, from where the caller happened to be. The caller may go anywhere in its set afterwards, and
//! other ranks may have the same set. So the looser the set, the less its present CPU is trusted.

use super::machine::{Cpus, Machine};

/// The part of `allowed` for a thread whose caller is on the CPU `caller`, or `None` to keep it all. Never empty.
pub fn near(machine: &Machine, allowed: &Cpus, caller: usize) -> Option<Cpus> {
    if !allowed.contains(&caller) || !is_bound(machine, allowed) {
        return None;
    }
    let core = machine.cores.iter().find(|core| core.contains(&caller))?;
    let near = if allowed.is_subset(core) {
        allowed.iter().copied().filter(|&cpu| cpu != caller).collect()
    } else {
        // No hardware thread is known to be spare here, nor the caller's to stay busy: the kernel finds an idle one.
        // Ranks that share a set often start side by side, so each leaves its thread at least half of that set.
        let caches = machine.caches.iter().filter(|cache| cache.contains(&caller)).map(|cache| cache & allowed);
        caches.filter(|cpus| !cpus.is_subset(core) && 2 * cpus.len() >= allowed.len()).min_by_key(Cpus::len)?
    };
    (!near.is_empty() && near != *allowed).then_some(near)
}

/// Whether someone chose this set to keep the caller in one place.
fn is_bound(machine: &Machine, allowed: &Cpus) -> bool {
    *allowed != machine.cpus && machine.packages.iter().any(|package| allowed.is_subset(package))
}
