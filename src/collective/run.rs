//! A collective that goes on in the background, on whichever thread is advancing the session.

use std::sync::Arc;

use super::failure::Failure;
use super::schedule::{Schedule, Step};
use super::step::{UNDER_LOCK, compute};
use crate::data::Layout;
use crate::engine::{self, Guard};
use crate::protocol::{CollectiveId, FlowId, Notify, RequestId};
use crate::{Error, Result};

/// The most bytes that are copied or combined between two polls, with a QoS open and without. Trades the wait of an
/// urgent message against the cost of the polls.
pub(super) const TIGHT_SLICE: usize = 16 << 10;
const LOOSE_SLICE: usize = 256 << 10;

/// A collective under way.
pub(crate) struct Run {
    schedule: Arc<Schedule>,
    flow: FlowId,
    /// The next step, and how many of its bytes have been copied or combined.
    step: usize,
    computed: usize,
    /// The transfers since the last wait, and the steps of those that a cancel has taken back.
    requests: Vec<RequestId>,
    taken_back: Vec<usize>,
    failure: Option<Failure>,
}

/// Starts a collective that has been numbered.
///
/// # Safety
/// See the [module](super).
pub(crate) unsafe fn start(engine: &mut Guard<'_>, flow: FlowId, schedule: &Arc<Schedule>) -> Result<RequestId> {
    engine.core.check_open(None)?;
    Ok(Run::new(flow, schedule.clone(), 0, None).begin(engine, false))
}

/// Advances the collectives that are due now. They share one slice of work, which the highest have first, and
/// equals in turn.
pub(crate) fn resume(engine: &mut Guard<'_>) {
    let (mut budget, mut spender) = (slice(engine), None);
    engine.core.sort_due_collectives();
    for _ in 0..engine.core.requests.collectives.due() {
        let Some((id, run)) = engine.core.requests.collectives.claim() else { return };
        let had_budget = budget > 0;
        run.advance(engine, id, true, &mut budget);
        spender = spender.or((had_budget && budget == 0).then_some(id));
    }
    spender.into_iter().for_each(|id| engine.core.requests.collectives.put_last(id));
}

fn slice(engine: &Guard<'_>) -> usize {
    if engine.core.has_qos_open() { TIGHT_SLICE } else { LOOSE_SLICE }
}

impl Run {
    /// A collective that has come as far as `step`.
    pub(super) fn new(flow: FlowId, schedule: Arc<Schedule>, step: usize, failure: Option<Failure>) -> Run {
        Run { schedule, flow, step, computed: 0, requests: Vec::new(), taken_back: Vec::new(), failure }
    }

    pub(super) fn begin(self, engine: &mut Guard<'_>, waits: bool) -> RequestId {
        let (id, request) = engine.core.post_collective(self.flow);
        let mut budget = slice(engine);
        Box::new(self).advance(engine, id, waits, &mut budget);
        request
    }

    /// Goes on until it has to wait, has spent `budget`, or is over. It may release the lock on the way.
    fn advance(mut self: Box<Run>, engine: &mut Guard<'_>, id: CollectiveId, waits: bool, budget: &mut usize) {
        loop {
            self.read_inbox(engine, id);
            if self.give_up(engine) {
                continue;
            }
            let collectives = &mut engine.core.requests.collectives;
            match self.schedule.steps.get(self.step) {
                None | Some(Step::Wait) if collectives.inbox(id).transfers > 0 => return collectives.park(id, self),
                None => return self.end(engine, id),
                Some(Step::Wait) => self.requests.clear(),
                Some(Step::Transfer(transfer)) => {
                    // SAFETY: the promise made to `run` or `start`; the collective outlasts its transfers.
                    match unsafe { transfer.post(engine, self.flow, transfer.layout.clone(), 0, waits) } {
                        Ok(request) => request.into_iter().for_each(|request| {
                            engine.core.add_transfer(id, self.step, request);
                            self.requests.push(request);
                        }),
                        Err(error) => self.failure = Failure::of(&self.schedule, transfer, Err(error)),
                    }
                }
                // A short step costs less than to come back for it.
                Some(step) if *budget == 0 && step.work() > UNDER_LOCK => {
                    collectives.park(id, self);
                    return collectives.wake(id);
                }
                Some(step) => {
                    let unit = match (step, &self.schedule.operation) {
                        (Step::Combine { .. }, Some(operation)) => operation.element,
                        _ => 1,
                    };
                    let len = UNDER_LOCK.max(*budget).next_multiple_of(unit).min(step.work() - self.computed);
                    // SAFETY: the promise made to `run` or `start`.
                    self.failure = unsafe { compute(engine, &self.schedule, step, self.computed, len) }.err();
                    (*budget, self.computed) = (budget.saturating_sub(len), self.computed + len);
                    if self.computed < step.work() {
                        continue;
                    }
                }
            }
            (self.step, self.computed) = (self.step + 1, 0);
        }
    }

    /// It holds the lock from its last look at the inbox until it returns, so that nothing is missed before a park.
    fn read_inbox(&mut self, engine: &mut Guard<'_>, id: CollectiveId) {
        while std::mem::take(&mut engine.core.requests.collectives.inbox(id).cancelled) {
            let error = engine.core.check_open(None).err().unwrap_or(Error::Cancelled);
            self.failure.get_or_insert(Failure::own(&self.schedule, error));
            self.requests.iter().for_each(|&request| engine.core.cancel(request));
            engine::flush_control(engine);
        }
        for (step, result) in engine.core.requests.collectives.inbox(id).ended.drain(..) {
            let Step::Transfer(transfer) = &self.schedule.steps[step] else { unreachable!("it was posted") };
            if result == Err(Error::Cancelled) {
                self.taken_back.push(step);
            }
            self.failure = self.failure.take().or(Failure::of(&self.schedule, transfer, result));
        }
    }

    /// After a failure, posts a notice or a discard for each transfer that is still owed. Gives whether any step was left.
    ///
    /// This cannot wait for the transfers under way: two members may each have a send that the other has yet to receive.
    fn give_up(&mut self, engine: &mut Guard<'_>) -> bool {
        let steps = &self.schedule.steps;
        let Some(failure) = self.failure.as_ref().filter(|_| self.step < steps.len() || !self.taken_back.is_empty())
        else {
            return false;
        };
        for step in self.taken_back.drain(..).chain(std::mem::replace(&mut self.step, steps.len())..steps.len()) {
            let Step::Transfer(transfer) = &steps[step] else { continue };
            // SAFETY: no buffer is lent.
            let posted = unsafe { transfer.post(engine, self.flow, Layout::default(), failure.notice(), true) };
            // A post fails only if the peer has gone or the session is closing, and then nobody waits for it.
            if let Ok(Some(request)) = posted {
                engine.core.requests.set_notify(request, Notify::Nobody);
            }
        }
        true
    }

    fn end(mut self, engine: &mut Guard<'_>, id: CollectiveId) {
        engine.core.complete_collective(id, self.failure.take().map_or(Ok(()), |failure| Err(failure.error)));
        // An operation of the program's may hold handles, whose drops take the lock. Much memory is slow to free.
        if let Some(schedule) = Arc::into_inner(self.schedule)
            && (schedule.operation.as_ref().is_some_and(|op| !op.is_plain()) || schedule.scratch_len() > TIGHT_SLICE)
        {
            engine.away(|| drop(schedule));
        }
    }
}
