//! Telling a fabric that carries nothing from a peer that stands still.
//!
//! To both, a provider answers "try again", or takes a copy and never completes it. So a stalled link calls for echoes
//! on the side channel, which only a peer that is polling gives, and counts only the time in which those keep coming.

use std::io;
use std::time::{Duration, Instant};

use super::state::{Stage, State};
use super::wire::Record;

/// How long both ends may poll in vain for a link to open. It is well within the engine's limit on a handshake. The
/// dialler gives up first, since it would try the same route again if it were hung up on.
const DIALLING_LIMIT: Duration = Duration::from_secs(5);
const ANSWERING_LIMIT: Duration = Duration::from_secs(8);

/// A link has a [`Stall`] for each lane, and then this one.
pub(super) const COPIES: usize = 2;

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
    lasted: Duration,
}

impl Stall {
    pub fn note_progress(&mut self) {
        (self.since, self.lasted) = (None, Duration::ZERO);
    }

    /// It goes on. Gives whether to call now.
    fn should_call(&mut self, now: Instant) -> bool {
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

impl State {
    fn are_stalled(&self) -> [bool; 3] {
        let [express, main] = self.tracks.each_ref().map(|track| track.is_stalled);
        [express || self.stage == Stage::Probing, main, self.has_copies()]
    }

    /// Whether something is to be tried again, or another call made. Copies that are merely under way need neither.
    pub(super) fn is_stalled(&self) -> bool {
        let [express, main, copies] = self.are_stalled();
        let is_refused = self.bulk.as_ref().is_some_and(|bulk| bulk.is_refused());
        express || main || is_refused || (copies && !self.stalls[COPIES].lasted.is_zero())
    }

    pub(super) fn watch_stalls(&mut self, now: Instant, peer_timeout: Duration) {
        let opening_limit = if self.has_dialled { DIALLING_LIMIT } else { ANSWERING_LIMIT };
        let (limit, mut calls) = (if self.stage == Stage::Open { peer_timeout } else { opening_limit }, false);
        for (is_stalled, stall) in self.are_stalled().into_iter().zip(&mut self.stalls) {
            if is_stalled && stall.lasted >= limit {
                let problem = format!("it answers over TCP, but the fabric has carried nothing to it for {limit:?}");
                return self.break_off(io::Error::new(io::ErrorKind::TimedOut, problem));
            }
            calls |= is_stalled && stall.should_call(now);
        }
        if calls {
            self.tracks[0].side.say(Record::Call);
        }
    }
}
