//! The way up: frames become envelopes, envelopes are put back in order, and meet their receives.

use std::any::Any;

use smallvec::SmallVec;
use stratos_drivers::{Lane, Reader};

use super::flows::MAX_LABELS;
use super::inbound::Wait;
use super::link::Via;
use super::matching::Key;
use super::requests::Stage;
use super::transmit::CONTROL_BACKLOG;
use super::wire::{Announce, Eager, MALFORMED, Record, Request, Seen, Violation};
use super::{Channel, Core, FlowId, InboundId, Landing, PeerId, RequestId, SELF, Way};
use crate::data::Layout;
use crate::{Error, Result, Status};

/// The kinds of the eager records.
const PROGRAM: u8 = Channel::Program as u8;
const COLLECTIVE: u8 = Channel::Collective as u8;

/// Which messages a receive or a probe takes.
#[derive(Clone, Copy)]
pub(crate) struct Pattern {
    pub flow: FlowId,
    pub channel: Channel,
    pub peer: Option<PeerId>,
    pub tag: Option<u64>,
}

/// Makes a buffer for a message of some length.
pub(crate) type Allocator = fn(usize) -> Result<(Box<dyn Any + Send>, Layout)>;

/// What a receive does with its message.
#[derive(Clone, Copy)]
pub(crate) enum Sink {
    /// Puts it in the request's buffer.
    Buffer,
    Allocate(Allocator),
    /// Hands the [`Arrival`] itself to the caller.
    Claim,
}

/// A message that has arrived and has no buffer yet.
pub(crate) struct Arrival {
    pub status: Status,
    pub(super) label: u32,
    pub(super) seq: u32,
    channel: Channel,
    lane: Lane,
    pub(super) body: Body,
}

pub(super) enum Body {
    /// The shortest are kept in place, so that they cost no allocation.
    Eager(SmallVec<[u8; 32]>),
    Rendezvous(InboundId),
}

impl Arrival {
    fn key(&self) -> Key {
        Key::of_message(self.label, self.channel, self.status.peer.index, self.status.tag)
    }
}

impl Core {
    /// Takes in a frame's head. If the frame has a payload, gives the place for it.
    #[inline]
    pub fn handle_frame(
        &mut self,
        via: Via,
        lane: Lane,
        mut head: Reader<'_>,
        payload: usize,
    ) -> Result<Option<Landing>, Violation> {
        loop {
            match head.get::<u8>() {
                Some(PROGRAM) => self.handle_eager(via.peer, lane, Channel::Program, &mut head)?,
                None if payload == 0 => return Ok(None),
                kind => return self.handle_records(via, lane, kind, head, payload),
            }
        }
    }

    /// The rest of a frame, from the first record that is not one of the program's eager messages.
    #[inline(never)]
    fn handle_records(
        &mut self,
        via: Via,
        lane: Lane,
        first: Option<u8>,
        mut head: Reader<'_>,
        payload: usize,
    ) -> Result<Option<Landing>, Violation> {
        let (peer, mut next, mut landing, mut mark) = (via.peer, first, None, None);
        while let Some(kind) = next {
            if let PROGRAM | COLLECTIVE = kind {
                let channel = if kind == PROGRAM { Channel::Program } else { Channel::Collective };
                self.handle_eager(peer, lane, channel, &mut head)?;
            } else {
                match Record::read(kind, &mut head)? {
                    Record::Request(request) => self.handle_request(via, lane, Channel::Program, request)?,
                    Record::CollectiveRequest(of) => self.handle_request(via, lane, Channel::Collective, of.request)?,
                    Record::Grant(grant) => self.handle_grant(peer, grant)?,
                    Record::Slice(slice) if landing.is_none() => {
                        landing = Some(self.handle_slice(peer, slice, payload)?)
                    }
                    Record::LongEager(envelope) if landing.is_none() => {
                        landing = Some(self.handle_long_eager(via, lane, envelope, payload)?)
                    }
                    Record::Slice(_) | Record::LongEager(_) => return Err(MALFORMED),
                    Record::Pushed(pushed) => self.handle_pushed(peer, pushed)?,
                    Record::Offer(offer) => self.handle_offer(peer, offer)?,
                    Record::Pulled(pulled) => self.handle_pulled(peer, pulled.id)?,
                    Record::Retune(retune) => self.handle_retune(peer, retune.id, retune.terms.try_into()?),
                    Record::Cancel(cancel) => self.handle_cancel(peer, cancel.id),
                    Record::Refuse(refuse) => self.handle_refuse(peer, refuse)?,
                    Record::Credit(credit) => self.handle_credit(peer, credit)?,
                    Record::Mark(marked) => mark = Some(Seen { tight: marked.tight, loose: marked.loose }),
                    Record::Seen(seen) => self.handle_seen(via, seen.tight as usize, seen.loose as usize),
                    Record::Region(region) => self.handle_region(peer, region)?,
                    Record::Ping(_) => self.handle_ping(via),
                    Record::Pong(pong) => self.handle_pong(via, pong)?,
                    Record::Rate(rate) => self.handle_rate(via, rate)?,
                    Record::Took(took) => self.handle_took(peer, took),
                    Record::Announce(announce) if self.strategy.has_qos() => {
                        self.peers[peer as usize].outranked[Way::Out as usize] =
                            announce.flags & Announce::OUTRANKED != 0;
                        self.handle_ceiling(peer, announce.try_into()?);
                    }
                    Record::Announce(_) => {}
                    Record::Goodbye(goodbye) => self.handle_goodbye(via, lane, goodbye),
                }
            }
            next = head.get();
        }
        match (&mut landing, mark) {
            (Some(landing), _) => landing.seen = mark,
            (None, _) if payload > 0 => return Err(Violation("a frame has a payload but no slice record")),
            (None, Some(seen)) => self.push_record(via, seen),
            (None, None) => {}
        }
        Ok(landing)
    }

