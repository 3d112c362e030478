//! Tearing links down: when the peer leaves or fails, and when this session closes.

use std::io;
use std::io::ErrorKind::{BrokenPipe, ConnectionReset, UnexpectedEof};

use stratos_drivers::describe_error;

use super::Engine;
use super::link::{LinkKey, Stage};
use crate::Error;
use crate::observe::log;
use crate::protocol::{PeerId, Time, Via};

/// How long a link with one broken part is still read, for what the peer sent before it went. Both lanes of a dead
/// process end together; this is for a network that resets one connection.
const GRACE: Time = 1_000_000_000;

/// How often to look whether the kernel has delivered the last bytes, or the peer has finished its last copy. Neither
/// makes a descriptor readable.
const RECHECK: Time = 1_000_000;

impl Engine {
    /// Gives up a link that has not opened.
    pub(super) fn abandon(&mut self, key: LinkKey, why: String) {
        self.end(key, Stage::Abandoned { why, hung_up: false });
    }

    /// As `abandon`, for an error of its driver's.
    pub(super) fn abandon_for(&mut self, key: LinkKey, error: &io::Error) {
        let hung_up = matches!(error.kind(), UnexpectedEof | ConnectionReset | BrokenPipe);
        self.end(key, Stage::Abandoned { why: describe_error(error), hung_up });
    }

    /// Gives up a peer whose links are open, for a fault of its own.
    #[cold]
    pub(super) fn fail_peer(&mut self, peer: PeerId, cause: String) {
        self.end_peer(peer, Error::PeerFailed { peer: self.core.peer_handle(peer), cause: cause.into() });
    }

    fn end(&mut self, key: LinkKey, stage: Stage) {
        let link = &mut self.links[key];
        if !matches!(link.stage, Stage::Open | Stage::Dead(_) | Stage::Abandoned { .. }) {
            if let Stage::Abandoned { why, .. } = &stage
                && !why.is_empty()
            {
                log::event!(debug, rank = self.core.rank(), "a link is given up before it opens: {why}");
            }
            link.stage = stage;
            self.ending.push(key);
            self.leave_lobby(key);
        }
    }

    /// Ends all the links of a peer that has any. Its requests are to fail with `error`.
    fn end_peer(&mut self, peer: PeerId, error: Error) {
        let Some(first) = self.link_to(Via::first(peer)).filter(|&key| self.links[key].open_peer().is_some()) else {
            return;
        };
        self.core.mute(peer);
        if self.links[first].broken.is_none() {
            self.ending.push(first);
        }
        for key in self.links_of(peer) {
            let link = &mut self.links[key];
            if link.open_peer().is_some() {
                link.stage = Stage::Dead(error.clone());
            } else {
                (self.contacts[peer as usize].links[usize::from(link.number)], link.peer) = (None, None);
                self.abandon(key, String::new());
            }
        }
    }

    /// Part of an open link has failed. Nothing more is sent to its peer, but all its links are read to their ends.
    #[cold]
    pub(super) fn handle_broken(&mut self, key: LinkKey, error: io::Error) {
        if let Some(peer) = self.links[key].open_peer().filter(|&peer| !self.is_broken(peer))
            && let Some(first) = self.link_to(Via::first(peer))
        {
            self.links[first].broken = Some((error, self.core.now() + GRACE));
            self.core.mute(peer);
            self.ending.push(first);
        }
    }

    /// Ends a peer's links if it has said goodbye on them.
    #[inline]
    pub(super) fn check_goodbye(&mut self, peer: PeerId) {
        if self.core.has_left(peer) {
            self.end_peer(peer, Error::PeerLeft { peer: self.core.peer_handle(peer) });
        }
    }

    /// Takes the ending links, and the session if it is closing, as far as they can go. Gives whether any link ended.
    #[cold]
    pub(super) fn advance_endings(&mut self) -> bool {
        if self.closing {
            self.advance_close();
        }
        let (before, now) = (self.links_ended, self.core.now());
        self.turn_out_the_slow(now);
        for key in std::mem::take(&mut self.ending) {
            let link = &self.links[key];
            if let (Some(peer), Some((error, deadline))) = (link.open_peer(), &link.broken)
                && self.links_of(peer).all(|key| self.links[key].has_no_more(now >= *deadline))
            {
                let cause = format!("its link broke before it had closed its session ({error})");
                self.check_goodbye(peer);
                self.fail_peer(peer, cause);
            }
            let link = &self.links[key];
            let is_removed = match (&link.stage, link.peer) {
                (Stage::Open, _) => false,
                // The first goes last, and the peer with it.
                (Stage::Dead(_), Some(peer)) => self.links_of(peer).rev().all(|key| self.try_to_remove(key)),
                _ => self.try_to_remove(key),
            };
            if !is_removed {
                self.ending.push(key);
            }
        }
        self.links_ended != before
    }

