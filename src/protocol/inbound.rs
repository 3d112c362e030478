//! A rendezvous at its receiver: it waits for a receive, and once it has been granted its slices land.

use std::collections::hash_map::Entry;

use smallvec::SmallVec;
use stratos_drivers::{Lane, RegionKey};
use stratos_strategies::{Class, Job, SMALL_MESSAGE};

use super::link::{Control, MAX_LINKS, Via};
use super::matching::Place;
use super::rail::Way;
use super::regions::{Owner, Pull};
use super::wire::{LongEager, Refuse, Request, Seen, Slice, Terms, Violation};
use super::{Core, FlowId, InboundId, PeerId, RequestId, Time};
use crate::Copying;
use crate::data::Layout;

pub(super) struct Inbound {
    /// The link of the request. Records about it take that, and its grants come out of that rail's window.
    pub via: Via,
    /// The sender's name for it.
    pub wire_id: u64,
    pub label: u32,
    pub seq: u32,
    pub order: u64,
    pub theirs: Terms,
    pub wait: Wait,
}

pub(super) enum Wait {
    /// For earlier envelopes of its flow.
    Early,
    Unexpected(Place),
    /// For the caller of a matched probe to name a buffer.
    Claimed,
    /// For its bytes.
    Matched(Box<Transfer>),
}

/// The sender moves the bytes below `end`, and this end pulls the rest. Always `claimed <= granted <= end <= size`.
pub(super) struct Transfer {
    pub request: RequestId,
    pub flow: FlowId,
    pub layout: Layout,
    pub matched_at: Time,
    /// This end's terms, if the flow has a QoS here.
    pub ours: Option<Terms>,
    /// The link to which the flow is pinned here.
    pub pin: Option<u8>,
    /// The bytes that fit the buffer.
    pub size: usize,
    pub end: usize,
    pub granted: usize,
    /// Bytes that the sender has said it is moving. Since it cannot say more than were granted, none is still being
    /// written when all have arrived.
    claimed: usize,
    arrived: usize,
    /// Granted bytes that are in the rail's window.
    pub counted: usize,
    /// By link: this end's region.
    pub keys: [Option<RegionKey>; MAX_LINKS],
    /// How many of those the drivers are exposing or revoking.
    pub regions_busy: usize,
    pub pull: Pull,
    pub placed: Option<Job>,
    /// Held back by a rate cap, or because the sender is silent.
    pub held: bool,
    /// Cannot complete until its records have left: the sender completes by them, and not by moving bytes.
    owes_sender: bool,
}

/// Where a frame's payload goes. The buffer stays lent until the landing has been handed back to the core.
pub(crate) struct Landing {
    pub layout: Layout,
    pub offset: usize,
    pub len: usize,
    purpose: Purpose,
    pub(super) seen: Option<Seen>,
}

pub(super) enum Purpose {
    Slice(InboundId),
    /// A long eager message, in the buffer of its receive.
    Receive(InboundId),
    /// One that has no receive yet, in this buffer.
    Kept(LongEager, Vec<u8>),
}

impl Landing {
    pub(super) fn new(layout: Layout, offset: usize, len: usize, purpose: Purpose) -> Landing {
        Landing { layout, offset, len, purpose, seen: None }
    }
}

impl Transfer {
    fn new(request: RequestId, flow: FlowId, layout: Layout, size: usize, matched_at: Time) -> Transfer {
        Transfer {
            request,
            flow,
            layout,
            matched_at,
            ours: None,
            pin: None,
            size,
            end: size,
            granted: 0,
            claimed: 0,
            arrived: 0,
            counted: 0,
            keys: [None; MAX_LINKS],
            regions_busy: 0,
            pull: Pull::None,
            placed: None,
            held: false,
            owes_sender: size == 0,
        }
    }

    /// One whose sender is moving all of it already.
    pub fn under_way(request: RequestId, flow: FlowId, layout: Layout, size: usize, matched_at: Time) -> Transfer {
        Transfer { granted: size, claimed: size, ..Transfer::new(request, flow, layout, size, matched_at) }
    }
}

