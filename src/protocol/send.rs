//! The collect layer: a send waits in its stream, whose head competes for a lane.

use stratos_drivers::Lane;
use stratos_strategies::{Class, Job, SMALL_MESSAGE};

use super::ceiling::Ceiling;
use super::flows::Flows;
use super::link::{Via, Work};
use super::peer::PeerState;
use super::requests::Stage;
use super::stream::Queued;
use super::wire::{Credit, Eager, MALFORMED, Record, Violation};
use super::{Channel, Core, FlowId, PeerId, RequestId, Way};
use crate::data::Layout;
use crate::{Copying, Error, Status};

/// Set in the order of every job but a rendezvous request. Requests are tiny and start a round trip, so among equals
/// they go first.
pub(super) const AFTER_REQUESTS: u64 = 1 << 63;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct SendOptions {
    pub priority: Option<i32>,
    pub synchronous: bool,
    pub channel: Channel,
}

impl SendOptions {
    /// Whether the message may take a shortcut.
    #[inline(always)]
    pub fn is_plain(&self) -> bool {
        self.priority.is_none() && !self.synchronous
    }
}

/// A send that has been queued.
pub(crate) struct Sending {
    pub request: RequestId,
    /// The link and the lane that it will leave by.
    pub via: Via,
    pub lane: Lane,
    /// The length of its record, if that is not urgent, and so may wait a little for company.
    pub short: Option<usize>,
}

/// How an envelope would leave if it left now.
#[derive(Clone, Copy)]
pub(super) struct Route {
    pub link: u8,
    pub lane: Lane,
    /// The whole message goes with it, credit allowing.
    pub eager: bool,
}

impl PeerState {
    #[inline(always)]
    pub(super) fn route(&self, ours: Ceiling, label: u32, class: &Class, len: usize, copying: Copying) -> Route {
        let lane = if class.is_urgent() { Lane::Express } else { Lane::Main };
        if len <= SMALL_MESSAGE {
            return Route { link: self.quickest, lane, eager: true };
        }
        // A longer eager message is a slice that cannot be cut, so only what nothing outranks may be one.
        let eager = len <= self.eager_limit
            && copying != Copying::ZeroCopy
            && !self.is_tight(ours, label, class.standing())
            && (lane == Lane::Main || self.allowances[Lane::Main as usize].covers(len));
        Route { link: self.quickest, lane: if eager { Lane::Main } else { lane }, eager }
    }

    /// The route of the head of a stream, which travels in `class`.
    pub(super) fn route_of(&self, flows: &Flows, stream: u32, send: &Queued, class: &Class) -> Route {
        let flow = &flows[send.flow];
        // A message that has been lent its class is tight or not by its own.
        let route = if send.synchronous || (send.len > SMALL_MESSAGE && *class != send.class) {
            Route {
                link: self.quickest,
                lane: if class.is_urgent() { Lane::Express } else { Lane::Main },
                eager: false,
            }
        } else {
            self.route(flows.ceiling(), flow.label, class, send.len, flow.copying())
        };
        // It could not be matched before the envelope ahead of it, which may not leave until this end's next call.
        let stream = &self.streams[stream as usize];
        if stream.is_held_up(&self.links[stream.last_main_link]) {
            return Route { link: stream.last_main_link, lane: Lane::Main, ..route };
        }
        Route { link: self.links.pinned(flow.rail()).unwrap_or(route.link), ..route }
    }
}

