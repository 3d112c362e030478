//! A rendezvous at its receiver: it waits for a receive, is granted by priority, and its slices land.

use std::collections::hash_map::Entry;

use bytemuck::Zeroable;
use stratos_drivers::{Lane, RegionKey};
use stratos_strategies::{Class, Job, SMALL_MESSAGE};

use super::flows::Paced;
use super::matching::Place;
use super::peer::Control;
use super::rail::Way;
use super::regions::{Owner, Pull};
use super::window::Admission;
use super::wire::{Grant, Refuse, Request, Seen, Slice, Terms, Violation, WireTerms, flag};
use super::{Core, FlowId, InboundId, PeerId, RequestId, Time};
use crate::Copying;
use crate::data::Layout;

pub(super) struct Inbound {
    pub peer: PeerId,
    /// The sender's name for it.
    pub wire_id: u64,
    pub label: u32,
    pub seq: u32,
    order: u64,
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
    flow: FlowId,
    pub layout: Layout,
    /// This end's terms, if the flow has a QoS here.
    ours: Option<Terms>,
    /// The bytes that fit the buffer.
    pub size: usize,
    pub end: usize,
    pub granted: usize,
    /// Bytes that the sender has said it is moving. Since it cannot say more than were granted, none is still being
    /// written when all have arrived.
    claimed: usize,
    arrived: usize,
    /// Granted bytes that are in the rail's window.
    counted: usize,
    /// This end's region.
    pub key: Option<RegionKey>,
    /// The driver is exposing or revoking it.
    pub region_busy: bool,
    pub pull: Pull,
    pub placed: Option<Job>,
    /// Held back by a rate cap, or because the sender is silent.
    held: bool,
    /// Cannot complete until its records have left: the sender completes by them, and not by moving bytes.
    owes_sender: bool,
}

/// Where a frame's payload goes. The buffer stays lent until the landing has been handed back to the core.
pub(crate) struct Landing {
    pub layout: Layout,
    pub offset: usize,
    pub len: usize,
    of: InboundId,
    pub(super) seen: Option<Seen>,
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

    fn class(&self) -> Class {
        self.ours().unwrap_or(self.theirs).class
    }

    fn is_capped_here(&self) -> bool {
        self.ours().is_some_and(|ours| ours.capped)
    }
}

impl Core {
    pub(super) fn add_inbound(&mut self, peer: PeerId, request: &Request) -> Result<InboundId, Violation> {
        let (theirs, order) = (self.heed(request.terms.try_into()?), self.take_order());
        let Entry::Vacant(entry) = self.peers[peer as usize].inbound.entry(request.id) else {
            return Err(Violation("it gave two messages one name"));
        };
        let Request { id: wire_id, flow: label, seq, .. } = *request;
        Ok(*entry.insert(self.inbound.insert(Inbound { peer, wire_id, label, seq, order, theirs, wait: Wait::Early })))
    }

    /// What counts of a sender's terms under this session's strategy.
    fn heed(&self, terms: Terms) -> Terms {
        if self.strategy.has_qos() { terms } else { Terms { class: Class::PLAIN, capped: false, ..terms } }
    }

