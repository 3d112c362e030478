//! The choice of CPUs, on synthetic topologies.

use hwlocality::Topology;
use ntest::timeout;

use super::choice::near;
use super::machine::{Cpus, Machine};

/// Numbered as Linux does: core n has the CPUs n and n + 4, and package 0 has the cores 0 and 1.
const TWO_SOCKETS_SMT: &str = "pack:2 l3:1 l2:2 core:1 pu:2(indexes=0,4,1,5,2,6,3,7)";

/// Each package has four last-level caches, of four cores each.
const CHIPLETS: &str = "pack:2 l3:4 l2:4 core:1 pu:1";

fn synthetic(description: &str) -> Machine {
    Machine::load(Topology::builder().from_synthetic(description).unwrap()).unwrap()
}

fn choice(description: &str, allowed: impl IntoIterator<Item = usize>, caller: usize) -> Option<Vec<usize>> {
    near(&synthetic(description), &allowed.into_iter().collect(), caller).map(Vec::from_iter)
}

#[test]
#[timeout(60_000)]
fn a_caller_bound_to_a_core_leaves_its_spare_hardware_threads() {
    assert_eq!(choice(TWO_SOCKETS_SMT, [2, 6], 2), Some(vec![6]));
    assert_eq!(choice(TWO_SOCKETS_SMT, [2, 6], 6), Some(vec![2]));
    assert_eq!(choice("pack:1 core:2 pu:4", 4..8, 5), Some(vec![4, 6, 7]));
    assert_eq!(choice("pack:1 core:2 pu:4", [4, 5], 5), Some(vec![4]));
}

#[test]
#[timeout(60_000)]
fn a_caller_with_one_cpu_shares_it() {
    assert_eq!(choice(TWO_SOCKETS_SMT, [2], 2), None);
}

#[test]
#[timeout(60_000)]
fn a_caller_with_several_cores_leaves_its_nearest_shared_cache() {
    assert_eq!(choice(CHIPLETS, 16..24, 21), Some(vec![20, 21, 22, 23]));
    assert_eq!(choice(CHIPLETS, [1, 2, 3, 4], 1), Some(vec![1, 2, 3]));
    assert_eq!(choice("pack:2 l3:2 l2:2 core:2 pu:1", [0, 1, 2, 4], 0), Some(vec![0, 1]));
}

#[test]
#[timeout(60_000)]
fn a_sibling_is_not_taken_for_spare_when_the_caller_can_change_core() {
    assert_eq!(choice(TWO_SOCKETS_SMT, [0, 4, 1, 5], 0), None);
    assert_eq!(choice(CHIPLETS, [3, 4], 3), None);
}

#[test]
#[timeout(60_000)]
fn ranks_that_share_a_package_do_not_crowd_into_one_of_its_caches() {
    assert_eq!(choice(CHIPLETS, 0..16, 0), None);
}

#[test]
#[timeout(60_000)]
fn an_unbound_caller_leaves_the_whole_set() {
    assert_eq!(choice(TWO_SOCKETS_SMT, 0..8, 0), None);
    assert_eq!(choice(TWO_SOCKETS_SMT, [0, 1, 2, 3], 0), None);
    assert_eq!(choice("pack:1 l3:2 core:4 pu:1", 0..8, 0), None);
    // A small virtual machine, whose ranks all have this one core.
    assert_eq!(choice("pack:1 core:1 pu:2", 0..2, 0), None);
}

#[test]
#[timeout(60_000)]
fn facts_that_disagree_leave_the_whole_set() {
    assert_eq!(choice(TWO_SOCKETS_SMT, [2, 6], 3), None);
    assert_eq!(choice(TWO_SOCKETS_SMT, [2, 6, 9], 2), None);
    assert_eq!(choice("pack:2 pu:2", [0, 1], 0), None);
}

#[test]
#[timeout(60_000)]
fn every_choice_lies_inside_the_allowed_set_and_keeps_half_of_it() {
    let mut narrowed = 0;
    for machine in [TWO_SOCKETS_SMT, "pack:1 l3:2 core:2 pu:2", "pack:1 l3:2 l2:2 core:2 pu:1"].map(synthetic) {
        for (mask, caller) in (0..256).flat_map(|mask| (0..9).map(move |caller| (mask, caller))) {
            let allowed: Cpus = (0..8).filter(|cpu| mask >> cpu & 1 == 1).collect();
            if let Some(near) = near(&machine, &allowed, caller) {
                assert!(near.is_subset(&allowed) && 2 * near.len() >= allowed.len(), "{near:?} of {allowed:?}");
                narrowed += 1;
            }
        }
    }
    assert!(narrowed > 0);
}

#[test]
#[timeout(60_000)]
fn this_machine_is_read_once_and_has_each_cpu_in_one_core() {
    let machine = Machine::this().unwrap();
    assert!(std::ptr::eq(machine, Machine::this().unwrap()));
    assert!(machine.cpus.contains(&rustix::thread::sched_getcpu()));
    for cpu in &machine.cpus {
        assert_eq!(machine.cores.iter().filter(|core| core.contains(cpu)).count(), 1);
    }
}
