//! A link as the engine holds it, and claims on its parts.

use std::io;

use stratos_drivers::{Lane, LinkId, Receiver, Regions, Sender};

use super::{Engine, Guard};
use crate::Error;
use crate::protocol::handshake::Handshake;
use crate::protocol::{Landing, Packet, PeerId, Time, Via};

/// The engine's number for a link, of whatever driver.
pub(super) type LinkKey = usize;

/// Arrays are by lane. A part that is `None` in an open link has been claimed.
pub(super) struct Link {
    pub driver: usize,
    pub id: LinkId,
    /// Who is at the other end: the peer that was dialled, or the one that has shown the key.
    pub peer: Option<PeerId>,
    /// Its number among the peer's links.
    pub number: u8,
    /// The route of a further link that this end is dialling.
    pub route: Option<String>,
    pub stage: Stage,
    pub outlets: [Option<Box<Outlet>>; 2],
    pub inlets: [Option<Box<Inlet>>; 2],
    pub regions: Option<Box<dyn Regions>>,
    /// The core's number for its rail.
    pub rail: usize,
    pub inline: bool,
    pub claims: u32,
    /// Whether the link is in the engine's queues of that name.
    pub readable: [bool; 2],
    pub writable: [bool; 2],
    /// The lane has been read to its end.
    pub ended: [bool; 2],
    /// In a peer's first link: the first error on any of its links, and when to stop waiting for the rest to end.
    pub broken: Option<(io::Error, Time)>,
    /// In a peer's first link: the packets that its further links still held when they were torn down.
    pub unsent: Vec<Packet>,
    /// How long the main lane counts as busy after a write, and until when it does.
    pub gather: Time,
    pub busy_until: Time,
}

pub(super) enum Stage {
    Dialling,
    Handshake(Box<Handshake>),
    /// The peer dialled while this end was dialling it. This welcome is sent if this end's own dial fails.
    Standby([u8; 32]),
    Open,
    /// It was open, and its peer's requests are to fail thus.
    Dead(Error),
    /// It never opened, for this reason. If the other end just hung up, it may have been too busy.
    Abandoned {
        why: String,
        hung_up: bool,
    },
}

/// The sending end of a lane, with the packet that it has not finished, if any.
pub(super) struct Outlet {
    pub sender: Box<dyn Sender>,
    pub packet: Packet,
    pub reserved: bool,
    /// A slice of short segments, packed.
    pub scratch: Vec<u8>,
}

/// The receiving end of a lane, with the payload that it is reading, if any.
pub(super) struct Inlet {
    pub receiver: Box<dyn Receiver>,
    /// The landing, and how much of it is filled.
    pub landing: Option<(Landing, usize)>,
    pub scratch: Vec<u8>,
}

impl Link {
    pub fn new(driver: usize, id: LinkId, peer: Option<PeerId>) -> Link {
        Link {
            driver,
            id,
            peer,
            number: 0,
            route: None,
            stage: Stage::Dialling,
            outlets: [None, None],
            inlets: [None, None],
            regions: None,
            rail: 0,
            inline: false,
            claims: 0,
            readable: [false; 2],
            writable: [false; 2],
            ended: [false; 2],
            broken: None,
            unsent: Vec::new(),
            gather: 0,
            busy_until: 0,
        }
    }

    pub fn attach(&mut self, parts: stratos_drivers::Link, rail: usize) {
        let outlet = |sender| Outlet { sender, packet: Packet::default(), reserved: false, scratch: Vec::new() };
        self.outlets = parts.senders.map(|sender| Some(Box::new(outlet(sender))));
        self.inlets =
            parts.receivers.map(|receiver| Some(Box::new(Inlet { receiver, landing: None, scratch: Vec::new() })));
        (self.regions, self.rail) = (parts.regions, rail);
        (self.inline, self.gather) = (parts.profile.inline, parts.profile.gather);
    }

    /// Whether all that has been written would still arrive if the link ended now.
    pub fn is_settled(&self) -> bool {
        self.outlets.iter().all(|outlet| outlet.as_ref().is_some_and(|outlet| outlet.sender.is_settled()))
    }

    /// For a link whose peer is broken: whether nothing more will be read from it, or is worth waiting for.
    pub fn has_no_more(&self, is_overdue: bool) -> bool {
        match self.stage {
            Stage::Open => self.claims == 0 && (self.ended == [true; 2] || (is_overdue && self.has_run_dry())),
            // Its welcome may be on the way, with messages behind it.
            _ => !self.awaits_welcome() || (is_overdue && self.has_run_dry()),
        }
    }

    /// Whether all that has come has been read.
    fn has_run_dry(&self) -> bool {
        let is_dry = |lane: usize| self.inlets[lane].as_ref().is_some_and(|inlet| !inlet.receiver.has_unreported());
        self.readable == [false; 2] && (0..2).all(|lane| self.ended[lane] || is_dry(lane))
    }

    /// The peer of a link that is open.
    #[inline]
    pub fn open_peer(&self) -> Option<PeerId> {
        self.peer.filter(|_| matches!(self.stage, Stage::Open))
    }

    /// The core's name for a link that is open.
    #[inline]
    pub fn via(&self) -> Option<Via> {
        Some(Via { peer: self.open_peer()?, link: self.number })
    }

    /// Whether this end has sent the proof of the key, so that the other may have opened the link.
    pub fn awaits_welcome(&self) -> bool {
        matches!(&self.stage, Stage::Handshake(handshake) if handshake.is_answered())
    }
}

impl Engine {
    /// The link that the core calls so. It has none before it is dialled, or once it has been torn down.
    #[inline]
    pub(super) fn link_to(&self, via: Via) -> Option<LinkKey> {
        self.contacts[via.peer as usize].links[usize::from(via.link)]
    }

    /// A peer's links once the first has opened, with those that are still being dialled.
    pub(super) fn links_of(&self, peer: PeerId) -> impl DoubleEndedIterator<Item = LinkKey> + Clone + use<> {
        self.contacts[peer as usize].links.into_iter().flatten()
    }

    /// Whether any link to a peer has broken.
    pub(super) fn is_broken(&self, peer: PeerId) -> bool {
        self.link_to(Via::first(peer)).is_some_and(|first| self.links[first].broken.is_some())
    }

    #[inline]
    pub(super) fn note_readable(&mut self, key: LinkKey, lane: Lane) {
        if !std::mem::replace(&mut self.links[key].readable[lane as usize], true) {
            self.readable[lane as usize].push_back(key);
        }
    }

    pub(super) fn note_writable(&mut self, key: LinkKey, lane: Lane) {
        if !std::mem::replace(&mut self.links[key].writable[lane as usize], true) {
            self.writable[lane as usize].push_back(key);
        }
    }
}

/// Does `work` on a claimed part of a link: without the lock, unless it is `quick`.
#[inline]
pub(super) fn on_claim<R>(engine: &mut Guard<'_>, key: LinkKey, quick: bool, work: impl FnOnce() -> R) -> R {
    if quick {
        return work();
    }
    engine.links[key].claims += 1;
    let result = engine.unlocked(work);
    engine.links[key].claims -= 1;
    result
}
