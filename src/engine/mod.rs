//! The engine: joins the protocol core to the drivers, under one lock.
//!
//! The lock covers matching and scheduling. To copy a slice or make a system call, a thread *claims* one end of a lane
//! by taking it out of its link, and works on it with the lock released. A link is torn down, and its requests give
//! their buffers back, only when no claim is open.

mod admission;
mod connect;
mod ending;
mod hunch;
mod link;
mod lobby;
mod post;
mod progress;
mod rails;
mod read;
mod regions;
mod small;
mod source;
mod write;

use std::collections::VecDeque;

use rustc_hash::{FxHashMap, FxHashSet};
use slab::Slab;
use stratos_drivers::{Driver, Events};

use self::connect::Contact;
use self::link::{Link, LinkKey};
use self::lobby::Lobby;
pub(crate) use self::post::{irecv, receive, receive_claimed, send};
pub(crate) use self::progress::{flush_control, flush_gathered, progress, step, step_of_wait};
pub(crate) use self::small::{receive_now, send_now, try_receive};
use crate::Key;
use crate::protocol::handshake::{Identity, SessionId};
use crate::protocol::{Core, MAX_LINKS, Packet, PeerId, RegionOp, SELF, Time, Via};

/// How soon a driver that is stuck is polled again. Trades wake-ups against the wait of a dialler.
const STUCK_RETRY: Time = 100_000_000;

pub(crate) type Guard<'a> = stratos_pioman::Guard<'a, Engine>;

pub(crate) struct Engine {
    pub core: Core,
    identity: Identity,
    key: Key,
    drivers: Vec<DriverSlot>,
    events: Events,
    links: Slab<Link>,
    /// By peer.
    contacts: Vec<Contact>,
    by_id: FxHashMap<SessionId, PeerId>,
    /// The job's size, and those of its ranks that have a peer.
    size: u32,
    ranks: FxHashSet<u32>,
    lobby: Lobby,
    /// The most links to one peer.
    max_links: usize,
    /// By lane: the links to read from, and those whose unfinished packets are worth another try.
    readable: [VecDeque<LinkKey>; 2],
    writable: [VecDeque<LinkKey>; 2],
    /// Region operations that have to be asked for again.
    retries: VecDeque<(Via, RegionOp)>,
    /// Links that wait to be torn down, and first links whose peers' links are half broken. An open further link is
    /// never listed: it ends with its first.
    ending: Vec<LinkKey>,
    links_ended: u64,
    closing: bool,
    /// The packet that the core fills next.
    packet: Packet,
    pace: progress::Pace,
    hunch: hunch::Hunch,
    gathering: Option<post::Gathering>,
    /// Sends that had to be queued.
    sends_queued: u32,
}

struct DriverSlot {
    driver: Box<dyn Driver>,
    /// By the driver's number for them.
    links: Vec<Option<LinkKey>>,
    /// The driver's number for each of its rails, and the core's.
    rails: Vec<(u8, usize)>,
}

impl Engine {
    /// `drivers` are in order of preference.
    pub fn new(mut core: Core, drivers: Vec<Box<dyn Driver>>, identity: Identity, key: Key, size: u32) -> Engine {
        core.add_peer(Some(identity.rank));
        drivers.iter().flat_map(|driver| driver.rails()).for_each(|name| core.name_rail(name));
        let mut engine = Engine {
            core,
            identity,
            key,
            drivers: drivers.into_iter().map(DriverSlot::new).collect(),
            events: Events::default(),
            links: Slab::new(),
            contacts: vec![Contact::new(identity.id)],
            by_id: [(identity.id, SELF)].into_iter().collect(),
            size,
            ranks: [identity.rank].into_iter().collect(),
            lobby: Lobby::default(),
            max_links: MAX_LINKS,
            readable: Default::default(),
            writable: Default::default(),
            retries: VecDeque::new(),
            ending: Vec::new(),
            links_ended: 0,
            closing: false,
            packet: Packet::default(),
            pace: progress::Pace::default(),
            hunch: hunch::Hunch::default(),
            gathering: None,
            sends_queued: 0,
        };
        engine.offer_room();
        engine
    }

    /// When there will be work even if nothing arrives.
    pub fn next_timer(&self) -> Option<Time> {
        let retry = self.events.stuck.then(|| self.core.now() + STUCK_RETRY);
        self.core
            .next_timer()
            .into_iter()
            .chain(retry)
            .chain(self.next_ending_timer())
            .chain(self.lobby.deadline())
            .min()
    }

    /// Whether a wait for a request that is done would have nothing to do.
    #[inline]
    pub fn is_at_rest(&self) -> bool {
        self.gathering.is_none() && self.core.requests.callbacks_due() == 0
    }

    /// Whether a step would find work without a word from any driver.
    pub fn has_work(&self) -> bool {
        let mut queues = self.readable.iter().chain(&self.writable);
        queues.any(|queue| !queue.is_empty())
            || !self.retries.is_empty()
            || self.core.has_needed()
            || self.core.has_control()
            || self.core.has_untried_jobs()
    }
}

impl DriverSlot {
    fn new(driver: Box<dyn Driver>) -> DriverSlot {
        DriverSlot { driver, links: Vec::new(), rails: Vec::new() }
    }
}