impl Inbound {
    pub fn transfer(&self) -> Option<&Transfer> {
        if let Wait::Matched(transfer) = &self.wait { Some(transfer) } else { None }
    }

    pub fn matched(&mut self) -> &mut Transfer {
        let Wait::Matched(transfer) = &mut self.wait else { unreachable!("the rendezvous is matched") };
        transfer
    }

    /// The receive, if it has all its bytes and waits only for the driver to let go of its buffer.
    pub fn filled(&self) -> Option<RequestId> {
        self.transfer().filter(|transfer| transfer.arrived == transfer.size).map(|transfer| transfer.request)
    }

    pub fn is_for(&self, flow: FlowId) -> bool {
        self.transfer().is_some_and(|transfer| transfer.flow == flow)
    }

    fn ours(&self) -> Option<Terms> {
        self.transfer()?.ours
    }

    pub fn class(&self) -> Class {
        self.ours().unwrap_or(self.theirs).class
    }

    pub fn is_capped_here(&self) -> bool {
        self.ours().is_some_and(|ours| ours.capped)
    }

    pub fn is_capped(&self) -> bool {
        self.theirs.capped || self.is_capped_here()
    }

    fn pin(&self) -> Option<u8> {
        self.transfer().and_then(|transfer| transfer.pin).or(self.theirs.pin)
    }
}

impl Core {
    pub(super) fn add_inbound(&mut self, via: Via, request: &Request) -> Result<InboundId, Violation> {
        let (theirs, order) = (self.heed(request.terms.try_into()?), self.take_order());
        let Entry::Vacant(entry) = self.peers[via.peer as usize].inbound.entry(request.id) else {
            return Err(Violation("it gave two messages one name"));
        };
        let Request { id: wire_id, flow: label, seq, .. } = *request;
        Ok(*entry.insert(self.inbound.insert(Inbound { via, wire_id, label, seq, order, theirs, wait: Wait::Early })))
    }

    /// What counts of a sender's terms under this session's strategy.
    fn heed(&self, terms: Terms) -> Terms {
        if self.strategy.has_qos() { terms } else { Terms { class: Class::PLAIN, capped: false, ..terms } }
    }

    pub(super) fn remove_inbound(&mut self, id: InboundId) -> Inbound {
        let mut inbound = self.inbound.remove(id).expect("the rendezvous is under way");
        let state = &mut self.peers[inbound.via.peer as usize];
        state.inbound.remove(&inbound.wire_id);
        if let Wait::Matched(transfer) = &mut inbound.wait {
            self.rails[state.links[inbound.via.link].rail()].receivers.update(id, &mut transfer.placed, None);
        }
        inbound
    }

    /// The matched rendezvous that a peer's record names.
    pub(super) fn find_transfer(&self, peer: PeerId, id: u64) -> Result<InboundId, Violation> {
        let found = self.peers[peer as usize].inbound.get(&id).copied();
        found.filter(|&id| self.inbound[id].transfer().is_some()).ok_or(Violation("it moved a message with no grant"))
    }

    /// Tells the sender that an unmatched message will never be received.
    pub(super) fn refuse(&mut self, id: InboundId, closing: bool) {
        let Inbound { via, wire_id, .. } = self.remove_inbound(id);
        self.push_record(via, Refuse { id: wire_id, closing: closing.into() });
    }

    pub(super) fn handle_cancel(&mut self, peer: PeerId, id: u64) {
        let Some(&id) = self.peers[peer as usize].inbound.get(&id) else { return };
        match self.inbound[id].wait {
            // The envelope keeps its place in the flow, and is dropped when its turn comes.
            Wait::Early => {}
            Wait::Unexpected(place) => {
                let arrival = self.unexpected.remove(place);
                self.return_credit(&arrival);
            }
            Wait::Claimed | Wait::Matched(_) => return,
        }
        self.refuse(id, false);
    }

    pub(super) fn inbound_is_tight(&self, inbound: &Inbound) -> bool {
        let state = &self.peers[inbound.via.peer as usize];
        inbound.is_capped() || state.is_tight(self.flows.ceiling(), inbound.label, inbound.class().standing())
    }

