//! From a link that can carry frames to one that is open: the handshake, and who is let in.
//!
//! If two sessions dial each other at once, the link dialled by the one with the lower id is kept.

use std::io;

use stratos_drivers::{Lane, LinkEvent, random_bytes};

use super::Engine;
use super::connect::Contact;
use super::link::{Link, LinkKey, Stage};
use crate::observe::log;
use crate::protocol::handshake::{ALREADY_KNOWN, Handshake, Identity, Next, WRONG_KEY};
use crate::protocol::{PeerId, SELF, Via};

impl Engine {
    #[cold]
    pub(super) fn handle_link_events(&mut self, driver: usize) {
        for event in std::mem::take(&mut self.events.links) {
            let (LinkEvent::Accepted(id) | LinkEvent::Opened(id, _) | LinkEvent::Failed(id, _)) = event;
            let known = self.drivers[driver].links.get(id).copied().flatten();
            let key = known.unwrap_or_else(|| self.add_link(driver, id, None));
            let Link { stage, peer, .. } = &self.links[key];
            match (event, stage, peer) {
                (LinkEvent::Failed(_, error), Stage::Open, _) => self.handle_broken(key, error),
                // It may hold a welcome, and messages behind that. If not, the read finds its end.
                (LinkEvent::Failed(..), Stage::Handshake(_), _) => self.note_readable(key, Lane::Express),
                (LinkEvent::Failed(_, error), ..) => self.abandon_for(key, &error),
                (LinkEvent::Accepted(_), ..) => self.keep_in_lobby(key),
                (LinkEvent::Opened(_, parts), Stage::Dialling, &peer) => {
                    if peer.is_none() {
                        self.keep_in_lobby(key);
                    }
                    self.greet(key, *parts).unwrap_or_else(|error| self.abandon_for(key, &error));
                }
                (LinkEvent::Opened(..), ..) => {}
            }
        }
    }

    fn greet(&mut self, key: LinkKey, parts: stratos_drivers::Link) -> io::Result<()> {
        let rail = self.rail_for(self.links[key].driver, &parts.profile);
        self.links[key].attach(parts, rail);
        let Link { peer, number, .. } = self.links[key];
        if peer == Some(SELF) {
            self.open(key, SELF);
            return Ok(());
        } else if peer.is_some_and(|peer| number > 0 && !self.can_join(key, Via { peer, link: number })) {
            return Err(io::ErrorKind::AddrInUse.into());
        }
        let link = &mut self.links[key];
        let wanted = link.peer.map(|peer| self.contacts[peer as usize].id);
        let handshake = Box::new(Handshake::new(self.identity, wanted, random_bytes()?).numbered(number));
        link.say(handshake.hello())?;
        link.stage = Stage::Handshake(handshake);
        Ok(())
    }

    /// Reads a lane of a link that is not open. Gives whether there may be more.
    #[cold]
    pub(super) fn read_unopened(&mut self, key: LinkKey, lane: Lane) -> bool {
        let link = &mut self.links[key];
        let handshake = match (&mut link.stage, lane) {
            (Stage::Handshake(handshake), Lane::Express) => Some(handshake),
            // The end that was dialled may use the main lane as soon as it has sent its welcome.
            (Stage::Handshake(_), Lane::Main) if link.peer.is_some() => return false,
            (Stage::Handshake(_) | Stage::Standby(_), _) => None,
            _ => return false,
        };
        let inlet = link.inlets[lane as usize].as_mut().expect("nothing claims a link before it opens");
        let next = match (inlet.receiver.head(), handshake) {
            (Ok(None), _) => return false,
            (Ok(Some(frame)), Some(handshake)) if frame.payload == 0 => handshake.handle_frame(&self.key, frame.head),
            (Ok(Some(_)), Some(_)) => Next::Fail("it is not a Stratos session".into()),
            (Ok(Some(_)), None) => Next::Fail("it did not wait to be welcomed".into()),
            (Err(error), _) => {
                self.abandon_for(key, &error);
                return true;
            }
        };
        match next {
            Next::Wait => self.keep_in_lobby(key),
            Next::Send(proof) => link.say(&proof).unwrap_or_else(|error| self.abandon_for(key, &error)),
            Next::Verified { identity, link: 0, welcome } => self.admit(key, &identity, welcome),
            Next::Verified { identity, link, welcome } => {
                self.leave_lobby(key);
                self.admit_further(key, self.by_id.get(&identity.id).copied(), link, &welcome);
            }
            Next::Welcomed => {
                let peer = link.peer.expect("this end dialled");
                self.open(key, peer);
            }
            Next::Reject => self.turn_away(key, &WRONG_KEY),
            Next::Fail(why) => self.abandon(key, why),
        }
        true
    }

