//! Dialling a peer: its routes are tried one after another, best driver first.

use std::collections::VecDeque;

use stratos_drivers::local::Local;
use stratos_drivers::{LinkId, describe_error};

use super::link::{Link, LinkKey, Stage};
use super::{DriverSlot, Engine, lobby};
use crate::observe::log;
use crate::protocol::handshake::SessionId;
use crate::protocol::{MAX_LINKS, PeerId, SELF, Time};
use crate::{Address, Error, Peer};

/// How often a peer that hangs up without a word is dialled again. That is how a crowded or tired lobby turns one out.
pub(super) const REDIALS: u32 = 64;

/// How a peer is reached.
pub(super) struct Contact {
    pub id: SessionId,
    /// Until a link opens.
    pub address: Option<Box<Address>>,
    /// The routes that have not failed, each with its driver. The first is being tried.
    pub routes: VecDeque<(usize, String)>,
    /// What went wrong on the others.
    attempts: Vec<String>,
    pub redials: u32,
    dialled_at: Time,
    /// Whether the peer has been dialled, or has dialled in.
    pub started: bool,
    pub dial: Option<LinkKey>,
    pub standby: Option<LinkKey>,
    /// By number. The first is there once it has opened, and the others from when they are dialled.
    pub links: [Option<LinkKey>; MAX_LINKS],
}

impl Contact {
    pub fn new(id: SessionId) -> Contact {
        Contact {
            id,
            address: None,
            routes: VecDeque::new(),
            attempts: Vec::new(),
            redials: 0,
            dialled_at: 0,
            started: false,
            dial: None,
            standby: None,
            links: [None; MAX_LINKS],
        }
    }

    pub fn linked(id: SessionId, link: LinkKey) -> Contact {
        Contact {
            started: true,
            links: std::array::from_fn(|number| (number == 0).then_some(link)),
            ..Contact::new(id)
        }
    }
}

impl Engine {
    pub(super) fn find_or_add(&mut self, id: SessionId, rank: Option<u32>) -> PeerId {
        if let Some(&peer) = self.by_id.get(&id) {
            return peer;
        }
        let peer = self.core.add_peer(rank).index;
        if (peer as usize) < self.contacts.len() {
            self.forget_id(peer);
            self.contacts[peer as usize] = Contact::new(id);
        } else {
            self.contacts.push(Contact::new(id));
        }
        self.ranks.extend(rank);
        self.by_id.insert(id, peer);
        peer
    }

    /// From now on, the session that was this peer counts as a new one.
    pub(super) fn forget_id(&mut self, peer: PeerId) {
        let id = self.contacts[peer as usize].id;
        if peer != SELF && self.by_id.get(&id) == Some(&peer) {
            self.by_id.remove(&id);
        }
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
            (contact.routes, contact.address) = (routes.collect(), Some(Box::new(address.clone())));
        }
        self.core.peer_handle(peer)
    }

    /// The other sessions to which a link is open.
    pub fn linked_peers(&self) -> Vec<Peer> {
        let others = (SELF + 1..self.contacts.len() as PeerId).filter(|&peer| self.is_linked(peer));
        others.map(|peer| self.core.peer_handle(peer)).collect()
    }

    pub fn is_linked(&self, peer: PeerId) -> bool {
        self.contacts[peer as usize].links[0].is_some()
    }

    /// The name of the driver that carries the links to `peer`, if one is open.
    pub fn driver_to(&self, peer: PeerId) -> Option<&'static str> {
        self.contacts[peer as usize].links[0].map(|key| self.drivers[self.links[key].driver].driver.name())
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
            if contact.links[0].is_none() && contact.dial.is_none() && !self.core.has_gone(peer) {
                self.dial_next(peer);
                continue;
            }
            for link in self.links_of(peer).map(|key| &self.links[key]).filter(|link| link.open_peer().is_some()) {
                self.drivers[link.driver].driver.rouse(link.id);
            }
        }
    }

    fn dial_next(&mut self, peer: PeerId) {
        while let Some(&(driver, ref route)) = self.contacts[peer as usize].routes.front() {
            match self.drivers[driver].driver.dial(route) {
                Ok(id) => {
                    self.contacts[peer as usize].dial = Some(self.add_link(driver, id, Some(peer)));
                    self.contacts[peer as usize].dialled_at = self.core.now();
                    return;
                }
                Err(error) => self.give_up_route(peer, &describe_error(&error)),
            }
        }
        let contact = &mut self.contacts[peer as usize];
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
        self.forget_id(peer);
        let error = Error::PeerFailed { peer: self.core.peer_handle(peer), cause: cause.into() };
        self.core.handle_peer_gone(peer, error, std::iter::empty());
    }

    fn give_up_route(&mut self, peer: PeerId, why: &str) {
        let contact = &mut self.contacts[peer as usize];
        let (driver, route) = contact.routes.pop_front().expect("a route is being tried");
        let attempt = format!("{} {route}: {why}", self.drivers[driver].driver.name());
        log::event!(info, rank = self.core.rank(), "cannot reach {} by {attempt}", self.core.peer_handle(peer));
        contact.attempts.push(attempt);
        contact.redials = 0;
    }

    /// A link that never opened has been torn down.
    pub(super) fn handle_abandoned(&mut self, key: LinkKey, peer: PeerId, why: &str, hung_up: bool) {
        let contact = &mut self.contacts[peer as usize];
        contact.standby.take_if(|standby| *standby == key);
        if contact.dial.take_if(|dial| *dial == key).is_some() {
            // If it was this end that took too long, that says nothing against the route.
            contact.redials += u32::from(self.core.now() < contact.dialled_at + lobby::PATIENCE);
            if !hung_up || contact.redials > REDIALS {
                self.give_up_route(peer, why);
            }
            self.dial_next(peer);
        }
    }

    pub(super) fn add_link(&mut self, driver: usize, id: LinkId, peer: Option<PeerId>) -> LinkKey {
        let key = self.links.insert(Link::new(driver, id, peer));
        let links = &mut self.drivers[driver].links;
        links.resize(links.len().max(id + 1), None);
        links[id] = Some(key);
        key
    }
}
