//! Requests that are one send or one receive, as most are. They need no object, and so no allocation and no lock.
//!
//! The handle is the number of a slot, which is the library's own index for the request. A slot is written by the call
//! that starts its request, and emptied before the library gives that index to another.

use std::ptr::null_mut;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64};

use stratos::{Session, raw};

use super::{Activity, Report, Request};
use crate::boundary::handle::BEYOND;
use crate::comm::Comm;
use crate::lifetime;
use crate::p2p::receive::status_of;
use crate::prelude::*;
use crate::status::{Status, StatusOut};

struct Slot {
    bits: AtomicU64,
    /// A count of the communicator. It is null from when a call begins to complete or to free the request.
    comm: AtomicPtr<Entry<Comm>>,
    is_receive: AtomicBool,
}

/// Further requests get objects. Only the pages that are used take memory.
static SLOTS: [Slot; 1 << 16] =
    [const { Slot { bits: AtomicU64::new(0), comm: AtomicPtr::new(null_mut()), is_receive: AtomicBool::new(false) } };
        1 << 16];

/// Gives the program a request for a receive, or a send, that has been started.
#[inline(always)]
pub fn give(place: Out<Request>, comm: Ref<Comm>, request: raw::Request, is_receive: bool) {
    let Some(slot) = SLOTS.get(request.index()) else { return give_object(place, comm, request, is_receive) };
    slot.bits.store(request.to_bits().get(), Relaxed);
    slot.is_receive.store(is_receive, Relaxed);
    // Pairs with the loads of it below.
    slot.comm.store(Arc::into_raw(comm).cast_mut(), Release);
    place.set(Handle::new(BEYOND + request.index()));
}

#[cold]
fn give_object(place: Out<Request>, comm: Ref<Comm>, request: raw::Request, is_receive: bool) {
    place.set(Entry::new(Request::once(comm, activity(request, is_receive))).give());
}

#[cold]
fn activity(request: raw::Request, is_receive: bool) -> Activity {
    Activity::transfers(is_receive.then_some(request), (!is_receive).then_some(request))
}

/// Whether the handle is of this kind, and no call has begun to complete or to free its request.
#[inline(always)]
pub fn is_pending(handle: Handle<Request>) -> bool {
    SLOTS.get(handle.0.wrapping_sub(BEYOND)).is_some_and(|slot| !slot.comm.load(Relaxed).is_null())
}

#[cold]
fn freed() -> Error {
    Error::new(MPI_ERR_REQUEST, "the request has been completed or freed already")
}

#[derive(Clone, Copy)]
pub struct Plain {
    slot: &'static Slot,
    session: &'static Session,
    pub request: raw::Request,
}

impl Plain {
    /// `None` unless the handle is of this kind, and its request is not over and done with.
    #[inline(always)]
    pub fn of(handle: Handle<Request>) -> Option<Plain> {
        let (slot, session) = (SLOTS.get(handle.0.wrapping_sub(BEYOND))?, lifetime::session().ok()?);
        let is_taken = slot.comm.load(Acquire).is_null();
        // SAFETY: `give` had the bits from a request of the one session.
        let request = unsafe { raw::Request::from_bits(session, slot.bits.load(Relaxed).try_into().ok()?) };
        // A request can be cancelled while another thread waits for it.
        (!is_taken || request.is_held(session)).then_some(Plain { slot, session, request })
    }

    /// The slot's count of the communicator. No two threads may complete one request, so this needs no exchange.
    #[inline(always)]
    fn take(self) -> Result<Ref<Comm>> {
        let comm = self.slot.comm.load(Acquire);
        if comm.is_null() || self.slot.bits.load(Relaxed) != self.request.to_bits().get() {
            return Err(freed());
        }
        self.slot.comm.store(null_mut(), Relaxed);
        // SAFETY: `give` has left this count, and it is no longer in the slot.
        Ok(unsafe { Arc::from_raw(comm) })
    }

    /// Waits for it and, if it has ended well, frees it and gives true.
    #[inline(always)]
    pub fn succeed(self, place: Out<Request>, status: StatusOut) -> bool {
        let is_receive = self.slot.is_receive.load(Relaxed);
        let Ok(comm) = self.take() else { return false };
        let Some(message) = self.request.wait_for_success(self.session) else {
            self.slot.comm.store(Arc::into_raw(comm).cast_mut(), Release);
            return false;
        };
        if status.is_some() {
            if is_receive { status_of(&comm, message) } else { Status::EMPTY }.deliver(status);
        }
        place.set(Handle::NULL);
        true
    }

    /// Waits for it, and frees it.
    pub fn complete(self, place: Out<Request>) -> Report {
        let is_receive = self.slot.is_receive.load(Relaxed);
        let comm = match self.take() {
            Ok(comm) => comm,
            Err(error) => return Report { result: Err(error), ..Report::default() },
        };
        let result = self.request.wait(self.session);
        place.set(Handle::NULL);
        Report::of(&comm, is_receive, result).on(&comm)
    }

    /// How it has ended, which it must have. It stays as it is.
    pub fn report(self) -> Report {
        let comm = self.slot.comm.load(Acquire);
        let Some(result) = self.request.peek(self.session).filter(|_| !comm.is_null()) else {
            return Report { result: Err(freed()), ..Report::default() };
        };
        // SAFETY: the slot has a count, and a program does not free a request while it asks for its status.
        let comm = unsafe {
            Arc::increment_strong_count(comm);
            Arc::from_raw(comm)
        };
        Report::of(&comm, self.slot.is_receive.load(Relaxed), result).on(&comm)
    }

    /// Lets it go on unwatched.
    pub fn free(self, place: Out<Request>) -> Result<()> {
        let is_receive = self.slot.is_receive.load(Relaxed);
        let comm = self.take()?;
        activity(self.request, is_receive).let_stray(&comm);
        place.set(Handle::NULL);
        Ok(())
    }
}