    /// Decides on a member that has dialled in.
    fn admit(&mut self, key: LinkKey, identity: &Identity, welcome: [u8; 32]) {
        self.leave_lobby(key);
        let rank = (identity.job == self.identity.job).then_some(identity.rank);
        let is_taken = |rank| rank >= self.size || self.ranks.contains(&rank);
        if rank.is_some_and(is_taken) && !self.by_id.contains_key(&identity.id) {
            return self.turn_away(key, &ALREADY_KNOWN);
        }
        let peer = self.find_or_add(identity.id, rank);
        let contact = &mut self.contacts[peer as usize];
        if peer == SELF || contact.links[0].is_some() || contact.standby.is_some() || self.core.has_gone(peer) {
            self.turn_away(key, &ALREADY_KNOWN);
        } else if contact.dial.is_some() && self.identity.id < identity.id {
            contact.standby = Some(key);
            (self.links[key].peer, self.links[key].stage) = (Some(peer), Stage::Standby(welcome));
        } else {
            self.welcome(key, peer, &welcome);
        }
    }

    pub(super) fn turn_away(&mut self, key: LinkKey, verdict: &[u8]) {
        // The link ends whether or not the dialler hears why.
        let _ = self.links[key].say(verdict);
        self.abandon(key, "it was turned away".into());
    }

    pub(super) fn welcome(&mut self, key: LinkKey, peer: PeerId, welcome: &[u8]) {
        let said = self.links[key].say(welcome);
        self.open(key, peer);
        if let Err(error) = said {
            self.handle_broken(key, error);
        }
    }

    fn open(&mut self, key: LinkKey, peer: PeerId) {
        let via = Via { peer, link: self.links[key].number };
        let (driver, to) = (self.drivers[self.links[key].driver].driver.name(), self.core.peer_handle(peer));
        log::event!(debug, rank = self.core.rank(), "link {} to {to} opens on {driver}", via.link);
        if via.link > 0 {
            return self.open_further(key, via);
        }
        let contact = &mut self.contacts[peer as usize];
        let old = std::mem::replace(contact, Contact::linked(contact.id, key));
        for other in [old.dial, old.standby].into_iter().flatten().filter(|&other| other != key) {
            self.abandon(other, "another link opened first".into());
        }
        let link = &mut self.links[key];
        (link.peer, link.stage) = (Some(peer), Stage::Open);
        self.core.handle_link_open(via, link.rail, link.regions.is_some());
        Lane::BOTH.into_iter().for_each(|lane| self.note_readable(key, lane));
        if let Some((driver, taken)) = old.routes.front().filter(|_| old.dial == Some(key))
            && let Some(address) = old.address.as_ref().and_then(|of| of.part(self.drivers[*driver].driver.name()))
        {
            self.dial_other_rails(peer, *driver, address, taken);
        }
    }
}

impl Link {
    /// Sends a frame of the handshake, which is far too short to fill a new lane.
    fn say(&mut self, bytes: &[u8]) -> io::Result<()> {
        let sender = &mut self.outlets[0].as_mut().expect("nothing claims a link before it opens").sender;
        sender.reserve(bytes.len(), 0).ok_or(io::ErrorKind::WriteZero)?.put_bytes(bytes);
        if sender.commit(&[])? { Ok(()) } else { Err(io::ErrorKind::WriteZero.into()) }
    }
}
