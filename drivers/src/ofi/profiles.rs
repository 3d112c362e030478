//! How each kind of card is driven.

use super::devices::Device;
use super::providers::Medium;
use crate::Profile;

/// A fabric's card, which moves regions by itself.
const CARD: Profile = Profile {
    rail: 0,
    cpu_bound: false,
    inline: false,
    eager_limit: 32 * 1024,
    long_eager: 32 * 1024 + 1..64 * 1024,
    // A quarter of the main lane's window.
    loose_slice: 64 * 1024,
    tight_slice: 16 * 1024..=64 * 1024,
    window: 64 * 1024..=16 * 1024 * 1024,
    bandwidth: 5e9,
    round_trip: 20_000,
    gather: 0,
    copies_alone: false,
    // A region costs a registration at each end, and frames cost four copies.
    regions_from: 64 * 1024,
    tight_regions: true,
    region_slice: 1024 * 1024,
};

/// The kernel's sockets between hosts, where a write is a system call.
const SOCKETS: Profile = Profile {
    // At 1 Gbit/s, trades the wait behind three of the shortest against the processor time of a write for each.
    tight_slice: 5 * 1024..=64 * 1024,
    window: 10 * 1024..=16 * 1024 * 1024,
    bandwidth: 1e8,
    round_trip: 100_000,
    gather: 20_000,
    region_slice: 512 * 1024,
    ..CARD
};

const ONE_HOST: Profile = Profile {
    cpu_bound: true,
    // As for `tcp` on one host, but each slice has its acknowledgement to wait for.
    tight_slice: 63 * 1024..=63 * 1024,
    window: 16 * 63 * 1024..=16 * 63 * 1024,
    bandwidth: 1e9,
    // Each costs an acknowledgement and a record, both of which go through the kernel.
    region_slice: 4 * 1024 * 1024,
    ..SOCKETS
};

/// A frame then takes one write. Up to that size its copies cost less than the trips of a direct transfer.
fn with_wide_datagrams(profile: Profile) -> Profile {
    const LONGEST: usize = 128 * 1024;
    let long_eager = profile.long_eager.start..LONGEST + 1;
    Profile { long_eager, loose_slice: LONGEST, regions_from: LONGEST + 1, tight_regions: false, ..profile }
}

pub(super) fn of(device: &Device, rail: usize) -> Profile {
    let profile = match (device.is_hardware(), device.is_local()) {
        (true, _) => CARD,
        (false, false) => SOCKETS,
        (false, true) => ONE_HOST,
    };
    let profile = if device.traits.is_wide { with_wide_datagrams(profile) } else { profile };
    let copies_alone = device.traits.medium == Medium::Memory;
    // A doorbell makes each write a system call.
    Profile {
        rail: rail as u8,
        gather: if device.traits.can_sleep { profile.gather } else { SOCKETS.gather },
        copies_alone,
        tight_regions: profile.tight_regions && !copies_alone,
        ..profile
    }
}
