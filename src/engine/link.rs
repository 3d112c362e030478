//! A link as the engine holds it, and claims on its parts.

use std::io;

use stratos_drivers::{Lane, LinkId, Receiver, Regions, Sender};

use super::{Engine, Guard};
use crate::Error;
use crate::protocol::handshake::Handshake;
use crate::protocol::{Landing, Packet, PeerId, Time};

/// The engine's number for a link, of whatever driver.
pub(super) type LinkKey = usize;

/// Arrays are by lane. A part that is `None` in an open link has been claimed.
pub(super) struct Link {
    pub driver: usize,
    pub id: LinkId,
    /// Who is at the other end: the peer that was dialled, or the one that has shown the key.
    pub peer: Option<PeerId>,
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
    /// The first error on an open link, and when to stop waiting for the rest of it to end.
    pub broken: Option<(io::Error, Time)>,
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

    /// Whether all that has come has been read.
    pub fn has_run_dry(&self) -> bool {
        let is_dry = |lane: usize| self.inlets[lane].as_ref().is_some_and(|inlet| !inlet.receiver.has_unreported());
        self.readable == [false; 2] && (0..2).all(|lane| self.ended[lane] || is_dry(lane))
    }

    /// The peer of a link that is open.
    #[inline]
    pub fn open_peer(&self) -> Option<PeerId> {
        self.peer.filter(|_| matches!(self.stage, Stage::Open))
    }
}

impl Engine {
    /// The link on which the core sends to `peer`.
    #[inline]
    pub(super) fn link_to(&self, peer: PeerId) -> LinkKey {
        self.contacts[peer as usize].link.expect("the core sends only on open links")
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
