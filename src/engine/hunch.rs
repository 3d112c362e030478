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
    /// No frame resets this count, so a steady stream on one lane cannot put off the polls.
    steps_taken: u8,
}

impl Hunch {
    /// Two frames in a row on one lane make it the likeliest for the next.
    #[inline]
    pub fn note_frame(&mut self, key: LinkKey, lane: Lane) {
        self.steps_left = if self.lane.replace((key, lane)) == Some((key, lane)) { STEPS } else { 0 };
    }

    /// The lane that the next step should read, unless it should poll.
    #[inline]
    fn take_step(&mut self) -> Option<(LinkKey, Lane)> {
        self.steps_left = self.steps_left.checked_sub(1)?;
        self.steps_taken = self.steps_taken.wrapping_add(1);
        self.lane.filter(|_| !self.steps_taken.is_multiple_of(POLL_EVERY))
    }
}

impl Engine {
    /// Gives whether the next step has a lane to read in place of a poll.
    #[inline]
    pub(super) fn follow_hunch(&mut self) -> bool {
        let Some((key, lane)) = self.hunch.take_step() else { return false };
        let is_open = self.links.get(key).is_some_and(|link| link.open_peer().is_some());
        if is_open {
            self.note_readable(key, lane);
        }
        is_open
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Takes steps, with a frame after each if `is_steady`, and gives how many of them poll.
    fn polls_among(steps: usize, is_steady: bool) -> usize {
        let mut hunch = Hunch::default();
        (0..2).for_each(|_| hunch.note_frame(0, Lane::Main));
        let mut polls = || {
            let polls = hunch.take_step().is_none();
            if is_steady {
                hunch.note_frame(0, Lane::Main);
            }
            polls
        };
        (0..steps).filter(|_| polls()).count()
    }

    #[test]
    #[ntest::timeout(10_000)]
    fn a_steady_stream_on_one_lane_leaves_the_others_their_polls() {
        assert_eq!(polls_among(1000, true), 250);
    }

    #[test]
    #[ntest::timeout(10_000)]
    fn a_lane_that_has_gone_quiet_is_soon_read_no_more() {
        assert_eq!(polls_among(1000, false), 1000 - 96);
    }
}
