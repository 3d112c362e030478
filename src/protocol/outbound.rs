//! A rendezvous at its sender: request, grants, slices.

use slotmap::{Key, KeyData};
use stratos_drivers::{Lane, RegionKey};
use stratos_strategies::{Class, Job, SMALL_MESSAGE};

use super::flows::Paced;
use super::peer::{Control, Placement, Work};
use super::rail::{Favoured, Way};
use super::regions::{Offer, Owner};
use super::requests::Stage;
use super::send::AFTER_REQUESTS;
use super::stream::Queued;
use super::transmit::{CONTROL_BACKLOG, Filling, PacketSlice, Served};
use super::wire::{Cancel, CollectiveRequest, Grant, Record, Refuse, Request, Retune, Slice, Terms, Violation};
use super::{Channel, Core, FlowId, OutboundId, PeerId, RequestId};
use crate::Error;
use crate::data::Layout;

/// A segment this long is sent from where it lies. Shorter ones are packed together first.
pub(crate) const LONG_SEGMENT: usize = 4096;

/// The most that is packed for one slice, so that the copy is still in cache when it is sent.
pub(crate) const PACKED_SLICE: usize = 32 * 1024;

/// Always `moved <= started <= granted <= end`.
pub(super) struct Outbound {
    pub request: RequestId,
    pub peer: PeerId,
    pub flow: FlowId,
    pub layout: Layout,
    order: u64,
    /// The lane of the request, which whatever refers to it must follow.
    request_lane: Lane,
    ours: Terms,
    /// The receiver's, if it has a QoS of its own.
    theirs: Option<Terms>,
    /// Where this end's part stops. `None` until the first grant.
    end: Option<usize>,
    granted: usize,
    pub started: usize,
    moved: usize,
    /// The receiver's region.
    pub key: Option<RegionKey>,
    /// Some bytes went to that, and records have to tell of them, even if the rest go in frames.
    pub has_pushed: bool,
    pub offer: Offer,
    pub placement: Placement,
    pub paced: bool,
    cancelling: bool,
}

impl Outbound {
    fn class(&self) -> Class {
        self.theirs.unwrap_or(self.ours).class
    }

    fn is_capped(&self) -> bool {
        self.ours.capped || self.theirs.is_some_and(|theirs| theirs.capped)
    }
}

pub(super) fn wire_id(id: OutboundId) -> u64 {
    id.data().as_ffi()
}

impl Core {
    /// Starts a rendezvous, and puts its request in the packet.
    pub(super) fn add_request(&mut self, filling: &mut Filling<'_>, request: RequestId, send: &Queued, seq: u32) {
        let (state, flow) = (self.requests.get(request), &self.flows[send.flow]);
        let ours = flow.terms(send.class, send.priority, state.layout.contiguous().is_none());
        let id = self.outbound.insert(Outbound {
            request,
            peer: filling.peer,
            flow: send.flow,
            layout: state.layout.clone(),
            order: send.order,
            request_lane: filling.lane,
            ours,
            theirs: None,
            end: None,
            granted: 0,
            started: 0,
            moved: 0,
            key: None,
            has_pushed: false,
            offer: Offer::None,
            placement: Placement::default(),
            paced: false,
            cancelling: false,
        });
        state.stage = Stage::Sending(id);
        filling.packet.needs_answer = true;
        let (tag, len) = (state.status.tag, send.len as u64);
        let request = Request { flow: flow.label, seq, tag, len, id: wire_id(id), terms: ours.into() };
        let record: Record = match send.channel {
            Channel::Program => request.into(),
            Channel::Collective => CollectiveRequest { request }.into(),
        };
        record.write(&mut filling.packet.head);
        // Where the CPU is the link, a slice begun now would stand between the grant and the payload.
        if self.rails[self.peers[filling.peer as usize].link.rail()].profile.cpu_bound {
            self.pause_for_outbound(id, 0);
        }
    }

    /// The rendezvous that a peer's record names. A record may cross the end of its rendezvous, and then names none.
    pub(super) fn find_outbound(&self, peer: PeerId, id: u64) -> Option<OutboundId> {
        let id = KeyData::from_ffi(id).into();
        self.outbound.get(id).is_some_and(|outbound| outbound.peer == peer).then_some(id)
    }

    fn outbound_is_tight(&self, outbound: &Outbound) -> bool {
        let (label, standing) = (self.flows[outbound.flow].label, outbound.class().standing());
        outbound.is_capped() || self.peers[outbound.peer as usize].is_tight(self.flows.ceiling(), label, standing)
    }

