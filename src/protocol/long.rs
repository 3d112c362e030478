//! Long eager messages, whose bytes are the payload of their frame: they need no rendezvous, and no copy into a packet.
//!
//! One whose receive is waiting lands in that buffer, and counts meanwhile as a rendezvous that has been granted. Any
//! other lands in a buffer of its own, and arrives only with its last byte.

use stratos_drivers::Lane;
use stratos_strategies::Class;

use super::inbound::{Inbound, Landing, Purpose, Transfer, Wait};
use super::link::Via;
use super::matching::Key;
use super::rail::Way;
use super::receive::Sink;
use super::requests::Stage;
use super::send::Route;
use super::stream::Queued;
use super::transmit::{Packet, PacketSlice};
use super::wire::{LongEager, MALFORMED, Record, Terms, Violation};
use super::{Channel, Core, InboundId, PeerId, RequestId};
use crate::data::Layout;
use crate::{Copying, Status};

/// The longest that a peer may send.
const MAX_LEN: usize = 256 * 1024;

/// The name of one that is landing in its receive's buffer. No rendezvous has it.
const WIRE_ID: u64 = u64::MAX;

impl Core {
    /// Whether the link lets a message of `len` bytes be a long eager one, though it is over the eager limit.
    ///
    /// Nothing can then cut or spread it, so there must be one link, whose speed is known.
    pub(super) fn stretches_to(&self, peer: PeerId, len: usize) -> bool {
        let state = &self.peers[peer as usize];
        let link = &state.links.first;
        state.long_eager.contains(&len)
            && !state.links.are_several()
            && (self.rails[link.rail()].profile.cpu_bound || link.gauge.measured_at.is_some())
            && len <= self.loose_slice(Via::first(peer), false)
    }

    /// Whether a send can do without what a rendezvous gives: slices, a pace, and the receiver's own terms.
    fn needs_no_grant(&self, peer: PeerId, send: &Queued) -> bool {
        let (state, flow) = (&self.peers[peer as usize], &self.flows[send.flow]);
        !send.synchronous
            && flow.copying() != Copying::ZeroCopy
            && flow.pacers[Way::Out as usize].is_none()
            && state.ceiling.leaves_free(flow.label)
            && !state.outranked[Way::Out as usize]
            && !state.is_tight(self.flows.ceiling(), flow.label, send.class.standing())
    }

    /// What becomes of the route of a send that travels in `class`, if that would be a long eager message now.
    #[inline]
    pub(super) fn long_route(&self, peer: PeerId, send: &Queued, class: &Class, route: Route) -> Option<Route> {
        let state = &self.peers[peer as usize];
        let may_stretch =
            || *class == send.class && self.needs_no_grant(peer, send) && self.stretches_to(peer, send.len);
        let is_long = state.long_eager.contains(&send.len)
            && send.is_contiguous
            && !state.links.are_several()
            && state.allowances[Lane::Main as usize].covers(send.len)
            && (route.eager || may_stretch());
        is_long.then_some(Route { lane: Lane::Main, ..route })
    }

    /// Fills an empty packet with the message.
    pub(super) fn add_long_eager(&mut self, packet: &mut Packet, id: RequestId, channel: Channel, flow: u32, seq: u32) {
        let request = self.requests.get(id);
        let collective = (channel == Channel::Collective).into();
        Record::from(LongEager { flow, seq, tag: request.status.tag, collective }).write(&mut packet.head);
        packet.slice =
            Some(PacketSlice { layout: request.layout.clone(), offset: 0, len: request.layout.len(), of: None });
        request.stage = Stage::Flushing;
        packet.completes.push(id);
    }

    /// Gives the place for the message's `len` bytes.
    pub(super) fn handle_long_eager(
        &mut self,
        via: Via,
        lane: Lane,
        envelope: LongEager,
        len: usize,
    ) -> Result<Landing, Violation> {
        if lane != Lane::Main || !(1..=MAX_LEN).contains(&len) || envelope.collective > 1 {
            return Err(MALFORMED);
        }
        let Some((id, layout)) = self.match_long_eager(via, envelope, len)? else {
            // Its credit stays unspent until it has arrived.
            self.peers[via.peer as usize].accounts[Lane::Main as usize].check(len)?;
            let mut bytes = vec![0; len];
            return Ok(Landing::new(Layout::row(bytes.as_mut_ptr(), len), 0, len, Purpose::Kept(envelope, bytes)));
        };
        Ok(Landing::new(layout, 0, len, Purpose::Receive(id)))
    }

    /// If the message is next in its flow and a receive has room for it, matches the two.
    fn match_long_eager(
        &mut self,
        via: Via,
        envelope: LongEager,
        len: usize,
    ) -> Result<Option<(InboundId, Layout)>, Violation> {
        let (LongEager { flow: label, seq, tag, .. }, state) = (envelope, &mut self.peers[via.peer as usize]);
        let Some(place) = self.posted.find_receive(&Key::of_message(label, envelope.channel(), via.peer, tag)) else {
            return Ok(None);
        };
        let ((request, sink), stream) = (*self.posted.get(place), state.stream_of(label) as usize);
        let is_next = state.streams[stream].expected_seq == seq && state.early.is_empty();
        let has_room = matches!(sink, Sink::Buffer) && len <= self.requests.get(request).layout.len();
        if !is_next || !has_room || state.inbound.contains_key(&WIRE_ID) {
            return Ok(None);
        }
        state.accounts[Lane::Main as usize].arrive(len)?;
        state.streams[stream].expected_seq = seq.wrapping_add(1);
        let status = Status { peer: state.handle, tag, len };
        self.posted.remove(place);
        self.accept(request, status);

        let (order, now, receive) = (self.take_order(), self.now(), self.requests.get(request));
        let layout = receive.layout.clone();
        let wait = Wait::Matched(Box::new(Transfer::under_way(request, receive.flow, layout.clone(), len, now)));
        let id = self.inbound.insert(Inbound { via, wire_id: WIRE_ID, label, seq, order, theirs: Terms::PLAIN, wait });
        self.peers[via.peer as usize].inbound.insert(WIRE_ID, id);
        self.check_credit(via.peer, Lane::Main);
        Ok(Some((id, layout)))
    }

    /// Its bytes are all in the buffer of its receive.
    pub(super) fn finish_long_eager(&mut self, id: InboundId) {
        let request = self.remove_inbound(id).matched().request;
        self.complete(request);
    }

    /// Its bytes are all in a buffer of their own.
    pub(super) fn keep_long_eager(&mut self, peer: PeerId, of: LongEager, bytes: Vec<u8>) -> Result<(), Violation> {
        let state = &mut self.peers[peer as usize];
        state.accounts[Lane::Main as usize].arrive(bytes.len())?;
        let status = Status { peer: state.handle, tag: of.tag, len: bytes.len() };
        self.keep_eager(of.flow, of.seq, of.channel(), Lane::Main, status, bytes.into())?;
        self.check_credit(peer, Lane::Main);
        Ok(())
    }

    /// A message has come by rendezvous. If that may be for want of credit, the next will have it.
    pub(super) fn offer_long_credit(&mut self, peer: PeerId, label: u32, len: usize) {
        if self.peers[peer as usize].long_eager.contains(&len) && self.flows.ceiling().leaves_free(label) {
            self.top_up(peer, Lane::Main, len);
        }
    }
}
