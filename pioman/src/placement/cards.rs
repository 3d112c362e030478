//! Where the cards are, copied out of hwloc, and their order for a set of CPUs.

use std::collections::HashMap;
use std::panic::catch_unwind;
use std::sync::OnceLock;

use hwlocality::Topology;
use hwlocality::topology::builder::{BuildFlags, TopologyBuilder, TypeFilter};

use super::machine::{Cpus, cpus_of};

/// These start vendors' libraries, with their threads and signal handlers. hwloc finds cards in sysfs without them.
const UNWANTED_COMPONENTS: [&str; 7] = ["cuda", "gl", "levelzero", "nvml", "opencl", "pci", "rsmi"];

/// For each device that the system names, the CPUs of the parts of the machine that hold it, from the smallest up.
pub struct Cards(HashMap<String, Vec<Cpus>>);

impl Cards {
    /// Those of the machine that this process runs on. They are read once, even if that fails.
    pub fn this() -> Option<&'static Cards> {
        static THIS: OnceLock<Option<Cards>> = OnceLock::new();
        THIS.get_or_init(|| catch_unwind(|| Cards::load(Topology::builder())).ok()?).as_ref()
    }

    pub fn load(mut source: TopologyBuilder) -> Option<Cards> {
        for component in UNWANTED_COMPONENTS {
            // To name one that is not installed is an error, which would cost the builder.
            if Topology::builder().without_component(component).is_ok() {
                source = source.without_component(component).ok()?;
            }
        }
        // A job that is confined to one socket must still see that a card is on the other.
        let source = source.with_flags(BuildFlags::DONT_CHANGE_BINDING | BuildFlags::INCLUDE_DISALLOWED).ok()?;
        let topology = source.with_io_type_filter(TypeFilter::KeepImportant).ok()?.build().ok()?;
        let cards = topology.os_devices().filter_map(|device| {
            let parts = device.ancestors().map(cpus_of).filter(|cpus| !cpus.is_empty());
            Some((device.name()?.to_str().ok()?.into(), parts.collect()))
        });
        Some(Cards(cards.collect()))
    }

    /// The CPUs that are nearest to a card.
    pub fn home(&self, card: &str) -> Option<&Cpus> {
        self.0.get(card)?.first()
    }

    /// The sum, over `cpus`, of the size of the smallest part that holds both the CPU and the card.
    ///
    /// A card that hangs from the whole machine has none: firmware puts it there when it does not know its place.
    fn distance(&self, card: &str, cpus: &Cpus) -> Option<usize> {
        let parts = self.0.get(card).filter(|parts| parts.first() != parts.last())?;
        cpus.iter().map(|cpu| parts.iter().find(|part| part.contains(cpu)).map(Cpus::len)).sum()
    }

    /// The indices of `cards`, nearest to `cpus` first. Ties keep their order, and a card with no distance its place.
    pub fn order(&self, cards: &[&str], cpus: &Cpus) -> Vec<usize> {
        let distances: Vec<_> = cards.iter().map(|card| self.distance(card, cpus)).collect();
        let mut known: Vec<_> = (0..cards.len()).filter(|&index| distances[index].is_some()).collect();
        known.sort_by_key(|&index| distances[index]);
        let mut known = known.into_iter();
        (0..cards.len()).map(|place| distances[place].and_then(|_| known.next()).unwrap_or(place)).collect()
    }
}
