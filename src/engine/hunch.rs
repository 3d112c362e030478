//! Where a read costs no more than a poll, a waiter reads the lane that it expects its message on, and saves the poll.

use stratos_drivers::Lane;

use super::Engine;
use super::link::LinkKey;

/// For how many steps after a frame another is expected: a few round trips.
const STEPS: u8 = 128;

/// One of those steps in this many polls all the same. Trades the wait of the other lanes against this one's.
const POLL_EVERY: u8 = 4;

#[derive(Default)]
pub(super) struct Hunch {
    /// Where the last frame came from.
    lane: Option<(LinkKey, Lane)>,
    steps_left: u8,
}

impl Hunch {
    /// Two frames in a row on one lane make it the likeliest for the next.
    #[inline]
    pub fn note_frame(&mut self, key: LinkKey, lane: Lane) {
        self.steps_left = if self.lane.replace((key, lane)) == Some((key, lane)) { STEPS } else { 0 };
    }
}

impl Engine {
    /// Gives whether the next step has a lane to read in place of a poll.
    #[inline]
    pub(super) fn follow_hunch(&mut self) -> bool {
        let (Some((key, lane)), 1..) = (self.hunch.lane, self.hunch.steps_left) else { return false };
        self.hunch.steps_left -= 1;
        let is_open = self.links.get(key).is_some_and(|link| link.open_peer().is_some());
        let follows = is_open && !self.hunch.steps_left.is_multiple_of(POLL_EVERY);
        if follows {
            self.note_readable(key, lane);
        }
        follows
    }
}
