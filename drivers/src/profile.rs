//! What a driver tells the layers above about a link.

use std::ops::{Range, RangeInclusive};

/// The figures by which a link is driven. Sizes are in bytes, times in nanoseconds.
#[derive(Clone, Debug)]
pub struct Profile {
    /// The links of one driver that have the same number share a card, or a CPU, and have the same profile.
    pub rail: u8,
    /// The processors do the moving, so the two directions compete.
    pub cpu_bound: bool,
    /// A commit makes no system call and never fails, and takes a frame that has no payload whole.
    pub inline: bool,
    /// The longest message worth sending without a rendezvous, from 8 KiB to 32 KiB.
    pub eager_limit: usize,
    /// The lengths of eager messages that are better sent as a frame's payload: over 8 KiB, and up to 256 KiB or a loose
    /// slice. Those over `eager_limit` need no rendezvous while nothing outranks them.
    pub long_eager: Range<usize>,
    /// The slice of traffic that nothing can outrank.
    pub loose_slice: usize,
    /// The bounds on the slice of traffic that can be outranked.
    pub tight_slice: RangeInclusive<usize>,
    /// The bounds on the bytes of such traffic in flight.
    pub window: RangeInclusive<usize>,
    /// Bytes per second to count on until the rail has been measured.
    pub bandwidth: f64,
    /// A generous round trip on an idle link.
    pub round_trip: u64,
    /// How long the link counts as busy after a write, so that small messages gather. 0 if writes are cheap.
    pub gather: u64,
    /// The processor of the end that starts a copy between regions does all of it, so both ends can share a message.
    pub copies_alone: bool,
    /// The shortest message for which regions beat frames.
    pub regions_from: usize,
    /// Whether they beat frames for traffic that can be outranked too, whose slices are short.
    pub tight_regions: bool,
    /// The slice of traffic that goes through regions and that nothing can outrank.
    pub region_slice: usize,
}
