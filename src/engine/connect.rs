//! From an address to an open link.
//!
//! Routes are tried one after another, best driver first. If two sessions dial each other at once, the link dialled by
//! the one with the lower id is kept.

use std::collections::VecDeque;
use std::io;

use stratos_drivers::local::Local;
use stratos_drivers::{Lane, LinkEvent, LinkId, random_bytes};

use super::link::{Link, LinkKey, Stage};
use super::{DriverSlot, Engine};
use crate::protocol::handshake::{Handshake, Identity, Next, SessionId, WRONG_KEY};
use crate::protocol::{PeerId, SELF};
use crate::{Address, Error, Peer};

/// How a peer is reached.
pub(super) struct Contact {
    id: SessionId,
    /// The routes not yet tried, each with its driver.
    routes: VecDeque<(usize, String)>,
    /// What went wrong on each route tried, and what is being tried.
    attempts: Vec<String>,
    /// Whether the peer has been dialled, or has dialled in.
    started: bool,
    pub dial: Option<LinkKey>,
    pub standby: Option<LinkKey>,
    pub link: Option<LinkKey>,
}

impl Contact {
    pub fn new(id: SessionId) -> Contact {
        Contact {
            id,
            routes: VecDeque::new(),
            attempts: Vec::new(),
            started: false,
            dial: None,
            standby: None,
            link: None,
        }
    }
}

impl Engine {
    fn find_or_add(&mut self, id: SessionId, rank: Option<u32>) -> PeerId {
        *self.by_id.entry(id).or_insert_with(|| {
            self.contacts.push(Contact::new(id));
            self.core.add_peer(rank.unwrap_or(Peer::NO_RANK)).index
        })
    }

    /// The peer at an address. Nothing is dialled yet.
    pub fn peer_at(&mut self, address: &Address, rank: Option<u32>) -> Peer {
        let peer = self.find_or_add(address.id, rank);
        let routes = self.drivers.iter().enumerate().flat_map(|(index, slot)| {
            let routes = address.part(slot.driver.name()).map(|part| slot.driver.routes(part));
            routes.into_iter().flatten().map(move |route| (index, route))
        });
        let contact = &mut self.contacts[peer as usize];
        if !contact.started {
            contact.routes = routes.collect();
        }
        self.core.peer_handle(peer)
    }

    /// The other sessions to which a link is open.
    pub fn linked_peers(&self) -> Vec<Peer> {
        let others = (SELF + 1..self.contacts.len() as PeerId).filter(|&peer| self.is_linked(peer));
        others.map(|peer| self.core.peer_handle(peer)).collect()
    }

    pub fn is_linked(&self, peer: PeerId) -> bool {
        self.contacts[peer as usize].link.is_some()
    }

