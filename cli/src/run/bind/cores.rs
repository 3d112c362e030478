//! The cores that the launcher may use, according to hwloc.

use anyhow::{Context, Result, ensure};
use hwlocality::Topology;
use hwlocality::object::types::ObjectType;
use hwlocality::topology::builder::{BuildFlags, TypeFilter};
use rustix::thread::{CpuSet, sched_getaffinity};

/// The allowed hardware threads of each core that has any, package by package.
pub fn allowed() -> Result<Vec<CpuSet>> {
    let allowed = sched_getaffinity(None).context("cannot read the launcher's CPU set")?;
    // hwloc must neither visit CPUs outside the set nor start devices' libraries, which have threads of their own.
    let source = Topology::builder().with_flags(BuildFlags::DONT_CHANGE_BINDING)?;
    let topology = source.with_io_type_filter(TypeFilter::KeepNone)?.build().context("hwloc finds no topology")?;
    let cores = within(&topology, &allowed);
    ensure!(!cores.is_empty(), "hwloc knows none of the launcher's CPUs: check the HWLOC_* variables");
    Ok(cores)
}

fn within(topology: &Topology, allowed: &CpuSet) -> Vec<CpuSet> {
    // Where the system does not say what a core is, each CPU counts as one.
    let has_cores = topology.objects_with_type(ObjectType::Core).next().is_some();
    let cores = topology.objects_with_type(if has_cores { ObjectType::Core } else { ObjectType::PU });
    let allowed_parts = cores.filter_map(|core| core.cpuset()).map(|core| {
        let mut part = CpuSet::new();
        let cpus = core.iter_set().map(usize::from);
        cpus.filter(|&cpu| cpu < CpuSet::MAX_CPU && allowed.is_set(cpu)).for_each(|cpu| part.set(cpu));
        part
    });
    allowed_parts.filter(|part| part.count() > 0).collect()
}

#[cfg(test)]
mod tests {
    use ntest::timeout;

    use super::*;

    /// Core n has the CPUs n and n + 4.
    const TWO_SOCKETS_SMT: &str = "pack:2 core:2 pu:2(indexes=0,4,1,5,2,6,3,7)";

    fn cores(description: &str, allowed: impl IntoIterator<Item = usize>) -> Vec<Vec<usize>> {
        let topology = Topology::builder().from_synthetic(description).unwrap().build().unwrap();
        let mut set = CpuSet::new();
        allowed.into_iter().for_each(|cpu| set.set(cpu));
        let list = |core: &CpuSet| (0..CpuSet::MAX_CPU).filter(|&cpu| core.is_set(cpu)).collect();
        within(&topology, &set).iter().map(list).collect()
    }

    #[test]
    #[timeout(60_000)]
    fn cores_come_whole_and_package_by_package() {
        assert_eq!(cores(TWO_SOCKETS_SMT, 0..8), [[0, 4], [1, 5], [2, 6], [3, 7]]);
        assert_eq!(cores("pack:2 core:2 pu:1(indexes=0,2,1,3)", 0..4), [[0], [2], [1], [3]]);
    }

    #[test]
    #[timeout(60_000)]
    fn a_core_keeps_only_its_allowed_hardware_threads() {
        assert_eq!(cores(TWO_SOCKETS_SMT, [2, 3, 7]), [vec![2], vec![3, 7]]);
        assert_eq!(cores("pack:1 core:1 pu:2(indexes=1,5000)", 0..2), [[1]]);
    }

    #[test]
    #[timeout(60_000)]
    fn cpus_stand_in_for_unknown_cores() {
        assert_eq!(cores("pack:2 pu:2", 1..3), [[1], [2]]);
    }
}
