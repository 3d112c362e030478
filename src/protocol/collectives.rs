//! What the core knows of collectives: which of them can go on, and the numbers of their messages.

use std::cmp::Reverse;
use std::collections::VecDeque;

use slotmap::SlotMap;

use super::requests::Stage;
use super::{Channel, Core, FlowId, Notify, PeerId, RequestId, SELF, Way};
use crate::collective::Run;
use crate::data::Layout;
use crate::{Result, Status};

slotmap::new_key_type! {
    /// A collective under way.
    pub(crate) struct CollectiveId;
}

/// What has happened to a collective.
pub(crate) struct Inbox {
    request: RequestId,
    flow: FlowId,
    /// `None` while a thread is advancing it.
    run: Option<Box<Run>>,
    is_due: bool,
    /// Its sends and receives that are under way, and by step how those that are over have ended.
    pub transfers: usize,
    pub ended: Vec<(usize, Result<Status>)>,
    pub cancelled: bool,
}

#[derive(Default)]
pub(crate) struct Collectives {
    table: SlotMap<CollectiveId, Inbox>,
    due: VecDeque<CollectiveId>,
}

impl Collectives {
    #[inline]
    pub fn due(&self) -> usize {
        self.due.len()
    }

    pub fn is_empty(&self) -> bool {
        self.table.is_empty()
    }

    pub fn inbox(&mut self, id: CollectiveId) -> &mut Inbox {
        &mut self.table[id]
    }

    /// Gives the caller the next collective that can go on, until it parks or completes that one.
    pub fn claim(&mut self) -> Option<(CollectiveId, Box<Run>)> {
        let id = self.due.pop_front()?;
        self.table[id].is_due = false;
        Some((id, self.table[id].run.take().expect("only a parked collective is due")))
    }

    /// Keeps a collective until its transfers are over or it is cancelled.
    pub fn park(&mut self, id: CollectiveId, run: Box<Run>) {
        self.table[id].run = Some(run);
    }

    /// Has a parked collective go on. The thread that has claimed one looks at its inbox before it parks it.
    pub fn wake(&mut self, id: CollectiveId) {
        let inbox = &mut self.table[id];
        if inbox.run.is_some() && !std::mem::replace(&mut inbox.is_due, true) {
            self.due.push_back(id);
        }
    }

    /// Moves a collective, if it is due, behind the others.
    pub fn put_last(&mut self, id: CollectiveId) {
        let place = self.due.iter().position(|&other| other == id);
        if let Some(id) = place.and_then(|place| self.due.remove(place)) {
            self.due.push_back(id);
        }
    }

    pub(super) fn end_transfer(&mut self, id: CollectiveId, step: usize, result: Result<Status>) {
        let inbox = &mut self.table[id];
        inbox.ended.push((step, result));
        inbox.transfers -= 1;
        if inbox.transfers == 0 {
            self.wake(id);
        }
    }

    pub(super) fn cancel(&mut self, id: CollectiveId) {
        self.table[id].cancelled = true;
        self.wake(id);
    }

    pub(super) fn cancel_all(&mut self) {
        self.table.keys().collect::<Vec<_>>().into_iter().for_each(|id| self.cancel(id));
    }
}

impl Core {
    /// The tag of the next message that a collective on this flow plans to send to `peer`, or to receive from it.
    ///
    /// Both ends plan their collectives in the same order, so they count alike, whatever groups share the flow. Those
    /// set `aside` have an order of their own.
    #[inline]
    pub fn number_message(&mut self, flow: FlowId, peer: PeerId, aside: bool, way: Way) -> u64 {
        let numbered = self.numbered(flow, peer, aside, way);
        *numbered += 1;
        Channel::Collective.matched_part(*numbered << 1 | u64::from(aside))
    }

    /// Undoes the last `number_message` that had these arguments.
    pub fn take_number_back(&mut self, flow: FlowId, peer: PeerId, aside: bool, way: Way) {
        *self.numbered(flow, peer, aside, way) -= 1;
    }

    #[inline]
    fn numbered(&mut self, flow: FlowId, peer: PeerId, aside: bool, way: Way) -> &mut u64 {
        let state = &mut self.peers[peer as usize];
        let stream = state.stream_of(self.flows[flow].label);
        &mut state.streams[stream as usize].numbered[usize::from(aside)][way as usize]
    }

    /// Adds a collective, which the caller has claimed, and the request that stands for it.
    pub fn post_collective(&mut self, flow: FlowId) -> (CollectiveId, RequestId) {
        let status = Status { peer: self.peer_handle(SELF), tag: 0, len: 0 };
        let request = self.new_request(flow, status, Layout::default(), Stage::Matched);
        let inbox =
            Inbox { request, flow, run: None, is_due: false, transfers: 0, ended: Vec::new(), cancelled: false };
        let id = self.requests.collectives.table.insert(inbox);
        self.requests.get(request).stage = Stage::Collective(id);
        (id, request)
    }

    /// Puts the due collectives of higher flows first.
    pub fn sort_due_collectives(&mut self) {
        let Collectives { table, due } = &mut self.requests.collectives;
        if due.len() > 1 && self.flows.ceiling().is_open() {
            due.make_contiguous().sort_by_key(|&id| Reverse(self.flows[table[id].flow].standing()));
        }
    }

    /// Has a send or a receive report to a collective, as one of its steps.
    pub fn add_transfer(&mut self, id: CollectiveId, step: usize, request: RequestId) {
        self.requests.collectives.inbox(id).transfers += 1;
        self.requests.set_notify(request, Notify::Step(id, step));
    }

    /// Ends a collective that the caller has claimed, and that has no transfer under way.
    pub fn complete_collective(&mut self, id: CollectiveId, result: Result<()>) {
        let request = self.requests.collectives.table.remove(id).expect("a collective ends once").request;
        match result {
            Ok(()) => self.complete(request),
            Err(error) => self.fail(request, error),
        }
    }

    /// Whether any flow has asked for a QoS.
    pub fn has_qos_open(&self) -> bool {
        self.flows.ceiling().is_open()
    }
}