    pub(super) fn remove_inbound(&mut self, id: InboundId) -> Inbound {
        let mut inbound = self.inbound.remove(id).expect("the rendezvous is under way");
        let state = &mut self.peers[inbound.peer as usize];
        state.inbound.remove(&inbound.wire_id);
        if let Wait::Matched(transfer) = &mut inbound.wait {
            self.rails[state.link.rail()].receivers.update(id, &mut transfer.placed, None);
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
        let Inbound { peer, wire_id, .. } = self.remove_inbound(id);
        self.push_record(peer, Refuse { id: wire_id, closing: closing.into() });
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
        let state = &self.peers[inbound.peer as usize];
        inbound.theirs.capped
            || inbound.is_capped_here()
            || state.is_tight(self.flows.ceiling(), inbound.label, inbound.class().standing())
    }

    fn terms_here(&mut self, request: RequestId, theirs: &Terms) -> Option<Terms> {
        let request = self.requests.get(request);
        let flow = &self.flows[request.flow];
        let class = || flow.class(&self.strategy, request.status.tag, request.status.len, theirs.priority);
        flow.has_qos().then(|| flow.terms(class(), theirs.priority, false))
    }

    /// A receive takes `size` bytes of the message. Chooses how they will move, and starts.
    pub(super) fn start_inbound(&mut self, id: InboundId, request: RequestId, size: usize) {
        let Inbound { peer, theirs, .. } = self.inbound[id];
        let ours = self.terms_here(request, &theirs);
        let state = self.requests.get(request);
        let (flow, buffer) = (state.flow, state.layout.contiguous());
        self.inbound[id].wait = Wait::Matched(Box::new(Transfer {
            request,
            flow,
            layout: state.layout.clone(),
            ours,
            size,
            end: size,
            granted: 0,
            claimed: 0,
            arrived: 0,
            counted: 0,
            key: None,
            region_busy: false,
            pull: Pull::None,
            placed: None,
            held: false,
            owes_sender: size == 0,
        }));
        self.pause_for_inbound(id, 0);

        let link = &self.peers[peer as usize].link;
        let (profile, tight) = (&self.rails[link.rail()].profile, self.inbound_is_tight(&self.inbound[id]));
        let direct = match (self.flows[flow].copying(), theirs.copying) {
            (Copying::Copy, _) | (_, Copying::Copy) => false,
            (Copying::ZeroCopy, _) | (_, Copying::ZeroCopy) => size > SMALL_MESSAGE,
            // Where the CPU copies, a tight slice is too short to pay for a system call.
            (Copying::Auto, Copying::Auto) => size >= profile.regions_from && !(tight && profile.cpu_bound),
        };
        match buffer.filter(|_| direct && link.has_regions && !theirs.segmented) {
            Some(buffer) => {
                let transfer = self.inbound[id].matched();
                transfer.region_busy = true;
                if profile.cpu_bound && !tight {
                    // Two processors copy faster than one.
                    (transfer.end, transfer.pull, transfer.owes_sender) = (size / 2, Pull::Asked, true);
                }
                self.expose(peer, Owner::Inbound(id), buffer, size);
            }
            None => self.start_granting(id),
        }
    }

    /// Grants the sender's part at once if nothing could go ahead of it, and otherwise puts it in line.
    pub(super) fn start_granting(&mut self, id: InboundId) {
        let inbound = &self.inbound[id];
        let transfer = inbound.transfer().expect("the rendezvous is matched");
        let express = inbound.class().is_urgent() && transfer.size <= SMALL_MESSAGE && !inbound.is_capped_here();
        if transfer.size == 0 || express || !matches!(transfer.pull, Pull::None) || !self.inbound_is_tight(inbound) {
            self.grant_all(id);
            self.finish_inbound(id);
        } else {
            self.refresh_inbound(id);
        }
    }

    pub(super) fn grant_all(&mut self, id: InboundId) {
        let transfer = self.inbound[id].matched();
        transfer.granted = transfer.end;
        self.send_grant(id);
        self.refresh_inbound(id);
    }

    fn send_grant(&mut self, id: InboundId) {
        let inbound = &mut self.inbound[id];
        let (peer, wire_id, transfer) = (inbound.peer, inbound.wire_id, inbound.matched());
        let grant = Grant {
            id: wire_id,
            upto: transfer.granted as u64,
            end: transfer.end as u64,
            flags: flag(Grant::HAS_KEY, transfer.key.is_some())
                | flag(Grant::HAS_TERMS, transfer.ours.is_some())
                | flag(Grant::PULLS, matches!(transfer.pull, Pull::Asked)),
            key: transfer.key.unwrap_or_default(),
            terms: transfer.ours.map_or(WireTerms::zeroed(), Into::into),
        };
        self.push_record(peer, grant);
    }

    /// Brings a transfer's job up to date: it grants until all is granted, and then pulls.
    pub(super) fn refresh_inbound(&mut self, id: InboundId) {
        let inbound = &self.inbound[id];
        let (rail, Some(transfer)) = (self.peers[inbound.peer as usize].link.rail(), inbound.transfer()) else {
            return;
        };
        let step = match transfer.end - transfer.granted {
            0 => transfer.left_to_pull().min(self.rails[rail].slice(Way::In, self.inbound_is_tight(inbound), true)),
            left => left.min(self.rails[rail].windows[Way::In as usize].batch(inbound.peer)),
        };
        let account = u64::from(inbound.peer) << 32 | u64::from(inbound.label);
        let job = Job { class: inbound.class(), account, order: inbound.order, step: step as u32 };
        let ready = step > 0 && !transfer.held && !transfer.region_busy;
        self.rails[rail].receivers.update(id, &mut self.inbound[id].matched().placed, ready.then_some(job));
    }

    pub(super) fn resume_inbound(&mut self, id: InboundId) {
        if let Some(inbound) = self.inbound.get_mut(id) {
            inbound.matched().held = false;
            self.refresh_inbound(id);
        }
    }

    /// Makes grants out of a rail's window, in the scheduler's order.
    pub(super) fn grant_on(&mut self, rail: usize) {
        let now = self.now();
        while let Some((id, job)) = self.rails[rail].receivers.pick() {
            let transfer = self.inbound[id].matched();
            // It is the turn of a pull, which may have a timer of its own.
            if transfer.granted == transfer.end {
                break;
            }
            self.rails[rail].retry_at[Way::In as usize] = None;
            if !self.grant_step(rail, id, &job, now) {
                break;
            }
        }
    }

    /// Grants a batch, or sets the transfer aside. Gives false if it has to wait where it is.
    fn grant_step(&mut self, rail: usize, id: InboundId, job: &Job, now: Time) -> bool {
        if !self.inbound_is_tight(&self.inbound[id]) {
            self.grant_all(id);
            self.resume_stalled(self.inbound[id].peer);
            return true;
        }
        let (inbound, rail) = (&mut self.inbound[id], &mut self.rails[rail]);
        // A sender that paces itself would sit on its part of the window. Its own window bounds it instead.
        let (peer, counts) = (inbound.peer, !inbound.theirs.capped);
        let whole = !counts && !inbound.is_capped_here();
        let transfer = inbound.matched();
        let bytes = if whole {
            transfer.end - transfer.granted
        } else {
            (job.step as usize).min(transfer.end - transfer.granted)
        };
        let paced = self.flows.hold_back(transfer.flow, Way::In, job, Paced::Inbound(id), now);
        match (!paced).then(|| rail.admit(Way::In, job, job.step as usize, counts.then_some((peer, bytes)), now)) {
            None => transfer.held = true,
            Some(Admission::Stalled) => {
                transfer.held = true;
                self.peers[peer as usize].link.stalled.push(id, job);
            }
            Some(Admission::Full(_)) => return false,
            Some(Admission::Open) => {
                rail.receivers.charge(job, job.step as usize);
                self.flows[transfer.flow].pace(Way::In, bytes, now);
                transfer.granted += bytes;
                if counts {
                    transfer.counted += bytes;
                    rail.window(Way::In).put(peer, bytes, now);
                }
                let is_granted = transfer.granted == transfer.end;
                self.send_grant(id);
                if is_granted {
                    self.resume_stalled(peer);
                }
            }
        }
        self.refresh_inbound(id);
        true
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
        Ok(Landing { layout: transfer.layout.clone(), offset, len, of, seen: None })
    }

    /// All of a frame's payload is in its place.
    pub fn handle_landed(&mut self, peer: PeerId, landing: Landing) {
        if let Some(seen) = landing.seen {
            self.push_record(peer, seen);
        }
        self.handle_arrived(landing.of, landing.len);
    }

    /// Bytes are in the buffer, by whatever means.
    pub(super) fn handle_arrived(&mut self, id: InboundId, len: usize) {
        let transfer = self.inbound[id].matched();
        transfer.arrived += len;
        let counted = len.min(transfer.counted);
        if counted > 0 {
            transfer.counted -= counted;
            let (now, peer) = (self.now(), self.inbound[id].peer);
            self.rails[self.peers[peer as usize].link.rail()].window(Way::In).take(peer, counted, now);
        }
        // Bytes that were not counted too: theirs may be the head of a line.
        self.resume_stalled(self.inbound[id].peer);
        self.pause_for_inbound(id, len);
        self.finish_inbound(id);
    }

    fn resume_stalled(&mut self, peer: PeerId) {
        if self.peers[peer as usize].link.stalled.is_empty() {
            return;
        }
        let mut stalled = std::mem::take(&mut self.peers[peer as usize].link.stalled);
        stalled.resume_heads(|id| {
            self.resume_inbound(id);
            self.inbound.get(id).and_then(Inbound::transfer).is_some_and(|transfer| transfer.granted < transfer.end)
        });
        self.peers[peer as usize].link.stalled = stalled;
    }

    fn pause_for_inbound(&mut self, id: InboundId, moved: usize) {
        let inbound = &self.inbound[id];
        let (peer, class, Some(transfer)) = (inbound.peer, inbound.class(), inbound.transfer()) else { return };
        let capped = inbound.theirs.capped || inbound.is_capped_here();
        if transfer.size > SMALL_MESSAGE
            && !capped
            && let Some(favoured) = self.favoured(peer, class, self.inbound_is_tight(inbound))
        {
            let (left, now) = (transfer.size - transfer.arrived, self.now());
            self.rails[self.peers[peer as usize].link.rail()].pause_for(Way::In, favoured, moved, left, now);
        }
    }

    /// Completes the receive, if all its bytes are there and the peer is clear of its buffer.
    pub(super) fn finish_inbound(&mut self, id: InboundId) {
        let peer = self.inbound[id].peer;
        let transfer = self.inbound[id].matched();
        if transfer.arrived < transfer.size || transfer.region_busy || !matches!(transfer.pull, Pull::None) {
            return;
        }
        if let Some(key) = transfer.key.take() {
            transfer.region_busy = true;
            return self.revoke(peer, Owner::Inbound(id), key);
        }
        let (request, owes_sender) = (transfer.request, transfer.owes_sender);
        self.remove_inbound(id);
        if owes_sender && self.peers[peer as usize].owes_records() {
            self.push_control(peer, Lane::Express, Control::Complete(request));
        } else {
            self.complete(request);
        }
    }

    pub(super) fn handle_retune(&mut self, peer: PeerId, id: u64, terms: Terms) {
        let Some(&id) = self.peers[peer as usize].inbound.get(&id) else { return };
        let terms = self.heed(terms);
        let inbound = &mut self.inbound[id];
        inbound.theirs = terms;
        if let (Wait::Matched(transfer), true) = (&mut inbound.wait, terms.capped) {
            let rail = &mut self.rails[self.peers[peer as usize].link.rail()];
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
        let ours = self.terms_here(request, &theirs);
        let transfer = self.inbound[id].matched();
        // If it is still to be held back, that is now in another place.
        (transfer.ours, transfer.held) = (ours, false);
        if transfer.claimed < transfer.granted {
            self.send_grant(id);
        }
        self.refresh_inbound(id);
    }
}