    fn pause_for_outbound(&mut self, id: OutboundId, moved: usize) {
        let outbound = &self.outbound[id];
        let (peer, class, len) = (outbound.peer, outbound.class(), outbound.layout.len());
        if len > SMALL_MESSAGE
            && !outbound.is_capped()
            && let Some(favoured) = self.favoured(peer, class, self.outbound_is_tight(outbound))
        {
            // While the receiver pulls, its CPU is taken though this end has nothing to move.
            let left = if outbound.offer.is_open() { len } else { outbound.end.unwrap_or(len) } - outbound.moved;
            let now = self.now();
            self.rails[self.peers[peer as usize].link.rail()].pause_for(Way::Out, favoured, moved, left, now);
        }
    }

    /// A payload, if lower traffic is to wait for it.
    pub(super) fn favoured(&self, peer: PeerId, class: Class, tight: bool) -> Option<Favoured> {
        let has_qos = self.flows.ceiling().is_open() || self.peers[peer as usize].ceiling.is_open();
        (has_qos && (class.is_urgent() || !tight)).then_some(Favoured { peer, class, tight })
    }

    pub(super) fn handle_grant(&mut self, peer: PeerId, grant: Grant) -> Result<(), Violation> {
        let Some(id) = self.find_outbound(peer, grant.id) else { return Ok(()) };
        let (outbound, upto, end) = (&mut self.outbound[id], grant.upto as usize, grant.end as usize);
        if upto < outbound.granted || upto > end || Some(end) < outbound.end || end > outbound.layout.len() {
            return Err(Violation("it granted bytes that the message does not have, or took a grant back"));
        }
        let has_terms = grant.flags & Grant::HAS_TERMS != 0 && self.strategy.has_qos();
        outbound.theirs = has_terms.then(|| grant.terms.try_into()).transpose()?;
        let first = outbound.end.replace(end).is_none();
        outbound.granted = upto;
        if first && grant.flags & (Grant::HAS_KEY | Grant::PULLS) != 0 {
            let usable = self.peers[peer as usize].link.has_regions && outbound.layout.len() > SMALL_MESSAGE;
            let (Some(buffer), true) = (outbound.layout.contiguous(), usable) else {
                return Err(Violation("it asked for a direct copy that cannot be made"));
            };
            outbound.key = (grant.flags & Grant::HAS_KEY != 0).then_some(grant.key);
            if grant.flags & Grant::PULLS != 0 {
                outbound.offer = Offer::Exposing;
                let len = outbound.layout.len();
                self.expose(peer, Owner::Outbound(id), buffer, len);
            }
        }
        // Each push adds a record, however few bytes were granted. Frames wait for room in their lane.
        if self.peers[peer as usize].control[Lane::Express as usize].len() >= CONTROL_BACKLOG {
            self.outbound[id].key = None;
        }
        self.refresh_outbound(id);
        self.refresh_link(peer);
        self.finish_outbound(id);
        Ok(())
    }

    /// Brings a payload's job up to date.
    pub(super) fn refresh_outbound(&mut self, id: OutboundId) {
        let outbound = &self.outbound[id];
        let (class, left) = (outbound.class(), outbound.granted - outbound.started);
        let new = (left > 0 && !outbound.paced).then(|| {
            let express = class.is_urgent() && outbound.layout.len() <= SMALL_MESSAGE;
            let (account, order) = (self.flows[outbound.flow].label.into(), outbound.order | AFTER_REQUESTS);
            let job = Job { class, account, order, step: left.min(self.slice_of(outbound).0) as u32 };
            (if express { Lane::Express } else { Lane::Main }, job)
        });
        let outbound = &mut self.outbound[id];
        outbound.placement.update(&mut self.peers[outbound.peer as usize].queues, Work::Payload(id), new);
    }

    /// The size of a payload's slices now, and whether they are tight.
    fn slice_of(&self, outbound: &Outbound) -> (usize, bool) {
        let (rail, tight) = (self.peers[outbound.peer as usize].link.rail(), self.outbound_is_tight(outbound));
        (self.rails[rail].slice(Way::Out, tight, outbound.key.is_some()), tight)
    }

