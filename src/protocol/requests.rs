//! Requests, from posting until their outcome has been collected.

use std::any::Any;
use std::collections::VecDeque;
use std::task::Waker;

use slab::Slab;
use slotmap::{Key, KeyData, SlotMap};
use stratos_pioman::{Grade, Waiter};

use super::collectives::Collectives;
use super::matching::Place;
use super::{CollectiveId, Core, FlowId, OutboundId, SubscriptionId};
use crate::data::Layout;
use crate::observe::Turn;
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
    /// Its flow's, when it was posted.
    grade: Grade,
    /// Its scope or its handle has let go of it.
    half_free: bool,
    /// It is over, and a completion queue has been told so.
    in_queue: bool,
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
    /// A collective, whose sends and receives are requests of their own.
    Collective(CollectiveId),
    /// Waits for a subscription to have an event.
    Watching(SubscriptionId),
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
    /// The task that awaits it.
    Waker(Waker),
    /// Only frees the buffer of a request that was dropped.
    Release(Callback),
    /// The collective of which it is the step with this number.
    Step(CollectiveId, usize),
    Nobody,
}

impl Notify {
    /// Whether it has to be told as soon as may be, though the program makes no call.
    fn is_eager(&self) -> bool {
        matches!(self, Notify::Callback(_) | Notify::Waker(_))
    }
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
    pub collectives: Collectives,
    /// Callbacks to be run, outside the lock.
    due: VecDeque<(Callback, Outcome)>,
    releases: Vec<(Callback, Outcome)>,
    /// Tasks to be woken, outside the lock, by grade.
    wakers: [VecDeque<Waker>; 3],
    wakers_due: usize,
    completions: u64,
    /// The requests that are neither done nor set aside, and those not done whose notify is eager.
    unfinished: usize,
    watched: usize,
}

impl Requests {
    #[inline(always)]
    pub(super) fn insert(
        &mut self,
        flow: FlowId,
        status: Status,
        layout: Layout,
        stage: Stage,
        grade: Grade,
    ) -> RequestId {
        self.unfinished += 1;
        self.table.insert_with_key(
            #[inline(always)]
            |_| Request {
                flow,
                status,
                layout,
                stage,
                error: None,
                product: None,
                notify: Notify::Caller,
                grade,
                half_free: false,
                in_queue: false,
            },
        )
    }

    #[inline]
    pub(super) fn get(&mut self, id: RequestId) -> &mut Request {
        &mut self.table[id]
    }

    pub(super) fn stage(&self, id: RequestId) -> Stage {
        self.table.get(id).map_or(Stage::Done, |request| request.stage)
    }

    /// One request no longer counts as work under way, until it is taken up again in order to end.
    pub(super) fn set_aside(&mut self) {
        self.unfinished -= 1;
    }

    pub(super) fn take_up(&mut self) {
        self.unfinished += 1;
    }

