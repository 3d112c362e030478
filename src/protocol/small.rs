//! The small path: a message with nothing in its way skips the queues. On an inline link it needs no request either.
//!
//! These are shortcuts only. Whatever they decline goes through [`send`](super::send) or [`receive`](super::receive),
//! with the same result.

use stratos_drivers::{Lane, Reader};
use stratos_pioman::Grade;
use stratos_strategies::SMALL_MESSAGE;

use super::matching::Key;
use super::rail::Way;
use super::requests::Stage;
use super::send::Route;
use super::wire::Eager;
use super::{Channel, Core, FlowId, Packet, Pattern, PeerId, RequestId, Via};
use crate::Status;
use crate::data::Layout;
use crate::observe::Turn;

/// Where a send to a peer may go without being queued. There is a way only while it has one link.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Shortcut {
    None,
    /// Straight into an inline lane.
    Lane,
    /// Into a packet of its own, which the driver may take some time over.
    Packet,
}

/// A receive that will take its message straight from the lane. It holds while nothing else is done to the core.
pub(crate) struct Expected {
    peer: PeerId,
    stream: usize,
    flow: u32,
    channel: Channel,
    seq: u32,
    tag: Option<u64>,
    capacity: usize,
    pub grade: Grade,
}

impl Expected {
    /// The tag and the bytes of the message, if it is all that this head holds.
    #[inline(always)]
    pub fn find_in<'a>(&self, mut head: Reader<'a>) -> Option<(u64, Reader<'a>)> {
        let (kind, Eager { flow, seq, tag, len }) = (head.get::<u8>()?, Eager::read(&mut head)?);
        let is_next = kind == self.channel as u8 && flow == self.flow && seq == self.seq;
        let fits = head.len() == usize::from(len) && head.len() <= self.capacity;
        (is_next && fits && self.tag.is_none_or(|wanted| wanted == tag)).then_some((tag, head))
    }
}

impl Core {
    /// If nothing stands in a message's way, has `write` put it on its lane. Gives whether it went.
    #[inline(always)]
    pub fn send_now(
        &mut self,
        flow: FlowId,
        peer: PeerId,
        tag: u64,
        len: usize,
        write: impl FnOnce(Lane, Eager) -> bool,
    ) -> bool {
        let has_gone =
            self.peers[peer as usize].shortcut == Shortcut::Lane && self.skip_queues(flow, peer, tag, len, write);
        if has_gone && self.observer.is_some() {
            self.observe_pass(Way::Out, self.flows[flow].label, peer, tag, len);
        }
        has_gone
    }

    /// As `send_now` for other links, whose main lane must also count as `is_idle`: fills `packet`, and takes the lane.
    #[inline]
    pub fn pack_now(
        &mut self,
        (flow, channel, peer, tag): (FlowId, Channel, PeerId, u64),
        layout: &Layout,
        packet: &mut Packet,
        is_idle: bool,
    ) -> Option<(RequestId, Lane)> {
        let (state, len) = (&self.peers[peer as usize], layout.len());
        if state.shortcut != Shortcut::Packet {
            return None;
        }
        // The other links of its rail may have a claim to go first.
        let is_main_free = self.rails[state.links.first.rail()].senders.is_empty() && is_idle;
        let mut taken = None;
        self.skip_queues(flow, peer, tag, len, |lane, envelope| {
            taken = (lane == Lane::Express || is_main_free).then_some((lane, envelope));
            taken.is_some()
        });
        let (lane, envelope) = taken?;
        let state = &mut self.peers[peer as usize];
        if lane == Lane::Main {
            let stream = state.stream_of(envelope.flow);
            state.streams[stream as usize].note_packet(&state.links.first, 0);
        }
        let status = Status { peer: state.handle, tag, len };
        let request = self.new_request(flow, status, layout.clone(), Stage::Flushing);
        self.observe_begin(Way::Out, request);
        self.observe(request, |core| Turn::Packed { rail: core.peers[Via::first(peer)].rail() });
        self.add_eager(packet, request, channel, envelope.flow, envelope.seq);
        self.take_lane(Via::first(peer), lane);
        Some((request, lane))
    }

    #[inline(always)]
    fn skip_queues(
        &mut self,
        flow: FlowId,
        peer: PeerId,
        tag: u64,
        len: usize,
        write: impl FnOnce(Lane, Eager) -> bool,
    ) -> bool {
        let (flow, state) = (&self.flows[flow], &mut self.peers[peer as usize]);
        let Some(classes) = &flow.shortcut else { return false };
        let class = &classes[usize::from(len > SMALL_MESSAGE)];
        let ours = self.flows.ceiling();
        let Route { lane, eager: true, .. } = state.route(ours, flow.label, class, len, flow.copying()) else {
            return false;
        };
        let (index, link) = (lane as usize, &state.links.first);
        if link.busy[index] || !link.queues[index].is_empty() || !state.allowances[index].covers(len) {
            return false;
        }
        let mut unmarked = link.unmarked;
        if lane == Lane::Main && state.is_tight(ours, flow.label, class.standing()) {
            unmarked += Eager::OVERHEAD + len;
            if unmarked >= self.rails[link.rail()].window(Way::Out).slice() {
                return false;
            }
        }
        let stream = state.stream_of(flow.label) as usize;
        let stream = &mut state.streams[stream];
        let envelope = Eager { flow: flow.label, seq: stream.next_seq, tag, len: len as u16 };
        if !stream.is_idle() || stream.is_held_up(&state.links.first) || !write(lane, envelope) {
            return false;
        }
        stream.take_seq();
        state.allowances[index].spend(len);
        state.links.first.unmarked = unmarked;
        true
    }

    /// What a receive from `peer` waits for, if that is the next message of its flow and the core has nothing to do.
    #[inline(always)]
    pub fn expect(&mut self, peer: PeerId, pattern: Pattern, capacity: usize) -> Option<Expected> {
        let busy = !self.inbound.is_empty() || !self.outbound.is_empty() || self.requests.callbacks_due() > 0;
        let (flow, grade) = (self.flows[pattern.flow].label, self.flows[pattern.flow].grade());
        let state = &self.peers[peer as usize];
        if busy
            || state.shortcut != Shortcut::Lane
            || !state.early.is_empty()
            || self.has_needed()
            || self.has_backlog()
        {
            return None;
        }
        let Pattern { channel, tag, .. } = pattern;
        if self.unexpected.find_message(&Key::new(flow, channel, Some(peer), tag)).is_some() {
            return None;
        }
        let state = &mut self.peers[peer as usize];
        let stream = state.stream_of(flow) as usize;
        Some(Expected { peer, stream, flow, channel, seq: state.streams[stream].expected_seq, tag, capacity, grade })
    }

    /// Takes the expected message, unless an older receive wants it or its sender had no credit for it.
    #[inline(always)]
    pub fn take_expected(&mut self, expected: &Expected, lane: Lane, tag: u64, len: usize) -> Option<Status> {
        let &Expected { peer, stream, flow, channel, seq, .. } = expected;
        if !self.posted.is_empty() && self.posted.find_receive(&Key::of_message(flow, channel, peer, tag)).is_some() {
            return None;
        }
        let state = &mut self.peers[peer as usize];
        state.accounts[lane as usize].arrive(len).ok()?;
        state.streams[stream].expected_seq = seq.wrapping_add(1);
        let status = Status { peer: state.handle, tag, len };
        self.check_credit(peer, lane);
        self.observe_pass(Way::In, flow, peer, tag, len);
        Some(status)
    }
}
