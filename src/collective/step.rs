//! Taking one step.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};

use super::failure::Failure;
use super::schedule::{Schedule, Step, Transfer};
use crate::data::Layout;
use crate::engine::{self, Guard};
use crate::protocol::{Channel, FlowId, Pattern, RequestId, SendOptions, Sink, Way};
use crate::{Error, Result};

/// Up to this many bytes are copied or combined under the lock, which costs about as much to release and take again.
pub(super) const UNDER_LOCK: usize = 1 << 10;

thread_local! {
    static IN_OPERATION: Cell<bool> = const { Cell::new(false) };
}

/// Whether this thread is inside an operation of the program's.
pub(crate) fn is_in_operation() -> bool {
    IN_OPERATION.get()
}

impl Step {
    /// The bytes that it copies or combines.
    pub fn work(&self) -> usize {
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
/// See the [module](super).
pub(super) unsafe fn compute(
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
        Some(operation) if !operation.is_plain() => engine.away(|| {
            let outer = IN_OPERATION.replace(true);
            let outcome = catch_unwind(work).map_err(drop);
            IN_OPERATION.set(outer);
            outcome
        }),
        _ if len > UNDER_LOCK => engine.unlocked(|| catch_unwind(work).map_err(drop)),
        _ => catch_unwind(work).map_err(drop),
    };
    outcome.map_err(|()| panicked(schedule))
}

pub(super) fn panicked(schedule: &Schedule) -> Failure {
    Failure::own(schedule, Error::invalid("the reduction's operation panicked"))
}

impl Transfer {
    pub fn pattern(&self, flow: FlowId) -> Pattern {
        Pattern { flow, channel: Channel::Collective, peer: Some(self.peer.index), tag: Some(self.tag) }
    }

    /// Posts it with this layout, and these upper bits in the tag of a send. Gives no request if it is over already.
    ///
    /// # Safety
    /// See the [module](super).
    pub unsafe fn post(
        &self,
        engine: &mut Guard<'_>,
        flow: FlowId,
        layout: Layout,
        notice: u64,
        waits: bool,
    ) -> Result<Option<RequestId>> {
        let (peer, tag, channel) = (engine.core.peer_id(self.peer)?, self.tag | notice, Channel::Collective);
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
