//! A rendezvous at its sender: its request, the grants that answer it, and its end.

use std::ops::Range;

use slotmap::{Key, KeyData};
use stratos_drivers::{Lane, RegionKey};
use stratos_strategies::{Class, SMALL_MESSAGE};

use super::link::{Control, Links, MAX_LINKS, Placement, Via, Work};
use super::rail::{Favoured, Way};
use super::regions::{Offer, Owner};
use super::requests::Stage;
use super::stream::Queued;
use super::transmit::{CONTROL_BACKLOG, Filling};
use super::wire::{self, Cancel, CollectiveRequest, Grant, Record, Refuse, Request, Retune, Terms, Violation};
use super::{Channel, Core, FlowId, OutboundId, PeerId, RequestId};
use crate::Error;
use crate::data::Layout;
use crate::observe::Turn;

/// Always `moved <= started <= granted <= end`.
pub(super) struct Outbound {
    pub request: RequestId,
    /// The link of the request, which all records about it take, both ways. Slices take any.
    pub via: Via,
    pub flow: FlowId,
    pub layout: Layout,
    pub order: u64,
    /// The lane of the request, which whatever refers to it must follow.
    request_lane: Lane,
    ours: Terms,
    /// The receiver's, if it has a QoS of its own.
    theirs: Option<Terms>,
    their_pin: Option<u8>,
    /// Where this end's part stops. `None` until the first grant.
    end: Option<usize>,
    pub granted: usize,
    pub started: usize,
    /// Slices below `started` that a link has refused to push. A link does so at most once.
    pub refused: Vec<Range<usize>>,
    moved: usize,
    /// By link: the receiver's region.
    pub keys: [Option<RegionKey>; MAX_LINKS],
    /// Some bytes went to one, and records have to tell of them, even if the rest go in frames.
    pub has_pushed: bool,
    pub offer: Offer,
    pub placement: Placement,
    /// Its part of the peer's unassigned bytes.
    pub unassigned: usize,
    /// By link: it leaves the rest to the others, until more is known.
    pub declined: [bool; MAX_LINKS],
    pub paced: bool,
    cancelling: bool,
}

impl Outbound {
    pub fn class(&self) -> Class {
        self.theirs.unwrap_or(self.ours).class
    }

    pub fn is_capped(&self) -> bool {
        self.ours.capped || self.theirs.is_some_and(|theirs| theirs.capped)
    }

    pub fn pin(&self) -> Option<u8> {
        // A short payload is not worth spreading, and its request took the quickest link.
        self.their_pin.or(self.ours.pin).or((self.layout.len() <= SMALL_MESSAGE).then_some(self.via.link))
    }

    /// Whether a link may take its next slice.
    pub fn is_offered(&self, links: &Links, link: u8) -> bool {
        links.allows(self.pin(), link) && !self.declined[usize::from(link)]
    }

    pub fn is_granted(&self) -> bool {
        self.end.is_some()
    }

    /// The bytes of this end's part that no link has taken, granted or not.
    pub fn left(&self) -> usize {
        self.end.unwrap_or(0) - self.started + self.refused.iter().map(Range::len).sum::<usize>()
    }
}

pub(super) fn wire_id(id: OutboundId) -> u64 {
    id.data().as_ffi()
}

