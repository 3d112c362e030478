//! Tearing links down: when the peer leaves or fails, and when this session closes.

use std::io;
use std::io::ErrorKind::{BrokenPipe, ConnectionReset, UnexpectedEof};

use stratos_drivers::{Lane, describe_error};

use super::Engine;
use super::link::{LinkKey, Stage};
use crate::Error;
use crate::protocol::{PeerId, Time};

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

    /// Gives up an open link, for a fault of its peer's.
    #[cold]
    pub(super) fn fail_link(&mut self, key: LinkKey, peer: PeerId, cause: String) {
        self.end(key, Stage::Dead(Error::PeerFailed { peer: self.core.peer_handle(peer), cause: cause.into() }));
    }

    fn end(&mut self, key: LinkKey, stage: Stage) {
        let link = &mut self.links[key];
        if matches!(link.stage, Stage::Dead(_) | Stage::Abandoned { .. }) {
            return;
        }
        if let Some(peer) = link.open_peer() {
            self.core.mute(peer);
        }
        link.stage = stage;
        if link.broken.is_none() {
            self.ending.push(key);
        }
        self.leave_lobby(key);
    }

    /// Part of an open link has failed. Nothing more is sent, but the link is read to its end.
    #[cold]
    pub(super) fn handle_broken(&mut self, key: LinkKey, error: io::Error) {
        let link = &mut self.links[key];
        if let (Some(peer), None) = (link.open_peer(), &link.broken) {
            link.broken = Some((error, self.core.now() + GRACE));
            self.core.mute(peer);
            self.ending.push(key);
        }
    }

    /// Ends a link if its peer has said goodbye on both lanes.
    #[inline]
    pub(super) fn check_goodbye(&mut self, key: LinkKey, peer: PeerId) {
        if Lane::BOTH.into_iter().all(|lane| self.core.heard_goodbye(peer, lane)) {
            self.end(key, Stage::Dead(Error::PeerLeft { peer: self.core.peer_handle(peer) }));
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
            if let (Some(peer), Some((error, deadline)), 0) = (link.open_peer(), &link.broken, link.claims)
                && (link.ended == [true; 2] || (now >= *deadline && link.has_run_dry()))
            {
                let cause = format!("its link broke before it had closed its session ({error})");
                self.fail_link(key, peer, cause);
            }
            let link = &self.links[key];
            if link.open_peer().is_none() && link.claims == 0 && self.drivers[link.driver].driver.close(link.id) {
                self.remove_link(key);
            } else {
                self.ending.push(key);
            }
        }
        self.links_ended != before
    }

    fn remove_link(&mut self, key: LinkKey) {
        let link = self.links.remove(key);
        self.links_ended += 1;
        self.drivers[link.driver].links[link.id] = None;
        self.readable.iter_mut().chain(&mut self.writable).for_each(|queue| queue.retain(|&other| other != key));
        match (link.stage, link.peer) {
            (Stage::Dead(error), Some(peer)) => {
                self.contacts[peer as usize].link = None;
                // It may have been the network that failed. An outsider can then come back, as a new peer.
                if matches!(error, Error::PeerFailed { peer, .. } if peer.rank().is_none()) {
                    self.forget_id(peer);
                }
                self.retries.retain(|(of, _)| *of != peer);
                self.core.handle_peer_gone(peer, error, link.outlets.into_iter().flatten().map(|outlet| outlet.packet));
            }
            (Stage::Abandoned { why, hung_up }, Some(peer)) => self.handle_abandoned(key, peer, &why, hung_up),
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
            match self.contacts[peer as usize].link {
                Some(key) => {
                    if self.core.say_goodbye(peer) && self.links[key].is_settled() {
                        self.end(key, Stage::Dead(Error::Closed));
                    }
                    waiting = true;
                }
                None => waiting |= self.core.has_transfers(peer) || self.awaits_welcome(peer),
            }
        }
        // Until now a peer that dials in may be one that sends are queued for.
        if !waiting {
            self.abort();
        }
    }

    /// Whether `peer` has been sent the proof of the key. It then sees this session join, and is owed a goodbye.
    fn awaits_welcome(&self, peer: PeerId) -> bool {
        let stage = self.contacts[peer as usize].dial.map(|key| &self.links[key].stage);
        matches!(stage, Some(Stage::Handshake(handshake)) if handshake.is_answered())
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
            match contact.link {
                Some(key) => {
                    let link = &self.links[key];
                    unfinished |= link.open_peer().is_some() && !(self.core.is_flushed(peer) && link.is_settled());
                    self.end(key, Stage::Dead(Error::Closed));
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
