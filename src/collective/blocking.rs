//! The blocking form, which needs no request for as long as the small path serves.

use std::sync::Arc;

use super::failure::Failure;
use super::run::{Run, TIGHT_SLICE};
use super::schedule::{Schedule, Step, Transfer};
use super::step::compute;
use crate::engine::{self, Guard};
use crate::protocol::{Channel, FlowId, SELF, Way};
use crate::{Flow, Result};

/// Runs a collective to its end.
///
/// # Safety
/// See the [module](super).
pub(crate) unsafe fn run(flow: &Flow, mut schedule: Schedule) -> Result<()> {
    let mut engine = flow.shared.lock();
    engine.core.check_open(None)?;
    schedule.number(&mut engine.core, flow.id);
    // SAFETY: the caller's promise.
    let (step, failure) = unsafe { take_short_steps(&mut engine, flow.id, &schedule) };
    if step == schedule.steps.len() && failure.is_none() {
        end_quietly(engine);
        return Ok(());
    }
    // SAFETY: the caller's promise.
    unsafe { run_rest(flow, engine, schedule, step, failure) }
}

/// Ends a call as after a send or a receive on the small path.
#[inline]
pub(super) fn end_quietly(engine: Guard<'_>) {
    if !engine.core.has_packets() {
        engine.release_quietly();
    }
}

/// Runs a collective that has been numbered, from `step` on.
///
/// # Safety
/// See the [module](super).
pub(super) unsafe fn run_rest(
    flow: &Flow,
    engine: Guard<'_>,
    schedule: Schedule,
    step: usize,
    failure: Option<Failure>,
) -> Result<()> {
    // This reference outlasts the lock, so that the run need not release that to drop the operation.
    let schedule = Arc::new(schedule);
    let run = Run::new(flow.id, schedule.clone(), step, failure);
    flow.shared.block_on(engine, |engine| Ok(run.begin(engine, true))).result.map(drop)
}

/// Takes steps for as long as each can be done at once, with no request. Gives how many it took.
///
/// # Safety
/// See the [module](super).
unsafe fn take_short_steps(engine: &mut Guard<'_>, flow: FlowId, schedule: &Schedule) -> (usize, Option<Failure>) {
    for (index, step) in schedule.steps.iter().enumerate() {
        let failure = match step {
            Step::Wait => None,
            Step::Transfer(Transfer { peer, .. }) if peer.index == SELF || !engine.core.knows(*peer) => {
                return (index, None);
            }
            Step::Transfer(Transfer { way: Way::Out, peer, tag, layout, .. }) => {
                // SAFETY: the caller's promise.
                if !unsafe { engine::send_now(engine, flow, Channel::Collective, peer.index, *tag, layout) } {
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
