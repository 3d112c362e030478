//! The topology, copied out of hwloc into plain sets.
//!
//! A copy lets hwloc's own be destroyed at once, and with it whatever hwloc had opened or loaded.

use std::collections::BTreeSet;
use std::panic::catch_unwind;
use std::sync::OnceLock;

use hwlocality::Topology;
use hwlocality::object::TopologyObject;
use hwlocality::object::types::ObjectType;
use hwlocality::topology::builder::{BuildFlags, TopologyBuilder, TypeFilter};
use rustix::thread::CpuSet;

/// Hardware threads, by the kernel's numbers.
pub type Cpus = BTreeSet<usize>;

pub struct Machine {
    /// All that the host or the container offers.
    pub cpus: Cpus,
    pub packages: Vec<Cpus>,
    pub caches: Vec<Cpus>,
    pub cores: Vec<Cpus>,
}

impl Machine {
    /// The machine that this process runs on. It is read once, even if that fails.
    pub fn this() -> Option<&'static Self> {
        static THIS: OnceLock<Option<Machine>> = OnceLock::new();
        // hwlocality turns some of hwloc's errors into panics, which must not cost a session its background thread.
        THIS.get_or_init(|| catch_unwind(|| Self::load(Topology::builder())).ok()?).as_ref()
    }

    pub fn load(source: TopologyBuilder) -> Option<Self> {
        // Otherwise hwloc visits every CPU to run `cpuid` there, allowed or not.
        let source = source.with_flags(BuildFlags::DONT_CHANGE_BINDING).ok()?;
        // Looking for devices is slow, and starts vendors' libraries with their threads and signal handlers.
        let topology = source.with_io_type_filter(TypeFilter::KeepNone).ok()?.build().ok()?;
        let all = |wanted: fn(ObjectType) -> bool| {
            topology.normal_objects().filter(|object| wanted(object.object_type())).map(cpus_of).collect()
        };
        Some(Self {
            cpus: cpus_of(topology.root_object()),
            packages: all(|kind| kind == ObjectType::Package),
            caches: all(ObjectType::is_cpu_data_cache),
            cores: all(|kind| kind == ObjectType::Core),
        })
    }
}

pub fn cpus_of(object: &TopologyObject) -> Cpus {
    object.cpuset().map(|set| set.iter_set().map(usize::from).collect()).unwrap_or_default()
}

pub fn from_kernel(set: &CpuSet) -> Cpus {
    (0..CpuSet::MAX_CPU).filter(|&cpu| set.is_set(cpu)).collect()
}

/// `cpus` must be part of a set that came from the kernel, and so fits in one.
pub fn to_kernel(cpus: &Cpus) -> CpuSet {
    let mut set = CpuSet::new();
    cpus.iter().for_each(|&cpu| set.set(cpu));
    set
}