    /// This end's terms for a receive, if it has any, and its pin.
    fn terms_here(&mut self, peer: PeerId, request: RequestId, theirs: &Terms) -> (Option<Terms>, Option<u8>) {
        let (request, links) = (self.requests.get(request), &self.peers[peer as usize].links);
        let flow = &self.flows[request.flow];
        let class = || flow.class(&self.strategy, request.status.tag, request.status.len, theirs.priority);
        (flow.has_qos().then(|| flow.terms(class(), theirs.priority, false, links)), links.pinned(flow.rail()))
    }

    /// A receive takes `size` bytes of the message. Chooses how they will move, and starts.
    pub(super) fn start_inbound(&mut self, id: InboundId, request: RequestId, size: usize) {
        let Inbound { via, theirs, .. } = self.inbound[id];
        let ((ours, pin), matched_at) = (self.terms_here(via.peer, request, &theirs), self.now());
        self.peers[via.peer as usize].stopwatch.start(id);
        let state = self.requests.get(request);
        let (flow, buffer) = (state.flow, state.layout.contiguous());
        let transfer = Transfer { ours, pin, ..Transfer::new(request, flow, state.layout.clone(), size, matched_at) };
        self.inbound[id].wait = Wait::Matched(Box::new(transfer));
        self.pause_for_inbound(id, 0);

        let links = &self.peers[via.peer as usize].links;
        let (profile, tight) = (&self.rails[links[via.link].rail()].profile, self.inbound_is_tight(&self.inbound[id]));
        let direct = match (self.flows[flow].copying(), theirs.copying) {
            (Copying::Copy, _) | (_, Copying::Copy) => false,
            (Copying::ZeroCopy, _) | (_, Copying::ZeroCopy) => size > SMALL_MESSAGE,
            (Copying::Auto, Copying::Auto) => size >= profile.regions_from && (!tight || profile.tight_regions),
        };
        let Some(buffer) = buffer.filter(|_| direct && !theirs.segmented) else { return self.start_granting(id) };
        let (pin, transfer) = (self.inbound[id].pin(), self.inbound[id].matched());
        let takers = links.open().filter(|&(link, state)| state.has_regions && links.allows(pin, link));
        let takers: SmallVec<[u8; MAX_LINKS]> = takers.map(|(link, _)| link).collect();
        if takers.is_empty() {
            return self.start_granting(id);
        } else if profile.copies_alone && !tight && !links.are_several() {
            // Two processors copy faster than one.
            (transfer.end, transfer.pull, transfer.owes_sender) = (size / 2, Pull::Asked, true);
        }
        transfer.regions_busy = takers.len();
        takers.into_iter().for_each(|link| self.expose(Via { link, ..via }, Owner::Inbound(id), buffer, size));
    }

    /// The sender says that it is moving `len` more bytes.
    pub(super) fn claim(&mut self, id: InboundId, len: usize) -> Result<&mut Transfer, Violation> {
        let transfer = self.inbound[id].matched();
        if len == 0 || len > transfer.granted - transfer.claimed {
            return Err(Violation("it moved more of a message than was granted"));
        }
        transfer.claimed += len;
        Ok(transfer)
    }

    pub(super) fn handle_slice(&mut self, peer: PeerId, slice: Slice, len: usize) -> Result<Landing, Violation> {
        let (of, offset) = (self.find_transfer(peer, slice.id)?, slice.offset as usize);
        let transfer = self.claim(of, len)?;
        if offset > transfer.granted - len {
            return Err(Violation("it sent a slice from outside its grant"));
        }
        Ok(Landing::new(transfer.layout.clone(), offset, len, Purpose::Slice(of)))
    }

    /// So many more bytes of a frame's payload are in their place.
    pub fn handle_landing(&mut self, via: Via, landing: &Landing, bytes: usize) {
        if let Purpose::Slice(id) | Purpose::Receive(id) = landing.purpose {
            self.time_arrival(via, id, bytes);
        }
    }

    /// All of them are.
    pub fn handle_landed(&mut self, via: Via, landing: Landing) -> Result<(), Violation> {
        if let Some(seen) = landing.seen {
            self.push_record(via, seen);
        }
        match landing.purpose {
            Purpose::Slice(id) => self.handle_arrived(id, landing.len),
            Purpose::Receive(id) => self.finish_long_eager(id),
            Purpose::Kept(envelope, bytes) => self.keep_long_eager(via.peer, envelope, bytes)?,
        }
        Ok(())
    }

