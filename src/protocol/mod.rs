//! The protocol core: the collect layer, matching, and the wire protocol.
//!
//! It does no I/O and is handed its clock. Calls named `post_*` and `handle_*` feed it; those named `poll_*` draw from
//! it what there is to send. The engine joins it to drivers.
//!
//! A message goes down through [`send`] (its flow's queue) and [`transmit`] (packets), and up through [`receive`]. If
//! it is large, [`outbound`] and [`inbound`] run its rendezvous, with its [`grants`], its [`slices`] and, for direct
//! copies, its [`regions`]. One of middling size may be [`long`] and eager instead. On an idle link [`small`] skips
//! the queues. Where a peer has several links, [`spread`] chooses among them by their [`forecast`]s.

mod ceiling;
mod collectives;
mod credit;
mod departure;
mod flows;
mod forecast;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzzing;
mod grants;
pub(crate) mod handshake;
mod inbound;
mod invariants;
mod link;
mod long;
mod marks;
mod matching;
mod observing;
mod outbound;
mod peer;
mod pending;
mod rail;
mod receive;
mod regions;
mod requests;
mod retune;
mod roster;
mod send;
mod slices;
mod small;
mod spread;
mod stalled;
mod stream;
mod subscriptions;
mod transmit;
mod window;
mod wire;

use std::collections::VecDeque;
use std::sync::Arc;

use slab::Slab;
use slotmap::SlotMap;
use stratos_drivers::{Lane, Profile};
use stratos_strategies::Strategy;

pub(crate) use self::collectives::CollectiveId;
pub(crate) use self::credit::Limits;
use self::credit::Pool;
use self::flows::Flows;
pub(crate) use self::flows::{FlowId, check_qos, find_policy};
use self::inbound::Inbound;
pub(crate) use self::inbound::Landing;
pub(crate) use self::link::{MAX_LINKS, Via};
use self::matching::{Posted, Unexpected};
use self::outbound::Outbound;
use self::peer::PeerState;
pub(crate) use self::rail::Way;
use self::rail::{Rail, RailName};
pub(crate) use self::receive::{Arrival, Pattern, Sink};
use self::regions::CopyInFlight;
pub(crate) use self::regions::RegionOp;
use self::requests::Requests;
pub(crate) use self::requests::{Notify, Outcome, QueueId, RequestId};
use self::roster::Roster;
pub(crate) use self::send::SendOptions;
pub(crate) use self::slices::{LONG_SEGMENT, PACKED_SLICE};
pub(crate) use self::small::Expected;
use self::subscriptions::Subscription;
pub(crate) use self::subscriptions::SubscriptionId;
pub(crate) use self::transmit::{MainStep, Packet, SLICE_SIZED};
pub(crate) use self::wire::{Channel, Eager, Violation};
use crate::observe::Observer;
use crate::setup::Overrides;
use crate::{Error, Peer, Result};

/// A peer's index in the core. The session itself is [`SELF`].
pub(crate) type PeerId = u32;

pub(crate) const SELF: PeerId = 0;

/// Nanoseconds on the core's clock.
pub(crate) type Time = u64;

/// Gives the time, real or virtual. The small path never calls it.
pub(crate) type Clock = Box<dyn Fn() -> Time + Send>;

slotmap::new_key_type! {
    /// A rendezvous at its sender. Its bits name the message on the wire.
    pub(crate) struct OutboundId;
    /// A rendezvous at its receiver.
    pub(crate) struct InboundId;
}

pub(crate) struct Core {
    strategy: Arc<Strategy>,
    clock: Clock,
    /// Marks the [`Peer`]s that this session gives out.
    stamp: u32,
    pub requests: Requests,
    flows: Flows,
    peers: Vec<PeerState>,
    roster: Roster,
    subscriptions: Slab<Subscription>,
    open_links: usize,
    linked_peers: usize,
    rails: Vec<Rail>,
    /// The first `usable_rails` are those of the session's drivers.
    rail_names: Vec<String>,
    usable_rails: usize,
    next_rail: usize,
    posted: Posted<(RequestId, Sink)>,
    unexpected: Unexpected<Arrival>,
    /// Counts what a blocked probe or dial watches for: unexpected messages, and links that open or end.
    arrivals: u64,
    outbound: SlotMap<OutboundId, Outbound>,
    inbound: SlotMap<InboundId, Inbound>,
    /// By lane: the credit, and the peers that could not get all they need of it.
    pools: [Pool; 2],
    starved: [VecDeque<PeerId>; 2],
    /// The longest message for which a receive allocates.
    allocation_limit: usize,
    /// The lanes with work that no rail schedules: all of an express lane's, and a main lane's control.
    attention: VecDeque<(Via, Lane)>,
    busy_lanes: usize,
    needed: Vec<PeerId>,
    region_ops: VecDeque<(Via, RegionOp)>,
    copies: Slab<CopyInFlight>,
    /// Numbers messages in their order of arrival.
    next_order: u64,
    closing: bool,
    pub observer: Option<Box<Observer>>,
    pub overrides: Overrides,
}

