//! The figures of a simulated network.

use std::time::Duration;

use crate::Profile;

/// What the links of a simulated network are like.
///
/// The default moves a byte each nanosecond, 5 µs from end to end, with queues of 128 KiB. Its tight slices are 8 KiB
/// in a window of 32 KiB, and its loose slices are 64 KiB.
#[derive(Clone, Debug)]
pub struct Model {
    /// By rail.
    pub(super) wires: Vec<Wire>,
    pub(super) queue: usize,
    pub(super) cpu_bound: bool,
    pub(super) regions: bool,
    measured: bool,
    long_eager: bool,
    gather: u64,
}

/// One rail's figures, in nanoseconds and in bytes per second.
#[derive(Clone, Copy, Debug)]
pub(super) struct Wire {
    pub latency: u64,
    pub bandwidth: u64,
}

impl Wire {
    /// The nanoseconds for which `bytes` occupy a port.
    pub fn duration(self, bytes: usize) -> u64 {
        (bytes as u64 * 1_000_000_000).div_ceil(self.bandwidth)
    }
}

impl Default for Model {
    fn default() -> Model {
        Model {
            wires: vec![Wire { latency: 5_000, bandwidth: 1_000_000_000 }],
            queue: 128 * 1024,
            cpu_bound: false,
            regions: false,
            measured: false,
            long_eager: false,
            gather: 0,
        }
    }
}

impl Model {
    /// Sets the time that a byte takes from one port to another, on the first rail.
    pub fn latency(mut self, latency: Duration) -> Model {
        self.wires[0].latency = latency.as_nanos() as u64;
        self
    }

    /// Sets the speed of a port of the first rail in each direction, in bytes per second. 0 counts as 1.
    pub fn bandwidth(mut self, bytes_per_second: u64) -> Model {
        self.wires[0].bandwidth = bytes_per_second.max(1);
        self
    }

    /// Gives every node a port on one more switch. The rails are named `sim0`, `sim1` and so on.
    pub fn add_rail(mut self, latency: Duration, bytes_per_second: u64) -> Model {
        self.wires.push(Wire { latency: latency.as_nanos() as u64, bandwidth: bytes_per_second.max(1) });
        self
    }

    /// Sets the bytes sent and not yet read at which a lane is full. Less than 1 KiB counts as that much.
    pub fn queue(self, bytes: usize) -> Model {
        Model { queue: bytes.max(1024), ..self }
    }

    /// Makes a node's two directions share one port, as they share the CPU on shared memory.
    pub fn cpu_bound(self) -> Model {
        Model { cpu_bound: true, ..self }
    }

    /// Offers regions as an RDMA card does: calls often answer "try again", and copies finish late and out of order.
    pub fn rdma(self) -> Model {
        Model { regions: true, ..self }
    }

    /// Leaves the sessions to find their slices and windows by measurement, as they do on TCP between hosts.
    #[doc(hidden)]
    pub fn measured(self) -> Model {
        Model { measured: true, ..self }
    }

    /// Spares messages the rendezvous, as real links do: up to 16 KiB if nothing outranks them, and 64 KiB with no QoS.
    #[doc(hidden)]
    pub fn long_eager(self) -> Model {
        Model { long_eager: true, ..self }
    }

    /// Makes a link count as busy for this long after a write, so that small messages gather as they do on TCP.
    #[doc(hidden)]
    pub fn gather(self, time: Duration) -> Model {
        Model { gather: time.as_nanos() as u64, ..self }
    }

    pub(super) fn profile(&self, rail: usize) -> Profile {
        const KIB: usize = 1024;
        Profile {
            rail: rail as u8,
            cpu_bound: self.cpu_bound,
            inline: self.gather == 0,
            eager_limit: if self.long_eager { 16 * KIB } else { 8 * KIB },
            long_eager: if self.long_eager { 12 * KIB + 1..64 * KIB + 1 } else { 0..0 },
            loose_slice: 64 * KIB,
            tight_slice: 8 * KIB..=if self.measured { 64 * KIB } else { 8 * KIB },
            window: if self.measured { 16 * KIB..=16 * KIB * KIB } else { 32 * KIB..=32 * KIB },
            bandwidth: if self.measured { 1e8 } else { self.wires[rail].bandwidth as f64 },
            round_trip: 4 * self.wires[rail].latency,
            gather: self.gather,
            copies_alone: self.cpu_bound,
            regions_from: 32 * KIB,
            tight_regions: !self.cpu_bound,
            region_slice: 64 * KIB,
        }
    }
}
