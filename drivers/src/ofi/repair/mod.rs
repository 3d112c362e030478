//! Making good what the fabric loses. A provider whose connection is reset may drop a datagram, and tell neither end.
//!
//! The receiver sees a gap when a later datagram comes, or when the sender rings its bell, as it does a second
//! after a send. If the gap stays open, the receiver asks for a repeat on the side channel. A link does not live on
//! repeats alone, which would be a crawl.

use std::io;
use std::time::{Duration, Instant};

use super::hub::Hub;
use super::state::{State, Track};
use super::wire::{Record, Tally};

/// The most bytes in one repeat, which fits the head of a frame on either lane.
const REPEAT: usize = 8 * 1024;

/// How long a gap stays open before it is taken for a loss, on a card that has nothing more, and on one that others
/// keep busy. Trades the delay of a loss against repeats of what is only late.
const PATIENCE: Duration = Duration::from_millis(100);
const LONGEST_PATIENCE: Duration = Duration::from_secs(1);

/// A lane fails once this many repeats have been asked for, and `peer_timeout` has passed, with no datagram between.
const MAX_ASKS: u32 = 3;

/// After this long with nothing missing, the count starts again.
const LONGEST_LULL: Duration = Duration::from_secs(10);

/// The most bells in one round of the links, each of which is a system call that other traffic waits for.
const MAX_BELLS: usize = 32;

/// Asks for repeats that have had no datagram between them.
#[derive(Clone, Copy)]
pub(super) struct Drought {
    first: Instant,
    last: Instant,
    asks: u32,
}

/// Positions are by lane.
#[derive(Default)]
pub(super) struct Gap {
    /// What had been promised at some time, and had not come.
    watched: Option<([u64; 2], Instant)>,
    /// A repeat will bring everything up to here.
    asked: [u64; 2],
    pub drought: [Option<Drought>; 2],
}

impl State {
    /// The provider has been given something. If it cannot wake the peer, the bell does so now.
    pub(super) fn owe_bell(&mut self) {
        if self.has_bell { self.ring() } else { self.owes_bell = true }
    }

    fn ring(&mut self) {
        let tallies = self.tracks.each_ref().map(|track| Tally { offset: track.outbox.sent, read: track.inbox.read });
        self.tracks[0].side.say(Record::Bell(tallies));
        self.owes_bell = false;
    }

    fn lacks(&self, positions: [u64; 2]) -> bool {
        (0..2).any(|lane| self.tracks[lane].inbox.end().max(self.gap.asked[lane]) < positions[lane])
    }

    fn promised(&self) -> [u64; 2] {
        self.tracks.each_ref().map(|track| track.inbox.promised)
    }

    /// Whether bytes have been sent that have neither come nor been asked for.
    pub(super) fn awaits_datagram(&self) -> bool {
        self.lacks(self.promised())
    }

    /// Call it while the link awaits a datagram.
    pub(super) fn watch_gap(&mut self, now: Instant, is_quiet: bool, peer_timeout: Duration) {
        match self.gap.watched.filter(|&(watched, _)| self.lacks(watched)) {
            Some((_, since)) if now >= since + if is_quiet { PATIENCE } else { LONGEST_PATIENCE } => {
                self.ask_for_repeat(now, peer_timeout);
            }
            Some(_) => {}
            None => self.gap.watched = Some((self.promised(), now)),
        }
    }

    fn ask_for_repeat(&mut self, now: Instant, peer_timeout: Duration) {
        for lane in 0..2 {
            if self.tracks[lane].inbox.end() < self.tracks[lane].inbox.promised {
                let drought = &mut self.gap.drought[lane];
                drought.take_if(|drought| now > drought.last + LONGEST_LULL);
                let drought = drought.get_or_insert(Drought { first: now, last: now, asks: 0 });
                (drought.last, drought.asks) = (now, drought.asks + 1);
                if drought.asks >= MAX_ASKS && now >= drought.first + peer_timeout {
                    let problem =
                        format!("it answers over TCP, but nothing has come over the fabric for {peer_timeout:?}");
                    return self.break_off(io::Error::new(io::ErrorKind::TimedOut, problem));
                }
            }
        }
        self.gap.asked = self.promised();
        self.tracks[0].side.say(Record::Missing);
    }
}

impl Track {
    /// Says on the side channel what the peer is not known to have read. Gives whether that has taken it all.
    pub(super) fn repeat(&mut self) -> bool {
        while self.side.is_clear() {
            let tally = Tally { offset: self.outbox.repeated, read: self.inbox.read };
            let mut bytes = vec![0; ((self.outbox.end() - tally.offset) as usize).min(REPEAT)];
            if bytes.is_empty() && self.told_aside >= self.inbox.told {
                return true;
            }
            self.outbox.copy(tally.offset, &mut bytes);
            (self.outbox.repeated, self.told_aside) = (tally.offset + bytes.len() as u64, tally.read);
            self.side.say(Record::Repeat(tally, &bytes));
        }
        false
    }
}

impl Hub {
    /// Rings the bells that are owed, if it is time for another round. Those left over come first in the next.
    pub(super) fn ring_bells(&mut self) {
        if !self.shared.alarm.take_round() {
            return;
        }
        let (count, mut room) = (self.links.len(), MAX_BELLS);
        for id in (0..count).map(|offset| (self.next_bell + offset) % count) {
            let Some(state) = self.links[id].as_mut().filter(|state| state.owes_bell) else { continue };
            if room == 0 {
                self.next_bell = id;
                return self.shared.alarm.plan_round();
            }
            room -= 1;
            state.ring();
        }
    }
}

#[cfg(all(test, not(loom)))]
mod tests;