    /// The requests that are not done. It looks at them all, and panics if the counters disagree.
    pub(super) fn check(&self) -> impl Iterator<Item = &Request> {
        let open = || self.table.values().filter(|request| !matches!(request.stage, Stage::Done));
        let unfinished = open().filter(|request| !matches!(request.stage, Stage::Watching(_))).count();
        let watched = open().filter(|request| request.notify.is_eager()).count();
        let wakers = self.wakers.iter().map(VecDeque::len).sum();
        assert_eq!([self.unfinished, self.watched, self.wakers_due], [unfinished, watched, wakers], "request counts");
        open()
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

    /// Whether the request exists, and its end is for whoever tests or waits.
    pub fn is_held(&self, id: RequestId) -> bool {
        self.table.get(id).is_some_and(|request| matches!(request.notify, Notify::Caller) && !request.in_queue)
    }

    /// Whether the library has finished with the request's buffer.
    #[inline]
    pub fn is_done(&self, id: RequestId) -> bool {
        self.table.get(id).is_none_or(|request| matches!(request.stage, Stage::Done))
    }

    /// Whether more than `posted` requests are unfinished, or anyone has to be told of one.
    #[inline]
    pub(super) fn is_busy(&self, posted: usize) -> bool {
        self.unfinished > posted || self.watched > 0 || self.callbacks_due() > 0
    }

    #[inline]
    pub fn grade(&self, id: RequestId) -> Grade {
        self.table.get(id).map_or(Grade::Low, |request| request.grade)
    }

    /// The terms on which to wait for a request.
    #[inline]
    pub fn waiter(&self, id: RequestId) -> Waiter {
        Waiter { grade: self.grade(id), deadline: None, key: Some(id.data().as_ffi()) }
    }

    /// Whether a wait has reason to end. Its key is a queue's number, or a request's bits, which are larger than any.
    pub fn is_over(&self, key: u64) -> bool {
        match u32::try_from(key) {
            Ok(queue) => self.queues.get(queue as QueueId).is_none_or(|queue| !queue.is_empty()),
            Err(_) => self.is_done(KeyData::from_ffi(key).into()),
        }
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

    /// As `collect`, if the request is done, and has only a status to give.
    #[inline(always)]
    pub fn collect_success(&mut self, id: RequestId) -> Option<Status> {
        let Request { stage: Stage::Done, error: None, product: None, status, .. } = *self.table.get(id)? else {
            return None;
        };
        self.table.remove(id);
        Some(status)
    }

    /// What `collect` would give, if the request is done.
    pub fn outcome(&self, id: RequestId) -> Option<Result<Status>> {
        let request = self.table.get(id).filter(|request| matches!(request.stage, Stage::Done))?;
        Some(request.error.as_deref().cloned().map_or(Ok(request.status), Err))
    }

    /// As `collect`, for a caller whose request may be a copy of one that a queue has.
    #[inline]
    pub fn collect_unqueued(&mut self, id: RequestId) -> Result<Status> {
        if self.table.get(id).is_some_and(|request| request.in_queue) {
            return Err(Error::invalid("the request is a copy of one that is in a queue already"));
        }
        self.collect(id).result
    }

    /// A scoped request belongs to its handle and to its scope, which lets go once it is done. The last collects it.
    pub fn let_go(&mut self, id: RequestId) -> Option<Outcome> {
        std::mem::replace(&mut self.table.get_mut(id)?.half_free, true).then(|| self.collect(id))
    }

    /// Says who is to hear of a request's end. If it has ended, they hear now. Gives who was to before.
    ///
    /// A task that was to is woken instead, since dropping its waker under the lock could drop the task's requests.
    pub fn set_notify(&mut self, id: RequestId, notify: Notify) -> Notify {
        match self.replace_notify(id, notify) {
            waker @ Notify::Waker(_) => self.announce(id, waker),
            other => return other,
        }
        Notify::Caller
    }

    /// As `set_notify`, for a caller that drops what it is given without the lock.
    pub fn replace_notify(&mut self, id: RequestId, notify: Notify) -> Notify {
        match self.table.get_mut(id) {
            Some(request) if !matches!(request.stage, Stage::Done) => {
                self.watched = self.watched + usize::from(notify.is_eager()) - usize::from(request.notify.is_eager());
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
            Notify::Queue(queue, number) => {
                self.table.get_mut(id).into_iter().for_each(|request| request.in_queue = true);
                self.push_to_queue(queue, number);
            }
            Notify::Callback(callback) => {
                let outcome = self.collect(id);
                self.push_callback(callback, outcome);
            }
            Notify::Waker(waker) => {
                self.wakers[self.grade(id) as usize].push_back(waker);
                self.wakers_due += 1;
            }
            Notify::Step(collective, step) => {
                let result = self.collect(id).result;
                self.collectives.end_transfer(collective, step, result);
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

    /// Counts all that a caller or the progress thread has to run, collectives included.
    #[inline]
    pub fn callbacks_due(&self) -> usize {
        self.due.len() + self.releases.len() + self.wakers_due + self.collectives.due()
    }

    pub fn pop_callback(&mut self) -> Option<(Callback, Outcome)> {
        self.pop_release().or_else(|| self.due.pop_front())
    }

    pub fn pop_waker(&mut self) -> Option<Waker> {
        self.wakers.iter_mut().rev().find_map(VecDeque::pop_front).inspect(|_| self.wakers_due -= 1)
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
    #[inline(always)]
    pub(super) fn new_request(&mut self, flow: FlowId, status: Status, layout: Layout, stage: Stage) -> RequestId {
        self.flows[flow].users += 1;
        self.requests.insert(flow, status, layout, stage, self.flows[flow].grade())
    }

    /// Ends a request, with the error that it holds if any. From here on its buffer is the caller's again.
    #[inline(always)]
    pub(super) fn complete(&mut self, id: RequestId) {
        self.observe(id, |core| Turn::Ended { is_success: core.requests.get(id).error.is_none() });
        self.requests.completions += 1;
        self.requests.unfinished -= 1;
        let request = self.requests.get(id);
        request.stage = Stage::Done;
        let flow = request.flow;
        if !matches!(request.notify, Notify::Caller) {
            let notify = std::mem::take(&mut request.notify);
            self.requests.watched -= usize::from(notify.is_eager());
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
            Stage::Collective(collective) => self.requests.collectives.cancel(collective),
            Stage::Watching(subscription) => self.cancel_watch(subscription, id),
            Stage::Flushing | Stage::Matched | Stage::Done => {}
        }
    }
}
