//! An allreduce so short that its plan would cost as much as its messages.
//!
//! A blocking call makes its moves one by one, and plans only those that the small path leaves.

use std::mem::MaybeUninit;
use std::panic::catch_unwind;

use super::algorithms::{Move, double};
use super::failure::Failure;
use super::schedule::{Row, Step};
use super::step::{UNDER_LOCK, panicked};
use super::{Group, Operation, Plan, Schedule, blocking};
use crate::data::Layout;
use crate::engine::{self, Guard};
use crate::protocol::{Channel, Pattern, Way};
use crate::{Result, Status};

/// A short allreduce, as far as it has come.
pub(crate) struct Short<'g> {
    group: &'g Group,
    /// Those that are left. The group knows their members' peers.
    moves: &'g [(Move, usize)],
    /// The partial: the input at first, and then the output.
    value: Row,
    output: Row,
    operation: Operation,
    pub is_aside: bool,
}

/// Why the next move was not made.
enum Stop {
    /// The small path does not serve, and nothing has been done.
    Declined,
    /// Its message has come, and is not the one expected.
    Odd(Status),
    /// Its message has come, and the operation has panicked.
    Panicked,
}

impl<'g> Short<'g> {
    /// The rows of an allreduce's input and output, if it is a short one.
    #[inline(always)]
    pub fn rows(input: Option<&Layout>, output: &Layout, operation: &Operation) -> Option<[Row; 2]> {
        let is_short = (1..=UNDER_LOCK).contains(&output.len()) && operation.is_plain();
        Some([Row::of(input.unwrap_or(output))?, Row::of(output)?]).filter(|_| is_short)
    }

    #[inline(always)]
    pub fn new(group: &'g Group, [value, output]: [Row; 2], operation: Operation) -> Result<Short<'g>> {
        Ok(Short { group, moves: group.doubling()?, value, output, operation, is_aside: false })
    }

    /// Plans the moves that are left. It takes no lock.
    pub fn plan(self) -> Schedule {
        let mut plan = Plan::new(self.group, Some(self.operation));
        double(&mut plan, self.moves, self.value, self.output);
        let mut schedule = plan.finish().expect("the peers are known, and a short partial needs little memory");
        schedule.is_aside = self.is_aside;
        schedule
    }

    /// Runs it to its end.
    ///
    /// # Safety
    /// See the [module](super).
    #[inline]
    pub unsafe fn run(mut self) -> Result<()> {
        let mut engine = self.group.flow().shared.lock();
        engine.core.check_open(None)?;
        while let [(what, member), rest @ ..] = self.moves {
            // SAFETY: the caller's promise.
            match unsafe { self.make(&mut engine, *what, *member) } {
                Ok(()) => self.moves = rest,
                // SAFETY: as above.
                Err(stop) => return unsafe { self.go_on_by_plan(engine, stop) },
            }
        }
        // SAFETY: as above.
        unsafe { self.settle() };
        blocking::end_quietly(engine);
        Ok(())
    }

    /// # Safety
    /// See the [module](super).
    #[inline(always)]
    unsafe fn make(&mut self, engine: &mut Guard<'_>, what: Move, member: usize) -> Result<(), Stop> {
        let peer = self.group.known_peer(member).filter(|&&peer| engine.core.knows(peer)).ok_or(Stop::Declined)?.index;
        let (flow, way) = (self.group.flow().id, if what == Move::Give { Way::Out } else { Way::In });
        let tag = engine.core.number_message(flow, peer, self.is_aside, way);
        let made = if what == Move::Give {
            // SAFETY: the caller's promise.
            let has_gone =
                unsafe { engine::send_now(engine, flow, Channel::Collective, peer, tag, &self.value.into()) };
            has_gone.then_some(()).ok_or(Stop::Declined)
        } else {
            let pattern = Pattern { flow, channel: Channel::Collective, peer: Some(peer), tag: Some(tag) };
            // SAFETY: the caller's promise.
            unsafe { self.receive(engine, pattern, what, member) }
        };
        made.inspect_err(|_| engine.core.take_number_back(flow, peer, self.is_aside, way))
    }

    /// # Safety
    /// See the [module](super).
    #[inline(always)]
    unsafe fn receive(&mut self, engine: &mut Guard<'_>, of: Pattern, what: Move, member: usize) -> Result<(), Stop> {
        let mut room = MaybeUninit::<[u128; UNDER_LOCK / size_of::<u128>()]>::uninit();
        let theirs = Row { start: room.as_mut_ptr().cast(), len: self.output.len };
        // SAFETY: a short message fits the room.
        let status = unsafe { engine::receive_now(engine, of, &theirs.into()) }.ok_or(Stop::Declined)?;
        if Some(status.tag) != of.tag || status.len != theirs.len {
            return Err(Stop::Odd(status));
        }
        // SAFETY: the caller's promise, and the message has filled its row.
        unsafe {
            if what == Move::Absorb && member < self.group.index() {
                self.settle();
                return self.combine(theirs, self.output);
            } else if what == Move::Absorb {
                self.combine(self.value, theirs)?;
            }
            self.value = theirs;
            self.settle();
        }
        Ok(())
    }

    /// # Safety
    /// The rows are filled, and do not overlap.
    #[inline(always)]
    unsafe fn combine(&self, lower: Row, into: Row) -> Result<(), Stop> {
        let operation = std::panic::AssertUnwindSafe(&self.operation);
        // SAFETY: the caller's promise.
        let apply = || unsafe { operation.apply(lower.start, into.start, into.len / operation.element) };
        catch_unwind(apply).map_err(|_| Stop::Panicked)
    }

    /// Brings the partial to the output.
    ///
    /// # Safety
    /// See the [module](super).
    #[inline(always)]
    unsafe fn settle(&mut self) {
        if self.value != self.output {
            // SAFETY: the caller's promise, and the two are as long as each other.
            unsafe { self.output.start.copy_from_nonoverlapping(self.value.start, self.output.len) };
            self.value = self.output;
        }
    }

    /// # Safety
    /// See the [module](super).
    #[inline(never)]
    unsafe fn go_on_by_plan(self, mut engine: Guard<'_>, stop: Stop) -> Result<()> {
        let flow = self.group.flow();
        let mut schedule = self.plan();
        schedule.number(&mut engine.core, flow.id);
        // The plan starts with the move that stopped. If its message has come, that step is over.
        let (step, failure) = match (stop, &schedule.steps[0]) {
            (Stop::Odd(status), Step::Transfer(transfer)) => (1, Failure::of(&schedule, transfer, Ok(status))),
            (Stop::Odd(_), _) => unreachable!("a move starts with its transfer"),
            (Stop::Panicked, _) => (1, Some(panicked(&schedule))),
            (Stop::Declined, _) => (0, None),
        };
        // SAFETY: the caller's promise.
        unsafe { blocking::run_rest(flow, engine, schedule, step, failure) }
    }
}