    #[inline(always)]
    fn handle_eager(
        &mut self,
        peer: PeerId,
        lane: Lane,
        channel: Channel,
        head: &mut Reader<'_>,
    ) -> Result<(), Violation> {
        let Eager { flow: label, seq, tag, len } = Eager::read(head).ok_or(MALFORMED)?;
        let mut data = head.take(len.into()).ok_or(MALFORMED)?;
        let state = &mut self.peers[peer as usize];
        state.accounts[lane as usize].arrive(data.len())?;
        let (status, stream) = (Status { peer: state.handle, tag, len: data.len() }, state.stream_of(label));
        let stream = &mut state.streams[stream as usize];
        if stream.expected_seq == seq
            && state.early.is_empty()
            && let Some(place) = self.posted.find_receive(&Key::of_message(label, channel, peer, tag))
            && let (request, Sink::Buffer) = *self.posted.get(place)
        {
            stream.expected_seq = seq.wrapping_add(1);
            self.posted.remove(place);
            self.receive_eager(request, status, &mut data);
        } else {
            self.keep_eager(label, seq, channel, lane, status, copy_of(data))?;
        }
        self.check_credit(peer, lane);
        Ok(())
    }

    #[inline(never)]
    pub(super) fn keep_eager(
        &mut self,
        label: u32,
        seq: u32,
        channel: Channel,
        lane: Lane,
        status: Status,
        bytes: SmallVec<[u8; 32]>,
    ) -> Result<(), Violation> {
        self.peers[status.peer.index as usize].accounts[lane as usize].hold(bytes.len());
        self.put_in_order(Arrival { status, label, seq, channel, lane, body: Body::Eager(bytes) })
    }

    fn handle_request(&mut self, via: Via, lane: Lane, channel: Channel, request: Request) -> Result<(), Violation> {
        let peer = via.peer;
        self.peers[peer as usize].accounts[lane as usize].arrive(0)?;
        let body = Body::Rendezvous(self.add_inbound(via, &request)?);
        let state = &mut self.peers[peer as usize];
        state.accounts[lane as usize].hold(0);
        let status = Status { peer: state.handle, tag: request.tag, len: request.len as usize };
        self.put_in_order(Arrival { status, label: request.flow, seq: request.seq, channel, lane, body })?;
        self.check_credit(peer, lane);
        self.offer_long_credit(peer, request.flow, status.len);
        Ok(())
    }