    fn try_to_remove(&mut self, key: LinkKey) -> bool {
        let link = &self.links[key];
        let is_closed = link.claims == 0 && self.drivers[link.driver].driver.close(link.id);
        if is_closed {
            self.remove_link(key);
        }
        is_closed
    }

    fn remove_link(&mut self, key: LinkKey) {
        let link = self.links.remove(key);
        self.links_ended += 1;
        self.drivers[link.driver].links[link.id] = None;
        self.readable.iter_mut().chain(&mut self.writable).for_each(|queue| queue.retain(|&other| other != key));
        let Some(via) = link.peer.map(|peer| Via { peer, link: link.number }) else { return };
        let (peer, unsent) = (via.peer, link.outlets.into_iter().flatten().map(|outlet| outlet.packet));
        match link.stage {
            Stage::Dead(error) => {
                self.contacts[peer as usize].links[usize::from(via.link)] = None;
                if let Some(first) = self.link_to(Via::first(peer)) {
                    return self.links[first].unsent.extend(unsent);
                }
                // It may have been the network that failed. An outsider can then come back, as a new peer.
                if matches!(error, Error::PeerFailed { peer, .. } if peer.rank().is_none()) {
                    self.forget_id(peer);
                }
                self.retries.retain(|(of, _)| of.peer != peer);
                self.core.handle_peer_gone(peer, error, unsent.chain(link.unsent));
            }
            Stage::Abandoned { why, hung_up } if via.link == 0 => self.handle_abandoned(key, peer, &why, hung_up),
            Stage::Abandoned { hung_up, .. } => self.handle_further_abandoned(via, link.driver, link.route, hung_up),
            _ => {}
        }
    }

    pub(super) fn next_ending_timer(&self) -> Option<Time> {
        if self.ending.is_empty() && !self.closing {
            return None;
        }
        let recheck = self.core.now() + RECHECK;
        let of_links = self.ending.iter().map(|&key| &self.links[key]).map(|link| match &link.broken {
            Some((_, deadline)) if link.open_peer().is_some() => *deadline,
            _ => recheck,
        });
        let mut open = self.links.iter().filter_map(|(_, link)| link.open_peer());
        let settling = self.closing && open.any(|peer| !self.core.has_transfers(peer));
        of_links.chain(settling.then_some(recheck)).min()
    }

    /// Starts a clean close, which goes on as the engine is polled.
    pub fn begin_close(&mut self) {
        // A session with no link counts as closed, so the dials that sends are waiting for must have begun.
        self.call_on_peers();
        self.closing = true;
        self.core.begin_close();
    }

    fn advance_close(&mut self) {
        let mut waiting = false;
        for peer in 0..self.contacts.len() as PeerId {
            if self.is_linked(peer) && self.core.say_goodbye(peer) && self.is_settled(peer) {
                self.end_peer(peer, Error::Closed);
            }
            // A peer that has been sent the proof of the key sees this session join, and is owed a goodbye.
            let awaits_welcome = self.contacts[peer as usize].dial.is_some_and(|key| self.links[key].awaits_welcome());
            waiting |= self.is_linked(peer) || self.core.has_transfers(peer) || awaits_welcome;
        }
        // Until now a peer that dials in may be one that sends are queued for.
        if !waiting {
            self.abort();
        }
    }

    /// Whether all that has been written to `peer` would still arrive if its links ended now.
    fn is_settled(&self, peer: PeerId) -> bool {
        self.links_of(peer).map(|key| &self.links[key]).all(|link| link.open_peer().is_none() || link.is_settled())
    }

    /// Ends every link, whatever is under way. Gives whether any message was.
    pub fn abort(&mut self) -> bool {
        if !self.closing {
            self.begin_close();
        }
        let mut unfinished = false;
        for peer in 0..self.contacts.len() as PeerId {
            unfinished |= self.core.has_transfers(peer);
            let contact = &mut self.contacts[peer as usize];
            (contact.dial, contact.standby) = (None, None);
            match contact.links[0] {
                Some(first) => {
                    let is_open = self.links[first].open_peer().is_some();
                    unfinished |= is_open && !(self.core.is_flushed(peer) && self.is_settled(peer));
                    self.end_peer(peer, Error::Closed);
                }
                None if !self.core.has_gone(peer) => {
                    self.core.handle_peer_gone(peer, Error::Closed, std::iter::empty())
                }
                None => {}
            }
        }
        for key in self.links.iter().map(|(key, _)| key).collect::<Vec<_>>() {
            self.abandon(key, String::new());
        }
        unfinished
    }

    /// Stops listening once a closing session has no link left, and says whether that is so.
    pub fn finish_close(&mut self) -> bool {
        if self.links.is_empty() {
            self.drivers.clear();
        }
        self.links.is_empty()
    }
}
