//! Requests, from posting until their outcome has been collected.

use std::any::Any;
use std::collections::VecDeque;

use slab::Slab;
use slotmap::SlotMap;

use super::matching::Place;
use super::{Core, FlowId, OutboundId};
use crate::data::Layout;
use crate::{Error, Result, Status};

slotmap::new_key_type! {
    /// Never names another request, even after its own has been collected.
    pub(crate) struct RequestId;
}

pub(crate) type QueueId = usize;

pub(crate) type Callback = Box<dyn FnOnce(Outcome) + Send>;

pub(super) struct Request {
    pub flow: FlowId,
    /// A receive's is set when it matches.
    pub status: Status,
    /// The caller's buffer, which is the library's to use until the stage is `Done`.
    pub layout: Layout,
    pub stage: Stage,
    pub error: Option<Box<Error>>,
    pub product: Option<Box<dyn Any + Send>>,
    notify: Notify,
    /// Its scope or its handle has let go of it.
    half_free: bool,
}

#[derive(Clone, Copy)]
pub(super) enum Stage {
    /// A send whose envelope has not left.
    Queued {
        stream: u32,
        order: u64,
    },
    /// A send in rendezvous.
    Sending(OutboundId),
    /// A send whose last record is on its way to the driver.
    Flushing,
    /// A receive that waits for a message.
    Posted(Place),
    /// A receive that has its message, and waits for the payload or to tell the sender that it has it.
    Matched,
    Done,
}

/// Who hears of a request's end.
#[derive(Default)]
pub(crate) enum Notify {
    /// Whoever tests or waits.
    #[default]
    Caller,
    /// A completion queue, under this number.
    Queue(QueueId, usize),
    Callback(Callback),
    /// Only frees the buffer of a request that was dropped.
    Release(Callback),
    Nobody,
}

pub(crate) struct Outcome {
    pub result: Result<Status>,
    /// What a receive with no buffer made: its allocation, or the message that it claimed.
    pub product: Option<Box<dyn Any + Send>>,
}

#[derive(Default)]
pub(crate) struct Requests {
    table: SlotMap<RequestId, Request>,
    queues: Slab<VecDeque<usize>>,
    /// Callbacks to be run, outside the lock.
    due: VecDeque<(Callback, Outcome)>,
    releases: Vec<(Callback, Outcome)>,
    completions: u64,
}

impl Requests {
    #[inline]
    pub(super) fn insert(&mut self, flow: FlowId, status: Status, layout: Layout, stage: Stage) -> RequestId {
        self.table.insert(Request {
            flow,
            status,
            layout,
            stage,
            error: None,
            product: None,
            notify: Notify::Caller,
            half_free: false,
        })
    }

    #[inline]
    pub(super) fn get(&mut self, id: RequestId) -> &mut Request {
        &mut self.table[id]
    }

    pub(super) fn stage(&self, id: RequestId) -> Stage {
        self.table.get(id).map_or(Stage::Done, |request| request.stage)
    }

    /// How many requests have ever completed.
    #[inline]
    pub fn completions(&self) -> u64 {
        self.completions
    }

    /// Whether the request's outcome has yet to be collected.
    pub fn exists(&self, id: RequestId) -> bool {
        self.table.contains_key(id)
    }

    /// Whether the library has finished with the request's buffer.
    #[inline]
    pub fn is_done(&self, id: RequestId) -> bool {
        self.table.get(id).is_none_or(|request| matches!(request.stage, Stage::Done))
    }

    /// Takes the outcome of a request that is done.
    #[inline]
    pub fn collect(&mut self, id: RequestId) -> Outcome {
        debug_assert!(self.is_done(id));
        match self.table.remove(id) {
            Some(Request { status, error, product, .. }) => {
                Outcome { result: error.map_or(Ok(status), |error| Err(*error)), product }
            }
            None => Outcome { result: Err(Error::invalid("the request has been collected already")), product: None },
        }
    }

    /// A scoped request belongs to its handle and to its scope, which lets go once it is done. The last collects it.
    pub fn let_go(&mut self, id: RequestId) -> Option<Outcome> {
        std::mem::replace(&mut self.table.get_mut(id)?.half_free, true).then(|| self.collect(id))
    }

    /// Says who is to hear of a request's end. If it has ended, they hear now. Gives who was to before.
    pub fn set_notify(&mut self, id: RequestId, notify: Notify) -> Notify {
        match self.table.get_mut(id) {
            Some(request) if !matches!(request.stage, Stage::Done) => {
                return std::mem::replace(&mut request.notify, notify);
            }
            _ => self.announce(id, notify),
        }
        Notify::Caller
    }

    #[inline(never)]
    fn announce(&mut self, id: RequestId, notify: Notify) {
        match notify {
            Notify::Caller => {}
            Notify::Nobody => drop(self.collect(id)),
            Notify::Queue(queue, number) => self.push_to_queue(queue, number),
            Notify::Callback(callback) => {
                let outcome = self.collect(id);
                self.push_callback(callback, outcome);
            }
            Notify::Release(release) => {
                let outcome = self.collect(id);
                self.releases.push((release, outcome));
            }
        }
    }

    pub fn push_callback(&mut self, callback: Callback, outcome: Outcome) {
        self.completions += 1;
        self.due.push_back((callback, outcome));
    }

    #[inline]
    pub fn callbacks_due(&self) -> usize {
        self.due.len() + self.releases.len()
    }

    pub fn pop_callback(&mut self) -> Option<(Callback, Outcome)> {
        self.pop_release().or_else(|| self.due.pop_front())
    }

    pub fn pop_release(&mut self) -> Option<(Callback, Outcome)> {
        self.releases.pop()
    }

    pub fn add_queue(&mut self) -> QueueId {
        self.queues.insert(VecDeque::new())
    }

    /// No request may still report to the queue.
    pub fn remove_queue(&mut self, queue: QueueId) {
        self.queues.remove(queue);
    }

    pub fn push_to_queue(&mut self, queue: QueueId, number: usize) {
        self.queues[queue].push_back(number);
    }

    pub fn queue(&mut self, queue: QueueId) -> &mut VecDeque<usize> {
        &mut self.queues[queue]
    }
}

impl Core {
    #[inline]
    pub(super) fn new_request(&mut self, flow: FlowId, status: Status, layout: Layout, stage: Stage) -> RequestId {
        self.flows[flow].users += 1;
        self.requests.insert(flow, status, layout, stage)
    }

    /// Ends a request, with the error that it holds if any. From here on its buffer is the caller's again.
    #[inline]
    pub(super) fn complete(&mut self, id: RequestId) {
        self.requests.completions += 1;
        let request = self.requests.get(id);
        request.stage = Stage::Done;
        let flow = request.flow;
        if !matches!(request.notify, Notify::Caller) {
            let notify = std::mem::take(&mut request.notify);
            self.requests.announce(id, notify);
        }
        self.release_flow(flow);
    }

    #[cold]
    pub(super) fn fail(&mut self, id: RequestId, error: Error) {
        self.requests.get(id).error = Some(Box::new(error));
        self.complete(id);
    }

    /// Takes a request back if its message has not been matched. Otherwise it runs its course.
    pub fn cancel(&mut self, id: RequestId) {
        match self.requests.stage(id) {
            Stage::Queued { stream, order } => self.cancel_queued(id, stream, order),
            Stage::Sending(outbound) => self.cancel_outbound(outbound),
            Stage::Posted(place) => {
                self.posted.remove(place);
                self.fail(id, Error::Cancelled);
            }
            Stage::Flushing | Stage::Matched | Stage::Done => {}
        }
    }
}