impl Core {
    /// Queues a send to a peer that has not gone.
    pub fn post_send(&mut self, flow: FlowId, peer: PeerId, tag: u64, layout: Layout, options: SendOptions) -> Sending {
        let SendOptions { priority, synchronous, channel } = options;
        if let Some(priority) = priority.filter(|_| self.strategy.has_qos()) {
            let before = self.flows.ceiling();
            self.flows.note_priority(flow, priority);
            self.announce_change(before);
        }
        let (len, is_contiguous, order) = (layout.len(), layout.contiguous().is_some(), self.take_order());
        let class = self.flows[flow].class(&self.strategy, tag, len, priority);
        let state = &mut self.peers[peer as usize];
        let stream = state.stream_of(self.flows[flow].label);
        let status = Status { peer: state.handle, tag, len };
        let request = self.new_request(flow, status, layout, Stage::Queued { stream, order });
        self.observe_begin(Way::Out, request);

        let state = &mut self.peers[peer as usize];
        state.sends += 1;
        let send =
            Queued { request: Some(request), flow, order, len, is_contiguous, class, priority, synchronous, channel };
        let route = state.route_of(&self.flows, stream, &send, &class);
        let Route { link, lane, eager } = self.long_route(peer, &send, &class, route).unwrap_or(route);
        let can_gather = !class.is_urgent() && !synchronous;
        let short = can_gather.then_some(if eager { Eager::OVERHEAD + len } else { Record::MAX_LEN });
        if self.peers[peer as usize].streams[stream as usize].push(send) {
            self.refresh_stream(peer, stream);
            self.refresh_links(peer);
        }
        Sending { request, via: Via { peer, link }, lane, short }
    }

    /// Brings a stream's job up to date with its head.
    pub(super) fn refresh_stream(&mut self, peer: PeerId, index: u32) {
        let state = &self.peers[peer as usize];
        let stream = &state.streams[index as usize];
        let new = stream.head().filter(|_| !stream.paced).and_then(|(send, class)| {
            let route = state.route_of(&self.flows, index, send, &class);
            let long = self.long_route(peer, send, &class, route);
            let Route { link, lane, eager } = long.unwrap_or(route);
            let (order, step) = if eager || long.is_some() {
                (send.order | AFTER_REQUESTS, Eager::OVERHEAD + send.len)
            } else {
                (send.order, Record::MAX_LEN)
            };
            let job = Job { class, account: stream.label.into(), order, step: step as u32 };
            (stream.lacks_credit != Some(lane)).then_some((link, lane, job))
        });
        let state = &mut self.peers[peer as usize];
        let on = |number| new.and_then(|(link, lane, job)| (link == number).then_some((lane, job)));
        state.streams[index as usize].placement.update(&mut state.links, Work::Envelopes(index), on);
    }

    pub(super) fn cancel_queued(&mut self, id: RequestId, stream: u32, order: u64) {
        let peer = self.requests.get(id).status.peer.index;
        let state = &mut self.peers[peer as usize];
        state.sends -= 1;
        let queue = &mut state.streams[stream as usize];
        queue.cancel(order);
        // The next message may need less.
        queue.lacks_credit = None;
        self.refresh_stream(peer, stream);
        self.refresh_links(peer);
        self.fail(id, Error::Cancelled);
    }

    /// Ranks anew the messages that a flow has queued for a peer. Their order stays.
    pub(super) fn reclassify_queued(&mut self, peer: PeerId, flow: FlowId) {
        let (flow, state) = (&self.flows[flow], &mut self.peers[peer as usize]);
        let Some(index) = state.find_stream(flow.label) else { return };
        let stream = &mut state.streams[index as usize];
        for (request, send) in stream.drain() {
            let tag = self.requests.get(request).status.tag;
            stream.push(Queued { class: flow.class(&self.strategy, tag, send.len, send.priority), ..send });
        }
        self.refresh_stream(peer, index);
        self.refresh_links(peer);
    }

    pub(super) fn handle_credit(&mut self, peer: PeerId, credit: Credit) -> Result<(), Violation> {
        let (state, lane) = (&mut self.peers[peer as usize], usize::from(credit.lane));
        state.allowances.get_mut(lane).ok_or(MALFORMED)?.add(credit);
        if state.lacking[lane].is_empty() {
            return Ok(());
        }
        while let Some(stream) = self.peers[peer as usize].lacking[lane].pop() {
            self.peers[peer as usize].streams[stream as usize].lacks_credit = None;
            self.refresh_stream(peer, stream);
        }
        self.refresh_links(peer);
        Ok(())
    }
}