    /// The name of the driver that carries the link to `peer`, if one is open.
    pub fn driver_to(&self, peer: PeerId) -> Option<&'static str> {
        self.contacts[peer as usize].link.map(|key| self.drivers[self.links[key].driver].driver.name())
    }

    /// Has the next step open the link to `peer`, unless that has been done.
    #[inline]
    pub fn reach(&mut self, peer: PeerId) {
        if !self.contacts[peer as usize].started {
            self.start_dialling(peer);
        }
    }

    #[cold]
    fn start_dialling(&mut self, peer: PeerId) {
        let contact = &mut self.contacts[peer as usize];
        contact.started = true;
        if peer != SELF {
            return self.core.note_needed(peer);
        }
        // The link to oneself needs no answer, so a send to oneself can complete at once.
        contact.routes = [(self.drivers.len(), String::new())].into();
        self.drivers.push(DriverSlot::new(Box::new(Local::default())));
        self.dial_next(peer);
        self.poll_drivers(stratos_drivers::Effort::Spin);
    }

    /// Dials or wakes the peers that are needed. Both take system calls, which a non-blocking call leaves to a step.
    #[cold]
    pub(super) fn call_on_peers(&mut self) {
        while let Some(peer) = self.core.poll_needed() {
            let contact = &self.contacts[peer as usize];
            match contact.link.map(|key| &self.links[key]) {
                Some(link) => self.drivers[link.driver].driver.rouse(link.id),
                None if contact.dial.is_none() && !self.core.has_gone(peer) => self.dial_next(peer),
                None => {}
            }
        }
    }

    fn dial_next(&mut self, peer: PeerId) {
        let contact = &mut self.contacts[peer as usize];
        while let Some((index, route)) = contact.routes.pop_front() {
            let driver = &mut self.drivers[index].driver;
            contact.attempts.push(format!("{} {route}", driver.name()));
            match driver.dial(&route) {
                Ok(id) => {
                    self.contacts[peer as usize].dial = Some(self.add_link(index, id, Some(peer)));
                    return;
                }
                Err(error) => contact.attempts.last_mut().expect("just pushed").push_str(&format!(": {error}")),
            }
        }
        if let Some(key) = contact.standby.take()
            && let Stage::Standby(welcome) = self.links[key].stage
        {
            return self.welcome(key, peer, &welcome);
        }
        let cause = match std::mem::take(&mut contact.attempts).join("; ") {
            none if none.is_empty() => "no driver of this session can reach its address; see STRATOS_DRIVERS".into(),
            attempts => format!("it cannot be reached ({attempts})"),
        };
        // Another try at the same address starts afresh, with a new peer.
        if peer != SELF {
            self.by_id.remove(&contact.id);
        }
        let error = Error::PeerFailed { peer: self.core.peer_handle(peer), cause: cause.into() };
        self.core.handle_peer_gone(peer, error, std::iter::empty());
    }

    /// A link that never opened has been torn down.
    pub(super) fn handle_abandoned(&mut self, key: LinkKey, peer: PeerId, why: &str) {
        let contact = &mut self.contacts[peer as usize];
        contact.standby.take_if(|standby| *standby == key);
        if contact.dial.take_if(|dial| *dial == key).is_some() {
            contact.attempts.last_mut().expect("a dial is an attempt").push_str(&format!(": {why}"));
            self.dial_next(peer);
        }
    }

    fn add_link(&mut self, driver: usize, id: LinkId, peer: Option<PeerId>) -> LinkKey {
        let key = self.links.insert(Link::new(driver, id, peer));
        let links = &mut self.drivers[driver].links;
        links.resize(links.len().max(id + 1), None);
        links[id] = Some(key);
        key
    }

    #[cold]
    pub(super) fn handle_link_events(&mut self, driver: usize) {
        for event in std::mem::take(&mut self.events.links) {
            let (LinkEvent::Opened(id, _) | LinkEvent::Failed(id, _)) = event;
            let known = self.drivers[driver].links.get(id).copied().flatten();
            let key = known.unwrap_or_else(|| self.add_link(driver, id, None));
            let greeted = match event {
                _ if !matches!(self.links[key].stage, Stage::Dialling) => Ok(()),
                LinkEvent::Opened(_, parts) => self.greet(key, *parts),
                LinkEvent::Failed(_, error) => Err(error),
            };
            if let Err(error) = greeted {
                self.abandon(key, error.to_string());
            }
        }
    }

    fn greet(&mut self, key: LinkKey, parts: stratos_drivers::Link) -> io::Result<()> {
        let (link, profile) = (&mut self.links[key], &parts.profile);
        let rails = &mut self.drivers[link.driver].rails;
        let rail =
            rails.iter().find(|(theirs, _)| *theirs == profile.rail).map(|&(_, ours)| ours).unwrap_or_else(|| {
                rails.push((profile.rail, self.core.add_rail(profile.clone())));
                rails[rails.len() - 1].1
            });
        link.attach(parts, rail);
        if link.peer == Some(SELF) {
            self.open(key, SELF);
            return Ok(());
        }
        let wanted = link.peer.map(|peer| self.contacts[peer as usize].id);
        let handshake = Box::new(Handshake::new(self.identity, wanted, random_bytes()?));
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
            (Err(error), _) => Next::Fail(error.to_string()),
        };
        match next {
            Next::Wait => {}
            Next::Send(proof) => link.say(&proof).unwrap_or_else(|error| self.abandon(key, error.to_string())),
            Next::Verified { identity, welcome } => self.admit(key, &identity, welcome),
            Next::Welcomed => {
                let peer = link.peer.expect("this end dialled");
                self.open(key, peer);
            }
            Next::Reject => {
                // The link ends whether or not the dialler hears why.
                let _ = link.say(&WRONG_KEY);
                self.abandon(key, "it has another key".into());
            }
            Next::Fail(why) => self.abandon(key, why),
        }
        true
    }

    /// Decides on a member that has dialled in.
    fn admit(&mut self, key: LinkKey, identity: &Identity, welcome: [u8; 32]) {
        let peer = self.find_or_add(identity.id, (identity.job == self.identity.job).then_some(identity.rank));
        let contact = &mut self.contacts[peer as usize];
        if peer == SELF || contact.link.is_some() || contact.standby.is_some() || self.core.has_gone(peer) {
            self.abandon(key, "it has had a link already".into());
        } else if contact.dial.is_some() && self.identity.id < identity.id {
            contact.standby = Some(key);
            (self.links[key].peer, self.links[key].stage) = (Some(peer), Stage::Standby(welcome));
        } else {
            self.welcome(key, peer, &welcome);
        }
    }

    fn welcome(&mut self, key: LinkKey, peer: PeerId, welcome: &[u8]) {
        let said = self.links[key].say(welcome);
        self.open(key, peer);
        if let Err(error) = said {
            self.handle_broken(key, error);
        }
    }

    fn open(&mut self, key: LinkKey, peer: PeerId) {
        let contact = &mut self.contacts[peer as usize];
        let others = [contact.dial, contact.standby];
        *contact = Contact { started: true, link: Some(key), ..Contact::new(contact.id) };
        for other in others.into_iter().flatten().filter(|&other| other != key) {
            self.abandon(other, "another link opened first".into());
        }
        let link = &mut self.links[key];
        (link.peer, link.stage) = (Some(peer), Stage::Open);
        self.core.handle_link_open(peer, link.rail, link.regions.is_some());
        Lane::BOTH.into_iter().for_each(|lane| self.note_readable(key, lane));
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
