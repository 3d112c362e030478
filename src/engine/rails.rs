//! Further links to a peer, one on each other rail that reaches it.
//!
//! The end that dialled the first link dials these as soon as that has opened, and numbers them. One that does not open
//! is done without. One that has opened may hold messages, so it lives and dies with the first.

use stratos_drivers::Lane;

use super::Engine;
use super::connect::REDIALS;
use super::link::{LinkKey, Stage};
use crate::protocol::handshake::ALREADY_KNOWN;
use crate::protocol::{MAX_LINKS, PeerId, Via};

impl Engine {
    /// Sets the most links that this session has to one peer.
    pub fn set_max_links(&mut self, links: usize) {
        self.max_links = links.clamp(1, MAX_LINKS);
    }

    /// The core's number for the rail of a link that a driver has just opened.
    pub(super) fn rail_for(&mut self, driver: usize, profile: &stratos_drivers::Profile) -> usize {
        let slot = &mut self.drivers[driver];
        slot.rails.iter().find(|(theirs, _)| *theirs == profile.rail).map(|&(_, ours)| ours).unwrap_or_else(|| {
            let name = slot.driver.rails().into_iter().nth(profile.rail.into());
            let rail = self.core.add_rail(profile.clone(), name.unwrap_or_else(|| slot.driver.name().into()));
            slot.rails.push((profile.rail, rail));
            rail
        })
    }

    /// Dials the other rails to a peer whose first link has opened along `taken`.
    pub(super) fn dial_other_rails(&mut self, peer: PeerId, driver: usize, address: &str, taken: &str) {
        let routes = self.drivers[driver].driver.other_routes(address, taken);
        for (route, link) in routes.into_iter().zip(1..self.max_links as u8) {
            self.dial_further(Via { peer, link }, driver, route);
        }
    }

    fn dial_further(&mut self, via: Via, driver: usize, route: String) {
        if let Ok(id) = self.drivers[driver].driver.dial(&route) {
            let key = self.add_link(driver, id, Some(via.peer));
            (self.links[key].number, self.links[key].route) = (via.link, Some(route));
            self.contacts[via.peer as usize].links[usize::from(via.link)] = Some(key);
        }
    }

    /// Whether a further link could join its peer's others, with its rail and that number.
    pub(super) fn can_join(&self, key: LinkKey, via: Via) -> bool {
        let (links, link) = (&self.contacts[via.peer as usize].links, &self.links[key]);
        let is_free = links.get(usize::from(via.link)).is_some_and(|slot| slot.is_none_or(|holder| holder == key));
        let first = links[0].map(|first| &self.links[first]);
        is_free
            && first.is_some_and(|first| first.open_peer().is_some() && first.driver == link.driver)
            && self.core.has_room_for(via, link.rail)
    }

    /// Decides on a further link that a member has dialled.
    pub(super) fn admit_further(&mut self, key: LinkKey, peer: Option<PeerId>, number: u32, welcome: &[u8]) {
        let via = peer.zip(u8::try_from(number).ok()).map(|(peer, link)| Via { peer, link });
        let has_room = |via: &Via| self.links_of(via.peer).count() < self.max_links && self.can_join(key, *via);
        match via.filter(has_room) {
            Some(via) => {
                self.links[key].number = via.link;
                self.welcome(key, via.peer, welcome);
            }
            None => self.turn_away(key, &ALREADY_KNOWN),
        }
    }

    pub(super) fn open_further(&mut self, key: LinkKey, via: Via) {
        // Another link has opened on its rail meanwhile. The peer counts on this one, and will find that it broke.
        if !self.can_join(key, via) {
            return self.abandon(key, String::new());
        }
        self.contacts[via.peer as usize].links[usize::from(via.link)] = Some(key);
        let link = &mut self.links[key];
        (link.peer, link.stage, link.route) = (Some(via.peer), Stage::Open, None);
        self.core.handle_link_open(via, link.rail, link.regions.is_some());
        Lane::BOTH.into_iter().for_each(|lane| self.note_readable(key, lane));
    }

    /// A further link that this end dialled has been torn down unopened.
    pub(super) fn handle_further_abandoned(&mut self, via: Via, driver: usize, route: Option<String>, hung_up: bool) {
        let contact = &mut self.contacts[via.peer as usize];
        contact.links[usize::from(via.link)] = None;
        contact.redials += 1;
        if let (Some(route), true) = (route, hung_up && contact.redials <= REDIALS && !self.closing) {
            self.dial_further(via, driver, route);
        }
    }
}
