//! A poll: empty the ports, and then tend the links that have something in hand.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::hub::{Hub, Shared};
use super::port::{Found, Port};
use super::stall::COPIES;
use super::state::{Stage, State};
use super::wire::Header;
use crate::{Events, Lane, LinkEvent, LinkId};

/// The side channel may end ahead of a peer's last datagrams. The lanes end when none has come for this long, and this
/// many polls have found the card quiet; or, on a card that others keep busy, after the longer time.
const LINGER: Duration = Duration::from_millis(10);
const QUIET_POLLS: u32 = 4;
const LONGEST_LINGER: Duration = Duration::from_millis(500);

/// The terms of a poll's look at its links.
pub(super) struct Round {
    /// Only a thorough poll reads the clock.
    pub now: Option<Instant>,
    /// The ports had nothing.
    pub is_quiet: bool,
    pub peer_timeout: Duration,
}

impl Hub {
    /// Gives the last of these lanes on which there was anything.
    pub(super) fn poll_ports(&mut self, lanes: &[Lane]) -> Option<Lane> {
        let mut found = None;
        for &lane in lanes {
            for card in 0..self.shared.ports.len() {
                found = self.poll_port(card, lane).then_some(lane).or(found);
            }
        }
        found
    }

    fn poll_port(&mut self, card: usize, lane: Lane) -> bool {
        let Hub { links, by_token, shared: Shared { ports, attended, .. }, .. } = self;
        let mut troubles = Vec::new();
        let polled = ports[card][lane as usize].poll(|found| match found {
            // A datagram with no known token is a stranger's, or is late for a link that has been closed.
            Found::Datagram(datagram) => {
                if let Some((header, bytes)) = Header::split(datagram)
                    && let Some(&id) = by_token.get(&header.token)
                    && let Some(state) = links[id].as_mut().filter(|state| state.card == card)
                {
                    state.handle_datagram(lane, header, bytes);
                    state.attend(id, attended);
                }
            }
            Found::Failure(destination, error) => troubles.push(Some((Arc::as_ptr(destination), error))),
            Found::Loss => troubles.push(None),
        });
        if troubles.is_empty() && polled.is_ok() {
            return matches!(polled, Ok(true));
        }
        for (id, state) in links.iter_mut().enumerate() {
            let Some(state) = state.as_mut().filter(|state| (state.card, state.stage) == (card, Stage::Open)) else {
                continue;
            };
            let own = state.tracks[lane as usize].destination.as_ref().map(Arc::as_ptr);
            let failure = troubles.iter().flatten().find(|(to, _)| Some(*to) == own).map(|(_, error)| error);
            if let Some(error) = failure.or(polled.as_ref().err()) {
                state.break_off(io::Error::other(error.to_string()));
            }
            state.repairs[lane as usize] |= troubles.iter().any(Option::is_none);
            state.attend(id, attended);
        }
        true
    }

    /// Adds to `opened` the links that have opened, and to `events` all else that has happened to them.
    pub(super) fn tend(&mut self, round: &Round, opened: &mut Vec<LinkId>, events: &mut Events) {
        let mut attended = std::mem::take(&mut self.shared.attended);
        attended.retain(|&id| {
            let state = self.links[id].as_mut().expect("a link leaves the list as it is closed");
            let was_open = state.stage == Stage::Open;
            state.advance(round, &mut self.shared);
            opened.extend((state.stage == Stage::Open && !was_open).then_some(id));
            if state.finish_ending(round) {
                events.links.extend(state.cause().map(|cause| LinkEvent::Failed(id, cause)));
            }
            if state.stage == Stage::Open && !state.ready.is_empty() {
                events.ready.push((id, std::mem::take(&mut state.ready)));
                self.shared.alarm.note_progress();
            }
            if !state.is_copying() {
                state.bulk.iter_mut().for_each(|bulk| self.shared.alarm.unwatch(bulk));
            }
            if state.needs_round() {
                self.shared.alarm.plan_round();
            }
            state.is_attended = state.has_work();
            state.is_attended
        });
        self.shared.attended = attended;
    }
}

