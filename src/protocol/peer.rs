//! What the core keeps for each peer, and how a peer's work comes to the notice of its rail.

use std::collections::VecDeque;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use stratos_drivers::{Lane, Profile};
use stratos_strategies::{Job, SMALL_MESSAGE, Scheduler, Standing, Strategy};

use super::ceiling::Ceiling;
use super::credit::{Account, Allowance};
use super::stalled::Stalled;
use super::stream::Stream;
use super::wire::Record;
use super::{Arrival, Core, InboundId, OutboundId, PeerId, RequestId};
use crate::{Error, Peer};

/// What a job in a peer's queues stands for.
#[derive(Clone, Copy)]
pub(super) enum Work {
    /// The next envelope of a stream.
    Envelopes(u32),
    /// The granted bytes of a rendezvous.
    Payload(OutboundId),
}

/// Something to send that no policy ranks.
pub(super) enum Control {
    Record(Record),
    /// This end's ceiling, as it is when it leaves.
    Announce,
    /// Not sent: the request completes once all before it have been. Its caller may not call again for a long time.
    Complete(RequestId),
}

/// Where a piece of work stands in its peer's queues: in at most one, by lane.
#[derive(Default)]
pub(super) struct Placement([Option<Job>; 2]);

impl Placement {
    #[inline]
    pub fn update(&mut self, queues: &mut [Scheduler<Work>; 2], work: Work, new: Option<(Lane, Job)>) {
        for lane in Lane::BOTH {
            let job = new.filter(|(on, _)| *on == lane).map(|(_, job)| job);
            queues[lane as usize].update(work, &mut self.0[lane as usize], job);
        }
    }
}

/// Arrays are by lane.
pub(super) struct PeerState {
    pub handle: Peer,
    pub gone: Option<Error>,
    pub link: LinkState,
    pub ceiling: Ceiling,
    /// A copy of its rail's `highest`.
    pub highest: Option<Standing>,
    pub streams: Vec<Stream>,
    by_label: FxHashMap<u32, u32>,
    last_stream: u32,
    pub queues: [Scheduler<Work>; 2],
    pub control: [VecDeque<Control>; 2],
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
    /// Sends that are queued or in rendezvous.
    pub sends: usize,
    /// Whether the peer is in the core's list of the needed.
    pub needed: bool,
}

/// Arrays are by lane.
#[derive(Default)]
pub(super) struct LinkState {
    /// `None` until the link opens, and again once the peer has gone.
    pub rail: Option<usize>,
    pub has_regions: bool,
    /// A send may go straight into the lane.
    pub inline: bool,
    pub eager_limit: usize,
    /// Nothing more can be sent; the link is only being read to its end.
    pub mute: bool,
    /// The engine holds a packet for the lane.
    pub busy: [bool; 2],
    /// How many packets the main lane has finished.
    pub main_packets: u64,
    /// The lane is in the core's attention list.
    pub listed: [bool; 2],
    pub announce_due: bool,
    /// The job that stands for the link in its rail's scheduler.
    pub placed: Option<Job>,
    /// The rail has passed the link over until its lane is free or its peer answers.
    pub parked: bool,
    /// Tight bytes sent since the last mark. They are not in the window yet.
    pub unmarked: usize,
    /// Receives that get no grant until the peer uses those that it has.
    pub stalled: Stalled,
    pub said_goodbye: bool,
    pub heard_goodbye: [bool; 2],
}

impl LinkState {
    pub fn open(&mut self, rail: usize, profile: &Profile, has_regions: bool) {
        self.rail = Some(rail);
        self.has_regions = has_regions;
        self.inline = profile.inline;
        self.eager_limit = profile.eager_limit;
    }

    /// Whether an envelope of the stream is in a packet that the driver has not taken whole.
    #[inline]
    pub fn holds_up(&self, stream: &Stream) -> bool {
        stream.last_main_packet > self.main_packets
    }

    pub fn rail(&self) -> usize {
        self.rail.expect("the link is open")
    }
}

impl PeerState {
    pub fn new(handle: Peer, strategy: &Arc<Strategy>) -> PeerState {
        PeerState {
            handle,
            gone: None,
            link: LinkState { eager_limit: SMALL_MESSAGE, ..LinkState::default() },
            ceiling: Ceiling::default(),
            highest: None,
            streams: Vec::new(),
            by_label: FxHashMap::default(),
            last_stream: 0,
            queues: Lane::BOTH.map(|_| Scheduler::new(strategy.clone())),
            control: Default::default(),
            allowances: Lane::BOTH.map(Allowance::new),
            lacking: Default::default(),
            accounts: Lane::BOTH.map(Account::new),
            starved: [false; 2],
            early: FxHashMap::default(),
            inbound: FxHashMap::default(),
            sends: 0,
            needed: false,
        }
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

    /// Whether records for the peer have yet to reach the driver.
    pub fn owes_records(&self) -> bool {
        self.link.busy[Lane::Express as usize] || !self.control[Lane::Express as usize].is_empty()
    }

    /// Whether traffic with this peer can be outranked, given this end's ceiling.
    ///
    /// The other peers on the rail count too, but only once either end of this link has asked for a QoS.
    #[inline(always)]
    pub fn is_tight(&self, ours: Ceiling, label: u32, standing: Standing) -> bool {
        (ours.is_open() || self.ceiling.is_open())
            && (ours.contests(label, standing)
                || self.ceiling.contests(label, standing)
                || Some(standing) < self.highest)
    }
}

impl Core {
    pub(super) fn push_record(&mut self, peer: PeerId, record: impl Into<Record>) {
        self.push_control(peer, Lane::Express, Control::Record(record.into()));
    }

    pub(super) fn push_control(&mut self, peer: PeerId, lane: Lane, control: Control) {
        let PeerState { link, control: queues, .. } = &mut self.peers[peer as usize];
        let queue = &mut queues[lane as usize];
        match (queue.back_mut(), control) {
            (_, Control::Record(_) | Control::Announce) if link.said_goodbye => return,
            (_, Control::Announce) if std::mem::replace(&mut link.announce_due, true) => {}
            (Some(Control::Record(Record::Grant(old))), Control::Record(Record::Grant(new)))
                if { old.id } == { new.id } =>
            {
                *old = new;
            }
            (Some(Control::Record(Record::Seen(old))), Control::Record(Record::Seen(new))) => {
                old.bytes = { old.bytes }.saturating_add(new.bytes);
            }
            (_, control) => queue.push_back(control),
        }
        self.list(peer, lane);
    }

    #[inline]
    fn list(&mut self, peer: PeerId, lane: Lane) {
        let link = &mut self.peers[peer as usize].link;
        if link.rail.is_some() && !std::mem::replace(&mut link.listed[lane as usize], true) {
            self.attention.push_back((peer, lane));
        }
    }

    /// Brings the attention list and the rail up to date with a peer's queues. Call it after any change to those.
    pub(super) fn refresh_link(&mut self, peer: PeerId) {
        let PeerState { link, queues: [express, main], control, .. } = &mut self.peers[peer as usize];
        let Some(rail) = link.rail else { return };
        let foremost = if link.parked || link.mute { None } else { main.foremost() };
        let job = foremost.map(|job| Job { account: peer.into(), ..job });
        self.rails[rail].senders.update(peer, &mut link.placed, job);
        let due = [!express.is_empty() || !control[0].is_empty(), !control[1].is_empty()];
        for lane in Lane::BOTH {
            if due[lane as usize] {
                self.list(peer, lane);
            }
        }
    }
}
