//! Taking a schedule's steps.
//!
//! A member that meets an error still plays its part, so that no other waits for ever: in place of each message that it
//! owes it sends a *notice*, which is empty and whose tag names the member at fault, and it discards those that it is owed.
//!
//! `run` and `start` lend the schedule's buffers to the engine, which is why they are `unsafe`: those must stay valid, and
//! be left alone, until the collective is over.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use super::schedule::{Schedule, Step, Transfer};
use crate::data::Layout;
use crate::engine::{self, Guard};
use crate::protocol::{Channel, CollectiveId, FlowId, Notify, Pattern, RequestId, SELF, SendOptions, Sink, Way};
use crate::{Error, Flow, Result, Status};

/// Up to this many bytes are copied or combined under the lock, which costs about as much to release and take again.
const UNDER_LOCK: usize = 1 << 10;

/// The most bytes that are copied or combined between two polls, with a QoS open and without. Trades the wait of an
/// urgent message against the cost of the polls.
const TIGHT_SLICE: usize = 16 << 10;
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

struct Failure {
    error: Error,
    /// Whose fault it is, and whether that member has gone.
    member: usize,
    gone: bool,
}

impl Failure {
    fn own(schedule: &Schedule, error: Error) -> Failure {
        Failure { error, member: schedule.member, gone: false }
    }

    /// The upper bits of a notice's tag. They are never all 0.
    fn notice(&self) -> u64 {
        ((self.member as u64 + 1) << 1 | u64::from(self.gone)) << Channel::NUMBER_BITS
    }

    /// What is wrong with the way in which a transfer has ended, if anything.
    #[inline]
    fn of(schedule: &Schedule, transfer: &Transfer, result: Result<Status>) -> Option<Failure> {
        match result {
            Ok(status) if status.tag == transfer.tag && status.len == transfer.layout.len() => None,
            result => Some(Failure::explain(schedule, transfer, result)),
        }
    }

    #[cold]
    fn explain(schedule: &Schedule, transfer: &Transfer, result: Result<Status>) -> Failure {
        match result {
            Ok(status) if status.tag != transfer.tag => {
                let notice = (status.tag >> Channel::NUMBER_BITS) as usize;
                let (member, gone) = ((notice >> 1).saturating_sub(1), notice & 1 == 1);
                Failure { error: Error::MemberFailed { member, gone }, member, gone }
            }
            Ok(Status { peer, len, .. }) => {
                let expected = transfer.layout.len();
                let problem = format!("{peer} sent {len} bytes of a collective where {expected} were expected");
                Failure::own(schedule, Error::invalid(problem))
            }
            Err(error @ (Error::PeerFailed { .. } | Error::PeerLeft { .. })) => {
                Failure { error, member: transfer.member as usize, gone: true }
            }
            Err(error) => Failure::own(schedule, error),
        }
    }
}

/// Runs a collective to its end.
///
/// # Safety
/// See the module.
pub(crate) unsafe fn run(flow: &Flow, mut schedule: Schedule) -> Result<()> {
    let mut engine = flow.shared.lock();
    engine.core.check_open(None)?;
    schedule.number(&mut engine.core, flow.id);
    // SAFETY: the caller's promise.
    let (step, failure) = unsafe { take_short_steps(&mut engine, flow.id, &schedule) };
    if step == schedule.steps.len() && failure.is_none() {
        // As after a send or a receive on the small path.
        if !engine.core.has_packets() {
            engine.release_quietly();
        }
        return Ok(());
    }
    // This reference outlasts the lock, so that the run need not release that to drop the operation.
    let schedule = Arc::new(schedule);
    let run = Run { step, failure, ..Run::new(flow.id, schedule.clone()) };
    flow.shared.block_on(engine, |engine| Ok(run.begin(engine, true))).result.map(drop)
}

/// Starts a collective that has been numbered.
///
/// # Safety
/// See the module.
pub(crate) unsafe fn start(engine: &mut Guard<'_>, flow: FlowId, schedule: &Arc<Schedule>) -> Result<RequestId> {
    engine.core.check_open(None)?;
    Ok(Run::new(flow, schedule.clone()).begin(engine, false))
}

/// Advances the collectives that are due now.
pub(crate) fn resume(engine: &mut Guard<'_>) {
    for _ in 0..engine.core.requests.collectives.due() {
        let Some((id, run)) = engine.core.requests.collectives.claim() else { return };
        run.advance(engine, id, true);
    }
}

/// Takes steps for as long as each can be done at once, with no request. Gives how many it took.
///
/// # Safety
/// See the module.
unsafe fn take_short_steps(engine: &mut Guard<'_>, flow: FlowId, schedule: &Schedule) -> (usize, Option<Failure>) {
    for (index, step) in schedule.steps.iter().enumerate() {
        let failure = match step {
            Step::Wait => None,
            Step::Transfer(Transfer { peer: SELF, .. }) => return (index, None),
            Step::Transfer(Transfer { way: Way::Out, peer, tag, layout, .. }) => {
                // SAFETY: the caller's promise.
                if !unsafe { engine::send_now(engine, flow, Channel::Collective, *peer, *tag, layout) } {
                    return (index, None);
                }
                None
            }
            Step::Transfer(transfer) => {
                // SAFETY: the caller's promise.
                match unsafe { engine::receive_now(engine, transfer.pattern(flow), &transfer.layout) } {
                    Some(status) => Failure::of(schedule, transfer, Ok(status)),
                    None => return (index, None),
                }
            }
            _ if step.work() > TIGHT_SLICE => return (index, None),
            // SAFETY: the caller's promise.
            _ => unsafe { compute(engine, schedule, step, 0, step.work()) }.err(),
        };
        if failure.is_some() {
            return (index + 1, failure);
        }
    }
    (schedule.steps.len(), None)
}

