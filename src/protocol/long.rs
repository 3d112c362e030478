//! Long eager messages, whose bytes are the payload of their frame: they need no rendezvous, and no copy into a packet.
//!
//! One whose receive is waiting lands in that buffer, and counts meanwhile as a rendezvous that has been granted. Any
//! other lands in a buffer of its own, and arrives only with its last byte.

use stratos_drivers::Lane;

use super::inbound::{Inbound, Landing, Purpose, Transfer, Wait};
use super::link::Via;
use super::matching::Key;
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
    /// Whether a message of `len` bytes is a long eager one, credit allowing, though it is over the eager limit.
    ///
    /// Neither end can then cut, pace or spread it, so there must be no QoS, and one link of known speed.
    pub(super) fn stretches_to(&self, peer: PeerId, len: usize) -> bool {
        let state = &self.peers[peer as usize];
        let link = &state.links.first;
        state.long_eager.contains(&len)
            && !(self.has_qos_with(peer) || state.links.are_several())
            && (self.rails[link.rail()].profile.cpu_bound || link.gauge.measured_at.is_some())
            && len <= self.loose_slice(Via::first(peer), false)
    }

    /// Whether a send with that route would be a long eager message if it left now.
    #[inline]
    pub(super) fn is_long_eager(&self, peer: PeerId, send: &Queued, route: &Route) -> bool {
        let state = &self.peers[peer as usize];
        let may_stretch = || !send.synchronous && self.flows[send.flow].copying() != Copying::ZeroCopy;
        state.long_eager.contains(&send.len)
            && send.is_contiguous
            && route.lane == Lane::Main
            && !state.links.are_several()
            && state.allowances[Lane::Main as usize].covers(send.len)
            && (route.eager || (may_stretch() && self.stretches_to(peer, send.len)))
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
    pub(super) fn offer_long_credit(&mut self, peer: PeerId, len: usize) {
        if self.peers[peer as usize].long_eager.contains(&len) && !self.has_qos_with(peer) {
            self.top_up(peer, Lane::Main, len);
        }
    }
}