impl State {
    pub(super) fn is_copying(&self) -> bool {
        self.ending.is_none() && self.bulk.as_ref().is_some_and(|bulk| bulk.is_active())
    }

    /// Whether some of this end's copies are unfinished.
    pub(super) fn has_copies(&self) -> bool {
        self.ending.is_none() && self.bulk.as_ref().is_some_and(|bulk| bulk.has_copies())
    }

    /// Whether it has to be looked at within a second or so, though nothing may happen.
    pub(super) fn needs_round(&self) -> bool {
        self.owes_bell || self.has_copies()
    }

    /// Whether it waits for something of which no descriptor will tell.
    pub(super) fn needs_timer(&self) -> bool {
        self.tracks.iter().any(|track| track.side.is_readable)
            || match &self.ending {
                Some(ending) => !ending.is_over,
                None => self.is_stalled() || self.awaits_datagram() || (self.has_bell && self.is_copying()),
            }
    }

    pub(super) fn has_work(&self) -> bool {
        self.needs_timer() || self.is_copying()
    }

    fn advance(&mut self, round: &Round, shared: &mut Shared) {
        for lane in Lane::BOTH {
            if self.tracks[lane as usize].side.is_readable {
                self.read_side(lane, &mut shared.ports);
            }
        }
        let ports = &mut shared.ports[self.card];
        match self.stage {
            _ if self.ending.is_some() => return,
            Stage::Greeting => return,
            Stage::Probing => self.probe(ports).unwrap_or_else(|error| self.break_off(error)),
            Stage::Open => Lane::BOTH.into_iter().for_each(|lane| self.retry(lane, &mut ports[lane as usize])),
        }
        if self.is_copying() {
            match self.bulk.as_mut().map_or(Ok(false), |bulk| bulk.poll()) {
                Ok(false) => {}
                Ok(true) => {
                    let has_finished = self.bulk.as_ref().is_some_and(|bulk| !bulk.finished.is_empty());
                    self.ready = self.ready.with_write(Lane::Main, has_finished);
                    self.stalls[COPIES].note_progress();
                }
                Err(error) => self.break_off(error),
            }
            self.post_copies();
        }
        let Some(now) = round.now else { return };
        self.watch_stalls(now, round.peer_timeout);
        if self.awaits_datagram() {
            self.watch_gap(now, round.is_quiet, round.peer_timeout);
        }
    }

    fn retry(&mut self, lane: Lane, port: &mut Port) {
        if self.repairs[lane as usize] {
            self.repairs[lane as usize] = !self.tracks[lane as usize].repeat();
        }
        if self.tracks[lane as usize].is_stalled {
            self.flush(lane, port);
            let track = &mut self.tracks[lane as usize];
            self.ready = self.ready.with_write(lane, !track.is_stalled && std::mem::take(&mut track.is_full));
        }
    }

    /// Gives whether the link has just ended.
    fn finish_ending(&mut self, round: &Round) -> bool {
        let Some(ending) = self.ending.as_mut().filter(|ending| !ending.is_over) else { return false };
        ending.is_over = self.stage != Stage::Open || ending.cause.kind() == io::ErrorKind::InvalidData;
        if let Some(now) = round.now.filter(|_| self.tracks.iter().all(|track| !track.side.is_readable)) {
            ending.quiet_polls += u32::from(round.is_quiet);
            let limit = if ending.quiet_polls >= QUIET_POLLS { LINGER } else { LONGEST_LINGER };
            ending.is_over |= now >= ending.since + limit;
        }
        self.ready = Lane::BOTH.into_iter().fold(self.ready, |ready, lane| ready.with_read(lane, ending.is_over));
        ending.is_over
    }
}