impl Core {
    /// Starts a rendezvous, and puts its request in the packet.
    pub(super) fn add_request(&mut self, filling: &mut Filling<'_>, request: RequestId, send: &Queued, seq: u32) {
        let (state, flow) = (self.requests.get(request), &self.flows[send.flow]);
        let links = &self.peers[filling.via.peer as usize].links;
        let ours = flow.terms(send.class, send.priority, state.layout.contiguous().is_none(), links);
        let id = self.outbound.insert(Outbound {
            request,
            via: filling.via,
            flow: send.flow,
            layout: state.layout.clone(),
            order: send.order,
            request_lane: filling.lane,
            ours,
            theirs: None,
            their_pin: None,
            end: None,
            granted: 0,
            started: 0,
            refused: Vec::new(),
            moved: 0,
            keys: [None; MAX_LINKS],
            has_pushed: false,
            offer: Offer::None,
            placement: Placement::default(),
            unassigned: 0,
            declined: [false; MAX_LINKS],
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
        self.ping_with_request(filling.via, self.now(), &mut filling.packet.head);
        // Where the CPU is the link, a slice begun now would stand between the grant and the payload.
        if self.rails[self.peers[filling.via].rail()].profile.cpu_bound {
            self.pause_for_outbound(id, 0);
        }
    }

    /// The rendezvous that a peer's record names. A record may cross the end of its rendezvous, and then names none.
    pub(super) fn find_outbound(&self, peer: PeerId, id: u64) -> Option<OutboundId> {
        let id = KeyData::from_ffi(id).into();
        self.outbound.get(id).is_some_and(|outbound| outbound.via.peer == peer).then_some(id)
    }

    pub(super) fn outbound_is_tight(&self, outbound: &Outbound) -> bool {
        let (label, standing) = (self.flows[outbound.flow].label, outbound.class().standing());
        outbound.is_capped() || self.peers[outbound.via.peer as usize].is_tight(self.flows.ceiling(), label, standing)
    }

    fn pause_for_outbound(&mut self, id: OutboundId, moved: usize) {
        let outbound = &self.outbound[id];
        let (peer, class, len) = (outbound.via.peer, outbound.class(), outbound.layout.len());
        if len > SMALL_MESSAGE
            && !outbound.is_capped()
            && let Some(favoured) = self.favoured(peer, class, self.outbound_is_tight(outbound))
        {
            // While the receiver pulls, its CPU is taken though this end has nothing to move.
            let left = if outbound.offer.is_open() { len } else { outbound.end.unwrap_or(len) } - outbound.moved;
            self.pause_for(Way::Out, favoured, outbound.pin(), moved, left);
        }
    }

    /// Starts, renews or ends the pauses for a payload, on the rails that it may take.
    pub(super) fn pause_for(&mut self, way: Way, payload: Favoured, pin: Option<u8>, moved: usize, left: usize) {
        let (now, links) = (self.now(), &self.peers[payload.peer as usize].links);
        let takers = || links.open().filter(|&(link, _)| links.allows(pin, link));
        let count = takers().count();
        for (_, link) in takers() {
            self.rails[link.rail()].pause_for(way, payload, moved / count, left, now);
        }
    }

    /// A payload, if lower traffic is to wait for it.
    pub(super) fn favoured(&self, peer: PeerId, class: Class, tight: bool) -> Option<Favoured> {
        (self.has_qos_with(peer) && (class.is_urgent() || !tight)).then_some(Favoured { peer, class, tight })
    }

    pub(super) fn handle_grant(&mut self, peer: PeerId, grant: Grant) -> Result<(), Violation> {
        let Some(id) = self.find_outbound(peer, grant.id) else { return Ok(()) };
        let (outbound, upto, end) = (&mut self.outbound[id], grant.upto as usize, grant.end as usize);
        if upto < outbound.granted || upto > end || Some(end) < outbound.end || end > outbound.layout.len() {
            return Err(Violation("it granted bytes that the message does not have, or took a grant back"));
        }
        let has_terms = grant.flags & Grant::HAS_TERMS != 0 && self.strategy.has_qos();
        outbound.theirs = has_terms.then(|| grant.terms.try_into()).transpose()?;
        let (via, pin) = (outbound.via, wire::read_pin(grant.flags)?);
        let is_repinned = std::mem::replace(&mut outbound.their_pin, pin) != pin;
        let first = outbound.end.replace(end).is_none();
        outbound.granted = upto;
        if first && grant.flags & (Grant::HAS_KEY | Grant::PULLS) != 0 {
            let usable = self.peers[via].has_regions && outbound.layout.len() > SMALL_MESSAGE;
            let (Some(buffer), true) = (outbound.layout.contiguous(), usable) else {
                return Err(Violation("it asked for a direct copy that cannot be made"));
            };
            outbound.keys[usize::from(via.link)] = (grant.flags & Grant::HAS_KEY != 0).then_some(grant.key);
            if grant.flags & Grant::PULLS != 0 {
                outbound.offer = Offer::Exposing;
                let len = outbound.layout.len();
                self.expose(via, Owner::Outbound(id), buffer, len);
            }
        }
        if first {
            self.observe(self.outbound[id].request, |_| Turn::Granted);
        }
        // Each push adds a record, however few bytes were granted. Frames wait for room in their lane.
        if self.peers[via].control[Lane::Express as usize].len() >= CONTROL_BACKLOG {
            self.outbound[id].keys = [None; MAX_LINKS];
        }
        if is_repinned {
            self.reconsider(peer);
        }
        self.refresh_outbound(id);
        self.refresh_links(peer);
        self.finish_outbound(id);
        Ok(())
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
        let Outbound { request, via, has_pushed, .. } = self.remove_outbound(id);
        if has_pushed && self.peers[via].owes_records() {
            self.requests.get(request).stage = Stage::Flushing;
            self.push_control(via, Lane::Express, Control::Complete(request));
        } else {
            self.complete(request);
        }
    }

    pub(super) fn remove_outbound(&mut self, id: OutboundId) -> Outbound {
        let mut outbound = self.outbound.remove(id).expect("the rendezvous is under way");
        let state = &mut self.peers[outbound.via.peer as usize];
        outbound.placement.update(&mut state.links, Work::Payload(id), |_| None);
        state.unassigned -= outbound.unassigned;
        if outbound.declined.contains(&true) {
            state.declined.retain(|&other| other != id);
        }
        state.sends -= 1;
        outbound
    }

    /// Asks the receiver to give the message up. It will, unless it has matched it.
    pub(super) fn cancel_outbound(&mut self, id: OutboundId) {
        let outbound = &mut self.outbound[id];
        if outbound.end.is_none() && !std::mem::replace(&mut outbound.cancelling, true) {
            let (via, lane) = (outbound.via, outbound.request_lane);
            self.push_control(via, lane, Control::Record(Cancel { id: wire_id(id) }.into()));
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
        outbound.ours = flow.terms(class, priority, segmented, &self.peers[outbound.via.peer as usize].links);
        let (via, lane, retune) =
            (outbound.via, outbound.request_lane, Retune { id: wire_id(id), terms: outbound.ours.into() });
        self.push_control(via, lane, Control::Record(retune.into()));
        self.reconsider(via.peer);
        self.refresh_outbound(id);
        self.refresh_links(via.peer);
    }
}