    /// Passes on an arrival that is next in its flow, and those that waited for it. An early one waits.
    fn put_in_order(&mut self, mut arrival: Arrival) -> Result<(), Violation> {
        let (peer, label) = (arrival.status.peer.index as usize, arrival.label);
        let stream = self.peers[peer].stream_of(label) as usize;
        // Each end has its own labels.
        if stream >= 2 * MAX_LABELS {
            self.discard(arrival);
            return Err(Violation("it used more flow labels than a session may"));
        }
        let state = &mut self.peers[peer];
        if state.streams[stream].expected_seq != arrival.seq {
            let Some(twin) = state.early.insert((label, arrival.seq), arrival) else { return Ok(()) };
            self.discard(twin);
            return Err(Violation("it numbered two messages alike"));
        }
        loop {
            let seq = arrival.seq.wrapping_add(1);
            self.peers[peer].streams[stream].expected_seq = seq;
            self.match_arrival(arrival);
            let early = &mut self.peers[peer].early;
            let Some(next) = (!early.is_empty()).then(|| early.remove(&(label, seq))).flatten() else { return Ok(()) };
            arrival = next;
        }
    }

    fn match_arrival(&mut self, arrival: Arrival) {
        let rendezvous = if let Body::Rendezvous(id) = arrival.body { Some(id) } else { None };
        if self.closing || rendezvous.is_some_and(|id| !self.inbound.contains_key(id)) {
            return self.discard(arrival);
        }
        let key = arrival.key();
        while let Some(place) = self.posted.find_receive(&key) {
            let (request, sink) = self.posted.remove(place);
            if self.prepare(request, sink, arrival.status.len) {
                return self.hand_over(request, sink, arrival);
            }
        }
        self.arrivals += 1;
        let place = self.unexpected.insert(key, arrival);
        if let Some(id) = rendezvous {
            self.inbound[id].wait = Wait::Unexpected(place);
        }
    }

    /// Gives a receive that allocates its buffer. If that fails, so does the receive, and the message is left alone.
    fn prepare(&mut self, id: RequestId, sink: Sink, len: usize) -> bool {
        let Sink::Allocate(allocate) = sink else { return true };
        let made = if len <= self.allocation_limit { allocate(len) } else { Err(too_long(len, self.allocation_limit)) };
        let made = made.map(|(buffer, layout)| {
            let request = self.requests.get(id);
            (request.product, request.layout) = (Some(buffer), layout);
        });
        made.map_err(|error| self.fail(id, error)).is_ok()
    }

    fn hand_over(&mut self, id: RequestId, sink: Sink, arrival: Arrival) {
        self.return_credit(&arrival);
        let Sink::Claim = sink else { return self.receive_into(id, arrival) };
        if let Body::Rendezvous(inbound) = arrival.body {
            self.inbound[inbound].wait = Wait::Claimed;
        }
        let request = self.requests.get(id);
        request.status = arrival.status;
        request.product = Some(Box::new(arrival));
        self.complete(id);
    }

    fn receive_into(&mut self, id: RequestId, arrival: Arrival) {
        match arrival.body {
            Body::Eager(bytes) => self.receive_eager(id, arrival.status, &mut bytes[..].into()),
            Body::Rendezvous(inbound) => {
                let size = self.accept(id, arrival.status);
                self.start_inbound(inbound, id, size);
            }
        }
    }

    /// Records a receive's message, and gives how many of its bytes fit.
    #[inline(always)]
    pub(super) fn accept(&mut self, id: RequestId, status: Status) -> usize {
        let request = self.requests.get(id);
        let capacity = request.layout.len();
        (request.status, request.stage) = (status, Stage::Matched);
        if status.len > capacity {
            request.error = Some(truncated(status, capacity));
        }
        self.observe_begin(Way::In, id);
        status.len.min(capacity)
    }

    #[inline(always)]
    fn receive_eager(&mut self, id: RequestId, status: Status, data: &mut Reader<'_>) {
        let size = self.accept(id, status);
        // SAFETY: the request is not done, so its buffer is still lent, and no slice is bound for it.
        unsafe { self.requests.get(id).layout.scatter(0, size, data) };
        self.complete(id);
    }

    /// Drops an arrival that holds credit, and that no receive will get.
    pub(super) fn discard(&mut self, arrival: Arrival) {
        self.return_credit(&arrival);
        if let Body::Rendezvous(id) = arrival.body
            && self.inbound.contains_key(id)
        {
            self.refuse(id, true);
        }
    }