impl Step {
    /// The bytes that it copies or combines.
    fn work(&self) -> usize {
        match self {
            Step::Copy { from, .. } => from.len(),
            Step::Combine { into, .. } => into.len,
            Step::Transfer(_) | Step::Wait => 0,
        }
    }
}

/// Copies or combines `len` of a step's bytes, from `offset`. For a combination, both are whole numbers of elements.
///
/// # Safety
/// See the module.
unsafe fn compute(
    engine: &mut Guard<'_>,
    schedule: &Schedule,
    step: &Step,
    offset: usize,
    len: usize,
) -> Result<(), Failure> {
    let operation = schedule.operation.as_ref().filter(|_| matches!(step, Step::Combine { .. }));
    let work = AssertUnwindSafe(|| match (step, operation) {
        // SAFETY: the caller's promise, and no transfer under way touches what a step writes.
        (Step::Copy { from, to }, _) => unsafe { from.copy_to(to, offset, len) },
        // SAFETY: as above; an algorithm combines only rows that it has filled, and that do not overlap.
        (Step::Combine { lower, into }, Some(operation)) => unsafe {
            operation.apply(lower.start.add(offset), into.start.add(offset), len / operation.element);
        },
        _ => unreachable!("only copies and combinations are work"),
    });
    let outcome = match operation {
        Some(operation) if !operation.is_plain() => engine.away(|| catch_unwind(work).map_err(drop)),
        _ if len > UNDER_LOCK => engine.unlocked(|| catch_unwind(work).map_err(drop)),
        _ => catch_unwind(work).map_err(drop),
    };
    outcome.map_err(|()| Failure::own(schedule, Error::invalid("the reduction's operation panicked")))
}

impl Transfer {
    fn pattern(&self, flow: FlowId) -> Pattern {
        Pattern { flow, channel: Channel::Collective, peer: Some(self.peer), tag: Some(self.tag) }
    }

    /// Posts it with this layout, and these upper bits in the tag of a send. Gives no request if it is over already.
    ///
    /// # Safety
    /// See the module.
    unsafe fn post(
        &self,
        engine: &mut Guard<'_>,
        flow: FlowId,
        layout: Layout,
        notice: u64,
        waits: bool,
    ) -> Result<Option<RequestId>> {
        let (peer, tag, channel) = (self.peer, self.tag | notice, Channel::Collective);
        // SAFETY: the caller's promise.
        unsafe {
            match self.way {
                Way::In => engine::receive(engine, self.pattern(flow), layout, Sink::Buffer).map(Some),
                Way::Out if engine::send_now(engine, flow, channel, peer, tag, &layout) => Ok(None),
                Way::Out => {
                    let options = SendOptions { channel, ..SendOptions::default() };
                    engine::send(engine, flow, peer, tag, layout, options, waits).map(Some)
                }
            }
        }
    }
}

impl Run {
    fn new(flow: FlowId, schedule: Arc<Schedule>) -> Run {
        Run { schedule, flow, step: 0, computed: 0, requests: Vec::new(), taken_back: Vec::new(), failure: None }
    }

    fn begin(self, engine: &mut Guard<'_>, waits: bool) -> RequestId {
        let (id, request) = engine.core.post_collective(self.flow);
        Box::new(self).advance(engine, id, waits);
        request
    }

    /// Goes on until it has to wait, has done about a slice of work, or is over. It may release the lock on the way.
    fn advance(mut self: Box<Run>, engine: &mut Guard<'_>, id: CollectiveId, waits: bool) {
        let mut budget = if engine.core.has_qos_open() { TIGHT_SLICE } else { LOOSE_SLICE };
        loop {
            self.read_inbox(engine, id);
            let collectives = &mut engine.core.requests.collectives;
            let step = self.schedule.steps.get(self.step).filter(|_| self.failure.is_none());
            match step {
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
                Some(_) if budget == 0 => {
                    collectives.park(id, self);
                    return collectives.wake(id);
                }
                Some(step) => {
                    let unit = match (step, &self.schedule.operation) {
                        (Step::Combine { .. }, Some(operation)) => operation.element,
                        _ => 1,
                    };
                    let len = budget.next_multiple_of(unit).min(step.work() - self.computed);
                    // SAFETY: the promise made to `run` or `start`.
                    self.failure = unsafe { compute(engine, &self.schedule, step, self.computed, len) }.err();
                    (budget, self.computed) = (budget.saturating_sub(len), self.computed + len);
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
            self.failure.get_or_insert(Failure::own(&self.schedule, Error::Cancelled));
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

    fn end(mut self, engine: &mut Guard<'_>, id: CollectiveId) {
        if let Some(failure) = &self.failure {
            for step in self.taken_back.iter().copied().chain(self.step..self.schedule.steps.len()) {
                // A post fails only if the peer has gone or the session is closing, and then nobody waits for it.
                if let Step::Transfer(transfer) = &self.schedule.steps[step]
                    // SAFETY: no buffer is lent.
                    && let Ok(Some(request)) = unsafe { transfer.post(engine, self.flow, Layout::default(), failure.notice(), true) }
                {
                    engine.core.requests.set_notify(request, Notify::Nobody);
                }
            }
        }
        engine.core.complete_collective(id, self.failure.take().map_or(Ok(()), |failure| Err(failure.error)));
        // An operation of the program's may hold handles, whose drops take the lock. Much memory is slow to free.
        if let Some(schedule) = Arc::into_inner(self.schedule)
            && (schedule.operation.as_ref().is_some_and(|op| !op.is_plain()) || schedule.scratch_len() > TIGHT_SLICE)
        {
            engine.away(|| drop(schedule));
        }
    }
}
