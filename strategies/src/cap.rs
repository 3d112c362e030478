//! Rate caps.

/// How much lateness a capped flow may make up for, in nanoseconds. Trades the burst after a silence against the rate
/// lost to late wake-ups.
const CATCH_UP: u64 = 1_000_000;

/// Paces a flow. Times are nanoseconds on the caller's clock.
///
/// Over any span, a flow moves at most its rate times (the span + 1 ms), plus one step.
#[derive(Clone, Copy, Debug)]
pub struct RateCap {
    bytes_per_second: u64,
    ready_at: u64,
}

impl RateCap {
    /// A cap, which must not be 0, that starts at `now`.
    pub fn new(bytes_per_second: u64, now: u64) -> RateCap {
        RateCap { bytes_per_second, ready_at: now }
    }

    /// The rate, in bytes per second.
    pub fn rate(&self) -> u64 {
        self.bytes_per_second
    }

    /// When the flow may take its next step.
    pub fn ready_at(&self) -> u64 {
        self.ready_at
    }

    /// Records a step.
    pub fn charge(&mut self, bytes: usize, now: u64) {
        let time = (bytes as u64).saturating_mul(1_000_000_000).div_ceil(self.bytes_per_second);
        self.ready_at = self.ready_at.max(now.saturating_sub(CATCH_UP)).saturating_add(time);
    }
}