    pub(super) fn return_credit(&mut self, arrival: &Arrival) {
        let (peer, lane) = (arrival.status.peer.index, arrival.lane);
        let bytes = if let Body::Eager(bytes) = &arrival.body { bytes.len() } else { 0 };
        self.peers[peer as usize].accounts[lane as usize].release(bytes, &mut self.pools[lane as usize]);
        self.check_credit(peer, lane);
        self.feed_starved(lane);
    }

    /// Offers credit to the peer that has waited longest for some.
    pub(super) fn feed_starved(&mut self, lane: Lane) {
        if let Some(peer) = self.starved[lane as usize].pop_front() {
            self.peers[peer as usize].starved[lane as usize] = false;
            self.check_credit(peer, lane);
        }
    }

    #[inline(always)]
    pub(super) fn check_credit(&mut self, peer: PeerId, lane: Lane) {
        if self.peers[peer as usize].accounts[lane as usize].is_low() {
            self.top_up(peer, lane, 0);
        }
    }

    /// Gives more credit if the peer is low on it, or has less than `wanted` bytes.
    #[cold]
    pub(super) fn top_up(&mut self, peer: PeerId, lane: Lane, wanted: usize) {
        let (state, index) = (&mut self.peers[peer as usize], lane as usize);
        if state.links.control_backlog() >= CONTROL_BACKLOG {
            return;
        }
        let credit = state.accounts[index].top_up(&mut self.pools[index], self.linked_peers, wanted);
        if state.accounts[index].is_low() && !std::mem::replace(&mut state.starved[index], true) {
            self.starved[index].push_back(peer);
        }
        if let Some(credit) = credit {
            self.push_record(Via::first(peer), credit);
        }
    }

    #[inline]
    fn key_of(&self, pattern: Pattern) -> Key {
        Key::new(self.flows[pattern.flow].label, pattern.channel, pattern.peer, pattern.tag)
    }

    /// Posts a receive. What a peer sent before it went can still be received.
    #[inline(always)]
    pub fn post_receive(&mut self, pattern: Pattern, layout: Layout, sink: Sink) -> Result<RequestId> {
        let key = self.key_of(pattern);
        let found = self.unexpected.find_message(&key);
        if found.is_none() {
            self.check_open(pattern.peer)?;
        }
        let unknown = Status { peer: self.peer_handle(SELF), tag: 0, len: 0 };
        let id = self.new_request(pattern.flow, unknown, layout, Stage::Matched);
        match found {
            None => self.requests.get(id).stage = Stage::Posted(self.posted.insert(key, (id, sink))),
            Some(place) => self.take_unexpected(id, sink, place),
        }
        Ok(id)
    }

    #[inline(never)]
    fn take_unexpected(&mut self, id: RequestId, sink: Sink, place: super::matching::Place) {
        if self.prepare(id, sink, self.unexpected.get(place).status.len) {
            let arrival = self.unexpected.remove(place);
            self.hand_over(id, sink, arrival);
        }
    }

    /// Receives a message that was claimed.
    pub fn post_claimed(&mut self, flow: FlowId, arrival: Arrival, layout: Layout) -> Result<RequestId> {
        if matches!(arrival.body, Body::Rendezvous(id) if !self.inbound.contains_key(id)) {
            return Err(self.check_peer(arrival.status.peer).err().unwrap_or(Error::Closed));
        }
        let id = self.new_request(flow, arrival.status, layout, Stage::Matched);
        self.receive_into(id, arrival);
        Ok(id)
    }

    /// The envelope of the message that such a receive would get now. Fails if there is none and none can come.
    pub fn probe(&mut self, pattern: Pattern) -> Result<Option<Status>> {
        match self.unexpected.find_message(&self.key_of(pattern)) {
            Some(place) => Ok(Some(self.unexpected.get(place).status)),
            None => self.check_open(pattern.peer).map(|()| None),
        }
    }
}

#[inline(never)]
fn copy_of(mut data: Reader<'_>) -> SmallVec<[u8; 32]> {
    let mut bytes = SmallVec::from_elem(0, data.len());
    data.copy_to(&mut bytes);
    bytes
}

#[cold]
fn too_long(len: usize, limit: usize) -> Error {
    let remedy = "raise `allocation_limit`, or receive it into a buffer";
    Error::limit(format!("a message of {len} bytes is longer than the {limit} that a receive may allocate: {remedy}"))
}

#[cold]
fn truncated(status: Status, capacity: usize) -> Box<Error> {
    Box::new(Error::Truncated { status, capacity })
}
