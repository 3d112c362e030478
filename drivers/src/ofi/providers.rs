//! What the driver knows of each provider that libfabric does not tell.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Medium {
    Card,
    /// A card if it has one that does RDMA, and else the kernel's sockets.
    Either,
    Sockets,
    /// The memory of one host.
    Memory,
}

#[derive(Debug)]
pub(super) struct Provider {
    pub name: &'static str,
    pub medium: Medium,
    /// A completion queue's descriptor can be slept on. If not, peers ring a doorbell.
    pub can_sleep: bool,
    /// It honours `FI_TC_LOW_LATENCY`.
    pub has_classes: bool,
    /// It honours `FI_DELIVERY_COMPLETE`. If not, a write may complete while its bytes are still in the peer's card.
    pub delivers: bool,
    /// A datagram of any length goes straight to a socket, with no rendezvous of the provider's.
    pub is_wide: bool,
}

const fn card(name: &'static str, can_sleep: bool, has_classes: bool) -> Provider {
    Provider { name, medium: Medium::Card, can_sleep, has_classes, delivers: true, is_wide: false }
}

/// Best first. Omni-Path cards answer to `verbs` too, but more slowly.
const KNOWN: [Provider; 9] = [
    card("cxi", true, true),
    card("efa", false, true),
    card("opx", false, false),
    card("psm2", false, false),
    Provider { delivers: false, ..card("verbs;ofi_rxm", true, false) },
    // Its descriptor is only signalled by a thread that manual progress does not start.
    Provider { medium: Medium::Either, ..card("psm3", false, false) },
    Provider { medium: Medium::Sockets, is_wide: true, ..card("tcp", true, false) },
    Provider { medium: Medium::Sockets, ..card("tcp;ofi_rxm", true, false) },
    Provider { medium: Medium::Memory, ..card("shm", false, false) },
];

const OTHER: Provider = Provider { medium: Medium::Sockets, delivers: false, ..card("", false, false) };

impl Provider {
    pub fn called(name: &str) -> &'static Provider {
        KNOWN.get(Provider::rank(name)).unwrap_or(&OTHER)
    }

    /// Lower is better.
    pub fn rank(name: &str) -> usize {
        KNOWN.iter().position(|known| known.name == name).unwrap_or(KNOWN.len())
    }

    pub fn is_known(&self) -> bool {
        !self.name.is_empty()
    }
}