    /// Bytes are in the buffer, by whatever means.
    pub(super) fn handle_arrived(&mut self, id: InboundId, len: usize) {
        let transfer = self.inbound[id].matched();
        transfer.arrived += len;
        let counted = len.min(transfer.counted);
        if counted > 0 {
            transfer.counted -= counted;
            let (now, via) = (self.now(), self.inbound[id].via);
            self.rails[self.peers[via].rail()].window(Way::In).take(via.peer, counted, now);
        }
        // Bytes that were not counted too: theirs may be the head of a line.
        self.resume_stalled(self.inbound[id].via.peer);
        self.pause_for_inbound(id, len);
        self.finish_inbound(id);
    }

    fn pause_for_inbound(&mut self, id: InboundId, moved: usize) {
        let inbound = &self.inbound[id];
        let (peer, class, Some(transfer)) = (inbound.via.peer, inbound.class(), inbound.transfer()) else { return };
        if transfer.size > SMALL_MESSAGE
            && !inbound.is_capped()
            && let Some(favoured) = self.favoured(peer, class, self.inbound_is_tight(inbound))
        {
            self.pause_for(Way::In, favoured, inbound.pin(), moved, transfer.size - transfer.arrived);
        }
    }

    /// Completes the receive, if all its bytes are there and the peer is clear of its buffer.
    pub(super) fn finish_inbound(&mut self, id: InboundId) {
        let via = self.inbound[id].via;
        let transfer = self.inbound[id].matched();
        if transfer.arrived < transfer.size || transfer.regions_busy > 0 || !matches!(transfer.pull, Pull::None) {
            return;
        }
        transfer.regions_busy = transfer.keys.iter().flatten().count();
        if transfer.regions_busy > 0 {
            let keys = (0..).zip(std::mem::take(&mut transfer.keys)).filter_map(|(link, key)| Some((link, key?)));
            return keys.for_each(|(link, key)| self.revoke(Via { link, ..via }, Owner::Inbound(id), key));
        }
        let Transfer { request, owes_sender, size, matched_at, .. } = *transfer;
        let inbound = self.remove_inbound(id);
        if owes_sender && self.peers[via].owes_records() {
            self.push_control(via, Lane::Express, Control::Complete(request));
        } else {
            self.complete(request);
        }
        if self.peers[via.peer as usize].stopwatch.stop(id) && !inbound.is_capped() && inbound.pin().is_none() {
            self.time_message(via, size, matched_at);
        }
    }

    pub(super) fn handle_retune(&mut self, peer: PeerId, id: u64, terms: Terms) {
        let Some(&id) = self.peers[peer as usize].inbound.get(&id) else { return };
        let terms = self.heed(terms);
        let inbound = &mut self.inbound[id];
        inbound.theirs = terms;
        let via = inbound.via;
        if let (Wait::Matched(transfer), true) = (&mut inbound.wait, terms.capped) {
            let rail = &mut self.rails[self.peers[via].rail()];
            rail.window(Way::In).forget(peer, std::mem::take(&mut transfer.counted));
            let pulls = transfer.left_to_pull() > 0;
            self.resume_stalled(peer);
            if pulls {
                self.leave_rest_to_sender(id);
            }
        }
        self.refresh_inbound(id);
    }

    /// Takes up the flow's new QoS, and tells a sender that has grants to serve.
    pub(super) fn reclassify_inbound(&mut self, id: InboundId) {
        let (theirs, request) = (self.inbound[id].theirs, self.inbound[id].matched().request);
        let (ours, pin) = self.terms_here(self.inbound[id].via.peer, request, &theirs);
        let transfer = self.inbound[id].matched();
        // If it is still to be held back, that is now in another place.
        (transfer.ours, transfer.pin, transfer.held) = (ours, pin, false);
        if transfer.claimed < transfer.granted {
            self.send_grant(id);
        }
        self.refresh_inbound(id);
    }
}
