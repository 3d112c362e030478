//! Telling a fabric that carries nothing from a peer that stands still.
//!
//! A provider answers "try again" to both. So a stalled link calls for echoes on the side channel, which only a peer
//! that is polling gives, and counts only the time in which those keep coming.

use std::time::{Duration, Instant};

/// The time from an echo to the next call. Trades those records against how often a lost probe is sent again.
const PAUSE: Duration = Duration::from_millis(20);

/// The most that one echo counts for, since either end may have been away.
const LONGEST_ROUND: Duration = Duration::from_millis(200);

#[derive(Default)]
pub(super) struct Stall {
    /// When it began, or the last echo came.
    since: Option<Instant>,
    awaits_echo: bool,
    /// How long it has lasted with both ends polling.
    pub lasted: Duration,
}

impl Stall {
    pub fn note_progress(&mut self) {
        (self.since, self.lasted) = (None, Duration::ZERO);
    }

    /// The link is stalled. Gives whether to call now.
    pub fn should_call(&mut self, now: Instant) -> bool {
        let is_due = now >= *self.since.get_or_insert(now) + PAUSE && !self.awaits_echo;
        self.awaits_echo |= is_due;
        is_due
    }

    pub fn handle_echo(&mut self, now: Instant) {
        if let (true, Some(since)) = (std::mem::take(&mut self.awaits_echo), &mut self.since) {
            self.lasted += (now - std::mem::replace(since, now)).min(LONGEST_ROUND);
        }
    }
}
