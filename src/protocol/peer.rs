//! What the core keeps for each peer.

use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use stratos_drivers::Lane;
use stratos_strategies::{SMALL_MESSAGE, Standing, Strategy};

use super::ceiling::Ceiling;
use super::credit::{Account, Allowance};
use super::forecast::{Sizes, Stopwatch};
use super::link::Links;
use super::small::Shortcut;
use super::stalled::Stalled;
use super::stream::Stream;
use super::{Arrival, InboundId, OutboundId};
use crate::{Error, Peer};

/// Arrays are by lane.
pub(super) struct PeerState {
    pub handle: Peer,
    pub gone: Option<Error>,
    pub links: Links,
    /// The link for the envelopes of flows that are not pinned.
    pub quickest: u8,
    /// While it has several links: the bytes of payloads that any of them may take, and the payloads that some decline.
    pub unassigned: usize,
    pub declined: Vec<OutboundId>,
    pub shortcut: Shortcut,
    pub eager_limit: usize,
    pub long_eager: Range<usize>,
    /// Nothing more can be sent; the links are only being read to their ends.
    pub mute: bool,
    pub ceiling: Ceiling,
    pub announce_due: bool,
    /// By [`Way`](super::Way): whether a third session outranks this one at the peer, and the peer here.
    pub outranked: [bool; 2],
    /// The greatest `highest` of its rails.
    pub highest: Option<Standing>,
    pub streams: Vec<Stream>,
    by_label: FxHashMap<u32, u32>,
    last_stream: u32,
    pub allowances: [Allowance; 2],
    /// The streams whose heads lack credit.
    pub lacking: [Vec<u32>; 2],
    pub accounts: [Account; 2],
    /// Whether the peer is in the core's list of the starved.
    pub starved: [bool; 2],
    /// Envelopes that have overtaken an earlier one of their flow, by label and sequence number.
    pub early: FxHashMap<(u32, u32), Arrival>,
    /// By the sender's name for them.
    pub inbound: FxHashMap<u64, InboundId>,
    /// Receives that get no grant until the peer uses those that it has.
    pub stalled: Stalled,
    /// Sends that are queued or in rendezvous.
    pub sends: usize,
    /// Whether the peer is in the core's list of the needed.
    pub needed: bool,
    pub said_goodbye: bool,
    /// The number of links on which the peer says goodbye, once it has begun to.
    pub goodbyes: Option<usize>,
    /// How long whole messages to the peer have taken, and the timing of those from it.
    pub sizes: Sizes,
    pub stopwatch: Stopwatch,
}

impl PeerState {
    pub fn new(handle: Peer, strategy: &Arc<Strategy>) -> PeerState {
        PeerState {
            handle,
            gone: None,
            links: Links::new(strategy),
            quickest: 0,
            unassigned: 0,
            declined: Vec::new(),
            shortcut: Shortcut::None,
            eager_limit: SMALL_MESSAGE,
            long_eager: 0..0,
            mute: false,
            ceiling: Ceiling::default(),
            announce_due: false,
            outranked: [false; 2],
            highest: None,
            streams: Vec::new(),
            by_label: FxHashMap::default(),
            last_stream: 0,
            allowances: Lane::BOTH.map(Allowance::new),
            lacking: Default::default(),
            accounts: Lane::BOTH.map(Account::new),
            starved: [false; 2],
            early: FxHashMap::default(),
            inbound: FxHashMap::default(),
            stalled: Stalled::default(),
            sends: 0,
            needed: false,
            said_goodbye: false,
            goodbyes: None,
            sizes: Sizes::default(),
            stopwatch: Stopwatch::default(),
        }
    }

    #[inline]
    pub fn is_linked(&self) -> bool {
        self.links.first.rail.is_some()
    }

    /// The index of a flow's stream, which is made at its first use.
    #[inline]
    pub fn stream_of(&mut self, label: u32) -> u32 {
        if self.streams.get(self.last_stream as usize).is_none_or(|last| last.label != label) {
            self.last_stream = self.look_up_stream(label);
        }
        self.last_stream
    }

    #[inline(never)]
    fn look_up_stream(&mut self, label: u32) -> u32 {
        *self.by_label.entry(label).or_insert_with(|| {
            self.streams.push(Stream::new(label));
            self.streams.len() as u32 - 1
        })
    }

    pub fn find_stream(&self, label: u32) -> Option<u32> {
        self.by_label.get(&label).copied()
    }

    /// Whether the session holds messages of the peer's that no receive has taken.
    pub fn holds_messages(&self) -> bool {
        self.accounts.iter().any(|account| account.held().1 > 0)
    }

    /// Whether traffic with this peer can be outranked, given this end's ceiling.
    ///
    /// The other peers on its rails count too, but only once either this end or the peer has asked for a QoS.
    #[inline(always)]
    pub fn is_tight(&self, ours: Ceiling, label: u32, standing: Standing) -> bool {
        (ours.is_open() || self.ceiling.is_open())
            && (ours.contests(label, standing)
                || self.ceiling.contests(label, standing)
                || Some(standing) < self.highest)
    }
}
