//! What whole messages have taken, by size, from their grants to their last bytes.
//!
//! Latency and bandwidth leave much out: a shaper's burst, a registration, a cache that the message does or does not
//! fit.

use std::collections::BTreeMap;

use super::series::Series;

/// On a network, a message that takes more seconds than this is left to the bandwidth, which may change under it.
const LONGEST: f64 = 0.03;

/// The time of a shorter message may be mostly latency, and says little of a much longer one's.
const MOSTLY_BANDWIDTH: usize = 1024 * 1024;

/// Sizes within a factor of two share a class.
pub(super) fn class_of(bytes: usize) -> usize {
    bytes.max(1).ilog2() as usize
}

/// How a peer's links move a payload.
#[derive(Clone, Copy)]
pub(super) struct Pace {
    /// Seconds, on the quickest link.
    pub round_trip: f64,
    /// Bytes per second of all the links together, and the error of that.
    pub bandwidth: f64,
    pub error: f64,
    pub is_measured: bool,
    pub cpu_bound: bool,
}

impl Pace {
    /// Whether every size follows the bandwidth when that changes.
    fn rules(self) -> bool {
        self.is_measured && !self.cpu_bound
    }

    /// The seconds that `bytes` take at this pace, and the error of that.
    pub fn time(self, bytes: f64) -> (f64, f64) {
        let time = bytes / self.bandwidth;
        (time, time.abs() * self.error / self.bandwidth)
    }
}

/// By class. Where the bandwidth rules, a sample is the bytes that could have moved in a message's time beyond a
/// round trip, less those that did. Elsewhere it is the seconds that each byte took.
#[derive(Default)]
pub(in crate::protocol) struct Sizes(BTreeMap<usize, Series>);

impl Sizes {
    /// Call it when the bandwidth starts to rule, or is that of other links.
    pub fn forget(&mut self) {
        self.0.clear();
    }

    pub(super) fn add(&mut self, bytes: usize, seconds: f64, pace: Pace) {
        let sample = match pace.rules() {
            true if seconds > LONGEST => return,
            true => (seconds - pace.round_trip) * pace.bandwidth - bytes as f64,
            false => seconds / bytes.max(1) as f64,
        };
        self.0.entry(class_of(bytes)).or_default().add(sample);
    }

    /// The seconds that a message would take and the error of that, by the nearest size that has been timed.
    pub(super) fn time(&self, bytes: usize, pace: Pace) -> Option<(f64, f64)> {
        let wanted = class_of(bytes);
        let (&class, series) = self.0.iter().min_by_key(|&(&class, _)| class.abs_diff(wanted))?;
        let bytes = bytes as f64;
        if pace.rules() {
            // Much of what a long message takes besides is the bandwidth's own error, which a short one has less of.
            let part = (bytes / 2_f64.powi(class as i32)).min(1.0);
            let (time, error) = pace.time(bytes + part * series.value());
            // A class's own error has the bandwidth's in it already.
            return Some((
                pace.round_trip + time,
                part * series.error() / pace.bandwidth + if class == wanted { 0.0 } else { error },
            ));
        } else if !pace.is_measured && wanted > class + 1 && class < class_of(MOSTLY_BANDWIDTH) {
            return None;
        }
        let like_those = if pace.is_measured { bytes.min(2_f64.powi(class as i32 + 1)) } else { bytes };
        let (rest, error) = pace.time(bytes - like_those);
        Some((like_those * series.value() + rest, like_those * series.error() + error))
    }
}