    /// Puts a slice in an empty packet, or starts to push one.
    pub(super) fn serve_payload(&mut self, filling: &mut Filling<'_>, id: OutboundId, job: &Job) -> Served {
        let outbound = &self.outbound[id];
        let (flow, offset, (slice, tight)) = (outbound.flow, outbound.started, self.slice_of(outbound));
        let (most, tight) = (slice.min(outbound.granted - offset), tight && filling.lane == Lane::Main);
        let len = match outbound.layout.pieces(offset, most).next() {
            Some((_, piece)) if piece >= LONG_SEGMENT => piece,
            _ => most.min(PACKED_SLICE),
        };
        if self.is_paced(filling, flow, job, Paced::Outbound(id)) {
            self.outbound[id].paced = true;
            self.refresh_outbound(id);
            return Served::Next;
        }
        if tight && !self.admits(filling, job, len) {
            return Served::Stop;
        }
        if self.flows[flow].pacers[Way::Out as usize].is_some() {
            let now = self.time_of(filling);
            self.flows[flow].pace(Way::Out, len, now);
        }
        self.peers[filling.peer as usize].queues[filling.lane as usize].charge(job, len);
        filling.bytes += len;
        let outbound = &mut self.outbound[id];
        outbound.started += len;
        if outbound.key.is_some() {
            filling.copied = true;
            self.push_slice(id, offset, len, tight);
        } else {
            filling.tight += if tight { len } else { 0 };
            Record::from(Slice { id: wire_id(id), offset: offset as u64 }).write(&mut filling.packet.head);
            filling.packet.slice = Some(PacketSlice { layout: outbound.layout.clone(), offset, len, of: id });
        }
        self.refresh_outbound(id);
        Served::Stop
    }

    /// A slice has left the buffer.
    pub(super) fn handle_moved(&mut self, id: OutboundId, len: usize) {
        self.outbound[id].moved += len;
        self.pause_for_outbound(id, len);
        self.finish_outbound(id);
    }

    /// Completes the send, if neither end needs its buffer any more.
    pub(super) fn finish_outbound(&mut self, id: OutboundId) {
        let outbound = &self.outbound[id];
        if outbound.end != Some(outbound.moved) || outbound.offer.is_open() {
            return;
        }
        self.pause_for_outbound(id, 0);
        let Outbound { request, peer, has_pushed, .. } = self.remove_outbound(id);
        if has_pushed && self.peers[peer as usize].owes_records() {
            self.requests.get(request).stage = Stage::Flushing;
            self.push_control(peer, Lane::Express, Control::Complete(request));
        } else {
            self.complete(request);
        }
    }

    pub(super) fn remove_outbound(&mut self, id: OutboundId) -> Outbound {
        let mut outbound = self.outbound.remove(id).expect("the rendezvous is under way");
        let state = &mut self.peers[outbound.peer as usize];
        outbound.placement.update(&mut state.queues, Work::Payload(id), None);
        state.sends -= 1;
        outbound
    }

    /// Asks the receiver to give the message up. It will, unless it has matched it.
    pub(super) fn cancel_outbound(&mut self, id: OutboundId) {
        let outbound = &mut self.outbound[id];
        if outbound.end.is_none() && !std::mem::replace(&mut outbound.cancelling, true) {
            let (peer, lane) = (outbound.peer, outbound.request_lane);
            self.push_control(peer, lane, Control::Record(Cancel { id: wire_id(id) }.into()));
        }
    }

    pub(super) fn handle_refuse(&mut self, peer: PeerId, refuse: Refuse) -> Result<(), Violation> {
        let Some(id) = self.find_outbound(peer, refuse.id) else { return Ok(()) };
        if self.outbound[id].end.is_some() || (refuse.closing == 0 && !self.outbound[id].cancelling) {
            return Err(Violation("it refused a message that it had granted, or that was not cancelled"));
        }
        let request = self.remove_outbound(id).request;
        let left = Error::PeerLeft { peer: self.peer_handle(peer) };
        self.fail(request, if refuse.closing == 0 { Error::Cancelled } else { left });
        Ok(())
    }

    /// Takes up the flow's new QoS, and tells the receiver.
    pub(super) fn reclassify_outbound(&mut self, id: OutboundId) {
        let outbound = &mut self.outbound[id];
        let (flow, Terms { priority, segmented, .. }) = (&self.flows[outbound.flow], outbound.ours);
        let class =
            flow.class(&self.strategy, self.requests.get(outbound.request).status.tag, outbound.layout.len(), priority);
        outbound.ours = flow.terms(class, priority, segmented);
        let (peer, lane, retune) =
            (outbound.peer, outbound.request_lane, Retune { id: wire_id(id), terms: outbound.ours.into() });
        self.push_control(peer, lane, Control::Record(retune.into()));
        self.refresh_outbound(id);
        self.refresh_link(peer);
    }
}