impl Core {
    pub fn new(strategy: Strategy, limits: Limits, clock: Clock, stamp: u32) -> Core {
        Core {
            strategy: Arc::new(strategy),
            clock,
            stamp,
            requests: Requests::default(),
            flows: Flows::default(),
            peers: Vec::new(),
            roster: Roster::default(),
            subscriptions: Slab::new(),
            open_links: 0,
            linked_peers: 0,
            rails: Vec::new(),
            rail_names: Vec::new(),
            usable_rails: 0,
            next_rail: 0,
            posted: Posted::new(),
            unexpected: Unexpected::new(),
            arrivals: 0,
            outbound: SlotMap::with_key(),
            inbound: SlotMap::with_key(),
            pools: Lane::BOTH.map(|lane| Pool::new(lane, limits)),
            starved: Default::default(),
            allocation_limit: limits.allocation,
            attention: VecDeque::new(),
            busy_lanes: 0,
            needed: Vec::new(),
            region_ops: VecDeque::new(),
            copies: Slab::new(),
            next_order: 0,
            closing: false,
            observer: None,
            overrides: Overrides::default(),
        }
    }

    pub fn now(&self) -> Time {
        (self.clock)()
    }

    /// Changes whenever a request completes or a message becomes visible to probes.
    #[inline]
    pub fn news(&self) -> u64 {
        self.requests.completions() + self.arrivals
    }

    fn take_order(&mut self) -> u64 {
        self.next_order += 1;
        self.next_order
    }

    /// Fails if nothing more can be sent to `peer`, or come from it.
    #[inline(always)]
    pub fn check_open(&self, peer: Option<PeerId>) -> Result<()> {
        if self.closing || peer.is_some_and(|peer| self.has_gone(peer)) { Err(self.why_closed(peer)) } else { Ok(()) }
    }

    #[cold]
    fn why_closed(&self, peer: Option<PeerId>) -> Error {
        match peer.and_then(|peer| self.peers[peer as usize].gone.as_ref()) {
            Some(error) if !self.closing => error.clone(),
            _ => Error::Closed,
        }
    }

    /// As `check_open`, for a handle that may have outlived its place.
    pub fn check_peer(&self, peer: Peer) -> Result<()> {
        self.check_open(Some(self.peer_id(peer)?))
    }

    #[inline]
    pub fn has_gone(&self, peer: PeerId) -> bool {
        self.peers[peer as usize].gone.is_some()
    }

    /// Whether a QoS is open at this end, or at `peer`.
    #[inline]
    fn has_qos_with(&self, peer: PeerId) -> bool {
        self.flows.ceiling().is_open() || self.peers[peer as usize].ceiling.is_open()
    }

    /// Makes a name one that flows can be pinned to. Call it before any rail is added.
    pub fn name_rail(&mut self, name: String) {
        self.find_or_add_name(name);
        self.usable_rails = self.rail_names.len();
    }

    pub fn usable_rails(&self) -> &[String] {
        &self.rail_names[..self.usable_rails]
    }

    fn find_or_add_name(&mut self, name: String) -> RailName {
        let known = self.rail_names.iter().position(|other| *other == name);
        known.unwrap_or_else(|| {
            self.rail_names.push(name);
            self.rail_names.len() - 1
        }) as RailName
    }

    /// Adds a rail, and gives its number. The rails that two drivers have on one card have one name.
    pub fn add_rail(&mut self, profile: Profile, name: String) -> usize {
        let name = self.find_or_add_name(name);
        self.rails.push(Rail::new(profile, name, &self.strategy));
        self.rails.len() - 1
    }

    /// The bytes and the envelopes of unexpected messages that the session holds.
    pub fn unexpected(&self) -> (usize, usize) {
        let held = self.peers.iter().flat_map(|peer| &peer.accounts).map(|account| account.held());
        held.fold((0, 0), |sum, held| (sum.0 + held.0, sum.1 + held.1))
    }
}
