//! What a process gains for each idle link. The kernel's own memory for sockets is not counted.

use std::fs;

use stratos::Strategy;

use crate::common;
use crate::idlers::{self, Idlers};

/// Bytes of heap in use, bytes of shared memory resident and mapped, and descriptors.
fn usage() -> [usize; 4] {
    let (mut resident, mut mapped, mut is_ours) = (0, 0, false);
    for line in fs::read_to_string("/proc/self/smaps").unwrap().lines() {
        match Vec::from_iter(line.split_whitespace())[..] {
            ["Size:", kib, _] if is_ours => mapped += 1024 * kib.parse::<usize>().unwrap(),
            ["Rss:", kib, _] if is_ours => resident += 1024 * kib.parse::<usize>().unwrap(),
            [first, ..] if !first.ends_with(':') => is_ours = line.contains("memfd:stratos"),
            _ => {}
        }
    }
    // SAFETY: it has no conditions.
    let heap = unsafe { libc::mallinfo2() };
    [heap.uordblks + heap.hblkhd, resident, mapped, fs::read_dir("/proc/self/fd").unwrap().count()]
}

pub fn run() {
    println!("For each of {} idle links, at one end. Both ends map the same shared memory.", idlers::COUNT);
    println!("driver  has carried    private KiB  shared KiB  of KiB mapped  descriptors");
    for driver in common::DRIVERS {
        for (history, busy) in [("8 B each way", false), ("1.5 MiB", true)] {
            let ends = common::pair(driver, Strategy::Stratos);
            let (hubs, before) = ([&ends[0].session], usage());
            let idlers = Idlers::join(driver, &hubs, busy);
            let after = usage();
            let [private, shared, mapped, descriptors] =
                std::array::from_fn(|index| (after[index] as f64 - before[index] as f64) / idlers::COUNT as f64);
            let [private, shared, mapped] = [private, shared, mapped].map(|bytes| bytes / 1024.0);
            println!("{driver:6}  {history:13}  {private:11.1}  {shared:10.1}  {mapped:13.1}  {descriptors:11.1}");
            idlers.leave();
            common::close(ends);
        }
    }
}
